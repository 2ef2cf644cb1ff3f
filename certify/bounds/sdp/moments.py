"""The cliques of a relaxation, seen from the side of the moments.

Each clique has a moment η for every monomial that its equalities leave standing, and asks that each of its
squares' localising matrices, constant + coefficients @ η, be positive semidefinite. The moments of degree at most 2
are `shared` with the large matrix. Matrices of one order are stacked, whichever cliques they belong to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from certify.bounds.sdp.relaxation import Clique, written
from checker.elaborate.echelon import Echelon
from checker.kernel import Array
from checker.kernel.exact.polynomials import Monomial, Polynomial
from checker.kernel.rules.sos.cuts import Constraint


class Stack(NamedTuple):
    """Matrices of one order. Flattened, they are constant + coefficients @ η, before reduction `raw` @ monomials."""

    shape: tuple[int, int, int]
    constant: Array
    coefficients: Any
    raw: Any

    def at(self, moments: Array) -> Array:
        return (self.constant + self.coefficients @ moments).reshape(self.shape)


class _Entries:
    """A sparse matrix in the making."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.columns: list[int] = []
        self.values: list[float] = []

    def add(self, row: int, column: int, value: float) -> None:
        self.rows.append(row)
        self.columns.append(column)
        self.values.append(value)

    def matrix(self, height: int, width: int) -> Any:
        return sparse.csr_array((self.values, (self.rows, self.columns)), (height, width), dtype=float)


class Moments:
    def __init__(self, cliques: Sequence[Clique], product: Callable[[str], Constraint]) -> None:
        self.cliques = cliques
        self.places: list[list[tuple[int, int]]] = []  # per clique and square: its order, and its place in that stack
        terms: dict[tuple[int, Monomial], int] = {}  # (clique, monomial), before reduction
        entries, counts = defaultdict[int, _Entries](_Entries), defaultdict[int, int](int)
        offsets: dict[int, float] = {}
        for c, clique in enumerate(cliques):
            self.places.append([])
            for names, basis in clique.squares:
                order, factor = len(basis), [(m, float(v)) for m, v in product(names).polynomial.items()]
                pairs = (first + second for first in basis for second in basis)
                for row, shift in enumerate(pairs, counts[order] * order**2):
                    for m, value in factor:
                        entries[order].add(row, terms.setdefault((c, tuple(sorted(shift + m))), len(terms)), value)
                self.places[c].append((order, counts[order]))
                counts[order] += 1
            offsets |= {terms.setdefault((c, m), len(terms)): float(v) for m, v in clique.offset.items()}
        self._offset = np.zeros(len(terms))
        self._offset[list(offsets)] = list(offsets.values())

        # Each term is a combination of standing monomials, plus one of the equalities' multiples.
        spans = [_multiples(clique, product) for clique in cliques]
        standing: dict[tuple[int, Monomial], int] = {}
        self._multiples: dict[tuple[int, str, Monomial], int] = {}
        reduction, quotients, constants = _Entries(), _Entries(), np.zeros(len(terms))
        for (c, monomial), k in terms.items():
            rest, combination = spans[c].divide({monomial: fmpq(1)})
            constants[k] = float(rest.pop((), 0))
            for m, coefficient in rest.items():
                reduction.add(k, standing.setdefault((c, m), len(standing)), float(coefficient))
            for label, coefficient in combination.items():
                quotients.add(self._multiples.setdefault((c, *label), len(self._multiples)), k, float(coefficient))
        reduced = reduction.matrix(len(terms), len(standing))
        self._quotients = quotients.matrix(len(self._multiples), len(terms))

        self.monomials = [monomial for _, monomial in standing]
        self.shared = np.array([k for k, monomial in enumerate(self.monomials) if len(monomial) <= 2], np.intp)
        self.owners = np.array([c for c, _ in standing], np.intp)
        self.offset, self.constant_offset = reduced.T @ self._offset, float(constants @ self._offset)
        self.stacks = []
        for order, count in counts.items():
            raw = entries[order].matrix(count * order**2, len(terms))
            self.stacks.append(Stack((count, order, order), raw @ constants, raw @ reduced, raw))

    def adjoint(self, matrices: Sequence[Array]) -> Array:
        """The coefficient of each standing monomial in the cliques with these Gram matrices, offsets included."""
        return sum((s.coefficients.T @ m.ravel() for s, m in zip(self.stacks, matrices, strict=True)), self.offset)

    def constant(self, grams: Sequence[Array]) -> float:
        """The constant term of the cliques."""
        parts = (float((s.constant * gram.ravel()).sum()) for s, gram in zip(self.stacks, grams, strict=True))
        return sum(parts, self.constant_offset)

    def drafts(self, grams: Sequence[Array]) -> list[dict[str, Any]]:
        """One cut per clique. The equalities' multipliers are those that reduce it to standing monomials."""
        by_order = {stack.shape[1]: gram for stack, gram in zip(self.stacks, grams, strict=True)}
        cuts: list[dict[str, Any]] = []
        for clique, places in zip(self.cliques, self.places, strict=True):
            squares = [
                {"times": names, "basis": list(map(written, basis)), "gram": by_order[order][k].tolist()}
                for (names, basis), (order, k) in zip(clique.squares, places, strict=True)
            ]
            cuts.append({"squares": squares})
        terms = sum((s.raw.T @ gram.ravel() for s, gram in zip(self.stacks, grams, strict=True)), self._offset)
        for (c, names, monomial), value in zip(self._multiples, (self._quotients @ terms).tolist(), strict=True):
            cuts[c].setdefault("equalities", {}).setdefault(names, {})[written(monomial)] = -value
        return cuts


def _multiples(clique: Clique, product: Callable[[str], Constraint]) -> Echelon[tuple[str, Monomial]]:
    span = Echelon[tuple[str, Monomial]]()
    for names, shifts in clique.equalities.items():
        for shift in shifts:
            multiple: Polynomial = {tuple(sorted(shift + m)): c for m, c in product(names).polynomial.items()}
            span.include((names, shift), multiple)
    return span
