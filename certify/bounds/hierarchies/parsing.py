"""Polynomials and constraints as people type them: "x1(2x2 - 0.1)^2 / 3", "4 <= x1 <= 6.36".

A name is letters and then digits, so x2x5 is a product. Nothing is evaluated but this grammar:

    relation = sum {comparison sum}       sum = term {(+ | -) term}       term = signed {(* | /) signed | power}
    signed = {+ | -} power                power = (number | name | "(" sum ")") [(^ | **) whole number]
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Collection
from typing import Any, NoReturn

from flint import fmpq

from checker.errors import InputError, Rejected
from checker.kernel.exact.polynomials import MAX_DEGREE, Polynomial, add, multiply, polynomial
from checker.readers.domains import numbers

MAX_LENGTH = 1_000_000
MAX_NESTING = 64
MAX_BITS = 4000  # of a coefficient

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[A-Za-z_]+[0-9]*(?:_[0-9]+)*|\*\*|[<>=]=|\S")
_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]{0,63}")
_PLAIN = str.maketrans("−–·×⋅", "--***") | str.maketrans({"≤": "<=", "≥": ">="})
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_DIGITS = str.maketrans(_SUPERSCRIPTS + "₀₁₂₃₄₅₆₇₈₉", "0123456789" * 2)


def read_sum(given: Any) -> Polynomial:
    """`given` is text, or anything that prints as such, like a SymPy expression."""
    reader = _Parser(given)
    result = reader.sum()
    reader.end()
    return result


def read_relations(given: Any, equality: bool) -> list[Polynomial]:
    """Polynomials that are to be 0, or at least 0. Without a comparison, that is what the text is."""
    reader = _Parser(given)
    left, found = reader.sum(), []
    while reader.next in (("=", "==") if equality else ("<=", ">=")):
        flipped, right = reader.take() == "<=", reader.sum()
        found.append(add([right, _negated(left)] if flipped else [left, _negated(right)]))
        left = right
    if reader.next in ("=", "==", "<=", ">=", "<", ">"):
        reader.fail("an equality is written with =" if equality else "an inequality is written with <= or >=")
    reader.end()
    return found or [left]


def require_distinct(names: Collection[str]) -> None:
    """xy beside x may well be meant as a product."""
    for name in names:
        for k in range(1, len(name)):
            if not name[k].isdigit() and "_" not in name and (name[:k] in names or name[k:] in names):
                raise InputError(
                    f"{name} is read as one variable: write {name[:k]}*{name[k:]} for the product, "
                    "or give the box as a dict that names each variable"
                )


class _Parser:
    def __init__(self, given: Any) -> None:
        self.text, self.depth = str(given), 0
        if len(self.text) > MAX_LENGTH:
            raise InputError(f"a polynomial is longer than the limit of {MAX_LENGTH:,} characters")
        plain = re.sub(f"[{_SUPERSCRIPTS}]+", r"^\g<0> ", self.text).translate(_PLAIN | _DIGITS)
        self.tokens = ["", *reversed(_TOKEN.findall(plain))]
        if any(re.fullmatch("[eE][0-9]*", token) for token in self.tokens):
            for token in filter(re.compile("[0-9.]+[eE]").match, self.tokens):
                self.fail(f"{token} may be a number, or hold the variable e: rename that, or write a *")

    @property
    def next(self) -> str:
        return self.tokens[-1]

    def take(self) -> str:
        return self.tokens.pop() if self.next else ""

    def fail(self, reason: str) -> NoReturn:
        where = f"at {reprlib.repr(' '.join(self.tokens[:0:-1][:6]))}" if self.next else "at the end"
        raise InputError(f"cannot read {reprlib.repr(self.text)} {where}: {reason}")

    def end(self) -> None:
        if self.next:
            self.fail("an operator or the end was expected")

    def sum(self) -> Polynomial:
        terms = [self.term()]
        while self.next in ("+", "-"):
            terms.append(self.term())
        return add(terms)

    def term(self) -> Polynomial:
        result = self.signed()
        while self.next in ("*", "/", "(") or _NAME.fullmatch(self.next):
            divided = self.next in ("*", "/") and self.take() == "/"
            factor = self.signed()
            if divided and set(factor) != {()}:
                self.fail("only a number other than 0 can divide")
            result = self.times(result, {(): 1 / factor[()]} if divided else factor)
        return result

    def signed(self) -> Polynomial:
        negative = False
        while self.next in ("+", "-"):
            negative ^= self.take() == "-"
        return _negated(self.power()) if negative else self.power()

    def power(self) -> Polynomial:
        base = self.primary()
        if self.next not in ("^", "**"):
            return base
        self.take()
        if not re.fullmatch("[0-9]{1,3}", self.next):
            self.fail("an exponent must be a whole number below 1000, and not negative")
        result = polynomial((1,))
        for _ in range(int(self.take())):
            result = self.times(result, base)
        return result

    def primary(self) -> Polynomial:
        if _NAME.fullmatch(self.next):
            name = self.take()
            if self.next == "(" and re.match("[A-Za-z]{2}", name):
                self.fail(f"there are no functions; for a product, write {name}*(...)")
            if name.lower() in ("inf", "nan", "pi"):
                self.fail(f"{name} is neither a rational number nor a name for a variable")
            return polynomial((1, name))
        if re.match(r"\.?[0-9]", self.next):
            return polynomial((numbers.finite(self.take(), "a polynomial"),))
        if self.next != "(":
            self.fail("a number, a variable or ( was expected")
        self.take()
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"brackets are nested beyond the limit of {MAX_NESTING}")
        inner = self.sum()
        if self.next != ")":
            self.fail("an operator or ) was expected")
        self.take()
        self.depth -= 1
        return inner

    def times(self, first: Polynomial, second: Polynomial) -> Polynomial:
        try:
            result = multiply(first, second)
        except Rejected as limit:
            self.fail(str(limit))
        if any(len(m) > MAX_DEGREE or c.height_bits() > MAX_BITS for m, c in result.items()):
            self.fail(f"the limits are degree {MAX_DEGREE}, and {MAX_BITS} bits for a coefficient")
        return result


def _negated(part: Polynomial) -> Polynomial:
    return {monomial: fmpq(-1) * c for monomial, c in part.items()}
