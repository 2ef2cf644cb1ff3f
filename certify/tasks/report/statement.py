"""A Lipschitz claim and its witness, spelled out. A bound is rounded outward, and any other rounding is marked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from checker.claims import describe
from checker.kernel import Network, Norm, Question, Theorem, Witness

MAX_ROWS = 24
MAX_CHARACTERS = 24

MEASURES = {
    Norm.INF: "by its largest entry",
    Norm.TWO: "by its Euclidean length",
    Norm.ONE: "by the sum of its entries' sizes",
}


class PageTable(NamedTuple):
    """`hidden` counts the rows that are left out."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    hidden: int = 0


def shown(number: Fraction) -> str:
    text = describe.exactly(number)
    return text if len(text) <= MAX_CHARACTERS else "≈ " + describe.below(number, 12)


def sentence(claim: Theorem, network: Network) -> str:
    question = claim.question
    where = "any two inputs" if question.domain.box is None else "any two inputs in the domain"
    where += "" if question.varying is None else " that differ only in the varying entries"
    what = "the model's output" if question.outputs is None else "the chosen output, C f,"
    step = "the change of the input" if question.weighting is None else "the weighted change of the input"
    single = len(question.outputs or range(network.outputs)) == 1
    text = (
        f"Between {where}, {what} changes by at most {describe.above(claim.upper)} times {step}, in real arithmetic. "
        f"The input's change is measured {MEASURES[question.norm]}, "
        f"and the output's {'by its size' if single else MEASURES[question.output_norm]}."
    )
    biases = "" if network.has_biases else " for all biases"
    return text + (f" No factor below {describe.below(claim.lower)} would do{biases}." if claim.lower else "")


def gap(claim: Theorem) -> str | None:
    if not claim.lower:
        return None
    ratio = claim.upper / claim.lower
    return f"{describe.above(100 * (ratio - 1), 2)}%" if ratio < 2 else f"a factor of {describe.above(ratio, 3)}"


def witness(points: Witness, question: Question, network: Network) -> list[PageTable]:
    """The two points and, unless they come with biases of their own, what the model makes of them."""
    x, y, biases = points
    tables = [_compared("Input", describe.Wording(question.names).input, "x", "y", x, y)]
    if biases is None:
        matrix, symbol = question.output_matrix(network.outputs), "f" if question.outputs is None else "C f"
        first, second = (matrix.apply(network.at(point)[0]) for point in (x, y))
        heading = "Output" if question.outputs is None else "Row of C"
        tables.append(_compared(heading, str, f"{symbol}(x)", f"{symbol}(y)", first, second))
    return tables


def _compared(
    heading: str,
    label: Callable[[int], str],
    left: str,
    right: str,
    first: Sequence[Fraction],
    second: Sequence[Fraction],
) -> PageTable:
    """If not all entries fit, those that differ the most."""
    chosen = sorted(sorted(range(len(first)), key=lambda i: -abs(first[i] - second[i]))[: MAX_ROWS // 2])
    rows = [(label(i), shown(first[i]), shown(second[i]), shown(first[i] - second[i])) for i in chosen]
    return PageTable((heading, left, right, f"{left} − {right}"), rows, len(first) - len(rows))
