"""How far a floating-point evaluation F of the model's file can stray from the real function f, on a box.

docs/guide/floating-point.md states what is assumed of F.
"""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.claims.describe import above as shown
from checker.claims.describe import exactly
from checker.claims.floating_point.propagation import Ball, Known, NoBound, Propagation
from checker.claims.floating_point.weights import BITS
from checker.errors import Undefined
from checker.kernel import Box, Domain, Integers, Network, Norm, Question, Rationals, ceil, root_above
from checker.kernel.problem import Problem
from checker.kernel.rules.crown import root
from checker.readers.models.trace import TracedNetwork

Accuracy: TypeAlias = tuple[Fraction, ...]  # of smooth functions: (ulps, absolute error), or empty if none is stated

RANGE_BITS = 60
CHEAP = 10**7  # units times weights, up to which the kernel's ranges cost little
CONDITIONS = (
    "IEEE 754 arithmetic with rounding to nearest, in any order of summation, "
    "and no Winograd, FFT or Strassen algorithm or lower precision such as TF32"
)


class Errors(NamedTuple):
    """abs(F(x) - f(x)) <= outputs, entry by entry. Without a precision, nothing is proved, for this `reason`."""

    precision: str | None
    outputs: tuple[Fraction, ...]
    reason: str = ""


class Execution(NamedTuple):
    """||C F(x) - C f(x)|| <= error on a claim's domain, in its output norm; or None, for this `reason`.

    If the error rests on the `accuracy` of the model's smooth functions, `smooth` names them.
    """

    precision: str | None
    error: Fraction | None
    reason: str = ""
    weighted: bool = False
    smooth: str = ""
    accuracy: Accuracy = ()

    @staticmethod
    def within(error: Fraction, network: Network, accuracy: Accuracy, weighted: bool = False) -> Execution:
        """For an error that `output_errors` has given."""
        found = _propagation(network, accuracy)
        return Execution(found.precision, error, "", weighted, found.smooth, accuracy if found.smooth else ())

    @property
    def conditions(self) -> str:
        if not self.accuracy:
            return CONDITIONS
        ulps, absolute = map(exactly, self.accuracy)
        within = f"{ulps} ulps" + f" plus {absolute}" * bool(self.accuracy[1])
        return f"that the library computes {self.smooth} within {within}, as --accuracy states; {CONDITIONS}"

    def words(self) -> tuple[str, str]:
        if self.error is None:
            return "Floating point", f"not covered, since {self.reason}: the bounds concern real arithmetic"
        return "Floating point", (
            f"{self.precision} stays within E = {shown(self.error, 3)} of the real model, so its outputs at x and y "
            f"differ by at most upper ||{'W (x - y)' if self.weighted else 'x - y'}|| + 2E. "
            f"This assumes {self.conditions}"
        )

    def to_json(self) -> dict[str, Any]:
        error = None if self.error is None else shown(self.error, 3)
        conditions = None if self.error is None else self.conditions
        stated = {"precision": self.precision, "error": error, "reason": self.reason or None, "conditions": conditions}
        return stated | ({"accuracy": [*map(exactly, self.accuracy)]} if self.accuracy else {})


def execution_error(network: Network, question: Question) -> Execution:
    precision, errors, reason = output_errors(network, question.domain.box, question.accuracy)
    if precision is None:
        return Execution(None, None, reason)
    rows = question.output_matrix(network.outputs).apply(errors, absolute=True)
    error = root_above(question.output_norm.squared(rows))
    return Execution.within(error, network, question.accuracy, question.weighting is not None)


@lru_cache(2)
def output_errors(network: Network, box: Box | None, accuracy: Accuracy = ()) -> Errors:
    try:
        propagation = _propagation(network, accuracy)
        return Errors(propagation.precision, propagation.errors(_ends(box), _known(network, box)))
    except NoBound as reason:
        return Errors(None, (), str(reason))


def obstacle(network: Network, accuracy: Accuracy) -> str:
    """Why the model has no bound on any domain; empty if it may have one."""
    try:
        _propagation(network, accuracy)
    except NoBound as reason:
        return str(reason)
    return ""


class Neighbourhoods:
    """Smaller errors, for balls in a box on which `output_errors` has found a bound."""

    def __init__(
        self,
        network: Network,
        box: Box | None,
        norm: Norm,
        bits: int = BITS,
        ranged: bool = False,
        accuracy: Accuracy = (),
    ) -> None:
        """With `ranged`, a small deep network gets the kernel's ranges on each ball, whose centre is in the box."""
        self.propagation, self.norm, self.box = _propagation(network, accuracy).with_bits(bits), norm, box
        self.known, self.fallback = _known(network, box), output_errors(network, box, accuracy).outputs
        self.ends = _ends(box).ceil(BITS - bits).measure()
        self.problem = _problem(network, box, norm) if ranged and len(self.known.variables) else None

    def errors(self, center: Rationals, radius: Fraction) -> tuple[Fraction, ...]:
        """They hold at the points of the box within `radius` of `center`."""
        bits, known = self.propagation.bits, self.known.ends
        if self.problem is not None:
            domain = Domain.around(center.fractions(), radius, self.norm, self.box)
            with suppress(Undefined):
                known = known.minimum(_ranges(self.problem.on(domain, "linear")))
        ball = Ball(Integers.join([center.ceil(bits), -center.floor(bits)]).reshape(2, -1), ceil(radius, bits))
        ends, cut = (
            self.ends.minimum(ball.ends + ball.radius),
            Known(self.known.variables, known.ceil(BITS - bits).measure()),
        )
        try:
            return self.propagation.errors(ends, cut, None if self.norm is Norm.INF else ball)
        except NoBound:
            return self.fallback


@lru_cache(1)
def _propagation(network: Network, accuracy: Accuracy) -> Propagation:
    if not isinstance(network, TracedNetwork):
        raise NoBound("the model was not read from a file")
    return Propagation(network.trace, accuracy)


@lru_cache(2)
def _known(network: Network, box: Box | None) -> Known:
    """In a deep network, the kernel's ranges are far narrower than intervals, and show more ReLUs to be dead."""
    units = sum(layer.width for layer in network.layers)
    cost = units * (100 * len(network.layers) + sum(int(layer.weight.nonzeros().sum()) for layer in network.layers))
    if isinstance(network, TracedNetwork) and len(network.layers) >= 3 and cost <= CHEAP and network.has_biases:
        with suppress(Undefined):
            return Known(np.concatenate(network.origins), _ranges(_problem(network, box, Norm.INF)))
    return Known(np.zeros(0, np.intp), Integers.zeros(2, 0))


def _problem(network: Network, box: Box | None, norm: Norm) -> Problem:
    units = network.inputs + sum(layer.width for layer in network.layers)
    unscaled = {"units": [0] * units, "directions": 0, "outputs": 0}
    question = Question(network.digest, Domain(box), norm, outputs=({},))
    return Problem(network, question, {"bits": RANGE_BITS, "defaults": 1, "ranges": "linear", **unscaled})


def _ranges(problem: Problem) -> Integers:
    """Of all units' pre-activations, as `Known` has them."""
    region = root(problem).region
    return Integers.join([region.upper, -region.lower])[:, problem.network.inputs : -1] << BITS - RANGE_BITS


def _ends(box: Box | None) -> Integers:
    ends = [(high, -low) for low, high in box or () if low is not None and high is not None]
    if box is None or len(ends) < len(box):
        raise NoBound("the domain is unbounded")
    return Integers.of([[ceil(end, BITS) for end in pair] for pair in ends]).T
