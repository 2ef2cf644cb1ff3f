"""Cells: the boxes into which repeated halving divides a region's inputs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions

WHOLE = -1  # in a tree, a cell that is not halved


def axes(problem: Problem) -> Index:
    """The inputs along which cells are halved. Each other input is a point, but for rounding."""
    return np.flatnonzero(problem.ends[1] - problem.ends[0] > 1)


class Cells(NamedTuple):
    """A row per cell, and a column per axis. The other inputs keep the bounds of the region."""

    lower: Integers
    upper: Integers

    @staticmethod
    def of(problem: Problem, region: Regions) -> Cells:
        return Cells(*region.take(np.s_[:, axes(problem)])[:2])

    def take(self, rows: Any) -> Cells:
        return Cells(self.lower[rows], self.upper[rows])

    def halves(self, along: Index) -> Cells:
        """Halve cell k along the axis along[k]. The results 2k and 2k + 1 lie below and above the cut."""
        rows = np.arange(len(along))
        cut, (lower, upper) = (self.lower[rows, along] + self.upper[rows, along]) >> 1, self.take(np.repeat(rows, 2))
        return Cells(lower.replaced((2 * rows + 1, along), cut), upper.replaced((2 * rows, along), cut))

    def divided(self, levels: list[Index]) -> Cells:
        """The leaves of trees whose roots are these cells."""
        cells, leaves = self, []
        for along in levels:
            leaves.append(cells.take(along == WHOLE))
            cells = cells.take(along != WHOLE).halves(along[along != WHOLE])
        return Cells(*map(Integers.join, zip(*leaves, strict=True)))


def levels_of(tree: Index, roots: int = 1) -> list[Index]:
    """Cut a tree that is listed level by level into its levels. Each halved cell has two entries in the next."""
    levels, count = [], roots
    while count:
        fields.require(count <= len(tree), "the tree lacks a cell")
        levels.append(tree[:count])
        tree, count = tree[count:], 2 * int((levels[-1] != WHOLE).sum())
    fields.require(not len(tree), "the tree goes on after its last cell")
    return levels
