"""What a proved claim says about --at-most L."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, Literal, NamedTuple

from checker.claims import describe
from checker.kernel.claim import Claim, Question, contains
from checker.kernel.model.network import Network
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


def judge(claim: Claim, witness: Any, network: Network, stated: Question, threshold: Fraction) -> Verdict:
    """`claim` is proved, by a certificate with this `witness`. `stated` is the claim that the user means."""
    if parts := questions.differences(claim.question, stated, network):
        return Verdict("undecided", threshold, f"the certificate is about another claim (other {', '.join(parts)})")
    if claim.upper <= threshold:
        return Verdict("proved", threshold, "the upper bound does not exceed it, in real arithmetic")
    if claim.lower > threshold and _admits(stated, witness, network.inputs):
        reason = "two points of the domain have a steeper slope" + ", with some biases" * (not network.has_biases)
        return Verdict("refuted", threshold, reason, witness, stated.names or claim.question.names)
    return Verdict("undecided", threshold, "the upper bound exceeds it, and no steeper slope in the domain is known")


def _admits(question: Question, witness: Any, inputs: int) -> bool:
    x, y = ([Fraction(entry) for entry in witness[key]] for key in "xy")
    boxes = question.union or [question.intervals(inputs)]
    moved = {i for i in range(inputs) if x[i] != y[i]}
    return moved <= set(question.free_inputs(inputs)) and all(any(contains(b, p) for b in boxes) for p in (x, y))
