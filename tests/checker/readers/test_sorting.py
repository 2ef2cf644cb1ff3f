from fractions import Fraction

import numpy as np
import pytest

from checker.claims.floating_point.propagation import Known, Propagation, enclosed
from checker.errors import InputError
from checker.kernel import Integers
from tests.checker.readers.graphs import Model, exactly, flat, lowerings, outputs_at, widths

SHAPE = (2, 5, 3)


def top(m, k, x="x", **attributes):
    operands, attributes = ([[k]], attributes) if m.opset >= 10 else ([], attributes | {"k": k})
    return m("TopK", x, *operands, parts=2, **attributes)[0]


READ = {
    "a maximum": (20, lambda m: m("ReduceMax", "x", [1])),
    "a minimum over two axes": (20, lambda m: m("ReduceMin", "x", [0, -1], keepdims=0)),
    "axes as an attribute": (13, lambda m: m("ReduceMin", "x", axes=[1])),
    "all axes": (17, lambda m: m("ReduceMax", "x")),
    "no axis": (18, lambda m: m("ReduceMax", "x", noop_with_empty_axes=1)),
    "a maximum of constants": (20, lambda m: m("Mul", "x", m("ReduceMax", [[1.0, 3.0, -4.0]]))),
    "k as an attribute": (9, lambda m: top(m, 2)),
    "the largest": (10, lambda m: top(m, 3, axis=1)),
    "the smallest": (20, lambda m: top(m, 4, axis=-2, largest=0)),
    "one in no order": (20, lambda m: top(m, 1, axis=0, sorted=0)),
    "sorted constants": (20, lambda m: m("Mul", "x", top(m, 3, [1.0, 3.0, -4.0]))),
    "a remainder": (20, lambda m: m("ReduceMax", "x", m("Mod", [-1], [3]))),
    "a truncated remainder": (20, lambda m: m("ReduceMax", "x", m("Mod", [-3], [2], fmod=1))),
}
REFUSED = {
    r"'v0_1' of node 'n0' \(TopK\): it is used": lambda m: m("Gather", "x", m("TopK", "x", [1], parts=2)[1]),
    "TopK.*sorted=0": lambda m: top(m, 2, sorted=0),
    "TopK.*301 of 300": lambda m: top(m, 301),
    "TopK.*0 of 300": lambda m: top(m, 0),
    "TopK.*one number": lambda m: m("TopK", "x", [1, 1], parts=2),
    "TopK.*more than 256 values in a group": lambda m: top(m, 2),
    "ReduceMax.*1 of 0": lambda m: m("ReduceMax", m("Slice", "x", [0], [0], [1])),
    "Mod.*constant integers": lambda m: m("Mod", "x", 2.0, fmod=1),
    "Mod.*divisor 0": lambda m: m("Mod", [1], [0]),
}


@pytest.mark.parametrize("name", READ)
def test_the_network_agrees_with_onnxruntime(name):
    m = Model(SHAPE, READ[name][0])
    READ[name][1](m)
    networks = lowerings(m.trace())
    for x in np.random.default_rng(0).integers(-9, 9, (3, *SHAPE)).astype(np.float32):  # with ties
        for network in networks:
            assert outputs_at(network, x).tolist() == flat(m.run({"x": x})).tolist()


@pytest.mark.parametrize("size", [2, 3, 4, 5, 6, 7, 8, 9, 13, 33, 256])
def test_groups_of_any_size_are_sorted(size):
    """A network of comparators that sorts all vectors of zeros and ones sorts every vector."""
    every = np.arange(2 ** min(size, 9))[:, None] >> np.arange(size) % 9 & 1
    x = every if size <= 9 else np.random.default_rng(0).integers(-99, 99, (2, size))
    m = Model(x.shape)
    top(m, size, largest=0)
    assert outputs_at(m.network(), x).tolist() == np.sort(x).ravel().tolist()


def test_a_minimum_and_a_maximum_share_their_relu():
    reduced, ranked = Model((3, 2)), Model((3, 2))
    reduced("Concat", reduced("ReduceMin", "x", [1]), reduced("ReduceMax", "x", [1]), axis=1)
    top(ranked, 2, largest=0)
    assert widths(reduced.network()) == widths(ranked.network()) == [9, 6]


@pytest.mark.parametrize("message", REFUSED)
def test_the_rest_is_refused_by_name(message):
    m = Model((1, 300))
    REFUSED[message](m)
    with pytest.raises(InputError, match=message):
        m.network()


def test_the_bound_on_rounding_errors_passes_through_a_sort():
    random, m = np.random.default_rng(0), Model((1, 8))
    groups = m("Reshape", m("MatMul", "x", random.normal(size=(8, 10))), [2, 5])
    m("Concat", top(m, 4, groups), m("ReduceMin", groups, [1]), axis=1)
    network, nothing = m.network(), Known(np.zeros(0, int), Integers.zeros(2, 0))
    bounds = Propagation(network.trace).errors(abs(enclosed(np.full(8, Fraction(1)))), nothing)
    errors = [
        abs(flat(m.run({"x": x})) - np.array(exactly(network, x.ravel().tolist()), float))
        for x in random.uniform(-1, 1, (50, 1, 8)).astype(np.float32)
    ]
    assert (np.max(errors, 0) > 0).all() and (np.max(errors, 0) <= np.array(bounds, float)).all()
    assert max(bounds) < 1e-4
