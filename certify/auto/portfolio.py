"""What `auto` has to choose from, cheapest first. A solver is imported only when its turn comes."""

from __future__ import annotations

from collections.abc import Iterator

from certify.arithmetic import with_arithmetic
from certify.auto.arm import Arm
from certify.auto.precision import ROOMY_BITS, adequate, precise
from certify.auto.relaxing import Relaxing
from certify.auto.splitting import Splitting
from certify.budget import Budget
from certify.enclosure import Enclosure
from certify.record import Record
from certify.start import Start
from certify.trees.script import Script

CHEAP = 0.1  # the part of the time left that a step may take without having been measured


def first_answers(first: Start, record: Record) -> Start:
    """Settle the arithmetic, and try the leaves that need no search."""
    start = first
    if not record.decided() and (problem := precise(first.problem, record)) is not first.problem:
        start = Start.of(problem)
        _enclose("interval", start, record)
    if not record.decided():
        start = start.sharpened(CHEAP * record.budget(first.problem).left())
        record.hunt.narrow(start.problem, start.case.region)
    for rule in "interval", "linear":
        if not record.decided():
            _enclose(rule, start, record)
    return start


def _enclose(rule: str, start: Start, record: Record) -> None:
    if _cheap(Enclosure(rule), start, record, 2 * CHEAP):
        record.offer(start.candidate(next(Enclosure(rule).solve(start.problem, start.case, Budget())), rule))


def _cheap(enclosure: Enclosure, start: Start, record: Record, share: float) -> bool:
    cost = enclosure.cost(start.problem, start.case)
    return cost.seconds < share * min(record.budget(start.problem).left(), 300) and cost.megabytes < 2000


def searches(start: Start, record: Record) -> Iterator[Arm]:
    problem = start.problem
    splits = start.seconds < CHEAP / 10 * record.budget(problem).left() and _cheap(
        Enclosure("linear"), start, record, CHEAP / 10
    )
    if splits:
        roomy = with_arithmetic(problem, bits=ROOMY_BITS)
        quick = Start.of(roomy) if adequate(roomy, record) else start
        earlier = record.settings.resume
        script = Script(quick.problem, earlier["proof"]) if earlier else None
        yield Splitting(record, quick, script)

    from certify.auto.relaxed_cases import RelaxedCases
    from certify.layerwise.solvers import Layerwise

    budget = record.budget(problem)
    if problem.substitutes and len(problem.stages) * start.seconds < CHEAP * budget.left():
        start = start.with_lines(budget.within(CHEAP * budget.left()))
    layers = Relaxing(record, start, Layerwise())
    yield layers

    from certify.sdp.solvers import Tightening

    backend = record.settings.solver
    tightening = Relaxing(record, start, Tightening(backend), by_rows=True, hoped=0.8)
    yield tightening
    if splits:
        yield RelaxedCases(record, start, Layerwise(tolerance=3e-3), layers, directions=False)
        yield RelaxedCases(record, start, Tightening(backend), tightening, directions=True)
