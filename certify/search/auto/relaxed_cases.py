"""A small case tree whose leaves are semidefinite, wherever the linear rule is not enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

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
from checker.kernel import Array, Norm
from checker.kernel.proof import decode
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Case
from checker.system import parallel

T = TypeVar("T")
U = TypeVar("U")

MAX_NODES = 20_000
MAX_VERTICES = 32
MAX_ROWS = 16
NEAR = 0.98
AIM = 0.92  # of a leaf's bound: what a stronger solver is asked for
LEAF_SECONDS = 3.0  # a leaf may always take this long
BATCH_SECONDS = 1.0
READING = 1.2  # a leaf is also written out and parsed


@dataclass(eq=False)
class _Node:
    """`reach` is the least bound on the path to the node, and `head` the inner node that would split it.

    `seconds` is what the check takes to derive its region, and `sizes` bound the gradient along each direction.
    """

    case: Case
    proofs: list[Subproof]
    reach: Fraction
    head: dict[str, Any] | None
    progress: Progress
    seconds: float
    sizes: Array
    strengthened: bool = False
    children: list[_Node] = field(default_factory=list)

    def proof(self, upper: Fraction) -> Subproof:
        """Of the proofs of `upper` at this node, the one that is quickest to check."""
        own = [proof for proof in self.proofs if proof.bound <= upper]
        if own or self.head is None:
            proof = min(own, key=lambda proof: proof.check_seconds)
        else:
            proof = joined(self.head, [child.proof(upper) for child in self.children])
        return replace(proof, check_seconds=proof.check_seconds + self.seconds)


class RelaxedCases(Strategy):
    """Starts once `after`, a similar solver on the whole domain, has levelled off: that shows what a leaf costs.

    Unless it is `scored`, a node gets no zonotope, which is slow on a large network: each unstable unit counts alike.
    A `stronger` solver is too slow for every node, so it gets only the loosest leaves, once splits gain little.
    """

    def __init__(
        self,
        incumbent: Incumbent,
        start: Start,
        solver: Solver,
        after: Strategy,
        directions: bool,
        scored: bool = True,
        stronger: Solver | None = None,
    ) -> None:
        super().__init__(incumbent)
        self.scored, self.stronger = scored, stronger
        self.start, self.solver, self.after, self.directions = start, solver, after, directions
        problem = start.problem
        self.brancher = Brancher(problem, start.case.region, phases=False)
        self.leaves: list[_Node] = []
        self._count, self._solve_seconds, self._check_seconds = 0, 0.0, 0.0
        self._stretch, self._timed_at = incumbent.slowdown, 0  # the check's true time over the solver's estimate
        cost = solver.cost(problem, start.case)
        self.done = not fits(cost.megabytes) or not (scored or len(self.brancher.inputs))
        self._least_seconds = cost.seconds
        self._sharing = parallel.cores() if parallel.cores() * cost.megabytes < MAX_MEGABYTES else 1
        self._bounds: list[tuple[int, float]] = []  # the number of nodes, and the tree's bound with so many
        self._aim, self._strong_seconds = AIM, math.inf  # what the stronger solver makes of a bound, and in what time
        if stronger and fits(self._sharing * (cost := stronger.cost(problem, start.case)).megabytes):
            self._strong_seconds = 2 * cost.seconds

    def _wall(self, check_seconds: float) -> float:
        """The check's wall time. The subtrees differ in size, so each further core counts for less than one."""
        return check_seconds / (1 + 0.7 * (parallel.cores() - 1))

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
        spent, bound = self.after.history[-1]
        cheap = max(self._leaf_seconds(), min(spent, LEAF_SECONDS)) <= self._left() / 100
        return 0.0 if cheap else 0.9 * bound

    def under_way(self, factor: float) -> bool:
        return True

    def forecast(self, lower: float) -> float:
        """Or what the stronger solver would make of as many of the loosest leaves as fit the time."""
        if not self.history or self._strong_seconds == math.inf:
            return super().forecast(lower)
        reaches = sorted(capped(leaf.reach) for leaf in self.leaves if not leaf.strengthened)
        beyond = reaches[: max(0, len(reaches) - int(self._left() * self._sharing / self._strong_seconds))]
        settled = (capped(leaf.reach) for leaf in self.leaves if leaf.strengthened)
        return min(super().forecast(lower), max([self._aim * max(reaches, default=0), *beyond[-1:], *settled]))

    def advance(self, seconds: float) -> float:
        end = clock.now() + seconds
        if not self.leaves:
            self.root = self._node(self.start.case, None, 0.0)
            self.leaves, self._check_seconds = [self.root], self.root.proofs[0].check_seconds
        while not self.done and (clock.now() < end or not self._count) and self._left() > 0:
            each = max(2 * self._solve_seconds / max(self._count, 1), 1e-3)
            self._grow(1 + int(min(len(self.leaves) / 6, min(BATCH_SECONDS, self._left() / 4) / each)))
        upper = max(leaf.reach for leaf in self.leaves)
        proof = self.root.proof(upper)
        proof = replace(proof, check_seconds=self._wall(proof.check_seconds))
        self.incumbent.offer(self.start.candidate(proof, f"cases with {self.solver.name}")._replace(branched=True))
        return capped(upper)

    def _grow(self, count: int) -> None:
        budget = self.incumbent.budget(self.start.seconds + self._wall(self._check_seconds))
        self.leaves.sort(key=lambda leaf: (float(leaf.reach), min(float(proof.bound) for proof in leaf.proofs)))
        budget, started = replace(budget, report=lambda _: None), clock.now()
        loosest = self.leaves[-1]
        self._bounds.append((self._count, capped(loosest.reach)))
        if loosest.reach <= budget.enough or self._count >= MAX_NODES:
            self.done = True
        elif self.stronger and (chosen := self._to_strengthen(budget)):
            self._strengthen(self.stronger, chosen, budget)
        elif loosest.head is None:
            self.done = True
        else:
            self._split(count - count % self._sharing or count, budget)
            self._solve_seconds += (clock.now() - started) * self._sharing
        self.incumbent.settings.report(f"splitting into semidefinite cases: {len(self.leaves):,} so far")

    def _each(self, task: Callable[[T], U], items: Sequence[T]) -> list[U]:
        return parallel.run(lambda k: task(items[k]), len(items)) if self._sharing > 1 else list(map(task, items))

    def _to_strengthen(self, budget: Budget) -> list[_Node]:
        """A leaf for each core, if the loosest cannot be split, or if more splits would leave too many to finish."""
        loosest, bound = self.leaves[-1], self._bounds[-1][1]
        if loosest.strengthened or budget.left() < self._strong_seconds:
            return []
        waiting = [leaf for leaf in self.leaves if not leaf.strengthened and leaf.reach >= self._aim * bound]
        before = next((earlier for count, earlier in reversed(self._bounds) if 2 * count <= self._count), math.inf)
        slow = bound > before * math.sqrt(self._aim)  # the last doubling of the tree has gained less than half as much
        due = len(waiting) * self._strong_seconds > budget.left() * self._sharing
        return waiting[-self._sharing :] if loosest.head is None or (slow and due) else []

    def _strengthen(self, solver: Solver, leaves: list[_Node], budget: Budget) -> None:
        enough, started = max(budget.enough, AIM * self._bounds[-1][1]), clock.now()
        budget = replace(budget.within(max(2 * self._strong_seconds, LEAF_SECONDS)), enough=enough)
        proofs = self._each(lambda leaf: self._best(solver, leaf.case, budget), leaves)
        self._strong_seconds = (self._strong_seconds + clock.now() - started) / 2
        for leaf, proof in zip(leaves, proofs, strict=True):
            leaf.strengthened, before = True, leaf.reach
            if proof and proof.bound < leaf.reach:
                self._check_seconds += proof.check_seconds - leaf.proofs[-1].check_seconds
                leaf.proofs, leaf.reach = [*leaf.proofs, replace(proof, moments=None)], proof.bound
            self._aim = (self._aim + max(AIM, float(leaf.reach / before))) / 2

    def _split(self, count: int, budget: Budget) -> None:
        chosen = [leaf for leaf in self.leaves[-count:] if leaf.head is not None and leaf.reach > budget.enough]
        solved = partial(self._solved, budget=budget)
        if len(chosen) >= self._sharing:
            families = self._each(lambda leaf: list(map(solved, self._children(leaf))), chosen)
        else:  # the cores share the children instead
            families = [self._each(solved, self._children(leaf)) for leaf in chosen]
        self.leaves[-count:] = [leaf for leaf in self.leaves[-count:] if leaf not in chosen]
        for leaf, family in zip(chosen, families, strict=True):
            leaf.children = family
            self.leaves += family
            for node in family:
                self._adopt(node)
            self._check_seconds -= leaf.proofs[-1].check_seconds

    def _children(self, parent: _Node) -> list[_Node]:
        started = clock.now()
        cases = children(self.start.problem, parent.case, parent.head or {})
        seconds = (clock.now() - started) / len(cases)
        return [self._node(case, parent, seconds) for case in cases]

    def _solved(self, node: _Node, budget: Budget) -> _Node:
        budget = budget.within(max(2 * self._leaf_seconds(), LEAF_SECONDS))
        if node.reach > budget.enough and (proof := self._best(self.solver, node.case, budget)):
            node.proofs.append(replace(proof, moments=None))
            node.reach = min(node.reach, proof.bound)
            if proof.moments and node.head and node.head["rule"] == "direction":
                node.head = _direction(node.case, node.sizes * np.sqrt(_doubts(proof.moments, len(node.sizes))))
        return node

    def _adopt(self, node: _Node) -> None:
        """Correct the solver's estimate of the check, which is timed now and then."""
        self._count += 1
        if len(node.proofs) > 1:
            proof = node.proofs[-1]
            if self._count >= 2 * self._timed_at and len(proof.nodes) == 1:
                started, self._timed_at = clock.now(), self._count
                with suppress(Rejected):
                    decode(proof.nodes[0], self.start.problem).bound(self.start.problem, node.case, advise)
                self._stretch = (self._stretch + READING * (clock.now() - started) / proof.check_seconds) / 2
            node.proofs[-1] = replace(proof, check_seconds=proof.check_seconds * self._stretch)
        self._check_seconds += node.seconds + node.proofs[-1].check_seconds

    def _best(self, solver: Solver, case: Case, budget: Budget) -> Subproof | None:
        found: list[Subproof] = []
        with suppress(SolverError):
            found.extend(solver.solve(self.start.problem, case, budget))
        best = min(found, key=lambda proof: proof.bound, default=None)
        return best and replace(best, draft=best.draft if self.incumbent.settings.draft else None)

    def _node(self, case: Case, parent: _Node | None, seconds: float) -> _Node:
        problem, started = self.start.problem, clock.now()
        enclosed = zonotope.gradients(problem, *case, symbols=self.scored)
        bound = Fraction(zonotope.bounds(problem, *case, enclosed).item(0), problem.one)
        proof = Subproof(bound, [{"rule": "linear" if self.scored else "interval"}], clock.now() - started)
        score = self.brancher.branching_score(case.region, enclosed) if self.scored else 1.0 * case.region.unstable
        units, progress = self.brancher.choose(case.region, score, parent.progress if parent else Progress.fresh(1))
        sizes = image(abs(enclosed.centre) + enclosed.summed(enclosed.generators), problem.bits).sum(0)
        head = self._head(case, int(units[0]), sizes)
        return _Node(case, [proof], min(bound, parent.reach) if parent else bound, head, progress, seconds, sizes)

    def _head(self, case: Case, unit: int, sizes: Array) -> dict[str, Any] | None:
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
        return _direction(case, sizes)


def _direction(case: Case, scores: Array) -> dict[str, Any]:
    free = [i for i in range(len(scores)) if i not in case.goal.fixed]
    return {"rule": "direction", "index": max(free, key=scores.__getitem__)}


def _doubts(moments: dict[str, Array], count: int) -> Array:
    """How far the mean of each direction is from ±1. Fixing one that the relaxation has decided gains nothing."""
    one = moments["1"] / (np.linalg.norm(moments["1"]) or 1)
    means = np.array([moments.get(f"t{i}", one) @ one for i in range(count)])
    return np.maximum(1 - abs(means), 1e-6)
