"""Walk a proof and return the largest bound of its leaves.

A proof is its nodes in preorder; an inner node says how many `cases` follow. Splits and linear leaves make
up nearly all of a large tree, so they are handled in batches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.errors import Rejected
from checker.kernel import fields
from checker.kernel.exact.psd import Advice, Advisor
from checker.kernel.problem import Goal, Problem
from checker.kernel.rules import branching as cases
from checker.kernel.rules import ellipsoid as layers
from checker.kernel.rules import farkas
from checker.kernel.rules import zonotope as linear
from checker.kernel.rules.crown import Regions, root
from checker.kernel.rules.sos import leaf as sos
from checker.kernel.rules.sos.constraints import System

# (task, count) -> task(0), ..., task(count - 1), in any order and on any number of processes
Runner: TypeAlias = Callable[[Callable[[int], Fraction], int], Iterable[Fraction]]

LEAF_FIELDS = {
    "linear": (),
    "interval": (),
    "empty": ("multipliers",),
    "sos": ("bound", "bits", "factor_bits", "bilinear", "cuts"),
    "layers": layers.FIELDS,
}
SEALABLE = ("sos", "layers")
SHARES = 16


class Batch(NamedTuple):
    """Region k must be proved by the subtree that starts at nodes[k]."""

    goal: Goal
    nodes: list[int]
    regions: Regions

    def take(self, chosen: list[int]) -> Batch:
        return Batch(self.goal, [self.nodes[k] for k in chosen], self.regions.take(chosen))


class Tree:
    def __init__(self, problem: Problem, proof: Any, advisor: Advisor | None) -> None:
        self.problem, self.advisor = problem, advisor
        self.nodes = fields.sequence(proof, "the proof")
        self.children: list[list[int]] = [[] for _ in self.nodes]
        self.batch_size = max(1, min(256, (1 << 17) // (problem.size * len(problem.goal.rows))))
        waiting = [-1]  # the parent of each node that is still to come
        for k, node in enumerate(self.nodes):
            fields.require(waiting, "the proof goes on after its last leaf")
            if (parent := waiting.pop()) >= 0:
                self.children[parent].append(k)
            rule = fields.text(fields.mapping(node, "a node").get("rule"), "a rule", (*cases.FIELDS, *LEAF_FIELDS))
            if rule in LEAF_FIELDS:
                fields.record(node, f"node {k}", ("rule", *LEAF_FIELDS[rule]), ("sealed",) * (rule in SEALABLE))
            else:
                fields.record(node, f"node {k}", ("rule", "cases", *cases.FIELDS[rule]))
                waiting += [k] * fields.integer(node["cases"], "the number of cases", 1, len(self.nodes))
                fields.require(len(waiting) < len(self.nodes) - k, "the proof lacks a case")
        fields.require(not waiting, "the proof lacks a case")

    def bound(self, runner: Runner) -> Fraction:
        """Expand the top of the tree here, and hand out the subtrees below it."""
        found, frontier = [Fraction(0)], [Batch(self.problem.goal, [0], root(self.problem))]
        while 0 < sum(len(batch.nodes) for batch in frontier) < 4 * SHARES:
            inner = [[k for k, node in enumerate(batch.nodes) if self.children[node]] for batch in frontier]
            if not any(inner):
                break
            expanded = []
            for batch, chosen in zip(frontier, inner, strict=True):
                expanded += self._step(batch.take(chosen), found)
                if leaves := [k for k in range(len(batch.nodes)) if k not in chosen]:
                    expanded.append(batch.take(leaves))
            frontier = expanded
        subtrees = [batch.take([k]) for batch in frontier for k in range(len(batch.nodes))]
        count = min(SHARES, len(subtrees))
        results = list(runner(lambda share: self.walk(subtrees[share::count]), count))
        fields.require(len(results) == count, "a part of the proof was not checked")
        return max(found + results) * self.problem.unit

    def walk(self, stack: list[Batch]) -> Fraction:
        """The largest bound of the leaves of these subtrees, for the rescaled problem."""
        found = [Fraction(0)]
        while stack:
            parts = [stack.pop()]
            while stack and stack[-1].goal is parts[0].goal and sum(len(p.nodes) for p in parts) < self.batch_size:
                parts.append(stack.pop())
            batch = Batch(parts[0].goal, [k for p in parts for k in p.nodes], Regions.join([p.regions for p in parts]))
            if len(batch.nodes) > self.batch_size:
                stack.append(batch.take(list(range(self.batch_size, len(batch.nodes)))))
                batch = batch.take(list(range(self.batch_size)))
            stack += self._step(batch, found)
        return max(found)

    def _step(self, batch: Batch, found: list[Fraction]) -> list[Batch]:
        """Add the leaves' bounds to `found`, and return the inner nodes' children."""
        problem, by_rule, below = self.problem, defaultdict(list), []
        for k, node in enumerate(batch.nodes):
            by_rule[self.nodes[node]["rule"]].append(k)
        for rule, chosen in by_rule.items():
            goal, nodes, regions = batch.take(chosen)
            # The cases of a direction share one Jacobian, so nothing below them may choose a phase anew.
            allowed = not goal.fixed or rule == "direction" or rule in LEAF_FIELDS
            fields.require(allowed, f"node {nodes[0]} ({rule}) must come before the cases of the direction")
            if rule in ("linear", "interval"):
                enclosed = linear.gradients(problem, goal, regions, symbols=rule == "linear")
                found.append(Fraction(max(linear.bounds(problem, goal, regions, enclosed).tolist()), problem.one))
            elif rule == "split":
                units = [fields.integer(self.nodes[k]["unit"], "a unit", 0, problem.size - 1) for k in nodes]
                halves = cases.split(problem, regions, np.array(units))
                below.append(Batch(goal, [child for k in nodes for child in self._cases(k, 2)], halves))
            else:
                for row, k in enumerate(nodes):
                    case = cases.Case(goal, regions.take([row]))
                    with _at(k, rule):
                        if rule in LEAF_FIELDS:
                            found.append(leaf_bound(problem, case, self.nodes[k], self.advisor))
                        else:
                            derived = cases.children(problem, case, self.nodes[k])
                            pairs = zip(derived, self._cases(k, len(derived)), strict=True)
                            below += [Batch(child.goal, [node], child.region) for child, node in pairs]
        return below

    def _cases(self, node: int, count: int) -> list[int]:
        given = self.children[node]
        fields.require(len(given) == count, f"node {node} has {len(given)} cases, but needs {count}")
        return given


def leaf_bound(problem: Problem, case: cases.Case, leaf: dict[str, Any], advisor: Advisor | None) -> Fraction:
    """What a leaf that is not linear proves for the rescaled problem."""
    if leaf["rule"] == "empty":
        excess, _ = farkas.excess(problem, case.region, leaf["multipliers"])
        fields.require(excess < 0, "the multipliers do not show that the case is empty")
        return Fraction(0)
    advice = Advice(leaf, advisor)
    if leaf["rule"] == "layers":
        bound = layers.check(problem, case, leaf, advice)
    else:
        bound = sos.check(System(problem, *case), leaf, advice)
    advice.finish()
    return bound


@contextmanager
def _at(node: int, rule: str) -> Iterator[None]:
    try:
        yield
    except Rejected as rejection:
        raise Rejected(f"node {node} ({rule}): {rejection}") from None
