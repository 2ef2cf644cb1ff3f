"""A layer's weights: a matrix of exact numbers, made of blocks that each have a pattern.

An `Operator` means its unrolled matrix, which is never formed. Rounding it gives an `IntegerOperator` with the same
patterns, whose entries are those of the rounded matrix.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from checker.errors import InputError, Rejected
from checker.kernel.exact.integers import Array, Index, Integers, Mask, Sizes, product
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals, Real, Surd, approximation, common_denominator
from checker.kernel.model.patterns import Dense, Pattern, Sparse

ONE = Fraction(1)
WIDE = 1 << 14  # entries of a dense block, from which it pays to leave out the lines that meet only zeros


def decomposed(floats: Array) -> tuple[Integers, Array]:
    """(mantissas, exponents) of stored floating-point numbers, exactly. A mantissa is odd, or 0 with the exponent 0."""
    if not np.isfinite(floats).all():
        raise InputError("a weight or a bias is NaN or infinite; all must be finite")
    fractions, exponents = np.frexp(floats.astype(np.float64, copy=False))
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    zeros = np.bitwise_count((mantissas & -mantissas) - 1)
    return Integers.of(mantissas >> zeros), (exponents + zeros - 53) * (mantissas != 0)


class Block(NamedTuple):
    """The pattern's entry (i, j) stands at (rows[i], columns[j]), and is scales[i] * mantissa * 2^exponent."""

    rows: Index
    columns: Index
    pattern: Pattern
    mantissas: Integers
    exponents: Array
    scales: Palette[Real]

    def spread(self, values: Array, axis: int) -> Array:
        """From a value per row (axis 0) or per column (axis 1) of the pattern to one per coefficient."""
        if not np.array_equal(values[self.pattern.leaders(axis)], values):
            raise Rejected("the units of one channel of a convolution must be scaled alike")
        return values[self.pattern.sites[axis]]

    @property
    def irrational(self) -> bool:
        return any(isinstance(scale, Surd) for scale in self.scales.values)

    def floor(self, bits: int, scales: Sequence[Fraction], sign: int = 1) -> Integers:
        """Of sign * 2^bits times each coefficient, with these in the place of scales.values."""
        at = self.spread(self.scales.places, 0) if len(scales) > 1 else np.zeros(1, np.intp)
        twos = [(scale.denominator & -scale.denominator).bit_length() - 1 for scale in scales]
        numerators = Integers.of([sign * scale.numerator for scale in scales])[at]
        odd = Integers.of([scale.denominator >> k for scale, k in zip(scales, twos, strict=True)])
        shifted = (self.mantissas * numerators).scaled(self.exponents + (bits - np.array(twos, np.int32)[at]))
        return shifted if odd.bound <= 1 else shifted // odd[at]

    def rounded(self, bits: int) -> tuple[Integers, Mask]:
        """Integers within less than 1 of 2^bits times the coefficients, and where they may differ from those."""
        scales: Any = self.scales.values
        if not self.irrational:
            down = self.floor(bits, scales)
            return down, (down + self.floor(bits, scales, -1)).nonzero
        # The approximate scales move an entry by at most 1/4 in the last place, and rounding to nearest by 1/2.
        return (self.floor(bits + 1, self.rational_scales(bits + 2)) + 1) >> 1, self.mantissas.nonzero

    def rational_scales(self, bits: int) -> tuple[Fraction, ...]:
        """In the place of scales.values, they move no coefficient by more than 2^-bits."""
        size = self.mantissas.bound.bit_length() + int(self.exponents.max(initial=0))
        return tuple(approximation(scale, bits + size) for scale in self.scales.values)


@dataclass(frozen=True, eq=False)
class Operator:
    """The matrix is 0 outside its blocks, and no two blocks share a place."""

    shape: tuple[int, int]
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        covered = []
        for block in self.blocks:
            alike = block.pattern.layout == block.mantissas.shape == block.exponents.shape
            sizes = len(block.rows), len(block.columns)
            if sizes != block.pattern.shape or sizes[0] != len(block.scales) or not alike:
                raise ValueError("the parts of a block differ in size")
            counts = [np.bincount(places, minlength=size) for places, size in zip(block[:2], self.shape, strict=True)]
            if tuple(map(len, counts)) != self.shape or any(count.max(initial=0) > 1 for count in counts):
                raise ValueError("a block repeats a row or a column, or lies outside its matrix")
            block.spread(block.scales.places, 0)
            covered.append([count > 0 for count in counts])
        if any((a[0] & b[0]).any() and (a[1] & b[1]).any() for a, b in combinations(covered, 2)):
            raise ValueError("two blocks of a matrix overlap")

    @staticmethod
    def whole(pattern: Pattern, mantissas: Integers, exponents: Array, scales: Palette[Real] | None = None) -> Operator:
        """Of one block."""
        height, width = pattern.shape
        scales = Palette.constant(ONE, height) if scales is None else scales
        return Operator(
            pattern.shape, (Block(np.arange(height), np.arange(width), pattern, mantissas, exponents, scales),)
        )

    @staticmethod
    def dense(floats: Array) -> Operator:
        return Operator.whole(Dense(*floats.shape), *decomposed(floats))

    @staticmethod
    def listed(pattern: Sparse, mantissas: Integers, exponents: Array, scales: Palette[Real] | None = None) -> Operator:
        """Like `whole`, but dense if that is the faster."""
        if math.prod(pattern.shape) > max(1 << 14, 16 * pattern.size):
            return Operator.whole(pattern, mantissas, exponents, scales)
        full = Integers.zeros(*pattern.shape).replaced(pattern.sites, mantissas), np.zeros(pattern.shape, np.int32)
        full[1][pattern.sites] = exponents
        return Operator.whole(Dense(*pattern.shape), *full, scales)

    @staticmethod
    def from_rows(width: int, entries: Sequence[Mapping[int, Fraction]]) -> Operator:
        """From one {column: value} per row."""
        denominators = [common_denominator(row.values()) for row in entries]
        places = [(i, j) for i, row in enumerate(entries) for j in sorted(row) if row[j]]
        rows, columns = np.array(places, dtype=np.intp).reshape(-1, 2).T
        mantissas = Integers.of([int(entries[i][j] * denominators[i]) for i, j in places])
        scales = Palette.of(Fraction(1, denominator) for denominator in denominators)
        return Operator.listed(Sparse((len(entries), width), rows, columns), mantissas, np.zeros_like(rows), scales)

    @staticmethod
    def column(values: Palette[Real]) -> Operator:
        """The matrix with one column that holds these numbers."""
        ones = values.where(bool)[:, None]
        return Operator.whole(Dense(len(values), 1), Integers.of(ones), np.zeros(ones.shape, np.int32), values)

    @cached_property
    def irrational(self) -> bool:
        return any(block.irrational for block in self.blocks)

    @property
    def size(self) -> int:
        """How many products it takes to apply the operator to one vector."""
        return sum(block.pattern.size for block in self.blocks)

    def rescaled(self, row_exponents: Array, column_exponents: Array) -> Operator:
        """diag(2^row_exponents) @ self @ diag(2^column_exponents)."""
        blocks = []
        for block in self.blocks:
            shifts = block.spread(row_exponents[block.rows], 0), block.spread(column_exponents[block.columns], 1)
            blocks.append(block._replace(exponents=block.exponents + shifts[0] + shifts[1]))
        return Operator(self.shape, tuple(blocks))

    def nonzeros(self, columns: Mask | None = None) -> Index:
        """Per row, how many nonzero entries it has in these columns, or in all."""
        counts = np.zeros(self.shape[0], np.intp)
        for block in self.blocks:
            support, chosen = block.mantissas.nonzero, None if columns is None else columns[block.columns]
            if chosen is None or chosen.all():
                counts[block.rows] += block.pattern.sums(support, 0)
            elif chosen.any():
                counts[block.rows] += block.pattern.forward(support.astype(np.int64), chosen[None].astype(np.int64))[0]
        return counts

    def rounded(self, bits: int) -> tuple[IntegerOperator, Mask]:
        """2^bits * self, rounded (down, where it is rational), and the rows that this may have changed."""
        parts, inexact = [], np.zeros(self.shape[0], bool)
        for block in self.blocks:
            integers, changed = block.rounded(bits)
            parts.append(Part(*block[:3], integers))
            inexact[block.rows] |= block.pattern.sums(changed, 0) > 0
        return IntegerOperator(self.shape, parts), inexact

    def row(self, i: int) -> dict[int, Any]:
        """The nonzero entries of one row, by column."""
        result: dict[int, Real] = {}
        for block in self.blocks:
            for k in np.flatnonzero(block.rows == i).tolist():
                _, columns, at = block.pattern.entries(np.array([k]))
                numbers = block.mantissas.reshape(-1)[at].tolist(), block.exponents.ravel()[at].tolist()
                terms = zip(block.columns[columns].tolist(), *numbers, strict=True)
                result |= {j: block.scales[k] * (m * Fraction(2) ** e) for j, m, e in terms if m}
        return result

    @cached_property
    def _integral(self) -> list[tuple[IntegerOperator, Rationals]]:
        """The matrix as a sum of diag(scales) @ integers."""
        if self.irrational:
            raise Rejected("this step needs exact weights, and a BatchNormalization has made them irrational")
        terms = []
        for block in self.blocks:
            shift, values = -int(block.exponents.min(initial=0)), Rationals.of(block.scales.values)  # type: ignore[arg-type]
            scales = Integers.zeros(self.shape[0]).replaced(block.rows, values.numerators[block.scales.places])
            part = Part(*block[:3], block.mantissas.scaled(block.exponents + shift))
            terms.append((IntegerOperator(self.shape, [part]), Rationals(scales, values.denominator << shift)))
        return terms

    def forward(self, vectors: Rationals, absolute: bool = False) -> Rationals:
        """The exact image of each row, under the matrix or under its entries' magnitudes."""
        total = Rationals(Integers.zeros(len(vectors.numerators), self.shape[0]), 1)
        for integers, (scales, denominator) in self._integral:
            integers, scales = (integers.absolute, abs(scales)) if absolute else (integers, scales)
            total = total.plus(
                Rationals(integers.forward(vectors.numerators) * scales, vectors.denominator * denominator)
            )
        return total

    def apply(self, vector: Sequence[Fraction], absolute: bool = False) -> list[Fraction]:
        """self @ vector, or abs(self) @ vector."""
        return self.forward(Rationals.of(vector).at(None), absolute).fractions()

    def apply_transposed(self, vector: Sequence[Fraction]) -> list[Fraction]:
        """vector @ self."""
        total, covector = Rationals(Integers.zeros(1, self.shape[1]), 1), Rationals.of(vector).at(None)
        for integers, scales in self._integral:
            numerators, denominator = covector.times(scales)
            total = total.plus(Rationals(integers.backward(numerators), denominator))
        return total.fractions()


class Part(NamedTuple):
    """A block whose coefficients are integers."""

    rows: Index
    columns: Index
    pattern: Pattern
    coefficients: Integers

    def applied(self, x: Integers, to: int, gain: int) -> Integers:
        """The result runs along the axis `to` of the pattern. `gain` is as in `Sizes`."""
        pattern, coefficients = self.pattern, self.coefficients
        if isinstance(pattern, Dense) and pattern.size >= WIDE:
            used = np.flatnonzero(x.nonzero.any(0))  # a unit that is off all over the region adds nothing
            if 0 < 3 * len(used) < 2 * x.shape[1]:
                x, coefficients = x[:, used], coefficients[used] if to else coefficients[:, used]
                pattern = Dense(*coefficients.shape)
        sizes = Sizes(pattern.shape[to], pattern.terms, pattern.size, gain)
        return product(pattern.backward if to else pattern.forward, coefficients, x, sizes)


class IntegerOperator:
    def __init__(self, shape: tuple[int, int], parts: list[Part]) -> None:
        self.shape, self.parts = shape, parts
        # Whether each part spans all rows, and all columns, in their order.
        self._spans = [
            [np.array_equal(at, np.arange(n)) for at, n in zip(part[:2], shape, strict=True)] for part in parts
        ]
        self.full = self._spans == [[True, True]] and isinstance(parts[0].pattern, Dense)  # one plain matrix

    @cached_property
    def absolute(self) -> IntegerOperator:
        return IntegerOperator(self.shape, [part._replace(coefficients=abs(part.coefficients)) for part in self.parts])

    def forward(self, vectors: Integers) -> Integers:
        """vectors @ self.T: the image of each row."""
        return self._applied(vectors, 0)

    def backward(self, covectors: Integers) -> Integers:
        """covectors @ self."""
        return self._applied(covectors, 1)

    def _applied(self, x: Integers, to: int) -> Integers:
        """The result runs along the axis `to` of the matrix."""
        if x.shape[1] != self.shape[1 - to]:
            raise ValueError(f"vectors of length {x.shape[1]} do not match the shape {self.shape}")
        total = None
        for part, spans, gains in zip(self.parts, self._spans, self.gains, strict=True):
            image = part.applied(x if spans[1 - to] else x[:, part[1 - to]], to, gains[to])
            image = image if spans[to] else Integers.zeros(len(x), self.shape[to]).replaced(np.s_[:, part[to]], image)
            total = image if total is None else total + image
        return Integers.zeros(len(x), self.shape[to]) if total is None else total

    @cached_property
    def gains(self) -> list[list[int]]:
        """Per part, the largest sum of magnitudes in a row and in a column; 0 where that would be wide anyway."""
        result = []
        for _, _, pattern, coefficients in self.parts:
            sizes = abs(coefficients).data if coefficients.bound * (pattern.terms + 1) < 1 << 63 else None
            result.append([0 if sizes is None else int(pattern.sums(sizes, axis).max(initial=0)) for axis in (0, 1)])
        return result

    def take(self, rows: Index) -> Integers:
        """These rows, as a dense matrix."""
        if self.full:
            return self.parts[0].coefficients[rows]
        result = Integers.zeros(len(rows), self.shape[1])
        for part in self.parts:
            local = np.full(self.shape[0], -1)
            local[part.rows] = np.arange(len(part.rows))
            inside = np.flatnonzero(local[rows] >= 0)
            k, columns, at = part.pattern.entries(local[rows[inside]])
            result = result.replaced((inside[k], part.columns[columns]), part.coefficients.reshape(-1)[at])
        return result
