"""Affine operators and activations. On constants they compute exactly."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.kernel import RELU, Array, Smooth
from checker.readers.models import functions, limits
from checker.readers.models.arrays import ONE, VARIABLE, ZERO, broadcast, exact, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, integers, operator
from checker.readers.models.trace import Folded, Trace


def _float32(number: float) -> float:
    """A default, as the specification stores it."""
    return float(np.float32(number))


@operator("Add", "Sub", "Mul", "Div", "Pow")
def elementwise(node: Node) -> Array:
    a, b = node.inputs(2)
    if node.opset < 7:  # b is stretched to a's shape, and may be aligned at any axis
        stretch, axis = node.flag("broadcast"), node.get("axis", "i", a.ndim - b.ndim)
        require(0 <= axis <= a.ndim - b.ndim and (stretch or a.shape == b.shape), "its operands' shapes do not match")
        b = np.broadcast_to(b.reshape(b.shape + (1,) * (a.ndim - b.ndim - axis)), a.shape)
    if node.operator in ("Mul", "Div"):
        return (functions.multiply if node.operator == "Mul" else functions.divide)(node.trace, a, b)
    if node.operator == "Pow":
        return _power(node.trace, a, exact(b))
    sign = 1 if node.operator == "Add" else -1
    if sign > 0 and is_variable(a) != is_variable(b):
        return functions.masked(node.trace, *((a, b) if is_variable(a) else (b, a)))
    if is_variable(a) or is_variable(b):
        return functions.add(node.trace, a, b, sign)
    a, b = broadcast(exact(a, roots=True), exact(b, roots=True), limit=limits.FRACTIONS)
    return exact(a + b * sign, roots=True)


def _power(trace: Trace, x: Array, exponents: Array) -> Array:
    kinds = dict.fromkeys(exponents.flat)
    at_most(len(kinds), limits.EXPONENTS, "different exponents in one power")
    x, exponents = broadcast(x, exponents)
    if len(kinds) == 1:
        return functions.power(trace, x, *kinds)
    result = np.empty(x.shape, VARIABLE)
    for exponent in kinds:
        result[exponents == exponent] = trace.variable(functions.power(trace, x[exponents == exponent], exponent))
    return result


@operator("Sqrt", "Reciprocal")
def root(node: Node) -> Array:
    return functions.power(node.trace, node.inputs(1)[0], ONE / 2 if node.operator == "Sqrt" else -ONE)


@operator("Mod", since=10)
def remainder(node: Node) -> Array:
    """PyTorch computes axes with it."""
    (a, b), truncated = node.inputs(2), node.flag("fmod")
    require(a.dtype.kind == b.dtype.kind == "i" and b.all(), "it needs constant integers, and no divisor 0")
    return (np.fmod if truncated else np.mod)(*broadcast(a, b))


@operator("Neg")
def negate(node: Node) -> Array:
    return node.trace.affine(node.inputs(1)[0], -1)


@operator("MatMul")
def matmul(node: Node) -> Array:
    return functions.matmul(node.trace, *node.inputs(2))


@operator("Gemm")
def gemm(node: Node) -> Array:
    a, b, c = node.inputs(2, 1)
    flip_a, flip_b = node.flag("transA"), node.flag("transB")
    node.flag("broadcast", before=7)
    if node.opset < 29 and a.ndim > 2 and a.size == a.shape[-1] and not flip_a:  # as MATLAB writes a row
        a = a.reshape(1, -1)
    require(b.ndim == 2 and (a.ndim == 2 or node.opset >= 29), "its factors must be matrices")
    product = functions.matmul(node.trace, a.mT if flip_a and a.ndim > 1 else a, b.T if flip_b else b)
    product, beta = node.trace.affine(product, node.get("alpha", "f", 1.0)), node.get("beta", "f", 1.0)
    if c is None:
        return product
    term = functions.multiply(node.trace, c, exact(beta))
    np.broadcast_to(term, product.shape)  # the product must not be stretched
    result = functions.add(node.trace, product, term)
    if beta == 1 or is_variable(c):
        return result
    return node.trace.record(Folded(node.trace.numbers(result), 2, (exact(c, roots=True), exact(beta))), result.shape)


def _norm(trace: Trace, x: Array, order: int) -> Array:
    """The 1-norm or the 2-norm, over the last axis."""
    if order == 1:
        return functions.total(trace, functions.leaky(trace, x, -1))
    return functions.power(trace, _sum_of_squares(trace, x), ONE / 2)


def _sum_of_squares(trace: Trace, x: Array) -> Array:
    squares = functions.power(trace, x, 2 * ONE)
    return functions.total(trace, squares) if is_variable(x) else np.asarray(squares.sum(-1) + ZERO)


# Each reduces the last axis. A runtime computes the first four as they are written here.
_REDUCTIONS: dict[str, Callable[[Trace, Array], Array]] = {
    "ReduceSum": functions.total,
    "ReduceMean": functions.mean,
    "ReduceMax": lambda trace, x: functions.ranked(trace, x, 1)[..., 0],
    "ReduceMin": lambda trace, x: functions.ranked(trace, x, 1, -1)[..., 0],
    "ReduceL1": partial(_norm, order=1),
    "ReduceL2": partial(_norm, order=2),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceLogSum": lambda trace, x: trace.activate(functions.total(trace, x), Smooth("log")),
    "ReduceLogSumExp": lambda trace, x: functions.tournament(trace.variable(x), partial(functions.log_add_exp, trace)),
    "ReduceProd": lambda trace, x: functions.tournament(
        x if is_variable(x) else exact(x, roots=True), partial(functions.multiply, trace)
    ),
}


@operator(*_REDUCTIONS)
def reduce(node: Node) -> Array:
    since = 13 if node.operator == "ReduceSum" else 18
    (x, listed), keep = node.with_list("axes", since), node.flag("keepdims", 1)
    composed = node.operator not in list(_REDUCTIONS)[:4]
    if node.flag("noop_with_empty_axes", since=since) and not listed:
        require(not composed, "runtimes disagree on noop_with_empty_axes")
        return x
    if composed:
        node.trace.omit(f"runtimes compute {node.operator} in different ways")
    axes = normalize_axis_tuple(listed or range(x.ndim), x.ndim)
    count = math.prod(x.shape[axis] for axis in axes)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    groups = moved.reshape(*moved.shape[: x.ndim - len(axes)], count)
    result = _REDUCTIONS[node.operator](node.trace, groups)
    return np.expand_dims(result, axes) if keep else result


@operator("LpNormalization")
def unit_length(node: Node) -> Array:
    (x,), axis, order = node.inputs(1), node.get("axis", "i", -1), node.get("p", "i", 2)
    require(order in (1, 2), "p must be 1 or 2")
    return functions.divide(node.trace, x, np.expand_dims(_norm(node.trace, np.moveaxis(x, axis, -1), order), axis))


@operator("Sum", "Mean")
def several(node: Node) -> Array:
    terms = node.all_inputs()
    if len(terms) > 2:
        node.trace.omit("runtimes add several tensors in any order")
    result = functools.reduce(partial(functions.add, node.trace), terms)
    return result if node.operator == "Sum" else node.trace.affine(result, ONE / len(terms))


@operator("ai.onnx.ml:Scaler")
def scaler(node: Node) -> Array:
    (x,), offset, scale = node.inputs(1), node.get("offset", "floats"), node.get("scale", "floats")
    require(x.ndim in (1, 2) and len(offset) == len(scale) in (1, x.shape[-1]), "it needs two numbers per feature")
    node.dtype = np.dtype(np.float32)
    node.trace.precisions.add(node.dtype.name)
    return node.trace.affine(node.trace.affine(x, shift=-exact(offset)), scale)


@operator("BatchNormalization")
def batch_normalization(node: Node) -> Array:
    x, gain, shift, mean, variance = node.inputs(5)
    node.get("momentum", "f", None)
    testing = node.flag("is_test", int(node.opset >= 7), before=7) and not node.flag("training_mode", since=14)
    require(testing and node.outputs == 1, "it is in training mode; export the model in eval mode")
    require(node.flag("spatial", 1, before=9), "spatial=0 is not supported")
    epsilon = node.get("epsilon", "f", _float32(1e-5))
    return np.moveaxis(
        functions.normalize(node.trace, np.moveaxis(x, 1, -1), gain, shift, mean, variance, epsilon), -1, 1
    )


@operator("LayerNormalization", since=17)
@operator("RMSNormalization", since=23)
def layer_normalization(node: Node) -> Array:
    """Y alone. The mean and the inverse deviation stay undefined."""
    centred = node.operator == "LayerNormalization"
    x, gain, shift, *_ = *node.inputs(2, int(centred)), None
    axis = normalize_axis_index(node.get("axis", "i", -1), x.ndim)
    node.get("stash_type", "i", None)
    return _normalized(node, x, x.reshape(*x.shape[:axis], -1), gain, shift, centred)


@operator("GroupNormalization", since=18)
@operator("InstanceNormalization")
def group_normalization(node: Node) -> Array:
    x, gain, shift = node.inputs(3)
    groups = node.get("num_groups", "i") if node.operator == "GroupNormalization" else x.shape[1]
    count = groups if node.opset < 21 else x.shape[1]
    node.get("stash_type", "i", None, since=21)
    require(groups > 0 and x.shape[1] % groups == 0, "its groups do not divide its channels")
    require(gain.shape == shift.shape == (count,), f"it needs {count} scales and as many biases")
    rows = x.reshape(len(x), groups, -1)
    return _normalized(node, x.reshape(len(x), count, -1), rows, gain[:, None], shift[:, None]).reshape(x.shape)


def _normalized(node: Node, x: Array, rows: Array, gain: Array, shift: Any = None, centred: bool = True) -> Array:
    """Each of x's `rows` is normalised on its own."""
    y = functions.layer_norm(node.trace, rows, node.get("epsilon", "f", _float32(1e-5)), centred).reshape(x.shape)
    y = functions.multiply(node.trace, y, gain)
    y = y if shift is None else functions.add(node.trace, y, shift)
    require(y.shape == x.shape, "its scale or its bias is larger than its input")
    return y


@operator("Mish", since=18)
@operator("HardSwish", since=14)
@operator("Erf", since=9)
@operator("Sin", "Cos", since=7)
@operator("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "Exp", "Log")
def plain(node: Node) -> Array:
    return node.trace.activate(node.inputs(1)[0], RELU if node.operator == "Relu" else Smooth(node.operator.lower()))


@operator("Selu")
def selu(node: Node) -> Array:
    alpha, gamma = node.get("alpha", "f", _float32(1.6732632423)), node.get("gamma", "f", _float32(1.0507009873))
    return functions.selu(node.trace, node.inputs(1)[0], alpha, gamma)


@operator("Celu", since=12)
def celu(node: Node) -> Array:
    alpha = exact(node.get("alpha", "f", 1.0))
    require(alpha > 0, "alpha must be positive")
    return functions.selu(node.trace, node.trace.affine(node.inputs(1)[0], 1 / alpha), 1, alpha)


@operator("HardSigmoid")
def hard_sigmoid(node: Node) -> Array:
    alpha, beta = node.get("alpha", "f", _float32(0.2)), node.get("beta", "f", 0.5)
    return functions.hard_sigmoid(node.trace, node.inputs(1)[0], alpha, beta)


@operator("Elu")
def elu(node: Node) -> Array:
    return node.trace.activate(node.inputs(1)[0], Smooth("elu", (exact(node.get("alpha", "f", 1.0)).item(),)))


@operator("Gelu", since=20)
def gelu(node: Node) -> Array:
    form = node.get("approximate", "s", "none")
    require(form in ("none", "tanh"), f"approximate={form!r} is not supported")
    return node.trace.activate(node.inputs(1)[0], Smooth("gelu" if form == "none" else "gelu_tanh"))


@operator("Swish", since=24)
def swish(node: Node) -> Array:
    rate = exact(node.get("alpha", "f", 1.0)).item()
    require(rate > 0, "alpha must be positive")
    return node.trace.activate(node.inputs(1)[0], Smooth("silu", () if rate == 1 else (rate, 0 * rate)))


@operator("LeakyRelu", "Abs")
def leaky(node: Node) -> Array:
    slope = -1 if node.operator == "Abs" else node.get("alpha", "f", _float32(0.01))
    return functions.leaky(node.trace, node.inputs(1)[0], slope)


@operator("PRelu")
def prelu(node: Node) -> Array:
    x, slope = node.inputs(2)
    require(node.opset >= 7 or slope.size == 1 or slope.shape == x.shape, "opset 6 does not say how slopes are shared")
    return functions.leaky(node.trace, x, slope)


@operator("Clip")
def clip(node: Node) -> Array:
    x, *ends = node.inputs(1, 2 * (node.opset >= 11))
    ends = ends or [node.get(name, "f", None) for name in ("min", "max")]
    low, high = (None if end is None else np.asarray(end).reshape(()) for end in ends)
    return functions.clip(node.trace, x, _real_end(low, -1, node.dtype), _real_end(high, 1, node.dtype))


def _real_end(end: Any, sign: int, dtype: Any) -> Any:
    """An end is absent if it is infinite, or the type's largest number, which is the specification's default."""
    absent = end is None or (end.dtype.kind == dtype.kind == "f" and sign * end >= np.finfo(dtype).max)
    return None if absent else end


@operator("Min", "Max")
def extreme(node: Node) -> Array:
    combine = partial(functions.maximum, node.trace, sign=1 if node.operator == "Max" else -1)
    tensors = node.all_inputs()
    while len(tensors) > 1:
        tensors = [*tensors[2:], combine(*tensors[:2])]
    return tensors[0]


@operator("TopK")
def top_k(node: Node) -> Array:
    """The values alone. The indices stay undefined."""
    x, *rest = node.inputs(1 + (node.opset >= 10))
    counts, axis = integers(rest[0]) if rest else [node.get("k", "i")], node.get("axis", "i", -1)
    sign, ordered = 1 if node.flag("largest", 1, since=11) else -1, node.flag("sorted", 1, since=11)
    require(len(counts) == 1, "k must be one number")
    require(ordered or counts == [1], "sorted=0 leaves the order of its values open")
    return np.moveaxis(functions.ranked(node.trace, np.moveaxis(x, axis, -1), counts[0], sign), -1, axis)


@operator("Softmax", "LogSoftmax")
def softmax(node: Node) -> Array:
    (x,), logarithm = node.inputs(1), node.operator == "LogSoftmax"
    axis = normalize_axis_index(node.get("axis", "i", 1 if node.opset < 13 else -1), x.ndim)
    if node.opset < 13:  # over all axes from `axis` on
        return functions.softmax(node.trace, x.reshape(*x.shape[:axis], -1), logarithm).reshape(x.shape)
    return np.moveaxis(functions.softmax(node.trace, np.moveaxis(x, axis, -1), logarithm), -1, axis)
