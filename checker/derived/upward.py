"""Vectors of upper bounds: an integer n stands for n / 2^BITS, and every operation rounds up."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property

import numpy as np

from checker.kernel.integers import Array, Index
from checker.kernel.matrix import Matrix
from checker.kernel.problem import ceil

BITS = 256
KEPT = 30  # leading bits of each factor, so that a product fits a machine word
_POWERS = 1 << np.arange(63)


def above(numbers: Iterable[Fraction]) -> Array:
    return np.array([ceil(number, BITS) for number in numbers], object)


def times(a: Array, b: Array) -> Array:
    return -(-(a * b) >> BITS)


def lengths(integers: Array) -> Array:
    return np.array([n.bit_length() for n in integers], np.int64)


def magnitude(bounds: Array) -> Array:
    """Exponents g >= 0 with abs(bound) <= 2^g."""
    return np.maximum(lengths(bounds) - BITS, 0)


def row_maxima(values: Array, rows: Index, height: int, least: int) -> Array:
    maxima = np.full(height, least)
    np.maximum.at(maxima, rows, values)
    return maxima


class Weights:
    """A matrix whose entries' sizes lie between `low` and `high`, times 2^exponents. Its scales are positive."""

    def __init__(self, matrix: Matrix) -> None:
        self.rows, self.height, self.scales = matrix.rows, matrix.shape[0], above(matrix.scales)
        self.columns = matrix.columns
        self.floors = -above(-scale for scale in matrix.scales)
        sizes = np.abs(matrix.mantissas.data).astype(np.int64)
        excess = np.searchsorted(_POWERS, sizes, "right") - KEPT
        drop, sizes = np.maximum(excess, 0), sizes << np.maximum(-excess, 0)
        self.low, self.high, self.exponents = sizes >> drop, -(-sizes >> drop), matrix.exponents + excess
        self.places = 2 * matrix.columns + (matrix.mantissas.data < 0)
        self.counts = np.bincount(self.rows, minlength=self.height)

    def largest(self) -> Array:
        """Per row, g >= 0 such that no entry exceeds 2^g."""
        return row_maxima(self.exponents + KEPT, self.rows, self.height, 0) + magnitude(self.scales - 1)

    def apply(self, up: Array, down: Array) -> Array:
        """An upper bound on matrix @ v, if v <= up and -v <= down. With up = down, that is abs(matrix) @ up."""
        ends = np.stack([up, down], 1).ravel()
        drop = np.maximum(lengths(ends) - KEPT, 0)
        factors = (-(-ends >> drop.astype(object))).astype(np.int64)[self.places]
        totals = self._sums(np.where(factors > 0, self.high, self.low) * factors, self.exponents + drop[self.places])
        return times(np.where(totals > 0, self.scales, self.floors), totals)

    @cached_property
    def row_norms(self) -> Array:
        """Euclidean."""
        squares = self._sums(self.high**2, 2 * (self.exponents + BITS))
        return times(self.scales, np.array([math.isqrt(square) + 1 for square in squares], object))

    def _sums(self, terms: Array, exponents: Array) -> Array:
        """Per row, of terms * 2^exponents."""
        # Each row is summed in a unit of its own, in which no term exceeds 2^36. A row has at most 2^24 terms.
        units = row_maxima(exponents, self.rows, self.height, -2 * BITS) + 2 * KEPT - 36
        sums = np.zeros(self.height, np.int64)
        np.add.at(sums, self.rows, -(-terms >> np.minimum(units[self.rows] - exponents, 62)))
        pairs = zip(sums.tolist(), units.tolist(), strict=True)
        return np.array([n << unit if unit >= 0 else -(-n >> -unit) for n, unit in pairs], object)
