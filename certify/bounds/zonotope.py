"""The kernel's linear and interval leaves, as solvers: they need no search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from certify.bounds.solver import Cost, Proof
from certify.model.scaling import FAST_BITS
from certify.runtime import clock
from certify.runtime.budget import Budget
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope as linear
from checker.kernel.rules.branching import Case


def product_seconds(problem: Problem, bits: int) -> np.ndarray:
    """Per stage, roughly what one row costs to carry through its weights."""
    big = bits > FAST_BITS
    times = []
    for stage in problem.stages:
        (height, width), entries = stage.layer.weight.shape, len(stage.layer.weight.rows)
        thin = height * width > max(1 << 14, 16 * entries)
        products = entries * (9e-8 if big else 6e-9) if thin else height * width * (3e-9 if big else 3e-10)
        times.append(products + (height + width) * (6e-7 if big else 2e-8))
    return np.array(times)


@dataclass(frozen=True)
class Enclosure:
    name: str  # "linear" or "interval"

    def cost(self, problem: Problem, case: Case) -> Cost:
        uncertain = case.region.least.data[0] < case.region.most.data[0]
        born = np.array([uncertain[stage.units].sum() for stage in problem.stages]) * (self.name == "linear")
        rows = len(case.goal.rows) * (2 + np.cumsum(born[::-1])[::-1])
        seconds = float(rows @ product_seconds(problem, problem.bits))
        widest = max(max(stage.layer.weight.shape) for stage in problem.stages)
        return Cost(seconds, seconds, float(rows[0] * widest) * (300e-6 if problem.bits > FAST_BITS else 60e-6))

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Proof]:
        started = clock.now()
        enclosed = linear.gradients(problem, *case, symbols=self.name == "linear")
        bound = Fraction(linear.bounds(problem, *case, enclosed).item(0), problem.one)
        yield Proof(bound, [{"rule": self.name}], clock.now() - started)
