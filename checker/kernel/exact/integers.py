"""Arrays of integers that cannot overflow.

An array carries a bound on the magnitude of its entries. Each operation first derives a bound for its
result, and runs on int64 only if that bound fits; otherwise it runs on Python's integers or in FLINT.
So the arithmetic is that of the mathematical integers, and int64 is only a faster way to store them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from flint import fmpz_mat
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = Any  # a Boolean array; NumPy's own types cannot tell one from a scalar after `any(axis)`
Operand: TypeAlias = "Integers | int"

WORD = 1 << 63


class Integers:
    """An immutable array, of one or more dimensions, with abs(entry) <= bound."""

    __array_ufunc__ = None  # NumPy must not take over `array * integers`: it would skip the bound

    def __init__(self, data: Array, bound: int, measured: bool = False) -> None:
        self.data = data.astype(np.int64, copy=False) if bound < WORD else data
        self.bound, self._measured = bound, measured

    @staticmethod
    def of(values: Integers | int | Sequence[Any] | Array) -> Integers:
        """From an integer or Boolean array, or from nested lists of Python integers."""
        if isinstance(values, Integers):
            return values
        if isinstance(values, int):
            return Integers(np.array([values], dtype=object), abs(values), True)
        data = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        if data.dtype.kind not in "biO":
            raise TypeError(f"not an array of integers: {data.dtype}")
        bound = 1 if data.dtype == bool else _magnitude(data)
        return Integers(data if bound < WORD else data.astype(object, copy=False), bound, True)

    @staticmethod
    def zeros(*shape: int) -> Integers:
        return Integers(np.zeros(shape, dtype=np.int64), 0, True)

    @staticmethod
    def join(parts: Sequence[Integers], axis: int = 0) -> Integers:
        return Integers(np.concatenate([part.data for part in parts], axis), max(part.bound for part in parts))

    @staticmethod
    def where(mask: Mask, first: Operand, second: Operand) -> Integers:
        return _apply(partial(np.where, mask), max, first, second)

    def measure(self) -> Integers:
        """Replace the derived bound by the true one. The entries do not change."""
        if not self._measured:
            self.bound, self._measured = _magnitude(self.data), True
            if self.bound < WORD:
                self.data = self.data.astype(np.int64, copy=False)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def T(self) -> Integers:
        return Integers(self.data.T, self.bound, self._measured)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Integers:
        return Integers(self.data[index], self.bound)

    def item(self, *index: int) -> int:
        return int(self.data[index])

    def tolist(self) -> Any:
        return self.data.tolist()

    def reshape(self, *shape: int) -> Integers:
        return Integers(self.data.reshape(shape), self.bound, self._measured)

    def replaced(self, index: Any, values: Operand) -> Integers:
        """A copy with `values` written at `index`."""
        new = Integers.of(values)
        data = self.data.astype(np.result_type(self.data, new.data))
        data[index] = values if isinstance(values, int) else new.data
        return Integers(data, max(self.bound, new.bound))

    def __neg__(self) -> Integers:
        return Integers(-self.data, self.bound, self._measured)

    def __abs__(self) -> Integers:
        return Integers(np.abs(self.data), self.bound, self._measured)

    def __add__(self, other: Operand) -> Integers:
        return _apply(np.add, operator.add, self, other)

    def __sub__(self, other: Operand) -> Integers:
        return _apply(np.subtract, operator.add, self, other)

    def __mul__(self, other: Operand | Mask) -> Integers:
        if isinstance(other, np.ndarray) and other.dtype == bool:
            return Integers(self.data * other, self.bound)
        return _apply(np.multiply, operator.mul, self, Integers.of(other))

    def __floordiv__(self, positive: Operand) -> Integers:
        return _apply(np.floor_divide, lambda a, _: a, self, positive)

    def __lshift__(self, bits: int) -> Integers:
        return _apply(np.left_shift, lambda a, _: a << bits, self, bits)

    def __rshift__(self, bits: int) -> Integers:
        """Divide by 2^bits and round down."""
        return Integers(self.data >> bits, (self.bound >> bits) + 1)

    def ceil(self, bits: int) -> Integers:
        """Divide by 2^bits and round up."""
        return -(-self >> bits)

    def inexact(self, bits: int) -> Mask:
        """Where division by 2^bits leaves a remainder."""
        return _apply(np.bitwise_and, lambda _, b: b, self, (1 << bits) - 1).data != 0

    def scaled(self, exponents: Array) -> Integers:
        """Multiply each entry by its own power of two, and round down."""
        up = np.maximum(exponents, 0)
        raised = _apply(np.left_shift, operator.lshift, self, Integers.of(up)) if up.any() else self
        return Integers(raised.data >> (up - exponents), raised.bound).measure()

    def sqrt(self) -> Integers:
        """Square roots of non-negative entries, rounded up."""
        roots = [math.isqrt(value - 1) + 1 if value else 0 for value in self.data.ravel().tolist()]
        return Integers.of(roots).reshape(*self.shape)

    def maximum(self, other: Operand) -> Integers:
        return _apply(np.maximum, max, self, other)

    def minimum(self, other: Operand) -> Integers:
        return _apply(np.minimum, max, self, other)

    def max(self, axis: int) -> Integers:
        return Integers(self.data.max(axis), self.bound)

    def sum(self, axis: int) -> Integers:
        """Of an array with two or more dimensions."""
        return _apply(lambda a, _: a.sum(axis), operator.mul, self, self.shape[axis])

    def sum_by(self, groups: Index, count: int) -> Integers:
        """Row g of the result is the sum of the rows i with groups[i] == g. `groups` is sorted."""
        sizes = np.bincount(groups, minlength=count)
        present = np.flatnonzero(sizes)
        starts = (np.cumsum(sizes) - sizes)[present]
        sums = _apply(lambda a, _: np.add.reduceat(a, starts), operator.mul, self, int(sizes.max(initial=0)))
        return sums if len(present) == count else Integers.zeros(count, *self.shape[1:]).replaced(present, sums)

    def __matmul__(self, other: Integers) -> Integers:
        """The product of two matrices. Zero rows and columns cost nothing."""
        (height, inner), width = self.shape, other.shape[1]
        if inner != len(other):
            raise ValueError(f"shapes {self.shape} and {other.shape} do not match")
        if height * inner * width < 1 << 14:
            return _product(self, other)
        used = self.data.any(0)
        if min(height, inner, width) < 200:
            return _product(self, other) if used.all() else _product(self[:, used], other[used])
        if 16 * np.count_nonzero(self.data) < self.data.size:
            return Sparse.of(self).times(other)
        if 16 * np.count_nonzero(other.data) < other.data.size:
            return Sparse.of(other.T).times(self.T).T
        used &= other.data.any(1)
        left, right = self[:, used], other[used]
        rows, columns = left.data.any(1), right.data.any(0)
        return Integers.zeros(height, width).replaced(np.ix_(rows, columns), _product(left[rows], right[:, columns]))


class Sparse:
    """A matrix of integers as a list of entries, sorted by row."""

    def __init__(self, shape: tuple[int, int], rows: Index, columns: Index, values: Integers) -> None:
        self.shape, self.rows, self.columns, self.values = shape, rows, columns, values

    @staticmethod
    def of(matrix: Integers) -> Sparse:
        rows, columns = np.nonzero(matrix.data)
        return Sparse((len(matrix), matrix.shape[1]), rows, columns, matrix[rows, columns])

    @cached_property
    def T(self) -> Sparse:
        order = np.argsort(self.columns, kind="stable")
        return Sparse((self.shape[1], self.shape[0]), self.columns[order], self.rows[order], self.values[order])

    @cached_property
    def absolute(self) -> Sparse:
        return Sparse(self.shape, self.rows, self.columns, abs(self.values))

    @cached_property
    def dense(self) -> Integers:
        return Integers.zeros(*self.shape).replaced((self.rows, self.columns), self.values)

    @cached_property
    def _thin(self) -> bool:
        area = self.shape[0] * self.shape[1]
        return area > 1 << 14 and 16 * len(self.rows) < area

    def take(self, rows: Index) -> Integers:
        """The given rows, as a dense matrix."""
        if not self._thin:
            return self.dense[rows]
        starts, ends = np.searchsorted(self.rows, rows), np.searchsorted(self.rows, rows, "right")
        counts = ends - starts
        entries = np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
        places = np.repeat(np.arange(len(rows)), counts), self.columns[entries]
        return Integers.zeros(len(rows), self.shape[1]).replaced(places, self.values[entries])

    def times(self, other: Integers) -> Integers:
        """self @ other, entry by entry."""
        live: Mask = other.data.any(1)
        used = live[self.columns]
        rows, columns, values = self.rows[used], self.columns[used], self.values[used][:, None]
        step = max(1, (1 << 21) // max(1, len(rows)))
        slabs = range(0, max(1, other.shape[1]), step)
        return Integers.join([(values * other[columns, k : k + step]).sum_by(rows, self.shape[0]) for k in slabs], 1)

    def backward(self, covectors: Integers) -> Integers:
        """covectors @ self."""
        return self.T.times(covectors.T).T if self._thin else covectors @ self.dense

    def forward(self, vectors: Integers) -> Integers:
        """The image of each row of `vectors`."""
        return self.times(vectors.T).T if self._thin else vectors @ self.dense.T


def _magnitude(data: Array) -> int:
    return max(int(data.max(initial=0)), -int(data.min(initial=0)))


def _apply(operation: Callable[..., Any], rule: Callable[[int, int], int], x: Operand, y: Operand) -> Integers:
    """`rule` turns bounds on the operands into a bound on the result and on every partial result."""
    a, b = Integers.of(x), Integers.of(y)
    bound = rule(a.bound, b.bound)
    if WORD <= bound < WORD << 32:
        bound = rule(a.measure().bound, b.measure().bound)
    return Integers(operation(a.data if bound < WORD else a.data.astype(object, copy=False), b.data), bound)


def _product(a: Integers, b: Integers) -> Integers:
    (height, inner), width = a.shape, b.shape[1]
    bound = inner * a.bound * b.bound
    if bound >= WORD:
        bound = inner * a.measure().bound * b.measure().bound
    if a.bound < WORD and b.bound < WORD:
        if bound >= WORD:  # Cauchy-Schwarz bounds the partial sums too
            bound = _longest_row(a) * _longest_row(b.T)
        if bound < WORD:
            return Integers(np.einsum("ik,jk->ij", np.ascontiguousarray(a.data), np.ascontiguousarray(b.data.T)), bound)
    if min(height, inner, width) < 12:
        return Integers(a.data.astype(object, copy=False) @ b.data.astype(object, copy=False), bound)
    exact = fmpz_mat(height, inner, a.data.ravel().tolist()) * fmpz_mat(inner, width, b.data.ravel().tolist())
    return Integers(np.array(list(map(int, exact.entries())), dtype=object).reshape(height, width), bound)


def _longest_row(a: Integers) -> int:
    """An upper bound on the Euclidean norm of each row, from the entries' leading 20 bits."""
    drop = max(0, a.bound.bit_length() - 20)
    coarse = abs(a).ceil(drop)
    return (math.isqrt((coarse * coarse).sum(1).measure().bound) + 1) << drop
