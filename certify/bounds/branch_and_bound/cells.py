"""A tree of cells of the inputs, which becomes one second-order leaf.

Its cells are bounded by the kernel's own functions, so the search knows what the check will find.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.branch_and_bound.expansion import Growth, Leaves
from certify.bounds.branch_and_bound.frontier import Frontier
from certify.runtime import clock
from checker.elaborate.floats import image
from checker.kernel import Array, Index, Integers
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.second_order.cells import WHOLE, Cells, axes
from checker.kernel.rules.second_order.jacobian import Jacobian, jacobian
from checker.kernel.rules.second_order.layers import Linearised, linearise
from checker.kernel.rules.second_order.leaf import bounds
from checker.kernel.rules.second_order.products import rewritten

NARROWEST = 16  # last places of a side that is still halved


class CellExpander:
    """In its `Leaves`, `packed` holds the ends of a cell, and `units` the axis to halve."""

    def __init__(self, problem: Problem, goals: list[Goal], whole: Regions, choices: Choices) -> None:
        self.problem, self.goals, self.whole, self.choices = problem, goals, whole, choices
        self._leaf = choices.leaf(problem)
        self.chain = rewritten(problem, choices.pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        problem = self.problem
        return _rebuilt, ((problem.network, problem.question, problem.arithmetic), self.goals, self.choices)

    def plant(self, case: Case) -> Growth:
        return self.assess(case.goal, Cells.of(self.problem, case.region), 0)

    def expand(self, root: int, leaves: Leaves, target: int) -> Growth:
        return self.assess(self.goals[root], unpacked(leaves.packed).halves(leaves.units), target)

    def bounds(self, root: int, packed: Array) -> list[int]:
        return self.assess(self.goals[root], unpacked(packed), 0).bounds

    def rounding(self, root: int, packed: Array) -> int:
        """About how much of a bound is due to rounding: the least spread of the Jacobian at a point of these cells."""
        problem, (lower, upper) = self.problem, unpacked(packed[:4])
        layers = linearise(problem, self.chain, self.whole, Cells(*[(lower + upper) >> 1] * 2), self.choices.symbols)
        return min(jacobian(problem, self.chain, self.goals[root].rows, layers).spread.sum(0).max(0).tolist())

    def assess(self, goal: Goal, cells: Cells, target: int) -> Growth:
        problem, (_, symbols, signs), started = self.problem, self.choices, clock.now()
        found, blames, checking = [], [], 0.0
        for batch in self._leaf.batches(problem, goal, cells):
            began = clock.now()
            layers = linearise(problem, self.chain, self.whole, batch, symbols)
            enclosed = jacobian(problem, self.chain, goal.rows, layers)
            found += bounds(problem, goal, enclosed, signs).tolist()
            checking += (clock.now() - began) / 2  # half of a tree's nodes are leaves
            blames.append(blame(problem, layers, enclosed, symbols))
        return grown(problem, cells, found, np.concatenate(blames), target, checking, started)


def grown(
    problem: Problem, cells: Cells, found: list[int], blames: Array, target: int, checking: float, started: float
) -> Growth:
    """The cells with these bounds, as leaves. Each is to be halved along its most blamed axis, if any is not -1."""
    above = np.flatnonzero([bound > target for bound in found])
    lower, upper = cells.take(above)
    blames = np.where(upper - lower >= NARROWEST, blames[above], -1)
    along = np.where((blames >= 0).any(1), blames.argmax(1), NO_SPLIT)
    points = np.repeat(image(problem.ends[0] + problem.ends[1], problem.bits + 1)[None], len(above), 0)
    points[:, axes(problem)] = image(lower + upper, problem.bits + 1)
    leaves = Leaves(Integers.join([lower, upper], 1).data, along, *np.zeros((3, len(above))))
    return Growth(found, {}, above, leaves, points, checking, clock.now() - started)


def unpacked(packed: Array) -> Cells:
    return Cells(*map(Integers.of, np.split(packed, 2, axis=1)))


def blame(problem: Problem, layers: list[Linearised], enclosed: Jacobian, symbols: Index) -> Array:
    """Per cell and axis, how much of the Jacobian's spread the axis causes.

    An axis answers for its own generator. A unit's generators are shared out as the axes move its pre-activation, and
    count twice, since they are of the second order.
    """
    bits, count = problem.bits, len(axes(problem))
    sizes = image(abs(enclosed.generators).sum(0).sum(0), bits)
    by_unit = sizes[:, count + len(symbols) :]
    by_unit[:, symbols - problem.inputs.stop] += sizes[:, count : count + len(symbols)]
    moves = np.concatenate([abs(image(layer.slopes.z[:count], bits)) for layer in layers], 2)
    shared = np.einsum("acu,cu->ca", moves, by_unit / (moves.sum(0) + 1e-300))
    return np.nan_to_num(sizes[:, :count] / 2 + shared)


def _rebuilt(given: tuple[Any, Any, Any], goals: list[Goal], choices: Choices) -> CellExpander:
    return CellExpander(problem := Problem(*given), goals, root(problem).region, choices)


class CellFrontier(Frontier):
    """Cells are small, so none is ever given up."""

    def __init__(self, problem: Problem, roots: list[Case], choices: Choices) -> None:
        super().__init__(problem, roots, region_bytes=1 << 62)
        self.choices = choices

    def proof(self, upper: int) -> list[dict[str, Any]]:
        """A leaf for each root, whose tree is cut off wherever a cell already proves `upper`."""
        halved, result = np.array([reach > upper for reach in self.reach]), []
        unit, child = np.array(self.unit), np.array(self.child)
        for first in range(len(self.roots)):
            level, tree = np.array([first]), []
            while len(level):
                tree += np.where(halved[level], unit[level], WHOLE).tolist()
                level = (child[level[halved[level]], None] + [0, 1]).ravel()
            result.append(self.choices.node(tree))
        return result
