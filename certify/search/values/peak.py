"""The largest value of some rows on a domain: CROWN, then tuned lines, then tuned ranges, then a case tree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.branch_and_bound.alpha_crown import alpha_crown
from certify.bounds.passes import pass_seconds
from certify.bounds.values.cells import BestPoint, Cells
from certify.bounds.values.lines import Relaxation
from certify.bounds.values.tree import ValueTree
from certify.model.network import FloatNetwork
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.witness.exact import pulled_in
from checker.elaborate.floats import image
from checker.kernel import Combinations, Domain, Values, ValueTheorem
from checker.kernel.rules.value import ValueLeaf

CLIMB_STEPS, CLIMBED_ROWS = 12, 16
BATCH, BATCH_UNITS = 128, 1 << 16  # the most cases that are split at once, and the most units in them
MAX_SPLITS, MAX_UNITS = 100_000, 1 << 24  # of a tree, which must fit the memory
SAFETY = 1.3  # on the estimate of the check's time
DOUBT = 1e-4  # of the spread: how far the kernel's bound may be above the estimate, beside its last places


class Peak(NamedTuple):
    """`point` is the best one found. It lies in the domain."""

    theorem: ValueTheorem
    proof: dict[str, Any]
    point: Sequence[Fraction]


def peak(
    values: Values,
    domain: Domain,
    rows: Combinations,
    budget: Budget,
    *,
    enough: Fraction | None = None,
    gap: float = 0.01,
) -> Peak:
    """A theorem, however little time is left. The budget includes its check.

    The search ends when the bound is within `gap` of the best point's value, as a share of the spread of the values.
    With `enough` it ends when the bound is strictly below that, or a point shows that it cannot be. A tree that falls
    short of it is not worth its check, and is dropped.
    """
    search = _Search(values, domain, rows, budget, enough, gap)
    if search.unsettled():
        search.narrow()
        search.branch()
    point, proof = search.point(), search.proof()
    return Peak(values.verify(domain, rows, proof), proof, point)


class _Search:
    """All numbers are those of the rescaled problem."""

    def __init__(
        self, values: Values, domain: Domain, rows: Combinations, budget: Budget, enough: Fraction | None, gap: float
    ) -> None:
        self.budget, self.gap, self.network = budget, gap, FloatNetwork.of(values.problem)
        self.enough = None if enough is None else float(max(-(1 << 900), min(enough / values.unit, 1 << 900)))
        self._start(values, domain, rows)
        self.hints: list[dict[str, Any]] = []
        self.leaf_seconds = 0.0
        relaxation, forms = Relaxation(self.problem, self.network, self.case.region), image(self.case.goal.rows, 0)
        self.best = best = BestPoint(self.network, forms, Cells.of(self.problem, self.case.region, relaxation.ball))
        top = forms[np.argsort(-best.most)[:CLIMBED_ROWS]]
        best.climb(best.domain.centres.repeat(2 * len(top), 0), np.r_[top, -top], CLIMB_STEPS)
        self.tree = ValueTree(relaxation, self.case.region, best, self.level, self._spare())

    def _start(self, values: Values, domain: Domain, rows: Combinations) -> None:
        """The ranges are CROWN's if there is time to find them twice."""

        def affordable(unstable: Any) -> bool:
            """Each unit takes two passes, and at these bits a pass takes twice as long as with one limb."""
            return 2 * 4 * float(self.network.counts(unstable)[1:] @ pass_seconds(self.network)[1:]) <= left

        left = max(self.budget.left(), 0.1)
        for ranges in ["linear"] if affordable(np.ones(values.problem.size, bool)) else ["interval", "linear"]:
            started = clock.now()
            self.problem, self.case = values.start(domain, rows, ranges)
            self.start_seconds = self.root_seconds = clock.now() - started
            if not affordable(self.case.region.unstable[0]):
                break

    @property
    def level(self) -> float:
        """A case with an estimate below this needs no more work."""
        last_places = 64 * self.problem.size * 2.0**-self.problem.bits * float(abs(self.best.rows).max(initial=1))
        if self.enough is None:
            return self.best.value + max(self.gap, DOUBT) * self.best.spread + last_places
        return self.enough - DOUBT * self.best.spread - last_places

    def unsettled(self) -> bool:
        return self.best.value < self.level <= self.tree.bound

    def _spare(self, tree: ValueTree | None = None) -> Budget:
        """What the check of the tree leaves. It splits a few hundred cases alone or in small batches."""
        seconds = self.root_seconds + self.start_seconds / 2
        if tree is not None and tree.splits:
            alone = min(tree.splits, 4 * math.sqrt(tree.splits)) * self.start_seconds / 2
            seconds += tree.split_seconds + alone + (tree.splits + len(tree.roots)) * self.leaf_seconds
        return self.budget.within(self.budget.left() - SAFETY * seconds)

    def narrow(self) -> None:
        """Tune the lines behind the ranges too. That sees no ball, and halving an input would undo it."""
        layers = sum(at.stop > at.start for at in self.tree.relaxation.columns)
        halved = self.tree.worth_halving(len(self.tree.relaxation.units))
        fitting = self.problem.uses_crown and self.problem.ball is None and not halved
        if fitting and layers > 1 and 8 * layers * self.start_seconds < (spare := self._spare()).left():
            self.hints, self.case = alpha_crown(self.problem, self.case, spare.within(spare.left() / 4))
            self.root_seconds += len(self.hints) * self.start_seconds
            relaxation = Relaxation(self.problem, self.network, self.case.region)
            self.tree = ValueTree(relaxation, self.case.region, self.best, self.level, self._spare())

    def branch(self) -> None:
        tree, size, started = self.tree, self.problem.size, clock.now()
        if not self.unsettled() or self._spare().left() < 6 * self.start_seconds:
            return
        goal = self.case.goal
        ValueLeaf({}).bound(self.problem, self.case._replace(goal=replace(goal, rows=goal.rows[:1])), None)
        self.leaf_seconds, each = clock.now() - started, 2 * self.start_seconds
        while self.unsettled() and tree.splits < min(MAX_SPLITS, MAX_UNITS // size):
            spare, started = self._spare(tree), clock.now()
            affordable = spare.left() / (each + SAFETY * (each + self.leaf_seconds))
            count = int(min(BATCH, max(1, BATCH_UNITS // size), 2 + tree.splits // 8, affordable))
            self.budget.report(f"splitting for a value: {tree.splits:,} cases")
            if not (count := tree.grow(count, self.level, spare)):
                return
            each = (clock.now() - started) / count

    def proof(self) -> dict[str, Any]:
        if self.enough is None:
            nodes = self.tree.nodes(-math.inf)
        else:
            short = self.tree.bound >= self.level
            nodes = self.tree.nodes(max(node.bound for node in self.tree.roots) if short else self.level)
        return {"ranges": self.problem.ranges, "nodes": [*self.hints, *nodes]}

    def point(self) -> list[Fraction]:
        question, exponents = self.problem.question, self.problem.arithmetic["units"][self.problem.inputs]
        near = map(Fraction, np.ldexp(self.best.point, exponents).tolist())
        box: Any = question.domain.box
        inside = [min(max(x, low), high) for x, (low, high) in zip(near, box, strict=True)]
        return pulled_in(question, [inside], 32)[0]
