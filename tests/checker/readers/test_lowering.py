"""The shape of the chain that a model becomes."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import certify
from checker.errors import InputError
from checker.kernel import RELU
from checker.readers import read_model
from checker.readers.models import limits
from tests.checker.readers.graphs import Model, flat, lowerings, outputs_at, widths
from tests.checker.readers.test_generated import STEPS, generate

IMAGE = 1, 8, 12, 12
UNITS = 8 * 12 * 12


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape) / 4


def conv(m, x, **more):
    return m("Conv", x, numbers(8, 8, 3, 3), **({"pads": [1] * 4} | more))


def normal(m, x):
    return m("BatchNormalization", x, *numbers(3, 8), 1 + numbers(8) ** 2)


def blocks(network):
    return ["+".join(sorted(type(b.pattern).__name__ for b in layer.weight.blocks)) for layer in network.layers]


def relus(network):
    return sum(len(layer.groups.get(RELU, ())) for layer in network.layers)


def checked(m):
    """The model's network, which agrees with onnxruntime."""
    network, x = m.network(), numbers(*m.shapes["x"]).astype(np.float32)
    assert outputs_at(network, x) == pytest.approx(flat(m.run({"x": x})), abs=1e-4)
    return network


def shuffled(m, outputs, random):
    """Renames the model's values, and puts its nodes in another order that respects their dependencies."""
    left, m.nodes = m.nodes, []
    while left:
        waiting = {name for node in left for name in node.output}
        m.nodes.append(left.pop(random.choice([k for k, node in enumerate(left) if waiting.isdisjoint(node.input)])))
    names = {name: f"w{random.random()}" for node in m.nodes for name in node.output}
    for node in m.nodes:
        node.input[:], node.output[:] = ([names.get(name, name) for name in part] for part in (node.input, node.output))
    random.shuffle(m.constants)
    return [names.get(name, name) for name in outputs]


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 10**9), st.lists(st.sampled_from(STEPS), min_size=1, max_size=4))
def test_reordering_and_renaming_nodes_leaves_the_digest(seed, steps):
    m, _, outputs = generate(seed, steps)
    for name in [*outputs, "x"]:  # branches that do not depend on each other
        z = m("Mul", name, 0.3)
        ends = [m("Max", z, name), m("Min", name, z), m("Add", m("Tanh", z), m("Relu", name))]
        outputs.append(m("Concat", *(m("Reshape", end, [-1]) for end in ends), axis=0))
    try:
        digests = [network.digest for network in lowerings(m.trace(*outputs))[:2]]
    except InputError:
        reject()
    outputs = shuffled(m, outputs, np.random.default_rng(seed))
    assert [network.digest for network in lowerings(m.trace(*outputs))[:2]] == digests


def test_a_residual_network_takes_a_layer_per_relu():
    m = Model(IMAGE)
    x = m("Relu", normal(m, conv(m, m("Div", m("Sub", "x", numbers(8, 1, 1)), 3.0))))
    for skip in lambda x: x, lambda x: normal(m, conv(m, x)):
        x = m("Relu", m("Add", normal(m, conv(m, m("Relu", normal(m, conv(m, x))))), skip(x)))
    network = checked(m)
    assert relus(network) == 5 * UNITS and not network.smooth
    assert blocks(network) == [
        "Convolution",
        *["Convolution+Diagonal"] * 2,
        "Convolution+Convolution",
        "Convolution+Diagonal",
    ]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda m: m("ConvTranspose", "x", numbers(8, 3, 3, 3), strides=[2, 2]), ["Convolution"]),
        (lambda m: m("MatMul", m("Tanh", m("MatMul", "x", numbers(12, 40))), numbers(40, 9)), ["Convolution"] * 2),
        (lambda m: m("AveragePool", "x", kernel_shape=[5, 5], pads=[2] * 4, count_include_pad=1), ["Convolution"]),
        (lambda m: m("AveragePool", "x", kernel_shape=[5, 5], pads=[2] * 4), ["Sparse"]),
        (lambda m: conv(m, m("Mul", m("Relu", "x"), numbers(8, 1, 1))), ["Diagonal", "Convolution"]),
        (lambda m: conv(m, normal(m, "x")), ["Diagonal", "Convolution"]),
        (lambda m: m("Mul", conv(m, "x"), numbers(12)), ["Convolution", "Diagonal"]),
        (lambda m: m("Mul", conv(m, "x"), np.arange(8.0)[:, None, None]), ["Convolution"]),
        (lambda m: m("Add", conv(m, "x"), "x"), ["Convolution+Diagonal", "Sparse"]),
        (lambda m: m("Gather", m("Relu", conv(m, "x")), [0], axis=2), ["Convolution", "Sparse"]),
        (lambda m: m("Concat", m("Relu", conv(m, "x")), m.last, axis=1), ["Convolution", "Sparse"]),
        (lambda m: m("Concat", m("Relu", "x"), m.last, axis=1), ["Sparse"]),
        (lambda m: conv(m, m("Pad", m("Relu", conv(m, "x")), [0, 0, 1, 1] * 2)), ["Convolution"] * 2),
        (lambda m: conv(m, m("Pad", "x", [0, 0, 1, 1] * 2, mode="reflect")), ["Sparse", "Convolution"]),
        (lambda m: m("MatMul", m("Flatten", m("Transpose", "x"), axis=0), numbers(UNITS, 20)), ["Dense"]),
    ],
)
def test_no_large_operator_is_unrolled(build, expected):
    m = Model(IMAGE)
    build(m)
    assert blocks(checked(m)) == expected


def test_a_unit_of_a_convolution_that_nothing_reads_is_no_relu():
    m = Model(IMAGE)
    m("Gather", m("Relu", conv(m, "x")), [0], axis=2)
    assert relus(m.network()) == UNITS // 12


@pytest.mark.parametrize("width", [4, 200])
def test_the_maximum_and_the_minimum_of_a_pair_share_their_relu(width):
    m = Model((1, width))
    a, b = m("Split", m("MatMul", "x", numbers(width, width)), axis=1, num_outputs=2, parts=2)
    m("MatMul", m("Concat", m("Max", a, b), m("Min", b, a), axis=1), numbers(width, 3))
    network = checked(m)
    assert (relus(network), widths(network), blocks(network)) == (width // 2, [3 * width // 2, 3], ["Dense"] * 2)


def test_orthogonal_maxmin_layers_are_proved_about_1_lipschitz(tmp_path):
    m, x = Model((1, 4)), "x"
    for k in range(3):
        rotation = np.linalg.qr(np.random.default_rng(k).normal(size=(4, 4)))[0]
        a, b = m("Split", m("MatMul", x, rotation), axis=1, num_outputs=2, parts=2)
        x = m("Concat", m("Max", a, b), m("Min", a, b), axis=1)
    assert 0.999 < certify.bound(m.save(tmp_path), norm="2", method="lipsdp").upper < 1.02


def test_a_network_that_was_read_can_be_lowered_the_other_way(tmp_path):
    m = Model()
    m("Min", "x", m("Max", "x", m("Neg", "x")))
    today, released = (read_model(m.save(tmp_path), lowering=k) for k in (2, 1))
    assert (today.lowering, released.lowering) == (2, 1) and read_model(today) is today
    assert read_model(today, lowering=1).digest == released.digest != today.digest == read_model(released).digest
    with pytest.raises(InputError, match="no lowering 3"):
        read_model(today, lowering=3)


def test_lowering_1_keeps_its_limits(tmp_path):
    m = Model((1, 32, 64, 64))
    m("Conv", "x", numbers(32, 32, 3, 3))
    assert blocks(read_model(m.save(tmp_path))) == ["Convolution"]
    with pytest.raises(InputError, match="16,777,216 weights"):
        read_model(m.save(tmp_path), lowering=1)


@pytest.mark.parametrize(
    ("shape", "filters", "message"),
    [((1, 1, 256, 256), (1024, 1, 1, 1), "values in one"), ((1, 128, 64, 64), (4096, 128, 3, 3), "products")],
)
def test_a_model_past_a_limit_is_refused_from_its_shapes(shape, filters, message):
    m = Model(shape)
    m("Conv", "x", m("ConstantOfShape", list(filters)), pads=[filters[-1] // 2] * 4)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"too large.*{message}"):
        m.network()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 25


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("VALUES", 500, "computed values"), ("EXTREMES", 99, "maxima"), ("UNITS", 99, "units"), ("LAYERS", 2, "layers")],
)
def test_each_limit_on_the_whole_model_is_enforced(monkeypatch, limit, value, words):
    m = Model((1, 200))
    m("Relu", m("Max", "x", m("Relu", "x")))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value} {words}"):
        m.network()


def test_a_sum_of_too_many_square_roots_is_refused():
    m = Model((1, 1))
    for k in range(limits.ROOTS + 9):
        m("Add", m.last, m("BatchNormalization", "x", [1.0], [0.0], [1.0], [k + 2.0]))
    with pytest.raises(InputError, match="square roots"):
        m.network()


def test_a_kernel_as_large_as_a_large_image_is_read():
    m = Model((1, 1, 150, 150))
    m("AveragePool", "x", kernel_shape=[150, 150])
    assert [blocks(network) for network in lowerings(m.trace())] == [["Dense"]] * 3
