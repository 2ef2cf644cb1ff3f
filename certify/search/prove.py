"""From a question to an accepted certificate: the one way by which a bound leaves `certify`."""

from __future__ import annotations

import time
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from typing import Any, NamedTuple

from certify.bounds.solver import SolverError
from certify.bounds.zonotope import Enclosure
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.runtime.threads import blas_threads
from certify.search.incumbent import Candidate, Record
from certify.search.methods import require_options, solver_for
from certify.search.named import run_named
from certify.search.resume import resume
from certify.search.settings import Settings
from certify.search.start import Start
from certify.witness.exact import NO_WITNESS, Witness, measured
from certify.witness.hunt import Hunt
from checker.elaborate.advisor import advise
from checker.errors import InputError, Rejected
from checker.kernel.claim import Claim, Question
from checker.kernel.model.network import Network
from checker.kernel.verify import FORMAT, verify
from checker.system import parallel

__all__ = ["Outcome", "Settings", "prove"]

SAMPLES = 50_000  # as in the paper's lower bound by sampling


class Outcome(NamedTuple):
    """`method` names what proved the upper bound."""

    claim: Claim
    certificate: dict[str, Any]
    draft: dict[str, Any] | None
    solve_seconds: float
    check_seconds: float
    method: str


def prove(network: Network, question: Question, settings: Settings) -> Outcome:
    started = time.monotonic()
    question.validate(network)
    require_options(settings.method, settings.solver, settings.order, settings.sparse_order)
    witness = _given_witness(network, question, settings)
    settings.report("reading the ranges")
    first = Start.of(problem_for(network, question, ranges="interval"))
    record = Record(Hunt(first.problem, first.case.region, witness), settings)
    if settings.resume is not None:
        resume(settings.resume, record)
    record.hunt.sample(record.hunt.batch, Budget())
    fallback = first.candidate(next(Enclosure("interval").solve(first.problem, first.case, Budget())), "interval")

    if settings.method == "auto":
        from certify.search.auto.schedule import run_auto

        record.offer(fallback)
        run_auto(first, record)
    else:
        named = _named(first, record)
        record.offer(named or fallback)
        if named and record.budget(first.problem).left() < (time.monotonic() - started) / 4:
            record.offer(fallback)  # a relaxation that was cut short may be the looser of the two
    record.hunt.settle()
    return _accepted(record, time.monotonic() - started)


def _given_witness(network: Network, question: Question, settings: Settings) -> Witness:
    if settings.witness is None:
        return NO_WITNESS
    try:
        return measured(network, question, {k: [*map(str, v)] for k, v in zip("xy", settings.witness, strict=True)})
    except Rejected as rejection:
        raise InputError(f"the witness cannot be used: {rejection}") from None


def _named(first: Start, record: Record) -> Candidate | None:
    settings, hunt = record.settings, record.hunt
    if settings.method == "sample":
        hunt.sample(SAMPLES, record.budget(first.problem))
        return None
    solver = solver_for(settings)
    start = first.sharpened(record.budget(first.problem).left() / 4)
    hunt.narrow(start.problem, start.case.region)
    settings.report("looking for a witness")
    for _ in range(3):
        budget = record.budget(first.problem)
        with blas_threads(many=False):
            hunt.step(budget.within(budget.left() / 20))
    if settings.at_most is not None and hunt.settle() > settings.at_most:
        return None
    proof = run_named(solver, start, record)
    if proof is None:
        return None
    if proof.moments:
        hunt.round_moments(proof.moments, record.budget(start.problem, proof.check_seconds).within(20))
    return start.candidate(proof, settings.method)


def _accepted(record: Record, solve_seconds: float) -> Outcome:
    """The tightest candidate that the kernel accepts."""
    problem, witness, at_most = record.hunt.problem, record.hunt.witness, record.settings.at_most
    record.settings.report("checking the proof exactly")
    started, reasons = time.monotonic(), []
    for candidate in record.candidates:
        upper = Fraction(Context(prec=12, rounding=ROUND_CEILING).divide(*candidate.upper.as_integer_ratio()))
        if at_most is not None and candidate.upper <= at_most < upper:
            upper = at_most
        certificate = {
            "format": FORMAT,
            "claim": Claim(problem.question, witness.lower, upper).to_json(),
            "witness": witness.points,
            "arithmetic": candidate.arithmetic,
            "proof": candidate.nodes(),
        }
        try:
            claim = verify(problem.network, certificate, advise, parallel.run)
        except Rejected as rejection:
            reasons.append(f"{candidate.method}: {rejection}")
            continue
        draft = certificate | {"format": "draft-1", "proof": candidate.draft or certificate["proof"]}
        seconds = solve_seconds, time.monotonic() - started
        return Outcome(claim, certificate, draft if record.settings.draft else None, *seconds, candidate.method)
    raise SolverError(f"the checker accepted no proof ({'; '.join(reasons)}); try --method auto with --solver native")
