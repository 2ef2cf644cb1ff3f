"""The semidefinite leaf whose order is the number of unstable units, whatever the width of the network.

A unit passes its tangent w on as middle · w + radius · δ, with |δ| <= |w|. A stable unit has the radius 0, so backward
passes write each unstable unit's w and the goal's values o as M (t, δ). The certificate gives a positive scale to each
direction, unstable unit and row of the goal. If M, with its rows multiplied and its columns divided by their scales,
has a spectral norm of at most 1, the terms in w outweigh those in δ, and that leaves

    Σ (scale_k o_k)² <= Σ (scale_i t_i)².

proofs/unstable.md derives it with the rounding errors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.psd import Advisor, Hints, Seal, require_psd
from checker.kernel.model.norms import Norm
from checker.kernel.model.patches import Patch, tiles
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Goal, Leaf
from checker.kernel.rules.ellipsoid import MAX_ORDER, links

MAX_ENTRIES = 1 << 28  # of M
SCALE_BITS = 62


class Sectors(NamedTuple):
    """The slopes before one link: within `radius` of `middle`, which has only the binary `places` that it needs."""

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


class Tangents:
    """M, with `bits` binary places. Its rows are the unstable units' w, and then the goal's values.

    Its columns are the free directions, the fixed ones as one if there are any, and the unstable units' radius · δ.
    """

    def __init__(self, problem: Problem, case: Case, bits: int) -> None:
        chain, self.bits, self.slope_bits = links(problem, case, bits), bits, problem.bits
        self.weights = [link.weight for link in chain]
        self.sectors = [Sectors.of(link.slope_lower, link.slope_upper, problem.bits) for link in chain]
        self.rows = [*(sector.unstable for sector in self.sectors[1:]), np.arange(len(case.goal.rows))]  # per link
        self.radii = Integers.join([sector.radius[sector.unstable] for sector in self.sectors])
        self.fixed = case.goal.fixed
        self.free = np.delete(np.arange(problem.dimension), list(self.fixed))
        self.directions = len(self.free) + bool(self.fixed)

    def errors(self) -> Integers:
        """Per row, how far the true value can lie from what the rounded M gives."""
        # Its rows bound the tangents, and how far the rounding of the weights has moved them.
        before = Integers.of([[1 << self.bits], [0]]) + Integers.zeros(self.weights[0].shape[1])
        errors, lost = [], Integers.zeros(1)
        for weight, (middle, places, radius, _), rows in zip(self.weights, self.sectors, self.rows, strict=True):
            after = (before * ((abs(middle) << self.slope_bits - places) + radius)).ceil(self.slope_bits)
            noise = after[:1].sum(1).ceil(self.bits)  # each weight is off by less than 1
            # A backward pass rounds each coefficient twice, by less than 1: after the slope, and before it.
            lost = lost + noise + (before[:1] * middle.nonzero).sum(1).ceil(self.bits)
            before = (weight.absolute.forward(after).ceil(self.bits) + noise).measure()
            errors.append(before[1, rows] + lost)
        return Integers.join(errors)

    def scaled(self, by_row: Integers, by_column: Integers, shift: int) -> Integers:
        """diag(by_row) M diag(by_column) / 2^shift, rounded down, with its rows in some order."""
        widest, bands, first = max(len(by_column), *(weight.shape[1] for weight in self.weights)), [], 0
        for depth, rows in enumerate(self.rows):
            for group in tiles(self.weights[depth], rows, widest):
                band = self.passed_back(depth, rows[group])
                used = np.flatnonzero(band.nonzero.any(0))
                band = ((band[:, used] * by_column[used] * by_row[first + group, None]) >> shift).measure()
                bands.append(Integers.zeros(len(group), len(by_column)).replaced(np.s_[:, used], band))
            first += len(rows)
        return Integers.join(bands)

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
        if self.fixed:
            signs = Integers.of([[sign] for sign in self.fixed.values()])
            columns.append(patch.at(np.array(list(self.fixed)), dimension) @ signs)
        return Integers.join([patch.at(self.free, dimension), *reversed(columns)], 1)


@dataclass(frozen=True, eq=False)
class Unstable(Leaf):
    """The rule `unstable`."""

    fields, optional = ("bound", "bits", "factor_bits", "directions", "units", "rows"), ("sealed",)
    level: Fraction
    bits: int
    seal: Seal
    directions: list[int]
    units: list[int]
    rows: list[int]

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Unstable:
        fields.integer(node["factor_bits"], "factor_bits", 16, SCALE_BITS)
        scales = (fields.integers(node[key], f"the {key}' scales", None, 1, 1 << SCALE_BITS) for key in cls.fields[3:])
        return cls(
            fields.number(node["bound"], "a leaf's bound"),
            problem.precision(node["bits"], "a leaf's bits", 16),
            Seal.decode(node),
            *scales,
        )

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        tangents, hints = Tangents(problem, case, self.bits), Hints(self.seal, advisor)
        fields.sequence(self.directions, "the list of the directions' scales", tangents.directions)
        fields.sequence(self.units, "the list of the unstable units' scales", len(tangents.radii))
        fields.sequence(self.rows, "the list of the rows' scales", len(case.goal.rows))
        by_row, scales = Integers.of(self.units + self.rows), Integers.of(self.directions + self.units)
        order, area = len(by_row), len(by_row) * len(scales)
        fields.require(order <= MAX_ORDER and area <= MAX_ENTRIES, "the leaf has too many unstable units")
        squared = self.squared_bound(problem, case.goal, tangents.errors())
        fields.require(self.level >= 0 and squared <= self.level**2, "the scales do not give the leaf's bound")

        # radius / scale, rounded up: that is as if the column's scale were smaller than stated, which is safe.
        places = scales.bound.bit_length() + hints.bits
        radii = Integers.join([Integers.zeros(tangents.directions) + problem.one, tangents.radii])
        by_column = -(-(radii << places) // (scales << problem.bits))
        matrix = tangents.scaled(by_row, by_column.measure(), self.bits + places - hints.bits)
        # 1, less the share that pays for the errors, and less the norm of the last rounding, by under 1 in each entry.
        norm = (1 << hints.bits) - (1 << hints.bits - self.spare_bits) - math.isqrt(area) - 1
        fields.require(matrix.bound <= norm, "the scaled matrix has an entry above 1")
        excess = Integers.of(np.eye(order, dtype=bool)) * norm**2 - matrix @ matrix.T
        require_psd([[excess]], hints, "1 less the Gram matrix of the scaled rows")
        hints.finish()
        return self.level

    @property
    def spare_bits(self) -> int:
        """The scaled matrix must have a norm of at most 1 - 2^-spare_bits."""
        return self.seal.bits // 2

    def squared_bound(self, problem: Problem, goal: Goal, errors: Integers) -> Fraction:
        """Of the goal, if the scaled matrix has that norm."""
        squares = [scale * scale for scale in self.directions]
        entering = sum(squares) if problem.question.norm is Norm.INF or goal.fixed else max(squares, default=0)
        lost = sum((scale * error) ** 2 for scale, error in zip(self.units + self.rows, errors.tolist(), strict=True))
        leaving = entering + Fraction(lost << self.spare_bits, 4**self.bits)
        inverses = [Fraction(1, scale * scale) for scale in self.rows]
        return leaving * (sum(inverses) if problem.question.output_norm is Norm.ONE else max(inverses))
