"""certify.radius: margin constants, computed once, and from them a radius for each point."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any, Unpack

from certify.runtime import clock
from certify.tasks.derived import Derived, Job, Shared, prove_all
from checker.claims.floating_point.execution import Neighbourhoods
from checker.claims.radius import FORMAT, Classifier, Pair, Radii, derive
from checker.claims.scope import proved, require_answers
from checker.errors import InputError, Rejected
from checker.kernel import Norm, Theorem, fields
from checker.readers import questions
from checker.readers.domains import numbers
from checker.readers.domains.points import read_points
from checker.system import parallel


def radius(
    model: Any,
    points: Any,
    *,
    labels: Any = None,
    label_column: str | int | None = None,
    columns: Any = None,
    norm: Any = None,
    smallest: bool = False,
    threshold: Any = None,
    margins: Any = None,
    **common: Unpack[Shared],
) -> Derived[Radii]:
    """The options are those of `lipcert radius`. `margins` may also be an earlier result."""
    if common.get("box") is None and common.get("center") is None:
        common["box"] = common.get("clip")
    job = Job(model, common, margins.certificate if isinstance(margins, Derived) else margins)
    scope, report = job.scope, job.settings.report
    report("reading the points")
    data = read_points(points, labels, label_column, columns, scope.network.inputs, max(2, scope.network.outputs))
    classifier = Classifier(
        scope,
        questions.ask(scope.network, norm=norm).norm,
        questions.ask(scope.network, box=common.get("clip")).domain.box,
        bool(smallest),
        None if threshold is None else numbers.finite(threshold, "--threshold"),
        data.points,
        data.labels,
    )
    classifier.validate()
    report("classifying the points")
    pairs = classifier.pairs()
    found = {} if job.margins is None else _reused(job.margins, classifier)
    if missing := [pair for pair in pairs if pair not in found]:
        settings = replace(job.settings, deadline=job.settings.deadline - _reserve(classifier, job.settings.deadline))
        outcomes = prove_all(scope.network, [classifier.question(pair) for pair in missing], settings)
        found |= {pair: (outcome.claim, outcome.certificate) for pair, outcome in zip(missing, outcomes, strict=True)}
    report("computing the radii")
    claim = derive(classifier, {pair: found[pair][0] for pair in sorted(found)})
    return replace(job.result(FORMAT, claim, [found[pair][1] for pair in claim.margins]), read=data.account)


def _reused(certificate: dict[str, Any], classifier: Classifier) -> dict[Pair, tuple[Theorem, dict[str, Any]]]:
    """The margins of an earlier certificate, checked again."""
    try:
        fields.text(certificate.get("format"), "the format", (FORMAT,))
        pairs = classifier.margins(fields.mapping(certificate.get("claim"), "the claim").get("margins"))
        claims = proved(classifier.scope.network, len(pairs), certificate.get("proofs"))
        require_answers(claims, map(classifier.question, pairs))
    except Rejected as reason:
        raise InputError(f"--margins needs a radius certificate of the same model, box and norm: {reason}") from None
    return dict(zip(pairs, zip(claims, certificate["proofs"], strict=True), strict=True))


def _reserve(classifier: Classifier, deadline: float) -> float:
    """The time to keep for bounding each point's rounding errors, and for saving."""
    scope, points, started = classifier.scope, classifier.points, clock.now()
    if scope.precision is not None:
        Neighbourhoods(scope.network, scope.box, Norm.INF).errors(points[0], Fraction(0))
    needed = 1.2 * (clock.now() - started) * len(points) / parallel.cores() + 1e-6 * points.places.size
    return min(needed, (deadline - started) / 2)
