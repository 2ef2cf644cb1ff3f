"""The kernel's operators in floating point, as objects that multiply with `@`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from checker.elaborate.floats import coefficients_image
from checker.kernel import Array, Index, Operator
from checker.kernel.model.patterns import Convolution, Dense, Diagonal, Pattern, Sparse


class FloatBlock(NamedTuple):
    rows: Index
    columns: Index
    pattern: Pattern
    coefficients: Array


class FloatOperator:
    """A matrix with convolutions or skip connections, applied block by block without being formed."""

    def __init__(self, shape: tuple[int, int], blocks: Sequence[FloatBlock]) -> None:
        self.shape, self.blocks, self._flipped = shape, blocks, False
        self._parts = [((_run(block.rows), _run(block.columns)), _multiplier(block)) for block in blocks]

    @property
    def T(self) -> FloatOperator:
        other = copy(self)
        other.shape, other._flipped = self.shape[::-1], not self._flipped
        return other

    def mapped(self, change: Callable[[Array], Array]) -> FloatOperator:
        """With `change` applied to the coefficients."""
        blocks = [block._replace(coefficients=change(block.coefficients)) for block in self.blocks]
        return FloatOperator(self.shape[::-1], blocks).T if self._flipped else FloatOperator(self.shape, blocks)

    def __abs__(self) -> FloatOperator:
        return self.mapped(abs)

    def astype(self, dtype: Any) -> FloatOperator:
        return self.mapped(lambda coefficients: coefficients.astype(dtype))

    def __matmul__(self, columns: Array) -> Array:
        dtype = np.result_type(columns, *(block.coefficients for block in self.blocks))
        vectors = np.ascontiguousarray(columns, dtype).reshape(len(columns), -1)
        images = [
            (ends[self._flipped], multiply(vectors[ends[not self._flipped]], self._flipped))
            for ends, multiply in (self._parts if vectors.size else ())
        ]
        if len(images) == 1 and isinstance(images[0][0], slice) and len(images[0][1]) == self.shape[0]:
            result = images[0][1]
        else:
            result = np.zeros((self.shape[0], vectors.shape[1]), dtype)
            for rows, image in images:
                result[rows] += image
        return result.reshape(self.shape[0], *columns.shape[1:])

    def max(self) -> float:
        return max(float(block.coefficients.max(initial=0)) for block in self.blocks)


def _run(places: Index) -> Index | slice:
    """A slice, if the places are consecutive."""
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places


def _multiplier(block: FloatBlock) -> Callable[[Array, bool], Array]:
    """(columns, flipped) -> their product with the block's own matrix, or with its transpose."""
    pattern, coefficients = block.pattern, block.coefficients
    if isinstance(pattern, Diagonal):
        return lambda columns, _: coefficients[:, None] * columns
    if isinstance(pattern, Convolution) and pattern.shape[0] * pattern.shape[1] > pattern.size:
        return lambda columns, flipped: (pattern.backward if flipped else pattern.forward)(coefficients, columns.T).T
    alone = FloatBlock(np.arange(pattern.shape[0]), np.arange(pattern.shape[1]), pattern, coefficients)
    matrix = unrolled(pattern.shape, [alone]).astype(coefficients.dtype, copy=False)
    both = matrix, matrix.T
    return lambda columns, flipped: both[flipped] @ columns


def operator_image(operator: Operator) -> Any:
    """An array, a SciPy sparse array, or `FloatOperator`: whichever multiplies fastest."""
    blocks = [FloatBlock(*block[:3], coefficients_image(block)) for block in operator.blocks]
    structured = any(not isinstance(block.pattern, Dense | Sparse) for block in blocks)
    if structured and operator.shape[0] * operator.shape[1] > max(1 << 17, 2 * operator.size):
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
