"""From a radius certificate to the claim that it proves. docs/reference/certificates.md has the format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from checker.claims.describe import Checked
from checker.claims.floating_point.weights import BITS
from checker.claims.radius import attacks, leads
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import Constants, margins_from, shared_question
from checker.claims.radius.evidence import Evidence
from checker.claims.radius.local import Local
from checker.claims.radius.radii import Radii
from checker.claims.radius.rounding import Rounding
from checker.claims.scope import Scope, box_from, opened, proved
from checker.elaborate.advisor import advise
from checker.errors import InputError, Rejected, rejecting
from checker.kernel import Norm, Values, fields
from checker.readers.domains.exact_points import Listed, Points
from checker.system import parallel

FORMAT = "radius-2"
MAX_HELD = 1_000_000  # numbers in a certificate's own packed points

KEYS = "norm", "valid", "smallest", "threshold", "margins", "classes", "radii", "labels"
OPTIONAL = "ball", "points", "data_digest", "reach", "near_bits", "bits", "classified", "upper", "target"
PARTS = "shared", "near", "values", "attacks"  # of the certificate, beside its embedded proofs

# From the model's numbers of inputs and classes to the user's points and labels.
Supplier: TypeAlias = Callable[[int, int], tuple[Points, Sequence[int] | None]]


def check(certificate: dict[str, Any], model: Any, supplied: Supplier | None = None) -> Checked:
    scope, claim = opened({k: part for k, part in certificate.items() if k not in PARTS}, model, KEYS, OPTIONAL)
    classifier = _classifier(scope, claim, supplied)
    total = len(classifier.points)
    radii = fields.numbers(claim["radii"], "the radii", total)
    stated = fields.sequence(claim["classes"], "the classes", total)
    classes = tuple(None if k is None else fields.integer(k, "a class", 0, classifier.count - 1) for k in stated)
    stated = fields.sequence(claim.get("upper", [None] * total), "the upper ends", total)
    upper = tuple(_positive(end, "an upper end") for end in stated)
    stated = fields.sequence(certificate.get("near", [None] * total), "the radii of the errors", total)
    near = [_positive(radius, "a radius of the errors") for radius in stated]
    target = _positive(claim.get("target"), "the target")

    with rejecting():
        evidence = _evidence(classifier, certificate)
        found = dict(enumerate(evidence.leads.classes))
        for p, (label, end) in enumerate(zip(classes, upper, strict=True)):
            fields.require(label in (None, found.get(p)), f"the class of point {p} is not proved")
            fields.require(0 <= radii[p] <= evidence.room(p) * (label is not None), _unproved(p))
            attained = end is None or (label is not None and p in evidence.upper and evidence.upper[p] <= end)
            fields.require(attained, f"no attack attains the upper end of point {p}")
        short = _short(evidence, {p: radius for p, radius in enumerate(radii) if radius})
        evidence.rounding.narrow({p: near[p] or radius for p, radius in short.items()})
        for p in _short(evidence, short):
            raise Rejected(_unproved(p))
    return Radii(evidence, classes, radii, upper, target).checked(model)


def constants_in(certificate: dict[str, Any], classifier: Classifier) -> Constants:
    """What the certificate proves of the whole domain, whatever the points are."""
    network, shared = classifier.scope.network, certificate.get("shared")
    margins = margins_from(fields.mapping(certificate.get("claim"), "the claim").get("margins"), classifier.count)
    theorems = proved(network, len(margins), certificate.get("proofs"))
    values = None if shared is None else Values(network, shared_question(classifier), shared, advise)
    return Constants(classifier, dict(zip(margins, theorems, strict=True)), values)


def _evidence(classifier: Classifier, certificate: dict[str, Any]) -> Evidence:
    claim, total, size = certificate["claim"], len(classifier.points), classifier.batch
    bits = fields.integer(claim.get("bits", leads.BITS), "the binary places", 1, BITS)
    count = fields.integer(claim.get("classified", total), "the number of classified points", 1, total)
    proofs, tries = (fields.sequence(certificate.get(key, []), f"the list of {key}") for key in PARTS[2:])
    for entries in proofs, tries:
        points = [fields.mapping(entry, "a value proof or an attack").get("point") for entry in entries]
        once = len(set(fields.integers(points, "the points of proofs and attacks", None, 0, count - 1))) == len(points)
        fields.require(once, "a point has two value proofs, or two attacks")

    near_bits = fields.integer(claim.get("near_bits", BITS), "the errors' binary places", 1, BITS)
    rounding = Rounding(classifier, classifier.scope.precision, _positive(claim.get("reach"), "the reach"), near_bits)
    constants, found = constants_in(certificate, classifier), leads.classify(classifier, bits, count)
    evidence = Evidence(classifier, found, constants, rounding)

    def local(k: int) -> Local:
        if constants.values is None:
            raise Rejected("value proofs need the field 'shared'")
        return Local.proved(proofs[k], constants.values, advise, classifier, found)

    def measured(k: int) -> list[tuple[int, Fraction | None]]:
        return attacks.measured(tries[k * size : (k + 1) * size], classifier, found)

    for part in parallel.run(measured, -(-len(tries) // size)):
        for p, distance in part:
            if distance is None:
                raise Rejected(f"the attack on point {p} is not shown to change its class")
            evidence.upper[p] = distance
    evidence.local |= {result.around.point: result for result in parallel.run(local, len(proofs))}
    return evidence


def _short(evidence: Evidence, radii: dict[int, Fraction]) -> dict[int, Fraction]:
    """Those radii that the evidence does not reach."""
    reached = zip(radii, evidence.all_reached(list(radii)), strict=True)
    return {p: radii[p] for p, (radius, _) in reached if radius < radii[p]}


def _classifier(scope: Scope, claim: dict[str, Any], supplied: Supplier | None) -> Classifier:
    inputs, count = scope.network.inputs, max(2, scope.network.outputs)
    total = len(fields.sequence(claim["classes"], "the classes"))
    labels = None if claim["labels"] is None else fields.sequence(claim["labels"], "the labels", total)
    labels = None if labels is None else [fields.integer(label, "a label", 0, count - 1) for label in labels]
    if "points" in claim:
        with rejecting():
            points = _held(claim["points"], total, inputs)
            digest = points.digest(labels)
        fields.require(claim.get("data_digest", digest) == digest, "the data digest is not that of the points")
    else:
        digest = fields.text(claim.get("data_digest"), "the data digest")
        if supplied is None:
            raise InputError("this certificate only names its points, by their digest: give them with --points")
    if supplied is not None:
        points, given = supplied(inputs, count)
        ours, theirs = described(len(points), given, points.digest(given)), described(total, labels, digest[:65])
        fields.require(
            ours == theirs, f"the certificate is about other data: it has {theirs}, but your files have {ours}"
        )
        fields.require(list(given or ()) == (labels or []), "the labels are not those that the data digest covers")
    classifier = Classifier(
        scope,
        Norm(fields.text(claim["norm"], "the norm", tuple(Norm))),
        box_from(claim["valid"]),
        fields.boolean(claim["smallest"], "smallest"),
        None if claim["threshold"] is None else fields.number(claim["threshold"], "the threshold"),
        points,
        None if labels is None else tuple(labels),
        digest,
    )
    with rejecting():
        classifier.validate()
    return classifier


def described(total: int, labels: Sequence[int] | None, digest: str) -> str:
    return f"{total} points {'without' if labels is None else 'with'} labels and the digest {digest}"


def _held(points: Any, total: int, inputs: int) -> Points:
    """Rows of numbers, or the distinct values and a packed array of places among them."""
    fields.require(total, "there are no points")
    if isinstance(points, list):
        rows = [fields.sequence(row, "a point", inputs) for row in fields.sequence(points, "the points", total)]
        fields.require(all(set(map(type, row)) == {str} for row in rows), "each entry of a point must be a string")
        return Listed.of((entry for row in rows for entry in row), inputs, lambda x: fields.number(x, "a coordinate"))
    fields.record(points, "the points", ("values", "places"))
    fields.require(total * inputs <= MAX_HELD, f"packed points have at most {MAX_HELD:,} numbers")
    values = fields.numbers(points["values"], "the points' values")
    places = fields.packed(points["places"], "the points' places", (total, inputs))
    fields.require(((places >= 0) & (places < len(values))).all(), "a place is not that of a value")
    return Listed(places, values)


def _positive(value: Any, what: str) -> Fraction | None:
    number = None if value is None else fields.number(value, what)
    fields.require(number is None or number > 0, f"{what} must be positive")
    return number


def _unproved(p: int) -> str:
    return f"the radius of point {p} is not proved"
