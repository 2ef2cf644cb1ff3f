"""Requirements on slopes, which speak of real arithmetic: a constant, and monotonicity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from checker.claims import describe, loading, thresholds
from checker.claims.describe import Line
from checker.claims.requirements.base import SETTING, Requirement
from checker.claims.sensitivity import Sensitivity, monotone
from checker.kernel import Claim, Network, Question, Theorem
from checker.options import CLAIM_OPTIONS, TRENDS
from checker.readers import questions
from checker.readers.domains import numbers


def _ask(network: Network, options: Mapping[str, Any]) -> Question:
    return questions.ask(network, **{key: options[key] for key in CLAIM_OPTIONS if key in options})


@dataclass(frozen=True, eq=False)
class Constant(Requirement):
    KEYS = ("at_most",)
    TAKES = tuple(CLAIM_OPTIONS)
    CLAIM = Theorem
    SERVES = "--at-most applies to Lipschitz certificates only"
    LABEL = "Threshold"

    at_most: Fraction

    @staticmethod
    def read(network: Network, options: Mapping[str, Any]) -> Constant:
        return Constant(network, _ask(network, options), numbers.non_negative(options["at_most"], "--at-most"))

    def __str__(self) -> str:
        return f"the Lipschitz constant is at most {describe.exactly(self.at_most)}"

    def lines(self) -> list[Line]:
        return describe.asked(self.question, self.network, None)

    def differences(self, claim: Claim) -> list[str]:
        network, stated = loading.in_lowering(self.network, self.question, claim.question.reading.lowering)
        return questions.differences(claim.question, stated, network)

    def judge(self, claim: Theorem) -> thresholds.Verdict:
        return thresholds.judge(claim, self.network, self.question, self.at_most)


@dataclass(frozen=True, eq=False)
class Monotone(Requirement):
    KEYS = tuple(TRENDS)
    TAKES = *SETTING, "norm", "scale"
    CLAIM = Sensitivity
    SERVES = "--increasing and --decreasing apply to sensitivity certificates only"

    trends: tuple[monotone.Trend, ...]

    @staticmethod
    def read(network: Network, options: Mapping[str, Any]) -> Monotone:
        question = _ask(network, options)
        return Monotone(network, question, monotone.required(options, network, question))

    def __str__(self) -> str:
        return monotone.in_words(self.trends, self.question.names)

    def lines(self) -> list[Line]:
        wording = describe.Wording(self.question.names, None)
        listed = [("Monotone", wording.listed(trend.in_words(wording) for trend in self.trends))]
        return [*describe.setting(self.question, self.network, None), *listed * (len(self.trends) > describe.SHOWN)]

    def differences(self, claim: Sensitivity) -> list[str]:
        return monotone.differences(claim, self.network, self.question)

    def judge(self, claim: Sensitivity) -> monotone.Verdict:
        return monotone.judge(claim, self.network, self.question, self.trends)
