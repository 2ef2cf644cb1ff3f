"""A proved claim in words and as JSON. Bounds are rounded outward; every other number is shown exactly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

from checker.kernel.claim import Box, Claim, Interval, Question, Rows
from checker.kernel.model.network import Network

DIGITS = 7
SHOWN = 12  # longer lists are cut short; --json has them whole

NORM_NAMES = {"inf": "inf (largest entry)", "2": "2 (Euclidean)", "1": "1 (sum of entries' sizes)"}


def above(number: Fraction, digits: int = DIGITS) -> str:
    return _decimal(number, Context(digits, ROUND_CEILING))


def below(number: Fraction, digits: int = DIGITS) -> str:
    return _decimal(number, Context(digits, ROUND_FLOOR))


def exactly(number: Fraction) -> str:
    """As a decimal if it has one."""
    digits = number.numerator.bit_length() + number.denominator.bit_length()
    try:
        return _decimal(number, Context(digits, traps=[Inexact]))
    except Inexact:
        return str(number)


def _decimal(number: Fraction, context: Context) -> str:
    value = context.normalize(context.divide(Decimal(number.numerator), Decimal(number.denominator)))
    return format(value, "f" if -5 <= value.adjusted() < 12 else "e")


def printable(text: object) -> str:
    """Text from a user's file must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def one_line(text: object) -> str:
    """Nor may it pass for a further line of a claim."""
    return printable(text).replace("\n", "\\n")


def summary(claim: Claim) -> dict[str, Any]:
    return {"upper": above(claim.upper), "lower": below(claim.lower), "claim": claim.to_json()}


def model_and_domain(question: Question, network: Network, model: object) -> list[tuple[str, str]]:
    sizes = f"{_count(network.inputs, 'input')}, {_count(network.outputs, 'output')}"
    lines = [("Model", f"{model} ({sizes})"), ("Digest", question.digest)]
    activation, logits, input_shape, normalized = question.reading
    if activation is not None:
        lines.append(("Read with", f"the activation {activation}"))
    if input_shape is not None:
        lines.append(("Input shape", "; ".join(" x ".join(map(str, shape)) for shape in input_shape)))
    if normalized:
        lines.append(("Read in", "normalised units: without the file's clipping, means and ranges"))
    if logits:
        lines.append(("Read as", "logits: without a trailing Softmax or LogSoftmax"))
    if not network.has_biases:
        lines.append(("Biases", "not stored: the upper bound holds for all biases, the lower bound for some"))
    return lines + _domain(question, network.inputs)


def in_words(claim: Claim, network: Network, model: object) -> list[tuple[str, str]]:
    """The whole claim, as (label, text)."""
    question = claim.question
    lines = model_and_domain(question, network, model)
    if question.varying is not None:
        lines.append(("Varying", f"x and y differ only in these inputs: {listed(map(str, question.varying))}"))
    outputs = "all" if question.outputs is None else _rows(question.outputs, "f")
    weighted = "" if question.weighting is None else f" of ({_rows(question.weighting, 'x')})"
    return [
        *lines,
        ("Outputs", outputs),
        ("Input norm", NORM_NAMES[question.norm] + weighted),
        ("Output norm", NORM_NAMES[question.output_norm]),
        ("Upper bound", f"{above(claim.upper)}  (no slope in the domain is steeper, in real arithmetic)"),
        ("Lower bound", below(claim.lower) + ("  (two points have at least this slope)" if claim.lower else "")),
    ]


def aligned(lines: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in lines)
    return "\n".join(f"{label:{width}}  {one_line(text)}" for label, text in lines)


def _domain(question: Question, inputs: int) -> list[tuple[str, str]]:
    if question.box is None:
        lines = [("Domain", f"all of R^{inputs}")]
    else:
        fixed = sum(low is not None and low == high for low, high in question.box)
        lines = [("Domain", box_in_words(question.box) + (f"; {_count(fixed, 'input')} fixed" if fixed else ""))]
    if question.union:
        boxes = _count(len(question.union), "box")
        lines.append(
            ("Union", f"that is the hull of {boxes}; the upper bound holds on the hull, the witness is in them")
        )
    return lines


def box_in_words(box: Box) -> str:
    if len(box) > 1 and len(set(box)) == 1:
        return f"every input in {_interval(box[0])}"
    return listed((f"x{i} in {_interval(interval)}" for i, interval in enumerate(box[:SHOWN])), len(box))


def _interval(interval: Interval) -> str:
    low, high = interval
    return f"{'(-inf' if low is None else '[' + exactly(low)}, {'inf)' if high is None else exactly(high) + ']'}"


def _rows(rows: Rows, symbol: str) -> str:
    def term(j: int, value: Fraction) -> str:
        return f"{'-' if value < 0 else '+'} {'' if abs(value) == 1 else exactly(abs(value)) + ' '}{symbol}{j}"

    def combination(row: dict[int, Fraction]) -> str:
        terms = [term(j, value) for j, value in sorted(row.items(), key=lambda item: (item[1] < 0, item[0]))]
        return listed(terms, separator=" ").removeprefix("+ ") or "0"

    return listed(map(combination, rows[:SHOWN]), len(rows))


def listed(items: Iterable[str], count: int = 0, separator: str = ", ") -> str:
    given = list(items)
    hidden = max(count, len(given)) - SHOWN
    return separator.join(given[:SHOWN]) + (f" and {hidden} more (see --json)" if hidden > 0 else "")


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
