"""Exact sparse Gaussian elimination on polynomials, highest degree first."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

from flint import fmpq

from checker.kernel.exact.polynomials import Monomial, Polynomial

Label = TypeVar("Label", bound=Hashable)
Key = TypeVar("Key")


class Echelon(Generic[Label]):
    """The span of some labelled polynomials."""

    def __init__(self) -> None:
        self._pivots: dict[Monomial, tuple[Polynomial, dict[Label, fmpq]]] = {}

    def include(self, label: Label, polynomial: Polynomial) -> None:
        rest, combination = self.divide(polynomial)
        if rest:
            lead = max(rest, key=_graded)
            scale = 1 / rest[lead]
            origin = {other: -c * scale for other, c in combination.items()} | {label: scale}
            self._pivots[lead] = {monomial: c * scale for monomial, c in rest.items()}, origin

    def divide(self, polynomial: Polynomial) -> tuple[Polynomial, dict[Label, fmpq]]:
        """(rest, combination), with polynomial = rest + Σ combination[label] × that label's polynomial."""
        rest, combination = dict(polynomial), dict[Label, fmpq]()
        while leads := [monomial for monomial in rest if monomial in self._pivots]:
            for lead in sorted(leads, key=_graded, reverse=True):
                if factor := rest.get(lead):
                    row, origin = self._pivots[lead]
                    _accumulate(rest, row, -factor)
                    _accumulate(combination, origin, factor)
        return rest, combination


def _graded(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


def _accumulate(total: dict[Key, fmpq], part: dict[Key, fmpq], factor: fmpq) -> None:
    for key, coefficient in part.items():
        total[key] = total.get(key, 0) + factor * coefficient
        if not total[key]:
            del total[key]
