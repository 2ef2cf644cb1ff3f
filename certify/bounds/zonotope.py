"""The kernel's zonotope (`linear`) and interval leaves, as solvers: they need no search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from certify.bounds.solver import Subproof
from certify.model.network import FloatNetwork
from certify.model.scaling import FAST_BITS
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost, zonotope_cost
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Case


@dataclass(frozen=True)
class Enclosure:
    name: str  # "linear" or "interval"

    def cost(self, problem: Problem, case: Case) -> Cost:
        network = FloatNetwork.of(problem)
        generators = network.counts(case.region.unstable[0]) * (self.name == "linear")
        rows = len(case.goal.rows) * (2 + np.cumsum(generators[::-1])[::-1])
        if self.name == "interval":  # its cost grows about with the square of the numbers' length
            return Cost(
                *(part * max(1, problem.bits / FAST_BITS) ** 2 for part in zonotope_cost(network.sizes, rows, False))
            )
        return zonotope_cost(network.sizes, rows, problem.bits > FAST_BITS)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        started = clock.now()
        enclosed = zonotope.gradients(problem, *case, symbols=self.name == "linear")
        bound = Fraction(zonotope.bounds(problem, *case, enclosed).item(0), problem.one)
        yield Subproof(bound, [{"rule": self.name}], clock.now() - started)
