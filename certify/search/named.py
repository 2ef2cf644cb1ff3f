"""Run one named relaxation to convergence on the whole domain."""

from __future__ import annotations

from dataclasses import replace

from certify.bounds.solver import Solver, SolverError, Subproof, by_rows, split
from certify.runtime.threads import blas_threads
from certify.search.incumbent import Candidate, Incumbent
from certify.search.methods import solver_for
from certify.search.start import Start

SAMPLES = 50_000  # as in the paper's lower bound by sampling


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
    for _ in range(3):
        budget = incumbent.budget()
        with blas_threads(many=False):
            witnesses.step(budget.within(budget.left() / 20))
    if settings.at_most is not None and witnesses.settle() > settings.at_most:
        return None
    proof = _solved(solver, start, incumbent)
    if proof is None:
        return None
    if proof.moments:
        witnesses.round_moments(proof.moments, incumbent.budget(proof.check_seconds).within(20))
    return start.candidate(proof, settings.method)


def _solved(solver: Solver, start: Start, incumbent: Incumbent) -> Subproof | None:
    """None if time ran out first. Under the inf norm on outputs, the rows are solved in turn."""
    problem = start.problem
    rows = split(problem, start.case, None) if incumbent.settings.method == "product" else by_rows(problem, start.case)
    cases = rows.cases
    cost = solver.cost(problem, cases[0])
    proofs = []
    for k, case in enumerate(cases):
        budget = incumbent.budget(start.seconds + cost.check_seconds * len(cases))
        enough = 0.0 if incumbent.settings.at_most is None else budget.enough
        budget = replace(budget.within(budget.left() / (len(cases) - k)), enough=enough)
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
