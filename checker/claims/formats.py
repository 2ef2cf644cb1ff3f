"""From a certificate and a model, as files or as objects, to the proved claim. The `format` chooses the check."""

from __future__ import annotations

from typing import Any

from checker.claims import lipschitz, loading, loop, polynomial, radius, sensitivity
from checker.claims.describe import Checked
from checker.elaborate import DRAFT
from checker.elaborate.sealing import seal, with_seal
from checker.kernel import FORMAT, fields
from checker.readers.released.formats import renamed

FORMATS = {
    FORMAT: lipschitz.check,
    sensitivity.FORMAT: sensitivity.check,
    radius.FORMAT: radius.check,
    loop.FORMAT: loop.check,
    polynomial.FORMAT: polynomial.check,
}


def examine(certificate: Any, model: Any = None) -> Checked:
    certificate = loading.loaded(certificate)
    fields.require(certificate.get("format") != DRAFT, "this is a draft, which needs --round")
    return FORMATS[fields.text(certificate.get("format"), "the format", FORMATS)](certificate, model)


def sealed(certificate: dict[str, Any], model: Any) -> tuple[dict[str, Any], Checked]:
    """The certificate with its LDL^T factors, and what that proves."""
    certificate = dict(loading.loaded(certificate))
    if certificate.get("format") == FORMAT:
        certificate = seal(loading.network_for(certificate, model), certificate)
    elif certificate.get("format") == polynomial.FORMAT:
        leaf = fields.mapping(certificate.get("proof"), "the proof")
        certificate["proof"] = with_seal(leaf, lambda advisor: polynomial.verify(certificate, advisor))
    else:
        subject = examine(certificate, model).claim.subject
        certificate["proofs"] = [seal(subject, renamed(proof, subject.digest)) for proof in certificate["proofs"]]
    return certificate, examine(certificate, model)
