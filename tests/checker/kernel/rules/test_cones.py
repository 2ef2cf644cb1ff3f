from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.model.activations import value_and_slope
from certify.model.network import FloatNetwork
from checker.command.verified import check_verified
from checker.elaborate.floats import image
from checker.errors import Unproved
from checker.kernel import IDENTITY, RELU, Domain, Integers, Network, Norm, Smooth
from checker.kernel.model.activations import WideTailed
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions
from checker.kernel.rules.cones import Box
from checker.kernel.rules.crown import root
from checker.kernel.rules.second_order.cells import WHOLE, Cells, axes, levels_of
from tests.checker.kernel.forge import accept, certificate, kernel_bound, layer_with, node, reject, unscaled
from tests.networks import network_of, operator_norm, question_for, random_network, tiny_networks

TANH, SOFTPLUS, GELU = map(Smooth, ("tanh", "softplus", "gelu"))
KINDS = [*map(Smooth, ("tanh", "sigmoid", "softsign", "erf", "softplus", "gelu", "silu", "mish", "hardswish")), RELU]
KINDS += [Smooth("elu", (Fraction(alpha),)) for alpha in (2, -1)]
SHORT = "do not reach the upper bound"
ENDS = [(None, None), (None, None), (-1, None), (None, 0.3), (7.1, None), (None, -7.1), (-1, 0.3), (2, 2)]


def cones(sizes=(0,), outside=(WHOLE,), tree=(WHOLE,)):
    cells = {"tree": [*tree], "pairs": [], "symbols": [], "signs": 1}
    return {"rule": "cones", "sizes": [*sizes], "outside": [*outside], **cells}


def proves(network, slope, leaf=None, **question):
    """The leaf proves a little more than the slope, and no less."""
    proof = [leaf or cones([0] * network.inputs)]
    accept(network, certificate(network, slope * 1.01 + 0.01, proof, **question))
    reject(network, certificate(network, slope * 0.99, proof, **question), SHORT)


def unit(weights, bias, activation=TANH):
    return network_of(([weights], [bias]), ([[3]], [7]), activation=activation)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("activation", "slope"), [(TANH, 3), (SOFTPLUS, 3), (GELU, 3.387), (RELU, 3)])
def test_a_turn_or_a_limit_far_outside_the_box_counts(activation, slope, sign):
    proves(unit([sign], -1000, activation), slope)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_and_a_turn_below_count(sign):
    """x - σ(x + 1000) is flat in the box."""
    for activation, slope in (SOFTPLUS, 1), (RELU, 1), (GELU, 1.129):
        first, last = network_of(([[sign], [sign]], [0, 1000]), ([[1, -1]], [0])).layers
        proves(Network((layer_with(first, [IDENTITY, activation]), last)), slope)


def test_the_inside_counts():
    proves(unit([20], 0), 60)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("name", "far"), [("tanh", 1), ("tanh", -1), ("sigmoid", 0), ("erf", -1), ("softsign", -1)])
def test_a_saturating_unit_reaches_its_limit(name, far, sign):
    """The ReLU is on only where the unit is within 1/20 of the value `far`."""
    way = 1 if far > 0 else -1
    first, *rest = network_of(([[sign / 4]], [0]), ([[way]], [0.05 - way * far]), ([[1000]], [0])).layers
    network = Network((layer_with(first, [Smooth(name)]), *rest))
    assert kernel_bound(network, certificate(network, 0, [cones()], box=(-1, 1))) < 1
    reject(network, certificate(network, 10, [cones()]), SHORT)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("activation", [IDENTITY, RELU, SOFTPLUS])
def test_growth_passes_through_a_layer(activation, sign):
    first, *rest = network_of(([[1]], [0]), ([[sign]], [-sign * 1000]), ([[3]], [0]), activation=TANH).layers
    proves(Network((layer_with(first, [activation]), *rest)), 3)


@pytest.mark.parametrize(("row", "bias"), [([1, -0.5], 400), ([1, 0], -50)])
def test_a_unit_may_grow_with_each_of_its_slopes(row, bias):
    """The last unit reaches 0 only while the ReLU is off, or only once it is on."""
    first, *rest = network_of(([[1], [1]], [-1000, 0]), ([row], [bias]), ([[1]], [0]), activation=TANH).layers
    network = Network((layer_with(first, [RELU, IDENTITY]), *rest))
    reject(network, certificate(network, 0.4, [cones()]), SHORT)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rate_of_less_than_a_last_place_counts(sign):
    first, *rest = network_of(([[1]], [0]), ([[1]], [sign * 50]), ([[1]], [0]), activation=TANH).layers
    proves(Network((layer_with(first, [Smooth("over_sqrt", (Fraction(4),))]), *rest)), 0.5, cones([-16]))


def test_a_weight_that_rounds_to_nothing_still_counts():
    proves(unit([1, 2.0**-30], -50), 3, box=[(0, 1), (None, None)])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_half_line_has_cones_only_on_its_own_side(sign):
    network = unit([sign], -1000)
    for end in -2000, 0, 500:
        toward, away = [(sign * end, None), (None, sign * end)][::sign]
        proves(network, 3, box=toward)
        accept(network, certificate(network, 0.01, [cones()], box=away))


def test_a_bounded_input_stays_in_its_interval():
    network = network_of(([[1, 0], [0, 1]], [-1000, 0]), ([[9, 1]], [0]), activation=TANH)
    proves(network, 1, box=[(-1, 1), (None, None)])


def test_an_input_that_is_never_read_has_no_cones():
    network = network_of(([[1, 0], [1, 0]], [9, -9]), ([[1, 1]], [0]), activation=TANH)
    proves(network, 1, cones([4, 0], tree=[0, WHOLE, WHOLE]))


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_every_cell_of_the_outer_tree_counts(signs, monkeypatch):
    """The network has a slope only far out in one quadrant."""
    monkeypatch.setattr("checker.kernel.rules.cones.BATCH", 1)
    network = network_of((np.diag(signs), [-100, -100]), ([[1, 1]], [-1.5]), ([[1]], [0]), activation=TANH)
    first, second, last = network.layers
    network = Network((first, layer_with(second, [RELU]), last))
    reject(network, certificate(network, 0.1, [cones([0, 0], [0, 1, 1, *[WHOLE] * 4])]), SHORT)


def test_cones_that_are_shared_out_all_count():
    full = [0] * 511 + [WHOLE] * 512
    for sign in 1, -1:
        proves(unit([sign], -1000), 3, cones(outside=[0, WHOLE, WHOLE], tree=full))


@pytest.mark.parametrize(
    ("network", "leaf", "reason"),
    [
        (unit([1], 0, Smooth("sin")), cones(), "cones need slopes with limits"),
        (Network(unit([1], 0).layers, has_biases=False), cones(), "needs bounds on all units"),
        (random_network([65, 1, 1], 0, TANH), cones([0] * 65), "may have 64 inputs"),
        (unit([1], 0), cones([]), "has 0 entries"),
        (unit([1], 0), cones([257]), "from -256 to 256"),
        (unit([1], 0), cones(outside=[0, WHOLE]), "the tree lacks a cell"),
        (unit([1], 0), cones(outside=[1, WHOLE, WHOLE]), "the outer tree"),
    ],
)
def test_what_has_no_cones(network, leaf, reason):
    reject(network, certificate(network, 100, [leaf]), reason)


def test_the_outer_tree_has_a_limit(monkeypatch):
    monkeypatch.setattr("checker.kernel.rules.cones.MAX_ENDS", 2)
    reject(unit([1], 0), certificate(unit([1], 0), 100, [cones(outside=[0, WHOLE, WHOLE])]), "limit on work")


def test_neither_a_ball_nor_a_fixed_direction_has_cones():
    network = unit([1], 0)
    reject(network, certificate(network, 100, [node("direction", 2, index=0), cones(), cones()]), "must come before")
    forged = certificate(network, 100, [cones()], norm="2")
    forged["claim"] |= Domain.around([Fraction(0)], Fraction(1), Norm.TWO).to_json()
    reject(network, forged, "must lie in the domain")


def test_the_coq_checker_says_that_it_lacks_the_rule():
    network = unit([1], -1000, RELU)
    with pytest.raises(Unproved, match="the rule 'cones'"):
        check_verified(certificate(network, 4, [cones()]), network)


@pytest.mark.parametrize("activation", [kind for kind in KINDS if kind != RELU])
def test_wide_tails_hold_the_function_and_are_tight(activation):
    random = np.random.default_rng(0)
    lower = Integers.of((random.choice([-1, 1], 40) * 2 ** random.uniform(27, 36, 40)).astype(int))
    upper = lower + Integers.of(random.integers(1 << 24, size=40))
    lines = WideTailed(activation.name, activation.parameters).lines(lower, upper, 24)
    for z in image(lower, 24), image(lower + upper, 25), image(upper, 24):
        for line, true in zip(lines, value_and_slope(activation, z), strict=True):
            slope, offset, error = (image(part, 24) for part in line)
            assert (abs(slope * z + offset - true) <= error + 1e-11).all() and error.max() < 2e-3


@st.composite
def unbounded_problems(draw):
    layers = draw(tiny_networks()).layers
    kinds = st.sampled_from([*KINDS, IDENTITY])
    mixed = [layer_with(layer, [draw(kinds) for _ in range(layer.width)]) for layer in layers]
    network = Network(tuple(mixed))
    box = [draw(st.sampled_from(ENDS)) for _ in range(network.inputs)]
    return network, box, [draw(st.integers(-20, 4)) for _ in box], np.random.default_rng(draw(st.integers(0, 99)))


def random_tree(random, count):
    tree, waiting = [], 1
    while waiting:
        tree.append(int(random.integers(count)) if count and len(tree) < 30 and random.random() < 0.85 else WHOLE)
        waiting += 1 if tree[-1] != WHOLE else -1
    return tree


def far_points(random, box):
    """Of all sizes up to a million, and with entries of different sizes."""
    x = random.normal(size=(600, len(box))) * 10 ** (6 * random.random((600, 1)) ** 2 + random.uniform(-1, 0, len(box)))
    return x.clip(*np.array([(-np.inf if a is None else a, np.inf if b is None else b) for a, b in box]).T)


@given(unbounded_problems())
def test_the_slopes_of_each_point_outside_the_box_lie_in_a_cone(drawn):
    network, ends, sizes, random = drawn
    problem = Problem(network, question_for(network, ends), unscaled(network) | {"defaults": 1 + bool(network.smooth)})
    box, x = Box(problem, sizes), far_points(random, ends)
    lower, upper = (image(end, problem.bits) for end in box.inner.ends)
    x = x[(((x < lower) & box.open[0]) | ((x > upper) & box.open[1])).any(1)]
    levels = levels_of(np.array(random_tree(random, len(axes(box.inner)))))
    if len(x):
        goal, whole = root(box.inner)
        regions = Regions.join([batch[1] for batch in box.cones(goal, Cells.of(box.inner, whole).divided(levels))])
        least, most = (image(end[:, network.inputs :], problem.bits) for end in regions[2:])
        passed = FloatNetwork.of(problem).forward(x)
        slopes, on_kink = np.hstack(passed.slopes)[:, None], np.hstack(passed.z)[:, None] == 0
        assert ((least - 1e-9 <= slopes) & (slopes <= most + 1e-9) | on_kink).all(2).any(1).all()


@given(unbounded_problems(), st.sampled_from(["inf", "2", "1"]))
def test_no_sampled_gradient_exceeds_the_bound(drawn, norm):
    network, ends, sizes, random = drawn
    question = question_for(network, ends, norm)
    count = len(axes(Box(Problem(network, question, unscaled(network)), sizes).inner))
    leaf = cones(sizes, random_tree(random, count), random_tree(random, count))
    bound = kernel_bound(network, certificate(network, 0, [leaf], box=ends, norm=norm))
    floats, free = FloatNetwork(network), question.free_inputs(network.inputs)
    passed = floats.forward(far_points(random, ends)[:150])
    rows = [floats.vjp(passed.slopes, np.tile(row, (150, 1)))[0][:, free] for row in np.eye(network.outputs)]
    generic = (np.hstack(passed.z) != 0).all(1)
    assert all(operator_norm(jacobian, norm, norm) <= bound + 1e-9 for jacobian in np.stack(rows, 1)[generic])
