"""The semidefinite methods, behind the interface of `certify.bounds.solver.Solver`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from certify.bounds.sdp import conic
from certify.bounds.sdp.costs import size_of
from certify.bounds.sdp.prover import CONVERGED, INSTEAD, LARGE_ORDER, Prover, numerics
from certify.bounds.sdp.rounds import QUICK, Rounds
from certify.bounds.solver import SolverError, Subproof
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost, Size
from certify.runtime.memory import shortage
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.sos.leaf import MAX_ORDER

ROUGH = 1e-3  # the gap at which a large Shor or HR-2 relaxation ends: the bound is then within about 0.02%


@dataclass(frozen=True)
class _Method:
    """One family of `Families`, solved to convergence."""

    backend: str = "native"
    name: ClassVar[str]
    family: ClassVar[str]

    def cost(self, problem: Problem, case: Case) -> Cost:
        return size_of(problem, case, self.family).cost(self.backend)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        size = self._fitting(problem, case)
        with numerics(size):
            prover = Prover(problem, case, self.backend, size.entries)
            program = prover.compiled(getattr(prover.families, self.family)())
            rough = program.basis.order >= LARGE_ORDER and self.family != "sector"
            proof = prover.proof(program, prover.solved(program, budget, ROUGH if rough else CONVERGED))
        yield proof

    def _fitting(self, problem: Problem, case: Case) -> Size:
        if self.backend != "native":
            conic.require(self.backend)
        size = size_of(problem, case, self.family)
        if size.order > MAX_ORDER:
            raise SolverError(f"the relaxation has order {size.order}, and the checker takes {MAX_ORDER}: {INSTEAD}")
        if lack := shortage(size.cost(self.backend).megabytes):
            instead = INSTEAD if self.backend == "native" else "try --solver native"
            raise SolverError(f"the relaxation needs {lack}: {instead}")
        return size


class Sector(_Method):
    """Only the directions and the slopes: LipSDP or GeoLIP, on the region's slopes."""

    name = family = "sector"


class Shor(_Method):
    name = family = "shor"


class HR2(_Method):
    name = family = "hr2"


@dataclass(frozen=True)
class Tightening(_Method):
    """Anytime: the cheap products first, then rounds of cuts, with a proof after each round that gains.

    Up to `head_start` rounds come before the first proof, for a caller that has no use for one without cuts.
    """

    head_start: int = 0
    name, family = "tightening", "products"

    def cost(self, problem: Problem, case: Case) -> Cost:
        size = size_of(problem, case, self.family)
        cost = size.cost(self.backend)
        if self.backend != "native" or size.interior_seconds() <= QUICK:
            return cost
        return cost._replace(
            seconds=cost.seconds - size.interior_seconds() + 5 * (size.round_seconds() + size.rounding_seconds())
        )

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        size = self._fitting(problem, case)
        with numerics(size):
            rounds = Rounds(Prover(problem, case, self.backend, size.entries), budget)
        yield from rounds.proofs(self.head_start)
