"""Strict reading of a certificate's fields. Whatever is not exactly as expected is rejected."""

from __future__ import annotations

import base64
import math
import re
import reprlib
import zlib
from collections.abc import Collection
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from checker.errors import Rejected

MAX_DIGITS = 4000

_NUMBER = re.compile(r"-?[0-9]+(/0*[1-9][0-9]*|\.[0-9]+)?")


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Rejected(reason)


def _expect(condition: object, what: str, expected: str, value: object) -> None:
    if not condition:
        raise Rejected(f"{what} must be {expected}, not {reprlib.repr(value)}")


def mapping(value: Any, what: str) -> dict[str, Any]:
    _expect(isinstance(value, dict), what, "an object", value)
    return value


def record(value: Any, what: str, required: Collection[str], optional: Collection[str] = ()) -> dict[str, Any]:
    """An object with these keys and no others: an unknown key may be an assumption that we would drop."""
    fields = mapping(value, what)
    for key in required:
        require(key in fields, f"{what} has no field {key!r}")
    for key in fields:
        _expect(key in required or key in optional, f"each field of {what}", "a known one", key)
    return fields


def sequence(value: Any, what: str, length: int | None = None) -> list[Any]:
    _expect(isinstance(value, list), what, "a list", value)
    require(length is None or len(value) == length, f"{what} has {len(value)} entries, not {length}")
    return value


def integer(value: Any, what: str, least: int, most: int) -> int:
    _expect(type(value) is int and least <= value <= most, what, f"an integer from {least} to {most}", value)
    return value


def index(key: str, what: str, count: int) -> int:
    """An index that is written as the key of an object."""
    _expect(re.fullmatch("0|[1-9][0-9]{0,11}", key) and int(key) < count, what, f"an index below {count}", key)
    return int(key)


def boolean(value: Any, what: str) -> bool:
    _expect(type(value) is bool, what, "true or false", value)
    return value


def text(value: Any, what: str, choices: Collection[str] | None = None) -> str:
    _expect(isinstance(value, str), what, "a string", value)
    _expect(choices is None or value in choices, what, f"one of {', '.join(choices or ())}", value)
    return value


def number(value: Any, what: str) -> Fraction:
    """A string such as "-3", "22/7" or "0.125". JSON's own numbers could be read as floats."""
    valid = isinstance(value, str) and len(value) <= MAX_DIGITS and _NUMBER.fullmatch(value)
    _expect(valid, what, f"a string that holds a rational of at most {MAX_DIGITS} characters", value)
    return Fraction(value) if "." in value else Fraction(*map(int, value.split("/")))  # the second is faster


def numbers(value: Any, what: str, length: int | None = None) -> tuple[Fraction, ...]:
    return tuple(number(entry, f"each entry of {what}") for entry in sequence(value, what, length))


def integers(value: Any, what: str, length: int | None, least: int, most: int) -> list[int]:
    entries = sequence(value, what, length)
    valid = (
        set(map(type, entries)) <= {int} and least <= min(entries, default=least) and max(entries, default=0) <= most
    )
    require(valid, f"{what} must hold integers from {reprlib.repr(least)} to {reprlib.repr(most)}")
    return entries


def packed(value: Any, what: str, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """An array of 32-bit integers: Base64 of zlib's compression of the lowest byte of each, then the next, and so on.

    A number n stands for n / 2 if it is even, and for -(n + 1) / 2 if it is odd. So small numbers have zero bytes.
    """
    size, stream = 4 * math.prod(shape), zlib.decompressobj()
    try:
        data = stream.decompress(base64.b64decode(text(value, what), validate=True), size + 1)
    except (ValueError, zlib.error):
        raise Rejected(f"{what} must be a packed array") from None
    require(len(data) == size and stream.eof and not stream.unused_data, f"{what} must hold {size // 4} numbers")
    codes = np.frombuffer(data, np.uint8).reshape(4, -1).T.copy().view("<u4").astype(np.int64).reshape(shape)
    return (codes >> 1) ^ -(codes & 1)


def triangle(value: Any, what: str) -> list[list[int]]:
    """A lower triangular matrix of integers. Row i holds its entries from some column on, up to the diagonal."""
    for i, row in enumerate(sequence(value, what)):
        valid = isinstance(row, list) and len(row) <= i + 1 and set(map(type, row)) <= {int}
        _expect(valid, f"row {i} of {what}", f"a list of at most {i + 1} integers", row)
    return value
