"""One tree for all entries. The leaves in which some entry misses its target by the most are split first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.slopes.leaves import Grower, Grown, Leaf
from certify.search.slopes.samples import Samples
from checker.kernel import Array

MAX_BYTES = 1 << 29  # of the leaves
MAX_NODES = 1 << 19
CHECK_MARGIN = 1.15  # the check also decodes the nodes and gathers their regions
EXPLORING = 0.3  # the time for more points, over that of the check
LEAST_GAIN = 0.03  # of the mean excess, from doubling a tree that can only split phases


class Tree:
    """`open` are the nodes that are leaves and can be split, and `ends` theirs. `settled` is the hull of the others."""

    def __init__(self, grower: Grower, samples: Samples) -> None:
        self.grower, self.samples, self.check_seconds, self.exploring = grower, samples, 0.0, 0.0
        self.nodes, self.first_child = list[Leaf](), dict[int, int]()
        self.open, self.ends = np.zeros(0, np.intp), np.zeros((0, *samples.best.shape))
        self.settled = np.full(samples.best.shape, -np.inf)
        self._add([grower.plant(lambda ends: (ends - samples.best) / samples.sizes)])
        self.room = min(MAX_NODES, MAX_BYTES // (self.nodes[0].packed.nbytes + samples.best.nbytes))

    @property
    def hull(self) -> Array:
        return np.maximum(self.settled, self.ends.max(0, initial=-np.inf))

    def proof(self) -> dict[str, Any]:
        arithmetic = self.grower.start.problem.arithmetic
        return {"arithmetic": arithmetic, "nodes": self.grower.written(self.nodes, self.first_child)}

    def grow(self, targets: Callable[[], Array], budget: Budget, patient: bool) -> None:
        """Until the targets are met, or as nearly as the settled leaves allow. The budget must also hold the check.

        Unless it is `patient`, it gives up where splits of phases gain too little.
        """
        milestone, before = 2 * len(self.nodes) + 64, np.inf
        while budget.left() > self.check_seconds and len(self.nodes) < self.room:
            target, sizes = np.maximum(targets(), self.settled), self.samples.sizes

            def excess(ends: Array, target: Array = target, sizes: Array = sizes) -> Array:
                return (ends - target) / sizes

            missed = excess(self.ends).max((1, 2, 3))
            chosen = np.argsort(-missed, kind="stable")[: min(np.count_nonzero(missed > 0), 2 + len(self.nodes) // 12)]
            if not len(chosen):
                return
            if len(self.nodes) >= milestone and not (patient or self.grower.halves):
                if (now := excess(self.hull).clip(0).mean()) > (1 - LEAST_GAIN) * before:
                    return
                milestone, before = 2 * len(self.nodes), now
            done, grown = 0, list[Grown]()
            while done < len(chosen) and budget.left() > self.check_seconds + sum(g.check_seconds for g in grown):
                batch = self.open[chosen[done : done + self.grower.batch]]
                grown.append(self.grower.split([self.nodes[k] for k in batch], excess))
                done += len(batch)
            parents = self.open[chosen[:done]].tolist()
            self.first_child |= {k: len(self.nodes) + 2 * place for place, k in enumerate(parents)}
            self.open, self.ends = np.delete(self.open, chosen[:done]), np.delete(self.ends, chosen[:done], 0)
            self._add(grown)
            if grown and self.exploring < EXPLORING * self.check_seconds:
                started = clock.now()
                self.samples.explore(budget.within(budget.left() / 20), 2, self.hull > target)
                self.exploring += clock.now() - started

    def _add(self, grown: list[Grown]) -> None:
        numbers, ends = [self.open], [self.ends]
        for leaves, found, points, seconds in grown:
            alive = found.max((1, 2, 3)) > -np.inf
            splits = alive & np.array([leaf.unit != NO_SPLIT for leaf in leaves])
            self.settled = np.maximum(self.settled, found[~splits].max(0, initial=-np.inf))
            numbers.append(len(self.nodes) + np.flatnonzero(splits))
            ends.append(found[splits])
            self.nodes += leaves
            self.check_seconds += CHECK_MARGIN * seconds
            self.samples.offer(points[alive])
        self.open, self.ends = np.concatenate(numbers), np.concatenate(ends)
