"""The anytime method: a first proof, and then one after each batch of rounds of cuts.

The first-order method finds the cuts and their multipliers. The interior point method is for what that does badly:
small programs, and making the multipliers of a deep network feasible. Batches grow, so that proofs, which
cost more than rounds, take a bounded share of the time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from certify.bounds.sdp import feasible
from certify.bounds.sdp.program import Program, Solution
from certify.bounds.sdp.prover import Prover, numerics
from certify.bounds.sdp.relaxation import Relaxation
from certify.bounds.sdp.search import CutSearch
from certify.bounds.solver import SolverError, Subproof
from certify.runtime import clock
from certify.runtime.budget import Budget

QUICK = 0.5  # seconds for which the interior point method is worth the first proof
TRIVIAL = 0.05  # and any other
TOLERANCE = 1e-4
LEAST_GAIN = 3e-4
PATIENCE = 3  # batches without that gain
NEGLIGIBLE = 1e-16  # a level; the problem is scaled so that its numbers are near 1


class Rounds:
    def __init__(self, prover: Prover, budget: Budget) -> None:
        self.prover, self.budget, families = prover, budget, prover.families
        self.base = prover.compiled(families.products() if families.values_can_pay() else families.signed())
        self.size, self.enough = prover.size(self.base), float(budget.enough) ** prover.power
        self.search: CutSearch | None = None
        self.solution: Solution | None = None  # of the base, if the interior point method solved it
        self.level = math.inf  # of the best proof
        self.worked = self.finishing = 0.0  # seconds, in all and for making the last multipliers feasible

    def proofs(self, head_start: int = 0) -> Iterator[Subproof]:
        began = clock.now()
        with numerics(self.size):
            best = self._first(head_start)
        self.worked = clock.now() - began
        yield best
        idle, count = 0, 2
        while idle < PATIENCE and best.bound > self.budget.enough and self._can_go_on():
            began, before = clock.now(), self.level
            try:
                with numerics(self.size):
                    proof, exhausted = self._batch(count, idle)
            except SolverError:
                return  # the last proof stands
            self.worked += clock.now() - began
            if proof and proof.bound < best.bound:
                best = proof
            yield best  # even without a gain: the caller may have a better use for the time
            idle = 0 if self.level < before * (1 - LEAST_GAIN) else PATIENCE if exhausted else idle + 1
            count = min(count + 1 + count // 2, 16)

    def _first(self, rounds: int) -> Subproof:
        if self.prover.backend == "native" and self.size.interior_seconds() > QUICK:
            with suppress(ArithmeticError, ValueError):
                self.search = search = CutSearch(self.prover, self.base, None)
                search.settle(16, self._working())
                if rounds:
                    self._cut(search, rounds)
                    search.settle(8 + rounds, self._working())
                if proof := self._proof(search.program, self._feasible(search, 0.03, patient=True)):
                    return proof
        self.search, self.solution = None, self.prover.solved(self.base, self.budget, TOLERANCE)
        self.level = float(self.solution.y[0])
        return self.prover.proof(self.base, self.solution)

    def _batch(self, count: int, idle: int) -> tuple[Subproof | None, bool]:
        """Run `count` rounds of cuts. Returns a proof if the level fell, and whether no cut is left to add."""
        search = self.search = self.search or CutSearch(self.prover, self.base, self.solution)
        search.penalty *= 1.5**idle
        added, program = self._cut(search, count), search.program
        if program.size == self.base.size and self.solution:
            return None, True
        if self.prover.backend != "native" or self.prover.size(program).interior_seconds() < TRIVIAL:
            return self._proof(program, self.prover.solved(program, self.budget, TOLERANCE)), not added
        search.settle(8 + count, self._working())
        allowed = max(LEAST_GAIN, (1 - search.state.estimate / self.level) / 4)
        return self._proof(program, self._feasible(search, allowed, patient=idle > 0)), not added and idle > 0

    def _cut(self, search: CutSearch, rounds: int) -> int:
        """Returns the number of cuts that the last round added."""
        for _ in range(rounds):
            self.budget.report(f"{search.program.size - self.base.size} cuts")
            began, added = clock.now(), search.cut(self._working())
            short = self._working().left() < 3 * (clock.now() - began)  # the multipliers must still settle
            if not added or short or search.state.estimate < 0.99 * self.enough:
                break
        return added

    def _feasible(self, search: CutSearch, allowed: float, patient: bool) -> Solution:
        """Make the multipliers feasible. Slower ways are tried while that raises the level by over `allowed`."""
        program, state, began = search.program, search.state, clock.now()
        y = feasible.shifted(self.prover, program, state.y, search.weights)
        for part, share in self._parts:
            seconds = self.prover.size(part).interior_seconds()
            worthwhile = patient or seconds <= share * max(2 * QUICK, self.worked)
            costly = not y[0] <= max(state.estimate * (1 + allowed), self.enough)
            if costly and worthwhile and seconds < self.budget.left() - self._reserve():
                y = min(y, feasible.polished(self.prover, part, program, state.y, self.budget), key=lambda y: y[0])
        self.finishing = clock.now() - began
        return Solution(y, [], state.vectors.astype(float), factored=True)

    @cached_property
    def _parts(self) -> list[tuple[Program, float]]:
        """The rows whose multipliers may be chosen anew, and the share of the time so far that this may take."""
        rows = [(name,) for name in self.prover.slater_multipliers(self.base)]
        confining = self.prover.compiled(Relaxation(rows), self.base.basis)
        if self.prover.size(confining).interior_seconds() > self.size.interior_seconds() / 2:
            return [(self.base, 1.0)]
        return [(confining, 1.0), (self.base, 0.05)]

    def _proof(self, program: Program, solution: Solution) -> Subproof | None:
        if not solution.y[0] < self.level:
            return None
        self.level = float(solution.y[0])
        return self.prover.proof(program, solution)

    def _reserve(self) -> float:
        """The time for rounding, and for checking the cuts, which the caller could not foresee."""
        size = self.prover.size(self.search.program) if self.search else self.size
        return 2 * size.rounding_seconds() + size.check_seconds() - self.size.check_seconds()

    def _working(self) -> Budget:
        return self.budget.within(self.budget.left() - self._reserve() - 1.5 * self.finishing)

    def _can_go_on(self) -> bool:
        nontrivial = self.level > NEGLIGIBLE and self.base.basis.order > 1
        return nontrivial and self._working().left() > 2 * self.size.round_seconds()
