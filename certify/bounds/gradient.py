"""The kernel's gradient and coupled leaves as solvers: CROWN on the backward pass, the cheap bound of a large network.

The gradient leaf's own lines are chords, which no tuning can improve (proofs/gradient.md). What is left to choose is
which units to list, and the lines that bound the pre-activations, which α-CROWN tunes above the leaf.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from certify.bounds.solver import Branching, SolverError, Subproof, by_rows
from certify.model.network import FloatNetwork
from certify.model.scaling import FAST_BITS
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.kernel import Index
from checker.kernel.problem import Problem
from checker.kernel.rules import coupled
from checker.kernel.rules.case import Case
from checker.kernel.rules.gradient import GradientLeaf, affordable

MAX_SIGNS = 64  # choices of the outputs' signs under the 1 norm, of which each needs a leaf
ALWAYS_SECONDS = 0.05  # a first proof may take this long, however little is left


@dataclass(frozen=True)
class Gradient:
    """Its one proof lists as many unstable units as the time allows."""

    name = "gradient"

    def cost(self, problem: Problem, case: Case) -> Cost:
        """Of the proof that lists every unstable unit, or as many as the kernel allows."""
        count = len(_rows(problem, case).cases)
        seconds, _, megabytes = _leaf_cost(problem, _listed(problem, case, np.inf))
        return Cost(count * seconds, count * seconds, megabytes)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        """It takes as long to check as to find, so it gets half of the time."""
        if not applies(problem, case):
            raise SolverError(
                f"CROWN on the gradient bounds one output, the inf norm of several, or the 1 norm of up to "
                f"{MAX_SIGNS.bit_length()}; choose --output or --output-norm inf"
            )
        rows, proofs = _rows(problem, case), []
        units = _listed(problem, case, max(budget.left() / 2, ALWAYS_SECONDS) / len(rows.cases))
        for row in rows.cases:
            started, listed = clock.now(), units[:0] if budget.interrupt.is_set() else units
            bound = GradientLeaf(listed).bound(problem, row, None)
            proofs.append(Subproof(bound, [{"rule": "gradient", "units": listed.tolist()}], clock.now() - started))
        yield rows.joined(proofs)


@dataclass(frozen=True)
class Coupled:
    """For a case that `couples`. The leaf leaves nothing to choose."""

    name = "coupled"

    def cost(self, problem: Problem, case: Case) -> Cost:
        each = 4e-10 * coupled.work(problem, case.region) * max(1, (problem.bits / FAST_BITS) ** 2)
        seconds = len(_rows(problem, case).cases) * (each + 2e-3 * len(problem.stages) ** 2)
        return Cost(seconds, seconds, 200)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        rows, proofs = _rows(problem, case), []
        for row in rows.cases:
            if budget.interrupt.is_set():
                return
            started, bound = clock.now(), coupled.CoupledLeaf().bound(problem, row, None)
            proofs.append(Subproof(bound, [{"rule": "coupled"}], clock.now() - started))
        yield rows.joined(proofs)


def couples(problem: Problem, case: Case) -> bool:
    """Whether the coupled leaf is allowed, and has a smooth unit to gain from."""
    fitting = problem.network.smooth and problem.has_bounds.all() and coupled.affordable(problem, case.region)
    return bool(fitting) and applies(problem, case)


def applies(problem: Problem, case: Case) -> bool:
    """Whether the goal has one row, or falls into few enough goals that have."""
    return len(_rows(problem, case).cases[0].goal.rows) == 1


def _rows(problem: Problem, case: Case) -> Branching:
    return by_rows(problem, case, signs=MAX_SIGNS)


def _listed(problem: Problem, case: Case, seconds: float) -> Index:
    """The unstable units that fit the time. The last come first, since an interval grows with each layer it crosses."""
    unstable = np.flatnonzero(case.region.unstable[0])

    def fits(first: int) -> bool:
        return affordable(problem, len(unstable) - first) and _leaf_cost(problem, unstable[first:]).seconds <= seconds

    return unstable[bisect_left(range(len(unstable)), True, key=fits) :]


def _leaf_cost(problem: Problem, units: Index) -> Cost:
    """A listed unit takes one pass back to the directions. It, and each direction, take two through the tables."""
    network, listed, columns = FloatNetwork.of(problem), len(units), len(units) + problem.dimension
    height, width, entries = network.sizes.T
    passes = 10 + listed - np.searchsorted(units, [layer.units.stop for layer in network.layers])
    seconds = passes @ (3e-10 * entries + 2e-8 * (height + width)) + 4e-8 * listed * problem.dimension
    seconds += listed * columns * (4e-8 + 4e-11 * listed)
    factor = max(1, 0.7 * (problem.bits / FAST_BITS) ** 2)  # wider numbers are multiplied limb by limb
    seconds = factor * float(seconds) + 2e-3 * len(network.layers)
    return Cost(seconds, seconds, (100 + 2e-5 * listed * columns) * max(1, problem.bits / FAST_BITS))
