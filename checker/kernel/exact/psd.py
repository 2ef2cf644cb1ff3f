"""Positive semidefiniteness of integer matrices, by two exact forms of LDLᵀ.

A small matrix is eliminated. A large one needs a hint: an approximate Cholesky factor, which is then checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Array, Integers

ELIMINATED = 16  # up to this order, elimination is used
MAX_ELIMINATED = 1 << 21  # order² times the bits of an entry, which is about the size of one row at the end
MAX_FACTOR_BITS = 4096
TILE = 512  # columns of a large matrix that are worked on at once


class FactorRequest(NamedTuple):
    """Asks for a lower triangular L with L Lᵀ a little below `matrix`, whose diagonal is just below 4^bits."""

    matrix: Integers
    bits: int


class FormRequest(NamedTuple):
    """Asks for a lower triangular H that makes [[inner, crossᵀ], [cross, 2^shift (H + Hᵀ) - corner]] definite."""

    corner: Integers
    cross: Integers
    inner: Integers
    shift: int
    bits: int


class PeriodicRequest(NamedTuple):
    """The same for matrices that are full stencils on a torus (circulants.py). H has a triangle for each cell."""

    corner: Integers
    cross: Integers
    inner: Integers
    torus: tuple[int, ...]
    shift: int
    bits: int


Request: TypeAlias = FactorRequest | FormRequest | PeriodicRequest
# Untrusted help, which may use floating point. A wrong answer can only get a certificate rejected.
Advisor: TypeAlias = Callable[[Request], Array]


class Seal(NamedTuple):
    """What a leaf says about its hints: the bits of its factors and, if it is sealed, the hints themselves."""

    bits: int
    triangles: list[list[list[int]]] | None

    @staticmethod
    def decode(leaf: dict[str, Any]) -> Seal:
        bits = fields.integer(leaf["factor_bits"], "factor_bits", 0, MAX_FACTOR_BITS)
        given = fields.sequence(leaf.get("sealed", []), "sealed")
        return Seal(bits, [fields.triangle(rows, "a sealed matrix") for rows in given] if "sealed" in leaf else None)


class Hints:
    """The lower triangular matrices that one leaf needs, in turn: from its seal, or else from the advisor."""

    def __init__(self, seal: Seal, advisor: Advisor | None) -> None:
        self.bits, self._advisor = seal.bits, advisor if seal.triangles is None else None
        self._left = list(reversed(seal.triangles or []))

    def triangle(self, order: int, request: Request) -> Integers:
        return self._sealed(order) if self._advisor is None else _proposed(self._advisor, request, (order, order))

    def triangles(self, count: int, order: int, request: Request) -> Integers:
        if self._advisor is None:
            return Integers.join([self._sealed(order)[None] for _ in range(count)])
        return _proposed(self._advisor, request, (count, order, order))

    def _sealed(self, order: int) -> Integers:
        fields.require(self._left and len(self._left[-1]) == order, f"the leaf lacks a sealed matrix of order {order}")
        rows = [Integers.of(row) for row in self._left.pop()]
        matrix = np.zeros((order, order), np.result_type(np.int64, *{row.data.dtype for row in rows}))
        for i, row in enumerate(rows):
            matrix[i, i + 1 - len(row) : i + 1] = row.data
        return Integers.of(matrix)

    def finish(self) -> None:
        fields.require(not self._left, "a sealed leaf has a matrix too many")


def _proposed(advisor: Advisor, request: Request, shape: tuple[int, ...]) -> Integers:
    answer = advisor(type(request)(*map(_read_only, request)))
    integral = answer.dtype == np.int64 or set(map(type, answer.flat)) == {int}
    fields.require(integral and answer.shape == shape, "a proposed matrix is malformed")
    return Integers.of(np.tril(answer))


def _read_only(part: Any) -> Any:
    """The advisor must not edit what its answer is checked against."""
    return part.moved(lambda plane: np.broadcast_to(plane, plane.shape)) if isinstance(part, Integers) else part


def require_psd(blocks: Sequence[Sequence[Integers]], hints: Hints, what: str) -> None:
    """Of a matrix given as rows of blocks. With factor_bits = 0 it is always eliminated, so it may be singular."""
    used = [
        np.any([block.nonzero.any(1) for block in row] + [other[k].nonzero.any(0) for other in blocks], 0)
        for k, row in enumerate(blocks)
    ]
    if not all(kept.all() for kept in used):  # zero rows and columns do not matter
        blocks = [
            [b[np.ix_(i, j)] for b, j in zip(row, used, strict=True)] for row, i in zip(blocks, used, strict=True)
        ]
    order = sum(len(row[0]) for row in blocks)
    if order <= ELIMINATED or not hints.bits:
        fields.require(order**2 * 16 <= MAX_ELIMINATED, f"{what} is too large for elimination")
        matrix = Integers.of(_joined(blocks).data)
        fields.require(_symmetric(matrix), f"{what} is not symmetric")
        fields.require(order**2 * matrix.bound.bit_length() <= MAX_ELIMINATED, f"{what} is too large for elimination")
        fields.require(eliminates(matrix), f"{what} is not positive semidefinite")
        return
    diagonals = [row[k][np.diag_indices(len(row[k]))] for k, row in enumerate(blocks)]
    fields.require(all((diagonal > 0).all() for diagonal in diagonals), f"{what} is not positive semidefinite")
    # floor(S Q S), for the diagonal S of powers of two that brings the diagonal just below 4^bits.
    shifts = [np.array([hints.bits - (n.bit_length() + 1) // 2 for n in d.tolist()], np.int32) for d in diagonals]
    step = 1 + (1 << 16) // order  # rows whose temporary arrays stay in the cache
    bands = (
        [
            block[k : k + step].scaled(rows[k : k + step, None] + columns)
            for block, columns in zip(row, shifts, strict=True)
        ]
        for row, rows in zip(blocks, shifts, strict=True)
        for k in range(0, len(rows), step)
    )
    balanced = _joined(bands)
    fields.require(_symmetric(balanced), f"{what} is not symmetric")
    factor = hints.triangle(order, FactorRequest(balanced, hints.bits))
    fields.require(dominates(balanced, factor), f"{what} is not shown positive semidefinite by its factor")


def _joined(blocks: Iterable[Sequence[Integers]]) -> Integers:
    return Integers.join([Integers.join(row, 1) for row in blocks])


def _symmetric(matrix: Integers) -> bool:
    bands = (
        (plane[k : k + 64, : k + 64], plane[: k + 64, k : k + 64])
        for plane in matrix.planes
        for k in range(0, len(plane), 64)
    )
    return all(np.array_equal(left, above.T) for left, above in bands)


def eliminates(matrix: Integers) -> bool:
    """Fraction-free LDLᵀ (Bareiss): no pivot is negative, and a zero pivot has a zero row."""
    rest, previous = matrix.data.astype(object), 1
    while len(rest):
        pivot, row, rest = rest[0, 0], rest[0, 1:], rest[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        if pivot:
            rest, previous = (pivot * rest - np.outer(row, row)) // previous, pivot
    return True


def dominates(balanced: Integers, factor: Integers) -> bool:
    """Whether balanced - L Lᵀ is diagonally dominant, with room for the floor's error below 1 in each entry."""
    order = len(balanced)
    surplus = Integers.zeros(order) - order
    for first in range(0, order, TILE):  # some columns, from the diagonal down
        stop = first + TILE
        residual = balanced[first:, first:stop] - factor[first:, :stop] @ factor[first:stop, :stop].T
        size, diagonal = abs(residual), np.diag_indices(residual.shape[1])
        # By symmetry, each column is the rest of the row with its number. Each later row has its own part here.
        change = Integers.join([residual[diagonal] + size[diagonal] - size.sum(0), -size[TILE:].sum(1)])
        surplus = surplus.replaced(np.s_[first:], surplus[first:] + change)
    return bool((surplus >= 0).all())
