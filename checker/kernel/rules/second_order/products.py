"""Products. A network holds one as two squares, u² - v², which is tight only if both factors vary alike.

If the next layer takes just that difference, the two units can be rewritten as *factors*, with the pre-activations
u - v and u + v. Their outputs add up to the product, and the slope of each is its partner's pre-activation.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals
from checker.kernel.model.activations import Smooth
from checker.kernel.model.operators import IntegerOperator, Operator, Part
from checker.kernel.model.patterns import Dense
from checker.kernel.problem import Problem, Rounded

SQUARE = Smooth("square")
MAX_ENTRIES = 1 << 22  # of a layer that is rewritten, since it becomes dense


class Chain(NamedTuple):
    """The problem's rounded maps, rewritten. Per layer, `partners` gives each unit's partner, or the unit itself."""

    maps: list[Rounded]
    partners: list[Index]


def rewritten(problem: Problem, pairs: Index) -> Chain:
    """`pairs` has a row (u, v) for each product."""
    fields.require(len(np.unique(pairs)) == pairs.size, "a unit may be in only one pair")
    chain, flipped = Chain(list(problem.rounded(problem.bits)), []), np.zeros((0, 2), np.intp)
    for k, stage in enumerate(problem.stages):
        own = pairs[(pairs[:, 0] >= stage.units.start) & (pairs[:, 0] < stage.units.stop)] - stage.units.start
        fields.require(np.isin(own, stage.groups.get(SQUARE, [])).all(), "a pair must be two squares of one layer")
        chain.partners.append(np.arange(stage.width))
        chain.partners[k][own] = own[:, ::-1]
        if len(own) or len(flipped):
            height, width = stage.weight.shape
            fields.require((height + len(flipped)) * width <= MAX_ENTRIES, "these pairs are past the limit on work")
            fields.require(_opposite(stage.weight, flipped), "the next layer must take only the difference of a pair")
            chain.maps[k] = _combined(problem.rounded(problem.bits + 2)[k], own[:, 0], own[:, 1], flipped[:, 1])
        flipped = own
    return chain


def _opposite(weight: Operator, pairs: Index) -> bool:
    """Whether each pair's columns add up to 0 in each block. A row's scale, which may be irrational, plays no part."""
    sums = Rationals(Integers.of((pairs[:, :, None] == np.arange(weight.shape[1])).any(1)), 1)
    bare = (block._replace(scales=Palette.constant(Fraction(1), len(block.rows))) for block in weight.blocks)
    return not any(Operator(weight.shape, (block,)).forward(sums).numerators.nonzero.any() for block in bare)


def _combined(fine: Rounded, first: Index, second: Index, negated: Index) -> Rounded:
    """`fine` has two more bits. So a sum of two of its rows is off by at most 1/2, and rounding adds at most 1/2."""
    height, width = fine.weight.shape
    rows = Integers.join([fine.weight.take(np.arange(height)), fine.bias[:, None]], 1)
    rows = rows.replaced(np.s_[:, negated], -rows[:, negated])
    rows = (rows.replaced(first, rows[first] - rows[second]).replaced(second, rows[first] + rows[second]) + 2) >> 2
    part = Part(np.arange(height), np.arange(width), Dense(height, width), rows[:, :-1].measure())
    return Rounded(IntegerOperator((height, width), [part]), rows[:, -1], np.ones(height, bool))
