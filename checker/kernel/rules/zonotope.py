"""The linear leaf: an enclosure of the Jacobian, from the outputs back to the directions.

A gradient is enclosed as centre + Σ ε_k noise_k + r, with |ε_k| <= 1 and |r| <= radius entrywise. A unit
whose slope is uncertain adds one noise row, or, without `symbols`, adds to the radius.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.problem import Goal, Problem, Rounded
from checker.kernel.rules.crown import Regions

# Up to this many free directions, the vertices of the cube are tried in turn. That gains most where
# the output norm adds several rows up.
ENUMERATED = 5
ENUMERATED_FOR_SUMS = 10


class Gradients(NamedTuple):
    """One enclosure per region and row of the goal, numbered region by region.

    Noise row k belongs to enclosure owner[k] (sorted), and was born at unit source[k].
    """

    centre: Integers
    radius: Integers
    noise: Integers
    owner: Index
    source: Index

    def summed(self, per_noise: Integers) -> Integers:
        return abs(per_noise).sum_by(self.owner, len(self.centre))


def gradients(problem: Problem, goal: Goal, regions: Regions, symbols: bool) -> Gradients:
    bits, maps = problem.bits, problem.rounded(problem.bits)
    region = np.repeat(np.arange(regions.total), len(goal.rows))
    centre = goal.rows[np.tile(np.arange(len(goal.rows)), regions.total)] << bits
    nobody = np.zeros(0, np.intp)
    current = Gradients(centre, Integers.zeros(*centre.shape), centre[:0], nobody, nobody)
    for stage, affine in zip(reversed(problem.stages), reversed(maps[:-1]), strict=True):
        centre, radius, noise, owner, source = current
        born = Integers.zeros(*centre.shape)
        if stage.smooth or stage.relu.any():
            least, most = regions.least[region, stage.units], regions.most[region, stage.units]
            middle = (least + most) >> 1
            size = abs(centre) + radius + current.summed(noise)
            centre, noise = centre * middle, noise * middle[owner]
            rounding = Integers.of(noise.inexact(bits)).sum_by(owner, len(centre)) + Integers.of(centre.inexact(bits))
            centre, noise, radius = centre >> bits, noise >> bits, (radius * abs(middle)).ceil(bits) + rounding
            doubt = (size * (most - middle)).ceil(bits)
            if symbols:
                born, radius = (doubt + radius) * (doubt.data != 0), radius * (doubt.data == 0)
            else:
                radius = radius + doubt
        current = _through(affine, Gradients(centre, radius, noise, owner, source), born, stage.units.start, bits)
    return _through(maps[-1], current, Integers.zeros(*current.centre.shape), 0, bits)


def _through(affine: Rounded, before: Gradients, born: Integers, first: int, bits: int) -> Gradients:
    """Multiply by a layer's weights, after adding a noise row for each nonzero entry of `born`."""
    weight, count = affine.weight, len(before.centre)
    parent, unit = np.nonzero(born.data)
    owner = np.concatenate([before.owner, parent])
    order = np.argsort(owner, kind="stable")
    owner, source = owner[order], np.concatenate([before.source, unit + first])[order]
    noise = Integers.join([weight.backward(before.noise), weight.take(unit) * born[parent, unit][:, None]])[order]
    centre = weight.backward(before.centre)

    size = abs(before.centre) + before.radius + before.summed(before.noise) + born
    spread = weight.absolute.backward(before.radius) + (size * affine.inexact).sum(1)[:, None]
    rounded_rows = Integers.of(noise.inexact(bits).any(1)).sum_by(owner, count)
    radius = spread.ceil(bits) + rounded_rows[:, None] + Integers.of(centre.inexact(bits))
    return Gradients((centre >> bits).measure(), radius.measure(), (noise >> bits).measure(), owner, source)


def bounds(problem: Problem, goal: Goal, regions: Regions, enclosed: Gradients) -> Integers:
    """Per region, an upper bound on the goal."""
    if not problem.dimension:
        return Integers.zeros(regions.total)
    norm, output_norm = problem.question.norm, problem.question.output_norm
    centre, radius, noise = enclosed[:3]
    spread = enclosed.summed(noise) + radius
    free = [i for i in range(problem.dimension) if i not in goal.fixed]
    separate = output_norm == "inf" or len(goal.rows) == 1
    if norm == "1" and free:
        by_row = abs(centre) + spread
    elif norm != "2" and len(free) <= (ENUMERATED if separate else ENUMERATED_FOR_SUMS):
        vertices = _vertices(problem.dimension, goal.fixed)
        by_row = abs(centre @ vertices) + enclosed.summed(noise @ vertices) + radius @ abs(vertices)
    elif norm == "inf":
        by_row = _sum_of_magnitudes(enclosed, spread, problem.bits)[:, None]
    else:
        cross = enclosed.summed((noise * centre[enclosed.owner]).sum(1)) + (abs(centre) * radius).sum(1)
        by_row = ((centre * centre + spread * spread).sum(1) + cross * 2).sqrt()[:, None]

    shape = regions.total, len(goal.rows), -1
    by_row = by_row.reshape(*shape)
    if separate:
        result = by_row.max(1).max(1)
    elif output_norm == "1":
        result = by_row.sum(1).max(1)
    else:
        result = (by_row * by_row).sum(1).max(1).sqrt()
        if norm == "2" and min(len(goal.rows), problem.dimension) <= 64:
            result = result.minimum(_spectral(centre.reshape(*shape)) + _spectral(spread.reshape(*shape)))
    return result * ~regions.empty


def _vertices(dimension: int, fixed: dict[int, int]) -> Integers:
    """As columns. Only magnitudes are bounded, so one of each pair t, -t is enough."""
    choices = [(fixed[i],) if i in fixed else (1,) if i == 0 and not fixed else (1, -1) for i in range(dimension)]
    return Integers.of(list(product(*choices))).T


def _sum_of_magnitudes(enclosed: Gradients, spread: Integers, bits: int) -> Integers:
    """Σ |g_i| <= Σ (k_i g_i + gap_i), with k_i near the slope of the chord of |.| over the range of g_i."""
    centre, radius, noise, owner, _ = enclosed
    slope = (centre << bits) // abs(centre).maximum(spread).maximum(1)
    low, high = centre - spread, centre + spread
    gap = ((abs(low) << bits) - slope * low).maximum((abs(high) << bits) - slope * high)
    steady = (slope * centre + abs(slope) * radius + gap).sum(1)
    return (steady + enclosed.summed((noise * slope[owner]).sum(1))).ceil(bits)


def _spectral(matrices: Integers) -> Integers:
    """Upper bounds on spectral norms: ||G|| = sqrt(||G²||) for a symmetric G, and ||G|| <= its largest row sum."""

    def gram(m: Integers) -> Integers:
        return Integers.join([(m * m[:, k : k + 1]).sum(2)[:, None] for k in range(m.shape[1])], 1)

    if matrices.shape[1] > matrices.shape[2]:
        matrices = Integers(matrices.data.transpose(0, 2, 1), matrices.bound)
    square, shifts = gram(matrices), []
    for _ in range(12):
        shifts.append(np.array([max(0, top.bit_length() - 26) for top in abs(square).max(2).max(1).tolist()]))
        square = gram(square.scaled(-shifts[-1][:, None, None]))
    norm = abs(square).sum(2).max(1)
    for shift in reversed(shifts):
        norm = (norm.sqrt() + Integers.of(shift > 0) * matrices.shape[1]).scaled(shift)
    return norm.sqrt()
