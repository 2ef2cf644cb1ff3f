"""From all that is proved about a classifier to a radius for each point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from checker.claims.floating_point.weights import BITS
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import Constants
from checker.claims.radius.leads import Leads
from checker.claims.radius.local import Local
from checker.claims.radius.rounding import Rounding
from checker.kernel import Index, Integers
from checker.system import parallel

PART = 250  # points in one task


@dataclass
class Evidence:
    """`upper` has the distances of the attacks. Integers stand for multiples of 2^-BITS."""

    classifier: Classifier
    leads: Leads
    constants: Constants
    rounding: Rounding
    local: dict[int, Local] = field(default_factory=dict)
    upper: dict[int, Fraction] = field(default_factory=dict)

    def room(self, p: int) -> Fraction:
        """What no radius of the point may exceed."""
        if p >= len(self.leads.classes) or self.leads.classes[p] is None:
            return Fraction(0)
        room, reach = max(self.leads.room[p], Fraction(0)), self.rounding.reach
        return room if reach is None or self.rounding.precision is None else min(room, reach)

    def radius(self, p: int) -> Fraction:
        """Within it, the point's class does not change."""
        return self.reached(p)[0]

    def reached(self, p: int) -> tuple[Fraction, Fraction | None]:
        """That radius, and that of the ball whose own rounding errors it needs, if it needs any."""
        if not (room := self.room(p)):
            return room, None
        found: list[tuple[Fraction, Fraction | None]] = [(self.allowing(p, self.rounding.everywhere, room), None)]
        found += [(self.allowing(p, errors, min(room, near)), near) for near, errors in self.rounding.near.get(p, ())]
        return max(found, key=lambda pair: pair[0])

    def all_reached(self, points: Sequence[int]) -> list[tuple[Fraction, Fraction | None]]:
        """The same for many points, on all cores."""
        parts = parallel.run(lambda k: [*map(self.reached, points[k * PART : (k + 1) * PART])], -(-len(points) // PART))
        return [pair for part in parts for pair in part]

    def allowing(self, p: int, errors: Integers, most: Fraction) -> Fraction:
        """The radius, up to `most`, if the scores are off by these errors."""
        best = self.leads.classes[p]
        assert best is not None
        lead, rivals = self.lead(p, best, errors), self.rivals(p, best)
        radius = self.constants.radius(best, rivals, lead, most)
        if p in self.local:
            around, upper = self.local[p]
            behind = [j for j in around.rivals if upper < self.limit(best, j, errors)]
            rest = rivals[~np.isin(rivals, behind)]
            radius = max(radius, self.constants.radius(best, rest, lead, min(most, around.radius)))
        return radius

    def lead(self, p: int, best: int, errors: Integers) -> Integers:
        """Per class, how far the point's class is ahead of it at the point, less the errors of both."""
        return (self.leads.ahead[p] << BITS - self.leads.bits) - (errors + errors.item(best))

    def rivals(self, p: int, best: int) -> Index:
        """All other classes, roughly from the nearest on."""
        ahead = self.leads.ahead[p]
        order = np.argsort((ahead >> max(0, ahead.bound.bit_length() - 60)).data)
        return order[order != best]

    def limit(self, best: int, rival: int, errors: Integers) -> Fraction:
        """Where the rival's row is below this, the rival is behind in spite of the errors."""
        return self.classifier.gain(best, rival)[1] - Fraction(errors.item(best) + errors.item(rival), 1 << BITS)
