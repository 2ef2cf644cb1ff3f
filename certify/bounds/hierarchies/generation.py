"""LipOpt's linear program, on HiGHS, with products added in rounds as the moments violate them.

It ends when the level is within CONVERGED of a lower bound on the whole program's optimum. A large program is
very degenerate: its level settles long before its moments do. So it also ends when rounds stop gaining.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from certify.runtime.budget import Budget
from certify.runtime.highs import solve_lp
from checker.kernel import Array, Index

CONVERGED = 1e-4
LARGE = 20_000  # rows, from which on the first-order method is used
PATIENCE = 4


class Generation:
    """`table` gives each set's monomials by subset, and monomial 0 is the constant. The `fixed` rows are always in.

    A pair is a set and two patterns of signs. These are the same unless the set is `paired`.
    """

    def __init__(self, table: Index, paired: Any, objective: Array, fixed: Any) -> None:
        self.table, self.paired, self.objective, self.fixed = table, paired, objective, fixed
        self.hadamard = linalg.hadamard(table.shape[1], float)

    def run(self, budget: Budget) -> tuple[Index, Array] | None:
        """The pairs, and the multipliers of the fixed rows and then of these. None if no round ended in time."""
        objective, random = self.objective, np.random.default_rng(0)
        whole, width = np.flatnonzero(~self.paired), len(self.hadamard)
        patterns = np.tile(np.arange(width), len(whole))
        pairs = np.c_[np.repeat(whole, width), patterns, patterns]
        candidates, values = self._least(np.r_[1.0, np.sign(objective[1:])])
        room = max(2000, 2 * int(np.count_nonzero(objective)))
        best, level, lower, idle = None, math.inf, -math.inf, 0
        while not budget.expired() and idle < PATIENCE:
            violated = np.flatnonzero(values < -1e-7)
            chosen = violated[np.argsort(values[violated] * random.uniform(0.2, 1, len(violated)))[:room]]
            before, pairs = len(pairs), np.unique(np.r_[pairs, candidates[chosen]], axis=0)
            rows = sparse.vstack([self.fixed, self._rows(pairs)], format="csr")
            if best and len(pairs) == before:
                break
            try:
                solution = _maximise(objective, rows, budget.left())
            except ArithmeticError:
                if best is None:
                    raise
                break  # the last round stands
            if solution is None:
                break
            moments, weights = solution
            left = objective + rows.T @ weights
            found = left[0] + abs(left[1:]).sum()
            if found < level - CONVERGED / 4 * abs(found):  # each round makes the certificate longer
                best, level, idle = (pairs, weights), found, 0
            elif len(weights) >= LARGE:
                idle += 1
            # Every product is 1 at the moments 0, so moving towards these gives a lower bound on the optimum.
            candidates, values = self._least(moments)
            lower = max(lower, objective[0] + objective[1:] @ moments[1:] / (1 - values.min(initial=0.0) / 2))
            if level - lower <= CONVERGED * abs(level):
                break
        return best

    def _least(self, moments: Array) -> tuple[Index, Array]:
        """The most violated pair of each paired set, and its value."""
        sets = np.flatnonzero(self.paired)
        values = moments[self.table[sets]] @ self.hadamard
        sides = [np.flatnonzero(self.hadamard[-1] == sign) for sign in (1, -1)]
        patterns = np.stack([side[values[:, side].argmin(1)] for side in sides], 1)
        return np.c_[sets, patterns], np.take_along_axis(values, patterns, 1).sum(1)

    def _rows(self, pairs: Index) -> Any:
        values = self.hadamard[pairs[:, 1]] + self.hadamard[pairs[:, 2]]
        row, subset = np.nonzero(values)
        places = row, self.table[pairs[row, 0], subset]
        return sparse.csr_array((values[row, subset], places), (len(values), len(self.objective)))


def _maximise(objective: Array, rows: Any, seconds: float) -> tuple[Array, Array] | None:
    """The best moments in [-1, 1] with rows @ moments >= 0, and the rows' multipliers. None if time runs out."""
    moments = np.r_[1.0, np.sign(objective[1:])]
    if not rows.shape[0]:
        return moments, np.zeros(0)
    used = np.setdiff1d(rows.indices, [0])
    ones, at_least = np.ones(len(used)), -rows[:, [0]].toarray()[:, 0]
    method = {"solver": "pdlp", "kkt_tolerance": 2e-5} if rows.shape[0] >= LARGE else {"solver": "ipm"}
    optimum = solve_lp(-objective[used], rows[:, used], at_least, -ones, ones, seconds, run_crossover="off", **method)
    if optimum is None:
        return None
    moments[used] = optimum.x
    return moments, np.maximum(optimum.multipliers, 0.0)
