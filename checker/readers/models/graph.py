"""A model as a graph of scalar units, and its lowering to a chain of layers.

A unit is activation(scale * sum(mantissa * 2^exponent * source) + bias), with earlier units as sources, and it
never changes. A tensor is a NumPy array, either of constants (floats, integers or Fractions) or of units. So
reshaping, slicing and joining tensors is NumPy's business, and makes no unit.

To *open* an identity unit is to put its sources in its place. That is done in integers, and only where the
mantissas still fit a machine word. The network's digest depends on these choices, so they must not change.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel.exact.integers import WORD, Array, Index, Integers, Mask
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.activations import IDENTITY, Activation
from checker.kernel.model.network import Layer, Network
from checker.readers.models import limits
from checker.readers.models.floats import finite, sparse_matrix
from checker.readers.models.limits import at_most, require
from checker.readers.models.matrix import Matrix
from checker.readers.models.trace import Activate, Affine, Constant, Linear, Trace, TracedNetwork

VARIABLE = np.dtype([("unit", np.intp)])  # a record, so that NumPy refuses to mix units with numbers
ENTRY = np.dtype([("source", np.intp), ("mantissa", np.int64), ("exponent", np.int64)])
UNIT = np.dtype([*((name, np.intp) for name in ("start", "count", "depth", "kind")), ("scale", "O"), ("bias", "O")])
LINEAR, INPUT = 0, -1  # any other kind is the number of an activation
ZERO, ONE = Fraction(0), Fraction(1)
GROWTH = 3  # opening may multiply the number of entries by this much


def is_variable(tensor: Array) -> bool:
    return tensor.dtype == VARIABLE


def units_of(tensor: Array) -> Index:
    return tensor["unit"].ravel()


def exact(constant: Any) -> Array:
    """As an array of Fractions."""
    array = np.asarray(constant)
    require(not is_variable(array), "an operand that must be constant depends on the model's input")
    at_most(array.size, limits.UNITS, "values in one computed tensor")
    numbers = (finite(array) if array.dtype.kind == "f" else array).ravel().tolist()
    result = np.fromiter((n if isinstance(n, Fraction) else Fraction(n) for n in numbers), object, len(numbers))
    return short(result).reshape(array.shape)


def short(numbers: Array) -> Array:
    longest = max((abs(number.numerator) | number.denominator for number in numbers), default=0)
    at_most(longest.bit_length(), limits.BITS, "bits in a number")
    return numbers


def broadcast(*tensors: Array) -> Sequence[Array]:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    at_most(math.prod(shape), limits.UNITS, "values in one computed tensor")
    return [np.broadcast_to(tensor, shape) for tensor in tensors]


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
        self._units = _Table(UNIT, limits.UNITS, "units")
        self._entries = _Table(ENTRY, limits.ENTRIES, "weights")
        self._kinds: dict[Activation, int] = {IDENTITY: LINEAR}
        self.trace = Trace()
        self._inputs = self.trace.inputs

    def input(self, shape: Sequence[int]) -> Array:
        """The model's next inputs."""
        require(min(shape, default=1) > 0, f"the input has the shape {list(shape)}, which holds no value")
        records = _blank(math.prod(shape))
        records["depth"], records["kind"] = 0, INPUT
        tensor = self._store(records)
        self._inputs += tensor["unit"].tolist()
        return tensor.reshape(shape)

    def variable(self, tensor: Array) -> Array:
        """A constant becomes units without sources."""
        if is_variable(tensor):
            return tensor
        records = _blank(tensor.size)
        records["bias"] = values = exact(tensor).ravel()
        result = self._store(records)
        self.trace.add(Constant(units_of(result), values))
        return result.reshape(tensor.shape)

    def constant(self, tensor: Array) -> Array:
        """The values of a tensor that was computed from constants. If they are irrational, it stays as it is."""
        records = self._units.data[tensor["unit"].ravel()]
        return tensor if records["kind"].any() or records["count"].any() else records["bias"].reshape(tensor.shape)

    def affine(self, x: Array, scale: Any = ONE, shift: Any = ZERO) -> Array:
        """scale * x + shift, with broadcasting."""
        scale, shift = exact(scale), exact(shift)
        scales, shifts = (scale != 1).any(), shift.any()
        x, scale, shift = broadcast(self.variable(x), scale, shift)
        if not scales and not shifts:
            return x
        records = self._forms(x)
        if scales:
            records["scale"] *= scale.ravel()
            records["bias"] *= scale.ravel()
            vanished = ~scale.astype(bool).ravel()
            records["count"][vanished], records["depth"][vanished], records["scale"][vanished] = 0, 1, ONE
        if shifts:
            records["bias"] += shift.ravel()
        result = self._store(records)
        self.trace.add(Affine(units_of(result), units_of(x), scale.ravel(), shift.ravel()))
        return result.reshape(x.shape)

    def activate(self, x: Array, activation: Activation) -> Array:
        distinct, places = np.unique(self.variable(x).ravel()["unit"], return_inverse=True)
        records = self._forms(distinct.view(VARIABLE))
        records["kind"] = self._kinds.setdefault(activation, len(self._kinds))
        if activation.name == "relu":
            fixed = records["count"] == 0
            records["kind"][fixed], records["bias"][fixed] = LINEAR, np.maximum(records["bias"][fixed], np.array(ZERO))
        result = self._store(records)
        self.trace.add(Activate(units_of(result), distinct, activation))
        return result[places].reshape(x.shape)

    def linear(self, x: Array, height: int, rows: Index, columns: Index, weights: Array) -> Array:
        """The vector M @ x.ravel(), where M has these constant weights. No place may be named twice."""
        at_most(height, limits.UNITS, "units")
        x = self.variable(x).ravel()
        matrix = _matrix((height, len(x)), rows, columns, weights)
        depth, count, kind = (self._units.data[field][x["unit"]] for field in ("depth", "count", "kind"))
        linear, floor = kind == LINEAR, np.zeros(height, np.intp)
        np.maximum.at(floor, matrix.rows, (depth - linear)[matrix.columns])

        # Open the units that would cost their row a layer, and those that cost nothing to open.
        useful = (linear & (count <= 1))[matrix.columns] | (depth[matrix.columns] > floor[matrix.rows])
        grown = np.where(useful, count[matrix.columns], 1).sum()
        records = None
        if grown <= min(GROWTH * (len(useful) + count[linear].sum()), limits.ENTRIES):
            records = self._product(matrix, x["unit"], useful)
        if records is None:
            records = self._product(matrix, x["unit"], (linear & (count == 0))[matrix.columns])
        if records is None:  # x repeats a unit, and the sum of its weights is too long
            records = self._product(matrix, self._store(self._forms(x))["unit"], np.zeros_like(useful))
        if records is None:
            raise ValueError("the weights are out of range")
        result = self._store(records)
        self.trace.add(Linear(units_of(result), units_of(x), matrix))
        return result

    def network(self, outputs: Sequence[Array], has_biases: bool = True) -> Network:
        """Walk back from the outputs. A unit sits in the first layer that can hold it, and is carried from there."""
        needed = np.concatenate([self.variable(tensor).ravel()["unit"] for tensor in outputs])
        require(len(needed) and self._inputs, "the model has no inputs or no outputs")
        self.trace.outputs = needed.tolist()
        activations, layers, units, weights = list(self._kinds), [], 0, 0
        for depth in range(max(1, self._units.data["depth"][needed].max()), 0, -1):
            records = self._units.data[needed]
            here = records["depth"] == depth
            units, weights = units + len(needed), weights + np.where(here, records["count"], 1).sum()
            at_most(units, limits.UNITS, "units")
            at_most(weights, limits.ENTRIES, "weights")
            self.trace.layers.insert(0, np.where(here & (records["kind"] != LINEAR), needed, -1))
            rows, entries = self._expand(needed, here)
            needed = np.unique(entries["source"]) if depth > 1 else np.array(self._inputs)
            places = rows, np.searchsorted(needed, entries["source"])
            numbers = Integers.of(entries["mantissa"].copy()), entries["exponent"].copy()
            scales, bias = (np.where(here, records[key], np.array(e)) for key, e in (("scale", ONE), ("bias", ZERO)))
            weight = Matrix((len(records), len(needed)), *places, *numbers, tuple(scales))
            kinds = Palette(tuple(activations), records["kind"] * here).canonical()
            layers.append((Layer(weight.operator(), Palette.of(bias), kinds), weight))
        return TracedNetwork(
            tuple(a for a, _ in layers[::-1]), has_biases, self.trace, tuple(b for _, b in layers[::-1])
        )

    def _store(self, records: Array) -> Array:
        short(records["scale"]), short(records["bias"])
        at_most(records["depth"].max(initial=0), limits.LAYERS, "layers")
        return self._units.append(records).view(VARIABLE)

    def _forms(self, x: Array) -> Array:
        """Records of identity units that equal x."""
        units = x.ravel()["unit"]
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
            if (factored := _factor(np.append(sources["scale"], np.array(ONE))[used])) is None:
                return None
            common, odd, shifts = factored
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
    at_most(count, limits.UNITS, "units")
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
    if Integers.of(mantissas.data).bound >= WORD or abs(entries["exponent"]).max(initial=0) > limits.BITS:
        return None
    entries["mantissa"] = mantissas.data
    kept = slice(None) if entries["mantissa"].all() else entries["mantissa"] != 0
    return rows[kept], entries[kept]


def _matrix(shape: tuple[int, int], rows: Index, columns: Index, weights: Array) -> Matrix:
    require(not is_variable(weights), "its weights depend on the model's input")
    if weights.dtype.kind == "f":
        return sparse_matrix(shape, rows, columns, weights)
    kept = np.flatnonzero(weights)
    kept = kept[np.lexsort((columns[kept], rows[kept]))]
    factored = [_factor(row) for row in np.split(exact(weights[kept]), np.searchsorted(rows[kept], range(1, shape[0])))]
    require(None not in factored, "its computed weights need more than 63 bits each; export them as stored constants")
    scales, mantissas, exponents = zip(*filter(None, factored), strict=True)
    numbers = Integers.of(np.concatenate(mantissas)), np.concatenate(exponents)
    return Matrix(shape, rows[kept], columns[kept], *numbers, scales)


def _factor(numbers: Array) -> tuple[Fraction, Array, Array] | None:
    """Nonzero numbers as common * odd * 2^exponents, or None if an odd integer would not fit a word."""
    exponents = [
        (n.numerator & -n.numerator).bit_length() - (n.denominator & -n.denominator).bit_length() for n in numbers
    ]
    odd = [n / Fraction(2) ** e if e else n for n, e in zip(numbers, exponents, strict=True)]
    common = abs(odd[0]) if odd else ONE
    for number in dict.fromkeys(odd):
        common = Fraction(
            math.gcd(common.numerator, number.numerator), math.lcm(common.denominator, number.denominator)
        )
        if max(abs(odd[0]), abs(number)) >= common * WORD:
            return None
    integers = [n.numerator // common.numerator * (common.denominator // n.denominator) for n in odd]
    if max(map(abs, integers), default=0) >= WORD:
        return None
    return common, np.array(integers, np.int64), np.array(exponents, np.int64)
