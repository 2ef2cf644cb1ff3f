"""What the value proofs of all points share: the arithmetic, and LipSDP's matrix for the whole domain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.values.multipliers import for_slopes
from certify.model.scaling import problem_for, with_arithmetic
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.start import Start
from checker.elaborate.advisor import advise
from checker.errors import Rejected, Undefined
from checker.kernel import Domain, Integers, Network, Norm, Question, Values
from checker.kernel.rules.case import Case, Goal

# A leaf's rounding terms add up over all units, to about a millionth of the value. A large network gets fewer bits,
# with which they reach a ten-thousandth, and CROWN takes half the time.
BITS, FEWER_BITS, LARGE = 36, 30, 1 << 18


class Shared(NamedTuple):
    """`seconds` is the time that the check took."""

    json: dict[str, Any]
    values: Values
    seconds: float


def find(network: Network, question: Question, budget: Budget, matrix: bool = True) -> Shared:
    """The budget includes the check. Without `matrix`, or if none is found, the proofs share only the arithmetic."""
    plain = Question(network.digest, Domain(question.domain.box), question.norm, reading=question.reading)
    bits = BITS if sum(layer.weight.size for layer in network.layers) < LARGE else FEWER_BITS
    problem = problem_for(network, replace(plain, output_norm=Norm.TWO), bits, "interval")
    with suppress(Undefined):  # a function may have no constant on the whole domain, and still have one near a point
        for shared in _with_matrix(Start.of(problem), budget) if matrix else ():
            with suppress(Rejected):
                return _checked(network, plain, shared)
    return _checked(network, plain, {"arithmetic": problem.arithmetic, "layers": None})


def _with_matrix(start: Start, budget: Budget) -> list[dict[str, Any]]:
    """The best one, and another in case that is rejected."""
    if start.problem.bounded.any() and start.setup_seconds(start.problem.bits) < budget.left() / 50:
        start = Start.of(with_arithmetic(start.problem, ranges="linear"))
    margins = Case(Goal(_centred(start.problem.network.outputs)), start.case.region)
    found = for_slopes(start.problem, margins, budget)[:2]
    budget.report("checking the shared matrix")
    return [{"arithmetic": start.problem.arithmetic, "layers": layers} for layers in found]


def _checked(network: Network, question: Question, shared: dict[str, Any]) -> Shared:
    started = clock.now()
    return Shared(shared, Values(network, question, shared, advise), clock.now() - started)


def _centred(outputs: int) -> Integers:
    """A margin does not change if all outputs move together."""
    return Integers.of(outputs * np.eye(outputs, dtype=np.int64) - (outputs > 1))
