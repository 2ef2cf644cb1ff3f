"""The kernel's forward leaf, as a solver: it needs no search, and takes any number of outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from certify.bounds.solver import Subproof
from certify.model.network import FloatNetwork
from certify.model.scaling import FAST_BITS
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.forward import MAX_WORK, Forward, work_apart

MAX_PRODUCTS = 1 << 31  # up to which the directions are kept apart


@dataclass(frozen=True)
class Tangents:
    name: str = "forward"

    def cost(self, problem: Problem, case: Case) -> Cost:
        rows, big = 2 + self.apart(problem) * problem.dimension, problem.bits > FAST_BITS
        seconds = rows * (4e-10 * FloatNetwork.of(problem).entries + 1e-7 * problem.size) * (1 + 3 * big)
        return Cost(seconds, seconds, 5e-5 * rows * problem.size)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        started, apart = clock.now(), self.apart(problem)
        bound = Forward(apart).bound(problem, case, None)
        yield Subproof(bound, [{"rule": self.name, "apart": apart}], clock.now() - started)

    @staticmethod
    def apart(problem: Problem) -> bool:
        """Whether the directions are so few that each can have a centre of its own."""
        few = work_apart(problem) <= MAX_WORK // 4
        return few and problem.dimension * FloatNetwork.of(problem).entries <= MAX_PRODUCTS
