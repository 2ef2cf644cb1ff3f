"""Inner nodes of a proof. The kernel derives the children itself, so they always cover their parent."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.problem import Goal, Problem
from checker.kernel.rules import farkas
from checker.kernel.rules.crown import Lines, Regions, refine

MAX_SIGNED_ROWS = 16

FIELDS = {
    "split": ("unit",),
    "rows": (),
    "direction": ("index",),
    "vertices": (),
    "lines": ("units", "bounds"),
    "flat": ("multipliers", "phases"),
}


class Case(NamedTuple):
    goal: Goal
    region: Regions


def split(problem: Problem, regions: Regions, units: Index) -> Regions:
    """Halve an input's range, or decide a ReLU's phase. Children 2k and 2k + 1 lie below and above the cut."""
    at = np.arange(regions.total), units
    is_input = units < problem.inputs.stop
    undecided = problem.relu[units] & (regions.least[at].data < regions.most[at].data)
    fields.require((is_input & problem.ranged[units] | undecided).all(), "only a bounded input or an open ReLU splits")
    cut = ((regions.low[at] + regions.high[at]) >> 1) * is_input
    low, high, least, most = regions.take(np.repeat(at[0], 2))
    below, above = (2 * at[0], units), (2 * at[0] + 1, units)
    high, most = high.replaced(below, cut), most.replaced(below, Integers.of(is_input) << problem.bits)
    low, least = low.replaced(above, cut), least.replaced(above, problem.one)
    return refine(problem, Regions(low, high, least, most))


def children(problem: Problem, case: Case, node: dict[str, Any]) -> list[Case]:
    goal, region = case
    match node["rule"]:
        case "split":
            both = split(problem, region, np.array([fields.integer(node["unit"], "a unit", 0, problem.size - 1)]))
            return [Case(goal, both.take([k])) for k in (0, 1)]
        case "lines":
            return [Case(goal, refine(problem, region, Lines.read(problem, node)))]
        case "flat":
            return [Case(goal, _flat(problem, case, node))]
        case "rows":
            return [Case(Goal(row), region) for row in _rows(problem, goal.rows)]
        case "direction":
            i = fields.integer(node["index"], "a direction", 0, problem.dimension - 1)
            fields.require(
                problem.question.norm == "inf" and i not in goal.fixed, "only a free side of the cube splits"
            )
            return [Case(Goal(goal.rows, goal.fixed | {i: sign}), region) for sign in (-1, 1)]
    fields.require(problem.question.norm == "1" and problem.dimension, "only the ball of the 1 norm has these vertices")
    fields.require(node["cases"] == 2 * problem.dimension, "the vertices need two cases for each direction")
    zero = dict.fromkeys(range(problem.dimension), 0)
    return [Case(Goal(goal.rows, zero | {i: sign}), region) for i in zero for sign in (-1, 1)]


def _rows(problem: Problem, rows: Integers) -> list[Integers]:
    """The vertices of the dual ball of the output norm, one of each pair y, -y."""
    norm = problem.question.output_norm
    if norm == "inf":
        return [rows[k : k + 1] for k in range(len(rows))]
    fields.require(norm == "1" and len(rows) <= MAX_SIGNED_ROWS, "these outputs cannot be taken row by row")
    return [Integers.of([[1, *signs]]) @ rows for signs in product((1, -1), repeat=len(rows) - 1)]


def _flat(problem: Problem, case: Case, node: dict[str, Any]) -> Regions:
    """Where z = 0 all over the region, the unit's tangent is 0, so the certificate may choose its phase."""
    excess, pinned = farkas.excess(problem, case.region, node["multipliers"])
    low, high, least, most = case.region
    for key, value in fields.mapping(node["phases"], "the phases").items():
        at, slope = (0, fields.index(key, "a unit", problem.size)), fields.integer(value, "a phase", 0, 1) * problem.one
        fields.require(excess <= 0 and at[1] in pinned, f"the multipliers do not show that unit {key} is flat")
        low, high, least, most = (
            low.replaced(at, 0),
            high.replaced(at, 0),
            least.replaced(at, slope),
            most.replaced(at, slope),
        )
    return refine(problem, Regions(low, high, least, most))
