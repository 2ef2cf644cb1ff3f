"""A solver that cannot run, fails or is stopped gives a looser proof or an error, and never a false bound."""

import importlib.util
from itertools import count
from threading import Event

import numpy as np
import pytest

from certify.bounds.sdp import schur
from certify.bounds.sdp.solvers import HR2, Sector, Shor, Tightening
from certify.bounds.solver import SolverError
from certify.runtime import clock
from certify.runtime.budget import Budget
from tests.certify.bounds.sdp.common import bound, bounds, checked, random_case

CASE = random_case([4, 6, 5, 1])


@pytest.mark.parametrize("solver", [Sector(), Shor(), HR2(), Tightening()], ids=lambda solver: solver.name)
def test_a_deadline_in_the_past_still_gives_a_proof(solver):
    (early,) = bounds(solver, *CASE, deadline=clock.now())
    assert early > bound(Sector(), *CASE)


def test_an_interrupt_ends_the_rounds():
    interrupt = Event()
    proofs = Tightening().solve(*CASE, Budget(interrupt=interrupt))
    checked(next(proofs), *CASE)
    interrupt.set()
    assert not list(proofs)


def test_a_solver_stops_once_its_bound_is_enough():
    problem, case = CASE
    optimum = bound(Shor(), problem, case)
    assert 1.01 * optimum < bound(Shor(), problem, case, enough=2 * optimum / float(problem.unit)) <= 2 * optimum


@pytest.mark.parametrize("solver", [Shor(), HR2()], ids=lambda solver: solver.name)
def test_nan_in_a_newton_step_leaves_the_last_iterate(solver, monkeypatch):
    optimum, calls, solve = bound(solver, *CASE), count(), schur.Factor.solve
    monkeypatch.setattr(schur.Factor, "solve", lambda *given: solve(*given) * (1 if next(calls) < 10 else np.nan))
    assert 1.001 * optimum < bound(solver, *CASE) < 100 * optimum


def test_a_diverging_first_order_method_leaves_the_first_proof(monkeypatch):
    monkeypatch.setattr(
        "certify.bounds.sdp.factored.sgemm", lambda _, a, b, trans_b=0: a @ (b.T if trans_b else b) * np.nan
    )
    assert len(bounds(Tightening(), *CASE)) == 1


def test_a_failure_before_any_iterate_is_a_solver_error(monkeypatch):
    monkeypatch.setattr("certify.bounds.sdp.cones.cholesky", lambda _: None)
    with pytest.raises(SolverError, match="not positive definite.*--method auto"):
        bound(Shor(), *CASE)


@pytest.mark.parametrize(
    ("failure", "message"),
    [(RuntimeError("License cannot\nbe located"), "no valid licence.*--solver native"), (None, "no solution")],
)
def test_a_failing_backend_names_the_alternative(failure, message, monkeypatch):
    def solve(*_, **__):
        if failure:
            raise failure

    monkeypatch.setattr("cvxpy.Problem.solve", solve)
    with pytest.raises(SolverError, match=message):
        bound(Shor("clarabel"), *CASE)


def test_a_missing_mosek_names_the_extra_and_the_alternative(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "mosek" else find(name))
    with pytest.raises(SolverError, match=r"\.\[mosek\].*--solver native"):
        bound(Shor("mosek"), *CASE)


@pytest.mark.parametrize(("error", "why"), [(MemoryError, "out of memory"), (OverflowError, "OverflowError")])
def test_an_error_without_a_text_still_gives_a_reason(error, why, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr("certify.bounds.sdp.cones.cholesky", fail)
    with pytest.raises(SolverError, match=rf"solved \({why}\)"):
        bound(Shor(), *CASE)


def test_a_relaxation_too_large_for_memory_is_refused_beforehand(monkeypatch):
    monkeypatch.setattr("certify.runtime.memory.available_megabytes", lambda: HR2().cost(*CASE).megabytes / 2)
    monkeypatch.setattr("certify.bounds.sdp.prover.FloatLeaf", None)
    with pytest.raises(SolverError, match="GB are free"):
        bound(HR2(), *CASE)
