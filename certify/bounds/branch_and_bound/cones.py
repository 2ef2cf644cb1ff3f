"""Two trees of cells for each goal, one for a box and one for the cones over its faces. They become a leaf `cones`."""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.cells import CellExpander, CellFrontier, grown, unpacked
from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.branch_and_bound.expansion import Growth, Leaves
from certify.model.network import FloatNetwork
from certify.runtime import clock
from checker.elaborate.floats import image
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules import cones
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.second_order.cells import Cells, axes

BEAM, DEPTH = 8, 4  # so many cones are followed, through so many halvings of each axis


class Outside(Goal):
    """The same goal, on the cones."""


class ConeExpander(CellExpander):
    def __init__(self, problem: Problem, sizes: list[int], goals: list[Goal], choices: Choices) -> None:
        self.unbounded, self.sizes, self.box = problem, sizes, cones.Box(problem, sizes)
        super().__init__(self.box.inner, goals, root(self.box.inner).region, choices)
        self._axes = axes(self.problem)
        self._pull = abs(FloatNetwork.of(problem).layers[0].weight) @ np.eye(problem.inputs.stop)[:, self._axes]

    def __reduce__(self) -> tuple[Any, ...]:
        problem = self.unbounded
        return _rebuilt, ((problem.network, problem.question, problem.arithmetic), self.sizes, self.goals, self.choices)

    def assess(self, goal: Goal, cells: Cells, target: int) -> Growth:
        if not isinstance(goal, Outside):
            return super().assess(goal, cells, target)
        problem, started = self.problem, clock.now()
        found, blames = [0] * len(cells.lower), np.zeros(cells.lower.shape)
        for owner, regions, bounds in self.box.cones(goal, cells):
            for k, bound, blame in zip(owner.tolist(), bounds.tolist(), self._blame(regions), strict=True):
                if bound > found[k]:
                    found[k], blames[k] = bound, blame
        # A cell that reaches across the box has opposite faces, which share nothing.
        across = cells.upper - cells.lower >= (problem.ends[1] - problem.ends[0])[self._axes]
        blames[across & self.box.open.all(0)[self._axes]] = np.inf
        blames[blames == 0] = -1  # the way out of the box
        return grown(problem, cells, found, blames, target, (clock.now() - started) / 2, started)

    def floor(self, root: int, packed: Array) -> int:
        """About the bound that halving can reach on these cones: that of the loosest few, once they are narrow."""
        growth = self.assess(self.goals[root], unpacked(packed), -1)
        for _ in range(DEPTH * len(self._axes)):
            loosest = np.argsort(-np.array(growth.bounds, float))[:BEAM]
            if (growth.leaves.units[loosest] == NO_SPLIT).any():
                break
            growth = self.expand(root, Leaves(*(part[loosest] for part in growth.leaves)), -1)
        return max(growth.bounds)

    def _blame(self, regions: Regions) -> Array:
        """Per cone and axis, how far the axis moves the first layer's units, above all those with unknown slopes."""
        bits, first = self.problem.bits, self.problem.stages[0].units
        doubt = image((regions.slope_upper - regions.slope_lower)[:, first], bits) + 0.1
        return image((regions.upper - regions.lower)[:, self._axes], bits) * (doubt @ self._pull)


def _rebuilt(given: tuple[Any, Any, Any], sizes: list[int], goals: list[Goal], choices: Choices) -> ConeExpander:
    return ConeExpander(Problem(*given), sizes, goals, choices)


class ConeFrontier(CellFrontier):
    """Each root is followed by the one with its `Outside` goal."""

    def __init__(self, problem: Problem, roots: list[Case], choices: Choices, sizes: list[int]) -> None:
        super().__init__(problem, roots, choices)
        self.sizes = sizes

    def proof(self, upper: int) -> list[dict[str, Any]]:
        nodes, head = super().proof(upper), {"rule": "cones", "sizes": self.sizes}
        return [nodes[k] | head | {"outside": nodes[k + 1]["tree"]} for k in range(0, len(nodes), 2)]
