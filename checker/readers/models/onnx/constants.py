"""Operators that are read on constants alone, since they jump, and those that make masks and indices."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.arrays import broadcast, exact, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, integers, operator
from checker.readers.models.onnx.obstacles import Unsupported

COMPARISONS = {
    "Equal": python.eq,
    "Less": python.lt,
    "LessOrEqual": python.le,
    "Greater": python.gt,
    "GreaterOrEqual": python.ge,
}
ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "Floor": math.floor,
    "Ceil": math.ceil,
    "Round": round,
    "Sign": lambda x: (x > 0) - (x < 0),
}
LOGIC: dict[str, Any] = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not}
JUMPS = "on values that depend on the input the function jumps, so it has no Lipschitz constant"


def decided(node: Node, function: Callable[..., Any], *operands: Array) -> Array:
    """A function that jumps, of constants. Rounding them to their type must not change the result."""
    if any(map(is_variable, operands)):
        hint = " (PyTorch's Softplus exports this for its threshold; its export with dynamo=False does not)"
        raise Unsupported(JUMPS + hint * (node.operator == "Greater"))
    real = broadcast(*(exact(x) if x.dtype == object else x for x in operands), limit=limits.FRACTIONS)
    apply = np.frompyfunc(function, len(operands), 1)
    result = np.asarray(apply(*real), object)
    rounded = (x.astype(kind) for x, kind in zip(real, node.types, strict=False))
    require((result == apply(*rounded)).all(), "its result depends on how a runtime rounds a computed constant")
    return result


@operator(*COMPARISONS, since=7)
def compare(node: Node) -> Array:
    return decided(node, COMPARISONS[node.operator], *node.inputs(2)).astype(bool)


@operator(*ROUNDINGS)
def rounding(node: Node) -> Array:
    return exact(decided(node, ROUNDINGS[node.operator], *node.inputs(1)))


@operator(*LOGIC, since=7)
def logic(node: Node) -> Array:
    operands = node.inputs(LOGIC[node.operator].nin)
    require(all(x.dtype == bool for x in operands), "its operands must be constant Booleans")
    return LOGIC[node.operator](*broadcast(*operands))


@operator("IsNaN", since=9)
def is_nan(node: Node) -> Array:
    """No real number is one. PyTorch's attention asks."""
    (x,) = node.inputs(1)
    return np.isnan(x) if x.dtype.kind == "f" else np.zeros(x.shape, bool)


@operator("Size")
def size_of(node: Node) -> Array:
    return np.array(node.inputs(1)[0].size, np.int64)


@operator("Range", since=11)
def progression(node: Node) -> Array:
    start, limit, delta = (exact(x).item() for x in node.inputs(3))
    node.get("stash_type", "i", None, since=27)
    require(delta, "its step is 0")
    count = math.ceil((limit - start) / delta)
    at_most(count, limits.FRACTIONS, "values in one computed constant")
    rounded = np.array([start, limit, delta], node.dtype)
    agreed = node.dtype.kind != "f" or np.ceil((rounded[1] - rounded[0]) / rounded[2]) == count
    require(agreed, "its length depends on how a runtime rounds")
    return exact(np.arange(max(count, 0))) * delta + start


@operator("Trilu", since=14)
def triangle(node: Node) -> Array:
    (x, k), upper = node.inputs(1, 1), node.flag("upper", 1)
    (diagonal,) = integers(k) or [0]
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    zero = node.trace.variable(exact(0)) if is_variable(x) else np.zeros((), x.dtype)
    return np.where(offsets >= diagonal if upper else offsets <= diagonal, x, zero)
