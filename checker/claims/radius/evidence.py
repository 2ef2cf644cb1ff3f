"""From all that is proved about a classifier to a radius for each point."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from checker.claims.floating_point.weights import BITS
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import Constants
from checker.claims.radius.leads import Leads
from checker.claims.radius.local import Local
from checker.claims.radius.rounding import Rounding
from checker.kernel import Integers, Mask

SHARPENED = 12  # margins whose constants are sharpened at a time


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
        if not (room := self.room(p)):
            return room
        radius = self.allowing(p, self.rounding.everywhere, room)
        for within, errors in self.rounding.near.get(p, ()):
            radius = max(radius, self.allowing(p, errors, min(room, within)))
        return radius

    def allowing(self, p: int, errors: Integers, most: Fraction) -> Fraction:
        """The radius, up to `most`, if the scores are off by these errors."""
        best = self.leads.classes[p]
        assert best is not None
        rivals = np.arange(self.classifier.count) != best
        radius = self._by_constants(p, best, errors, rivals, most)
        if p in self.local:
            around, upper = self.local[p]
            for j in around.rivals:
                allowance = Fraction(errors.item(best) + errors.item(j), 1 << BITS)
                rivals[j] = upper - self.classifier.gain(best, j)[1] + allowance >= 0  # else it stays behind
            radius = max(radius, self._by_constants(p, best, errors, rivals, min(most, around.radius)))
        return radius

    def by_rival(self, p: int, best: int, errors: Integers) -> Integers:
        """Per rival, a radius within which the margin's constant keeps it behind; 0 or less if there is none."""
        lead = (self.leads.ahead[p] << BITS - self.leads.bits) - errors - errors.item(best)
        constants = self.constants.of(best)[0]
        # Less 1, so that the constant times the radius stays strictly below the lead.
        return ((lead << BITS) - 1) // constants.maximum(1) * (constants >= 0)

    def _by_constants(self, p: int, best: int, errors: Integers, rivals: Mask, most: Fraction) -> Fraction:
        while rivals.any():
            radii, blunt = self.by_rival(p, best, errors), self.constants.of(best)[1]
            order = np.flatnonzero(rivals)[np.argsort(radii.data[rivals])]
            least = Fraction(max(0, radii.item(order[0])), 1 << BITS)
            if least >= most or not blunt[order[0]]:
                return min(least, most)
            self.constants.sharpen(best, order[blunt[order]][:SHARPENED])
        return most
