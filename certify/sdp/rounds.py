"""The anytime method: a first proof, and then one after each batch of rounds of cuts.

The first-order method finds the cuts and their multipliers. The interior point method is for what that does badly:
small programs, and making the multipliers of a deep network feasible. Batches grow, so that proofs, which
cost more than rounds, take a bounded share of the time.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from certify.budget import Budget
from certify.sdp import feasible
from certify.sdp.program import Program, Solution
from certify.sdp.prover import Prover, numerics
from certify.sdp.search import CutSearch
from certify.solver import Proof, SolverError

QUICK = 1.0  # seconds for which the interior point method is worth the first proof
TRIVIAL = 0.05  # and any other
LEAST_GAIN = 3e-4
DEBUG = False


class Rounds:
    def __init__(self, prover: Prover, budget: Budget) -> None:
        self.prover, self.budget, families = prover, budget, prover.families
        self.base = prover.compiled(families.products() if families.values_can_pay() else families.signed())
        self.size = prover.size(self.base)
        self.search: CutSearch | None = None
        self.solution: Solution | None = None
        self.level = math.inf  # of the best proof
        self.worked = 0.0  # seconds, without the pauses between proofs

    def proofs(self) -> Iterator[Proof]:
        with numerics(self.size):
            began = time.monotonic()
            best = self._first()
        idle, count = 0, 2
        self.worked = time.monotonic() - began
        yield best
        while idle < 3 and best.bound > self.budget.enough and self.base.frame.order > 1 and self._has_time():
            began, before = time.monotonic(), self.level
            try:
                with numerics(self.size):
                    proof, exhausted = self._batch(count, idle)
            except SolverError:
                return  # the last proof stands
            self.worked += time.monotonic() - began
            if proof and proof.bound < best.bound:
                yield (best := proof)
            idle = 0 if self.level < before * (1 - LEAST_GAIN) else idle + 1 + 2 * exhausted
            count = min(count + 1 + count // 2, 16)

    def _first(self) -> Proof:
        if self.prover.backend == "native" and self.size.interior_seconds() > QUICK:
            try:
                self.search = CutSearch(self.prover, self.base, None)
                self.search.settle(16, self._working(self.base))
                solution = self._feasible(self.search, 0.01, True)
                if solution.y[0] < math.inf and (proof := self._proof(self.base, solution)):
                    return proof
            except (ArithmeticError, ValueError):
                pass
        self.search, self.solution = None, self.prover.solved(self.base, self.budget, 1e-4)
        self.level = float(self.solution.y[0])
        return self.prover.proof(self.base, self.solution)

    def _batch(self, count: int, idle: int) -> tuple[Proof | None, bool]:
        """A proof if the level fell, and whether no cut is left."""
        search = self.search = self.search or CutSearch(self.prover, self.base, self.solution)
        search.penalty *= 1.5**idle
        enough, added = float(self.budget.enough) ** self.prover.power, 0
        for _ in range(count):
            self.budget.report(f"{search.program.size - self.base.size} cuts")
            added = search.cut(self._working(search.program))
            if not added or self._working(search.program).expired() or search.state.estimate < 0.99 * enough:
                break
        if search.program.size == self.base.size and self.solution:
            return None, True
        if self.prover.backend != "native" or self.prover.size(search.program).interior_seconds() < TRIVIAL:
            return self._proof(search.program, self.prover.solved(search.program, self.budget, 1e-4)), not added
        search.settle(8 + count, self._working(search.program))
        allowed = max(LEAST_GAIN, (1 - search.state.estimate / self.level) / 4)
        return self._proof(search.program, self._feasible(search, allowed, idle > 0)), not added and idle > 0

    def _feasible(self, search: CutSearch, allowed: float, patient: bool) -> Solution:
        """With a cushion, unless that costs over the `allowed` share of the level and there is time to do better."""
        program, state, seconds = search.program, search.state, self.size.interior_seconds()
        y = feasible.cushioned(self.prover, program, state.y, search.weights)
        cheap = y[0]
        costly = not y[0] <= state.estimate * (1 + allowed) and y[0] > float(self.budget.enough) ** self.prover.power
        if costly and (patient or seconds <= max(QUICK, self.worked)) and seconds < self._working(program).left():
            y = min(y, feasible.polished(self.prover, self.base, program, state.y, self.budget), key=lambda y: y[0])
        if DEBUG:
            print(f"      est {state.estimate:.5g} cushion {cheap:.5g} final {y[0]:.5g} r {state.vectors.shape[1]}")
        return Solution(y, [], state.vectors.astype(float), True)

    def _proof(self, program: Program, solution: Solution) -> Proof | None:
        if not solution.y[0] < self.level:
            return None
        self.level = float(solution.y[0])
        return self.prover.proof(program, solution)

    def _working(self, program: Program) -> Budget:
        """What is left, less the time that a proof and the check of its cuts take."""
        size = self.prover.size(program)
        reserve = 3 * size.rounding_seconds() + size.check_seconds() - self.size.check_seconds()
        return self.budget.within(self.budget.left() - reserve)

    def _has_time(self) -> bool:
        return self._working(self.search.program if self.search else self.base).left() > self.size.round_seconds()
