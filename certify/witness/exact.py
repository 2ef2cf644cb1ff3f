"""From a floating-point probe to two rational points, and the lower bound that the kernel grants them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any, NamedTuple

from certify.model.network import FloatNetwork
from checker.kernel import Array, Box, Network, Question, Witness
from checker.kernel.problem import Problem


class LowerBound(NamedTuple):
    lower: Fraction
    points: dict[str, Any] | None  # as a certificate holds them


NO_WITNESS = LowerBound(Fraction(0), None)


def measured(network: Network, question: Question, points: dict[str, Any]) -> LowerBound:
    """Raises Rejected if the points are no witness for the question."""
    square = Witness.decode(points, network).squared_slope(network, question)
    numerator, denominator = math.isqrt(square.numerator * square.denominator << 128), square.denominator << 64
    return LowerBound(Fraction(Context(prec=12, rounding=ROUND_FLOOR).divide(numerator, denominator)), points)


def pair(problem: Problem, x: Array, t: Array, shortness: int, biases: Sequence[Array] | None = None) -> dict[str, Any]:
    """A point next to x, and one a step from it along t, of about 2^-shortness of the box."""
    inputs, exponents = problem.inputs.stop, problem.arithmetic["units"]
    factors = [Fraction(2) ** e for e in exponents]
    point = [Fraction(v) * f for v, f in zip(x.tolist(), factors, strict=False)]
    step = problem.question.direction_matrix(inputs).apply(
        [Fraction(round(v * 2**30)) for v in (t / abs(t).max()).tolist()]
    )
    boxes = problem.question.domain.union or [problem.question.domain.hull(inputs)]
    box = min(boxes, key=lambda box: sum(abs(a - b) for a, b in zip(_clipped(box, point), point, strict=True)))
    widths = [f if lo is None or hi is None else min(hi - lo, f) for (lo, hi), f in zip(box, factors, strict=False)]
    step = [move if width else Fraction(0) for move, width in zip(step, widths, strict=True)]
    room = min((width / abs(move) for move, width in zip(step, widths, strict=True) if move), default=Fraction(1))
    length = Fraction(2) ** (room.numerator.bit_length() - room.denominator.bit_length() - shortness)
    step = [move * length for move in step]
    grids = [Fraction(2) ** (w.numerator.bit_length() - w.denominator.bit_length() - shortness - 4) for w in widths]
    point = [round(v / grid) * grid for v, grid in zip(point, grids, strict=True)]

    inner = tuple(
        (None if lo is None else lo - move * (move < 0), None if hi is None else hi - move * (move > 0))
        for (lo, hi), move in zip(box, step, strict=True)
    )
    point = _clipped(inner, point)
    result: dict[str, Any] = {"x": [str(v) for v in point], "y": [str(v + m) for v, m in zip(point, step, strict=True)]}
    if biases is not None:
        result["biases"] = [
            [str(Fraction(b) * f) for b, f in zip(bias.tolist(), factors[layer.units], strict=True)]
            for layer, bias in zip(FloatNetwork.of(problem).layers[:-1], biases, strict=False)
        ]
    return result


def _clipped(box: Box, point: Sequence[Fraction]) -> list[Fraction]:
    pairs = zip(box, point, strict=True)
    return [lo if lo is not None and v < lo else hi if hi is not None and v > hi else v for (lo, hi), v in pairs]
