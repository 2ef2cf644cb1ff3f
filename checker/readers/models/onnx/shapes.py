"""Operators that only make constants or move values: NumPy's operation, on constants and variables alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.arrays import broadcast, exact, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.constants import JUMPS, decided
from checker.readers.models.onnx.node import Node, integers, operator
from checker.readers.models.onnx.obstacles import Unsupported
from checker.readers.models.onnx.tensors import TYPES, type_name


def room(*shape: int) -> None:
    at_most(math.prod(shape), limits.ENTRIES, "values in one tensor")


def alike(node: Node, tensors: Sequence[Array]) -> Sequence[Array]:
    """The tensors in one representation, so that joining them converts nothing."""
    if any(map(is_variable, tensors)):
        return [node.trace.variable(tensor) for tensor in tensors]
    return (
        tensors if len({tensor.dtype for tensor in tensors}) == 1 else [exact(tensor, roots=True) for tensor in tensors]
    )


@operator("Constant")
def constant(node: Node) -> Array:
    node.inputs(0)
    require(len(node.unread) == 1, "it must have exactly one attribute")
    for name, field in ("float", "f"), ("floats", "floats"), ("int", "i"), ("ints", "ints"):
        if (value := node.get(f"value_{name}", field, None, since=12)) is not None:
            return np.array(value, np.float32 if "float" in name else np.int64)
    return node.get("value", "t", np.zeros(0))


@operator("ConstantOfShape", since=9)
def constant_of_shape(node: Node) -> Array:
    shape = integers(*node.inputs(1))
    room(*shape)
    return np.broadcast_to(node.get("value", "t", np.zeros(1, np.float32)).reshape(()), shape)


@operator("Shape")
def shape_of(node: Node) -> Array:
    (x,) = node.inputs(1)
    return np.array(x.shape[node.get("start", "i", 0, since=15) : node.get("end", "i", None, since=15)], np.int64)


@operator("Identity")
def identity(node: Node) -> Array:
    return node.inputs(1)[0]


@operator("Dropout")
def dropout(node: Node) -> Array:
    x, *rest = node.inputs(1, 2 * (node.opset >= 12))
    node.get("ratio", "f", None, before=12), node.get("seed", "i", None, since=12)
    switched_on = rest and rest[1] is not None and exact(rest[1]).any()
    testing = node.flag("is_test", int(node.opset >= 7), before=7)
    require(testing and not switched_on, "it is in training mode; export the model in eval mode")
    return x


@operator("CastLike", since=15)
@operator("Cast")
def cast(node: Node) -> Array:
    node.flag("saturate", 1, since=19), node.get("round_mode", "s", None, since=24)  # these concern float8 alone
    if node.operator == "CastLike":
        (x, _), node.dtype = node.inputs(2), node.types[1]
    else:
        (x,), code = node.inputs(1), node.get("to", "i")
        if code not in TYPES:
            raise InputError(f"a cast to {type_name(code)} is not supported")
        node.dtype = np.dtype(TYPES[code])
    if is_variable(x) and node.dtype.kind != "f":
        raise Unsupported(f"a cast to {node.dtype}: {JUMPS}")
    if x.dtype == object and node.dtype.kind != "f":
        x = decided(node, bool if node.dtype == bool else int, x).astype(np.int64)
    if x.dtype.kind in "VO":
        node.trace.precisions.add(node.dtype.name)
        return x  # the model computes in real numbers
    result = x.astype(node.dtype)
    require(result.dtype.kind in "fb" or (result == np.trunc(x)).all(), "a constant does not fit its new type")
    return result


@operator("Flatten")
def flatten(node: Node) -> Array:
    (x,), axis = node.inputs(1), node.get("axis", "i", 1)
    require(-x.ndim <= axis <= x.ndim, f"it has no axis {axis}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Reshape")
def reshape(node: Node) -> Array:
    (x, shape), literal = node.inputs(2), node.flag("allowzero", since=14)
    sizes = [size if size or literal else x.shape[k] for k, size in enumerate(integers(shape))]
    require(min(sizes, default=0) >= -1, f"{sizes} is not a shape")
    return x.reshape(sizes)


@operator("Expand", since=8)
def expand(node: Node) -> Array:
    x, shape = node.inputs(2)
    return broadcast(x, np.broadcast_to(0, integers(shape)))[0]


@operator("Transpose")
def transpose(node: Node) -> Array:
    return node.inputs(1)[0].transpose(node.get("perm", "ints", None))


@operator("Squeeze")
def squeeze(node: Node) -> Array:
    x, axes = node.with_list("axes", 13)
    require(axes != [], "its list of axes is empty, which runtimes read in different ways")
    return x.squeeze(None if axes is None else tuple(axes))


@operator("Unsqueeze")
def unsqueeze(node: Node) -> Array:
    x, axes = node.with_list("axes", 13)
    require(axes is not None, "its axes are missing")
    return np.expand_dims(x, axes or ())


@operator("Concat")
def concat(node: Node) -> Array:
    room(sum(x.size for x in node.all_inputs()))
    return np.concatenate(alike(node, node.all_inputs()), node.get("axis", "i"))


@operator("Split")
def split(node: Node) -> list[Array]:
    (x, sizes), axis, parts = node.with_list("split", 13), node.get("axis", "i", 0), node.outputs
    length = x.shape[axis]
    if sizes is None:
        uneven = node.opset >= 18
        require(node.get("num_outputs", "i") == parts if uneven else length % parts == 0, "its parts do not fit")
        step = -(-length // parts)
        sizes = [step] * (parts - 1) + [length - step * (parts - 1)]
    require(len(sizes) == parts and min(sizes) >= 0 and sum(sizes) == length, "its parts do not fit")
    return np.split(x, np.cumsum(sizes)[:-1], axis)


@operator("SplitToSequence", since=11)
def split_to_sequence(node: Node) -> list[Array]:
    (x, given), axis, keep = node.inputs(1, 1), node.get("axis", "i", 0), node.flag("keepdims", 1)
    sizes, length = integers(given) or [1], x.shape[axis]
    at_most(length, limits.NODES, "tensors in a sequence")
    listed = given is not None and given.ndim
    require(min(sizes) > 0 and (not listed or sum(sizes) == length), "its parts do not fit")
    parts = np.split(x, np.cumsum(sizes)[:-1] if listed else np.arange(sizes[0], length, sizes[0]), axis)
    return parts if keep or given is not None else [part.squeeze(axis) for part in parts]


@operator("Slice")
def take_slice(node: Node) -> Array:
    if node.opset < 10:
        (x,), steps = node.inputs(1), None
        starts, ends, axes = node.get("starts", "ints"), node.get("ends", "ints"), node.get("axes", "ints", None)
    else:
        x, *lists = node.inputs(3, 2)
        starts, ends, axes, steps = map(integers, lists)
    axes = normalize_axis_tuple(range(len(starts)) if axes is None else axes, x.ndim)
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, [1] * len(starts) if steps is None else steps, strict=True):
        require(
            step > 0 or end < (1 << 31) - 1, "it steps back to the largest integer, which runtimes read differently"
        )
        index[axis] = slice(max(start, -x.shape[axis]), end, step)  # going backward, ONNX clamps the start to 0
    return x[(*index, ...)]


@operator("Gather")
def gather(node: Node) -> Array:
    x, indices = node.inputs(2)
    axis = normalize_axis_index(node.get("axis", "i", 0), x.ndim)
    require(indices.dtype.kind == "i", "its indices must be constant integers")
    room(indices.size, *x.shape[:axis], *x.shape[axis + 1 :])
    return x[(*[slice(None)] * axis, indices, ...)]


@operator("Pad")
def pad(node: Node) -> Array:
    if node.opset < 11:
        (x,), axes = node.inputs(1), None
        pads, value = node.get("pads", "ints"), np.array(node.get("value", "f", 0.0))
    else:
        x, amounts, value, *rest = node.inputs(2, 1 + (node.opset >= 18))
        pads, axes = integers(amounts), integers(rest[0]) if rest else None
    mode: Any = node.get("mode", "s", "constant")
    require(
        mode in ("constant", "edge", "reflect") or (mode == "wrap" and node.opset >= 19), f"it has the mode {mode!r}"
    )
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    require(len(pads) == 2 * len(axes), "it needs two pads per axis")
    require(mode == "constant" or min(pads, default=0) >= 0, "negative pads are supported in constant mode alone")
    fill = np.zeros((), np.float32 if is_variable(x) else x.dtype) if value is None else value.reshape(())
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        length, widths = x.shape[axis], (max(before, 0), max(after, 0))
        require(length + min(before, 0) + min(after, 0) > 0, "its pads remove a whole axis")
        require(mode != "reflect" or max(widths) < length, "it reflects more values than there are")
        room(x.size // length or 1, length + sum(widths))
        places = np.pad(np.arange(1, length + 1)[max(-before, 0) : length + min(after, 0)], widths, mode)
        x, fill = alike(node, [x, fill])
        x = np.concatenate([np.broadcast_to(fill, x.take([0], axis).shape), x], axis).take(places, axis)
    return x
