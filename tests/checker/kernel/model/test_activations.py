"""Smooth units at their worst. Real enclosures are too narrow to show a slip, so some tests put in wide ones."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, product
from typing import Any

import pytest
from flint import arb

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.model import curves
from checker.kernel.model.activations import IDENTITY, RELU, Smooth
from checker.kernel.model.network import Network
from checker.kernel.rules.witness import Witness
from tests.checker.kernel.forge import layer_with, posed
from tests.checker.kernel.points import relaxed
from tests.networks import network_of, question_for


@dataclass(frozen=True)
class Made(Smooth):
    """An activation whose enclosures are given."""

    at: Any = None
    turns: Any = ()
    slopes: Any = None


@pytest.mark.parametrize("side", [1, -1])
def test_a_witness_allows_for_the_width_of_each_enclosure(side):
    """The true value is at one end of the enclosure, and the error at -z is the opposite of that at z."""

    def line(slope):
        def at(z):
            return sorted((slope * z, slope * z + Fraction(side if z > 0 else -side, 2))), None

        return Made("line", (slope,), at, slopes=(0, slope))

    plain, steep = line(Fraction(1)), line(Fraction(3, 2))
    functions = {plain: lambda z: z, steep: lambda z: z * 3 / 2, RELU: lambda z: max(z, 0), IDENTITY: lambda z: z}
    first, second = network_of(([[1], [0]], [0, 0]), ([[1, 1]], [0])).layers
    for kind, x in product(functions, (Fraction(1, 8), Fraction(3, 8), Fraction(3))):
        network = Network((layer_with(first, (plain, IDENTITY)), layer_with(second, bias=(0,), activations=(kind,))))
        for point in x, -x:
            (centre,), (radius,) = network.at([point])
            assert abs(functions[kind](point) - centre) <= radius
        slope = (functions[kind](x) - functions[kind](-x)) / (2 * x)
        assert Witness((x,), (-x,)).squared_slope(network, question_for(network)) <= slope**2


@pytest.mark.parametrize(
    "slopes", [("-1/3", "1/3"), ("1/3", "-1/3"), ("-1", "1"), ("-1/16", "1/16"), ("-17/7", "0"), ("-1/8", "1/8")]
)
@pytest.mark.parametrize("kink", ["1/4", "-5/4", "13/4", "-2"])
def test_a_hull_holds_a_tent(slopes, kink):
    """No function with these two slopes strays further from a chord."""
    bits, one, kink, (left, right) = 4, 16, Fraction(kink), map(Fraction, slopes)
    both = min(left, right), max(left, right)

    def value(z):
        return (z - kink) * (left if z < kink else right) + kink * (left if kink > 0 else right)

    def at(z):
        return (value(z), value(z)), both if z == kink else (left if z < kink else right,) * 2

    tent = Made("elu", (left, right, kink), at, (((kink, kink), both),))  # under a name that has a grid
    ends = [(-2, 0), (0, 2), (2, 4), (-3, 1), (-7, 9), (5, 5), (-4, -3)]
    found = relaxed(tent, *([one * end for end in side] for side in zip(*ends, strict=True)), bits)
    parts = *found.hull[:3], found.slope_lower, found.slope_upper
    for z, a, margin, least, most in zip(*(part.T.tolist() for part in parts), strict=True):
        for (z0, a0), (z1, a1) in pairwise(zip(z, a, strict=True)):
            for point in z0, z1, min(max(z0, kink * one), z1):
                chord = a0 + (a1 - a0) * Fraction(point - z0, z1 - z0 or 1)
                assert abs(value(Fraction(point, one)) * one - chord) <= margin
                assert all(least <= slope * one <= most for slope in at(Fraction(point, one))[1])


@pytest.mark.parametrize("activation", [Smooth("gelu"), Smooth("silu"), Smooth("over_sqrt", (Fraction(3),))], ids=str)
def test_the_slopes_of_a_hull_hold_at_each_turn_in_it(activation):
    bits, one = 10, 1 << 10
    network = network_of(([[1]], [0]), last=activation)
    least, most = (Fraction(part.item(0, 1), 1 << 16 - bits) for part in posed(network)[1][2:])
    assert least <= activation.slopes[0] * one and activation.slopes[1] * one <= most
    for ((start, _), (flattest, steepest)), before, after in product(activation.turns, (1, 4, 9), (1, 4, 9)):
        low, high = (Integers.of([int((start + Fraction(step, 5)) * one)]) for step in (-before, after))
        hull = relaxed(activation, low, high, bits)
        assert hull.slope_lower.item(0) <= flattest * one and steepest * one <= hull.slope_upper.item(0)


@pytest.mark.parametrize("name", ["tanh", "gelu"])
def test_a_margin_covers_the_change_of_slope_along_each_piece(name):
    activation, bits, one = Smooth(name), 8, 1 << 8
    lows, highs = zip(
        *((low * one // 2, (low + width) * one // 2) for low in range(-9, 5) for width in (1, 4, 9)), strict=True
    )
    hull = relaxed(activation, lows, highs, bits).hull
    for points, margin in zip(hull.z.T.tolist(), hull.margin.tolist(), strict=True):
        for z0, z1 in pairwise(points):
            first, second = (activation.at(Fraction(z, one))[1][0] for z in (z0, z1))
            assert abs(first - second) * (z1 - z0) / 4 <= margin


def test_the_shortcuts_far_from_zero_still_enclose():
    assert curves._exp(arb(-1000, 9)).contains(arb(-992).exp())
    assert curves._remote(arb(-2000)).contains(6000 * arb(-2000).exp())
    assert Smooth("gelu", (Fraction(1),)).at(Fraction(1024))[0][0] < 1024


def test_a_turn_is_claimed_only_between_proved_signs():
    with pytest.raises(Rejected, match="out of range"):
        curves._only_root(lambda z: 2 / z / z)
    with pytest.raises(ValueError, match="unknown activation"):
        Smooth("silu", (Fraction(0), Fraction(1))).at(Fraction(0))
