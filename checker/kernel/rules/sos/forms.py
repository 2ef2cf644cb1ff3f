"""Each atom as an affine form in a few independent variables, rounded, with a bound on the error.

The variables are 1, the free t_i, each d_j and s_j, the y_k, the x_i, and a_j for each open ReLU.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.model.hulls import smooth_hull
from checker.kernel.problem import Rounded, Stage
from checker.kernel.rules.sos.constraints import System

MAX_ENTRIES = 1 << 27


class Forms(NamedTuple):
    """Row k stands for an atom within errors[k] of matrix[k]·variables. Variable i is within limits[i] of 0."""

    variables: list[str]
    limits: Integers
    matrix: Integers
    errors: Integers

    def sizes(self, bits: int) -> Integers:
        """Bounds on the atoms' magnitudes."""
        return (abs(self.matrix) @ self.limits[:, None])[:, 0].ceil(bits) + self.errors


class Substitution:
    """The forms of one system, with `bits` binary places. The variable named "1" is the constant."""

    def __init__(self, system: System, bits: int) -> None:
        self.system, self.bits, self.one = system, bits, 1 << bits
        self.problem, self.maps = system.problem, system.problem.rounded(bits)
        self.low, self.high, self.least, self.most = (part[0] << (bits - self.problem.bits) for part in system.region)

    @cached_property
    def tangents(self) -> dict[str, tuple[Forms, int]]:
        """The form of each t, e, w and o, as a row of a block."""
        problem, goal = self.problem, self.system.goal
        free = [i for i in range(problem.dimension) if i not in goal.fixed]
        matrix = np.zeros((problem.dimension, 1 + len(free)), np.int64)
        matrix[free, np.arange(1, 1 + len(free))] = 1
        matrix[list(goal.fixed), 0] = list(goal.fixed.values())
        limits = Integers.of([self.one] * (1 + len(free)))
        block = Forms(
            ["1", *(f"t{i}" for i in free)], limits, Integers.of(matrix) << self.bits, Integers.zeros(len(matrix))
        )
        found = _named("t", 0, block)
        block = self._affine(self.maps[-1], block, biased=False)
        found |= _named("e", 0, block)
        for stage, affine in zip(problem.stages, self.maps[:-1], strict=True):
            incoming = self._affine(affine, block, biased=False)
            least, gap = self.least[stage.units], (self.most - self.least)[stage.units]
            block = self._extended(self._times(incoming, least), "d", stage, gap, incoming.sizes(self.bits))
            found |= _named("w", stage.units.start, incoming) | _named("e", stage.units.start, block)
        errors = (abs(goal.rows) @ block.errors[:, None])[:, 0]
        return found | _named("o", 0, block._replace(matrix=goal.rows @ block.matrix, errors=errors))

    @cached_property
    def values(self) -> dict[str, tuple[Forms, int]]:
        """The form of each a and z. Those of units that are not ranged mean nothing, and are never asked for."""
        problem, bits = self.problem, self.bits
        low, high = self.low[problem.inputs], self.high[problem.inputs]
        constants = Forms(["1"], Integers.of([self.one]), ((low + high) >> 1)[:, None], Integers.zeros(len(low)))
        block = self._extended(constants, "x", None, (high - low) >> 1, Integers.of([self.one] * len(low)))
        found = _named("a", 0, block)
        for stage, affine in zip(problem.stages, self.maps[:-1], strict=True):
            z = self._affine(affine, block, biased=True)
            is_open = self.system.open[stage.units] & stage.ranged
            slope, offset, doubt = self._lines(stage)
            block = self._times(z, slope * (stage.ranged & ~is_open))
            matrix = block.matrix.replaced(np.s_[:, 0], block.matrix[:, 0] + offset)
            block = block._replace(matrix=matrix, errors=block.errors + doubt)
            block = self._extended(block, "a", stage, Integers.of(is_open) << bits, abs(self.high[stage.units]))
            found |= _named("z", stage.units.start, z) | _named("a", stage.units.start, block)
        return found

    def _lines(self, stage: Stage) -> tuple[Integers, Integers, Integers]:
        """(slope, offset, doubt) with |a - slope * z - offset| <= doubt, for each ranged unit but the open ReLUs."""
        slope = (self.least[stage.units] + self.most[stage.units]) >> 1
        offset = doubt = Integers.zeros(len(slope))
        for activation, units in stage.smooth.items():
            hull = smooth_hull(activation, self.low[stage.units][units], self.high[stage.units][units], self.bits)
            gaps = hull.a - ((slope[units] * hull.z) >> self.bits)
            offset = offset.replaced(units, gaps[0])
            doubt = doubt.replaced(units, abs(gaps - gaps[0]).max(0) + hull.margin + 1)
        return slope, offset, doubt

    def _affine(self, affine: Rounded, block: Forms, biased: bool) -> Forms:
        fields.require(affine.weight.shape[0] * len(block.variables) <= MAX_ENTRIES, "the leaf has too many variables")
        exact = affine.weight.forward(block.matrix.T).T
        carried = affine.weight.absolute.forward(block.errors[None])[0].ceil(self.bits)
        noise = (block.sizes(self.bits)[None].sum(1).ceil(self.bits) + 1) * affine.inexact
        result = self._rounded(block, exact, carried + noise)
        if biased:
            return result._replace(matrix=result.matrix.replaced(np.s_[:, 0], result.matrix[:, 0] + affine.bias))
        return result

    def _times(self, block: Forms, slopes: Integers) -> Forms:
        return self._rounded(block, block.matrix * slopes[:, None], (block.errors * abs(slopes)).ceil(self.bits))

    def _rounded(self, block: Forms, exact: Integers, errors: Integers) -> Forms:
        lost = block.limits[None].sum(1).ceil(self.bits) * exact.inexact(self.bits).any(1)
        return block._replace(matrix=(exact >> self.bits).measure(), errors=(errors + lost).measure())

    def _extended(self, block: Forms, kind: str, stage: Stage | None, weights: Integers, limits: Integers) -> Forms:
        """Add weights[k] times a new variable to each row k whose weight is not 0."""
        rows, first = np.flatnonzero(weights.data), stage.units.start if stage else 0
        columns = Integers.zeros(len(weights), len(rows)).replaced((rows, np.arange(len(rows))), weights[rows])
        variables = [*block.variables, *(f"{kind}{first + k}" for k in rows)]
        return Forms(
            variables,
            Integers.join([block.limits, limits[rows]]),
            Integers.join([block.matrix, columns], 1),
            block.errors,
        )

    def limit(self, atom: str) -> int | None:
        """A bound on the magnitude of a variable, or None if the atom is no variable."""
        kind, j = self.parse(atom)
        if kind in "1sxy" or (kind == "t" and j not in self.system.goal.fixed):
            return self.one
        if kind == "a" and self.system.open[j]:
            return abs(self.high.item(j))
        return self._tangent_limits[atom] if kind == "d" else None

    @cached_property
    def _tangent_limits(self) -> dict[str, int]:
        last = self.tangents["o0"][0]
        return dict(zip(last.variables, last.limits.tolist(), strict=True))

    def form(self, atom: str) -> tuple[Forms, int]:
        """The block and row of an atom that is no variable."""
        return (self.values if atom[0] in "az" else self.tangents)[atom]

    def parse(self, atom: str) -> tuple[str, int]:
        if atom == "1":
            return atom, 0
        j = fields.index(atom[1:], "the number of an atom", 1 << 31)
        fields.require(self.system.exists(atom[0], j), f"there is no atom {atom!r} here")
        return atom[0], j


def _named(kind: str, first: int, block: Forms) -> dict[str, tuple[Forms, int]]:
    return {f"{kind}{first + k}": (block, k) for k in range(len(block.matrix))}
