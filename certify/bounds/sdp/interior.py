"""A primal-dual interior point method with Mehrotra's predictor and corrector.

It starts from strictly feasible multipliers and keeps them so. Without cliques, every iterate is thus a proof.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from certify.bounds.sdp import cones
from certify.bounds.sdp.newton import Newton, Point, complementarity
from certify.bounds.sdp.program import Program, Solution
from certify.bounds.sdp.schur import Assembly
from certify.runtime import clock
from certify.runtime.budget import Budget
from checker.kernel import Array

MAX_ITERATIONS = 120
PATIENCE = 8
FEASIBLE = 1e-9  # the share of the cliques' first residual that rounding absorbs
LEAST_SHIFT, SINGLE_SHIFT = 1e-14, 1e-6
SINGLE_ORDER, SINGLE_GAP = 400, 1e-3  # float32 pays from this order on, and is precise enough down to this relative gap
SHORT_STEP = 0.2


class Manner(NamedTuple):
    """The weight of the second-order terms, the least power in Mehrotra's σ, and the least share of a full step."""

    correction: float
    power: float
    fraction: float


USUAL = Manner(1.0, 2.0, 0.9)
BOLD = Manner(1.4, 3.0, 0.8)  # a tenth fewer steps on large networks, but it ends less well on degenerate programs


class Termination(NamedTuple):
    solution: Solution
    out_of_time: bool


def solve(
    program: Program,
    point: Point,
    budget: Budget,
    tolerance: float,
    seconds: float = 0.0,
    go_on: Callable[[Point], bool] = lambda _: True,
) -> Termination:
    """Until the relative gap is below `tolerance`, or the level below `budget.enough`.

    `seconds` is a guess at the time of an iteration. None is begun that would end after the deadline.
    `go_on` sees each iterate, and may end the run.
    """
    assembly = Assembly(program)
    degree = len(point.x) + len(point.slack) + sum(len(g) * g.shape[1] for g in point.grams)
    x_factor, z_factor = cones.cholesky(point.x), cones.cholesky(point.z)
    primal_residual, dual_residual = 1.0, float(bool(point.grams))  # as shares of those at the start
    best, shift, progress = point, LEAST_SHIFT, _Progress()
    single = len(point.x) >= SINGLE_ORDER
    for iteration in range(MAX_ITERATIONS):
        budget.report(f"interior point step {iteration}")
        level, gap = program.level(point.y, point.grams), complementarity(program, point, point)
        if dual_residual > FEASIBLE or progress.improves(level):
            best = point
        value = _value(program, point)
        converged = level <= budget.enough or max(gap, abs(level - value)) <= tolerance * abs(level)
        finished = not go_on(point) or (dual_residual <= FEASIBLE and converged)
        late = not finished and budget.left() <= seconds
        stalled = progress.stalls(gap, primal_residual + dual_residual, tolerance)
        if finished or late or stalled or x_factor is None or z_factor is None:
            break

        began = clock.now()
        try:
            step = None
            if single and iteration and gap > SINGLE_GAP * abs(level):  # in the first step, most of X cancels
                step = _step_in_single_precision(assembly, point, x_factor, z_factor, gap, degree)
                single = step is not None
            if step is None:
                step = _step(newton := Newton(assembly, point, x_factor, z_factor, shift), gap, degree)
                shift = max(LEAST_SHIFT, newton.factor.shift / 10)
                del newton
            corrector, primal, dual = step
            primal, x_factor = _tested(point.x, corrector.x, primal)
            dual, z_factor = _tested(point.z, corrector.z, dual)
        except np.linalg.LinAlgError:
            break
        point = point.moved(corrector, primal, dual)
        primal_residual, dual_residual = primal_residual * (1 - primal), dual_residual * (1 - dual)
        del step, corrector
        seconds = clock.now() - began
    return Termination(Solution(best.y, best.grams, point.x), late)


def _step(newton: Newton, gap: float, degree: int) -> tuple[Point, float, float]:
    """The corrector's direction, and estimates of the primal and the dual step along it."""
    predictor, manner = newton.direction(0.0), BOLD if len(newton.x) >= SINGLE_ORDER else USUAL
    primal, dual = (1 / max(1.0, rate) for rate in newton.rates(predictor, 12))
    left = _gap_left(newton.program, newton.point, predictor, primal, dual, gap)
    centring = left ** max(manner.power, 3 * min(primal, dual) ** 2)
    corrector = newton.direction(centring * gap / degree, predictor, manner.correction)
    fraction = manner.fraction + (0.98 - manner.fraction) * min(primal, dual)
    primal, dual = (fraction / max(fraction, rate) for rate in newton.rates(corrector, 30))
    return corrector, primal, dual


def _step_in_single_precision(
    assembly: Assembly, point: Point, x_factor: Array, z_factor: Array, gap: float, degree: int
) -> tuple[Point, float, float] | None:
    """Twice as fast, and the next step corrects its errors. None if float32 is too coarse for this point."""
    with suppress(np.linalg.LinAlgError):
        newton = Newton(assembly, point, x_factor.astype(np.float32), z_factor.astype(np.float32), SINGLE_SHIFT)
        if newton.factor.shift == SINGLE_SHIFT and min((step := _step(newton, gap, degree))[1:]) > SHORT_STEP:
            return step
    return None


class _Progress:
    def __init__(self) -> None:
        self.level = math.inf
        self.history: list[tuple[float, float, float]] = []

    def improves(self, level: float) -> bool:
        before, self.level = self.level, min(level, self.level)
        return level < before

    def stalls(self, gap: float, residual: float, tolerance: float) -> bool:
        """The gap has vanished, or nothing has moved for a while."""
        self.history.append((self.level, gap, residual))
        scale = abs(self.level) if self.level < math.inf else 0.0
        if not gap > max(1e-3 * tolerance * scale, 1e-24 * self.history[0][1]):
            return True
        if len(self.history) <= PATIENCE:
            return False
        level, old_gap, old_residual = self.history[-PATIENCE]
        moved = level - self.level > 10 * tolerance * scale or gap < old_gap / 2 or 1e-6 < residual < old_residual / 2
        return not moved


def _value(program: Program, point: Point) -> float:
    """The objective at the moments: a lower bound on the level, once they are feasible."""
    moments = program.moments
    offset = cones.inner(moments.offset, point.eta) + moments.constant_offset if moments else 0.0
    return offset - cones.inner(program.cost, point.x)


def _gap_left(program: Program, point: Point, predictor: Point, primal: float, dual: float, gap: float) -> float:
    """The share of the gap that the predictor would leave. The smaller it is, the less centring is needed."""
    terms = (primal, predictor, point), (dual, point, predictor), (primal * dual, predictor, predictor)
    predicted = gap + sum(step * complementarity(program, left, right) for step, left, right in terms)
    return min(1.0, max(predicted / gap, 1e-3))


def _tested(matrix: Array, change: Array, step: float) -> tuple[float, Array]:
    for _ in range(20):
        if (factor := cones.cholesky(matrix + step * change)) is not None:
            return step, factor
        step *= 0.8
    raise np.linalg.LinAlgError("no step stays positive definite")
