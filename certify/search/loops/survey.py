"""A first look at a closed loop, by simulation: its equilibrium, and the shape of an ellipsoid around it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.runtime.budget import Budget
from certify.search.loops.outcome import Escape
from certify.search.loops.simulation import Simulator, ends_of, points_in
from checker.kernel import Array, FiniteBox

TRAJECTORIES, PERIODS = 192, 20_000


class Survey(NamedTuple):
    """Trajectories stay within about `scale` of the `centre`, or None if all escape. Near it, a period multiplies
    distances by about `growth`. The ellipsoid ||weighting (x - centre)|| <= 1 is the largest that is worth a try."""

    escape: Escape | None
    centre: Array | None = None
    scale: Array = np.zeros(0)
    weighting: Array = np.zeros(0)
    growth: float = np.inf
    periods: int = 0


def survey(simulator: Simulator, start: FiniteBox | None, centre: Array | None, budget: Budget) -> Survey:
    starts = _anywhere(simulator, centre) if start is None else points_in(*ends_of(start), count=TRAJECTORIES)
    simulator.loop.adapt(starts)
    moves = np.full(starts.shape[1], 1e-300)

    def rests(states: Array, before: Array) -> Array:
        change = np.nan_to_num(abs(states - before), posinf=0)
        np.maximum(moves, np.median(change, 0), out=moves)
        return (change <= 1e-5 * moves + 1e-14 * abs(states)).all(1)

    calm = simulator.run(starts, PERIODS, budget.within(budget.left() / 2), False, rests)
    periods, runs = int(calm.periods[calm.arrived if calm.arrived.any() else ~calm.escaped].max(initial=1)), calm
    escape = None if start is None else simulator.escape(starts, calm, False)
    if simulator.uncertain:
        runs = simulator.run(starts, max(periods, 200), budget, True, lambda states, _: np.zeros(len(states), bool))
        escape = escape or (None if start is None else simulator.escape(starts, runs, True))
    if calm.escaped.all():
        return Survey(escape)

    kept = calm.arrived if calm.arrived.any() else ~calm.escaped
    lower, upper = (
        np.concatenate([ends[kept], more[~runs.escaped]]) for ends, more in zip(calm[1:3], runs[1:3], strict=True)
    )
    if centre is None:
        spread = _positive(upper.max(0) - lower.min(0))
        last = calm.last[kept] / spread
        guess = calm.last[kept][(abs(last - last[:, None]).max(2) < 0.01).sum(1).argmax()]  # where most have ended
        centre = simulator.rest(guess, spread)
        centre = (lower.min(0) + upper.max(0)) / 2 if centre is None else centre
        kept = abs(np.clip(centre, lower, upper) - centre) <= 0.01 * spread  # the others go elsewhere
        lower, upper = (ends[kept.all(1)] if kept.all(1).any() else ends for ends in (lower, upper))
    scale = _positive(np.maximum(upper.max(0) - centre, centre - lower.min(0)))
    return Survey(escape, centre, scale, *_ellipsoid(simulator, centre, scale), periods)


def _anywhere(simulator: Simulator, centre: Array | None) -> Array:
    """Points of the safe box at many distances from the centre, or else from the origin and from the box's middle."""
    safe = simulator.safe
    origin = np.clip(0 if centre is None else centre, *safe)
    lower, upper = np.where(np.isfinite(safe), safe, origin + np.array([[-16], [16]]))
    points, anchors = points_in(lower, upper, count=TRAJECTORIES), np.stack([origin, (lower + upper) / 2])
    near = anchors[np.arange(len(points)) % (2 if centre is None else 1)]
    return near + (points - near) * 0.5 ** (np.arange(len(points)) // 2 % 12)[:, None]


def _positive(sizes: Array) -> Array:
    """A state that hardly moves still needs some room."""
    return np.maximum(sizes, 1e-6 * sizes.max()) if sizes.max() > 1e-12 else np.ones(len(sizes))


def _ellipsoid(simulator: Simulator, centre: Array, scale: Array) -> tuple[Array, float]:
    """(weighting, growth). By Lyapunov's equation, it is what the linearised loop makes of pushes of this scale."""
    from scipy.linalg import solve_discrete_lyapunov

    jacobian = simulator.loop.jacobian(centre, 1e-5 * scale) * scale / scale[:, None]
    growth = float(abs(np.linalg.eigvals(jacobian)).max()) if np.isfinite(jacobian).all() else np.inf
    shape = np.eye(len(scale))
    if growth < 1 - 1e-7:
        shape = solve_discrete_lyapunov(jacobian / ((1 + growth) / 2), shape)
    sizes, axes = np.linalg.eigh((shape + shape.T) / 2)
    axes = scale[:, None] * np.linalg.cholesky((axes * np.maximum(sizes, 1e-12 * sizes.max())) @ axes.T)
    room = np.minimum(centre - simulator.safe[0], simulator.safe[1] - centre)
    largest = (np.clip(0.999 * room, 1e-9 * scale, 4 * scale) / abs(axes).sum(1)).min()  # the cube must be safe too
    return np.tril(np.linalg.inv(axes * largest)), growth
