"""The core of a proof: an ellipsoid to which all its trajectories return, their rate, and their ultimate bound.

It is the largest of a ladder of sizes in which one tube contracts. Where none does, as at a kink, a tree of cells may
still show that trajectories return.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.loops.cells import Cell, Tree, Trial, merged
from certify.search.loops.simulation import Simulator, points_in
from certify.search.loops.survey import Survey
from certify.search.loops.trials import advance, arithmetic_for, floats
from checker.claims.describe import above
from checker.kernel import Array, Integers, LoopClaim, Mask, Network
from checker.kernel.loops.claim import MAX_STEPS
from checker.kernel.loops.tubes import Tubes
from checker.kernel.rules.forms import Form
from checker.kernel.rules.second_order.cells import WHOLE, Cells

LADDERS = 0.5 ** np.arange(0, 7, 0.5), 0.5 ** np.arange(7, 21)
SETTLED = 1e-4  # an ultimate bound of this share of the ellipsoid's extent needs no more work
MOST_CELLS = 4096


class Core(NamedTuple):
    """The claim has no start yet. Checking the proof takes about so many seconds."""

    claim: LoopClaim
    proof: dict[str, Any]
    seconds: float


class CoreSearch:
    def __init__(self, network: Network, draft: LoopClaim, simulator: Simulator, survey: Survey) -> None:
        assert survey.centre is not None
        self.network, self.draft, self.simulator, self.survey = network, draft, simulator, survey
        self.centre, self.losses, self.hurried = survey.centre, Counter[str](), False
        self.turn = simulator.loop.turn(survey.centre[None])
        self.decay = max(1 - survey.growth, 1e-4) if survey.growth < 1 else 0.01  # about what a period takes away

    def scaled(self, radius: float) -> LoopClaim:
        rows = (self.survey.weighting / radius).tolist()
        return replace(self.draft, weighting=tuple(tuple(Fraction(f"{entry:.5g}") for entry in row) for row in rows))

    def find(self, budget: Budget) -> Core | None:
        for radius, stride in self.contracting(budget.within(0.7 * budget.left())):
            if core := self._settled(self.scaled(radius), None, stride, budget):
                return core
        for radius in 0.25 ** np.arange(5, -1, -1):
            if not self.hurried and (core := self._returning(radius, budget)):
                return core
        return None

    def contracting(self, budget: Budget) -> list[tuple[float, int]]:
        """Radii at which one tube returns and contracts, the largest first, each with a stride."""
        for radii in LADDERS if self.survey.growth < 1 else ():
            claim, found = self.scaled(1), dict[float, int]()
            tubes = Tubes(
                self.network, claim, arithmetic_for(self.network, claim, self.turn, radii[-1] * self.decay / 50)
            )
            half = Integers.of([[int(math.ldexp(radius, tubes.bits))] * claim.plant.states for radius in radii])
            states, period, last = tubes.from_cube(Cells(-half, half), True), 0, 30 + 10 / self.decay
            while len(radii) and period < min(last, MAX_STEPS) and not budget.expired():
                kept, states, _ = advance(tubes, states, True, self.losses)
                radii, period = radii[kept], period + 1
                distances, rates = _measured(tubes, states)
                for radius in radii[(distances < 0.97 * radii) & (rates < 0.9)].tolist():
                    found[radius], last = period, min(last, 8 + 1.5 * period)
                kept = (radii > max(found, default=0)) & (distances < 1e3 * radii) & (rates < 1e4)
                radii, states = radii[kept], states.rows(np.tile(kept, 2))
            self.hurried |= budget.expired()
            if found or self.hurried:
                return sorted(found.items(), reverse=True)[:3]
        return []

    def _returning(self, radius: float, budget: Budget) -> Core | None:
        """With no rate. The stride is the first after which simulations are well inside."""
        claim, n = self.scaled(radius), len(self.centre)
        weighting = np.array(claim.weighting, float)
        starts = self.centre + np.linalg.solve(weighting, points_in(-np.ones(n), np.ones(n), count=192).T).T

        def inside(states: Array, _: Array) -> Mask:
            return np.full(len(states), np.linalg.norm((states - self.centre) @ weighting.T, axis=1).max() < 0.5)

        runs = self.simulator.run(starts, int(min(30 + 10 / self.decay, 1000)), budget, True, inside)
        if not runs.arrived.all():
            return None
        stride = int(runs.periods[0])
        tubes = Tubes(self.network, claim, self._arithmetic(claim))

        def judge(states: Form, ages: Array) -> tuple[Mask, Mask]:
            distances = floats(tubes, tubes.distances(states))
            return (ages == stride) & tubes.in_ellipsoid(states), (ages == stride) | (distances > 1e3)

        axes = np.linalg.inv(weighting) / self.survey.scale[:, None]
        tree = Tree(tubes.cube, np.linalg.norm(axes, axis=0))
        trial = Trial(tubes, tree, lambda cells: tubes.from_cube(cells, False), judge)
        progress = trial.run([Cell()], budget.within(budget.left() / 3), lambda count: count < MOST_CELLS)
        self.losses, self.hurried = self.losses + progress.losses, budget.expired()
        if merged(progress.proved) != [Cell()]:
            return None
        return self._settled(
            claim, (tree.boxes(progress.proved), tree.listed([Cell()], progress.proved)), stride, budget
        )

    def _arithmetic(self, claim: LoopClaim) -> dict[str, Any]:
        return arithmetic_for(self.network, claim, self.turn, SETTLED * self.decay / 20)

    def _settled(
        self, claim: LoopClaim, tree: tuple[Cells, list[int]] | None, stride: int, budget: Budget
    ) -> Core | None:
        """Follow the tubes until they stop shrinking. Without a `tree`, there is one, and its stride may be changed."""
        arithmetic, began = self._arithmetic(claim), clock.now()
        tubes, budget = Tubes(self.network, claim, arithmetic), budget.within(budget.left() / 3)
        cells, listed = tree or (tubes.cube, [WHOLE])
        paired, rates, rate = tree is None, dict[int, float](), None
        states, hulls = tubes.from_cube(cells, paired), list[Array]()
        extent = np.linalg.norm(np.linalg.inv(np.array(claim.weighting, float)), axis=1)
        best, least, gained = 0, math.inf, 0
        while len(hulls) < MAX_STEPS:
            kept, states, hull = advance(tubes, states, paired, self.losses)
            if kept.all():
                hulls.append(floats(tubes, (hull.upper - tubes.centre).maximum(tubes.centre + 1 - hull.lower).max(0)))
            if paired:
                if kept.all() and max(measured := _measured(tubes, states)) < 0.99:
                    rates[len(hulls)] = max(measured[1][0], 1e-9)
                quick = rates.get(len(hulls), 1) < max(self.survey.growth, 0.5) ** (0.7 * len(hulls))
                if kept.all() and not quick and len(hulls) < 10 + 2 * stride and not (rates and budget.expired()):
                    continue
                if not rates:
                    return None
                stride = min(rates, key=lambda k: math.log(rates[k]) / k)
                paired, rate, states = (
                    False,
                    Fraction(above(Fraction(rates[stride] * 1.00001), 3)),
                    states.rows(np.s_[:1]),
                )
            if len(hulls) >= stride:
                if (size := np.log(np.maximum(np.max(hulls[-stride:], 0) / extent, SETTLED)).mean()) < least:
                    gained = len(hulls) if size < least - 0.02 * self.decay else gained
                    best, least = len(hulls) - stride, size
                if len(hulls) > gained + stride or least <= math.log(SETTLED) + 1e-9 or budget.expired():
                    break
            if not kept.all():
                break
        if least == math.inf:
            return None
        ultimate = tuple(
            Fraction(above(Fraction(far * 1.00001), 3)) for far in np.max(hulls[best : best + stride], 0).tolist()
        )
        claim = replace(claim, stride=stride, rate=rate, settling=best, ultimate=ultimate)
        return Core(
            claim, {"arithmetic": arithmetic, "tree": listed}, (clock.now() - began) * (best + stride) / len(hulls)
        )


def _measured(tubes: Tubes, paired: Form) -> tuple[Array, Array]:
    """Per cell, how far its tube is from the centre, and the norm of its differences."""
    count = len(paired.radius) // 2
    if not count:
        return np.zeros(0), np.zeros(0)
    found = tubes.distances(paired.rows(np.s_[:count])), tubes.norms(paired.rows(np.s_[count:]))
    return floats(tubes, found[0]), floats(tubes, found[1])
