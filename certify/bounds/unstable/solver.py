"""The solver for the leaf `unstable`: rounds of the ascent, each written down as a proof."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from certify.bounds.passes import pass_seconds
from certify.bounds.solver import SolverError, Subproof
from certify.bounds.unstable.ascent import Ascent
from certify.bounds.unstable.cuts import CutLoop
from certify.bounds.unstable.loop import Loop
from certify.bounds.unstable.writing import FACTOR_BITS, LeafWriter
from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.elaborate.advisor import margin
from checker.kernel import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules import gradient
from checker.kernel.rules.case import Case
from checker.kernel.rules.ellipsoid import MAX_ORDER
from checker.kernel.rules.unstable.leaf import MAX_ENTRIES

DOUBT = 2e-5  # of Lanczos's norm
MAX_ROUNDS, PATIENCE = 12, 2
FEW = 8  # with so few directions, cuts gain next to nothing
MAX_CUT_AREA = 1 << 24  # unstable units times directions
CUT_RANK, CUT_STEPS = 24, (30, 90, 270)


@dataclass(frozen=True)
class UnstableUnits:
    """LipSDP's bound, or GeoLIP's for the inf norm, on the region's slopes, to within `tolerance` of its optimum.

    With `cuts`, one row in the inf norm then gets a tighter one.
    """

    tolerance: float = 1e-3
    cuts: bool = True
    name: str = "unstable units"

    def cost(self, problem: Problem, case: Case) -> Cost:
        network = FloatNetwork.of(problem)
        counts = network.counts(case.region.unstable[0])
        order = int(counts.sum()) + len(case.goal.rows)
        area = order * (order + problem.dimension)
        if order > MAX_ORDER or area > MAX_ENTRIES:
            return Cost(math.inf, math.inf, math.inf)
        passes = pass_seconds(network)
        check = 4 * float(counts @ passes + len(case.goal.rows) * passes[-1])  # the numbers have two limbs or three
        check += 2e-3 * len(passes) + area * (4e-8 + 1e-10 * order) + 3e-11 * order**3
        sweep = 1e-4 * len(passes) + 1e-7 * problem.size + 6e-10 * network.entries
        return Cost(60 * sweep, check, 60e-6 * area)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        question, loop, check = problem.question, Loop(problem, case), self.cost(problem, case).check_seconds
        if not loop.directions or check == math.inf:
            raise SolverError("the semidefinite bound over the unstable units does not suit this claim")
        ascent = Ascent(loop, question.norm is Norm.INF or bool(case.goal.fixed), question.output_norm)
        writer = LeafWriter(problem, case, self.tolerance / 8)
        best: Fraction | float = math.inf
        for leaf in self._converging(ascent, writer, budget):
            yield Subproof(best := Fraction(leaf["bound"]), [leaf], check)

        area = loop.count * len(loop.free)
        cuttable = question.norm is Norm.INF and len(loop.rows) == 1 and FEW * loop.count < area <= MAX_CUT_AREA
        check = 1.6 * check + 3e-7 * area
        if not (self.cuts and cuttable and gradient.affordable(problem, loop.count)):
            return
        budget = budget.within(budget.left() - check / 2)
        if best > budget.enough and budget.left() > 2 * check:
            for leaf in self._cutting(CutLoop(problem, case), writer, budget):
                if (bound := Fraction(leaf["bound"])) < best:
                    yield Subproof(best := bound, [leaf], check)

    def _converging(
        self, ascent: Ascent, writer: LeafWriter, budget: Budget, sweeps: int = 20
    ) -> Iterator[dict[str, Any]]:
        """Rounds of ever more sweeps, and a leaf after each that gains."""
        loop, best, gap, stalls = ascent.loop, math.inf, math.inf, 0
        needed = 1 - 2.0 ** -(FACTOR_BITS // 2) - margin(loop.count + 1, FACTOR_BITS) - DOUBT
        for _ in range(MAX_ROUNDS):
            budget.report("tuning the scales of the unstable units")
            before = ascent.value
            for k in range(sweeps):
                ascent.sweep()
                if k > 4 and budget.expired():
                    break
            scales = ascent.scales()
            norm = scales.norm(loop)
            leaf = writer.leaf(scales.shrunk(loop, max(norm, 1) / needed)) if norm < math.inf else None
            if leaf and (bound := float(Fraction(leaf["bound"]))) < best:
                best = bound
                yield leaf
            stalls = 0 if norm - 1 < 0.7 * gap else stalls + 1
            close = best <= ascent.value * (1 + self.tolerance) or norm < 1 + DOUBT
            if close or best <= budget.enough or stalls > PATIENCE or budget.expired():
                return
            if stalls and ascent.value < before * (1 + self.tolerance):
                ascent.widen()
            gap, sweeps = min(gap, norm - 1), min(2 * sweeps, 400)

    def _cutting(self, loop: CutLoop, writer: LeafWriter, budget: Budget) -> Iterator[dict[str, Any]]:
        """Rounds of ever more steps on the cuts. After each, the cuts rest and the scales converge."""
        ascent, value = Ascent(loop, True, Norm.INF, CUT_RANK), math.inf
        for _ in range(30):
            ascent.sweep()
        for steps in CUT_STEPS:
            budget.report("tuning the cuts of the unstable units")
            stepping = budget.within(budget.left() / 2)
            for _ in range(steps):
                if stepping.expired():
                    break
                ascent.sweep(momentum=False)
                ascent.sweep(momentum=False)
                loop.step(ascent.directions, ascent.g)
            yield from self._converging(ascent, writer.with_cuts(loop), budget, 80)
            if ascent.value < budget.enough or stepping.expired():
                return
            if ascent.value > value * (1 - 5 * self.tolerance):
                break
            value = ascent.value
        # The cuts have settled, so what the scales still lose is now worth having.
        finer = replace(self, tolerance=self.tolerance / 10)
        yield from finer._converging(ascent, writer.with_cuts(loop), budget, 160)
