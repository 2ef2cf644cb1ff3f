"""Run one named relaxation to convergence on the whole domain."""

from __future__ import annotations

import math
from dataclasses import replace

from certify.bounds.solver import Branching, Solver, SolverError, Subproof, by_rows, split
from certify.runtime.budget import Budget
from certify.runtime.supervision import WORTH_A_PROCESS, supervised
from certify.runtime.threads import blas_threads
from certify.search.incumbent import Candidate, Incumbent
from certify.search.methods import HIERARCHIES, solver_for
from certify.search.start import Start
from checker.kernel.problem import Problem
from checker.system.parallel import WorkerDied

SAMPLES = 50_000  # as in the paper's lower bound by sampling
FIRST_SECONDS = 0.3  # for the witnesses before a relaxation, whose solution leads to better ones
FEW_UNITS = 50  # with more, even the planning of a hierarchy can take long


def run_named(first: Start, incumbent: Incumbent) -> Candidate | None:
    """None if the method gives no upper bound, a witness refutes the threshold, or time runs out."""
    settings, witnesses = incumbent.settings, incumbent.witnesses
    if settings.method == "sample":
        witnesses.sample(SAMPLES, incumbent.budget())
        return None
    solver = solver_for(settings)
    start = first.sharpened(incumbent.budget().left() / 4)
    witnesses.narrow(start.problem, start.case.region)
    settings.report("looking for a witness")
    briefly = Budget().within(FIRST_SECONDS if settings.at_most is None and settings.method != "product" else math.inf)
    for k in range(3):
        if k and briefly.expired():
            break
        budget = incumbent.budget()
        with blas_threads(many=False):
            witnesses.step(budget.within(budget.left() / 20))
    if settings.at_most is not None and witnesses.settle() > settings.at_most:
        return None
    proof = _supervised(solver, start, incumbent)
    if proof is None:
        return None
    if proof.moments:
        witnesses.round_moments(proof.moments, incumbent.budget(proof.check_seconds).within(20))
    return start.candidate(proof, settings.method)


def _supervised(solver: Solver, start: Start, incumbent: Incumbent) -> Subproof | None:
    """None if time ran out first. Under the inf norm on outputs, the rows are solved in turn."""
    problem, settings, budget = start.problem, incumbent.settings, incumbent.budget()
    rows = split(problem, start.case, None) if settings.method == "product" else by_rows(problem, start.case)
    planning = math.inf if settings.method in HIERARCHIES and problem.size > FEW_UNITS else 0
    cost = next(supervised(lambda _: iter([solver.cost(problem, rows.cases[0])]), budget, planning), None)
    if cost is None:
        return None
    seconds, check_seconds = cost.seconds * len(rows.cases), start.seconds + cost.check_seconds * len(rows.cases)
    if seconds + check_seconds > 2 * budget.left() + 2:
        needs = f"--method {settings.method} needs about {seconds + check_seconds:,.0f} s here"
        settings.warn(f"{needs}, more than --time-limit allows; the bound will be looser than the method's own")
    budget = incumbent.budget(check_seconds)
    if budget.expired() and check_seconds > WORTH_A_PROCESS:
        return None
    budget = replace(budget, enough=0.0 if settings.at_most is None else budget.enough)
    try:
        return next(supervised(lambda own: iter([_solved(solver, problem, rows, own)]), budget, seconds), None)
    except WorkerDied as error:
        raise SolverError(f"the relaxation could not be solved: {error}") from None


def _solved(solver: Solver, problem: Problem, rows: Branching, whole: Budget) -> Subproof | None:
    proofs = []
    for k, case in enumerate(rows.cases):
        budget = whole.within(whole.left() / (len(rows.cases) - k))
        found: list[Subproof] = []
        try:
            found.extend(solver.solve(problem, case, budget))
        except SolverError:
            if not found and not budget.expired():
                raise
        if not found:
            return None
        proofs.append(min(found, key=lambda proof: proof.bound))
    return rows.joined(proofs)
