"""The constraints that a sum-of-squares leaf may use, by name. Each holds at every point of the region.

The atoms, for a unit j (for an input, only a, e and x), a direction i and a row k of the goal:

    z_j, a_j   pre-activation and output        x_j   the input, moved from its range to [-1, 1]
    w_j, e_j   incoming and outgoing tangent    t_i   the direction
    s_j, d_j   if least < most: the slope is least + (most - least)(1 + s)/2, and d = w (1 + s)/2
    o_k, y_k   the row's value, and its sign

A ReLU is `open` if its phase is not known. Then s = ±1, and d = e.
"""

from __future__ import annotations

import re
from fractions import Fraction
from functools import cache

import numpy as np

from checker.errors import Rejected
from checker.kernel import fields
from checker.kernel.exact.matrix import Matrix
from checker.kernel.exact.polynomials import Polynomial, polynomial
from checker.kernel.problem import Goal, Problem
from checker.kernel.rules.crown import Regions
from checker.kernel.rules.sos.cuts import Constraint

_NAME = re.compile("([a-z]+) ([a-z]?)(0|[1-9][0-9]{0,8})")


class System:
    """The atoms and constraints of one region and goal."""

    def __init__(self, problem: Problem, goal: Goal, region: Regions) -> None:
        self.problem, self.goal, self.region = problem, goal, region
        self.low, self.high, self.least, self.most = ([Fraction(n, problem.one) for n in r[0].tolist()] for r in region)
        self.uncertain = region.least.data[0] < region.most.data[0]
        self.open = self.uncertain & problem.relu
        self.constraint = cache(self._constraint)

    def exists(self, kind: str, j: int) -> bool:
        problem = self.problem
        if kind in ("t", "o", "y"):
            return j < (problem.dimension if kind == "t" else len(self.goal.rows))
        if j >= problem.size:
            return False
        is_input, ranged = j < problem.inputs.stop, problem.ranged[j]
        known = {"x": is_input and ranged, "z": not is_input and ranged, "a": ranged, "w": not is_input, "e": True}
        return bool(self.uncertain[j] if kind in ("s", "d") else known.get(kind))

    def _constraint(self, name: str) -> Constraint:
        if name == "ball":
            fields.require(self.problem.question.norm != "inf", "the directions do not lie in the Euclidean ball")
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
            low, high = Fraction(-1), Fraction(1)
        elif kind == "z":
            low, high = self.low[j], self.high[j]
        elif kind == "a" and self.problem.relu[j]:
            low, high = max(self.low[j], Fraction(0)), max(self.high[j], Fraction(0))
        else:
            return None
        sides = {"low": polynomial((1, atom), (-low,)), "high": polynomial((high,), (-1, atom))}
        return Constraint(sides[rule]) if rule in sides else None

    def _of_unit(self, rule: str, j: int) -> Constraint | None:
        s, d, w, z, a = (f"{kind}{j}" for kind in "sdwza")
        relu = self.open[j]
        valued = relu and self.problem.ranged[j]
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
            low, high = self.low[j], self.high[j]
            centred = polynomial(((low + high) / 2,), ((high - low) / 2, f"x{j}"))
            return centred if kind == "a" else _row(problem.directions, j, "t", 0)
        if kind == "e":
            return polynomial((self.least[j], f"w{j}"), (self.most[j] - self.least[j], f"d{j}"))
        stage = next(stage for stage in stages if j < stage.units.stop)
        layer, k = stage.layer, j - stage.units.start
        if kind == "a":
            straight = not self.uncertain[j] and layer.activations[k] not in stage.smooth
            return polynomial((self.least[j], f"z{j}")) if straight else None
        row = _row(layer.weight, k, "e" if kind == "w" else "a", stage.units.start - layer.weight.shape[1])
        return row if kind == "w" else row | polynomial((layer.bias[k],))


def _row(matrix: Matrix, k: int, kind: str, first: int) -> Polynomial:
    entries = slice(*np.searchsorted(matrix.rows, [k, k + 1]))
    parts = matrix.mantissas[entries].tolist(), matrix.exponents[entries].tolist(), matrix.columns[entries].tolist()
    terms = zip(*parts, strict=True)
    return polynomial(*((matrix.scales[k] * m * Fraction(2) ** e, f"{kind}{first + j}") for m, e, j in terms))
