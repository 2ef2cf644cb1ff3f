"""A certificate of release 0.1.0 in today's format. It gains the two choices that its format left unsaid."""

from __future__ import annotations

import hashlib
import json
from typing import Any

FORMATS = ("lipschitz-1", "draft-1", "sensitivity-1", "radius-1", "loop-1")


def migrated(certificate: Any) -> Any:
    """Anything else is returned as it is. What is malformed stays so, for the checks to reject."""
    if not isinstance(certificate, dict) or certificate.get("format") not in FORMATS:
        return certificate
    result = certificate | {"format": certificate["format"].replace("-1", "-2")}
    for key, choice in ("claim", "lowering"), ("arithmetic", "defaults"):
        if isinstance(result.get(key), dict):
            result[key] = {choice: 1} | result[key]
    if isinstance(result.get("proofs"), list):
        result["proofs"] = [migrated(proof) for proof in result["proofs"]]
    return result


def comparable(claim: dict[str, Any]) -> dict[str, Any]:
    """A radius claim with a target and a data digest. The release wrote its points as the digest spells them."""
    text = json.dumps([claim.get("points"), claim.get("labels")])
    return {"target": None, "data_digest": hashlib.sha256(text.encode()).hexdigest()} | claim


def renamed(proof: Any, digest: str) -> Any:
    """A loop's embedded proof is about a network that the checker builds itself from the model. The release hashed
    that in another form, and the proof takes today's digest."""
    claim = proof.get("claim") if isinstance(proof, dict) else None
    return (
        proof | {"claim": claim | {"digest": digest}}
        if isinstance(claim, dict) and claim.get("lowering") == 1
        else proof
    )
