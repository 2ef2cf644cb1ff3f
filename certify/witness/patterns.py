"""Choose steep slopes first, ignoring whether a point has them, and then look for a point that comes close."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.model.activations import value_and_slope
from certify.model.network import forward
from certify.runtime.budget import Budget
from certify.runtime.highs import solve_lp
from certify.witness.probes import DUAL, Prober, align
from checker.kernel.exact.integers import Array

MAX_ENTRIES = 2_000_000  # of the linear program


class Pattern(NamedTuple):
    """Per layer: the slopes, and what the value would lose if each unit alone took its other slope."""

    value: float
    slopes: list[Array]
    stakes: list[Array]
    t: Array


def climb(prober: Prober, least: Array, most: Array, t: Array, slopes: Array, rounds: int = 30) -> Pattern:
    """From each row of `t` and of `slopes` (over all units), improve one layer's slopes at a time."""
    stages = prober.problem.stages
    chosen = [slopes[:, stage.units] for stage in stages]
    y, value = align(prober.push(chosen, t)[-1], DUAL[prober.output_norm]), np.full(len(t), -1.0)
    for _ in range(rounds):
        _, gradients = prober.pull(chosen, y)
        tangents, stakes = (prober.directions @ t.T).T, []
        for k, (layer, stage) in enumerate(zip(prober.layers, stages, strict=True)):
            incoming = (layer.weight @ tangents.T).T
            gain = gradients[k] * incoming
            chosen[k] = np.where(gain > 0, most[stage.units], least[stage.units])
            stakes.append(abs(gain) * (most - least)[stage.units])
            tangents = incoming * chosen[k]
        y = align(tangents, DUAL[prober.output_norm])
        gradient, _ = prober.pull(chosen, y)
        t, before = align(gradient, prober.norm), value
        value = (gradient * t).sum(1)
        if (value <= before * (1 + 1e-9)).all():
            break
    k = int(value.argmax())
    return Pattern(float(value[k]), [part[k] for part in chosen], [part[k] for part in stakes], t[k])


def realise(prober: Prober, pattern: Pattern, budget: Budget) -> Array | None:
    """A point that misses the ReLUs' phases by as little as it can, weighted by their stakes."""
    inputs = len(prober.low)
    if any(layer.smooth for layer in prober.layers) or prober.problem.size * inputs > MAX_ENTRIES:
        return None
    form, rows, stakes = np.eye(inputs, inputs + 1), [], []
    for layer, slopes, stake in zip(prober.layers, pattern.slopes, pattern.stakes, strict=True):
        form = layer.weight @ form
        form[:, -1] += layer.bias
        kept = layer.relu & (stake > 0) & form[:, :-1].any(1)
        rows.append((form * (2 * slopes - 1)[:, None])[kept])
        stakes.append(stake[kept])
        form = form * slopes[:, None]
    signed, weights = np.concatenate(rows), np.concatenate(stakes)
    if not len(signed):
        return None
    signed /= np.linalg.norm(signed[:, :-1] * prober.width, axis=1, keepdims=True) + 1e-300
    matrix, needed = signed[:, :-1], 1e-5 - signed[:, -1]

    if len(matrix) <= inputs:
        centre = prober.clip(np.zeros((1, inputs)))[0]
        point = centre + np.linalg.lstsq(matrix, needed - matrix @ centre, rcond=None)[0]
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


def biases_for(prober: Prober, pattern: Pattern) -> list[Array]:
    """Where the biases are ours to choose: those with which the point 0 has the pattern."""
    grid, outputs, biases = np.linspace(-16, 16, 257), np.zeros((1, len(prober.low))), []
    for layer, slopes in zip(prober.layers, pattern.slopes, strict=True):
        z = np.where(layer.relu, 2 * slopes - 1, 0)
        for activation, units in layer.smooth.items():
            z[units] = grid[abs(value_and_slope(activation, grid)[1] - slopes[units, None]).argmin(1)]
        biases.append(z - layer.affine(outputs)[0])
        outputs = forward([layer._replace(bias=biases[-1])], outputs).outputs
    return biases
