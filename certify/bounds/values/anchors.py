"""Anchors and slopes for the value leaf, found without forming any matrix.

The best anchor maximises a concave quadratic: the row's value, plus t times the slack of the sector inequality, over
the pseudo-points whose units lie in their triangles. A pass forward gives each unit its best output for the last
coefficients y, and a pass backward gives the new coefficients and the best inputs. Where y is negative the objective
has a kink, and the unit's slope follows the sign of its pre-activation gradually, as in the method of multipliers.
The sector inequality limits how strongly the units react to each other, so its multipliers serve as step sizes.

Arrays have a row per row of the goal and a column per unit, and are in the units of the rescaled problem.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from certify.model.network import FloatNetwork
from checker.elaborate.floats import image
from checker.elaborate.packing import LARGEST, pack
from checker.kernel import Array, Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.sector import Sector

REAL = np.float32
TINY = 1e-30
HALVINGS = 16  # of the threshold that keeps the inputs in a ball of the 1 norm


class FloatSector(NamedTuple):
    """A `Sector` in floating point. `scales` says how far a direction moves each input."""

    network: FloatNetwork
    norm: Norm
    scales: Array
    multipliers: Array
    reach: Array
    free: Array
    on: Array

    @staticmethod
    def of(problem: Problem, sector: Sector, network: FloatNetwork) -> FloatSector:
        exponents, region = problem.arithmetic["units"][problem.inputs], sector.region
        parts = (
            np.exp2(problem.arithmetic["directions"] - np.array(exponents, float)),
            image(sector.multipliers, 2 * problem.bits),
            image(sector.reach, problem.bits),
            region.unstable[0],
            region.slope_lower[0] > 0,
        )
        return FloatSector(network, problem.question.norm, *(part.astype(REAL) for part in parts))


class Anchors:
    """For one point. `at_point` has each row's value there, and `estimate` the bounds that the steps converge to."""

    def __init__(self, sector: FloatSector, point: Array, box: tuple[Array, Array], rows: Array, radius: float) -> None:
        self.sector, self.point, self.box, self.rows = sector, point, box, rows.astype(REAL)
        self.inputs, self.layers = slice(0, len(point)), sector.network.layers
        self.z, self.y, self.lifts, self.lines = np.zeros((4, len(rows), len(sector.free)), REAL)
        passed = sector.network.forward(point[None].astype(REAL))
        self.estimate = self.at_point = self.rows @ passed.outputs[0]
        self.slopes = np.tile(np.concatenate([0 * point, *(s[0] for s in passed.slopes)]), (len(rows), 1)).astype(REAL)
        self.y[:] = np.concatenate(sector.network.vjp(passed.slopes, self.rows), 1)
        self.resize(radius)
        pulls = self.y[:, self.inputs] ** 2 / sector.multipliers[self.inputs]
        typical = math.sqrt(float((self.rows**2 * sector.reach[self.layers[-1].units] ** 2).sum(1).max())) / 100
        self.weights = np.sqrt((pulls.sum(1, keepdims=True) + typical**2) / self.spread) / 2 + TINY

    def resize(self, radius: float, ends: tuple[Array, Array] | None = None) -> None:
        """`radius` is in the units of the directions. `ends` are other ranges than the sector's own."""
        sector, self.radius = self.sector, radius
        lower = np.maximum(self.point - radius * sector.scales, self.box[0])
        upper = np.minimum(self.point + radius * sector.scales, self.box[1])
        centre = (lower + upper) / 2 if sector.norm is Norm.INF else self.point
        self.centre, self.below, self.above = (part.astype(REAL) for part in (centre, lower - centre, upper - centre))
        squares = sector.multipliers[self.inputs] @ self.above**2
        self.spread = (float(squares) if sector.norm is Norm.INF else radius**2) + TINY
        if ends is None:
            z = np.concatenate([self.centre, *(z[0] for z in sector.network.forward(self.centre[None]).z)])
            ends = z - sector.reach * math.sqrt(self.spread), z + sector.reach * math.sqrt(self.spread)
        low, high = (end.astype(REAL) for end in ends)
        self.chord = np.clip(high / (high - low + TINY), 0, 1)
        self.intercept = np.maximum(high, 0) - self.chord * high

    def step(self) -> None:
        scaled = self.weights * self.sector.multipliers
        used = self._forward(scaled)
        self._backward(scaled)
        self.used_weights = self.weights  # the best t is the one at which the pseudo-point has no slack left
        self.weights = self.weights * np.clip(used / self.spread, 1 / 16, 16)[:, None] ** 0.25 + TINY

    def _forward(self, scaled: Array) -> Array:
        """Returns how much of the spread the pseudo-point uses."""
        sector, inputs = self.sector, self.inputs
        self.lifts[:, inputs] = moved = self._best_inputs(self.y[:, inputs], 2 * scaled[:, inputs])
        a, used = self.centre + moved, moved**2 @ sector.multipliers[inputs]
        for layer in self.layers:
            at = layer.units
            self.z[:, at] = z = layer.linear(a) + layer.bias
            a = z * sector.on[at]
            if sector.free[at].any():
                best = np.minimum(z / 2 + self.y[:, at] / (4 * scaled[:, at] + TINY), self._chords(z, at))
                relu = np.maximum(z, 0)
                self.lifts[:, at] = lift = np.maximum(best - relu, 0) * sector.free[at]
                a += relu * sector.free[at] + lift
                used += 2 * (lift * (abs(z) + lift)) @ sector.multipliers[at]
        self.estimate = (self.rows * a).sum(1) + self.weights[:, 0] * (self.spread - used)
        return used

    def _chords(self, z: Array, at: slice) -> Array:
        return self.chord[at] * z + self.intercept[at]

    def _backward(self, scaled: Array) -> None:
        sector, y = self.sector, self.rows
        for layer in reversed(self.layers):
            at = layer.units
            self.y[:, at], line = y, y * sector.on[at]
            if sector.free[at].any():
                z, weight = self.z[:, at], scaled[:, at]
                pull = weight * z
                self.slopes[:, at] = slopes = np.clip(self.slopes[:, at] + 2 * pull / (abs(y) + TINY), 0, 1)
                beyond = np.maximum(y + 2 * pull - 4 * weight * self._chords(z, at), 0)  # the chord's multiplier
                convex = np.minimum(np.maximum(y / 2 + pull + beyond * (self.chord[at] - 0.5), 0), y)
                line += np.where(y > 0, convex, slopes * y) * sector.free[at]
            self.lines[:, at], y = line, layer.transposed(line)
        self.y[:, self.inputs] = y

    def _best_inputs(self, y: Array, curvature: Array) -> Array:
        def moved(threshold: Any) -> Array:
            shrunk = y - np.clip(y, -threshold, threshold)
            return np.clip(shrunk / (curvature + TINY), self.below, self.above)

        if self.sector.norm is not Norm.ONE:
            return np.clip(y / (curvature + TINY), self.below, self.above)
        scales = self.sector.scales
        threshold = step = abs(y * scales).max(1, keepdims=True)
        for _ in range(HALVINGS):
            step = step / 2
            fits = (abs(moved((threshold - step) / scales)) / scales).sum(1, keepdims=True) <= self.radius
            threshold = threshold - step * fits
        return moved(threshold / scales)

    def leaf(self, chosen: Any, bits: int, loss: float) -> dict[str, Any]:
        """For some of the rows. Rounding the hints may raise a bound by about `loss` of its rise from the point."""
        y, lifts = self.y[chosen], self.lifts[chosen]
        slopes = np.divide(self.lines[chosen], y, out=self.slopes[chosen].copy(), where=y != 0)
        slopes[:, self.inputs] = 0
        weights = [int(weight * 2**bits) for weight in np.minimum(self.used_weights[chosen, 0], 2**bits).tolist()]
        typical = math.sqrt(float((lifts[:, self.inputs].astype(float) ** 2).mean(1).min())) + TINY
        hints = {"slopes": _hint(np.clip(slopes, 0, 1), loss, bits), "anchor": _hint(lifts, loss * typical, bits)}
        return {"rule": "value", **hints, "weights": weights}


def _hint(numbers: Array, step: float, bits: int) -> list[Any]:
    places = min(math.ceil(-math.log2(step)), math.floor(-math.log2(float(abs(numbers).max()) + TINY)) + 29, bits)
    places = max(places, 0)
    return [places, pack(np.clip(np.rint(np.ldexp(numbers.astype(float), places)), -LARGEST, LARGEST))]
