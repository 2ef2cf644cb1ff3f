"""From a certificate and a model, as files or as objects, to the proved claim. The `format` chooses the check."""

from __future__ import annotations

import importlib
import os
from typing import Any, NamedTuple

from checker.claims import describe
from checker.claims.floating_point.execution import execution_error
from checker.errors import InputError, Rejected
from checker.kernel import fields
from checker.kernel.claim import Claim, Reading
from checker.kernel.model.network import Network
from checker.kernel.verify import FORMAT, verify
from checker.options import Options
from checker.readers import questions
from checker.system import document, parallel

# format -> "module:function". The function takes (certificate, model or None) and returns a Checked, or raises.
FORMATS = {
    FORMAT: "checker.claims.formats:check_lipschitz",
    "sensitivity-1": "checker.claims.sensitivity:check",
    "radius-1": "checker.claims.radius:check",
    "polynomial-1": "checker.claims.polynomial:check_polynomial",
    "loop-1": "checker.claims.loop:check",
}
DRAFT = "draft-1"


class Checked(NamedTuple):
    """The proved claim, as an object, in words (label, text), and as the object that --json prints."""

    claim: Any
    network: Network | None
    words: list[tuple[str, str]]
    summary: dict[str, Any]


def loaded(certificate: Any, floats: bool = False) -> dict[str, Any]:
    if isinstance(certificate, str | os.PathLike):
        certificate = document.load(certificate, floats)
    return fields.mapping(certificate, "a certificate")


def examine(certificate: Any, model: Any = None) -> Checked:
    certificate = loaded(certificate)
    fields.require(certificate.get("format") != DRAFT, "this is a draft, which needs --round")
    module, function = FORMATS[fields.text(certificate.get("format"), "the format", FORMATS)].split(":")
    return getattr(importlib.import_module(module), function)(certificate, model)


def check_lipschitz(certificate: dict[str, Any], model: Any) -> Checked:
    from checker.elaborate.advisor import advise

    network = network_for(certificate, model)
    return described(verify(network, certificate, advise, parallel.run), network, model)


def described(claim: Claim, network: Network, model: Any) -> Checked:
    execution = execution_error(network, claim.question)
    words = [*describe.in_words(claim, network, name_of(model)), execution.words()]
    return Checked(claim, network, words, describe.summary(claim) | {"floating_point": execution.to_json()})


def name_of(model: Any) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "given in Python"


def sealed(certificate: dict[str, Any], model: Any) -> tuple[dict[str, Any], Checked]:
    """The certificate with its LDL^T factors, and what it proves."""
    from checker.elaborate.sealing import seal, seal_polynomial

    fields.text(certificate.get("format"), "the format", FORMATS)
    if certificate["format"] == FORMAT:
        network = network_for(certificate, model)
        certificate, claim = seal(network, certificate)
        return certificate, described(claim, network, model)
    checked = examine(certificate, model)
    if certificate["format"] == "polynomial-1":
        return seal_polynomial(certificate), checked
    proofs = [seal(checked.claim.subject, proof)[0] for proof in certificate["proofs"]]
    return {**certificate, "proofs": proofs}, checked


def read(model: Any, options: Options) -> Network:
    """The model, read as the options say."""
    return _read(model, questions.reading(options))


def _read(model: Any, reading: Reading) -> Network:
    if model is None:
        raise InputError("this certificate is about a model: give the model's file too")
    from checker.readers import read_model

    return read_model(model, *reading)


def network_for(certificate: dict[str, Any], model: Any) -> Network:
    """The model, read as the certificate's claim says."""
    reading = Reading.from_json(fields.mapping(certificate.get("claim"), "the claim"))
    if isinstance(model, Network):
        return model
    try:
        return _read(model, reading)
    except InputError as error:
        if reading != Reading() and _readable(model):
            raise Rejected(f"the claim is about another model: {error}") from None
        raise


def _readable(model: Any) -> bool:
    for activation in None, "relu":
        try:
            read(model, {"activation": activation})
        except InputError:
            continue
        return True
    return False
