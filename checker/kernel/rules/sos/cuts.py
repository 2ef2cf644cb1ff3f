"""The cut rule: a polynomial that is non-negative wherever the constraints hold, by its very form.

    cut = Σ (Gram form × product of inequalities) + Σ (polynomial × equality)

The kernel expands the right side itself, from constraints that it looks up by name. A multiplier is the
short way to write a Gram matrix of order 1 over the basis 1, or a constant polynomial.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.matrix import common_denominator
from checker.kernel.exact.polynomials import (
    MAX_DEGREE,
    Polynomial,
    add,
    collect,
    multiply,
    rational,
    read_monomial,
    read_polynomial,
)
from checker.kernel.exact.psd import Advice, require_psd


class Constraint(NamedTuple):
    """polynomial = 0 if it is an equality, else polynomial >= 0."""

    polynomial: Polynomial
    equality: bool = False


Constraints: TypeAlias = Callable[[str], Constraint]


def product(names: Any, constraints: Constraints) -> Constraint:
    """Names of constraints joined by " * ", or "1" for none."""
    parts = [] if names == "1" else fields.text(names, "a product of constraints").split(" * ")
    fields.require(len(parts) <= MAX_DEGREE, f"a product has over {MAX_DEGREE} constraints")
    factors = [constraints(name) for name in parts] or [Constraint({(): fmpq(1)})]
    return Constraint(reduce(multiply, (f.polynomial for f in factors)), any(f.equality for f in factors))


def expand(cut: Any, constraints: Constraints, advice: Advice) -> Polynomial:
    cut = fields.record(cut, "a cut", (), ("multipliers", "squares", "equalities"))
    return add(_terms(cut, constraints, advice))


def _terms(cut: dict[str, Any], constraints: Constraints, advice: Advice) -> Iterator[Polynomial]:
    for names, value in fields.mapping(cut.get("multipliers", {}), "the multipliers").items():
        constraint, multiplier = product(names, constraints), rational(fields.number(value, "a multiplier"))
        fields.require(constraint.equality or multiplier >= 0, f"the multiplier of {names!r} is negative")
        yield {monomial: multiplier * c for monomial, c in constraint.polynomial.items()}
    for square in fields.sequence(cut.get("squares", []), "the squares"):
        square = fields.record(square, "a square", ("times", "basis", "gram"))
        yield multiply(_gram_form(square, advice), product(square["times"], constraints).polynomial)
    for names, value in fields.mapping(cut.get("equalities", {}), "the equalities").items():
        constraint = product(names, constraints)
        fields.require(constraint.equality, f"{names!r} is no equality")
        yield multiply(read_polynomial(value), constraint.polynomial)


def _gram_form(square: dict[str, Any], advice: Advice) -> Polynomial:
    basis = [read_monomial(monomial) for monomial in fields.sequence(square["basis"], "a basis")]
    fields.require(basis, "a basis is empty")
    rows = fields.sequence(square["gram"], "a Gram matrix", len(basis))
    gram = [fields.numbers(row, "a row of a Gram matrix", len(basis)) for row in rows]
    common = common_denominator(entry for row in gram for entry in row)
    integral = [[entry.numerator * (common // entry.denominator) for entry in row] for row in gram]
    require_psd(Integers.of(integral), advice, f"the Gram matrix of {square['times']!r}")
    return collect(
        (tuple(sorted(m + n)), fmpq(entry, common))
        for m, row in zip(basis, integral, strict=True)
        for n, entry in zip(basis, row, strict=True)
    )
