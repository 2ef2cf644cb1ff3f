"""Rounding of rationals, in a stated direction."""

from __future__ import annotations

import math
from fractions import Fraction

from checker.claims import describe


def up(number: Fraction) -> Fraction:
    """To the digits that are printed."""
    return Fraction(describe.above(number))


def down(number: Fraction) -> Fraction:
    return Fraction(describe.below(number))


def root_above(square: Fraction) -> Fraction:
    """The square root if that is rational, and otherwise slightly more."""
    scaled = square.numerator * square.denominator << 128
    return Fraction(math.isqrt(scaled - 1) + 1 if scaled else 0, square.denominator << 64)


def strictly_below(positive: Fraction) -> Fraction:
    return down(positive * (1 - Fraction(1, 1 << 64)))
