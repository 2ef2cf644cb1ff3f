"""The cliques' part of a Newton step, which eliminates their moments from the system.

With localising matrices S and Gram matrices G, the moments obey N Δη = right - Δy on the shared ones, where
N = ⟨F_m, G F_n S⁻¹⟩ has one block per clique. So they add the shared part of N⁻¹ to the Schur matrix.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from certify.bounds.sdp.cones import symmetric
from certify.bounds.sdp.moments import Moments
from certify.bounds.sdp.normal import factored
from checker.kernel import Array


class Elimination:
    def __init__(self, moments: Moments, eta: Array, localising: Sequence[Array], grams: Sequence[Array]) -> None:
        self.moments, self.eta, self.localising, self.grams = moments, eta, localising, grams
        self.inverses = [symmetric(np.linalg.inv(matrices)) for matrices in localising]
        self.factor = factored(moments, grams, self.inverses)

    def add_to(self, schur: Array) -> None:
        """Cliques are independent, so one solve gives a column of each one's block."""
        shared = self.moments.shared
        if not len(shared):
            return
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
