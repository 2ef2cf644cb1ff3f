"""The least level of a small leaf from the kernel's own Q, for drafts whose Q is definite by less than float64 sees."""

from __future__ import annotations

import math

import numpy as np
from flint import fmpq

from checker.elaborate.advisor import margin
from checker.elaborate.float_leaf import FloatLeaf, atoms_of
from checker.kernel.exact.polynomials import Polynomial
from checker.kernel.rules.sos import leaf as sos

BITS = 128
MAX_ORDER = 48


def least_level(leaf: FloatLeaf, quadratic: Polynomial, bilinear: bool) -> float:
    """For objective + cuts = quadratic, and a factor of BITS bits. Infinite if there is none, or Q is too large."""
    if leaf.basis(atoms_of([quadratic])).order > MAX_ORDER:
        return math.inf
    import mpmath

    excess = {(): fmpq(0)} | {monomial: -c for monomial, c in quadratic.items()}
    exact = sos.gram(leaf.substitution, excess, leaf.objective(bilinear).rest).data
    used = np.append(exact[:, :-1].any(0), True)
    rows = exact[used][:, used].tolist()
    with mpmath.workprec(2 * BITS):
        kept = 1 - mpmath.mpf(margin(len(rows), BITS))
        needed = mpmath.mpf(0)
        if len(rows) > 1:
            matrix = mpmath.matrix([row[:-1] for row in rows[:-1]])
            for k in range(matrix.rows):
                matrix[k, k] *= kept
            try:
                factor = mpmath.cholesky(matrix)
            except (ValueError, ZeroDivisionError):
                return math.inf
            column: list[mpmath.mpf] = []
            for k in range(matrix.rows):
                column.append(
                    (rows[-1][k] - mpmath.fdot((factor[k, j], v) for j, v in enumerate(column))) / factor[k, k]
                )
            needed = mpmath.fdot(column, column) / kept
        level = float(mpmath.ldexp(needed - rows[-1][-1], -3 * leaf.bits - 1))  # the scale of sos.gram
    return level + 2.0 ** (2 - leaf.bits)  # the kernel rounds the constant, level included
