"""Whose turn it is.

Each search forecasts the bound that it would reach with all the time that is left, and the best forecast
gets the next slice. The others keep a small share, since a forecast can be wrong, until they are far behind.
The witness search has a share of its own, which is large for as long as it keeps gaining.
"""

from __future__ import annotations

import math
import time

from certify.runtime.threads import blas_threads
from certify.search.auto.arm import Arm
from certify.search.auto.portfolio import closed_form, first_answers, searches
from certify.search.auto.relaxing import Relaxing
from certify.search.incumbent import Record
from certify.search.start import Start

TRIAL = 0.03  # of the time limit: what each search gets before it is judged
TRAILING = 0.04  # of the time so far, for each search that is not in the lead
GAINING, STALE = 0.25, 0.07  # of the time so far, for the witness search


def run_auto(first: Start, record: Record) -> None:
    start = first_answers(first, record)
    hunting, arms = _Hunting(record), list[Arm]()
    began, limit = time.monotonic(), min(record.budget(start.problem).left(), 300)
    upcoming = searches(start, record)
    try:
        while not record.decided() and not record.budget(start.problem).expired():
            elapsed = time.monotonic() - began
            if hunting.due(elapsed) and any(arm.history for arm in arms):
                hunting.step(limit / 6)
                continue
            if all(arm.history or arm.done or not arm.horizon() or arm.hope() for arm in arms) and (
                new := next(upcoming, None)
            ):
                arms.append(new)
                continue
            arm = _next_arm([arm for arm in arms if not arm.done and arm.horizon()], record, elapsed, TRIAL * limit)
            if arm is None and not hunting.exhausted():
                hunting.step(limit / 6)
            elif arm is None:
                break
            else:
                arm.step(min(max(0.1, arm.spent / 3), 3.0))
                if arm.done:
                    arm.close()
    finally:
        for arm in arms:
            arm.close()
    if not record.decided() and not any(isinstance(arm, Relaxing) and arm.history for arm in arms):
        closed_form(start, record)


def _next_arm(arms: list[Arm], record: Record, elapsed: float, trial: float) -> Arm | None:
    upper = float(record.upper)
    lower = max(record.hunt.estimate * float(record.hunt.problem.unit), upper * 1e-30)
    forecasts = {arm: arm.forecast(lower) for arm in arms}

    def hopeless(arm: Arm) -> bool:
        """Even with half of the gap that it expects, it would lose to the bound in hand."""
        return (arm.spent >= 2 * trial or not arm.history) and math.sqrt(forecasts[arm]) * math.sqrt(lower) > upper

    arms = [arm for arm in arms if not hopeless(arm)]
    for arm in arms:
        if not forecasts[arm] or (arm.history and arm.spent < max(min(trial, elapsed / 3), TRAILING * elapsed)):
            return arm
    return min(arms, key=forecasts.__getitem__, default=None)


class _Hunting:
    def __init__(self, record: Record) -> None:
        self.record, self.spent, self.last_gain, self.idle_rounds = record, 0.0, 0.0, 0
        self._rounded: object = None
        self._computed = 0.0

    def _gaining(self) -> bool:
        return self.idle_rounds < 3 or self.spent < 2 * self.last_gain

    def due(self, elapsed: float) -> bool:
        fresh = self.record.hunt.moments is not self._rounded
        return self.spent < (GAINING if self._gaining() or fresh else STALE) * elapsed or (
            fresh and self._rounded is None
        )

    def exhausted(self) -> bool:
        return self.record.hunt.moments is self._rounded and self.idle_rounds >= 6 and self.spent > 3 * self.last_gain

    def step(self, seconds: float) -> None:
        hunt, started, computed = self.record.hunt, time.monotonic(), time.thread_time()
        before, budget = hunt.estimate, self.record.budget(hunt.problem).within(seconds)
        budget.report("looking for a witness")
        with blas_threads(many=False):
            if hunt.moments is not None and (hunt.moments is not self._rounded or self.idle_rounds % 4 == 3):
                hunt.round_moments(hunt.moments, budget)
            else:
                hunt.step(budget)
        self._rounded = hunt.moments
        self.spent += time.monotonic() - started
        self._computed += time.thread_time() - computed
        self.record.slowdown = max(1.0, (self.spent + 0.05) / (self._computed + 0.05))
        self.idle_rounds += 1
        if hunt.estimate > before * 1.0005:
            self.last_gain, self.idle_rounds = self.spent, 0
