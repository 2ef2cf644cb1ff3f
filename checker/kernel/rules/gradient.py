"""The gradient leaf: CROWN on the backward pass, for a goal of one row. proofs/gradient.md has the argument.

Going back, a unit turns the covector g of its output into h = slope · g, and a layer's weights turn the h of its units
into the g of the layer before. If g has a range, h lies between two lines in g. The ranges come from intervals. Those
of the *listed* units, and of the directions, also come from CROWN on a small network that has only the listed units.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers, Mask, tiled
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import IntegerOperator, Operator, Part
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.case import Case, Leaf, Regions

MAX_TABLE_BITS = 1 << 30  # listed units, times listed units and directions, times the bits of a number
TILE = 1 << 19  # entries of a temporary array


class Span(NamedTuple):
    lower: Integers
    upper: Integers

    @property
    def size(self) -> Integers:
        return self.upper.maximum(-self.lower)

    def at(self, index: Any) -> Span:
        return Span(self.lower[index], self.upper[index])

    def widened(self, amount: Integers | int) -> Span:
        return Span((self.lower - amount).measure(), (self.upper + amount).measure())

    def times(self, factor: Integers) -> Integers:
        """The largest product, with twice the usual number of bits."""
        return (self.lower * factor).maximum(self.upper * factor)


class Chords(NamedTuple):
    """Per unit, h <= slopes[0] v + intercepts[0] and -h <= slopes[1] v + intercepts[1], where v is g less a rest.

    `reach` is at least the sum of |v|.
    """

    slopes: Integers
    intercepts: Integers
    reach: int

    @staticmethod
    def of(left: Integers, right: Integers, g: Span, rest: Span, bits: int) -> Chords:
        """Above convex functions of g, which are at most `left` and `right` (with twice the bits) at its ends."""
        slopes = ((right - left) // (g.upper - g.lower).maximum(1)).measure()  # any slope would be sound
        intercepts = (left - slopes * g.lower).maximum(right - slopes * g.upper) + rest.times(slopes)
        return Chords(slopes, intercepts.ceil(bits).measure(), row_sum(g.size + rest.size))

    def substitute(self, weights: Integers, bits: int) -> tuple[Integers, Integers]:
        """For each row, (μ, constant) with weights·h <= μ·v + constant. The constant has twice the bits."""
        plus = weights.maximum(0)
        minus = plus - weights
        constant = plus @ self.intercepts[:1].T + minus @ self.intercepts[1:].T
        # Rounding moves each entry of μ by less than 1, which `reach` covers.
        return ((plus * self.slopes[0] + minus * self.slopes[1]) >> bits).measure(), constant + self.reach


class _Step(NamedTuple):
    """A layer, or the inputs. Each `listed` unit starts a form. One that `passes` them on has the slope 1."""

    exact: Operator
    affine: Rounded
    slope: Span
    listed: Index
    passes: Mask


class _Listed(NamedTuple):
    """The listed units of one layer. Their v is h @ table, for the h of the listed units of all later layers.

    `reach` is at least the sum of |h| over those.
    """

    chords: Chords
    table: Integers
    reach: int


@dataclass(frozen=True, eq=False)
class GradientLeaf(Leaf):
    """The rule `gradient`."""

    fields = ("units",)
    units: Index

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> GradientLeaf:
        units = np.array(fields.integers(node["units"], "the listed units", None, 0, problem.size - 1), np.intp)
        fields.require((np.diff(units) > 0).all(), "the listed units must be in increasing order")
        fields.require(affordable(problem, len(units)), f"{len(units)} listed units are past the limit on work")
        return cls(units)

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        fields.require(len(case.goal.rows) == 1, "this rule bounds one row, so the rule `rows` must come first")
        if not problem.dimension:
            return Fraction(0)
        bits, steps = problem.bits, steps_of(problem, case.region, self.units)
        (*_, g), noise, layers = _ranges(steps, case.goal.rows << bits, bits, np.arange(problem.dimension))

        def largest(tangent: Integers) -> int:
            total = 0  # throughout, the first tangent·v is at most this tangent·v + total
            for step, (chords, reach) in zip(reversed(steps), reversed(layers), strict=True):
                tangent, constant = chords.substitute(step.affine.weight.forward(tangent) >> bits, bits)
                total += constant.item(0, 0) + reach  # `reach` covers the rounding of the weights on h
            return total

        return goal_bound(problem, case.goal.fixed, g, noise, largest)


def goal_bound(
    problem: Problem, fixed: dict[int, int], g: Span, noise: Span, largest: Callable[[Integers], int]
) -> Fraction:
    """From the ranges of the directions' g. `largest(row)` bounds row·(g - noise), with twice the bits."""
    bits, one, norm = problem.bits, problem.one, problem.question.norm
    scale = max(1, g.size.max(1).item(0))
    if norm is Norm.ONE and not fixed:
        return Fraction(scale, one)
    if norm is Norm.TWO:  # bound the sum of g² / scale
        ends = [-(-((end * end) << bits) // scale) for end in g]
    else:  # bound the sum of t g
        sides = Integers.of([[fixed.get(i, side) for i in range(problem.dimension)] for side in (-1, 1)]) << bits
        ends = [Span(sides[:1], sides[1:]).times(end) for end in g]
    objective = Chords.of(ends[0], ends[1], g, noise, bits)
    total = (row_sum(objective.intercepts) << bits) + largest(objective.slopes)
    if norm is Norm.TWO:
        return Fraction((Integers.of(max(0, total) * scale) << bits).sqrt().item(0), one * one)
    return Fraction(total, one * one)


def covector_ranges(problem: Problem, case: Case, units: Index) -> Integers:
    """The lower ends (row 0) and the upper ends of g at these units, which are listed, for a goal of one row."""
    fields.require(affordable(problem, len(units)), f"{len(units)} listed units are past the limit on work")
    steps = steps_of(problem, case.region, units)
    *found, _ = _ranges(steps, case.goal.rows << problem.bits, problem.bits, units[:0])[0]
    return Integers.join([Integers.join(g) for g in reversed(found)], 1)


def affordable(problem: Problem, listed: int) -> bool:
    return listed * (listed + problem.dimension) * problem.bits <= MAX_TABLE_BITS


def row_sum(row: Integers) -> int:
    return row.sum(1).item(0)


def steps_of(problem: Problem, region: Regions, units: Index) -> list[_Step]:
    """From the outputs back to the inputs, whose map is T."""
    *maps, directions = problem.rounded(problem.bits)
    slope, listed = Span(region.slope_lower, region.slope_upper), np.bincount(units, minlength=problem.size) > 0
    passes = ((slope.lower >= problem.one) & (slope.upper <= problem.one))[0] & ~listed
    layers = [(problem.directions, directions, problem.inputs)]
    layers += [(stage.weight, affine, stage.units) for stage, affine in zip(problem.stages, maps, strict=True)]
    return [_Step(w, a, slope.at(np.s_[:, js]), listed[js].nonzero()[0], passes[js]) for w, a, js in layers[::-1]]


def _ranges(
    steps: list[_Step], row: Integers, bits: int, directions: Index
) -> tuple[list[Span], Span, list[tuple[Chords, int]]]:
    """The ranges of g at each step's listed units and at these directions, and the noise of all directions. Then, per
    step, its chords and a bound on the sum of its |h|.

    The noise is g less the rounded weights' image of h. The rest is g less its form in the listed units' h.
    """
    g = rest = noise = Span(row, row)
    targets = [*(step.listed for step in steps), directions]
    tables = [[Integers.zeros(0, len(units))] for units in targets]
    found, layers, done, reach = [], [], list[_Listed](), 0
    for k, step in enumerate(steps):
        at = np.s_[:, step.listed]
        if len(step.listed):
            table = Integers.join(tables[k])
            narrow = _narrowed(g.at(at), rest.at(at), table, done, bits)
            g = Span(*(old.replaced(at, new) for old, new in zip(g, narrow, strict=True)))
        found.append(g.at(at))
        # The largest h and -h at each end of g. Both are convex in g.
        left, right = (Integers.join([step.slope.times(end), step.slope.times(-end)]) for end in g)
        largest = left.maximum(right).ceil(bits).measure()
        h = Span(-largest[1:], largest[:1])
        layers.append((Chords.of(left, right, g, noise, bits), row_sum(h.size)))
        if len(step.listed):
            done.append(_Listed(Chords.of(left[at], right[at], g.at(at), rest.at(at), bits), table, reach))
            reach += row_sum(h.at(at).size)
            _extend(tables[k + 1 :], steps[k:], targets[k + 1 :], bits)

        # A listed unit's h is all form. Any other that does not pass its form on is all rest.
        rest = Span(*(Integers.where(step.passes, r, end).replaced(at, 0) for r, end in zip(rest, h, strict=True)))
        g, noise = carried_back(step.exact, step.affine, h, bits)
        # Rounding moves each entry of a form by less than 1, and it multiplies a listed unit's h.
        rest = _image(step.affine.weight, rest, bits).widened(noise.upper + -(-reach >> bits))
    at = np.s_[:, directions]
    return [*found, _narrowed(g.at(at), rest.at(at), Integers.join(tables[-1]), done, bits)], noise, layers


def carried_back(exact: Operator, affine: Rounded, h: Span, bits: int) -> tuple[Span, Span]:
    """The intervals of g and of its noise in the layer before. Each weight of an inexact row is off by at most 1."""
    error = _support(exact).backward(h.size * affine.inexact).ceil(bits)
    return _image(affine.weight, h, bits).widened(error), Span(-error, error)


def _support(weight: Operator) -> IntegerOperator:
    """A 1 at each weight that is not 0, and so may be rounded."""
    ones = [Part(*block[:3], Integers.of(block.mantissas.nonzero)) for block in weight.blocks]
    return IntegerOperator(weight.shape, ones)


def _image(weight: IntegerOperator, h: Span, bits: int) -> Span:
    centre, radius = weight.backward(h.upper + h.lower), weight.absolute.backward(h.upper - h.lower)
    return Span((centre - radius) >> (bits + 1), (centre + radius).ceil(bits + 1))


def _extend(tables: list[list[Integers]], steps: list[_Step], targets: list[Index], bits: int) -> None:
    """Add a row to each earlier layer's table for each listed unit of steps[0]: what its h adds to the targets' g."""
    count = max(8, TILE // max(step.affine.weight.shape[1] for step in steps))
    for first in range(0, len(steps[0].listed), count):
        forms = steps[0].affine.weight.take(steps[0].listed[first : first + count])
        tables[0].append(forms[:, targets[0]])
        for table, step, units in zip(tables[1:], steps[1:], targets[1:], strict=True):
            forms = (step.affine.weight.backward(forms * step.passes) >> bits).measure()
            table.append(forms[:, units])


def _narrowed(g: Span, rest: Span, table: Integers, done: list[_Listed], bits: int) -> Span:
    """The range of g = h @ table + rest, by CROWN through the listed units."""

    def both_sides(columns: slice) -> Integers:
        # Throughout, ±(g - rest) <= weights·h + total, over the layers that are left.
        weights = Integers.join([-table[:, columns].T, table[:, columns].T])
        total = Integers.zeros(len(weights), 1)
        for chords, later, reach in reversed(done):
            on_v, constant = chords.substitute(weights[:, len(later) :], bits)
            weights = (weights[:, : len(later)] + ((on_v @ later.T) >> bits)).measure()
            total = total + constant + reach  # `reach` covers the rounding of the new weights
        return total.ceil(bits).reshape(2, len(total) // 2).T

    found = tiled(table.shape[1], both_sides, max(64, TILE // 2 // max(1, len(table)))).T
    return Span(g.lower.maximum(rest.lower - found[:1]), g.upper.minimum(rest.upper + found[1:]))
