"""Branch and bound on the inputs of a smooth network, with the second-order leaf."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import numpy as np

from certify.bounds.branch_and_bound.cells import CellExpander, CellFrontier
from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.branch_and_bound.frontier import Frontier
from certify.bounds.solver import Branching, by_rows
from certify.model.scaling import FINE_BITS, rescaled, with_arithmetic
from certify.search.auto.precision import ROOMY_BITS, too_thin
from certify.search.auto.splitting import MAX_SIGNS, Splitting
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.errors import InputError, Undefined
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.second_order.cells import axes

FEW_AXES, MAX_ROOTS = 24, 64
FEWEST_CELLS, MANY_CELLS = 200, 2000  # that fit the time
TUNED_AT, SAMPLE = 400, 24  # the leaf's choices are settled on so many of the loosest cells, in a tree of so many nodes
MORE_BITS = 12
WARM_UP = 1 / 3  # of the time left: once the tree has had so much, only its measured speed counts
BEHIND = 1.5  # the factor by which a search that is not promising may trail


def affordable(problem: Problem, seconds: float) -> float:
    """How many cells fit the time. A ReLU network gets none: a line follows its slopes no better than a constant."""
    fitting = any(stage.smooth for stage in problem.stages) and problem.has_bounds.all() and problem.dimension
    if not fitting or not len(axes(problem)):
        return 0
    return min(seconds, 300) / Choices.plain(problem).seconds(problem, problem.stages[-1].width)


def promising(problem: Problem, cells: float) -> bool:
    """Whether halving can narrow the inputs much. If not, a few cells may still beat the other searches."""
    return cells >= MANY_CELLS and len(axes(problem)) <= FEW_AXES


class Halving(Splitting):
    """It starts again with other choices once it knows its loose cells, and with more bits if rounding holds it up."""

    method, priced_in_bulk = "cells", False  # a cell that comes twice finds its enclosures in the tables

    def __init__(self, incumbent: Incumbent, start: Start, cells: float) -> None:
        if not too_thin(roomy := with_arithmetic(start.problem, bits=ROOMY_BITS)):
            with suppress(InputError):  # with so few bits, a unit's bounds may reach a singularity
                start = Start.of(roomy)
        self.choices, self._tuned = Choices.plain(start.problem), False
        self._promising, self._sample = promising(start.problem, cells), int(np.clip(cells / 500, 1, SAMPLE))
        self._tuned_at = min(TUNED_AT, cells / 100)
        super().__init__(incumbent, start)

    def roots(self, start: Start) -> Branching:
        return by_rows(start.problem, start.case, MAX_ROOTS, MAX_SIGNS)

    def parts(self, start: Start, roots: list[Case]) -> tuple[CellExpander, Frontier]:
        self.cells = CellExpander(start.problem, [case.goal for case in roots], start.case.region, self.choices)
        return self.cells, CellFrontier(start.problem, roots, self.choices)

    def can_grow(self) -> bool:
        return self._tuned or len(self.frontier.reach) < self._tuned_at

    def price(self) -> float:
        """The first cells fill the activations' tables, and on a wide box cost fifty times as much as later ones.

        So the measured price only gradually takes the place of the estimated one.
        """
        measured, problem = super().price(), self.start.problem
        estimated = 2 * self.choices.seconds(problem, len(self.cells.goals[0].rows)) * self.incumbent.slowdown
        trust = min(1.0, self._searched / max(WARM_UP * min(self.horizon(), 300), 1e-6))
        return min(measured, measured**trust * estimated ** (1 - trust))

    def sets_the_pace(self) -> bool:
        """Once it leads: its bound falls steadily with the cells' width."""
        return self.can_forecast() and self.incumbent.best.method == self.method

    def advance(self, seconds: float) -> float:
        best = self.history[-1][1] if self.history else math.inf
        try:
            if not self.can_grow():
                self._tune()
            elif self._tuned and self.frontier.reach:
                self._raise_bits()
            best = min(best, super().advance(seconds))
        except Undefined:  # a unit's bounds come too close to a pole for its lines
            self.done = True
        if not self._promising and best > BEHIND * rescaled(self.start.problem, self.incumbent.upper):
            self.done = True
        return best

    def second_order(self, root: int) -> bool:
        """Whether the second-order leaf bounds the cells below this root."""
        return True

    def loosest(self, wanted: Callable[[int], bool]) -> tuple[int, Array]:
        """One of the wanted roots, and some of its loosest cells. There may be none."""
        frontier = self.frontier
        nodes = [*islice((k for _, k, *_ in frontier.heap if wanted(frontier.root[k])), self._sample)]
        root = frontier.root[nodes[0]] if nodes else 0
        return root, np.array([frontier.regions[k] for k in nodes if frontier.root[k] == root])

    def _tune(self) -> None:
        start, (root, packed), lower = self.start, self.loosest(self.second_order), self._target()
        budget = self.incumbent.budget().within(self.horizon() / 5)

        def slack(choices: Choices) -> float:
            if budget.expired():
                return math.inf
            expander = CellExpander(self.cells.problem, self.cells.goals, self.cells.whole, choices)
            return max(1.0, float(np.mean(np.array(expander.bounds(root, packed), float))) - lower)

        before, self._tuned = self.choices, True
        if len(packed):
            self.choices = before.improved(start.problem, len(self.cells.goals[root].rows), slack)
        if self.choices is not before:
            self._replant(start)

    def _raise_bits(self) -> None:
        """If rounding alone makes a third of the gap that is left, and there is time to grow the tree again."""
        problem, gap = self.start.problem, self.frontier.upper - self._target()
        root, packed = self.loosest(self.second_order)
        possible = problem.bits < FINE_BITS and self.horizon() > 3 * self.spent and len(packed)
        if possible and 3 * self.cells.rounding(root, packed) > gap:
            self._replant(Start.of(with_arithmetic(problem, bits=min(problem.bits + MORE_BITS, FINE_BITS))))
