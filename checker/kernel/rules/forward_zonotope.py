"""Bounds on the pre-activations from a zonotope that moves forward through the network, rounded outward.

A layer's values are a point of a box, plus Σ ε_k generator_k with |ε_k| <= 1. Each input that varies has a generator,
and each unit that needs a relaxation adds one. So the cost is one pass for each of those, where CROWN needs two for
each unit that intervals leave undecided. The box takes the centre and all rounding errors.
"""

from __future__ import annotations

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.operators import IntegerOperator
from checker.kernel.model.patches import Patch, tiles
from checker.kernel.problem import Problem
from checker.kernel.rules.intervals import Outputs, interval

MAX_ENTRIES = 1 << 28  # generators, times the width of the widest layer


class ForwardZonotope:
    """For one region of a batch."""

    def __init__(self, problem: Problem, region: int) -> None:
        self.bits, self.maps, self.region, self.depth = problem.bits, problem.rounded(problem.bits), region, 0
        self.widest = max(affine.weight.shape[0] for affine in self.maps)
        self.generators: list[Patch] = []

    @property
    def count(self) -> int:
        return sum(len(patch.values) for patch in self.generators)

    def advance(self, before: Outputs) -> tuple[Integers, Integers]:
        """Bounds on the next layer's pre-activations, given what is known about the outputs of the one before."""
        affine, bits, at = self.maps[self.depth], self.bits, np.s_[self.region : self.region + 1]
        if self.depth:
            self._relax(before)
        else:  # the middle is rounded down, so the upper side is the longer
            self.lower = self.upper = (before.lower[at] + before.upper[at]) >> 1
            self._add(self.maps[-1].weight, np.arange(self.lower.shape[1]), (before.upper[at] - self.upper)[0])
        # The noise of the rounded weights goes with the size of the whole values, not of the box alone.
        lower, upper = interval(affine, before._replace(lower=self.lower, upper=self.upper, size=before.size[at]), bits)
        images = (patch.forward(affine.weight) for patch in self.generators)
        self.generators = [Patch(units, (values >> bits).measure()) for units, values in images]
        # Rounding moves each generator by less than 1.
        self.lower, self.upper, self.depth = lower - self.count, upper + self.count, self.depth + 1
        spread = Integers.zeros(affine.weight.shape[0])
        for units, values in self.generators:
            spread = spread.replaced(units, spread[units] + abs(values).sum(0))
        return self.lower - spread, self.upper + spread

    def _relax(self, layer: Outputs) -> None:
        """From z to a = slope * z + gap. The gap is extreme at corners of the hull, and any slope is sound."""
        bits, active, needed = self.bits, layer.active[self.region], layer.needs_relaxation[self.region]
        relaxed = np.flatnonzero(needed)
        z, a, margin, slope, _ = (part[..., layer.place[self.region, relaxed]] for part in layer.hull)
        slopes = Integers.zeros(len(needed)).replaced(relaxed, slope)
        for k, patch in enumerate(self.generators):
            units, values = patch.only(active | needed)
            scaled = (values[:, needed[units]] * slopes[units[needed[units]]]) >> bits
            self.generators[k] = Patch(units, values.replaced(np.s_[:, needed[units]], scaled))

        ends = Integers.join([self.lower[:, relaxed], self.upper[:, relaxed]]) * slope
        gaps = (a << bits) - slope * z
        least, most = -((-ends).max(0) + (-gaps).max(0)), ends.max(0) + gaps.max(0)
        centre = (least + most) >> (bits + 1)
        # The new generator covers the gap and the box, the hull's margin, and the rounding of each old generator.
        radius = most.ceil(bits) - centre + margin + self.count
        self.lower, self.upper = ((end * active).replaced((0, relaxed), centre) for end in (self.lower, self.upper))
        self._add(self.maps[self.depth - 1].weight, relaxed, radius)

    def _add(self, weight: IntegerOperator, units: Index, radii: Integers) -> None:
        """A generator for each of these rows of `weight`."""
        units, radii = units[radii.nonzero], radii[radii.nonzero]
        fitting = (self.count + len(units)) * self.widest <= MAX_ENTRIES
        fields.require(fitting, "the forward zonotope has too many generators")
        for group in tiles(weight, units, max(self.widest, 1024)):
            self.generators.append(Patch(units[group], radii[group] * np.eye(len(group), dtype=bool)))
