"""Phase cases that are empty, or feasible only where some kinks coincide. All in exact rationals.

Start from the form 0 at the outputs and go back through the layers as `crown.py` does, with
μ_j = λ_j * (least slope of unit j) + multiplier_j. Then, at every point of the region,

    0 = Σ_j (λ_j a_j - μ_j z_j) + Σ_j μ_j b_j + λ·x <= excess,

where `excess` takes each term at its maximum. If excess < 0, the region is empty. If excess = 0, each term
is at its maximum everywhere in the region, so z_j = 0 wherever no other value attains it.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from flint import fmpq

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.polynomials import rational
from checker.kernel.exact.psd import Advisor
from checker.kernel.exact.rationals import floor
from checker.kernel.problem import Problem
from checker.kernel.rules.balls import support
from checker.kernel.rules.case import Case, Inner, Leaf, Regions
from checker.kernel.rules.crown import refine

Ends: TypeAlias = tuple[fmpq | None, fmpq | None]  # FLINT's rationals are several times faster than Python's


@dataclass(frozen=True, eq=False)
class Empty(Leaf):
    """The rule `empty`: by Farkas' lemma, no point has the region's phases."""

    fields = ("multipliers",)
    multipliers: dict[int, Fraction]

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Empty:
        return cls(_multipliers(node, problem))

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        total, _ = excess(problem, case.region, self.multipliers)
        fields.require(total < 0, "the multipliers do not show that the case is empty")
        return case.goal.least


@dataclass(frozen=True, eq=False)
class Flat(Inner):
    """The rule `flat`: where z = 0 all over the region, the unit's tangent is 0, so the proof may choose its phase."""

    fields = ("multipliers", "phases")
    multipliers: dict[int, Fraction]
    phases: dict[int, int]

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Flat:
        given = fields.mapping(node["phases"], "the phases").items()
        phases = {fields.index(unit, "a unit", problem.size): fields.integer(on, "a phase", 0, 1) for unit, on in given}
        return cls(_multipliers(node, problem), phases)

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        (total, pinned), region = excess(problem, case.region, self.multipliers), case.region
        for unit, on in self.phases.items():
            fields.require(total <= 0 and unit in pinned, f"the multipliers do not show that unit {unit} is flat")
            values = 0, 0, on * problem.one, on * problem.one
            region = Regions(*(part.replaced((0, unit), value) for part, value in zip(region, values, strict=True)))
        return [Case(case.goal, refine(problem, region))]


def _multipliers(node: dict[str, Any], problem: Problem) -> dict[int, Fraction]:
    given = fields.mapping(node["multipliers"], "the multipliers").items()
    return {fields.index(unit, "a unit", problem.size): fields.number(value, "a multiplier") for unit, value in given}


def excess(problem: Problem, region: Regions, multipliers: dict[int, Fraction]) -> tuple[Fraction, set[int]]:
    """The excess, and the ReLUs whose term is largest at z = 0 alone."""
    fields.require(problem.network.has_biases, "the biases are unknown, so no phase case can be ruled out")
    fields.require(all(problem.relu[unit] for unit in multipliers), "only a ReLU takes a multiplier")
    slopes, columns = region.slope_lower[0].tolist(), list(zip(*(part[0].tolist() for part in region), strict=True))
    total, pinned, zero = fmpq(0), set(), Fraction(0)
    on_a = [zero] * problem.stages[-1].width
    for stage in reversed(problem.stages):
        smooth = any(on_a[k] for units in stage.smooth.values() for k in units.tolist())
        fields.require(not smooth, "a smooth unit lies before a multiplier")
        on_z = [zero] * stage.width
        for k, unit in enumerate(range(stage.units.start, stage.units.stop)):
            if not on_a[k] and unit not in multipliers:
                continue
            on_z[k] = (on_a[k] if slopes[unit] else zero) + multipliers.get(unit, zero)
            total += rational(on_z[k]) * rational(stage.bias[k])
            if problem.relu[unit]:
                lower, upper = _interval(problem, unit, *columns[unit])
                left, right = -rational(on_z[k]), rational(on_a[k]) - rational(on_z[k])
                total += _peak(left, right, (lower, upper))
                inside = (lower is None or lower <= 0) and (upper is None or upper >= 0)
                if inside and (lower == 0 or left > 0) and (upper == 0 or right < 0):
                    pinned.add(unit)
        on_a = stage.weight.apply_transposed(on_z) if any(on_z) else [zero] * stage.weight.shape[1]
    peaks = (_peak(c, c, _interval(problem, i, *columns[i])) for i, c in enumerate(map(rational, on_a)) if c)
    on_x = sum(peaks, fmpq(0))
    total += on_x if problem.ball is None else min(on_x, _on_ball(problem, region, on_a))
    return Fraction(int(total.p), int(total.q)), pinned


def _on_ball(problem: Problem, region: Regions, form: list[Fraction]) -> fmpq:
    lower, upper, *_ = region.take((slice(None), problem.inputs))
    bound = support(problem, Integers.of([[floor(slope, problem.bits) for slope in form]]), lower, upper)
    rounding = abs(lower).maximum(abs(upper)).sum(1)  # of each coefficient, by less than one last place
    return fmpq((bound + rounding).item(0), problem.one**2)


def _interval(problem: Problem, unit: int, lower: int, upper: int, slope_lower: int, slope_upper: int) -> Ends:
    """All that is known of an input, or of a ReLU's pre-activation, given its entries in the region."""
    low, high = (fmpq(lower, problem.one), fmpq(upper, problem.one)) if problem.has_bounds[unit] else (None, None)
    if unit < problem.inputs.stop:
        least, most = problem.box[unit]
    else:
        least, most = (Fraction(0) if decided else None for decided in (slope_lower > 0, slope_upper == 0))
    if least is not None:
        low = rational(least) if low is None else max(low, rational(least))
    if most is not None:
        high = rational(most) if high is None else min(high, rational(most))
    return low, high


def _peak(left: fmpq, right: fmpq, ends: Ends) -> fmpq:
    """The maximum on an interval of the function that is 0 at 0, with slopes `left` and `right` of it."""
    lower, upper = ends
    fields.require(
        (lower is not None or left >= 0) and (upper is not None or right <= 0), "the multipliers' sum is unbounded"
    )
    values = [z * (right if z > 0 else left) for z in ends if z is not None]
    if (lower is None or lower <= 0) and (upper is None or upper >= 0):
        values.append(0 * left)
    return max(values)
