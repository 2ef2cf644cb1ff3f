"""Optimal multipliers for a chain, read off a low-rank solution of the dual semidefinite program.

In the dual, each tangent w_j and each covector g_j is a short vector, and a unit passes on
middle · w_j + radius · δ_j with ‖δ_j‖ <= ‖w_j‖. A sweep forward turns each δ_j towards g_j, and a sweep
backward finds the new covectors. This is a power method, so each sweep raises the value, at the cost of one
pass of a small batch through the network. At the optimum, unit j's multiplier is ‖w_j‖ / (radius_j ‖g_j‖), up
to a factor for its layer. Where the form is diagonal, a tangent keeps only its length.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, Move, Plan
from certify.runtime import costs
from checker.kernel import Array, Norm

FLOOR = 1e-8  # of a typical squared length: keeps the multipliers of idle units finite


class Guide(NamedTuple):
    """For the units that a link leaves, or for the goal's rows at the end.

    The best multipliers are shape · tr(probeᵀ G probe), for the form G there. `weights` suit a sparse step into them.
    """

    shape: Array
    probe: Array
    weights: Array


class Ascent:
    def __init__(self, chain: Chain, plan: Plan) -> None:
        self.chain, self.plan, self.random = chain, plan, np.random.default_rng(0)
        self.each_row = chain.rows > 1 and chain.output_norm is Norm.INF and plan[-1] is not Move.SPARSE
        self.weights, self.slopes = [], []
        for link, move in zip(chain.links, plan, strict=True):
            self.weights.append(abs(link.weight) if move is Move.SPARSE else link.weight)
            self.slopes.append((link.middle, link.radius) if move is Move.BLOCK else (0 * link.middle, link.steepest))
        self.typical = self._typical()
        widest = max(len(link.middle) * (move is not Move.SPARSE) for link, move in zip(chain.links, plan, strict=True))
        self.rank = min(48, 4 + math.isqrt(2 * widest)) + chain.rows * self.each_row
        self.covectors = [
            np.ones((len(link.middle), 1))
            if move is Move.SPARSE
            else self.random.normal(size=(len(link.middle), self.rank))
            for link, move in zip(chain.links, plan, strict=True)
        ]
        self.ahead, self.streak = self.covectors, 0
        self.log_value = -math.inf  # but for the floors, no multipliers for this plan prove less

    @property
    def sweep_seconds(self) -> float:
        return sum(costs.sweep_seconds(link.entries, len(link.middle), self.rank) for link in self.chain.links)

    def widen(self) -> None:
        """Raise the rank by half, for an optimum of higher rank."""
        more = self.rank // 2
        for k, g in enumerate(self.covectors):
            if self.plan[k] is not Move.SPARSE:
                self.covectors[k] = np.c_[g, self.random.normal(size=(len(g), more)) * _lengths(g)[:, None] / self.rank]
        self.ahead, self.streak, self.rank = self.covectors, 0, self.rank + more

    def sweep(self) -> None:
        """One step, with Nesterov's momentum, which starts afresh whenever the value falls."""
        tangents = self._forward(self.ahead)
        covectors, _, log_value = self._backward(tangents)
        self.streak = self.streak + 1 if log_value >= self.log_value else 0
        push = self.streak / (self.streak + 3)
        self.ahead = [new + push * (new - old) for new, old in zip(covectors, self.covectors, strict=True)]
        self.covectors, self.log_value = covectors, log_value

    def guides(self) -> list[Guide]:
        tangents = self._forward(self.covectors)
        covectors, probes, _ = self._backward(tangents)
        radii = [radius for _, radius in self.slopes] + [np.ones(self.chain.rows)]
        guides = []
        for k, (w, g, h, radius) in enumerate(zip(tangents, [*covectors, probes[-1]], probes, radii, strict=True)):
            along, against = self._floored(k, w, g)
            weights = against * np.where(radius > 0, radius, 1)
            guides.append(Guide(along / weights / max(float(np.vdot(h, w)), 1e-100), h, weights))
        return guides

    def _forward(self, covectors: list[Array]) -> list[Array]:
        """The tangents before each link and after the last, each layer's of norm 1."""
        cube = self.chain.problem.question.norm is Norm.INF
        tangents = [np.ones((len(covectors[0]), 1)) if cube else _unit(_lengths(covectors[0])[:, None])]
        for k, (weight, (middle, radius), g) in enumerate(zip(self.weights, self.slopes, covectors, strict=True)):
            w = tangents[-1]
            along, against = self._floored(k, w, g)
            passed = (radius * along / against)[:, None] * g
            if self.plan[k] is Move.BLOCK:
                passed += middle[:, None] * w
            tangents.append(_unit(weight @ passed))
        return tangents

    def _backward(self, tangents: list[Array]) -> tuple[list[Array], list[Array], float]:
        """The covectors after each layer's slopes and before them, and the logarithm of the value."""
        last = tangents[-1]
        if self.chain.output_norm is Norm.ONE:
            h = last / (_lengths(last)[:, None] + 1e-100)
        else:  # rows that are bounded one by one have a coordinate each
            h = _unit(last * np.eye(*last.shape) if self.each_row else last)
        covectors, probes, log_value = [], [h], 0.0
        for k in reversed(range(len(self.plan))):
            (middle, radius), w, g = self.slopes[k], tangents[k], self.weights[k].T @ h
            size = float(np.linalg.norm(g)) + 1e-100
            g, log_value = g / size, log_value + math.log(size)
            along, against = self._floored(k, w, g)
            h = (radius * against / along)[:, None] * w
            if self.plan[k] is Move.BLOCK:
                h += middle[:, None] * g
            covectors.append(g)
            probes.append(h)
        return covectors[::-1], probes[::-1], log_value + math.log(max(float(np.vdot(h, tangents[0])), 1e-100))

    def _floored(self, k: int, w: Array, g: Array) -> tuple[Array, Array]:
        """The lengths of the tangents and of the covectors, kept away from 0 whatever each unit's scale."""
        a, b = self.typical[k]
        along, against = np.einsum("ij,ij->i", w, w), np.einsum("ij,ij->i", g, g)
        along, against = along + (FLOOR * (along @ b) + 1e-100) * a, against + (FLOOR * (against @ a) + 1e-100) * b
        return np.sqrt(along), np.sqrt(against)

    def _typical(self) -> list[tuple[Array, Array]]:
        """Per layer, the variances a of the tangents and b of the covectors under random signs, with a·b = 1."""

        def settled(variances: Array) -> Array:
            return variances / (variances.mean() or 1.0) + 1e-8

        links = self.chain.links
        forward, backward = [np.ones(len(links[0].middle))], [np.ones(self.chain.rows)]
        for link, other in zip(links, reversed(links), strict=True):
            forward.append(settled((link.weight * link.weight) @ (link.steepest**2 * forward[-1])))
            backward.append(settled(backward[-1] @ (other.weight * other.weight)))
        return [(a, b / (a @ b)) for a, b in zip(forward, reversed(backward), strict=True)]


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors) + 1e-100)
