"""The cut rule: a polynomial that is non-negative wherever the constraints hold, by its very form.

    cut = Σ (Gram form × product of inequalities) + Σ (polynomial × equality)

The kernel expands the right side itself, from constraints that it looks up by name. A multiplier is the
short way to write a Gram matrix of order 1 over the basis 1, or a constant polynomial.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq

from checker.kernel import fields
from checker.kernel.exact.polynomials import (
    MAX_DEGREE,
    Monomial,
    Polynomial,
    add,
    collect,
    multiply,
    rational,
    read_monomial,
    read_polynomial,
)
from checker.kernel.exact.psd import Hints, require_psd
from checker.kernel.exact.rationals import Rationals

FREE_WORK = 1 << 20


class Constraint(NamedTuple):
    """polynomial = 0 if it is an equality, else polynomial >= 0."""

    polynomial: Polynomial
    equality: bool = False


Constraints: TypeAlias = Callable[[str], Constraint]
Names: TypeAlias = tuple[str, ...]


def read_names(text: Any) -> Names:
    """Names of constraints joined by " * ", or "1" for none."""
    names = () if text == "1" else tuple(fields.text(text, "a product of constraints").split(" * "))
    fields.require(len(names) <= MAX_DEGREE, f"a product has over {MAX_DEGREE} constraints")
    return names


def product(names: Names, constraints: Constraints) -> Constraint:
    factors = [constraints(name) for name in names] or [Constraint({(): fmpq(1)})]
    return Constraint(reduce(multiply, (f.polynomial for f in factors)), any(f.equality for f in factors))


class GramForm(NamedTuple):
    """basisᵀ gram basis, with the Gram matrix row by row."""

    basis: list[Monomial]
    gram: Rationals

    @staticmethod
    def decode(square: dict[str, Any]) -> GramForm:
        basis = [read_monomial(monomial) for monomial in fields.sequence(square["basis"], "a basis")]
        fields.require(basis, "a basis is empty")
        rows = fields.sequence(square["gram"], "a Gram matrix", len(basis))
        entries = [entry for row in rows for entry in fields.numbers(row, "a row of a Gram matrix", len(basis))]
        return GramForm(basis, Rationals.of(entries))

    def expanded(self, hints: Hints, what: str) -> Polynomial:
        numerators, denominator = self.gram
        require_psd([[numerators.reshape(len(self.basis), -1)]], hints, what)
        monomials = (tuple(sorted(m + n)) for m in self.basis for n in self.basis)
        return collect(zip(monomials, (fmpq(entry, denominator) for entry in numerators.tolist()), strict=True))


class Cut(NamedTuple):
    """Each term is a product of constraints, and what multiplies it."""

    multipliers: list[tuple[Names, fmpq]]
    squares: list[tuple[Names, GramForm]]
    equalities: list[tuple[Names, Polynomial]]

    @staticmethod
    def decode(cut: Any) -> Cut:
        fields.record(cut, "a cut", (), Cut._fields)
        multipliers, equalities = (
            fields.mapping(cut.get(key, {}), f"the {key}") for key in ("multipliers", "equalities")
        )
        listed = fields.sequence(cut.get("squares", []), "the squares")
        squares = [fields.record(square, "a square", ("times", "basis", "gram")) for square in listed]
        return Cut(
            [(read_names(key), rational(fields.number(value, "a multiplier"))) for key, value in multipliers.items()],
            [(read_names(square["times"]), GramForm.decode(square)) for square in squares],
            [(read_names(key), read_polynomial(value)) for key, value in equalities.items()],
        )

    def expanded(self, constraints: Constraints, hints: Hints) -> Polynomial:
        return add(self._terms(constraints, hints))

    def _terms(self, constraints: Constraints, hints: Hints) -> Iterator[Polynomial]:
        for names, multiplier in self.multipliers:
            constraint = product(names, constraints)
            fields.require(constraint.equality or multiplier >= 0, f"the multiplier of {_shown(names)} is negative")
            yield {monomial: multiplier * c for monomial, c in constraint.polynomial.items()}
        for names, square in self.squares:
            form = square.expanded(hints, f"the Gram matrix of {_shown(names)}")
            yield multiply(form, product(names, constraints).polynomial)
        for names, factor in self.equalities:
            constraint = product(names, constraints)
            fields.require(constraint.equality, f"{_shown(names)} is no equality")
            yield multiply(factor, constraint.polynomial)


def require_affordable(cuts: Iterable[Cut], size: Callable[[str], int], bits: int = 0) -> None:
    """Reject cuts whose expansion takes work out of all proportion to their length, before any is expanded.

    No constraint has more than size(name) terms. A product of m constraints of s terms each, if they are the same s
    monomials, has at most C(s + m - 1, m). Each number and name that is written pays for a few long constraints.
    A term costs more if the constraints' coefficients have many `bits`.
    """
    work, allowed = 0, FREE_WORK
    for cut in cuts:
        written = [(names, 1) for names, _ in cut.multipliers] + [(names, len(p)) for names, p in cut.equalities]
        for names, numbers in written + [(names, len(square.basis) ** 2) for names, square in cut.squares]:
            sides = Counter(name.split()[-1] for name in names if name.startswith(("low ", "high ")))
            others = Counter(name for name in names if not name.startswith(("low ", "high ")))
            terms = math.prod(m + 1 for m in sides.values())
            terms *= math.prod(math.comb(size(name) + m - 1, m) for name, m in others.items())
            work += numbers * terms * len(names) * (1 + len(names) * bits // 4096)
            allowed += (numbers + len(names)) * 8 * (64 + max(map(size, others), default=0))
    fields.require(work <= allowed, "expanding the cuts would pass the limit on work for a certificate of this length")


def _shown(names: Names) -> str:
    return repr(" * ".join(names) or "1")
