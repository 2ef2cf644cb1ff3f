"""A relaxation says which certificates to search among. It holds names and monomials, and no numbers.

    minimise the level, subject to   level - objective - Σ rows - Σ cliques = vᵀQv,   Q ⪰ 0.

A row is one multiplier times a quadratic. A clique is a cut with Gram matrices, in any degree, whose terms
above degree 2 cancel. Nothing here is particular to networks: constraints are whatever `product` can name.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeAlias

from checker.kernel.exact.polynomials import Monomial, Polynomial

# Products of constraints that share one multiplier, and whose sum is quadratic. Nearly always there is one.
Row: TypeAlias = tuple[str, ...]


class Square(NamedTuple):
    """A Gram form over `basis`, times a product of inequalities ("1" for none)."""

    times: str
    basis: Sequence[Monomial]


@dataclass(frozen=True)
class Clique:
    """Σ squares + Σ (polynomial × equality) + offset, of degree 2.

    `equalities` gives the monomials of each equality's multiplier. The bases must be independent modulo these
    multiples, or the moment matrix is singular. `offset` is fixed: an objective's terms above degree 2.
    """

    squares: Sequence[Square]
    equalities: dict[str, Sequence[Monomial]] = field(default_factory=dict)
    offset: Polynomial = field(default_factory=dict)


@dataclass(frozen=True)
class Relaxation:
    rows: Sequence[Row]
    cliques: Sequence[Clique] = ()


def monomials(atoms: Iterable[str], degree: int) -> list[Monomial]:
    """All of at most that degree, the constant first."""
    ordered = sorted(atoms)
    return [monomial for k in range(degree + 1) for monomial in combinations_with_replacement(ordered, k)]


def written(monomial: Monomial) -> str:
    return "*".join(monomial) or "1"
