"""The lines of a value leaf, tuned in floating point as in α,β-CROWN, for a batch of regions with one row each.

A unit with the coefficient y gets the line μ = slope · y + shift. The slope (α) of an undecided unit chooses among its
bounding lines. The shift (β) of a decided ReLU is the multiplier of z >= 0 or z <= 0. The bound's gradient comes from
running the linearised network forward, from the input at which the bound is attained.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.values.cells import TINY, Cells
from certify.model.balls import FloatBall
from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from certify.runtime.highs import solve_lp
from checker.elaborate.floats import image
from checker.elaborate.packing import LARGEST, pack
from checker.kernel import Array, Index
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions

SLOPE_PLACES, SHIFT_DIGITS = 12, 24  # binary, as a leaf is written
PENALTY = 1e3  # limits the shifts of a linear program, whose case may be empty
MAX_FORMS = 1 << 22  # units times inputs, for such a program
RATES = np.array([0.25, 0.1])[:, None, None]  # of a slope's range, and of a coefficient's size, per step


class Hulls(NamedTuple):
    """A row per region and a column per tuned unit. The corners (z, a) run along a first axis, a ReLU's kink first."""

    z: Array
    a: Array
    margin: Array
    flattest: Array
    steepest: Array
    cells: Cells

    def take(self, rows: Index) -> Hulls:
        return Hulls._make([*(part[..., rows, :] for part in self[:5]), self.cells.take(rows)])

    @property
    def chords(self) -> Array:
        rises = (self.a[-1] - self.a[1]) / np.maximum(self.z[-1] - self.z[1], TINY)
        return rises.clip(self.flattest, self.steepest)

    @property
    def heights(self) -> Array:
        """How far apart the two bounding lines with the chord's slope are."""
        return np.ptp(self.a - self.chords * self.z, axis=0) + 2 * self.margin

    def decided(self, columns: Index, on: Array) -> Hulls:
        """With one ReLU of each region on or off, and all other ranges as they were."""
        result, at = self.take(np.arange(len(columns))), (np.arange(len(columns)), columns)
        ends = result.z[:, *at]
        result.z[:, *at] = np.where(on, ends.clip(0), ends.clip(None, 0))
        result.a[:, *at], result.flattest[at], result.steepest[at] = ends.clip(0) * on, on, on
        return result


class Tuned(NamedTuple):
    """Per region: the bound, the input that attains it, and per tuned unit the coefficient, slope and shift."""

    bound: Array
    point: Array
    y: Array
    slopes: Array
    shifts: Array

    def take(self, rows: Any) -> Tuned:
        return Tuned(*(part[rows] for part in self))

    @staticmethod
    def join(rows: list[Tuned]) -> Tuned:
        return Tuned(*map(np.array, zip(*rows, strict=True)))

    def or_better(self, other: Tuned) -> Tuned:
        better = other.bound < self.bound
        return Tuned(*(np.where(better, new.T, old.T).T for old, new in zip(self, other, strict=True)))


class Relaxation:
    """The tuned `units` are those that are not linear at the root. All others keep their slope in every case."""

    def __init__(self, problem: Problem, network: FloatNetwork, root: Regions) -> None:
        self.problem, self.network, self.layers, self.ball = problem, network, network.layers, FloatBall.of(problem)
        curved = root.unstable[0].copy()
        for layer in self.layers:
            for units in layer.smooth.values():
                curved[layer.units.start + units] = True
        self.units, self.straight = np.flatnonzero(curved), image(root.slope_lower[0], problem.bits)
        self.relu = problem.relu[self.units]
        ends = np.searchsorted(self.units, [*(layer.units.start for layer in self.layers), problem.size])
        self.columns = [slice(*pair) for pair in pairwise(ends)]
        self.places = [self.units[at] - layer.units.start for at, layer in zip(self.columns, self.layers, strict=True)]

    def hulls(self, regions: Regions) -> Hulls:
        bits, pieces = self.problem.bits, self.problem.defaults.pieces
        low, high, flattest, steepest = (image(part[:, self.units], bits) for part in regions)
        z = np.array([np.clip(0, low, high), low, *[high] * (1 if self.relu.all() else pieces - 1)])
        a, margin = z.clip(0), np.zeros(low.shape)
        for layer in self.layers:
            for activation, units in layer.smooth.items():
                at, order = np.searchsorted(self.units, layer.units.start + units), [1, 0, *range(2, pieces + 1)]
                lower, upper = (end[:, self.units[at]] for end in regions[:2])
                hull = self.problem.relax(activation, lower, upper).hull
                z[..., at], a[..., at] = (image(part, bits)[order].reshape(-1, len(low), len(at)) for part in hull[:2])
                margin[:, at] = image(hull.margin, bits).reshape(len(low), -1)
        return Hulls(z, a, margin, flattest, steepest, Cells.of(self.problem, regions, self.ball))

    def plain(self, hulls: Hulls, rows: Array) -> Tuned:
        """With the kernel's own lines."""
        slopes = np.where(self.relu, hulls.z[-1] + hulls.z[1] > 0, hulls.chords)
        return self.tuned(hulls, rows, slopes, 0 * slopes, 0, -math.inf, Budget())

    def tuned(
        self, hulls: Hulls, rows: Array, slopes: Array, shifts: Array, steps: int, level: float, budget: Budget
    ) -> Tuned:
        """The best lines within so many steps of Adam. It stops once all bounds are below the level."""
        chords, room = _rounded(hulls.chords), hulls.steepest - hulls.flattest
        signs = (self.relu & (room == 0)) * (2 * hulls.flattest - 1)  # that a shift may have
        first, second, best = 0.0, 0.0, None
        for step in range(steps + 1):
            slopes, shifts = slopes.clip(hulls.flattest, hulls.steepest), signs * (signs * shifts).clip(0)
            found, used, corners = self._backward(hulls, rows, chords, _rounded(slopes), shifts)
            best = found if best is None else best.or_better(found)
            if step == steps or best.bound.max() < level or budget.expired():
                break
            away = self._forward(found.point, used, *corners)
            gradient = np.array([found.y * away * ~(self.relu & (found.y > 0)), away])
            first, second = 0.7 * first + 0.3 * gradient, 0.9 * second + 0.1 * gradient**2
            move = first / (1 - 0.7 ** (step + 1)) / (np.sqrt(second / (1 - 0.9 ** (step + 1))) + TINY)
            move *= RATES * min(0.1, 2 / steps) ** (step / steps)  # a longer run ends with finer steps
            slopes, shifts = slopes - room * move[0], shifts - self._sizes(found.y) * move[1]
        assert best is not None
        return best

    def solved(self, hulls: Hulls, rows: Array, lines: Tuned) -> tuple[Array, Array]:
        """Where all ReLUs are decided, a linear program gives the best shifts on the box, and the best point."""
        shifts, points, slopes, count = lines.shifts.copy(), lines.point.copy(), self.straight.copy(), rows.shape[1]
        decided = (self.relu & (hulls.flattest == hulls.steepest)).all(1)
        decided &= len(self.units) > 0 and self.problem.size * self.problem.inputs.stop <= MAX_FORMS
        for k in np.flatnonzero(decided):
            slopes[self.units], signs = hulls.flattest[k], 2 * hulls.flattest[k] - 1
            forms = self.network.affine_forms(slopes)
            goal, phases = rows[k] @ forms[-count:, :-1], forms[self.units] * signs[:, None]
            cost = np.r_[-goal, PENALTY * abs(rows[k]).max()]  # the last variable lets each phase be violated
            ends = np.r_[hulls.cells.lower[k], 0], np.r_[hulls.cells.upper[k], np.inf]
            if solution := solve_lp(cost, np.c_[phases[:, :-1], np.ones(len(phases))], -phases[:, -1], *ends, 1.0):
                shifts[k], points[k] = signs * solution.multipliers.clip(0), solution.x[:-1]
        return shifts, points

    def _sizes(self, y: Array) -> Array:
        sizes = abs(y)
        for at in self.columns:
            sizes[:, at] += sizes[:, at].sum(1, keepdims=True) / max(1, at.stop - at.start)
        return sizes

    def _backward(
        self, hulls: Hulls, rows: Array, chords: Array, slopes: Array, shifts: Array
    ) -> tuple[Tuned, Array, list[Array]]:
        """Also the slopes that were used, since above a ReLU the chord is best, and each unit's worst corner."""
        form, total, y, used = rows, np.zeros(len(rows)), np.empty(slopes.shape), np.empty(slopes.shape)
        for layer, at, places in zip(self.layers[::-1], self.columns[::-1], self.places[::-1], strict=True):
            line = form * self.straight[layer.units]
            if len(places):
                y[:, at] = own = form[:, places]
                used[:, at] = np.where(self.relu[at] & (own > 0), chords[:, at], slopes[:, at])
                line[:, places] = own * used[:, at] + shifts[:, at]
            total += line @ layer.bias
            form = layer.transposed(line)
        gaps, point = y * hulls.a - (y * used + shifts) * hulls.z, hulls.cells.maximisers(form)
        worst, z, a = gaps[0], hulls.z[0], hulls.a[0]
        for k in range(1, len(gaps)):
            worse = gaps[k] > worst
            worst, z, a = np.maximum(worst, gaps[k]), np.where(worse, hulls.z[k], z), np.where(worse, hulls.a[k], a)
        total += (worst + abs(y) * hulls.margin).sum(1) + np.einsum("ij,ij->i", form, point)
        return Tuned(total, point, y, slopes, shifts), used, [z, a + np.sign(y) * hulls.margin]

    def _forward(self, outputs: Array, used: Array, corner_z: Array, corner_a: Array) -> Array:
        """The bound's derivative in each line: how far the linearised pre-activation is from its corner."""
        away = np.empty(used.shape)
        for layer, at, places in zip(self.layers, self.columns, self.places, strict=True):
            if at.start == len(self.units):
                break
            z = layer.linear(outputs) + layer.bias
            away[:, at], outputs = z[:, places] - corner_z[:, at], z * self.straight[layer.units]
            outputs[:, places] = corner_a[:, at] + used[:, at] * away[:, at]
        return away

    def written(self, hulls: Hulls, found: Tuned) -> Tuned:
        """With the slopes as the kernel is to use them."""
        return found._replace(slopes=np.where(self.relu & (found.y > 0), _rounded(hulls.chords), found.slopes))

    def leaf(self, lines: Tuned) -> dict[str, Any]:
        """From lines that are `written`, with a row per row of the goal."""
        slopes, shifts = lines.slopes, lines.shifts
        leaf = {"rule": "value", "slopes": self._hint(self.straight, slopes, SLOPE_PLACES)}
        if shifts.any():
            places = int(np.clip(SHIFT_DIGITS - math.frexp(abs(shifts).max())[1], 0, self.problem.bits))
            leaf["shifts"] = self._hint(0 * self.straight, shifts, places)
        return leaf

    def _hint(self, others: Array, tuned: Array, places: int) -> list[Any]:
        numbers = np.tile(others, (len(tuned), 1))
        numbers[:, self.units] = tuned
        return [places, pack(np.rint(np.ldexp(numbers, places)).clip(-LARGEST, LARGEST))]


def _rounded(slopes: Array) -> Array:
    return np.rint(slopes * 2.0**SLOPE_PLACES) / 2.0**SLOPE_PLACES
