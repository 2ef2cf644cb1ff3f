"""The two kinds of leaf. Both are enclosed by the kernel's own functions, so the search knows what the check finds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT, Brancher, Progress
from certify.bounds.branch_and_bound.cells import NARROWEST, blame
from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.branch_and_bound.expansion import MAX_FLATS, pack, unpack
from certify.bounds.branch_and_bound.phases import PhaseOracle
from certify.bounds.solver import children
from certify.runtime import clock
from certify.search.start import Start
from checker.elaborate.floats import image
from checker.kernel import Array, Integers, slopes
from checker.kernel.batches import batch_size
from checker.kernel.rules import branching, zonotope
from checker.kernel.rules.case import Case, Regions
from checker.kernel.rules.second_order.cells import WHOLE, Cells, axes
from checker.kernel.rules.second_order.jacobian import jacobian
from checker.kernel.rules.second_order.layers import linearise
from checker.kernel.rules.second_order.products import rewritten
from checker.kernel.rules.signs import Signs

TRIAL_CELLS, TRIAL_DEPTH = 4, 10

Excess: TypeAlias = Callable[[Array], Array]  # of ends over their targets, in proportion to each entry's size


class Leaf(NamedTuple):
    """`unit` is where to split it. `nodes` are the "flat" ones that lead to it, and perhaps an "empty" one."""

    packed: Array
    unit: int
    nodes: tuple[dict[str, Any], ...] = ()
    slack: float = np.inf
    stalled: float = 0
    phased: bool = False


class Grown(NamedTuple):
    leaves: list[Leaf]
    ends: Array
    points: Array
    check_seconds: float


class Grower(Protocol):
    start: Start
    batch: int  # leaves that are split at once
    halves: bool  # whether it can halve inputs

    def plant(self, excess: Excess) -> Grown:
        """The root."""

    def split(self, leaves: Sequence[Leaf], excess: Excess) -> Grown:
        """The two halves of each leaf, in order."""

    def written(self, leaves: Sequence[Leaf], first_child: dict[int, int]) -> list[dict[str, Any]]:
        """The nodes of the proof, from all nodes of the tree."""


def _ends(lower: Integers, upper: Integers, bits: int) -> Array:
    return np.stack([-image(lower, bits), image(upper, bits)], 1).clip(-1e200, 1e200)


def _urgency(excess: Array) -> Array:
    """Per leaf and entry, a weight of at most 1 that is largest for the entries that miss their targets most."""
    missed = excess.max(1).clip(0, 1e100)
    return (missed / (missed.max((1, 2), keepdims=True) + 1e-300)) ** 2 + 1e-6


class Zonotopes:
    """Inputs are halved and phases split. Without `symbols` the leaves are plain intervals, and none is split."""

    def __init__(self, start: Start, generic: Array, symbols: bool) -> None:
        self.start, self.symbols, problem = start, symbols, start.problem
        self.signs, self.brancher = Signs(problem), Brancher(problem, start.case.region)
        self.oracle = PhaseOracle(problem, generic)
        self.batch, self.halves = -(-batch_size(problem) // 2), bool(len(self.brancher.inputs))

    def plant(self, excess: Excess) -> Grown:
        grown = self._assess(self.start.case.region, Progress.fresh(1), np.zeros(1, bool), excess)
        return grown._replace(check_seconds=2 * grown.check_seconds + self.start.seconds)

    def split(self, leaves: Sequence[Leaf], excess: Excess) -> Grown:
        problem, started = self.start.problem, clock.now()
        packed, units, _, slack, stalled, phased = zip(*leaves, strict=True)
        halves = branching.split(problem, unpack(np.array(packed)), np.array(units))
        seconds, progress = clock.now() - started, Progress(np.repeat(slack, 2), np.repeat(stalled, 2))
        grown = self._assess(halves, progress, np.repeat(phased | problem.relu[[*units]], 2), excess)
        return grown._replace(check_seconds=grown.check_seconds + seconds)

    def _enclosed(self, regions: Regions, excess: Excess) -> tuple[Array, Array]:
        """The ends, and each unit's part in the slack of those that miss their targets."""
        problem, rows = self.start.problem, len(self.start.case.goal.rows)
        enclosed = zonotope.gradients(problem, self.start.case.goal, regions, self.symbols)
        ends = _ends(*slopes.of_zonotope(self.signs, regions, enclosed), problem.bits)
        ends[regions.empty] = -np.inf
        sizes = abs(image(enclosed.generators, problem.bits)).clip(0, 1e100)
        widths = ends.sum(1).clip(1e-30)
        weights = _urgency(excess(ends)) * widths.max((1, 2), keepdims=True) / widths.clip(1e-6 * widths.max())
        noise = (sizes * weights.reshape(-1, problem.dimension)[enclosed.owner]).sum(1)
        places = enclosed.owner // rows * problem.size + enclosed.source
        return ends, np.bincount(places, noise, regions.total * problem.size).reshape(regions.total, -1)

    def _assess(self, regions: Regions, before: Progress, phased: Array, excess: Excess) -> Grown:
        problem, started = self.start.problem, clock.now()
        ends, score = self._enclosed(regions, excess)
        seconds = (clock.now() - started) / 2  # half of a tree's nodes are leaves
        points = image((regions.lower + regions.upper)[:, problem.inputs], problem.bits + 1)
        nodes: list[list[dict[str, Any]]] = [[] for _ in ends]
        doubtful = np.flatnonzero(phased & (excess(ends) > 0).any((1, 2, 3)))
        if len(doubtful):
            found, inside = self.oracle.inside(regions.take(doubtful))
            points[doubtful[found]], doubtful = inside[found], doubtful[~found]
        for k in doubtful.tolist():
            while (excess(ends[k]) > 0).any() and len(nodes[k]) < MAX_FLATS:
                node, point = self.oracle.decide(region := regions.take([k]))
                points[k] = points[k] if point is None else point
                if node is None:
                    break
                nodes[k].append(node)
                seconds += self.oracle.check_seconds
                if node["rule"] == "empty":
                    ends[k] = -np.inf
                else:
                    started = clock.now()
                    [(_, flat)] = children(problem, Case(self.start.case.goal, region), node)
                    seconds += clock.now() - started
                    (ends[k],), (score[k],) = self._enclosed(flat, excess)
                    regions = Regions(*(part.replaced([k], new) for part, new in zip(regions, flat, strict=True)))
        units, progress = self.brancher.choose(regions, score, before)
        fields = pack(regions), units.tolist(), map(tuple, nodes), *progress, phased
        return Grown([Leaf(*leaf) for leaf in zip(*fields, strict=True)], ends, points, seconds)

    def written(self, leaves: Sequence[Leaf], first_child: dict[int, int]) -> list[dict[str, Any]]:
        nodes, waiting = [*self.start.hints], [0]
        while waiting:
            leaf = leaves[k := waiting.pop()]
            nodes += leaf.nodes
            if k in first_child:
                nodes.append({"rule": "split", "cases": 2, "unit": leaf.unit})
                waiting += [first_child[k] + 1, first_child[k]]
            elif not leaf.nodes or leaf.nodes[-1]["rule"] != "empty":
                nodes.append({"rule": "linear" if self.symbols else "interval"})
        return nodes


def _width(start: Start, choices: Choices) -> float:
    """Of the Jacobian's enclosure, summed over a few cells as deep as a tree usually gets."""
    problem, (goal, whole), random = start.problem, start.case, np.random.default_rng(0)
    cells = Cells.of(problem, whole).take(np.zeros(TRIAL_CELLS, np.intp))
    for depth in range(TRIAL_DEPTH):
        halves = cells.halves(np.full(TRIAL_CELLS, depth % len(axes(problem))))
        cells = halves.take(2 * np.arange(TRIAL_CELLS) + random.integers(0, 2, TRIAL_CELLS))
    chain = rewritten(problem, choices.pairs)
    layers = linearise(problem, chain, whole, cells, choices.symbols)
    return float(image(jacobian(problem, chain, goal.rows, layers).spread, problem.bits).sum())


class SecondOrderCells:
    """Inputs are halved into cells, which all become one leaf of the proof. A leaf's `unit` is an axis."""

    halves = True

    def __init__(self, start: Start, choices: Choices) -> None:
        choices = choices.improved(start.problem, len(start.case.goal.rows), partial(_width, start))
        self.start, self.choices, self.signs = start, choices, Signs(start.problem)
        self.leaf, self.chain = choices.leaf(start.problem), rewritten(start.problem, choices.pairs)
        self.batch = int(np.clip(0.05 / choices.seconds(start.problem, len(start.case.goal.rows)), 1, 256))

    def plant(self, excess: Excess) -> Grown:
        grown = self._assess(Cells.of(self.start.problem, self.start.case.region), excess)
        return grown._replace(check_seconds=2 * grown.check_seconds + self.start.seconds)

    def split(self, leaves: Sequence[Leaf], excess: Excess) -> Grown:
        cells = Cells(*map(Integers.of, np.split(np.array([leaf.packed for leaf in leaves]), 2, axis=1)))
        return self._assess(cells.halves(np.array([leaf.unit for leaf in leaves])), excess)

    def _assess(self, cells: Cells, excess: Excess) -> Grown:
        problem, (goal, whole), symbols = self.start.problem, self.start.case, self.choices.symbols
        found, blames, seconds = [], [], 0.0
        for batch in self.leaf.batches(problem, goal, cells):
            started = clock.now()
            layers = linearise(problem, self.chain, whole, batch, symbols)
            enclosed = jacobian(problem, self.chain, goal.rows, layers)
            found.append(_ends(*slopes.of_cells(self.signs, whole, enclosed), problem.bits))
            seconds += (clock.now() - started) / 2  # half of a tree's nodes are leaves
            missed = excess(found[-1])
            urgent = (_urgency(missed) > 0.25) | (missed.max((1, 2, 3))[:, None, None] <= 0)
            generators = enclosed.generators * urgent.T[..., None]
            blames.append(blame(problem, layers, enclosed._replace(generators=generators), symbols))
        wide = cells.upper - cells.lower >= NARROWEST
        along = np.where(wide.any(1), np.where(wide, np.concatenate(blames), -1).argmax(1), NO_SPLIT)
        points = np.tile(image(problem.ends[0] + problem.ends[1], problem.bits + 1), (len(along), 1))
        points[:, axes(problem)] = image(cells.lower + cells.upper, problem.bits + 1)
        leaves = [Leaf(*leaf) for leaf in zip(Integers.join([*cells], 1).data, along.tolist(), strict=True)]
        return Grown(leaves, np.concatenate(found), points, seconds)

    def written(self, leaves: Sequence[Leaf], first_child: dict[int, int]) -> list[dict[str, Any]]:
        level, tree = [0], list[int]()
        while level:
            tree += [leaves[k].unit if k in first_child else WHOLE for k in level]
            level = [first_child[k] + side for k in level if k in first_child for side in (0, 1)]
        return [*self.start.hints, self.choices.node(tree)]
