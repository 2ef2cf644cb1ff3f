"""What the derived claims share: the model and box that they are about, and their embedded Lipschitz certificates.

A derived certificate is {"format", "claim", "proofs"}. The checker works out from the claim which questions the proofs
must answer, has the kernel verify them, draws its own conclusions, and accepts a claim that is no stronger.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from checker.claims import describe, formats
from checker.claims.floating_point.execution import Execution, output_errors
from checker.elaborate.advisor import advise
from checker.errors import InputError, Rejected
from checker.kernel import fields
from checker.kernel.claim import OPTIONAL, Box, Claim, Question, Reading
from checker.kernel.model.network import Network
from checker.kernel.verify import verify
from checker.system import parallel

KEYS = "digest", "box", "activation", "logits", "precision"
MAX_PROOFS = 5000


@dataclass(frozen=True)
class Scope:
    """The model runs in floating point of this `precision`, or with None in real arithmetic."""

    network: Network
    box: Box | None
    precision: str | None
    reading: Reading = Reading()
    names: tuple[str, ...] = ()

    def question(self, **parts: Any) -> Question:
        return Question(self.network.digest, self.box, reading=self.reading, **parts)

    def errors(self) -> tuple[Fraction, ...]:
        """Per output, how far the model as it runs is from the real function."""
        if self.precision is None:
            return (Fraction(0),) * self.network.outputs
        precision, errors, reason = output_errors(self.network, self.box)
        cause = reason or f"the file computes in {precision}"
        fields.require(precision == self.precision, f"the claim does not hold for {self.precision[:20]}: {cause}")
        return errors

    def to_json(self) -> dict[str, Any]:
        whole = self.question(names=self.names).to_json() | {"precision": self.precision}
        return {key: whole[key] for key in (*KEYS, *OPTIONAL) if key in whole}

    def words(self, model: Any) -> list[tuple[str, str]]:
        return describe.model_and_domain(self.question(names=self.names), self.network, formats.name_of(model))

    def execution(self, scales: Sequence[tuple[int, Fraction]] = ()) -> dict[str, Any]:
        """As --json shows it, with the largest error of any output, or of the (output, factor) pairs `scales`."""
        if self.precision is None:
            return Execution(None, None, output_errors(self.network, self.box).reason or "it was left out").to_json()
        errors = self.errors()
        return Execution(self.precision, max([errors[k] * scale for k, scale in scales] or errors)).to_json()

    def arithmetic(self, included: str, scales: Sequence[tuple[int, Fraction]] = ()) -> tuple[str, str]:
        precision, error, reason = self.execution(scales).values()
        if precision is None:
            return Execution(None, None, reason).words()
        return "Floating point", f"{precision} stays within E = {error} of each real output; {included}"


def opened(certificate: dict[str, Any], model: Any, keys: Sequence[str]) -> tuple[Scope, dict[str, Any]]:
    """The scope, and the claim, which has exactly these further keys."""
    fields.record(certificate, "the certificate", ("format", "claim", "proofs"))
    claim = fields.record(certificate["claim"], "the claim", (*KEYS, *keys), OPTIONAL)
    question = Question.from_json(
        Question("").to_json() | {key: claim[key] for key in (*KEYS[:-1], *OPTIONAL) if key in claim}
    )
    network = formats.network_for(certificate, model)
    with rejecting():
        question.validate(network)
    precision = None if claim["precision"] is None else fields.text(claim["precision"], "the precision")
    return Scope(network, question.box, precision, question.reading, question.names), claim


@contextmanager
def rejecting() -> Iterator[None]:
    """What is a usage error in an option is a false claim in a certificate."""
    try:
        yield
    except InputError as error:
        raise Rejected(str(error)) from None


def proved(network: Network, questions: Sequence[Question], proofs: Any) -> list[Claim]:
    """Proof k must answer exactly question k."""
    proofs = fields.sequence(proofs, "the list of proofs", len(questions))

    def task(k: int) -> Claim:
        try:
            claim = verify(network, proofs[k], advise, parallel.run)
        except Rejected as rejection:
            raise Rejected(f"proof {k}: {rejection}") from None
        fields.require(claim.question == questions[k], f"proof {k} answers another question than the claim needs")
        return claim

    return parallel.run(task, len(questions))


def require_few(count: int, advice: str) -> None:
    if count > MAX_PROOFS:
        raise InputError(f"this needs {count:,} Lipschitz bounds, more than the limit of {MAX_PROOFS:,}; {advice}")


def require_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise InputError(f"a name has 1 to 100 printable characters, unlike {reprlib.repr(name)}")


def table(value: Any, what: str, height: int, width: int) -> tuple[tuple[Fraction, ...], ...]:
    return tuple(fields.numbers(row, f"a row of {what}", width) for row in fields.sequence(value, what, height))


def strings(numbers: Any) -> Any:
    """Nested sequences of rationals, as a certificate holds them. None stays None."""
    if numbers is None or isinstance(numbers, Fraction):
        return None if numbers is None else str(numbers)
    return [strings(entry) for entry in numbers]


def columns(label: str, rows: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """A table, as lines of which the first has the label."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return [("" if k else label, line) for k, line in enumerate(lines)]
