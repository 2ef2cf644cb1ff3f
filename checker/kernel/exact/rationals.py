"""Exact real numbers: rationals, sums of their inverse square roots, and arrays of rationals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers

Real: TypeAlias = "Fraction | Surd"

MAX_DENOMINATOR_BITS = 1 << 18


def floor(number: Fraction, bits: int) -> int:
    """Of 2^bits * number."""
    return (number.numerator << bits) // number.denominator


def ceil(number: Fraction, bits: int) -> int:
    return -floor(-number, bits)


def root_above(square: Fraction) -> Fraction:
    """The square root if that is rational, and otherwise more by a factor of at most 1 + 2^-64."""
    scaled = square.numerator * square.denominator << 128
    return Fraction(math.isqrt(scaled - 1) + 1 if scaled else 0, square.denominator << 64)


def common_denominator(values: Iterable[Fraction]) -> int:
    common = 1
    for denominator in {value.denominator for value in values}:
        common = math.lcm(common, denominator)
        if common.bit_length() > MAX_DENOMINATOR_BITS:
            raise Rejected(f"some numbers have a common denominator of over {MAX_DENOMINATOR_BITS} bits")
    return common


@dataclass(frozen=True)
class Surd:
    """The sum of factor / sqrt(square) over its terms (square, factor): what a BatchNormalization makes of rationals.

    Make one with `over_sqrt`, and with + and *. These return a Fraction where no irrational root is left.
    """

    terms: tuple[tuple[Fraction, Fraction], ...]

    def __add__(self, other: Real) -> Real:
        return _collected([*self.terms, *_terms(other)])

    def __mul__(self, other: Real) -> Real:
        return _collected([(s * t, f * g) for s, f in self.terms for t, g in _terms(other)])

    __radd__, __rmul__ = __add__, __mul__

    def __float__(self) -> float:
        return math.fsum(float(factor) / math.sqrt(square) for square, factor in self.terms)

    def __str__(self) -> str:
        return "+".join(f"{factor}/sqrt({square})" for square, factor in self.terms)


def over_sqrt(square: Fraction) -> Real:
    """1 / sqrt(square), for a positive square."""
    return _collected([(square, Fraction(1))])


def approximation(number: Real, bits: int) -> Fraction:
    """A rational within 2^-bits of the number: the number itself, if it is a Fraction."""
    if not isinstance(number, Surd):
        return number
    bits = max(bits, 0) + len(number.terms).bit_length()  # each term is off by less than one in the last place
    roots = (math.isqrt(floor(f * f / square, 2 * bits)) * (1 if f > 0 else -1) for square, f in number.terms)
    return Fraction(sum(roots), 1 << bits)


def _terms(number: Real) -> Sequence[tuple[Fraction, Fraction]]:
    return number.terms if isinstance(number, Surd) else [(Fraction(1), number)]


def _collected(terms: Iterable[tuple[Fraction, Fraction]]) -> Real:
    factors: Any = Counter()
    for square, factor in terms:
        root = Fraction(math.isqrt(square.numerator), math.isqrt(square.denominator))
        factors.update({Fraction(1): factor / root} if root * root == square else {square: factor})
    kept = tuple(sorted((square, factor) for square, factor in factors.items() if factor))
    return Surd(kept) if any(square != 1 for square, _ in kept) else Fraction(factors[1])


class Rationals(NamedTuple):
    """An array of rationals over one positive denominator, not in lowest terms."""

    numerators: Integers
    denominator: int

    @staticmethod
    def of(values: Sequence[Fraction]) -> Rationals:
        common = common_denominator(values)
        return Rationals(Integers.of([value.numerator * (common // value.denominator) for value in values]), common)

    def fractions(self) -> list[Fraction]:
        """All entries, row by row."""
        return [Fraction(numerator, self.denominator) for numerator in self.numerators.data.ravel().tolist()]

    def at(self, index: Any) -> Rationals:
        return Rationals(self.numerators[index], self.denominator)

    def over(self, denominator: int) -> Integers:
        """The numerators over a multiple of the denominator."""
        return (
            self.numerators if denominator == self.denominator else self.numerators * (denominator // self.denominator)
        )

    def plus(self, other: Rationals) -> Rationals:
        common = math.lcm(self.denominator, other.denominator)
        return Rationals(self.over(common) + other.over(common), common)

    def times(self, other: Rationals) -> Rationals:
        """Entry by entry."""
        return Rationals(self.numerators * other.numerators, self.denominator * other.denominator)

    def floor(self, bits: int) -> Integers:
        """Of 2^bits times each entry."""
        twos = (self.denominator & -self.denominator).bit_length() - 1
        shifted = self.numerators << bits - twos if bits >= twos else self.numerators >> twos - bits
        return shifted if self.denominator == 1 << twos else shifted // (self.denominator >> twos)

    def ceil(self, bits: int) -> Integers:
        return -Rationals(-self.numerators, self.denominator).floor(bits)
