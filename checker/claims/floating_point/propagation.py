"""Ranges and rounding errors, carried through the file's own operations.

Between two nonlinear operations, a value is a sum of products of constants and at most one computed value. However a
runtime orders, groups or fuses that sum, it rounds each product a bounded number of times. So a value carries the
parts of its error bound, and they are added up only where a nonlinear operation or an output needs it.
All numbers are upper bounds, as in upward.py. proofs/derived.md has the argument.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.claims.floating_point.upward import BITS, Weights, above, magnitude, maxima, times
from checker.kernel.exact.integers import Array
from checker.kernel.model.activations import RELU
from checker.readers.models.trace import Activate, Affine, Constant, Folded, Leaky, Linear, Padded, Step, Trace

# Significant bits p and largest exponent e. Rounding is off by a factor 2^-p at most, and underflow by 2^(1 - e).
PRECISIONS = {"float16": (11, 15), "float32": (24, 127), "float64": (53, 1023)}

# The real value is in [-down, up]. The errors of the computed values that it is a sum of add up to `carried`.
# The products' sizes add up to `size`, and to 2^growth if each factor counts as 1 at least.
VALUE = np.dtype([*((name, "O") for name in ("up", "down", "carried", "size")), ("roundings", int), ("growth", int)])

Known = dict[int, tuple[int, int]]  # (up, down) of the argument of some activations, by their units


class NoBound(Exception):
    """The message says why no error bound can be proved."""


class Ball(NamedTuple):
    """The inputs also lie within the Euclidean `radius` of a centre in [-down, up]."""

    up: Array
    down: Array
    radius: int


class Propagation:
    def __init__(self, trace: Trace) -> None:
        for step in trace.steps:
            if isinstance(step, Activate) and step.activation.name not in ("relu", "over_sqrt"):
                raise NoBound("libraries state no accuracy for smooth functions such as tanh or softmax")
        if trace.gap or not trace.precisions:
            raise NoBound(trace.gap or "the file names no precision")
        if len(trace.precisions) > 1 or not trace.precisions <= PRECISIONS.keys():
            raise NoBound(f"the file computes in {' and '.join(sorted(trace.precisions))}")
        (self.precision,), self.trace = trace.precisions, trace
        self.digits, self.range = PRECISIONS[self.precision]
        self.weights = {id(step): Weights(step.matrix) for step in trace.steps if isinstance(step, Linear)}
        self.size = 1 + max([*trace.inputs, *trace.outputs, *(step.units.max() for step in trace.steps)])

    def errors(self, up: Array, down: Array, known: Known, ball: Ball | None = None) -> tuple[Fraction, ...]:
        """Per output, for the inputs in [-down, up]."""
        if any(isinstance(step, Padded) for step in self.trace.steps):
            self._errors(self.trace.steps, up, down, known, ball)  # such weights can overflow, but add no error
        return self._errors([step for step in self.trace.steps if not isinstance(step, Padded)], up, down, known, ball)

    def _errors(
        self, steps: list[Step], up: Array, down: Array, known: Known, ball: Ball | None
    ) -> tuple[Fraction, ...]:
        values = np.empty(self.size, VALUE)  # of None, so that a unit which the trace has left out cannot pass for 0
        inputs, rounding = self.trace.inputs, self._error(_given(up, down))
        values[inputs] = self._checked(_computed(up, down, rounding))
        for step in steps:
            result = self._step(step, values, known)
            if ball is not None and isinstance(step, Linear) and step.sources.tolist() == inputs:
                _narrow(result, self.weights[id(step)], ball, rounding)
            values[step.units] = self._checked(result)
        return tuple(Fraction(error, 1 << BITS) for error in self._error(values[self.trace.outputs]))

    def _checked(self, v: Array) -> Array:
        if v["growth"].max() > self.range - 2:
            raise NoBound(f"an overflow of {self.precision} cannot be ruled out on this domain")
        if v["roundings"].max() > 1 << (self.digits - 2):
            raise NoBound(f"the sums are too long for {self.precision}")
        return v

    def _error(self, v: Array) -> Array:
        count = self._checked(v)["roundings"].astype(object)
        relative = -(-v["size"] * count // ((1 << self.digits) - count))
        underflow = 8 * (count + 1) << np.maximum(BITS + v["growth"] + 1 - self.range, 0).astype(object)
        return v["carried"] + relative + underflow

    def _step(self, step: Step, values: Array, known: Known) -> Array:
        if isinstance(step, Constant):
            return _given(above(step.values), above(-step.values))
        if isinstance(step, Folded):
            v = values[step.units]
            v["roundings"] += step.roundings
            v["growth"] += sum(magnitude(above(map(abs, sizes.flat))).max() for sizes in step.sizes)
            return v
        v = values[step.sources]
        match step:
            case Padded(units, _, size):
                result = values[units]
                result["growth"] = np.maximum(result["growth"], v["growth"].max() + magnitude(above([size])))
                return result
            case Linear():
                return _linear(v, self.weights[id(step)])
            case Affine(_, _, scale, shift):
                v = _scaled(v, above(scale), above(-scale)) if (scale != 1).any() else v
                return _shifted(v, shift) if shift.any() else v
            case Activate(_, _, activation) if activation != RELU:
                least, most = activation.slopes
                return _scaled(v, above([most]), above([-least]))
            case Activate():
                ends = np.stack([v["up"], v["down"]], 1)
                for k, unit in enumerate(step.units.tolist() if known else ()):
                    ends[k] = tuple(map(min, ends[k], known.get(unit, ends[k])))
                return _maximum(ends[:, 0], ends[:, 1], self._error(v), 0, 0, 0)
            case Leaky(_, _, slope):
                return self._leaky(v, above(slope), above(-slope))
        w = values[step.others]
        up, down = ("up", "down")[:: step.sign]  # min(a, b) = -max(-a, -b)
        result = _maximum(v[up], v[down], self._error(v), w[up], w[down], self._error(w))
        return _computed(result[up], result[down], result["carried"])

    def _leaky(self, v: Array, most: Array, negated: Array) -> Array:
        """max(x, 0) + slope * min(x, 0), where one of the two terms is an exact 0."""
        error = self._error(v)
        up, down = np.maximum(v["up"], 0), np.minimum(v["down"], 0)
        part = _scaled(_computed(v["up"] - up, v["down"] - down, error), most, negated)
        carried = np.maximum(error, part["carried"]) + self._error(part) - part["carried"]
        return _computed(up + part["up"], down + part["down"], carried)


def _values(*parts: Any) -> Array:
    values = np.empty(len(parts[0]), VALUE)
    for name, part in zip(VALUE.names or (), parts, strict=True):
        values[name] = part
    return values


def _computed(up: Array, down: Array, error: Array) -> Array:
    """A value that the runtime holds as a number."""
    size = np.maximum(up, down) + error
    return _values(up, down, error, size, 0, magnitude(size))


def _given(up: Array, down: Array) -> Array:
    """An input or a constant, which is yet to be rounded to the precision."""
    size = np.maximum(up, down)
    return _values(up, down, 0, size, 1, magnitude(size))


def _maximum(up: Array, down: Array, error: Array, other_up: Any, other_down: Any, other_error: Any) -> Array:
    """An operand's error counts only as far as that operand can exceed the other."""
    first = np.minimum(error, np.maximum(up + error + other_down, 0))
    second = np.minimum(other_error, np.maximum(other_up + other_error + down, 0))
    return _computed(np.maximum(up, other_up), np.minimum(down, other_down), np.maximum(first, second))


def _scaled(v: Array, most: Array, negated: Array) -> Array:
    """Times a constant in [-negated, most]. It may be a divisor's reciprocal, which takes a rounding more."""
    factors, size = (most, -negated), np.maximum(most, negated)
    up, down = (
        np.maximum.reduce([times(factor, sign * end) for factor in factors for end in (v["up"], -v["down"])])
        for sign in (1, -1)
    )
    sizes = times(size, v["carried"]), times(size, v["size"])
    return _values(up, down, *sizes, v["roundings"] + 3, v["growth"] + magnitude(size))


def _shifted(v: Array, shift: Array) -> Array:
    up, down = above(shift), above(-shift)
    size = np.maximum(up, down)
    growth = np.maximum(v["growth"], magnitude(size)) + 1
    return _values(v["up"] + up, v["down"] + down, v["carried"], v["size"] + size, v["roundings"] + 2, growth)


def _linear(v: Array, weights: Weights) -> Array:
    terms, roundings = weights.counts, weights.counts + 1
    if v["roundings"].any():
        # A shift that comes first may be folded into the bias, and so pass through two sums. Two sums that are added
        # may share an accumulator.
        earlier = v["roundings"][weights.columns]
        most, negated = (maxima(sign * earlier, weights.rows, weights.height, -1 << 60) for sign in (1, -1))
        roundings += np.where(most > 0, most + terms, 0) - np.where(terms == 2, negated, 0)
    growth = v["growth"].max() + weights.growth + np.searchsorted(1 << np.arange(62), terms)
    sizes = weights.absolute(v["carried"]), weights.absolute(v["size"])
    return _values(*weights.ends(v["up"], v["down"]), *sizes, roundings, growth)


def _narrow(v: Array, weights: Weights, ball: Ball, rounding: Array) -> None:
    """For a product with the inputs themselves, by the Cauchy-Schwarz inequality."""
    spread = times(weights.row_norms, np.array(ball.radius, object))
    central = *weights.ends(ball.up, ball.down), weights.absolute(np.maximum(ball.up, ball.down) + rounding)
    for name, bound in zip(("up", "down", "size"), central, strict=True):
        v[name] = np.minimum(v[name], bound + spread)
