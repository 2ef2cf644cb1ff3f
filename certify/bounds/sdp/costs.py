"""What a relaxation will cost, from counts alone: nothing large is built to find out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.bounds.solver import Cost
from checker.kernel.problem import Problem
from checker.kernel.rules.branching import Case

FLOPS = 4e10
ITERATIONS = 20


class Size(NamedTuple):
    """The order of Q, the rows of the Schur matrix, the cliques, and the entries of all atoms' forms."""

    order: int
    rows: int
    cliques: int = 0
    entries: int = 0

    def iteration_seconds(self) -> float:
        dense = (9 * self.order**3 + self.rows**3 / 3) / FLOPS + 6e-8 * self.order**2 + 2e-8 * self.rows**2
        return 4e-4 + dense + (2e-3 + 1e-4 * self.cliques if self.cliques else 0.0)

    def interior_seconds(self) -> float:
        return ITERATIONS * self.iteration_seconds()

    def round_seconds(self) -> float:
        """One round of cuts on the first-order method."""
        return 0.015 + 2e-4 * self.order + 2e-7 * self.order**2

    def rounding_seconds(self) -> float:
        return 1e-3 + 4e-5 * self.rows + 6e-4 * self.cliques + 5 * self.order**3 / FLOPS + 1e-7 * self.order**2

    def check_seconds(self) -> float:
        exact = 3e-7 * self.entries + 6e-7 * self.order**2 + 2e-10 * self.order**3
        return 3e-3 + 6e-5 * self.rows + 6e-4 * self.cliques + exact

    def cost(self, backend: str = "native") -> Cost:
        seconds = self.interior_seconds()
        solver = 8 * (20 * self.order**2 + 2.2 * self.rows**2)
        triangle = self.order**2 / 2
        if backend != "native":  # cvxpy holds each constraint's matrix, and Clarabel the Hessian of the whole cone
            seconds = 1 + ITERATIONS * triangle**3 / 1e10 if backend == "clarabel" else 1 + 500 * seconds
            solver += 2e8 + 200 * min(self.rows * self.order**2, 20 * self.entries * self.order)
            solver += 60 * triangle**2 if backend == "clarabel" else 0
        memory = 100 * self.entries + max(solver, 200 * self.order**2) + 5e4 * self.cliques + 3e3 * self.rows
        setup = 3e-3 + 3e-7 * self.entries + 3e-5 * self.rows
        return Cost(setup + seconds + self.rounding_seconds(), self.check_seconds(), memory / 2**20)


def size_of(problem: Problem, case: Case, family: str) -> Size:
    """For a family of `Families`. It is an upper estimate: variables with no effect are counted too."""
    goal, region = case
    uncertain = region.least.data[0] < region.most.data[0]
    layers = [stage.units for stage in problem.stages if uncertain[stage.units].any()]
    single = len(goal.rows) == 1
    is_gated = uncertain & (np.arange(problem.size) < (layers[-1].start if single and layers else problem.size))
    units, gated = int(uncertain.sum()), int(is_gated.sum())
    signs = len(goal.rows) * (not single and problem.question.output_norm == "1")
    directions = problem.dimension - len(goal.fixed)
    order = 1 + directions + units + signs
    rows = order - (directions - 1 if problem.question.norm != "inf" and directions else 0)
    entries = (problem.size + problem.dimension) * (1 + directions) + sum(
        (stage.units.stop - stage.units.start) * int(uncertain[: stage.units.stop].sum()) for stage in problem.stages
    )
    known = uncertain & problem.relu & problem.ranged
    valued, inner, inputs = int(known.sum()), int((known & is_gated).sum()), int(problem.bounded.sum())
    if family == "sector" or not (single or goal.fixed):
        return Size(order, rows, 0, entries)
    if not valued:
        extra = gated * (family == "products")
        return Size(order + extra, rows + 3 * extra, 0, entries)
    order, rows = order + inputs + gated + inner, rows + inputs + 3 * gated + 7 * inner + valued
    if family == "hr2":
        return Size(order, rows + 5 * inputs + 4 * valued, inputs + valued, 2 * entries)
    return Size(order, rows + (3 * valued - inner) * (family == "products"), 0, 2 * entries)
