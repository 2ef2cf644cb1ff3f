"""The sensitivity claim: its numbers, its words, how it follows from theorems, and its check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

from checker.claims.describe import NORM_NAMES, SHOWN, Checked, Line, Wording, above, below, exactly, scaled
from checker.claims.numbers import down, up
from checker.claims.scope import Statement, opened, proved, require_answers, strings, table
from checker.claims.sensitivity import noise, slopes
from checker.claims.sensitivity.sensors import Group, Sensors, read_sensors
from checker.claims.sensitivity.slopes import Slopes
from checker.claims.sensitivity.wording import in_words, summary, tabulated
from checker.errors import rejecting
from checker.kernel import Network, Question, Theorem, fields

FORMAT = "sensitivity-2"

Numbers: TypeAlias = tuple[Fraction, ...]


@dataclass(frozen=True)
class Sensitivity:
    """lower[k][g] <= the constant of output k in group g <= upper[k][g]; both are empty if no constants were asked for.

    The noise moves output k by changes[k] at most, and some noise moves it by attained[k], in real arithmetic.
    slopes[k, i] is the signed slope of output k in the model's input i, if that is a group by itself.
    """

    sensors: Sensors
    upper: tuple[Numbers, ...]
    lower: tuple[Numbers, ...]
    changes: Numbers | None
    attained: Numbers | None
    slopes: Slopes = field(default_factory=dict)

    @property
    def question(self) -> Question:
        """It states the model and the domain."""
        return self.sensors.scope.whole

    @property
    def signs(self) -> list[str]:
        """Per output, one of `slopes.SIGNS` for each single input."""
        inputs = [group.inputs[0] for group in self.sensors.singles]
        return ["".join(self.slopes[k, i].sign for i in inputs) for k in range(len(self.sensors.outputs))]

    @property
    def subject(self) -> Network:
        """What the embedded proofs are about."""
        return self.sensors.scope.network

    def to_json(self) -> dict[str, Any]:
        bounds = {key: strings(getattr(self, key) or None) for key in ("upper", "lower", "changes")}
        bounds |= {} if self.sensors.own is None else {"signs": self.signs}
        return self.sensors.to_json() | bounds | ({"attained": strings(self.attained)} if self.attained else {})

    def checked(self, model: Any) -> Checked:
        numbers = {
            "upper": [[above(bound) for bound in row] for row in self.upper] or None,
            "lower": [[below(bound) for bound in row] for row in self.lower] or None,
            "changes": self.changes and [*map(above, self.changes)],
            "attained": self.attained and [*map(below, self.attained)],
            **summary(self.sensors, self.slopes),
            "claim": self.to_json(),
        }
        return self.statement().checked(self, model, numbers)

    def statement(self, limit: int | None = SHOWN) -> Statement:
        sensors = self.sensors
        scope, outputs = sensors.scope, sensors.outputs
        wording, lines = Wording(scope.names, limit), scope.setting(limit)
        lines += legend(sensors, wording)
        lines += self._constants_in_words(limit) if sensors.constants else []
        lines += in_words(sensors, self.slopes, limit) if self.slopes else []
        allowance = "on the domain, so any change can be larger by 2E"
        if self.changes is not None:
            triples = zip(outputs, self.changes, self.attained or [Fraction(0)] * len(outputs), strict=True)
            changes = [
                [f.label, f"± {above(most, 4)}" + f"  (at least {below(least, 4)}, in real arithmetic)" * (least > 0)]
                for f, most, least in triples
            ]
            lines += [*noise_in_words(sensors, wording), ("Worst change", changes)]
            allowance = "at the true and the measured point; the worst changes include that"
        execution = sensors.widened.execution([f.scale * noise.errors(sensors)[1][f.number] for f in outputs])
        return Statement(scope, lines, execution, f"each listed output, in the table's units, {allowance}")

    def _constants_in_words(self, limit: int | None) -> list[Line]:
        scope, groups = self.sensors.scope, self.sensors.groups
        places = {group: g for g, group in enumerate(groups)}

        def cell(k: int, group: Group) -> str:
            return f"{above(self.upper[k][places[group]], 4)} ({below(self.lower[k][places[group]], 4)})"

        meaning = "output's change per unit of input within the domain, in real arithmetic: at most (at least)"
        if any(low is not None and low == high for low, high in scope.box or ()):
            meaning += "; a fixed input cannot change there, and counts as 0"
        return [("Constants", meaning), *tabulated(self.sensors, groups, cell, limit)]


def legend(sensors: Sensors, wording: Wording) -> list[Line]:
    """What the groups and the outputs stand for."""
    groups, outputs, lines = sensors.groups, sensors.outputs, list[Line]()
    compound = [group for group in groups if len(group.inputs) > 1 or sensors.scale[group.inputs[0]] != 1]
    inputs = [f"{group.label} stands for {wording.inputs(group.inputs, sensors.scale)}" for group in compound]
    results = [f"{f.label} stands for {scaled(f.scale, f'f{f.number}')}" for f in outputs if f.scale != 1]
    for heading, entries in ("Inputs", inputs), ("Outputs", results):
        if entries:
            lines.append((heading, wording.listed(entries, "; ")))
    if any(len(group.inputs) > 1 for group in groups):
        lines.append(("Group norm", NORM_NAMES[sensors.norm]))
    return lines


def noise_in_words(sensors: Sensors, wording: Wording) -> list[tuple[str, str]]:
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
    signed: Slopes | None = None,
) -> Sensitivity:
    """From the proved answers to sensors.questions(), any bounds on the outputs' values, and any pair per output.

    `signed` is what `slopes.proved` gave, if the single inputs share a proof.
    """
    fields.require((signed is None) == (sensors.own is None), "entries without a bound of their own need signed slopes")
    require_answers(claims, sensors.questions())
    answers, outputs = iter(claims), sensors.outputs
    noise.errors(sensors)  # rejects a precision that is not the file's
    theorems = {entry: next(answers) for entry in sensors.bounded}
    singles = {(k, group.inputs[0]): theorem for (k, group), theorem in theorems.items() if len(group.inputs) == 1}
    narrowed = slopes.with_constants(signed or {}, sensors, singles)

    def known(k: int, group: Group) -> list[Any]:
        """Each has an upper and a lower bound on the entry's constant."""
        found = theorems.get((k, group)), narrowed[k, group.inputs[0]] if len(group.inputs) == 1 else None
        return [bounds for bounds in found if bounds is not None]

    entries = [{g: known(k, g) for g in sensors.groups} for k in range(len(outputs)) if sensors.constants]
    rows = [{group: min(bounds.upper for bounds in both) for group, both in row.items()} for row in entries]
    upper = tuple(tuple(map(up, row.values())) for row in rows)
    lower = tuple(tuple(down(max(bounds.lower for bounds in both)) for both in row.values()) for row in entries)
    if sensors.noise is None:
        return Sensitivity(sensors, upper, lower, None, None, narrowed)

    if not sensors.tabled:
        rows = [{group: next(answers).upper for group, _ in sensors.noisy} for _ in outputs if sensors.apart]
    sums = [sum(row[group] * size for group, size in sensors.noisy) for row in rows]
    joint = [claim.upper for claim in answers] if sensors.noisy else [Fraction(0)] * len(outputs)
    ways: list[Any] = [way for way in (sums, joint, noise.by_ranges(sensors, ends or {})) if way]
    changes = tuple(
        up(min(bound for bound in bounds if bound is not None) + noise.allowance(sensors, output))
        for output, *bounds in zip(outputs, *ways, strict=True)
    )
    attained = tuple(down(noise.attained(sensors, outputs[k], pair)) for k, pair in enumerate(pairs))
    return Sensitivity(sensors, upper, lower, changes, attained or None, narrowed)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    keys = "groups", "outputs", "norm", "scale", "noise", "upper", "lower", "changes"
    certificate = dict(certificate)
    shared, values, witnesses = (certificate.pop(key, None) for key in ("shared", "values", "witnesses"))
    part = None
    if "slopes" in certificate:
        part = fields.record(certificate.pop("slopes"), "the slopes", ("trees", "stars", "own"), ["headless"])
    scope, claim = opened(certificate, model, keys, ("valid", "attained", "ball", "signs"))
    sensors = read_sensors(scope, claim, None if part is None else fields.sequence(part["own"], "the list own"))
    fields.require(("signs" in claim) == (part is not None), "the signs and the proof of the slopes go together")
    fields.require(part is None or sensors.singles, "only a table with single inputs has signed slopes")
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
    ends = noise.proved_ends(sensors, shared, [] if values is None else values)
    found = derive(sensors, theorems, ends, pairs, None if part is None else slopes.proved(sensors, part))
    fields.require(part is None or claim["signs"] == found.signs, "the signs are not those that the proofs show")
    for k, output in enumerate(sensors.outputs):
        for g, group in enumerate(sensors.groups if sensors.constants else ()):
            implied = lower[k][g] <= found.lower[k][g] and found.upper[k][g] <= upper[k][g]
            fields.require(implied, f"the bounds for {output.name!r} in {group.name!r} are not proved")
        if changes is not None and found.changes is not None:
            fields.require(found.changes[k] <= changes[k], f"the worst change of {output.name!r} is not proved")
        if attained is not None and found.attained is not None:
            fields.require(attained[k] <= found.attained[k], f"the witness of {output.name!r} changes it by less")
    return Sensitivity(sensors, upper, lower, changes, attained, found.slopes).checked(model)
