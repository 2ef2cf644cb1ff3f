"""Vectors of upper bounds: an integer n stands for n / 2^BITS, and every operation rounds up."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property

import numpy as np

from checker.kernel.exact.integers import Array, Index
from checker.kernel.exact.rationals import ceil
from checker.readers.models.matrix import Matrix

BITS = 256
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


def maxima(values: Array, groups: Index, count: int, least: int) -> Array:
    """Per group. An empty one gets `least`."""
    result = np.full(count, least)
    np.maximum.at(result, groups, values)
    return result


def _raised(integers: Array, exponents: Array) -> Array:
    """Times 2^exponents, rounded up."""
    pairs = zip(integers.tolist(), exponents.tolist(), strict=True)
    return np.array([n << e if e >= 0 else -(-n >> -e) for n, e in pairs], object)


class Weights:
    """A matrix with positive scales, shortened so that its products with vectors take only machine words.

    An entry's size is at most scale * size * 2^(row's exponent + column's exponent), and above that with size - 1.
    Sizes and shortened vectors are at most 2^kept, so that a row's sum stays below 2^62.
    """

    def __init__(self, matrix: Matrix) -> None:
        (self.height, width), self.rows, self.columns = matrix.shape, matrix.rows, matrix.columns
        self.counts = np.bincount(self.rows, minlength=self.height)
        self.kept = (60 - int(self.counts.max(initial=0)).bit_length()) // 2
        self.scales, self.floors = above(matrix.scales), -above(-scale for scale in matrix.scales)

        sizes = np.abs(matrix.mantissas.data).astype(np.int64)
        tops = matrix.exponents + np.searchsorted(_POWERS, sizes, "right")
        least = int(tops.min(initial=0) - tops.max(initial=0)) - 4 * BITS
        self.growth = maxima(tops, self.rows, self.height, 0) + magnitude(self.scales - 1)
        self.column_exponents = maxima(tops, self.columns, width, least)
        self.row_exponents = maxima(tops - self.column_exponents[self.columns], self.rows, self.height, least)
        self.row_exponents -= self.kept
        shifts = matrix.exponents - self.row_exponents[self.rows] - self.column_exponents[self.columns]
        self.sizes = -(-(sizes << np.maximum(shifts, 0)) >> np.clip(-shifts, 0, 63))
        self.signed = self.sizes * np.sign(matrix.mantissas.data).astype(np.int64)
        self.dense = None
        if self.height * width <= 4 * len(sizes):
            self.dense = np.zeros((2, *matrix.shape), np.int64)
            self.dense[:, self.rows, self.columns] = self.sizes, self.signed

    def absolute(self, sizes: Array) -> Array:
        """An upper bound on abs(matrix) @ sizes."""
        (short,), exponent = self._shortened(sizes)
        return self._restored(self._product(short, signed=False), exponent)

    def ends(self, up: Array, down: Array) -> tuple[Array, Array]:
        """Upper bounds on matrix @ v and its negative, if v <= up and -v <= down."""
        (high, low), exponent = self._shortened(up, down)
        center, radius = self._product(high - low, signed=True), self._product(high + low, signed=False)
        # A size is up to 1 too large, which only helps unless v keeps its sign.
        slack = 2 * int(np.maximum(-np.minimum(high, low), 0).sum()) * (self.counts > 0)
        upper, lower = (self._restored(radius + sign * center + slack, exponent - 1) for sign in (1, -1))
        return upper, lower

    @cached_property
    def row_norms(self) -> Array:
        """Euclidean."""
        top = int(self.column_exponents.max())
        sizes = -(-self.sizes >> np.minimum(top - self.column_exponents[self.columns], 63))
        squares = np.zeros(self.height, np.int64)
        np.add.at(squares, self.rows, sizes**2)
        return self._restored(np.array([math.isqrt(square) + 1 for square in squares.tolist()]), top + BITS)

    def _shortened(self, *vectors: Array) -> tuple[list[Array], int]:
        """Upper bounds on the vectors times the columns' powers of two, in a unit 2^exponent."""
        exponent = max(int((lengths(vector) + self.column_exponents).max()) for vector in vectors) - self.kept
        return [_raised(vector, self.column_exponents - exponent).astype(np.int64) for vector in vectors], exponent

    def _product(self, vector: Array, signed: bool) -> Array:
        if self.dense is not None:
            return self.dense[int(signed)] @ vector
        sums = np.zeros(self.height, np.int64)
        np.add.at(sums, self.rows, (self.signed if signed else self.sizes) * vector[self.columns])
        return sums

    def _restored(self, sums: Array, exponent: int) -> Array:
        return times(np.where(sums > 0, self.scales, self.floors), _raised(sums, self.row_exponents + exponent))
