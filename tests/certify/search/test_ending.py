"""A search says why it ended, gives up when nothing moves, and shows only bounds that the checker has accepted."""

from fractions import Fraction
from threading import Event

import pytest

import certify
from certify.runtime import clock
from certify.search.auto.schedule import run_auto
from certify.search.auto.strategy import Strategy
from certify.search.incumbent import Candidate
from checker.claims import lipschitz
from checker.claims.describe import above, below
from tests.certify.clocks import fake_clock  # noqa: F401
from tests.networks import random_network

NETWORK = random_network([3, 6, 6, 1])


def scripted(monkeypatch, factor, steps=10**6, offers=True):
    """The only search multiplies its bound by `factor` in each of its first steps. The checker rejects its proofs."""

    class Scripted(Strategy):
        def horizon(self):
            return self.incumbent.budget().left()

        def advance(self, seconds):
            first, end = self.incumbent.candidates[-1], clock.now() + 0.05
            while clock.now() < end:
                pass
            upper = first.upper * Fraction(factor ** min(len(self.history), steps)) * (1 if offers else 2)
            if offers:
                self.incumbent.offer(Candidate(upper, "scripted", 1e-3, first.arithmetic, list))
            return float(upper / self.incumbent.witnesses.problem.unit)

    monkeypatch.setitem(run_auto.__globals__, "searches", lambda _, incumbent: iter([Scripted(incumbent)]))
    monkeypatch.setitem(run_auto.__globals__, "first_answers", lambda first, _: first)
    monkeypatch.setitem(run_auto.__globals__, "closed_form", lambda *_: None)
    monkeypatch.setattr("certify.search.auto.schedule._WitnessTurns.due", lambda *_: False)


@pytest.mark.parametrize(
    ("script", "options", "ending", "early"),
    [
        ((1,), {}, "stalled", True),
        ((0.99, 3), {}, "stalled", True),
        ((0.999,), {}, "gaining", False),
        ((0.99, 50), {}, "late", False),  # a gain after a third of the time buys the rest
        ((0.9, 10**6, False), {"time_limit": 3}, "gaining", False),  # it is above the best bound, but on its way
        ((1,), {"gap": 0}, "late", False),
        ((1,), {"at_most": "0.5"}, "late", False),
    ],
)
def test_auto_gives_up_only_when_nothing_moves(monkeypatch, script, options, ending, early):
    scripted(monkeypatch, *script)
    options = {"time_limit": 7} | options
    result = certify.bound(NETWORK, **options)
    assert result.ending == ending and (result.solve_seconds < options["time_limit"] / 2) == early
    assert "--box" in result.advice


def test_the_other_endings():
    stop, box = Event(), {"box": (0, 1)}
    stop.set()
    closed, interrupted = certify.bound(NETWORK, gap=1, **box), certify.bound(NETWORK, interrupt=stop, **box)
    assert (closed.ending, closed.advice, interrupted.ending) == ("closed", "", "interrupted")
    assert certify.bound(NETWORK, at_most=100).ending == certify.bound(NETWORK, at_most=1e-9).ending == "decided"
    assert certify.bound(NETWORK, method="product").ending == "solved"
    assert "a smaller box" in certify.bound(NETWORK, time_limit=0.01, gap=0, box=(-9, 9)).advice


def test_the_display_gets_accepted_bounds_only(monkeypatch):
    scripted(monkeypatch, 0.999)
    accepted, shown, prove = [], [], lipschitz.prove
    monkeypatch.setattr(lipschitz, "prove", lambda *given: accepted.append(prove(*given)) or accepted[-1])
    certify.bound(NETWORK, time_limit=3, watch=shown.append)
    assert any("heading for" in text for text in shown) and not any("<= L <=" in text for text in shown)

    scripted(monkeypatch, 0.98, 10**6, False)
    certify.bound(NETWORK, time_limit=3, watch=shown.append)
    bounds = {text.partition(",")[0] for text in shown if "<= L <=" in text}
    assert bounds and bounds <= {f"{below(claim.lower, 4)} <= L <= {above(claim.upper, 4)}" for claim in accepted}


def test_a_limit_that_cannot_be_kept_is_named_at_once():
    with pytest.warns(UserWarning, match=r"cheapest proof will take about [45] s longer"):
        certify.bound(NETWORK, time_limit=1, started=clock.now() - 5)
    with pytest.warns(UserWarning, match=r"--method shor needs about [0-9,]+ s here"):
        result = certify.bound(random_network([3, 900, 900, 1]), method="shor", time_limit=0.01)
    assert (result.ending, result.method) == ("unfinished", "interval")


@pytest.mark.parametrize(
    "command",
    [
        lambda **late: certify.sensitivity(NETWORK, box=(0, 1), noise=0.1, **late),
        lambda **late: certify.radius(random_network([3, 6, 2]), [[0, 1, 0]], **late),
    ],
)
def test_a_derived_command_names_a_limit_that_it_cannot_keep(command):
    with pytest.warns(UserWarning, match=r"cheapest proof will take about \d+ s longer"):
        command(time_limit=1, started=clock.now() - 5)
