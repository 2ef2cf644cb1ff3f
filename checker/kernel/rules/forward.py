"""The forward leaf: intervals around the tangents, from the directions to the outputs.

A layer's tangents are enclosed as Σ t_k centres_k + r, with |r| <= radius entrywise, for every t in the cube. The work
does not depend on the number of outputs. proofs/forward.md has the argument.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.exact.rationals import root_above
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.case import Case, Leaf

MAX_WORK = 1 << 31


def work_apart(problem: Problem) -> int:
    """The bits of all centres, as far as the certificate chooses their length."""
    return problem.dimension * problem.size * max(problem.length, 64)


@dataclass(frozen=True)
class Forward(Leaf):
    """The rule `forward`. If the directions are kept `apart`, each has a centre. If not, all are in the radius."""

    fields = ("apart",)
    apart: bool

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Forward:
        apart = fields.boolean(node["apart"], "apart")
        fields.require(not apart or work_apart(problem) <= MAX_WORK, "too many directions to keep apart")
        return cls(apart)

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        """Of the whole claim on the region, which no goal exceeds."""
        bits, (*maps, directions) = problem.bits, problem.rounded(problem.bits)
        centres = Integers.of(np.eye(self.apart * problem.dimension, problem.dimension, dtype=bool)) << bits
        radius = Integers.of(np.full((1, problem.dimension), not self.apart)) << bits
        centres, radius = _through(directions, centres, radius, bits)
        for stage, affine in zip(problem.stages, maps, strict=True):
            centres, radius = _through(affine, centres, radius, bits)
            least, most = case.region.slope_lower[:, stage.units], case.region.slope_upper[:, stage.units]
            middle = (least + most) >> 1  # it is rounded down, so the upper side is the longer
            spread = radius * abs(least).maximum(abs(most)) + abs(centres).sum(0) * (most - middle)
            centres, radius = _shortened(centres * middle, spread, bits)
        sizes = (abs(centres).sum(0) + radius)[0].tolist()
        return root_above(problem.question.output_norm.squared([Fraction(size) for size in sizes])) / problem.one


def _through(affine: Rounded, centres: Integers, radius: Integers, bits: int) -> tuple[Integers, Integers]:
    # Each weight of an inexact row is off by at most 1, and multiplies a tangent of at most |centres| + radius.
    doubt = (abs(centres).sum(0) + radius).sum(1)[:, None] * affine.inexact
    return _shortened(affine.weight.forward(centres), affine.weight.absolute.forward(radius) + doubt, bits)


def _shortened(centres: Integers, radius: Integers, bits: int) -> tuple[Integers, Integers]:
    """From twice the binary places. Rounding a centre moves each of its entries by less than 1."""
    return (centres >> bits).measure(), (radius.ceil(bits) + len(centres)).measure()
