"""Putinar's certificate for a task:  level - objective = Σ (Gram form × inequality) + Σ (polynomial × equality).

The problem is scaled, solved as one clique of a `certify.bounds.sdp` program, and projected exactly onto its identity.
So overlapping cliques of variables share their moments of every degree.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from certify.bounds.hierarchies.blocks import Blocks
from certify.bounds.hierarchies.sparsity import Layout
from certify.bounds.hierarchies.tasks import Task
from certify.bounds.sdp import normal
from certify.bounds.sdp.relaxation import Clique, Square
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost, squares_cost, squares_rounding_seconds
from checker.elaborate.echelon import Echelon
from checker.elaborate.projection import DraftCut
from checker.errors import InputError
from checker.kernel.exact.polynomials import Monomial, Polynomial, multiply, read_monomial
from checker.kernel.rules.sos.cuts import Constraint

PRICES = (1e-7, 3e-6, 1e-4)  # what the margins may cost, as a share of the objective's size; tried in turn
BITS = 48


class Found(NamedTuple):
    """goal + cut = level, in the checker's atoms. `means` are the relaxation's first moments."""

    level: fmpq
    cut: dict[str, Any]
    factor_bits: int = 0
    means: dict[str, float] | None = None


def size(layout: Layout) -> str:
    orders = [len(basis) for _, basis in layout.squares]
    return f"{layout.moments:,} moments and {len(orders):,} Gram matrices of order up to {max(orders):,}"


def cost(layout: Layout, backend: str) -> Cost:
    orders = np.array([len(basis) for _, basis in layout.squares], float)
    spans = np.array(layout.spans, float)
    dense = normal.is_dense(layout.moments, float((spans**2).sum()))
    return squares_cost(orders, spans, layout.moments, layout.entries, dense, backend)


def solve(task: Task, layout: Layout, backend: str, budget: Budget) -> Found | None:
    """None if time ran out. Raises ArithmeticError if no solution could be rounded."""
    scaled = _Scaled(task)
    program = Blocks(_clique(task, layout, scaled.objective), scaled.product)
    solving = budget.within(budget.left() - squares_rounding_seconds(layout.entries))
    for price in PRICES:
        draft = program.draft(price, backend, solving)
        if draft and (projected := DraftCut(draft, scaled.product, scaled.objective, 0).projected(BITS)):
            return Found(*task.lifted(scaled.undone(projected.cut)), projected.factor_bits, _means(draft["squares"]))
        if program.stopped or solving.expired():
            return None
    raise ArithmeticError("its solution could not be rounded")


class _Scaled:
    """The task with each polynomial scaled to a size near 1, by a power of two.

    The objective also gets a constant that makes it positive on the cube. A relative tolerance then means
    something even if the maximum is 0, and a level below 0 shows that the constraints exclude every point.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.product = task, cache(self._product)
        varying = {m: c for m, c in task.objective.items() if m}
        self.unit = magnitude(varying)
        self.objective = {m: c / self.unit for m, c in varying.items()} | {(): fmpq(2)}
        self.units = {name: magnitude(g) for name, g in task.constraints.items()}

    def _product(self, names: str) -> Constraint:
        unit, equality = self.units.get(names, 1), names in self.task.equalities or names.startswith("sign ")
        return Constraint({m: c / unit for m, c in self.task.polynomial(names).items()}, equality)

    def undone(self, cut: dict[str, Any]) -> dict[str, Any]:
        def times(names: str, number: str) -> str:
            return str(fmpq(number) * self.unit / self.units.get(names, 1))

        squares = [s | {"gram": [[times(s["times"], g) for g in row] for row in s["gram"]]} for s in cut["squares"]]
        equalities = cut.get("equalities", {}).items()
        return {"squares": squares, "equalities": {n: {m: times(n, c) for m, c in q.items()} for n, q in equalities}}


def magnitude(polynomial: Polynomial) -> fmpq:
    """A power of two within a factor of 2 of the sum of the coefficients' magnitudes."""
    total = sum(map(abs, polynomial.values()), fmpq(0)) or fmpq(1)
    return fmpq(2) ** (total.p.bit_length() - total.q.bit_length())


def _clique(task: Task, layout: Layout, objective: Polynomial) -> Clique:
    squares = list(_independent(task, layout)) if layout.shifts else layout.squares
    shifts: dict[str, dict[Monomial, None]] = {name: dict.fromkeys(every) for name, every in layout.shifts.items()}
    for names, basis in squares if task.rewriter.signs else ():
        pairs = {tuple(sorted(m + n)): None for i, m in enumerate(basis) for n in basis[: i + 1]}
        for monomial in {tuple(sorted(m + n)): None for n in task.polynomial(names) for m in pairs}:
            for name, shift in task.rewriter.steps(monomial):
                shifts.setdefault(name, {})[shift] = None
    return Clique(squares, {name: list(every) for name, every in shifts.items()}, objective)


def _independent(task: Task, layout: Layout) -> Iterator[Square]:
    """Drop each monomial whose row the equalities make a combination of earlier rows: the matrix would be singular."""
    multiples = Echelon[tuple[str, Monomial]]()
    for name, every in layout.shifts.items():
        for shift in every:
            multiples.include((name, shift), multiply({shift: fmpq(1)}, task.equalities[name]))
    if not multiples.divide({(): fmpq(1)})[0]:
        raise InputError("the equalities contradict each other")
    reduced = cache(lambda names, shift: multiples.divide(multiply({shift: fmpq(1)}, task.polynomial(names)))[0])
    for names, basis in layout.squares:
        rows, kept = Echelon[Monomial](), []
        for m in basis:
            entries = ((k, reduced(names, tuple(sorted(m + n)))) for k, n in enumerate(basis))
            row = {(str(k), *monomial): c for k, entry in entries for monomial, c in entry.items()}
            if rows.divide(row)[0]:
                rows.include(m, row)
                kept.append(m)
        if kept:
            yield Square(names, kept)


def _means(squares: list[dict[str, Any]]) -> dict[str, float]:
    """On the central path, a moment matrix is a multiple of its Gram matrix's inverse."""
    means: dict[str, float] = {}
    for square in squares:
        if square["times"] == "1" and square["basis"][0] == "1":
            row = np.linalg.solve(square["gram"], np.eye(len(square["basis"]))[0])
            pairs = zip(map(read_monomial, square["basis"]), (row / row[0]).tolist(), strict=True)
            means |= {m[0]: value for m, value in pairs if len(m) == 1 and math.isfinite(value)}
    return means
