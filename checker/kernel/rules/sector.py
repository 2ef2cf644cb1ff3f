"""What the steps of an ellipsoid leaf say about values: LipSDP's matrix is positive semidefinite.

Take any change ξ of the inputs and any change e_j of each free ReLU's output. Pass them through the rounded weights,
and through the other units by their one slope. If w_j is the change of the pre-activation, then

    Σ_j λ_j · 2 e_j (w_j - e_j)  <=  Σ_i λ_i ξ_i².

This depends on no point and on no class, so many value leaves share it. proofs/values.md derives it.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.problem import MAX_BITS, Problem
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.ellipsoid import Ellipsoid, Shown, diagonal, is_diagonal, links
from checker.kernel.rules.frequencies import Periodic
from checker.kernel.rules.intervals import activate, interval


class Sector(NamedTuple):
    """The inequality holds for the weights rounded to `bits`, and for the slopes of `region`.

    `multipliers` has floor(4^problem.bits λ) for the inputs and the free units, and 0 elsewhere. They are scaled so
    that Σ λ_i ξ_i² <= 1 for a direction of norm 1. Along a segment on which the slopes are those of `region`, a live
    unit's pre-activation changes by at most `reach` times the root of that sum. `last` is the outputs' form, as a
    vector or a matrix.
    """

    bits: int
    region: Regions
    multipliers: Integers
    reach: Integers
    last: Shown

    @staticmethod
    def of(node: Any, problem: Problem, region: Regions, advisor: Advisor | None) -> Sector:
        """From an ellipsoid leaf without a bound, whose steps end at the outputs, one link short of a leaf's."""
        fields.record(node, "a sector", ("bits", "factor_bits", "start", "steps"), ("sealed",))
        steps = Ellipsoid.decode(node | {"bound": "0"}, problem)
        ahead = links(problem, Case(Goal(Integers.zeros(1, problem.stages[-1].width)), region), steps.bits)[:-1]
        forms = steps.forms(problem, ahead, advisor)
        next(forms)
        multipliers, reach = list[Integers](), []
        for units, shown in zip([problem.inputs, *(stage.units for stage in problem.stages)], forms, strict=True):
            if not multipliers:
                fields.require(is_diagonal(shown.form), "the inputs' form must be diagonal")
                fields.require(shown.scale, "a sector needs an input that is not fixed")
                first, given, used = shown, diagonal(shown.form), np.ones(problem.inputs.stop, bool)
            else:
                given, used = shown.multipliers, region.unstable[0, units]
            fields.require((given > 0)[used].all(), "a multiplier must be positive")
            entries, scale = diagonal(shown.form), ceil(shown.scale, 4 * steps.bits)
            short = (max(entries.tolist()) * scale).bit_length() <= 4 * steps.bits + MAX_BITS
            fields.require(short, "a unit's reach is past the limit on its length")  # each unit takes a square root
            inverse = floor(Fraction(2) ** (first.power - shown.power) / first.scale, 2 * problem.bits)
            multipliers.append(Integers.of(inverse) // given.maximum(1) * used)
            reach.append((entries * scale).sqrt())
        joined = (Integers.join(reach) << problem.bits).ceil(2 * steps.bits).measure()
        last = shown._replace(form=shown.form.dense) if isinstance(shown.form, Periodic) else shown
        return Sector(steps.bits, region, Integers.join(multipliers).measure(), joined, last)

    def spread(self, problem: Problem, lower: Integers, upper: Integers) -> int:
        """At least Σ λ_i (x_i - centre_i)² for the inputs in these ranges, with twice the usual number of bits."""
        if problem.ball is not None:
            return problem.ball.radius**2
        half = upper - centre(problem, lower, upper)  # the centre is rounded down, so this side is the longer
        return ((self.multipliers[problem.inputs] + 1) * half * half).sum(1).ceil(2 * problem.bits).item(0)

    def ranges(self, problem: Problem) -> Regions:
        """For a problem on a part of the domain: a live unit stays within its reach of its value at the centre."""
        lower, upper = (end[None] for end in problem.ends)
        middle, done = centre(problem, lower, upper), [self.region.take(np.s_[:, problem.inputs])]
        layer = activate(problem, {}, done[0]._replace(lower=middle, upper=middle + 1))[1]
        reach = (self.reach * Integers.of(self.spread(problem, lower, upper)).sqrt()).ceil(problem.bits)
        done[0] = done[0]._replace(lower=lower, upper=upper)
        for stage, affine in zip(problem.stages, problem.rounded(problem.bits), strict=False):
            old, far = self.region.take(np.s_[:, stage.units]), reach[stage.units]
            lower, upper = interval(affine, layer, problem.bits)
            layer = activate(problem, stage.relaxed, old._replace(lower=lower, upper=upper))[1]
            live = old.slope_lower.nonzero | old.slope_upper.nonzero  # only its range has shown a unit to be dead
            lower, upper = Integers.where(live, lower - far, old.lower), Integers.where(live, upper + far, old.upper)
            done.append(old._replace(lower=lower, upper=upper))
        return Regions.join(done, 1)

    def squared_slope(self, row: dict[int, int]) -> Fraction:
        """At least the square of the slope of this combination of the outputs, in the rescaled problem."""
        form: Any = self.last.form
        pairs = [(i, j) for i in row for j in row if i == j or not is_diagonal(form)]
        return self.last.scale * sum(row[i] * row[j] * form.item(*(i, j)[: len(form.shape)]) for i, j in pairs)


def centre(problem: Problem, lower: Integers, upper: Integers) -> Integers:
    """Of the ball, rounded down, or else of the inputs' ranges."""
    return (lower + upper) >> 1 if problem.ball is None else problem.ball.centre[None]


@dataclass(frozen=True, eq=False)
class ValueGoal(Goal):
    """Bound each entry of `rows @ f(x)` from above. A `sector` holds for the slopes of a region around the case's."""

    least = -Fraction(1 << 256)
    sector: Sector | None = None
