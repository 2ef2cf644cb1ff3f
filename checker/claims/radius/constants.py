"""Lipschitz constants of the margins between classes, on the whole domain. Each is the least that any proof gives."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from checker.claims.floating_point.weights import BITS
from checker.claims.radius.classifier import Classifier
from checker.claims.scope import require_answers
from checker.kernel import Domain, Index, Integers, Mask, Norm, Question, Theorem, Values, ceil, fields, root_above

Margin = tuple[int, int] | Norm  # a pair of classes i < j, or all outputs in this norm

# The square of the most by which the difference of two entries can exceed a vector's norm.
SQUARED_FACTORS = {Norm.INF: Fraction(4), Norm.TWO: Fraction(2), Norm.ONE: Fraction(1)}
AT_ONCE = 12  # rivals whose constants are sharpened together
SHORT = 26  # binary places
NONE = -1  # in the place of a constant that nothing proves


def question_of(classifier: Classifier, margin: Margin) -> Question:
    if isinstance(margin, Norm):
        return classifier.question(output_norm=margin)
    row = {margin[0]: Fraction(1), margin[1]: Fraction(-1)} if classifier.threshold is None else {0: Fraction(1)}
    return classifier.question(outputs=(row,))


def shared_question(classifier: Classifier) -> Question:
    """What `Values` is about. It covers the whole box, also where the domain is only a ball in it."""
    scope = classifier.scope
    return Question(scope.network.digest, Domain(scope.box), classifier.norm, reading=scope.reading)


def margins_from(listed: Any, classes: int) -> list[Margin]:
    """As a certificate lists them: pairs in increasing order, and perhaps a norm."""
    margins: list[Margin] = []
    for entry in fields.sequence(listed, "the margins"):
        if isinstance(entry, str):
            margins.append(Norm(fields.text(entry, "the outputs' norm", tuple(Norm))))
        else:
            i, j = (fields.integer(k, "a class", 0, classes - 1) for k in fields.sequence(entry, "a margin", 2))
            margins.append((i, j))
    pairs = margins[:-1] if margins and isinstance(margins[-1], Norm) else margins
    ordered = all(isinstance(pair, tuple) and pair[0] < pair[1] for pair in pairs) and pairs == sorted(set(pairs))
    fields.require(ordered, "the margins must be pairs of classes i < j in increasing order, and then at most one norm")
    return margins


class Constants:
    """Integers stand for multiples of 2^-BITS.

    With many classes, most pairs never matter. So the shared matrix first gives a margin the sum of its two outputs'
    constants, and the margin's own only on demand.
    """

    def __init__(self, classifier: Classifier, theorems: Mapping[Margin, Theorem], values: Values | None) -> None:
        require_answers(theorems.values(), (question_of(classifier, margin) for margin in theorems))
        about = values is None or values.problem.question == shared_question(classifier)
        fields.require(about, "the shared matrix answers another question than the claim needs")
        self.classifier, self.theorems, self.values = classifier, dict(theorems), values
        self._rows: dict[int, tuple[Integers, Mask]] = {}

    @cached_property
    def _per_score(self) -> Integers | None:
        outputs = range(self.classifier.scope.network.outputs)
        if self.values is None or (found := self.values.constants([{k: 1} for k in outputs])) is None:
            return None
        return Integers.of([0] * (self.classifier.threshold is not None) + [ceil(c, BITS) for c in found])

    def radius(self, best: int, rivals: Index, lead: Integers, most: Fraction) -> Fraction:
        """Up to `most`, a radius within which none of the rivals makes up its entry of `lead`."""
        while len(rivals) and most:
            radii, rest = self.radii(best, rivals[:AT_ONCE], lead), rivals[AT_ONCE:]
            most = min(most, Fraction(min(radii.tolist()), 1 << BITS))
            rivals = self.unsettled(best, rest, lead, most) if len(rest) else rest
        return most

    def radii(self, best: int, rivals: Index, lead: Integers) -> Integers:
        """The same for each rival on its own. The 1 keeps a constant times its radius strictly below the lead."""
        self._sharpen(best, rivals)
        constants = self._row(best)[0][rivals]
        return (((lead[rivals] << BITS) - 1) // constants.maximum(1)).maximum(0) * (constants >= 0)

    def unsettled(self, best: int, rivals: Index, lead: Integers, radius: Fraction) -> Index:
        """Those rivals that may make up their lead within the radius. Short numbers, rounded safely, tell that."""
        constants = self._row(best)[0][rivals]
        rise = constants.ceil(BITS - SHORT).measure() * ceil(radius, SHORT)
        return rivals[(constants < 0) | (rise >= lead[rivals] >> BITS - 2 * SHORT)]

    def _row(self, best: int) -> tuple[Integers, Mask]:
        """Per class, a constant of its margin with `best`, or NONE; and whether `_sharpen` may still lower that."""
        if best not in self._rows:
            count, summed = self.classifier.count, self._per_score
            self._rows[best] = Integers.zeros(count) + NONE, np.full(count, summed is not None)
            if summed is not None:
                self._lower(best, np.arange(count), summed + summed.item(best))
            for margin, theorem in self.theorems.items():
                if isinstance(margin, Norm):
                    factor = root_above(SQUARED_FACTORS[margin]) if self.classifier.threshold is None else 1
                    self._lower(best, np.arange(count), Integers.of(ceil(factor * theorem.upper, BITS)))
                elif best in margin:
                    self._lower(best, np.array([sum(margin) - best]), Integers.of(ceil(theorem.upper, BITS)))
        return self._rows[best]

    def _sharpen(self, best: int, rivals: Index) -> None:
        blunt = self._row(best)[1]
        if self.values is not None and len(rivals := rivals[blunt[rivals]]):
            blunt[rivals] = False
            found = self.values.constants([self.classifier.gain(best, j)[0] for j in rivals.tolist()]) or ()
            self._lower(best, rivals, Integers.of([ceil(constant, BITS) for constant in found]))

    def _lower(self, best: int, rivals: Index, constants: Integers) -> None:
        row, blunt = self._rows[best]
        least = Integers.where((row[rivals] < 0) | (constants < row[rivals]), constants, row[rivals])
        self._rows[best] = row.replaced(rivals, least), blunt
