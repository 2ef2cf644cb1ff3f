"""How far a floating-point evaluation F of the model's file can stray from the real function f, on a box.

docs/floating-point.md states what is assumed of F.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from checker.derived.numbers import root_above
from checker.derived.propagation import Ball, NoBound, Propagation
from checker.derived.upward import above
from checker.describe import above as shown
from checker.kernel.claim import Box, Question
from checker.kernel.integers import Array
from checker.kernel.network import Network
from checker.kernel.witness import squared_norm
from checker.readers.trace import TracedNetwork


class Errors(NamedTuple):
    """abs(F(x) - f(x)) <= outputs, entry by entry. Without a precision, nothing is proved, for this `reason`."""

    precision: str | None
    outputs: tuple[Fraction, ...]
    reason: str = ""


class Execution(NamedTuple):
    """||C F(x) - C f(x)|| <= error on a claim's domain, in its output norm; or None, for this `reason`."""

    precision: str | None
    error: Fraction | None
    reason: str = ""

    def words(self) -> tuple[str, str]:
        if self.error is None:
            return "Floating point", f"not covered, since {self.reason}: the bounds concern real arithmetic"
        claim = "so its outputs at x and y differ by at most upper ||x - y|| + 2E"
        return "Floating point", f"{self.precision} stays within E = {shown(self.error, 3)} of the real model, {claim}"

    def to_json(self) -> dict[str, Any]:
        error = None if self.error is None else shown(self.error, 3)
        return {"precision": self.precision, "error": error, "reason": self.reason or None}


def execution_error(network: Network, question: Question) -> Execution:
    precision, errors, reason = output_errors(network, question.box)
    if precision is None:
        return Execution(None, None, reason)
    rows = question.output_matrix(network.outputs).apply_absolute(errors)
    return Execution(precision, root_above(squared_norm(rows, question.output_norm)))


@lru_cache(2)
def output_errors(network: Network, box: Box | None) -> Errors:
    try:
        propagation = _propagation(network)
        return Errors(propagation.precision, propagation.errors(*_ends(box)))
    except NoBound as reason:
        return Errors(None, (), str(reason))


class Neighbourhoods:
    """Smaller errors, for balls in a box on which `output_errors` has found a bound."""

    def __init__(self, network: Network, box: Box | None, norm: str) -> None:
        self.propagation, self.ends, self.norm = _propagation(network), _ends(box), norm
        self.fallback = output_errors(network, box).outputs

    def errors(self, center: Sequence[Fraction], radius: Fraction) -> tuple[Fraction, ...]:
        """They hold at the points of the box within `radius` of `center`."""
        ball = Ball(above(center), above(-x for x in center), above([radius])[0])
        up, down = (np.minimum(end, x + ball.radius) for end, x in zip(self.ends, (ball.up, ball.down), strict=True))
        try:
            return self.propagation.errors(up, down, None if self.norm == "inf" else ball)
        except NoBound:
            return self.fallback


@lru_cache(1)
def _propagation(network: Network) -> Propagation:
    if not isinstance(network, TracedNetwork):
        raise NoBound("the model was not read from a file")
    return Propagation(network.trace)


def _ends(box: Box | None) -> tuple[Array, Array]:
    ends = [(high, -low) for low, high in box or () if low is not None and high is not None]
    if box is None or len(ends) < len(box):
        raise NoBound("the domain is unbounded")
    return above(high for high, _ in ends), above(negated for _, negated in ends)
