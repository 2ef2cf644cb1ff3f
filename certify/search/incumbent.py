"""The proofs and the witness found so far, and what is still worth looking for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from certify.runtime.budget import Budget
from certify.search.settings import Settings
from certify.witness.search import WitnessSearch
from checker.kernel.problem import Problem

CHECK_MARGIN = 1.15  # estimates of the check's time are stretched by this factor


class Candidate(NamedTuple):
    """An upper bound that the kernel has yet to accept. A large tree is written out only if it wins."""

    upper: Fraction
    method: str
    check_seconds: float
    arithmetic: dict[str, Any]
    nodes: Callable[[], list[dict[str, Any]]]
    draft: list[dict[str, Any]] | None = None


class Incumbent:
    def __init__(self, witnesses: WitnessSearch, settings: Settings) -> None:
        self.witnesses, self.settings = witnesses, settings
        self.candidates: list[Candidate] = []  # tightest first
        self.slowdown = 1.0  # wall time over processor time: a busy machine stretches every estimate

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def upper(self) -> Fraction:
        return self.best.upper

    def offer(self, candidate: Candidate) -> None:
        """Keep each method's two best, and the quickest to check: a rejection then costs little."""
        ranked = sorted([*self.candidates, candidate], key=lambda c: (c.upper, c.check_seconds))
        quickest = min(ranked, key=lambda c: c.check_seconds)
        self.candidates = [
            c for k, c in enumerate(ranked) if c is quickest or sum(b.method == c.method for b in ranked[:k]) < 2
        ]

    def target(self) -> float:
        """An upper bound that would end the search, if the best probe holds up."""
        if self.settings.at_most is not None:
            return float(self.settings.at_most)
        return self.witnesses.estimate * float(self.witnesses.problem.unit * (1 + self.settings.gap)) * (1 - 2e-6)

    def decided(self) -> bool:
        at_most, unit = self.settings.at_most, self.witnesses.problem.unit
        if at_most is not None:
            return self.upper <= at_most or (
                self.witnesses.estimate * unit > at_most and self.witnesses.settle() > at_most
            )
        wanted = self.upper / (1 + self.settings.gap)
        return self.witnesses.estimate * unit >= wanted * (1 - 1e-9) and self.witnesses.settle() >= wanted

    def reserve(self, check_seconds: float) -> float:
        """The time from the end of the search to the end of the command."""
        return CHECK_MARGIN * check_seconds + 2 * self.witnesses.settle_seconds + 0.05

    def budget(self, problem: Problem, check_seconds: float = 0.0) -> Budget:
        """It ends in time to check the best proof so far, or a new one that takes `check_seconds`."""
        settings = self.settings
        reserve = self.reserve(max([check_seconds, *(c.check_seconds for c in self.candidates[:1])]))
        budget = Budget(settings.deadline - reserve, 0.0, settings.interrupt, settings.report)
        return replace(budget, enough=self.target() / float(problem.unit))
