"""One of the searches between which `auto` divides its time."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from certify.runtime import clock
from certify.runtime.threads import blas_threads
from certify.search.incumbent import Incumbent

MANY_UNITS = 800


class Strategy(ABC):
    """`history` holds the seconds spent and the bound reached after each step, in the rescaled problem's units."""

    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent = incumbent
        self.history: list[tuple[float, float]] = []
        self.spent, self.done = 0.0, False

    @abstractmethod
    def advance(self, seconds: float) -> float:
        """Work for about this long, offer what is found to the incumbent, and return this search's best bound."""

    @abstractmethod
    def horizon(self) -> float:
        """For how many more seconds it can work and still be checked in time; 0 if its next step does not fit."""

    def prior_bound(self) -> float:
        """The bound that it is expected to reach, before it has run. 0 asks for a trial at once."""
        return 0.0

    def close(self) -> None:
        self.done = True

    def step(self, seconds: float) -> None:
        started = clock.now()
        with blas_threads(self.incumbent.witnesses.problem.size >= MANY_UNITS):
            bound = self.advance(seconds)
        self.spent += clock.now() - started
        self.history.append((self.spent, bound))

    def can_forecast(self) -> bool:
        """Whether its bound so far tells anything of where it is heading."""
        return True

    def falling(self, factor: float) -> bool:
        """Whether its own bound has fallen by this factor in its last step, or in the last third of its time."""
        now, bound = self.history[-1]
        return any(
            before > factor * bound
            for spent, before in self.history[:-1]
            if spent >= min(self.history[-2][0], now / 1.5)
        )

    def under_way(self, factor: float) -> bool:
        """Whether its forecast is still to be believed."""
        return len(self.history) < 2 or self.falling(factor)

    def sets_the_pace(self) -> bool:
        """Whether the others are judged against its forecast, and not only against the best bound so far."""
        return False

    def forecast(self, lower: float) -> float:
        """The bound at the horizon, if log(bound / lower) keeps falling as the same power of the time spent."""
        if not self.history:
            return self.prior_bound()
        now, bound = self.history[-1]
        if len(self.history) == 1 or not 0 < lower < bound < math.inf:
            return 0.95 * bound
        then, before = next((entry for entry in reversed(self.history) if entry[0] <= now / 3), self.history[0])
        gap, earlier = math.log(bound / lower), math.log(max(before, bound) / lower)
        power = min(2.0, math.log(earlier / gap) / math.log(max(now / then, 1.1)))
        return lower * math.exp(gap * (1 + min(self.horizon(), 1000 * now) / now) ** -power)
