"""Convolutions and pooling. Each slides a window over a grid, so one table of indices serves them all."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Array, Index
from checker.readers.models import functions, limits
from checker.readers.models.graph import exact, is_variable, units_of
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, operator
from checker.readers.models.trace import Padded

PADDING, BEYOND = -1, -2  # in place of an index: in the padding, or past it, where only ceil_mode reaches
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
    at_most(max(kernel + strides + dilations + pads), limits.UNITS, "steps in a kernel, stride, dilation or pad")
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

    # The convolution's matrix, for the nonzero weights alone.
    table, weight = _windows(axes), weight.reshape(filters, weight.shape[1], -1)
    f, c, k = np.nonzero(weight)
    at_most(len(x) * len(f) * len(table), limits.ENTRIES, "weights")
    sample, entry, window = np.nonzero(np.broadcast_to(table.T[k] >= 0, (len(x), len(f), len(table))))
    channel = f // (filters // groups) * weight.shape[1] + c
    lengths, counts = [axis.length for axis in axes], [axis.windows for axis in axes]
    shape = (len(x), filters, *counts) if forward else (len(x), channels, *lengths)
    at_most(math.prod(shape), limits.UNITS, "units")
    rows = (sample * filters + f[entry]) * len(table) + window
    columns = (sample * channels + channel[entry]) * math.prod(lengths) + table[window, k[entry]]
    if not forward:
        rows, columns = columns, rows
    x = node.graph.variable(x)
    result = node.graph.linear(x, math.prod(shape), rows, columns, weight[f, c, k][entry]).reshape(shape)
    if (unmet := weight[:, :, (table < 0).all(0)]).any():  # `exact` refuses NaN and infinity
        node.graph.trace.add(Padded(units_of(result), units_of(x), exact(abs(unmet).max()).item()))
    return result if bias is None else functions.add(node.graph, result, bias.reshape(shape[1], *[1] * len(axes)))


def _pool(node: Node, dilations_since: int) -> tuple[Array, Index, tuple[int, ...]]:
    """The input with one row per sample and channel, the windows, and the output's shape."""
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
    return node.graph.variable(x).reshape(math.prod(x.shape[:2]), -1), table, shape


@operator("AveragePool")
def average_pool(node: Node) -> Array:
    x, table, shape = _pool(node, 19)
    counted = table >= (PADDING if node.flag("count_include_pad", since=7) else 0)
    plane, window, k = np.nonzero(np.broadcast_to(table >= 0, (len(x), *table.shape)))
    places = plane * len(table) + window, plane * x.shape[1] + table[window, k]
    sums = node.graph.linear(x, math.prod(shape), *places, np.ones(len(k))).reshape(len(x), -1)
    return node.graph.affine(sums, 1 / exact(counted.sum(1))).reshape(shape)


@operator("MaxPool")
def max_pool(node: Node) -> Array:
    node.flag("storage_order", since=8)  # concerns only the second output, which stays undefined
    x, table, shape = _pool(node, 10)
    result, sizes = np.empty((len(x), len(table)), x.dtype), (table >= 0).sum(1)
    for size in np.unique(sizes):  # padding never wins, so windows at the border are smaller
        windows = table[sizes == size]
        members = x[:, windows[windows >= 0].reshape(-1, size)]
        result[:, sizes == size] = functions.tournament(members, partial(functions.maximum, node.graph))
    return result.reshape(shape)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Array:
    (x,), graph = node.inputs(1), node.graph
    planes = graph.variable(x).reshape(*x.shape[:2], -1)
    if node.operator == "GlobalMaxPool":
        result = functions.tournament(planes, partial(functions.maximum, graph))
    else:
        result = graph.affine(functions.total(graph, planes), 1 / exact(planes.shape[-1]))
    return result.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
