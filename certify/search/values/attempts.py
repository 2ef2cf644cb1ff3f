"""The ways to prove a radius at one point."""

from __future__ import annotations

import math
from contextlib import suppress
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import by_units, cost_of
from certify.bounds.values.anchors import REAL, Anchors, FloatSector
from certify.bounds.values.multipliers import OwnMultipliers
from certify.model.network import FloatNetwork
from certify.model.scaling import capped
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.memory import fits
from certify.search.auto.ranges import crown_forecast
from certify.search.start import Start
from certify.search.values.asks import Ask, Raised
from certify.search.values.peak import peak
from checker.elaborate.advisor import advise
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Array, Domain, Values, ValueTheorem
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.ellipsoid import MAX_ORDER
from checker.kernel.rules.sector import Sector

STEPS = 8  # of the anchors, between two looks at their estimates
EARLY, LATE = 4, 16  # looks, before the first and the second check
MARGIN = 3e-3  # of a radius, for the anchors' last digits
MAX_LOSS = 0.02
OWN_ROUNDS = 4
MAX_ENTRIES = 1 << 22  # rows times units


class Outcome(NamedTuple):
    """`share` is the part of the bound's rise from the point that the limit allows. At 1 or more, it is proved.

    An attempt is `cut_short` if more time may let it succeed.
    """

    raised: Raised | None = None
    share: float = 0.0
    cut_short: bool = False


def shortened(radius: float | Fraction) -> Fraction:
    return Fraction(Context(prec=5, rounding=ROUND_FLOOR).divide(*radius.as_integer_ratio()))


class Setting:
    """What the attempts at all points share."""

    def __init__(self, values: Values) -> None:
        self.values, problem = values, values.problem
        self.network = FloatNetwork.of(problem).astype(REAL)
        self.factors = np.exp2(-np.array(problem.arithmetic["units"][problem.inputs], float))
        self.radius_factor = 2.0 ** -problem.arithmetic["directions"]
        lower, upper = (image(end, problem.bits) for end in problem.ends)
        self.box = np.where(problem.bounded, lower, -np.inf), np.where(problem.bounded, upper, np.inf)
        usable = None if self.network.smooth else values.sector
        self.sector = usable and FloatSector.of(problem, usable, self.network)


class Attempts:
    """Each way takes a radius and a budget. The anchors of the shared matrix lower the radius as far as they must."""

    def __init__(self, setting: Setting, ask: Ask) -> None:
        self.setting, self.values, self.ask, self.centre = setting, setting.values, ask, ask.centre()
        self.point = np.array([x.numerator / x.denominator for x in self.centre]) * setting.factors

    def crown_seconds(self, radius: Fraction) -> float:
        started = clock.now()
        with suppress(Rejected):  # intervals may not keep a divisor away from 0
            problem, case = self.values.start(self._domain(radius), self.ask.rows[:1], "interval")
            return crown_forecast(Start(problem, case, clock.now() - started))
        return clock.now() - started

    def shared_matrix(self, radius: Fraction, budget: Budget) -> Outcome:
        rows, aim, factor = self.ask.open_rows(radius), float(radius), self.setting.radius_factor
        if not (anchors := self._anchors(self.setting.sector, rows, radius)):
            return Outcome()
        for looks in EARLY, LATE:
            for look in range(looks):
                share = self._stepped(anchors, rows)
                reached = anchors.radius / factor * share * (1 - MARGIN)
                if not reached > 0 or (look and looks == EARLY and reached > 1.05 * aim):
                    break
                if self.ask.target is None and look < looks - 1:
                    anchors.resize(min(aim, reached) * factor)
            if not reached > (0 if self.ask.target is None else aim * (1 - 3 * MARGIN)) or budget.expired():
                break
            tried = radius if self.ask.target is not None or reached >= aim else shortened(reached)
            if not (kept := [i for i, k in enumerate(rows) if self.ask.proved[k] < tried]):
                break
            loss = float(np.clip((reached / aim - 1) / 20, MARGIN / 6, MAX_LOSS))
            leaf = anchors.leaf(kept, self.values.problem.bits, loss)
            if (outcome := self._checked(tried, "interval", leaf)).raised:
                return outcome._replace(share=reached / aim)
        return Outcome(None, reached / aim)

    def crown(self, radius: Fraction, budget: Budget) -> Outcome:
        return self._checked(radius, "linear", {"rule": "value"})

    def own_multipliers(self, radius: Fraction, budget: Budget) -> Outcome:
        rows, started = self.ask.open_rows(radius), clock.now()
        ranges = "linear" if self.crown_seconds(radius) < budget.left() / 10 else "interval"
        if not (anchors := self._anchors(self.setting.sector, rows, radius)):
            return Outcome()
        problem, (goal, region) = self.values.start(self._domain(radius), [self.ask.rows[k] for k in rows], ranges)
        chain, setup = Chain(problem, Case(Goal(goal.rows[:1]), region)), clock.now() - started
        if chain.broken:
            return self._checked(radius, ranges, {"rule": "value"})
        plan = by_units(chain, MAX_ORDER)
        if not fits((cost := cost_of(chain, plan)).megabytes):
            return Outcome()
        ends = image(region.lower[0], problem.bits), image(region.upper[0], problem.bits)
        own, share, sector = OwnMultipliers(chain, plan), 0.0, None
        for _ in range(OWN_ROUNDS):
            anchors.resize(anchors.radius, ends)
            before, share = share, [self._stepped(anchors, rows) for _ in range(2 * EARLY)][-1]
            if sector and (share > 1 + MARGIN or not share + 2 * (share - before) > 1):
                break
            if budget.left() < setup + 2 * (cost.seconds + cost.check_seconds):
                return Outcome(None, share, cut_short=True)
            if not (sector := own.suited_to(anchors, budget.within(budget.left() - setup - 2 * cost.check_seconds))):
                return Outcome(None, share, budget.expired())
            try:
                floats = FloatSector.of(problem, Sector.of(sector, problem, region, advise), self.setting.network)
            except Rejected:
                return Outcome(None, share)
            anchors = Anchors(floats, self.point, self.setting.box, anchors.rows, anchors.radius)
        anchors.resize(anchors.radius, ends)
        if not (share := [self._stepped(anchors, rows) for _ in range(EARLY)][-1]) > 1:
            return Outcome(None, share)
        leaf = anchors.leaf(slice(None), problem.bits, min((share - 1) / 20, MAX_LOSS))
        return self._checked(radius, ranges, leaf | {"sector": sector})

    def case_tree(self, radius: Fraction, budget: Budget) -> Outcome:
        rows, seconds = self.ask.open_rows(radius), budget.left()
        combinations = [self.ask.rows[k] for k in rows]
        found = peak(self.values, self._domain(radius), combinations, budget, enough=self._limit(rows))
        outcome = self._outcome(radius, found.proof, found.theorem)
        refuted = self._values(np.array(found.point, float) * self.setting.factors, rows).max() >= self._level(rows)
        hurried = budget.left() < 0.75 * seconds  # else it has given up for another reason
        return outcome._replace(cut_short=hurried and not outcome.raised and not refuted)

    def _anchors(self, sector: FloatSector | None, rows: list[int], radius: Fraction) -> Anchors | None:
        if sector is None or len(rows) * len(sector.free) > MAX_ENTRIES:
            return None
        size = float(radius) * self.setting.radius_factor
        return Anchors(sector, self.point, self.setting.box, self._matrix[rows], size)

    def _stepped(self, anchors: Anchors, rows: list[int]) -> float:
        for _ in range(STEPS):
            anchors.step()
        return self._share(anchors.estimate, anchors.at_point, rows)

    def _checked(self, radius: Fraction, ranges: str, leaf: dict[str, Any]) -> Outcome:
        proof, rows = {"ranges": ranges, "nodes": [leaf]}, [self.ask.rows[k] for k in self.ask.open_rows(radius)]
        with suppress(Rejected):
            return self._outcome(radius, proof, self.values.verify(self._domain(radius), rows, proof, advise))
        return Outcome()

    def _outcome(self, radius: Fraction, proof: dict[str, Any], theorem: ValueTheorem) -> Outcome:
        rows = self.ask.open_rows(radius)
        bound, start = capped(theorem.upper / self.values.unit), self._values(self.point, rows).max(keepdims=True)
        raised = Raised(radius, rows, proof, theorem) if theorem.upper < self._limit(rows) else None
        return Outcome(raised, self._share(np.array([bound]), start, rows))

    def _share(self, bounds: Array, at_point: Array, rows: list[int]) -> float:
        rises = np.maximum(bounds.astype(float) - at_point, 1e-100)
        share = float(((self._level(rows) - at_point.astype(float)) / rises).min())
        return 0.0 if math.isnan(share) else share

    def _values(self, point: Array, rows: list[int]) -> Array:
        return self._matrix[rows] @ self.setting.network.forward(point[None].astype(REAL)).outputs[0]

    def _limit(self, rows: list[int]) -> Fraction:
        return min(self.ask.limits[k] for k in rows)

    def _level(self, rows: list[int]) -> float:
        return float(self._limit(rows) / self.values.unit)

    def _domain(self, radius: Fraction) -> Domain:
        question = self.values.problem.question
        return Domain.around(self.centre, radius, question.norm, question.domain.box)

    @cached_property
    def _matrix(self) -> Array:
        matrix = np.zeros((len(self.ask.rows), self.values.problem.network.outputs), REAL)
        for i, row in enumerate(self.ask.rows):
            matrix[i, list(row)] = list(row.values())
        return matrix
