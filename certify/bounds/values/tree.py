"""Best-first branch and bound for values, with a tree for each row of the goal.

The kernel derives the regions, so they are the ones that the check will find. Their bounds are estimates in floating
point. A region costs far more than a bound, so several ReLUs are tried in floating point before one is split.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import KINKS_PER_INPUT, NO_SPLIT, Brancher, Progress
from certify.bounds.values.cells import BestPoint
from certify.bounds.values.lines import Hulls, Relaxation, Tuned
from certify.runtime import clock
from certify.runtime.budget import Budget
from checker.kernel import Array, Index
from checker.kernel.rules.branching import split
from checker.kernel.rules.case import Regions
from checker.kernel.rules.value import MAX_ENTRIES

ROOT_STEPS, STEPS, TRIAL_STEPS, LAST_STEPS = 40, 20, 3, 200
CANDIDATES = 8
FEW_INPUTS = 20  # with more, halving one of them gains less than deciding a ReLU


@dataclass(eq=False)
class Node:
    """`plain` is the bound without hints. Only a node that may still be split keeps its region."""

    row: int
    plain: float
    lines: Tuned
    region: Regions | None
    progress: tuple[float, float] = (math.inf, 0)
    unit: int = NO_SPLIT
    exhausted: bool = False  # whether tuning its lines gains no more
    children: list[Node] = field(default_factory=list)

    @property
    def bound(self) -> float:
        return float(self.lines.bound)

    def __lt__(self, other: Node) -> bool:
        return self.bound > other.bound


class ValueTree:
    """Cases whose bound is below a `level` need no work. `split_seconds` is the kernel's time for the splits."""

    def __init__(self, relaxation: Relaxation, root: Regions, best: BestPoint, level: float, budget: Budget) -> None:
        self.relaxation, self.problem, self.root, self.best = relaxation, relaxation.problem, root, best
        self.splits, self.split_seconds, self.closed = 0, 0.0, -math.inf
        self.inputs = np.count_nonzero((root.upper - root.lower)[0, self.problem.inputs] > 2)
        self._brancher: Brancher | None = None
        rows = np.arange(len(best.rows))
        plain, found = self._bounded(relaxation.hulls(root).take(0 * rows), rows, None, ROOT_STEPS, level, budget)
        self.roots = [Node(k, plain[k], found.take(k), root) for k in rows.tolist()]
        self.open = sorted(self.roots)

    @property
    def bound(self) -> float:
        return max(self.closed, self.open[0].bound if self.open else -math.inf)

    def worth_halving(self, kinks: Any) -> Any:
        """Whether the inputs are few, also beside this many undecided ReLUs."""
        return (self.inputs <= FEW_INPUTS) & (kinks > KINKS_PER_INPUT * self.inputs)

    def grow(self, count: int, level: float, budget: Budget) -> int:
        """Split up to so many of the worst cases, and say how many there were."""
        nodes: list[Node] = []
        while self.open and len(nodes) < count and self.open[0].bound >= max(level, self.closed):
            nodes.append(heapq.heappop(self.open))
        if not nodes:
            return 0
        regions, rows = Regions.join([node.region for node in nodes if node.region]), np.array([n.row for n in nodes])
        lines = Tuned.join([node.lines for node in nodes])
        units, progress = self._choose(nodes, regions, rows, lines, level, budget)
        for node, unit in zip(nodes, units.tolist(), strict=True):
            node.region, node.unit = None, unit
        if len(stuck := np.flatnonzero(units == NO_SPLIT)):
            self._retune([nodes[k] for k in stuck], regions.take(stuck), level, budget)
        if len(chosen := np.flatnonzero(units != NO_SPLIT)):
            started, twice = clock.now(), chosen.repeat(2)
            halves = split(self.problem, regions.take(chosen), units[chosen])
            self.splits, self.split_seconds = self.splits + len(chosen), self.split_seconds + clock.now() - started
            hulls = self.relaxation.hulls(halves)
            plain, found = self._bounded(hulls, rows[twice], lines.take(twice), STEPS, level, budget)
            plain[halves.empty] = found.bound[halves.empty] = -math.inf
            for k, parent in enumerate(twice.tolist()):
                child = Node(nodes[parent].row, plain[k], found.take(k), None, progress[parent])
                nodes[parent].children.append(child)
                self._keep(child, halves.take([k]) if child.bound >= level else None)
        return len(nodes)

    def _keep(self, node: Node, region: Regions | None) -> None:
        """Without a region, its bound is final."""
        node.region = region
        if region is None:
            self.closed = max(self.closed, node.bound)
        else:
            heapq.heappush(self.open, node)

    def _retune(self, nodes: list[Node], regions: Regions, level: float, budget: Budget) -> None:
        """Where nothing is left to split, only better shifts can help. They are sought for as long as they gain.

        After that, halving one of few inputs makes the shifts matter less.
        """
        rows, start = np.array([node.row for node in nodes]), Tuned.join([node.lines for node in nodes])
        hulls = self.relaxation.hulls(regions)
        forms = self.best.rows[rows]
        solved, points = self.relaxation.solved(hulls, forms, start)
        self.best.climb(points, forms, 0)
        best = start.or_better(self.relaxation.tuned(hulls, forms, start.slopes, solved, 0, level, budget))
        _, found = self._bounded(hulls, rows, best, LAST_STEPS, level, budget)
        gaining = (found.bound >= level) & (found.bound - level < 0.9 * (start.bound - level))
        for k, node in enumerate(nodes):
            halved = found.bound[k] >= level and self.inputs <= FEW_INPUTS and not node.exhausted
            node.lines, node.exhausted = found.take(k), not gaining[k]
            self._keep(node, regions.take([k]) if gaining[k] or halved else None)

    def _bounded(
        self, hulls: Hulls, rows: Index, start: Tuned | None, steps: int, level: float, budget: Budget
    ) -> tuple[Array, Tuned]:
        """The bounds without hints, and the best lines. Only those that are not below the level are tuned."""
        relaxation, forms = self.relaxation, self.best.rows[rows]
        found = relaxation.plain(hulls, forms)
        plain = found.bound.copy()
        if start is not None and plain.max() >= level:
            found = found.or_better(relaxation.tuned(hulls, forms, *start[3:], 0, level, budget))
        if len(at := np.flatnonzero(found.bound >= level)):
            tuned = relaxation.tuned(hulls.take(at), forms[at], *found.take(at)[3:], steps, level, budget)
            for part, better in zip(found, tuned, strict=True):
                part[at] = better
            self.best.climb(tuned.point, forms[at], 2, 0.2)
        return plain, relaxation.written(hulls, found)

    def _choose(
        self, nodes: list[Node], regions: Regions, rows: Index, lines: Tuned, level: float, budget: Budget
    ) -> tuple[Index, list[tuple[float, float]]]:
        """Halve an input if there are few, or if smooth units cause most of the slack. Otherwise decide a ReLU."""
        relaxation, hulls = self.relaxation, self.relaxation.hulls(regions)
        slack = (abs(lines.y) + 1e-9 * abs(lines.y).max(1, keepdims=True, initial=1e-100)) * hulls.heights
        units, progress = np.full(len(nodes), NO_SPLIT), Progress(*np.array([node.progress for node in nodes]).T)
        kinks = slack * (relaxation.relu & (hulls.flattest < hulls.steepest))
        if (halved := self.worth_halving(np.count_nonzero(kinks, axis=1)) | (2 * kinks.sum(1) < slack.sum(1))).any():
            self._brancher = self._brancher or Brancher(self.problem, self.root, phases=False)
            score = np.zeros((len(nodes), self.problem.size))
            score[:, relaxation.units] = np.where(relaxation.relu, kinks, slack)
            chosen, progress = self._brancher.choose(regions, score, progress)
            units[halved] = chosen[halved]
        if len(at := np.flatnonzero(~halved & kinks.any(1))):
            columns = self._tried(hulls.take(at), self.best.rows[rows[at]], lines.take(at), kinks[at], level, budget)
            units[at] = relaxation.units[columns]
        widths = (hulls.cells.upper - hulls.cells.lower) * self.problem.one
        exhausted = np.array([node.exhausted for node in nodes]) & (widths.max(1) > 2)
        units[exhausted] = widths.argmax(1)[exhausted]
        return units, list(zip(*progress, strict=True))

    def _tried(self, hulls: Hulls, forms: Array, lines: Tuned, slack: Array, level: float, budget: Budget) -> Index:
        """Of the ReLUs with the most slack, the one whose two cases gain most: the product of their gains decides."""
        score = slack * np.where(lines.y > 0, 1, 0.2)  # only a chord's slack is sure to count
        columns = np.argsort(-score, 1)[:, :CANDIDATES]
        owners = np.arange(len(forms)).repeat(2 * columns.shape[1])
        trials = hulls.take(owners).decided(columns.ravel().repeat(2), np.tile([False, True], columns.size))
        found = self.relaxation.tuned(trials, forms[owners], *lines.take(owners)[3:], TRIAL_STEPS, level, budget)
        gains = (lines.bound[owners] - np.maximum(found.bound, level)).clip(0).reshape(*columns.shape, 2)
        own = np.take_along_axis(score, columns, 1)
        merit = np.where(own > 0, (gains + 0.02 * own[..., None]).prod(2), -1)
        return columns[np.arange(len(columns)), merit.argmax(1)]

    def nodes(self, level: float) -> list[dict[str, Any]]:
        """The smallest part of the tree whose bounds are at most this level, or else the tree's own."""
        level = max(level, self.bound)
        fitting = len(self.roots) * self.problem.size <= MAX_ENTRIES
        if fitting and not any(node.children and node.bound > level for node in self.roots):
            return [self._leaf(self.roots, level)]
        head = [{"rule": "rows", "cases": len(self.roots)}] * (len(self.roots) > 1)
        return [*head, *self._preorder(level)]

    def _preorder(self, level: float) -> Iterator[dict[str, Any]]:
        stack = self.roots[::-1]
        while stack:
            if (node := stack.pop()).children and node.bound > level:
                yield {"rule": "split", "cases": 2, "unit": node.unit}
                stack += node.children[::-1]
            else:
                yield self._leaf([node], level)

    def _leaf(self, nodes: list[Node], level: float) -> dict[str, Any]:
        if all(node.plain <= level for node in nodes):
            return {"rule": "value"}
        return self.relaxation.leaf(Tuned.join([node.lines for node in nodes]))
