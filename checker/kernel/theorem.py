"""The one way to a proved claim."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self, final

from checker.errors import rejecting
from checker.kernel import fields
from checker.kernel.batches import Runner, largest_bound
from checker.kernel.claim import Claim
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.proof import Proof
from checker.kernel.rules.crown import root
from checker.kernel.rules.faces import homogenised
from checker.kernel.rules.witness import Witness

FORMAT = "lipschitz-2"


class Sealed:
    """A claim that only the kernel's check can construct."""

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError(f"only verify makes a {type(self).__name__}")

    def __init_subclass__(cls) -> None:
        if Sealed not in cls.__bases__ or any(Sealed in base.__bases__ for base in cls.__bases__):
            raise TypeError(f"only verify makes a {cls.__mro__[1].__name__}")

    @classmethod
    def required(cls, value: object) -> Self:
        """For code that draws conclusions: a claim that only looks proved must not pass, whatever the types say."""
        if not isinstance(value, cls):
            raise TypeError(f"this needs a {cls.__name__} from verify, not a {type(value).__name__}")
        return value


@final
@dataclass(frozen=True, init=False)
class Theorem(Sealed, Claim):
    """A claim that is proved, with the witness of its lower bound. Only `verify` makes one."""

    witness: Witness | None


def verify(
    network: Network,
    certificate: Any,
    advisor: Advisor | None = None,
    runner: Runner = lambda task, count: map(task, range(count)),
    cores: int = 1,
) -> Theorem:
    """Return the certificate's claim if it is proved, or raise Rejected. A sealed one needs no advisor."""
    claim, witness, proof = decoded(network, certificate)
    attained = 0 if witness is None else witness.squared_slope(network, claim.question)
    fields.require(claim.lower >= 0 and claim.lower**2 <= attained, "the witness does not attain the lower bound")
    fields.require(claim.upper >= 0 and claim.upper**2 >= attained, "the witness's slope exceeds the upper bound")
    proved = largest_bound(proof, root(proof.problem), advisor, runner, cores) * proof.problem.unit
    fields.require(proved <= claim.upper, "the proof's leaves do not reach the upper bound")

    theorem = object.__new__(Theorem)
    vars(theorem).update(vars(claim), witness=witness)
    return theorem


def decoded(network: Network, certificate: Any) -> tuple[Claim, Witness | None, Proof]:
    """The certificate's parts, well formed and about this network, but not yet checked."""
    fields.text(fields.mapping(certificate, "a certificate").get("format"), "the format", (FORMAT,))
    fields.record(certificate, "the certificate", ("format", "claim", "witness", "arithmetic", "proof"))
    claim = Claim.from_json(certificate["claim"])
    with rejecting():
        claim.question.validate(network)
    witness = None if certificate["witness"] is None else Witness.decode(certificate["witness"], network)
    arithmetic, posed = dict(fields.mapping(certificate["arithmetic"], "arithmetic")), (network, claim.question)
    if "homogeneous" in arithmetic:
        posed = homogenised(*posed, arithmetic.pop("homogeneous"))
    return claim, witness, Proof(Problem(*posed, arithmetic), certificate["proof"])
