"""Answers to the kernel's requests for matrices. A wrong answer can only get a certificate rejected."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel.exact.integers import Integers

FLOAT_BITS = 48  # how many bits of a float64 factor can be relied on
MAX_PRECISE = 200  # the largest order that is factored in mpmath


def advise(leaf: dict[str, Any], kind: str, *arguments: Any) -> Integers:
    if kind == "form":
        from checker.elaborate.layers import propose_form

        return propose_form(leaf, *arguments)
    balanced, bits = arguments[0], leaf["factor_bits"]
    factor = _float_factor(balanced, bits)
    if factor is None and bits > FLOAT_BITS and len(balanced) <= MAX_PRECISE:
        factor = _precise_factor(balanced, bits)
    if factor is None:
        raise Rejected("a matrix that must be positive semidefinite has no Cholesky factor")
    return factor


def margin(order: int, bits: int) -> float:
    """A matrix gets its factor on any LAPACK if it stays definite with this share taken off its diagonal.

    The balanced diagonal lies in [1/4, 1), which accounts for a factor of 4.
    """
    return 5 * _shift(order) * 2.0**-bits


def _shift(order: int) -> float:
    """What rounding the factor adds to a row of the residual, in units of its last place.

    The errors are at most 1/2 and as good as independent, so an entry's has a mean magnitude below 1/3.
    """
    return min(order, order / 2 + 4 * math.sqrt(order))


def _float_factor(balanced: Integers, bits: int) -> Integers | None:
    """A Cholesky factor of the matrix less a shift on its diagonal, which then covers the factor's rounding."""
    if balanced.bound.bit_length() > 2 * bits + 1 and balanced.measure().bound.bit_length() > 2 * bits + 1:
        return None  # an entry exceeds the diagonal, perhaps beyond the range of floats
    matrix, kept = image(balanced, 2 * bits), min(bits, FLOAT_BITS)
    matrix[np.diag_indices_from(matrix)] -= _shift(len(matrix)) * 2.0**-kept
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    scale = min(bits, 60)
    whole = Integers.of(np.rint(np.ldexp(factor, scale)).astype(np.int64))
    return whole << (bits - scale) if bits > scale else whole


def _precise_factor(balanced: Integers, bits: int) -> Integers | None:
    import mpmath

    with mpmath.workprec(bits + 32):
        shift = mpmath.ldexp(_shift(len(balanced)), bits)
        try:
            factor = mpmath.cholesky(mpmath.matrix(balanced.tolist()) - shift * mpmath.eye(len(balanced)))
        except (ValueError, ZeroDivisionError):
            return None
        return Integers.of([[int(mpmath.nint(entry)) for entry in row] for row in factor.tolist()])
