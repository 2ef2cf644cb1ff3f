"""The constraints that a sum-of-squares leaf may use, by name. Each holds at every point of the region.

The atoms, for a unit j (for an input, only a, e and x), a direction i and a row k of the goal:

    z_j, a_j   pre-activation and output        x_j   the input, moved from its range to [-1, 1]
    w_j, e_j   incoming and outgoing tangent    t_i   the direction
    s_j, d_j   if it is unstable: s moves the slope from its range to [-1, 1], and d = w (1 + s)/2
    o_k, y_k   the row's value, and its sign

For an unstable ReLU, s = ±1 and d = e.
"""

from __future__ import annotations

import re
from fractions import Fraction
from functools import cache

from checker.errors import Rejected
from checker.kernel import fields
from checker.kernel.exact.polynomials import Polynomial, polynomial
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import Operator
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Goal, Regions
from checker.kernel.rules.sos.cuts import Constraint

_NAME = re.compile("([a-z]+) ([a-z]?)(0|[1-9][0-9]{0,8})")


class System:
    """The atoms and constraints of one region and goal."""

    def __init__(self, problem: Problem, goal: Goal, region: Regions) -> None:
        self.problem, self.goal, self.region = problem, goal, region
        self.lower, self.upper, self.slope_lower, self.slope_upper = (
            [Fraction(n, problem.one) for n in part[0].tolist()] for part in region
        )
        self.unstable = region.unstable[0]
        self.unstable_relu = self.unstable & problem.relu
        self.constraint = cache(self._constraint)

    def exists(self, kind: str, j: int) -> bool:
        problem = self.problem
        if kind in ("t", "o", "y"):
            return j < (problem.dimension if kind == "t" else len(self.goal.rows))
        if j >= problem.size:
            return False
        is_input, bounded = j < problem.inputs.stop, problem.has_bounds[j]
        known = {"x": is_input and bounded, "z": not is_input and bounded, "a": bounded, "w": not is_input, "e": True}
        return bool(self.unstable[j] if kind in ("s", "d") else known.get(kind))

    def _constraint(self, name: str) -> Constraint:
        if name == "ball":
            fields.require(
                self.problem.question.norm is not Norm.INF, "the directions do not lie in the Euclidean ball"
            )
            return Constraint(polynomial((1,), *((-1, f"t{i}", f"t{i}") for i in range(self.problem.dimension))))
        if parsed := _NAME.fullmatch(name):
            rule, kind, j = parsed[1], parsed[2], int(parsed[3])
            if kind and self.exists(kind, j) and (constraint := self._of_atom(rule, kind, j)):
                return constraint
            if not kind and self.exists("s", j) and (constraint := self._of_unit(rule, j)):
                return constraint
        raise Rejected(f"there is no constraint {name[:80]!r} here")

    def _of_atom(self, rule: str, kind: str, j: int) -> Constraint | None:
        atom = f"{kind}{j}"
        if rule == "define":
            definition = self._definition(kind, j)
            return None if definition is None else Constraint(definition | polynomial((-1, atom)), True)
        if kind in "txsy":
            lower, upper = Fraction(-1), Fraction(1)
        elif kind == "z":
            lower, upper = self.lower[j], self.upper[j]
        elif kind == "a" and self.problem.relu[j]:
            lower, upper = max(self.lower[j], Fraction(0)), max(self.upper[j], Fraction(0))
        else:
            return None
        sides = {"low": polynomial((1, atom), (-lower,)), "high": polynomial((upper,), (-1, atom))}
        return Constraint(sides[rule]) if rule in sides else None

    def _of_unit(self, rule: str, j: int) -> Constraint | None:
        s, d, w, z, a = (f"{kind}{j}" for kind in "sdwza")
        relu = self.unstable_relu[j]
        valued = relu and self.problem.has_bounds[j]
        match rule:
            case "sector":
                return Constraint(polynomial((1, d, w), (-1, d, d)))
            case "gate":
                return Constraint(polynomial((2, d), (-1, w), (-1, s, w)), True)
            case "sign" if relu:
                return Constraint(polynomial((1,), (-1, s, s)), True)
            case "switch" if relu:
                return Constraint(polynomial((1, d, w), (-1, d, d)), True)
            case "gated" if relu:
                return Constraint(polynomial((1, d), (-1, s, d)), True)
            case "phase" if valued:
                return Constraint(polynomial((1, s, z)))
            case "on" if valued:
                return Constraint(polynomial((1, s, z), (1, z)))
            case "off" if valued:
                return Constraint(polynomial((1, s, z), (-1, z)))
            case "above" if valued:
                return Constraint(polynomial((1, a), (-1, z)))
            case "relu" if valued:
                return Constraint(polynomial((1, a, z), (-1, a, a)), True)
            case "value" if valued:
                return Constraint(polynomial((2, a), (-1, z), (-1, s, z)), True)
            case "valued" if valued:
                return Constraint(polynomial((1, a), (-1, s, a)), True)
            case "cross" if valued:
                return Constraint(polynomial((1, d, z), (-1, d, a)), True)
            case "crossed" if valued:
                return Constraint(polynomial((1, a, w), (-1, a, d)), True)
        return None

    def _definition(self, kind: str, j: int) -> Polynomial | None:
        """What the atom equals, exactly, in terms of the atoms just before it."""
        problem, stages = self.problem, self.problem.stages
        if kind == "t" and j in self.goal.fixed:
            return polynomial((self.goal.fixed[j],))
        if kind == "o":
            first = stages[-1].units.start
            return polynomial(*((c, f"e{first + k}") for k, c in enumerate(self.goal.rows[j].tolist())))
        if kind not in "zawe":
            return None
        if j < problem.inputs.stop:
            lower, upper = self.lower[j], self.upper[j]
            centred = polynomial(((lower + upper) / 2,), ((upper - lower) / 2, f"x{j}"))
            return centred if kind == "a" else _row(problem.directions, j, "t", 0)
        if kind == "e":
            return polynomial((self.slope_lower[j], f"w{j}"), (self.slope_upper[j] - self.slope_lower[j], f"d{j}"))
        stage = next(stage for stage in stages if j < stage.units.stop)
        k = j - stage.units.start
        if kind == "a":
            straight = not self.unstable[j] and not any(k in units for units in stage.smooth.values())
            return polynomial((self.slope_lower[j], f"z{j}")) if straight else None
        if stage.weight.irrational or stage.offset.irrational:
            return None  # it has no equation with rational coefficients
        row = _row(stage.weight, k, "e" if kind == "w" else "a", stage.units.start - stage.weight.shape[1])
        return row if kind == "w" else row | polynomial((stage.bias[k],))


def largest_constraint(problem: Problem, name: str) -> int:
    """No constraint of this name has more terms, in any region."""
    if name.startswith("define"):
        return 2 + max(problem.dimension, *(max(stage.weight.shape) for stage in problem.stages))
    return 1 + problem.dimension if name == "ball" else 3


def _row(matrix: Operator, k: int, kind: str, first: int) -> Polynomial:
    return polynomial(*((value, f"{kind}{first + j}") for j, value in matrix.row(k).items()))
