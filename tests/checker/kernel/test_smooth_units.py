"""Smooth units at their worst. Real enclosures are too narrow to show a slip, so some tests put in wide ones."""

from fractions import Fraction
from itertools import pairwise, product

import pytest
from flint import arb

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.model import hulls, smooth
from checker.kernel.model.network import IDENTITY, RELU, Activation, Layer, Network
from checker.kernel.rules import witness
from tests.networks import network_of, question_for

LINE, STEEP = Activation("over_sqrt", (Fraction(1),)), Activation("over_sqrt", (Fraction(4, 9),))
FUNCTIONS = {LINE: lambda z: z, STEEP: lambda z: z * 3 / 2, RELU: lambda z: max(z, 0), IDENTITY: lambda z: z}


@pytest.mark.parametrize("side", [1, -1])
def test_a_witness_allows_for_the_width_of_each_enclosure(monkeypatch, side):
    """The true value is at one end of the enclosure, and the error at -z is the opposite of that at z."""

    def values(activation, z):
        true = FUNCTIONS[activation](z)
        return tuple(sorted((true, true + Fraction(side if z > 0 else -side, 2))))

    monkeypatch.setattr(smooth, "values", values)
    monkeypatch.setattr(smooth, "slopes", lambda activation: (Fraction(0), FUNCTIONS[activation](Fraction(1))))
    first, second = network_of(([[1], [0]], [0, 0]), ([[1, 1]], [0])).layers
    for kind, x in product(FUNCTIONS, (Fraction(1, 8), Fraction(3, 8), Fraction(3))):
        network = Network((Layer(first.weight, first.bias, (LINE, IDENTITY)), Layer(second.weight, (0,), (kind,))))
        for point in x, -x:
            (centre,), (radius,) = witness.evaluate(network, [point])
            assert abs(FUNCTIONS[kind](point) - centre) <= radius
        slope = (FUNCTIONS[kind](x) - FUNCTIONS[kind](-x)) / (2 * x)
        assert witness.squared_slope(network, question_for(network), {"x": [str(x)], "y": [str(-x)]}) <= slope**2


@pytest.mark.parametrize(
    "slopes", [("-1/3", "1/3"), ("1/3", "-1/3"), ("-1", "1"), ("-1/16", "1/16"), ("-17/7", "0"), ("-1/8", "1/8")]
)
@pytest.mark.parametrize("kink", ["1/4", "-5/4", "13/4", "-2"])
def test_a_hull_holds_a_tent(monkeypatch, slopes, kink):
    """No function with these two slopes strays further from a chord."""
    bits, one, kink, (left, right) = 4, 16, Fraction(kink), map(Fraction, slopes)
    both = min(left, right), max(left, right)

    def value(z):
        return (z - kink) * (left if z < kink else right) + kink * (left if kink > 0 else right)

    monkeypatch.setattr(smooth, "values", lambda _, z: (value(z), value(z)))
    monkeypatch.setattr(smooth, "point_slopes", lambda _, z: both if z == kink else (left if z < kink else right,) * 2)
    monkeypatch.setattr(smooth, "turns", lambda _: [((kink, kink), both)])
    tent, ends = Activation("tent", (left, right, kink)), [(-2, 0), (0, 2), (2, 4), (-3, 1), (-7, 9), (5, 5), (-4, -3)]
    hull = hulls.smooth_hull(
        tent, *(Integers.of([one * end for end in side]) for side in zip(*ends, strict=True)), bits
    )
    for z, a, margin, least, most in zip(*(part.T.tolist() for part in hull), strict=True):
        for (z0, a0), (z1, a1) in pairwise(zip(z, a, strict=True)):
            for point in z0, z1, min(max(z0, kink * one), z1):
                chord = a0 + (a1 - a0) * Fraction(point - z0, z1 - z0 or 1)
                assert abs(value(Fraction(point, one)) * one - chord) <= margin
                assert all(least <= slope * one <= most for slope in smooth.point_slopes(tent, Fraction(point, one)))


@pytest.mark.parametrize(
    "activation", [Activation("gelu"), Activation("silu"), STEEP._replace(parameters=(3,))], ids=str
)
def test_the_slopes_of_a_hull_hold_at_each_turn_in_it(activation):
    bits, one = 10, 1 << 10
    least, most = hulls.global_slopes(activation, bits)
    assert least <= smooth.slopes(activation)[0] * one and smooth.slopes(activation)[1] * one <= most
    for ((start, _), (flattest, steepest)), before, after in product(smooth.turns(activation), (1, 4, 9), (1, 4, 9)):
        low, high = (Integers.of([int((start + Fraction(step, 5)) * one)]) for step in (-before, after))
        hull = hulls.smooth_hull(activation, low, high, bits)
        assert hull.least.item(0) <= flattest * one and steepest * one <= hull.most.item(0)


@pytest.mark.parametrize("name", ["tanh", "gelu"])
def test_a_margin_covers_the_change_of_slope_along_each_piece(name):
    activation, bits, one = Activation(name), 8, 1 << 8
    lows, highs = zip(
        *((low * one // 2, (low + width) * one // 2) for low in range(-9, 5) for width in (1, 4, 9)), strict=True
    )
    hull = hulls.smooth_hull(activation, Integers.of(lows), Integers.of(highs), bits)
    for points, margin in zip(hull.z.T.tolist(), hull.margin.tolist(), strict=True):
        for z0, z1 in pairwise(points):
            first, second = (smooth.point_slopes(activation, Fraction(z, one))[0] for z in (z0, z1))
            assert abs(first - second) * (z1 - z0) / 4 <= margin


def test_the_shortcuts_far_from_zero_still_enclose():
    assert smooth._exp(arb(-1000, 9)).contains(arb(-992).exp())
    assert smooth._remote(arb(-2000)).contains(6000 * arb(-2000).exp())
    assert smooth.values(Activation("gelu", (Fraction(1),)), Fraction(1024))[0] < 1024


def test_a_turn_is_claimed_only_between_proved_signs():
    with pytest.raises(Rejected, match="out of range"):
        smooth._only_root(lambda z: 2 / z / z)
    with pytest.raises(ValueError, match="unknown activation"):
        smooth.slopes(Activation("silu", (Fraction(0), Fraction(1))))
