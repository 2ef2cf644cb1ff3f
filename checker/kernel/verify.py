"""The one way to a proved claim."""

from __future__ import annotations

from typing import Any

from checker.errors import InputError, Rejected
from checker.kernel import fields
from checker.kernel.claim import Claim
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.rules.witness import squared_slope
from checker.kernel.tree import Runner, Tree

FORMAT = "lipschitz-1"


def verify(
    network: Network,
    certificate: Any,
    advisor: Advisor | None = None,
    runner: Runner = lambda task, count: map(task, range(count)),
) -> Claim:
    """Return the certificate's claim if it is proved, or raise Rejected. A sealed one needs no advisor."""
    fields.text(fields.mapping(certificate, "a certificate").get("format"), "the format", (FORMAT,))
    fields.record(certificate, "the certificate", ("format", "claim", "witness", "arithmetic", "proof"))
    claim = Claim.from_json(certificate["claim"])
    try:
        claim.question.validate(network)
    except InputError as error:
        raise Rejected(str(error)) from None

    witness = certificate["witness"]
    attained = 0 if witness is None else squared_slope(network, claim.question, witness)
    fields.require(claim.lower >= 0 and claim.lower**2 <= attained, "the witness does not attain the lower bound")
    fields.require(claim.upper >= 0 and claim.upper**2 >= attained, "the witness's slope exceeds the upper bound")

    problem = Problem(network, claim.question, certificate["arithmetic"])
    proved = Tree(problem, certificate["proof"], advisor).bound(runner)
    fields.require(proved <= claim.upper, "the proof's leaves do not reach the upper bound")
    return claim
