"""Bounds on a product with stored weights. An integer n stands for n / 2^BITS, and every result is rounded up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from checker.kernel import Array, IntegerOperator, Integers, Mask, Operator, decomposed
from checker.kernel.model.patterns import Convolution, Pattern

BITS = 256
KEPT = 30  # leading bits of a vector that enter a product, if all columns have weights of one size
NONE = -1 << 30  # the maximum of nothing


class Weights:
    """Per row there are `terms` nonzero weights, which lie below 2^growth. All others lie below 2^padded."""

    def __init__(self, pattern: Pattern, floats: Array) -> None:
        self._operator = Operator.whole(pattern, *decomposed(floats))
        self._bits = -int(self._operator.blocks[0].exponents.min(initial=0))  # so rounding changes no weight
        self._exact = self._operator.rounded(self._bits)[0]
        tops = np.where(floats != 0, np.frexp(floats)[1], NONE)
        self.terms, self._used = pattern.sums(floats != 0, 0), pattern.sums(floats != 0, 1) > 0
        self.growth = _largest(tops, pattern.sums(tops > 0, 0) > 0, lambda at: pattern.sums(at, 0)).clip(0)
        by_column = _largest(tops, self._used, lambda at: pattern.sums(at, 1))
        self._kept = KEPT + (int(np.ptp(by_column[self._used])) if self._used.any() else 0)
        unmet = tops[..., ~_taps_met(pattern)] if isinstance(pattern, Convolution) else tops[:0]
        self.padded = int(unmet.max(initial=0)) if (unmet > NONE).any() else None  # such weights meet only padding

    def maxima(self, values: Array) -> Array:
        """Per row, the largest of the values that a nonzero weight meets."""
        if not np.ptp(values):
            return np.where(self.terms > 0, values[0], NONE)
        return _largest(values, self.terms > 0, self._operator.nonzeros)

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


def _largest(values: Array, lines: Mask, count: Callable[[Mask], Array]) -> Array:
    """For each of these rows or columns, the largest value that it meets; NONE for the others.

    `count(mask)` says how many of the marked values each meets. Few values differ, so they are tried from the top.
    """
    result, waiting = np.full(len(lines), NONE), lines
    for value in np.unique(values)[::-1]:
        if waiting.any():
            result[found := waiting & (count(values == value) > 0)] = value
            waiting = waiting & ~found
    return result


def _taps_met(pattern: Convolution) -> Mask:
    """The taps that read an input in some window. They are the same for each filter."""
    alone = replace(pattern, channels=1, filters=1, groups=1, samples=1)
    return np.bincount(alone.entries(np.arange(alone.shape[0]))[2], minlength=alone.layout[2]) > 0
