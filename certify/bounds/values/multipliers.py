"""Sector inequalities: for the slopes on a whole domain, and for the values near one point."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from certify.bounds.ellipsoid.ascent import Ascent
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Plan
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.ellipsoid.solvers import Layerwise
from certify.bounds.values.anchors import Anchors
from certify.runtime.budget import Budget
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case

TOLERANCE = 2e-4
SWEEPS = 60
SLACKS = 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1
HIDDEN = 1e4  # the weight of the hidden units' needs, beside the slope of the goal
FLOOR = 0.05  # of its layer's mean need: a unit that the anchors leave alone may matter under other multipliers


def for_slopes(problem: Problem, case: Case, budget: Budget) -> list[dict[str, Any]]:
    """Those that bound the slope of the case's goal best, the best first."""
    leaves = [proof.nodes[0] for proof in Layerwise(TOLERANCE).together(problem, case, budget)]
    return [as_sector(leaf) for leaf in reversed(leaves) if leaf["rule"] == "layers"]


class OwnMultipliers:
    """An anchor gains y² / (8 λ) at a unit near its kink, so the best multipliers minimise a sum of needs over λ.

    That is LipSDP's problem with a covector injected at each unit. The needs are averaged over the rounds.
    """

    def __init__(self, chain: Chain, plan: Plan) -> None:
        self.chain, self.plan, self.ascent = chain, plan, Ascent(chain, plan)
        self.needs: Array | None = None

    def suited_to(self, anchors: Anchors, budget: Budget) -> dict[str, Any] | None:
        scaled = anchors.used_weights.astype(float) * anchors.sector.multipliers
        needs = (16 * scaled**2 * anchors.lifts * (abs(anchors.z) + anchors.lifts)).mean(0)
        needs += FLOOR * np.maximum(anchors.y, 0).mean(0) ** 2
        self.needs = needs if self.needs is None else (self.needs + needs) / 2
        for k, layer in enumerate(anchors.layers, 2):
            part, link = self.needs[layer.units], self.chain.links[k]
            part = (part + FLOOR * part.mean()) * anchors.sector.free[layer.units]
            self.ascent.injected[k] = HIDDEN * part[link.source] * (link.radius > 0)
        for _ in range(SWEEPS):
            if not budget.expired():
                self.ascent.sweep()
        return next(self._feasible(budget), None)

    def _feasible(self, budget: Budget) -> Iterator[dict[str, Any]]:
        guides = self.ascent.guides()
        for slack in SLACKS:
            with suppress(np.linalg.LinAlgError):
                if not budget.expired():
                    yield as_sector(EllipsoidPropagation(self.chain, self.plan, guides, slack).leaf)


def as_sector(leaf: dict[str, Any]) -> dict[str, Any]:
    """An ellipsoid leaf without its bound and its last link."""
    steps = leaf["steps"]
    last = max(k for k, step in enumerate(steps) if step["kind"] != "diagonal")
    last -= steps[last - 1]["kind"] == "diagonal"
    return {key: leaf[key] for key in ("bits", "factor_bits", "start")} | {"steps": steps[:last]}
