"""A semidefinite program of one clique and no large matrix, solved so that its Gram matrices can be rounded.

Both sides get a margin. The solver looks for G - εI in place of each Gram matrix G, which leaves room for the
exact projection. And it pays δ for the trace of G: where constraints exclude a combination of signs, the moment
matrices are singular, and without that G would grow until all accuracy is lost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certify.bounds.sdp import cones, conic, interior, normal
from certify.bounds.sdp.moments import Moments
from certify.bounds.sdp.newton import Point
from certify.bounds.sdp.program import Program
from certify.bounds.sdp.relaxation import Clique, Relaxation
from certify.runtime.budget import Budget
from checker.elaborate.affine_basis import AffineBasis
from checker.kernel import Array
from checker.kernel.rules.sos.cuts import Constraint

REPAIRS = 8
WEIGHT = 100  # about what a unit of the identity's residual costs of the level


class Blocks(Program):
    """A run ends early at a level of 0, which shows the domain to be empty. `stopped` is set if time ran out."""

    moments: Moments

    def __init__(self, clique: Clique, product: Callable[[str], Constraint]) -> None:
        super().__init__(Relaxation([]), {}, product, lambda _: AffineBasis(["1"]))
        self.moments = Moments([clique], product)
        self.moments.shared = self.moments.shared[:0]
        self.identities = [np.broadcast_to(np.eye(stack.shape[1]), stack.shape) for stack in self.moments.stacks]
        self.total_order = sum(len(basis) for _, basis in clique.squares)
        self._stacks, self._offset = self.moments.stacks, self.moments.offset
        self._traces = self.moments.adjoint(self.identities) - self._offset
        self._best: tuple[float, float, Sequence[Array]] = math.inf, math.inf, self.identities
        self.stopped = False

    def draft(self, price: float, backend: str, budget: Budget) -> dict[str, Any] | None:
        """A cut whose margins cost about `price`. None if the solver came nowhere near the identity."""
        moments, margin = self.moments, price / self.total_order
        pairs = zip(self._stacks, self.identities, strict=True)
        moments.stacks = [stack._replace(constant=stack.constant + price * one.ravel()) for stack, one in pairs]
        moments.offset = self._offset + margin * self._traces
        grams = self._solved(backend, budget, price)
        moments.stacks, moments.offset = self._stacks, self._offset
        repaired = self._repaired([_raised(gram, margin) for gram in grams], margin, budget)
        return None if repaired is None else moments.drafts(repaired)[0]

    def _keep_best(self, point: Point) -> bool:
        """False once the iterates drift off the identity, as they do near the end."""
        grams, residual = point.grams, self._residual(point.grams)
        if (score := self.level(point.y, grams) + WEIGHT * residual) < self._best[0] or self._best[1] > 1e-4:
            self._best = score, residual, grams
        return residual <= 10 * self._best[1] + 1e-12

    def _residual(self, grams: Sequence[Array]) -> float:
        return float(abs(self.moments.adjoint(grams)).max(initial=0.0))

    def _solved(self, backend: str, budget: Budget, tolerance: float) -> Sequence[Array]:
        if not self.moments.monomials:  # the equalities leave one point, and nothing to solve
            return [0 * identity for identity in self.identities]
        if backend != "native":
            return conic.solve(self, backend, budget.left()).grams
        one, eta = np.ones((1, 1)), np.zeros(len(self.moments.monomials))
        point = Point(one, np.zeros(0), eta, self.identities, np.ones(1), one, self.identities)
        self._best = math.inf, math.inf, self.identities
        end = interior.solve(self, point, replace(budget, enough=0.0), tolerance, go_on=self._keep_best)
        self.stopped = end.out_of_time
        return self._best[2]

    def _repaired(self, grams: list[Array], margin: float, budget: Budget) -> list[Array] | None:
        """Steps onto the identity, each the shortest in the metric of G, so that small eigenvalues change little."""
        for _ in range(REPAIRS):
            if self._residual(grams) <= max(margin, min(np.linalg.eigvalsh(gram).min() for gram in grams)) / 30:
                return grams
            if budget.expired():
                break
            move = normal.factored(self.moments, grams, grams).solve(-self.moments.adjoint(grams))
            parts = zip(self._stacks, grams, strict=True)
            changes = [cones.symmetric(g @ (stack.coefficients @ move).reshape(stack.shape) @ g) for stack, g in parts]
            step = 0.7 / max(0.7, *map(cones.stack_rate, grams, changes))
            grams = [gram + step * change for gram, change in zip(grams, changes, strict=True)]
        return None


def _raised(grams: Array, margin: float) -> Array:
    """The nearest semidefinite matrices, plus the margin."""
    values, vectors = np.linalg.eigh(grams)
    return grams + cones.symmetric((vectors * (margin - np.minimum(values, 0.0))[:, None]) @ vectors.swapaxes(1, 2))
