"""Bound the rounding errors on a box around all points, and again near those points for which that is too coarse."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.tasks.radius.goals import Work
from checker.claims.floating_point.execution import output_errors
from checker.claims.floating_point.weights import BITS
from checker.claims.numbers import up
from checker.claims.radius.rounding import Rounding, hull

LARGE_LOSS = Fraction(1, 4)  # of a lead
FEW_BITS = 46  # most numbers then fit into one word, which is three times as fast


def include(work: Work) -> float:
    """Count the errors from now on, if they can be bounded. Return about the seconds that one more bound takes."""
    classifier = work.evidence.classifier
    for reach in _reaches(work):
        precision = output_errors(
            classifier.scope.network, hull(classifier, reach), classifier.scope.accuracy
        ).precision
        work.evidence.rounding = rounding = Rounding(classifier, precision, reach)
        if precision is not None:
            return _choose_bits(work, rounding) if work.points else 0.0
    return 0.0


def _choose_bits(work: Work, rounding: Rounding) -> float:
    """Few, if the first point's errors are then hardly larger."""
    p, seconds = work.points[0], []
    for rounding.bits in BITS, FEW_BITS:
        started = clock.now()
        rounding.narrow({p: work.evidence.upper.get(p, Fraction(0))})
        seconds.append(clock.now() - started)
    (_, fine), (_, coarse) = rounding.near.pop(p)
    rounding.bits = FEW_BITS if (coarse * 1000 <= fine * 1001).all() else BITS
    return seconds[rounding.bits == FEW_BITS]


def _reaches(work: Work) -> Iterator[Fraction | None]:
    """None for the domain's own box. No radius can exceed the reach, but a large one may let the model overflow."""
    if work.evidence.classifier.scope.precision is not None:
        yield None
    upper = work.evidence.upper
    unmoved = [p for p in work.points if p not in upper]  # for those, a few times what the constants prove is a guess
    guesses = [min(4 * work.real(p) or Fraction(1), work.evidence.room(p)) for p in unmoved[:: 1 + len(unmoved) // 200]]
    radii = sorted([*upper.values(), *guesses]) or [Fraction(1)]
    aimed = work.aim if work.aim and (unmoved or work.aim < radii[-1]) else Fraction(0)
    for radius in radii[-1], radii[len(radii) // 2]:
        yield up(max(radius, aimed)) or Fraction(1)


def narrow(work: Work, radii: dict[int, Fraction], budget: Budget, loss: Fraction) -> None:
    """Bound the errors within these radii, where the known ones take more than the share `loss` of a lead."""
    if work.evidence.rounding.precision is None:
        return
    looking = budget.within(budget.left() / 2)
    if asked := {p: up(r) for p, r in radii.items() if r and not looking.expired() and _matters(work, p, r, loss)}:
        budget.report(f"bounding the rounding errors near {len(asked)} points")
        work.evidence.rounding.narrow(asked, budget.expired)


def _matters(work: Work, p: int, radius: Fraction, loss: Fraction) -> bool:
    evidence = work.evidence
    known = any(radius <= near < radius * Fraction(5, 4) for near, _ in evidence.rounding.near.get(p, ()))
    return not known and _loss(work, p, radius) > loss and evidence.radius(p) < radius


def _loss(work: Work, p: int, radius: Fraction) -> Fraction:
    """The share of the point's least lead that the known errors within the radius take."""
    best, errors, leads = work.best(p), work.errors(p, radius), work.evidence.leads
    nearest = int(work.evidence.rivals(p, best)[0])
    return Fraction(errors.item(best) + errors.item(nearest), leads.ahead.item(p, nearest) << BITS - leads.bits)


def affordable(work: Work, radii: dict[int, Fraction], budget: Budget) -> dict[int, Fraction]:
    """In a deep network the errors grow steeply with the radius. So halve each while they take much of the lead, and
    halving lowers them well."""
    result, waiting = dict(radii), radii
    while waiting and work.evidence.rounding.precision is not None and not budget.expired():
        losses = {p: loss for p in waiting if (loss := _loss(work, p, result[p])) > LARGE_LOSS}
        narrow(work, halves := {p: up(result[p] / 2) for p in losses}, budget, LARGE_LOSS / 2)
        waiting = {p: half for p, half in halves.items() if _loss(work, p, half) < losses[p] * Fraction(3, 4)}
        result |= waiting
    return result


def settle(work: Work, budget: Budget, loss: Fraction, others: bool = True) -> None:
    """Let the radii of real arithmetic survive rounding: those that reach the target, and then the `others`."""
    if work.evidence.rounding.precision is None:
        return
    looking = budget.within(budget.left() / 3)
    radii = {p: up(work.real(p)) for p in work.points if not looking.expired()}
    reaching = {p: aim for p, radius in radii.items() if (aim := work.aim) and radius >= aim == work.goal(p)}
    narrow(work, reaching, budget, Fraction(0))
    if others:
        narrow(work, {p: radius for p, radius in radii.items() if p not in reaching}, budget, loss)
