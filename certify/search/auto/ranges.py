"""Ranges for a large network: from CROWN, or from a forward zonotope if that is far cheaper.

What either costs depends on how many units stay unstable, and that shows only while it runs. So the linearisation at
the box's centre gives a forecast, and the work goes to another process, which is ended if it takes too long.
"""

from __future__ import annotations

import math

import numpy as np

from certify.bounds.passes import pass_seconds
from certify.model.balls import FloatBall
from certify.model.network import FloatNetwork
from certify.model.scaling import with_arithmetic
from certify.runtime import clock
from certify.runtime.threads import blas_threads
from certify.search.auto.relaxing import Relaxing
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.elaborate.floats import image
from checker.errors import InputError, Rejected
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.crown import root
from checker.system import parallel

LARGE, HUGE = 3000, 1 << 20  # units
SHARE = 1 / 3  # of the time left; the check needs as much again
CHEAP = 0.1  # seconds that never repay looser ranges, however short the limit
AT_ONCE = 0.8  # seconds that do not repay another process
DRAWS = 15


def narrowed(start: Start, incumbent: Incumbent) -> Start:
    """The same start with better ranges than intervals, if they fit the time and leave many units stable."""
    problem, seconds = start.problem, SHARE * min(incumbent.budget().left(), 1200)
    if not (start.case.region.unstable[0] & problem.has_bounds).any() or problem.size > HUGE:
        return start
    network = FloatNetwork.of(problem)
    undecided, unstable = _forecast(start)
    if not network.smooth and 2 * unstable.sum() > problem.relu.sum() and unstable.sum() > 1000:
        return start
    free = int((start.case.region.lower < start.case.region.upper)[0, problem.inputs].sum())
    passes = pass_seconds(network)
    forecast = _crown_seconds(start, undecided)
    # The rounding of a weight is charged for the whole layer, and the zonotope carries that on by intervals.
    ranges, bits = "linear", max(problem.bits, round(math.log2(problem.size)) + 15)
    few = 2 * (free + unstable.sum()) < undecided[1:].sum()  # a quarter of CROWN's passes
    if forecast > CHEAP and few and problem.ball is None:  # past the first layer, a zonotope sees only the box
        ranges, bits = "zonotope", bits + 8
        forecast = 2 * start.seconds + float(free * passes[-1] + unstable @ passes[::-1] / 2)
    chosen = with_arithmetic(problem, ranges=ranges, bits=bits)
    try:
        if forecast < max(np.clip(1.5 * seconds, CHEAP, AT_ONCE), seconds / 1.5 * (parallel.cores() == 1)):
            return Start.of(chosen)
        if 1.25 * forecast > seconds or parallel.cores() == 1:
            return start
        return _attempt(chosen, seconds, incumbent, start if 3 * forecast > seconds else None) or start
    except (Rejected, InputError, parallel.WorkerDied):  # too many generators, or a pole
        return start


def crown_forecast(start: Start) -> float:
    """About the seconds that the same start takes with CROWN's ranges."""
    return _crown_seconds(start, _forecast(start)[0])


def _crown_seconds(start: Start, undecided: Array) -> float:
    return start.seconds + 2 * float(undecided[1:] @ pass_seconds(FloatNetwork.of(start.problem))[1:])


def _forecast(start: Start) -> tuple[Array, Array]:
    """Per layer: how many units a step of intervals leaves undecided, and how many a linear bound does."""
    problem, network = start.problem, FloatNetwork.of(start.problem)
    lower, upper = (image(end[0, problem.inputs], problem.bits) for end in start.case.region[:2])
    ball, random, radius = FloatBall.of(problem), np.random.default_rng(0), (upper - lower) / 2
    at = network.forward((ball.centre if ball else (lower + upper) / 2)[None])
    # The median of |c·row| over Cauchy's vectors c is the row's 1 norm.
    draws = random.standard_cauchy((DRAWS, len(radius))) * radius
    if ball:  # over these it is the 2 norm, which is at least the dual norm unless the ball is a skewed cube
        draws = 1.5 * random.normal(size=draws.shape) * radius
    counts = []
    for layer, z, slopes, moved in zip(network.layers, at.z, at.slopes, network.jvp(at.slopes, draws), strict=True):
        loose, tight = abs(layer.weight) @ radius, np.median(abs(moved), 0)
        loose = tight if ball and layer is network.layers[0] else loose
        bent = layer.relu.copy()
        for units in layer.smooth.values():
            bent[units] = True
        undecided, unstable = (
            bent & problem.has_bounds[layer.units] & ((abs(z[0]) < each) | ~layer.relu) for each in (loose, 1.2 * tight)
        )
        counts.append([undecided.sum(), unstable.sum()])
        radius = np.where(undecided, tight, loose) * np.where(unstable & layer.relu, 1, abs(slopes[0]))
    return np.array(counts)[:, 0], np.array(counts)[:, 1]


def _attempt(problem: Problem, seconds: float, incumbent: Incumbent, fallback: Start | None = None) -> Start | None:
    """None if it takes longer. Meanwhile this process bounds the `fallback` layer by layer, and looks for a witness."""
    from certify.bounds.ellipsoid.solvers import Layerwise

    def timed(_: None) -> tuple[object, float]:
        return root(problem), clock.now() - started

    budget, started = incumbent.budget().within(seconds), clock.now()
    with blas_threads(many=False):
        worker = parallel.Worker(timed)
        try:
            worker.send(None)
            layers = fallback and Relaxing(incumbent, fallback, Layerwise())
            while not worker.pipe.poll() and not budget.expired():
                if layers and not layers.done and layers.horizon():
                    layers.advance(0.1)
                else:
                    incumbent.witnesses.step(budget.within(max(0.3, (clock.now() - started) / 2)))
            return Start(problem, *worker.receive()) if worker.pipe.poll() else None
        finally:
            worker.kill()
            worker.pipe.close()
