"""An exact sparse matrix of rationals, stored so that a file's weights need no big integers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from checker.errors import Rejected
from checker.kernel.exact.integers import Array, Index, Integers, Mask, Sparse

MAX_DENOMINATOR_BITS = 1 << 18


@dataclass(frozen=True, eq=False)
class Matrix:
    """Entry (rows[k], columns[k]) is scales[rows[k]] * mantissas[k] * 2^exponents[k].

    Entries are nonzero, and sorted by row and then by column, with no place named twice.
    """

    shape: tuple[int, int]
    rows: Index
    columns: Index
    mantissas: Integers
    exponents: Array
    scales: tuple[Fraction, ...]

    def __post_init__(self) -> None:
        height, width = self.shape
        rows, columns = self.rows, self.columns
        if not len(rows) == len(columns) == len(self.mantissas) == len(self.exponents) or len(self.scales) != height:
            raise ValueError("the parts of a matrix differ in length")
        if ((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)).any():
            raise ValueError("a matrix has an entry outside its shape")
        if (np.diff(rows * width + columns) <= 0).any():
            raise ValueError("a matrix has entries that are repeated or out of order")

    @staticmethod
    def from_rows(width: int, entries: Sequence[Mapping[int, Fraction]]) -> Matrix:
        """From one {column: value} per row."""
        denominators = [common_denominator(row.values()) for row in entries]
        places = [(i, j) for i, row in enumerate(entries) for j in sorted(row) if row[j]]
        rows, columns = np.array(places, dtype=np.intp).reshape(-1, 2).T
        mantissas = Integers.of([int(entries[i][j] * denominators[i]) for i, j in places])
        scales = tuple(Fraction(1, denominator) for denominator in denominators)
        return Matrix((len(entries), width), rows, columns, mantissas, np.zeros_like(rows), scales)

    def rescaled(self, row_exponents: Array, column_exponents: Array) -> Matrix:
        """diag(2^row_exponents) @ self @ diag(2^column_exponents)."""
        return replace(self, exponents=self.exponents + row_exponents[self.rows] + column_exponents[self.columns])

    def rounded(self, bits: int) -> tuple[Sparse, Mask]:
        """floor(2^bits * self), and the rows in which that changed an entry."""

        def floor(mantissas: Integers) -> Integers:
            if all(scale == 1 for scale in self.scales):
                return mantissas.scaled(self.exponents + bits)
            numerators = Integers.of([scale.numerator for scale in self.scales])[self.rows]
            denominators = Integers.of([scale.denominator for scale in self.scales])[self.rows]
            return (mantissas * numerators).scaled(self.exponents + bits) // denominators

        down = floor(self.mantissas)
        changed = (down + floor(-self.mantissas)).data != 0
        inexact = np.bincount(self.rows[changed], minlength=self.shape[0]) > 0
        return Sparse(self.shape, self.rows, self.columns, down), inexact

    @cached_property
    def _integral(self) -> tuple[Sparse, int]:
        """(M, shift) with self = diag(scales) @ M / 2^shift."""
        shift = -int(self.exponents.min(initial=0))
        return Sparse(self.shape, self.rows, self.columns, self.mantissas.scaled(self.exponents + shift)), shift

    def apply(self, vector: Sequence[Fraction]) -> list[Fraction]:
        """self @ vector."""
        integral, shift = self._integral
        return [scale * value for scale, value in zip(self.scales, _times(integral, shift, vector), strict=True)]

    def apply_absolute(self, vector: Sequence[Fraction]) -> list[Fraction]:
        """abs(self) @ vector."""
        integral, shift = self._integral
        products = _times(integral.absolute, shift, vector)
        return [abs(scale) * value for scale, value in zip(self.scales, products, strict=True)]

    def apply_transposed(self, vector: Sequence[Fraction]) -> list[Fraction]:
        """vector @ self."""
        integral, shift = self._integral
        weighted = [value and scale * value for scale, value in zip(self.scales, vector, strict=True)]
        return _times(integral.T, shift, weighted)


def common_denominator(values: Iterable[Fraction]) -> int:
    common = 1
    for denominator in {value.denominator for value in values}:
        common = math.lcm(common, denominator)
        if common.bit_length() > MAX_DENOMINATOR_BITS:
            raise Rejected(f"some numbers have a common denominator of over {MAX_DENOMINATOR_BITS} bits")
    return common


def _times(matrix: Sparse, shift: int, vector: Sequence[Fraction]) -> list[Fraction]:
    if len(vector) != matrix.shape[1]:
        raise ValueError(f"a vector of length {len(vector)} does not match shape {matrix.shape}")
    common = common_denominator(vector)
    column = Integers.of([value.numerator * (common // value.denominator) for value in vector])[:, None]
    denominator = common << shift
    return [Fraction(total, denominator) for total in matrix.times(column)[:, 0].tolist()]
