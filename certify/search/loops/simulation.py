"""Simulated trajectories of a closed loop: where they come to rest, how far they stray, and whether one escapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certify.model.plants import FloatLoop
from certify.runtime.budget import Budget
from certify.search.loops.outcome import Escape
from checker.kernel import Array, Box, Mask

HUGE = 1e30  # a state beyond this has diverged
HOLDS = 1, 3, 10, 30, 100, 1 << 30  # for how many periods a parameter stays at one end of its interval


def ends_of(box: Box) -> Array:
    """The lower ends, and the upper ends."""
    return np.array([[-np.inf if a is None else float(a), np.inf if b is None else float(b)] for a, b in box]).T


def points_in(lower: Array, upper: Array, *, count: int) -> Array:
    """The middle, then some corners, and then uniform samples."""
    random, n = np.random.default_rng(0), len(lower)
    corners = np.unique(random.integers(0, 2, (count // 4, n)), axis=0)
    shares = np.concatenate([np.full((1, n), 0.5), corners, random.random((count, n))])[:count]
    return np.clip(lower + (upper - lower) * shares, lower, upper)


class Runs(NamedTuple):
    """Per trajectory: its last states, the range of its states, after how many periods it ended, and whether that was
    because it had `arrived` or `escaped`."""

    last: Array
    lower: Array
    upper: Array
    periods: Array
    arrived: Mask
    escaped: Mask


class Simulator:
    def __init__(self, loop: FloatLoop, safe: Box) -> None:
        self.loop, self.safe = loop, ends_of(safe)
        self.uncertain = bool((loop.lower < loop.upper).any())

    def extremes(self, trajectories: Array, period: int) -> Array:
        """Each parameter at one of its ends. That depends only on the trajectory's number and on the period."""
        holds = np.array(HOLDS)[trajectories % len(HOLDS)]
        seeds = (trajectories * 1_000_003 + period // holds)[:, None] * 1009 + np.arange(len(self.loop.lower))
        sides = np.sin(seeds * 1e4) * 1e5 % 1 > 0.5  # as good as random
        return self.loop.lower + sides * (self.loop.upper - self.loop.lower)

    def unsafe(self, states: Array) -> Mask:
        lower, upper = np.clip(self.safe, -HUGE, HUGE)
        return ~((lower <= states) & (states <= upper))

    def run(
        self, starts: Array, periods: int, budget: Budget, disturbed: bool, arrives: Callable[[Array, Array], Mask]
    ) -> Runs:
        """A trajectory ends when it is unsafe, or `arrives(states, those before)`."""
        count = len(starts)
        runs = Runs(starts.copy(), starts.copy(), starts.copy(), np.zeros(count, int), *np.zeros((2, count), bool))
        runs.escaped[:] = self.unsafe(starts).any(1)
        going = np.flatnonzero(~runs.escaped)
        for period in range(periods):
            if not len(going) or (period and budget.expired()):
                break
            before = runs.last[going]
            path = self.loop.path(before, self.extremes(going, period) if disturbed else None)
            runs.last[going], runs.periods[going] = path[-1], period + 1
            runs.lower[going] = np.fmin(runs.lower[going], path.min(0))
            runs.upper[going] = np.fmax(runs.upper[going], path.max(0))
            escaped = runs.escaped[going] = self.unsafe(path).any((0, 2))
            with np.errstate(all="ignore"):
                arrived = runs.arrived[going] = arrives(path[-1], before) & ~escaped
            going = going[~(escaped | arrived)]
        return runs

    def escape(self, starts: Array, runs: Runs, disturbed: bool) -> Escape | None:
        """The earliest of these runs that also escapes with finer substeps."""
        escaped, coarse = np.flatnonzero(runs.escaped), self.loop.substeps
        self.loop.substeps *= 4
        try:
            for k in escaped[np.argsort(runs.periods[escaped], kind="stable")][:3]:
                periods, own = int(runs.periods[k]), np.array([k])
                chosen = [self.extremes(own, t) if disturbed else self.loop.nominal[None] for t in range(periods + 1)]
                times, states = self.loop.simulate(starts[own], periods, np.array(chosen))
                if len(found := np.argwhere(self.unsafe(states[:, 0]))):
                    moment, which = found[0].tolist()
                    return Escape(times[: moment + 1], states[: moment + 1, 0], np.array(chosen)[:periods, 0], which)
            return None
        finally:
            self.loop.substeps = coarse

    def rest(self, guess: Array, scale: Array) -> Array | None:
        """An equilibrium near the guess, by Newton's method."""
        best, least, x = None, 1e-7, guess
        for _ in range(30):
            change = self.loop.step(x[None])[0] - x
            if (size := abs(change / scale).max()) < least:
                best, least = x, size
            jacobian = self.loop.jacobian(x, 1e-6 * scale)
            if size < 1e-14 or not np.isfinite(jacobian).all():
                break
            x = x + scale * np.linalg.lstsq((np.eye(len(x)) - jacobian) * scale / scale[:, None], change / scale)[0]
        return best
