"""A program through cvxpy, to Clarabel, SCS or MOSEK. They are the reference on small problems."""

from __future__ import annotations

import importlib.util
import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from certify.bounds.sdp.program import Program, Solution
from certify.bounds.solver import SolverError, reason

_INSTEAD = "use --solver native, which needs neither a package nor a licence"


def require(backend: str) -> None:
    extra = "mosek" if backend == "mosek" else "cvxpy"
    for package in ("cvxpy", backend):
        if importlib.util.find_spec(package) is None:
            advice = f"in lipcert's clone, run pip install '.[{extra}]'"
            raise SolverError(f"the package {package} is not installed: {advice}, or {_INSTEAD}")


def solve(program: Program, backend: str, seconds: float) -> Solution:
    """The solution may be slightly infeasible, which rounding repairs."""
    require(backend)
    cvxpy = importlib.import_module("cvxpy")

    order, y = program.basis.order, cvxpy.Variable(program.size)
    semidefinite = program.cost + cvxpy.reshape(_matrices(program) @ y, (order, order), order="C") >> 0
    constraints, level = [semidefinite, *([y[program.signed] >= 0] if len(program.signed) else [])], y[0]
    stacks = program.moments.stacks if program.moments else []
    grams = [[cvxpy.Variable(stack.shape[1:], PSD=True) for _ in range(stack.shape[0])] for stack in stacks]
    if moments := program.moments:
        flat = [cvxpy.hstack([cvxpy.vec(gram, order="C") for gram in stack]) for stack in grams]
        shared = sparse.eye_array(len(moments.monomials), format="csc")[:, moments.shared]
        terms = sum(stack.coefficients.T @ entries for stack, entries in zip(stacks, flat, strict=True))
        constraints.append(terms + moments.offset == (shared @ y[program.shared] if shared.shape[1] else 0))
        level += sum(stack.constant @ entries for stack, entries in zip(stacks, flat, strict=True))

    problem = cvxpy.Problem(cvxpy.Minimize(level), constraints)
    try:
        with warnings.catch_warnings(action="ignore"):  # an inaccurate solution is only a looser one
            problem.solve(solver=backend.upper(), **_time_limit(backend, seconds))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Clarabel's Rust code is no Exception
        cause = "has no valid licence" if "licen" in str(error).lower() else "failed"
        raise SolverError(f"{backend} {cause} ({reason(error)}): {_INSTEAD}") from None
    values = [y.value, semidefinite.dual_value, *(gram.value for stack in grams for gram in stack)]
    if any(value is None or not np.isfinite(value).all() for value in values):
        raise SolverError(f"{backend} ended with no solution (status {problem.status}): {_INSTEAD}")
    return Solution(values[0], [np.array([gram.value for gram in stack]) for stack in grams], values[1])


def _matrices(program: Program) -> Any:
    """Column k is A_k, flattened."""
    basis = program.basis
    forms = sparse.csr_array(basis.lift(np.eye(basis.order)))
    halves = [
        sparse.kron(forms[[a]], forms[[b]]) + sparse.kron(forms[[b]], forms[[a]])
        for a, b in zip(program.first, program.second, strict=True)
    ]
    return (program.sparse @ sparse.vstack(halves, format="csr")).T / 2


def _time_limit(backend: str, seconds: float) -> dict[str, Any]:
    """MOSEK calls the iterate at which it was stopped "unknown", and cvxpy drops that unless told otherwise."""
    if seconds == math.inf:
        return {}
    seconds = max(seconds, 1e-3)
    limits: dict[str, dict[str, Any]] = {
        "clarabel": {"time_limit": seconds},
        "scs": {"time_limit_secs": seconds},
        "mosek": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}, "accept_unknown": True},
    }
    return limits[backend]
