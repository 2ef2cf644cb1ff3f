"""Bounds on the pre-activations and on the slopes, by intervals and by CROWN, rounded outward.

To bound λ·a from above, choose any μ and write λ·a = μ·z + (λ·a - μ·z). The bracket is bounded at the
corners of the unit's hull, and μ·z is an affine form in the layer before. The choice of μ, the slope of a
bounding line, decides only how tight the result is.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import Undefined
from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.model.patches import ALL, Patch, tiles
from checker.kernel.problem import Problem, Stage
from checker.kernel.rules.balls import first_layer, misses, support
from checker.kernel.rules.case import Case, Goal, Inner, Regions
from checker.kernel.rules.forward_zonotope import ForwardZonotope
from checker.kernel.rules.intervals import Outputs, activate, interval, noise

LINE_BITS = 12  # a hinted slope n stands for n / 2^12


@dataclass(frozen=True, eq=False)
class Lines(Inner):
    """The rule `lines`: narrow the bounds again. The bound (unit, sign) takes the slopes of its lines at `units`
    from row rows[unit, sign] of `slopes`, as in α-CROWN."""

    fields = ("units", "bounds")
    units: Index
    rows: dict[tuple[int, int], int]
    slopes: Integers

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Lines:
        units = np.array(fields.integers(node["units"], "the hinted units", None, 0, problem.size - 1), np.intp)
        fields.require((np.diff(units) > 0).all(), "the hinted units must be in increasing order")
        rows, slopes, most = {}, [], steepest_line(problem) << LINE_BITS
        for k, bound in enumerate(fields.sequence(node["bounds"], "bounds")):
            unit, side, row = fields.sequence(bound, "a hinted bound", 3)
            sign = 1 if fields.text(side, "a side", ("low", "high")) == "high" else -1
            rows[fields.integer(unit, "a unit", 0, problem.size - 1), sign] = k
            slopes.append(fields.integers(row, "a bound's slopes", len(units), -most, most))
        return cls(units, rows, Integers.of(slopes).reshape(len(slopes), len(units)) << (problem.bits - LINE_BITS))

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        return [Case(case.goal, refine(problem, case.region, self))]


def steepest_line(problem: Problem) -> int:
    """The limit on a hinted slope. It only keeps the numbers short."""
    return 2 if problem.defaults.on_grid else 1 << 20


def root(problem: Problem) -> Case:
    """The whole claim: all rows of C, on the whole domain."""
    bits, first = problem.bits, problem.inputs.stop
    ends = Integers.join([end[:, None] for end in problem.ends], 1)
    kinds, slopes = np.zeros(problem.size, np.intp), [(problem.one, problem.one)]
    for stage in problem.stages:
        for activation, units in stage.groups.items():
            kinds[stage.units.start + units] = len(slopes)
            if activation.slopes is None and not stage.has_bounds[units].all():
                raise Undefined(str(activation), "gets arbitrarily steep, and its argument has no bounds")
            least, most = activation.slopes or (Fraction(0), Fraction(0))  # `activate` replaces these zeros
            slopes.append((floor(least, bits), ceil(most, bits)))
    tables = Integers.join([ends, Integers.zeros(problem.size - first, 2)]), Integers.of(slopes)[kinds]
    start = Regions(*(table[None, :, k] for table in tables for k in (0, 1)))
    return Case(Goal.whole(problem), refine(problem, start, fresh=True))


def refine(problem: Problem, regions: Regions, lines: Lines | None = None, fresh: bool = False) -> Regions:
    """Narrow the bounds, layer by layer. If `fresh`, only the inputs' bounds hold so far."""
    if not problem.has_bounds.any():
        return regions
    done = [regions.take(np.s_[:, problem.inputs])]
    passed = [activate(problem, {}, done[0])[1]]
    if problem.ball is not None and not fresh and (outside := misses(problem, problem.ball, passed[0])).any():
        done[0] = done[0]._replace(upper=Integers.where(outside[:, None], done[0].lower - 1, done[0].upper))  # empty
    forward = [ForwardZonotope(problem, k) for k in range(regions.total)] if problem.ranges == "zonotope" else []
    for stage, affine in zip(problem.stages, problem.rounded(problem.bits)[:-1], strict=True):
        old = regions.take(np.s_[:, stage.units])
        lower, upper = interval(affine, passed[-1], problem.bits)
        if problem.ball is not None and len(passed) == 1:
            least, most = first_layer(problem, problem.ball, passed[0])
            lower, upper = lower.maximum(least), upper.minimum(most)
        if forward:
            lows, highs = zip(*(zonotope.advance(passed[-1]) for zonotope in forward), strict=True)
            lower, upper = lower.maximum(Integers.join(lows)), upper.minimum(Integers.join(highs))
        if not fresh:
            lower, upper = lower.maximum(old.lower), upper.minimum(old.upper)
        lower, upper = lower * stage.has_bounds, upper * stage.has_bounds
        if problem.uses_crown and (len(passed) > 1 or problem.ball is not None):
            lower, upper = _by_crown(problem, stage, passed, lower, upper, lines)
        new, outputs = activate(problem, stage.relaxed, old._replace(lower=lower, upper=upper), fresh)
        done.append(new)
        passed.append(outputs)
    return Regions(*(part.measure() for part in Regions.join(done, 1)))


def _by_crown(
    problem: Problem, stage: Stage, passed: list[Outputs], lower: Integers, upper: Integers, lines: Lines | None
) -> tuple[Integers, Integers]:
    """Narrow the bounds of the units that would need a relaxation."""
    needed = np.zeros(lower.shape, bool)
    for activation, units in stage.relaxed.items():
        needed[:, units] = activation.needs_relaxation(lower[:, units], upper[:, units])
    owner, unit = np.nonzero(needed)
    if not len(owner):
        return lower, upper
    weight, widest = problem.rounded(problem.bits)[len(passed) - 1].weight, max(len(p.alive) for p in passed)
    groups = tiles(weight, unit, widest)
    found = Integers.join([crown_backward(problem, passed, owner[k], unit[k], lines) for k in groups], 1).measure()
    at = owner[order := np.concatenate(groups)], unit[order]
    return lower.replaced(at, lower[at].maximum(-found[0])), upper.replaced(at, upper[at].minimum(found[1]))


def crown_backward(problem: Problem, passed: list[Outputs], owner: Index, unit: Index, lines: Lines | None) -> Integers:
    """Upper bounds on -z (row 0) and z (row 1), for units of the layer after those `passed`, each in its region."""
    bits, maps, depth = problem.bits, problem.rounded(problem.bits), len(passed) - 1
    sign = np.tile([-1, 1], len(owner))
    owner, unit = np.repeat(owner, 2), np.repeat(unit, 2)
    hinted = np.full(len(owner), -1)
    if lines:
        first = problem.stages[depth].units.start
        hinted[:] = [lines.rows.get(key, -1) for key in zip((unit + first).tolist(), sign.tolist(), strict=True)]

    # Throughout, sign * z <= coefficients·a + total, where `total` has twice the usual number of bits.
    affine = maps[depth]
    patch = Patch.of_rows(affine.weight, unit)
    patch = patch._replace(values=patch.values * Integers.of(sign[:, None]))
    total = (affine.bias[unit] * Integers.of(sign) + noise(passed[depth], bits)[owner] * affine.inexact[unit]) << bits
    regions = owner if len(passed[0].size) > 1 else owner[:1]
    for k in range(depth, 0, -1):
        layer, affine = passed[k], maps[k - 1]
        units, coefficients = patch if affine.weight.full and patch.units is ALL else patch.only(layer.alive)
        bent = layer.needs_relaxation[:, units][regions] & coefficients.nonzero
        row, column = np.divmod(np.flatnonzero(bent), max(1, bent.shape[1]))
        relaxed = column if units is ALL else units[column]
        weight, at = coefficients[row, column], layer.place[owner[row], relaxed]
        slope = Integers.where(weight > 0, layer.hull.above[at], layer.hull.below[at])
        if lines and len(lines.units):
            flat = relaxed + problem.stages[k - 1].units.start
            position = np.searchsorted(lines.units, flat) % len(lines.units)
            given = (hinted[row] >= 0) & (lines.units[position] == flat)
            slope = slope.replaced(given, lines.slopes[hinted[row[given]], position[given]])
        line = (weight * slope) >> bits  # this is μ, which is arbitrary, so its rounding costs nothing
        gaps = (weight * layer.hull.a[:, at] - line * layer.hull.z[:, at]).max(0) + abs(weight) * layer.hull.margin[at]
        on_z = (coefficients * layer.active[:, units][regions]).replaced((row, column), line).measure()

        exact = Patch(units, on_z).backward(affine.weight)
        patch = exact._replace(values=exact.values >> bits)
        total = total + gaps.sum_by(row, len(owner)) + (on_z @ affine.bias[units, None])[:, 0]
        # The rounding of this layer's weights and biases.
        size = (abs(on_z) @ Integers.of(affine.inexact[units, None]))[:, 0]
        total = total + size * noise(passed[k - 1], bits)[owner]
        # The rounding of the new coefficients, each by less than 2^-bits.
        total = total + passed[k - 1].size[owner] * exact.values.inexact(bits).any(1)
    units, coefficients = patch
    lower, upper = passed[0].lower[:, units][regions], passed[0].upper[:, units][regions]
    return (total + support(problem, coefficients, lower, upper, units)).ceil(bits).reshape(-1, 2).T
