"""Vectors that are 0 outside a few units. This file holds no rule: the results are those of the whole vectors.

A unit of a convolution depends on a small part of the image. A pass that starts from some neighbouring units stays
within that part, so it needs only cropped copies of the layers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.model.operators import IntegerOperator, Part

ALL = slice(None)
TILE = 64  # neighbouring units that share a pass
ENTRIES = 1 << 19  # of the vectors in a pass that is not cropped


class Patch(NamedTuple):
    """Row k is the vector with values[k] at `units`, which are distinct or ALL, and 0 elsewhere."""

    units: Any
    values: Integers

    @staticmethod
    def of_rows(weight: IntegerOperator, rows: Index) -> Patch:
        whole = Patch(ALL, weight.take(rows))
        return whole if weight.full else whole.only(whole.values.nonzero.any(0))

    def only(self, kept: Mask) -> Patch:
        """With 0 at each unit of the layer that is not kept."""
        at = np.flatnonzero(kept[self.units])
        return Patch(at if self.units is ALL else self.units[at], self.values[:, at])

    def at(self, units: Index, width: int) -> Integers:
        """The entries at these units, of a layer of this width."""
        places = self._places(width)[units]
        if not self.values.shape[1]:
            return Integers.zeros(len(self.values), len(units))
        return self.values[:, places] if (places >= 0).all() else self.values[:, places] * (places >= 0)

    def forward(self, weight: IntegerOperator) -> Patch:
        return self._through(weight, 0)

    def backward(self, weight: IntegerOperator) -> Patch:
        return self._through(weight, 1)

    def _places(self, width: int) -> Index:
        """Per unit of the layer, its column in `values`, or -1."""
        places = np.full(width, -1)
        places[self.units] = np.arange(self.values.shape[1])
        return places

    def _through(self, weight: IntegerOperator, to: int) -> Patch:
        """The result runs along the axis `to` of the matrix."""
        if weight.full and self.units is ALL:
            return Patch(ALL, (weight.backward if to else weight.forward)(self.values))
        width, images = weight.shape[1 - to], []
        present = self._places(width) >= 0
        for part, gains in zip(weight.parts, weight.gains, strict=True):
            if len(lines := np.flatnonzero(present[part[:2][1 - to]])):
                rows, columns, pattern, kept = part.pattern.cropped(lines, 1 - to)
                crop = Part(part.rows[rows], part.columns[columns], pattern, part.coefficients[kept])
                images.append(Patch(crop[to], crop.applied(self.at(crop[:2][1 - to], width), to, gains[to])))
        if len(images) == 1:
            return images[0]
        units = np.unique(np.concatenate([np.zeros(0, np.intp), *(image.units for image in images)]))
        parts = (image.at(units, weight.shape[to]) for image in images)
        return Patch(units, sum(parts, Integers.zeros(len(units), len(self.values)).T))


def tiles(weight: IntegerOperator, rows: Index, widest: int) -> list[Index]:
    """A partition of range(len(rows)) into groups of neighbours, for passes through layers up to this wide."""
    positions = np.zeros((len(rows), 0), np.intp)
    for part in [] if weight.full else weight.parts:
        local = np.full(weight.shape[0], -1)
        local[part.rows] = np.arange(len(part.rows))
        inside = np.flatnonzero(local[rows] >= 0)
        found = part.pattern.positions(local[rows[inside]], 0)
        positions = np.pad(positions, [(0, 0), (0, max(0, found.shape[1] - positions.shape[1]))])
        positions[inside, : found.shape[1]] = found
    most = min(TILE, 8 * ENTRIES // widest) if positions.shape[1] else ENTRIES // widest
    done, waiting = [], [np.arange(len(rows))] if len(rows) else []
    while waiting:
        if len(group := waiting.pop()) <= max(1, most):
            done.append(group)
            continue
        if positions.shape[1]:  # halve it across its longest side
            group = group[np.argsort(positions[group, np.ptp(positions[group], 0).argmax()], kind="stable")]
        waiting += np.array_split(group, 2)
    return done
