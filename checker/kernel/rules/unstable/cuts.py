"""Cuts for the leaf over the unstable units: products of a side of the cube and a side of a unit's hull.

Let g be the goal's gradient in a unit's outgoing tangent, and s = δ / w. CROWN on the gradient gives g a range, and so
a chord with radius · |g| <= slope · g + intercept. Then for each direction t_i and each choice of the two signs,

    (1 ± t_i) (slope · g + intercept ± radius · s g) >= 0.

Adding such products to the goal gives the goal of a network into which linear forms in (t, 1) are injected, and the
leaf bounds that one. proofs/unstable.md has the argument.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.gradient import covector_ranges
from checker.kernel.rules.unstable.tangents import Injection, Sectors

SLOPE_BITS = 12


class Chords(NamedTuple):
    """Per unstable unit. The radii have the problem's binary places, the slopes SLOPE_BITS, and the intercepts both."""

    radii: Integers
    slopes: Integers
    intercepts: Integers


def covector_chords(problem: Problem, case: Case) -> Chords:
    fitting = problem.question.norm is Norm.INF and len(case.goal.rows) == 1
    fields.require(fitting, "these cuts need the inf norm on the inputs, and a goal of one row")
    *_, radius, units = Sectors.of(case.region.slope_lower[0], case.region.slope_upper[0], problem.bits)
    radii, ends = radius[units], covector_ranges(problem, case, units)
    heights = (abs(ends) * radii << SLOPE_BITS).ceil(problem.bits)
    slopes = ((heights[1] - heights[0]) // (ends[1] - ends[0]).maximum(1)).measure()  # any slope would be sound
    return Chords(radii, slopes, (heights - slopes * ends).max(0))  # |g| is convex, so the ends decide


class Cuts(NamedTuple):
    """Cut k is (|n| + n t_i) times a side of a unit's hull, for n = numbers[k] / 2^places and i = directions[k].

    `sides[k]` is 2j for the sign + at the unstable unit j, and 2j + 1 for the sign -.
    """

    places: int
    sides: Index
    directions: Index
    numbers: Index

    @staticmethod
    def decode(cuts: Any, bits: int) -> Cuts:
        fields.record(cuts, "the cuts", ("bits", "directions", "numbers"))
        directions = fields.sequence(cuts["directions"], "the cuts' directions")
        numbers = fields.sequence(cuts["numbers"], "the cuts' numbers", len(directions))
        for listed, values in zip(directions, numbers, strict=True):
            fields.integers(listed, "a side's directions", None, 0, 1 << 31)
            fields.require((np.diff(listed) > 0).all(), "a side's directions must be in increasing order")
            fields.integers(values, "a side's numbers", len(listed), -1 << 31, 1 << 31)
        return Cuts(
            fields.integer(cuts["bits"], "the cuts' bits", 0, bits),
            np.repeat(np.arange(len(directions)), [len(listed) for listed in directions]),
            *(np.array([n for row in rows for n in row], np.intp) for rows in (directions, numbers)),
        )

    def injection(self, problem: Problem, chords: Chords, free: int, bits: int) -> Injection:
        """With `bits` binary places, for so many `free` directions."""
        radii, slopes, intercepts = chords
        known = (self.sides < 2 * len(radii)).all() and (self.directions < free).all()
        fields.require(known, "a cut names a unit or a direction that the case does not have")
        numbers = Integers.zeros(2 * len(radii), free).replaced(
            (self.sides, self.directions), Integers.of(self.numbers)
        )
        factors = Integers.join([numbers, abs(numbers).sum(1)[:, None]], 1)  # of each side, as a form in (t, 1)
        total, difference = factors[::2] + factors[1::2], factors[::2] - factors[1::2]
        goal = ((intercepts[None] @ total) << bits - self.places) >> problem.bits + SLOPE_BITS
        # Neither form exceeds twice the constant of `total`.
        gains = radii + (abs(slopes) << problem.bits - SLOPE_BITS)
        sizes = (total[:, -1] * gains << 1 + bits - self.places).ceil(problem.bits)
        before = Integers.join([difference << bits - self.places, goal])
        return Injection(before, total * slopes[:, None], self.places + SLOPE_BITS, sizes)
