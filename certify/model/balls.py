"""A problem's ball in floating point: random points of it, the nearest ones, and those that meet linear constraints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.runtime.highs import solve_lp
from checker.elaborate.floats import dense_image
from checker.kernel import Array, Norm, Operator
from checker.kernel.problem import Problem

FAR = 2.0**20  # radii; the nearest point to one so far away nearly maximises the form that points to it
COLUMNS = 40
THIN = 1e-9


class Margin(NamedTuple):
    """All rows are at least `size` at the `point`. If that is negative, the `multipliers` may rule out 0."""

    size: float
    point: Array
    multipliers: Array


class FloatBall(NamedTuple):
    """In the rescaled inputs, the points centre + `axes` u with ||u|| <= 1. Diagonal axes are a vector."""

    centre: Array
    axes: Array
    inverse: Array
    norm: Norm

    @staticmethod
    def of(problem: Problem) -> FloatBall | None:
        """None if there is no ball, or if it is a point or a box."""
        question, inputs = problem.question, problem.inputs.stop
        if (ball := question.domain.ball) is None or not ball.radius:
            return None
        factors = np.ldexp(1.0, [-e for e in problem.arithmetic["units"][:inputs]])
        centre, sizes = np.array(ball.centre, float) * factors, float(ball.radius) * factors
        if question.diagonal:
            axes = sizes / abs(np.array([row[i] for i, row in enumerate(question.weighting or ())] or 1, float))
            return None if question.norm is Norm.INF else FloatBall(centre, axes, 1 / axes, question.norm)
        inverse = dense_image(Operator.from_rows(inputs, question.weighting or ())) / sizes
        return FloatBall(centre, np.linalg.inv(inverse), inverse, question.norm)

    def lengths(self, points: Array) -> Array:
        """As a column, each point's distance from the centre, in radii."""
        return self._norms(_applied(self.inverse, points - self.centre))

    def _norms(self, rows: Array) -> Array:
        return np.linalg.norm(rows, float(self.norm), axis=1, keepdims=True)

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """Many lie outside, so that their projections reach the surface also where a box cuts the ball."""
        u = random.normal(size=(count, len(self.centre)))
        if self.norm is Norm.ONE:  # its extreme points are sparse
            u = np.sign(u) * abs(u) ** 2 ** random.uniform(0, 4, (count, 1))
        u *= 1.5 * random.random((count, 1)) ** (1 / min(len(self.centre), 3)) / self._norms(u)
        return self.centre + _applied(self.axes, u)

    def project(self, points: Array, low: Array, high: Array, rounds: int = 8) -> Array:
        """Points of the ball and the box. With diagonal axes, bisection finds nearly the nearest."""
        result = np.clip(points, low, high)
        outside = np.flatnonzero(self.lengths(result) > 1)
        if not len(outside):
            return result
        if self.axes.ndim == 2:
            result[outside] = self.centre + (result[outside] - self.centre) / self.lengths(result[outside])
            return result
        u, a, b = ((part - self.centre) * self.inverse for part in (points[outside], low, high))
        largest = abs(u).max(1, keepdims=True)

        def shrunk(share: Array) -> Array:
            cut = (1 - share) * largest
            return np.clip(u * share if self.norm is Norm.TWO else u - np.clip(u, -cut, cut), a, b)

        share = np.zeros_like(largest)
        for k in range(1, rounds + 1):
            share += 0.5**k * (self._norms(shrunk(share + 0.5**k)) <= 1)
        inner, outer = shrunk(share), shrunk(share + 0.5**rounds)
        short, long = self._norms(inner), self._norms(outer)  # a norm is convex, so the chord's point is inside
        part = np.clip((1 - short) / np.maximum(long - short, 1e-300), 0, 1)
        result[outside] = np.clip(self.centre + (inner + part * (outer - inner)) * self.axes, low, high)
        return result

    def maximiser(self, form: Array, low: Array, high: Array) -> Array:
        """Of form·x. Only with diagonal axes does it keep to the box."""
        g = _applied(self.axes.T, form[None])
        g = g / (abs(g).max() or 1)
        if self.axes.ndim == 1:
            return self.project(self.centre + FAR * g * self.axes, low, high, 40)[0]
        u = {Norm.TWO: g, Norm.INF: np.sign(g), Norm.ONE: g * (abs(g) == 1)}[self.norm]
        return self.centre + self.axes @ (u / (self._norms(u).item() or 1))[0]

    def widest_margin(self, rows: Array, low: Array, high: Array) -> Margin | None:
        """Look for a v from low to high with rows @ (v, 1) > 0, whose first entries are a point of the ball.

        By column generation: the point is a mix of maximisers, and each set of multipliers adds its own.
        """
        n, lengths = len(self.centre), np.linalg.norm(rows[:, :-1], axis=1)
        lengths[lengths == 0] = 1
        rows, box = rows / lengths[:, None], (low[:n], high[:n])
        points = self.maximiser(rows[:, :n].sum(0), *box)[None]
        while True:
            count, others = len(points), len(low) - n
            mix = np.r_[np.ones(count), np.zeros(others + 1)]
            matrix = np.vstack([np.c_[rows[:, :n] @ points.T, rows[:, n:-1], -np.ones(len(rows))], mix, -mix])
            ends = np.r_[np.zeros(count), low[n:], -np.inf], np.r_[np.ones(count), high[n:], 1]
            cost = -1.0 * (np.arange(len(mix)) == len(mix) - 1)
            if (solution := solve_lp(cost, matrix, np.r_[-rows[:, -1], 1, -1], *ends, 1.0)) is None:
                return None
            size, point, multipliers = solution.x[-1], solution.x[:count] @ points, solution.multipliers[:-2].clip(0)
            better = self.maximiser(form := multipliers @ rows[:, :n], *box)
            gain = form @ (better - point)  # no point adds more than this to the margin
            if gain < max(abs(size) / 2, THIN) or count == COLUMNS:
                return Margin(size, point, multipliers / lengths)
            points = np.vstack([points, better])


def _applied(matrix: Array, rows: Array) -> Array:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix.T
