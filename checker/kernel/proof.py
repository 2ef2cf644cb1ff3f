"""A proof of an upper bound, decoded once into typed nodes. `RULES` and `VALUE_RULES` list all that is accepted.

A certificate lists the nodes of one tree in preorder, and an inner node says how many `cases` follow. A node whose
cases are all proved is proved, so the whole tree proves the largest bound of its leaves.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

from checker.errors import Rejected
from checker.kernel import fields
from checker.kernel.claim import MAX_ROWS
from checker.kernel.exact.psd import Advisor
from checker.kernel.problem import Problem
from checker.kernel.rules.branching import ByRows, Direction, Split, Vertices
from checker.kernel.rules.case import Case, Goal, Inner, Leaf, Node
from checker.kernel.rules.cones import Cones
from checker.kernel.rules.coupled import CoupledLeaf
from checker.kernel.rules.crown import Lines
from checker.kernel.rules.ellipsoid import Ellipsoid
from checker.kernel.rules.faces import Faces
from checker.kernel.rules.farkas import Empty, Flat
from checker.kernel.rules.forward import Forward
from checker.kernel.rules.gradient import GradientLeaf
from checker.kernel.rules.second_order.leaf import SecondOrder
from checker.kernel.rules.sos.constraints import largest_constraint
from checker.kernel.rules.sos.cuts import require_affordable
from checker.kernel.rules.sos.leaf import SumOfSquares
from checker.kernel.rules.unstable.leaf import Unstable
from checker.kernel.rules.value import ValueLeaf
from checker.kernel.rules.zonotope import IntervalLeaf, ZonotopeLeaf

Rules: TypeAlias = dict[str, type[Inner | Leaf]]

RULES: Rules = {
    "split": Split,
    "rows": ByRows,
    "direction": Direction,
    "vertices": Vertices,
    "lines": Lines,
    "flat": Flat,
    "faces": Faces,
    "linear": ZonotopeLeaf,
    "interval": IntervalLeaf,
    "gradient": GradientLeaf,
    "coupled": CoupledLeaf,
    "forward": Forward,
    "cells": SecondOrder,
    "cones": Cones,
    "empty": Empty,
    "sos": SumOfSquares,
    "layers": Ellipsoid,
    "unstable": Unstable,
}
VALUE_RULES = {name: RULES[name] for name in ("split", "rows", "lines", "empty")} | {"value": ValueLeaf}
_NAMES = {rule: name for name, rule in (RULES | VALUE_RULES).items()}


def decode(node: Any, problem: Problem, rules: Rules = RULES) -> Any:
    """One node of a certificate, as an `Inner` or a `Leaf`."""
    rule = rules[fields.text(fields.mapping(node, "a node").get("rule"), "a rule", rules)]
    fields.record(node, "the node", ("rule", *["cases"] * issubclass(rule, Inner), *rule.fields), rule.optional)
    fitting = rule is Forward or problem.stages[-1].width <= MAX_ROWS  # the others hold a matrix of outputs² entries
    fields.require(fitting, f"only the rule forward takes more than {MAX_ROWS} outputs")
    return rule.decode(node, problem)


class Proof:
    def __init__(self, problem: Problem, proof: Any, rules: Rules = RULES) -> None:
        self.problem, listed = problem, fields.sequence(proof, "the proof")
        self.nodes: list[Node] = []
        self.children: list[list[int]] = [[] for _ in listed]
        waiting = [-1]  # the parent of each node that is still to come
        for k, node in enumerate(listed):
            fields.require(waiting, "the proof goes on after its last leaf")
            if (parent := waiting.pop()) >= 0:
                self.children[parent].append(k)
            try:
                self.nodes.append(decode(node, problem, rules))
            except Rejected as rejection:
                raise Rejected(f"node {k}: {rejection}") from None
            if isinstance(self.nodes[k], Inner):
                waiting += [k] * fields.integer(node["cases"], "the number of cases", 1, len(listed))
                fields.require(len(waiting) < len(listed) - k, "the proof lacks a case")
        fields.require(not waiting, "the proof lacks a case")
        cuts = (cut for node in self.nodes if isinstance(node, SumOfSquares) for cut in node.cuts)
        require_affordable(cuts, cache(partial(largest_constraint, problem)), problem.length)

    def step(self, k: int, case: Case, advisor: Advisor | None) -> Fraction | list[tuple[int, Case]]:
        """Apply node k's rule: a leaf's bound, or each child with the case that it must prove."""
        node: Any = self.nodes[k]
        with self.at(k):
            if isinstance(node, Leaf):
                return node.bound(self.problem, case, advisor)
            self.require_allowed(k, case.goal)
            cases = node.cases(self.problem, case)
        return list(zip(self.expect(k, len(cases)), cases, strict=True))

    def require_allowed(self, k: int, goal: Goal) -> None:
        node = self.nodes[k]
        allowed = not goal.fixed or (isinstance(node, Inner) and node.follows_direction)
        fields.require(allowed, "this rule must come before the cases of the direction")

    def expect(self, k: int, count: int) -> list[int]:
        given = self.children[k]
        fields.require(len(given) == count, f"node {k} has {len(given)} cases, but needs {count}")
        return given

    @contextmanager
    def at(self, k: int) -> Iterator[None]:
        """Say where a rejection arose."""
        try:
            yield
        except Rejected as rejection:
            raise Rejected(f"node {k} ({_NAMES[type(self.nodes[k])]}): {rejection}") from None  # type: ignore[index]
