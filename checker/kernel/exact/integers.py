"""Arrays of integers that cannot overflow: the kernel's one arithmetic.

An array carries a bound on the magnitude of its entries. Each operation first derives a bound for its result, and
from that chooses a storage in which the result fits:

    int64               if the bound is below 2^63
    several words       for a large array of wider numbers (words.py)
    Python's integers   for a small array, or for very long numbers, where they are the faster

So the arithmetic is that of the mathematical integers, and the storage decides only the speed.
"""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from checker.errors import Rejected
from checker.kernel.exact import words

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = Any  # a Boolean array; NumPy's own types cannot tell one from a scalar after `any(axis)`
Operand: TypeAlias = "Integers | int"
Limbs: TypeAlias = list[tuple[Array, int]]

WORD, INT64 = 1 << 63, np.dtype(np.int64)
SMALL, LONG = 512, 1024  # below this many entries, or above this many bits, wide numbers are Python's integers
BLAS_WORK = 1 << 17  # products, from which BLAS repays the cutting into limbs
MAX_STORED_BITS = 1 << 36

# Once a block this large has been freed, glibc reuses the memory of smaller ones. Until then it maps each temporary
# array afresh, and the page faults take a third of a tree's time. The block is never written, so it costs nothing.
np.empty(31 << 20, np.uint8)


class Integers:
    """An immutable array, of one or more dimensions, with abs(entry) <= bound.

    `planes` is one array of int64 or of Python's integers, or else the words. If bound < 2^63, it is the first.
    """

    __slots__ = ("_measured", "bound", "planes")
    __array_ufunc__ = None  # NumPy must not take over `array * integers`: it would skip the bound

    def __init__(self, planes: list[Array], bound: int, measured: bool = False) -> None:
        if bound < WORD and (len(planes) > 1 or planes[0].dtype is not INT64):
            planes = [words.window(planes, 0).astype(np.int64, copy=False)]
        self.planes, self.bound, self._measured = planes, bound, measured

    @staticmethod
    def of(values: Integers | int | Sequence[Any] | Array) -> Integers:
        """From an integer or Boolean array, or from nested lists of Python integers."""
        if isinstance(values, Integers):
            return values
        if isinstance(values, int):
            return Integers([np.array([values], np.int64 if abs(values) < WORD else object)], abs(values), True)
        data = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        if data.dtype.kind not in "biO":
            raise TypeError(f"not an array of integers: {data.dtype}")
        bound = 1 if data.dtype == bool else _magnitude(data)
        return Integers([data if bound < WORD else data.astype(object, copy=False)], bound, True)

    @staticmethod
    def zeros(*shape: int) -> Integers:
        return Integers([np.zeros(shape, dtype=np.int64)], 0, True)

    def measure(self) -> Integers:
        """Tighten the derived bound by looking at the entries, which do not change."""
        if not self._measured:
            planes = self.planes
            while len(planes) > 1 and _magnitude(planes[-1]) < 1 << 6:  # the last word fits into the one before
                planes = [*planes[:-2], planes[-2] + (planes[-1] << words.BITS)]
            lower = words.BITS * (len(planes) - 1)
            Integers.__init__(self, planes, min(self.bound, (_magnitude(planes[-1]) + bool(lower)) << lower), True)
        return self

    # Reading

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes[0].shape

    @property
    def data(self) -> Array:
        """As one array, of int64 or of Python's integers. That is slow for a large array of wide numbers."""
        return self.planes[0] if len(self.planes) == 1 else words.as_objects(self.planes)

    def __len__(self) -> int:
        return len(self.planes[0])

    def item(self, *index: int) -> int:
        return sum(int(plane[index]) << (words.BITS * k) for k, plane in enumerate(self.planes))

    def tolist(self) -> Any:
        return self.data.tolist()

    def limbs(self, width: int, count: int, start: int = 0) -> list[Array]:
        """The digits of floor(self / 2^start) in base 2^width, as int64. The last has the sign and all that is left."""
        if self.planes[0].dtype == object:
            *lower, top = (self.data >> (start + width * k) for k in range(count))
            return [digit.astype(np.int64) for digit in (*(part & ((1 << width) - 1) for part in lower), top)]
        if (width, count, start) == (words.BITS, len(self.planes), 0):
            return self.planes
        return words.cut(self.planes, width, count, start)

    # Rearranging

    def moved(self, move: Callable[[Array], Array]) -> Integers:
        """`move` only copies entries or writes zeros."""
        return Integers([move(plane) for plane in self.planes], self.bound)

    def __getitem__(self, index: Any) -> Integers:
        return Integers([_indexed(plane, index) for plane in self.planes], self.bound)

    @property
    def T(self) -> Integers:
        return Integers([plane.T for plane in self.planes], self.bound, self._measured)

    def reshape(self, *shape: int) -> Integers:
        return Integers([plane.reshape(shape) for plane in self.planes], self.bound, self._measured)

    @staticmethod
    def join(parts: Sequence[Integers], axis: int = 0) -> Integers:
        if len(parts) == 1:
            return parts[0]
        bound = max(part.bound for part in parts)
        return Integers([np.concatenate(planes, axis) for planes in _aligned(bound, *parts)], bound)

    @staticmethod
    def where(mask: Mask, first: Operand, second: Operand) -> Integers:
        a, b = Integers.of(first), Integers.of(second)
        bound = max(a.bound, b.bound)
        return Integers([np.where(mask, x, y) for x, y in _aligned(bound, a, b)], bound)

    def replaced(self, index: Any, values: Operand) -> Integers:
        """A copy with `values` written at `index`."""
        new, planes = Integers.of(values), []
        bound = max(self.bound, new.bound)
        for old, written in _aligned(bound, self, new):
            planes.append(old.copy("K"))
            planes[-1][index] = written[0] if isinstance(values, int) else written
        return Integers(planes, bound)

    # Comparing

    @property
    def nonzero(self) -> Mask:
        return self.planes[0] != 0 if len(self.planes) == 1 else np.any([plane != 0 for plane in self.planes], 0)

    def __lt__(self, other: Operand) -> Mask:
        return self._compared(operator.lt, other)

    def __le__(self, other: Operand) -> Mask:
        return self._compared(operator.le, other)

    def __gt__(self, other: Operand) -> Mask:
        return self._compared(operator.gt, other)

    def __ge__(self, other: Operand) -> Mask:
        return self._compared(operator.ge, other)

    def _compared(self, relation: Callable[[Any, Any], Mask], other: Operand) -> Mask:
        if len(self.planes) == 1 and (isinstance(other, int) or len(other.planes) == 1):
            return relation(self.planes[0], other if isinstance(other, int) else other.planes[0])
        difference = self if isinstance(other, int) and not other else self - other
        return relation(np.where(difference.planes[-1] < 0, -1, difference.nonzero), 0)

    def maximum(self, other: Operand) -> Integers:
        return _apply(np.maximum, max, self, other, lambda a, b, _: Integers.where(a < b, b, a))

    def minimum(self, other: Operand) -> Integers:
        return _apply(np.minimum, max, self, other, lambda a, b, _: Integers.where(a < b, a, b))

    def max(self, axis: int) -> Integers:
        if len(self.planes) == 1:
            return Integers([self.data.max(axis)], self.bound)
        rest = self.moved(lambda plane: np.moveaxis(plane, axis, 0))
        while len(rest) > 1:
            rest = rest[: (len(rest) + 1) // 2].maximum(rest[len(rest) // 2 :])
        return rest[0]

    # Arithmetic

    def __neg__(self) -> Integers:
        return Integers(words.carried([-plane for plane in self.planes]), self.bound, self._measured)

    def __abs__(self) -> Integers:
        if len(self.planes) == 1:
            return Integers([np.abs(self.planes[0])], self.bound, self._measured)
        return Integers.where(self < 0, -self, self)

    def __add__(self, other: Operand) -> Integers:
        return _apply(np.add, operator.add, self, other)

    def __sub__(self, other: Operand) -> Integers:
        return _apply(np.subtract, operator.add, self, other)

    def __mul__(self, other: Operand | Mask) -> Integers:
        if isinstance(other, np.ndarray) and other.dtype == bool:
            return Integers([plane * other for plane in self.planes], self.bound)
        return _apply(np.multiply, operator.mul, self, other, _multiply)

    def __floordiv__(self, positive: Operand) -> Integers:
        return Integers([self.data // Integers.of(positive).data], self.bound)

    def __lshift__(self, bits: int) -> Integers:
        if self.bound << bits >= WORD:
            self.measure()
        return self._shifted(bits, self.bound << bits)

    def __rshift__(self, bits: int) -> Integers:
        """Divide by 2^bits and round down."""
        if len(self.planes) == 1:
            return Integers([self.planes[0] >> bits], (self.bound >> bits) + 1)
        return self._shifted(-bits, (self.bound >> bits) + 1)

    def ceil(self, bits: int) -> Integers:
        """Divide by 2^bits and round up."""
        if len(self.planes) == 1:
            return Integers([-(-self.planes[0] >> bits)], (self.bound >> bits) + 1)
        return -(-self >> bits)

    def scaled(self, exponents: Array) -> Integers:
        """Multiply each entry by its own power of two, and round down."""
        top = int(exponents.max(initial=-(1 << 20)))
        return self._shifted(exponents, self.bound << top if top > 0 else (self.bound >> -top) + 1).measure()

    def _shifted(self, up: int | Array, bound: int) -> Integers:
        if self.planes[0].dtype == object or _as_objects(bound, self):
            raised = words.as_objects(self.planes) << np.maximum(up, 0)
            return Integers([raised >> np.maximum(-up, 0)], bound)
        return Integers(words.cut(self.planes, words.BITS, _count(bound), -up), bound)

    def inexact(self, bits: int) -> Mask:
        """Where division by 2^bits leaves a remainder."""
        if len(self.planes) == 1 and (bits < 63 or self.planes[0].dtype == object):
            return self.planes[0] & ((1 << bits) - 1) != 0
        return (self >> bits) << bits < self

    def sqrt(self) -> Integers:
        """Square roots of non-negative entries, rounded up."""
        roots = [math.isqrt(value - 1) + 1 if value else 0 for value in self.data.ravel().tolist()]
        return Integers.of(roots).reshape(*self.shape)

    def sum(self, axis: int) -> Integers:
        """Of an array with two or more dimensions."""
        return self._summed(lambda plane: np.add.reduce(plane, axis), self.shape[axis])

    def sum_by(self, groups: Index, count: int) -> Integers:
        """Row g of the result is the sum of the rows i with groups[i] == g. `groups` is sorted."""
        sizes = np.bincount(groups, minlength=count)
        return self._summed(lambda plane: sum_by(plane, sizes), int(sizes.max(initial=0)))

    def _summed(self, add: Callable[[Array], Array], terms: int) -> Integers:
        """`add` sums at most `terms` entries into each of its results."""
        bound = terms * (self if terms * self.bound < WORD else self.measure()).bound
        if len(self.planes) == 1 and (bound < WORD or _as_objects(bound, self)):
            return Integers([add(self.data if bound < WORD else words.as_objects(self.planes))], bound)
        width = words.BITS - terms.bit_length()
        sums = [(add(limb), offset) for limb, offset in _limbs(self, width, _span(self))]
        return Integers(words.total(sums, _count(bound), sums[0][0].shape), bound)

    def __matmul__(self, other: Integers) -> Integers:
        """The product of two matrices."""
        if self.shape[1] != len(other):
            raise ValueError(f"shapes {self.shape} and {other.shape} do not match")
        work = math.prod(other.shape)
        gain = abs(other).sum(0).measure().bound if min(len(self), other.shape[1]) >= 64 and other.bound < WORD else 0
        return product(
            lambda matrix, rows: matmul(rows, matrix), other, self, Sizes(other.shape[1], len(other), work, gain)
        )


def _indexed(plane: Array, index: Any) -> Array:
    """plane[index]. `take` is several times faster for a list of columns, and its result is stored row by row."""
    match index:
        case (slice(start=None, stop=None, step=None), np.ndarray() as columns) if columns.dtype == np.intp:
            return plane.take(columns, 1) if plane.flags.c_contiguous else plane[index]
    return plane[index]


def sum_by(rows: Array, sizes: Index) -> Array:
    """The sums of consecutive groups of rows, of these sizes."""
    (present,), count = sizes.nonzero(), len(sizes)
    sums = rows if len(present) == len(rows) else np.add.reduceat(rows, (sizes.cumsum() - sizes)[present])
    if len(present) == count:
        return sums
    result = np.zeros((count, *rows.shape[1:]), rows.dtype)
    result[present] = sums
    return result


def matmul(a: Array, b: Array) -> Array:
    """a @ b. For int64, which BLAS lacks, einsum is several times faster than NumPy's own loop."""
    return np.einsum("...ik,...kj->...ij", a, b) if a.dtype == b.dtype == np.int64 else a @ b


class Sizes(NamedTuple):
    """Of a linear map: each of its `width` results sums at most `terms` products, and all take about `work` products.

    If `gain` is not 0, the magnitudes of one sum's weights add up to no more.
    """

    width: int
    terms: int
    work: int
    gain: int = 0


def product(apply: Callable[[Any, Array], Array], weights: Integers, vectors: Integers, sizes: Sizes) -> Integers:
    """The exact result of a linear map with integer `weights`, on each row of `vectors`.

    `apply(weights, vectors)` computes it on NumPy's arrays.

    Both factors are cut into limbs so short that no partial sum of their products exceeds 2^53. float64 holds all
    such integers, so BLAS rounds nothing, in whatever order it adds.
    """
    width, terms, work, gain = sizes
    bound = (gain or terms * weights.bound) * vectors.bound
    if max(bound, weights.bound, vectors.bound) >= WORD:
        bound = (gain or terms * weights.measure().bound) * vectors.measure().bound
    if not bound or not len(vectors):
        return Integers.zeros(len(vectors), width)
    # Without BLAS, long numbers take several passes. With it, the check takes one, and so do the weights' images.
    passes = len(vectors) * (1 if bound < WORD or work < 16 * width else bound.bit_length() // 24)
    enough = 2 if work >= 16 * max(width, weights.planes[0].size) else 8
    by_blas = width >= 8 and passes >= enough and work * passes >= BLAS_WORK
    if bound < WORD and not by_blas:
        return Integers([apply(weights.data, vectors.data)], bound)
    _require_room(bound, len(vectors) * width)
    spans = _span(weights), _span(vectors)
    first, second, pairs = _widths(
        len(spans[0]), len(spans[1]), 53 - terms.bit_length(), 53 - gain.bit_length() if gain else 0
    )
    if work * len(vectors) < min(256 * pairs, 1 << 18):
        return Integers([apply(words.as_objects(weights.planes), words.as_objects(vectors.planes))], bound)
    left = _limbs(weights, first, spans[0])
    products = _on_blas(apply, left) if by_blas else _on_words(apply, left)

    def tile(at: slice) -> Integers:
        rows = vectors[at]
        terms = products(_limbs(rows, second, spans[1]))
        return Integers(words.total(terms, _count(bound), (len(rows), width)), bound)

    result = tiled(len(vectors), tile, max(512, (1 << 17) // max(16, width, vectors.shape[1])))
    return result if bound < WORD else result.measure()


def _on_words(apply: Callable[[Any, Array], Array], left: Limbs) -> Callable[[Limbs], Iterator[tuple[Array, int]]]:
    """From the vectors' limbs to their products with the weights' limbs, and the offsets of those."""
    return lambda right: ((apply(limb, rows), at + offset) for rows, offset in right for limb, at in left)


def _on_blas(apply: Callable[[Any, Array], Array], left: Limbs) -> Callable[[Limbs], Iterator[tuple[Array, int]]]:
    """The same in float64. One random combination of all rows and limbs is redone modulo 2^64 without BLAS, so that
    a faulty BLAS is noticed."""
    factors = _checks(len(left))
    images = [limb.astype(np.float64) for limb, _ in left]
    mixed_weights = sum(limb * factor for (limb, _), factor in zip(left, factors, strict=True))

    def products(right: Limbs) -> Iterator[tuple[Array, int]]:
        mixed_rows: Any = 0
        mixed_results: Any = 0
        count = len(right[0][0])
        for (rows, offset), checks in zip(right, _checks(len(right), 1, count), strict=True):
            image, mixed_rows = rows.astype(np.float64), mixed_rows + matmul(checks, rows)
            for floats, (_, at), factor in zip(images, left, factors, strict=True):
                with np.errstate(invalid="raise"):  # a NaN would become -2^63, and two of those cancel in the check
                    result = apply(floats, image).astype(np.int64)
                mixed_results += matmul(checks * factor, result)
                yield result, at + offset
        if not np.array_equal(mixed_results, apply(mixed_weights, mixed_rows)):
            raise ArithmeticError("this machine's BLAS computed a wrong product")

    return products


def _checks(*shape: int) -> Array:
    """Random odd coefficients for a checksum."""
    return np.frombuffer(os.urandom(8 * math.prod(shape)), np.int64).reshape(shape) | 1


def tiled(count: int, compute: Callable[[slice], Integers], step: int) -> Integers:
    """A matrix with `count` rows, computed `step` rows at a time, which keeps the temporary arrays small."""
    return Integers.join([compute(slice(first, first + step)) for first in range(0, max(1, count), step)])


def _span(x: Integers) -> range:
    """The binary places that matter: every entry is a multiple of 2^start, and below 2^stop in magnitude."""
    start, stop = 0, x.bound.bit_length()
    for plane in x.planes:
        if bits := int(np.bitwise_or.reduce(plane, axis=None, initial=0)):
            return range(min(start + (bits & -bits).bit_length(), stop) - 1, stop)
        start += words.BITS
    return range(max(stop, 1) - 1, max(stop, 1))


@lru_cache(1 << 12)
def _widths(first: int, second: int, budget: int, beside_whole: int = 0) -> tuple[int, int, int]:
    """Widths of limbs for numbers of these lengths, and how few pairs of limbs they make.

    The widths add up to `budget`. Or the first number stays whole, and the second's width is `beside_whole`.
    """
    choices = [(w, budget - w) for w in range(1, budget)] + [(first, beside_whole)] * (beside_whole > 0)
    return min(((a, b, -(-first // a) * -(-second // b)) for a, b in choices), key=lambda choice: choice[2])


def _limbs(x: Integers, width: int, span: range) -> Limbs:
    """(limb, offset), with x the sum of limb * 2^offset, and abs(limb) <= 2^width."""
    offsets = span[::width]
    return list(zip(x.limbs(width, len(offsets), span.start), offsets, strict=True))


def _multiply(a: Integers, b: Integers, bound: int) -> Integers:
    spans = _span(a), _span(b)
    first, second, _ = _widths(len(spans[0]), len(spans[1]), words.BITS)
    right = _limbs(b, second, spans[1])
    terms = ((x * y, i + j) for x, i in _limbs(a, first, spans[0]) for y, j in right)
    return Integers(words.total(terms, _count(bound), np.broadcast_shapes(a.shape, b.shape)), bound)


def _apply(
    operation: Callable[[Array, Array], Array],
    rule: Callable[[int, int], int],
    a: Integers,
    other: Operand | Array,
    on_words: Callable[[Integers, Integers, int], Integers] | None = None,
) -> Integers:
    """An operation on pairs of entries. `rule` turns the operands' bounds into one on the result.

    Without `on_words`, the operation is additive, and so works word by word.
    """
    b = other if isinstance(other, Integers) else Integers.of(other)
    bound = rule(a.bound, b.bound)
    if (bound | a.bound | b.bound) < WORD:
        return Integers([operation(a.planes[0], b.planes[0])], bound)
    if WORD <= bound < WORD << 32:
        bound = rule(a.measure().bound, b.measure().bound)
    room = max(bound, a.bound, b.bound)
    if on_words and room >= WORD and not _as_objects(room, a, b):
        return on_words(a, b, bound)
    return Integers(words.carried([operation(x, y) for x, y in _aligned(room, a, b)]), bound)


def _aligned(bound: int, *parts: Integers) -> Iterable[Sequence[Array]]:
    """Plane by plane, the parts in one storage that holds numbers up to `bound`."""
    if bound < WORD:
        return [[part.planes[0] for part in parts]]
    if _as_objects(bound, *parts):
        return [[words.as_objects(part.planes) for part in parts]]
    return zip(*[part.limbs(words.BITS, _count(bound)) for part in parts], strict=True)


def _as_objects(bound: int, *parts: Integers) -> bool:
    if bound < WORD:
        return False
    size = max(part.planes[0].size for part in parts)
    _require_room(bound, size)
    return size < SMALL or bound.bit_length() > LONG


def _require_room(bound: int, size: int) -> None:
    if size * bound.bit_length() > MAX_STORED_BITS:
        raise Rejected(f"an array of exact numbers would take more than the limit of {MAX_STORED_BITS >> 33} GiB")


def _count(bound: int) -> int:
    """How many words hold numbers up to `bound`. The last of several stays below 2^61, so that two can be added."""
    return 1 if bound < WORD else (bound.bit_length() - 6) // words.BITS + 1


def _magnitude(data: Array) -> int:
    return max(int(data.max(initial=0)), -int(data.min(initial=0)))
