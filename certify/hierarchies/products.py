"""LipOpt (Latorre, Rolland and Cevher): level - objective as a non-negative combination of products of constraints.

A product takes K variables from one clique, each as 1 + v or 1 - v. A clique holds a unit and all that reaches it.
The best combination is a linear program, whose dual gives each monomial a moment and keeps each product's
non-negative. Two things make it small. If the top monomial of K variables is not in the objective, then only their
own products can cancel it, so these come in pairs, and it needs no moment. And pairs enter only once the moments
violate them. Any multipliers prove a bound, since a leftover term c·m is paid for by |c| - c·m, a sum of products.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from functools import cache
from itertools import chain, combinations, product
from typing import Any

import numpy as np
from flint import fmpq
from scipy import linalg, sparse

from certify.budget import Budget
from certify.hierarchies.rewriting import TooLarge
from certify.hierarchies.squares import Found, magnitude
from certify.hierarchies.tasks import Task
from certify.solver import Cost
from checker.kernel import cuts
from checker.kernel.integers import Array, Index
from checker.kernel.polynomials import Polynomial, add
from checker.rounding.frames import coefficients
from checker.rounding.projection import dyadic

MAX_PRODUCTS = 1 << 24
CONVERGED = 2e-4
DEBUG = False
P = dict(solver="ipm", add=2.0, tol=1e-6)


class Products:
    def __init__(self, task: Task, order: int) -> None:
        self.task = task
        squared = {v for g in (task.objective, *task.inequalities.values()) for m in g for v in m if m.count(v) > 1}
        self.number = {v: k for k, v in enumerate(task.variables, 1)}
        pools = [
            [self.number[v] for v in clique for _ in range(order if v in squared else 1)]
            for clique in _cliques(task, order)
        ]
        self.pools, self.order = pools, min(order, *map(len, pools))
        counts = [math.comb(len(pool), self.order) for pool in pools]
        listable = sum(counts) <= MAX_PRODUCTS and max(counts) << self.order <= MAX_PRODUCTS
        if not listable or (len(self.number) + 1) ** self.order >= 1 << 63:
            raise TooLarge(f"{max(counts) << self.order:,} products in the largest of {len(pools):,} cliques")
        self.sets = self._sets()
        if len(self.sets) << self.order > MAX_PRODUCTS:
            raise TooLarge(self.size())

    def _sets(self) -> Index:
        """The variables of the products, in rows."""

        @cache
        def subsets(count: int) -> Index:
            return np.fromiter(chain.from_iterable(combinations(range(count), self.order)), np.intp).reshape(
                -1, self.order
            )

        keys = np.unique(np.concatenate([self._keys(np.array(pool)[subsets(len(pool))]) for pool in self.pools]))
        return np.stack(np.unravel_index(keys, (len(self.number) + 1,) * self.order), 1)

    def size(self) -> str:
        return f"{len(self.sets) << self.order:,} products"

    def cost(self) -> Cost:
        products, terms = len(self.sets) << self.order, len(self.task.objective)
        used = min(products, 12 * terms)
        check = 0.005 + 1e-5 * (used << self.order)
        return Cost(0.02 + 2e-6 * products + 2 * check + 3e-7 * terms**2, check, 50 + 1e-4 * products + 5e-3 * used)

    def _keys(self, rows: Index) -> Index:
        """A number for each monomial, given by its variables' numbers and padded with zeros."""
        return np.sort(rows, 1) @ (len(self.number) + 1) ** np.arange(self.order)[::-1]

    def _encoded(self, polynomial: Polynomial) -> Index:
        return self._keys(np.array([[0] * (self.order - len(m)) + [self.number[v] for v in m] for m in polynomial]))

    def solve(self, budget: Budget) -> Found | None:
        task, sets, width = self.task, self.sets, 1 << self.order
        masks = (np.arange(width)[:, None] >> np.arange(self.order)) & 1
        keys = np.stack([self._keys(sets * mask) for mask in masks], 1)
        names = self._ball_products()
        given = [task.objective, *map(task.polynomial, names)]
        codes = [self._encoded(polynomial) for polynomial in given]
        monomials = np.union1d(keys, np.concatenate(codes))
        table, places = np.searchsorted(monomials, keys), np.searchsorted(monomials, np.concatenate(codes))
        unit = magnitude(task.objective) / 2 ** (len(task.objective).bit_length() - 1)
        given[0] = {m: c / unit for m, c in task.objective.items()}
        values, ends = np.concatenate(list(map(coefficients, given))), np.cumsum([0, *map(len, given)])
        rows = sparse.csr_array((values, places, ends), (len(given), len(monomials)))
        search = _Search(table, ~np.isin(table[:, -1], places), rows[[0]].toarray()[0], rows[1:])
        if not search.run(budget, self.cost().check_seconds * 2):
            return None

        pairs, weights = search.best
        multipliers = defaultdict[str, fmpq](fmpq)
        rounded = [dyadic(weight, 30, 1.0) * unit for weight in weights.tolist()]
        for name, weight in zip(names, rounded, strict=False):
            multipliers[name] += weight
        for (k, *patterns), weight in zip(pairs.tolist(), rounded[len(names) :], strict=True):
            for pattern in patterns if weight else ():
                multipliers[_name([task.variables[v - 1] for v in sets[k]], masks[pattern])] += weight
        return Found(*task.lifted({"multipliers": _completed(task, multipliers)}))

    def _ball_products(self) -> list[str]:
        if "ball" not in self.task.inequalities:
            return []
        variables, length = self.task.variables, self.order - 2
        chosen = dict.fromkeys(c for pool in self.pools for c in combinations(pool, length))
        signs = list(product((0, 1), repeat=length))
        return [
            " * ".join(["ball", *[_name([variables[v - 1] for v in c], s)] * bool(c)]) for c in chosen for s in signs
        ]


def _cliques(task: Task, order: int) -> list[list[str]]:
    """For each unit, the variables of the terms in which it is the last. A clique of fewer than K gets more."""
    groups = defaultdict[str, set[str]](set)
    for monomial in filter(None, task.objective):
        groups[max(monomial, key=lambda v: (v[0] == "s", int(v[1:])))].update(monomial)
    cliques: list[set[str]] = []
    for group in sorted(groups.values(), key=len, reverse=True):
        if not any(group <= clique for clique in cliques):
            spare = [v for v in task.variables if v not in group]
            cliques.append(group.union(spare[: max(0, order - len(group))]))
    return [[v for v in task.variables if v in clique] for clique in cliques]


def _name(variables: Any, negated: Any) -> str:
    return " * ".join(sorted(f"{'high' if minus else 'low'} {v}" for v, minus in zip(variables, negated, strict=True)))


def _completed(task: Task, multipliers: defaultdict[str, fmpq]) -> dict[str, str]:
    """Cancel what is left: 1 ± m is the mean of those products of m's variables whose top term is ±m."""
    constraints = task.rewriter.constraints
    terms = (
        {m: k * c for m, c in cuts.product(name, constraints).polynomial.items()}
        for name, k in multipliers.items()
        if k
    )
    for monomial, left in task.rewriter.divided(add([task.objective, add(terms)]))[0].items():
        for negated in product((0, 1), repeat=len(monomial)) if monomial else ():
            if sum(negated) % 2 == (left > 0):
                multipliers[_name(monomial, negated)] += abs(left) / 2 ** (len(monomial) - 1)
    return {name: str(value) for name, value in multipliers.items() if value}


class _Search:
    """Rounds of the linear program. `table` gives each set's monomials by subset, and monomial 0 is the constant.

    A row of `pairs` is a set and two patterns of signs. These are the same unless the set is `paired`.
    """

    def __init__(self, table: Index, paired: Any, objective: Array, fixed: Any) -> None:
        self.table, self.paired, self.objective, self.fixed = table, paired, objective, fixed
        self.hadamard = linalg.hadamard(table.shape[1], float)
        self.pairs = np.zeros((0, 3), np.intp)
        self.best = self.pairs, np.zeros(fixed.shape[0])

    def run(self, budget: Budget, reserve: float) -> bool:
        budget, random = budget.within(budget.left() - reserve), np.random.default_rng(0)
        level, lower = self.objective[0] + abs(self.objective[1:]).sum(), -math.inf
        moments = np.r_[1.0, np.sign(self.objective[1:])]
        whole = np.flatnonzero(~self.paired)
        patterns = np.tile(np.arange(len(self.hadamard)), len(whole))
        self.pairs = np.c_[np.repeat(whole, len(self.hadamard)), patterns, patterns]
        room = max(2000, int(P["add"] * np.count_nonzero(self.objective)))
        while not budget.expired():
            candidates, values = self._least(moments)
            began = time.process_time()
            violated = np.flatnonzero(values < -1e-7)
            chosen = violated[np.argsort(values[violated] * random.uniform(0.2, 1, len(violated)))[:room]]
            before, self.pairs = len(self.pairs), np.unique(np.r_[self.pairs, candidates[chosen]], axis=0)
            if lower > -math.inf and len(self.pairs) == before:
                break
            rows = sparse.vstack([self.fixed, self._rows()], format="csr")
            if (solution := _maximise(self.objective, rows, budget.left())) is None:
                break
            moments, weights = solution
            left = self.objective + rows.T @ weights
            if (found := left[0] + abs(left[1:]).sum()) < level:
                level, self.best = found, (self.pairs, weights)
            # Every product is 1 at the moments 0, so moving towards these gives a lower bound on the optimum.
            worst = max(0.0, -self._least(moments)[1].min(initial=0.0) / 2)
            lower = max(lower, self.objective[0] + self.objective[1:] @ moments[1:] / (1 + worst))
            if DEBUG:
                print(
                    rows.shape[0],
                    len(violated),
                    level,
                    self.objective @ moments,
                    lower,
                    (weights > 1e-7).sum(),
                    time.process_time() - began,
                    flush=True,
                )
            if level - lower <= CONVERGED * abs(level):
                break
        return True

    def _least(self, moments: Array) -> tuple[Index, Array]:
        """The most violated pair of each paired set, and its value."""
        sets = np.flatnonzero(self.paired)
        values = moments[self.table[sets]] @ self.hadamard
        sides = [np.flatnonzero(self.hadamard[-1] == sign) for sign in (1, -1)]
        patterns = np.stack([side[values[:, side].argmin(1)] for side in sides], 1)
        return np.c_[sets, patterns], np.take_along_axis(values, patterns, 1).sum(1)

    def _rows(self) -> Any:
        values = self.hadamard[self.pairs[:, 1]] + self.hadamard[self.pairs[:, 2]]
        row, subset = np.nonzero(values)
        places = row, self.table[self.pairs[row, 0], subset]
        return sparse.csr_array((values[row, subset], places), (len(values), len(self.objective)))


def _maximise(objective: Array, rows: Any, seconds: float) -> tuple[Array, Array] | None:
    """The best moments in [-1, 1] with rows @ moments >= 0, and the rows' multipliers. None if time runs out."""
    import highspy

    used = np.union1d(rows.indices, np.flatnonzero(objective))
    used = used[used > 0]
    matrix, ones, nothing = rows[:, used], np.ones(len(used)), np.zeros(0, np.int32)
    highs = highspy.Highs()
    options = {
        "output_flag": False,
        "threads": 1,
        "time_limit": seconds,
        "solver": P["solver"],
        "run_crossover": "off",
        "presolve": "off",
    }
    options |= {"kkt_tolerance": P["tol"]}
    for option in options.items():
        highs.setOptionValue(*option)
    highs.addCols(len(used), -objective[used], -ones, ones, 0, nothing, nothing, np.zeros(0))
    low = -rows[:, [0]].toarray()[:, 0]
    highs.addRows(len(low), low, np.full(len(low), np.inf), matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    highs.run()
    solution = highs.getSolution()
    if not (solution.value_valid and solution.dual_valid):
        return None
    moments = np.zeros(len(objective))
    moments[0], moments[used] = 1.0, solution.col_value
    return moments, np.maximum(solution.row_dual, 0.0)
