"""Positive semidefiniteness of integer matrices, by two exact forms of LDLᵀ."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.problem import MAX_BITS

# (leaf, kind, *arguments) -> a matrix. It may use floating point: its answers are checked, not trusted.
Advisor: TypeAlias = Callable[..., Integers]

ELIMINATED = 16  # up to this order, elimination is used
MAX_ELIMINATED = 1 << 21  # order² times the bits of an entry, which is about the size of one row at the end


class Advice:
    """The lower triangular matrices that one leaf needs: in turn from a sealed leaf, or else from the advisor."""

    def __init__(self, leaf: dict[str, Any], advisor: Advisor | None) -> None:
        self.leaf, self.advisor = leaf, advisor
        self.bits = fields.integer(leaf["factor_bits"], "factor_bits", 0, MAX_BITS)
        self.sealed: Iterator[Any] | None = (
            iter(fields.sequence(leaf["sealed"], "sealed")) if "sealed" in leaf else None
        )

    def triangle(self, order: int, kind: str, *arguments: Any) -> Integers:
        if self.sealed is not None or self.advisor is None:
            return fields.triangle(next(self.sealed or iter(()), None), f"the sealed {kind}", order)
        copies = (Integers(a.data.copy(), a.bound) if isinstance(a, Integers) else a for a in arguments)
        answer = self.advisor(self.leaf, kind, *copies)  # it must not edit what its answer is checked against
        integral = answer.data.dtype != object or set(map(type, answer.data.flat)) == {int}
        fields.require(integral and answer.shape == (order, order), f"the proposed {kind} is malformed")
        return Integers.of(np.tril(answer.data))

    def finish(self) -> None:
        fields.require(self.sealed is None or not list(self.sealed), "a sealed leaf has a matrix too many")


def require_psd(matrix: Integers, advice: Advice, what: str) -> None:
    """With factor_bits = 0, every order is eliminated, which also accepts singular matrices."""
    fields.require(np.array_equal(matrix.data, matrix.data.T), f"{what} is not symmetric")
    used = matrix.data.any(0)
    if not used.all():
        matrix = matrix[np.ix_(used, used)]
    if len(matrix) <= ELIMINATED or not advice.bits:
        size = len(matrix) ** 2 * max(16, matrix.measure().bound.bit_length())
        fields.require(size <= MAX_ELIMINATED, f"{what} is too large for elimination")
        fields.require(eliminates(matrix), f"{what} is not positive semidefinite")
    else:
        fields.require((matrix.data.diagonal() > 0).all(), f"{what} is not positive semidefinite")
        balanced = balance(matrix, advice.bits)
        factor = advice.triangle(len(matrix), "factor", balanced)
        fields.require(dominates(balanced, factor), f"{what} is not shown positive semidefinite by its factor")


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


def balance(matrix: Integers, bits: int) -> Integers:
    """floor(S Q S), for the diagonal S of powers of two that brings the diagonal just below 4^bits."""
    exponents = np.array([bits - (entry.bit_length() + 1) // 2 for entry in matrix.data.diagonal().tolist()])
    return matrix.scaled(exponents[:, None] + exponents)


def dominates(balanced: Integers, factor: Integers) -> bool:
    """Whether balanced - L Lᵀ is diagonally dominant, with room for an error below 1 in each entry."""
    order, step = len(balanced), 256
    surplus = Integers.zeros(order) - order
    for start in range(0, order, step):  # the lower triangle, tile by tile: L is often sparse
        rows = slice(start, start + step)
        for first in range(0, start + 1, step):
            columns = slice(first, first + step)
            residual = balanced[rows, columns] - factor[rows, : first + step] @ factor[columns, : first + step].T
            size = abs(residual)
            surplus = surplus.replaced(rows, surplus[rows] - size.sum(1))
            if first < start:
                surplus = surplus.replaced(columns, surplus[columns] - size.sum(0))
            else:
                diagonal = np.diag_indices(len(residual))
                surplus = surplus.replaced(rows, surplus[rows] + residual[diagonal] + size[diagonal])
    return bool((surplus.data >= 0).all())
