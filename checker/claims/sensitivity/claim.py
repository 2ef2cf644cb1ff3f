"""The sensitivity claim: its numbers, its words, how it follows from theorems, and its check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from checker.claims.describe import NORM_NAMES, SHOWN, Checked, Line, Wording, above, below, exactly, scaled
from checker.claims.numbers import down, up
from checker.claims.scope import Statement, opened, proved, require_answers, strings, table
from checker.claims.sensitivity import noise
from checker.claims.sensitivity.sensors import Sensors, read_sensors
from checker.errors import rejecting
from checker.kernel import Network, Theorem, fields

FORMAT = "sensitivity-2"

Numbers: TypeAlias = tuple[Fraction, ...]


@dataclass(frozen=True)
class Sensitivity:
    """lower[k][g] <= the constant of output k in group g <= upper[k][g]; both are empty if no constants were asked for.

    The noise moves output k by changes[k] at most, and some noise moves it by attained[k], in real arithmetic.
    """

    sensors: Sensors
    upper: tuple[Numbers, ...]
    lower: tuple[Numbers, ...]
    changes: Numbers | None
    attained: Numbers | None

    @property
    def subject(self) -> Network:
        """What the embedded proofs are about."""
        return self.sensors.scope.network

    def to_json(self) -> dict[str, Any]:
        bounds = {key: strings(getattr(self, key) or None) for key in ("upper", "lower", "changes")}
        return self.sensors.to_json() | bounds | ({"attained": strings(self.attained)} if self.attained else {})

    def checked(self, model: Any) -> Checked:
        summary = {
            "upper": [[above(bound) for bound in row] for row in self.upper] or None,
            "lower": [[below(bound) for bound in row] for row in self.lower] or None,
            "changes": self.changes and [*map(above, self.changes)],
            "attained": self.attained and [*map(below, self.attained)],
            "claim": self.to_json(),
        }
        return self.statement().checked(self, model, summary)

    def statement(self, limit: int | None = SHOWN) -> Statement:
        sensors = self.sensors
        scope, groups, outputs = sensors.scope, sensors.groups, sensors.outputs
        wording, lines = Wording(scope.names, limit), scope.setting(limit)
        compound = [group for group in groups if len(group.inputs) > 1 or sensors.scale[group.inputs[0]] != 1]
        inputs = [f"{group.label} stands for {wording.inputs(group.inputs, sensors.scale)}" for group in compound]
        results = [f"{f.label} stands for {scaled(f.scale, f'f{f.number}')}" for f in outputs if f.scale != 1]
        for heading, legend in ("Inputs", inputs), ("Outputs", results):
            if legend:
                lines.append((heading, wording.listed(legend, "; ")))
        if any(len(group.inputs) > 1 for group in groups):
            lines.append(("Group norm", NORM_NAMES[sensors.norm]))
        lines += self._constants_in_words() if sensors.constants else []
        allowance = "on the domain, so any change can be larger by 2E"
        if self.changes is not None:
            triples = zip(outputs, self.changes, self.attained or [Fraction(0)] * len(outputs), strict=True)
            changes = [
                [f.label, f"± {above(most, 4)}" + f"  (at least {below(least, 4)}, in real arithmetic)" * (least > 0)]
                for f, most, least in triples
            ]
            lines += [*_noise_in_words(sensors, wording), ("Worst change", changes)]
            allowance = "at the true and the measured point; the worst changes include that"
        execution = sensors.widened.execution([f.scale * noise.errors(sensors)[1][f.number] for f in outputs])
        return Statement(scope, lines, execution, f"each listed output, in the table's units, {allowance}")

    def _constants_in_words(self) -> list[Line]:
        scope, groups, outputs = self.sensors.scope, self.sensors.groups, self.sensors.outputs
        cells = [
            [
                group.label,
                *(f"{above(u[g], 4)} ({below(v[g], 4)})" for u, v in zip(self.upper, self.lower, strict=True)),
            ]
            for g, group in enumerate(groups)
        ]
        meaning = "output's change per unit of input within the domain, in real arithmetic: at most (at least)"
        if any(low is not None and low == high for low, high in scope.box or ()):
            meaning += "; a fixed input cannot change there, and counts as 0"
        return [("Constants", meaning), ("", [["", *(output.label for output in outputs)], *cells])]


def _noise_in_words(sensors: Sensors, wording: Wording) -> list[tuple[str, str]]:
    sizes = wording.listed(f"{group.label} ± {exactly(size)}" for group, size in sensors.noisy)
    if sensors.valid is None:
        measured = "lies anywhere within the noise of it"
    elif sensors.valid == sensors.scope.box and sensors.scope.ball is None:
        measured = "does too, so noise counts only as far as the domain reaches, and on a fixed input not at all"
    else:
        measured = f"lies within the noise of it, and has {wording.box(sensors.valid)}"
    return [
        ("Noise", f"{sizes}, all at once; none on any other input" if sizes else "none"),
        ("Measured", f"the true point lies in the domain, and the measured point {measured}"),
    ]


def derive(
    sensors: Sensors,
    claims: Sequence[Theorem],
    ends: noise.Ends | None = None,
    pairs: Sequence[noise.Pair | None] = (),
) -> Sensitivity:
    """From the proved answers to sensors.questions(), any bounds on the outputs' values, and any pair per output."""
    require_answers(claims, sensors.questions())
    answers, outputs = iter(claims), sensors.outputs
    noise.errors(sensors)  # rejects a precision that is not the file's
    rows = [{group: next(answers) for group in sensors.groups} for _ in outputs if sensors.constants]
    upper = tuple(tuple(up(claim.upper) for claim in row.values()) for row in rows)
    lower = tuple(tuple(down(claim.lower) for claim in row.values()) for row in rows)
    if sensors.noise is None:
        return Sensitivity(sensors, upper, lower, None, None)

    if sensors.apart:
        rows = [{group: next(answers) for group, _ in sensors.noisy} for _ in outputs]
    sums = [sum(row[group].upper * size for group, size in sensors.noisy) for row in rows]
    joint = [claim.upper for claim in answers] if sensors.noisy else [Fraction(0)] * len(outputs)
    ways: list[Any] = [way for way in (sums, joint, noise.by_ranges(sensors, ends or {})) if way]
    changes = tuple(
        up(min(bound for bound in bounds if bound is not None) + noise.allowance(sensors, output))
        for output, *bounds in zip(outputs, *ways, strict=True)
    )
    attained = tuple(down(noise.attained(sensors, outputs[k], pair)) for k, pair in enumerate(pairs))
    return Sensitivity(sensors, upper, lower, changes, attained or None)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    keys = "groups", "outputs", "norm", "scale", "noise", "upper", "lower", "changes"
    certificate = dict(certificate)
    shared, values, witnesses = (certificate.pop(key, None) for key in ("shared", "values", "witnesses"))
    scope, claim = opened(certificate, model, keys, ("valid", "attained", "ball"))
    sensors = read_sensors(scope, claim)
    with rejecting():
        questions = sensors.questions()
    height, width = len(sensors.outputs), len(sensors.groups)
    fields.require((claim["lower"] is None) == (claim["upper"] is None), "the upper and lower bounds go together")
    upper, lower = (
        table(claim[key], f"the {key} bounds", height, width) if sensors.constants else () for key in ("upper", "lower")
    )
    fields.require((claim["changes"] is None) == (sensors.noise is None), "the noise and the changes go together")
    changes = None if claim["changes"] is None else fields.numbers(claim["changes"], "the changes", height)
    attained = fields.numbers(claim["attained"], "the attained changes", height) if "attained" in claim else None
    fields.require(changes or (attained, shared, values) == (None,) * 3, "without noise, there is no change to bound")
    fields.require((attained is None) == (witnesses is None), "the attained changes and their witnesses go together")
    listed = [] if witnesses is None else fields.sequence(witnesses, "the witnesses", height)
    pairs = [noise.read_pair(witness, scope.network.inputs) for witness in listed]

    theorems = proved(scope.network, len(questions), certificate["proofs"])
    found = derive(sensors, theorems, noise.proved_ends(sensors, shared, [] if values is None else values), pairs)
    for k, output in enumerate(sensors.outputs):
        for g, group in enumerate(sensors.groups if sensors.constants else ()):
            implied = lower[k][g] <= found.lower[k][g] and found.upper[k][g] <= upper[k][g]
            fields.require(implied, f"the bounds for {output.name!r} in {group.name!r} are not proved")
        if changes is not None and found.changes is not None:
            fields.require(found.changes[k] <= changes[k], f"the worst change of {output.name!r} is not proved")
        if attained is not None and found.attained is not None:
            fields.require(attained[k] <= found.attained[k], f"the witness of {output.name!r} changes it by less")
    return Sensitivity(sensors, upper, lower, changes, attained).checked(model)
