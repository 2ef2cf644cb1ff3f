"""From a relaxation of one case to a proof: compile, solve, round."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy.linalg.lapack import dpstrf

from certify.bounds.sdp import conic, interior
from certify.bounds.sdp.families import Families
from certify.bounds.sdp.program import Program, Solution
from certify.bounds.sdp.relaxation import Relaxation
from certify.bounds.sdp.start import balanced_multipliers, start
from certify.bounds.solver import SolverError, Subproof, reason
from certify.runtime.budget import Budget
from certify.runtime.costs import Size
from certify.runtime.threads import blas_threads
from checker.elaborate.affine_basis import AffineBasis
from checker.elaborate.float_leaf import FloatLeaf
from checker.elaborate.leaves import PRICE, round_leaf
from checker.errors import Rejected
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.sos.constraints import System

CONVERGED = 1e-5
CLIQUES_CONVERGED = 5e-5  # further on, their Gram matrices are so near singular that they need long numbers
LARGE_ORDER, LARGE_CONVERGED = 1500, 1e-4  # a further step would take seconds, and gain about 0.003%
INSTEAD = "try --method auto, which does without this relaxation if it must"


@contextmanager
def numerics(size: Size) -> Iterator[None]:
    """Numerical trouble becomes a SolverError. Small matrices are faster on one thread."""
    try:
        with np.errstate(all="ignore"), blas_threads(max(size.order, size.rows / 3) >= 800):
            yield
    except (np.linalg.LinAlgError, ArithmeticError, ValueError, MemoryError, Rejected) as error:
        raise SolverError(f"the relaxation could not be solved ({reason(error)}): {INSTEAD}") from error


class Prover:
    def __init__(self, problem: Problem, case: Case, backend: str, entries: int) -> None:
        self.backend, self.entries = backend, entries
        self.leaf = FloatLeaf(System(problem, *case))
        self.families = Families(self.leaf)
        self.power = self.families.objective.power
        self._slater: dict[tuple[str, ...], dict[str, float]] = {}

    def compiled(self, relaxation: Relaxation, basis: AffineBasis | None = None) -> Program:
        basis_of = (lambda _: basis) if basis else self.leaf.basis
        return Program(relaxation, self.families.objective.polynomial, self.leaf.product, basis_of)

    def size(self, program: Program) -> Size:
        cliques = len(program.moments.cliques) if program.moments else 0
        return Size(program.basis.order, program.size, cliques, self.entries)

    def slater_multipliers(self, program: Program) -> dict[str, float]:
        if (key := tuple(program.basis.variables)) not in self._slater:
            self._slater[key] = balanced_multipliers(self.leaf, program.basis)
        return self._slater[key]

    def solved(self, program: Program, budget: Budget, tolerance: float = CONVERGED) -> Solution:
        """Solve the program, and stop early enough to leave time for rounding its solution."""
        budget = replace(
            budget,
            deadline=budget.deadline - self.size(program).rounding_seconds(),
            enough=float(budget.enough) ** self.power * (1 - 4 * PRICE),
        )
        if program.basis.order == 1:
            return Solution(np.r_[-program.cost[0], np.zeros(program.size - 1)], [], np.ones((1, 1)))
        if self.backend != "native":
            return conic.solve(program, self.backend, budget.left())
        tolerance = max(tolerance, CLIQUES_CONVERGED) if program.moments else tolerance
        tolerance = max(tolerance, LARGE_CONVERGED) if program.basis.order >= LARGE_ORDER else tolerance
        point = start(program, self.slater_multipliers(program))
        return interior.solve(program, point, budget, tolerance, self.size(program).iteration_seconds()).solution

    def proof(self, program: Program, solution: Solution) -> Subproof:
        bound = max(program.level(solution.y, solution.grams), 0.0) ** (1 / self.power)
        draft = {"rule": "sos", "bound": bound, "bilinear": self.families.bilinear, "cuts": program.cuts(solution)}
        leaf = round_leaf(self.leaf, draft)
        vectors = solution.moments if solution.factored else gram_factor(solution.moments)
        moments = dict(zip(program.basis.atoms, program.basis.lift(vectors), strict=True))
        return Subproof(Fraction(leaf["bound"]), [leaf], self.size(program).check_seconds(), [draft], moments)


def gram_factor(moments: Array) -> Array:
    """V with V Vᵀ near the matrix, and few columns if it is near one of low rank."""
    roots = np.sqrt(np.maximum(moments.diagonal(), 0.0))
    scales = np.where(roots > 0, roots, 1.0)
    factor, pivots, rank, _ = dpstrf(moments / scales / scales[:, None], tol=1e-3, lower=1)
    vectors = np.zeros((len(moments), max(rank, 1)))
    vectors[pivots - 1, :rank] = np.tril(factor[:, :rank])
    return vectors * roots[:, None]
