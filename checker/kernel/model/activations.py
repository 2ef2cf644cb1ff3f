"""The functions that units apply. Each answers for an interval: its values, its slopes, and its bounding lines."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from flint import arb, ctx

from checker.errors import Undefined
from checker.kernel.exact.integers import Integers, Mask
from checker.kernel.exact.rationals import Rationals, ceil, floor
from checker.kernel.model import curves
from checker.kernel.model.curves import Enclosure
from checker.kernel.model.graphs import Graph, Line, graph


class Hull(NamedTuple):
    """For each interval, the graph lies in the convex hull of the points (z[k], a[k] +- margin).

    `above` and `below` are the slopes to use for bounding lines where a proof gives none. Any slope is sound.
    """

    z: Integers
    a: Integers
    margin: Integers
    above: Integers
    below: Integers


class Envelope(NamedTuple):
    """What an activation can do on an array of intervals. An integer n stands for n / 2^bits.

    It is the identity on the `active` intervals. `hull` has an entry for each interval that needs a relaxation, in
    row-major order. On all others the activation is 0.
    """

    lower: Integers
    upper: Integers
    slope_lower: Integers
    slope_upper: Integers
    active: Mask
    hull: Hull


@dataclass(frozen=True)
class Activation(ABC):
    name: str
    parameters: tuple[Fraction, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({','.join(map(str, self.parameters))})" if self.parameters else self.name

    @property
    @abstractmethod
    def slopes(self) -> Enclosure | None:
        """An interval that holds every slope, if there is one."""

    @abstractmethod
    def values(self, centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
        """(centres, radii) of intervals that hold the values on the given intervals."""

    @abstractmethod
    def needs_relaxation(self, lower: Integers, upper: Integers) -> Mask:
        """Where it is not known to be the identity or 0."""

    @abstractmethod
    def relax(self, lower: Integers, upper: Integers, bits: int, pieces: int, on_grid: bool = False) -> Envelope:
        """A curved graph is enclosed in so many `pieces`; if `on_grid`, in the way of the first set of defaults."""


class Identity(Activation):
    slopes = Fraction(1), Fraction(1)

    def values(self, centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
        return centres, radii

    def needs_relaxation(self, lower: Integers, upper: Integers) -> Mask:
        return np.zeros(lower.shape, bool)

    def relax(self, lower: Integers, upper: Integers, bits: int, pieces: int, on_grid: bool = False) -> Envelope:
        ones = Integers.zeros(*lower.shape) + (1 << bits)
        return Envelope(lower, upper, ones, ones, np.ones(lower.shape, bool), NO_HULL)


class Relu(Activation):
    slopes = Fraction(0), Fraction(1)

    def values(self, centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
        live = centres.plus(radii).numerators > 0
        return centres._replace(numerators=centres.numerators.maximum(0)), radii._replace(numerators=radii[0] * live)

    def needs_relaxation(self, lower: Integers, upper: Integers) -> Mask:
        return (lower <= 0) & (upper >= 0)

    def relax(self, lower: Integers, upper: Integers, bits: int, pieces: int, on_grid: bool = False) -> Envelope:
        kinks = np.nonzero(self.needs_relaxation(lower, upper))
        left, right, zero = lower[kinks], upper[kinks], Integers.zeros(len(kinks[0]))
        corners = Integers.join([left[None], zero[None], right[None]])
        # CROWN's lines: the chord above, and below whichever of 0 and z leaves the smaller area.
        chord, tangent = (right << bits) // (right - left).maximum(1), Integers.of(right + left > 0) << bits
        on = lower >= 0
        slopes = Integers.of(on) << bits, Integers.of(on | (upper > 0)) << bits
        hull = Hull(corners, corners.maximum(0), zero, chord.measure(), tangent)
        return Envelope(lower.maximum(0), upper.maximum(0), *slopes, (lower > 0) & (upper >= 0), hull)


class Smooth(Activation):
    """One of the functions of curves.py. Where it may have no finite slope, its methods raise Undefined."""

    _tables: ClassVar[dict[tuple[Activation, int], dict[int, tuple[int, int, int, int]]]] = {}

    @lru_cache(1 << 18)  # noqa: B019 (activations are few and small)
    def at(self, z: Fraction) -> tuple[Enclosure, Enclosure]:
        """Intervals that hold the value at z, and both one-sided derivatives there."""
        with ctx.workprec(curves.PRECISION):
            curve, point = curves.define(self.name, self.parameters), curves.ball(z)
            return self._ends(curve.value(point)), self._ends(curve.slope(point))

    def _ends(self, ball: arb) -> Enclosure:
        if self.slopes is None and not abs(ball) < 1 << curves.MAX_SIZE:
            raise Undefined(str(self), f"is undefined at a point, or exceeds 2^{curves.MAX_SIZE} there")
        return curves.ends(ball)

    @cached_property
    def turns(self) -> list[tuple[Enclosure, Enclosure]]:
        """Intervals of z outside which the slope is locally monotone, each with an interval of the slopes in it."""
        with ctx.workprec(curves.PRECISION):
            curve = curves.define(self.name, self.parameters)
            return [(curves.ends(z), curves.ends(curve.slope(z))) for z in curve.turns]

    @cached_property
    def slopes(self) -> Enclosure | None:
        with ctx.workprec(curves.PRECISION):
            if (limits := curves.define(self.name, self.parameters).limits) is None:
                return None
            lowers, uppers = zip(*map(curves.ends, limits), *(slope for _, slope in self.turns), strict=True)
        return min(lowers), max(uppers)

    def values(self, centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
        if self.name == "square":
            size = Rationals(abs(centres.numerators), centres.denominator)
            if (size.plus(radii).floor(0) >= 1 << curves.MAX_SIZE // 2).any():
                raise Undefined(str(self), f"exceeds 2^{curves.MAX_SIZE} at a point")
            return centres.times(centres), radii.times(size.plus(size).plus(radii))
        if self.slopes is None:  # the radii go into the balls
            with ctx.workprec(curves.PRECISION):
                value = curves.define(self.name, self.parameters).value
                pairs = zip(*(map(curves.ball, part.fractions()) for part in (centres, radii)), strict=True)
                found = [self._ends(value(centre + radius * arb(0, 1))) for centre, radius in pairs]
        else:
            found = [self.at(z)[0] for z in centres.fractions()]
        shape = centres.numerators.shape
        middles, halves = (Rationals.of([(upper + sign * lower) / 2 for lower, upper in found]) for sign in (1, -1))
        steepest = Rationals.of([Fraction(math.ceil(max(map(abs, self.slopes)) if self.slopes else 0))])
        places = np.arange(len(found)).reshape(shape)
        return middles.at(places), halves.at(places).plus(radii.times(steepest))

    def needs_relaxation(self, lower: Integers, upper: Integers) -> Mask:
        return np.ones(lower.shape, bool)

    def relax(self, lower: Integers, upper: Integers, bits: int, pieces: int, on_grid: bool = False) -> Envelope:
        if on_grid and self.name in ON_GRID:
            return self._on_grid(lower, upper, bits, pieces)
        found, slopes = self._graph(bits).enclosure(lower.reshape(-1), upper.reshape(-1), pieces)
        ranges = (end.reshape(*lower.shape) for end in (*found.ends, *slopes))
        # On a tiny interval, rounding may decide the slopes of the lines.
        above, below = (tilt.maximum(slopes.lower).minimum(slopes.upper) for tilt in found.bounding_slopes(bits))
        hull = Hull(found.z, found.a, found.margin, above.measure(), below.measure())
        return Envelope(*ranges, np.zeros(lower.shape, bool), hull)  # type: ignore[call-arg, arg-type]

    def lines(self, lower: Integers, upper: Integers, bits: int) -> tuple[Line, Line]:
        """On each interval, a line near the value, and one near both one-sided derivatives."""
        both = self._graph(bits).lines(lower.reshape(-1), upper.reshape(-1))
        value, slope = (Line(*(part.measure().reshape(*lower.shape) for part in line)) for line in both)
        return value, slope

    def slope_hull(self, lower: Integers, upper: Integers, bits: int, pieces: int) -> Hull:
        """Of the graph of both one-sided derivatives, for a vector of intervals."""
        found = self._graph(bits).polylines(lower, upper, pieces)[1]
        return Hull(found.z, found.a, found.margin, *found.bounding_slopes(bits))

    def _graph(self, bits: int) -> Graph:
        return graph(str(self), self.name, self.parameters, bits)

    def _on_grid(self, lower: Integers, upper: Integers, bits: int, pieces: int) -> Envelope:
        shape, coarse = lower.shape, bits // 2 + 1
        # The intervals are widened to a coarse grid, so that the enclosures at its points can be reused.
        first, last = lower.reshape(-1) >> coarse, upper.maximum(lower).reshape(-1).ceil(coarse)
        grid = Integers.join([(first + (last - first) * k // pieces)[None] for k in range(pieces + 1)])
        z = grid << coarse
        a, a_upper, flattest, steepest = self._tabulated(grid, bits, coarse)

        # On each piece, the slope is extreme at an end or at a turn.
        flattest, steepest = flattest[:-1].minimum(flattest[1:]), steepest[:-1].maximum(steepest[1:])
        for (start, end), (least, most) in self.turns:
            meets = (z[:-1] <= ceil(end, bits)) & (z[1:] >= floor(start, bits))
            flattest = Integers.where(meets, flattest.minimum(floor(least, bits)), flattest)
            steepest = Integers.where(meets, steepest.maximum(ceil(most, bits)), steepest)

        # A function stays within (steepest - flattest) * width / 4 of its chord. The corners `a` are rounded down.
        margin = ((steepest - flattest) * (z[1:] - z[:-1])).ceil(bits + 2).max(0) + (a_upper - a).max(0)
        chord = (((a[-1] - a[0]) << bits) // (z[-1] - z[0]).maximum(1)).measure()
        ends = -(-a).max(0) - margin, a.max(0) + margin, -(-flattest).max(0), steepest.max(0)
        lower, upper, slope_lower, slope_upper = (end.reshape(*shape) for end in ends)
        return Envelope(lower, upper, slope_lower, slope_upper, np.zeros(shape, bool), Hull(z, a, margin, chord, chord))

    def _tabulated(self, grid: Integers, bits: int, coarse: int) -> list[Integers]:
        """Lower and upper bounds on the value, and on the slope, at each point of the grid."""
        points, places = np.unique(grid.data, return_inverse=True)
        table = self._tables.setdefault((self, bits), {})
        if len(table) > 1 << 19:
            table.clear()
        for point in set(points.tolist()).difference(table):
            (lower, upper), (least, most) = self.at(Fraction(point << coarse, 1 << bits))
            table[point] = floor(lower, bits), ceil(upper, bits), floor(least, bits), ceil(most, bits)
        rows = Integers.of([table[point] for point in points.tolist()])
        return [rows[places.reshape(grid.shape), column] for column in range(4)]


class WideTailed(Smooth):
    """The same function, evaluated in wide cells far from 0. That is quicker, and as good if it is straight there."""

    def _graph(self, bits: int) -> Graph:
        return graph(str(self), self.name, self.parameters, bits, wide_tails=True)


ON_GRID = "tanh", "sigmoid", "softplus", "elu", "over_sqrt", "gelu", "silu", "gelu_tanh"
IDENTITY, RELU = Identity("identity"), Relu("relu")
NO_HULL = Hull(Integers.zeros(1, 0), Integers.zeros(1, 0), Integers.zeros(0), Integers.zeros(0), Integers.zeros(0))
