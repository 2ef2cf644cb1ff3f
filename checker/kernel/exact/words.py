"""Arrays of wide integers, as lists of int64 arrays.

The list [w_0, ..., w_n] stands for the sum of w_k 2^(56 k). Each word but the last lies in [0, 2^56), and the last
has the sign. The spare bits of a word take the carries of several additions.

NumPy's int64 operations wrap around, so they are exact modulo 2^64. Where a function here lets a word wrap, its
caller knows from a bound that the true value fits, and the result is then that value.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Words: TypeAlias = list[Array]

BITS = 56


def window(words: Words, start: int | Array, width: int = 64) -> Array:
    """floor(x / 2^start), right modulo 2^width. `start` may be negative, and may differ from entry to entry.

    The words hold disjoint bits of x, so each can be shifted alone. NumPy shifts by 64 or more as mathematics does.
    """
    terms = []
    for k, word in enumerate(words):
        up = BITS * k - start
        if not isinstance(up, int):
            terms.append((word << np.maximum(up, 0)) >> np.maximum(-up, 0))
        elif up < width and (up > -BITS or k == len(words) - 1):  # any other word adds 0
            terms.append(word << up if up > 0 else word >> -up if up else word)
    return sum(terms[1:], terms[0]) if terms else np.zeros_like(words[0])


def cut(words: Words, width: int, count: int, start: int | Array = 0) -> Words:
    """The `count` digits of floor(x / 2^start) in base 2^width. The last takes all that is left, and must fit."""
    lower = [window(words, start + width * k, width) & ((1 << width) - 1) for k in range(count - 1)]
    return [*lower, window(words, start + width * (count - 1))]


def carried(words: Words) -> Words:
    """The same number, with each word but the last brought into [0, 2^56). The words are changed in place."""
    for word, above in zip(words, words[1:], strict=False):
        above += word >> BITS
        word &= (1 << BITS) - 1
    return words


def total(terms: Iterable[tuple[Array, int]], count: int, shape: tuple[int, ...]) -> Words:
    """The sum of term * 2^offset, in `count` words. No term exceeds 2^56 in magnitude."""
    words = [np.zeros(shape, np.int64) for _ in range(count)]
    for added, (term, offset) in enumerate(terms, 1):
        k = min(offset // BITS, count - 1)
        up = offset - BITS * k
        if k == count - 1 or not up:
            words[k] += term << up if up else term
        else:
            words[k] += (term << up) & ((1 << BITS) - 1)
            words[k + 1] += term >> (BITS - up)
        if added % 64 == 0:  # each term adds at most 2^56 to a word, so none has reached 2^63
            carried(words)
    return carried(words)


def as_objects(words: Words) -> Array:
    """As an array of Python's integers."""
    result = words[-1].astype(object, copy=False)
    for word in reversed(words[:-1]):
        result = (result << BITS) + word
    return result
