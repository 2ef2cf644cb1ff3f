"""The inputs of a batch of regions in floating point: where a linear form is largest, and the best point so far."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.model.balls import FloatBall
from certify.model.network import FloatNetwork
from checker.elaborate.floats import image
from checker.kernel import Array, Index, Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions

HALVINGS = {Norm.TWO: 10, Norm.ONE: 16}  # of the logarithm of a ball's multiplier
TINY = 1e-100


class Cells(NamedTuple):
    """A box in each row, cut by one ball without a weighting."""

    lower: Array
    upper: Array
    ball: FloatBall | None

    @staticmethod
    def of(problem: Problem, regions: Regions, ball: FloatBall | None) -> Cells:
        lower, upper = (image(end[:, problem.inputs], problem.bits) for end in regions[:2])
        return Cells(lower, upper, ball)

    def take(self, rows: Index) -> Cells:
        return self if len(self.lower) == 1 else Cells(self.lower[rows], self.upper[rows], self.ball)

    @property
    def centres(self) -> Array:
        middles = (self.lower + self.upper) / 2
        return middles if self.ball is None else np.clip(self.ball.centre, self.lower, self.upper)

    def maximisers(self, forms: Array) -> Array:
        """Of each row's form, in that row's cell."""
        if self.ball is None:
            return np.where(forms > 0, self.upper, self.lower)
        centre, axes, _, norm = self.ball
        g, low, high = forms * axes, (self.lower - centre) / axes, (self.upper - centre) / axes
        g = g / (abs(g).max(1, keepdims=True) + TINY)

        def lengths(u: Array) -> Array:
            return abs(u).sum(1, keepdims=True) if norm is Norm.ONE else np.sqrt(np.einsum("ij,ij->i", u, u))[:, None]

        def best(multiplier: Array) -> Array:
            return (np.sign(g) * (abs(g) > multiplier) if norm is Norm.ONE else g / multiplier).clip(low, high)

        if norm is Norm.TWO and low.max() < -0.999 and high.min() > 0.999:  # the box cuts nothing off
            return centre + axes * best(lengths(g) + TINY)
        multiplier, step = np.full((len(g), 1), 2.0**8), 2.0**20
        for _ in range(HALVINGS[norm]):
            step **= 0.5
            multiplier = np.where(lengths(best(multiplier / step)) <= 1, multiplier / step, multiplier)
        inner, outer = best(multiplier), best(multiplier / step)
        share = ((1 - lengths(inner)) / np.maximum(lengths(outer) - lengths(inner), TINY)).clip(0, 1)
        return centre + axes * (inner + share * (outer - inner))


class BestPoint:
    """The point with the largest value of any row, and the range of each row's values at all points seen."""

    def __init__(self, network: FloatNetwork, rows: Array, domain: Cells) -> None:
        self.network, self.rows, self.domain, self.point = network, rows, domain, domain.centres[0]
        self.least = self.most = rows @ network.forward(domain.centres).outputs[0]

    @property
    def value(self) -> float:
        return float(self.most.max())

    @property
    def spread(self) -> float:
        return float((self.most - self.least)[self.most.argmax()])

    def climb(self, points: Array, rows: Array, steps: int, stride: float = 0.5) -> None:
        """From each point, raise its own one of the `rows`, by the method of Frank and Wolfe."""
        for step in range(steps + 1):
            passed = self.network.forward(points)
            values = passed.outputs @ self.rows.T
            if self.domain.ball is not None:  # a cell may miss the ball
                values[self.domain.ball.lengths(points)[:, 0] > 1 + 1e-6] = self.least
            if values.max() > self.value:
                self.point = points[values.max(1).argmax()]
            self.least, self.most = np.minimum(self.least, values.min(0)), np.maximum(self.most, values.max(0))
            if step < steps:
                corners = self.domain.maximisers(self.network.vjp(passed.slopes, rows)[0])
                points = points + stride / (1 + step / 3) * (corners - points)
