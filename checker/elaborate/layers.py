"""The dense forms of a layer-by-layer leaf: each is its block's Schur complement, with a margin.

A larger form or margin in one layer only makes the later forms larger. So a solver that plans with a wider
margin stays above the forms proposed here, whichever LAPACK computes them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from checker.elaborate.advisor import FLOAT_BITS, margin
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel.exact.integers import Array, Integers


def propose_form(leaf: dict[str, Any], corner: Integers, cross: Integers, inner: Integers, shift: int) -> Integers:
    """H, such that [[inner, crossᵀ], [cross, 2^shift (H + Hᵀ) - corner]] is positive definite."""
    spare = margin(len(corner) + len(inner), min(leaf["factor_bits"] or FLOAT_BITS, FLOAT_BITS))
    with np.errstate(all="ignore"):
        form = image(corner, shift)
        if (used := inner.data.any(0)).any():
            pivots = image(inner, 0)[np.ix_(used, used)]
            pivots[np.diag_indices_from(pivots)] *= 1 - spare
            try:
                solved = forward_solve(np.linalg.cholesky(pivots), image(cross, shift // 2)[:, used].T)
            except np.linalg.LinAlgError:
                raise Rejected("the multipliers of a dense step are too small for its form") from None
            form += solved.T @ solved / (1 + shift % 2)
        diagonal = form.diagonal()
        np.fill_diagonal(form, (diagonal * (1 + spare) + (len(form) + 2) * (diagonal > 0)) / 2)
    if not (abs(form) < 2.0**62).all():
        raise Rejected("the shift of a dense step is too small for its form to be proposed")
    return Integers.of(np.rint(np.tril(form)).astype(np.int64))


def forward_solve(lower: Array, right: Array) -> Array:
    """lower⁻¹ right, by halves: NumPy has no triangular solver, and SciPy takes longer to load than most checks."""
    if len(lower) <= 64:
        sizes = abs(lower).max(1, keepdims=True)  # pivoting on rows of unequal size would lose the small ones
        return np.linalg.solve(lower / sizes, right / sizes)
    half = len(lower) // 2
    top = forward_solve(lower[:half, :half], right[:half])
    return np.concatenate([top, forward_solve(lower[half:, half:], right[half:] - lower[half:, :half] @ top)])
