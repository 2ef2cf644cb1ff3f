"""From scales in floating point to a leaf, with the bound that the kernel will find for it."""

from __future__ import annotations

import math
from copy import copy
from fractions import Fraction
from typing import Any

import numpy as np

from certify.bounds.solver import root_above
from certify.bounds.unstable.ascent import Scales
from certify.bounds.unstable.cuts import CutLoop
from checker.errors import Rejected
from checker.kernel import Integers
from checker.kernel.problem import Problem
from checker.kernel.proof import decode
from checker.kernel.rules.case import Case
from checker.kernel.rules.unstable.cuts import Chords, Cuts
from checker.kernel.rules.unstable.leaf import SCALE_BITS
from checker.kernel.rules.unstable.tangents import TangentMatrix

FACTOR_BITS = 30  # the Gram matrix then fits machine words
LEAST_BITS, MOST_BITS = 28, 256


class LeafWriter:
    """Takes the fewest bits at which the rounding costs at most `price` of the bound."""

    def __init__(self, problem: Problem, case: Case, price: float) -> None:
        self.problem, self.case, self.price, self.bits = problem, case, price, LEAST_BITS
        self._cuts: tuple[dict[str, Any], Chords] | None = None
        self._errors: dict[int, Integers] = {}

    def with_cuts(self, loop: CutLoop) -> LeafWriter:
        """For the loop's multipliers, which this rounds."""
        other = copy(self)
        other._cuts, other._errors = (loop.written(self.bits), loop.chords), {}
        return other

    def leaf(self, scales: Scales) -> dict[str, Any] | None:
        """None if the numbers are beyond the leaf's range."""
        least, most = np.concatenate(scales).min(), np.concatenate(scales).max()
        if not 0 < most < least * 2.0 ** (SCALE_BITS - 22):
            return None
        whole = (np.rint(part * (2**21 / least)).astype(np.int64).tolist() for part in scales)
        leaf = {
            "rule": "unstable",
            "bound": "0",
            "factor_bits": FACTOR_BITS,
            **dict(zip(Scales._fields, whole, strict=True)),
        }
        while True:
            try:
                node, errors = decode(leaf | {"bits": self.bits}, self.problem), self._errors_now()
            except Rejected:
                return None
            squared = node.squared_bound(self.problem, errors)
            ideal = node.squared_bound(self.problem, Integers.zeros(len(errors)))
            excess = (squared / ideal - 1) / Fraction(self.price)
            if excess <= 2 or self.bits >= MOST_BITS:
                leaf |= {"bits": self.bits, "bound": str(root_above(squared, 2, 30))}
                return leaf | {"cuts": self._cuts[0]} if self._cuts else leaf
            self.bits = min(MOST_BITS, self.bits + math.ceil(excess).bit_length() // 2 + 1)

    def _errors_now(self) -> Integers:
        problem, bits, injection = self.problem, self.bits, None
        if bits not in self._errors:
            if self._cuts:
                free = problem.dimension - len(self.case.goal.fixed)
                injection = Cuts.decode(self._cuts[0], bits).injection(problem, self._cuts[1], free, bits)
            self._errors[bits] = TangentMatrix(problem, self.case, bits, injection).errors()
        return self._errors[bits]
