"""Chains of single units, on which one rounding term at a time is all that keeps an enclosure true."""

import math
from fractions import Fraction
from itertools import product
from random import Random

import pytest

from checker.kernel.exact.integers import Integers
from checker.kernel.model.activations import IDENTITY, RELU, Smooth
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Goal
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import layer_with, unscaled
from tests.checker.kernel.points import SMOOTH, smooth_at
from tests.networks import network_of, question_for

ONE = 1 << 16
TANH = SMOOTH[0]


def problem_of(box, *layers):
    """Each layer is (weight, activations), with no bias."""
    plain = network_of(*((weight, [0] * len(weight)) for weight, _ in layers))
    parts = zip(plain.layers, layers, strict=True)
    network = Network(tuple(layer_with(layer, kinds) for layer, (_, kinds) in parts))
    return Problem(network, question_for(network, box), unscaled(network))


@pytest.mark.parametrize("radius", [Fraction(3, ONE), 1, 64])
def test_substitution_pays_for_each_rounding(radius):
    for weights in product([1, -3, 0.5 + 2**-16, 0.5 - 2**-41, -(2**-41)], repeat=3):
        kinds = IDENTITY, IDENTITY, RELU
        problem = problem_of((-radius, radius), *(([[w]], (kind,)) for w, kind in zip(weights, kinds, strict=True)))
        region, reach = root(problem).region, abs(math.prod(map(Fraction, weights))) * radius * ONE
        assert region.lower.item(0, 3) <= -reach <= reach <= region.upper.item(0, 3), weights


@pytest.mark.parametrize("sign", [1, -1])
def test_substitution_allows_for_the_bulge_between_a_hulls_corners(sign):
    problem = problem_of((0, 8), ([[1], [1]], (TANH, IDENTITY)), ([[sign, -sign / 8]], (RELU,)))
    region, peak = root(problem).region, smooth_at(TANH, Fraction(17, 10))[0] - Fraction(17, 80)
    assert region.lower.item(0, 3) <= sign * peak * ONE <= region.upper.item(0, 3)


def test_a_range_allows_for_a_dip_between_a_hulls_corners():
    problem = problem_of((-4, 0), ([[1]], (Smooth("gelu"),)))
    dip = -0.75 * math.erfc(0.75 / math.sqrt(2)) / 2
    assert root(problem).region.lower.item(0, 2) <= dip * ONE


@pytest.mark.parametrize("symbols", [True, False])
def test_a_gradient_is_enclosed_for_every_slope_in_the_ranges(symbols):
    random = Random(0)
    for weights in product([1, -64, 3 / ONE], repeat=3):
        problem = problem_of(None, *(([[w]], (TANH,)) for w in weights))
        region = root(problem).region
        for _ in range(20):
            least = [random.choice([ONE, ONE // 2, random.randint(-ONE, ONE)]) for _ in weights]
            most = [slope + random.choice([0, 0, 1, 2, ONE // 2, random.randint(0, ONE)]) for slope in least]
            region = region._replace(
                slope_lower=Integers.of([[ONE, *least, ONE]]), slope_upper=Integers.of([[ONE, *most, ONE]])
            )
            enclosed = zonotope.gradients(problem, Goal.whole(problem), region, symbols)
            spread = (enclosed.summed(enclosed.generators) + enclosed.radius).item(0, 0)
            for slopes in product(*zip(least, most, strict=True)):
                true = math.prod(map(Fraction, (*weights, *slopes))) / ONE**2
                assert abs(true - enclosed.centre.item(0, 0)) <= spread, (weights, least, most)
