"""Ranges and rounding errors, carried through the file's own operations.

Between two nonlinear operations, a value is a sum of products of constants and at most one computed value. However a
runtime orders, groups or fuses that sum, it rounds each product a bounded number of times. So a value carries the
parts of its error bound, and they are added up only where a nonlinear operation or an output needs it.
All numbers are upper bounds, and an integer n stands for n / 2^bits. proofs/derived.md has the argument.
"""

from __future__ import annotations

import math
from copy import copy
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from checker.claims.floating_point.weights import BITS, Weights
from checker.errors import Undefined
from checker.kernel import RELU, Activation, Array, Index, Integers, Mask, ceil, floor
from checker.kernel.model.patterns import Sparse
from checker.readers.models import trace as steps
from checker.readers.models.arrays import distinct
from checker.readers.models.trace import Trace

# Significant bits p and largest exponent e. Rounding is off by a factor 2^-p at most, and underflow by 2^(1 - e).
PRECISIONS = {"float16": (11, 15), "float32": (24, 127), "float64": (53, 1023)}
MAX_PRODUCTS, MAX_VALUES = 1 << 26, 1 << 22
CURVE_BITS, CURVE_PIECES = 40, 8  # of the enclosures of smooth functions
UP, DOWN, CARRIED, SIZE = range(4)


class Values(NamedTuple):
    """`bounds` has four rows. The real value is in [-DOWN, UP]. The errors of the computed values that it is a sum of
    add up to CARRIED. The products' sizes add up to SIZE, and to 2^growth if each factor counts as 1 at least.
    """

    bounds: Integers
    roundings: Array
    growth: Array


class Known(NamedTuple):
    """The arguments of the activations that compute these variables lie in [-ends[1], ends[0]]."""

    variables: Index
    ends: Integers


class Ball(NamedTuple):
    """The inputs also lie within the Euclidean `radius` of a centre in [-ends[1], ends[0]]."""

    ends: Integers
    radius: int


class NoBound(Exception):
    """The message says why no error bound can be proved."""


class Propagation:
    """`smooth` names the model's smooth functions. The library computes each within `accuracy`: so many ulps of the
    true value, plus an absolute error.
    """

    def __init__(self, trace: Trace, accuracy: tuple[Fraction, ...] = ()) -> None:
        if trace.gap or not trace.precisions:
            raise NoBound(trace.gap or "the file names no precision")
        if len(trace.precisions) > 1 or not trace.precisions <= PRECISIONS.keys():
            raise NoBound(f"the file computes in {' and '.join(sorted(trace.precisions))}")
        linear = [step for step in trace.steps if isinstance(step, steps.Linear)]
        products = sum(np.count_nonzero(weights) * pattern.size // weights.size for _, pattern, weights in linear)
        if products > MAX_PRODUCTS or trace.starts[-1] > MAX_VALUES:
            raise NoBound(f"the model has more than {MAX_PRODUCTS:,} products or {MAX_VALUES:,} values in one pass")
        if any(step.weights.dtype.kind != "f" and abs(step.weights.astype(float)).max() >= 2**53 for step in linear):
            raise NoBound("an integer weight exceeds 2^53")
        used = {step.activation for step in trace.steps if isinstance(step, steps.Activate)}
        self.smooth, self.accuracy = " and ".join(sorted({kind.name for kind in used - {RELU}})), accuracy
        if self.smooth and not accuracy:
            raise NoBound(
                f"each library has its own error in {self.smooth} (for an E on a box, state yours with --accuracy)"
            )
        (self.precision,), self.trace, self.starts = trace.precisions, trace, np.array(trace.starts)
        (self.digits, self.range), self.bits = PRECISIONS[self.precision], BITS
        self.steps = [_as_product(step) if isinstance(step, steps.Add) else step for step in trace.steps]

    @cached_property
    def weights(self) -> dict[int, Weights]:
        return {
            k: Weights(step.pattern, step.weights.astype(float))
            for k, step in enumerate(self.steps)
            if isinstance(step, steps.Linear)
        }

    def with_bits(self, bits: int) -> Propagation:
        """Fewer binary places are faster. Whatever is smaller than the last of them counts as that."""
        other = copy(self)
        other.bits, other.weights = bits, self.weights
        return other

    def errors(self, ends: Integers, known: Known, ball: Ball | None = None) -> tuple[Fraction, ...]:
        """Per output, for the inputs in [-ends[1], ends[0]]."""
        if any(weights.padded is not None for weights in self.weights.values()):
            self._errors(ends, known, ball, padding=True)  # such weights can overflow, but add no error
        return self._errors(ends, known, ball, padding=False)

    def _errors(self, ends: Integers, known: Known, ball: Ball | None, padding: bool) -> tuple[Fraction, ...]:
        results: list[Values] = []
        rounding = self._error(self._given(ends))
        for k, step in enumerate(self.steps):
            start, end = self.starts[k : k + 2]
            if isinstance(step, steps.Input):
                at = np.searchsorted(self.trace.inputs, np.arange(start, end))
                result = self._computed(ends[:, at], rounding[at])
            elif isinstance(step, steps.Constant):
                result = self._given(enclosed(step.values, bits=self.bits))
            elif isinstance(step, steps.Linear):
                result = _linear(self._gathered(results, step.sources), self.weights[k], padding)
                if ball is not None and np.array_equal(step.sources, self.trace.inputs):
                    result = self._narrowed(result, self.weights[k], ball, rounding)
            elif isinstance(step, steps.Activate):
                v, at = self._gathered(results, step.sources), (start <= known.variables) & (known.variables < end)
                places = np.s_[:, known.variables[at] - start]
                cut = v.bounds[:2].replaced(places, v.bounds[:2][places].minimum(known.ends[:, at]))
                result = self._activated(step.activation, cut, self._error(v))
            else:
                result = self._step(step, self._gathered(results, step.sources.ravel()))
            results.append(self._checked(result))
        errors = self._error(self._gathered(results, self.trace.outputs))
        return tuple(Fraction(error, 1 << self.bits) for error in errors.tolist())

    def _gathered(self, results: list[Values], variables: Index) -> Values:
        owners = np.searchsorted(self.starts, variables, "right") - 1
        first, places = distinct(owners)
        bounds, roundings, growth = zip(*(results[k] for k in owners[first]), strict=True)
        sizes = np.array([len(part) for part in growth])
        at = variables - self.starts[owners] + (np.cumsum(sizes) - sizes)[places]
        return Values(Integers.join(bounds, 1)[:, at], np.concatenate(roundings)[at], np.concatenate(growth)[at])

    def _checked(self, v: Values) -> Values:
        if v.growth.max() > self.range - 2:
            raise NoBound(f"an overflow of {self.precision} cannot be ruled out on this domain")
        if v.roundings.max() > 1 << (self.digits - 2):
            raise NoBound(f"the sums are too long for {self.precision}")
        return v

    def _error(self, v: Values) -> Integers:
        first, places = distinct(self._checked(v).roundings)
        factors = Integers.of([_relative(count, self.digits) for count in v.roundings[first].tolist()])[places]
        underflow = Integers.of(8 * (v.roundings + 1)).scaled(np.maximum(self.bits + v.growth + 1 - self.range, 0))
        return v.bounds[CARRIED] + (v.bounds[SIZE] * factors).ceil(2 * self.digits) + underflow

    def _step(self, step: Any, v: Values) -> Values:
        shape = step.sources.shape
        match step:
            case steps.Affine(_, scale, shift):
                return self._affine(v, scale, shift, shape)
            case steps.Folded(_, roundings, factors):
                return self._folded(v, roundings, factors)
            case steps.Normalize(_, gain, mean, square, shift):
                v = self._checked(self._affine(v, gain, -gain * mean, shape))
                roots = [
                    (math.isqrt(ceil(1 / s, 2 * self.bits) - 1) + 1, -math.isqrt(floor(1 / s, 2 * self.bits)))
                    for s in square
                ]
                channels = _places(square.shape, shape)
                v = self._scaled(v, Integers.of(roots).T[:, channels], (square != 1)[channels])
                return self._folded(self._affine(v, Fraction(1), shift, shape), 16, (gain, mean, square, 1 / square))
            case steps.Leaky(_, slope):
                return self._leaky(v, enclosed(slope, shape, self.bits))
            case steps.Multiply():
                return self._product(v)
            case steps.Clamp(_, end, sign):
                w = self._given(enclosed(end, shape, self.bits))
                operands = v.bounds[:2], self._error(v), w.bounds[:2], self._error(w)
            case steps.Extreme(_, sign):
                error, half = self._error(v), len(v.growth) // 2
                operands = v.bounds[:2, :half], error[:half], v.bounds[:2, half:], error[half:]
        a, a_error, b, b_error = operands
        bounds = self._maximum(a[::sign], a_error, b[::sign], b_error).bounds  # min(a, b) = -max(-a, -b)
        return self._computed(bounds[:2][::sign], bounds[CARRIED])

    def _activated(self, activation: Activation, ends: Integers, error: Integers) -> Values:
        """The argument's error passes through the steepest slope, and the library adds its own."""
        if activation == RELU:
            return self._maximum(ends, error, Integers.zeros(2, 1), Integers.zeros(1))
        tiny, bits = ceil(Fraction(2) ** (1 - self.range), self.bits), min(self.bits, CURVE_BITS)
        error, dropped = error + tiny, self.bits - bits  # the argument may be flushed to zero
        up, down = ((ends[side] + error).ceil(dropped).measure() for side in (UP, DOWN))
        try:
            curve = activation.relax(-down, up, bits, CURVE_PIECES)  # holds at the real and at the computed argument
        except Undefined as reason:
            raise NoBound(f"{activation.name} may get an argument for which it has no finite slope") from reason
        values = _rows(curve.upper, -curve.lower) << dropped
        carried = self._times(error, curve.slope_upper.maximum(-curve.slope_lower) << dropped)
        ulps, absolute = self.accuracy
        own = self._times(values.max(0), ceil(ulps / 2 ** (self.digits - 1), self.bits)) + ceil(absolute, self.bits)
        return self._computed(values, carried + own + tiny * (math.ceil(ulps) + 1))  # a subnormal's ulps, and a flush

    def _product(self, v: Values) -> Values:
        """Of the two halves. It is one monomial, which may be fused with the sum that follows."""
        half, held = len(v.growth) // 2, self._computed(v.bounds[:2], self._error(v))
        a, b = held.bounds[:, :half], held.bounds[:, half:]
        carried = self._times(a[CARRIED], b[SIZE]) + self._times(b[CARRIED], a[SIZE])
        bounds = Integers.join([self._spanned(a[:2], b[:2]), _rows(carried, self._times(a[SIZE], b[SIZE]))])
        # A factor's scale may be applied after the product. So its size and its underflows count for the product too.
        growth = np.maximum(v.growth, held.growth).reshape(2, half).sum(0)
        growth += np.searchsorted(1 << np.arange(62), v.roundings.reshape(2, half).sum(0) + 1)
        return Values(bounds, np.ones(half, np.int64), growth)

    def _spanned(self, a: Integers, b: Integers) -> Integers:
        """The ends of the product of two intervals."""
        products = a[:, None] * b[None]
        corners = Integers.join([products[0] * Integers.of([[1], [-1]]), products[1] * Integers.of([[-1], [1]])])
        return _rows(corners.max(0), (-corners).max(0)).ceil(self.bits).measure()

    def _leaky(self, v: Values, slopes: Integers) -> Values:
        """max(x, 0) + slope * min(x, 0), where one of the two terms is an exact 0."""
        error, positive = self._error(v), _rows(v.bounds[UP].maximum(0), v.bounds[DOWN].minimum(0))
        part = self._scaled(self._computed(v.bounds[:2] - positive, error), slopes)
        carried = error.maximum(part.bounds[CARRIED]) + self._error(part) - part.bounds[CARRIED]
        return self._computed(positive + part.bounds[:2], carried)

    def _times(self, a: Integers, b: Integers | int) -> Integers:
        return (a * b).ceil(self.bits).measure()

    def _magnitude(self, sizes: Integers) -> Array:
        """Exponents g >= 0 with size < 2^g."""
        whole = (sizes >> self.bits).measure()
        limbs = enumerate(whole.limbs(52, whole.bound.bit_length() // 52 + 1))  # float64 holds each exactly
        return np.max([(np.frexp(limb)[1] + 52 * k) * (limb > 0) for k, limb in limbs], 0).astype(np.int64)

    def _computed(self, ends: Integers, error: Integers) -> Values:
        """A value that the runtime holds as a number."""
        size = ends.max(0) + error
        return Values(Integers.join([ends, _rows(error, size)]), np.zeros(len(size), np.int64), self._magnitude(size))

    def _given(self, ends: Integers) -> Values:
        """An input or a constant, which is yet to be rounded to the precision."""
        held = self._computed(ends, Integers.zeros(ends.shape[1]))
        return held._replace(roundings=held.roundings + 1)

    def _maximum(self, a: Integers, a_error: Integers, b: Integers, b_error: Integers) -> Values:
        """An operand's error counts only as far as that operand can exceed the other."""
        first = a_error.minimum((a[UP] + a_error + b[DOWN]).maximum(0))
        second = b_error.minimum((b[UP] + b_error + a[DOWN]).maximum(0))
        return self._computed(_rows(a[UP].maximum(b[UP]), a[DOWN].minimum(b[DOWN])), first.maximum(second))

    def _affine(self, v: Values, scale: Any, shift: Array, shape: tuple[int, ...]) -> Values:
        if np.any(scale != 1):
            v = self._scaled(v, enclosed(scale, shape, self.bits))
        if not np.any(shift):
            return v
        term = self._given(enclosed(shift, shape, self.bits))
        return Values(v.bounds + term.bounds, v.roundings + 2, np.maximum(v.growth, term.growth) + 1)

    def _scaled(self, v: Values, factor: Integers, rounds: Mask = True) -> Values:
        """Times a constant in [-factor[1], factor[0]]. It may be a divisor's reciprocal: one rounding more."""
        ends, size = self._spanned(factor, v.bounds[:2]), factor.max(0)
        bounds = Integers.join([ends, self._times(v.bounds[2:], size)])
        return Values(bounds, v.roundings + 3 * rounds, v.growth + self._magnitude(size) * rounds)

    def _folded(self, v: Values, roundings: int, factors: tuple[Array, ...]) -> Values:
        growth = sum(self._magnitude(enclosed(factor, bits=self.bits).max(0)).max() for factor in factors)
        return Values(v.bounds, v.roundings + roundings, v.growth + growth)

    def _narrowed(self, v: Values, weights: Weights, ball: Ball, rounding: Integers) -> Values:
        """For a product with the inputs themselves, by the Cauchy-Schwarz inequality."""
        central = weights.bounds(Integers.join([ball.ends, _rows(ball.ends.max(0) + rounding)]))
        rows, spread = [UP, DOWN, SIZE], self._times(weights.row_norms.ceil(BITS - self.bits).measure(), ball.radius)
        return v._replace(bounds=v.bounds.replaced(rows, v.bounds[rows].minimum(central + spread)))


def enclosed(numbers: Any, shape: tuple[int, ...] | None = None, bits: int = BITS) -> Integers:
    """Two rows, of upper bounds on the Fractions and on their negatives, after broadcasting them to the shape."""
    ends = Integers.of([[ceil(n, bits) for n in np.ravel(numbers)], [-floor(n, bits) for n in np.ravel(numbers)]])
    return ends if shape is None else ends[:, _places(np.shape(numbers), shape)]


def _places(small: tuple[int, ...], shape: tuple[int, ...]) -> Index:
    return np.broadcast_to(np.arange(math.prod(small)).reshape(small), shape).ravel()


def _rows(*rows: Integers) -> Integers:
    return Integers.join([row[None] for row in rows])


@cache
def _relative(count: int, digits: int) -> int:
    """N u / (1 - (N - 1) u), which bounds (1 + u)^N - 1, in multiples of u^2."""
    return ceil(Fraction(count, (1 << digits) - count + 1), 2 * digits)


def _as_product(step: steps.Add) -> steps.Linear:
    pairs, places = step.sources.reshape(2, -1).T, np.arange(step.sources.size)
    pattern = Sparse((len(pairs), pairs.size), places // 2, places)
    return steps.Linear(pairs.ravel(), pattern, np.tile([1.0, step.sign], len(pairs)))


def _linear(v: Values, weights: Weights, padding: bool) -> Values:
    # A shift that comes first may be folded into the bias, and so pass through two sums. Two sums that are added
    # may share an accumulator.
    terms, most = weights.terms, weights.maxima(v.roundings)
    roundings = terms + 1 + np.where(most > 0, most + terms, 0) - np.where(terms == 2, weights.maxima(-v.roundings), 0)
    growth = weights.growth + np.searchsorted(1 << np.arange(62), terms)
    if padding and weights.padded is not None:
        growth = np.maximum(growth, weights.padded)
    return Values(weights.bounds(v.bounds), roundings, v.growth.max() + growth)
