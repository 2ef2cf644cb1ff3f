"""Ranges of the pre-activations and of the slopes, by linear bound propagation rounded outward.

To bound λ·a from above, choose any μ and write λ·a = μ·z + (λ·a - μ·z). The bracket is bounded at the
corners of the unit's hull, and μ·z is an affine form in the layer before. The choice of μ, the slope of a
bounding line, decides only how tight the result is. Regions are processed in batches, a row each, and
no row's result depends on another's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.model.hulls import Hull, global_slopes, relu_corners, smooth_hull
from checker.kernel.problem import Problem, Rounded, Stage, ceil, floor

LINE_BITS = 12  # a hinted slope n stands for n / 2^12


class Regions(NamedTuple):
    """Per region and unit: low <= z <= high if the unit is ranged, and least <= slope <= most.

    For an input, z is the input itself. A ReLU with least == most has z >= 0 (slope 1) or z <= 0 (slope 0).
    """

    low: Integers
    high: Integers
    least: Integers
    most: Integers

    @property
    def total(self) -> int:
        return len(self.low)

    @property
    def empty(self) -> Mask:
        return (self.low.data > self.high.data).any(1)

    def take(self, rows: Any) -> Regions:
        return Regions(*(part[rows] for part in self))

    @staticmethod
    def join(batches: Sequence[Regions], axis: int = 0) -> Regions:
        return Regions(*(Integers.join(parts, axis) for parts in zip(*batches, strict=True)))


class Lines(NamedTuple):
    """Hints: the bound (unit, sign) uses row rows[unit, sign] of `slopes` for the lines at `units`."""

    units: Index
    rows: dict[tuple[int, int], int]
    slopes: Integers

    @staticmethod
    def read(problem: Problem, node: dict[str, Any]) -> Lines:
        units = [fields.integer(j, "a unit", 0, problem.size - 1) for j in fields.sequence(node["units"], "units")]
        fields.require(units == sorted(set(units)), "the hinted units must be in increasing order")
        bounds = [fields.sequence(bound, "a hinted bound", 3) for bound in fields.sequence(node["bounds"], "bounds")]
        rows, slopes = {}, []
        for k, (unit, side, row) in enumerate(bounds):
            sign = 1 if fields.text(side, "a side", ("low", "high")) == "high" else -1
            rows[fields.integer(unit, "a unit", 0, problem.size - 1), sign] = k
            row = fields.sequence(row, "a bound's slopes", len(units))
            slopes.append([fields.integer(slope, "a hinted slope", -2 << LINE_BITS, 2 << LINE_BITS) for slope in row])
        scaled = Integers.of(slopes).reshape(len(bounds), len(units)) << (problem.bits - LINE_BITS)
        return Lines(np.array(units, dtype=np.intp), rows, scaled)


class _Passed(NamedTuple):
    """A finished layer. `hull`, `above` and `below` have an entry for each `curved` unit, at `place`."""

    low: Integers  # of the outputs a
    high: Integers
    size: Integers  # per region, at least the sum of |a|
    active: Mask  # where a = z
    curved: Mask
    place: Index
    hull: Hull
    above: Integers  # default slopes of the bounding lines
    below: Integers


def root(problem: Problem) -> Regions:
    """The whole box, as a batch of one region."""
    bits, one = problem.bits, problem.one
    ends = [
        (floor(low, bits), ceil(high, bits)) if bounded and low is not None and high is not None else (0, 0)
        for (low, high), bounded in zip(problem.box, problem.bounded, strict=True)
    ]
    slopes = [(one, one)] * len(ends)
    for stage in problem.stages:
        known = {activation: global_slopes(activation, bits) for activation in stage.smooth}
        pairs = zip(stage.layer.activations, stage.relu, strict=True)
        slopes += [known.get(activation, (0 if relu else one, one)) for activation, relu in pairs]
    table = Integers.of(ends + [(0, 0)] * (problem.size - len(ends))), Integers.of(slopes)
    return refine(problem, Regions(*(part[None, :, k] for part in table for k in (0, 1))), fresh=True)


def refine(problem: Problem, regions: Regions, lines: Lines | None = None, fresh: bool = False) -> Regions:
    """Narrow the ranges, layer by layer. If `fresh`, only the inputs' ranges hold so far."""
    done = [regions.take(np.s_[:, problem.inputs])]
    passed = [_inputs(done[0])]
    maps = problem.rounded(problem.bits)
    for stage, affine in zip(problem.stages, maps[:-1], strict=True):
        old = regions.take(np.s_[:, stage.units])
        low, high = _interval(affine, passed[-1], problem.bits)
        if not fresh:
            low, high = low.maximum(old.low), high.minimum(old.high)
        low, high = low * stage.ranged, high * stage.ranged
        owner, unit = np.nonzero(_curved(stage, low, high))
        if len(passed) > 1 and problem.substitutes and len(owner):
            step = max(1, (1 << 19) // max(before.active.shape[1] for before in passed))
            chunks = [(owner[k : k + step], unit[k : k + step]) for k in range(0, len(owner), step)]
            below, above = Integers.join([_substitute(problem, passed, *chunk, lines) for chunk in chunks], 1).data
            low = low.replaced((owner, unit), low[owner, unit].maximum(-Integers.of(below)))
            high = high.replaced((owner, unit), high[owner, unit].minimum(Integers.of(above)))
        new, outputs = _activate(problem, stage, Regions(low, high, old.least, old.most))
        done.append(new)
        passed.append(outputs)
    return Regions(*(part.measure() for part in Regions.join(done, 1)))


def _curved(stage: Stage, low: Integers, high: Integers) -> Mask:
    """The ranged units whose graph is not known to be a line, and the ReLUs whose range ends at the kink."""
    curved: Mask = stage.relu & (low.data <= 0) & (high.data >= 0)
    for units in stage.smooth.values():
        curved[:, units] = True
    return curved & stage.ranged


def _inputs(box: Regions) -> _Passed:
    nothing, everywhere = Integers.zeros(0), np.ones(box.low.shape, bool)
    size = abs(box.low).maximum(abs(box.high)).sum(1)
    hull = relu_corners(nothing, nothing)
    return _Passed(box.low, box.high, size, everywhere, ~everywhere, np.zeros(0, np.intp), hull, nothing, nothing)


def _noise(before: _Passed, bits: int) -> Integers:
    """Per region, the most by which an inexact row's rounding moves its pre-activation."""
    return before.size.ceil(bits) + 1


def _interval(affine: Rounded, before: _Passed, bits: int) -> tuple[Integers, Integers]:
    centre = affine.weight.forward(before.high + before.low)
    radius = affine.weight.absolute.forward(before.high - before.low)
    noise = _noise(before, bits)[:, None] * affine.inexact
    low, high = (centre - radius) >> (bits + 1), (centre + radius).ceil(bits + 1)
    return (low + affine.bias - noise).measure(), (high + affine.bias + noise).measure()


def _activate(problem: Problem, stage: Stage, old: Regions) -> tuple[Regions, _Passed]:
    bits, one = problem.bits, problem.one
    low, high, least, most = old
    undecided = stage.relu & stage.ranged & (least.data < most.data)
    least = Integers.where(undecided & (low.data >= 0), one, least)
    most = Integers.where(undecided & (low.data < 0) & (high.data <= 0), 0, most)
    a_low, a_high = (Integers.where(stage.relu, end.maximum(0), end) for end in (low, high))

    curved = _curved(stage, low, high)
    active = ~curved & ~(stage.relu & (high.data < 0))
    kinks = np.nonzero(curved & stage.relu)
    left, right = low[kinks], high[kinks]
    groups, hulls = [kinks], [relu_corners(left, right)]
    above = [(right << bits) // (right - left).maximum(1)]
    below = [Integers.of((right + left).data > 0) << bits]
    for activation, units in stage.smooth.items():
        owner, column = np.nonzero(curved[:, units])
        if len(owner):
            at = owner, units[column]
            hull = smooth_hull(activation, low[at], high[at], bits)
            least, most = (
                least.replaced(at, least[at].maximum(hull.least)),
                most.replaced(at, most[at].minimum(hull.most)),
            )
            a_low, a_high = (
                a_low.replaced(at, -(-hull.a).max(0) - hull.margin),
                a_high.replaced(at, hull.a.max(0) + hull.margin),
            )
            chord = ((hull.a[-1] - hull.a[0]) << bits) // (hull.z[-1] - hull.z[0]).maximum(1)
            groups, hulls, above, below = [*groups, at], [*hulls, hull], [*above, chord], [*below, chord]

    most = most.maximum(least)  # they can cross only in an empty region
    place = np.zeros(curved.shape, np.intp)
    place[tuple(np.concatenate(groups, 1))] = np.arange(int(curved.sum()))
    corners = np.arange(max(len(hull.z) for hull in hulls))  # a hull with fewer corners repeats some
    z, a = (Integers.join([hull[k][corners % len(hull.z)] for hull in hulls], 1) for k in (0, 1))
    margin = Integers.join([hull.margin for hull in hulls])
    size = abs(a_low).maximum(abs(a_high)).sum(1)
    lines = Integers.join(above).measure(), Integers.join(below).measure()
    passed = _Passed(a_low, a_high, size, active, curved, place, Hull(z, a, margin, least, most), *lines)
    return Regions(low, high, least, most), passed


def _substitute(problem: Problem, passed: list[_Passed], owner: Index, unit: Index, lines: Lines | None) -> Integers:
    """Upper bounds on -z (row 0) and z (row 1) for the given units of the layer after those `passed`."""
    bits, maps, depth = problem.bits, problem.rounded(problem.bits), len(passed) - 1
    sign = np.tile([-1, 1], len(owner))
    owner, unit = np.repeat(owner, 2), np.repeat(unit, 2)
    hinted = np.full(len(owner), -1)
    if lines:
        first = problem.stages[depth].units.start
        hinted[:] = [lines.rows.get(key, -1) for key in zip((unit + first).tolist(), sign.tolist(), strict=True)]

    # Throughout, sign * z <= coefficients·a + total, where `total` has twice the usual number of bits.
    affine = maps[depth]
    coefficients = affine.weight.take(unit) * Integers.of(sign[:, None])
    total = (affine.bias[unit] * Integers.of(sign) + _noise(passed[depth], bits)[owner] * affine.inexact[unit]) << bits
    for k in range(depth, 0, -1):
        layer, affine = passed[k], maps[k - 1]
        row, column = np.nonzero(layer.curved[owner] & (coefficients.data != 0))
        weight, at = coefficients[row, column], layer.place[owner[row], column]
        slope = Integers.where(weight.data > 0, layer.above[at], layer.below[at])
        if lines and len(lines.units):
            flat = column + problem.stages[k - 1].units.start
            position = np.searchsorted(lines.units, flat) % len(lines.units)
            given = (hinted[row] >= 0) & (lines.units[position] == flat)
            slope = slope.replaced(given, lines.slopes[hinted[row[given]], position[given]])
        line = (weight * slope) >> bits
        gaps = (weight * layer.hull.a[:, at] - line * layer.hull.z[:, at]).max(0) + abs(weight) * layer.hull.margin[at]
        on_z = (coefficients * layer.active[owner]).replaced((row, column), line)

        exact = affine.weight.backward(on_z)
        coefficients = exact >> bits
        total = total + gaps.sum_by(row, len(owner)) + (on_z @ affine.bias[:, None])[:, 0]
        total = total + (abs(on_z) * affine.inexact).sum(1) * _noise(passed[k - 1], bits)[owner]
        total = total + passed[k - 1].size[owner] * exact.inexact(bits).any(1)
    corner = Integers.where(coefficients.data > 0, passed[0].high[owner], passed[0].low[owner])
    return (total + (coefficients * corner).sum(1)).ceil(bits).reshape(-1, 2).T
