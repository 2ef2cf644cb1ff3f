"""What a proved claim says about --at-most L."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, Literal, NamedTuple

from checker.claims import describe, loading
from checker.kernel import Network, Question, Theorem
from checker.readers import questions


class Verdict(NamedTuple):
    """A refutation comes with the certificate's witness."""

    status: Literal["proved", "refuted", "undecided"]
    threshold: Fraction
    reason: str
    witness: dict[str, Any] | None = None
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"at most {describe.exactly(self.threshold)} is {self.status}: {self.reason}"

    def points(self) -> list[tuple[str, str]]:
        if self.witness is None:
            return []
        wording = describe.Wording(self.names)

        def entry(i: int, value: str) -> str:
            return f"{wording.input(i)} = " * bool(self.names) + describe.exactly(Fraction(value))

        texts = {key: ", ".join(entry(i, value) for i, value in enumerate(self.witness[key])) for key in "xy"}
        biases = [("Biases", "as in the certificate's witness")] if "biases" in self.witness else []
        return [*((f"Point {key}", text) for key, text in texts.items()), *biases]

    def to_json(self) -> dict[str, Any]:
        threshold = describe.exactly(self.threshold)
        return {"at_most": threshold, "verdict": self.status, "reason": self.reason, "witness": self.witness}


def judge(claim: Theorem, network: Network, stated: Question, threshold: Fraction) -> Verdict:
    """`stated` is the question that the user means, about `network`."""
    network, stated = loading.in_lowering(network, stated, Theorem.required(claim).question.reading.lowering)
    if parts := questions.differences(claim.question, stated, network):
        return Verdict("undecided", threshold, f"the certificate is about another claim (other {', '.join(parts)})")
    if claim.upper <= threshold:
        return Verdict("proved", threshold, "the upper bound does not exceed it, in real arithmetic")
    if claim.lower > threshold and claim.witness is not None and not claim.witness.objection(stated):
        reason = "two points of the domain have a steeper slope" + ", with some biases" * (not network.has_biases)
        return Verdict("refuted", threshold, reason, claim.witness.to_json(), stated.names or claim.question.names)
    return Verdict("undecided", threshold, "the upper bound exceeds it, and no steeper slope in the domain is known")
