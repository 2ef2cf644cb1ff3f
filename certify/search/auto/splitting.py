"""Branch and bound with zonotope leaves, on all cores."""

from __future__ import annotations

import math
from collections import deque
from fractions import Fraction
from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.dives import Profile, dive
from certify.bounds.branch_and_bound.expansion import Expander, Expanding, Growth
from certify.bounds.branch_and_bound.frontier import MAX_NODES, Frontier
from certify.bounds.branch_and_bound.warm_start import WarmStart
from certify.bounds.branch_and_bound.workers import Pending, Workers
from certify.bounds.solver import Branching, by_rows
from certify.model.scaling import FINE_BITS, rescaled, with_arithmetic
from certify.runtime import clock
from certify.runtime.costs import NODE_SECONDS
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import CHECK_MARGIN, Candidate, Incumbent
from certify.search.start import Start
from checker.kernel import Array, Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.system import parallel

BATCH_SECONDS, FULL_BATCH = 0.2, 192
YOUNG = 4000  # nodes of a tree whose leaves, and small batches, still cost many times what later ones will
FORESIGHT = 32  # the walks look at trees so many times larger than seems affordable at the first leaves' price
SMALL = 20_000  # nodes of a tree that is worth growing again
MAX_SIGNS = (
    16  # choices of the outputs' signs that are taken in turn, where no other rule is exact for the pair of norms
)


class Splitting(Strategy):
    method, priced_in_bulk = "cases", True

    def __init__(self, incumbent: Incumbent, start: Start, warm_start: WarmStart | None = None) -> None:
        super().__init__(incumbent)
        self._plant(start, warm_start)

    def _plant(self, start: Start, warm_start: WarmStart | None) -> None:
        self.start, self.warm_start = start, warm_start
        head, roots = self.roots(start)
        self.head = [head] if head else []
        expander, self.frontier = self.parts(start, roots)
        self.workers = Workers(expander, self.incumbent.settings.executor, self._left)
        self._leaf_seconds, self._searched = 0.0, 0.0  # to split one leaf lately, and all leaves so far
        self._leaves = 0.0  # on how many the first of these rests
        self._profile: Profile | None = None
        self._bulk_seconds = math.inf  # to split a typical leaf in a full batch

    def _replant(self, start: Start) -> None:
        self.workers.close()
        self._plant(start, None)

    def parts(self, start: Start, roots: list[Case]) -> tuple[Expanding, Frontier]:
        """What bounds the leaves, and what holds the tree."""
        expander = Expander(start.problem, [case.goal for case in roots], start.case.region, self.generic())
        return expander, Frontier(start.problem, roots)

    def can_grow(self) -> bool:
        return True

    def roots(self, start: Start) -> Branching:
        return by_rows(start.problem, start.case, 0, MAX_SIGNS if start.problem.question.norm is Norm.TWO else 0)

    def generic(self) -> Array:
        """A point inside the domain that lies on no kink."""
        prober = self.incumbent.witnesses.prober
        return prober.origin / 2 + prober.sample(64).mean(0) / 2

    def stated(self, problem: Problem) -> dict[str, Any]:
        """The certificate's arithmetic."""
        return problem.arithmetic

    def offer_points(self, points: Array) -> None:
        self.incumbent.witnesses.offer(points)

    def _target(self) -> int:
        return int(Fraction(self.incumbent.target()) * self.start.problem.one)

    def _check_seconds(self) -> float:
        nodes = len(self.frontier.reach)
        sharing = parallel.cores() if nodes > 500 else 1
        return self.start.seconds + self.frontier.check_seconds / sharing + nodes * NODE_SECONDS

    def _left(self) -> float:
        return self.incumbent.budget(self._check_seconds()).left()

    def horizon(self) -> float:
        checking = min(1.0, self.frontier.check_seconds / self._searched) if self._searched else 1.0
        return self._left() / (1 + CHECK_MARGIN * checking) if self._left() > 2 * self._leaf_seconds else 0.0

    def price(self) -> float:
        """The seconds that it will take to split a leaf, over the time that is left."""
        return min(self._leaf_seconds, self._bulk_seconds if len(self.frontier.reach) < YOUNG else math.inf)

    def _affordable(self) -> float:
        """How many more nodes fit the time."""
        return min(self.horizon(), 1000.0) * self.workers.count * 2 / max(self.price(), 1e-6)

    def can_forecast(self) -> bool:
        return self._profile is not None

    def under_way(self, factor: float) -> bool:
        """A tree often stands still before it falls, and its random walks know that."""
        return True

    def forecast(self, lower: float, luck: float = 1.0) -> float:
        """The bound that the random walks predict for a tree as large as `luck` times the time left allows."""
        frontier, problem = self.frontier, self.start.problem
        if self._profile is None or not self.history:
            return super().forecast(lower)
        times = 1 + luck * self._affordable() / len(frontier.reach)
        bound = self._profile.bound_with(self._profile.nodes_for(frontier.upper) * times)
        return min(bound / problem.one, super().forecast(lower))

    def surveyed(self) -> int:
        """The root whose tree stands for them all."""
        return self.frontier.root[self.frontier.heap[0][1]]

    def _survey(self) -> None:
        """Estimate by random walks how large a tree each bound needs."""
        root, expander = self.surveyed(), self.workers.expander
        growth = expander.plant(self.frontier.roots[root])
        budget = self.incumbent.budget()
        seconds = max(min(budget.left(), 300) / 12, min(budget.left() / 5, 1))  # a walk cut short misses a late fall
        budget, most = budget.within(seconds), min(MAX_NODES, FORESIGHT * self._affordable())
        survey = dive(expander, root, growth, self._target(), most, budget)
        self._profile = survey.profile
        if self.priced_in_bulk and survey.leaves:
            count = int(np.clip(2 * BATCH_SECONDS / max(self._leaf_seconds, 1e-6), 1, FULL_BATCH // 2))
            self._bulk_seconds = expander.expand(root, survey.typical(count), self._target()).seconds / count

    def advance(self, seconds: float) -> float:
        frontier, problem, end = self.frontier, self.start.problem, clock.now() + seconds
        for case in frontier.roots[len(frontier.reach) :]:
            self._attach(None, self.workers.expander.plant(case))
        upper, head = frontier.upper, self.head
        try:
            self._grow(end)
            upper = frontier.upper
            self.done = not frontier.useful(self._target())
            if not self.done and self._profile is None and (self.history or self.priced_in_bulk) and self.can_grow():
                self._survey()
        except parallel.WorkerDied:  # a worker was killed; the tree as it stood is still a proof
            self.done = True
        bound = Fraction(upper, problem.one) * problem.unit
        candidate = Candidate(
            bound, self.method, self._check_seconds(), self.stated(problem), lambda: head + frontier.proof(upper)
        )
        self.incumbent.offer(candidate._replace(branched=True))
        if self.done and frontier.settled > self._target():
            self.stuck()
        return rescaled(problem, bound)

    def stuck(self) -> None:
        """A leaf cannot be split any further, perhaps only for lack of bits."""
        if self.start.problem.bits < FINE_BITS and len(self.frontier.reach) < SMALL:
            self._replant(Start.of(with_arithmetic(self.start.problem, bits=FINE_BITS)))
            self.done = False

    def _grow(self, end: float) -> None:
        frontier, workers, target = self.frontier, self.workers, self._target()
        pending: deque[tuple[list[int], Pending]] = deque()
        while True:
            going = clock.now() < end and self._left() > 0 and self.can_grow()
            while going and len(pending) < 2 * workers.count and frontier.useful(target):
                # Small batches at first: they follow the loosest leaves closely, and need no other process.
                affordable = min(BATCH_SECONDS, self._left() / 8) / max(self._leaf_seconds, 1e-6)
                count = int(np.clip(affordable, 1, min(FULL_BATCH, 8 + len(frontier.reach) // 24)))
                parents, leaves = frontier.pop(count, target)
                here = not pending and (self.spent < 0.1 or not frontier.useful(target))
                pending.append((parents, workers.submit(frontier.root[parents[0]], leaves, target, here)))
                if here:
                    break
            if not pending:
                return
            parents, result = pending.popleft()
            growth = result()
            self._leaves = 0.7 * self._leaves + len(parents)  # a small batch is dear, and must not set the price
            self._leaf_seconds += (growth.seconds - len(parents) * self._leaf_seconds) / self._leaves
            self._searched += growth.seconds
            if self.priced_in_bulk and len(parents) < FULL_BATCH and growth.seconds < BATCH_SECONDS / 2:
                growth = growth._replace(check_seconds=0.6 * growth.check_seconds)  # the check's batches are fuller
            self._attach(parents, growth)
            target = self._target()
            self.incumbent.settings.report(f"splitting into cases: {(len(frontier.reach) + 1) // 2:,} so far")

    def _attach(self, parents: list[int] | None, growth: Growth) -> None:
        if self.warm_start:
            growth = self.warm_start.steer(parents, len(self.frontier.reach), growth)
        self.frontier.attach(parents, growth)
        loosest = np.argsort([-float(growth.bounds[k]) for k in growth.above])[:16]
        final = np.flatnonzero(growth.leaves.units == NO_SPLIT)
        self.offer_points(growth.points[np.union1d(loosest, final).astype(int)])

    def close(self) -> None:
        super().close()
        self.workers.close()
        self.frontier.regions.clear()
