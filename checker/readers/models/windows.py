"""Convolutions and pooling. Each slides a window over the grid of a tensor with the axes samples, channels, grid."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Array, Index
from checker.kernel.model import patterns
from checker.readers.models import functions, limits
from checker.readers.models.arrays import exact, finite
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

PADDING, BEYOND = -1, -2  # in place of an index: in the padding, or past it, where only ceil_mode reaches
WIDE = 1 << 25  # positions times places in the kernel. Digests depend on it.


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


def axes_of(x: Array, kernel: list[int], strides: list[int], dilations: list[int], pads: list[int]) -> list[Axis]:
    """`pads` lists those before each axis, and then those after."""
    rank = x.ndim - 2
    fits = 0 < rank == len(kernel) == len(strides) == len(dilations) == len(pads) / 2
    require(fits and x.size, "its kernel, strides, dilations and pads do not match its input")
    require(
        min(kernel + strides + dilations) > 0 and min(pads) >= 0, "a kernel, stride, dilation or pad is negative or 0"
    )
    at_most(max(kernel + strides + dilations + pads), limits.ENTRIES, "steps in a kernel, stride, dilation or pad")
    return list(map(Axis, x.shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:]))


def slide(axis: Axis, ceil: bool = False) -> Axis:
    """With its windows counted. With `ceil`, the last one may reach past the padding."""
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


def _convolved(trace: Trace, x: Array, pattern: patterns.Convolution, weights: Array, listed: bool = False) -> Array:
    """The entries are listed on request, and for a kernel so wide that its transpose could not be applied."""
    reads = math.prod(axis.kernel * max(axis.windows, axis.length * pattern.transposed) for axis in pattern.axes)
    at_most(reads, limits.ENTRIES, "pairs of an output's position and a place in the kernel")
    if not listed and math.prod(axis.kernel * axis.length for axis in pattern.axes) <= WIDE:
        return trace.linear(x, pattern, weights)
    at_most(pattern.size, limits.ENTRIES, "weights")
    require(weights.dtype.kind == "f", "a kernel this large must be a stored constant")
    rows, columns, at = pattern.entries(np.arange(pattern.shape[0]))
    return trace.linear(x, patterns.Sparse(pattern.shape, rows, columns), finite(weights).ravel()[at])


def convolve(trace: Trace, x: Array, weight: Array, axes: list[Axis], groups: int, forward: bool = True) -> Array:
    """`weight` has the axes filters, channels of a group, kernel. Unless `forward`, the transpose is applied."""
    filters, channels = len(weight), weight.shape[1] * groups
    fits = groups > 0 and filters % groups == 0 and x.shape[1] == (channels if forward else filters)
    require(fits, "its channels and groups do not match")
    weight = weight.reshape(filters, weight.shape[1], -1)
    if not forward:  # its weights are stored by input channel
        weight = weight.reshape(groups, filters // groups, *weight.shape[1:]).swapaxes(1, 2)
        filters, channels, weight = channels, filters, weight.reshape(channels, filters // groups, -1)
    shape = len(x), filters, *(axis.windows if forward else axis.length for axis in axes)
    return _convolved(trace, x, _pattern(axes, channels, filters, groups, len(x), not forward), weight).reshape(shape)


def _pool(trace: Trace, x: Array, axes: list[Axis]) -> tuple[Array, Index, tuple[int, ...]]:
    """The input with one row per sample and channel, the windows, and the output's shape."""
    table, shape = _windows(axes), (*x.shape[:2], *(axis.windows for axis in axes))
    at_most(math.prod(x.shape[:2]) * table.size, limits.ENTRIES, "weights")
    require((table >= 0).any(1).all(), "a window lies wholly in the padding")
    return trace.variable(x).reshape(math.prod(x.shape[:2]), -1), table, shape


def average_pool(trace: Trace, x: Array, axes: list[Axis], count_padding: bool = False) -> Array:
    x, table, shape = _pool(trace, x, axes)
    counts = (table >= (PADDING if count_padding else 0)).sum(1)
    uneven, ones = bool(np.ptp(counts)), np.ones((len(x), 1, table.shape[1]))  # a convolution has one scale per channel
    sums = _convolved(trace, x, _pattern(axes, len(x), len(x), len(x)), ones, uneven).reshape(len(x), -1)
    return trace.affine(sums, 1 / exact(counts if uneven else counts[0])).reshape(shape)


def max_pool(trace: Trace, x: Array, axes: list[Axis]) -> Array:
    x, table, shape = _pool(trace, x, axes)
    result, sizes = np.empty((len(x), len(table)), x.dtype), (table >= 0).sum(1)
    for size in np.unique(sizes):  # padding never wins, so windows at the border are smaller
        windows = table[sizes == size]
        members = x[:, windows[windows >= 0].reshape(-1, size)]
        result[:, sizes == size] = functions.tournament(members, partial(functions.maximum, trace))
    return result.reshape(shape)


def global_pool(trace: Trace, x: Array, largest: bool) -> Array:
    """The maximum of each channel, or else its mean."""
    planes = trace.variable(x).reshape(*x.shape[:2], -1)
    if largest:
        result = functions.tournament(planes, partial(functions.maximum, trace))
    else:
        result = trace.affine(functions.total(trace, planes), 1 / exact(planes.shape[-1]))
    return result.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
