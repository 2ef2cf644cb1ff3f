"""Convolutions and pooling. Each slides a window over a grid."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Array, Index
from checker.kernel.model import patterns
from checker.readers.models import functions, limits
from checker.readers.models.arrays import exact, finite, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, operator

PADDING, BEYOND = -1, -2  # in place of an index: in the padding, or past it, where only ceil_mode reaches
WIDE = 1 << 25  # positions times places in the kernel. Digests depend on it.
NEGATIVE_PADS = "auto_pad would need negative pads, on which runtimes disagree; give pads"


class Axis(NamedTuple):
    """So many `windows` slide over a `length` that is padded `before` and `after`."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    windows: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


def _axes(node: Node, x: Array, kernel: list[int], dilations_since: int = 0) -> tuple[list[Axis], str]:
    """The attributes that all these operators share. The second result is `auto_pad`."""
    rank = x.ndim - 2
    strides = node.get("strides", "ints", [1] * rank)
    dilations = node.get("dilations", "ints", [1] * rank, since=dilations_since)
    pads, mode = node.get("pads", "ints", [0] * 2 * rank), node.get("auto_pad", "s", "NOTSET")
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad={mode!r} is not supported")
    require(mode == "NOTSET" or not any(pads), "it has both pads and auto_pad")
    fits = 0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2
    require(fits and x.size, "its kernel, strides, dilations and pads do not match its input")
    require(
        min(kernel + strides + dilations) > 0 and min(pads) >= 0, "a kernel, stride, dilation or pad is negative or 0"
    )
    at_most(max(kernel + strides + dilations + pads), limits.ENTRIES, "steps in a kernel, stride, dilation or pad")
    return list(map(Axis, x.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:])), mode


def _padded(axis: Axis, total: int, mode: str) -> Axis:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return axis._replace(before=before, after=total - before)


def _slide(axis: Axis, mode: str, ceil: bool = False) -> Axis:
    if mode.startswith("SAME"):
        count = -(-axis.length // axis.stride)
        total = (count - 1) * axis.stride + axis.span - axis.length
        require(total >= -1, NEGATIVE_PADS)  # all runtimes take a lone surplus entry off the end
        return _padded(axis, max(0, total), mode)._replace(windows=count)
    room = axis.before + axis.length + axis.after - axis.span
    require(room >= 0, "its kernel is larger than its input")
    count = (-(-room // axis.stride) if ceil else room // axis.stride) + 1
    return axis._replace(windows=count - (ceil and (count - 1) * axis.stride >= axis.before + axis.length))


def _windows(axes: list[Axis]) -> Index:
    """The grid's flat index, for each window (a row) and each place in the kernel (a column)."""
    at_most(math.prod(axis.windows * axis.kernel for axis in axes), limits.ENTRIES, "weights")
    table = np.zeros((1, 1), np.intp)
    for axis in axes:
        at = np.arange(axis.windows)[:, None] * axis.stride + np.arange(axis.kernel) * axis.dilation - axis.before
        at = np.select([at >= axis.length + axis.after, (at < 0) | (at >= axis.length)], [BEYOND, PADDING], at)
        old, new = table[:, None, :, None], at[None, :, None, :]
        outside = np.minimum(old, new)
        table = np.where(outside < 0, outside, old * axis.length + new).reshape(len(table) * axis.windows, -1)
    return table


def _pattern(axes: list[Axis], *sizes: Any) -> patterns.Convolution:
    return patterns.Convolution(
        tuple(patterns.Axis(a.length, a.windows, a.kernel, a.stride, a.dilation, a.before) for a in axes), *sizes
    )


def _convolved(node: Node, x: Array, pattern: patterns.Convolution, weights: Array, listed: bool = False) -> Array:
    """The entries are listed on request, and for a kernel so wide that its transpose could not be applied."""
    reads = math.prod(axis.kernel * max(axis.windows, axis.length * pattern.transposed) for axis in pattern.axes)
    at_most(reads, limits.ENTRIES, "pairs of an output's position and a place in the kernel")
    if not listed and math.prod(axis.kernel * axis.length for axis in pattern.axes) <= WIDE:
        return node.trace.linear(x, pattern, weights)
    at_most(pattern.size, limits.ENTRIES, "weights")
    require(weights.dtype.kind == "f", "a kernel this large must be a stored constant")
    rows, columns, at = pattern.entries(np.arange(pattern.shape[0]))
    return node.trace.linear(x, patterns.Sparse(pattern.shape, rows, columns), finite(weights).ravel()[at])


def _transposed(node: Node, axes: list[Axis], mode: str) -> list[Axis]:
    """The axes of the convolution whose transpose the node is."""
    extras, result = node.get("output_padding", "ints", [0] * len(axes)), []
    for axis, extra in zip(axes, extras, strict=True):
        require(0 <= extra < max(axis.stride, axis.dilation), "its output_padding is out of range")
        full = (axis.length - 1) * axis.stride + axis.span + extra
        if mode.startswith("SAME"):
            require(node.opset >= 11 and full >= axis.length * axis.stride, f"{mode} is ambiguous here; give pads")
            axis = _padded(axis, full - axis.length * axis.stride, mode)
        require(full > axis.before + axis.after, "its pads remove the whole output")
        result.append(axis._replace(length=full - axis.before - axis.after, windows=axis.length))
    return result


@operator("Conv", "ConvTranspose")
def convolution(node: Node) -> Array:
    (x, weight, bias), groups, forward = node.inputs(2, 1), node.get("group", "i", 1), node.operator == "Conv"
    require(not is_variable(weight), "its weights depend on the model's input")
    kernel = list(weight.shape[2:])
    require(node.get("kernel_shape", "ints", kernel) == kernel, "kernel_shape contradicts its weights")
    axes, mode = _axes(node, x, kernel)
    axes = [_slide(axis, mode) for axis in axes] if forward else _transposed(node, axes, mode)
    filters, channels = len(weight), weight.shape[1] * groups
    fits = groups > 0 and filters % groups == 0 and x.shape[1] == (channels if forward else filters)
    require(fits, "its channels and groups do not match")
    weight = weight.reshape(filters, weight.shape[1], -1)
    if not forward:  # its weights are stored by input channel
        weight = weight.reshape(groups, filters // groups, *weight.shape[1:]).swapaxes(1, 2)
        filters, channels, weight = channels, filters, weight.reshape(channels, filters // groups, -1)
    shape = len(x), filters, *(axis.windows if forward else axis.length for axis in axes)
    result = _convolved(node, x, _pattern(axes, channels, filters, groups, len(x), not forward), weight).reshape(shape)
    return result if bias is None else functions.add(node.trace, result, bias.reshape(shape[1], *[1] * len(axes)))


def _pool(node: Node, dilations_since: int) -> tuple[Array, list[Axis], Index, tuple[int, ...]]:
    """The input with one row per sample and channel, its axes, the windows, and the output's shape."""
    (x,), ceil = node.inputs(1), node.flag("ceil_mode", since=10)
    axes, mode = _axes(node, x, node.get("kernel_shape", "ints"), dilations_since)
    plain = mode == "NOTSET" or (not ceil and all(axis.dilation == 1 for axis in axes))
    require(plain, "runtimes disagree on auto_pad with ceil_mode or dilations; give pads")
    overhang = mode.startswith("SAME") and any((axis.length - 1) % axis.stride + 1 > axis.span for axis in axes)
    require(not overhang, NEGATIVE_PADS)
    axes = [_slide(axis, mode, ceil) for axis in axes]
    table, shape = _windows(axes), (*x.shape[:2], *(axis.windows for axis in axes))
    at_most(math.prod(x.shape[:2]) * table.size, limits.ENTRIES, "weights")
    require((table >= 0).any(1).all(), "a window lies wholly in the padding")
    return node.trace.variable(x).reshape(math.prod(x.shape[:2]), -1), axes, table, shape


@operator("AveragePool")
def average_pool(node: Node) -> Array:
    x, axes, table, shape = _pool(node, 19)
    counts = (table >= (PADDING if node.flag("count_include_pad", since=7) else 0)).sum(1)
    uneven, ones = bool(np.ptp(counts)), np.ones((len(x), 1, table.shape[1]))  # a convolution has one scale per channel
    sums = _convolved(node, x, _pattern(axes, len(x), len(x), len(x)), ones, uneven).reshape(len(x), -1)
    return node.trace.affine(sums, 1 / exact(counts if uneven else counts[0])).reshape(shape)


@operator("MaxPool")
def max_pool(node: Node) -> Array:
    node.flag("storage_order", since=8)  # concerns only the second output, which stays undefined
    x, _, table, shape = _pool(node, 10)
    result, sizes = np.empty((len(x), len(table)), x.dtype), (table >= 0).sum(1)
    for size in np.unique(sizes):  # padding never wins, so windows at the border are smaller
        windows = table[sizes == size]
        members = x[:, windows[windows >= 0].reshape(-1, size)]
        result[:, sizes == size] = functions.tournament(members, partial(functions.maximum, node.trace))
    return result.reshape(shape)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Array:
    (x,), trace = node.inputs(1), node.trace
    planes = trace.variable(x).reshape(*x.shape[:2], -1)
    if node.operator == "GlobalMaxPool":
        result = functions.tournament(planes, partial(functions.maximum, trace))
    else:
        result = trace.affine(functions.total(trace, planes), 1 / exact(planes.shape[-1]))
    return result.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
