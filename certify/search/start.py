"""A problem with its root case, and what it cost to set them up: the check pays that again."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.branch_and_bound.alpha_crown import alpha_crown
from certify.bounds.solver import Subproof
from certify.model.network import FloatNetwork
from certify.model.scaling import FAST_BITS, FINE_BITS, with_arithmetic
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.costs import crown_seconds
from certify.search.incumbent import Candidate
from checker.errors import InputError, Undefined
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.crown import root

RESCUE_SECONDS = 30  # that CROWN may take where the other choice is a refusal


class Start(NamedTuple):
    problem: Problem
    case: Case
    seconds: float
    hints: tuple[dict[str, Any], ...] = ()  # the nodes that lead from the root to `case`

    @staticmethod
    def of(problem: Problem) -> Start:
        """With CROWN's ranges or more bits than the problem has, if only these keep a unit away from a pole."""
        for attempt in _attempts(problem):
            started = clock.now()
            try:
                return Start(attempt, root(attempt), clock.now() - started)
            except Undefined as error:
                obstacle = error
        advice = "a smaller box" if problem.bounded.all() else "a bounded box"
        raise InputError(f"no Lipschitz constant can be shown on this domain: {obstacle}; give {advice} with --box")

    def candidate(self, proof: Subproof, method: str) -> Candidate:
        nodes, draft = [*self.hints, *proof.nodes], proof.draft and [*self.hints, *proof.draft]
        upper, arithmetic = max(proof.bound, Fraction(0)) * self.problem.unit, self.problem.arithmetic
        return Candidate(upper, method, proof.check_seconds + self.seconds, arithmetic, lambda: nodes, draft)

    def with_alpha_crown(self, budget: Budget) -> Start:
        """The same start with ranges narrowed by α-CROWN. The check derives them again for each hint."""
        hints, case = alpha_crown(self.problem, self.case, budget)
        return Start(self.problem, case, self.seconds * (1 + len(hints)), (*self.hints, *hints))

    def sharpened(self, seconds: float) -> Start:
        """The same start with CROWN's ranges if they fit the time, and with more bits if these cost little."""
        problem = self.problem
        if problem.bits < FINE_BITS and self.setup_seconds(FINE_BITS) <= min(seconds, 0.02):
            return Start.of(with_arithmetic(problem, bits=FINE_BITS, ranges="linear"))
        if problem.bounded.any() and not problem.uses_crown and self.setup_seconds(problem.bits) <= seconds:
            return Start.of(with_arithmetic(problem, ranges="linear"))
        return self

    def setup_seconds(self, bits: int) -> float:
        """At most what a start with linear ranges would cost, given the units that are unstable in this one."""
        network, region = FloatNetwork.of(self.problem), self.case.region
        counts = network.counts(region.unstable[0] & self.problem.has_bounds)
        return crown_seconds(network.sizes, 2 * (counts.sum() - np.cumsum(counts)), bits > FAST_BITS)


def _attempts(problem: Problem) -> Iterator[Problem]:
    yield problem
    if not problem.bounded.any():
        return
    network = FloatNetwork.of(problem)
    counts = network.counts(problem.relu) + [sum(map(len, layer.smooth.values())) for layer in network.layers]
    tried = {(problem.bits, problem.ranges)}
    for bits in problem.bits, max(problem.bits, FINE_BITS), max(problem.bits, 150):
        quick = crown_seconds(network.sizes, 2 * (counts.sum() - np.cumsum(counts)), bits > FAST_BITS) <= RESCUE_SECONDS
        if (choice := (bits, "linear" if quick else problem.ranges)) not in tried:
            tried.add(choice)
            yield with_arithmetic(problem, bits=bits, ranges=choice[1])
