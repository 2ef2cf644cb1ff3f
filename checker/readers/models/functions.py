"""The functions that models use, as steps of a trace."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import IDENTITY, RELU, Activation, Array, Real, Smooth, Surd, over_sqrt
from checker.kernel.model.patterns import Axis, Convolution, Dense, Sparse
from checker.readers.models import limits
from checker.readers.models.arrays import ONE, VARIABLE, broadcast, exact, has_roots, inverse, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Add, Clamp, Extreme, Leaky, Multiply, Normalize, Trace

SOFTPLUS, SIGMOID = Smooth("softplus"), Smooth("sigmoid")
MASKED = np.array(-1, np.int32).view(VARIABLE)  # minus infinity, which only a softmax reads
POWERS = {2 * ONE: Smooth("square"), -ONE: Smooth("reciprocal"), ONE / 2: Smooth("sqrt"), -ONE / 2: Smooth("rsqrt")}
NAMED: dict[str, Activation] = {
    **{name: Smooth(name) for name in ("tanh", "sigmoid", "softplus", "gelu", "silu", "mish", "softsign", "hardswish")},
    **dict.fromkeys(("linear", "identity", "purelin"), IDENTITY),
    "elu": Smooth("elu", (ONE,)),
    "swish": Smooth("silu"),
    "relu": RELU,
    "poslin": RELU,
    "tansig": Smooth("tanh"),
    "logsig": SIGMOID,
    "logistic": SIGMOID,
}


def named(trace: Trace, x: Array, name: str) -> Array:
    """The activation of this name, over the last axis."""
    if name in ("softmax", "log_softmax"):
        return softmax(trace, x, name == "log_softmax")
    if name not in NAMED:
        raise InputError(f"the activation {name[:40]!r} is not supported; these are: {', '.join(NAMED)}, softmax")
    return x if NAMED[name] == IDENTITY else trace.activate(x, NAMED[name])


def matmul(trace: Trace, a: Array, b: Array) -> Array:
    """NumPy's a @ b."""
    require(a.ndim and b.ndim, "a factor is a scalar")
    if b.ndim == 1:
        return matmul(trace, a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(trace, a[None], b)[..., 0, :]
    require(a.shape[-1] == b.shape[-2], f"matrices of the shapes {a.shape} and {b.shape} cannot be multiplied")
    if is_variable(a) and is_variable(b):
        return total(trace, multiply(trace, a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :]))
    if _fitness(a) > _fitness(b):
        return matmul(trace, b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
    batch, (count, inner), width = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:], b.shape[-1]
    rows = math.prod(batch) * count
    at_most(rows * max(inner, width, 1), limits.ENTRIES, "values in one computed tensor")
    if a.dtype == b.dtype == object:  # computed constants may be too long to serve as weights
        at_most(rows * inner * width, limits.FRACTIONS // 8, "products of computed constants")
        return exact(a @ b, roots=True)
    x, weights = np.broadcast_to(trace.variable(a), (*batch, count, inner)), b.swapaxes(-1, -2)
    if rows == 1 or not rows * inner * width:
        return trace.linear(x, Dense(rows * width, inner), weights.reshape(-1, inner) if inner else b).reshape(
            *batch, count, width
        )
    groups = 1 if b.size == inner * width else rows  # the rows share one matrix, or else each gets a copy of its own
    at_most(groups * inner * width, limits.ENTRIES, "weights")
    weights = weights if groups == 1 else np.broadcast_to(weights[..., None, :, :], (*batch, count, width, inner))
    pattern = Convolution((Axis(1, 1, 1),), groups * inner, groups * width, groups, rows // groups)
    return trace.linear(x, pattern, weights.reshape(-1, inner, 1)).reshape(*batch, count, width)


def _fitness(factor: Array) -> tuple[bool, bool, int]:
    """Which factor of a product serves as the weights."""
    return not is_variable(factor), factor.dtype != object, factor.size


def total(trace: Trace, x: Array) -> Array:
    """The sum over the last axis."""
    places = np.arange(x.size)
    pattern = Sparse((math.prod(x.shape[:-1]), x.size), places // max(x.shape[-1], 1), places)
    return trace.linear(x, pattern, np.ones(x.size)).reshape(x.shape[:-1])


def add(trace: Trace, a: Array, b: Array, sign: int = 1) -> Array:
    """a + sign * b."""
    if not is_variable(b):
        return trace.affine(a, shift=exact(b, roots=True) * sign)
    if not is_variable(a):
        return trace.affine(b, sign, a)
    pairs = np.stack(broadcast(trace.numbers(a), trace.numbers(b)))
    return trace.record(Add(pairs, sign), pairs.shape[1:])


def masked(trace: Trace, x: Array, mask: Array) -> Array:
    """x + mask, where the mask may hold minus infinity."""
    if mask.dtype.kind != "f" or not (hidden := np.isneginf(mask)).any():
        return add(trace, x, mask)
    return np.where(hidden, MASKED, add(trace, x, np.where(hidden, 0, mask)))


def multiply(trace: Trace, a: Array, b: Array) -> Array:
    """a * b, with broadcasting."""
    if not is_variable(a) and not is_variable(b):
        a, b = broadcast(exact(a, roots=True), exact(b, roots=True), limit=limits.FRACTIONS)
        return exact(a * b, roots=True)
    if not is_variable(a) or not is_variable(b):
        return trace.affine(a, b) if is_variable(a) else trace.affine(b, a)
    pairs = np.stack(broadcast(trace.numbers(a), trace.numbers(b)))
    at_most(pairs.size, limits.FACTORS, "computed factors in one product")
    return trace.record(Multiply(pairs), pairs.shape[1:])


def divide(trace: Trace, a: Array, b: Array) -> Array:
    if is_variable(b):
        trace.omit("a quotient of computed values is read as a product, which rounds differently")
    return multiply(trace, a, power(trace, b, -ONE))


def power(trace: Trace, x: Array, exponent: Fraction) -> Array:
    """Of constants it is a constant, if Fractions or Surds can hold it. 1 / sqrt(v) is one function of v."""
    if exponent in (0, 1):
        return x if exponent else np.broadcast_to(exact(1), x.shape)
    if not is_variable(x):
        x = exact(x, roots=True)
        if exponent == -1 and all(len(n.terms) == 1 for n in x.flat if isinstance(n, Surd)):
            return exact(np.frompyfunc(inverse, 1, 1)(x), roots=True)
        if exponent.denominator <= 2 and not has_roots(x):
            return exact(np.frompyfunc(_rational_power, 2, 1)(x, exact(exponent)), roots=True)
    elif exponent == -1 and (square := trace.arguments(x, POWERS[ONE / 2])) is not None:
        trace.omit("the reciprocal of a square root is read as one function, which rounds differently")
        x, exponent = square, -ONE / 2
    return trace.activate(x, POWERS.get(exponent) or Smooth("power", (exponent,)))


def _rational_power(base: Fraction, exponent: Fraction) -> Real:
    """For a whole exponent, or half of one."""
    require(base or exponent > 0, "it divides by zero")
    require(base >= 0 or exponent.denominator == 1, "it takes the root of a negative constant")
    bits = (abs(base.numerator) | base.denominator).bit_length() - 1
    at_most(bits * abs(math.ceil(exponent)), limits.BITS, "bits in a number")
    return base ** math.ceil(exponent) * (over_sqrt(base) if base and exponent.denominator == 2 else ONE)


def mean(trace: Trace, x: Array) -> Array:
    """Over the last axis."""
    return trace.affine(total(trace, x), 1 / exact(x.shape[-1]))


def layer_norm(trace: Trace, x: Array, epsilon: Any, centred: bool = True) -> Array:
    """c / sqrt(mean(c²) + epsilon) over the last axis, where c is x less its mean, or x itself if not `centred`."""
    trace.omit("runtimes compute a layer normalisation in different ways")
    x = add(trace, x, mean(trace, x)[..., None], -1) if centred else trace.variable(x)
    variance = trace.affine(mean(trace, power(trace, x, 2 * ONE)), shift=epsilon)
    return multiply(trace, x, power(trace, variance, -ONE / 2)[..., None])


def selu(trace: Trace, x: Array, alpha: Any, gamma: Any) -> Array:
    trace.omit("runtimes compute SELU in different ways")
    return trace.affine(trace.activate(x, Smooth("elu", (exact(alpha).item(),))), gamma)


def hard_sigmoid(trace: Trace, x: Array, alpha: Any, beta: Any) -> Array:
    return clip(trace, trace.affine(x, alpha, beta), exact(0), exact(1))


def leaky(trace: Trace, x: Array, slope: Any) -> Array:
    """x where it is positive, and slope * x elsewhere. The slopes must broadcast to the shape of x."""
    np.broadcast_to(slope, x.shape)
    return trace.record(Leaky(trace.numbers(x), exact(slope)), x.shape)


def maximum(trace: Trace, a: Array, b: Array, sign: int = 1) -> Array:
    """For the sign -1, the minimum."""
    a, b = (a, b) if is_variable(a) else (b, a)
    if not is_variable(b) and not has_roots(b):
        sources = broadcast(trace.numbers(a), b)[0]
        return trace.record(Clamp(sources, exact(b), sign), sources.shape)
    pairs = np.stack(broadcast(trace.numbers(a), trace.numbers(b)))
    return trace.record(Extreme(pairs, sign), pairs.shape[1:])


def clip(trace: Trace, x: Array, low: Array | None, high: Array | None) -> Array:
    """min(max(x, low), high): two ReLUs in sequence, so that the slope is seen to lie in [0, 1]."""
    x = x if low is None else maximum(trace, x, low)
    return x if high is None else maximum(trace, x, high, -1)


def tournament(x: Array, combine: Callable[[Array, Array], Array]) -> Array:
    """Combine the entries along the last axis in pairs, in as few rounds as can be."""
    while (size := x.shape[-1]) > 1:
        x = np.concatenate([combine(x[..., 0 : size - 1 : 2], x[..., 1::2]), x[..., size - size % 2 :]], -1)
    return x[..., 0]


def ranked(trace: Trace, x: Array, count: int, sign: int = 1) -> Array:
    """The `count` largest entries along the last axis, the largest first, or for the sign -1 the smallest.

    Several are found by Batcher's merge exchange, a sorting network. Each round compares disjoint pairs.
    """
    size = x.shape[-1]
    require(0 < count <= size, f"it asks for {count} of {size} values")
    if count == 1:
        return tournament(trace.variable(x), partial(maximum, trace, sign=sign))[..., None]
    at_most(size, limits.SORTED, "values in a group that it sorts")
    x, places, powers = trace.variable(x).copy(), np.arange(size), [1 << k for k in range((size - 1).bit_length())]
    for p in reversed(powers):
        for distance, bit in [(p, 0), *((q - p, p) for q in reversed(powers) if q > p)]:
            first = places[(places & p == bit) & (places + distance < size)]
            a, b = x[..., first], x[..., first + distance]
            x[..., first], x[..., first + distance] = maximum(trace, a, b, sign), maximum(trace, a, b, -sign)
    return x[..., :count]


def log_add_exp(trace: Trace, a: Array, b: Array) -> Array:
    return add(trace, b, trace.activate(add(trace, a, b, -1), SOFTPLUS))


def softmax(trace: Trace, x: Array, logarithm: bool = False) -> Array:
    """Over the last axis: sigmoid(x_i - log sum exp of the others), whose logarithm is -softplus(-that gap)."""

    join = partial(log_add_exp, trace)

    def sums(z: Array) -> tuple[Array, Array | None]:
        """The log sum exp of all entries, and for each entry that of the others."""
        if z.shape[-1] == 1:
            return z, None
        (left, in_left), (right, in_right) = (sums(half) for half in np.array_split(z, 2, -1))
        halves = (in_left, right), (in_right, left)
        return join(left, right), np.concatenate([far if near is None else join(near, far) for near, far in halves], -1)

    require(0 < x.shape[-1] <= 4096, "a softmax must have between 1 and 4,096 classes")
    if is_variable(x) and not (shown := x != MASKED).all():
        require(shown.any(-1).all() and not logarithm, "its mask hides a whole row, or makes a logarithm infinite")
        result, counts = np.full(x.shape, trace.variable(exact(0))), shown.sum(-1, keepdims=True)
        for count in np.unique(counts):
            chosen = shown & (counts == count)
            result[chosen] = softmax(trace, x[chosen].reshape(-1, count)).ravel()
        return result
    trace.omit("runtimes compute a softmax in different ways (--logits drops a trailing one)")
    others = sums(trace.variable(x))[1]
    if others is None:
        return trace.affine(x, 0, int(not logarithm))
    if logarithm:
        return trace.affine(trace.activate(add(trace, others, x, -1), SOFTPLUS), -1)
    return trace.activate(add(trace, x, others, -1), SIGMOID)


def normalize(trace: Trace, x: Array, gain: Array, shift: Array, mean: Array, variance: Array, epsilon: float) -> Array:
    """gain * (x - mean) / sqrt(variance + epsilon) + shift, with the channels on the last axis."""
    require(all(p.shape == x.shape[-1:] for p in (gain, shift, mean, variance)), "it needs one parameter per channel")
    square = exact(variance) + exact(epsilon)
    require((square > 0).all(), "a variance is not positive")
    if min(epsilon, variance.min()) < 0:
        trace.omit("a normalisation has a negative variance or epsilon")
    return trace.record(Normalize(trace.numbers(x), exact(gain), exact(mean), square, exact(shift)), x.shape)
