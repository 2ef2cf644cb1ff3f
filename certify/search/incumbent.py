"""The proofs and the witness found so far, and what is still worth looking for."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from certify.bounds.solver import Solver
from certify.model.scaling import capped, rescaled
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.settings import Settings
from certify.witness.search import WitnessSearch

CHECK_MARGIN = 1.15  # estimates of the check's time are stretched by this factor
POLISH_SECONDS = 0.3


class Candidate(NamedTuple):
    """An upper bound that the kernel has yet to accept. `method` names its source for the user.

    `nodes` is a function, so that a large tree is written out only if it wins.
    """

    upper: Fraction
    method: str
    check_seconds: float
    arithmetic: dict[str, Any]
    nodes: Callable[[], list[dict[str, Any]]]
    draft: list[dict[str, Any]] | None = None
    solver: Solver | None = None  # that found it on the whole domain
    branched: bool = False  # whether it comes from branch and bound


class Incumbent:
    """The best upper bounds so far, and in `witnesses` the best lower bound."""

    def __init__(self, witnesses: WitnessSearch, settings: Settings) -> None:
        self.witnesses, self.settings = witnesses, settings
        self.candidates: list[Candidate] = []  # tightest first
        self.slowdown = 1.0  # wall time over processor time: a busy machine stretches every estimate
        self.preview: Callable[[], None] = lambda: None  # between steps, it may show the user how things stand
        self._polished = clock.now() + POLISH_SECONDS * settings.polish

    @property
    def gap(self) -> Fraction:
        return self.settings.gap / 10 if clock.now() < self._polished else self.settings.gap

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
        """An upper bound that would end the search if the best probe holds up, in the rescaled problem's units."""
        if self.settings.at_most is not None:
            return rescaled(self.witnesses.problem, self.settings.at_most)
        return self.witnesses.estimate * capped(1 + self.gap) * (1 - 2e-6)

    def decided(self) -> bool:
        """Whether the threshold is proved or refuted, or else the gap closed. Floats only say when to look."""
        at_most, witnesses = self.settings.at_most, self.witnesses
        if at_most is not None:
            return self.upper <= at_most or (witnesses.estimate > self.target() and witnesses.settle() > at_most)
        wanted = self.upper / (1 + self.gap)
        return witnesses.estimate >= rescaled(witnesses.problem, wanted) * (1 - 1e-9) and witnesses.settle() >= wanted

    def reserve(self, check_seconds: float) -> float:
        """The time from the end of the search to the end of the command."""
        problem = self.witnesses.problem
        paperwork = 0.05 + 4e-7 * problem.size + 3e-5 * problem.inputs.stop  # to read the certificate, and to write it
        return CHECK_MARGIN * (check_seconds + self.witnesses.settle_seconds) + paperwork

    def budget(self, check_seconds: float = 0.0) -> Budget:
        """A budget that leaves time to check the best proof so far, or a new one that takes `check_seconds`."""
        settings = self.settings
        reserve = self.reserve(max([check_seconds, *(c.check_seconds for c in self.candidates[:1])]))
        return Budget(settings.deadline - reserve, self.target(), settings.interrupt, settings.report)
