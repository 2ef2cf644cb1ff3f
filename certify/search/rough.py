"""A Euclidean threshold often has room to spare. One pass in short numbers then decides it, before any search."""

from __future__ import annotations

import numpy as np

from certify.bounds.ellipsoid.solvers import rough
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.runtime.threads import blas_threads
from certify.search.incumbent import Candidate
from certify.search.settings import Settings
from certify.search.start import Start
from certify.witness.exact import LowerBound
from certify.witness.search import WitnessSearch
from checker.kernel import Network, Question

WIDEST = 2048  # in wider layers, short numbers lose too much
SHARE = 0.1  # of the time limit


@np.errstate(over="ignore", invalid="ignore")
def rough_proof(network: Network, question: Question, settings: Settings) -> tuple[Candidate, LowerBound] | None:
    """A proof of `settings.at_most`, with the best of a few random points as the witness. None if there is none."""
    widths = question.output_matrix(network.outputs).shape[0], *(layer.width for layer in network.layers)
    if settings.at_most is None or max(widths) > WIDEST:
        return None
    budget = Budget(settings.deadline, interrupt=settings.interrupt)
    start = Start.of(problem_for(network, question, ranges="interval"))
    with blas_threads(many=False):
        proof = rough(start.problem, start.case, SHARE * budget.left())
    if proof is None or (candidate := start.candidate(proof, "layers")).upper > settings.at_most:
        return None
    witnesses = WitnessSearch(start.problem, start.case.region)
    if not settings.upper_only:
        witnesses.sample(witnesses.batch, budget)
        witnesses.settle()
    return candidate, witnesses.witness
