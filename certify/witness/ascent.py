"""Gradient ascent on the slope yᵀ J(x) t.

A ReLU's slope is a step, with no gradient, so it is blurred to a sigmoid that sharpens as the ascent goes on.
"""

from __future__ import annotations

import numpy as np

from certify.model.activations import curvature
from certify.model.network import Pass
from certify.runtime.budget import Budget
from certify.witness.probes import Prober, Probes, align
from checker.kernel import Array


def ascend(prober: Prober, start: Probes, steps: int, reach: float, budget: Budget) -> Probes:
    """The steepest probe on each start's path. `reach`, up to 1, scales the first steps and the blur."""
    best = Probes(*(part.copy() for part in start))
    x, t, y = start[1:]
    spreads = _spreads(prober)
    pace = 10 ** prober.random.uniform(-0.7, 0.3, (len(x), 1))
    blur = reach * 10 ** prober.random.uniform(-1, 0.7, (len(x), 1))
    mean, square = np.zeros_like(x), np.zeros_like(x)
    for step in range(steps):
        if budget.expired():
            break
        cooled = 0.02 ** (step / steps)
        at = prober.network.forward(x)
        found = prober.probe(x, y, 0, at)
        better = found.value > best.value
        for kept, new in zip(best, found, strict=True):
            kept[better] = new[better]

        gradient, t, y = _gradient(prober, at, t, y, [spread * (blur * cooled) for spread in spreads])
        mean, square = 0.7 * mean + 0.3 * gradient, 0.9 * square + 0.1 * gradient**2
        stride = 0.3 * reach * pace * cooled**0.8 * prober.width
        x = prober.clip(x + stride * mean / (np.sqrt(square / (1 - 0.9 ** (step + 1))) + 1e-300))
    return best


def _spreads(prober: Prober) -> list[Array]:
    """How far each pre-activation moves across the domain."""
    points = prober.sample(16)
    if np.isinf(prober.high - prober.low).any():
        points = prober.clip(prober.origin + prober.width * prober.random.uniform(-0.5, 0.5, points.shape))
    return [z.std(0) + 1e-100 for z in prober.network.forward(points).z]


def _gradient(prober: Prober, at: Pass, t: Array, y: Array, blurs: list[Array]) -> tuple[Array, Array, Array]:
    """The blurred slope's gradient in x, and the t and y that suit the blurred Jacobian."""
    slopes, bends = [], []
    for layer, z, slope, blur in zip(prober.network.layers, at.z, at.slopes, blurs, strict=True):
        ratio = z / blur
        softness = 1 / np.sqrt(1 + ratio * ratio)
        slopes.append(np.where(layer.relu, 0.5 + 0.5 * ratio * softness, slope))
        bends.append(layer.relu * (0.5 * softness * softness * softness / blur))
        for activation, units in layer.smooth.items():
            bends[-1][:, units] = curvature(activation, z[:, units])
    by_direction, by_layer = prober.vjp(slopes, y)
    t = align(by_direction, prober.norm)
    tangents = list(prober.jvp(slopes, t))
    on_z = [g * w * bend for g, w, bend in zip(by_layer, tangents, bends, strict=True)]
    gradient = prober.network.vjp(slopes, np.zeros_like(y), on_z)[0]
    return gradient, t, prober.covectors(tangents[-1]) if prober.outputs > 1 else y
