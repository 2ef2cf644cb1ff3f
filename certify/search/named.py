"""Run one named relaxation to convergence on the whole domain."""

from __future__ import annotations

from dataclasses import replace

from certify.bounds.solver import Proof, Solver, SolverError, by_rows, split
from certify.runtime.memory import available_megabytes
from certify.search.incumbent import Incumbent
from certify.search.start import Start


def run_named(solver: Solver, start: Start, incumbent: Incumbent) -> Proof | None:
    """None if time ran out first. Under the inf norm on outputs, the rows are solved in turn."""
    problem = start.problem
    rows = split(problem, start.case, None) if incumbent.settings.method == "product" else by_rows(problem, start.case)
    cases = rows.cases
    cost = solver.cost(problem, cases[0])
    if cost is None:
        raise SolverError(f"the method {solver.name} does not apply to this claim; try --method auto")
    if cost.megabytes > available_megabytes():
        raise SolverError(
            f"the method {solver.name} needs about {cost.megabytes / 1000:.3g} GB for this claim, and "
            f"{available_megabytes() / 1000:.3g} GB are free; --method auto chooses one that fits"
        )
    proofs = []
    for k, case in enumerate(cases):
        budget = incumbent.budget(start.seconds + cost.check_seconds * len(cases))
        enough = 0.0 if incumbent.settings.at_most is None else budget.enough
        budget = replace(budget.within(budget.left() / (len(cases) - k)), enough=enough)
        found = []
        try:
            for proof in solver.solve(problem, case, budget):
                found.append(proof)
        except SolverError:
            if not found and not budget.expired():
                raise
        if not found:
            return None
        proofs.append(min(found, key=lambda proof: proof.bound))
    return rows.joined(proofs)
