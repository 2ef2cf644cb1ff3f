"""Decimal text means exactly what is written: 0.1 is 1/10, also as a Python float."""

from __future__ import annotations

import math
import operator
import re
import reprlib
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any, TypeAlias

from checker.errors import InputError

Extended: TypeAlias = Fraction | float  # the only floats are ±inf

MAX_LENGTH = 1100  # any float64, written out in full
MAX_EXPONENT = 400
LARGEST = 10**308

_FINITE = re.compile(r"[+-]?(?:[0-9]+/[0-9]+|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e([+-]?[0-9]+))?)")
_INFINITE = re.compile(r"[+-]?(?:inf|infinity|∞)")


def _plain(text: str) -> str:
    return text.strip().lower().replace("\N{MINUS SIGN}", "-")


def is_number(text: str) -> bool:
    plain = _plain(text)
    return bool(_FINITE.fullmatch(plain) or _INFINITE.fullmatch(plain))


def extended(value: Any, what: str) -> Extended:
    """A number or an infinity. NumPy's float32 and float16 are never typed, so they mean their binary value."""
    if isinstance(value, str):
        number = _parse(value, what)
    elif isinstance(value, Rational) and not isinstance(value, bool):
        number = Fraction(int(value.numerator), int(value.denominator))
    elif isinstance(value, float | Decimal):
        number = _parse(str(value), what)
    elif hasattr(value, "dtype") and getattr(value, "shape", None) == ():
        number = binary(value.item(), what)
    else:
        raise InputError(f"{what}: {reprlib.repr(value)} is not a number")
    if isinstance(number, Fraction) and abs(number.numerator) > LARGEST * number.denominator:
        raise InputError(f"{what}: a number is larger than the limit of 1e308; an open end is written inf")
    return number


def binary(value: Any, what: str) -> Extended:
    """The exact value of an array's entry."""
    if not hasattr(value, "as_integer_ratio") or value != value:
        raise InputError(f"{what}: {reprlib.repr(value)} is not a number")
    return float(value) if math.isinf(value) else Fraction(*value.as_integer_ratio())


def finite(value: Any, what: str) -> Fraction:
    number = extended(value, what)
    if not isinstance(number, Fraction):
        raise InputError(f"{what}: {number} is not a finite number")
    return number


def non_negative(value: Any, what: str) -> Fraction:
    number = finite(value, what)
    if number < 0:
        raise InputError(f"{what} must not be negative")
    return number


def whole(value: Any, what: str) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[+-]?[0-9]{1,18}\s*", value):
        return int(value.strip())
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise InputError(f"{what}: {reprlib.repr(value)} is not a whole number")


def _parse(text: str, what: str) -> Extended:
    plain = _plain(text)
    if len(plain) > MAX_LENGTH:
        raise InputError(f"{what}: a number is longer than the limit of {MAX_LENGTH} characters")
    if _INFINITE.fullmatch(plain):
        return -math.inf if plain[0] == "-" else math.inf
    if not (match := _FINITE.fullmatch(plain)):
        raise InputError(f"{what}: {reprlib.repr(text)} is not a number")
    if abs(int(match[1] or 0)) > MAX_EXPONENT:
        raise InputError(f"{what}: the exponent of {reprlib.repr(text)} is beyond the limit of ±{MAX_EXPONENT}")
    try:
        return Fraction(plain if "/" in plain else Decimal(plain))  # as exact, and faster
    except ZeroDivisionError:
        raise InputError(f"{what}: {reprlib.repr(text)} divides by zero") from None
