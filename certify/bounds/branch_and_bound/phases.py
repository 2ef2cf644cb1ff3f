"""Decide by linear programming whether the phases that a region has fixed can occur together.

If they can, the program's point is a hint for the witness. If they cannot, its multipliers close the
case. If they meet only on a thin set, the units there take the phases that they have just beside it, on
the side of one generic point: those belong to a real piece of the network, so they cost no tightness.
"""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq_mat

from certify.model.balls import FloatBall
from certify.model.network import FloatLayer, FloatNetwork
from certify.runtime import clock
from certify.runtime.highs import solve_lp
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Array, Index, Mask
from checker.kernel.exact.polynomials import rational
from checker.kernel.problem import Problem
from checker.kernel.rules import farkas
from checker.kernel.rules.case import Regions

THIN = 1e-9
TRIALS = 32  # points, where there are no more inputs than that


class Decision(NamedTuple):
    """An "empty" or "flat" node that the kernel accepts, or else maybe a point of the region."""

    node: dict[str, Any] | None = None
    point: Array | None = None


class _Program(NamedTuple):
    """rows @ (v, 1) >= 0, where v is the inputs and the unstable ReLUs' outputs. Row r uses `weights[r]` times the
    pre-activation of `units[r]`, and it is a fixed phase if `fixed[r]`."""

    rows: Array
    units: Index
    weights: Array
    fixed: Mask
    low: Array
    high: Array


class PhaseOracle:
    def __init__(self, problem: Problem, generic: Array) -> None:
        self.problem, self.network, self.generic = problem, FloatNetwork.of(problem), generic
        ends = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in problem.box]
        self.box = np.array(ends, float).T
        self.ball = FloatBall.of(problem)
        self.check_seconds = 0.0  # of the last node that was proved
        shape = TRIALS if len(generic) <= TRIALS else 1, len(generic)
        self._trials = np.random.default_rng(0).beta(0.3, 0.3, shape)  # mostly near the corners
        self.past_smooth = np.zeros(problem.size, bool)
        before = self.past_smooth[problem.inputs]
        for layer in self.network.layers:
            self.past_smooth[layer.units] = abs(layer.weight) @ before > 0
            before = self.past_smooth[layer.units].copy()
            for units in layer.smooth.values():
                before[units] = True

    def inside(self, regions: Regions) -> tuple[Mask, Array]:
        """Which regions hold one of a few trial points clear of their kinks, and that point. Those need no program."""
        problem, count = self.problem, regions.total
        low, high = (image(end[:, problem.inputs], problem.bits) for end in regions[:2])
        points = np.clip(low[:, None] + (high - low)[:, None] * self._trials, *self.box)
        z = np.hstack(self.network.forward(points.reshape(-1, low.shape[1])).z).reshape(count, len(self._trials), -1)
        after = np.s_[:, problem.inputs.stop :]
        fixed = (problem.relu & ~regions.unstable & ~(regions.lower.nonzero & regions.upper.nonzero))[after]
        sides = np.where(regions.slope_lower.nonzero[after], 1.0, -1.0)
        fitting = ((z * sides[:, None] > THIN) | ~fixed[:, None]).all(2)
        if self.ball:
            fitting &= self.ball.lengths(points.reshape(-1, low.shape[1])).reshape(count, -1) <= 1
        return fitting.any(1), points[np.arange(count), fitting.argmax(1)]

    def decide(self, region: Regions) -> Decision:
        program = self._program(region) if self.problem.network.has_biases else None
        if program is None or (solved := _widest_margin(program, program.fixed)) is None:
            return Decision()
        margin, point, multipliers = solved[0], solved[1][self.problem.inputs], solved[2]
        if margin > THIN and self.ball and (found := self.ball.widest_margin(program.rows, program.low, program.high)):
            node = self._proved(region, program, found.multipliers, {}) if found.size < 0 else None
            return Decision(node, found.point)
        if margin > THIN:
            return Decision(None, point)
        if margin < 0 and (node := self._proved(region, program, multipliers, {})):
            return Decision(node)
        wanted = self._generic_phases(region)
        wrong = program.fixed & (wanted[program.units] * program.weights < 0)
        if not wrong.any() or (solved := _widest_margin(program, wrong)) is None or solved[0] > THIN:
            return Decision(None, point)
        flipped = {unit: int(wanted[unit] > 0) for unit in program.units[wrong & (solved[2] > THIN)].tolist()}
        return Decision(self._proved(region, program, solved[2], flipped), point)

    def _program(self, region: Regions) -> _Program | None:
        problem = self.problem
        low, high, slope_lower, slope_upper = (image(part[0], problem.bits) for part in region)
        usable = problem.relu & ~self.past_smooth
        fixed = usable & ~region.unstable[0] & ((low == 0) | (high == 0))
        if not fixed.any():
            return None
        layers = [layer for layer in self.network.layers if fixed[layer.units.start :].any()]
        is_unstable = usable & region.unstable[0] & (np.arange(problem.size) < layers[-1].units.start)
        low, high = np.where(problem.has_bounds, low, -np.inf), np.where(problem.has_bounds, high, np.inf)
        inputs, unstable = problem.inputs.stop, np.flatnonzero(is_unstable)
        width = inputs + len(unstable) + 1

        outputs = np.eye(len(unstable), width, inputs)

        decided, capped = np.flatnonzero(fixed), problem.has_bounds[unstable]
        chord = high[unstable[capped]] / (high - low)[unstable[capped]]
        units = np.r_[decided, unstable, unstable[capped]]
        weights = np.r_[2 * slope_lower[decided] - 1, -np.ones(len(unstable)), chord]
        z = self._forms(units, slope_lower * ~is_unstable, unstable)
        rows = z * weights[:, None] + np.r_[np.zeros((len(decided), width)), outputs, -outputs[capped]]
        rows[len(decided) + len(unstable) :, -1] -= chord * low[unstable[capped]]
        ends = np.maximum(low[:inputs], self.box[0]), np.minimum(high[:inputs], self.box[1])
        bounds = np.r_[ends[0], np.zeros(len(unstable))], np.r_[np.maximum(*ends), np.full(len(unstable), np.inf)]
        return _Program(rows, units, weights, np.arange(len(units)) < len(decided), *bounds)

    def _forms(self, units: Index, slopes: Array, free: Index) -> Array:
        """These units' pre-activations in the inputs, the outputs of the `free` units, whose slopes are 0, and 1."""
        network, picks = self.network, 1.0 * (units[:, None] == np.arange(self.problem.size))
        last = np.zeros((len(units), network.layers[-1].width))
        on_a = np.hstack(network.vjp(network.by_layer(slopes), last, network.by_layer(picks)))
        biases = np.concatenate([0 * self.generic, *(layer.bias for layer in network.layers)])
        return np.c_[on_a[:, self.problem.inputs], on_a[:, free], (on_a * slopes + picks) @ biases]

    def _generic_phases(self, region: Regions) -> Array:
        """The sign at the generic point of each pre-activation, continued from the region as an affine form."""
        slope_lower, slope_upper = (image(part[0], self.problem.bits) for part in region[2:])

        def continued(layer: FloatLayer, z: Array) -> tuple[Array, Array]:
            slope = slope_lower[layer.units]
            return np.where(slope == slope_upper[layer.units], slope * z, np.maximum(z, 0)), slope

        z = np.hstack([0 * self.generic[None], *self.network.forward(self.generic[None], continued).z])[0]
        return np.sign(z) * (abs(z) > 1e-12)

    def _proved(
        self, region: Regions, program: _Program, duals: Array, phases: dict[int, int]
    ) -> dict[str, Any] | None:
        """Try the multipliers rounded, and then moved to cancel exactly wherever they cancel nearly."""
        total = np.bincount(program.units, duals * program.weights)
        total = total / (abs(total).max() or 1)
        multipliers = {int(j): Fraction(round(total[j] * 2**32), 2**32) for j in np.flatnonzero(abs(total) > 1e-9)}
        residual = abs(duals @ program.rows)[self.problem.inputs]
        cancelled = np.flatnonzero(residual <= 1e-9 * (duals @ abs(program.rows)).max())
        for exact in False, True:
            if exact:
                multipliers = self._cancelling(region, multipliers, cancelled)
            written = {str(unit): str(value) for unit, value in multipliers.items()}
            with suppress(Rejected):
                started = clock.now()
                excess, pinned = farkas.excess(self.problem, region, multipliers)
                self.check_seconds = clock.now() - started
                if excess < 0:
                    return {"rule": "empty", "multipliers": written}
                if excess == 0 and (flat := {str(unit): phases[unit] for unit in sorted(pinned & phases.keys())}):
                    return {"rule": "flat", "cases": 1, "multipliers": written, "phases": flat}
        return None

    def _cancelling(self, region: Regions, multipliers: dict[int, Fraction], inputs: Index) -> dict[int, Fraction]:
        units = sorted(multipliers, key=lambda unit: abs(multipliers[unit]))
        gradients = [self.network.exact_gradient(unit, region.slope_lower[0].nonzero) for unit in units]
        entries = [rational(gradient[i]) for i in inputs for gradient in gradients]
        echelon, rank = fmpq_mat(len(inputs), len(units), entries).rref()
        result = dict(multipliers)
        for row in echelon.tolist()[:rank]:
            terms = [(unit, Fraction(int(c.p), int(c.q))) for unit, c in zip(units, row, strict=True) if c]
            result[terms[0][0]] = -sum((c * multipliers[unit] for unit, c in terms[1:]), Fraction(0))
        return result


def _widest_margin(program: _Program, strict: Mask) -> tuple[float, Array, Array] | None:
    """The most by which the `strict` rows can all exceed 0, where that is, and the rows' multipliers."""
    rows = program.rows
    lengths = np.linalg.norm(rows[:, :-1], axis=1)
    lengths[lengths == 0] = 1
    cost = np.r_[np.zeros(len(program.low)), -1.0]
    matrix = np.c_[rows[:, :-1] / lengths[:, None], -1.0 * strict]
    solution = solve_lp(cost, matrix, -rows[:, -1] / lengths, np.r_[program.low, -np.inf], np.r_[program.high, 1], 1.0)
    return (
        None if solution is None else (solution.x[-1], solution.x[:-1], np.maximum(solution.multipliers, 0) / lengths)
    )
