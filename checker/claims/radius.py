"""For a classifier and many points, a radius around each within which the class cannot change."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from checker.claims.describe import NORM_NAMES, SHOWN, Checked, Line, Wording, above, below, exactly
from checker.claims.floating_point.execution import Neighbourhoods
from checker.claims.numbers import down, strictly_below
from checker.claims.scope import Scope, Statement, box_from, opened, proved, require_answers, require_few, strings
from checker.errors import InputError, rejecting
from checker.kernel import Box, Domain, Network, Norm, Question, Rationals, Theorem, fields
from checker.readers.domains.exact_points import Points
from checker.system import parallel

FORMAT = "radius-2"
LARGEST = Fraction(10**9)  # the radius where nothing limits it
NEGLIGIBLE = Fraction(99, 100)  # if the whole box's rounding errors leave this much of a radius, they are good enough

BITS = 96  # binary places of the scores at a point
CHUNK = 250  # points that are evaluated together

Pair = tuple[int, int]


def data_digest(points: Points, labels: Sequence[int] | None) -> str:
    """The SHA-256 of the exact values in their order, whatever file or notation they came in."""
    return hashlib.sha256(json.dumps([points.mapped(str).tolist(), labels]).encode()).hexdigest()


def _scores(network: Network, points: Points) -> list[list[tuple[Fraction, Fraction]]]:
    """Per point and output, an interval that holds its value."""
    table = Rationals.of(points.values)

    def task(k: int) -> list[list[tuple[Fraction, Fraction]]]:
        centres, radii = network.evaluate(table.at(points.places[k * CHUNK : (k + 1) * CHUNK]), BITS)
        ends = [(x - r, x + r) for x, r in zip(centres.fractions(), radii.fractions(), strict=True)]
        return [ends[first : first + network.outputs] for first in range(0, len(ends), network.outputs)]

    return [row for rows in parallel.run(task, -(-len(points) // CHUNK)) for row in rows]


@dataclass(frozen=True)
class Classifier:
    """The class is the output that is largest, or `smallest`. A lone output competes, as class 1, with `threshold`.

    No input ever leaves the range `valid`, so a face of the box that lies on its boundary limits no radius.
    """

    scope: Scope
    norm: Norm
    valid: Box | None
    smallest: bool
    threshold: Fraction | None
    points: Points
    labels: tuple[int, ...] | None

    @property
    def count(self) -> int:
        return max(2, self.scope.network.outputs)

    def validate(self) -> None:
        network = self.scope.network
        if not network.has_biases:
            raise InputError("the model's file stores no biases, so its classes are unknown")
        if (network.outputs == 1) != (self.threshold is not None):
            raise InputError("a model with one output needs --threshold, such as 0 or 0.5, and no other takes it")
        require_few(self.count * (self.count - 1) // 2, "there is one per pair of classes")
        if not len(self.points):
            raise InputError("there are no points")
        Question(network.digest, Domain(self.valid)).validate(network)
        _ = self.room  # it refuses points whose denominators would make all later work slow

    @cached_property
    def digest(self) -> str:
        return data_digest(self.points, self.labels)

    @property
    def tied(self) -> int:
        return sum(best is None for best, _ in self.leads)

    def question(self, pair: Pair) -> Question:
        one = Fraction(1)
        row = {pair[0]: one, pair[1]: -one} if self.threshold is None else {0: one}
        return self.scope.question(norm=self.norm, outputs=(row,))

    @cached_property
    def leads(self) -> list[tuple[int | None, dict[int, Fraction]]]:
        """Per point, the class, and at least how far it is ahead of each other. A tie has no class."""
        result: list[tuple[int | None, dict[int, Fraction]]] = []
        for scores in _scores(self.scope.network, self.points):
            scores = scores if self.threshold is None else [(self.threshold, self.threshold), *scores]
            scores = [(-high, -low) for low, high in scores] if self.smallest else scores
            best = scores.index(max(scores))
            ahead = {j: scores[best][0] - high for j, (_, high) in enumerate(scores) if j != best}
            result.append((best, ahead) if min(ahead.values()) > 0 else (None, {}))
        return result

    @cached_property
    def room(self) -> list[Fraction]:
        """Per point, how far it can move without leaving the box; -1 if it lies outside."""
        inputs = self.scope.network.inputs
        box, valid = Domain(self.scope.box).hull(inputs), Domain(self.valid).hull(inputs)
        counted = [
            (
                low != high and low is not None and (least is None or least < low),
                low != high and high is not None and (most is None or most > high),
            )
            for (low, high), (least, most) in zip(box, valid, strict=True)
        ]
        return [LARGEST if room is None else room for room in self.points.room(box, np.array(counted))]

    def margins(self, listed: Any) -> list[Pair]:
        """As a certificate lists them."""
        pairs = []
        for pair in fields.sequence(listed, "the margins"):
            i, j = (fields.integer(k, "a class", 0, self.count - 1) for k in fields.sequence(pair, "a margin", 2))
            pairs.append((i, j))
        ordered = pairs == sorted(set(pairs)) and all(i < j for i, j in pairs)
        fields.require(ordered, "the margins must be pairs of classes i < j, in increasing order")
        return pairs

    def pairs(self) -> list[Pair]:
        """The margins that the points need."""
        classes = {best for (best, _), room in zip(self.leads, self.room, strict=True) if room > 0}
        return [pair for pair in combinations(range(self.count), 2) if classes.intersection(pair)]


@dataclass(frozen=True)
class Radii:
    """Point p has the class classes[p] in real arithmetic. If radii[p] > 0, so has every valid point within that
    distance, in the scope's arithmetic. Inputs that the box fixes stay fixed."""

    classifier: Classifier
    margins: tuple[Pair, ...]
    classes: tuple[int | None, ...]
    radii: tuple[Fraction, ...]
    constants: tuple[Theorem, ...]  # of the margins

    @property
    def subject(self) -> Network:
        """What the embedded proofs are about."""
        return self.classifier.scope.network

    @property
    def right(self) -> list[Fraction]:
        """The radii of the points whose class is their label, or without labels of all that have a class."""
        triples = zip(self.radii, self.classes, self.classifier.labels or self.classes, strict=True)
        return [radius for radius, found, label in triples if found is not None and found == label]

    def accuracy(self) -> list[tuple[Fraction, int]]:
        """(radius, how many points are right and certified that far), at round radii."""
        radii = sorted(radius for radius in self.right if radius)
        if not radii:
            return []
        top = radii[len(radii) * 99 // 100]
        power = Fraction(10) ** (Decimal(below(top)).adjusted() - 1)
        step = next(power * factor for factor in (1, 2, 5, 10) if top < 13 * power * factor)
        return [(k * step, sum(radius >= k * step for radius in radii)) for k in range(1, int(top / step) + 1)]

    def to_json(self) -> dict[str, Any]:
        given = self.classifier
        return given.scope.to_json() | {
            "norm": given.norm.value,
            "valid": strings(given.valid),
            "smallest": given.smallest,
            "threshold": strings(given.threshold),
            "margins": [list(pair) for pair in self.margins],
            "classes": list(self.classes),
            "radii": strings(self.radii),
            "labels": None if given.labels is None else list(given.labels),
            "points": given.points.mapped(str).tolist(),
        }

    def checked(self, model: Any) -> Checked:
        summary = {
            "classes": list(self.classes),
            "radii": [below(radius) for radius in self.radii],
            "right": len(self.right),
            "accuracy": [{"radius": exactly(radius), "points": count} for radius, count in self.accuracy()],
            "tied": self.classifier.tied,
            "data_digest": self.classifier.digest,
            "claim": {key: value for key, value in self.to_json().items() if key != "points"},
        }
        return self.statement().checked(self, model, summary)

    def _margins(self) -> list[Line]:
        if not self.constants:
            return []
        worst = max(self.constants, key=lambda claim: claim.upper)
        bounds = f"between {below(worst.lower, 4)} and {above(worst.upper, 4)}"
        return [("Margins", f"{len(self.constants)} proved; the constant with the largest bound lies {bounds}")]

    def statement(self, limit: int | None = SHOWN) -> Statement:
        given, total = self.classifier, len(self.radii)
        rule = f"the {'smallest' if given.smallest else 'largest'} output"
        if given.threshold is not None:
            rule = f"1 if the output is {'below' if given.smallest else 'above'} {exactly(given.threshold)}, else 0"
        zeros = {
            "tied": given.tied,
            "not tied, but given no class by the certificate": self.classes.count(None) - given.tied,
            "outside the domain": sum(room < 0 for room in given.room),
            "on its boundary (--clip says that inputs cannot cross it)": given.room.count(Fraction(0)),
        }
        causes = "".join(f"; {count} {cause}" for cause, count in zeros.items() if count)
        lines = given.scope.setting(limit)
        if given.valid is not None:
            valid = Wording(given.scope.names, limit).box(given.valid)
            lines.append(("Valid inputs", f"{valid}; the radii speak of no others"))
        steps = [(exactly(radius), count) for radius, count in self.accuracy()]
        steps.insert(0, ("0 (real arithmetic)", len(self.right)))
        header = ["radius", "points", "share" if given.labels is None else "certified accuracy"]
        shares = [[radius, str(count), f"{below(Fraction(100 * count, total), 3)}%"] for radius, count in steps]
        ordered = sorted(self.radii)
        spread = f"least {below(ordered[0], 4)}, median {below(ordered[(total - 1) // 2], 4)}"
        fixed = any(low is not None and low == high for low, high in given.scope.box or ())
        meaning = "no class changes within a positive radius" + ", while the fixed inputs stay fixed" * fixed
        data = "points, which have no labels" if given.labels is None else "points and labels"
        lines += [
            ("Class", rule),
            ("Norm", NORM_NAMES[given.norm]),
            *self._margins(),
            ("Points", f"{total}, of which {sum(map(bool, self.radii))} have a positive radius{causes}"),
            ("Data digest", f"{given.digest}  (of the certificate's own {data}; see lipcheck --points)"),
            ("Radii", f"{spread}, largest {below(ordered[-1], 4)}  ({meaning})"),
            ("Certified", [header, *shares]),
        ]
        allowance = "each real output on the domain; the radii allow for that, or for a smaller E proved near a point"
        return Statement(given.scope, lines, given.scope.execution(), allowance)


def derive(classifier: Classifier, margins: dict[Pair, Theorem]) -> Radii:
    """From the proved answers to classifier.question(pair)."""
    require_answers(margins.values(), map(classifier.question, margins))
    scope, leads, room = classifier.scope, classifier.leads, classifier.room
    everywhere = scope.errors()
    near = Neighbourhoods(scope.network, scope.box, classifier.norm) if scope.precision else None

    def radius(p: int, errors: Sequence[Fraction]) -> Fraction:
        (best, ahead), limit = leads[p], down(room[p])
        errors = errors if classifier.threshold is None else [Fraction(0), *errors]
        if best is None or limit <= 0:
            return Fraction(0)
        for j, lead in ahead.items():
            margin, lead = margins.get((min(best, j), max(best, j))), lead - errors[best] - errors[j]
            if margin is None or lead <= 0:
                return Fraction(0)
            if margin.upper * limit >= lead:
                limit = strictly_below(lead / margin.upper)
        return limit

    def task(p: int) -> Fraction:
        real, safe = radius(p, [Fraction(0)] * len(everywhere)), radius(p, everywhere)
        if near is None or safe >= NEGLIGIBLE * real:
            return safe
        return max(safe, min(real, radius(p, near.errors(classifier.points[p], real))))

    radii = parallel.run(task, len(leads))
    return Radii(classifier, tuple(margins), tuple(best for best, _ in leads), tuple(radii), tuple(margins.values()))


def check(certificate: dict[str, Any], model: Any) -> Checked:
    keys = "norm", "valid", "smallest", "threshold", "margins", "classes", "radii", "labels", "points"
    scope, claim = opened(certificate, model, keys)
    classifier = _classifier(scope, claim)
    with rejecting():
        classifier.validate()
    pairs, total = classifier.margins(claim["margins"]), len(classifier.points)
    radii = fields.numbers(claim["radii"], "the radii", total)
    stated = fields.sequence(claim["classes"], "the classes", total)
    classes = tuple(None if k is None else fields.integer(k, "a class", 0, classifier.count - 1) for k in stated)

    claims = proved(scope.network, len(pairs), certificate["proofs"])
    with rejecting():
        found = derive(classifier, dict(zip(pairs, claims, strict=True)))
    for p, (label, radius) in enumerate(zip(classes, radii, strict=True)):
        fields.require(label in (None, found.classes[p]), f"the class of point {p} is not proved")
        fields.require(0 <= radius <= found.radii[p] * (label is not None), f"the radius of point {p} is not proved")
    return replace(found, classes=classes, radii=radii).checked(model)


def _classifier(scope: Scope, claim: dict[str, Any]) -> Classifier:
    inputs, count = scope.network.inputs, max(2, scope.network.outputs)
    rows = [fields.sequence(row, "a point", inputs) for row in fields.sequence(claim["points"], "the points")]
    fields.require(all(set(map(type, row)) == {str} for row in rows), "each entry of a point must be a string")
    labels = None if claim["labels"] is None else fields.sequence(claim["labels"], "the labels", len(rows))
    return Classifier(
        scope,
        Norm(fields.text(claim["norm"], "the norm", tuple(Norm))),
        box_from(claim["valid"]),
        fields.boolean(claim["smallest"], "smallest"),
        None if claim["threshold"] is None else fields.number(claim["threshold"], "the threshold"),
        Points.of((entry for row in rows for entry in row), inputs, lambda text: fields.number(text, "a coordinate")),
        None if labels is None else tuple(fields.integer(label, "a label", 0, count - 1) for label in labels),
    )
