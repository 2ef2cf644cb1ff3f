"""A good feasible point of a polynomial problem: local search in floating point, then exact rational numbers.

Rounding must keep the constraints exactly. So simple fractions are tried, inequalities are given some room, and
an equality is solved for a variable in which it is linear. Some equalities have no rational point at all.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from flint import fmpq
from scipy import optimize

from certify.bounds.hierarchies.squares import magnitude
from certify.bounds.hierarchies.tasks import Task, degree
from certify.runtime.budget import Budget
from checker.claims.polynomial import PolynomialProblem, evaluated
from checker.elaborate.echelon import Echelon
from checker.elaborate.float_leaf import atoms_of
from checker.kernel import Array
from checker.kernel.exact.polynomials import Polynomial

STARTS = 16
DENOMINATORS = (1, 12, 10**3, 10**6, 10**12)

Point = dict[str, Fraction]


class _Function:
    """A polynomial in the task's variables, scaled to a size near 1."""

    def __init__(self, part: Polynomial, variables: Sequence[str]) -> None:
        place, width = {name: k for k, name in enumerate(variables)}, max(1, degree(part))
        rows = [[place[name] for name in m] + [len(place)] * (width - len(m)) for m in part]
        unit = magnitude(part)
        self.factors = np.array(rows, np.intp).reshape(-1, width)
        self.coefficients = np.array([float(c / unit) for c in part.values()])

    def __call__(self, u: Array, less: float = 0.0) -> float:
        return float(self.coefficients @ np.append(u, 1.0)[self.factors].prod(1)) - less

    def gradient(self, u: Array, _: float = 0.0) -> Array:
        values, total = np.append(u, 1.0)[self.factors], np.zeros(len(u) + 1)
        for k, column in enumerate(self.factors.T):
            np.add.at(total, column, self.coefficients * np.delete(values, k, 1).prod(1))
        return total[:-1]


def best_point(
    statement: PolynomialProblem, task: Task, means: dict[str, float], upper: Fraction, budget: Budget
) -> Point | None:
    """The search starts at the relaxation's means, and ends once it meets the upper bound."""
    variables, random = task.variables, np.random.default_rng(0)
    best: tuple[Fraction, Point] | None = None
    near = Fraction(str(magnitude({m: c for m, c in task.objective.items() if m}))) / 10**6
    for k in range(STARTS):
        start = np.array([means.get(v, 0.0) for v in variables]) + random.uniform(-1, 1, len(variables)) * min(k / 4, 1)
        for room in (0.0, 1e-10) if task.inequalities else (0.0,):
            u = dict(zip(variables, _climbed(task, np.clip(start, -1, 1), room).tolist(), strict=True))
            for point in filter(statement.admits, _rationals(statement, u)):
                value = evaluated(statement.objective, point)
                best = (value, point) if best is None or value > best[0] else best
        if budget.expired() or (best and best[0] >= upper - near):
            break
    return best[1] if best else None


def _climbed(task: Task, start: Array, room: float) -> Array:
    if not len(start):
        return start
    cost = _Function({m: -c for m, c in task.objective.items() if m}, task.variables)
    constraints = [
        {"type": kind, "fun": (g := _Function(part, task.variables)), "jac": g.gradient, "args": (less,)}
        for kind, less, parts in (("ineq", room, task.inequalities), ("eq", 0.0, task.equalities))
        for part in parts.values()
    ]
    method, bounds = "SLSQP" if constraints else "L-BFGS-B", [(-1, 1)] * len(start)
    with warnings.catch_warnings(action="ignore"):
        u = optimize.minimize(
            cost, start, (), method, cost.gradient, bounds=bounds, constraints=constraints, tol=1e-14
        ).x
    return np.clip(u, -1, 1) if np.isfinite(u).all() else start


def _rationals(statement: PolynomialProblem, u: dict[str, float]) -> Iterator[Point]:
    span = Echelon[int]()
    for k, h in enumerate(statement.equalities):
        if degree(h) == 1:
            span.include(k, h)
    linear = {name: span.divide({(name,): fmpq(1)})[0] for name in statement.box}
    for most in DENOMINATORS:
        point = {}
        for name, (low, high) in statement.box.items():
            share = Fraction((1 + u.get(f"u{statement.numbers[name]}", 0.0)) / 2)
            simple = (low + (high - low) * share).limit_denominator(most * int(1 + 1 / (high - low or 1)))
            point[name] = low if share < 1e-12 else high if share > 1 - 1e-12 else min(max(simple, low), high)
        yield _on_equalities(statement, {name: evaluated(form, point) for name, form in linear.items()})


def _on_equalities(statement: PolynomialProblem, point: Point) -> Point:
    """Solve each in turn, for a variable that occurs in none that holds already."""
    settled: set[str] = set()
    for h in sorted(statement.equalities, key=degree):
        for name in sorted(atoms_of([h]) - settled):
            if (value := evaluated(h, point)) and all(m.count(name) <= 1 for m in h):
                slope = evaluated(h, point | {name: point[name] + 1}) - value
                low, high = statement.box[name]
                if slope and low <= point[name] - value / slope <= high:
                    point[name] -= value / slope
        settled |= atoms_of([h])
    return point
