"""The constant of each output with respect to each group of inputs, and the worst change under bounded noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from checker.claims.describe import NORM_NAMES, above, below, exactly, listed
from checker.claims.formats import Checked
from checker.claims.numbers import down, up
from checker.claims.scope import Scope, columns, opened, proved, rejecting, require_few, require_name, strings, table
from checker.errors import InputError
from checker.kernel import fields
from checker.kernel.claim import NORMS, Claim, Question
from checker.kernel.model.network import Network

FORMAT = "sensitivity-1"


class Group(NamedTuple):
    name: str
    inputs: tuple[int, ...]


class Output(NamedTuple):
    """In physical units, it is `scale` times the model's output `number`."""

    name: str
    number: int
    scale: Fraction


@dataclass(frozen=True)
class Sensors:
    """In physical units, input i is scale[i] times the model's. `noise` bounds the `norm` of each group's change."""

    scope: Scope
    groups: tuple[Group, ...]
    outputs: tuple[Output, ...]
    norm: str
    scale: tuple[Fraction, ...]
    noise: tuple[Fraction, ...] | None

    def questions(self) -> list[Question]:
        """The table row by row, and then per output all noisy groups together, if there are several."""
        self._validate()
        weighting = _diagonal(self.scale)
        result = [self._ask(output, g.inputs, self.norm, weighting) for output in self.outputs for g in self.groups]
        noisy = [(group, size) for group, size in zip(self.groups, self.noise or (), strict=False) if size]
        if len(noisy) > 1:
            weights = {i: self.scale[i] / size for group, size in noisy for i in group.inputs}
            weighting = _diagonal([weights.get(i, Fraction(1)) for i in range(len(self.scale))])
            result += [self._ask(output, tuple(sorted(weights)), "inf", weighting) for output in self.outputs]
        return result

    def _ask(self, output: Output, inputs: tuple[int, ...], norm: str, weighting: Any) -> Question:
        rows = ({output.number: output.scale},)
        return self.scope.question(norm=norm, outputs=rows, weighting=weighting, varying=inputs)

    def _validate(self) -> None:
        if not self.groups or not self.outputs:
            raise InputError("a table needs an input and an output")
        require_few((len(self.groups) + 1) * len(self.outputs), "group the inputs, or choose outputs")
        for names in [group.name for group in self.groups], [output.name for output in self.outputs]:
            for name in names:
                require_name(name)
            if len(set(names)) < len(names):
                raise InputError(f"the name {max(names, key=names.count)!r} is used twice")
        members = [i for group in self.groups for i in group.inputs]
        if len(set(members)) < len(members) or not all(group.inputs for group in self.groups):
            raise InputError("the groups must not overlap or be empty")
        if min(*self.scale, *(output.scale for output in self.outputs)) <= 0:
            raise InputError("each scale must be positive")
        if min(self.noise or (0,)) < 0:
            raise InputError("a noise bound must not be negative")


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

    @property
    def _scales(self) -> list[tuple[int, Fraction]]:
        """The rounding error is stated in the table's units."""
        return [(output.number, output.scale) for output in self.sensors.outputs]

    def to_json(self) -> dict[str, Any]:
        sensors = self.sensors
        return sensors.scope.to_json() | {
            "groups": [{"name": name, "inputs": list(inputs)} for name, inputs in sensors.groups],
            "outputs": [{"name": name, "output": k, "scale": str(scale)} for name, k, scale in sensors.outputs],
            "norm": sensors.norm,
            "scale": strings(sensors.scale),
            "noise": strings(sensors.noise),
            **{key: strings(getattr(self, key)) for key in ("upper", "lower", "changes")},
        }

    def checked(self, model: Any) -> Checked:
        summary = {
            "upper": [[above(bound) for bound in row] for row in self.upper],
            "lower": [[below(bound) for bound in row] for row in self.lower],
            "changes": None if self.changes is None else [above(change) for change in self.changes],
            "floating_point": self.sensors.scope.execution(self._scales),
            "claim": self.to_json(),
        }
        return Checked(self, self.subject, self._words(model), summary)

    def _words(self, model: Any) -> list[tuple[str, str]]:
        scope, groups, outputs, norm, scale, noise = vars(self.sensors).values()
        inputs = [(name, listed(_scaled(scale[i], f"x{i}") for i in members)) for name, members in groups]
        lines = scope.words(model)
        for label, meanings in ("Inputs", inputs), ("Outputs", [(n, _scaled(size, f"f{k}")) for n, k, size in outputs]):
            if legend := [f"{name} = {meaning}" for name, meaning in meanings if name != meaning]:
                lines.append((label, listed(legend, separator="; ")))
        if any(len(group.inputs) > 1 for group in groups):
            lines.append(("Group norm", NORM_NAMES[norm]))
        cells = [
            [group.name, *(f"{above(u[g], 4)} ({below(v[g], 4)})" for u, v in zip(self.upper, self.lower, strict=True))]
            for g, group in enumerate(groups)
        ]
        lines.append(("Constants", "output's change per unit of input, in real arithmetic: at most (at least)"))
        lines += columns("", [["", *(output.name for output in outputs)], *cells])
        if noise is None or self.changes is None:
            return [*lines, scope.arithmetic("so any change can be larger by 2E", self._scales)]
        sizes = (f"{group.name} ± {exactly(size)}" for group, size in zip(groups, noise, strict=True))
        changes = [[output.name, f"± {above(change, 4)}"] for output, change in zip(outputs, self.changes, strict=True)]
        return [
            *lines,
            ("Noise", f"{listed(sizes)}, all at once, with the true and the measured point in the domain"),
            *columns("Worst change", changes),
            scope.arithmetic("the worst changes include that", self._scales),
        ]


def _scaled(scale: Fraction, symbol: str) -> str:
    return symbol if scale == 1 else f"{exactly(scale)} {symbol}"


def derive(sensors: Sensors, claims: Sequence[Claim]) -> Sensitivity:
    """From the proved answers to sensors.questions()."""
    height, width, errors = len(sensors.outputs), len(sensors.groups), sensors.scope.errors()
    rows = [claims[k * width : (k + 1) * width] for k in range(height)]
    changes = None
    if sensors.noise is not None:
        sums = [sum(c.upper * size for c, size in zip(row, sensors.noise, strict=True)) for row in rows]
        joint = [claim.upper for claim in claims[height * width :]] or sums
        changes = tuple(
            up(min(apart, together) + 2 * output.scale * errors[output.number])
            for apart, together, output in zip(sums, joint, sensors.outputs, strict=True)
        )
    upper = tuple(tuple(up(claim.upper) for claim in row) for row in rows)
    return Sensitivity(sensors, upper, tuple(tuple(down(claim.lower) for claim in row) for row in rows), changes)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    keys = "groups", "outputs", "norm", "scale", "noise", "upper", "lower", "changes"
    scope, claim = opened(certificate, model, keys)
    sensors = _sensors(scope, claim)
    with rejecting():
        questions = sensors.questions()
    height, width = len(sensors.outputs), len(sensors.groups)
    upper, lower = (table(claim[key], f"the {key} bounds", height, width) for key in ("upper", "lower"))
    fields.require((claim["changes"] is None) == (sensors.noise is None), "the noise and the changes go together")
    changes = None if claim["changes"] is None else fields.numbers(claim["changes"], "the changes", height)

    found = derive(sensors, proved(scope.network, questions, certificate["proofs"]))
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
        fields.text(claim["norm"], "the norm", NORMS),
        fields.numbers(claim["scale"], "the scale", network.inputs),
        None if claim["noise"] is None else fields.numbers(claim["noise"], "the noise", len(groups)),
    )
