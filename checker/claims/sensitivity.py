"""The constant of each output with respect to each group of inputs, and the worst change under bounded noise."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from checker.claims.describe import NORM_NAMES, SHOWN, Checked, Wording, above, below, exactly, named, scaled
from checker.claims.numbers import down, up
from checker.claims.scope import (
    Scope,
    Statement,
    box_from,
    is_name,
    opened,
    proved,
    require_answers,
    require_few,
    strings,
    table,
)
from checker.errors import InputError, rejecting
from checker.kernel import Box, Domain, Network, Norm, Question, Theorem, fields

FORMAT = "sensitivity-2"
FEWER = "group the inputs, or choose outputs"


class Group(NamedTuple):
    name: str
    inputs: tuple[int, ...]

    @property
    def label(self) -> str:
        return named(f"x{self.inputs[0]}", self.name) if len(self.inputs) == 1 else f"group {self.name!r}"


class Output(NamedTuple):
    """In physical units, it is `scale` times the model's output `number`."""

    name: str
    number: int
    scale: Fraction

    @property
    def label(self) -> str:
        return named(f"f{self.number}", self.name)


@dataclass(frozen=True)
class Sensors:
    """In physical units, input i is scale[i] times the model's.

    The true point lies in the scope's box. The measured point lies in `valid`, and differs from the true one in each
    group by at most its `noise`, in the `norm`.
    """

    scope: Scope
    groups: tuple[Group, ...]
    outputs: tuple[Output, ...]
    norm: Norm
    scale: tuple[Fraction, ...]
    noise: tuple[Fraction, ...] | None
    valid: Box | None

    @cached_property
    def noisy(self) -> list[tuple[Group, Fraction]]:
        return [(group, size) for group, size in zip(self.groups, self.noise or (), strict=False) if size]

    @cached_property
    def widened(self) -> Scope:
        """Its box holds every true and every measured point."""
        if self.scope.box is None:
            return self.scope
        box, valid = list(self.scope.box), Domain(self.valid).hull(len(self.scale))
        for group, size in self.noisy:
            for i in group.inputs:
                (low, high), (least, most), reach = box[i], valid[i], size / self.scale[i]
                if low is not None:
                    low = low - reach if least is None else min(low, max(low - reach, least))
                if high is not None:
                    high = high + reach if most is None else max(high, min(high + reach, most))
                box[i] = low, high
        return replace(self.scope, box=tuple(box))

    def questions(self) -> list[Question]:
        """Three parts, each output by output: the table on the box; the noisy groups on the widened box, if that is
        another; and on the widened box all noisy groups together, if there are several."""
        self.validate()
        asked = [(self.scope, output, group) for output in self.outputs for group in self.groups]
        if self.widened.box != self.scope.box:
            asked += [(self.widened, output, group) for output in self.outputs for group, _ in self.noisy]
        require_few(len(asked) + len(self.outputs), FEWER)
        weighting = _diagonal(self.scale)
        result = [_ask(scope, output, group.inputs, self.norm, weighting) for scope, output, group in asked]
        if len(self.noisy) > 1:
            weights = {i: self.scale[i] / size for group, size in self.noisy for i in group.inputs}
            weighting = _diagonal([weights.get(i, Fraction(1)) for i in range(len(self.scale))])
            result += [
                _ask(self.widened, output, tuple(sorted(weights)), Norm.INF, weighting) for output in self.outputs
            ]
        return result

    def validate(self) -> None:
        if not self.groups or not self.outputs:
            raise InputError("a table needs an input and an output")
        require_few((len(self.groups) + 1) * len(self.outputs), FEWER)
        Question(self.scope.network.digest, Domain(self.valid)).validate(self.scope.network)
        for names in [group.name for group in self.groups], [output.name for output in self.outputs]:
            for name in names:
                if not is_name(name):
                    raise InputError(f"a name has 1 to 100 printable characters, unlike {reprlib.repr(name)}")
            if len(set(names)) < len(names):
                raise InputError(f"the name {max(names, key=names.count)!r} is used twice")
        members = [i for group in self.groups for i in group.inputs]
        if len(set(members)) < len(members) or not all(group.inputs for group in self.groups):
            raise InputError("the groups must not overlap or be empty")
        if min(*self.scale, *(output.scale for output in self.outputs)) <= 0:
            raise InputError("each scale must be positive")
        if min(self.noise or (0,)) < 0:
            raise InputError("a noise bound must not be negative")


def _ask(scope: Scope, output: Output, inputs: tuple[int, ...], norm: Norm, weighting: Any) -> Question:
    return scope.question(norm=norm, outputs=({output.number: output.scale},), weighting=weighting, varying=inputs)


def _diagonal(weights: Sequence[Fraction]) -> tuple[dict[int, Fraction], ...] | None:
    return None if set(weights) == {1} else tuple({i: weight} for i, weight in enumerate(weights))


@dataclass(frozen=True)
class Sensitivity:
    """lower[k][g] <= the constant of output k in group g <= upper[k][g]. The noise moves it by changes[k] at most."""

    sensors: Sensors
    upper: tuple[tuple[Fraction, ...], ...]
    lower: tuple[tuple[Fraction, ...], ...]
    changes: tuple[Fraction, ...] | None

    @property
    def subject(self) -> Network:
        """What the embedded proofs are about."""
        return self.sensors.scope.network

    def to_json(self) -> dict[str, Any]:
        sensors = self.sensors
        return sensors.scope.to_json() | {
            "groups": [{"name": name, "inputs": list(inputs)} for name, inputs in sensors.groups],
            "outputs": [{"name": name, "output": k, "scale": str(scale)} for name, k, scale in sensors.outputs],
            "norm": sensors.norm.value,
            "scale": strings(sensors.scale),
            "noise": strings(sensors.noise),
            "valid": strings(sensors.valid),
            **{key: strings(getattr(self, key)) for key in ("upper", "lower", "changes")},
        }

    def checked(self, model: Any) -> Checked:
        summary = {
            "upper": [[above(bound) for bound in row] for row in self.upper],
            "lower": [[below(bound) for bound in row] for row in self.lower],
            "changes": None if self.changes is None else [above(change) for change in self.changes],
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
        lines += [("Constants", meaning), ("", [["", *(output.label for output in outputs)], *cells])]
        allowance = "on the domain, so any change can be larger by 2E"
        if self.changes is not None:
            changes = [
                [output.label, f"± {above(change, 4)}"] for output, change in zip(outputs, self.changes, strict=True)
            ]
            lines += [*_noise_in_words(sensors, wording), ("Worst change", changes)]
            allowance = "at the true and the measured point; the worst changes include that"
        execution = sensors.widened.execution([(output.number, output.scale) for output in outputs])
        return Statement(scope, lines, execution, f"each listed output, in the table's units, {allowance}")


def _noise_in_words(sensors: Sensors, wording: Wording) -> list[tuple[str, str]]:
    sizes = wording.listed(f"{group.label} ± {exactly(size)}" for group, size in sensors.noisy)
    if sensors.valid is None:
        measured = "lies anywhere within the noise of it"
    elif sensors.valid == sensors.scope.box:
        measured = "does too, so noise counts only as far as the domain reaches, and on a fixed input not at all"
    else:
        measured = f"lies within the noise of it, and has {wording.box(sensors.valid)}"
    return [
        ("Noise", f"{sizes}, all at once; none on any other input" if sizes else "none"),
        ("Measured", f"the true point lies in the domain, and the measured point {measured}"),
    ]


def derive(sensors: Sensors, claims: Sequence[Theorem]) -> Sensitivity:
    """From the proved answers to sensors.questions()."""
    require_answers(claims, sensors.questions())
    answers, errors = iter(claims), sensors.widened.errors()
    rows = [{group: next(answers) for group in sensors.groups} for _ in sensors.outputs]
    changes = None
    if sensors.noise is not None:
        wide = rows
        if sensors.widened.box != sensors.scope.box:
            wide = [{group: next(answers) for group, _ in sensors.noisy} for _ in sensors.outputs]
        sums = [sum(row[group].upper * size for group, size in sensors.noisy) for row in wide]
        joint = [claim.upper for claim in answers] or sums
        changes = tuple(
            up(min(apart, together) + 2 * output.scale * errors[output.number])
            for apart, together, output in zip(sums, joint, sensors.outputs, strict=True)
        )
    upper = tuple(tuple(up(claim.upper) for claim in row.values()) for row in rows)
    lower = tuple(tuple(down(claim.lower) for claim in row.values()) for row in rows)
    return Sensitivity(sensors, upper, lower, changes)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    keys = "groups", "outputs", "norm", "scale", "noise", "upper", "lower", "changes"
    scope, claim = opened(certificate, model, keys, ("valid",))
    sensors = _sensors(scope, claim)
    with rejecting():
        questions = sensors.questions()
    height, width = len(sensors.outputs), len(sensors.groups)
    upper, lower = (table(claim[key], f"the {key} bounds", height, width) for key in ("upper", "lower"))
    fields.require((claim["changes"] is None) == (sensors.noise is None), "the noise and the changes go together")
    changes = None if claim["changes"] is None else fields.numbers(claim["changes"], "the changes", height)

    found = derive(sensors, proved(scope.network, len(questions), certificate["proofs"]))
    for k, output in enumerate(sensors.outputs):
        for g, group in enumerate(sensors.groups):
            implied = lower[k][g] <= found.lower[k][g] and found.upper[k][g] <= upper[k][g]
            fields.require(implied, f"the bounds for {output.name!r} in {group.name!r} are not proved")
        if changes is not None and found.changes is not None:
            fields.require(found.changes[k] <= changes[k], f"the worst change of {output.name!r} is not proved")
    return Sensitivity(sensors, upper, lower, changes).checked(model)


def _sensors(scope: Scope, claim: dict[str, Any]) -> Sensors:
    network = scope.network

    def group(value: Any) -> Group:
        members = fields.sequence(fields.record(value, "a group", ("name", "inputs"))["inputs"], "a group's inputs")
        inputs = tuple(fields.integer(i, "an input", 0, network.inputs - 1) for i in members)
        return Group(fields.text(value["name"], "a name"), inputs)

    def output(value: Any) -> Output:
        fields.record(value, "an output", ("name", "output", "scale"))
        number = fields.integer(value["output"], "an output", 0, network.outputs - 1)
        return Output(fields.text(value["name"], "a name"), number, fields.number(value["scale"], "a scale"))

    groups = tuple(map(group, fields.sequence(claim["groups"], "the groups")))
    return Sensors(
        scope,
        groups,
        tuple(map(output, fields.sequence(claim["outputs"], "the outputs"))),
        Norm(fields.text(claim["norm"], "the norm", tuple(Norm))),
        fields.numbers(claim["scale"], "the scale", network.inputs),
        None if claim["noise"] is None else fields.numbers(claim["noise"], "the noise", len(groups)),
        box_from(claim.get("valid", claim["box"])),  # left out, the measured point too lies in the box
    )
