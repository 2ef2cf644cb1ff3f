"""A matrix as a list of entries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from checker.kernel.exact.integers import Array, Index, Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.network import Layer, as_words
from checker.kernel.model.operators import Operator
from checker.kernel.model.patterns import Sparse


@dataclass(frozen=True, eq=False)
class Matrix:
    """Entry (rows[k], columns[k]) is scales[rows[k]] * mantissas[k] * 2^exponents[k], sorted by row and column."""

    shape: tuple[int, int]
    rows: Index
    columns: Index
    mantissas: Integers
    exponents: Array
    scales: tuple[Fraction, ...]

    def operator(self) -> Operator:
        pattern = Sparse(self.shape, self.rows, self.columns)
        return Operator.listed(pattern, self.mantissas, self.exponents, Palette.of(self.scales))

    def canonical(self, layer: Layer) -> Iterator[bytes]:
        yield f"{self.shape[0]} {self.shape[1]} {len(self.rows)}\n".encode()
        for words in self.scales, layer.bias, layer.activations:
            yield (" ".join(map(str, words)) + "\n").encode()
        yield from map(as_words, (self.rows, self.columns, self.mantissas.data, self.exponents))
