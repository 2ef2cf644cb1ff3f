"""A certificate of radii as the program reads it: each point in full, beside its value proof and its attack."""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction
from typing import Any

from checker.claims.formats import sealed_values
from checker.claims.radius import Radii, attacks
from checker.claims.radius.constants import shared_question
from checker.claims.radius.evidence import Evidence
from checker.claims.scope import strings
from checker.command.verified import extracted
from checker.command.verified.coverage import require_covered
from checker.command.verified.lipschitz import prepared
from checker.errors import Rejected, Unproved
from checker.kernel import Network, Values, fields, verify
from checker.kernel.rules.value import HINTS


def check_radii(certificate: dict[str, Any], claim: Radii, target: Fraction | None = None) -> None:
    """The program counts the points at the claim's radii, and at the `target`."""
    given = handed_over(certificate, claim)
    if target is not None:
        given["claim"]["accuracies"].append(_counted(claim, target, sum(radius >= target for radius in claim.right)))

    def replay(network: Network) -> None:
        for proof in given["proofs"]:
            verify(network, proof)
        if given["shared"] is not None:
            values = Values(network, shared_question(claim.classifier), given["shared"])
            for entry in sealed_values(certificate, claim.evidence)["values"]:
                around = claim.evidence.local[entry["point"]].around
                values.verify(*around.asked(claim.classifier, claim.evidence.leads), entry["proof"])

    extracted.require_printed(given, claim.subject, given["claim"], replay)


def handed_over(certificate: dict[str, Any], claim: Radii) -> dict[str, Any]:
    """Raises Unproved if the theorem does not cover the certificate."""
    evidence = claim.evidence
    if evidence.rounding.precision is not None:
        raise Unproved("the Coq theorem covers only radii in real arithmetic (--real), and these allow for rounding")
    for entry in certificate.get("values", []):
        require_covered(entry["proof"]["nodes"])
    extracted.program()
    proofs = [prepared(proof, claim.subject) for proof in certificate["proofs"]]
    sealed = sealed_values(certificate, evidence)
    units = evidence.constants.values.problem.size if evidence.constants.values else 0
    values = {entry["point"]: unpacked(entry, units) for entry in sealed.get("values", [])}
    inputs = _attacks(certificate.get("attacks", []), evidence)
    return {
        "format": "radii",
        "claim": _stated(claim),
        "ball": certificate["claim"].get("ball"),
        "proofs": proofs,
        "shared": sealed.get("shared"),
        "evidence": [{"value": values.get(p), "attack": inputs.get(p)} for p in range(len(claim.radii))],
    }


def _stated(claim: Radii) -> dict[str, Any]:
    """The claim as the program reads and prints it."""
    given, zero = claim.classifier, Fraction(0)
    listed, labels = given.points.listed(), given.labels or (None,) * len(claim.radii)
    texts = strings(listed.values)
    columns = zip(listed.entries.tolist(), labels, claim.classes, claim.radii, claim.upper, strict=True)
    return {
        "digest": claim.subject.digest,
        "norm": given.norm.value,
        "box": strings(given.scope.box),
        "valid": strings(given.valid),
        "smallest": given.smallest,
        "threshold": strings(given.threshold),
        "samples": [
            {"point": [texts[k] for k in x], "label": label, "class": best, "radius": str(r), "upper": strings(far)}
            for x, label, best, r, far in columns
        ],
        "accuracies": [
            _counted(claim, radius, count) for radius, count in [(zero, len(claim.right)), *claim.accuracy()]
        ],
    }


def _counted(claim: Radii, radius: Fraction, count: int) -> dict[str, Any]:
    return {"radius": str(radius), "points": count, "at_most": claim.at_most(radius)}


def _attacks(entries: list[Any], evidence: Evidence) -> dict[int, list[str]]:
    """The input of each point's attack."""
    found, size = dict[int, list[str]](), evidence.classifier.batch
    for first in range(0, len(entries), size):
        points, _, inputs = attacks.decoded(entries[first : first + size], evidence.classifier, evidence.leads)
        found |= {p: strings(inputs.at(row).fractions()) for row, p in enumerate(points)}
    return found


def unpacked(entry: dict[str, Any], units: int) -> dict[str, Any]:
    """A point's value proof, with each row of its hints as a string of so many integers."""

    def rows(hint: Any) -> Any:
        for count in len(entry["rivals"]), 1:  # the second below the rule `rows`
            with suppress(Rejected):  # the kernel does not read the hints of an empty region either
                places, packed = fields.sequence(hint, "a hint", 2)
                numbers = fields.packed(packed, "a hint", (count, units)).tolist()
                return [places, [" ".join(map(str, row)) + " " for row in numbers]]
        return None

    nodes = [node | {key: rows(node[key]) for key in HINTS if key in node} for node in entry["proof"]["nodes"]]
    return {"radius": entry["radius"], "rivals": entry["rivals"], "proof": entry["proof"] | {"nodes": nodes}}
