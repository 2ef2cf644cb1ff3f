"""A first-order method for programs with many rows: X = V Vᵀ, and an augmented Lagrangian (Burer and Monteiro).

A step costs a few thin products, however many rows there are, and V and the multipliers carry over from one
round of cuts to the next. The multipliers are only nearly feasible, so they are no proof as they stand.
Variables and rows are scaled by the diagonal of Z, under which all of them have about the same curvature.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg.blas import sgemm

from certify.bounds.sdp.descent import descend
from certify.bounds.sdp.program import Program
from checker.elaborate.affine_basis import coefficients
from checker.kernel import Array

STEPS = 20
SINGLE = np.float32


class Lagrangian:
    """For a program without cliques. The constant's vector stays the first unit vector, so y_0 plays no part.

    `weights` stands for the diagonal of Z. `estimate` is the level that the multipliers would have if feasible.
    """

    def __init__(self, program: Program, vectors: Array, y: Array) -> None:
        self.program, basis = program, program.basis
        self.vectors, self.y, self.estimate = vectors.astype(SINGLE), np.r_[0.0, y[1:]], np.inf
        first, second = basis.pairs(program.objective)
        self._first, self._second = np.r_[program.first, first], np.r_[program.second, second]
        self._objective = -coefficients(program.objective)
        self._panels = [(panel.columns, np.asfortranarray(panel.matrix, SINGLE)) for panel in basis.panels]
        self._transposed, self._squared = program.sparse.T, program.sparse.power(2)
        self._floor = np.full(program.size, -np.inf)
        self._floor[program.signed] = 0.0

        # The coefficients of all monomials, as a symmetric matrix over the atoms whose pattern never changes.
        rows, columns = np.r_[self._first, self._second], np.r_[self._second, self._first]
        order = np.argsort(rows, kind="stable")
        ends = np.searchsorted(rows[order], np.arange(len(basis.atoms) + 1))
        self._pull = sparse.csr_array((np.zeros(len(rows), SINGLE), columns[order], ends), (len(basis.atoms),) * 2)
        self._entries = order % len(self._first)

    def advance(self, weights: Array, penalty: float) -> None:
        """Some steps towards the minimum in V, and then one in the multipliers."""
        mobility = 1 / weights
        mobility[self.program.basis.one] = 0.0
        origin, scales = self.vectors, np.sqrt(mobility).astype(SINGLE)[:, None]
        penalties = self._penalties(mobility, penalty)
        following = self.y

        def gradient_at(point: Array) -> Array:
            nonlocal following
            self.vectors = origin + scales * point.reshape(origin.shape)
            atoms = self.lifted()
            products = self._products(atoms)
            excess = self.program.sparse @ products[: len(self.program.first)]
            following = np.maximum(self.y + penalties * excess, self._floor)
            self.estimate = -float(
                (self._objective * products[len(self.program.first) :]).sum() + (following * excess).sum()
            )
            return (self._gradient(atoms, following) * scales).ravel()

        descend(gradient_at, np.zeros(origin.size, SINGLE), STEPS)
        if not np.isfinite(self.estimate):
            raise FloatingPointError("the first-order method diverged")
        self.y = following

    def lifted(self) -> Array:
        """A vector for each atom."""
        derived = (sgemm(1.0, self.vectors[columns].T, matrix, trans_b=1).T for columns, matrix in self._panels)
        return np.concatenate([self.vectors, *derived])

    def diagonal(self) -> Array:
        """The diagonal of Z, from the variables' own squares alone."""
        program, order = self.program, self.program.basis.order
        squares = (program.first == program.second) & (program.first < order)
        return np.bincount(program.first[squares], (self._transposed @ self.y)[squares], order)

    def _penalties(self, mobility: Array, penalty: float) -> Array:
        """Each row's penalty, in inverse proportion to its squared gradient."""
        mobility = np.concatenate([mobility, *((m**2 * mobility[columns]).sum(1) for columns, m in self._panels)])
        sizes, a, b = np.square(self.lifted()).sum(1, dtype=float), self.program.first, self.program.second
        steepness = self._squared @ ((mobility[a] * sizes[b] + mobility[b] * sizes[a]) * (1 + (a == b)))
        return np.divide(penalty, steepness, out=np.zeros(len(steepness)), where=steepness > 0)

    def _products(self, atoms: Array) -> Array:
        products = np.empty(len(self._first))
        for start in range(0, len(products), 512):
            part = slice(start, start + 512)
            products[part] = np.einsum("ij,ij->i", atoms.take(self._first[part], 0), atoms.take(self._second[part], 0))
        return products

    def _gradient(self, atoms: Array, y: Array) -> Array:
        """2 Z V."""
        self._pull.data[:] = np.concatenate([self._transposed @ y, self._objective])[self._entries]
        pulled, start = self._pull @ atoms, len(self.vectors)
        gradient = pulled[:start]
        for columns, matrix in self._panels:
            gradient[columns] += sgemm(1.0, pulled[start : start + len(matrix)].T, matrix).T
            start += len(matrix)
        return gradient
