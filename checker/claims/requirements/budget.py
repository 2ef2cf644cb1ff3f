"""A noise budget: noise of the stated sizes changes each output by no more than its limit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from checker.claims.describe import Line, Wording, above, below, exactly
from checker.claims.floating_point.execution import output_errors
from checker.claims.requirements.base import SETTING, Running, Status, ask
from checker.claims.scope import Scope
from checker.claims.sensitivity import Sensitivity, options
from checker.claims.sensitivity.claim import legend, noise_in_words
from checker.claims.sensitivity.sensors import Sensors
from checker.errors import InputError
from checker.kernel import Domain, Network, within


@dataclass(frozen=True, eq=False)
class Budget(Running):
    """`limits` has an entry for each of the sensors' outputs, in its physical units."""

    KEYS = ("change_at_most",)
    TAKES = *SETTING, "noise", "input", "output", "norm", "scale", "output_scale", "real"
    CLAIM = Sensitivity
    SERVES = "--change-at-most applies to sensitivity certificates only"

    sensors: Sensors
    limits: tuple[Fraction, ...]

    @staticmethod
    def read(network: Network, given: Mapping[str, Any]) -> Budget:
        if "noise" not in given:
            raise InputError("--change-at-most needs --noise")
        question = ask(network, given, ("norm", "scale"))
        parts = {key: given[key] for key in ("noise", "norm", "scale", "output_scale", "clip") if key in given}
        scope, chosen = Scope.asked(network, question, real=True), given.get("output")
        sensors = options.sensors(scope, given.get("input"), chosen, constants=False, **parts)
        if not sensors.noisy:
            raise InputError("--noise is 0 for every input, so that would say nothing")
        limits = options.limits(given["change_at_most"], sensors.outputs, chosen is not None)
        return Budget(network, question, bool(given.get("real")), sensors, limits)

    def _unbounded(self) -> str:
        return output_errors(self.network, self.sensors.widened.box, self.question.accuracy).reason

    def __str__(self) -> str:
        return self._in_words(Wording())

    def _in_words(self, wording: Wording) -> str:
        pairs = zip(self.sensors.outputs, self.limits, strict=True)
        return "the noise changes " + wording.listed(f"{f.label} by at most {exactly(limit)}" for f, limit in pairs)

    def lines(self) -> list[Line]:
        wording = Wording(self.question.names, None)
        return [
            *self.sensors.scope.setting(None),
            *legend(self.sensors, wording),
            *noise_in_words(self.sensors, wording),
            *[("Limits", self._in_words(wording))] * (self._in_words(wording) != str(self)),
            self._arithmetic(),
        ]

    def differences(self, claim: Sensitivity) -> list[str]:
        theirs = claim.sensors
        listed = {output.number for output in theirs.outputs}
        parts = self._setting(theirs.scope, theirs.scope.precision) + _noise_differences(theirs, self.sensors)
        return parts + ["outputs"] * any(output.number not in listed for output in self.sensors.outputs)

    def _decided(self, claim: Sensitivity) -> tuple[Status, str]:
        theirs = claim.sensors
        places = {output.number: k for k, output in enumerate(theirs.outputs)}
        refutes = self._within(theirs.scope) and not _noise_differences(self.sensors, theirs)
        bounds, beyond = [], []
        for output, limit in zip(self.sensors.outputs, self.limits, strict=True):
            k = places[output.number]
            unit = output.scale / theirs.outputs[k].scale
            if refutes and claim.attained and (least := unit * claim.attained[k]) > limit:
                return "refuted", f"some noise changes {output.label} by {below(least, 4)}, in real arithmetic"
            most = unit * (claim.changes or ())[k]
            bounds.append(f"{output.label} changes by at most {above(most, 4)}")
            beyond += bounds[-1:] * (most > limit)
        if beyond:
            return "undecided", f"it is only known that {Wording().listed(beyond)}"
        return "proved", Wording().listed(bounds)


def _noise_differences(outer: Sensors, inner: Sensors) -> list[str]:
    """None if `outer` allows each measured point that `inner` allows, for the same true point."""
    inputs = len(inner.scale)
    valid = within(Domain(inner.widened.box).hull(inputs), Domain(outer.valid).hull(inputs))
    return ["noise"] * (not _holds_noise(outer, inner)) + ["range of the measured point"] * (not valid)


def _holds_noise(outer: Sensors, inner: Sensors) -> bool:
    # Per input that `inner` moves: its group there, and how far it can move alone, in the units of `outer`.
    moves = {
        i: (g, size * outer.scale[i] / inner.scale[i])
        for g, (group, size) in enumerate(inner.noisy)
        for i in group.inputs
    }
    for group, size in outer.noisy:
        met = [moves.pop(i) for i in group.inputs if i in moves]
        reaches = [Fraction(0), *(reach for _, reach in met)]
        one_ball = outer.norm is inner.norm and len({g for g, _ in met}) == 1
        if (max(reaches) ** 2 if one_ball else outer.norm.squared(reaches)) > size**2:
            return False
    return not moves
