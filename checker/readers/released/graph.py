"""The graph of scalar units from which release 0.1.0 made its chain of layers.

A unit is activation(scale * sum(mantissa * 2^exponent * source) + bias), with earlier units as sources, and it
never changes.

To *open* an identity unit is to put its sources in its place. That is done in integers, and only where the
mantissas still fit a machine word. The network's digest depends on these choices, so they must not change.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import IDENTITY, RELU, WORD, Activation, Array, Index, Integers, Layer, Mask, Operator, Palette
from checker.kernel.model.patterns import Sparse
from checker.readers.models.arrays import ONE, ZERO, factored, require_short
from checker.readers.models.limits import BITS, LAYERS, at_most

UNITS, ENTRIES = 1 << 21, 1 << 24  # the limits of that release
ENTRY = np.dtype([("source", np.intp), ("mantissa", np.int64), ("exponent", np.int64)])
UNIT = np.dtype([*((name, np.intp) for name in ("start", "count", "depth", "kind")), ("scale", "O"), ("bias", "O")])
LINEAR, INPUT = 0, -1  # any other kind is the number of an activation
GROWTH = 3  # opening may multiply the number of entries by this much


class Matrix(NamedTuple):
    """Entry (rows[k], columns[k]) is scales[rows[k]] * mantissas[k] * 2^exponents[k], sorted by row and column."""

    shape: tuple[int, int]
    rows: Index
    columns: Index
    mantissas: Integers
    exponents: Array
    scales: tuple[Fraction, ...]

    def operator(self) -> Operator:
        return Operator.listed(Sparse(*self[:3]), self.mantissas, self.exponents, Palette.of(self.scales))


class _Table:
    """An array that grows at its end."""

    def __init__(self, dtype: np.dtype[Any], limit: int, what: str) -> None:
        self.data: Array = np.zeros(16, dtype)
        self.size, self.limit, self.what = 0, limit, what

    def append(self, records: Array) -> Index:
        start, end = self.size, self.size + len(records)
        at_most(end, self.limit, self.what)
        if end > len(self.data):
            old, self.data = self.data, np.zeros(min(2 * end, self.limit), self.data.dtype)
            self.data[:start] = old[:start]
        self.data[start:end], self.size = records, end
        return np.arange(start, end)


class Graph:
    def __init__(self) -> None:
        self._units = _Table(UNIT, UNITS, "units")
        self._entries = _Table(ENTRY, ENTRIES, "weights")
        self._kinds: dict[Activation, int] = {IDENTITY: LINEAR}

    def inputs(self, count: int) -> Index:
        records = _blank(count)
        records["depth"], records["kind"] = 0, INPUT
        return self._store(records)

    def constants(self, values: Array) -> Index:
        records = _blank(len(values))
        records["bias"] = values
        return self._store(records)

    def affine(self, x: Index, scale: Any = ONE, shift: Any = ZERO) -> Index:
        """scale * x + shift. The constants broadcast to the shape of x."""
        scales, shifts = np.any(scale != 1), np.any(shift)
        if not scales and not shifts:
            return x
        records, (scale, shift) = self._forms(x.ravel()), (np.broadcast_to(n, x.shape).ravel() for n in (scale, shift))
        if scales:
            records["scale"] *= scale
            records["bias"] *= scale
            vanished = ~scale.astype(bool)
            records["count"][vanished], records["depth"][vanished], records["scale"][vanished] = 0, 1, ONE
        if shifts:
            records["bias"] += shift
        return self._store(records).reshape(x.shape)

    def activate(self, x: Index, activation: Activation) -> Index:
        distinct, places = np.unique(x.ravel(), return_inverse=True)
        records = self._forms(distinct)
        records["kind"] = self._kinds.setdefault(activation, len(self._kinds))
        if activation == RELU:
            fixed = records["count"] == 0
            records["kind"][fixed], records["bias"][fixed] = LINEAR, np.maximum(records["bias"][fixed], np.array(ZERO))
        return self._store(records)[places].reshape(x.shape)

    def linear(self, x: Index, matrix: Matrix) -> Index:
        depth, count, kind = (self._units.data[field][x] for field in ("depth", "count", "kind"))
        linear, floor = kind == LINEAR, np.zeros(matrix.shape[0], np.intp)
        np.maximum.at(floor, matrix.rows, (depth - linear)[matrix.columns])

        # Open the units that would cost their row a layer, and those that cost nothing to open.
        useful = (linear & (count <= 1))[matrix.columns] | (depth[matrix.columns] > floor[matrix.rows])
        grown = np.where(useful, count[matrix.columns], 1).sum()
        records = None
        if grown <= min(GROWTH * (len(useful) + count[linear].sum()), ENTRIES):
            records = self._product(matrix, x, useful)
        if records is None:
            records = self._product(matrix, x, (linear & (count == 0))[matrix.columns])
        if records is None:  # x repeats a unit, and the sum of its weights is too long
            records = self._product(matrix, self._store(self._forms(x)), np.zeros_like(useful))
        if records is None:
            raise ValueError("the weights are out of range")
        return self._store(records)

    def layers(self, inputs: Index, needed: Index) -> Iterator[tuple[Layer, Matrix, Index]]:
        """From the outputs back, each with the numbers of its units that have an activation, and -1 for the others.

        A unit sits in the first layer that can hold it, and is carried from there.
        """
        activations, units, weights = list(self._kinds), 0, 0
        for depth in range(max(1, self._units.data["depth"][needed].max()), 0, -1):
            records = self._units.data[needed]
            here = records["depth"] == depth
            units, weights = units + len(needed), weights + np.where(here, records["count"], 1).sum()
            at_most(units, UNITS, "units")
            at_most(weights, ENTRIES, "weights")
            active = np.where(here & (records["kind"] != LINEAR), needed, -1)
            rows, entries = self._expand(needed, here)
            needed = np.unique(entries["source"]) if depth > 1 else inputs
            places = rows, np.searchsorted(needed, entries["source"])
            numbers = Integers.of(entries["mantissa"].copy()), entries["exponent"].copy()
            scales, bias = (np.where(here, records[key], np.array(e)) for key, e in (("scale", ONE), ("bias", ZERO)))
            weight = Matrix((len(records), len(needed)), *places, *numbers, tuple(scales))
            kinds = Palette(tuple(activations), records["kind"] * here).canonical()
            yield Layer(weight.operator(), Palette.of(bias), kinds), weight, active

    def _store(self, records: Array) -> Index:
        require_short([*records["scale"], *records["bias"]])
        at_most(records["depth"].max(initial=0), LAYERS, "layers")
        return self._units.append(records)

    def _forms(self, units: Index) -> Array:
        """Records of identity units that equal these."""
        records = self._units.data[units]
        closed = records["kind"] != LINEAR
        copies = _blank(int(closed.sum()))
        copies["start"] = self._entries.append(self._expand(units[closed], ~closed[closed])[1])
        copies["count"], copies["depth"] = 1, records["depth"][closed] + 1
        records[closed] = copies
        return records

    def _expand(self, units: Index, opened: Mask) -> tuple[Index, Array]:
        """The entries of the opened units, and 1 * unit for the others, each with its place in `units`."""
        counts = np.where(opened, self._units.data["count"][units], 1)
        owners = np.repeat(np.arange(len(units)), counts)
        offsets = (self._units.data["start"][units] - np.cumsum(counts) + counts)[owners] + np.arange(len(owners))
        entries, inner = np.zeros(len(owners), ENTRY), opened[owners]
        entries["source"], entries["mantissa"] = units[owners], 1
        entries[inner] = self._entries.data[offsets[inner]]
        return owners, entries

    def _product(self, matrix: Matrix, units: Index, opened: Mask) -> Array | None:
        """Records for matrix @ units, with a unit opened at the marked entries. None if a number would not fit."""
        sources = self._units.data[units]
        owners, entries = self._expand(units[matrix.columns], opened)
        rows, mantissas, common = matrix.rows[owners], matrix.mantissas[owners], ONE
        entries["exponent"] += matrix.exponents[owners]
        if opened.any():
            used, places = np.unique(np.where(opened, matrix.columns, -1)[owners], return_inverse=True)
            if (found := factored(np.append(sources["scale"], np.array(ONE))[used])) is None:
                return None
            common, odd, shifts = found
            mantissas = mantissas * Integers.of(entries["mantissa"]) * Integers.of(odd)[places]
            entries["exponent"] += shifts[places]
        if (merged := _merge(rows, entries, mantissas, self._units.size)) is None:
            return None
        rows, entries = merged

        records = _blank(matrix.shape[0])
        records["count"] = np.bincount(rows, minlength=len(records))
        records["start"] = self._entries.size + np.cumsum(records["count"]) - records["count"]
        self._entries.append(entries)
        np.maximum.at(records["depth"], rows, self._units.data["depth"][entries["source"]] + 1)
        records["scale"] = matrix.scales if common == 1 else [scale * common for scale in matrix.scales]
        if (biased := opened & sources["bias"].astype(bool)[matrix.columns]).any():
            parts = matrix.rows[biased], matrix.columns[biased], matrix.mantissas[biased], matrix.exponents[biased]
            records["bias"] = Matrix(matrix.shape, *parts, matrix.scales).operator().apply(sources["bias"].tolist())
        return records


def _blank(count: int) -> Array:
    """Records of the constant 0."""
    at_most(count, UNITS, "units")
    return np.repeat(np.array([(0, 0, 1, LINEAR, ONE, ZERO)], UNIT), count)


def _merge(rows: Index, entries: Array, mantissas: Integers, width: int) -> tuple[Index, Array] | None:
    """The entries with these mantissas, sorted, and summed where a row repeats a source. None if one does not fit."""
    keys = rows * width + entries["source"]
    if (np.diff(keys) <= 0).any():
        order = np.argsort(keys, kind="stable")
        _, first, groups = np.unique(keys[order], return_index=True, return_inverse=True)
        exponents = entries["exponent"][order]
        rows, entries = rows[order[first]], entries[order[first]]
        entries["exponent"] = np.minimum.reduceat(exponents, first)
        gaps = exponents - entries["exponent"][groups]
        if gaps.max() >= 63:
            return None
        mantissas = mantissas[order].scaled(gaps).sum_by(groups, len(first))
    if Integers.of(mantissas.data).bound >= WORD or abs(entries["exponent"]).max(initial=0) > BITS:
        return None
    entries["mantissa"] = mantissas.data
    kept = slice(None) if entries["mantissa"].all() else entries["mantissa"] != 0
    return rows[kept], entries[kept]
