"""Stored floating-point numbers as exact objects. Nothing is rounded."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from checker.errors import InputError
from checker.kernel.exact.integers import Array, Index, Integers
from checker.readers.models.matrix import Matrix


def finite(values: Array) -> Array:
    """As float64, which holds every float16 and float32 exactly."""
    floats = np.asarray(values, dtype=np.float64)
    if not np.isfinite(floats).all():
        raise InputError("a weight or a bias is NaN or infinite; all must be finite")
    return floats


def exact_vector(values: Array) -> tuple[Fraction, ...]:
    return tuple(map(Fraction, finite(values).ravel().tolist()))


def sparse_matrix(
    shape: tuple[int, int], rows: Index, columns: Index, values: Array, scales: Sequence[Fraction] | None = None
) -> Matrix:
    """The matrix with scales[row] * value at each place. Places may come in any order, but only once."""
    floats = finite(values)
    kept = np.flatnonzero(floats)
    kept = kept[np.argsort(rows[kept].astype(np.intp) * shape[1] + columns[kept], kind="stable")]
    fractions, exponents = np.frexp(floats[kept])
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    zeros = np.bitwise_count((mantissas & -mantissas) - 1).astype(np.int64)
    places = rows[kept].astype(np.intp), columns[kept].astype(np.intp)
    row_scales = (Fraction(1),) * shape[0] if scales is None else tuple(scales)
    return Matrix(shape, *places, Integers.of(mantissas >> zeros), exponents + zeros - 53, row_scales)


def dense_matrix(values: Array, scales: Sequence[Fraction] | None = None) -> Matrix:
    rows, columns = np.nonzero(values)
    return sparse_matrix((values.shape[0], values.shape[1]), rows, columns, values[rows, columns], scales)
