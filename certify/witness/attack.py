"""The nearest inputs at which a classifier changes its answer, searched for in floating point, many at once.

A *run* is a point with one rival class. Each step replaces the rival's gain by its tangent plane, finds the nearest
point of that plane in the box, and moves part of the way there. Where the gain has kinks, the steps thus average the
planes on both sides. The best of a point's runs get the most steps.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from checker.kernel import Array, Index, Norm

ORDERS = {Norm.INF: np.inf, Norm.TWO: 2, Norm.ONE: 1}


@dataclass(frozen=True)
class Scores:
    """As the checker's classifier has them: the outputs times `sign`, after a `threshold` if there is one."""

    network: FloatNetwork
    sign: int
    threshold: float | None

    def of(self, outputs: Array) -> Array:
        return self.sign * (outputs if self.threshold is None else np.insert(outputs, 0, self.threshold, 1))

    def at(self, points: Array) -> Array:
        return self.of(self.network.forward(points).outputs)

    def gains(self, points: Array, classes: Index, rivals: Index) -> tuple[Array, Array]:
        """How far each rival is ahead of the class, and the gradient of that."""
        passed, rows = self.network.forward(points), np.arange(len(points))
        scores = self.of(passed.outputs)
        covectors = np.zeros_like(scores)
        covectors[rows, rivals], covectors[rows, classes] = self.sign, -self.sign
        gradients = self.network.vjp(passed.slopes, covectors[:, self.threshold is not None :])[0]
        return scores[rows, rivals] - scores[rows, classes], gradients


@dataclass(frozen=True)
class Batch:
    """Points with their classes. A move stays between `least` <= 0 and `most` >= 0, which are None without a box."""

    scores: Scores
    norm: Norm
    points: Array
    classes: Index
    least: Array | None
    most: Array | None

    def take(self, at: Any) -> Batch:
        least, most = (None if ends is None else ends[at] for ends in (self.least, self.most))
        return replace(self, points=self.points[at], classes=self.classes[at], least=least, most=most)

    def clipped(self, moves: Array) -> Array:
        return moves if self.least is None else np.clip(moves, self.least, self.most)

    def sizes(self, moves: Array) -> Array:
        return np.linalg.norm(moves, ORDERS[self.norm], 1)

    def projected(self, gradients: Array, needed: Array) -> Array:
        """The shortest moves with gradients·moves = needed, or as near to that as the box allows."""
        weights, needed = abs(gradients), needed.clip(0)
        space = (
            None if self.least is None else np.maximum(np.sign(gradients) * self.most, np.sign(gradients) * self.least)
        )
        if self.norm is Norm.ONE:
            return np.copysign(_filled(weights, needed, space), gradients)
        shape = weights if self.norm is Norm.TWO else np.sign(weights)
        rates = weights * shape
        level = _ratio(needed, rates.sum(1))
        moves = level[:, None] * shape
        if space is not None:
            for _ in range(3):  # Newton's method, on a concave function
                missing = needed - np.einsum("ij,ij->i", weights, np.minimum(moves, space))
                level += _ratio(missing, np.einsum("ij,ij->i", rates, moves < space)).clip(0, 4 * level)
                moves = level[:, None] * shape
            moves = np.minimum(moves, space)
        return np.copysign(moves, gradients)


def _filled(weights: Array, needed: Array, space: Array | None) -> Array:
    """Use up the space of the inputs with the largest weights first."""
    order = weights.argmax(1)[:, None] if space is None else np.argsort(-weights, 1)
    largest, moves = np.take_along_axis(weights, order, 1), np.zeros_like(weights)
    if space is None:
        amounts = _ratio(needed[:, None], largest)
    else:
        gains = np.fmin(largest * np.take_along_axis(space, order, 1), needed[:, None])
        amounts = _ratio((needed[:, None] - gains.cumsum(1) + gains).clip(0, gains), largest)
    np.put_along_axis(moves, order, amounts, 1)
    return moves


def _ratio(a: Array, b: Array) -> Array:
    """0 where b is 0."""
    return np.divide(a, b, out=np.zeros(np.broadcast_shapes(a.shape, b.shape), a.dtype), where=b != 0)


def runs_for(passes: float, classes: int) -> tuple[int, int]:
    """How many runs start at the point itself, each with another rival, and how many start elsewhere."""
    width = int(min(np.clip(passes / 14, 1, 12), classes - 1))
    return width, int(np.clip(passes / 30 - width, 0, 24))


def nearest(batch: Batch, passes: float, others: Array, budget: Budget) -> Array:
    """Per point, a short move that about reaches another class; 0 where none was found.

    It takes about so many `passes` through the network for each point. Some runs start on the way to `others`.
    """
    count, random = len(batch.points), np.random.default_rng(0)
    scores, rows = batch.scores.at(batch.points), np.arange(count)
    leads = scores[rows, batch.classes][:, None] - scores
    leads[rows, batch.classes] = np.inf
    width, restarts = runs_for(passes, leads.shape[1])
    rivals = np.argsort(leads, 1)[:, np.arange(width + restarts) % width]
    owners = np.repeat(rows, rivals.shape[1])
    moves = np.zeros((*rivals.shape, batch.points.shape[1]), batch.points.dtype)
    towards = others[random.integers(len(others), size=(count, restarts))] - batch.points[:, None]
    moves[:, width:] = towards * random.random((count, restarts, 1)) ** 2
    rivals, moves = rivals.ravel(), batch.take(owners).clipped(moves.reshape(len(owners), -1))

    # Each round keeps a third of the runs, and takes shorter steps.
    widths = [len(owners) // count]
    while widths[-1] > 1:
        widths.append(-(-widths[-1] // 3))
    sizes = np.full(len(owners), np.inf)
    for k, kept in enumerate(widths):
        chosen = (np.argsort(sizes.reshape(count, -1), 1)[:, :kept] + rows[:, None] * (len(owners) // count)).ravel()
        owners, rivals, moves, sizes = owners[chosen], rivals[chosen], moves[chosen], sizes[chosen]
        steps = max(3, int(passes / len(widths) / kept))
        shares = np.geomspace(0.4 if k else 1, 1 / (2 + steps / 4), steps)
        _descend(batch.take(owners), rivals, leads[owners, rivals], moves, sizes, shares, budget)
    return moves


def _descend(
    runs: Batch, rivals: Index, leads: Array, best: Array, sizes: Array, shares: Array, budget: Budget
) -> None:
    """Improve `best`, and `sizes`, the estimated distances at which those moves reach the rivals."""
    moves = best.copy()
    for share in shares.tolist():
        gains, gradients = runs.scores.gains(runs.points + moves, runs.classes, rivals)
        # Where along the move the gain is 0, by a secant or by a tangent. A move that falls short is trusted less.
        rises, excess = np.einsum("ij,ij->i", gradients, moves), np.where(gains < 0, 2 * gains, gains / 2)
        by_secant, by_tangent = _ratio(leads, leads + excess), 1 - _ratio(excess.clip(0), rises.clip(0))
        estimates = runs.sizes(moves) * np.maximum(by_secant, by_tangent) * (by_secant > 0)
        better = (estimates > 0) & (estimates < sizes)
        best[better], sizes[better] = moves[better], estimates[better]
        if budget.expired():
            break
        moves += share * (runs.projected(gradients, rises - gains) - moves)
    best[np.isinf(sizes)] = np.nan_to_num(moves[np.isinf(sizes)], posinf=0, neginf=0)
