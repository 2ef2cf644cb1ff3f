"""Floating-point images of exact objects, for untrusted code only."""

from __future__ import annotations

import numpy as np

from checker.kernel.exact.integers import Array, Integers
from checker.kernel.exact.matrix import Matrix


def image(integers: Integers, bits: int) -> Array:
    """integers / 2^bits, in floating point."""
    drop = max(0, integers.bound.bit_length() - 1000)
    return np.ldexp((integers >> drop if drop else integers).data.astype(np.float64), drop - bits)


def entries_image(matrix: Matrix) -> Array:
    """The entries at (matrix.rows, matrix.columns), in floating point."""
    scales = np.array([float(scale) for scale in matrix.scales])
    return np.ldexp(image(matrix.mantissas, 0) * scales[matrix.rows], matrix.exponents)


def dense_image(matrix: Matrix) -> Array:
    result = np.zeros(matrix.shape)
    result[matrix.rows, matrix.columns] = entries_image(matrix)
    return result
