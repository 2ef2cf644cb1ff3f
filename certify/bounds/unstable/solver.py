"""The solver for the leaf `unstable`: rounds of the ascent, each written down as a proof."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from certify.bounds.passes import pass_seconds
from certify.bounds.solver import SolverError, Subproof, root_above
from certify.bounds.unstable.ascent import Ascent, Scales
from certify.bounds.unstable.loop import Loop
from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.elaborate.advisor import margin
from checker.errors import Rejected
from checker.kernel import Integers, Norm
from checker.kernel.problem import Problem
from checker.kernel.proof import decode
from checker.kernel.rules.case import Case
from checker.kernel.rules.unstable import MAX_ENTRIES, MAX_ORDER, SCALE_BITS, Tangents

FACTOR_BITS = 30  # the Gram matrix then fits machine words
LEAST_BITS, MOST_BITS = 28, 256
DOUBT = 2e-5  # of Lanczos's norm
MAX_ROUNDS, PATIENCE = 12, 2


@dataclass(frozen=True)
class UnstableUnits:
    """LipSDP's bound, or GeoLIP's for the inf norm, on the region's slopes, to within `tolerance` of its optimum."""

    tolerance: float = 1e-3
    name: str = "unstable units"

    def cost(self, problem: Problem, case: Case) -> Cost:
        network = FloatNetwork.of(problem)
        counts = network.counts(case.region.unstable[0])
        order = int(counts.sum()) + len(case.goal.rows)
        area = order * (order + problem.dimension)
        if order > MAX_ORDER or area > MAX_ENTRIES:
            return Cost(math.inf, math.inf, math.inf)
        passes = pass_seconds(network)
        check = 4 * float(counts @ passes + len(case.goal.rows) * passes[-1])  # the numbers have two limbs or three
        check += 2e-3 * len(passes) + area * (4e-8 + 1e-10 * order) + 3e-11 * order**3
        sweep = 1e-4 * len(passes) + 1e-7 * problem.size + 6e-10 * network.entries
        return Cost(60 * sweep, check, 60e-6 * area)

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        question, loop, check = problem.question, Loop(problem, case), self.cost(problem, case).check_seconds
        if not loop.directions or check == math.inf:
            raise SolverError("the semidefinite bound over the unstable units does not suit this claim")
        ascent = Ascent(loop, question.norm is Norm.INF or bool(case.goal.fixed), question.output_norm)
        writer, best, gap, sweeps, stalls = _Writer(problem, case, self.tolerance / 8), math.inf, math.inf, 20, 0
        needed = 1 - 2.0 ** -(FACTOR_BITS // 2) - margin(loop.count + 1, FACTOR_BITS) - DOUBT
        for _ in range(MAX_ROUNDS):
            budget.report("tuning the scales of the unstable units")
            before = ascent.value
            for k in range(sweeps):
                ascent.sweep()
                if k > 4 and budget.expired():
                    break
            scales = ascent.scales()
            norm = scales.norm(loop)
            leaf = writer.leaf(scales.shrunk(loop, max(norm, 1) / needed)) if norm < math.inf else None
            if leaf and (bound := Fraction(leaf["bound"])) < best:
                yield Subproof(best := bound, [leaf], check)
            stalls = 0 if norm - 1 < 0.7 * gap else stalls + 1
            close = best <= ascent.value * (1 + self.tolerance) or norm < 1 + DOUBT
            if close or best <= budget.enough or stalls > PATIENCE or budget.expired():
                return
            if stalls and ascent.value < before * (1 + self.tolerance):
                ascent.widen()
            gap, sweeps = min(gap, norm - 1), min(2 * sweeps, 400)


class _Writer:
    """Turns scales into a leaf, with the fewest bits at which the rounding takes at most `price` of its bound."""

    def __init__(self, problem: Problem, case: Case, price: float) -> None:
        self.problem, self.goal, self.price, self.bits = problem, case.goal, price, LEAST_BITS
        self._errors = cache(lambda bits: Tangents(problem, case, bits).errors())

    def leaf(self, scales: Scales) -> dict[str, Any] | None:
        """None if the numbers are beyond the leaf's range."""
        least, most = (extreme(np.concatenate(scales)) for extreme in (np.min, np.max))
        if not 0 < most < least * 2.0 ** (SCALE_BITS - 22):
            return None
        whole = (np.rint(part * (2**21 / least)).astype(np.int64).tolist() for part in scales)
        leaf = {"rule": "unstable", "bound": "0", "bits": self.bits, "factor_bits": FACTOR_BITS}
        leaf |= dict(zip(Scales._fields, whole, strict=True))
        while True:
            try:
                node, errors = decode(leaf | {"bits": self.bits}, self.problem), self._errors(self.bits)
            except Rejected:
                return None
            squared = node.squared_bound(self.problem, self.goal, errors)
            ideal = node.squared_bound(self.problem, self.goal, Integers.zeros(len(errors)))
            excess = (squared / ideal - 1) / Fraction(self.price)
            if excess <= 2 or self.bits >= MOST_BITS:
                return leaf | {"bits": self.bits, "bound": str(root_above(squared, 2, 30))}
            self.bits = min(MOST_BITS, self.bits + math.ceil(excess).bit_length() // 2 + 1)
