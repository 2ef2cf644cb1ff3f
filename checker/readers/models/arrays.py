"""A tensor is a NumPy array, either of constants (floats, integers, Fractions or Surds) or of variables' numbers.

So reshaping, slicing and joining tensors is NumPy's business. Nothing here rounds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import WORD, Array, Index, Real, Surd, over_sqrt
from checker.readers.models import limits
from checker.readers.models.limits import at_most, require

VARIABLE = np.dtype([("number", np.int32)])  # a record, so that NumPy refuses to mix variables with constants
ZERO, ONE = Fraction(0), Fraction(1)


def is_variable(tensor: Array) -> bool:
    return tensor.dtype == VARIABLE


def finite(values: Array) -> Array:
    require(np.isfinite(values).all(), "a weight or a bias is NaN or infinite; all must be finite")
    return values


def exact(constant: Any, roots: bool = False) -> Array:
    """As an array of Fractions, and of Surds if `roots` are allowed."""
    array = np.asarray(constant)
    require(not is_variable(array), "an operand that must be constant depends on the model's input")
    at_most(array.size, limits.FRACTIONS, "values in one computed constant")
    numbers = (finite(array) if array.dtype.kind == "f" else array).ravel().tolist()
    require(roots or not has_roots(array), "an operand that must be rational is computed with a square root")
    result = np.fromiter((n if isinstance(n, (Fraction, Surd)) else Fraction(n) for n in numbers), object, len(numbers))
    require_short(result)
    return result.reshape(array.shape)


def has_roots(tensor: Array) -> bool:
    return tensor.dtype == object and Surd in map(type, tensor.flat)


def inverse(number: Real) -> Real:
    """1 / number, where a Surd has one term."""
    require(number, "it divides by zero")
    if not isinstance(number, Surd):
        return 1 / number
    ((square, factor),) = number.terms
    return over_sqrt(square) * (square / factor)


def require_short(numbers: Any) -> None:
    if Surd in map(type, numbers):
        terms = [number.terms if isinstance(number, Surd) else [(number,)] for number in numbers]
        at_most(max(map(len, terms)), limits.ROOTS, "square roots in a number")
        numbers = [part for number in terms for term in number for part in term]
    longest = max((abs(number.numerator) | number.denominator for number in numbers), default=0)
    at_most(longest.bit_length(), limits.BITS, "bits in a number")


def broadcast(*tensors: Array, limit: int = limits.ENTRIES) -> Sequence[Array]:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    at_most(math.prod(shape), limit, "values in one computed tensor")
    return [np.broadcast_to(tensor, shape) for tensor in tensors]


def distinct(keys: Index) -> tuple[Index, Index]:
    """Where each key first occurs, in increasing order, and for each entry its key's place in that list."""
    if len(keys) and (keys == keys[0]).all():
        return np.zeros(1, np.intp), np.broadcast_to(0, len(keys))
    every = np.arange(len(keys))
    if (keys[1:] > keys[:-1]).all():
        return every, every
    if np.ptp(keys) > 8 * len(keys) + 4096:
        keys = np.unique(keys, return_inverse=True)[1]
    keys = keys - keys.min()
    table = np.full(keys.max() + 1, len(keys))
    np.minimum.at(table, keys, every)
    first = np.sort(table[table < len(keys)])
    table[keys[first]] = every[: len(first)]
    return first, table[keys]


def factored(numbers: Sequence[Fraction] | Array) -> tuple[Fraction, Array, Array] | None:
    """The numbers as common * integers * 2^exponents, with odd integers or 0. None if one would not fit a word."""
    exponents = [
        (n.numerator & -n.numerator).bit_length() - (n.denominator & -n.denominator).bit_length() if n else 0
        for n in numbers
    ]
    odd = [n / Fraction(2) ** e if e else n for n, e in zip(numbers, exponents, strict=True)]
    common = largest = ZERO
    for number in filter(None, dict.fromkeys(odd)):
        numerator = math.gcd(common.numerator, number.numerator)
        common, largest = (
            Fraction(numerator, math.lcm(common.denominator, number.denominator)),
            max(largest, abs(number)),
        )
        if largest >= common * WORD:
            return None
    common = common or ONE
    integers = [n.numerator // common.numerator * (common.denominator // n.denominator) for n in odd]
    return common, np.array(integers, np.int64), np.array(exponents, np.int32)
