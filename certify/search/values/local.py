"""Raise the radii of many points within one time limit.

Each way of proving has a queue of the points that are still open for it. All are tried once, cheapest first. After
that the next turn goes to the way that has lately gained most per second, since which is best depends on the network.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.values.asks import Ask, Raised
from certify.search.values.attempts import Attempts, Outcome, Setting, shortened
from certify.search.values.shared import Shared
from checker.system import parallel

TURN_SECONDS = 1.5
FIRST_TREE_SECONDS = 0.1
MEMORY = 0.7  # the weight that a turn leaves to the earlier ones
HOPELESS = 0.5  # a bound that rises twice as far as it may is not worth a second try


class Trial(NamedTuple):
    """This way is known to fail at `ceiling`, if there is one. `share` is the last outcome's, at the radius `last`."""

    ask: Ask
    ceiling: Fraction | None = None
    last: Fraction | None = None
    share: float = 0.0
    seconds: float = 0.0


@dataclass
class Way:
    """It starts at a point once the way `after` is done with that. `expected` is a guess at one attempt's seconds."""

    name: str
    attempt: Callable[[Attempts, Fraction, Budget], Outcome]
    expected: float
    after: Way | None = None
    needs: float = -math.inf  # with a target, the share that the way before must have reached
    queue: deque[Trial] = field(default_factory=deque)
    gained: float = 0.0
    spent: float = 0.0
    count: float = 0.0
    usual: float = 0.5  # the part of its `most` that is tried first at a point

    @property
    def rate(self) -> float:
        """A way that has gained nothing counts as if a tenth of one attempt had succeeded."""
        return (self.gained + 0.1) / self.spent if self.spent else math.inf


def raise_radii(shared: Shared, asks: Sequence[Ask], budget: Budget, gap: float = 0.01) -> dict[int, Raised]:
    """Per point, the largest radius proved above what was known. A point is done within `gap` of its `most`."""
    if not asks or budget.expired():
        return {}
    search = _Search(shared, asks, gap)
    while ways := [way for way in search.ways if way.queue and 1.5 * way.expected < budget.left()]:
        way = max(ways, key=lambda way: way.rate)
        budget.report(f"{way.name}: {len(search.found)} radii raised, {len(way.queue)} points to try")
        search.turn(way, budget)
    return search.found


class _Search:
    def __init__(self, shared: Shared, asks: Sequence[Ask], gap: float) -> None:
        self.setting, self.gap, self.found = Setting(shared.values), gap, dict[int, Raised]()
        self.typical = float(np.median([float(ask.most) for ask in asks])) or 1.0
        middle = sorted(asks, key=self._promise)[len(asks) // 2]
        self.crown_seconds = Attempts(self.setting, middle).crown_seconds(middle.target or middle.most / 4)
        crown = Way("CROWN", Attempts.crown, self.crown_seconds)
        self.ways = [crown, Way("case trees", Attempts.case_tree, 2 * self.crown_seconds, crown)]
        if self.setting.sector:
            anchors = Way("the shared matrix", Attempts.shared_matrix, 0.0)
            self.ways = [
                anchors,
                crown,
                Way("own multipliers", Attempts.own_multipliers, 0.0, anchors, HOPELESS),
                self.ways[1],
            ]
        for way in self.ways:
            way.queue.extend(Trial(ask) for ask in sorted(asks, key=self._promise) if way.after is None)

    @staticmethod
    def _promise(ask: Ask) -> float:
        """There is most to gain where the attack is far. With a target, all points are alike."""
        return -float(ask.most)

    def known(self, ask: Ask) -> Fraction:
        return self.found[ask.point].radius if ask.point in self.found else min(ask.proved)

    def radius(self, way: Way, trial: Trial) -> Fraction | None:
        """What to try next: the target, or else a guess inside the bracket. None if nothing is left to gain."""
        ask, known = trial.ask, self.known(trial.ask)
        if ask.target is not None:
            return ask.target if known < ask.target <= ask.most else None
        low, high = float(known), float(ask.most if trial.ceiling is None else trial.ceiling)
        if high <= low * (1 + self.gap) or high <= 1e-9 * ask.most:
            return None
        if trial.seconds and trial.last is not None and low < trial.last < high:
            return trial.last
        if way.attempt is Attempts.shared_matrix:
            return shortened(ask.most)
        guess = high * way.usual if trial.last is None else float(trial.last) * max(trial.share, 0) ** 0.7
        margin = (high - low) / 4
        radius = shortened(float(np.clip(guess, low + min(margin, max(low, margin / 16)), high - margin)))
        return radius if radius > known else None

    def turn(self, way: Way, budget: Budget) -> None:
        """Some attempts of one way, on all cores."""
        cores, work = parallel.cores(), list[tuple[Trial, Fraction]]()
        each = max(1, min(int(TURN_SECONDS / way.expected), 4 * int(way.count))) if way.count else 1
        while way.queue and len(work) < each * cores:
            if (radius := self.radius(way, trial := way.queue.popleft())) is not None:
                work.append((trial, radius))

        def task(k: int) -> tuple[Outcome, float] | None:
            if 1.5 * way.expected >= budget.left():
                return None
            (trial, radius), started = work[k], clock.now()
            own = replace(budget, report=lambda _: None)  # the progress display is the parent's
            own = own.within(self._seconds(trial)) if way.attempt is Attempts.case_tree else own
            with np.errstate(all="ignore"):  # hints that overflow only fail their check
                return way.attempt(Attempts(self.setting, trial.ask), radius, own), clock.now() - started

        done = [(*job, *result) for job, result in zip(work, parallel.run(task, len(work)), strict=True) if result]
        if done:
            way.gained = MEMORY * way.gained + sum(self._record(way, *job[:3]) for job in done)
            way.spent = MEMORY * way.spent + sum(job[3] for job in done) + 1e-9
            way.count = MEMORY * way.count + len(done)
            way.expected = way.spent / way.count

    def _seconds(self, trial: Trial) -> float:
        return trial.seconds or FIRST_TREE_SECONDS + 6 * self.crown_seconds

    def _record(self, way: Way, trial: Trial, radius: Fraction, outcome: Outcome) -> float:
        """Returns the gain: in points that reach their target, or in typical radii."""
        ask, before, first = trial.ask, self.known(trial.ask), trial.last is None
        if outcome.raised and outcome.raised.radius > before:
            self.found[ask.point] = outcome.raised
        if first:  # so that about two of three first tries succeed
            way.usual = min(0.75, float(radius / ask.most) * (1.3 if outcome.raised else 0.6))
        trial = trial._replace(last=radius, share=outcome.share)
        if way.attempt is Attempts.case_tree and outcome.cut_short and outcome.share > HOPELESS:
            way.queue.append(trial._replace(seconds=3 * self._seconds(trial)))
        elif ask.target is None and way.attempt is not Attempts.shared_matrix:
            way.queue.append(trial._replace(ceiling=trial.ceiling if outcome.raised else radius, seconds=0.0))
        for later in self.ways:
            if first and later.after is way and (ask.target is None or outcome.share > later.needs):
                later.queue.append(Trial(ask))
        gain = self.known(ask) - before
        return min(1.0, float(gain) / self.typical) if ask.target is None else float(gain > 0)
