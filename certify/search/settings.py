"""How a search is to be run. What it is to prove is the kernel's `Question`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from threading import Event
from typing import Any

from certify.runtime import clock
from certify.runtime.executors import Executor, Processes

LATE_SECONDS = 2  # by which a run may miss its deadline without a word


@dataclass(frozen=True)
class Settings:
    """`deadline` is a reading of `clock.now`, and includes the exact check."""

    method: str = "auto"
    solver: str = "native"
    deadline: float = math.inf
    gap: Fraction = Fraction(1, 100)
    polish: bool = False  # aim at a tenth of `gap` for the first moments, in which small claims close anyway
    at_most: Fraction | None = None
    upper_only: bool = False  # a threshold that is proved needs no witness
    witness: tuple[Sequence[Fraction], Sequence[Fraction]] | None = None
    resume: dict[str, Any] | None = None
    order: int | None = None
    sparse_order: int | None = None
    draft: bool = False
    turns: int = 1  # this search is one of so many in a row, which share what a first proof may overrun
    executor: Executor = field(default_factory=Processes)
    interrupt: Event = field(default_factory=Event)
    report: Callable[[str], None] = lambda _: None
    warn: Callable[[str], None] = lambda _: None  # is told at once if the deadline cannot be kept
    watch: Callable[[str], None] | None = None  # is told the bounds so far, which costs some checks

    def require_time(self, seconds: float) -> bool:
        """Whether the cheapest proof, which needs so many more seconds, is nearly in time. If not, `warn` is told."""
        if (late := self.turns * (clock.now() + seconds - self.deadline)) > LATE_SECONDS:
            self.warn(f"even the cheapest proof will take about {late:.0f} s longer than --time-limit allows")
        return late <= LATE_SECONDS
