"""What onnxruntime cannot tell: exactness, the lowering's size, and refusals."""

from fractions import Fraction

import numpy as np
import onnx
import pytest

from checker.errors import InputError
from checker.kernel import IDENTITY, Smooth, over_sqrt
from checker.readers import read_model
from checker.readers.models.onnx.node import OPSETS, Node
from tests.checker.readers.graphs import Model, exactly, outputs_at, widths
from tests.checker.readers.test_generated import STEPS, generate

W = np.array([[0.1, 0.2], [0.3, -0.7]])
IMAGE = 1, 1, 4, 4


def stored(number):
    return Fraction(float(np.float32(number)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_consecutive_affine_maps_are_not_rounded(dtype):
    m, fractions = Model(dtype=dtype), np.frompyfunc(lambda w: Fraction(float(dtype(w))), 1, 1)
    m("MatMul", m("MatMul", m("Div", m("Sub", "x", [0.1, 0.6]), [3.0, 0.7]), W), W.T)
    expected = (np.array([1, 2]) - fractions([0.1, 0.6])) / fractions([3, 0.7]) @ fractions(W) @ fractions(W.T)
    assert exactly(m.network(), [1, 2]) == expected.tolist()


def test_a_repeated_value_with_weights_far_apart_loses_nothing():
    m = Model((1, 1), dtype=np.float64)
    m("MatMul", m("Concat", "x", "x", axis=1), [[2.0**-300], [0.1]])
    assert exactly(m.network(), [1]) == [Fraction(2) ** -300 + Fraction(0.1)]


def test_a_constant_subgraph_is_computed_exactly():
    m = Model((1, 2))
    size = m("MatMul", m("MatMul", [1.0, 0.3], W), [0.7, 1.0])
    m("MatMul", "x", m("Div", W, size))
    weights = np.frompyfunc(stored, 1, 1)(W)
    assert exactly(m.network(), [1, 0]) == (weights[0] / ([1, stored(0.3)] @ weights @ [stored(0.7), 1])).tolist()


def test_a_cast_rounds_a_stored_constant_and_integers_divide_toward_zero():
    m = Model((1,), dtype=np.float64)
    m("Add", m("Mul", "x", m("CastLike", m("Cast", 0.1, to=1), "x")), m("Cast", m("Div", -7, 2), to=11))
    assert exactly(m.network(), [1]) == [stored(0.1) - 3]


def test_float16_values_that_are_listed_are_read_by_their_bits():
    m = Model((1,), dtype=np.float16)
    m("Mul", "x", m("Constant", value=onnx.helper.make_tensor("t", 10, [1], [1.5])))
    assert exactly(m.network(), [2]) == [3]


def test_opset_6_aligns_an_operand_at_its_axis():
    m = Model((1, 2, 2), opset=6)
    m("Add", "x", [1.0, 2.0], broadcast=1, axis=1)
    assert exactly(m.network(), [0] * 4) == [1, 1, 2, 2]


def test_gemm_keeps_leading_axes_from_opset_29_on():
    m = Model((2, 2, 1), opset=29)
    m("Gemm", "x", [[1.0], [10.0]], [[[100.0]], [[200.0]]], transA=1)
    assert exactly(m.network(), [1, 2, 3, 4]) == [121, 243]


def test_gelu_in_several_nodes_keeps_the_constant_of_the_file():
    m = Model()
    m("Mul", m("Mul", "x", 0.5), m("Add", m("Erf", m("Div", "x", 2**0.5)), 1.0))
    (layer,) = m.network().layers
    assert set(layer.activations) == {Smooth("gelu", (1 / stored(2**0.5),))}


def test_batch_normalization_keeps_its_square_root():
    m = Model((1, 1))
    m("BatchNormalization", "x", [1.0], [0.0], [0.0], [1.75], epsilon=0.25)
    (layer,) = m.network().layers
    assert layer.weight.row(0) == {0: over_sqrt(Fraction(2))} and list(layer.activations) == [IDENTITY]


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (lambda m, z: m("Relu", m("Mul", m("Add", z, [1.0, 2.0]), [3.0, 0.3])), [2, 2]),
        (lambda m, z: m("Gather", m("Relu", z), [1, 1], axis=1), [1, 2]),
        (lambda m, z: m("LeakyRelu", z), [4, 2]),
        (lambda m, z: m("Clip", z, 0.0, 6.0), [2, 2, 2]),
        (lambda m, z: m("Clip", z, 0.0, float(np.finfo(np.float32).max)), [2, 2]),
        (lambda m, z: m("Add", m("Relu", z), m("Tanh", z)), [4, 2]),
    ],
)
def test_the_lowering_spends_no_needless_layer_or_unit(middle, expected):
    m = Model()
    m("MatMul", middle(m, m("MatMul", m("Sub", "x", 0.5), W)), W)
    assert widths(m.network()) == expected


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_logits_drops_a_trailing_softmax(operator):
    m = Model()
    plain = m.network(m("MatMul", "x", W))
    m("Identity", m(operator, m.last, axis=1))
    assert m.network(logits=True).digest == plain.digest != m.network().digest
    m("Relu", m.last)
    with pytest.raises(InputError, match="--logits"):
        m.network(logits=True)


def test_attributes_are_taken_in_just_the_opsets_that_have_them(monkeypatch):
    asked, get = {}, Node.get

    def record(node, name, field, default=..., since=0, before=OPSETS.stop):
        asked.setdefault(node.operator, {}).setdefault(name, (set(), range(since, before)))[0].add(node.opset)
        return get(node, name, field, default, since, before)

    monkeypatch.setattr(Node, "get", record)
    for seed in range(30 * len(STEPS)):
        m, _, outputs = generate(seed, [STEPS[seed % len(STEPS)]])
        try:
            m.network(*outputs)
        except InputError:
            continue
    assert len(asked) > 25
    for operator, attributes in asked.items():
        for name, (opsets, allowed) in attributes.items():
            for opset in opsets:
                assert (name in onnx.defs.get_schema(operator, opset).attributes) == (opset in allowed), (
                    operator,
                    name,
                )


def squarings(m):
    number = m("Add", 0.1, 1.0)
    for _ in range(40):
        number = m("Mul", number, number)


def doublings(m):
    for _ in range(60):
        m("Concat", m.last, m.last, axis=0)


REFUSED = {
    r"'n0' \(Sinh\).*not supported": lambda m: m("Sinh", "x"),
    "domain 'mine'": lambda m: m("Relu", "x", domain="mine"),
    r"'n0' \(Relu\).*attribute 'alpha'": lambda m: m("Relu", "x", alpha=0.1),
    "attribute 'broadcast'": lambda m: m("Add", "x", 1.0, broadcast=1),
    "alpha has the wrong type": lambda m: m("LeakyRelu", "x", alpha=1),
    "must be 0 or 1": lambda m: m("MaxPool", "x", kernel_shape=[2, 2], ceil_mode=2),
    "2 inputs": lambda m: m("Relu", "x", "x"),
    "attribute 'output_shape'": lambda m: m("ConvTranspose", "x", np.ones((1, 1, 2, 2)), output_shape=[4, 4]),
    "Dropout.*training mode": lambda m: m("Dropout", "x", 0.5, True),
    "BatchNormalization.*training mode": lambda m: m("BatchNormalization", "x", *np.ones((4, 1)), training_mode=1),
    "variance": lambda m: m("BatchNormalization", "x", *-np.ones((4, 1))),
    r"'v0_1' of.*MaxPool.*is used": lambda m: m("Identity", m("MaxPool", "x", kernel_shape=[2, 2], parts=2)[1]),
    "cyclic": lambda m: m("Relu", m("Relu", "v1")),
    "divides by zero": lambda m: m("Div", "x", 0.0),
    "finite": lambda m: m("Add", "x", np.inf),
    "Cast.*int64": lambda m: m("Cast", "x", to=7),
    "bfloat16": lambda m: m("Cast", "x", to=16),
    "Gather.*out of bounds": lambda m: m("Gather", "x", 9),
    "Expand.*too large": lambda m: m("Expand", "x", [10**6, 10**6, 1, 1]),
    "ConstantOfShape.*too large": lambda m: m("ConstantOfShape", [10**6, 10**6]),
    "Pad.*too large": lambda m: m("Pad", "x", [10**12] * 8),
    "Conv.*too large": lambda m: m("Conv", "x", np.ones((1, 1, 2, 2)), pads=[10**5] * 4),
    "bits in a number": squarings,
    "Concat.*too large": doublings,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_understood_is_refused_by_name(message):
    m = Model(IMAGE)
    REFUSED[message](m)
    with pytest.raises(InputError, match=message):
        m.network()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model((10**6, 10**6)), "too large"),
        (Model(("batch", "width")), "unknown length"),
        (Model(dtype=np.int64), "float32"),
        (Model(opset=5), "opset 5"),
        (Model(opset=OPSETS.stop), f"opset {OPSETS.stop}"),
    ],
)
def test_unusable_inputs_and_opsets_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.network()


def test_every_truncation_is_refused(tmp_path):
    m = Model()
    m("Relu", m("MatMul", "x", W))
    path = m.save(tmp_path)
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(InputError):
            read_model(path)


def test_external_data_is_read_from_the_folder_of_the_model_alone(tmp_path):
    folder, m = tmp_path / "inner", Model(("batch", 2))
    folder.mkdir()
    for place in tmp_path, folder:
        (place / "w").write_bytes(b"skip" + W.astype("<f4").tobytes())
    (folder / "link").symlink_to(tmp_path / "w")
    m("MatMul", "x", W)

    def read(location):
        m.constants[0] = tensor = onnx.TensorProto(name="c0", dims=[2, 2], data_type=1, data_location=1)
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="offset", value="4")
        return read_model(m.save(folder))

    assert outputs_at(read("w"), [1, 0]) == pytest.approx(W[0])
    for location, message in [
        ("../w", "outside"),
        (str(tmp_path / "w"), "outside"),
        ("link", "outside"),
        ("v", "missing"),
    ]:
        with pytest.raises(InputError, match=message):
            read(location)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("length", "stride"), [(4, 2), (4, 3), (8, 4), (5, 5)])
def test_a_convolution_that_skips_the_end_of_its_input_is_read_as_it_runs_or_refused(length, stride, mode):
    model, x = Model((1, 1, length)), np.arange(length, dtype=np.float32)[None, None]
    model("Conv", "x", [[[1.0]]], strides=[stride], auto_pad=mode)
    if stride < 4:
        assert outputs_at(model.network(), x).tolist() == model.run({"x": x})[0].ravel().tolist()
    else:  # onnxruntime starts past the first entry, and TensorFlow at it
        with pytest.raises(InputError, match="give pads"):
            model.network()


def test_a_file_cannot_redefine_a_standard_operator(tmp_path):
    model = Model()
    model("Relu", "x")
    proto, twice = model.proto(), onnx.helper.make_node("Add", ["a", "a"], ["b"])
    proto.functions.append(onnx.helper.make_function("", "Relu", ["a"], ["b"], [twice], proto.opset_import))
    onnx.save(proto, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="its own function"):
        read_model(tmp_path / "m.onnx")
