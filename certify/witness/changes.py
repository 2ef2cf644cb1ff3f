"""A true and a measured point between which an output changes much: the lower bound of a noise budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.witness.exact import clipped, pulled_in
from certify.witness.probes import HELD, Prober
from checker.claims.sensitivity.noise import Pair
from checker.claims.sensitivity.sensors import Sensors
from checker.kernel import Array, Domain, Norm, floor

STARTS, STEPS, ROUNDS = 128, 60, 3
BITS = 32  # of a point, relative to the noise


class Change(NamedTuple):
    """In the model's units: a true point, its noise, and how far the output was seen to move over the domain."""

    true: Array
    noise: Array
    spread: float


class ChangeSearch:
    """Gradient ascent on ±(f(x + d) - f(x)). The point x is projected, and the noise d takes Frank-Wolfe steps."""

    def __init__(self, sensors: Sensors) -> None:
        self.sensors, inputs = sensors, sensors.scope.network.inputs
        self.prober = prober = Prober(problem_for(sensors.scope.network, sensors.scope.whole, ranges="interval"))
        self.valid = Domain(sensors.valid).hull(inputs)
        ends = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in self.valid]
        self.low, self.high = np.array(ends, float).T * prober.factors
        self.reach = np.zeros(inputs)
        for group, size in sensors.noisy:
            self.reach[[*group.inputs]] = [size / sensors.scale[i] for i in group.inputs]
        self.reach *= prober.factors
        several = [group.inputs for group, _ in sensors.noisy if len(group.inputs) > 1]
        self.balls = [] if sensors.boxed else [*map(list, several)]

    def _extreme(self, x: Array, gradient: Array) -> Array:
        """The noise that follows each gradient farthest. An input at an end of its valid range takes none of it."""
        g = gradient * self.reach * np.where(gradient > 0, x < self.high, x > self.low)
        u = np.sign(g)
        for inputs in self.balls:
            part = g[:, inputs]
            if self.sensors.norm is Norm.ONE:  # fill the steepest inputs first, each as far as it has room
                room = np.where(gradient > 0, self.high - x, x - self.low)[:, inputs] / self.reach[inputs]
                order = np.argsort(-abs(part), 1)
                used = np.take_along_axis(room.clip(0, 1), order, 1).cumsum(1).clip(0, 1)
                u[:, inputs] *= np.take_along_axis(np.diff(used, prepend=0), order.argsort(1), 1)
            else:
                u[:, inputs] = part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-300)
        return np.clip(u * self.reach, self.low - x, self.high - x)

    @np.errstate(over="ignore", invalid="ignore")
    def search(self, output: int, hints: Sequence[Sequence[Fraction]], budget: Budget) -> Change:
        """`hints` are points of the widened domain at which the output is steep."""
        prober, network, random = self.prober, self.prober.network, self.prober.random
        work = 1e8 * min(1, budget.left())  # of one pass
        count = int(np.clip(min(HELD // prober.problem.size, work // prober.work), 2, STARTS))
        covectors = random.permutation(np.resize([1.0, -1.0], count))[:, None] * (np.arange(prober.outputs) == output)
        known = np.array(hints, float).reshape(-1, len(self.reach)) * prober.factors
        best, record, seen = (prober.origin, 0 * self.reach), 0.0, [np.inf, -np.inf]
        for _ in range(ROUNDS):
            x, pace = prober.sample(count), 10 ** random.uniform(-2, -0.5, (count, 1))
            if len(known):  # half of the pairs straddle a known point
                half, width = count // 2, np.minimum(self.reach, prober.width) * random.random((count // 2, 1))
                x[:half] = prober.clip(
                    known[random.integers(len(known), size=half)] + width * random.normal(size=(half, len(x[0])))
                )
                pace[:half] *= (self.reach.max() / (prober.width.max() or 1)).clip(1e-3, 1)
            d = self._extreme(x, random.normal(size=x.shape))
            for step in range(STEPS):
                before, after = network.forward(x), network.forward(x + d)
                changes, values = (
                    np.nan_to_num(abs(after.outputs - before.outputs)[:, output]),
                    before.outputs[:, output],
                )
                seen = [min(seen[0], values.min()), max(seen[1], values.max())]
                if changes[k := changes.argmax()] > record:
                    best, record = (x[k], d[k]), changes[k]
                if step > 2 and budget.expired():
                    break
                ahead = network.vjp(after.slopes, covectors)[0]
                gain, cooled = (ahead - network.vjp(before.slopes, covectors)[0]) * prober.width, 0.02 ** (step / STEPS)
                x = prober.clip(x + pace * cooled * prober.width * gain / (abs(gain).max(1, keepdims=True) + 1e-300))
                share = 1.0 if step % 20 == 0 else np.where(np.arange(count)[:, None] % 2, 0.5 * cooled**0.5, 1)
                d = np.clip(d + share * (self._extreme(x, ahead) - d), self.low - x, self.high - x)
            if budget.expired():
                break
            known = np.vstack([known, best[0] + best[1] / 2])
        unit = 2.0 ** prober.problem.arithmetic["outputs"]
        return Change(best[0] / prober.factors, best[1] / prober.factors, float(seen[1] - seen[0]) * unit)

    def exact(self, change: Change) -> Pair:
        """Rationals next to these points that the claim allows."""
        sensors, whole = self.sensors, self.sensors.scope.whole
        (true,) = pulled_in(
            whole, [clipped(whole.domain.hull(len(self.reach)), [*map(Fraction, change.true.tolist())])], BITS
        )
        measured, shares = list(true), change.noise * self.prober.factors / np.where(self.reach > 0, self.reach, 1)
        for group, size in sensors.noisy:
            u = [Fraction(round(shares[i] * 2**BITS), 2**BITS) for i in group.inputs]
            shrink = Fraction(math.isqrt(floor(1 / max(sensors.norm.squared(u), Fraction(1)), 2 * BITS)), 2**BITS)
            for i, share in zip(group.inputs, u, strict=True):
                measured[i] += share * shrink * size / sensors.scale[i]
        return true, clipped(self.valid, measured)
