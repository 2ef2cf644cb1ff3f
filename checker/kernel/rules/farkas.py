"""Phase cases that are empty, or feasible only where some kinks coincide. All in exact rationals.

Start from the form 0 at the outputs and go back through the layers as `ranges.py` does, with
μ_j = λ_j * (least slope of unit j) + multiplier_j. Then, at every point of the region,

    0 = Σ_j (λ_j a_j - μ_j z_j) + Σ_j μ_j b_j + λ·x <= excess,

where `excess` takes each term at its maximum. If excess < 0, the region is empty. If excess = 0, each term
is at its maximum everywhere in the region, so z_j = 0 wherever no other value attains it.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from checker.kernel import fields
from checker.kernel.claim import Interval
from checker.kernel.model.network import IDENTITY, RELU
from checker.kernel.problem import Problem
from checker.kernel.rules.crown import Regions


def excess(problem: Problem, region: Regions, multipliers: Any) -> tuple[Fraction, set[int]]:
    """The excess, and the ReLUs whose term is largest at z = 0 alone."""
    fields.require(problem.network.has_biases, "the biases are unknown, so no phase case can be ruled out")
    given = {
        fields.index(unit, "a unit", problem.size): fields.number(value, "a multiplier")
        for unit, value in fields.mapping(multipliers, "the multipliers").items()
    }
    fields.require(all(problem.relu[unit] for unit in given), "only a ReLU takes a multiplier")
    least = region.least[0].tolist()
    total, pinned = Fraction(0), set()
    on_a = [Fraction(0)] * problem.stages[-1].layer.width
    for stage in reversed(problem.stages):
        layer, on_z = stage.layer, [Fraction(0)] * stage.layer.width
        for k, unit in enumerate(range(stage.units.start, stage.units.stop)):
            if not on_a[k] and unit not in given:
                continue
            fields.require(layer.activations[k] in (IDENTITY, RELU), "a smooth unit lies before a multiplier")
            on_z[k] = (on_a[k] if least[unit] else 0) + given.get(unit, Fraction(0))
            total += on_z[k] * layer.bias[k]
            if problem.relu[unit]:
                low, high = interval(problem, region, unit)
                left, right = -on_z[k], on_a[k] - on_z[k]
                total += _peak(left, right, (low, high))
                inside = (low is None or low <= 0) and (high is None or high >= 0)
                if inside and (low == 0 or left > 0) and (high == 0 or right < 0):
                    pinned.add(unit)
        on_a = layer.weight.apply_transposed(on_z) if any(on_z) else [Fraction(0)] * layer.weight.shape[1]
    total += sum(_peak(slope, slope, interval(problem, region, i)) for i, slope in enumerate(on_a) if slope)
    return total, pinned


def interval(problem: Problem, region: Regions, unit: int) -> Interval:
    """All that is known of an input, or of a ReLU's pre-activation."""
    ends = [problem.box[unit]] if unit < problem.inputs.stop else []
    if problem.ranged[unit]:
        ends.append((Fraction(region.low.item(0, unit), problem.one), Fraction(region.high.item(0, unit), problem.one)))
    if problem.relu[unit]:
        on, off = region.least.item(0, unit) > 0, region.most.item(0, unit) == 0
        ends.append((Fraction(0) if on else None, Fraction(0) if off else None))
    lows, highs = ([end for end in side if end is not None] for side in zip(*ends, strict=True))
    return max(lows, default=None), min(highs, default=None)


def _peak(left: Fraction, right: Fraction, ends: Interval) -> Fraction:
    """The maximum on an interval of the function that is 0 at 0, with slopes `left` and `right` of it."""
    low, high = ends
    fields.require(
        (low is not None or left >= 0) and (high is not None or right <= 0), "the multipliers' sum is unbounded"
    )
    points = [end for end in ends if end is not None]
    if (low is None or low <= 0) and (high is None or high >= 0):
        points.append(Fraction(0))
    return max(z * (right if z > 0 else left) for z in points)
