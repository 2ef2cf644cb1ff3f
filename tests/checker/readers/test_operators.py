"""Products, masks, recurrent layers and irrational constants in whole graphs, and what a refusal says."""

from fractions import Fraction

import numpy as np
import onnx
import pytest

from checker.errors import InputError
from checker.kernel import Smooth, over_sqrt
from checker.readers import read_model
from tests.checker.readers.graphs import Model, exactly, flat, outputs_at, widths

SHAPE = 2, 3, 4
CAUSAL = np.tri(3, dtype=bool)
SQUARE = Smooth("square")


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape) / 2


def scores(m):
    return m("MatMul", "x", m("Transpose", "x", perm=[0, 2, 1]))


def images(m):
    return m("Unsqueeze", "x", [1])


def recurrent(kind, gates, states=0, peepholes=False, **attributes):
    """Over the second axis of x, from initial states that depend on x."""

    def build(m):
        ways = 1 + (attributes.get("direction") == "bidirectional")
        x = m("Transpose", "x", perm=[1, 0, 2])
        start = m("Slice", x, [0, 0], [ways, 2], [0, 2])
        parameters = weights(ways, 2 * gates, 4), weights(ways, 2 * gates, 2), weights(ways, 4 * gates)
        rest = [None, *[start] * states, *[weights(ways, 6)] * peepholes]
        every, *last = m(kind, x, *parameters, *rest, hidden_size=2, parts=2 + (kind == "LSTM"), **attributes)
        m("Concat", every, *(m("Unsqueeze", state, [0]) for state in last), axis=0)

    return build


def expanded(m):
    """PyTorch's token.expand(len(x), -1, -1)."""
    shape = m("Concat", m("Shape", "x", end=1), [-1, -1], axis=0)
    shape = m("Where", m("Equal", shape, [-1, -1, -1]), [1, 1, 1], shape)
    m("Concat", m("Expand", weights(1, 1, 4), shape), "x", axis=1)


def guarded_softmax(m):
    y = m("Softmax", m("Add", scores(m), m("Where", m("Not", CAUSAL), -np.inf, 0.0)))
    m("Where", m("IsNaN", y), 0.0, y)


PER_ROW = {
    "quotient": lambda m: m("Div", m("Erf", "x"), m("Sqrt", m("Add", m("Pow", "x", 2.0), 1.0))),
    "powers": lambda m: m("Pow", m("Exp", m("Mish", "x")), [0.0, 1.5, -2.0, 0.3]),
    "partly constant": lambda m: m(
        "Mul", m("Pad", "x", [0, 0, 1, 0, 0, 0], 0.5), m("Pad", "x", [0, 0, 0, 0, 0, 1], 3.0)
    ),
    "layer norm": lambda m: m("LayerNormalization", "x", weights(3, 4), weights(4), axis=1),
    "RMS norm": lambda m: m("RMSNormalization", "x", weights(4)),
    "instance norm": lambda m: m("InstanceNormalization", "x", weights(3), weights(3) + 1),
    "group norm": lambda m: m(
        "GroupNormalization", m("Reshape", "x", [-1, 6, 2]), weights(6), weights(6), num_groups=2
    ),
    "reductions": lambda m: m("Mean", *(m(f"Reduce{kind}", "x", [2]) for kind in ("L1", "L2", "Prod", "LogSumExp"))),
    "self-attention": lambda m: m("MatMul", m("Softmax", scores(m)), "x"),
    "filled mask": lambda m: m("Softmax", m("Where", CAUSAL, scores(m), -np.inf)),
    "added mask": guarded_softmax,
    "Attention": lambda m: m("Attention", "x", "x", "x", q_num_heads=2, kv_num_heads=2, is_causal=1),
    "RNN": recurrent("RNN", 1, activations=["Relu"], direction="reverse"),
    "GRU": recurrent("GRU", 3, 1, direction="bidirectional"),
    "PyTorch's GRU": recurrent("GRU", 3, 1, linear_before_reset=1),
    "LSTM": recurrent("LSTM", 4, 2, peepholes=True, direction="bidirectional"),
    "scaled image": lambda m: m("Resize", images(m), None, [1.0, 1.0, 2.0, 1.5], mode="linear"),
    "sized image": lambda m: m("Resize", images(m), None, None, m("Concat", m("Shape", "x", end=1), [1, 5, 3], axis=0)),
    "tiled": lambda m: m("Tile", "x", [1, 2, 1]),
    "expanded": expanded,
    "weight norm": lambda m: m("MatMul", "x", m("Div", weights(4, 2), m("ReduceL2", weights(4, 2), [0]))),
    "irrational constants": lambda m: m(
        "Mul", m("Max", "x", m("Sqrt", 0.3)), m("Log", m("Sqrt", [2.0, 3.0, 4.0, 5.0]))
    ),
    "computed index": lambda m: m("Gather", "x", m("Cast", m("Floor", m("Mul", 1.3, 2.0)), to=7), axis=1),
}
ACROSS_ROWS = {
    "layer norm of all": lambda m: m("LayerNormalization", "x", weights(4), axis=0),
    "norm of a column": lambda m: m("LpNormalization", "x", axis=0),
    "product of all": lambda m: m("ReduceProd", "x"),
    "pairs of rows": lambda m: m("MatMul", m("Flatten", "x"), m("Transpose", m("Flatten", "x"))),
    "sum over rows": lambda m: m("MatMul", m("Transpose", m("Flatten", "x")), m("Flatten", "x")),
    "over time": lambda m: m("RNN", "x", weights(1, 2, 4), weights(1, 2, 2), hidden_size=2),
    "attention to other rows": lambda m: m(
        "Attention", *[m("Transpose", "x", perm=[1, 0, 2])] * 3, q_num_heads=1, kv_num_heads=1
    ),
    "resized rows": lambda m: m("Resize", "x", None, [2.0, 1.0, 1.0]),
    "one row": lambda m: m("Resize", "x", None, None, [1, 3, 8]),
    "tiled rows": lambda m: m("Tile", "x", [2, 1, 1]),
    "first row written": lambda m: m("ScatterND", "x", [[0, 1]], weights(1, 4)),
    "first row read": lambda m: m("GatherElements", "x", [[[1, 0]]], axis=2),
}


def built(build, shape=SHAPE):
    model = Model(shape, opset=23)
    build(model)
    return model


@pytest.mark.parametrize("name", PER_ROW | ACROSS_ROWS)
def test_a_graph_agrees_with_onnxruntime(name):
    model, x = built((PER_ROW | ACROSS_ROWS)[name]), weights(*SHAPE).astype(np.float32)
    assert outputs_at(model.network(), x) == pytest.approx(flat(model.run({"x": x})), abs=2e-5)


@pytest.mark.parametrize("name", PER_ROW)
def test_an_open_axis_passes_as_a_batch(name):
    batched, single = (built(PER_ROW[name], (length, *SHAPE[1:])).network() for length in ("N", 1))
    assert batched.digest == single.digest


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_an_open_axis_whose_rows_interact_is_refused(name):
    with pytest.raises(InputError, match="no batch"):
        built(ACROSS_ROWS[name], ("N", *SHAPE[1:])).network()


def test_a_product_takes_two_squares_and_a_square_one():
    m = Model((1,))
    m.shapes["y"] = (1,)
    product, square = m.network(m("Mul", "x", "y")), m.network(m("Mul", "x", "x"))
    assert widths(product) == [2, 1] and widths(square) == [1] and product.smooth == square.smooth == {SQUARE}
    assert exactly(product, [3, -5]) == [-15]


def test_a_quotient_by_a_root_has_one_unit_for_both():
    assert built(lambda m: m("Div", "x", m("Sqrt", "x"))).network().smooth == {SQUARE, Smooth("rsqrt")}


def test_the_root_of_a_constant_is_not_rounded_and_needs_no_unit():
    (layer,) = built(lambda m: m("Div", "x", m("Sqrt", m("Add", 1.0, 2.0))), (1,)).network().layers
    assert layer.weight.row(0) == {0: over_sqrt(Fraction(3))}
    assert not built(PER_ROW["weight norm"]).network().smooth


def test_a_scaler_subtracts_and_then_multiplies(tmp_path):
    m = Model(("N", 2))
    m("Scaler", "x", domain="ai.onnx.ml", offset=[1.0, 2.0], scale=[0.5, 3.0])
    assert exactly(read_model(m.save(tmp_path)), [5, 7]) == [2, 15]


REFUSED = {
    "Sign.*jumps": lambda m: m("Sign", "x"),
    "ArgMax.*jumps": lambda m: m("ArgMax", "x"),
    "Greater.*jumps.*Softplus": lambda m: m("Where", m("Greater", "x", 20.0), "x", m("Softplus", "x")),
    "Floor.*how a runtime rounds": lambda m: m("Mul", "x", m("Floor", m("Mul", 0.7, 10.0))),
    "Equal.*square root": lambda m: m("Where", m("Equal", m("Sqrt", 8.0), m("Mul", m("Sqrt", 2.0), 2.0)), "x", 0.0),
    "irrational number in integers": lambda m: m("Mul", "x", m("Cast", m("Pow", 5, 0.25), to=1)),
    "root of a negative": lambda m: m("Mul", "x", m("Sqrt", -1.0)),
    "Relu.*minus infinity": lambda m: m("Relu", m("Add", "x", -np.inf)),
    "minus infinity": lambda m: m("Where", [True, False, True, True], "x", -np.inf),
    "hides a whole row": lambda m: m("Softmax", m("Add", "x", [[0.0], [-np.inf], [0.0]])),
    "writes to a place twice": lambda m: m("ScatterND", "x", [[0], [-2]], "x"),
    "full length": lambda m: m("RNN", "x", weights(1, 2, 4), weights(1, 2, 2), None, np.int32([2, 1, 2])),
    "attribute 'clip'": lambda m: m("RNN", "x", weights(1, 2, 4), weights(1, 2, 2), clip=1.0),
    "Pow.*must be constant": lambda m: m("Pow", 2.0, "x"),
    "Pow.*too large": lambda m: m("Mul", "x", m("Pow", 3.0, 1e30)),
    "Range.*too large": lambda m: m("Range", 0, 10**15, 1),
    "Tile.*too large": lambda m: m("Tile", "x", [10**6] * 3),
    "Resize.*too large": lambda m: m("Resize", "x", None, [1.0, 1.0, 1e12]),
    "MatMul.*too large": lambda m: m("MatMul", *[m("Expand", m("ReduceSum", "x"), [1, 2000, 2000])] * 2),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_by_name(message):
    with pytest.raises(InputError, match=message):
        built(REFUSED[message]).network()


def test_a_refusal_lists_every_obstacle_and_a_way_around():
    m = Model()
    clear = m("Relu", "x")
    m("ArgMax", m("Sign", m("Tanh", m("Sinh", m("Sinh", clear)))))
    with pytest.raises(InputError) as refusal:
        m.network()
    obstacles = r"4 nodes.*'n1' \(Sinh\) and 1 more like it: .*'n4' \(Sign\): .*'n5' \(ArgMax\): "
    refusal.match(f"{obstacles}.*--tensor {clear} reads the model as far as node 'n1'")
    with pytest.raises(InputError, match="--tensor v3_ reads the outputs that do not"):
        m.nodes.append(onnx.helper.make_node("Neg", ["x"], ["v3_"]))
        m.network(m.last, "v3_")


def test_what_the_outputs_do_not_need_is_not_judged():
    m = Model()
    m("NonZero", m("Cast", np.uint64([1]), to=16))
    shaped = m("Reshape", "x", m("Shape", m("Sign", m("Tan", "x"))))
    assert m.network(shaped).digest == m.network(m("Identity", "x")).digest


def test_a_claim_about_a_tensor_records_it(tmp_path, lipcert, lipcheck):
    m = Model()
    hidden = m("Mul", "x", 3.0)
    m("Sign", m("Mul", hidden, 5.0))
    path, saved = m.save(tmp_path), tmp_path / "c.json"
    assert exactly(read_model(path, tensor=("v1", "v0")), [1, 2]) == [15, 30, 3, 6]
    assert lipcert(f"inspect {path} --tensor v0 --json").json["comparison"]["agrees"]
    upper = lipcert(f"bound {path} --tensor v0 --json -o {saved}").json["upper"]
    assert 3 <= Fraction(upper) < 3.01 and lipcheck(f"{saved} {path} --json").json["upper"] == upper
    assert "'v0', read as the outputs" in lipcheck(f"{saved} {path}").out
    assert [lipcheck(f"{saved} {path} --tensor {name} --at-most 4").code for name in ("v0", "v1")] == [0, 1]
    with pytest.raises(InputError, match="no tensor 'v00'; near that name are 'v0'"):
        read_model(path, tensor=("v00",))
