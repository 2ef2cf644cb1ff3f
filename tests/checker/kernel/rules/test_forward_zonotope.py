"""The forward zonotope's ranges hold at points, keep what intervals lose, and have a limit on their size."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for, with_arithmetic
from checker.elaborate.floats import image
from checker.kernel import IDENTITY, Network, Smooth
from checker.kernel.rules import forward_zonotope
from checker.kernel.rules.branching import split
from checker.kernel.rules.crown import root
from checker.kernel.rules.intervals import activate
from tests.checker.kernel.forge import INTERVAL, accept, certificate, layer_with, posed, reject
from tests.checker.kernel.points import descend, scene, settled
from tests.convolutional import convolutional_scene
from tests.networks import network_of

SHORT = "do not reach the upper bound"


def ramp(offset):
    """relu(x / 2 + 1 + offset) on [-1, 1], by way of two units that both hold x + 2."""
    return network_of(([[1], [1]], [2, 2]), ([[1, -0.5]], [offset]), ([[1]], [0]))


def test_ranges_hold_every_value_and_slope_where_rounding_does_its_worst():
    for seed in range(200):
        (problem, pairs), random = scene(seed), Random(seed)
        problem = with_arithmetic(problem, ranges="zonotope")
        top = root(problem).region
        for k, (_, point) in enumerate(pairs):
            region = descend(random, problem, top, point) if k > 3 else top
            low, high, least, most = (np.array(part[0].tolist(), object) for part in region)
            z, slope = point.z * problem.one, settled(problem, region, point) * problem.one
            assert ((low <= z) & (z <= high))[problem.has_bounds].all(), seed
            assert ((least <= slope) & (slope <= most)).all(), seed


@pytest.mark.parametrize("ranges", ["zonotope", "linear"])
@pytest.mark.parametrize("seed", range(12))
def test_ranges_hold_on_both_halves_of_a_convolutional_networks_box(seed, ranges):
    network, question, _ = convolutional_scene(seed, activation="Relu" if seed % 4 else "Tanh")
    problem = problem_for(network, question, ranges=ranges)
    halves = split(problem, root(problem).region, np.array([0]))
    for lower, upper in zip(*(image(end, problem.bits) for end in halves[:2]), strict=True):
        corners = np.random.default_rng(seed).random((200, network.inputs)) < 0.5
        points = np.where(corners, lower[problem.inputs], upper[problem.inputs])
        z = np.hstack([points, *FloatNetwork.of(problem).forward(points).z])
        assert ((lower - 1e-12 <= z) & (z <= upper + 1e-12)).all()


def test_it_proves_a_unit_off_that_intervals_cannot_and_not_one_that_can_be_on():
    accept(ramp(-1.75), certificate(ramp(-1.75), 0, [INTERVAL], ranges="zonotope", box=(-1, 1)))
    reject(ramp(-1.75), certificate(ramp(-1.75), 0, [INTERVAL], ranges="interval", box=(-1, 1)), SHORT)
    barely = ramp(-1.5 + 2**-30)
    reject(barely, certificate(barely, Fraction(49, 100), [INTERVAL], ranges="zonotope", box=(-1, 1)), SHORT)


def test_too_many_generators_are_refused(monkeypatch):
    monkeypatch.setattr(forward_zonotope, "MAX_ENTRIES", 1)
    reject(ramp(0), certificate(ramp(0), 9, [INTERVAL], ranges="zonotope", box=(-1, 1)), "too many generators")


def test_a_smooth_unit_may_bulge_between_the_corners_of_its_hull():
    """tanh(x) - x / 4 exceeds 0.52 near x = 1.3, but not at 0, 1, 2, 3 or 4."""
    first, *later = network_of(([[1], [1]], [0, 0]), ([[1, -0.25]], [-0.52]), ([[1]], [0])).layers
    network = Network((layer_with(first, [Smooth("tanh"), IDENTITY]), *later))
    reject(network, certificate(network, 0, [INTERVAL], ranges="zonotope", box=(0, 4)), SHORT)


def test_generators_that_a_slope_rounds_away_are_charged():
    """Each of 400 generators is 3 last places, 1.98 after its weight, and rounded to 1 and then to 0."""
    last_place = 2.0**-16
    layers = (np.full((1, 400), 0.66015625), [780 * last_place]), ([[100]], [0]), ([[1]], [0])
    problem, region = posed(network_of(*layers), (-3 * last_place, 3 * last_place))
    zonotope, stage = forward_zonotope.ForwardZonotope(problem, 0), problem.stages[0]
    zonotope.advance(activate(problem, {}, region.take(np.s_[:, problem.inputs]))[1])
    _, upper = zonotope.advance(activate(problem, stage.relaxed, region.take(np.s_[:, stage.units]))[1])
    assert upper.item(0, 0) >= 100 * (780 + 400 * 3 * 0.66015625)
