"""A link's weights as a stencil in floating point, and what the search does with it on a torus."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from certify.model.images import Image, channel_of
from checker.elaborate.advisor import symbol, taps_of
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Array, Index, IntegerOperator, Integers
from checker.kernel.exact.circulants import Torus, cells, flat
from checker.kernel.model.patterns import Convolution
from checker.kernel.model.stencils import Layout
from checker.kernel.rules.frequencies import Grid


class FloatGrid(NamedTuple):
    """The kernel's grid, on a torus that is still to be chosen. A cell is `pitch` wide, in the images' measure.

    `exact` keeps only the shape of its taps, to save memory.
    """

    exact: Grid
    taps: Array
    pitch: tuple[Fraction, ...]
    layouts: dict[str, Any]  # as a step writes them
    sources: Index  # for each channel before the link, the channel of its image: positions within a cell share one
    targets: Index  # the same after it

    @property
    def offsets(self) -> Index:
        return self.exact.weight.offsets

    @property
    def circular(self) -> bool:
        return self.exact.before.circular

    def spectral_torus(self, fineness: int) -> Torus:
        """With this many cells for each one that the stencil spans, or as many as make the bound exact."""
        return tuple(np.minimum(np.ptp(self.offsets, axis=0) * fineness, self.exact.least_torus).clip(1).tolist())


def grid_of(weight: IntegerOperator, before: list[Image], after: list[Image], bits: int) -> FloatGrid | None:
    """None unless the kernel finds a stencil in the weights."""
    if weight not in _grids:
        _grids[weight] = None
        if before and after and len(before[0].pitch) == len(after[0].pitch):
            try:
                _grids[weight] = _grid(weight, before, after, bits)
            except Rejected:
                return None
    return _grids[weight]


_grids = WeakKeyDictionary[IntegerOperator, FloatGrid | None]()


def _grid(weight: IntegerOperator, before: list[Image], after: list[Image], bits: int) -> FloatGrid:
    pitch = tuple(map(max, zip(*(one.pitch for one in [*before, *after]), strict=True)))
    layouts = {"before": _layout(before, pitch), "after": _layout(after, pitch)}
    step, exact = {"torus": [1] * len(pitch), **layouts}, None
    if _may_pad(weight, before[0], after[0]):
        with suppress(Rejected):
            circular = {"before": layouts["before"] | {"circular": True}}
            exact, layouts = Grid.decode(step | circular, weight), layouts | circular
    exact = exact or Grid.decode(step, weight)
    sources, targets = per_channel(exact.before, channel_of(before)), per_channel(exact.after, channel_of(after))
    taps = np.ascontiguousarray(image(exact.weight.taps, bits).transpose(1, 2, 0)).transpose(2, 0, 1)  # for TorusMap
    hollow = exact.weight._replace(taps=Integers.of(np.broadcast_to(0, taps.shape)))
    return FloatGrid(exact._replace(weight=hollow), taps, pitch, layouts, sources, targets)


def _may_pad(weight: IntegerOperator, before: Image, after: Image) -> bool:
    """Whether the images grow without a convolution."""
    sizes = ([n * pitch for n, pitch in zip(one.lengths, one.pitch, strict=True)] for one in (after, before))
    return any(map(operator.gt, *sizes)) and not any(isinstance(part.pattern, Convolution) for part in weight.parts)


def _layout(layer: list[Image], pitch: tuple[Fraction, ...]) -> dict[str, Any]:
    spans = [[int(whole / own) for whole, own in zip(pitch, one.pitch, strict=True)] for one in layer]
    written = [{"shape": list(one.units.shape), "cell": span} for one, span in zip(layer, spans, strict=True)]
    order = np.concatenate([one.units.ravel() for one in layer])
    return {"images": written} | ({"order": order.tolist()} if (np.diff(order) < 0).any() else {})


def unpadded(padded: list[Image], weight: IntegerOperator) -> list[Image]:
    """The image of which these weights make a circularly padded copy, shifted along its torus. None may fit."""
    width = weight.shape[1]
    ones = weight.forward(Integers.of(np.array([np.ones(width, int), np.arange(width)])))
    units = np.array((ones[1] // ones[0].maximum(1)).tolist())[padded[0].units]  # the column that each row copies
    lengths = [len(np.unique(np.moveaxis(units, k, -1)[(0,) * (units.ndim - 1)])) for k in range(units.ndim)]
    units = units[*map(slice, lengths)]
    return [padded[0]._replace(units=units)] if np.array_equal(np.sort(units, None), np.arange(width)) else []


def per_channel(layout: Layout, values: Array) -> Array:
    """The largest in each channel, of values that are not negative."""
    result = np.zeros(layout.channels, values.dtype)
    np.maximum.at(result, layout.channel, values)
    return result


class TorusMap:
    """A stencil as a matrix on the places of a torus, which are numbered channel by channel. It keeps the `rows`."""

    def __init__(self, offsets: Index, taps: Array, torus: Torus, rows: Index | None = None) -> None:
        self.offsets, self.taps, self.torus, self.rows, self.size = offsets, taps, torus, rows, math.prod(torus)
        self._kernel = taps.transpose(1, 2, 0).reshape(taps.shape[1], -1)
        self._reads, self._readers = (flat(cells(torus) + sign * offsets[:, None], torus) for sign in (1, -1))
        self.shape = taps.shape[1] * self.size if rows is None else len(rows), taps.shape[2] * self.size

    @property
    def T(self) -> _Transposed:
        return _Transposed(self)

    def mapped(self, change: Any) -> TorusMap:
        return TorusMap(self.offsets, change(self.taps), self.torus, self.rows)

    def __matmul__(self, columns: Array) -> Array:
        patches = columns.reshape(self.taps.shape[2], self.size, -1).take(self._reads, 1)
        result = (self._kernel @ patches.reshape(self._kernel.shape[1], -1)).reshape(-1, *columns.shape[1:])
        return result if self.rows is None else result[self.rows]

    def backward(self, columns: Array) -> Array:
        count, height, width = self.taps.shape
        if self.rows is not None:
            columns, kept = np.zeros((height * self.size, *columns.shape[1:])), columns
            columns[self.rows] = kept
        parts = (self._kernel.T @ columns.reshape(height, -1)).reshape(width, count * self.size, -1)
        at = self._readers + self.size * np.arange(count)[:, None]
        return parts.take(at, 1).sum(1).reshape(-1, *columns.shape[1:])


class _Transposed(NamedTuple):
    of: TorusMap

    def __matmul__(self, columns: Array) -> Array:
        return self.of.backward(columns)


def stencil_symbol(offsets: Index, taps: Array, torus: Torus) -> Array:
    full = np.zeros((math.prod(torus), *taps.shape[1:]))
    np.add.at(full, flat(offsets, torus), taps)
    return symbol(full, torus)


def quadratic(form: Array, torus: Torus, columns: Array) -> float:
    """tr(columnsᵀ G columns), for the full stencil G."""
    vectors = columns.reshape(form.shape[1], len(form), -1).swapaxes(0, 1)
    return float(np.vdot(vectors, taps_of(symbol(form, torus).conj() @ symbol(vectors, torus), torus)))


def squared_norm(offsets: Index, taps: Array, torus: Torus) -> float:
    """Of the stencil on the torus. Most frequencies need only a Cholesky factor, to show that another is larger."""
    from scipy.linalg import blas, lapack

    taps = taps if taps.shape[1] <= taps.shape[2] else taps.swapaxes(1, 2)
    rows, frequencies, order, top = taps.reshape(len(taps), -1), cells(torus), taps.shape[1], 0.0
    kept = frequencies[np.arange(len(frequencies)) <= flat(-frequencies, torus)]
    for frequency in np.random.default_rng(0).permutation(kept):
        angles = 2 * np.pi * (offsets @ (frequency / torus))
        block = (np.stack([np.cos(angles), np.sin(angles)]) @ rows).T.copy().view(complex).reshape(order, -1)
        gram = blas.zherk(1.0, block.T, trans=2)
        if lapack.zpotrf(top * np.eye(order) - gram)[1]:
            # LAPACK's driver for a single eigenvalue can fail if all are equal, as for an orthogonal layer.
            top = max(top, float(np.linalg.eigvalsh(gram, "U")[-1]))
    return top
