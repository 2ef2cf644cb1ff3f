"""What every rule works on, and the two kinds of rule.

A node of a proof must bound a *goal* on a *region*. An inner node derives cases that cover its own, and a leaf
gives a bound.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from checker.kernel.exact.integers import Integers, Mask
from checker.kernel.exact.psd import Advisor
from checker.kernel.problem import Problem


@dataclass(frozen=True, eq=False)
class Goal:
    """Bound the output norm of `rows @ C J T t` over the directions t that have the `fixed` entries.

    With one row, the goal is the signed value: the ball is symmetric, so the root loses nothing by that.
    No bound is stated below `least`. A `ValueGoal` has another meaning, and other rules.
    """

    least: ClassVar[Fraction] = Fraction(0)
    rows: Integers
    fixed: dict[int, int] = field(default_factory=dict)

    @staticmethod
    def whole(problem: Problem) -> Goal:
        """The rows of the identity, as windows of one vector: there may be thousands of outputs."""
        width = problem.stages[-1].width
        middle = Integers.of(np.arange(2 * width - 1) == width - 1)
        return Goal(middle.moved(lambda line: sliding_window_view(line, width)[::-1]))


class Regions(NamedTuple):
    """A batch, with a row per region and a column per unit. No rule lets one row's result depend on another's.

    If the unit has bounds, lower <= z <= upper. For an input, z is the input itself. The unit's slope always lies
    in [slope_lower, slope_upper]. A ReLU with just one slope has z >= 0 (slope 1) or z <= 0 (slope 0).
    """

    lower: Integers
    upper: Integers
    slope_lower: Integers
    slope_upper: Integers

    @property
    def total(self) -> int:
        return len(self.lower)

    @property
    def empty(self) -> Mask:
        return (self.lower > self.upper).any(1)

    @property
    def unstable(self) -> Mask:
        """The units with more than one slope."""
        return self.slope_lower < self.slope_upper

    def take(self, rows: Any) -> Regions:
        return Regions(*(part[rows] for part in self))

    @staticmethod
    def join(batches: Sequence[Regions], axis: int = 0) -> Regions:
        return Regions(*(Integers.join(parts, axis) for parts in zip(*batches, strict=True)))


class Case(NamedTuple):
    goal: Goal
    region: Regions


class Node:
    """A node of a proof, decoded. In a certificate it has its rule's name and exactly the `fields`."""

    fields: ClassVar[tuple[str, ...]] = ()
    optional: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Self:
        return cls()


class Inner(Node, ABC):
    # The cases of a direction share one Jacobian, so below them only a rule that keeps the region may follow.
    follows_direction: ClassVar[bool] = False

    @abstractmethod
    def cases(self, problem: Problem, case: Case) -> list[Case]:
        """If the goal of each is bounded on its region, so is this one's."""


class Leaf(Node, ABC):
    @abstractmethod
    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        """An upper bound on the goal in the region, for the rescaled problem."""
