"""Factors, inverses and step lengths in the cones of non-negative vectors and semidefinite matrices.

Each `rate` is the reciprocal of the step at which the point leaves its cone, and at most 0 if it never does.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import get_blas_funcs
from scipy.linalg.lapack import dpotrf, dstev, dsyevr, dsygst, get_lapack_funcs

from checker.kernel import Array

EXACT = 160  # above this order, Lanczos estimates the step


def cholesky(matrix: Array) -> Array | None:
    """The lower factor, or None if the matrix is not positive definite."""
    factor, failed = dpotrf(matrix.T, lower=1)
    return None if failed or not np.isfinite(factor[-1, -1]) else factor


def inverse(factor: Array) -> Array:
    half = get_lapack_funcs("potri", [factor])(factor, lower=1)[0]
    result = half.T + half
    np.fill_diagonal(result, half.diagonal())
    return result


def symmetric(matrices: Array) -> Array:
    result = matrices + matrices.swapaxes(-1, -2)
    result *= 0.5
    return result


def inner(first: Array, second: Array) -> float:
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))


def vector_rate(point: Array, change: Array) -> float:
    return float((-change / point).max(initial=0.0))


def stack_rate(points: Array, changes: Array) -> float:
    roots = np.linalg.inv(np.linalg.cholesky(points))
    return -float(np.linalg.eigvalsh(roots @ changes @ roots.swapaxes(1, 2)).min())


def matrix_rate(factor: Array, change: Array, steps: int) -> float:
    """Minus the least eigenvalue of L⁻¹ change L⁻ᵀ. An estimate may be too low, so the step must be tested."""
    order = len(factor)
    if order <= EXACT:
        reduced = dsygst(change.T, factor, lower=1)[0]
        return -float(dsyevr(reduced, compute_v=0, range="I", lower=1, il=1, iu=1, overwrite_a=1)[0][0])
    gemv, symv, trsv = get_blas_funcs(("gemv", "symv", "trsv"), [factor])
    change = change.astype(factor.dtype, copy=False)
    basis, diagonal, beside = np.empty((steps + 1, order), factor.dtype), [], []
    basis[0] = np.random.default_rng(0).standard_normal(order)
    basis[0] /= np.linalg.norm(basis[0])
    for k in range(steps):
        image = trsv(factor, symv(1.0, change.T, trsv(factor, basis[k], lower=1, trans=1)), lower=1)
        parts = gemv(1.0, basis[: k + 1].T, image, trans=1)
        image -= gemv(1.0, basis[: k + 1].T, parts)
        diagonal.append(parts[-1])
        beside.append(np.sqrt(inner(image, image)))
        values, vectors, _ = dstev(diagonal, beside[: max(k, 1)])
        doubt = abs(beside[-1] * vectors[-1, 0])
        if not beside[-1] > 1e-12 or (k >= 5 and doubt <= 0.01 * max(1.0, -values[0])):
            break
        basis[k + 1] = image / beside[-1]
    return float(doubt - values[0])
