"""A plant in its author's names and expressions, as a certificate states it, and what that means to the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

from checker.errors import InputError
from checker.kernel import Plant, fields
from checker.readers.plants.expressions import Expressions
from checker.readers.plants.program import Value, last_variable, variable

Ends: TypeAlias = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Description:
    """`law` gives the next states, or with a `period` their derivatives. A parameter is an expression in earlier
    parameters, or an interval. A definition names an expression in all that, the states, and earlier definitions.

    `disturbance` bounds what is added to each entry of the law, and `noise` what is added to each observation.
    """

    states: tuple[str, ...]
    controls: tuple[str, ...]
    parameters: tuple[tuple[str, str | Ends], ...]
    definitions: tuple[tuple[str, str], ...]
    observations: tuple[str, ...]
    law: tuple[str, ...]
    period: Fraction | None
    disturbance: tuple[Fraction, ...]
    noise: tuple[Fraction, ...]

    @property
    def key(self) -> str:
        return "next" if self.period is None else "derivative"

    @cached_property
    def uncertain(self) -> dict[str, Ends]:
        """The kernel's parameters, in order, by a name for messages."""
        found = {name: value for name, value in self.parameters if not isinstance(value, str)}
        found |= {f"disturbance of {name}": (-w, w) for name, w in zip(self.states, self.disturbance, strict=True) if w}
        return found | {f"noise of observation {k}": (-v, v) for k, v in enumerate(self.noise, 1) if v}

    @cached_property
    def plant(self) -> Plant:
        if min((*self.disturbance, *self.noise), default=0) < 0:
            raise InputError("a bound on the plant's disturbance or noise is negative")
        count = len(self.states) + len(self.uncertain)
        spare = map(variable, range(len(self.states), count))  # taken in the order of `uncertain`
        scope = Expressions(barred(self.states, self.controls, dict(self.parameters), dict(self.definitions)))
        for name, given in self.parameters:
            where = f"the plant's parameter {name[:100]!r}"
            scope.define(
                name, scope.parse(given, where) if isinstance(given, str) else next(spare), "the plant's parameters"
            )
        for key, names, first in ("states", self.states, 0), ("controls", self.controls, count):
            for k, name in enumerate(names, first):
                scope.define(name, variable(k), f"the plant's {key}")
        for name, text in self.definitions:
            scope.define(name, scope.parse(text, f"the plant's definition {name[:100]!r}"), "the plant's definitions")

        def parsed(key: str, texts: Sequence[str], bounds: Sequence[Fraction]) -> list[Value]:
            values = [scope.parse(text, f"the plant's {key}, entry {k}") for k, text in enumerate(texts, 1)]
            return [scope.program.add(a, next(spare)) if b else a for a, b in zip(values, bounds, strict=True)]

        law = parsed(self.key, self.law, self.disturbance)
        observations = parsed("observations", self.observations, self.noise)
        for k, value in enumerate(observations, 1):
            if (control := last_variable(value) - count) >= 0:
                raise InputError(
                    f"the plant's observations, entry {k}: it depends on the control {self.controls[control]!r}"
                )
        formulas = scope.program.formulas
        parts = formulas(observations, count), formulas(law, count + len(self.controls))
        return Plant(*parts, tuple(self.uncertain.values()), self.period)

    def to_json(self) -> dict[str, Any]:
        return {
            "states": [*self.states],
            "controls": [*self.controls],
            "parameters": [[name, x if isinstance(x, str) else [*map(str, x)]] for name, x in self.parameters],
            "definitions": [*map(list, self.definitions)],
            "observations": [*self.observations],
            self.key: [*self.law],
            **({} if self.period is None else {"period": str(self.period)}),
            "disturbance": [*map(str, self.disturbance)],
            "noise": [*map(str, self.noise)],
        }

    @staticmethod
    def from_json(value: Any, inputs: int, outputs: int) -> Description:
        """For a model with so many inputs and outputs."""
        law = ("derivative", "period") if "period" in fields.mapping(value, "the plant") else ("next",)
        keys = "states", "controls", "parameters", "definitions", "observations", "disturbance", "noise"
        fields.record(value, "the plant", (*keys, *law))

        def texts(key: str, length: int | None = None) -> tuple[str, ...]:
            entries = fields.sequence(value[key], f"the plant's {key}", length)
            return tuple(fields.text(entry, f"each entry of the plant's {key}") for entry in entries)

        def named(key: str) -> Any:
            found = []
            for entry in fields.sequence(value[key], f"the plant's {key}"):
                name, given = fields.sequence(entry, f"each of the plant's {key}", 2)
                ranged = key == "parameters" and isinstance(given, list)
                given = fields.numbers(given, "an interval", 2) if ranged else fields.text(given, "an expression")
                found.append((fields.text(name, "a name"), given))
            fields.require(len(dict(found)) == len(found), f"two of the plant's {key} have the same name")
            return tuple(found)

        states = texts("states")
        return Description(
            states,
            texts("controls", outputs),
            named("parameters"),
            named("definitions"),
            texts("observations", inputs),
            texts(law[0], len(states)),
            fields.number(value["period"], "the period") if "period" in value else None,
            fields.numbers(value["disturbance"], "the disturbance", len(states)),
            fields.numbers(value["noise"], "the noise", inputs),
        )


def barred(states: Sequence[str], controls: Sequence[str], parameters: Any, definitions: Any) -> dict[str, str]:
    """Why each name cannot be used where it is not yet known."""
    early = {name: f"{name!r} is used before it is defined" for name in (*parameters, *definitions)}
    varies = "is no constant; an expression in the states and controls belongs under definitions"
    return early | {name: f"{name!r} {varies}" for name in (*states, *controls)}
