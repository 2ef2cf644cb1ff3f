"""A warm start: a new tree follows the splits of an earlier certificate for as long as it can."""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.bounds.branch_and_bound.branching import NO_SPLIT
from certify.bounds.branch_and_bound.expansion import Growth, unpack
from checker.kernel.problem import Problem
from checker.kernel.proof import Proof
from checker.kernel.rules.branching import ByRows, Split
from checker.kernel.rules.farkas import Flat


class WarmStart:
    def __init__(self, problem: Problem, proof: list[dict[str, Any]]) -> None:
        self.problem, self.tree = problem, Proof(problem, proof)
        self.twin: dict[int, int] = {}  # a new leaf -> the earlier split at the same place

    def steer(self, parents: list[int] | None, first: int, growth: Growth) -> Growth:
        """Give the new leaves first, first + 1, ... the splits that their twins had."""
        nodes, children, problem = self.tree.nodes, self.tree.children, self.problem
        if parents is None:
            roots = children[0] if isinstance(nodes[0], ByRows) else [0]
            twins: list[int | None] = [roots[first] if first < len(roots) else None]
        else:
            twins = [twin for k in parents for twin in (children[self.twin.pop(k)] if k in self.twin else (None, None))]
        units, regions = growth.leaves.units.copy(), unpack(growth.leaves.packed)
        is_input = np.arange(problem.size) < problem.inputs.stop
        allowed = (is_input & problem.has_bounds) | (problem.relu & regions.unstable)
        for row, k in enumerate(growth.above.tolist()):
            twin = twins[k]
            while twin is not None and isinstance(nodes[twin], Flat):
                twin = children[twin][0]
            if twin is None or not isinstance(node := nodes[twin], Split) or len(children[twin]) != 2:
                continue
            if units[row] != NO_SPLIT and allowed[row, node.unit]:
                units[row], self.twin[first + k] = node.unit, twin
        return growth._replace(leaves=growth.leaves._replace(units=units))
