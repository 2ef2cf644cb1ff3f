"""The kernel's operators in floating point, as objects that multiply with `@`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from checker.elaborate.floats import coefficients_image
from checker.kernel import Array, Index, Operator
from checker.kernel.model.patterns import Dense, Pattern, Sparse


class FloatBlock(NamedTuple):
    rows: Index
    columns: Index
    pattern: Pattern
    coefficients: Array


class FloatOperator(NamedTuple):
    """A large matrix with convolutions or skip connections, applied without being formed. `flipped` transposes it."""

    shape: tuple[int, int]
    blocks: Sequence[FloatBlock]
    flipped: bool = False

    @property
    def T(self) -> FloatOperator:
        return FloatOperator(self.shape[::-1], self.blocks, not self.flipped)

    def __abs__(self) -> FloatOperator:
        return self._replace(blocks=[block._replace(coefficients=abs(block.coefficients)) for block in self.blocks])

    def __matmul__(self, columns: Array) -> Array:
        vectors = columns.reshape(len(columns), -1)
        result = np.zeros((self.shape[0], vectors.shape[1]))
        for rows, sources, pattern, coefficients in self.blocks:
            if self.flipped:
                result[sources] += pattern.backward(coefficients, vectors[rows].T).T
            else:
                result[rows] += pattern.forward(coefficients, vectors[sources].T).T
        return result.reshape(self.shape[0], *columns.shape[1:])

    def max(self) -> float:
        return max(float(block.coefficients.max(initial=0)) for block in self.blocks)


def operator_image(operator: Operator) -> Any:
    """An array, a SciPy sparse array, or `FloatOperator`: whichever multiplies fastest."""
    blocks = [FloatBlock(*block[:3], coefficients_image(block)) for block in operator.blocks]
    structured = any(not isinstance(block.pattern, Dense | Sparse) for block in blocks)
    if structured and operator.shape[0] * operator.shape[1] > 1 << 24:
        return FloatOperator(operator.shape, blocks)
    return unrolled(operator.shape, blocks)


def unrolled(shape: tuple[int, int], blocks: Sequence[FloatBlock]) -> Any:
    """A dense array, or a SciPy sparse one where the matrix is large and mostly zero."""
    if shape[0] * shape[1] <= max(1 << 16, 16 * sum(block.pattern.size for block in blocks)):
        dense = np.zeros(shape)
        for block in blocks:
            if isinstance(block.pattern, Dense):
                dense[np.ix_(block.rows, block.columns)] = block.coefficients
            else:
                values, *places = _entries(block)
                dense[*places] = values
        return dense
    from scipy.sparse import csr_array

    values, rows, columns = map(np.concatenate, zip(*map(_entries, blocks), (np.zeros(0, np.intp),) * 3, strict=True))
    kept = values != 0
    return csr_array((values[kept].astype(float), (rows[kept], columns[kept])), shape)


def _entries(block: FloatBlock) -> tuple[Array, Index, Index]:
    k, columns, at = block.pattern.entries(np.arange(len(block.rows)))
    return block.coefficients.ravel()[at], block.rows[k], block.columns[columns]
