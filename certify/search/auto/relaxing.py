"""Let one solver work on the whole domain. With several outputs, it works on the loosest row."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from certify.bounds.solver import Solver, SolverError, Subproof, by_rows, split
from certify.model.scaling import capped, rescaled
from certify.runtime import clock
from certify.runtime.memory import fits
from certify.runtime.supervision import supervised
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.system.parallel import WorkerDied

MAX_SUSPENDED_MEGABYTES = 2000  # of the solvers that wait for their row's turn


class Relaxing(Strategy):
    """`prior_factor` times the best relaxed bound so far is what the solver is expected to reach."""

    def __init__(
        self, incumbent: Incumbent, start: Start, solver: Solver, each_row: bool = False, prior_factor: float = 0.0
    ) -> None:
        super().__init__(incumbent)
        self.start, self.solver, self.prior_factor = start, solver, prior_factor
        problem, self._created = start.problem, clock.now()
        self.rows = by_rows(problem, start.case) if each_row else split(problem, start.case, None)
        self.cases = self.rows.cases
        cost = solver.cost(problem, self.cases[0])
        if not fits(cost.megabytes):
            self.done = True
            return
        self.cost, self._step_seconds = cost, cost.seconds * len(self.cases)
        self.proofs: dict[int, Subproof] = {}
        self._running: dict[int, Iterator[Subproof]] = {}

    def _check_seconds(self) -> float:
        each = [
            self.proofs[k].check_seconds if k in self.proofs else self.cost.check_seconds
            for k in range(len(self.cases))
        ]
        return self.start.seconds + self.incumbent.slowdown * sum(each)

    def horizon(self) -> float:
        left = self.incumbent.budget(self._check_seconds()).left()
        if self.history and self.incumbent.best.solver is self.solver:
            return left  # the solver keeps its own deadline
        return left if left > self._step_seconds else 0.0

    def quick(self) -> bool:
        """Whether a step is so cheap that it needs no promise."""
        cheap = 0 if self.done else self.horizon() / 20
        if self.incumbent.settings.at_most is not None:  # a quicker search may decide it before this one's first step
            cheap = min(cheap, 1 + clock.now() - self._created)
        return not self.done and self._step_seconds <= cheap

    def prior_bound(self) -> float:
        relaxed = [rescaled(self.start.problem, c.upper) for c in self.incumbent.candidates if not c.branched]
        return 0.0 if self.quick() else self.prior_factor * min(relaxed)

    def advance(self, seconds: float) -> float:
        end = clock.now() + seconds
        try:
            while not self.done and (len(self.proofs) < len(self.cases) or clock.now() < end):
                started = clock.now()
                self._next(
                    max(range(len(self.cases)), key=lambda k: self.proofs[k].bound if k in self.proofs else math.inf)
                )
                self._step_seconds = clock.now() - started
                if len(self.proofs) == len(self.cases):
                    proof = self.rows.joined([self.proofs[k] for k in range(len(self.cases))])
                    candidate = self.start.candidate(proof, self.solver.name)
                    self.incumbent.offer(candidate._replace(check_seconds=self._check_seconds(), solver=self.solver))
                    self.incumbent.witnesses.moments = proof.moments or self.incumbent.witnesses.moments
        except (SolverError, WorkerDied):
            self.done = True
        complete = len(self.proofs) == len(self.cases)
        return capped(max(p.bound for p in self.proofs.values())) if complete else math.inf

    def _next(self, row: int) -> None:
        if row not in self._running:
            if self.cost.megabytes * len(self._running) > MAX_SUSPENDED_MEGABYTES:
                del self._running[min(self._running, key=lambda k: self.proofs[k].bound)]
            budget = self.incumbent.budget(self._check_seconds())
            solve = partial(self.solver.solve, self.start.problem, self.cases[row])
            self._running[row] = supervised(solve, budget, self.cost.seconds)
        proof = next(self._running[row], None)
        if proof is None:
            self.done = True
        elif row not in self.proofs or proof.bound < self.proofs[row].bound:
            self.proofs[row] = proof

    def close(self) -> None:
        super().close()
        self._running = {}
