from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify
from checker.claims.floating_point.execution import Neighbourhoods, execution_error, output_errors
from checker.claims.floating_point.propagation import enclosed
from checker.claims.floating_point.weights import BITS, Weights
from checker.errors import InputError
from checker.kernel import Integers, Norm, Rationals
from checker.kernel.model.patterns import Dense
from checker.readers import read_model
from checker.readers.questions import ask
from tests.checker.claims.forge import DIGITS, saved
from tests.checker.readers.graphs import Model
from tests.networks import question_for, random_network


def errors(network, low=-1, high=1):
    return output_errors(network, question_for(network, (low, high)).domain.box)


def observed(network, source, points):
    """Per output, onnxruntime's largest error, with and without its optimisations."""
    exact = [network.at([*map(Fraction, point.ravel().tolist())])[0] for point in points]
    worst = np.zeros(network.outputs, object)
    for level in "ORT_DISABLE_ALL", "ORT_ENABLE_ALL":
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        (given,) = session.get_inputs()
        dtype = {"tensor(float)": np.float32, "tensor(double)": float, "tensor(float16)": np.float16}[given.type]
        for point, values in zip(points, exact, strict=True):
            results = session.run(None, {given.name: point.astype(dtype)})[0].ravel().tolist()
            worst = np.maximum(worst, [abs(Fraction(y) - value) for y, value in zip(results, values, strict=True)])
    return worst


def measured(model, count=12):
    """(E, the largest error seen), per output, on [-1, 1]."""
    network, points = model.network(), np.random.default_rng(0).uniform(-1, 1, (count, *model.shapes["x"]))
    return np.array(errors(network).outputs), observed(network, model.proto().SerializeToString(), points)


def numbers(random, *shape):
    return random.normal(size=shape) * 10 ** random.uniform(-2, 2)


STEPS = [
    lambda m, x, r: m("Conv", x, numbers(r, 2, 2, 2, 2), numbers(r, 2), pads=[0, 0, 1, 1]),
    lambda m, x, r: m("MatMul", x, numbers(r, 3, 3)),
    lambda m, x, r: m("BatchNormalization", x, *(numbers(r, 2) for _ in range(3)), abs(numbers(r, 2))),
    lambda m, x, r: m("Relu", x),
    lambda m, x, r: m("Abs", x),
    lambda m, x, r: m("Neg", x),
    lambda m, x, r: m("LeakyRelu", x, alpha=r.normal() * 3),
    lambda m, x, r: m("PRelu", x, numbers(r, 2, 1, 1)),
    lambda m, x, r: m("Clip", x, *np.sort(numbers(r, 2))),
    lambda m, x, r: m("MaxPool", x, kernel_shape=[2, 2], pads=[0, 0, 1, 1]),
    lambda m, x, r: m("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
    lambda m, x, r: m("Sub", x, m("ReduceMean", x)),
    *(lambda m, x, r, name=name: m(name, x, numbers(r, 2, 1, 1)) for name in ("Add", "Sub", "Mul", "Div", "Min")),
    *(lambda m, x, r, name=name: m(name, x, "x") for name in ("Add", "Sub", "Min", "Max")),
]


@pytest.mark.parametrize("first", range(len(STEPS)))
def test_onnxruntime_stays_within_the_bound_on_random_graphs(first):
    for seed in range(4):
        random, model = np.random.default_rng([first, seed]), Model((1, 2, 3, 3))
        for k in [*random.integers(len(STEPS), size=seed), first, *random.integers(len(STEPS), size=seed // 2)]:
            STEPS[k](model, model.last, random)
        bound, seen = measured(model, 4)
        assert (seen <= bound).all(), [node.op_type for node in model.nodes]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_bound_follows_the_files_precision(dtype):
    model, random = Model((1, 3), dtype=dtype), np.random.default_rng(0)
    model("Gemm", "x", random.normal(size=(3, 4)), random.normal(size=4), alpha=0.3, beta=0.7)
    bound, seen = measured(model)
    assert errors(model.network()).precision == np.dtype(dtype).name
    assert seen.min() > 0 and (seen <= bound).all()
    assert dtype == np.float16 or bound.max() < 50 * float(np.finfo(dtype).eps)


@pytest.mark.parametrize("between", ["Identity", "Relu", "LeakyRelu"])
def test_a_cancellation_that_the_reader_folds_away_still_counts(between):
    model = Model((1, 1))
    model("Sub", model(between, model("Add", "x", 1e8)), 1e8)
    bound, seen = measured(model)
    assert 0.5 < seen[0] <= bound[0]


def test_the_worst_order_of_summation_comes_close_to_the_bound(tmp_path):
    weights = np.array([1] + [2.0**-24] * 500, np.float32)
    lost = Fraction(500, 2**24) - Fraction(float(np.cumsum(weights)[-1]) - 1)
    (bound,) = errors(read_model(saved(tmp_path, ([weights], [0]))), 1, 1).outputs
    assert lost <= bound < 1.02 * lost


def test_a_relu_that_only_the_kernels_ranges_show_dead_passes_no_error(tmp_path):
    def bound(bias):
        layers = ([[1], [1]], [2, 2]), ([[1, -1]], [bias]), ([[1000]], [0])
        return errors(read_model(saved(tmp_path, *layers))).outputs[0]

    assert bound(-1) < 1e-20 and bound(-1e-9) > 1e-4  # rounding can wake the second


def test_a_flush_to_zero_is_covered(tmp_path):
    network = read_model(saved(tmp_path, ([[2.0**-130]], [0]), ([[2.0**100]], [0])))
    assert errors(network, 1, 1).outputs[0] >= Fraction(1, 2**30)  # the whole output is lost


def test_rounding_the_input_is_covered():
    model = Model((1, 1))
    model("Identity", "x")
    assert errors(model.network(), 0.1, 0.1).outputs[0] >= Fraction(float(np.float32(0.1))) - Fraction(1, 10)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda m: m("Tanh", "x"), "--accuracy"),
        (lambda m: m("Softmax", "x"), "softmax"),
        (lambda m: m("Mul", m("Mul", m("Mul", "x", 1e30), 1e30), 1e-37), "overflow"),
        (lambda m: m("MatMul", m("Mul", m("Mul", "x", 1e30), [1e30, 1e-30]), [[0.0], [1.0]]), "overflow"),
        (lambda m: m("Cast", m("Cast", "x", to=10), to=1), "float16 and float32"),
        (lambda m: m("Mul", "x", m("Sub", m("Add", 1e8, 1.0), 1e8)), "constants"),
        (lambda m: m("BatchNormalization", "x", *[[1.0, 1.0]] * 3, [-1.0, 1.0], epsilon=1.000001), "negative"),
    ],
)
def test_there_is_no_bound_where_none_is_proved(build, reason):
    model = Model()
    build(model)
    found = errors(model.network())
    assert found.precision is None and reason in found.reason


def test_there_is_no_bound_without_a_box_a_file_or_a_precision(tmp_path):
    assert "unbounded" in errors(read_model(DIGITS), 0, None).reason
    assert "not read from a file" in errors(random_network([2, 2])).reason
    (tmp_path / "m.nnet").write_text("1,1,1,1\n1,1\n0\n-1\n1\n0,0\n1,1\n2\n0\n")
    assert "no precision" in errors(read_model(tmp_path / "m.nnet")).reason


def test_sums_too_long_for_the_precision_have_no_bound():
    model = Model((1, 600), dtype=np.float16)
    model("MatMul", "x", np.full((600, 1), 1e-3))
    assert "too long" in errors(model.network()).reason


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_the_bound_near_a_point_is_smaller_and_holds(norm):
    network, random = read_model(DIGITS), np.random.default_rng(0)
    near, center = Neighbourhoods(network, question_for(network, (0, 1)).domain.box, Norm(norm)), random.random(64) ** 4
    bound = np.array(near.errors(Rationals.of([*map(Fraction, center)]), Fraction(1, 10)))
    steps = random.normal(size=(6, 1, 64))
    points = np.clip(center + 0.099 * steps / np.linalg.norm(steps, float(norm), 2, keepdims=True), 0, 1)
    assert (observed(network, DIGITS, points) <= bound).all() and (bound < np.array(near.fallback) / 2).all()


@pytest.mark.parametrize("bits", [1, 12, 30, 46])
def test_fewer_binary_places_only_enlarge_the_bound_near_a_point(bits):
    network, center = read_model(DIGITS), Rationals.of([Fraction(k % 7, 7) for k in range(64)])
    box = question_for(network, (0, 1)).domain.box
    fine, coarse = (Neighbourhoods(network, box, Norm.TWO, b).errors(center, Fraction(1, 3)) for b in (256, bits))
    assert all(a <= b and (bits < 46 or b < 1.001 * a) for a, b in zip(fine, coarse, strict=True))


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_the_kernels_ranges_on_a_ball_lower_the_bound_of_a_deep_network(tmp_path, norm):
    random = np.random.default_rng(0)
    layers = [(random.normal(size=(12, n)), random.normal(size=12)) for n in (3, 12, 12, 12, 12)]
    network, center = read_model(path := saved(tmp_path, *layers)), random.random(3)
    box, exact = question_for(network, (-2, 2)).domain.box, Rationals.of([*map(Fraction, center)])
    plain, ranged = (
        np.array(Neighbourhoods(network, box, Norm(norm), 46, flag).errors(exact, Fraction(1, 5)))
        for flag in (False, True)
    )
    steps = random.normal(size=(20, 1, 3))
    points = center + 0.199 * steps / np.linalg.norm(steps, float(norm), 2, keepdims=True)
    assert (observed(network, path, points) <= ranged).all() and (ranged < 0.8 * plain).all()


def test_the_bound_near_a_point_covers_the_worst_direction(tmp_path):
    network = read_model(saved(tmp_path, ([[3, 4]], [0])))
    near = Neighbourhoods(network, question_for(network, (-9, 9)).domain.box, Norm("2"))
    at_the_edge = errors(network, 0, 0).outputs[0] + 3 * Fraction(5, 2**24)  # three roundings of 3 * 0.6 + 4 * 0.8
    assert near.errors(Rationals.of([Fraction(0)] * 2), Fraction(1))[0] >= at_the_edge


@given(st.integers(0, 10**6), st.sampled_from([0.1, 1.0]), st.sampled_from([0, 5, 40]))
def test_shortened_products_round_outward(seed, density, spread):
    random = np.random.default_rng(seed)

    def draw(*shape):
        return random.normal(size=shape) * 2.0 ** random.integers(-spread, spread + 1, shape)

    fractions, floats = np.frompyfunc(Fraction, 1, 1), draw(4, 6) * (random.random((4, 6)) < density)
    weights, matrix, v = Weights(Dense(4, 6), floats), fractions(floats), fractions(draw(6))
    up, down, sizes = np.array(weights.bounds(Integers.join([enclosed(v), enclosed(abs(v))[:1]])).tolist(), object)
    exact = matrix @ v * 2**BITS
    assert (-down <= exact).all() and (exact <= up).all() and (abs(matrix) @ abs(v) * 2**BITS <= sizes).all()
    assert (np.array(weights.row_norms.tolist(), object) ** 2 >= (matrix**2).sum(1) * 4**BITS).all()


def test_the_error_is_measured_as_the_claim_measures_outputs():
    network = read_model(DIGITS)
    each = errors(network, 0, 1).outputs
    margin = question_for(network, (0, 1), outputs=({3: Fraction(1), 8: Fraction(-2)},))
    assert execution_error(network, margin).error == each[3] + 2 * each[8]
    assert execution_error(network, question_for(network, (0, 1), "1")).error == sum(each)


def test_both_commands_state_the_error_or_its_absence(lipcert, lipcheck, tmp_path):
    saved(tmp_path, ([[1, 2]], [0]), ([[3]], [0]))
    stated = lipcert("bound model.onnx --box 0:1 -o c.json --json").json["floating_point"]
    assert stated == lipcheck("c.json model.onnx --json").json["floating_point"]
    assert stated["precision"] == "float32" and f"E = {stated['error']}" in lipcheck("c.json model.onnx").out
    assert "since the domain is unbounded: the bounds concern real arithmetic" in str(certify.bound("model.onnx"))


@pytest.mark.parametrize("name", ["marabou/KJ_TinyTaxiNet.onnx", "vnncomp2021/ACASXU_run2a_1_1_batch_2000.onnx"])
def test_onnxruntime_stays_within_the_bound_on_published_models(shared, name):
    path = shared / "networks" / name
    network, (given,) = read_model(path), onnxruntime.InferenceSession(path).get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in given.shape]
    seen = observed(network, path, np.random.default_rng(0).uniform(-1, 1, (4, *shape)))
    assert seen.max() > 0 and (seen <= np.array(errors(network).outputs)).all()


def padded(weight):
    model = Model((1, 1, 1))
    model("Conv", "x", [[[weight, 1.0, 0.0]]], pads=[1, 1])
    model("BatchNormalization", model.last, [4096.0], [0.0], [0.0], [1.0])
    return model.network()


def test_a_weight_that_meets_only_padding_can_overflow_but_adds_no_error():
    assert errors(padded(1000.0)) == errors(padded(0.0)) and errors(padded(0.0)).precision
    assert "overflow" in errors(padded(3e38)).reason and "overflow" in errors(padded(1e36)).reason
    for weight in np.nan, -np.inf:
        with pytest.raises(InputError, match="finite"):
            padded(weight)


@pytest.mark.parametrize("constant", [True, False])
def test_an_operand_of_a_narrower_type_leaves_no_bound(constant):
    def precision(dtype):
        model, one = Model((1, 1), dtype=np.float64), np.ones(1, dtype)
        normal = model("BatchNormalization", one[None] if constant else "x", one, one, 0 * one, 2 * one)
        model("Add", "x", model("Cast", normal, to=11))
        return errors(model.network()).precision

    assert (precision(np.float64), precision(np.float32)) == ("float64", None)


def test_the_error_is_stated_with_its_conditions_and_the_weighting():
    network = padded(0.0)
    plain, weighted = (execution_error(network, ask(network, box=[(0, 1)], **more)) for more in ({}, {"scale": [2]}))
    assert "||x - y||" in plain.words()[1] and "||W (x - y)||" in weighted.words()[1]
    assert "Winograd" in plain.words()[1] and "Winograd" in plain.to_json()["conditions"]
