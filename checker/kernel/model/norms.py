"""The norms in which changes of the inputs and of the outputs are measured."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction

from checker.kernel.exact.integers import Integers


class Norm(StrEnum):
    INF = "inf"
    TWO = "2"
    ONE = "1"

    @property
    def dual(self) -> Norm:
        return {Norm.INF: Norm.ONE, Norm.ONE: Norm.INF}.get(self, self)

    def lengths(self, rows: Integers) -> Integers:
        """The norm of each row, rounded up."""
        if self is Norm.TWO:
            return (rows * rows).sum(1).sqrt()
        return abs(rows).max(1) if self is Norm.INF and rows.shape[1] else abs(rows).sum(1)

    def squared(self, vector: Sequence[Fraction]) -> Fraction:
        """The square of the norm, which is rational."""
        if self is Norm.TWO:
            return sum((entry * entry for entry in vector), Fraction(0))
        return (max(map(abs, vector)) if self is Norm.INF else sum(map(abs, vector), Fraction(0))) ** 2
