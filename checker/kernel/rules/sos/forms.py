"""Each atom as an affine form in a few independent variables, rounded, with a bound on the error.

The variables are 1, the free t_i, each d_j and s_j, the y_k, the x_i, and a_j for each unstable ReLU.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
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
        self.lower, self.upper, self.slope_lower, self.slope_upper = (
            part[0] << (bits - self.problem.bits) for part in system.region
        )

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
            slope, gap = self.slope_lower[stage.units], (self.slope_upper - self.slope_lower)[stage.units]
            block = self._extended(self._times(incoming, slope), "d", stage, gap, incoming.sizes(self.bits))
            found |= _named("w", stage.units.start, incoming) | _named("e", stage.units.start, block)
        errors = (abs(goal.rows) @ block.errors[:, None])[:, 0]
        return found | _named("o", 0, block._replace(matrix=goal.rows @ block.matrix, errors=errors))

    @cached_property
    def values(self) -> dict[str, tuple[Forms, int]]:
        """The form of each a and z. Those of units without bounds mean nothing, and are never asked for."""
        problem, bits = self.problem, self.bits
        lower, upper = self.lower[problem.inputs], self.upper[problem.inputs]
        constants = Forms(["1"], Integers.of([self.one]), ((lower + upper) >> 1)[:, None], Integers.zeros(len(lower)))
        block = self._extended(constants, "x", None, (upper - lower) >> 1, Integers.of([self.one] * len(lower)))
        found = _named("a", 0, block)
        for stage, affine in zip(problem.stages, self.maps[:-1], strict=True):
            z = self._affine(affine, block, biased=True)
            unstable = self.system.unstable_relu[stage.units] & stage.has_bounds
            slope, offset, doubt = self._lines(stage)
            block = self._times(z, slope * (stage.has_bounds & ~unstable))
            matrix = block.matrix.replaced(np.s_[:, 0], block.matrix[:, 0] + offset)
            block = block._replace(matrix=matrix, errors=block.errors + doubt)
            block = self._extended(block, "a", stage, Integers.of(unstable) << bits, abs(self.upper[stage.units]))
            found |= _named("z", stage.units.start, z) | _named("a", stage.units.start, block)
        return found

    def _lines(self, stage: Stage) -> tuple[Integers, Integers, Integers]:
        """(slope, offset, doubt) with |a - slope * z - offset| <= doubt, for bounded units but unstable ReLUs."""
        slope = (self.slope_lower[stage.units] + self.slope_upper[stage.units]) >> 1
        offset = doubt = Integers.zeros(len(slope))
        for activation, units in stage.smooth.items():
            ends = self.lower[stage.units][units], self.upper[stage.units][units]
            hull = self.problem.relax(activation, *ends, self.bits).hull
            gaps = hull.a - ((slope[units] * hull.z) >> self.bits)
            offset = offset.replaced(units, gaps[0])
            # The hull's margin, and 1 for the rounding of slope * z in `gaps`.
            doubt = doubt.replaced(units, abs(gaps - gaps[0]).max(0) + hull.margin + 1)
        return slope, offset, doubt

    def _affine(self, affine: Rounded, block: Forms, biased: bool) -> Forms:
        fields.require(affine.weight.shape[0] * len(block.variables) <= MAX_ENTRIES, "the leaf has too many variables")
        exact = affine.weight.forward(block.matrix.T).T
        # The errors of the incoming atoms, through the weights.
        carried = affine.weight.absolute.forward(block.errors[None])[0].ceil(self.bits)
        # In an inexact row, each weight is off by at most 2^-bits times its atom's size, and the bias by 1.
        noise = (block.sizes(self.bits)[None].sum(1).ceil(self.bits) + 1) * affine.inexact
        result = self._rounded(block, exact, carried + noise)
        if biased:
            return result._replace(matrix=result.matrix.replaced(np.s_[:, 0], result.matrix[:, 0] + affine.bias))
        return result

    def _times(self, block: Forms, slopes: Integers) -> Forms:
        return self._rounded(block, block.matrix * slopes[:, None], (block.errors * abs(slopes)).ceil(self.bits))

    def _rounded(self, block: Forms, exact: Integers, errors: Integers) -> Forms:
        # Rounding moves each coefficient by less than 2^-bits, and it multiplies a variable within its limit.
        lost = block.limits[None].sum(1).ceil(self.bits) * exact.inexact(self.bits).any(1)
        return block._replace(matrix=(exact >> self.bits).measure(), errors=(errors + lost).measure())

    def _extended(self, block: Forms, kind: str, stage: Stage | None, weights: Integers, limits: Integers) -> Forms:
        """Add weights[k] times a new variable to each row k whose weight is not 0."""
        rows, first = np.flatnonzero(weights.nonzero), stage.units.start if stage else 0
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
        if kind == "a" and self.system.unstable_relu[j]:
            return abs(self.upper.item(j))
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
