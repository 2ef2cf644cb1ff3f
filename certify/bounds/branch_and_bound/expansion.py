"""The work on a batch of leaves: split each, and bound the halves with the kernel's own linear rule.

So the search knows exactly what the check will find, and about how long that will take.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT, Brancher, Progress
from certify.bounds.branch_and_bound.phases import PhaseOracle
from certify.bounds.solver import children
from certify.runtime import clock
from checker.elaborate.floats import image
from checker.kernel import Array, Index, Integers
from checker.kernel.problem import Problem
from checker.kernel.rules import branching, zonotope
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root

MAX_FLATS = 8  # in a row, below one split


class Leaves(NamedTuple):
    """Leaves that may need a split, a row each. `phased` tells whether a phase was split above."""

    packed: Array
    units: Index
    slack: Array
    stalled: Array
    phased: Array


class Growth(NamedTuple):
    """New leaves. Those in `above` exceed the target, and are described in `leaves`.

    `nodes` holds, for a few, the "flat" nodes that lead to the leaf and perhaps an "empty" one that replaces it.
    """

    bounds: list[int]
    nodes: dict[int, list[dict[str, Any]]]
    above: Index
    leaves: Leaves
    points: Array
    check_seconds: float
    seconds: float = 0.0  # that the search took


class Expanding(Protocol):
    """Bounds the leaves of a tree. It must pickle, for a cluster."""

    def plant(self, case: Case) -> Growth:
        """A tree's root, as a leaf."""

    def expand(self, root: int, leaves: Leaves, target: int) -> Growth:
        """The two halves of each leaf, in order."""


def pack(regions: Regions) -> Array:
    whole = Integers.join(list(regions), 1).measure()
    return whole.data.astype(np.int32) if whole.bound < 1 << 31 else whole.data


def unpack(packed: Array) -> Regions:
    return Regions(*map(Integers.of, np.split(packed, 4, axis=1)))


class Expander:
    def __init__(self, problem: Problem, goals: list[Goal], whole: Regions, generic: Array) -> None:
        self.problem, self.goals = problem, goals
        self.brancher, self.oracle = Brancher(problem, whole), PhaseOracle(problem, generic)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker builds its own, since a problem's tables do not pickle."""
        problem = self.problem
        return _rebuilt, ((problem.network, problem.question, problem.arithmetic), self.goals, self.oracle.generic)

    def expand(self, root: int, leaves: Leaves, target: int) -> Growth:
        started = clock.now()
        halves = branching.split(self.problem, unpack(leaves.packed), leaves.units)
        seconds = clock.now() - started
        progress = Progress(np.repeat(leaves.slack, 2), np.repeat(leaves.stalled, 2))
        phased = np.repeat(leaves.phased.astype(bool) | self.problem.relu[leaves.units], 2)
        growth = self.assess(self.goals[root], halves, progress, phased, target)
        return growth._replace(check_seconds=growth.check_seconds + seconds, seconds=clock.now() - started)

    def plant(self, case: Case) -> Growth:
        return self.assess(*case, Progress.fresh(1), np.zeros(1, bool), 0)

    def assess(self, goal: Goal, regions: Regions, before: Progress, phased: Array, target: int) -> Growth:
        problem, started = self.problem, clock.now()
        enclosed = zonotope.gradients(problem, goal, regions, symbols=True)
        bounds = zonotope.bounds(problem, goal, regions, enclosed).tolist()
        each = (clock.now() - started) / regions.total
        seconds = each * regions.total / 2  # half of a tree's nodes are leaves
        score = self.brancher.branching_score(regions, enclosed)
        points = image((regions.lower + regions.upper)[:, problem.inputs], problem.bits + 1)

        nodes: dict[int, list[dict[str, Any]]] = {}
        doubtful = np.flatnonzero(phased & np.array([bound > target for bound in bounds]))
        if len(doubtful):
            found, inside = self.oracle.inside(regions.take(doubtful))
            points[doubtful[found]], doubtful = inside[found], doubtful[~found]
        for k in doubtful.tolist():
            while bounds[k] > target and len(nodes.get(k, ())) < MAX_FLATS:
                case = Case(goal, regions.take([k]))
                node, point = self.oracle.decide(case.region)
                if point is not None:
                    points[k] = point
                if node is None:
                    break
                nodes.setdefault(k, []).append(node)
                if node["rule"] == "empty":
                    bounds[k], seconds = 0, seconds + self.oracle.check_seconds - each  # it needs no zonotope
                else:
                    started = clock.now()
                    [(_, flat)] = children(problem, case, node)
                    seconds += clock.now() - started
                    alone = zonotope.gradients(problem, goal, flat, symbols=True)
                    bounds[k], score[k] = (
                        zonotope.bounds(problem, goal, flat, alone).item(0),
                        self.brancher.branching_score(flat, alone)[0],
                    )
                    regions = Regions(*(part.replaced([k], new) for part, new in zip(regions, flat, strict=True)))

        above = np.flatnonzero([bound > target for bound in bounds])
        kept, progress = regions.take(above), Progress(before.slack[above], before.stalled[above])
        units = np.full(len(above), NO_SPLIT)
        if len(above):
            units, progress = self.brancher.choose(kept, score[above], progress)
        return Growth(bounds, nodes, above, Leaves(pack(kept), units, *progress, phased[above]), points[above], seconds)


def _rebuilt(given: tuple[Any, Any, Any], goals: list[Goal], generic: Array) -> Expander:
    region = root(problem := Problem(*given)).region
    return Expander(problem, goals, region, generic)
