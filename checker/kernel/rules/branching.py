"""Branch and bound: the inner nodes that divide a case. The kernel derives the parts itself, so they cover it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Goal, Inner, Regions
from checker.kernel.rules.crown import refine

MAX_SIGNED_ROWS = 16


@dataclass(frozen=True)
class Split(Inner):
    """The rule `split`: halve an input's interval, or decide a ReLU's phase."""

    fields = ("unit",)
    unit: int

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Split:
        return cls(fields.integer(node["unit"], "a unit", 0, problem.size - 1))

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        both = split(problem, case.region, np.array([self.unit]))
        return [Case(case.goal, both.take([k])) for k in (0, 1)]


def split(problem: Problem, regions: Regions, units: Index) -> Regions:
    """Split region k at units[k]. The results 2k and 2k + 1 lie below and above the cut."""
    at = np.arange(regions.total), units
    is_input = units < problem.inputs.stop
    allowed = is_input & problem.has_bounds[units] | problem.relu[units] & regions.take(at).unstable
    fields.require(allowed.all(), "only a bounded input or an unstable ReLU splits")
    cut = ((regions.lower[at] + regions.upper[at]) >> 1) * is_input
    lower, upper, slope_lower, slope_upper = regions.take(np.repeat(at[0], 2))
    below, above = (2 * at[0], units), (2 * at[0] + 1, units)
    upper, slope_upper = upper.replaced(below, cut), slope_upper.replaced(below, Integers.of(is_input) << problem.bits)
    lower, slope_lower = lower.replaced(above, cut), slope_lower.replaced(above, problem.one)
    return refine(problem, Regions(lower, upper, slope_lower, slope_upper))


class ByRows(Inner):
    """The rule `rows`: a case for each vertex of the output norm's dual ball, one of each pair y, -y."""

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        norm, rows = problem.question.output_norm, case.goal.rows
        if norm is Norm.INF:
            return [Case(replace(case.goal, rows=rows[k : k + 1]), case.region) for k in range(len(rows))]
        fields.require(norm is Norm.ONE and len(rows) <= MAX_SIGNED_ROWS, "these outputs cannot be taken row by row")
        signs = product((1, -1), repeat=len(rows) - 1)
        return [Case(Goal(Integers.of([[1, *rest]]) @ rows), case.region) for rest in signs]


@dataclass(frozen=True)
class Direction(Inner):
    """The rule `direction`: the goal is convex in t, so on the cube it is largest where t[index] is -1 or 1."""

    fields, follows_direction = ("index",), True
    index: int

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Direction:
        return cls(fields.integer(node["index"], "a direction", 0, problem.dimension - 1))

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        goal, region = case
        free = problem.question.norm is Norm.INF and self.index not in goal.fixed
        fields.require(free, "only a free side of the cube splits")
        return [Case(Goal(goal.rows, goal.fixed | {self.index: sign}), region) for sign in (-1, 1)]


class Vertices(Inner):
    """The rule `vertices`: likewise, on the ball of the 1 norm the goal is largest at some ±e_i."""

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Vertices:
        fitting = problem.question.norm is Norm.ONE and problem.dimension
        fields.require(fitting, "only the ball of the 1 norm has these vertices")
        fields.require(node["cases"] == 2 * problem.dimension, "the vertices need two cases for each direction")
        return cls()

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        zero = dict.fromkeys(range(problem.dimension), 0)
        return [Case(Goal(case.goal.rows, zero | {i: sign}), case.region) for i in zero for sign in (-1, 1)]
