"""The search for a witness. It keeps the steepest probes so far, and takes hints from the searches for a proof."""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.witness import patterns
from certify.witness.ascent import BROAD, NEARBY, ascend
from certify.witness.evolution import evolve
from certify.witness.exact import NO_WITNESS, LowerBound, measured, pair, seconds_to_measure
from certify.witness.probes import LARGE, ORDER, Prober, Probes, align
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions

KEPT = 32
FEW_INPUTS = 50
SHORTEST = 48
FIRST_POINTS, FIRST_STEPS = 256, 40
SLOW = 2.0  # seconds for an exact evaluation, from which no second one is tried
ALONE = 1 << 24  # work in one pass, from which an ascent takes one point at a time
HUGE = 1 << 26  # the same for random points


class WitnessSearch:
    """`elite` holds the best floating-point probes, and `settle` turns them into the exact `witness`."""

    def __init__(self, problem: Problem, region: Regions, witness: LowerBound = NO_WITNESS) -> None:
        self.problem, self.witness, self.prober = problem, witness, Prober(problem)
        self.narrow(problem, region)
        self.batch = int(np.clip(2e7 // self.prober.work, 4 if self.prober.work < HUGE else 1, 256))
        self.rounds, self.settle_seconds = 0, seconds_to_measure(problem)  # a guess, until it is measured
        self.large = self.prober.work >= LARGE and problem.dimension > FEW_INPUTS
        self._annealing = self.large  # the kind of round that gained last
        self._patterns_at = 3  # the next round that starts from steep patterns
        self.elite: Probes | None = None
        self.moments: dict[str, Array] | None = None  # the latest solution of a relaxation
        self._pattern: patterns.Phases | None = None
        self._settled, self._forgone = 0.0, False

    @property
    def estimate(self) -> float:
        """The best slope so far, in the units of the rescaled problem."""
        found = self._pattern.value if self._pattern else self.elite.value[0] if self.elite else 0.0
        return max(float(self.witness.lower / self.problem.unit), float(found))

    def narrow(self, problem: Problem, region: Regions) -> None:
        """Take the slopes' ranges from a root region, in any arithmetic with the same exponents."""
        self._region, self._bits = region, problem.bits

    def _slopes(self) -> tuple[Array, Array]:
        return image(self._region.slope_lower[0], self._bits), image(self._region.slope_upper[0], self._bits)

    def adopt(self, witness: LowerBound) -> None:
        self.witness = max(self.witness, witness, key=lambda witness: witness.lower)

    def sample(self, count: int, budget: Budget) -> None:
        step = self.batch * (8 if self.prober.work < ALONE // 2 else 1)
        for start in range(0, count, step):
            if start and budget.expired():
                break
            self.offer(self.prober.screened(min(count - start, step)))

    def offer(self, points: Array) -> None:
        if self.problem.dimension and len(points):
            self._keep(self.prober.probe(self.prober.clip(points)))

    def step(self, budget: Budget) -> None:
        """One round: from steep patterns, by a few long ascents, or by many short ones."""
        prober, random = self.prober, self.prober.random
        if not self.problem.dimension:
            return
        self.rounds += 1
        before = self.estimate
        roomy = 2 * self.problem.dimension >= self._region.unstable.sum()  # many patterns have a point
        if not self.problem.network.has_biases or (
            roomy and patterns.fits(prober) and self.rounds >= self._patterns_at
        ):
            t = align(random.normal(size=(self.batch, self.problem.dimension)), prober.norm)
            self._follow(t, random.uniform(*self._slopes(), (len(t), self.problem.size)), budget)
            self._patterns_at = self.rounds + 4 if self.estimate > before else 4 * self.rounds  # such a round is slow
            return
        if self._annealing or prober.work >= ALONE:
            self._anneal(min((100 if prober.work < HUGE else 20) * self.rounds, 500), budget)
        else:
            self._explore(budget)
        if self.large and self.estimate <= 1.002 * before:
            self._annealing = not self._annealing

    def begin(self, budget: Budget) -> None:
        """A first witness. On a large network a short ascent gains far more than the same time in random points."""
        self.sample(self.batch, budget)
        scaled = self.large and self.problem.bounded.all()  # an ascent takes no more from its start than the scale
        if self.prober.work >= LARGE and not scaled and not budget.expired():
            self.sample(FIRST_POINTS, budget.within(budget.left() / (4 if self.large else 1)))
        if self.large and self.problem.dimension and self.problem.network.has_biases and not budget.expired():
            self._anneal(FIRST_STEPS, budget)

    def forgo_unless_within(self, seconds: float, one_of_many: bool = False) -> None:
        """If an exact evaluation is slow and would take longer than this, make none: the lower bound stays as it is."""
        if self.settle_seconds > max(SLOW / 20 if one_of_many else SLOW, seconds):
            self._forgone, self.settle_seconds = True, 0.0

    def _anneal(self, steps: int, budget: Budget) -> None:
        """A few long ascents, of which one starts from the best probe. Small batches are no faster than one point."""
        prober, count = self.prober, 8 if self.prober.work < ALONE else 1
        starts = self.elite.take(np.s_[:1]) if self.elite else prober.probe(prober.sample(1))
        starts = starts.joined(prober.probe(prober.sample(count - 1))) if count > 1 else starts
        self._keep(ascend(prober, starts, steps, BROAD, budget))

    def _explore(self, budget: Budget) -> None:
        """Many short ascents from fresh starts, and then the neighbourhood of the best."""
        prober, random = self.prober, self.prober.random
        fresh, started = prober.probe(prober.sample(8 * self.batch)), clock.now()
        steps = min(20 * self.rounds, 150)
        starts = fresh.best(self.batch // 2).joined(fresh.take(np.s_[: self.batch // 2]))
        found = ascend(prober, starts, steps, NEARBY, budget).best(KEPT)
        overall = self._keep(found)
        elite = overall if self.rounds % 3 == 0 else found  # the best so far tend to share one hill
        starts = elite.take(random.integers(len(elite.value), size=self.batch // 2))
        closer = NEARBY.within(10 ** random.uniform(-1.5, -0.2))
        elite = elite.joined(ascend(prober, starts, steps // 2, closer, budget))
        budget = budget.within((clock.now() - started) * (2 if len(prober.low) <= FEW_INPUTS else 0.2))
        self._keep(evolve(prober, self._keep(elite), self.batch, steps // 10, budget))
        while len(prober.low) <= FEW_INPUTS and not budget.expired():
            self._keep(evolve(prober, elite, self.batch, steps // 10, budget))
            elite = prober.probe(prober.sample(8 * self.batch))

    def round_moments(self, moments: dict[str, Array], budget: Budget) -> None:
        """Cut the relaxation's vectors by random hyperplanes, as Goemans and Williamson do."""
        if not self.problem.dimension:
            return
        prober, problem, one = self.prober, self.problem, moments["1"]
        planes = prober.random.normal(size=(len(one), 8 * self.batch))
        planes *= np.sign(one @ planes)

        def sides(kind: str, count: int) -> Array:
            return (np.array([moments.get(f"{kind}{j}", 0 * one) for j in range(count)]) @ planes).T

        t = align(sides("t", problem.dimension), prober.norm)
        least, most = self._slopes()
        self._follow(t, (least + most + (most - least) * np.sign(sides("s", problem.size))) / 2, budget)
        if any(name[0] == "x" for name in moments):
            bounded = np.isfinite(prober.high - prober.low)
            width = np.where(bounded, prober.high - prober.low, prober.width)
            points = np.where(bounded, prober.low, 0) + width * (sides("x", len(bounded)) + bounded) / 2
            starts = prober.probe(prober.clip(points)).best(self.batch)
            self._keep(ascend(prober, starts, 60, NEARBY.within(0.3), budget))

    def _follow(self, t: Array, slopes: Array, budget: Budget) -> None:
        pattern = patterns.climb(self.prober, *self._slopes(), t, slopes)
        if pattern.value <= self.estimate:
            return
        if not self.problem.network.has_biases:
            self._pattern = pattern
        elif (point := patterns.realise(self.prober, pattern, budget)) is not None:
            start = self.prober.probe(np.repeat(point, (self.batch + 1) // 2, 0))
            self._keep(ascend(self.prober, start, 30, NEARBY.within(0.03), budget))

    def _keep(self, probes: Probes) -> Probes:
        self.elite = (self.elite.joined(probes) if self.elite else probes).best(KEPT)
        return self.elite

    def settle(self) -> Fraction:
        """Evaluate the best probes exactly. One that sits on a kink may prove worthless, and is dropped."""
        if self._forgone:
            return self.witness.lower
        started, problem, prober = clock.now(), self.problem, self.prober
        if self._pattern and self._pattern.value > self._settled:
            self._settled, biases = self._pattern.value, patterns.biases_for(prober, self._pattern)
            self._try(np.zeros(problem.inputs.stop), self._pattern.t, biases)
        while self.elite and self.elite.value[0] > float(self.witness.lower / problem.unit) * (1 + 1e-6):
            best = prober.probe(self.elite.x[:1], self.elite.y[:1], int(np.clip(1e9 // prober.work, 2, 30)))
            if self._try(best.x[0], best.t[0]) >= self.elite.value[0] * (1 - 1e-6):
                break
            self.elite = self.elite.take(np.s_[1:]) if len(self.elite.value) > 1 else None
            if self.witness.lower and seconds_to_measure(problem) > SLOW:
                break
        self.settle_seconds = max(self.settle_seconds, clock.now() - started)
        return self.witness.lower

    def _widest(self, x: Array, t: Array) -> dict[str, Any]:
        """The farthest pair that keeps the slope to six digits, so that it can be tried on the deployed model."""
        problem, prober = self.problem, self.prober
        tangents = prober.output_tangents(prober.network.forward(x[None]).slopes, t[None])
        step, order = prober.directions @ t, ORDER[prober.output_norm]

        def keeps_slope(ends: Array) -> bool:
            outputs, length = prober.network.forward(ends).outputs, abs(ends[1] - ends[0]).max() / abs(step).max()
            change = np.linalg.norm(outputs[1] - outputs[0], order)
            return bool(length > 1e-9 and change >= (1 - 5e-7) * length * np.linalg.norm(tangents[0], order))

        room = 1 / (abs(step) / np.where(prober.high > prober.low, prober.high - prober.low, 1).clip(max=1)).max()
        for shortness in range(4, 30, 5):
            if len(x) > FEW_INPUTS:  # an exact pair then takes long to make, so a rough one goes first
                move = step * room / 2 ** (shortness + 1)
                start = np.clip(x, prober.low - move.clip(max=0), prober.high - move.clip(min=0))
                if not keeps_slope(np.array([start, start + move])):
                    continue
            points = pair(problem, x, t, shortness)
            if keeps_slope(np.array([[float(Fraction(v)) for v in points[key]] for key in "xy"]) * prober.factors):
                return points
        return pair(problem, x, t, SHORTEST)

    def _try(self, x: Array, t: Array, biases: list[Array] | None = None) -> float:
        with suppress(Rejected):  # in a box of a union that is one point wide, the pair may coincide
            points = pair(self.problem, x, t, SHORTEST, biases) if biases else self._widest(x, t)
            found = measured(self.problem.network, self.problem.question, points)
            self.adopt(found)
            return float(found.lower / self.problem.unit)
        return 0.0
