"""What the search for a closed loop's proof returns. Nothing in it has been checked yet."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from checker.kernel import Array, FiniteBox, LoopClaim


class Escape(NamedTuple):
    """A simulated trajectory. Its last row of `states` is the first in which the state `which` is unsafe, or is NaN
    because a formula was undefined. `parameters` has a row for each period."""

    times: Array
    states: Array
    parameters: Array
    which: int


@dataclass(frozen=True)
class Outcome:
    """The claim's start boxes make up this `share` of the volume that was asked for, and the `open` ones the rest.

    Of the sampled starts from which simulations converge safely, the claim covers the share `attracted`. There is a
    `cause` unless the search did what was asked.
    """

    claim: LoopClaim | None = None
    proof: dict[str, Any] | None = None
    open: tuple[FiniteBox, ...] = ()
    share: Fraction = Fraction(0)
    attracted: float | None = None
    escape: Escape | None = None
    cause: str = ""
