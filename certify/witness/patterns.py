"""Choose steep slopes first, ignoring whether a point has them, and then look for a point that comes close."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.model.activations import value_and_slope
from certify.model.balls import FloatBall
from certify.runtime.budget import Budget
from certify.runtime.highs import solve_lp
from certify.witness.probes import Prober, align
from checker.kernel import Array

MAX_ENTRIES = 2_000_000  # of the linear program


class Phases(NamedTuple):
    """Per unit: its slope, and as its stake what the value would lose if it alone took its other slope."""

    value: float
    slopes: Array
    stakes: Array
    t: Array


def climb(prober: Prober, slope_lower: Array, slope_upper: Array, t: Array, slopes: Array, rounds: int = 30) -> Phases:
    """From each row of `t` and of `slopes` (over all units), improve one layer's slopes at a time."""
    chosen, lowest, highest = map(prober.network.by_layer, (slopes, slope_lower, slope_upper))
    y, value = prober.covectors([*prober.jvp(chosen, t)][-1]), np.full(len(t), -1.0)
    for _ in range(rounds):
        gradients, stakes = prober.vjp(chosen, y)[1], []
        for k, tangents in enumerate(prober.jvp(chosen, t)):
            gain = gradients[k] * tangents
            chosen[k] = np.where(gain > 0, highest[k], lowest[k])
            stakes.append(abs(gain) * (highest[k] - lowest[k]))
        y = prober.covectors(tangents * chosen[-1])
        gradient, _ = prober.vjp(chosen, y)
        t, before = align(gradient, prober.norm), value
        value = (gradient * t).sum(1)
        if (value <= before * (1 + 1e-9)).all():
            break
    k = int(value.argmax())
    per_unit = (np.hstack([0 * prober.width, *(part[k] for part in parts)]) for parts in (chosen, stakes))
    return Phases(float(value[k]), next(per_unit), next(per_unit), t[k])


def fits(prober: Prober) -> bool:
    """Whether `realise` applies."""
    return not prober.network.smooth and prober.problem.size * len(prober.low) <= MAX_ENTRIES


def realise(prober: Prober, pattern: Phases, budget: Budget) -> Array | None:
    """A point that misses the ReLUs' phases by as little as it can, weighted by their stakes."""
    inputs = len(prober.low)
    if not fits(prober):
        return None
    forms = prober.network.affine_forms(pattern.slopes)
    kept = prober.problem.relu & (pattern.stakes > 0) & forms[:, :-1].any(1)
    signed, weights = (forms * (2 * pattern.slopes - 1)[:, None])[kept], pattern.stakes[kept]
    if not len(signed):
        return None
    signed /= np.linalg.norm(signed[:, :-1] * prober.width, axis=1, keepdims=True) + 1e-300
    matrix, needed = signed[:, :-1], 1e-5 - signed[:, -1]

    if prober.ball is not None:
        return _in_ball(prober, prober.ball, signed, weights, budget)
    if len(matrix) <= inputs:
        point = prober.origin + np.linalg.lstsq(matrix, needed - matrix @ prober.origin, rcond=None)[0]
        if ((matrix @ prober.clip(point[None])[0] - needed) > -5e-6).all():
            return prober.clip(point[None])
    count = len(matrix)
    solution = solve_lp(
        cost=np.r_[np.zeros(inputs), weights / weights.max()],
        matrix=np.c_[matrix, np.eye(count)],
        at_least=needed,
        low=np.r_[prober.low, np.zeros(count)],
        high=np.r_[prober.high, np.full(count, np.inf)],
        seconds=budget.left(),
    )
    return None if solution is None else prober.clip(solution.x[None, :inputs])


def _in_ball(prober: Prober, ball: FloatBall, rows: Array, stakes: Array, budget: Budget) -> Array | None:
    """Give up the phases that stand most in the way, for their stakes, until a point has all the others."""
    while (found := ball.widest_margin(rows, prober.low, prober.high)) and found.size <= 0 and not budget.expired():
        kept = np.argsort(found.multipliers / stakes)[: -1 - len(rows) // 32]
        if not len(kept):
            break
        rows, stakes = rows[kept], stakes[kept]
    return found and prober.clip(found.point[None])


def biases_for(prober: Prober, pattern: Phases) -> list[Array]:
    """For a claim over all biases: the biases with which the point 0 has the pattern."""
    grid, wanted = np.linspace(-16, 16, 257), np.where(prober.problem.relu, 2 * pattern.slopes - 1, 0)
    network = prober.network
    for layer in network.layers:
        for activation, units in layer.smooth.items():
            misses = abs(value_and_slope(activation, grid)[1] - pattern.slopes[layer.units][units, None])
            wanted[layer.units][units] = grid[misses.argmin(1)]
    at = network.forward(np.zeros((1, len(prober.low))), lambda layer, _: layer.activate(wanted[None, layer.units]))
    return [goal - z[0] for goal, z in zip(network.by_layer(wanted), at.z, strict=True)]
