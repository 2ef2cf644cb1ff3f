"""Ask for value proofs where the constants fall short, and keep what the checker proves."""

from __future__ import annotations

from fractions import Fraction
from functools import partial

from certify.runtime.budget import Budget
from certify.search.values.asks import Ask
from certify.search.values.local import raise_radii
from certify.tasks.radius import errors
from certify.tasks.radius.goals import Work
from checker.claims.floating_point.weights import BITS
from checker.claims.radius.local import Around, Local
from checker.kernel import Index, Rationals

HELD = 1 << 20  # inputs and rivals of the points that are worked on together; each theorem holds its whole domain


def raise_open(work: Work, points: list[int], budget: Budget) -> None:
    """Group by group, each with its share of the time that is left."""
    evidence = work.evidence
    classifier, leads = evidence.classifier, evidence.leads
    count = -(-len(points) // max(1, min(2000, HELD // (classifier.scope.network.inputs + 4 * classifier.count))))
    known = [*evidence.upper.values()] or [*map(work.real, points[:20])]
    far = 4 * max(known, default=Fraction(0)) or Fraction(1)  # the most that is asked where no attack has succeeded
    loss = work.gap / (2 if work.aim is None else 10)
    for k in range(count):
        if work.shared is None or budget.expired():
            return
        group = points[k::count]
        goals = {p: work.goal(p) for p in group}
        if work.aim is None:
            goals |= {p: min(goals[p], far) for p in group if p not in evidence.upper}
        share = budget.within(budget.left() / (count - k))
        errors.narrow(work, goals, share.within(0.6 * share.left()), loss)
        if work.aim is None:
            goals = errors.affordable(work, goals, share.within(share.left() / 2))
        asks = {p: _ask(work, p, goals[p]) for p in work.open(group, share) if not share.expired()}
        budget.report(f"raising the radii of {len(asks)} points" + f", group {k + 1} of {count}" * (count > 1))
        needed = [ask for ask, _ in asks.values() if ask.rows and _survives(work, ask)]
        for p, raised in raise_radii(work.shared, needed, share, max(float(work.gap), 1e-4)).items():
            around = Around(p, raised.radius, tuple(asks[p][1][raised.rows].tolist()))
            evidence.local[p] = Local.of(around, raised.theorem, classifier, leads)
            work.values[p] = around.to_json(raised.proof)


def _survives(work: Work, ask: Ask) -> bool:
    """Whether the rounding errors leave the point itself a lead over every rival."""
    best = work.best(ask.point)
    return (work.evidence.lead(ask.point, best, work.errors(ask.point, ask.most)) <= 0).sum() == 1


def _ask(work: Work, p: int, goal: Fraction) -> tuple[Ask, Index]:
    """With the rival of each row."""
    classifier, best, allowed = work.evidence.classifier, work.best(p), work.errors(p, goal)
    rivals, proved = work.rivals(p, goal, allowed)
    rows = [classifier.gain(best, j)[0] for j in rivals.tolist()]
    limits = [work.evidence.limit(best, j, allowed) for j in rivals.tolist()]
    centre = partial(classifier.points.__getitem__, p)
    return Ask(p, centre, rows, limits, Rationals(proved, 1 << BITS).fractions(), goal, work.aim), rivals
