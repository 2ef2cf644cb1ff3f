"""LipOpt (Latorre, Rolland and Cevher): level - objective as a non-negative combination of products of constraints.

A product takes K variables from one clique, each as 1 + v or 1 - v. A clique holds a unit and all that reaches it.
The best combination is a linear program, whose dual gives each monomial a moment and keeps each product's
non-negative. Two things make it small. If the top monomial of K variables is not in the objective, then only their
own products can cancel it, so these come in pairs, and it needs no moment. And pairs enter only once the moments
violate them. Any multipliers prove a bound, since a leftover term c·m is paid for by |c| - c·m, a sum of products.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache
from itertools import chain, combinations, product
from typing import Any

import numpy as np
from flint import fmpq
from scipy import sparse

from certify.bounds.hierarchies.generation import Generation
from certify.bounds.hierarchies.rewriting import TooLarge
from certify.bounds.hierarchies.squares import Found, magnitude
from certify.bounds.hierarchies.tasks import Task, degree
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost, products_cost
from checker.elaborate.affine_basis import coefficients
from checker.elaborate.float_leaf import named_product
from checker.elaborate.projection import dyadic
from checker.kernel import Index
from checker.kernel.exact.polynomials import Polynomial, add

MAX_PRODUCTS = 1 << 24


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
        used = min(products, 8 * terms << max(0, 3 - degree(self.task.objective)))
        return products_cost(products, used, self.order)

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
        generation = Generation(table, ~np.isin(table[:, -1], places), rows[[0]].toarray()[0], rows[1:])
        if (best := generation.run(budget.within(budget.left() - 1.5 * self.cost().check_seconds))) is None:
            return None

        pairs, weights = best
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
        {m: k * c for m, c in named_product(name, constraints).polynomial.items()}
        for name, k in multipliers.items()
        if k
    )
    for monomial, left in task.rewriter.divided(add([task.objective, add(terms)]))[0].items():
        for negated in product((0, 1), repeat=len(monomial)) if monomial else ():
            if sum(negated) % 2 == (left > 0):
                multipliers[_name(monomial, negated)] += abs(left) / 2 ** (len(monomial) - 1)
    return {name: str(value) for name, value in multipliers.items() if value}
