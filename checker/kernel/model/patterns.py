"""Where a matrix has its entries: dense, sparse, diagonal, or as a convolution.

A pattern and an array of coefficients make a matrix. `entries` defines it. `forward` and `backward` multiply by
it without forming it, in whatever type the arrays have, so the exact checks and the floating-point search share them.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from checker.kernel.exact.integers import Array, Index, matmul, sum_by

ALL = slice(None)
SLAB = 1 << 21  # entries of a temporary array


class Crop(NamedTuple):
    """Some rows and columns of a matrix, as a pattern of their own. `kept` indexes its coefficients in the matrix's."""

    rows: Index
    columns: Index
    pattern: Pattern
    kept: Any


class Pattern(ABC):
    shape: tuple[int, int]
    layout: tuple[int, ...]  # the shape of the coefficients
    sites: tuple[Index, Index]  # for each coefficient, the row and the column of one entry that it fills
    terms: int  # no row and no column has more entries
    size: int  # no more entries than this in all

    @abstractmethod
    def entries(self, rows: Index) -> tuple[Index, Index, Index]:
        """(k, column, c) for each entry of these rows: at (rows[k], column) stands the flat coefficient c."""

    @abstractmethod
    def forward(self, coefficients: Array, vectors: Array) -> Array:
        """vectors @ matrix.T: the image of each row."""

    @abstractmethod
    def backward(self, coefficients: Array, covectors: Array) -> Array:
        """covectors @ matrix."""

    @abstractmethod
    def description(self) -> tuple[str, list[Index]]:
        """For the digest: a line, and arrays whose lengths follow from it."""

    def sums(self, coefficients: Array, axis: int) -> Array:
        """Of each row (axis 0) or column (axis 1) of the matrix, in int64."""
        ones = np.ones((1, self.shape[1 - axis]), np.int64)
        return (self.backward if axis else self.forward)(coefficients.astype(np.int64, copy=False), ones)[0]

    def leaders(self, axis: int) -> Index:
        """For each row (axis 0) or column (axis 1), the first one that shares its coefficients."""
        return np.arange(self.shape[axis])

    def positions(self, lines: Index, axis: int) -> Index:
        """The coordinates of these rows (axis 0) or columns (axis 1) in an image, if they lie in one."""
        return np.zeros((len(lines), 0), np.intp)

    def cropped(self, lines: Index, axis: int) -> Crop:
        """A part of the matrix that holds all entries of these rows (axis 0) or columns (axis 1), which are sorted."""
        return Crop(np.arange(self.shape[0]), np.arange(self.shape[1]), self, np.s_[:])


class Dense(Pattern):
    """The coefficients are the matrix."""

    def __init__(self, height: int, width: int) -> None:
        self.shape, self.terms, self.size = (height, width), max(height, width), height * width
        self.layout, self.sites = self.shape, (np.arange(height)[:, None], np.arange(width)[None])

    def entries(self, rows: Index) -> tuple[Index, Index, Index]:
        k, columns = np.divmod(np.arange(len(rows) * self.shape[1]), max(1, self.shape[1]))
        return k, columns, rows[k] * self.shape[1] + columns

    def forward(self, coefficients: Array, vectors: Array) -> Array:
        return matmul(vectors, coefficients.T)

    def backward(self, coefficients: Array, covectors: Array) -> Array:
        return matmul(covectors, coefficients)

    def description(self) -> tuple[str, list[Index]]:
        return "dense", []


class Diagonal(Pattern):
    def __init__(self, order: int) -> None:
        self.shape, self.terms, self.size = (order, order), 1, order
        self.layout, self.sites = (order,), (np.arange(order),) * 2

    def entries(self, rows: Index) -> tuple[Index, Index, Index]:
        return np.arange(len(rows)), rows, rows

    def forward(self, coefficients: Array, vectors: Array) -> Array:
        return vectors * coefficients

    def backward(self, coefficients: Array, covectors: Array) -> Array:
        return covectors * coefficients

    def description(self) -> tuple[str, list[Index]]:
        return "diagonal", []

    def cropped(self, lines: Index, axis: int) -> Crop:
        return Crop(lines, lines, Diagonal(len(lines)), lines)


class Sparse(Pattern):
    """Coefficient c stands at (rows[c], columns[c]). The places are sorted by row and column, and distinct."""

    def __init__(self, shape: tuple[int, int], rows: Index, columns: Index) -> None:
        if ((rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])).any():
            raise ValueError("a matrix has an entry outside its shape")
        if (np.diff(rows * shape[1] + columns) <= 0).any():
            raise ValueError("a matrix has entries that are repeated or out of order")
        self.shape, self.layout, self.sites, self.size = shape, rows.shape, (rows, columns), len(rows)
        self.terms = max(int(np.bincount(places).max(initial=0)) for places in self.sites)

    def entries(self, rows: Index) -> tuple[Index, Index, Index]:
        starts, ends = (np.searchsorted(self.sites[0], rows, side) for side in ("left", "right"))
        k = np.repeat(np.arange(len(rows)), ends - starts)
        chosen = np.arange(len(k)) + (ends - np.cumsum(ends - starts))[k]
        return k, self.sites[1][chosen], chosen

    def forward(self, coefficients: Array, vectors: Array) -> Array:
        return _scattered(coefficients, vectors, *self.sites, self.shape[0])

    def backward(self, coefficients: Array, covectors: Array) -> Array:
        order, (rows, columns) = self._by_column, self.sites
        return _scattered(coefficients[order], covectors, columns[order], rows[order], self.shape[1])

    @cached_property
    def _by_column(self) -> Index:
        return np.argsort(self.sites[1], kind="stable")

    def description(self) -> tuple[str, list[Index]]:
        return f"sparse {self.size}", list(self.sites)

    def cropped(self, lines: Index, axis: int) -> Crop:
        kept = np.flatnonzero(np.isin(self.sites[axis], lines, kind="table"))
        (rows, i), (columns, j) = (np.unique(places[kept], return_inverse=True) for places in self.sites)
        return Crop(rows, columns, Sparse((len(rows), len(columns)), i, j), kept)


def _scattered(values: Array, vectors: Array, targets: Index, sources: Index, count: int) -> Array:
    used = np.asarray(vectors.any(0), bool)[sources]
    values, targets, sources = values[used, None], targets[used], sources[used]
    sizes = np.bincount(targets, minlength=count)
    slabs = np.array_split(vectors, 1 + len(vectors) * len(values) // SLAB)
    return np.concatenate([sum_by(values * np.ascontiguousarray(x.T)[sources], sizes).T for x in slabs])


class Axis(NamedTuple):
    """Along one axis, tap k of window w reads the position w * stride + k * dilation - padding, if it exists."""

    length: int
    windows: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    padding: int = 0


@dataclass(frozen=True, eq=False)
class Convolution(Pattern):
    """The inputs are (samples, channels, positions), and the outputs (samples, filters, windows), in row-major order.

    The coefficients are (filters, channels of the filter's group, taps). If it is `transposed`, positions and
    windows change places: the inputs lie at the windows, and a tap adds to the position that it would read.
    """

    axes: tuple[Axis, ...]
    channels: int
    filters: int
    groups: int = 1
    samples: int = 1
    transposed: bool = False

    def __post_init__(self) -> None:
        if self.channels % self.groups or self.filters % self.groups or min(min(axis[:5]) for axis in self.axes) < 1:
            raise ValueError("a convolution's sizes do not fit together")
        sizes = [math.prod(axis[k] for axis in self.axes) for k in range(3)]
        before, after = sizes[1::-1] if self.transposed else sizes[:2]
        filters, width = np.arange(self.filters)[:, None, None], self.channels // self.groups
        channels = filters // (self.filters // self.groups) * width + np.arange(width)[:, None]
        vars(self).update(
            shape=(self.samples * self.filters * after, self.samples * self.channels * before),
            layout=(self.filters, width, sizes[2]),
            sites=(filters * after, channels * before),
            terms=max(self.channels, self.filters) // self.groups * sizes[2],
            size=self.samples * self.filters * width * sizes[2] * sizes[1],
        )

    @cached_property
    def _taps(self) -> list[tuple[tuple[slice, ...], ...]]:
        """Per tap, the outputs that it reaches and the inputs that they read, each as a slice along every axis."""
        along = []
        for axis in self.axes:
            pairs = []
            for start in range(-axis.padding, axis.kernel * axis.dilation - axis.padding, axis.dilation):
                first = max(0, -(start // axis.stride))  # window w reads the position start + w * stride
                count = max(0, min(axis.windows, (axis.length - 1 - start) // axis.stride + 1) - first)
                at = start + first * axis.stride
                pair = slice(first, first + count), slice(at, at + count * axis.stride, axis.stride)
                pairs.append(pair[::-1] if self.transposed else pair)
            along.append(pairs)
        return [tuple(zip(*pairs, strict=True)) for pairs in product(*along)]

    @cached_property
    def _reads(self) -> Index:
        """Per tap and output, the input that it reads. -1 is none."""
        sides = self._grid(1)[1:]
        inputs, reads = np.arange(math.prod(sides)).reshape(sides), np.full((len(self._taps), *self._grid(0)[1:]), -1)
        for table, (written, read) in zip(reads, self._taps, strict=True):
            table[written] = inputs[read]
        return reads.reshape(len(reads), -1)

    def entries(self, rows: Index) -> tuple[Index, Index, Index]:
        reads, width, area = self._reads, self.channels // self.groups, self.shape[1] // self.samples // self.channels
        sample, filter_, output = np.unravel_index(rows, (self.samples, self.filters, reads.shape[1]))
        k, channel, tap = np.nonzero(np.broadcast_to(reads.T[output, None] >= 0, (len(rows), width, len(reads))))
        first = sample * self.channels + filter_ // (self.filters // self.groups) * width
        columns = (first[k] + channel) * area + reads[tap, output[k]]
        return k, columns, (filter_[k] * width + channel) * len(reads) + tap

    def forward(self, coefficients: Array, vectors: Array) -> Array:
        return self._slide(self._grouped(coefficients), vectors, False)

    def backward(self, coefficients: Array, covectors: Array) -> Array:
        return self._slide(self._grouped(coefficients).swapaxes(1, 2), covectors, True)

    def _grouped(self, coefficients: Array) -> Array:
        return coefficients.reshape(self.groups, self.filters // self.groups, self.channels // self.groups, -1)

    def _slide(self, kernels: Array, vectors: Array, backward: bool) -> Array:
        """One matrix product per group, with the batch as the last axis, so that slices are copied in long runs.

        Each result gathers its sources before the product, or each source scatters after it, whichever is less work.
        """
        (groups, made, used, taps), width = kernels.shape, self.shape[backward]
        (_, *after), (_, *before) = self._grid(backward), self._grid(not backward)
        sources, targets = math.prod(before), math.prod(after)
        gathers = (made + 20) * used * targets <= (used + 60) * made * sources
        if used * made > len(vectors) * max(sources, targets):  # reordering the kernels would cost more than it saves
            gathers = not backward
        kernels = kernels.reshape(groups, made, -1) if gathers else kernels.swapaxes(2, 3).reshape(groups, -1, used)
        moves: list[Any] = [((..., *pair[backward], ALL), (..., *pair[not backward], ALL)) for pair in self._taps]
        images, results = vectors.reshape(-1, groups * used * sources), []
        step = max(1, SLAB // (groups * taps * (used * targets if gathers else made * sources)))
        for first in range(0, len(images), step):
            slab = np.ascontiguousarray(images[first : first + step].T).reshape(groups, used, *before, -1)
            count = slab.shape[-1]
            if gathers:
                patches = np.zeros((groups, used, taps, *after, count), slab.dtype)
                for tap, (written, read) in enumerate(moves):
                    patches[:, :, tap][written] = slab[read]
                result = matmul(kernels, patches.reshape(groups, used * taps, -1))
            else:
                terms = matmul(kernels, slab.reshape(groups, used, -1)).reshape(groups, made, taps, *before, count)
                result = np.zeros((groups, made, *after, count), terms.dtype)
                for tap, (written, read) in enumerate(moves):
                    result[written] += terms[:, :, tap][read]
            results.append(result.reshape(-1, count))
        joined = results[0] if len(results) == 1 else np.concatenate(results or [vectors[:0].T], 1)
        return joined.T.reshape(len(vectors), width)

    def _grid(self, axis: int) -> list[int]:
        """The shape of the rows (axis 0) or the columns (axis 1), with samples and channels as one."""
        sides = [along.length if self.transposed != axis else along.windows for along in self.axes]
        return [self.shape[axis] // math.prod(sides), *sides]

    def positions(self, lines: Index, axis: int) -> Index:
        return np.stack(np.unravel_index(lines, self._grid(axis))[1:], 1)

    def cropped(self, lines: Index, axis: int) -> Crop:
        """The same convolution, between the box around these lines and the box that it reaches."""
        given, axes, boxes = self.positions(lines, axis), [], []
        for along, first, last in zip(self.axes, given.min(0).tolist(), given.max(0).tolist(), strict=True):
            length, windows, kernel, stride, dilation, padding = along
            reach = (kernel - 1) * dilation
            x = w = slice(first, last + 1)
            if self.transposed == axis:  # the lines are windows
                x = _within(first * stride - padding, last * stride - padding + reach, length)
            else:
                w = _within((first + padding - reach - 1) // stride + 1, (last + padding) // stride, windows)
            shift = x.start - w.start * stride
            axes.append(along._replace(length=x.stop - x.start, windows=w.stop - w.start, padding=padding + shift))
            boxes.append((x, w) if self.transposed else (w, x))
        rows, columns = (
            np.arange(self.shape[k]).reshape(self._grid(k))[:, *(box[k] for box in boxes)].ravel() for k in (0, 1)
        )
        return Crop(rows, columns, self if tuple(axes) == self.axes else replace(self, axes=tuple(axes)), np.s_[:])

    def sums(self, coefficients: Array, axis: int) -> Array:
        totals = self._grouped(coefficients).sum(2 - axis, np.int64).reshape(-1, len(self._taps))
        used = np.zeros((len(self._taps), *self._grid(axis)[1:]), np.int64)
        for places, pair in zip(used, self._taps, strict=True):
            places[pair[axis]] = 1
        return np.tile(matmul(totals, used.reshape(len(used), -1)).ravel(), self.samples)

    def leaders(self, axis: int) -> Index:
        count = (self.filters, self.channels)[axis]
        area = self.shape[axis] // (self.samples * count)
        return np.tile(np.repeat(np.arange(count) * area, area), self.samples)

    def description(self) -> tuple[str, list[Index]]:
        sizes = self.channels, self.filters, self.groups, self.samples, int(self.transposed)
        return " ".join(map(str, ["convolution", *sizes, *(size for axis in self.axes for size in axis)])), []


def _within(first: int, last: int, count: int) -> slice:
    """The indices below `count` from first to last, or if there is none, any one."""
    first = min(max(first, 0), count - 1)
    return slice(first, min(max(last, first), count - 1) + 1)
