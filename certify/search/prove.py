"""From a question to an accepted certificate: the one way by which a bound leaves `certify`."""

from __future__ import annotations

import gc
from contextlib import suppress
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.forward import Tangents
from certify.bounds.solver import Solver, SolverError
from certify.bounds.zonotope import Enclosure
from certify.model.scaling import FINE_BITS, problem_for, with_arithmetic
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.ending import Ending
from certify.search.incumbent import Candidate, Incumbent
from certify.search.methods import require_options
from certify.search.named import run_named
from certify.search.preview import Preview
from certify.search.settings import Settings
from certify.search.start import Start
from certify.witness.exact import NO_WITNESS, LowerBound, measured
from certify.witness.search import WitnessSearch
from checker.claims import lipschitz
from checker.elaborate import DRAFT
from checker.errors import InputError, Rejected
from checker.kernel import FORMAT, MAX_ROWS, Claim, Network, Norm, Question, Theorem

__all__ = ["Certification", "Settings", "prove"]

MANY_UNITS = 1 << 18
FIRST_WITNESS_SECONDS = 0.7  # however short the limit; only a large network uses them all
WITNESS_ROUNDS = 4  # where there is no search for a proof to take turns with


class Certification(NamedTuple):
    """`method` names what proved the upper bound."""

    claim: Theorem
    certificate: dict[str, Any]
    draft: dict[str, Any] | None
    solve_seconds: float
    check_seconds: float
    method: str
    ending: Ending


def prove(network: Network, question: Question, settings: Settings) -> Certification:
    started = clock.now()
    question.validate(network)
    require_options(settings.method, settings.solver, settings.order, settings.sparse_order)
    afresh = settings.method == "auto" and settings.witness is None and settings.resume is None
    if afresh and settings.at_most is not None and question.norm is Norm.TWO:
        from certify.search.rough import rough_proof

        if found := rough_proof(network, question, settings):
            with suppress(SolverError):  # the search has longer numbers
                return _accepted(
                    network, question, settings, [found[0]], found[1], clock.now() - started, Ending.DECIDED
                )
    candidates, witness, ending = _search(network, question, settings)
    if len(candidates[0].arithmetic["units"]) > MANY_UNITS:
        gc.collect()  # the search's problem is in a cycle, and the check makes its own
    return _accepted(network, question, settings, candidates, witness, clock.now() - started, ending)


@np.errstate(over="ignore", invalid="ignore")  # a probe that overflows is only a bad probe
def _search(network: Network, question: Question, settings: Settings) -> tuple[list[Candidate], LowerBound, Ending]:
    started, computed = clock.now(), clock.computed()
    witness = _given_witness(network, question, settings)
    settings.report("reading the ranges")
    problem = problem_for(network, question, ranges="interval")
    too_many = problem.stages[-1].width > MAX_ROWS  # the searches hold a matrix with a row and a column per output
    first = Start.of(with_arithmetic(problem, bits=FINE_BITS) if too_many and Tangents.apart(problem) else problem)
    incumbent = Incumbent(WitnessSearch(first.problem, first.case.region, witness), settings)
    if settings.resume is not None:
        _resume(settings.resume, incumbent)
    fallback = _first_bound(first, incumbent.budget().left())
    settings.require_time(fallback.check_seconds)
    _first_witness(incumbent, fallback, (clock.now() - started + 1) / (clock.computed() - computed + 1))

    if settings.watch is not None:
        incumbent.preview = Preview(
            incumbent,
            lambda c: lipschitz.prove(network, _certificate(question, settings, c, incumbent.witnesses.witness)),
            settings.watch,
        )
    ending = Ending.EXHAUSTED
    if too_many:
        if settings.method not in ("auto", "sample"):
            raise InputError(f"--method {settings.method} takes at most {MAX_ROWS} outputs; choose some, or use auto")
        incumbent.offer(fallback)
        _witnesses_alone(incumbent)
    elif settings.method == "auto":
        from certify.search.auto.schedule import run_auto

        incumbent.offer(fallback)
        ending = run_auto(first, incumbent)
    else:
        named = run_named(first, incumbent)
        incumbent.offer(named or fallback)
        finished = (named or settings.method == "sample") and not incumbent.budget().expired()
        ending = Ending.SOLVED if finished else Ending.UNFINISHED
        if named and incumbent.budget().left() < (clock.now() - started) / 4:
            incumbent.offer(fallback)  # a relaxation that was cut short may be the looser of the two
    if not (settings.upper_only and incumbent.upper <= (settings.at_most or 0)):
        incumbent.witnesses.settle()
    if settings.at_most is not None and incumbent.decided():
        ending = Ending.DECIDED
    elif settings.at_most is None and ending != Ending.SOLVED and incumbent.decided():
        ending = Ending.CLOSED
    elif settings.interrupt.is_set():
        ending = Ending.INTERRUPTED
    return incumbent.candidates, incumbent.witnesses.witness, ending


def _first_bound(first: Start, seconds: float) -> Candidate:
    """By intervals: backward from each output if that takes little of the time, and otherwise forward."""
    solver: Solver = Enclosure("interval")
    cost = solver.cost(first.problem, first.case)
    if cost.seconds > np.clip(seconds / 10, 1, 3) or cost.megabytes > 500 or len(first.case.goal.rows) > MAX_ROWS:
        solver = Tangents()
    return first.candidate(next(solver.solve(first.problem, first.case, Budget())), solver.name)


def _first_witness(incumbent: Incumbent, fallback: Candidate, slowdown: float) -> None:
    """`slowdown` is wall time over processor time. A witness that is slow to evaluate deserves some search."""
    settings, witnesses = incumbent.settings, incumbent.witnesses
    witnesses.settle_seconds *= max(1.0, slowdown)
    witnesses.forgo_unless_within(settings.deadline - clock.now() - 2 * fallback.check_seconds, settings.turns > 1)
    tenth = incumbent.budget(fallback.check_seconds).left() / 10
    least = max(witnesses.settle_seconds / 5, FIRST_WITNESS_SECONDS) / settings.turns
    seconds = max(min(tenth, witnesses.settle_seconds + 3), least)
    proved = settings.at_most is not None and fallback.upper <= settings.at_most
    witnesses.begin(Budget(interrupt=settings.interrupt).within(0 if proved else seconds))


def _witnesses_alone(incumbent: Incumbent) -> None:
    incumbent.settings.report("looking for a witness")
    for _ in range(WITNESS_ROUNDS):
        if not incumbent.decided() and not (budget := incumbent.budget()).expired():
            incumbent.witnesses.step(budget.within(budget.left() / 2))


def _given_witness(network: Network, question: Question, settings: Settings) -> LowerBound:
    if settings.witness is None:
        return NO_WITNESS
    try:
        return measured(network, question, {k: [*map(str, v)] for k, v in zip("xy", settings.witness, strict=True)})
    except Rejected as rejection:
        raise InputError(f"the witness cannot be used: {rejection}") from None


def _resume(certificate: dict[str, Any], incumbent: Incumbent) -> None:
    """Start from an earlier proof and witness. They are checked first, so that false ones cannot mislead the search."""
    problem, started = incumbent.witnesses.problem, clock.now()
    incumbent.settings.report("checking the earlier certificate")
    try:
        claim = lipschitz.prove(problem.network, certificate)
    except Rejected as rejection:
        raise InputError(f"--resume needs a certificate that checks, but {rejection}") from None
    if claim.question != problem.question:
        raise InputError("--resume needs a certificate of the same claim: the domain, norms or outputs differ")
    seconds = clock.now() - started
    incumbent.witnesses.adopt(LowerBound(claim.lower, certificate["witness"]))
    incumbent.offer(
        Candidate(claim.upper, "the earlier proof", seconds, certificate["arithmetic"], lambda: certificate["proof"])
    )


def _certificate(question: Question, settings: Settings, candidate: Candidate, witness: LowerBound) -> dict[str, Any]:
    upper = Fraction(Context(prec=12, rounding=ROUND_CEILING).divide(*candidate.upper.as_integer_ratio()))
    if settings.at_most is not None and candidate.upper <= settings.at_most < upper:
        upper = settings.at_most
    return {
        "format": FORMAT,
        "claim": Claim(question, witness.lower, upper).to_json(),
        "witness": witness.points,
        "arithmetic": candidate.arithmetic,
        "proof": candidate.nodes(),
    }


def _accepted(
    network: Network,
    question: Question,
    settings: Settings,
    candidates: list[Candidate],
    witness: LowerBound,
    solve_seconds: float,
    ending: Ending,
) -> Certification:
    """The tightest candidate that the kernel accepts."""
    seconds = candidates[0].check_seconds
    settings.report("checking the proof exactly" + f", for about {seconds:.0f} s" * (seconds > 3))
    started, reasons = clock.now(), []
    for candidate in candidates:
        certificate = _certificate(question, settings, candidate, witness)
        try:
            claim = lipschitz.prove(network, certificate)
        except Rejected as rejection:
            reasons.append(f"{candidate.method}: {rejection}")
            continue
        draft = certificate | {"format": DRAFT, "proof": candidate.draft or certificate["proof"]}
        times = solve_seconds, clock.now() - started
        return Certification(claim, certificate, draft if settings.draft else None, *times, candidate.method, ending)
    raise SolverError(f"the checker accepted no proof ({'; '.join(reasons)}); try --method auto with --solver native")
