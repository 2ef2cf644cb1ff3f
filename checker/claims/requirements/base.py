"""What every kind of requirement has, and how those that count rounding errors compare the model and the domain."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from checker.claims import describe, loading, thresholds
from checker.claims.describe import Line
from checker.claims.floating_point.execution import obstacle
from checker.claims.scope import Scope
from checker.claims.sensitivity import monotone
from checker.errors import InputError
from checker.kernel import Network, Question
from checker.options import DOMAIN_OPTIONS, READING_OPTIONS
from checker.readers import questions
from checker.readers.domains.points import Sources

SETTING = *DOMAIN_OPTIONS, *READING_OPTIONS, "accuracy"

Status: TypeAlias = Literal["proved", "refuted", "undecided"]


class Verdict(NamedTuple):
    """`required` is the requirement as a clause."""

    status: Status
    required: str
    reason: str

    def __str__(self) -> str:
        return f"that {self.required} is {self.status}: {self.reason}"

    def points(self) -> list[tuple[str, str]]:
        return []

    def to_json(self) -> dict[str, Any]:
        return {"required": self.required, "verdict": self.status, "reason": self.reason, "witness": None}


AnyVerdict: TypeAlias = Verdict | thresholds.Verdict | monotone.Verdict


@dataclass(frozen=True, eq=False)
class Requirement(ABC):
    """`question` states the model and the domain that the user means."""

    KEYS: ClassVar[tuple[str, ...]]  # any one of these options asks for this kind
    TAKES: ClassVar[tuple[str, ...]]  # the other options that it has
    CLAIM: ClassVar[type]  # the kind of claim that can prove it
    SERVES: ClassVar[str]  # the message for any other
    LABEL: ClassVar[str] = "Required"

    network: Network
    question: Question

    @staticmethod
    @abstractmethod
    def read(network: Network, options: Mapping[str, Any]) -> Requirement: ...

    @abstractmethod
    def __str__(self) -> str:
        """A clause that states it."""

    @abstractmethod
    def lines(self) -> list[Line]:
        """The rest of what is asked, with nothing left out."""

    @abstractmethod
    def differences(self, claim: Any) -> list[str]:
        """The parts in which the claim's question does not cover this one."""

    @abstractmethod
    def judge(self, claim: Any) -> AnyVerdict:
        """For a proved claim of the kind CLAIM."""

    @property
    def data(self) -> Sources | None:
        """The points and labels that it is about."""
        return None


@dataclass(frozen=True, eq=False)
class Running(Requirement):
    """It is to hold in real arithmetic and, unless `real`, for the model as it runs in floating point too."""

    real: bool

    def __post_init__(self) -> None:
        if not self.real and (reason := self._unbounded()):
            raise InputError(f"rounding errors cannot be counted, since {reason}; --real asks for real arithmetic")

    def _unbounded(self) -> str:
        """Why no certificate can count the rounding errors, if that is known beforehand."""
        return obstacle(self.network, self.question.accuracy)

    @abstractmethod
    def _decided(self, claim: Any) -> tuple[Status, str]:
        """The status and its reason, for a claim without `differences`."""

    def judge(self, claim: Any) -> Verdict:
        if parts := self.differences(claim):
            return Verdict("undecided", str(self), f"the certificate is about another claim (other {', '.join(parts)})")
        status, reason = self._decided(claim)
        counted = ", in real arithmetic" if self.real else ", rounding errors included"
        return Verdict(status, str(self), reason + counted * (status == "proved"))

    def _setting(self, scope: Scope, precision: str | None) -> list[str]:
        """The differences in the model, the domain and the arithmetic. `precision` is the one that the claim covers."""
        network, stated = loading.in_lowering(self.network, self.question, scope.reading.lowering)
        parts = uncovered(scope.whole, stated, network)
        if self.real:
            return parts
        if precision is None:
            return [*parts, "arithmetic: it leaves out rounding errors, which only --real allows"]
        # Two readings of a file can give one real function, and round differently.
        parts += ["reading of the file"] * (scope.reading != stated.reading)
        allowed = scope.accuracy or (Fraction(0),) * 2
        trusting = any(map(Fraction.__gt__, stated.accuracy, allowed))
        return parts + ["accuracy of smooth functions"] * trusting

    def _within(self, scope: Scope) -> bool:
        """Whether the claim's domain lies in the stated one, so that its counterexamples do."""
        network, stated = loading.in_lowering(self.network, self.question, scope.reading.lowering)
        return not stated.domain.union and not uncovered(stated, scope.whole, network)

    def _arithmetic(self) -> Line:
        if self.real:
            return "Arithmetic", "real: rounding errors are left out"
        sizes = [*map(describe.exactly, self.question.accuracy)]
        smooth = f", with smooth functions within {sizes[0]} ulps plus {sizes[1]}" if sizes else ""
        return "Arithmetic", f"real, and floating point as the model runs{smooth}"


def uncovered(proved: Question, stated: Question, network: Network) -> list[str]:
    return [part for part in questions.differences(proved, stated, network) if part in ("model", "domain")]


def ask(network: Network, options: Mapping[str, Any], metric: tuple[str, ...] = ()) -> Question:
    """The model and the domain. The options that `metric` names measure a ball, if there is one."""
    stated: Any = {key: options[key] for key in (*SETTING, *metric * ("ball" in options)) if key in options}
    return questions.ask(network, **stated)
