"""Polynomials with rational coefficients in named atoms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeAlias

from flint import fmpq

from checker.errors import Rejected
from checker.kernel import fields

Monomial: TypeAlias = tuple[str, ...]  # sorted, with an atom repeated for each power
Polynomial: TypeAlias = dict[Monomial, fmpq]  # no coefficient is zero

MAX_DEGREE = 32
MAX_PRODUCTS = 10**6
MAX_TERMS = 4 * 10**6

_ATOM = re.compile("[A-Za-z_][A-Za-z0-9_]{0,63}")


def rational(number: Fraction | int | fmpq) -> fmpq:
    return number if isinstance(number, fmpq) else fmpq(number.numerator, number.denominator)


def collect(terms: Iterable[tuple[Monomial, fmpq]]) -> Polynomial:
    result: Polynomial = {}
    for monomial, coefficient in terms:
        result[monomial] = result[monomial] + coefficient if monomial in result else coefficient
        if len(result) > MAX_TERMS:
            raise Rejected(f"a polynomial has over {MAX_TERMS} terms")
    return {monomial: coefficient for monomial, coefficient in result.items() if coefficient}


def polynomial(*terms: tuple[Fraction | int | fmpq, *tuple[str, ...]]) -> Polynomial:
    """polynomial((2, "x", "y"), (-1,)) is 2xy - 1."""
    return collect((tuple(sorted(term[1:])), rational(term[0])) for term in terms)


def add(parts: Iterable[Polynomial]) -> Polynomial:
    return collect(term for part in parts for term in part.items())


def multiply(first: Polynomial, second: Polynomial) -> Polynomial:
    fields.require(len(first) * len(second) <= MAX_PRODUCTS, f"a product of polynomials has over {MAX_PRODUCTS} terms")
    return collect((tuple(sorted(m + n)), a * b) for m, a in first.items() for n, b in second.items())


def read_monomial(value: Any) -> Monomial:
    """Atoms joined by "*", or "1"."""
    atoms = [] if value == "1" else fields.text(value, "a monomial").split("*")
    fields.require(len(atoms) <= MAX_DEGREE and all(map(_ATOM.fullmatch, atoms)), f"{value[:80]!r} is no monomial")
    return tuple(sorted(atoms))


def read_polynomial(value: Any) -> Polynomial:
    terms = fields.mapping(value, "a polynomial").items()
    return collect((read_monomial(m), rational(fields.number(c, "a coefficient"))) for m, c in terms)
