"""Noise budgets: the slopes that bound a change, the ranges of values that may do better, and its lower bound."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from certify.bounds.values.anchors import Anchors
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.prove import Certification, Settings
from certify.search.values import shared
from certify.search.values.attempts import Setting
from certify.search.values.peak import peak
from certify.tasks.derived import prove_all
from certify.witness.changes import Change, ChangeSearch
from checker.claims.scope import strings
from checker.claims.sensitivity import Sensitivity, derive, noise
from checker.claims.sensitivity.noise import POINTS, End, Pair
from checker.claims.sensitivity.sensors import Output, Sensors
from checker.claims.sensitivity.slopes import Slopes
from checker.errors import Rejected
from checker.kernel import MAX_ROWS, Domain, Norm, ValueTheorem

SLOPES, VALUES, PAIRS = 0.7, 0.6, 0.1  # shares of the time that is left, for whichever comes first
ANCHOR_STEPS, ANCHOR_LOSS = 100, 1e-3
LOOKING = 0.25  # of `least_seconds`, for the exact pairs of points


def least_seconds(sensors: Sensors) -> float:
    """Roughly, for the cheapest budget. Most of it goes to the rationals of each input, once for each output."""
    return 2e-4 * len(sensors.outputs) * sensors.scope.network.inputs


class NoiseSearch:
    """At an operating point the range of the value is the answer, and slopes stand in where it is not reached.
    On a wider domain it is the other way round: a range helps only where the noise can cross most of it."""

    def __init__(self, sensors: Sensors, settings: Settings, signed: Slopes | None = None) -> None:
        self.sensors, self.settings, self.signed = sensors, settings, signed
        self.budget = Budget(settings.deadline, interrupt=settings.interrupt, report=settings.report)
        self.search = ChangeSearch(sensors) if sensors.scope.network.has_biases and sensors.noisy else None
        self.pairs: dict[Output, tuple[Fraction, Pair]] = {}
        self.ends: dict[End, ValueTheorem] = {}
        self.parts: dict[str, Any] = {}

    def run(self) -> tuple[Sensitivity, list[dict[str, Any]], dict[str, Any]]:
        """The claim, its Lipschitz certificates, and the other parts of its certificate."""
        sensors, outputs = self.sensors, self.sensors.outputs
        at_point = noise.operating_point(sensors) is not None
        if at_point or (not sensors.constants and any(noise.by_ranges(sensors, {}))):
            self._look([])
        if at_point:
            self._bound_values(self._open(noise.by_ranges(sensors, {})), self._share(VALUES))
        needed = (sensors.constants and not at_point) or self._open(noise.by_ranges(sensors, self.ends))
        outcomes = self._bound_slopes(0 if not needed else 1 if at_point else SLOPES)
        hurried = self.budget.expired() and least_seconds(sensors) * LOOKING > 1
        spreads = {} if at_point or hurried else self._look(outcomes)
        if not at_point and not self.budget.expired():
            changes = derive(sensors, [outcome.claim for outcome in outcomes], signed=self.signed).changes or ()
            bounds = {f: change - noise.allowance(sensors, f) for f, change in zip(outputs, changes, strict=True)}
            hopeful = [f for f in self._open([*bounds.values()]) if spreads.get(f, 0) < bounds[f] / f.scale]
            self._bound_values(hopeful, self.budget)
        pairs = [self.pairs[output][1] for output in outputs] if self.pairs else []
        if pairs:
            self.parts["witnesses"] = [dict(zip(POINTS, strings(pair), strict=True)) for pair in pairs]
        claim = derive(sensors, [outcome.claim for outcome in outcomes], self.ends, pairs, self.signed)
        return claim, [outcome.certificate for outcome in outcomes], self.parts

    def _share(self, share: float) -> Budget:
        return self.budget.within(share * self.budget.left())

    def _open(self, bounds: Sequence[Fraction | None]) -> list[Output]:
        """The outputs for which these bounds are not within the gap of a known change."""
        close = {output: (1 + self.settings.gap) * size for output, (size, _) in self.pairs.items()}
        pairs = zip(self.sensors.outputs, bounds, strict=True)
        return [output for output, bound in pairs if bound is None or bound > close.get(output, 0)]

    def _bound_slopes(self, share: float) -> list[Certification]:
        settings = replace(self.settings, deadline=clock.now() + share * self.budget.left())
        return prove_all(self.sensors.scope.network, self.sensors.questions(), settings)

    def _look(self, outcomes: Sequence[Certification]) -> dict[Output, float]:
        """Find a pair for each output, also near the slopes' witnesses. Returns the spread of each on the domain."""
        if self.search is None:
            return {}
        self.budget.report("looking for the worst noise")
        outputs, budget, spreads = self.sensors.outputs, self._share(PAIRS), {}
        for k, output in enumerate(outputs):
            claims = [o.claim for o in outcomes if o.claim.question.outputs == ({output.number: output.scale},)]
            hints = [claim.witness.x for claim in claims[-8:] if claim.witness]
            change = self.search.search(output.number, hints, budget.within(budget.left() / (len(outputs) - k)))
            self._offer(output, self.search.exact(change))
            spreads[output] = change.spread
        return spreads

    def _offer(self, output: Output, pair: Pair) -> None:
        size = noise.attained(self.sensors, output, pair)
        if output not in self.pairs or size > self.pairs[output][0]:
            self.pairs[output] = size, pair

    def _bound_values(self, outputs: Sequence[Output], budget: Budget) -> None:
        sensors, network, box = self.sensors, self.sensors.scope.network, self.sensors.widened.box
        bounded = box is not None and all(low is not None and high is not None for low, high in box)
        if not (outputs and self.search and bounded and network.outputs <= MAX_ROWS):
            return
        budget.report("bounding the outputs' values")
        sets, centre = noise.domains(sensors), noise.operating_point(sensors)
        is_round = sensors.norm is Norm.TWO and sets["measured"].ball is not None and not network.smooth
        found = shared.find(network, noise.question(sensors, Domain(box)), budget.within(budget.left() / 3), is_round)
        setting, points = Setting(found.values), POINTS[sets["true"] == sets["measured"] :]
        asked = {End(f.number, point, sign): f for point in points for f in outputs for sign in (1, -1)}
        entries, gap = [], float(self.settings.gap) / 4  # of the spread, which is up to twice the change; at two ends
        in_time = True
        for k, (end, output) in enumerate(asked.items()):
            began, share, domain = clock.now(), budget.within(budget.left() / (len(asked) - k)), sets[end.point]
            proofs = _anchored(setting, domain, end, share)
            theorem, proof, point = peak(found.values, domain, end.rows, share, gap=gap)
            self.ends[end], proof = min([(theorem, proof), *proofs], key=lambda pair: pair[0].upper)
            entries.append(end._asdict() | {"proof": proof})
            if in_time and share.expired():
                in_time = self.settings.require_time((clock.now() - began) * (len(asked) - k - 1))
            if centre is not None and end.point == "measured":
                true = np.array(centre, float)
                self._offer(output, self.search.exact(Change(true, np.array(point, float) - true, 0.0)))
        self.parts |= {"shared": found.json, "values": entries}


def _anchored(setting: Setting, domain: Domain, end: End, budget: Budget) -> list[tuple[ValueTheorem, dict[str, Any]]]:
    """A proof from the shared matrix, if there is one. On a wide ball it is far tighter than a tree."""
    if setting.sector is None or domain.ball is None:
        return []
    values, centre = setting.values, np.array(domain.ball.centre, float) * setting.factors
    row = end.sign * np.eye(1, values.problem.network.outputs, end.output)
    anchors = Anchors(setting.sector, centre, setting.box, row, float(domain.ball.radius) * setting.radius_factor)
    for step in range(ANCHOR_STEPS):
        anchors.step()
        if step > 8 and budget.expired():
            break
    proof = {"ranges": "interval", "nodes": [anchors.leaf(slice(None), values.problem.bits, ANCHOR_LOSS)]}
    with suppress(Rejected):
        return [(values.verify(domain, end.rows, proof), proof)]
    return []
