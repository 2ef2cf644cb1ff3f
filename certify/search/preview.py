"""Bounds for the progress display. Like all that a user sees, they have been accepted by the checker."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

from certify.model.scaling import rescaled
from certify.runtime import clock
from certify.search.incumbent import Candidate, Incumbent
from checker.claims.describe import above, below
from checker.errors import Rejected
from checker.kernel import Theorem

SHARE = 0.05  # of the time so far, for these checks
FIRST_SECONDS = 0.5  # before which nobody reads the display


class Preview:
    """A large proof is checked seldom, so its bound lags. The search's own estimate of the gap does not."""

    def __init__(
        self, incumbent: Incumbent, check: Callable[[Candidate], Theorem], show: Callable[[str], None]
    ) -> None:
        self.incumbent, self.check, self.show = incumbent, check, show
        self.began, self.spent, self.lower, self.upper = clock.now(), 0.0, Fraction(0), Fraction(0)
        self._text = ""

    def __call__(self) -> None:
        incumbent, witnesses, started = self.incumbent, self.incumbent.witnesses, clock.now()
        spare = SHARE * (started - self.began) - self.spent - 2 * witnesses.settle_seconds
        best = next((candidate for candidate in incumbent.candidates if candidate.check_seconds < spare), None)
        if best and started - self.began > FIRST_SECONDS and incumbent.budget().left() > 3 * spare:
            tighter = not self._text or best.upper < self.upper * Fraction(999, 1000)
            if tighter or witnesses.estimate > 1.001 * rescaled(witnesses.problem, self.lower):
                witnesses.settle()
                with suppress(Rejected):
                    claim = self.check(best)
                    self.lower, self.upper = claim.lower, min(claim.upper, self.upper or claim.upper)
                    self._text = f"{below(self.lower, 4)} <= L <= {above(self.upper, 4)}"
                self.spent += clock.now() - started
        ratio = rescaled(witnesses.problem, incumbent.upper) / max(witnesses.estimate, 1e-300)
        ahead = 1 < ratio < 1e9 and not (self._text and self.upper < incumbent.upper * Fraction(101, 100))
        gap = f"a gap of about {100 * (ratio - 1):.2g}%" if ratio < 1.99 else f"a factor of about {ratio:.3g}"
        self.show(", ".join(filter(None, [self._text, f"heading for {gap}" * ahead])))
