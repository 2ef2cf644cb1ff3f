"""The native solver against cvxpy, on the same Shor relaxation: building, solving, rounding and the exact check."""

from __future__ import annotations

from functools import partial

from benchmarks.common import Selection, header, isolated, random_layers, relu_network, row
from certify.bounds.sdp.solvers import Shor
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.search.start import Start
from checker.claims.describe import above
from checker.elaborate.advisor import advise
from checker.kernel.batches import largest_bound
from checker.kernel.proof import Proof
from checker.kernel.rules.crown import root
from checker.readers import questions
from checker.system import parallel

DOMAINS = {"Rⁿ": None, "±10": (-10, 10)}


def _bound(width: int, box: tuple[int, int] | None, solver: str) -> str:
    network = relu_network(random_layers([width, width, 1]))
    problem, case, *_ = Start.of(problem_for(network, questions.ask(network, box=box)))
    *_, proof = Shor(solver).solve(problem, case, Budget())
    return above(largest_bound(Proof(problem, proof.nodes), root(problem), advise, parallel.run) * problem.unit)


def run(options: Selection) -> None:
    header("Network", "Domain", "Solver", "Upper", "Seconds", "Times the native solver's")
    for width, domain in (40, "Rⁿ"), (80, "Rⁿ"), (80, "±10"):
        native = 0.0
        for solver in "native", "scs", "clarabel":
            bound = partial(_bound, box=DOMAINS[domain], solver=solver)
            value, seconds, _, note = isolated(partial(bound, width), options.patience, partial(bound, 4))
            native = native or seconds
            ratio = f"{'' if value else 'over '}{seconds / native:.0f}" if value or seconds >= options.patience else ""
            row(f"{width}-{width}", domain, solver, value or note, seconds, ratio)
