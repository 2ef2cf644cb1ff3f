"""A Lipschitz certificate as the program reads it, alone or with the bound that --at-most requires."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

from checker.claims import loading
from checker.command.verified import extracted
from checker.command.verified.coverage import require_covered
from checker.errors import Unproved
from checker.kernel import FORMAT, Claim, Network, Question, Reading, Rows, fields, verify
from checker.kernel.proof import RULES

UNREAD = "tensor", "accuracy"  # keys of a claim on which no bound depends, and which the program does not know


def check_verified(certificate: dict[str, Any], network: Network | None) -> Claim:
    """The claim, if the verified checker accepts the certificate. One that lacks its factors is sealed first."""
    if network is None or certificate.get("format") != FORMAT:
        raise Unproved(f"this needs a certificate in the format {FORMAT}")
    given, claim = prepared(certificate, network), Claim.from_json(certificate["claim"])
    extracted.require_printed(given, network, spelled_out(claim, network))
    return claim


def check_threshold(certificate: dict[str, Any], network: Network, stated: Question, threshold: Fraction) -> None:
    """The program also proves the threshold for the user's question, or refutes it if the lower bound exceeds it."""
    given, claim = prepared(certificate, network), Claim.from_json(certificate["claim"])
    refuted = claim.lower > threshold
    required = Claim(same_lowering(stated, network, claim.question), claim.lower * refuted, threshold)
    expected = {
        "claim": spelled_out(claim, network),
        "refuted" if refuted else "proved": spelled_out(required, network),
    }
    asked = {"format": "threshold", "certificate": given, "required": written(required)}
    extracted.require_printed(asked, network, expected, lambda recorded: verify(recorded, given))


def prepared(certificate: dict[str, Any], network: Network) -> dict[str, Any]:
    """Sealed, and without what the program does not read. Raises Unproved if the theorem does not cover it."""
    nodes = certificate.get("proof")
    require_covered(nodes)
    extracted.program()
    sealable = [name for name, rule in RULES.items() if "sealed" in rule.optional]
    if any(node.get("rule") in sealable and "sealed" not in node for node in nodes or ()):
        from checker.elaborate.sealing import seal

        certificate = seal(network, certificate)
    return certificate | {"claim": _read(fields.mapping(certificate.get("claim"), "the claim"))}


def same_lowering(stated: Question, network: Network, proved: Question) -> Question:
    """The user's question, about the network as the certificate lowers it."""
    return loading.in_lowering(network, stated, proved.reading.lowering)[1]


def written(claim: Claim) -> dict[str, Any]:
    """The claim as the program reads it."""
    return _read(claim.to_json())


def spelled_out(claim: Claim, network: Network) -> dict[str, Any]:
    """The claim as the program prints it: without defaults, and without how the model's file was read."""

    def identity(order: int) -> Rows:
        return tuple({i: Fraction(1)} for i in range(order))

    question = claim.question
    explicit = replace(
        question,
        outputs=tuple({j: v for j, v in row.items() if v} for row in question.outputs or identity(network.outputs)),
        weighting=question.weighting or identity(network.inputs),
        varying=tuple(range(network.inputs)) if question.varying is None else question.varying,
    )
    stated = replace(claim, question=explicit).to_json()
    return {key: value for key, value in stated.items() if key not in (*Reading._fields, "names", *UNREAD)}


def _read(claim: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in claim.items() if key not in UNREAD}
