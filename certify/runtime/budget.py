"""What a search may spend, and what it need not beat."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event

from certify.runtime import clock


@dataclass(frozen=True)
class Budget:
    """`deadline` is a reading of `clock.now`. Setting `interrupt` ends this budget and all made from it.

    A bound at or below `enough`, in the units of the rescaled problem, needs no more work.
    `report` takes a short phrase for the progress display; it must not hold an unchecked bound.
    """

    deadline: float = math.inf
    enough: float = 0.0
    interrupt: Event = field(default_factory=Event)
    report: Callable[[str], None] = lambda _: None

    def left(self) -> float:
        return 0.0 if self.interrupt.is_set() else max(0.0, self.deadline - clock.now())

    def expired(self) -> bool:
        return not self.left()

    def within(self, seconds: float) -> Budget:
        return replace(self, deadline=min(self.deadline, clock.now() + seconds))
