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

NEGLIGIBLE = Fraction(1, 100)  # the share of a radius that is not worth a bound of its own


def include(work: Work) -> float:
    """Count the errors from now on, if they can be bounded. Return about the seconds that one more bound takes."""
    classifier = work.evidence.classifier
    for reach in _reaches(work):
        precision = output_errors(classifier.scope.network, hull(classifier, reach)).precision
        work.evidence.rounding = rounding = Rounding(classifier, precision, reach)
        if precision is not None:
            started = clock.now()
            rounding.narrow({p: work.goal(p) for p in work.points[:1]})
            return clock.now() - started
    return 0.0


def _reaches(work: Work) -> Iterator[Fraction | None]:
    """None for the domain's own box. No radius can exceed the reach, but a large one may let the model overflow."""
    if work.evidence.classifier.scope.precision is not None:
        yield None
    upper = work.evidence.upper
    radii = sorted(upper[p] if p in upper else work.real(p) for p in work.points) or [Fraction(0)]
    if len(upper) < len(work.points):  # a value proof may reach further than the constants
        radii.append(min(4 * radii[-1] or Fraction(1), max(map(work.evidence.room, work.points))))
    for radius in radii[-1], radii[len(radii) // 2]:
        yield up(max(radius, work.aim or radius)) or Fraction(1)


def narrow(work: Work, radii: dict[int, Fraction], budget: Budget) -> None:
    """Near each point at which the known errors cost much of what could be proved within this radius of it."""
    evidence, asked = work.evidence, {}
    if evidence.rounding.precision is None:
        return
    share = min(NEGLIGIBLE, work.gap / 2) if work.aim is None else NEGLIGIBLE / 100
    for p, radius in radii.items():
        known = any(radius <= within < radius * Fraction(5, 4) for within, _ in evidence.rounding.near.get(p, ()))
        if budget.expired():
            break
        if radius and not known and _matters(work, p, radius, share):
            asked[p] = radius
    if asked:
        budget.report(f"bounding the rounding errors near {len(asked)} points")
        evidence.rounding.narrow(asked, budget.expired)


def _matters(work: Work, p: int, radius: Fraction, share: Fraction) -> bool:
    leads, errors, best = work.evidence.leads, work.errors(p, radius), work.best(p)
    allowance = (errors + errors.item(best)) * share.denominator
    large = allowance > (leads.ahead[p] << BITS - leads.bits) * share.numerator
    return large.sum() > 1 and work.evidence.radius(p) < radius  # the class itself has no lead


def settle(work: Work, budget: Budget) -> None:
    """Let the radii that are proved in real arithmetic survive rounding, first those that reach the target."""
    if work.evidence.rounding.precision is None:
        return
    radii = {p: up(work.real(p)) for p in work.points if not budget.expired()}
    if work.aim is not None:
        narrow(work, {p: work.aim for p, radius in radii.items() if radius >= work.aim == work.goal(p)}, budget)
        radii = {
            p: radius for p, radius in radii.items() if not budget.expired() and work.evidence.radius(p) < work.aim
        }
    narrow(work, radii, budget)
