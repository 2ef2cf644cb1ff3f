"""Load a certificate, and the model as that certificate reads it."""

from __future__ import annotations

import os
from dataclasses import replace
from fractions import Fraction
from typing import Any

from checker.errors import InputError, Rejected
from checker.kernel import LOWERING, Network, Question, Reading, fields
from checker.options import Options
from checker.readers import questions, read_model
from checker.readers.released.formats import migrated
from checker.system import document


def loaded(certificate: Any, floats: bool = False) -> dict[str, Any]:
    """From a path or a JSON object, in today's format."""
    if isinstance(certificate, str | os.PathLike):
        certificate = document.load(certificate, floats)
    return migrated(fields.mapping(certificate, "a certificate"))


def read(model: Any, options: Options) -> Network:
    """The model, read as the options say."""
    return _read(model, questions.reading(options))


def network_for(certificate: dict[str, Any], model: Any) -> Network:
    """The model, read as the certificate's claim says."""
    reading = Reading.from_json(fields.mapping(certificate.get("claim"), "the claim"))
    if isinstance(model, Network):
        return read_model(model, lowering=reading.lowering)
    try:
        return _read(model, reading)
    except InputError as error:
        if reading._replace(lowering=LOWERING) != Reading() and _readable(model):
            raise Rejected(f"the claim is about another model: {error}") from None
        raise


def in_lowering(network: Network, question: Question, lowering: int) -> tuple[Network, Question]:
    """The same function and question, in that lowering. Digests can be compared only within one."""
    network, reading = read_model(network, lowering=lowering), question.reading._replace(lowering=lowering)
    return network, replace(question, digest=network.digest, reading=reading)


def assuming(certificate: dict[str, Any], accuracy: tuple[Fraction, ...]) -> dict[str, Any]:
    """The certificate with this accuracy of smooth functions in its claim, or with none."""
    claim = {k: v for k, v in fields.mapping(certificate.get("claim"), "the claim").items() if k != "accuracy"}
    return certificate | {"claim": claim | ({"accuracy": [*map(str, accuracy)]} if accuracy else {})}


def name_of(model: Any) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "given in Python"


def _read(model: Any, reading: Reading) -> Network:
    if model is None:
        raise InputError("this certificate is about a model: give the model's file too")
    return read_model(model, *reading)


def _readable(model: Any) -> bool:
    for activation in None, "relu":
        try:
            _read(model, Reading(activation))
        except InputError:
            continue
        return True
    return False
