"""The hierarchies, behind the interface of `certify.bounds.solver.Solver`.

Each proves level - objective by one cut, so the leaf's matrix Q is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from certify.bounds.hierarchies import networks, products, sparsity, squares
from certify.bounds.hierarchies.rewriting import TooLarge
from certify.bounds.hierarchies.tasks import Task, degree, with_slack
from certify.bounds.sdp import conic
from certify.bounds.solver import SolverError, Subproof, by_vertices, reason, root_above
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from certify.runtime.memory import shortage
from certify.runtime.threads import blas_threads
from checker.errors import InputError, Rejected
from checker.kernel.exact.polynomials import rational
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.sos.constraints import System

OVERRUN = 3  # a relaxation is not begun if its estimate is this many times what time is left


class Plan(NamedTuple):
    """A relaxation that is laid out, but not yet built. `run` gives None if time ran out."""

    title: str
    size: str
    cost: Cost
    run: Callable[[Budget], squares.Found | None]


def require_room(title: str, size: str, cost: Cost, seconds: float = math.inf, cases: int = 1) -> None:
    """Refuse a relaxation, with its size, if it does not fit the memory, or its cases do not fit the time."""
    lack = shortage(cost.megabytes)
    if not lack and cases * cost.seconds > max(OVERRUN * seconds, 1.0):
        lack = f"about {cases * cost.seconds:,.0f} s, and {seconds:,.1f} s are left"
    if lack:
        size += f" in each of {cases:,} cases" * (cases > 1)
        raise SolverError(f"{title} does not fit: it has {size}, so it needs {lack}")


@contextmanager
def explained(title: str) -> Iterator[None]:
    """Size and numerical trouble become a SolverError."""
    try:
        with np.errstate(all="ignore"):
            yield
    except TooLarge as size:
        raise SolverError(f"{title} does not fit: it has {size}") from None
    except (np.linalg.LinAlgError, ArithmeticError, MemoryError, Rejected) as error:
        raise SolverError(f"{title} could not be solved ({reason(error)}); try another order or solver") from error


def chosen_order(given: int | None, least: int, usual: int, why: str) -> int:
    if given is not None and given < least:
        raise InputError(f"the order must be at least {least} here: {why}")
    return max(least, usual) if given is None else given


def squares_plan(task: Task, title: str, layout: sparsity.Layout, backend: str) -> Plan:
    if backend != "native":
        conic.require(backend)

    def run(budget: Budget) -> squares.Found | None:
        with blas_threads(layout.moments > 4000):
            return squares.solve(task, layout, backend, budget)

    return Plan(title, squares.size(layout), squares.cost(layout, backend), run)


@dataclass(frozen=True)
class Hierarchy:
    """`name` is lasserre, sparse, tssos or lipopt. Under the 1 norm, the vertices of the ball are taken in turn."""

    name: str
    order: int | None = None
    sparse_order: int | None = None
    backend: str = "native"

    def cost(self, problem: Problem, case: Case) -> Cost:
        """Raises SolverError, with the size, for a relaxation that does not fit the memory."""
        parts = by_vertices(problem, case).cases
        count, plan = len(parts), self.plan(System(problem, *parts[0]))
        require_room(plan.title, plan.size, plan.cost)
        return Cost(count * plan.cost.seconds, count * plan.cost.check_seconds, plan.cost.megabytes)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        vertices = by_vertices(problem, case)
        parts, proofs = vertices.cases, []
        for k, part in enumerate(parts):
            system = System(problem, *part)
            plan, share = self.plan(system), budget.within(budget.left() / (len(parts) - k))
            if budget.expired():
                return
            require_room(plan.title, plan.size, plan.cost, budget.left(), len(parts) - k)
            budget.report(f"{plan.title}: {plan.size}")
            with explained(plan.title):
                if (found := plan.run(share)) is None:
                    return
                proofs.append(_proof(system, found, plan.cost.check_seconds))
        yield vertices.joined(proofs)

    def plan(self, system: System) -> Plan:
        with explained(f"{self.name} on {int(system.unstable.sum()):,} unstable units"):
            task = networks.slopes_task(system)
        linear, top = self.name == "lipopt", degree(task.objective)
        why = f"the objective has degree {top}"
        order = chosen_order(self.order, *((top, 3) if linear else ((top + 1) // 2, 2)), why)
        title = f"{self.name} of order {order}"
        with explained(title):
            if not top:
                return Plan(title, "no variables", Cost(0, 0, 0), lambda _: squares.Found(*task.lifted({})))
            if linear:
                program = products.Products(task, order)
                return Plan(title, program.size(), program.cost(), program.solve)
            if self.name == "lasserre":
                sparsity.require_dense_listable(task, order)
            task = networks.with_phases(task, system, 2 * order)
            sparse_order = self.sparse_order or (1 if self.name == "tssos" else None)
            return squares_plan(
                task, title, sparsity.layout_of(task, order, self.name == "sparse", sparse_order), self.backend
            )


def _proof(system: System, found: squares.Found, check_seconds: float) -> Subproof:
    power = networks.goal_of(system).power
    bound = root_above(Fraction(max(int(found.level.p), 0), int(found.level.q)), power, 32)
    cut = with_slack(found.cut, rational(bound**power) - found.level)
    numbers = {"bits": system.problem.bits + 1, "factor_bits": found.factor_bits, "bilinear": False}
    leaf = {"rule": "sos", "bound": str(bound), **numbers, "cuts": [cut]}
    return Subproof(bound, [leaf], check_seconds, [leaf | {"bound": float(bound), "cuts": [_floating(cut)]}])


def _floating(cut: dict[str, Any]) -> dict[str, Any]:
    def floats(numbers: dict[str, str]) -> dict[str, float]:
        return {key: float(fmpq(number)) for key, number in numbers.items()}

    grams = [s | {"gram": [[float(fmpq(g)) for g in row] for row in s["gram"]]} for s in cut.get("squares", [])]
    equalities = {name: floats(terms) for name, terms in cut["equalities"].items()}
    return {"multipliers": floats(cut["multipliers"]), "squares": grams, "equalities": equalities}
