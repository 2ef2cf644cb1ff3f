"""Quadratic polynomials in the atoms, as floating-point matrices over the independent variables.

Every atom is a linear form in the variables, one of which is the constant "1". Stacked, the forms are the
matrix F, and a quadratic with the sparse coefficient matrix S is vᵀ Fᵀ S F v. Most atoms are variables
themselves, so F is the identity on top of a few dense panels, and is never formed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dgemm, sgemm

from checker.kernel import Array, Index
from checker.kernel.exact.polynomials import Monomial, Polynomial


class Panel(NamedTuple):
    """The forms of some atoms, which involve only the variables in `columns`."""

    atoms: list[str]
    columns: slice
    matrix: Array


def times(left: Array, right: Array) -> Array:
    """left @ right, in the precision of `right`.

    By SciPy's BLAS: NumPy brings its own, and two thread pools in turn slow each other down.
    """
    left, gemm = (left.astype(np.float32, copy=False), sgemm) if right.dtype == np.float32 else (left, dgemm)
    if left.size * right.shape[1] < 1 << 16:
        return left @ right
    a, b = ((m, 1) if m.flags.f_contiguous else (m.T, 0) for m in (right, left))
    return gemm(1.0, a[0], b[0], trans_a=a[1], trans_b=b[1]).T


class AffineBasis:
    def __init__(self, variables: Sequence[str], panels: Sequence[Panel] = ()) -> None:
        self.variables, self.panels, self.order = list(variables), panels, len(variables)
        self.atoms = [*variables, *(atom for panel in panels for atom in panel.atoms)]
        self.place = {atom: k for k, atom in enumerate(self.atoms)}
        self.one = self.place["1"]

    def lift(self, matrix: Array) -> Array:
        """F @ matrix."""
        return np.concatenate([matrix, *(times(panel.matrix, matrix[panel.columns]) for panel in self.panels)])

    def lifted(self, symmetric: Array) -> Array:
        """F @ symmetric @ Fᵀ."""
        result = np.empty((len(self.atoms), len(self.atoms)), symmetric.dtype)
        result[:, : self.order] = self.lift(symmetric)
        result[: self.order, self.order :] = result[self.order :, : self.order].T
        result[self.order :, self.order :] = self.lift(result[: self.order, self.order :])[self.order :]
        return result

    def lower(self, matrix: Array) -> Array:
        """Fᵀ @ matrix, which it overwrites."""
        result, start = matrix[: self.order], self.order
        for panel in self.panels:
            if len(used := np.flatnonzero((rows := matrix[start : start + len(panel.atoms)]).any(0))):
                span = slice(used[0], used[-1] + 1)
                result[panel.columns, span] += times(panel.matrix.T, rows[:, span])
            start += len(panel.atoms)
        return result

    def pairs(self, monomials: Iterable[Monomial]) -> tuple[Index, Index]:
        """The two atoms of each monomial of degree at most 2, the earlier one first."""
        places = [[self.place[atom] for atom in (*monomial, "1", "1")[:2]] for monomial in monomials]
        first, second = np.sort(np.array(places, np.intp).reshape(-1, 2), 1).T.copy()
        return first, second

    def quadratic(self, first: Index, second: Index, coefficients: Array) -> Array:
        """The symmetric matrix of Σ coefficient × first × second."""
        size, order = len(self.atoms), self.order
        if size <= 128:
            scattered = np.bincount(first * size + second, coefficients, size * size).reshape(size, size)
            half = self.lower(self.lower(scattered.astype(float)).T.copy())
        else:
            entries = sparse.csr_array((coefficients, (first, second)), (size, size))
            right, start = entries[:, :order].toarray(), order
            for panel in self.panels:
                right[:, panel.columns] += entries[:, start : start + len(panel.atoms)] @ panel.matrix
                start += len(panel.atoms)
            half = self.lower(right)
        half *= 0.5
        return half + half.T

    def matrix(self, polynomial: Polynomial) -> Array:
        return self.quadratic(*self.pairs(polynomial), coefficients(polynomial))

    def magnitudes(self, first: Index, second: Index, coefficients: Array) -> Array:
        """The diagonal that `quadratic` would have if nothing cancelled: the scale of its rounding errors."""
        result = np.bincount(first, abs(coefficients) * (first == second), len(self.atoms))[: self.order].astype(float)
        if (derived := second >= self.order).any():
            forms = abs(self.lift(np.eye(self.order)))
            for start in range(0, int(derived.sum()), 1024):
                k = np.flatnonzero(derived)[start : start + 1024]
                result += np.einsum("k,ki,ki->i", abs(coefficients[k]), forms[first[k]], forms[second[k]])
        return result


def coefficients(polynomial: Polynomial) -> Array:
    return np.array([float(c) for c in polynomial.values()])
