"""From a certificate and a model, as files or as objects, to the proved claim. The `format` chooses the check."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from checker.claims import lipschitz, loading, polynomial, radius, sensitivity
from checker.claims.describe import Checked
from checker.claims.loop import contraction, safety
from checker.claims.radius.evidence import Evidence
from checker.claims.sensitivity import noise
from checker.elaborate import DRAFT
from checker.elaborate.sealing import seal, seal_value, with_seal
from checker.kernel import FORMAT, Values, fields
from checker.readers.released.formats import renamed
from checker.system import parallel

FORMATS: dict[str, Callable[[dict[str, Any], Any], Checked]] = {
    FORMAT: lipschitz.check,
    sensitivity.FORMAT: sensitivity.check,
    radius.FORMAT: radius.check,
    contraction.FORMAT: contraction.check,
    safety.FORMAT: safety.check,
    polynomial.FORMAT: polynomial.check,
}


def examine(certificate: Any, model: Any = None, data: radius.Supplier | None = None) -> Checked:
    """`data` gives the points and labels that a radius certificate must be about."""
    certificate = loading.loaded(certificate)
    fields.require(certificate.get("format") != DRAFT, "this is a draft, which needs --round")
    form = fields.text(certificate.get("format"), "the format", FORMATS)
    return radius.check(certificate, model, data) if form == radius.FORMAT else FORMATS[form](certificate, model)


def sealed(
    certificate: dict[str, Any], model: Any, data: radius.Supplier | None = None
) -> tuple[dict[str, Any], Checked]:
    """The certificate with its LDL^T factors, and what that proves."""
    certificate = dict(loading.loaded(certificate))
    if certificate.get("format") == FORMAT:
        certificate = seal(loading.network_for(certificate, model), certificate)
    elif certificate.get("format") == polynomial.FORMAT:
        leaf = fields.mapping(certificate.get("proof"), "the proof")
        certificate["proof"] = with_seal(leaf, lambda advisor: polynomial.verify(certificate, advisor))
    elif certificate.get("format") != safety.FORMAT:  # which needs no factors
        claim = examine(certificate, model, data).claim
        subject = claim.subject
        certificate["proofs"] = [seal(subject, renamed(proof, subject.digest)) for proof in certificate["proofs"]]
        if isinstance(claim, radius.Radii):
            certificate |= sealed_values(certificate, claim.evidence)
        elif isinstance(claim, sensitivity.Sensitivity) and (shared := certificate.get("shared")):
            certificate["shared"] = _sealed_shared(shared, partial(noise.values_for, claim.sensors, shared))
    return certificate, examine(certificate, model, data)


def _sealed_shared(shared: dict[str, Any], check: Callable[[Any], Values]) -> dict[str, Any]:
    layers = shared["layers"]
    return shared if layers is None or "sealed" in layers else shared | {"layers": with_seal(layers, check)}


def sealed_values(certificate: dict[str, Any], evidence: Evidence) -> dict[str, Any]:
    """The shared matrix and the value proofs of an accepted radius certificate, with their factors."""
    if (values := evidence.constants.values) is None:
        return {}
    shared, entries = certificate["shared"], certificate.get("values", [])
    shared = _sealed_shared(shared, partial(Values, values.problem.network, values.problem.question, shared))

    def task(k: int) -> dict[str, Any]:
        asked = evidence.local[entries[k]["point"]].around.asked(evidence.classifier, evidence.leads)
        return entries[k] | {"proof": seal_value(values, *asked, entries[k]["proof"])}

    return {"shared": shared, "values": parallel.run(task, len(entries))}
