"""The cliques' part of a Newton step, which eliminates their moments from the system.

With localising matrices S and Gram matrices G, the moments obey N Δη = right - Δy on the shared ones, where
N = ⟨F_m, G F_n S⁻¹⟩ has one block per clique. So they add the shared part of N⁻¹ to the Schur matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from certify.sdp.cones import symmetric
from certify.sdp.moments import Moments, Stack
from checker.kernel.integers import Array

BATCHED = 16  # up to this order, the Kronecker products of a stack are formed at once


class Elimination:
    def __init__(self, moments: Moments, eta: Array, localising: Sequence[Array], grams: Sequence[Array]) -> None:
        self.moments, self.eta, self.localising, self.grams = moments, eta, localising, grams
        self.inverses = [symmetric(np.linalg.inv(matrices)) for matrices in localising]
        normal = sum(map(_normal, moments.stacks, grams, self.inverses), sparse.csc_array((len(eta), len(eta))))
        normal = sparse.csc_array(normal + sparse.diags_array(1e-15 * normal.diagonal()))
        try:
            self.factor = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None

    def add_to(self, schur: Array) -> None:
        """Cliques are independent, so one solve gives a column of each one's block."""
        shared = self.moments.shared
        owners = self.moments.owners[shared]
        firsts = np.searchsorted(owners, owners)
        ranks = np.arange(len(shared)) - firsts
        units = np.zeros((len(self.eta), ranks.max() + 1))
        units[shared, ranks] = 1.0
        columns = self.factor.solve(units)[shared]
        rows, within = np.nonzero(np.arange(units.shape[1]) <= ranks[:, None])
        schur[rows, firsts[rows] + within] += columns[rows, within]

    def moment_change(self, targets: Sequence[Array], coefficients: Array) -> Array:
        """Δη, if the shared monomials are to get these coefficients. `targets` is σμ S⁻¹ less the corrector."""
        parts = zip(self.moments.stacks, targets, self.grams, self.localising, self.inverses, strict=True)
        right = self.moments.adjoint(
            [k - gram @ (stack.at(self.eta) - s) @ inverse for stack, k, gram, s, inverse in parts]
        )
        right[self.moments.shared] -= coefficients
        return self.factor.solve(right)

    def matrix_changes(self, targets: Sequence[Array], change: Array) -> tuple[list[Array], list[Array]]:
        """ΔS and ΔG for that Δη."""
        steps = [stack.at(self.eta + change) - s for stack, s in zip(self.moments.stacks, self.localising, strict=True)]
        parts = zip(targets, self.grams, steps, self.inverses, strict=True)
        return steps, [symmetric(k - gram - gram @ step @ inverse) for k, gram, step, inverse in parts]


def _normal(stack: Stack, grams: Array, inverses: Array) -> Any:
    count, order, _ = stack.shape
    area, width = order**2, stack.coefficients.shape[1]
    if order <= BATCHED:
        products = np.einsum("bik,bjl->bijkl", grams, inverses).reshape(count, area, area)
        blocks = sparse.bsr_array((products, np.arange(count), np.arange(count + 1)))
        return stack.coefficients.T @ (blocks.tocsr() @ stack.coefficients)
    total = sparse.csc_array((width, width))
    for k, (gram, inverse) in enumerate(zip(grams, inverses, strict=True)):
        own = stack.coefficients[k * area : (k + 1) * area]
        used = np.unique(own.indices)
        own, block = own[:, used], np.zeros((len(used), len(used)))
        for i in range(order):
            rows = own[i * order : (i + 1) * order]
            touched = np.unique(rows.indices)
            block[touched] += rows[:, touched].T @ (own.T @ np.kron(gram[:, i : i + 1], inverse)).T
        total += sparse.csc_array((block.ravel(), (np.repeat(used, len(used)), np.tile(used, len(used)))), total.shape)
    return total
