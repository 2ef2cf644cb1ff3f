"""Ranges, hulls and lines of every smooth function, against mpmath."""

import random
from bisect import bisect_left
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from certify.model.activations import curvature, value_and_slope
from checker.errors import Undefined
from checker.kernel import Integers, Rationals, Smooth
from checker.kernel.model import cells, graphs


def smooth(name, *parameters):
    return Smooth(name, tuple(map(Fraction, parameters)))


def sigmoid(z):
    return 1 / (1 + mp.exp(-z))


EVERYWHERE = {
    smooth("tanh"): mp.tanh,
    smooth("sigmoid"): sigmoid,
    smooth("softplus"): lambda z: mp.log1p(mp.exp(z)),
    smooth("elu", 1): lambda z: z if z > 0 else mp.expm1(z),
    smooth("elu", -3): lambda z: z if z > 0 else -3 * mp.expm1(z),
    smooth("over_sqrt", 3): lambda z: z / mp.sqrt(3),
    smooth("gelu"): lambda z: z * mp.ncdf(z),
    smooth("silu"): lambda z: z * sigmoid(z),
    smooth("silu", 2, 5): lambda z: z * sigmoid(2 * z + 5 * z**3),
    smooth("mish"): lambda z: z * mp.tanh(mp.log1p(mp.exp(z))),
    smooth("softsign"): lambda z: z / (1 + abs(z)),
    smooth("hardswish"): lambda z: z * min(max(z + 3, 0), 6) / 6,
    smooth("erf"): mp.erf,
    smooth("sin"): mp.sin,
    smooth("cos"): mp.cos,
    smooth("exp"): mp.exp,
    smooth("square"): lambda z: z * z,
    smooth("power", 3): lambda z: z**3,
    smooth("power", 4): lambda z: z**4,
}
POSITIVE = {
    smooth("log"): mp.log,
    smooth("sqrt"): mp.sqrt,
    smooth("rsqrt"): lambda z: 1 / mp.sqrt(z),
    smooth("power", "5/3"): lambda z: mp.cbrt(z) ** 5,
}
NONZERO = {smooth("reciprocal"): lambda z: 1 / z, smooth("power", -2): lambda z: z**-2}
FUNCTIONS = EVERYWHERE | POSITIVE | NONZERO
each_function = pytest.mark.parametrize("activation", FUNCTIONS, ids=str)


@pytest.fixture(autouse=True)
def digits():
    with mp.workprec(300):
        yield


def intervals(activation, bits):
    """Wide and tiny ones, some of which end at a kink or near a pole."""
    draw, one = random.Random(str(activation)), 1 << bits
    for width in 0, 2**-20, 2**-9, 0.03, 0.3, 0.9, 2, 7, 40:
        starts = draw.uniform(-4, 4) - width / 2, draw.choice([0, 3, -3]) - draw.choice([0, width])
        for start in starts if activation in EVERYWHERE else (draw.uniform(0.1, 9), 1e-3):
            low, high = int(start * one), int((start + width) * one)
            yield (-high, -low) if activation in NONZERO and draw.random() < 0.5 else (low, high)


def sampled(activation, low, high, bits):
    """(z, value, one-sided slopes), in units of the last place."""
    function, one, tiny = FUNCTIONS[activation], 1 << bits, mp.mpf(2) ** -140
    special = [k * one for k in (-3, 0, 3) if low <= k * one <= high]
    for z in {*special, *(low + (high - low) * k // 14 for k in range(15))}:
        value = function(x := mp.mpf(z) / one)
        yield z, value * one, [(function(x + h) - value) / h * one for h in (tiny, -tiny)]


@each_function
@pytest.mark.parametrize(("bits", "pieces"), [(16, 4), (27, 5), (70, 31)])
def test_ranges_hulls_and_lines_hold_the_function(activation, bits, pieces):
    ends, slack = [*intervals(activation, bits)], mp.mpf(1e-9)  # for the difference quotients
    lower, upper = (Integers.of(side) for side in zip(*ends, strict=True))
    found, lines = activation.relax(lower, upper, bits, pieces), activation.lines(lower, upper, bits)
    for k, (low, high) in enumerate(ends):
        least, most, flattest, steepest = (end.item(k) for end in found[:4])
        cuts, heights = (part[:, k].tolist() for part in found.hull[:2])
        assert (cuts[0], cuts[-1]) == (low, high)
        for z, value, slopes in sampled(activation, low, high, bits):
            assert least <= value <= most and flattest - slack <= min(slopes) and max(slopes) <= steepest + slack
            j = max(1, bisect_left(cuts, z))
            chord = heights[j - 1] + mp.mpf(heights[j] - heights[j - 1]) * (z - cuts[j - 1]) / (
                cuts[j] - cuts[j - 1] or 1
            )
            assert abs(value - chord) <= found.hull.margin.item(k)
            for line, truth in (lines[0], value), (lines[1], slopes[0]), (lines[1], slopes[1]):
                slope, offset, error = (part.item(k) for part in line)
                assert abs(truth - mp.mpf(slope * z) / 2**bits - offset) <= error + slack


@each_function
def test_errors_fall_with_the_square_of_the_width(activation):
    bits, start = 60, 7 << 57
    lower, upper = Integers.of([start] * 4), Integers.of([start + (1 << bits - k) for k in (4, 8, 16)] + [start])
    for line in activation.lines(lower, upper, bits):
        wide, narrow, tiny, point = line.error.tolist()
        assert narrow <= wide / 100 + 99 and tiny <= narrow / 20_000 + 99 and point <= 99


@each_function
def test_ranges_are_the_true_ones(activation):
    low, high = (-2.5, 3.25) if activation in EVERYWHERE else (2**-10, 3.25)
    found = activation.relax(Integers.of([int(low * 2**40)]), Integers.of([int(high * 2**40)]), 40, 5)
    values, slopes = value_and_slope(activation, np.linspace(low, high, 230_001))
    truth = values.min(), values.max(), slopes.min(), slopes.max()
    assert [end.item(0) / 2**40 for end in found[:4]] == pytest.approx(truth, rel=1e-3, abs=2e-4)
    assert found.lower.item(0) >= 0 or values.min() < 0 or activation == smooth("elu", -3)


@each_function
def test_points_and_floats(activation):
    function, points = FUNCTIONS[activation], [Fraction(k, 7) for k in (-30, -9, 2, 11, 25)]
    points = [z for z in points if z > 0 or activation not in POSITIVE]
    radius = Fraction(1, 1000)
    found = activation.values(Rationals.of(points), Rationals.of([radius] * len(points)))
    for z, centre, doubt in zip(points, *(part.fractions() for part in found), strict=True):
        x, centre, doubt = (mp.mpf(v.numerator) / v.denominator for v in (z, centre, doubt))
        assert all(abs(function(x + h) - centre) <= doubt for h in (0, 0.00099999, -0.00099999))
        assert doubt < 0.02 * (1 + abs(centre))
        floats = *value_and_slope(activation, np.array([float(z)])), curvature(activation, np.array([float(z)]))
        assert np.concatenate(floats) == pytest.approx([float(d) for d in mp.diffs(function, x, 2)], abs=1e-12)


@pytest.mark.parametrize("activation", [a for a in FUNCTIONS if a.slopes is not None], ids=str)
def test_a_function_with_bounded_slopes_takes_any_interval(activation):
    lower, upper = (Integers.of([sign << k for k in (40, 100, 900, 3000)]) for sign in (-1, 1))
    found = activation.relax(lower, upper, 27, 5)
    assert (found.slope_upper >= int(activation.slopes[1] * 2**27)).all()
    assert (activation.lines(lower, upper, 27)[1].error >= 0).all()


def test_a_far_turn_of_the_sine_is_found():
    crest = int(2 * mp.pi * 10**6 * 2**27)
    found = smooth("sin").relax(
        Integers.of([crest - 2**25, crest + 2**26]), Integers.of([crest + 2**24] * 2) + Integers.of([0, 2**26]), 27, 5
    )
    assert found.slope_upper.item(0) >= 2**27 > found.slope_upper.item(1)


@pytest.mark.parametrize(
    ("activation", "low", "high"),
    [
        *((activation, low, 99) for activation in POSITIVE | NONZERO for low in (0, -99)),
        *((activation, -99, -9) for activation in POSITIVE),
        (smooth("reciprocal"), -99, 0),
        (smooth("exp"), 0, 1 << 60),
        (smooth("square"), -1 << 600, 0),
    ],
    ids=lambda value: str(value)[:12],
)
def test_no_finite_slope_in_the_last_interval(activation, low, high):
    with pytest.raises(Undefined, match=activation.name):
        activation.relax(Integers.of([1 << 20, low]), Integers.of([1 << 21, high]), 20, 5)


@pytest.mark.parametrize("activation", POSITIVE | NONZERO, ids=str)
def test_no_value_at_a_singular_point_but_an_empty_interval_is_no_error(activation):
    with pytest.raises(Undefined):
        activation.values(Rationals.of([Fraction(1, 9)]), Rationals.of([Fraction(1, 8)]))
    assert activation.relax(Integers.of([5]), Integers.of([-5]), 20, 5).lower.shape == (1,)


def test_answers_do_not_depend_on_what_the_table_holds(monkeypatch):
    lower = Integers.of(np.random.default_rng(0).integers(1 << 8, 1 << 28, 60) >> np.arange(60) % 9)

    def answers():
        return [part.tolist() for line in smooth("rsqrt").lines(lower + 99, lower + 9999, 27) for part in line]

    first = answers()
    monkeypatch.setattr(cells, "SLOTS", 7)
    graphs.graph.cache_clear()
    assert answers() == answers() == first
    graphs.graph.cache_clear()
