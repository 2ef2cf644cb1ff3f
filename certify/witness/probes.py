"""The local slope of a rescaled problem as a function of the point, in floating point and in batches."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.model.balls import FloatBall
from certify.model.network import FloatNetwork, Pass
from certify.model.operators import operator_image
from checker.kernel import Array, Norm
from checker.kernel.problem import Problem

DUAL = {Norm.INF: Norm.ONE, Norm.TWO: Norm.TWO, Norm.ONE: Norm.INF}
LARGE = 1 << 18  # work in one pass, from which single precision pays
BALL_BLUR = 4  # random points of a ball keep close to its centre along any one direction
HELD = 1 << 22  # values of units, of all the points that are probed at a time
ORDER = {Norm.INF: np.inf, Norm.TWO: 2, Norm.ONE: 1}


class Probes(NamedTuple):
    """Row by row: at point x, the direction t and the output covector y give the slope `value`."""

    value: Array
    x: Array
    t: Array
    y: Array

    def take(self, rows: Array | slice) -> Probes:
        return Probes(*(part[rows] for part in self))

    def best(self, count: int) -> Probes:
        """The steepest, with one of each value: points of one linear piece are alike."""
        _, first = np.unique(-self.value.astype(np.float32), return_index=True)
        return self.take(first[:count])

    def joined(self, other: Probes) -> Probes:
        return Probes(*map(np.concatenate, zip(self, other, strict=True)))


def align(vectors: Array, norm: Norm) -> Array:
    """For each row g, the v with ||v|| = 1 that makes g·v largest."""
    if norm is Norm.INF:
        return 1 - 2 * (vectors < 0).astype(vectors.dtype)
    if norm is Norm.TWO:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.where(lengths > 0, vectors / np.where(lengths > 0, lengths, 1), vectors.shape[1] ** -0.5)
    return (np.arange(vectors.shape[1]) == abs(vectors).argmax(1)[:, None]) * align(vectors, Norm.INF)


class Prober:
    """Draws points of the domain, and finds the steepest direction at each."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.random = problem, np.random.default_rng(0)
        self.norm, self.output_norm = problem.question.norm, problem.question.output_norm
        self.network = FloatNetwork.of(problem)
        self.directions = operator_image(problem.directions)
        self.outputs, self.work = self.network.layers[-1].width, self.network.entries + 30 * problem.size

        self.factors = np.ldexp(1.0, [-e for e in problem.arithmetic["units"][: problem.inputs.stop]])
        boxes = problem.question.domain.union or [problem.question.domain.hull(problem.inputs.stop)]
        ends = [[(-np.inf if lo is None else lo, np.inf if hi is None else hi) for lo, hi in box] for box in boxes]
        self.lows, self.highs = (np.array(ends, float) * self.factors[:, None]).transpose(2, 0, 1)
        self.low, self.high = self.lows.min(0), self.highs.max(0)
        self.width = np.where(np.isfinite(self.high - self.low), self.high - self.low, 8.0)
        self.ball = FloatBall.of(problem)
        if self.ball is not None and self.norm is not Norm.INF:  # so that a move in all inputs stays the ball's size
            self.width /= (np.count_nonzero(self.width) or 1) ** 0.5
        self.origin = self.clip(np.zeros((1, len(self.low))))[0]  # the point of the domain nearest to 0

    @cached_property
    def quick(self) -> Prober:
        """The same in single precision, if the network is large and that precision can tell the box's points apart."""
        if self.work < LARGE or (self.width < 1e-4 * np.maximum(abs(self.origin), 1))[self.width > 0].any():
            return self
        other = copy(self)
        other.network, other.directions = self.network.astype(np.float32), self.directions.astype(np.float32)
        other.low, other.high, other.width = (part.astype(np.float32) for part in (self.low, self.high, self.width))
        return other

    def spreads(self) -> list[Array]:
        """How far each pre-activation moves across the domain. With few points, a layer's mean makes up for them."""
        points = self.sample(count := int(np.clip(HELD // self.problem.size, 2, 16)))
        if np.isinf(self.high - self.low).any():
            points = self.clip(self.origin + self.width * self.random.uniform(-0.5, 0.5, points.shape))
        blur = 1 if self.ball is None else BALL_BLUR
        spreads = (blur * z.std(0) for z in self.network.forward(points).z)
        return [spread + spread.mean() * (1e-6 if count > 4 else 0.3) + 1e-16 for spread in spreads]

    def around(self, points: Array) -> tuple[Array, list[Array]]:
        """`width` and `spreads` for each point. Where the domain has no scale, they follow the point's own size."""
        unbounded = np.isinf(self.high - self.low)
        if not unbounded.any():
            return self.width, self.spreads()
        sizes = abs(points - self.origin)[:, unbounded].mean(1, keepdims=True)
        width = np.where(unbounded, 4 * sizes.clip(1e-3, 1e3), self.width)
        moved = self.clip(points + width * self.random.uniform(-0.5, 0.5, points.shape))
        layers = zip(self.spreads(), self.network.forward(points).z, self.network.forward(moved).z, strict=True)
        return width, [spread / spread.mean() * abs(a - b).mean(1, keepdims=True) + 1e-16 for spread, a, b in layers]

    def rounded(self, rows: Array) -> Array:
        """In the precision that this prober computes in, and in the layout of a layer's results."""
        return np.asfortranarray(rows, self.width.dtype)

    def clip(self, points: Array) -> Array:
        """The nearest points of the domain."""
        if self.ball is not None:
            return self.ball.project(points, self.low, self.high)
        if len(self.lows) == 1:
            return np.clip(points, self.low, self.high)
        moved = np.clip(points[:, None], self.lows, self.highs)
        distances = (abs(moved - points[:, None]) / np.maximum(self.width, 1e-300)).sum(2)
        return moved[np.arange(len(points)), distances.argmin(1)]

    def sample(self, count: int) -> Array:
        """Uniform in the box, some pushed to its faces. Unbounded inputs are drawn at many scales."""
        random, shape = self.random, (count, len(self.low))
        if self.ball is not None:
            return self.clip(self.ball.sample(count, random))
        part = random.integers(len(self.lows), size=count)
        low, high = self.lows[part], self.highs[part]
        bounded = np.isfinite(high - low)
        stretch = np.where(random.random((count, 1)) < 0.7, 1.0, 3.0)
        share = np.clip(0.5 + stretch * (random.random(shape) - 0.5), 0, 1)
        inside = np.where(bounded, low, 0) + share * np.where(bounded, high - low, 0)
        noise = random.normal(size=shape) * 10 ** random.uniform(-2, 2, (count, 1))
        beyond = np.where(np.isfinite(low), low + abs(noise), np.where(np.isfinite(high), high - abs(noise), noise))
        return np.where(bounded, inside, beyond)

    def screened(self, count: int) -> Array:
        """Random points. If single precision is to be had, only the two that it finds steepest."""
        points = self.sample(count)
        if self.quick is self or count < 8 or not self.problem.dimension:
            return points
        return points[np.argsort(-self.quick.probe(self.quick.rounded(points)).value)[:2]]

    def jvp(self, slopes: list[Array], t: Array) -> Iterator[Array]:
        """The network's, from directions t in the unit ball."""
        return self.network.jvp(slopes, (self.directions @ t.T).T)

    def output_tangents(self, slopes: list[Array], t: Array) -> Array:
        return self.network.output_tangents(slopes, (self.directions @ t.T).T)

    def vjp(self, slopes: list[Array], y: Array) -> tuple[Array, list[Array]]:
        """The gradient of y·outputs in the directions, and in each layer's outputs."""
        first, *later = self.network.vjp(slopes, y)
        return (self.directions.T @ first.T).T, later

    def covectors(self, outputs: Array) -> Array:
        """For each row, the y in the dual unit ball that attains its norm."""
        return align(outputs, DUAL[self.output_norm])

    def probe(self, points: Array, y: Array | None = None, rounds: int = 2, at: Pass | None = None) -> Probes:
        """Align t and y with each other in turn, which is the power method for any pair of norms."""
        if at is None and len(points) > 1 and len(points) * self.problem.size > HELD:
            halves = np.s_[: len(points) // 2], np.s_[len(points) // 2 :]
            return Probes.joined(*(self.probe(points[k], None if y is None else y[k], rounds) for k in halves))
        slopes = (at or self.network.forward(points)).slopes
        y = self.covectors(self.rounded(self.random.normal(size=(len(points), self.outputs)))) if y is None else y
        gradient, _ = self.vjp(slopes, y)
        for _ in range(rounds if self.outputs > 1 else 0):
            y = self.covectors(self.output_tangents(slopes, align(gradient, self.norm)))
            gradient, _ = self.vjp(slopes, y)
        t = align(gradient, self.norm)
        return Probes(np.nan_to_num((gradient * t).sum(1), posinf=0), points, t, y)
