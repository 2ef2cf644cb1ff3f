"""Matrices that commute with translations, and their positive semidefiniteness on a torus, one frequency at a time.

This is the only place where roots of unity occur. proofs/frequencies.md has the argument.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.psd import Hints, require_psd

PLACES = 40  # of the roots of unity, and of the entries that they multiply

Torus = tuple[int, ...]  # the number of cells along each axis


class Stencil(NamedTuple):
    """The matrix with taps[t, a, b] in the row (a, x) and the column (b, x + offsets[t]), for each cell x.

    a and b are channels. On a torus, cells are added modulo its size, and taps that meet add up.
    A stencil is *full* if its offsets are `cells(torus)`.
    """

    offsets: Index
    taps: Integers

    @property
    def T(self) -> Stencil:
        return Stencil(-self.offsets, self.taps.moved(lambda plane: plane.swapaxes(1, 2)))

    def times(self, full: Integers, torus: Torus) -> Integers:
        """The product with a full stencil, which is full again."""
        (count, height, width), (size, _, columns) = self.taps.shape, full.shape
        shifted = full[flat(cells(torus) - self.offsets[:, None], torus)]
        right = shifted.moved(lambda plane: plane.transpose(0, 2, 1, 3)).reshape(count * width, size * columns)
        return (_side_by_side(self.taps) @ right).reshape(height, size, columns).moved(lambda p: p.swapaxes(0, 1))

    def gram(self) -> Stencil:
        """A stencil with the quadratic form of self @ self.T: one tap stands for itself and for its mirror image."""
        first, second = np.tril_indices(len(self.offsets))
        offsets, groups = np.unique(self.offsets[first] - self.offsets[second], axis=0, return_inverse=True)
        taps, members = [], np.split(np.argsort(groups.ravel()), np.bincount(groups.ravel()).cumsum())
        for offset, pairs in zip(offsets, members, strict=False):  # only a tap with itself gives the offset 0
            left, right = (_side_by_side(self.taps[at[pairs]]) for at in (first, second))
            taps.append(((left @ right.T) << int(offset.any()))[None])
        return Stencil(offsets, Integers.join(taps))


def cells(torus: Torus) -> Index:
    """The coordinates of each cell, in row-major order."""
    return np.indices(torus).reshape(len(torus), -1).T


def flat(coordinates: Index, torus: Torus) -> Index:
    """The inverse of `cells`, modulo the torus."""
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(coordinates, -1, 0)), torus, "wrap"))


def transposed(full: Integers, torus: Torus) -> Integers:
    return full[flat(-cells(torus), torus)].moved(lambda plane: plane.swapaxes(1, 2))


def plus_diagonal(taps: Integers, entries: Integers) -> Integers:
    """Where the first tap has the offset 0."""
    at = (0, *np.diag_indices(taps.shape[1]))
    return taps.replaced(at, taps[at] + entries)


def require_psd_on_torus(matrix: Stencil, torus: Torus, hints: Hints, what: str) -> None:
    """That the quadratic form is nowhere negative. The matrix need not be symmetric. Its first offset is 0."""
    fields.require(16 <= hints.bits <= 62, "a step on a torus needs factor_bits from 16 to 62")  # a limit on work
    (count, order, _), period = matrix.taps.shape, math.lcm(*torus)
    diagonal = matrix.taps[(0, *np.diag_indices(order))].tolist()
    shifts = np.array([(PLACES - entry.bit_length()) // 2 for entry in diagonal], np.int32)
    balanced = matrix.taps.scaled(shifts[:, None] + shifts)
    fields.require(balanced.bound < 1 << PLACES + 16, f"{what} is not positive semidefinite")
    # In a block's real or imaginary part, a tap is off by under 1 for its floor, and by |tap| / 2^PLACES for its root.
    # The sum's own floor adds under 1. Each such error stands twice in its row, and twice in its column's row.
    error = abs(balanced).sum(0).ceil(PLACES) + (count + 1)
    allowance = (error + error.T).sum(1) * 2
    at, roots, frequencies = np.diag_indices(order), _roots(period), cells(torus)
    mirrors = flat(-frequencies, torus)
    kept = np.flatnonzero(np.arange(len(mirrors)) <= mirrors)  # opposite frequencies have conjugate blocks
    for some in np.array_split(kept, min(len(kept), 1 + (len(kept) * max(order**2, count) >> 21))):
        angles = frequencies[some] * (period // np.array(torus)) @ matrix.offsets.T % period
        sums = roots[:, angles].reshape(-1, count) @ balanced.reshape(count, -1)
        parts = (sums >> PLACES).reshape(2, len(some), order, order)
        for k, frequency in enumerate(some):
            real, imaginary = parts[0, k] + parts[0, k].T, parts[1, k] - parts[1, k].T
            real = real.replaced(at, real[at] - allowance)
            block = real if mirrors[frequency] == frequency else _real_matrix(real, imaginary)
            require_psd([[block]], hints, what)


def cosine_below(numerator: int, denominator: int) -> int:
    """An integer below 2^PLACES cos(2π numerator / denominator), by less than 2."""
    return _nearby(fmpq(2 * numerator, denominator)) - 1


@lru_cache(16)
def _roots(period: int) -> Integers:
    """The cosines, and the sines, of the multiples of 2π / period."""
    return Integers.of([[_nearby(fmpq(2 * k, period) - fmpq(turn, 2)) for k in range(period)] for turn in (0, 1)])


def _nearby(angle: fmpq) -> int:
    """An integer within less than 1 of 2^PLACES cos(π angle)."""
    with ctx.workprec(4 * PLACES):
        ball = arb.cos_pi_fmpq(angle) * (1 << PLACES)
        whole = int((ball + arb(fmpq(1, 2))).mid().floor().unique_fmpz() or 0)
        fields.require(abs(ball - whole) < 1, "a root of unity could not be enclosed")
    return whole


def _real_matrix(real: Integers, imaginary: Integers) -> Integers:
    return Integers.join([Integers.join([real, -imaginary], 1), Integers.join([imaginary, real], 1)])


def _side_by_side(taps: Integers) -> Integers:
    count, height, width = taps.shape
    return taps.moved(lambda plane: plane.swapaxes(0, 1)).reshape(height, count * width)
