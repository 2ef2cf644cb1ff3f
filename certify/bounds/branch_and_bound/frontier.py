"""A case tree that grows best first, in bounded memory.

A node is a few numbers. Only leaves that may still be split keep their regions, and if these outgrow their
allowance, those with the lowest bounds lose them, to be derived again from the root if they are ever needed.
"""

from __future__ import annotations

import heapq
from array import array
from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.expansion import Growth, Leaves, pack
from certify.bounds.solver import children
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules import branching
from checker.kernel.rules.case import Case, Regions

MAX_NODES = 2_000_000
REGION_BYTES = 1 << 30

_LINEAR = {"rule": "linear"}


class Frontier:
    """Nodes 0, 1, ... are the roots. Bounds are the kernel's integers.

    A node's `reach` is the least bound on its path: the proof may stop at any ancestor.
    """

    def __init__(self, problem: Problem, roots: list[Case], region_bytes: int = REGION_BYTES) -> None:
        self.problem, self.roots, self.region_bytes = problem, roots, region_bytes
        self.parent, self.child, self.unit, self.root = (array("i") for _ in range(4))
        self.reach: list[int] = []
        self.nodes: dict[int, list[dict[str, Any]]] = {}
        self.heap: list[tuple[int, int, float, float, bool]] = []  # (-reach, node, slack, stalled, phased)
        self.regions: dict[int, Array] = {}
        self.busy: set[int] = set()
        self.settled = 0  # the largest reach of a leaf that is out of the heap for good
        self.check_seconds = 0.0
        self._bytes_each = 0

    @property
    def upper(self) -> int:
        return max([self.settled, *(-entry[0] for entry in self.heap[:1]), *(self.reach[k] for k in self.busy)])

    def useful(self, target: int) -> bool:
        """Whether a split can lower the tree's bound."""
        return bool(self.heap) and -self.heap[0][0] > max(target, self.settled) and len(self.reach) < MAX_NODES

    def pop(self, count: int, target: int) -> tuple[list[int], Leaves]:
        """Up to `count` of the loosest leaves, of one root."""
        entries = [heapq.heappop(self.heap)]
        others: list[tuple[int, int, float, float, bool]] = []
        while len(entries) + len(others) < count * len(self.roots) and len(entries) < count and self.useful(target):
            entry = heapq.heappop(self.heap)
            (entries if self.root[entry[1]] == self.root[entries[0][1]] else others).append(entry)
        for entry in others:
            heapq.heappush(self.heap, entry)
        _, chosen, slack, stalled, phased = map(list, zip(*entries, strict=True))
        self.busy.update(chosen)
        if lost := [k for k in chosen if k not in self.regions]:
            self.regions.update(zip(lost, pack(self._derive(lost)), strict=True))
        packed, units = np.array([self.regions.pop(k) for k in chosen]), np.array([self.unit[k] for k in chosen])
        return chosen, Leaves(packed, units, np.array(slack), np.array(stalled), np.array(phased))

    def attach(self, parents: list[int] | None, growth: Growth) -> None:
        """Two new leaves below each parent, or with None a new root."""
        first, reach = len(self.reach), growth.bounds
        if parents is None:
            self.parent.append(-1)
            self.root.append(first)
        else:
            self.busy.difference_update(parents)
            for k, parent in enumerate(parents):
                self.child[parent] = first + 2 * k
            self.parent.extend(parent for parent in parents for _ in range(2))
            self.root.extend([self.root[parents[0]]] * len(reach))
            reach = [min(bound, self.reach[parents[k // 2]]) for k, bound in enumerate(reach)]
        units = np.full(len(reach), NO_SPLIT)
        units[growth.above] = growth.leaves.units
        self.reach += reach
        self.unit.extend(units.tolist())
        self.child.extend([0] * len(reach))
        self.nodes.update({first + k: nodes for k, nodes in growth.nodes.items()})
        self.check_seconds += growth.check_seconds
        self.settled = max([self.settled, *(reach[k] for k in np.flatnonzero(units == NO_SPLIT))])

        packed, _, *rest = growth.leaves
        for k, region, slack, stalled, phased in zip(
            growth.above.tolist(), packed, *(r.tolist() for r in rest), strict=True
        ):
            if units[k] != NO_SPLIT:
                self.regions[first + k] = region.copy()
                heapq.heappush(self.heap, (-reach[k], first + k, slack, stalled, phased))
        self._bytes_each = max(
            self._bytes_each, 200 + packed.shape[1] * (48 if packed.dtype == object else packed.itemsize)
        )
        if len(self.regions) > (allowed := self.region_bytes // self._bytes_each):
            for k in heapq.nsmallest(len(self.regions) - 2 * allowed // 3, self.regions, key=self.reach.__getitem__):
                del self.regions[k]

    def _derive(self, leaves: list[int]) -> Regions:
        """Repeat the splits that lead to these leaves, a level at a time."""
        below: dict[int, set[int]] = {}
        for k in leaves:
            while self.parent[k] >= 0:
                below.setdefault(self.parent[k], set()).add(k)
                k = self.parent[k]
        known = {self.root[leaves[0]]: self.roots[self.root[leaves[0]]].region}
        while level := [k for k in known if k in below]:
            parents = Regions.join([known.pop(k) for k in level])
            halves = branching.split(self.problem, parents, np.array([self.unit[k] for k in level]))
            for row, parent in enumerate(level):
                for k in below[parent]:
                    case = Case(self.roots[self.root[k]].goal, halves.take([2 * row + k - self.child[parent]]))
                    for node in self.nodes.get(k, ()):
                        [case] = children(self.problem, case, node)
                    known[k] = case.region
        return Regions.join([known[k] for k in leaves])

    def proof(self, upper: int) -> list[dict[str, Any]]:
        """The roots' subtrees in turn, each cut off wherever a node already proves `upper`."""
        result: list[dict[str, Any]] = []
        splits = [{"rule": "split", "unit": unit, "cases": 2} for unit in range(self.problem.size)]
        stack = list(reversed(range(len(self.roots))))
        while stack:
            k = stack.pop()
            if k in self.nodes:
                result += self.nodes[k]
                if result[-1]["rule"] == "empty":
                    continue
            if self.reach[k] <= upper:
                result.append(_LINEAR)
            else:
                result.append(splits[self.unit[k]])
                stack += self.child[k] + 1, self.child[k]
        return result
