"""The zonotope leaf: an enclosure of the Jacobian, from the outputs back to the directions.

A gradient is enclosed as centre + Σ ε_k generator_k + r, with |ε_k| <= 1 and |r| <= radius entrywise. An unstable
unit adds one generator or, in plain interval arithmetic, adds to the radius.
"""

from __future__ import annotations

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.case import Case, Goal, Leaf, Regions


class ZonotopeLeaf(Leaf):
    """The rule `linear`. It takes a batch of regions too, and then bounds them all."""

    symbols = True

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        return Fraction(max(bounds(problem, *case, gradients(problem, *case, self.symbols)).tolist()), problem.one)


class IntervalLeaf(ZonotopeLeaf):
    """The rule `interval`: the same without generators."""

    symbols = False


class Zonotope(NamedTuple):
    """One enclosure per region and row of the goal, numbered region by region.

    Generator k belongs to enclosure owner[k] (sorted), and stands for the slope of the unit source[k].
    """

    centre: Integers
    radius: Integers
    generators: Integers
    owner: Index
    source: Index

    def summed(self, per_generator: Integers) -> Integers:
        return abs(per_generator).sum_by(self.owner, len(self.centre))


def gradients(problem: Problem, goal: Goal, regions: Regions, symbols: bool) -> Zonotope:
    bits, maps = problem.bits, problem.rounded(problem.bits)
    region = np.repeat(np.arange(regions.total), len(goal.rows))
    centre = goal.rows[np.tile(np.arange(len(goal.rows)), regions.total)] << bits
    nobody = np.zeros(0, np.intp)
    current = Zonotope(centre, Integers.zeros(*centre.shape), centre[:0], nobody, nobody)
    for stage, affine in zip(reversed(problem.stages), reversed(maps[:-1]), strict=True):
        centre, radius, generators, owner, source = current
        new = Integers.zeros(*centre.shape)
        if stage.smooth or stage.relu.any():
            steepest = regions.slope_upper[region, stage.units]
            middle = (regions.slope_lower[region, stage.units] + steepest) >> 1
            size = abs(centre) + radius + current.summed(generators)
            centre, generators = centre * middle, generators * middle[owner]
            # Rounding the centre, or a generator, moves an entry by less than 1.
            lost = Integers.of(generators.inexact(bits)).sum_by(owner, len(centre)) + Integers.of(centre.inexact(bits))
            centre, generators, radius = centre >> bits, generators >> bits, (radius * abs(middle)).ceil(bits) + lost
            doubt = (size * (steepest - middle)).ceil(bits)  # the middle is rounded down, so this side is the longer
            if symbols:
                new, radius = (doubt + radius) * doubt.nonzero, radius * ~doubt.nonzero
            else:
                radius = radius + doubt
        current = _through(affine, Zonotope(centre, radius, generators, owner, source), new, stage.units.start, bits)
    return _through(maps[-1], current, Integers.zeros(*current.centre.shape), 0, bits)


def _through(affine: Rounded, before: Zonotope, new_generators: Integers, first: int, bits: int) -> Zonotope:
    """Multiply by a layer's weights, after adding a generator for each nonzero entry of `new_generators`."""
    weight, count = affine.weight, len(before.centre)
    parent, unit = np.nonzero(new_generators.nonzero)
    owner = np.concatenate([before.owner, parent])
    order = np.argsort(owner, kind="stable")
    owner, source = owner[order], np.concatenate([before.source, unit + first])[order]
    added = weight.take(unit) * new_generators[parent, unit][:, None]
    generators, centre = (
        Integers.join([weight.backward(before.generators), added])[order],
        weight.backward(before.centre),
    )

    # Each weight of an inexact row is off by at most 1, and multiplies an entry of at most `size`.
    size = abs(before.centre) + before.radius + before.summed(before.generators) + new_generators
    spread = weight.absolute.backward(before.radius) + (size * affine.inexact).sum(1)[:, None]
    # Rounding the centre, or a generator, moves an entry by less than 1.
    lost = Integers.of(generators.inexact(bits).any(1)).sum_by(owner, count)[:, None] + Integers.of(
        centre.inexact(bits)
    )
    radius = spread.ceil(bits) + lost
    return Zonotope((centre >> bits).measure(), radius.measure(), (generators >> bits).measure(), owner, source)


def bounds(problem: Problem, goal: Goal, regions: Regions, enclosed: Zonotope) -> Integers:
    """Per region, an upper bound on the goal."""
    return norms(problem, goal, enclosed) * ~regions.empty if problem.dimension else Integers.zeros(regions.total)


def norms(problem: Problem, goal: Goal, enclosed: Zonotope) -> Integers:
    """The same for any gradients in the enclosures, if there is a direction."""
    norm, output_norm = problem.question.norm, problem.question.output_norm
    centre, radius, generators = enclosed[:3]
    spread = enclosed.summed(generators) + radius
    free = [i for i in range(problem.dimension) if i not in goal.fixed]
    separate = output_norm is Norm.INF or len(goal.rows) == 1
    if norm is Norm.ONE and free:
        by_row = abs(centre) + spread
    elif norm is not Norm.TWO and len(free) <= (
        problem.defaults.enumerated if separate else problem.defaults.enumerated_for_sums
    ):
        vertices = _vertices(problem.dimension, goal.fixed)
        by_row = abs(centre @ vertices) + enclosed.summed(generators @ vertices) + radius @ abs(vertices)
    elif norm is Norm.INF:
        by_row = _sum_of_magnitudes(enclosed, spread, problem.bits)[:, None]
    else:
        # ||centre + δ||² <= ||centre||² + 2 |centre·δ| + ||spread||²
        cross = enclosed.summed((generators * centre[enclosed.owner]).sum(1)) + (abs(centre) * radius).sum(1)
        by_row = ((centre * centre + spread * spread).sum(1) + cross * 2).sqrt()[:, None]

    shape = len(centre) // len(goal.rows), len(goal.rows), -1
    by_row = by_row.reshape(*shape)
    if separate:
        result = by_row.max(1).max(1)
    elif output_norm is Norm.ONE:
        result = by_row.sum(1).max(1)
    else:
        result = (by_row * by_row).sum(1).max(1).sqrt()
        if norm is Norm.TWO and min(len(goal.rows), problem.dimension) <= 64:
            result = result.minimum(_spectral(centre.reshape(*shape)) + _spectral(spread.reshape(*shape)))
    return result


def _vertices(dimension: int, fixed: dict[int, int]) -> Integers:
    """As columns. Only magnitudes are bounded, so one of each pair t, -t is enough."""
    choices = [(fixed[i],) if i in fixed else (1,) if i == 0 and not fixed else (1, -1) for i in range(dimension)]
    return Integers.of(list(product(*choices))).T


def _sum_of_magnitudes(enclosed: Zonotope, spread: Integers, bits: int) -> Integers:
    """Σ |g_i| <= Σ (k_i g_i + gap_i), with k_i near the slope of the chord of |.| over the range of g_i."""
    centre, radius, generators, owner, _ = enclosed
    slope = (centre << bits) // abs(centre).maximum(spread).maximum(1)
    lower, upper = centre - spread, centre + spread
    gap = ((abs(lower) << bits) - slope * lower).maximum((abs(upper) << bits) - slope * upper)
    steady = (slope * centre + abs(slope) * radius + gap).sum(1)
    return (steady + enclosed.summed((generators * slope[owner]).sum(1))).ceil(bits)


def _spectral(matrices: Integers) -> Integers:
    """Upper bounds on spectral norms: ||G|| = sqrt(||G²||) for a symmetric G, and ||G|| <= its largest row sum."""

    def gram(m: Integers) -> Integers:
        return Integers.join([(m * m[:, k : k + 1]).sum(2)[:, None] for k in range(m.shape[1])], 1)

    if matrices.shape[1] > matrices.shape[2]:
        matrices = matrices.moved(lambda plane: plane.transpose(0, 2, 1))
    square, shifts = gram(matrices), []
    for _ in range(12):
        shifts.append(np.array([max(0, top.bit_length() - 26) for top in abs(square).max(2).max(1).tolist()]))
        square = gram(square.scaled(-shifts[-1][:, None, None]))
    norm = abs(square).sum(2).max(1)
    for shift in reversed(shifts):
        # Where the matrix was shortened, each entry lost less than 1, and so its norm less than the order.
        norm = (norm.sqrt() + Integers.of(shift > 0) * matrices.shape[1]).scaled(shift)
    return norm.sqrt()
