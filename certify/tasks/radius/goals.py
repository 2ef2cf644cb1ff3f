"""The state of a search for radii: what is proved, the proofs of that, and what each point still needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from certify.runtime.budget import Budget
from certify.search.values.shared import Shared
from checker.claims.floating_point.weights import BITS
from checker.claims.numbers import up
from checker.claims.radius.constants import Constants, Margin
from checker.claims.radius.evidence import Evidence
from checker.kernel import Index, Integers, ceil


class Global(NamedTuple):
    """What holds on the whole domain, with its proofs."""

    constants: Constants
    certificates: dict[Margin, dict[str, Any]]
    shared: Shared | None


@dataclass
class Work:
    """`values` and `attacks` have the certificate's entries, by point."""

    evidence: Evidence
    certificates: dict[Margin, dict[str, Any]]
    shared: Shared | None
    target: Fraction | None
    gap: Fraction
    values: dict[int, dict[str, Any]] = field(default_factory=dict)
    attacks: dict[int, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def aim(self) -> Fraction | None:
        """The target, in digits that print exactly."""
        return self.target and up(self.target)

    @cached_property
    def points(self) -> list[int]:
        """Those that have a class and lie in the domain, the rightly labelled first."""
        leads = self.evidence.leads
        inside = [p for p, best in enumerate(leads.classes) if best is not None and leads.room[p] >= 0]
        return sorted(inside, key=lambda p: not self.is_right(p))

    def best(self, p: int) -> int:
        best = self.evidence.leads.classes[p]
        assert best is not None
        return best

    def is_right(self, p: int) -> bool:
        labels = self.evidence.classifier.labels
        return labels is None or labels[p] == self.evidence.leads.classes[p]

    def real(self, p: int) -> Fraction:
        """The radius that is proved in real arithmetic."""
        return self.evidence.allowing(p, Integers.zeros(self.evidence.classifier.count), self.evidence.room(p))

    def goal(self, p: int) -> Fraction:
        """The largest radius that is worth proving; 0 where the target is out of reach."""
        room, upper = self.evidence.room(p), self.evidence.upper.get(p)
        if self.aim is None:
            return room if upper is None else min(room, upper)
        possible = self.is_right(p) and self.aim <= room and (upper is None or self.aim < upper)
        return self.aim if possible else Fraction(0)

    def open(self, points: list[int], budget: Budget) -> list[int]:
        """Those that have not reached the target, or else their goal within the gap. It looks while there is time."""
        slack, waiting = 1 + self.gap * (self.aim is None), takewhile(lambda _: not budget.expired(), points)
        return [p for p in waiting if (goal := self.goal(p)) and self.evidence.radius(p) * slack < goal]

    def errors(self, p: int, radius: Fraction) -> Integers:
        """The smallest rounding errors that are known to hold within this radius of the point."""
        rounding = self.evidence.rounding
        near = [found for found in rounding.near.get(p, ()) if found[0] >= radius]
        return min(near, key=lambda found: sum(found[1].tolist()))[1] if near else rounding.everywhere

    def rivals(self, p: int, radius: Fraction, errors: Integers) -> tuple[Index, Integers]:
        """Those that the constants do not keep behind within this radius, and how far they do, times 2^BITS."""
        best, evidence = self.best(p), self.evidence
        lead = evidence.lead(p, best, errors)
        rivals = evidence.constants.unsettled(best, evidence.rivals(p, best), lead, radius)
        radii = evidence.constants.radii(best, rivals, lead)
        short = radii < ceil(radius, BITS)
        return rivals[short], radii[short]
