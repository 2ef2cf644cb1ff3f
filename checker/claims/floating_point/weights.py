"""Bounds on a product with stored weights. An integer n stands for n / 2^BITS, and every result is rounded up."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from checker.kernel import Array, Index, IntegerOperator, Integers, Operator, decomposed
from checker.kernel.model.patterns import SLAB, Pattern

BITS = 256
KEPT = 30  # leading bits of a vector that enter a product, if all columns have weights of one size
NONE = -1 << 30  # the maximum of nothing


class Weights:
    """Per row there are `terms` nonzero weights, which lie below 2^growth. All others lie below 2^padded."""

    def __init__(self, pattern: Pattern, floats: Array) -> None:
        self._pattern, self._nonzero = pattern, floats.ravel() != 0
        operator = Operator.whole(pattern, *decomposed(floats))
        self._bits = -int(operator.blocks[0].exponents.min(initial=0))  # so rounding changes no weight
        self._exact = operator.rounded(self._bits)[0]
        tops, unmet = np.frexp(floats.ravel())[1].astype(np.int64), self._nonzero.copy()
        self.terms, self.growth = np.zeros((2, pattern.shape[0]), np.int64)
        by_column = np.full(pattern.shape[1], NONE)
        for rows, columns, at in self._entries():
            np.add.at(self.terms, rows, 1)
            np.maximum.at(self.growth, rows, tops[at])
            np.maximum.at(by_column, columns, tops[at])
            unmet[at] = False
        self.padded = int(tops[unmet].max(initial=0)) if unmet.any() else None  # such weights meet only padding
        self._used = by_column > NONE
        self._kept = KEPT + (int(np.ptp(by_column[self._used])) if self._used.any() else 0)

    def _entries(self) -> Iterator[tuple[Index, Index, Index]]:
        """The row, the column and the coefficient of the nonzero entries, a few rows at a time."""
        for rows in np.array_split(np.arange(self._pattern.shape[0]), 1 + self._pattern.size // SLAB):
            k, columns, at = self._pattern.entries(rows)
            kept = self._nonzero[at]
            yield rows[k[kept]], columns[kept], at[kept]

    def maxima(self, values: Array) -> Array:
        """Per row, the largest of the values that a nonzero weight meets."""
        if not np.ptp(values):
            return np.where(self.terms > 0, values[0], NONE)
        result = np.full(len(self.terms), NONE)
        for rows, columns, _ in self._entries():
            np.maximum.at(result, rows, values[columns])
        return result

    def bounds(self, vectors: Integers) -> Integers:
        """Rows 0 and 1 bound v and -v, and become bounds on matrix @ v and on its negative. Any further row is
        multiplied by abs(matrix).
        """
        vectors = vectors * self._used
        lengths = [size.bit_length() for size in abs(vectors).max(1).tolist()]
        dropped = np.maximum(np.array([*[max(lengths[:2])] * 2, *lengths[2:]])[:, None] - self._kept, 0)
        short = -(-vectors).scaled(-dropped)
        up, down = short[:1], short[1:2]
        centre = self._exact.forward(up - down)  # both are doubled
        sizes = self._exact.absolute.forward(Integers.join([up + down, short[2:]]))
        dropped[:2] -= 1
        return -(-Integers.join([sizes[:1] + centre, sizes[:1] - centre, sizes[1:]])).scaled(dropped - self._bits)

    @cached_property
    def row_norms(self) -> Integers:
        """Euclidean."""
        (part,) = self._exact.parts
        squares = IntegerOperator(
            self._exact.shape, [part._replace(coefficients=part.coefficients * part.coefficients)]
        )
        sums = squares.forward(Integers.of(np.ones((1, squares.shape[1]), bool)))[0]
        return (sums << 2 * BITS).sqrt().ceil(self._bits)
