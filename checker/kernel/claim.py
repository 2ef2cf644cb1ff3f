"""What a certificate says:

    lower <= sup ||C f(x) - C f(y)|| / ||W (x - y)|| <= upper

over all x != y in the box that differ only in the `varying` inputs. The supremum of nothing is 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq, fmpq_mat

from checker.errors import InputError
from checker.kernel import fields
from checker.kernel.exact.matrix import Matrix
from checker.kernel.model.network import Network

Interval: TypeAlias = tuple[Fraction | None, Fraction | None]  # None is an infinite end
Box: TypeAlias = tuple[Interval, ...]
Rows: TypeAlias = tuple[dict[int, Fraction], ...]  # a matrix, as one {column: value} per row

NORMS = ("inf", "2", "1")
MAX_ROWS = 8192
OPTIONAL = ("input_shape", "normalized", "names")  # the fields that a claim leaves out where they have their default


class Reading(NamedTuple):
    """The user's choices on how a model's file is read. No rule depends on them: the digest names the result."""

    activation: str | None = None
    logits: bool = False
    input_shape: tuple[tuple[int, ...], ...] | None = None  # one per input tensor
    normalized: bool = False

    def to_json(self) -> dict[str, Any]:
        written = self._asdict() | {"input_shape": self.input_shape and [*map(list, self.input_shape)]}
        return {key: value for key, value in written.items() if value or key not in OPTIONAL}

    @staticmethod
    def from_json(claim: dict[str, Any]) -> Reading:
        def shape(sizes: Any) -> tuple[int, ...]:
            return tuple(fields.integer(size, "a length", 1, 1 << 31) for size in fields.sequence(sizes, "a shape"))

        activation = claim.get("activation")
        return Reading(
            None if activation is None else fields.text(activation, "the activation"),
            fields.boolean(claim.get("logits"), "logits"),
            tuple(map(shape, fields.sequence(claim.get("input_shape", []), "input_shape"))) or None,
            fields.boolean(claim.get("normalized", False), "normalized"),
        )


@dataclass(frozen=True)
class Question:
    """A claim without its bounds. None means all of R^n for `box`, the identity for `outputs` (C) and
    `weighting` (W), and every input for `varying`.

    If `union` is not empty, the domain is the union of these boxes, which lie in `box`. The upper bound
    holds on all of `box`, and the witness lies in the union.
    `names`, if there are any, label the inputs. They are no part of what is asked.
    """

    digest: str
    box: Box | None = None
    norm: str = "inf"
    output_norm: str = "inf"
    outputs: Rows | None = None
    weighting: Rows | None = None
    varying: tuple[int, ...] | None = None
    union: tuple[Box, ...] = ()
    reading: Reading = Reading()
    names: tuple[str, ...] = field(default=(), compare=False)

    def intervals(self, inputs: int) -> Box:
        return ((None, None),) * inputs if self.box is None else self.box

    def free_inputs(self, inputs: int) -> list[int]:
        """The inputs in which the two points may differ."""
        box = self.intervals(inputs)
        allowed = range(inputs) if self.varying is None else self.varying
        return [i for i in allowed if box[i][0] is None or box[i][0] != box[i][1]]

    def output_matrix(self, outputs: int) -> Matrix:
        return Matrix.from_rows(outputs, self.outputs or [{k: Fraction(1)} for k in range(outputs)])

    def direction_matrix(self, inputs: int) -> Matrix:
        """T, such that the differences x - y of norm 1 are the T t with ||t|| = 1."""
        free = {i: column for column, i in enumerate(self.free_inputs(inputs))}
        weighting = self.weighting or tuple({i: Fraction(1)} for i in range(inputs))
        if all(row.keys() == {i} and row[i] for i, row in enumerate(weighting)):
            return Matrix.from_rows(
                len(free), [{free[i]: 1 / weighting[i][i]} if i in free else {} for i in range(inputs)]
            )
        if len(free) < inputs:
            raise InputError("with fixed or masked inputs, the weighting must be diagonal and have no zero on it")
        entries = [fmpq(*row.get(j, Fraction(0)).as_integer_ratio()) for row in weighting for j in range(inputs)]
        try:
            inverse = fmpq_mat(inputs, inputs, entries).inv().tolist()
        except ZeroDivisionError:
            raise InputError("the weighting of the input norm is not invertible") from None
        return Matrix.from_rows(inputs, [{j: Fraction(int(v.p), int(v.q)) for j, v in enumerate(r)} for r in inverse])

    def validate(self, network: Network) -> None:
        """Raise InputError unless the question makes sense for the network."""
        inputs = network.inputs
        if self.digest != network.digest:
            raise InputError(f"the claim is about another model, with digest {self.digest[:16]!r}")
        if self.norm not in NORMS or self.output_norm not in NORMS:
            raise InputError(f"a norm is one of {', '.join(NORMS)}")
        for box in (self.intervals(inputs), *self.union):
            if len(box) != inputs:
                raise InputError(f"the box has {len(box)} intervals, but the model has {inputs} inputs")
            for i, ((low, high), (least, most)) in enumerate(zip(box, self.intervals(inputs), strict=True)):
                if low is not None and high is not None and low > high:
                    raise InputError(f"the box is empty: the lower end of input {i} is above its upper end")
                if (least is not None and (low is None or low < least)) or (
                    most is not None and (high is None or high > most)
                ):
                    raise InputError(f"a box of the union leaves the hull in input {i}")
        if not network.has_biases and (self.box is not None or self.union):
            raise InputError("the model's file stores no biases, so only claims about all of R^n are possible")
        if not 0 < (network.outputs if self.outputs is None else len(self.outputs)) <= MAX_ROWS:
            raise InputError(f"a claim concerns from 1 to {MAX_ROWS} outputs, or rows of an output matrix")
        _in_range([k for row in self.outputs or () for k in row], network.outputs, "output")
        _in_range([*(self.varying or ()), *(j for row in self.weighting or () for j in row)], inputs, "input")
        if self.varying is not None and list(self.varying) != sorted(set(self.varying)):
            raise InputError("the varying inputs must be listed in increasing order, each once")
        if self.weighting is not None and len(self.weighting) != inputs:
            raise InputError(f"the weighting has {len(self.weighting)} rows, but the model has {inputs} inputs")
        if self.names and (len(self.names) != inputs or len(set(self.names)) < inputs):
            raise InputError(f"the model's {inputs} inputs need a name each, and no two the same")
        self.direction_matrix(inputs)

    def to_json(self) -> dict[str, Any]:
        def box(intervals: Box) -> list[list[str | None]]:
            return [[None if end is None else str(end) for end in interval] for interval in intervals]

        def rows(matrix: Rows | None) -> list[dict[str, str]] | None:
            return None if matrix is None else [{str(j): str(value) for j, value in row.items()} for row in matrix]

        return {
            "digest": self.digest,
            "box": None if self.box is None else box(self.box),
            "norm": self.norm,
            "output_norm": self.output_norm,
            "outputs": rows(self.outputs),
            "weighting": rows(self.weighting),
            "varying": None if self.varying is None else list(self.varying),
            "union": [box(part) for part in self.union],
            **self.reading.to_json(),
            **({"names": list(self.names)} if self.names else {}),
        }

    @staticmethod
    def from_json(document: Any) -> Question:
        def box(value: Any) -> Box:
            pairs = [fields.sequence(pair, "an interval", 2) for pair in fields.sequence(value, "a box")]
            ends = [
                [None if end is None else fields.number(end, "an interval's end") for end in pair] for pair in pairs
            ]
            return tuple((low, high) for low, high in ends)

        def rows(key: str) -> Rows | None:
            if claim[key] is None:
                return None
            entries = [fields.mapping(row, f"a row of {key}").items() for row in fields.sequence(claim[key], key)]
            return tuple({fields.index(j, "a column", 1 << 31): fields.number(v, key) for j, v in r} for r in entries)

        claim = fields.record(document, "the claim", Question("").to_json(), OPTIONAL)
        varying = None if claim["varying"] is None else fields.sequence(claim["varying"], "varying")
        return Question(
            digest=fields.text(claim["digest"], "the digest"),
            box=None if claim["box"] is None else box(claim["box"]),
            norm=fields.text(claim["norm"], "the norm", NORMS),
            output_norm=fields.text(claim["output_norm"], "the output norm", NORMS),
            outputs=rows("outputs"),
            weighting=rows("weighting"),
            varying=None if varying is None else tuple(fields.integer(i, "an input", 0, 1 << 31) for i in varying),
            union=tuple(map(box, fields.sequence(claim["union"], "the union"))),
            reading=Reading.from_json(claim),
            names=tuple(fields.text(name, "a name") for name in fields.sequence(claim.get("names", []), "the names")),
        )


@dataclass(frozen=True)
class Claim:
    question: Question
    lower: Fraction
    upper: Fraction

    def to_json(self) -> dict[str, Any]:
        return {"upper": str(self.upper), "lower": str(self.lower), **self.question.to_json()}

    @staticmethod
    def from_json(document: Any) -> Claim:
        rest = dict(fields.mapping(document, "the claim"))
        lower, upper = (fields.number(rest.pop(key, None), f"the {key} bound") for key in ("lower", "upper"))
        return Claim(Question.from_json(rest), lower, upper)


def contains(box: Box, point: Sequence[Fraction]) -> bool:
    pairs = zip(box, point, strict=True)
    return all((low is None or low <= x) and (high is None or x <= high) for (low, high), x in pairs)


def _in_range(indices: Sequence[int], count: int, noun: str) -> None:
    for k in indices:
        if not 0 <= k < count:
            raise InputError(f"there is no {noun} {k}: the model has {count} {noun}{'s' * (count > 1)}, counted from 0")
