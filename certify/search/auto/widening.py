"""Branch and bound for a smooth network on an unbounded domain: cells in a box, and cones beyond it."""

from __future__ import annotations

import math

import numpy as np

from certify.bounds.branch_and_bound.cells import CellExpander
from certify.bounds.branch_and_bound.cones import ConeExpander, ConeFrontier, Outside
from certify.bounds.branch_and_bound.frontier import Frontier
from certify.bounds.solver import Branching
from certify.model.network import FloatNetwork
from certify.search.auto import halving
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.kernel.problem import Problem
from checker.kernel.rules import cones
from checker.kernel.rules.case import Case

MAX_INPUTS = 12
FIRST, WIDER = 2, 2  # doublings: from the size that holds the first layer's bends to the first box, and on to the next
GAIN = 0.9  # a wider box must leave at most this part of the gap that the cones had left


def search(incumbent: Incumbent, problem: Problem) -> Strategy | None:
    """If the problem has cones, and enough cells fit the time."""
    unbounded = problem.network.has_biases and not problem.bounded.all()
    if not unbounded or problem.inputs.stop > MAX_INPUTS or cones.objection(problem):
        return None
    first = FloatNetwork(problem.network).layers[0]
    columns = np.where(first.column_sums > 0, first.column_sums, first.width)
    exponents = np.rint(np.log2((abs(first.bias) + 1).sum() / columns)) + FIRST
    sizes = exponents.clip(-cones.MAX_EXPONENT, cones.MAX_EXPONENT).astype(int).tolist()
    inner = cones.Box(problem, sizes).inner
    cells = halving.affordable(inner, incumbent.budget().left())
    return Widening(incumbent, problem, sizes, Start.of(inner), cells) if halving.promising(inner, cells) else None


class Widening(halving.Halving):
    """Its `start` is that of the box. It starts again with a wider one when halving no longer helps the cones."""

    method = "cones"

    def __init__(self, incumbent: Incumbent, problem: Problem, sizes: list[int], start: Start, cells: float) -> None:
        self.question, self.sizes = problem.question, sizes
        self._floor, self._idle = math.inf, 0  # the least that cones have promised, and the boxes since that one
        super().__init__(incumbent, start, cells)

    def _whole(self, start: Start) -> Problem:
        return Problem(start.problem.network, self.question, start.problem.arithmetic)

    def roots(self, start: Start) -> Branching:
        head, cases = super().roots(start)
        return Branching(head, [Case(each, region) for goal, region in cases for each in (goal, Outside(goal.rows))])

    def parts(self, start: Start, roots: list[Case]) -> tuple[CellExpander, Frontier]:
        goals = [case.goal for case in roots]
        self.cells = self.cones = ConeExpander(self._whole(start), self.sizes, goals, self.choices)
        return self.cells, ConeFrontier(start.problem, roots, self.choices, self.sizes)

    def second_order(self, root: int) -> bool:
        return not isinstance(self.cells.goals[root], Outside)

    def surveyed(self) -> int:
        """One inside the box: the cones change with the next box, and need fewer cells."""
        return super().surveyed() // 2 * 2

    def advance(self, seconds: float) -> float:
        root, packed = self.loosest(lambda root: not self.second_order(root))
        if len(packed):
            floor, target = self.cones.floor(root, packed), self._target()
            if 2 * (floor - target) > self.frontier.upper - target > 0:
                self._widen(floor)
        return self.history[-1][1] if self.done else super().advance(seconds)

    def stuck(self) -> None:
        self._widen(self.frontier.upper)

    def _widen(self, floor: int) -> None:
        """`floor` is what the cones can reach with this box. The search ends if two wider boxes have not lowered it."""
        one = self.start.problem.one
        least, target = floor / one, self._target() / one
        self._idle = 0 if least - target < GAIN * (self._floor - target) else self._idle + 1
        self._floor, self.sizes = min(self._floor, least), [size + WIDER for size in self.sizes]
        self.done = self._idle > 1 or max(self.sizes) > cones.MAX_EXPONENT
        if not self.done:
            self._replant(Start.of(cones.Box(self._whole(self.start), self.sizes).inner))
