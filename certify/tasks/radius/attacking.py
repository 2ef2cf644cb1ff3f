"""Attack the points within a budget, and keep each attack that the checker confirms."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from certify.model.network import FloatNetwork
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.tasks.radius.goals import Work
from certify.witness.attack import Batch, Scores, nearest, runs_for
from certify.witness.attack_rays import rays
from checker.claims.radius.attacks import measured
from checker.claims.radius.classifier import Classifier
from checker.elaborate.packing import pack
from checker.system import parallel

FEWEST, USUAL, MOST = 5, 120, 1000  # passes through the network for each point
BRIEF = 1.0  # seconds, for which a small problem gets more than the usual passes
FINE = 1 << 21  # numbers in all directions, up to which each gets 8 bits
SMALL = 1 << 24  # products in a pass for all points, up to which float64 costs little
HELD = 1 << 20  # units of one layer, for all runs of a batch


@dataclass
class _Pace:
    """The seconds that one point takes: for a pass, and besides. Each worker corrects them by its own batches."""

    each: float
    besides: float
    most: float
    slowdown: float = 1.0

    def passes(self, points: int, budget: Budget) -> float:
        spare = budget.left() * parallel.cores() / points / self.slowdown - self.besides
        return float(np.clip(spare / self.each - FEWEST, FEWEST, self.most))

    def record(self, passes: float, seconds: float) -> None:
        self.slowdown = (self.slowdown + seconds / ((passes + FEWEST) * self.each + self.besides)) / 2


def attack(work: Work, budget: Budget, exact_seconds: float) -> None:
    """`exact_seconds` is what it takes the checker to evaluate one point."""
    classifier, leads, points = work.evidence.classifier, work.evidence.leads, work.points
    if not points or budget.expired():
        return
    network = FloatNetwork(classifier.scope.network)
    dtype = np.float64 if network.entries * len(points) < SMALL else np.float32
    threshold = None if classifier.threshold is None else float(classifier.threshold)
    scores = Scores(network.astype(dtype), -1 if classifier.smallest else 1, threshold)
    finite, faces = classifier.faces.finite, np.array(classifier.faces.ends.fractions(), float).reshape(2, -1)
    box = np.where(finite, faces, [[-np.inf], [np.inf]])

    def batch(chosen: list[int]) -> Batch:
        x = classifier.points.floats(chosen)
        least, most = ((ends - x).astype(dtype) if finite.any() else None for ends in box)
        return Batch(scores, classifier.norm, x.astype(dtype), np.array([work.best(p) for p in chosen]), least, most)

    widest = max(network.sizes[:, :2].ravel())
    with np.errstate(all="ignore"):
        each = _pass_seconds(batch(points[: max(1, HELD // 4 // widest)])) * len(points)
        others = _starts(classifier, points).astype(dtype)
    pace = _Pace(each / len(points), 1.5 * exact_seconds, float(np.clip(BRIEF / each, USUAL, MOST)))
    planned = budget.within(0.6 * budget.left())  # more passes gain little, but every point should get its turn
    pace.most = pace.passes(len(points), planned)
    size = int(np.clip(HELD // (widest * sum(runs_for(pace.most, classifier.count))), 1, classifier.batch))
    bits = int(np.clip(8 - 2 * np.log2(len(points) * classifier.scope.network.inputs / FINE), 3, 8))

    @np.errstate(all="ignore")  # a run that overflows is only a bad run
    def task(k: int) -> list[tuple[dict[str, Any], Fraction]]:
        if budget.expired():
            return []
        started, passes = clock.now(), pace.passes(len(points) - k * size, planned)
        part = batch(chosen := points[k * size : (k + 1) * size])
        directions, steps = rays(part, nearest(part, passes, others, budget), bits)
        entries = [
            {"point": p, "step": str(_short(step)), "direction": pack(direction)}
            for p, step, direction in zip(chosen, steps.tolist(), directions, strict=True)
            if 1e-30 < step < 1e30
        ]
        distances = measured(entries, classifier, leads) if entries else []
        pace.record(passes, (clock.now() - started) / len(chosen))
        return [(entry, found) for entry, (_, found) in zip(entries, distances, strict=True) if found is not None]

    budget.report(f"attacking {len(points)} points")
    for part in parallel.run(task, -(-len(points) // size)):
        for entry, distance in part:
            work.attacks[entry["point"]], work.evidence.upper[entry["point"]] = entry, distance


def _pass_seconds(batch: Batch) -> float:
    """For one point, with the attack's own step. The first pass also builds the weights."""
    times = []
    for _ in range(2):
        started = clock.now()
        gains, gradients = batch.scores.gains(batch.points, batch.classes, (batch.classes == 0).astype(int))
        batch.projected(gradients, -gains)
        times.append(clock.now() - started)
    return max(1.5 * min(times), 1e-5) / len(batch.points)


def _starts(classifier: Classifier, points: list[int]) -> Any:
    """Other points, and random ones at many scales, towards which some runs start. They help where gradients vanish."""
    random, sample = np.random.default_rng(0), classifier.points.floats(points[:: 1 + len(points) // 32])
    noise = random.normal(size=(32, sample.shape[1])) * np.geomspace(0.1, 10, 32)[:, None]
    return np.r_[sample, sample[np.arange(32) % len(sample)] + noise * (abs(sample).max() or 1)]


def _short(step: float) -> Fraction:
    """Rounded up to 20 significant bits, which keeps the checker's numbers short."""
    mantissa, exponent = np.frexp(step)
    return int(np.ceil(mantissa * 2**20)) * Fraction(2) ** int(exponent - 20)
