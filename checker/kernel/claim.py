"""What a certificate says:

    lower <= sup ||C f(x) - C f(y)|| / ||W (x - y)|| <= upper

over all x != y in the domain that differ only in the `varying` inputs. The supremum of nothing is 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq_mat, fmpz_mat

from checker.errors import InputError
from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals
from checker.kernel.model.domains import Domain, within
from checker.kernel.model.network import Network
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import Operator
from checker.kernel.model.patterns import Sparse

Rows: TypeAlias = tuple[dict[int, Fraction], ...]  # a matrix, as one {column: value} per row

LOWERING = 2  # the way in which the readers now turn a file into layers
MAX_ROWS = 8192  # of an output matrix
MAX_OUTPUTS = 1 << 20
MAX_INVERSE = 1 << 22  # the order of a weighting that is not diagonal, times the bits of an entry of its inverse
MAX_INVERSE_BITS = 1 << 14
OPTIONAL = "input_shape", "tensor", "normalized", "names", "ball", "accuracy"  # left out where they have their default


class Reading(NamedTuple):
    """How a model's file becomes a network. No rule depends on that: the digest names the result."""

    activation: str | None = None
    logits: bool = False
    input_shape: tuple[tuple[int, ...], ...] | None = None  # one per input tensor
    normalized: bool = False
    lowering: int = LOWERING
    tensor: tuple[str, ...] = ()  # the tensors of an ONNX graph that serve as outputs, if not the graph's own

    def to_json(self) -> dict[str, Any]:
        written = self._asdict() | {"input_shape": self.input_shape and [*map(list, self.input_shape)]}
        written["tensor"] = list(self.tensor)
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
            fields.integer(claim.get("lowering"), "the lowering", 1, LOWERING),
            tuple(fields.text(name, "a tensor's name") for name in fields.sequence(claim.get("tensor", []), "tensor")),
        )


@dataclass(frozen=True)
class Question:
    """A claim without its bounds. None means the identity for `outputs` (C) and `weighting` (W), and every input for
    `varying`. `names`, if there are any, label the inputs, and are no part of what is asked. Nor is `accuracy`,
    which only the bound on floating-point errors reads.
    """

    digest: str
    domain: Domain = Domain()
    norm: Norm = Norm.INF
    output_norm: Norm = Norm.INF
    outputs: Rows | None = None
    weighting: Rows | None = None
    varying: tuple[int, ...] | None = None
    reading: Reading = Reading()
    names: tuple[str, ...] = field(default=(), compare=False)
    accuracy: tuple[Fraction, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        vars(self).update(norm=Norm(self.norm), output_norm=Norm(self.output_norm))  # rules compare them by identity

    def free_inputs(self, inputs: int) -> list[int]:
        """The inputs in which the two points may differ."""
        box = self.domain.hull(inputs)
        allowed = range(inputs) if self.varying is None else self.varying
        return [i for i in allowed if box[i][0] is None or box[i][0] != box[i][1]]

    def squared_distance(self, x: Sequence[Fraction], y: Sequence[Fraction]) -> Fraction:
        """||W (x - y)||²."""
        step = [a - b for a, b in zip(x, y, strict=True)]
        return self.norm.squared(Operator.from_rows(len(x), self.weighting).apply(step) if self.weighting else step)

    def contains(self, point: Sequence[Fraction]) -> bool:
        """Whether the point lies in the domain."""
        ball, boxes = self.domain.ball, self.domain.boxes(len(point))
        in_ball = ball is None or self.squared_distance(point, ball.centre) <= ball.radius**2
        return in_ball and any(within([(x, x) for x in point], box) for box in boxes)

    def output_matrix(self, outputs: int) -> Operator:
        if self.outputs:
            return Operator.from_rows(outputs, self.outputs)
        rows = np.arange(outputs)
        return Operator.listed(Sparse((outputs, outputs), rows, rows), Integers.of(np.ones_like(rows)), 0 * rows)

    @property
    def diagonal(self) -> bool:
        """Whether the weighting only scales each input."""
        return all(row.keys() == {i} and row[i] for i, row in enumerate(self.weighting or ()))

    def direction_matrix(self, inputs: int) -> Operator:
        """T, such that the differences x - y of norm 1 are the T t with ||t|| = 1."""
        if self.diagonal:
            rows = np.array(self.free_inputs(inputs), np.intp)
            columns, scales = np.arange(len(rows)), Palette.of(1 / row[i] for i, row in enumerate(self.weighting or ()))
            numbers = Integers.of(np.ones_like(rows)), np.zeros_like(rows)
            return Operator.listed(Sparse((inputs, len(rows)), rows, columns), *numbers, scales or None)
        integers, denominators = self._integral_weighting(inputs)
        inverse, common = fmpq_mat(integers).inv().numer_denom()
        mantissas = Integers.of([[int(entry) for entry in row] for row in inverse.tolist()]) * Integers.of(denominators)
        sites, scales = np.nonzero(mantissas.nonzero), Palette.constant(Fraction(1, int(common)), inputs)
        return Operator.listed(Sparse((inputs, inputs), *sites), mantissas[sites], np.zeros_like(sites[0]), scales)

    def _integral_weighting(self, inputs: int) -> tuple[Any, list[int]]:
        """W as a matrix of integers, and a denominator for each row."""
        if len(self.free_inputs(inputs)) < inputs:
            raise InputError("with fixed or masked inputs, the weighting must be diagonal and have no zero on it")
        rows, bits, zero = [], 0, Fraction(0)
        for row in self.weighting or ():
            rows.append(Rationals.of([row.get(j, zero) for j in range(inputs)]))
            bits += max(1, rows[-1].numerators.bound.bit_length())  # about those of a minor, by Hadamard's inequality
            if inputs * bits > MAX_INVERSE or bits > MAX_INVERSE_BITS:
                raise InputError("the weighting's exact inverse would pass the limit on its size: write fewer digits")
        return fmpz_mat([row.numerators.tolist() for row in rows]), [row.denominator for row in rows]

    def validate(self, network: Network) -> None:
        """Raise InputError unless the question makes sense for the network."""
        inputs = network.inputs
        if self.digest != network.digest:
            raise InputError(f"the claim is about another model, with digest {self.digest[:16]!r}")
        self.domain.validate(inputs)
        if not network.has_biases and self.domain != Domain():
            raise InputError("the model's file stores no biases, so only claims about all of R^n are possible")
        if not (network.outputs <= MAX_OUTPUTS if self.outputs is None else 0 < len(self.outputs) <= MAX_ROWS):
            raise InputError(f"a claim concerns from 1 to {MAX_ROWS} rows, or all of up to {MAX_OUTPUTS} outputs")
        _in_range([k for row in self.outputs or () for k in row], network.outputs, "output")
        _in_range([*(self.varying or ()), *(j for row in self.weighting or () for j in row)], inputs, "input")
        if self.varying is not None and list(self.varying) != sorted(set(self.varying)):
            raise InputError("the varying inputs must be listed in increasing order, each once")
        if self.weighting is not None and len(self.weighting) != inputs:
            raise InputError(f"the weighting has {len(self.weighting)} rows, but the model has {inputs} inputs")
        if self.names and (len(self.names) != inputs or len(set(self.names)) < inputs):
            raise InputError(f"the model's {inputs} inputs need a name each, and no two the same")
        if min(self.accuracy, default=0) < 0:
            raise InputError("the accuracy must not be negative")
        if not self.diagonal and self._integral_weighting(inputs)[0].rank() < inputs:
            raise InputError("the weighting of the input norm is not invertible")

    def to_json(self) -> dict[str, Any]:
        def rows(matrix: Rows | None) -> list[dict[str, str]] | None:
            return None if matrix is None else [{str(j): str(value) for j, value in row.items()} for row in matrix]

        return {
            "digest": self.digest,
            **self.domain.to_json(),
            "norm": self.norm.value,
            "output_norm": self.output_norm.value,
            "outputs": rows(self.outputs),
            "weighting": rows(self.weighting),
            "varying": None if self.varying is None else list(self.varying),
            **self.reading.to_json(),
            **({"names": list(self.names)} if self.names else {}),
            **({"accuracy": [*map(str, self.accuracy)]} if self.accuracy else {}),
        }

    @staticmethod
    def from_json(document: Any) -> Question:
        def rows(key: str) -> Rows | None:
            if claim[key] is None:
                return None
            entries = [fields.mapping(row, f"a row of {key}").items() for row in fields.sequence(claim[key], key)]
            return tuple({fields.index(j, "a column", 1 << 31): fields.number(v, key) for j, v in r} for r in entries)

        claim = fields.record(document, "the claim", Question("").to_json(), OPTIONAL)
        varying = None if claim["varying"] is None else fields.sequence(claim["varying"], "varying")
        return Question(
            digest=fields.text(claim["digest"], "the digest"),
            domain=Domain.from_json(claim["box"], claim["union"], claim.get("ball")),
            norm=Norm(fields.text(claim["norm"], "the norm", tuple(Norm))),
            output_norm=Norm(fields.text(claim["output_norm"], "the output norm", tuple(Norm))),
            outputs=rows("outputs"),
            weighting=rows("weighting"),
            varying=None if varying is None else tuple(fields.integer(i, "an input", 0, 1 << 31) for i in varying),
            reading=Reading.from_json(claim),
            names=tuple(fields.text(name, "a name") for name in fields.sequence(claim.get("names", []), "the names")),
            accuracy=fields.numbers(claim["accuracy"], "the accuracy", 2) if "accuracy" in claim else (),
        )


@dataclass(frozen=True)
class Claim:
    """What a certificate says, true or not. Only a `Theorem` is proved."""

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


def _in_range(indices: Sequence[int], count: int, noun: str) -> None:
    for k in indices:
        if not 0 <= k < count:
            raise InputError(f"there is no {noun} {k}: the model has {count} {noun}{'s' * (count > 1)}, counted from 0")
