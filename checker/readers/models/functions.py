"""The functions that models use, written with affine maps, ReLU and the kernel's smooth activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel.exact.integers import Array
from checker.kernel.model.activations import IDENTITY, RELU, Activation, Smooth
from checker.readers.models import limits
from checker.readers.models.graph import ONE, VARIABLE, Graph, broadcast, exact, is_variable, units_of
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Extreme, Folded, Leaky

SOFTPLUS, SIGMOID = Smooth("softplus"), Smooth("sigmoid")
NAMED: dict[str, Activation] = {
    **{name: Smooth(name) for name in ("tanh", "sigmoid", "softplus", "gelu", "silu")},
    **dict.fromkeys(("linear", "identity", "purelin"), IDENTITY),
    "elu": Smooth("elu", (ONE,)),
    "swish": Smooth("silu"),
    "relu": RELU,
    "poslin": RELU,
    "tansig": Smooth("tanh"),
    "logsig": SIGMOID,
    "logistic": SIGMOID,
}


def named(graph: Graph, x: Array, name: str) -> Array:
    """The activation of this name, over the last axis."""
    if name in ("softmax", "log_softmax"):
        return softmax(graph, x, name == "log_softmax")
    if name not in NAMED:
        raise InputError(f"the activation {name[:40]!r} is not supported; these are: {', '.join(NAMED)}, softmax")
    return x if NAMED[name] == IDENTITY else graph.activate(x, NAMED[name])


def matmul(graph: Graph, a: Array, b: Array) -> Array:
    """NumPy's a @ b. One factor must be constant."""
    require(not (is_variable(a) and is_variable(b)), "both factors depend on the model's input")
    require(a.ndim and b.ndim, "a factor is a scalar")
    if b.ndim == 1:
        return matmul(graph, a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(graph, a[None], b)[..., 0, :]
    require(a.shape[-1] == b.shape[-2], f"matrices of the shapes {a.shape} and {b.shape} cannot be multiplied")
    if _fitness(a) > _fitness(b):
        return matmul(graph, b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
    batch, (count, inner), width = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:], b.shape[-1]
    at_most(math.prod(batch) * count * max(inner, 1) * max(width, 1), limits.ENTRIES, "weights")
    if a.dtype == b.dtype == object:  # computed constants may be too long to serve as weights
        at_most(math.prod(batch) * count * inner * width, limits.UNITS // 8, "products of computed constants")
        return exact(a @ b)
    weights = np.broadcast_to(b.swapaxes(-1, -2)[..., None, :, :], (*batch, count, width, inner)).reshape(-1, inner)
    rows, k = np.nonzero(weights)
    x = np.broadcast_to(graph.variable(a), (*batch, count, inner))
    return graph.linear(x, len(weights), rows, rows // width * inner + k, weights[rows, k]).reshape(
        *batch, count, width
    )


def _fitness(factor: Array) -> tuple[bool, bool, int]:
    """Which factor of a product serves as the weights."""
    return not is_variable(factor), factor.dtype != object, factor.size


def total(graph: Graph, x: Array) -> Array:
    """The sum over the last axis."""
    places = np.arange(x.size)
    return graph.linear(x, math.prod(x.shape[:-1]), places // x.shape[-1], places, np.ones(x.size)).reshape(
        x.shape[:-1]
    )


def add(graph: Graph, a: Array, b: Array, sign: int = 1) -> Array:
    """a + sign * b."""
    if not is_variable(b):
        return graph.affine(a, shift=exact(b) * sign)
    if not is_variable(a):
        return graph.affine(b, sign, a)
    pairs = np.stack(broadcast(a, b), -1)
    places, size = np.arange(pairs.size), pairs.size // 2
    return graph.linear(pairs, size, places // 2, places, np.tile([1.0, sign], size)).reshape(pairs.shape[:-1])


def leaky(graph: Graph, x: Array, slope: Any) -> Array:
    """slope * x + (1 - slope) * relu(x), which holds for any slope."""
    with graph.trace.lowering():
        result = add(graph, graph.affine(x, slope), graph.affine(graph.activate(x, RELU), 1 - exact(slope)))
    source, slopes = broadcast(graph.variable(x), exact(slope))
    graph.trace.add(Leaky(units_of(result), units_of(source), slopes.ravel()))
    return result


def maximum(graph: Graph, a: Array, b: Array, sign: int = 1) -> Array:
    """b + relu(a - b), or for the sign -1 the minimum, b - relu(b - a)."""
    if not is_variable(a):  # a constant needs no unit to carry it
        a, b = b, a
    with graph.trace.lowering():
        gap = add(graph, a, b, -1) if sign > 0 else add(graph, b, a, -1)
        result = add(graph, b, graph.activate(gap, RELU), sign)
    first, second = map(units_of, broadcast(graph.variable(a), graph.variable(b)))
    graph.trace.add(Extreme(units_of(result), first, second, sign))
    return result


def clip(graph: Graph, x: Array, low: Array | None, high: Array | None) -> Array:
    """min(max(x, low), high): two ReLUs in sequence, so that the slope is seen to lie in [0, 1]."""
    x = x if low is None else maximum(graph, x, low)
    return x if high is None else maximum(graph, x, high, -1)


def tournament(x: Array, combine: Callable[[Array, Array], Array]) -> Array:
    """Combine the entries along the last axis in pairs, in as few rounds as can be."""
    while (size := x.shape[-1]) > 1:
        x = np.concatenate([combine(x[..., 0 : size - 1 : 2], x[..., 1::2]), x[..., size - size % 2 :]], -1)
    return x[..., 0]


def softmax(graph: Graph, x: Array, logarithm: bool = False) -> Array:
    """Over the last axis: sigmoid(x_i - log sum exp of the others), whose logarithm is -softplus(-that gap)."""

    def join(a: Array, b: Array) -> Array:
        return add(graph, b, graph.activate(add(graph, a, b, -1), SOFTPLUS))

    def sums(z: Array) -> tuple[Array, Array | None]:
        """The log sum exp of all entries, and for each entry that of the others."""
        if z.shape[-1] == 1:
            return z, None
        (left, in_left), (right, in_right) = (sums(half) for half in np.array_split(z, 2, -1))
        halves = (in_left, right), (in_right, left)
        return join(left, right), np.concatenate([far if near is None else join(near, far) for near, far in halves], -1)

    require(0 < x.shape[-1] <= 4096, "a softmax must have between 1 and 4,096 classes")
    others = sums(graph.variable(x))[1]
    if others is None:
        return graph.affine(x, 0, int(not logarithm))
    if logarithm:
        return graph.affine(graph.activate(add(graph, others, x, -1), SOFTPLUS), -1)
    return graph.activate(add(graph, x, others, -1), SIGMOID)


def normalize(graph: Graph, x: Array, gain: Array, shift: Array, mean: Array, variance: Array, epsilon: float) -> Array:
    """gain * (x - mean) / sqrt(variance + epsilon) + shift, with the channels on the last axis."""
    require(all(p.shape == x.shape[-1:] for p in (gain, shift, mean, variance)), "it needs one parameter per channel")
    x, result = graph.affine(x, gain, -exact(gain) * exact(mean)), np.empty(x.shape, VARIABLE)
    for channel, square in enumerate(exact(variance) + exact(epsilon)):
        require(square > 0, "a variance is not positive")
        z, root = x[..., channel], Fraction(math.isqrt(square.numerator), math.isqrt(square.denominator))
        rational = root * root == square
        result[..., channel] = (
            graph.affine(z, 1 / root) if rational else graph.activate(z, Smooth("over_sqrt", (square,)))
        )
    result, squares = graph.affine(result, shift=shift), exact(variance) + exact(epsilon)
    if min(epsilon, variance.min()) < 0:
        graph.trace.omit("a normalisation has a negative variance or epsilon")
    graph.trace.add(Folded(units_of(result), 16, (exact(gain), exact(mean), squares, 1 / squares)))
    return result
