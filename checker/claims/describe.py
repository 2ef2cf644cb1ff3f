"""A proved claim in words and as JSON. Bounds are rounded outward; every other number is shown exactly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, Inexact
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias, TypeVar

from checker.kernel import Box, Claim, Interval, Network, Norm, Question, Rows, Theorem

DIGITS = 7
SHOWN = 12  # on a terminal, longer lists are cut short

T = TypeVar("T")
Line: TypeAlias = tuple[str, str | list[list[str]]]  # a label, and a text or the rows of a table

NORM_NAMES = {Norm.INF: "inf (largest entry)", Norm.TWO: "2 (Euclidean)", Norm.ONE: "1 (sum of entries' sizes)"}


class Checked(NamedTuple):
    """The proved claim, as an object, in words (label, text), and as the object that --json prints."""

    claim: Any
    network: Network | None
    words: list[tuple[str, str]]
    summary: dict[str, Any]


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


def summary(theorem: Theorem, part: Question | None = None) -> dict[str, Any]:
    claim = _about(theorem, part)
    return {"upper": above(claim.upper), "lower": below(claim.lower), "claim": claim.to_json()}


def _about(theorem: Theorem, part: Question | None) -> Claim:
    """`part` is the theorem's question on a part of its domain. The lower bound needs a witness there."""
    witness = Theorem.required(theorem).witness
    if part is None:
        return theorem
    return Claim(part, theorem.lower if witness and not witness.objection(part) else Fraction(0), theorem.upper)


class Wording(NamedTuple):
    """How inputs and lists are written. Lists are cut after `limit` items; with None, nothing is left out."""

    names: Sequence[str] = ()
    limit: int | None = SHOWN

    def input(self, i: int) -> str:
        return named(f"x{i}", self.names[i]) if self.names else f"x{i}"

    def listed(self, items: Iterable[str], separator: str = ", ") -> str:
        given = list(items)
        shown = given[: self.limit]
        return separator.join(shown) + (f" and {len(given) - len(shown)} more (see --json)" if shown != given else "")

    def runs(self, values: Mapping[int, T]) -> Iterator[tuple[str, T]]:
        """(inputs, their value). A run of neighbours with one value is x3..x9, unless that would hide a few names."""
        for (value, _), run in groupby(enumerate(values), lambda pair: (values[pair[1]], pair[1] - pair[0])):
            inputs = [self.input(i) for _, i in run]
            if len(inputs) > (SHOWN if self.names else 3):
                inputs = [f"{inputs[0]}..{inputs[-1]}"]
            yield from ((text, value) for text in inputs)

    def inputs(self, indices: Iterable[int], scales: Sequence[Fraction] = ()) -> str:
        runs = self.runs({i: scales[i] if scales else Fraction(1) for i in indices})
        return self.listed(scaled(scale, text) for text, scale in runs) or "none"

    def box(self, box: Box) -> str:
        if len(box) > 1 and len(set(box)) == 1 and not self.names:
            return f"every input in {interval(box[0])}"
        return self.listed(f"{text} in {interval(ends)}" for text, ends in self.runs(dict(enumerate(box))))

    def point(self, point: Sequence[Fraction]) -> str:
        if len(point) > 1 and len(set(point)) == 1:
            return f"{exactly(point[0])} in every input"
        return f"({self.listed(map(exactly, point))})"

    def norm(self, question: Question) -> str:
        weighting = question.weighting
        return NORM_NAMES[question.norm] + ("" if weighting is None else f" of ({self.weighting(weighting)})")

    def outputs(self, rows: Rows | None) -> str:
        return "all" if rows is None else self.listed(self._sum(row, "f{}".format) for row in rows)

    def weighting(self, rows: Rows) -> str:
        if all(row.keys() == {i} for i, row in enumerate(rows)):
            return self.inputs(range(len(rows)), [row[i] for i, row in enumerate(rows)])
        return self.listed(self._sum(row, self.input) for row in rows)

    def _sum(self, row: dict[int, Fraction], symbol: Callable[[int], str]) -> str:
        ordered = sorted(row.items(), key=lambda item: (item[1] < 0, item[0]))
        terms = (f"{'-' if value < 0 else '+'} {scaled(abs(value), symbol(j))}" for j, value in ordered)
        return self.listed(terms, " ").removeprefix("+ ") or "0"


def named(symbol: str, name: str) -> str:
    """A name is only the certificate's word. Quoted and behind its symbol, it cannot pass for anything else."""
    return symbol if name == symbol else f"{symbol} {name[:100]!r}"


def scaled(scale: Fraction, symbol: str) -> str:
    return symbol if scale == 1 else f"{exactly(scale)} {symbol}"


def in_words(theorem: Theorem, network: Network, model: object, part: Question | None = None) -> list[tuple[str, str]]:
    """The whole claim, as (label, text)."""
    return headed(statement(theorem, network, part=part), network, model)


def headed(lines: Iterable[Line], network: Network, model: object) -> list[tuple[str, str]]:
    """The model, and then the lines. A table becomes aligned rows, of which the first has the label."""
    sizes = f"{counted(network.inputs, 'input')}, {counted(network.outputs, 'output')}"
    words = [("Model", f"{model} ({sizes})"), ("Digest", network.digest)]
    for label, content in lines:
        rows = [[content]] if isinstance(content, str) else content
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        words += [("" if k else label, "  ".join(map(str.ljust, row, widths)).rstrip()) for k, row in enumerate(rows)]
    return words


def statement(
    theorem: Theorem, network: Network, limit: int | None = SHOWN, part: Question | None = None
) -> list[Line]:
    claim = _about(theorem, part)
    attained = "  (two points have at least this slope" + ", with some biases" * (not network.has_biases) + ")"
    return [
        *asked(claim.question, network, limit),
        ("Upper bound", f"{above(claim.upper)}  (no slope in the domain is steeper, in real arithmetic)"),
        ("Lower bound", below(claim.lower) + (attained if claim.lower else "")),
    ]


def asked(question: Question, network: Network, limit: int | None = SHOWN) -> list[Line]:
    """All of a claim but its bounds."""
    wording, lines = Wording(question.names, limit), setting(question, network, limit)
    if question.varying is not None:
        lines.append(("Varying", f"x and y differ only in these inputs: {wording.inputs(question.varying)}"))
    return [
        *lines,
        ("Outputs", wording.outputs(question.outputs)),
        ("Input norm", wording.norm(question)),
        ("Output norm", NORM_NAMES[question.output_norm]),
    ]


def setting(question: Question, network: Network, limit: int | None) -> list[Line]:
    """How the model is read, and the domain."""
    wording, lines = Wording(question.names, limit), list[Line]()
    activation, logits, input_shape, normalized, _, tensor = question.reading
    if tensor:
        lines.append(("Tensors", f"{', '.join(map(ascii, tensor))}, read as the outputs"))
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
    if question.names:
        lines.append(("Names", "as the certificate gives them; the model knows its inputs by their indices"))
    if question.domain.box is None:
        lines.append(("Domain", f"all of R^{network.inputs}"))
    else:
        fixed = sum(low is not None and low == high for low, high in question.domain.box)
        box = wording.box(question.domain.box) + (f"; {counted(fixed, 'input')} fixed" if fixed else "")
        if (ball := question.domain.ball) is None:
            lines.append(("Domain", box))
        else:
            lines.append(("Domain", f"the ball of radius {exactly(ball.radius)} in the norm {wording.norm(question)}"))
            lines += [("Centre", wording.point(ball.centre)), ("Within", box)]
    if question.domain.union:
        boxes = counted(len(question.domain.union), "box")
        lines.append(("Union", f"the upper bound holds on all of that, and a witness lies in these {boxes}"))
        lines.append(("", wording.listed((f"{{{wording.box(box)}}}" for box in question.domain.union), " or ")))
    return lines


def aligned(lines: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in lines)
    return "\n".join(f"{label:{width}}  {one_line(text)}" for label, text in lines)


def interval(ends: Interval) -> str:
    low, high = ends
    return f"{'(-inf' if low is None else '[' + exactly(low)}, {'inf)' if high is None else exactly(high) + ']'}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
