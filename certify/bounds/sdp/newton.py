"""The iterates of the interior point method, and the Newton system at one of them (the HKM direction).

    A(X) + slack = e_0      Z = C + A*(y)      X Z = μ I      slack · y = μ

Z is never anything but C + A*(y), so the multipliers are feasible throughout. The cliques' moments η, localising
matrices S and Gram matrices G obey S = F(η), F*(G) = their part of y, and G S = μ I only in the limit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.bounds.sdp import cones
from certify.bounds.sdp.elimination import Elimination
from certify.bounds.sdp.program import Program
from certify.bounds.sdp.schur import Assembly, Factor
from checker.elaborate.affine_basis import times
from checker.kernel import Array


class Point(NamedTuple):
    """An iterate, or a direction."""

    x: Array
    slack: Array
    eta: Array
    localising: Sequence[Array]
    y: Array
    z: Array
    grams: Sequence[Array]

    def moved(self, direction: Point, primal: float, dual: float) -> Point:
        return Point(
            self.x + primal * direction.x,
            self.slack + primal * direction.slack,
            self.eta + primal * direction.eta,
            [s + primal * change for s, change in zip(self.localising, direction.localising, strict=True)],
            self.y + dual * direction.y,
            self.z + dual * direction.z,
            [g + dual * change for g, change in zip(self.grams, direction.grams, strict=True)],
        )


def complementarity(program: Program, primal: Point, dual: Point) -> float:
    pairs = [(primal.x, dual.z), (primal.slack, dual.y[program.signed])]
    return sum(cones.inner(*pair) for pair in [*pairs, *zip(primal.localising, dual.grams, strict=True)])


class Newton:
    """It computes in the precision of the two Cholesky factors, but for ΔZ, which must keep Z = C + A*(y)."""

    def __init__(self, assembly: Assembly, point: Point, x_factor: Array, z_factor: Array, shift: float) -> None:
        self.program = program = assembly.program
        self.point, self.x_factor, self.z_factor = point, x_factor, z_factor
        self.x, self.inverse = point.x.astype(x_factor.dtype, copy=False), cones.inverse(z_factor)
        lifted = program.basis.lifted(self.x), program.basis.lifted(self.inverse)
        self.of_inverse = program.read(lifted[1])
        schur = assembly(*lifted)
        del lifted
        schur[program.signed, program.signed] += point.slack / point.y[program.signed]
        self.cliques = program.moments and Elimination(program.moments, point.eta, point.localising, point.grams)
        if self.cliques:
            self.cliques.add_to(schur[program.shared, program.shared])
        self.factor = Factor(schur, shift)

    def direction(self, target: float, predictor: Point | None = None, weight: float = 1.0) -> Point:
        """Towards the centre at μ = target, less `weight` times the predictor's second-order terms (Mehrotra)."""
        program, point, cliques = self.program, self.point, self.cliques
        signed = point.y[program.signed]
        right, slack = target * self.of_inverse, target / signed
        targets = [target * inverse for inverse in cliques.inverses] if cliques else []
        x = -self.x
        if predictor:
            second = cones.symmetric(times(predictor.x, self._relative))
            second *= weight
            right -= program.apply(second)
            x -= second
            x += target * self.inverse
            slack -= weight * predictor.slack * predictor.y[program.signed] / signed
            if cliques:
                parts = zip(targets, predictor.grams, predictor.localising, cliques.inverses, strict=True)
                targets = [k - weight * gram @ s @ inverse for k, gram, s, inverse in parts]
        right[0] -= 1.0
        right[program.signed] += slack
        if cliques:
            eta = point.eta + cliques.moment_change(targets, point.y[program.shared])
            right[program.shared] += eta[cliques.moments.shared]

        y = self.factor.solve(right)
        z = program.adjoint(y)
        self._relative: Array = program.adjoint_times(y, z, self.inverse)
        x -= cones.symmetric(times(self.x, self._relative))
        slack -= point.slack * (1 + y[program.signed] / signed)
        if not cliques:
            return Point(x, slack, point.eta, [], y, z, [])
        eta = cliques.moment_change(targets, (point.y + y)[program.shared])
        localising, grams = cliques.matrix_changes(targets, eta)
        return Point(x, slack, eta, localising, y, z, grams)

    def rates(self, direction: Point, effort: int) -> tuple[float, float]:
        """The reciprocals of the longest primal and dual steps that stay in the cones."""
        point, signed = self.point, self.program.signed
        primal = [
            cones.matrix_rate(self.x_factor, direction.x, effort),
            cones.vector_rate(point.slack, direction.slack),
        ]
        dual = [
            cones.matrix_rate(self.z_factor, direction.z, effort),
            cones.vector_rate(point.y[signed], direction.y[signed]),
        ]
        primal += map(cones.stack_rate, point.localising, direction.localising)
        dual += map(cones.stack_rate, point.grams, direction.grams)
        if not np.isfinite([*primal, *dual]).all():
            raise np.linalg.LinAlgError("the direction is not finite")
        return max(primal), max(dual)
