"""From a floating-point probe to two rational points, and the lower bound that the kernel grants them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from certify.model.network import FloatNetwork
from checker.kernel import Array, Box, Network, Question, Witness, floor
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


def seconds_to_measure(problem: Problem) -> float:
    """Roughly, to choose a pair and evaluate it exactly."""
    network = FloatNetwork.of(problem)
    stored = sum(block.exponents.size for stage in problem.stages for block in stage.weight.blocks)
    groups = [group for layer in network.layers for group in layer.smooth.items()]
    smooth = sum(len(units) / (10 if str(kind) == "square" else 1) for kind, units in groups)  # these need no series
    return 3e-7 * stored + 4e-9 * network.entries + 8e-7 * problem.size + 5e-5 * (problem.inputs.stop + smooth)


def pair(problem: Problem, x: Array, t: Array, shortness: int, biases: Sequence[Array] | None = None) -> dict[str, Any]:
    """A point next to x, and one a step from it along t, of about 2^-shortness of the box."""
    inputs, exponents = problem.inputs.stop, problem.arithmetic["units"]
    exponents = exponents[:inputs] if biases is None else exponents
    factors = [*map(_power, exponents)]
    point = [Fraction(v) * f for v, f in zip(x.tolist(), factors, strict=False)]
    step = problem.question.direction_matrix(inputs).apply(
        [Fraction(round(v * 2**30)) for v in (t / abs(t).max()).tolist()]
    )
    boxes = problem.question.domain.union or [problem.question.domain.hull(inputs)]
    box = boxes[0] if len(boxes) == 1 else min(boxes, key=lambda box: _distance(box, point))
    widths = [f if lo is None or hi is None else min(hi - lo, f) for (lo, hi), f in zip(box, factors, strict=False)]
    step = [move if width else Fraction(0) for move, width in zip(step, widths, strict=True)]
    room = min((width / abs(move) for move, width in zip(step, widths, strict=True) if move), default=Fraction(1))
    length = _power(room.numerator.bit_length() - room.denominator.bit_length() - shortness)
    step = [move * length for move in step]
    grids = [_power(w.numerator.bit_length() - w.denominator.bit_length() - shortness - 4) for w in widths]
    point = [round(v / grid) * grid for v, grid in zip(point, grids, strict=True)]

    inner = tuple(
        (None if lo is None else lo - move * (move < 0), None if hi is None else hi - move * (move > 0))
        for (lo, hi), move in zip(box, step, strict=True)
    )
    point = clipped(inner, point)
    x_and_y = pulled_in(problem.question, [point, [v + m for v, m in zip(point, step, strict=True)]], shortness + 12)
    result: dict[str, Any] = {key: [*map(str, each)] for key, each in zip("xy", x_and_y, strict=True)}
    if biases is not None:
        result["biases"] = [
            [str(Fraction(b) * f) for b, f in zip(bias.tolist(), factors[layer.units], strict=True)]
            for layer, bias in zip(FloatNetwork.of(problem).layers[:-1], biases, strict=False)
        ]
    return result


def pulled_in(question: Question, points: list[list[Fraction]], bits: int) -> list[list[Fraction]]:
    """Points of the box, moved toward the ball's centre by one factor of so many bits, so that all lie in the ball."""
    if (ball := question.domain.ball) is None:
        return points
    if (farthest := max(question.squared_distance(point, ball.centre) for point in points)) <= ball.radius**2:
        return points
    factor = Fraction(math.isqrt(floor(ball.radius**2 / farthest, 2 * bits)), 1 << bits)
    return [[c + factor * (x - c) for x, c in zip(point, ball.centre, strict=True)] for point in points]


@cache
def _power(exponent: int) -> Fraction:
    return Fraction(2) ** exponent


def _distance(box: Box, point: Sequence[Fraction]) -> Fraction:
    return sum((abs(a - b) for a, b in zip(clipped(box, point), point, strict=True)), Fraction(0))


def clipped(box: Box, point: Sequence[Fraction]) -> list[Fraction]:
    pairs = zip(box, point, strict=True)
    return [lo if lo is not None and v < lo else hi if hi is not None and v > hi else v for (lo, hi), v in pairs]
