"""What the derived claims share: the model and box that they are about, and their embedded Lipschitz certificates.

A derived certificate is {"format", "claim", "proofs"}. The checker works out from the claim which questions the proofs
must answer, has the kernel verify them, draws its own conclusions, and accepts a claim that is no stronger.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from checker.claims import describe, lipschitz, loading
from checker.claims.describe import Checked
from checker.claims.floating_point.execution import Accuracy, Execution, output_errors
from checker.errors import InputError, Rejected, rejecting
from checker.kernel import (
    OPTIONAL,
    Ball,
    Box,
    Domain,
    Network,
    Norm,
    Question,
    Reading,
    Rows,
    Theorem,
    fields,
    root_above,
)
from checker.system import parallel

KEYS = "digest", "box", "activation", "logits", "lowering", "precision"
MAX_PROOFS = 5000


@dataclass(frozen=True)
class Scope:
    """The model runs in floating point of this `precision`, or with None in real arithmetic. `accuracy` is what
    the user states of the library's smooth functions.

    The domain is the part of the box that lies in the `ball`, if there is one. `norm` and `weighting` are the ball's.
    """

    network: Network
    box: Box | None
    precision: str | None
    reading: Reading = Reading()
    names: tuple[str, ...] = ()
    ball: Ball | None = None
    norm: Norm = Norm.INF
    weighting: Rows | None = None
    accuracy: Accuracy = ()

    @staticmethod
    def asked(network: Network, question: Question, real: bool) -> Scope:
        """The question's model and domain. Unless `real`, rounding errors count if they can be bounded on the box."""
        box, accuracy = question.domain.box, question.accuracy
        precision = None if real else output_errors(network, box, accuracy).precision
        scope = Scope(network, box, precision, question.reading, question.names, accuracy=accuracy)
        if question.domain.ball is None:
            return scope
        return replace(scope, ball=question.domain.ball, norm=question.norm, weighting=question.weighting)

    @cached_property
    def whole(self) -> Question:
        """It states the domain."""
        stated = Question(self.network.digest, Domain(self.box, (), self.ball), self.norm, weighting=self.weighting)
        return replace(stated, reading=self.reading, names=self.names, accuracy=self.accuracy)

    def question(self, **parts: Any) -> Question:
        """One in another norm than the ball's cannot state the ball, and is about the whole box."""
        question = Question(self.network.digest, Domain(self.box), reading=self.reading, **parts)
        alike = question.norm == self.norm and question.weighting == self.weighting
        return replace(question, domain=self.whole.domain) if alike else question

    def room(self, point: Sequence[Fraction]) -> Fraction | None:
        """The ball holds all points this near to the point, which is outside if that is negative. None without one."""
        return self.ball and self.ball.radius - root_above(self.whole.squared_distance(point, self.ball.centre))

    def errors(self) -> tuple[Fraction, ...]:
        """Per output, how far the model as it runs is from the real function."""
        if self.precision is None:
            return (Fraction(0),) * self.network.outputs
        precision, errors, reason = output_errors(self.network, self.box, self.accuracy)
        cause = reason or f"the file computes in {precision}"
        fields.require(precision == self.precision, f"the claim does not hold for {self.precision[:20]}: {cause}")
        return errors

    def to_json(self) -> dict[str, Any]:
        whole = self.whole.to_json() | {"precision": self.precision}
        return {key: whole[key] for key in (*KEYS, *OPTIONAL) if key in whole}

    def setting(self, limit: int | None) -> list[describe.Line]:
        return describe.setting(self.whole, self.network, limit)

    def execution(self, errors: Sequence[Fraction] = ()) -> Execution:
        """With the largest error of any output, or the largest of these proved `errors`."""
        if self.precision is None:
            return Execution(
                None, None, output_errors(self.network, self.box, self.accuracy).reason or "it was left out"
            )
        return Execution.within(max(errors or self.errors()), self.network, self.accuracy)


class Statement(NamedTuple):
    """A derived claim in words. `allowance` says what the execution's E bounds, and how the claim allows for it."""

    scope: Scope
    lines: list[describe.Line]
    execution: Execution
    allowance: str

    def floating_point(self) -> tuple[str, str]:
        precision, error = self.execution.precision, self.execution.error
        if error is None:
            return self.execution.words()
        within = f"{precision} stays within E = {describe.above(error, 3)} of {self.allowance}"
        return "Floating point", f"{within}. This assumes {self.execution.conditions}"

    def checked(self, claim: Any, model: Any, summary: dict[str, Any]) -> Checked:
        words = [*describe.headed(self.lines, self.scope.network, loading.name_of(model)), self.floating_point()]
        return Checked(claim, self.scope.network, words, summary | {"floating_point": self.execution.to_json()})


def opened(
    certificate: dict[str, Any], model: Any, keys: Sequence[str], optional: Sequence[str] = ()
) -> tuple[Scope, dict[str, Any]]:
    """The scope, and the claim, which has these further keys and no others.

    A claim that can have a ball lists "ball" as optional, and its "norm" is the ball's.
    """
    fields.record(certificate, "the certificate", ("format", "claim", "proofs"))
    claim = fields.record(certificate["claim"], "the claim", (*KEYS, *keys), (*OPTIONAL, *optional))
    fields.require("ball" in optional or "ball" not in claim, "this kind of claim cannot have a ball")
    question = Question.from_json(
        Question("").to_json() | {key: claim[key] for key in (*KEYS[:-1], *OPTIONAL) if key in claim}
    )
    network = loading.network_for(certificate, model)
    with rejecting():
        question.validate(network)
    precision = None if claim["precision"] is None else fields.text(claim["precision"], "the precision")
    scope = Scope(network, question.domain.box, precision, question.reading, question.names, accuracy=question.accuracy)
    if question.domain.ball is not None:
        scope = replace(
            scope, ball=question.domain.ball, norm=Norm(fields.text(claim["norm"], "the norm", tuple(Norm)))
        )
    return scope, claim


def proved(network: Network, count: int, proofs: Any) -> list[Theorem]:
    """What each of so many embedded certificates proves. Whoever draws conclusions checks what they answer."""
    proofs = fields.sequence(proofs, "the list of proofs", count)

    def task(k: int) -> Theorem:
        try:
            return lipschitz.prove(network, proofs[k])
        except Rejected as rejection:
            raise Rejected(f"proof {k}: {rejection}") from None

    return parallel.run(task, len(proofs))


def require_answers(theorems: Iterable[Theorem], questions: Iterable[Question]) -> None:
    for k, (theorem, question) in enumerate(zip(theorems, questions, strict=True)):
        answers = Theorem.required(theorem).question == question
        fields.require(answers, f"proof {k} answers another question than the claim needs")


def require_few(count: int, advice: str) -> None:
    if count > MAX_PROOFS:
        raise InputError(f"this needs {count:,} Lipschitz bounds, more than the limit of {MAX_PROOFS:,}; {advice}")


def is_name(text: str) -> bool:
    return bool(text.strip()) and text.isprintable() and len(text) <= 100


def box_from(value: Any) -> Box | None:
    return Domain.from_json(value, []).box


def table(value: Any, what: str, height: int, width: int) -> tuple[tuple[Fraction, ...], ...]:
    return tuple(fields.numbers(row, f"a row of {what}", width) for row in fields.sequence(value, what, height))


def strings(numbers: Any) -> Any:
    """Nested sequences of rationals, as a certificate holds them. None stays None."""
    if numbers is None or isinstance(numbers, Fraction):
        return None if numbers is None else str(numbers)
    return [strings(entry) for entry in numbers]
