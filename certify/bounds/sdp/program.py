"""A relaxation in floating point, as every backend sees it.

    minimise  y_0 + the cliques' constant       subject to  Z = C + Σ y_k A_k ⪰ 0,   y_k >= 0 if k is `signed`
    maximise  -⟨C, X⟩ + offset·η                subject to  ⟨A_k, X⟩ + slack_k = (k == 0),   X ⪰ 0

C is minus the objective, A_0 is the constant's square, and the next A_k are minus the rows. Each of the last A_k
is minus a monomial that a clique shares: y_k is its coefficient in the clique, and slack_k the clique's moment.
The A_k are sparse combinations of monomials, and each monomial is a pair of the basis's atoms.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from certify.bounds.sdp.moments import Moments
from certify.bounds.sdp.relaxation import Relaxation, Row
from checker.elaborate.affine_basis import AffineBasis, coefficients, times
from checker.elaborate.float_leaf import atoms_of
from checker.kernel import Array
from checker.kernel.exact.polynomials import Monomial, Polynomial, add
from checker.kernel.rules.sos.cuts import Constraint

DENSE = 1 << 14  # a matrix with fewer entries is faster as an array


class Solution(NamedTuple):
    """The multipliers, the cliques' Gram matrices by stack, and the moment matrix X, or else a thin V with X = V Vᵀ."""

    y: Array
    grams: Sequence[Array]
    moments: Array
    factored: bool = False


class Program:
    """`basis_of` gives the basis for some atoms. For plain variables, that is AffineBasis(sorted({"1", *atoms}))."""

    def __init__(
        self,
        relaxation: Relaxation,
        objective: Polynomial,
        product: Callable[[str], Constraint],
        basis_of: Callable[[Iterable[str]], AffineBasis],
    ) -> None:
        self.rows: Sequence[Row] = relaxation.rows
        self.moments = Moments(relaxation.cliques, product) if relaxation.cliques else None
        shared = [self.moments.monomials[k] for k in self.moments.shared] if self.moments else []
        polynomials = [product(row[0]).polynomial if len(row) == 1 else _sum(row, product) for row in self.rows]
        places: dict[Monomial, int] = {(): 0}
        columns, values, ends = [0], [1.0], [0, 1]
        for polynomial in polynomials + [{monomial: fmpq(1)} for monomial in shared]:
            columns += [places.setdefault(monomial, len(places)) for monomial in polynomial]
            values += [-float(c) for c in polynomial.values()]
            ends.append(len(columns))
        self.size = len(ends) - 1
        self.basis = basis_of(atoms_of([objective, places]))
        self.first, self.second = self.basis.pairs(places)
        self.sparse = sparse.csr_array((values, columns, ends), (self.size, len(places)))
        self.combination = self.sparse.toarray() if self.size * len(places) < DENSE else self.sparse
        self._transposed = self.combination.T
        self.signed = 1 + np.flatnonzero([not product(row[0]).equality for row in self.rows])
        self.shared = slice(1 + len(self.rows), self.size)
        self.objective, self._product = objective, product
        self._sharing = {monomial: k for k, monomial in enumerate(shared, self.shared.start)}

    @cached_property
    def cost(self) -> Array:
        return -self.basis.matrix(self.objective)

    def adjoint(self, y: Array) -> Array:
        """Σ y_k A_k."""
        return self.basis.quadratic(self.first, self.second, self._transposed @ y)

    def adjoint_times(self, y: Array, adjoint: Array, matrix: Array) -> Array:
        """adjoint @ matrix, for adjoint = Σ y_k A_k. It is sparse in the atoms, which pays if the panels are thin."""
        basis, size = self.basis, len(self.basis.atoms)
        work = 2 * sum(panel.matrix.size for panel in basis.panels) + 64 * len(self.first)
        if basis.order < 256 or work > basis.order**2:
            return times(adjoint, matrix)
        half = sparse.csr_array((self._transposed @ y / 2, (self.first, self.second)), (size, size), matrix.dtype)
        return basis.lower((half + half.T) @ basis.lift(matrix))

    def apply(self, symmetric: Array) -> Array:
        """⟨A_k, symmetric⟩ for each k."""
        basis, first, second = self.basis, self.first, self.second
        if basis.order < 256 or len(first) > 8 * basis.order:
            return self.read(basis.lifted(symmetric))
        # With few monomials, one inner product for each is quicker than lifting the whole matrix.
        rows = basis.lift(symmetric) if first.max() >= basis.order else symmetric
        entries, start = rows[first, np.minimum(second, basis.order - 1)], basis.order
        for panel in basis.panels:
            at = np.flatnonzero((start <= second) & (second < start + len(panel.atoms)))
            entries[at] = np.einsum("ij,ij->i", rows[first[at], panel.columns], panel.matrix[second[at] - start])
            start += len(panel.atoms)
        return self.combination @ entries

    def read(self, lifted: Array) -> Array:
        """As `apply`, for a matrix that is already lifted to the atoms."""
        return self.combination @ lifted[self.first, self.second]

    def multipliers(self, named: dict[str, float]) -> Array:
        """The y that gives these multipliers to the rows of one product each.

        A product that is no row, since a clique implies it, goes to the shared monomials, all but its constant.
        """
        y = np.zeros(self.size)
        y[1 : self.shared.start] = [named.get(row[0], 0.0) if len(row) == 1 else 0.0 for row in self.rows]
        for names in sorted(named.keys() - {row[0] for row in self.rows}) if self._sharing else ():
            terms = {m: c for m, c in self._product(names).polynomial.items() if m}
            if terms.keys() <= self._sharing.keys():
                y[[self._sharing[m] for m in terms]] += named[names] * coefficients(terms)
        return y

    def level(self, y: Array, grams: Sequence[Array]) -> float:
        return float(y[0]) + (self.moments.constant(grams) if self.moments else 0.0)

    def cuts(self, solution: Solution) -> list[dict[str, Any]]:
        """The draft's cuts: one that holds all the rows, and one for each clique."""
        multipliers: dict[str, float] = {}
        for row, value in zip(self.rows, solution.y[1 : self.shared.start].tolist(), strict=True):
            for names in row if value else ():
                multipliers[names] = multipliers.get(names, 0.0) + value
        return [{"multipliers": multipliers}, *(self.moments.drafts(solution.grams) if self.moments else [])]


def _sum(row: Row, product: Callable[[str], Constraint]) -> Polynomial:
    return add(product(names).polynomial for names in row)
