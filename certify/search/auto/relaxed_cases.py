"""A small case tree whose leaves are semidefinite, wherever the linear rule is not enough."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT, Brancher, Progress
from certify.bounds.solver import Solver, SolverError, Subproof, by_rows, children, joined
from certify.model.scaling import capped
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.memory import MAX_MEGABYTES, fits
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.elaborate.advisor import advise
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Norm
from checker.kernel.proof import decode
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Case
from checker.system import parallel

MAX_NODES = 20_000
MAX_VERTICES = 32
MAX_ROWS = 16
NEAR = 0.98


@dataclass(eq=False)
class _Node:
    """`reach` is the least bound on the path to the node, and `head` the inner node that would split it."""

    case: Case
    proofs: list[Subproof]
    reach: Fraction
    head: dict[str, Any] | None
    progress: Progress
    children: list[_Node] = field(default_factory=list)

    def proof(self, upper: Fraction) -> Subproof:
        """Of the proofs of `upper` at this node, the one that is quickest to check."""
        own = [proof for proof in self.proofs if proof.bound <= upper]
        if own or self.head is None:
            return min(own, key=lambda proof: proof.check_seconds)
        return joined(self.head, [child.proof(upper) for child in self.children])


class RelaxedCases(Strategy):
    """Starts once `after`, a similar solver on the whole domain, has levelled off: that shows what a leaf costs.

    Unless it is `scored`, a node gets no zonotope, which is slow on a large network: each unstable unit counts alike.
    """

    def __init__(
        self, incumbent: Incumbent, start: Start, solver: Solver, after: Strategy, directions: bool, scored: bool = True
    ) -> None:
        super().__init__(incumbent)
        self.scored = scored
        self.start, self.solver, self.after, self.directions = start, solver, after, directions
        problem = start.problem
        self.brancher = Brancher(problem, start.case.region)
        self.leaves: list[_Node] = []
        self._count, self._solve_seconds, self._check_seconds = 0, 0.0, 0.0
        self._stretch, self._timed_at = incumbent.slowdown, 0  # the check's true time over the solver's estimate
        cost = solver.cost(problem, start.case)
        self.done = not fits(cost.megabytes) or not (scored or len(self.brancher.inputs))
        self._least_seconds = cost.seconds
        self._sharing = parallel.cores() if parallel.cores() * cost.megabytes < MAX_MEGABYTES else 1

    def _wall(self, check_seconds: float) -> float:
        """The check's wall time. The subtrees differ in size, so each further core counts for less than one."""
        return check_seconds * self._stretch / (1 + 0.7 * (parallel.cores() - 1))

    def _left(self) -> float:
        return self.incumbent.budget(self.start.seconds + self._wall(self._check_seconds)).left()

    def horizon(self) -> float:
        if not self.history:
            history = self.after.history
            level = history and (self.after.done or (len(history) > 2 and history[-1][1] > NEAR * history[-2][1]))
            return self._left() if level and self._left() > 8 * self._leaf_seconds() else 0.0
        if not self._solve_seconds:
            return 0.0
        share = self._check_seconds / (self._check_seconds + self._solve_seconds)
        return self._left() * (1 - share) if self._left() > 3 * self._solve_seconds / self._count else 0.0

    def _leaf_seconds(self) -> float:
        """The time for one leaf: what `after` took to come near its final bound."""
        history = self.after.history
        return max(self._least_seconds, next(spent for spent, bound in history if NEAR * bound <= history[-1][1]))

    def prior_bound(self) -> float:
        return 0.9 * self.after.history[-1][1] if self._leaf_seconds() > self._left() / 100 else 0.0

    def advance(self, seconds: float) -> float:
        end = clock.now() + seconds
        if not self.leaves:
            self.root = self._node(self.start.case, None)
            self.leaves = [self.root]
        while not self.done and (clock.now() < end or not self._count) and self._left() > 0:
            each = self._solve_seconds / max(self._count, 1)
            self._split(1 + int(min(len(self.leaves) / 6, min(0.5, self._left() / 4) / max(each, 1e-3))))
        upper = max(leaf.reach for leaf in self.leaves)
        proof = self.root.proof(upper)
        proof = replace(proof, check_seconds=self._wall(proof.check_seconds))
        self.incumbent.offer(self.start.candidate(proof, f"cases with {self.solver.name}")._replace(branched=True))
        return capped(upper)

    def _split(self, count: int) -> None:
        problem = self.start.problem
        budget = self.incumbent.budget(self.start.seconds + self._wall(self._check_seconds))
        self.leaves.sort(key=lambda leaf: (leaf.reach, min(proof.bound for proof in leaf.proofs)))
        if self.leaves[-1].head is None or self.leaves[-1].reach <= budget.enough or self._count >= MAX_NODES:
            self.done = True
            return
        fresh = []
        for leaf in self.leaves[-count:]:
            if leaf.head is not None and leaf.reach > budget.enough:
                leaf.children = [self._node(case, leaf) for case in children(problem, leaf.case, leaf.head)]
                self.leaves.remove(leaf)
                fresh += leaf.children
        self.leaves += fresh
        loose = [node for node in fresh if node.reach > budget.enough]
        budget = replace(budget, report=lambda _: None)

        def solve(k: int) -> Subproof | None:
            return self._best(loose[k].case, budget.within(max(2 * self._leaf_seconds(), 3.0)))

        started = clock.now()
        proofs = parallel.run(solve, len(loose)) if self._sharing > 1 else map(solve, range(len(loose)))
        for node, proof in zip(loose, proofs, strict=True):
            if proof is not None:
                if self._count >= 2 * self._timed_at and len(proof.nodes) == 1:
                    self._time_check(node, proof)
                node.proofs.append(replace(proof, check_seconds=proof.check_seconds + node.proofs[0].check_seconds))
                node.reach = min(node.reach, proof.bound)
                self._check_seconds += proof.check_seconds / 2  # half of a tree's nodes are leaves
        self._count += len(fresh)
        self._solve_seconds += (clock.now() - started) * self._sharing
        self.incumbent.settings.report(f"splitting into semidefinite cases: {len(self.leaves):,} so far")

    def _time_check(self, node: _Node, proof: Subproof) -> None:
        started, self._timed_at = clock.now(), self._count + 1
        with suppress(Rejected):
            decode(proof.nodes[0], self.start.problem).bound(self.start.problem, node.case, advise)
        self._stretch = (self._stretch + max(1.0, (clock.now() - started) / proof.check_seconds)) / 2

    def _best(self, case: Case, budget: Budget) -> Subproof | None:
        found: list[Subproof] = []
        with suppress(SolverError):
            found.extend(self.solver.solve(self.start.problem, case, budget))
        best = min(found, key=lambda proof: proof.bound, default=None)
        return best and replace(best, moments=None, draft=best.draft if self.incumbent.settings.draft else None)

    def _node(self, case: Case, parent: _Node | None) -> _Node:
        problem, started = self.start.problem, clock.now()
        enclosed = zonotope.gradients(problem, *case, symbols=self.scored)
        bound = Fraction(zonotope.bounds(problem, *case, enclosed).item(0), problem.one)
        if self.scored:  # the check's time includes the node's share of the ranges
            proof = Subproof(bound, [{"rule": "linear"}], 4 * (clock.now() - started))
            score = self.brancher.branching_score(case.region, enclosed)
        else:
            proof = Subproof(bound, [{"rule": "interval"}], 2 * self.start.seconds)
            score = 1.0 * case.region.unstable
        self._check_seconds += proof.check_seconds
        units, progress = self.brancher.choose(case.region, score, parent.progress if parent else Progress.fresh(1))
        head = self._head(case, int(units[0]), enclosed)
        return _Node(case, [proof], min(bound, parent.reach) if parent else bound, head, progress)

    def _head(self, case: Case, unit: int, enclosed: zonotope.Zonotope) -> dict[str, Any] | None:
        problem, (goal, _) = self.start.problem, case
        norm = problem.question.norm
        if not goal.fixed:
            if rows := by_rows(problem, case, MAX_ROWS).head:
                return rows
            if NO_SPLIT < unit < problem.inputs.stop and not (self.directions and norm is not Norm.TWO):
                return {"rule": "split", "unit": unit}
            if self.directions and norm is Norm.ONE and 2 * problem.dimension <= MAX_VERTICES:
                return {"rule": "vertices", "cases": 2 * problem.dimension}
        if not self.directions or norm is not Norm.INF or len(goal.fixed) == problem.dimension:
            return None
        sizes = image(abs(enclosed.centre) + enclosed.summed(enclosed.generators), problem.bits).sum(0)
        sizes[list(goal.fixed)] = -1
        return {"rule": "direction", "index": int(np.argmax(sizes))}
