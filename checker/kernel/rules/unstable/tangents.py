"""The tangents of the unstable units and of the goal, as rounded linear forms with a bound on their errors.

A unit passes its tangent w on as middle · w + radius · δ, with |δ| <= |w|. A stable unit has the radius 0, so backward
passes write each unstable unit's w and the goal's values as M (t, δ).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.model.patches import Patch, tiles
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.ellipsoid import links


class Injection(NamedTuple):
    """Linear forms in the directions that change the network. The last direction is the constant 1.

    `before` is added to the w from which a unit takes its δ, and its last row to the goal. It has M's binary places,
    and each entry may be off by less than 1. `after` is added to the unit's outgoing tangent, and has its own `places`.
    Together they enlarge that tangent by at most `sizes`, which has M's places again.
    """

    before: Integers
    after: Integers
    places: int
    sizes: Integers


class Sectors(NamedTuple):
    """Some units' slopes: within `radius` of `middle`, which has only the binary `places` that it needs."""

    middle: Integers
    places: int
    radius: Integers
    unstable: Index

    @staticmethod
    def of(lower: Integers, upper: Integers, bits: int) -> Sectors:
        middle = (lower + upper) >> 1
        places = next(k for k in (0, 1, bits) if not middle.inexact(bits - k).any())
        radius = upper - middle  # the middle is rounded down, so this side is the longer
        return Sectors((middle >> bits - places).measure(), places, radius, np.flatnonzero(radius.nonzero))


class TangentMatrix:
    """M, with `bits` binary places. Its rows are the unstable units' w, and then the goal's values.

    Its columns are the free directions, the constant 1 if any are fixed or there is an injection, and
    the unstable units' radius · δ.
    """

    def __init__(self, problem: Problem, case: Case, bits: int, injection: Injection | None = None) -> None:
        chain, self.bits, self.slope_bits = links(problem, case, bits), bits, problem.bits
        self.weights = [link.weight for link in chain]
        self.sectors = [Sectors.of(link.slope_lower, link.slope_upper, problem.bits) for link in chain]
        self.rows = [*(sector.unstable for sector in self.sectors[1:]), np.arange(len(case.goal.rows))]  # per link
        self.radii = Integers.join([sector.radius[sector.unstable] for sector in self.sectors])
        self.fixed, self.injection = case.goal.fixed, injection
        self.free = np.delete(np.arange(problem.dimension), list(self.fixed))
        self.directions = len(self.free) + bool(self.fixed or injection)

    def errors(self) -> Integers:
        """Per row, how far the true value can lie from what the rounded M gives."""
        # Its rows bound the tangents, and how far the rounding of the weights has moved them.
        before = Integers.of([[1 << self.bits], [0]]) + Integers.zeros(self.weights[0].shape[1])
        # An injection's two parts are each rounded by less than 1 per direction.
        errors, lost, first = [], Integers.of(2 * self.directions if self.injection else 0), 0
        for weight, (middle, places, radius, units), rows in zip(self.weights, self.sectors, self.rows, strict=True):
            after = (before * ((abs(middle) << self.slope_bits - places) + radius)).ceil(self.slope_bits)
            if self.injection:
                after = after.replaced((0, units), after[0, units] + self.injection.sizes[first : first + len(units)])
                first += len(units)
            noise = after[:1].sum(1).ceil(self.bits)  # each weight is off by less than 1
            # A backward pass rounds each coefficient twice, by less than 1: after the slope, and before it.
            lost = lost + noise + (before[:1] * middle.nonzero).sum(1).ceil(self.bits)
            before = (weight.absolute.forward(after).ceil(self.bits) + noise).measure()
            errors.append(before[1, rows] + lost)
        return Integers.join(errors)

    def scaled(self, by_row: Integers, by_column: Integers, shift: int) -> Integers:
        """diag(by_row) M diag(by_column) / 2^shift, rounded down."""
        widest, first = max(len(by_column), *(weight.shape[1] for weight in self.weights)), 0
        bands, places = [], []
        for depth, rows in enumerate(self.rows):
            for group in tiles(self.weights[depth], rows, widest):
                band = self.injected(self.passed_back(depth, rows[group]), first + group)
                used = np.flatnonzero(band.nonzero.any(0))
                band = ((band[:, used] * by_column[used] * by_row[first + group, None]) >> shift).measure()
                bands.append(Integers.zeros(len(group), len(by_column)).replaced(np.s_[:, used], band))
                places.append(first + group)
            first += len(rows)
        return Integers.join(bands)[np.argsort(np.concatenate(places))]

    def injected(self, band: Integers, rows: Index) -> Integers:
        """What is added to an outgoing tangent reaches the later ones as its radius · δ does."""
        if not self.injection:
            return band
        before, after, places, _ = self.injection
        direct, later = band[:, : self.directions], band[:, self.directions :]
        return Integers.join([direct + before[rows] + ((later @ after[: later.shape[1]]) >> places), later], 1)

    def passed_back(self, depth: int, rows: Index) -> Integers:
        """The rows of M for these rows of a link, without the columns of later units, which are 0."""
        patch, columns = Patch.of_rows(self.weights[depth], rows), []
        for k in range(depth, 0, -1):
            middle, places, _, unstable = self.sectors[k]
            columns.append(patch.at(unstable, len(middle)))
            units, values = patch.only(middle.nonzero)
            units, values = Patch(units, (values * middle[units]) >> places).backward(self.weights[k - 1])
            patch = Patch(units, (values >> self.bits).measure())
        dimension = self.weights[0].shape[1]
        if self.directions > len(self.free):
            signs = Integers.of(list(self.fixed.values())).reshape(-1, 1)
            columns.append(patch.at(np.array(list(self.fixed), np.intp), dimension) @ signs)
        return Integers.join([patch.at(self.free, dimension), *reversed(columns)], 1)
