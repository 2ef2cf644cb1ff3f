"""A layer's weights as a part of a matrix that commutes with translations.

A certificate says where each unit lies: in which channel, and in which cell of a grid. Nothing is assumed of that.
`stencil_of` reads one stencil off the weights, and checks that it gives exactly their matrix.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.circulants import Stencil, cells, flat
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.model.operators import IntegerOperator, Part
from checker.kernel.model.patterns import Convolution

MAX_ENTRIES, MAX_PRODUCTS = 1 << 27, 1 << 38  # in one array of a step on a torus, and to compute it
_NOT_INVARIANT = "the weights do not commute with the translations of a step's layouts"


class Layout(NamedTuple):
    """Unit j lies in the cell `cell[j]` of the channel `channel[j]`. No two share a place, and no channel is empty."""

    channel: Index
    cell: Index
    channels: int
    extent: Index  # along each axis, the number of cells
    circular: bool = False  # whether a stencil that reads these units wraps around them, as circular padding does

    @staticmethod
    def decode(layout: Any, axes: int, units: int) -> Layout:
        """From images, each an array of the `shape` (channels, *lengths), which hold the units in `order` or in turn.

        A `cell` spans some positions along each axis, and each of them counts as a channel of its own.
        """
        shapes, spans = [], []
        fields.record(layout, "a layout", ["images"], ["order", "circular"])
        fields.require(layout.get("circular", True) is True, "a layout's circular must be true or absent")
        for image in fields.sequence(layout["images"], "the images"):
            fields.record(image, "an image", ("shape", "cell"))
            shapes.append(fields.integers(image["shape"], "an image's shape", axes + 1, 1, units))
            spans.append(tuple(fields.integers(image["cell"], "an image's cell", axes, 1, units)))
            fields.require(np.less_equal(spans[-1], shapes[-1][1:]).all(), "a cell is larger than its image")
        total = sum(map(math.prod, shapes))
        fields.require(total == units > 0, f"a layout has {total} units, not {units}")
        places: Any = slice(None)
        if "order" in layout:
            order = np.array(fields.integers(layout["order"], "a layout's order", units, 0, units - 1))
            fields.require(np.bincount(order).max() == 1, "a layout's order repeats a unit")
            places = np.argsort(order)
        channel, cell, first = [], [], 0
        for (count, *lengths), span in zip(shapes, spans, strict=True):
            whole, within = np.divmod(cells(tuple(lengths)), span)
            channel.append((first + np.arange(count)[:, None] * math.prod(span) + flat(within, span)).ravel())
            cell.append(np.tile(whole, (count, 1)))
            first += count * math.prod(span)
        extent = np.max([part[-1] for part in cell], 0) + 1
        return Layout(
            np.concatenate(channel)[places], np.concatenate(cell)[places], first, extent, "circular" in layout
        )

    def largest(self, values: Integers) -> Integers:
        """Per channel, of a value per unit."""
        data = values.measure().data
        result = np.zeros(self.channels, data.dtype)
        result[self.channel] = data
        np.maximum.at(result, self.channel, data)
        return Integers.of(result)

    def occupied(self, low: Index, high: Index) -> Mask:
        """Per channel, which cells from `low` up to `high` hold a unit. They must include all that do."""
        fields.require(self.channels * math.prod((high - low).tolist()) <= MAX_ENTRIES, "a layout is too large")
        grid = np.zeros((self.channels, *(high - low)), bool)
        grid[self.channel, *(self.cell - low).T] = True
        return grid


def stencil_of(weight: IntegerOperator, after: Layout, before: Layout) -> tuple[Stencil, Mask]:
    """The stencil whose rows and columns at the units are `weight`, and the channels of `before` that are *padded*.

    In those, some unit's row has a tap other than 0 at a place where there is no unit.
    """
    found = [_taps(part, after, before) for part in weight.parts if part.coefficients.nonzero.any()]
    fields.require(any(part.entries for part in found), "a layer has no weights")
    offsets, places = np.unique(np.concatenate([part.offsets for part in found]), axis=0, return_inverse=True)
    shape = len(offsets), after.channels, before.channels
    cheap = math.prod(shape) <= MAX_ENTRIES and math.prod([*shape, *after.extent.tolist()]) <= MAX_PRODUCTS
    fields.require(cheap, "a stencil is past the limit on work")
    pieces = np.split(places.ravel(), np.cumsum([len(part.offsets) for part in found]))
    written = [((at, part.rows, part.columns), part.values) for at, part in zip(pieces, found, strict=False)]
    taps = Integers.zeros(*shape)
    for index, values in written:
        taps = taps.replaced(index, values)
    fields.require(not any((taps[index] - values).nonzero.any() for index, values in written), _NOT_INVARIANT)

    # Each weight other than 0 is now an entry of the stencil's matrix. If that has no more, the two are equal.
    if before.circular:  # each row must have all the taps of its channel
        entries = int(np.bincount(after.channel) @ taps.nonzero.sum((0, 2)))
        fields.require(entries == sum(part.entries for part in found), _NOT_INVARIANT)
        return Stencil(offsets, taps), np.zeros(before.channels, bool)
    extent, low = after.extent, np.minimum(offsets.min(0), 0)
    readers = after.occupied(0 * extent, extent).reshape(after.channels, -1)
    sources = before.occupied(low, np.maximum(before.extent, extent + offsets.max(0)))
    entries, padded = 0, np.zeros(before.channels, bool)
    for start, used in zip(offsets - low, taps.nonzero, strict=True):
        read = sources[:, *map(slice, start, start + extent)].reshape(before.channels, -1)
        pairs = (Integers.of(readers.astype(np.int64)) @ Integers.of(read.T.astype(np.int64))).data
        entries += int(pairs[used].sum())
        padded |= (used & (pairs < readers.sum(1)[:, None])).any(0)
    fields.require(entries == sum(part.entries for part in found), _NOT_INVARIANT)
    return Stencil(offsets, taps), padded


class _Taps(NamedTuple):
    """values[f, c, k] has the channels rows[f, c, k] and columns[f, c, k], and the offset k."""

    offsets: Index
    rows: Index
    columns: Index
    values: Integers
    entries: int  # of the matrix, other than 0


def _taps(part: Part, after: Layout, before: Layout) -> _Taps:
    """All the filters and channels of a convolution have one pattern in space. Any other part has one of each."""
    space, filters, channels, groups, samples = part.pattern, 1, 1, 1, 1
    if isinstance(space, Convolution):
        filters, channels, groups, samples = space.filters, space.channels, space.groups, space.samples
        space = replace(space, filters=1, channels=1, groups=1)
    values = part.coefficients.reshape(filters, channels // groups, -1)
    counts = values.nonzero.sum((0, 1))
    outputs, inputs, tap = space.entries(np.arange(space.shape[0]))
    outputs, inputs, tap = (at[counts[tap] > 0] for at in (outputs, inputs, tap))
    by_filter, row, to = _separated(after, part.rows, samples, filters)
    by_channel, column, source = _separated(before, part.columns, samples, channels)
    offsets = source[inputs] - to[outputs]
    offsets = offsets % before.extent if before.circular else offsets
    keys = np.column_stack([tap, row[outputs], column[inputs], offsets])
    keys = keys[np.lexsort(keys.T)]
    keys = keys[np.r_[True, (keys[1:] != keys[:-1]).any(1)][: len(keys)]]
    fields.require(len(keys) * filters * channels // groups <= MAX_ENTRIES, "a stencil is past the limit on work")
    read = by_channel.reshape(groups, -1).repeat(filters // groups, 0)
    rows, columns = by_filter[:, None, None] + keys[:, 1], read[:, :, None] + keys[:, 2]
    return _Taps(keys[:, 3:], rows, columns, values[:, :, keys[:, 0]], int(counts[tap].sum()))


def _separated(layout: Layout, units: Index, samples: int, count: int) -> tuple[Index, Index, Index]:
    """(u, v, cell), where the unit of a part's channel c at its position p lies in cell[p] of channel u[c] + v[p]."""
    units = units.reshape(samples, count, -1).swapaxes(0, 1).reshape(count, -1)
    channel, cell = layout.channel[units], layout.cell[units]
    u, v = channel[:, 0] - channel[0, 0], channel[0]
    fields.require((channel == u[:, None] + v).all() and (cell == cell[0]).all(), _NOT_INVARIANT)
    return u, v, cell[0]
