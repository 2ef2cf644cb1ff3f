"""One point's value proof: on a ball around the point, it bounds how far some rivals can gain on the class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import shared_question
from checker.claims.radius.leads import Leads
from checker.errors import Rejected
from checker.kernel import Domain, Values, ValueTheorem, fields
from checker.kernel.exact.psd import Advisor


class Around(NamedTuple):
    """What a value proof is about."""

    point: int
    radius: Fraction
    rivals: tuple[int, ...]

    @staticmethod
    def from_json(entry: Any, classifier: Classifier, leads: Leads) -> Around:
        fields.record(entry, "a value proof", ("point", "radius", "rivals", "proof"))
        p = fields.integer(entry["point"], "the point of a value proof", 0, len(leads.classes) - 1)
        radius = fields.number(entry["radius"], f"the radius of the value proof of point {p}")
        rivals = fields.integers(entry["rivals"], f"the rivals of point {p}", None, 0, classifier.count - 1)
        fields.require(leads.classes[p] is not None, f"point {p} has a value proof, but no class")
        fields.require(
            0 < radius <= leads.room[p], f"the value proof of point {p} has a radius beyond the point's room"
        )
        distinct = len({leads.classes[p], *rivals}) == len(rivals) + 1
        fields.require(distinct, f"the rivals of point {p} must differ from each other and from its class")
        return Around(p, radius, tuple(rivals))

    def to_json(self, proof: Any) -> dict[str, Any]:
        return {"point": self.point, "radius": str(self.radius), "rivals": list(self.rivals), "proof": proof}

    def asked(self, classifier: Classifier, leads: Leads) -> tuple[Domain, Sequence[dict[int, int]]]:
        best = leads.classes[self.point]
        assert best is not None
        domain = Domain.around(classifier.points[self.point], self.radius, classifier.norm, classifier.scope.box)
        return domain, [classifier.gain(best, j)[0] for j in self.rivals]


class Local(NamedTuple):
    """On the ball, the rivals' rows stay at or below `upper`. It stands in for a theorem, which is far larger."""

    around: Around
    upper: Fraction

    @staticmethod
    def of(around: Around, theorem: ValueTheorem, classifier: Classifier, leads: Leads) -> Local:
        domain, rows = around.asked(classifier, leads)
        question = replace(shared_question(classifier), domain=domain)
        answers = ValueTheorem.required(theorem).question == question and list(theorem.rows) == rows
        fields.require(
            answers, f"the value proof of point {around.point} answers another question than the claim needs"
        )
        return Local(around, theorem.upper)

    @staticmethod
    def proved(entry: Any, values: Values, advisor: Advisor, classifier: Classifier, leads: Leads) -> Local:
        around = Around.from_json(entry, classifier, leads)
        try:
            return Local(around, values.verify(*around.asked(classifier, leads), entry["proof"], advisor).upper)
        except Rejected as rejection:
            raise Rejected(f"the value proof of point {around.point}: {rejection}") from None
