"""Gradient ascent on the slope yᵀ J(x) t.

A ReLU's slope is a step, with no gradient, so it is blurred to a sigmoid that sharpens as the ascent goes on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certify.model.activations import curvature
from certify.model.network import Pass
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.witness.probes import Prober, Probes, align
from checker.kernel import Array


def _long_tailed(ratio: Array) -> tuple[Array, Array]:
    softness = 1 / np.sqrt(1 + ratio * ratio)
    return ratio * softness, softness * softness * softness


def _short_tailed(ratio: Array) -> tuple[Array, Array]:
    sign = np.tanh(ratio)
    return sign, 1 - sign * sign


class Schedule(NamedTuple):
    """Each start draws its first `blur` and `pace` between these powers of ten. The pace falls as the power `slowing`
    of the blur. `sign` gives a blurred sign function and its derivative."""

    blur: tuple[float, float]
    pace: tuple[float, float]
    slowing: float
    sign: Callable[[Array], tuple[Array, Array]]

    def within(self, reach: float) -> Schedule:
        """With shorter steps and less blur, by this factor."""
        blur, pace = (tuple(end + np.log10(reach) for end in ends) for ends in self[:2])
        return self._replace(blur=blur, pace=pace)


NEARBY = Schedule((-1, 0.7), (-0.7, 0.3), 0.8, _long_tailed)  # climbs the hill that it starts on
BROAD = Schedule((0.2, 1), (0, 0.5), 0.4, _short_tailed)  # forgets its start, and settles thousands of units together


def ascend(prober: Prober, start: Probes, steps: int, schedule: Schedule, budget: Budget) -> Probes:
    """The steepest probe on each start's path. If the steps do not fit the budget, it sharpens faster."""
    quick, count, started, seconds = prober.quick, len(start.x), clock.now(), budget.left()
    best = Probes(*(part.copy() for part in start))
    x, y = quick.rounded(start.x), quick.rounded(start.y)
    width, spreads = prober.around(start.x) if schedule is BROAD else (prober.width, prober.spreads())
    pace, blur = (quick.rounded(10 ** prober.random.uniform(*ends, (count, 1))) for ends in schedule[1::-1])
    width, sharpness = quick.rounded(width), [quick.rounded(1 / (spread * blur)) for spread in spreads]
    mean, square = np.zeros_like(x), np.zeros_like(x)
    for step in range(steps):
        at = quick.network.forward(x)
        found = quick.probe(x, y, 0, at)
        better = found.value > best.value
        for kept, new in zip(best, found, strict=True):
            kept[better] = new[better]
        if budget.expired():
            break

        cooled = 0.02 ** max(step / steps, (clock.now() - started) / seconds)
        gradient, y = _gradient(quick, at, y, [part / cooled for part in sharpness], schedule)
        squares = gradient**2
        if prober.ball is not None:  # steps of one size in each input would head for a corner of the box
            gradient = gradient * width
            squares = (gradient**2).mean(1, keepdims=True)
        mean, square = 0.7 * mean + 0.3 * gradient, 0.9 * square + 0.1 * squares
        stride = 0.3 * cooled**schedule.slowing * pace * (mean / (np.sqrt(square / (1 - 0.9 ** (step + 1))) + 1e-30))
        x = quick.rounded(quick.clip(x + stride * width))
    return best if quick is prober else prober.probe(prober.clip(best.x), best.y, 1)


def _gradient(prober: Prober, at: Pass, y: Array, sharpness: list[Array], schedule: Schedule) -> tuple[Array, Array]:
    """The blurred slope's gradient in x, and the y that suits the blurred Jacobian."""
    slopes, bends = [], []
    for layer, z, slope, factor in zip(prober.network.layers, at.z, at.slopes, sharpness, strict=True):
        bend = np.zeros_like(z)
        if layer.relu.any():
            sign, rate = schedule.sign(z * factor)
            blurred, bend = 0.5 + 0.5 * sign, 0.5 * rate * factor
            if not layer.relu.all():
                blurred, bend = np.where(layer.relu, blurred, slope), bend * layer.relu
            slope = blurred
        for activation, units in layer.smooth.items():
            bend[:, units] = curvature(activation, z[:, units])
        slopes.append(slope)
        bends.append(bend)
    by_direction, by_layer = prober.vjp(slopes, y)
    tangents = list(prober.jvp(slopes, align(by_direction, prober.norm)))
    on_z = [g * w * bend for g, w, bend in zip(by_layer, tangents, bends, strict=True)]
    gradient = prober.network.vjp(slopes, np.zeros_like(y), on_z)[0]
    return gradient, prober.covectors(tangents[-1]) if prober.outputs > 1 else y
