"""The extreme slopes that points of the domain show, and the stars that state them exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from certify.model.balls import FloatBall
from certify.model.network import FloatNetwork
from certify.model.operators import operator_image
from certify.runtime.budget import Budget
from certify.witness.exact import clipped
from checker.claims.scope import Scope
from checker.claims.sensitivity.slopes import Star
from checker.errors import Rejected
from checker.kernel import Array, Index, Mask
from checker.kernel.problem import Problem

INSIDE, INSIDE_BALL = 1e-6, 1e-5  # how far points keep from the boundary, in widths and in radii
NOISE = 1e-11  # a smaller slope may be the floats' rounding of 0
WORK = 1 << 27  # products for one batch of points
CANDIDATES, STAR_NUMBERS = 512, 12_000  # the most stars to choose from, and the most coordinates of those chosen
MAX_ENDS = 1 << 23  # of all candidates together
CLIMB_STEPS = 18
DIGITS = 2, 4, 6, 8  # a step is 10^-digits of the width, and the first that loses nothing is taken


class Samples:
    """`best` has the largest ends that were seen, and points[where] is where."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.network, self.ball = problem, FloatNetwork.of(problem), FloatBall.of(problem)
        self.free = np.array(problem.question.free_inputs(problem.inputs.stop), np.intp)
        self.gains = (operator_image(problem.directions) @ np.ones(problem.dimension))[self.free]
        ends = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in problem.box]
        low, high = np.array(ends, float).T
        self.bounded = np.isfinite(high - low)
        self.widths = np.where(self.bounded, high - low, 1)
        self.low, self.high = low + INSIDE * self.widths, high - INSIDE * self.widths
        self.rows = problem.stages[-1].width
        self.best = np.full((2, self.rows, problem.dimension), -np.inf)
        self.where: Index = np.zeros(self.best.shape, np.intp)
        self.points = np.zeros((1, len(low)))
        self.batch = int(np.clip(WORK // (self.rows * (self.network.entries + 8 * problem.size)), 2, 512))
        self.random = np.random.default_rng(0)

    @np.errstate(all="ignore")
    def ends(self, points: Array) -> Array:
        slopes = [slope[:, None] for slope in self.network.forward(points).slopes]
        jacobians = self.network.vjp(slopes, np.eye(self.rows))[0][..., self.free] * self.gains
        return np.nan_to_num(np.stack([-jacobians, jacobians], 1), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def _inside(self, points: Array) -> Array:
        points = np.clip(points, self.low, self.high)
        if self.ball:
            points = self.ball.project(points, self.low, self.high)
            points += INSIDE_BALL * (self.ball.centre - points)
        return points

    def offer(self, points: Array) -> None:
        """They are moved off any kink, and into the domain."""
        points = self._inside(points + INSIDE / 4 * self.widths * self.random.uniform(-1, 1, points.shape))
        for first in range(0, len(points), self.batch):
            batch = points[first : first + self.batch]
            ends = self.ends(batch)
            top = ends.max(0)
            where = np.where(top > self.best, len(self.points) + ends.argmax(0), self.where)
            kept, places = np.unique(where, return_inverse=True)
            self.points, self.where = np.concatenate([self.points, batch])[kept], places.reshape(where.shape)
            self.best = np.maximum(self.best, top)

    def explore(self, budget: Budget, rounds: int, wanted: Mask = True) -> None:
        """Random points, and points near the best of the `wanted` ends, at every distance. Some rounds also climb."""
        places = np.flatnonzero(np.broadcast_to(wanted, self.best.shape))
        for turn in range(rounds if len(places) else 0):
            self.offer(self._drawn(self.batch // 2))
            near = self.points[self.where.ravel()[self.random.choice(places, self.batch)]]
            reach = np.where(self.bounded, self.widths, 1 + abs(near)) * 10 ** self.random.uniform(
                -3, 0, (len(near), 1)
            )
            self.offer(near + reach * self.random.normal(size=near.shape))
            if turn % 4 == 1 and not budget.expired():
                self.climb(budget, wanted)
            if budget.expired():
                break

    @np.errstate(all="ignore")
    def climb(self, budget: Budget, wanted: Mask = True) -> None:
        """Ascend on some of the `wanted` ends, each from a point of its own. Kinks are blurred, ever less."""
        network, wanted = self.network, np.flatnonzero(np.broadcast_to(wanted, self.best.shape))
        if not len(wanted):
            return
        chosen = np.resize(self.random.permutation(wanted), min(self.batch, 8 * len(wanted)))
        sides, rows, columns = np.unravel_index(chosen, self.best.shape)
        covectors = (2 * sides - 1.0)[:, None] * (rows[:, None] == np.arange(self.rows))
        tangents = 1.0 * (self.free[columns, None] == np.arange(len(self.low)))
        fresh = self.random.random((len(chosen), 1)) < 0.5
        points = self._inside(np.where(fresh, self._drawn(len(chosen)), self.points[self.where.ravel()[chosen]]))
        spreads = [z.std(0) + 1e-9 for z in network.forward(self._inside(self._drawn(min(self.batch, 32)))).z]
        momentum = np.zeros_like(points)
        for step, heat in enumerate(np.geomspace(1, 0.03, CLIMB_STEPS)):
            z, slopes, _ = network.forward(points)
            blurs = [heat * 4 ** self.random.random((len(points), 1)) * spread for spread in spreads]
            bends = [
                (layer.activate(at + blur)[1] - layer.activate(at - blur)[1]) / blur
                for layer, at, blur in zip(network.layers, z, blurs, strict=True)
            ]
            factors = network.vjp(slopes, covectors)[1:], network.jvp(slopes, tangents), bends
            on_z = [g * w * bend for g, w, bend in zip(*factors, strict=True)]
            gradient = np.nan_to_num(network.vjp(slopes, 0 * covectors, on_z)[0] * self.widths)
            momentum = momentum / 2 + gradient / (abs(gradient).mean(1, keepdims=True) + 1e-300)
            points = self._inside(points + heat / 3 * self.widths * momentum.clip(-1, 1))
            if step % 3 == 2:
                self.offer(points)
                if budget.expired():
                    break

    def _drawn(self, count: int) -> Array:
        if self.ball:
            return self.ball.sample(count, self.random)
        shape, spread = (count, len(self.low)), 4 ** self.random.uniform(-1, 3, (count, 1))
        origin = np.clip(0, self.low, self.high)
        shares = 0.5 + (self.random.random(shape) - 0.5) * np.maximum(spread / 8, 1)  # some lie near the corners
        inside = np.where(self.bounded, self.low, 0) + self.widths * shares
        return np.where(self.bounded, inside, origin + spread * self.random.normal(size=shape))

    @property
    def sizes(self) -> Array:
        """Per entry, what its gaps are measured against. One that seems to be 0 is held against the others."""
        sizes = self.best.max(0).clip(0)
        return np.maximum(sizes, 1e-3 * sizes.max(1, keepdims=True) + 1e-6)

    def stars(self, scope: Scope, urgent: Mask, steps: int) -> list[Star]:
        """Of about so many steps in all. Points are chosen greedily; `urgent` ends and new signs count the most."""
        votes = np.bincount(self.where.ravel(), 1 + self.best.size * urgent.ravel())
        points = self.points[np.argsort(-votes, kind="stable")[: min(CANDIDATES, MAX_ENDS // self.best.size)]]
        ends = np.concatenate([self.ends(points[k : k + self.batch]) for k in range(0, len(points), self.batch)])
        worth = (ends / self.sizes).clip(-2, 2) + 3 + (ends > NOISE) * (1 + 1e6 * urgent)
        if steps < 2 * len(self.free):  # too few for two stars in all inputs, so the steepest get them
            rank = np.argsort(np.argsort(-self.sizes.max(0), kind="stable"))
            worth *= (2 * rank < steps) | urgent.any((0, 1))
        held, owner = np.zeros(self.best.shape), np.full(self.best.shape, -1)
        for _ in range(min(len(points), max(2 + int(urgent.sum()), STAR_NUMBERS // points.shape[1]))):
            k = int(np.maximum(worth - held, 0).sum((1, 2, 3)).argmax())
            gained = worth[k] > held
            after = np.where(gained, k, owner)
            spent = len(np.unique((after * len(self.free) + np.arange(len(self.free)))[after >= 0]))
            if not gained.any() or (spent > steps + 1 and not (gained & urgent).any()):
                break
            held, owner = np.maximum(held, worth[k]), after
        found = (self._star(scope, points[k], ends[k], owner == k) for k in np.unique(owner[owner >= 0]))
        return [star for star in found if star is not None]

    def _star(self, scope: Scope, point: Array, ends: Array, owned: Mask) -> Star | None:
        """In decimals that are as short as the `owned` ends allow."""
        columns = np.flatnonzero(owned.any((0, 1)))
        inputs, box = self.free[columns], scope.whole.domain.hull(len(point))
        factors = np.ldexp(1.0, self.problem.arithmetic["units"][: len(point)])
        decades = [math.floor(math.log10(width)) if width else 0 for width in self.widths * factors]
        best, least = None, np.inf
        for digits in DIGITS:
            grids = {decade: Fraction(10) ** (decade - digits - 1) for decade in set(decades)}
            rounded = [round(Fraction(x) / grids[d]) * grids[d] for x, d in zip(point * factors, decades, strict=True)]
            exact, steps = clipped(box, rounded), {}
            for i in inputs.tolist():
                step, high = 10 * grids[decades[i]], box[i][1]
                steps[i] = step if high is None or exact[i] + step <= high else -step
            try:
                (star := Star(tuple(exact), steps)).require_within(scope)
            except Rejected:
                continue
            secants = self._secants(np.array(exact, float) / factors, inputs, [*steps.values()] / factors[inputs])
            reached, aimed = np.stack([-secants, secants]) * self.gains[columns], ends[..., columns]
            lost = (aimed - reached) / self.sizes[:, columns] + (aimed > NOISE) * (reached <= NOISE)
            if (loss := np.nan_to_num(lost, nan=1e9)[owned[..., columns]].max()) < least:
                best, least = star, loss
            if least < 1e-4:
                break
        return best

    @np.errstate(all="ignore")
    def _secants(self, point: Array, inputs: Index, steps: Sequence[float] | Array) -> Array:
        points, lengths = np.tile(point, (1 + len(inputs), 1)), np.array(steps, float)
        points[1 + np.arange(len(inputs)), inputs] += lengths
        values = np.concatenate(
            [self.network.forward(part).outputs for part in np.array_split(points, 1 + len(points) // 256)]
        )
        return (values[1:] - values[0]).T / lengths
