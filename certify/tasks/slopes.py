"""A table of sensitivities: first the signed slopes that all single inputs share, then the bounds of single entries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.prove import Settings, prove
from certify.search.slopes.search import SlopeSearch
from certify.tasks.budgets import NoiseSearch, least_seconds
from certify.tasks.derived import prove_all
from checker.claims.sensitivity import FORMAT, Sensitivity, derive, slopes
from checker.claims.sensitivity.monotone import Trend
from checker.claims.sensitivity.noise import operating_point
from checker.claims.sensitivity.sensors import Sensors
from checker.system import parallel

SHARED = 0.25  # of the time, where bounds of single entries, of groups or of noise may follow
EXPLORING = 0.08  # of the time that is left, for inner ends that no entry's own witness will improve
TRIAL = 0.15  # of the time that is left, at most, to try the bound of one entry
MAX_OWN = 1000
OWN_SECONDS = 0.1  # at least, for the bound of one entry


def tabulate(
    sensors: Sensors, settings: Settings, trends: Sequence[Trend] = (), narrow: bool = True
) -> tuple[Sensitivity, dict[str, Any]]:
    """The checked claim and its certificate. The `trends` come first; without `narrow`, the search ends with them."""
    signed, parts = None, {}
    if sensors.noise is not None:
        at_point = operating_point(sensors) is not None  # the values are then bounded too
        settings.require_time(least_seconds(sensors) * (1 + (at_point or sensors.constants) / 2))
    if sensors.own is not None:
        own, parts["slopes"] = _shared(sensors, settings, trends, narrow)
        sensors = replace(sensors, own=frozenset(own))
        settings.report("checking the slopes exactly")
        signed = slopes.proved(sensors, parts["slopes"])
        parts["slopes"]["own"] = [[*entry] for entry in own]
    if sensors.noise is not None:
        claim, proofs, more = NoiseSearch(sensors, settings, signed).run()
        parts |= more
    else:
        outcomes = prove_all(sensors.scope.network, sensors.questions(), settings)
        claim = derive(sensors, [outcome.claim for outcome in outcomes], signed=signed)
        proofs = [outcome.certificate for outcome in outcomes]
    return claim, {"format": FORMAT, "claim": claim.to_json(), "proofs": proofs, **parts}


def _shared(
    sensors: Sensors, settings: Settings, trends: Sequence[Trend], narrow: bool
) -> tuple[list[tuple[int, int]], dict[str, Any]]:
    """The entries that deserve a bound of their own, and the trees and stars."""
    if not sensors.signed_question().free_inputs(sensors.scope.network.inputs):
        return [], {"trees": [], "stars": []}
    budget = Budget(settings.deadline, interrupt=settings.interrupt, report=settings.report)
    search, others = SlopeSearch(sensors, trends, float(settings.gap), budget), len(sensors.questions())
    if trends:
        search.require(budget.within(budget.left() * (0.8 if narrow else 1)))
    if not narrow:
        return [], search.part()
    search.narrow(budget.within(search.check_seconds + SHARED * (budget.left() - search.check_seconds)))
    own, each = search.open_constants(), OWN_SECONDS + 10 * search.start.seconds
    affordable = len(own) <= MAX_OWN and len(own) * each <= (budget.left() - search.check_seconds) * parallel.cores()
    if own and affordable and not (search.growing and _tree_leads(search, own, settings, budget)):
        return own, search.part()
    if search.missed:
        search.explore(budget.within(EXPLORING * (budget.left() - search.check_seconds)))
        search.narrow(budget.within(budget.left() * (2 * SHARED if others else 1)))
    return [], search.part()


def _tree_leads(search: SlopeSearch, own: list[tuple[int, int]], settings: Settings, budget: Budget) -> bool:
    """Whether the shared tree has already beaten what an entry of middling gap gets from its share of the time."""
    entry, share = own[len(own) // 2], parallel.cores() / len(own)
    if share > 4 * TRIAL:  # a trial would say too little about it
        return False
    sensors = replace(search.sensors, own=frozenset([entry]))
    question = sensors.questions()[[(k, *group.inputs) for k, group in sensors.bounded].index(entry)]
    deadline = clock.now() + min(share, TRIAL) * (budget.left() - search.check_seconds)
    trial = prove(sensors.scope.network, question, replace(settings, deadline=deadline, report=lambda _: None))
    return search.constant(entry) < trial.claim.upper
