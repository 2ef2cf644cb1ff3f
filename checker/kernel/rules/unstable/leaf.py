"""The semidefinite leaf whose order is the number of unstable units, whatever the width of the network.

M takes (t, δ) to the unstable units' w and the goal's values o, where |δ| <= |w|. The certificate gives a positive
scale to each direction, unstable unit and row of the goal. If M, with its rows multiplied and its columns divided by
their scales, has a spectral norm of at most 1, the terms in w outweigh those in δ, and that leaves

    Σ (scale_k o_k)² <= Σ (scale_i t_i)².

proofs/unstable.md derives it with the rounding errors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Advisor, Hints, Seal, require_psd
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Leaf
from checker.kernel.rules.ellipsoid import MAX_ORDER
from checker.kernel.rules.unstable.cuts import Cuts, covector_chords
from checker.kernel.rules.unstable.tangents import TangentMatrix

MAX_ENTRIES = 1 << 28  # of M
SCALE_BITS = 62


@dataclass(frozen=True, eq=False)
class Unstable(Leaf):
    """The rule `unstable`."""

    fields, optional = ("bound", "bits", "factor_bits", "directions", "units", "rows"), ("cuts", "sealed")
    level: Fraction
    bits: int
    seal: Seal
    directions: list[int]
    units: list[int]
    rows: list[int]
    cuts: Cuts | None

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Unstable:
        fields.integer(node["factor_bits"], "factor_bits", 16, SCALE_BITS)
        level, bits = fields.number(node["bound"], "a leaf's bound"), problem.precision(node["bits"], "its bits", 16)
        directions, units, rows = (
            fields.integers(node[key], f"the scales of the {key}", None, 1, 1 << SCALE_BITS) for key in cls.fields[3:]
        )
        order = len(units) + len(rows)
        fitting = order <= MAX_ORDER and order * (len(directions) + len(units)) <= MAX_ENTRIES
        fields.require(fitting, "the leaf has too many unstable units")
        cuts = Cuts.decode(node["cuts"], bits) if "cuts" in node else None
        return cls(level, bits, Seal.decode(node), directions, units, rows, cuts)

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        free, hints = problem.dimension - len(case.goal.fixed), Hints(self.seal, advisor)
        fields.sequence(
            self.directions, "the list of the directions' scales", free + bool(case.goal.fixed or self.cuts)
        )
        fields.sequence(self.units, "the list of the unstable units' scales", int(case.region.unstable.sum()))
        fields.sequence(self.rows, "the list of the rows' scales", len(case.goal.rows))
        injection = self.cuts.injection(problem, covector_chords(problem, case), free, self.bits) if self.cuts else None
        tangents = TangentMatrix(problem, case, self.bits, injection)
        by_row, scales = Integers.of(self.units + self.rows), Integers.of(self.directions + self.units)
        order, area = len(by_row), len(by_row) * len(scales)
        squared = self.squared_bound(problem, tangents.errors())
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

    def squared_bound(self, problem: Problem, errors: Integers) -> Fraction:
        """Of the goal, if the scaled matrix has that norm."""
        squares = [scale * scale for scale in self.directions]
        entering = sum(squares) if problem.question.norm is Norm.INF else max(squares, default=0)
        lost = sum((scale * error) ** 2 for scale, error in zip(self.units + self.rows, errors.tolist(), strict=True))
        leaving = entering + Fraction(lost << self.spare_bits, 4**self.bits)
        inverses = [Fraction(1, scale * scale) for scale in self.rows]
        return leaving * (sum(inverses) if problem.question.output_norm is Norm.ONE else max(inverses))
