"""The scheduler: which strategy gets the next slice of time.

Each strategy forecasts the bound that it would reach with all the time that is left, and the best forecast
gets the next slice. The others keep a small share, since a forecast can be wrong, until they are far behind.
The witness search has a share of its own, which is large for as long as it keeps gaining.
"""

from __future__ import annotations

from certify.model.scaling import rescaled
from certify.runtime import clock
from certify.runtime.threads import blas_threads
from certify.search.auto.patience import Patience
from certify.search.auto.portfolio import closed_form, first_answers, searches
from certify.search.auto.relaxing import Relaxing
from certify.search.auto.splitting import Splitting
from certify.search.auto.strategy import Strategy
from certify.search.ending import Ending
from certify.search.incumbent import Incumbent
from certify.search.start import Start

TRIAL = 0.03  # of the time limit: what each search gets before it is judged
TRAILING = 0.04  # of the time so far, for each search that is not in the lead
GAINING, STALE = 0.25, 0.07  # of the time so far, for the witness search
FAR_AHEAD = 0.25  # the part of log(upper / lower) that a tree must expect to leave, at most
LUCK = 3  # by which the walks may overestimate the time that this takes
OTHERS = 0.12  # of the time, for all other searches beside such a tree
BESIDE_A_TREE = 0.4  # the factor on the witness's share


def run_auto(first: Start, incumbent: Incumbent) -> Ending:
    """The result holds unless the bounds have met, or the search was interrupted."""
    start = first_answers(first, incumbent)
    witness_turns, strategies = _WitnessTurns(incumbent), list[Strategy]()
    began, limit = clock.now(), min(incumbent.budget().left(), 300)
    upcoming, patience, ending = searches(start, incumbent), Patience(incumbent), None
    try:
        while not incumbent.decided() and not incumbent.budget().expired():
            incumbent.preview()
            elapsed, able = clock.now() - began, [s for s in strategies if not s.done and s.horizon()]
            patience.watch()
            tree = _tree_far_ahead(able, incumbent)
            if witness_turns.due(elapsed * (BESIDE_A_TREE if tree else 1)) and any(s.history for s in strategies):
                witness_turns.step(limit / (20 if tree else 6))
                continue
            if tree and elapsed - witness_turns.spent - tree.spent > OTHERS * elapsed and not patience.over(able):
                _step(tree)
                continue
            if all(
                strategy.history or strategy.done or not strategy.horizon() or strategy.prior_bound()
                for strategy in strategies
            ) and (new := next(upcoming, None)):
                strategies.append(new)
                continue
            if patience.over(able):
                ending = Ending.STALLED
                break
            strategy = _next_strategy(able, incumbent, elapsed, TRIAL * limit)
            if strategy is None and not witness_turns.exhausted():
                witness_turns.step(limit / 6)
            elif strategy is None:
                ending = Ending.EXHAUSTED if incumbent.budget().left() > elapsed else None
                break
            else:
                _step(strategy)
    finally:
        for strategy in strategies:
            strategy.close()
    relaxed = {strategy.solver.name for strategy in strategies if isinstance(strategy, Relaxing) and strategy.history}
    if not incumbent.decided() and relaxed <= {"gradient", "coupled"}:  # which are not semidefinite
        closed_form(start, incumbent)
    if ending is None and not any(len(strategy.history) > 1 for strategy in strategies):
        return Ending.UNFINISHED
    return ending or (Ending.GAINING if patience.gaining(strategies) else Ending.LATE)


def _step(strategy: Strategy) -> None:
    strategy.step(min(max(0.1, strategy.spent / 3), 3.0))
    if strategy.done:
        strategy.close()


def _tree_far_ahead(strategies: list[Strategy], incumbent: Incumbent) -> Strategy | None:
    """A tree whose walks promise to close most of the gap that the other searches leave. It works on all cores."""
    others = [candidate.upper for candidate in incumbent.candidates if not candidate.branched]
    upper = rescaled(incumbent.witnesses.problem, min(others, default=incumbent.upper))
    lower = max(incumbent.witnesses.estimate, upper * 1e-30)
    trees = [strategy for strategy in strategies if isinstance(strategy, Splitting) and strategy.can_forecast()]
    tree = min(trees, key=lambda tree: tree.forecast(lower, LUCK), default=None)
    return tree if tree and tree.forecast(lower, LUCK) < lower * (upper / lower) ** FAR_AHEAD else None


def _next_strategy(strategies: list[Strategy], incumbent: Incumbent, elapsed: float, trial: float) -> Strategy | None:
    upper = rescaled(incumbent.witnesses.problem, incumbent.upper)
    lower = max(incumbent.witnesses.estimate, upper * 1e-30)
    forecasts = {strategy: strategy.forecast(lower) for strategy in strategies}
    upper = min([upper, *(forecasts[strategy] for strategy in strategies if strategy.sets_the_pace())])

    def hopeless(strategy: Strategy) -> bool:
        """Whether it would lose even with half of the gap that it forecasts, or during its trial with a quarter."""
        part = 1 / 2 if strategy.spent >= 2 * trial or not strategy.history else 1 / 4
        return forecasts[strategy] ** part * lower ** (1 - part) > upper and strategy.can_forecast()

    strategies = [strategy for strategy in strategies if not hopeless(strategy)]
    for strategy in strategies:
        due = trial if len(strategy.history) == 1 else min(trial, elapsed / 3)  # a forecast needs two steps
        if not forecasts[strategy] or (strategy.history and strategy.spent < max(due, TRAILING * elapsed)):
            return strategy
    return min(strategies, key=forecasts.__getitem__, default=None)


class _WitnessTurns:
    def __init__(self, incumbent: Incumbent) -> None:
        self.incumbent, self.spent, self.last_gain, self.idle_rounds = incumbent, 0.0, 0.0, 0
        self._rounded: object = None
        self._computed = 0.0

    def _gaining(self) -> bool:
        return self.idle_rounds < 3 or self.spent < 2 * self.last_gain

    def due(self, elapsed: float) -> bool:
        fresh = self.incumbent.witnesses.moments is not self._rounded
        return self.spent < (GAINING if self._gaining() or fresh else STALE) * elapsed or (
            fresh and self._rounded is None
        )

    def exhausted(self) -> bool:
        return (
            self.incumbent.witnesses.moments is self._rounded
            and self.idle_rounds >= (18 if self.incumbent.witnesses.large else 6)
            and self.spent > 3 * self.last_gain
        )

    def step(self, seconds: float) -> None:
        witnesses, started, computed = self.incumbent.witnesses, clock.now(), clock.computed()
        before, budget = witnesses.estimate, self.incumbent.budget().within(seconds)
        budget.report("looking for a witness")
        with blas_threads(many=False):
            if witnesses.moments is not None and (witnesses.moments is not self._rounded or self.idle_rounds % 4 == 3):
                witnesses.round_moments(witnesses.moments, budget)
            else:
                witnesses.step(budget)
        self._rounded = witnesses.moments
        self.spent += clock.now() - started
        self._computed += clock.computed() - computed
        self.incumbent.slowdown = max(1.0, (self.spent + 0.05) / (self._computed + 0.05))
        self.idle_rounds += 1
        if witnesses.estimate > before * 1.0005:
            self.last_gain, self.idle_rounds = self.spent, 0
