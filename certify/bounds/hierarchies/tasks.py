"""What every hierarchy works on: maximise a polynomial whose variables lie in [-1, 1].

A task is the checker's problem with all dependent atoms eliminated. A hierarchy finds a cut that proves
level - objective in the free variables, and `Task.lifted` turns it into the same identity in the checker's atoms.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from flint import fmpq

from certify.bounds.hierarchies.rewriting import Rewriter
from certify.bounds.sdp.relaxation import written
from checker.elaborate.float_leaf import atoms_of, named_product
from checker.kernel.exact.polynomials import Polynomial, add, collect, multiply, read_monomial, read_polynomial


@dataclass
class Task:
    """`goal` is in the checker's atoms, and `objective` and the constraints, by the checker's names, in free ones.

    Each free variable v also has the constraints "low v" and "high v", which are 1 + v and 1 - v.
    """

    rewriter: Rewriter
    goal: Polynomial
    objective: Polynomial
    inequalities: dict[str, Polynomial] = field(default_factory=dict)
    equalities: dict[str, Polynomial] = field(default_factory=dict)

    @cached_property
    def constraints(self) -> dict[str, Polynomial]:
        return self.inequalities | self.equalities

    @cached_property
    def variables(self) -> list[str]:
        return in_order(atoms_of([self.objective, *self.constraints.values()]))

    def polynomial(self, names: str) -> Polynomial:
        """A product of constraints, in the free variables."""
        if names in self.constraints:
            return self.constraints[names]
        return named_product(names, self.rewriter.constraints).polynomial

    def lifted(self, cut: dict[str, Any]) -> tuple[fmpq, dict[str, Any]]:
        """(level, cut) with goal + cut = level in the checker's atoms, for an exact cut that does so in free ones.

        Only the equalities' multipliers change. The terms in free variables are known to cancel, but are expanded
        all the same, since the signs' multipliers follow from them.
        """
        parts: list[tuple[str, Polynomial]] = []
        parts += [(names, {(): fmpq(value)}) for names, value in cut.get("multipliers", {}).items()]
        parts += [(square["times"], _gram_form(square)) for square in cut.get("squares", [])]
        kept = {name: terms for name, terms in cut.get("equalities", {}).items() if name in self.equalities}
        parts += [(name, read_polynomial(terms)) for name, terms in kept.items()]
        terms = (
            multiply(factor, named_product(names, self.rewriter.constraints).polynomial) for names, factor in parts
        )
        rest, quotients = self.rewriter.divided(add([self.goal, add(terms)]))
        level = rest.pop((), fmpq(0))
        if rest:
            raise ArithmeticError("the rounded identity does not hold")
        found = {name: {written(m): str(-c) for m, c in terms.items()} for name, terms in quotients.items()}
        return level, cut | {"equalities": kept | found}


def _gram_form(square: dict[str, Any]) -> Polynomial:
    basis = list(map(read_monomial, square["basis"]))
    return collect(
        (tuple(sorted(m + basis[j])), fmpq(row[j]) * (1 + (j < i)))
        for i, (m, row) in enumerate(zip(basis, square["gram"], strict=True))
        for j in range(i + 1)
    )


def with_slack(cut: dict[str, Any], slack: fmpq) -> dict[str, Any]:
    """The cut plus a non-negative constant."""
    multipliers = cut.get("multipliers", {})
    return cut | {"multipliers": multipliers | {"1": str(fmpq(multipliers.get("1", 0)) + slack)}}


def degree(polynomial: Polynomial) -> int:
    return max(map(len, polynomial), default=0)


def in_order(variables: Iterable[str]) -> list[str]:
    """By kind, and then by number."""
    return sorted(variables, key=lambda name: (name[0], len(name), name))
