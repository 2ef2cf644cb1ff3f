"""What is asked of the search at one point of a data set, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from checker.kernel import Combinations, ValueTheorem


class Ask(NamedTuple):
    """Within the radius, rows[k] · f must stay strictly below limits[k]. Up to proved[k], that is known already.

    No radius above `most` can be proved. With a `target`, no other radius is of interest.
    """

    point: int
    centre: Callable[[], Sequence[Fraction]]
    rows: Combinations
    limits: Sequence[Fraction]
    proved: Sequence[Fraction]
    most: Fraction
    target: Fraction | None

    def open_rows(self, radius: Fraction) -> list[int]:
        return [k for k, known in enumerate(self.proved) if known < radius]


class Raised(NamedTuple):
    """The theorem is about those of the ask's `rows` that are open at the radius."""

    radius: Fraction
    rows: list[int]
    proof: dict[str, Any]
    theorem: ValueTheorem
