"""Rounding of rationals, in a stated direction."""

from __future__ import annotations

from fractions import Fraction

from checker.claims import describe


def up(number: Fraction) -> Fraction:
    """To the digits that are printed."""
    return Fraction(describe.above(number))


def down(number: Fraction) -> Fraction:
    return Fraction(describe.below(number))
