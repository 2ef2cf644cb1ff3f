"""The norms in which changes of the inputs and of the outputs are measured."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction


class Norm(StrEnum):
    INF = "inf"
    TWO = "2"
    ONE = "1"

    def squared(self, vector: Sequence[Fraction]) -> Fraction:
        """The square of the norm, which is rational."""
        if self is Norm.TWO:
            return sum((entry * entry for entry in vector), Fraction(0))
        return (max(map(abs, vector)) if self is Norm.INF else sum(map(abs, vector), Fraction(0))) ** 2
