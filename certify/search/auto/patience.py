"""When `auto` gives up: neither bound has moved for a while, and no search is on its way to move one."""

from __future__ import annotations

import math

from certify.model.scaling import rescaled
from certify.runtime import clock
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import Incumbent

QUIET, LEAST_SECONDS = 1 / 7, 1.0  # of the time limit, and at least
OF_THE_GAP = 0.05  # a move closes so much of log(upper / lower); for the upper bound, half of --gap is enough
CREEPING = 1.1  # a lower bound that moves by a smaller factor buys only a third of the quiet time


class Patience:
    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent, self.began = incumbent, clock.now()
        self.quiet = max(LEAST_SECONDS, QUIET * min(incumbent.budget().left(), 3600))
        (self.lower, self.upper), self.lower_until, self.upper_moved = self._bounds(), 0.0, 0.0

    def _bounds(self) -> tuple[float, float]:
        upper = rescaled(self.incumbent.witnesses.problem, self.incumbent.upper)
        return max(self.incumbent.witnesses.estimate, upper * 1e-30), upper

    def _factors(self) -> tuple[float, float]:
        """By which the lower and the upper bound must change, to have moved."""
        lower, upper = self._bounds()
        factor = (upper / lower) ** OF_THE_GAP if 0 < lower < upper < math.inf else 1.0
        return factor, min(factor, 1 + float(self.incumbent.settings.gap) / 2)

    def watch(self) -> None:
        (lower, upper), (rise, fall), elapsed = self._bounds(), self._factors(), clock.now() - self.began
        if lower > self.lower * rise:
            bought = self.quiet / (1 if lower > CREEPING * self.lower else 3)
            self.lower, self.lower_until = lower, max(self.lower_until, elapsed + bought)
        if upper * fall < self.upper:
            self.upper, self.upper_moved = upper, elapsed

    def _promising(self, strategies: list[Strategy]) -> bool:
        (lower, upper), fall = self._bounds(), self._factors()[1]
        return any(s.forecast(lower) * fall < upper and s.under_way(fall) for s in strategies)

    def over(self, strategies: list[Strategy]) -> bool:
        """A late gain of the upper bound buys more time than an early one. A threshold is worth all the time."""
        settings, elapsed = self.incumbent.settings, clock.now() - self.began
        waited = elapsed > max(3 * self.upper_moved, self.upper_moved + self.quiet, self.lower_until)
        return waited and settings.at_most is None and settings.gap > 0 and not self._promising(strategies)

    def gaining(self, strategies: list[Strategy]) -> bool:
        """Whether the upper bound has moved in the second half of the time, or a search was cut off while it gained."""
        self.watch()
        fall = self._factors()[1]
        cut_off = any(len(s.history) > 1 and s.falling(fall) and s.history[-1][1] <= self.upper for s in strategies)
        return cut_off or 2 * self.upper_moved > clock.now() - self.began
