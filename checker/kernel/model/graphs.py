"""The graph of a smooth function over many intervals at once. proofs/smooth.md has the argument.

An integer n stands for n / 2^bits. Each interval is cut into equal pieces. The function and its slope are enclosed at
the cuts, and between the cuts they stay near their chords. Arrays have a column per interval.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from checker.errors import Undefined
from checker.kernel.exact.integers import Array, Integers, Mask
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.model import curves
from checker.kernel.model.cells import Table

LINE_PIECES = 12
FINE = 7  # a point is evaluated in a cell of a width of at most 2^-7, or near a pole 2^-7 of the point
TAIL = 5  # with wide tails, a point beyond 2^4 gets a cell of at least 2^-5 of its size


class Line(NamedTuple):
    """|g(z) - slope z - offset| <= error on the interval."""

    slope: Integers
    offset: Integers
    error: Integers


class Range(NamedTuple):
    lower: Integers
    upper: Integers

    def overall(self) -> Range:
        return Range(-(-self.lower).max(0), self.upper.max(0))

    def holds(self, inner: Range) -> Mask:
        return (self.lower <= inner.lower) & (inner.upper <= self.upper)


class Polyline(NamedTuple):
    """The graph lies within `margin` of the line through the points (z[k], a[k]), and in the range `ends`."""

    z: Integers
    a: Integers
    margin: Integers
    ends: Range

    def bounding_slopes(self, bits: int) -> tuple[Integers, Integers]:
        """Of the lines above and below the points that leave the least area. Any slope would be sound.

        Each joins a point of the left half to one of the right half.
        """
        count, width = len(self.z), (self.z[-1] - self.z[0]).maximum(1)
        right, rises = np.arange(count // 2, count), list[Integers]()
        for k in range(count // 2):
            rise = (self.a[right] - self.a[k : k + 1]) * (count - 1) // Integers.of(right[:, None] - k)
            rises = [rises[0].minimum(rise), rises[1].maximum(rise)] if rises else [rise, rise]
        above, below = (((rise << bits) // width).measure() for rise in (rises[0].max(0), -(-rises[1]).max(0)))
        return above, below

    def fitted(self, bits: int) -> Line:
        """The line with the chord's slope, or the constant if that is nearer."""
        z, a, margin, ends = self
        slope = (((a[-1] - a[0]) << bits) // (z[-1] - z[0]).maximum(1)).measure()
        gaps = a - ((slope * z) >> bits)
        least, most = -(-gaps).max(0) - margin - 1, gaps.max(0) + margin  # 1 for the rounding of slope * z
        tilted = most - least < ends.upper - ends.lower
        least, most = Integers.where(tilted, least, ends.lower), Integers.where(tilted, most, ends.upper)
        offset = (least + most) >> 1
        return Line(slope * tilted, offset, most - offset)


class _Samples(NamedTuple):
    """The value (0) and the slope (1) at each cut, with their errors, and the slopes on each piece."""

    z: Integers
    step: Integers  # at least the width of each piece
    levels: Array
    centres: tuple[Integers, Integers]
    errors: tuple[Integers, Integers]
    slopes: Range


class Graph:
    def __init__(self, title: str, curve: curves.Curve, bits: int, wide_tails: bool = False) -> None:
        self.title, self.curve, self.bits, self.wide_tails = title, curve, bits, wide_tails
        self._table = Table(curve, bits)
        self._turns, self._peaks = self._marks(curve.turns, curve.slope), self._marks(curve.peaks, curve.value)
        self._frequency = None if curve.period is None else self._outward(1 / curve.period)

    def _outward(self, ball: arb) -> tuple[int, int]:
        lower, upper = curves.ends(ball)
        return floor(lower, self.bits), ceil(upper, self.bits)

    def _marks(self, points: tuple[arb, ...], function: Callable[[arb], arb]) -> list[tuple[int, ...]]:
        """Bounds on each point, counted in periods if there are any, and on the function there."""
        return [
            (*self._outward(z / (1 if self.curve.period is None else self.curve.period)), *self._outward(function(z)))
            for z in points
        ]

    def enclosure(self, lower: Integers, upper: Integers, pieces: int) -> tuple[Polyline, Range]:
        """The value's graph, and the range of the slopes."""
        found = self._sampled(lower, upper, pieces)
        margin = self._sag(found).max(0) + found.errors[0].max(0)
        return Polyline(found.z, found.centres[0], margin.measure(), self._values(found)), found.slopes.overall()

    def lines(self, lower: Integers, upper: Integers) -> tuple[Line, Line]:
        value, slope = self.polylines(lower, upper, LINE_PIECES)
        return value.fitted(self.bits), slope.fitted(self.bits)

    def polylines(self, lower: Integers, upper: Integers, pieces: int) -> tuple[Polyline, Polyline]:
        """The graphs of the value and of both one-sided derivatives."""
        z, step, levels, centres, errors, slopes = found = self._sampled(lower, upper, pieces)
        # The cells of a piece's ends cover it, if they are as wide. A smaller piece bends less, by the share squared.
        levels = np.maximum(levels, _lengths(step))
        share = (step[None] + Integers.zeros(*z.shape)).scaled(6 - levels) + 1
        bends = self._table.cells(z, levels).errors
        smooth = (bends[0][:-1] >= 0) & (bends[0][1:] >= 0)
        for kink in self.curve.kinks:
            smooth &= (z[:-1] > kink << self.bits) | (z[1:] < kink << self.bits)
        sags, ranges = (self._sag(found), slopes.upper - slopes.lower), (self._values(found), slopes.overall())
        lines = []
        for centre, error, bend, sag, ends in zip(centres, errors, bends, sags, ranges, strict=True):
            bend = (bend * share * share).ceil(12)
            sag = Integers.where(smooth, sag.minimum(bend[:-1].maximum(bend[1:])), sag)
            lines.append(Polyline(z, centre, sag.max(0) + error.max(0), ends))
        return lines[0], lines[1]

    def _sag(self, found: _Samples) -> Integers:
        """A function stays within (steepest - flattest) * width / 4 of its chord."""
        return ((found.slopes.upper - found.slopes.lower) * found.step).ceil(self.bits + 2)

    def _cuts(self, lower: Integers, upper: Integers, pieces: int) -> tuple[Integers, Integers]:
        """Anything is true of an empty interval, so the point 1, at which all functions are defined, stands for it."""
        if (empty := lower > upper).any():
            lower, upper = (Integers.where(empty, 1 << self.bits, end) for end in (lower, upper))
        allowed = {1: lower > 0, -1: upper < 0}
        if self.curve.sides and not np.any([allowed[side] for side in self.curve.sides], 0).all():
            where = "at 0" if -1 in self.curve.sides else "at 0 or below"
            raise Undefined(self.title, f"is singular {where}, and the bounds on its argument do not exclude that")
        width = upper - lower
        z = lower + width * Integers.of(np.arange(pieces + 1)[:, None]) // pieces
        return z.measure(), (-(-width // pieces)).measure()

    def _sampled(self, lower: Integers, upper: Integers, pieces: int) -> _Samples:
        (z, step), bits = self._cuts(lower, upper, pieces), self.bits
        # Any levels are sound. These make the errors small beside the sag, or else as small as the rounding.
        top = (_lengths(abs(z)) if self.curve.sides else bits) - FINE
        levels = np.maximum(np.clip(_lengths(step) - 3, top - max(bits // 2 - FINE, 0), top), 1)
        if self.wide_tails:
            size = _lengths(abs(z))
            levels = np.where(size >= bits + TAIL, np.maximum(levels, size - TAIL), levels)
        t, value, slope, bend, errors = self._table.cells(z, levels)
        if (errors[0] < 0).any():
            reason = f"may exceed 2^{curves.MAX_SIZE}, in value or in a derivative, within the bounds on its argument"
            raise Undefined(
                self.title, "is singular too near the bounds on its argument" if self.curve.sides else reason
            )
        value, slope = value + ((slope * t) >> bits), slope + ((bend * t) >> bits)
        return _Samples(z, step, levels, (value, slope), errors, self._between(z, slope, errors[1], self._turns))

    def _values(self, found: _Samples) -> Range:
        ends = (part[:: len(part) - 1] for part in (found.z, found.centres[0], found.errors[0]))
        lower, upper = self._between(*ends, self._peaks).overall()  # type: ignore[call-arg, arg-type]
        return Range(lower.maximum(0) if self.curve.never_negative else lower, upper)

    def _between(self, z: Integers, centres: Integers, errors: Integers, marks: list[tuple[int, ...]]) -> Range:
        """From each row of z to the next, the range of a function that is monotone between the marks."""
        lower, upper = centres - errors, centres + errors
        lower, upper = lower[:-1].minimum(lower[1:]), upper[:-1].maximum(upper[1:])
        for start, end, least, most in marks:
            meets = self._meets(z[:-1], z[1:], start, end)
            lower = Integers.where(meets, lower.minimum(least), lower)
            upper = Integers.where(meets, upper.maximum(most), upper)
        return Range(lower, upper)

    def _meets(self, left: Integers, right: Integers, start: int, end: int) -> Mask:
        """True wherever [left, right] holds the mark, or one of its repetitions."""
        if self._frequency is None:
            return (left <= end) & (right >= start)
        (slow, fast), bits = self._frequency, self.bits
        first, last = (left * slow).minimum(left * fast), (right * slow).maximum(right * fast)
        return (first - (end << bits)).ceil(2 * bits) <= (last - (start << bits)) >> 2 * bits


class Parabola(Graph):
    """The square needs no table: on a piece of width w, it lies between its chord and w² / 4 below."""

    def enclosure(self, lower: Integers, upper: Integers, pieces: int) -> tuple[Polyline, Range]:
        (z, step), bits = self._cuts(lower, upper, pieces), self.bits
        nearest, farthest = z[0].maximum(-z[-1]).maximum(0), z[-1].maximum(-z[0])
        if (farthest >= 1 << bits + curves.MAX_SIZE // 2).any():
            raise Undefined(self.title, f"may exceed 2^{curves.MAX_SIZE} within the bounds on its argument")
        sag = (step * step).ceil(bits + 3)
        values = Range((nearest * nearest) >> bits, (farthest * farthest).ceil(bits))
        return Polyline(z, ((z * z) >> bits) - sag, sag + 1, values), Range(z[0] << 1, z[-1] << 1)  # 1 for the floor

    def polylines(self, lower: Integers, upper: Integers, pieces: int) -> tuple[Polyline, Polyline]:
        value, slopes = self.enclosure(lower, upper, pieces)
        return value, Polyline(value.z, value.z << 1, Integers.zeros(len(lower)), slopes)

    def lines(self, lower: Integers, upper: Integers) -> tuple[Line, Line]:
        """z² = (lower + upper) z - lower upper - (z - lower) (upper - z)."""
        sag, zero = ((upper - lower) * (upper - lower)).ceil(self.bits + 3), Integers.zeros(len(lower))
        offset = ((-lower * upper) >> self.bits) - sag
        return Line(lower + upper, offset, sag + 1), Line(zero + (2 << self.bits), zero, zero)  # 1 for the floor


@lru_cache(64)
def graph(title: str, name: str, parameters: tuple[Fraction, ...], bits: int, wide_tails: bool = False) -> Graph:
    with ctx.workprec(curves.PRECISION):
        return (Parabola if name == "square" else Graph)(title, curves.define(name, parameters), bits, wide_tails)


def _lengths(sizes: Integers) -> Array:
    """The least e >= 0 with size <= 2^e."""
    powers = Integers.of([1 << e for e in range(sizes.bound.bit_length())])
    return np.searchsorted(powers.data, sizes.data)
