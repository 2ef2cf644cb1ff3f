"""Answers to the kernel's requests for matrices. A wrong answer can only get a certificate rejected."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Array, Integers
from checker.kernel.exact.circulants import PLACES, Torus
from checker.kernel.exact.psd import FormRequest, PeriodicRequest, Request

FLOAT_BITS = 48  # how many bits of a float64 factor can be relied on
MAX_PRECISE = 200  # the largest order that is factored in mpmath
PANEL = 512


def advise(request: Request) -> Array:
    if isinstance(request, PeriodicRequest):
        return _periodic_form(*request)
    if isinstance(request, FormRequest):
        return _form(*request)
    balanced, bits = request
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


def _float_factor(balanced: Integers, bits: int) -> Array | None:
    """A Cholesky factor of the matrix less a shift on its diagonal, which then covers the factor's rounding."""
    if balanced.bound.bit_length() > 2 * bits + 1 and balanced.measure().bound.bit_length() > 2 * bits + 1:
        return None  # an entry exceeds the diagonal, perhaps beyond the range of floats
    matrix, kept = image(balanced, 2 * bits), min(bits, FLOAT_BITS)
    matrix[np.diag_indices_from(matrix)] -= _shift(len(matrix)) * 2.0**-kept
    try:
        factor = _cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    scale = min(bits, 60)
    whole = np.rint(np.multiply(factor, 2.0**scale, out=factor), out=factor).astype(np.int64)
    return whole.astype(object) << (bits - scale) if bits > scale else whole


def _precise_factor(balanced: Integers, bits: int) -> Array | None:
    import mpmath

    with mpmath.workprec(bits + 32):
        shift = mpmath.ldexp(_shift(len(balanced)), bits)
        try:
            factor = mpmath.cholesky(mpmath.matrix(balanced.tolist()) - shift * mpmath.eye(len(balanced)))
        except (ValueError, ZeroDivisionError):
            return None
        return np.array([[int(mpmath.nint(entry)) for entry in row] for row in factor.tolist()], object)


def _form(corner: Integers, cross: Integers, inner: Integers, shift: int, bits: int) -> Array:
    """The block's Schur complement, with a margin.

    A larger form or margin in one layer only makes the later forms larger. So a solver that plans with a wider
    margin stays above the forms proposed here, whichever LAPACK computes them.
    """
    spare = margin(len(corner) + len(inner), min(bits or FLOAT_BITS, FLOAT_BITS))
    with np.errstate(all="ignore"):
        form = image(corner, shift)
        if (used := inner.nonzero.any(0)).any():
            used = slice(None) if used.all() else used
            pivots = image(inner, 0)[used][:, used]
            pivots[np.diag_indices_from(pivots)] *= 1 - spare
            try:
                solved = forward_solve(_cholesky(pivots), image(cross, shift // 2)[:, used].T)
            except np.linalg.LinAlgError:
                raise Rejected("the multipliers of a dense step are too small for its form") from None
            form += solved.T @ solved / (1 + shift % 2)
        diagonal = form.diagonal()
        positive = (diagonal > 0) | corner[np.diag_indices(len(form))].nonzero  # also where the float underflows
        np.fill_diagonal(form, (diagonal * (1 + spare) + (len(form) + 2) * positive) / 2)
    if not (abs(form) < 2.0**62).all():
        raise Rejected("the shift of a dense step is too small for its form to be proposed")
    return np.rint(form).astype(np.int64)


def _periodic_form(corner: Integers, cross: Integers, inner: Integers, torus: Torus, shift: int, bits: int) -> Array:
    """Like `_form`, at each frequency."""
    size, order, _ = corner.shape
    spare = torus_margin(order + inner.shape[1], size, min(bits or FLOAT_BITS, FLOAT_BITS))
    with np.errstate(all="ignore"):
        pivots = symbol(image(inner, -(shift % 2)), torus)
        try:
            form = symbol(image(corner, shift), torus) + eliminated(
                with_margin(pivots, torus, -spare), symbol(image(cross, shift // 2), torus)
            )
        except np.linalg.LinAlgError:
            raise Rejected("the multipliers of a periodic step are too small for its form") from None
        taps = taps_of(with_margin(form, torus, spare), torus)
        taps[0] += np.eye(order) * (size * (order + 1) + 2)  # for rounding each entry of each tap
        taps /= 1 + np.eye(order)
    if not (abs(taps) < 2.0**62).all():
        raise Rejected("the shift of a periodic step is too small for its form to be proposed")
    return np.rint(taps).astype(np.int64)


def torus_margin(order: int, taps: int, bits: int) -> float:
    """Like `margin`, for a stencil: the share to take off both each frequency's diagonal and the stencil's own."""
    return margin(2 * order, bits) + 24 * order * (taps + 1) * 2.0**-PLACES


def symbol(taps: Array, torus: Torus) -> Array:
    """A full stencil's block at each frequency, of which the last axis keeps half."""
    return np.fft.rfftn(taps.reshape(*torus, *taps.shape[1:]), axes=range(len(torus)))


def taps_of(blocks: Array, torus: Torus) -> Array:
    """The inverse of `symbol`."""
    return np.fft.irfftn(blocks, torus, range(len(torus))).reshape(math.prod(torus), *blocks.shape[-2:])


def with_margin(blocks: Array, torus: Torus, share: float) -> Array:
    """In place: each block gains that share of its own diagonal, and of the mean diagonal."""
    at: Any = (..., *np.diag_indices(blocks.shape[-1]))
    blocks[at] += share * (blocks[at].real + taps_of(blocks[at][..., None], torus)[0, :, 0])
    return blocks


def eliminated(pivots: Array, cross: Array) -> Array:
    """cross pivots⁻¹ cross*, at each frequency. Raises LinAlgError unless the pivots are positive definite."""
    sizes = np.sqrt(abs(pivots.diagonal(0, -2, -1)))[..., None]
    lower = np.linalg.cholesky(pivots / sizes / sizes.mT)
    solved = np.linalg.solve(lower, cross.conj().mT / sizes)
    return solved.conj().mT @ solved


def _cholesky(matrix: Array) -> Array:
    """In place, by panels. On a large matrix, NumPy's own takes as long for its copies as for the factor."""
    for first in range(0, len(matrix), PANEL):
        stop = first + PANEL
        panel = matrix[first:, first:stop]
        panel -= matrix[first:, :first] @ matrix[first:stop, :first].T
        panel[:PANEL], matrix[:first, first:stop] = np.linalg.cholesky(panel[:PANEL]), 0
        if len(panel) > PANEL:
            panel[PANEL:] = forward_solve(panel[:PANEL], panel[PANEL:].T).T
    return matrix


def forward_solve(lower: Array, right: Array) -> Array:
    """lower⁻¹ right, by halves: NumPy has no triangular solver, and SciPy takes longer to load than most checks."""
    if len(lower) <= 64:
        sizes = abs(lower).max(1, keepdims=True)  # pivoting on rows of unequal size would lose the small ones
        return np.linalg.solve(lower / sizes, right / sizes)
    half = len(lower) // 2
    top = forward_solve(lower[:half, :half], right[:half])
    return np.concatenate([top, forward_solve(lower[half:, half:], right[half:] - lower[half:, :half] @ top)])
