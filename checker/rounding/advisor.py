"""Answers to the kernel's requests for matrices. A wrong answer can only get a certificate rejected."""

from __future__ import annotations

from typing import Any

import numpy as np

from checker.errors import Rejected
from checker.floats import image
from checker.kernel.integers import Integers


def advise(leaf: dict[str, Any], kind: str, *arguments: Any) -> Integers:
    return _factor(arguments[0], leaf["factor_bits"])


def _factor(balanced: Integers, bits: int) -> Integers:
    """A Cholesky factor of the matrix less a margin on its diagonal, which then covers the factor's rounding."""
    matrix = image(balanced, 2 * bits)
    matrix[np.diag_indices_from(matrix)] -= len(matrix) * 2.0**-bits
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise Rejected("a matrix that must be positive semidefinite has no Cholesky factor") from None
    return Integers.of(np.rint(np.ldexp(factor, bits)).astype(np.int64))
