"""What a sensitivity claim is about: the groups of inputs, the outputs, their units, and the noise."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from checker.claims.describe import named
from checker.claims.numbers import up
from checker.claims.scope import Scope, box_from, is_name, require_few, strings
from checker.errors import InputError
from checker.kernel import Box, Domain, Norm, Question, Rows, fields, root_above

FEWER = "group the inputs, choose outputs, or give --no-constants"
MAX_ENTRIES = 200_000
MAX_APART = 256  # bounds of single noisy groups beside signed slopes; past that, the joint bound serves alone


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


@dataclass(frozen=True, eq=False)
class Sensors:
    """In physical units, input i is scale[i] times the model's.

    The true point lies in the scope's domain. The measured point lies in `valid`, and differs from the true one in each
    group by at most its `noise`, in the `norm`. Without `constants`, only the worst changes are asked for.

    With `own`, all single inputs share a proof of signed slopes, and only these entries (place of the output, input)
    have a Lipschitz bound too. With None, every entry has one.
    """

    scope: Scope
    groups: tuple[Group, ...]
    outputs: tuple[Output, ...]
    norm: Norm
    scale: tuple[Fraction, ...]
    noise: tuple[Fraction, ...] | None
    valid: Box | None
    constants: bool = True
    own: frozenset[tuple[int, int]] | None = None

    @cached_property
    def singles(self) -> list[Group]:
        """The groups of the table that have a signed slope."""
        return [group for group in self.groups if len(group.inputs) == 1 and self.constants]

    @cached_property
    def bounded(self) -> list[tuple[int, Group]]:
        """The entries of the table that have a Lipschitz bound."""
        entries = ((k, group) for k in range(len(self.outputs)) for group in self.groups if self.constants)
        return [(k, g) for k, g in entries if self.own is None or len(g.inputs) > 1 or (k, *g.inputs) in self.own]

    @cached_property
    def noisy(self) -> list[tuple[Group, Fraction]]:
        return [(group, size) for group, size in zip(self.groups, self.noise or (), strict=False) if size]

    @property
    def boxed(self) -> bool:
        """Whether the noise fills a box."""
        return self.norm is Norm.INF or all(len(group.inputs) == 1 for group, _ in self.noisy)

    @cached_property
    def reach(self) -> Fraction:
        """At least the norm of all the noise together, in physical units."""
        return up(root_above(self.norm.squared([Fraction(0), *(size for _, size in self.noisy)])))

    @cached_property
    def widened(self) -> Scope:
        """Its domain holds every true and every measured point."""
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
        ball = self.scope.ball and self.scope.ball._replace(radius=self.scope.ball.radius + self.reach)
        return replace(self.scope, box=tuple(box), ball=ball)

    @property
    def tabled(self) -> bool:
        """Whether the table's constants hold wherever the noise can reach."""
        return self.constants and (self.widened.box, self.widened.ball) == (self.scope.box, self.scope.ball)

    @property
    def apart(self) -> bool:
        """Whether the noisy groups need bounds of their own on the widened domain, besides any in the table."""
        if self.constants:
            many = len(self.noisy) > 1 and len(self.noisy) * len(self.outputs) > MAX_APART
            return not self.tabled and not (many and self.boxed and self.own is not None)
        return len(self.noisy) == 1 or not self.boxed

    def signed_question(self) -> Question:
        """All outputs, in all single inputs."""
        rows = tuple({output.number: output.scale} for output in self.outputs)
        varying = tuple(sorted(group.inputs[0] for group in self.singles))
        return self.scope.question(norm=self.norm, outputs=rows, weighting=_diagonal(self.scale), varying=varying)

    def questions(self) -> list[Question]:
        """Three parts, each output by output: the `bounded` entries; the noisy groups on the widened domain, if
        they are taken `apart`; and there all noisy groups together, if there are several."""
        self.validate()
        asked = [(self.scope, self.outputs[k], group) for k, group in self.bounded]
        if self.apart:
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
        if (entries := len(self.groups) * self.constants * len(self.outputs)) > MAX_ENTRIES:
            raise InputError(f"the table has {entries:,} entries, more than the limit of {MAX_ENTRIES:,}; {FEWER}")
        require_few(len(self.bounded) + len(self.outputs), FEWER)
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
        if self.noise is None and not self.constants:
            raise InputError("--no-constants needs --noise, or nothing is left to bound")

    def to_json(self) -> dict[str, Any]:
        return self.scope.to_json() | {
            "groups": [{"name": name, "inputs": list(inputs)} for name, inputs in self.groups],
            "outputs": [{"name": name, "output": k, "scale": str(scale)} for name, k, scale in self.outputs],
            "norm": self.norm.value,
            "scale": strings(self.scale),
            "noise": strings(self.noise),
            "valid": strings(self.valid),
        }


def _ask(scope: Scope, output: Output, inputs: tuple[int, ...], norm: Norm, weighting: Any) -> Question:
    return scope.question(norm=norm, outputs=({output.number: output.scale},), weighting=weighting, varying=inputs)


def _diagonal(weights: Sequence[Fraction]) -> Rows | None:
    return None if set(weights) == {1} else tuple({i: weight} for i, weight in enumerate(weights))


def read_sensors(scope: Scope, claim: dict[str, Any], own: list[Any] | None = None) -> Sensors:
    """A ball is measured as the groups are, in physical units."""
    network = scope.network

    def group(value: Any) -> Group:
        members = fields.sequence(fields.record(value, "a group", ("name", "inputs"))["inputs"], "a group's inputs")
        inputs = tuple(fields.integer(i, "an input", 0, network.inputs - 1) for i in members)
        return Group(fields.text(value["name"], "a name"), inputs)

    def output(value: Any) -> Output:
        fields.record(value, "an output", ("name", "output", "scale"))
        number = fields.integer(value["output"], "an output", 0, network.outputs - 1)
        return Output(fields.text(value["name"], "a name"), number, fields.number(value["scale"], "a scale"))

    def entry(value: Any) -> tuple[int, int]:
        k, i = fields.integers(value, "an entry with a bound of its own", 2, 0, 1 << 31)
        return k, i

    groups = tuple(map(group, fields.sequence(claim["groups"], "the groups")))
    scale = fields.numbers(claim["scale"], "the scale", network.inputs)
    return Sensors(
        scope if scope.ball is None else replace(scope, weighting=_diagonal(scale)),
        groups,
        tuple(map(output, fields.sequence(claim["outputs"], "the outputs"))),
        Norm(fields.text(claim["norm"], "the norm", tuple(Norm))),
        scale,
        None if claim["noise"] is None else fields.numbers(claim["noise"], "the noise", len(groups)),
        box_from(claim.get("valid", claim["box"])),  # left out, the measured point too lies in the box
        claim["upper"] is not None,
        None if own is None else frozenset(map(entry, own)),
    )
