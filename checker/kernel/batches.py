"""Walk a proof quickly. This file holds no rule: it gives the bound that applying `Proof.step` to every node gives.

Splits and zonotope leaves make up nearly all of a large tree, so many of them are applied at once. The subtrees below
the top of the tree are shared out among processes, and so are the cells of a second-order leaf there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.psd import Advisor
from checker.kernel.problem import Problem
from checker.kernel.proof import Proof
from checker.kernel.rules.branching import Split, split
from checker.kernel.rules.case import Case, Goal, Node, Regions
from checker.kernel.rules.second_order.leaf import SecondOrder
from checker.kernel.rules.zonotope import ZonotopeLeaf

# (task, count) -> task(0), ..., task(count - 1), in any order and on any number of processes. It is trusted.
Runner: TypeAlias = Callable[[Callable[[int], Any], int], Iterable[Any]]

SHARES = 16


class Batch(NamedTuple):
    """Region k must be proved by the subtree that starts at nodes[k]."""

    goal: Goal
    nodes: list[int]
    regions: Regions

    def take(self, chosen: list[int]) -> Batch:
        if chosen == list(range(len(self.nodes))):
            return self
        return Batch(self.goal, [self.nodes[k] for k in chosen], self.regions.take(chosen))


def largest_bound(proof: Proof, start: Case, advisor: Advisor | None, runner: Runner, cores: int = 1) -> Fraction:
    """Of all leaves, for the rescaled problem. The top of the tree is expanded here, and the rest handed out.

    `cores` bears only on the speed: a tree of many cheap nodes goes in few shares, so that its batches are full.
    """
    found, frontier = [start.goal.least], [Batch(start.goal, [0], start.region)]
    sizes = [1] * len(proof.nodes)  # of the subtrees. A best-first tree is lopsided, so depth would divide it badly.
    for node in reversed(range(len(sizes))):
        sizes[node] += sum(sizes[child] for child in proof.children[node])
    shares = SHARES if sizes[0] < 256 else max(2 * cores, min(SHARES, sizes[0] // 8192))
    most = max(1, sizes[0] // (2 * shares))
    while sum(len(batch.nodes) for batch in frontier) < 32 * SHARES:
        inner = [[k for k, node in enumerate(batch.nodes) if sizes[node] > most] for batch in frontier]
        if not any(inner):
            break
        expanded = []
        for batch, chosen in zip(frontier, inner, strict=True):
            expanded += _step(proof, batch.take(chosen), advisor, found)
            if leaves := [k for k in range(len(batch.nodes)) if k not in chosen]:
                expanded.append(batch.take(leaves))
        frontier = expanded
    subtrees = [batch.take([k]) for batch in frontier for k in range(len(batch.nodes))]
    subtrees.sort(key=lambda batch: -sizes[batch.nodes[0]])
    large = [batch for batch in subtrees if _has_many_cells(proof.nodes[batch.nodes[0]])]
    subtrees = [batch for batch in subtrees if not _has_many_cells(proof.nodes[batch.nodes[0]])]
    count = SHARES if large else min(shares, len(subtrees))

    def bound(share: int) -> tuple[int, Fraction]:
        found = [walk(proof, subtrees[share::count], advisor)] if share < len(subtrees) else []
        for goal, (k,), region in large:
            leaf: Any = proof.nodes[k]
            with proof.at(k):
                found.append(leaf.bound(proof.problem, Case(goal, region), advisor, np.s_[share::count]))
        return share, max(found)

    results = list(runner(bound, count))
    fields.require({share for share, _ in results} == set(range(count)), "a part of the proof was not checked")
    return max(found + [bound for _, bound in results])


def _has_many_cells(node: Node) -> bool:
    return isinstance(node, SecondOrder) and sum(map(len, node.levels)) > 32 * SHARES


def batch_size(problem: Problem) -> int:
    """How many regions are worked on at once."""
    return max(1, min(256, (1 << 17) // (problem.size * problem.stages[-1].width)))


def walk(proof: Proof, stack: list[Batch], advisor: Advisor | None) -> Fraction:
    """The largest bound of the leaves of these subtrees."""
    problem, found = proof.problem, [batch.goal.least for batch in stack]
    size = batch_size(problem)
    while stack:
        parts = [stack.pop()]
        while stack and stack[-1].goal is parts[0].goal and sum(len(part.nodes) for part in parts) < size:
            parts.append(stack.pop())
        batch = Batch(parts[0].goal, [k for p in parts for k in p.nodes], Regions.join([p.regions for p in parts]))
        if len(batch.nodes) > size:
            stack.append(batch.take(list(range(size, len(batch.nodes)))))
            batch = batch.take(list(range(size)))
        stack += _step(proof, batch, advisor, found)
    return max(found)


def _step(proof: Proof, batch: Batch, advisor: Advisor | None, found: list[Fraction]) -> list[Batch]:
    """Add the leaves' bounds to `found`, and return the inner nodes' children."""
    by_rule, below = defaultdict(list), []
    for k, node in enumerate(batch.nodes):
        by_rule[type(proof.nodes[node])].append(k)
    for rule, chosen in by_rule.items():
        goal, numbers, regions = batch.take(chosen)
        nodes: list[Any] = [proof.nodes[k] for k in numbers]
        if issubclass(rule, ZonotopeLeaf):
            found.append(nodes[0].bound(proof.problem, Case(goal, regions), advisor))
        elif rule is Split:
            with proof.at(numbers[0]):
                proof.require_allowed(numbers[0], goal)
            halves = split(proof.problem, regions, np.array([node.unit for node in nodes]))
            below.append(Batch(goal, [child for k in numbers for child in proof.expect(k, 2)], halves))
        else:
            for row, k in enumerate(numbers):
                result = proof.step(k, Case(goal, regions.take([row])), advisor)
                if isinstance(result, Fraction):
                    found.append(result)
                else:
                    below += [Batch(case.goal, [child], case.region) for child, case in result]
    return below
