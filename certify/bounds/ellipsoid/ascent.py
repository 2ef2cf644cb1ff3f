"""Optimal multipliers for a chain, read off a low-rank solution of the dual semidefinite program.

In the dual, each tangent w_j and each covector g_j is a short vector, and a unit passes on
middle · w_j + radius · δ_j with ‖δ_j‖ <= ‖w_j‖. A sweep forward turns each δ_j towards g_j, and a sweep
backward finds the new covectors. This is a power method, so each sweep raises the value, at the cost of one
pass of a small batch through the network. At the optimum, unit j's multiplier is ‖w_j‖ / (radius_j ‖g_j‖), up
to a factor for its layer. Where the form is diagonal, a tangent keeps only its length. Units that
share a multiplier, as those of a channel do on a torus, count as one unit with a longer vector.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, mapped
from certify.bounds.ellipsoid.gates import coarsened, gate, link_map
from certify.bounds.ellipsoid.plans import Move, Plan
from certify.runtime import costs
from checker.kernel import Array, Norm

FLOOR = 1e-8  # of a typical squared length: keeps the multipliers of idle units finite
SPECTRAL_RANK = 2  # a vector on a torus already has a part at each frequency


class Guide(NamedTuple):
    """For the units that a link leaves, or for the goal's rows at the end. On a torus, `shape` is per channel.

    The best multipliers are shape · tr(probeᵀ G probe), for the form G there. `weights` suit a sparse step into them.
    """

    shape: Array
    probe: Array
    weights: Array


class Ascent:
    def __init__(self, chain: Chain, plan: Plan) -> None:
        plan = coarsened(chain, plan)
        self.chain, self.plan, self.random = chain, plan, np.random.default_rng(0)
        self.weights = [link_map(chain, plan, k) for k in range(len(chain.links))]
        self.gates = [gate(chain, plan, k) for k in range(len(chain.links) + 1)]
        rows = self.weights[-1].shape[0]
        self.each_row = rows > 1 and chain.output_norm is Norm.INF and plan.moves[-1] is not Move.SPARSE
        self.typical = self._typical()
        crossed = list(zip(self.weights, plan.moves, strict=True))
        widest = max(weight.shape[1] * (move in (Move.BLOCK, Move.GRAM)) for weight, move in crossed)
        self.rank = min(48, 4 + math.isqrt(2 * widest)) + rows * self.each_row
        self.covectors = [
            np.ones((weight.shape[1], 1))
            if move is Move.SPARSE
            else self.random.normal(size=(weight.shape[1], SPECTRAL_RANK if move is Move.SPECTRAL else self.rank))
            for weight, move in crossed
        ]
        self.ahead, self.streak = self.covectors, 0
        # Per layer and group: the squared length of a covector of its own, for a goal that also weighs hidden units.
        self.injected: list[Array | float] = [0.0] * len(self.gates)
        self._shares = list(self.injected)  # the same, beside covectors of norm 1
        self.log_value = -math.inf  # but for the floors, no multipliers for this plan prove less

    @property
    def sweep_seconds(self) -> float:
        return sum(
            costs.sweep_seconds(link.stencil.taps.size * math.prod(torus) if torus else link.entries, *g.shape)
            for link, torus, g in zip(self.chain.links, self.plan.tori, self.covectors, strict=True)
        )

    def widen(self) -> None:
        """Raise the rank by half, for an optimum of higher rank."""
        for k, g in enumerate(self.covectors):
            if self.plan.moves[k] is not Move.SPARSE:
                more = self.random.normal(size=(len(g), g.shape[1] // 2))
                self.covectors[k] = np.c_[g, more * _lengths(g)[:, None] / g.shape[1]]
        self.ahead, self.streak, self.rank = self.covectors, 0, self.rank + self.rank // 2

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
        guides = []
        for k, (w, g, h, at) in enumerate(zip(tangents, [*covectors, probes[-1]], probes, self.gates, strict=True)):
            along, against = self._floored(k, w, g)
            weights = against * np.where(at.radius > 0, at.radius, 1)
            shape = along / weights / max(float(np.vdot(h, w)), 1e-100)
            if at.entering.groups is not None:  # each unit has its share of its group's weight
                shares = _lengths(w) / at.entering.spread(along)
                weights = at.entering.spread(weights) * np.hypot(shares, math.sqrt(FLOOR * len(along) / len(w)))
            guides.append(Guide(at.entering.spread(shape)[:: at.cells], h, weights))
        return guides

    def _forward(self, covectors: list[Array]) -> list[Array]:
        """The tangents before each link and after the last, each layer's of norm 1."""
        cube = self.chain.problem.question.norm is Norm.INF
        tangents = [np.ones((len(covectors[0]), 1)) if cube else _unit(_lengths(covectors[0])[:, None])]
        for k, (weight, at, g) in enumerate(zip(self.weights, self.gates, covectors, strict=False)):
            w = tangents[-1]
            along, against = self._floored(k, w, g)
            passed = at.leaving.spread(at.radius * along / against)[:, None] * g
            if at.middle is not None:
                passed += at.leaving.spread(at.middle)[:, None] * w
            tangents.append(_unit(weight @ passed))
        return tangents

    def _backward(self, tangents: list[Array]) -> tuple[list[Array], list[Array], float]:
        """The covectors after each layer's slopes and before them, and the logarithm of the value."""
        last, end = tangents[-1], self.gates[-1]
        if self.chain.output_norm is Norm.ONE:
            h = (
                last
                * end.entering.spread(end.radius / (np.sqrt(end.entering.total(_lengths(last) ** 2)) + 1e-100))[:, None]
            )
        else:  # rows that are bounded one by one have a coordinate each
            h = _unit(last * np.eye(*last.shape) if self.each_row else last)
        covectors, probes, log_value = [], [h], 0.0
        for k in reversed(range(len(self.weights))):
            at, w, g = self.gates[k], tangents[k], self.weights[k].T @ h
            size = float(np.linalg.norm(g)) + 1e-100
            g, log_value = g / size, log_value + math.log(size)
            self._shares[k] = self.injected[k] * math.exp(-2 * np.clip(log_value, -100, 100))
            along, against = self._floored(k, w, g)
            h = at.entering.spread(at.radius * against / along)[:, None] * w
            if at.middle is not None:
                h += at.entering.spread(at.middle)[:, None] * g
            covectors.append(g)
            probes.append(h)
        return covectors[::-1], probes[::-1], log_value + math.log(max(float(np.vdot(h, tangents[0])), 1e-100))

    def _floored(self, k: int, w: Array, g: Array) -> tuple[Array, Array]:
        """The lengths of each group's tangents and covectors, kept away from 0 whatever its scale."""
        (a, b), at = self.typical[k], self.gates[k]
        along, against = at.entering.total(np.einsum("ij,ij->i", w, w)), at.leaving.total(np.einsum("ij,ij->i", g, g))
        along, against = along + (FLOOR * (along @ b) + 1e-100) * a, against + (FLOOR * (against @ a) + 1e-100) * b
        return np.sqrt(along), np.sqrt(against + self._shares[k])

    def _typical(self) -> list[tuple[Array, Array]]:
        """Per layer, the variances a of the tangents and b of the covectors under random signs, with a·b = 1."""

        def settled(variances: Array) -> Array:
            return variances / (variances.mean() or 1.0) + 1e-8

        gates, squares = self.gates, (mapped(weight, lambda entries: entries * entries) for weight in self.weights)
        forward, backward = [np.ones(len(gates[0].radius))], [np.ones(len(gates[-1].radius))]
        for square, at, to in zip(squares, gates, gates[1:], strict=False):
            steepest = at.radius if at.middle is None else abs(at.middle) + at.radius
            forward.append(settled(to.entering.total(square @ at.leaving.spread(steepest**2 * forward[-1]))))
        for k in reversed(range(len(self.weights))):
            square = mapped(self.weights[k], lambda entries: entries * entries)
            backward.append(settled(gates[k].leaving.total(square.T @ gates[k + 1].entering.spread(backward[-1]))))
        return [(a, b / (a @ b)) for a, b in zip(forward, reversed(backward), strict=True)]


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors) + 1e-100)
