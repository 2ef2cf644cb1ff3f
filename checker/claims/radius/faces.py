"""The faces of a box, and lengths, for many points at once. Points are the rows of an array of rationals."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from checker.kernel import Box, Integers, Mask, Norm, Rationals, root_above
from checker.readers.domains.exact_points import over_short_denominator

LARGEST = Fraction(10**9)  # the radius where nothing limits it
OUTSIDE = Fraction(-1)


class Faces:
    """Of the valid part of a box. Each array has a row for the lower ends and one for the upper ends."""

    def __init__(self, box: Box, valid: Box) -> None:
        ends, limiting = [], []
        for side, inner in enumerate((max, min)):
            for own, outer in zip(box, valid, strict=True):
                ends.append(inner((end for end in (own[side], outer[side]) if end is not None), default=None))
                # No input crosses a face of the valid range, and none that the box fixes moves.
                limiting.append(ends[-1] != outer[side] and own[0] != own[1])
        numerators, denominator = over_short_denominator([end or Fraction(0) for end in ends])
        self.ends, self._limiting = Rationals(numerators.reshape(2, -1), denominator), np.reshape(limiting, (2, -1))
        self.finite: Mask = np.reshape([end is not None for end in ends], (2, -1))

    def _aligned(self, points: Rationals) -> tuple[Integers, Integers, int]:
        common = math.lcm(points.denominator, self.ends.denominator)
        return points.over(common), self.ends.over(common), common

    def room(self, points: Rationals) -> list[Fraction]:
        """Per point, the distance to the nearest face that limits it."""
        if not self.finite.any():
            return [LARGEST] * len(points.numerators)
        x, ends, common = self._aligned(points)
        excess = Integers.join([ends[0] - x, x - ends[1]], 1)
        room = [LARGEST] * len(x)
        if self._limiting.any():
            room = Rationals(-excess[:, self._limiting.ravel()].max(1), common).fractions()
        outside = ((excess > 0) & self.finite.ravel()).any(1)
        return [OUTSIDE if beyond else distance for beyond, distance in zip(outside, room, strict=True)]

    def clipped(self, points: Rationals) -> Rationals:
        if not self.finite.any():
            return points
        x, ends, common = self._aligned(points)
        x = Integers.where(self.finite[0] & (x < ends[0]), ends[0], x)
        return Rationals(Integers.where(self.finite[1] & (x > ends[1]), ends[1], x), common)


def distances(norm: Norm, first: Rationals, second: Rationals) -> list[Fraction]:
    """Row by row, rounded up where they are irrational."""
    steps, denominator = first.plus(Rationals(-second.numerators, second.denominator))
    if norm is Norm.TWO:
        return [*map(root_above, Rationals((steps * steps).sum(1), denominator**2).fractions())]
    return Rationals(norm.lengths(steps), denominator).fractions()
