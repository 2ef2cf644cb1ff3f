"""certify.sensitivity: a table of constants, and the worst change of each output under noise."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, Unpack

from certify.tasks.derived import Common, Derived, Job
from certify.tasks.slopes import tabulate
from checker.claims.floating_point.execution import output_errors
from checker.claims.sensitivity import Sensitivity, monotone
from checker.claims.sensitivity.sensors import Group, Output, Sensors
from checker.errors import InputError
from checker.readers import questions
from checker.readers.domains import arrays, numbers


def sensitivity(
    model: Any,
    *,
    inputs: Any = None,
    outputs: Any = None,
    noise: Any = None,
    constants: bool = True,
    norm: Any = None,
    scale: Any = 1,
    output_scale: Any = 1,
    increasing: Any = None,
    decreasing: Any = None,
    **common: Unpack[Common],
) -> Derived[Sensitivity]:
    """The options are those of `lipcert sensitivity`. `inputs`, `outputs` and `noise` also take a dict by name.

    `constants=False` is --no-constants. `increasing` and `decreasing` take "K:I", or a list of those or of
    pairs (K, I); the result's `verdict` says whether they are proved.
    """
    job = Job(model, common, metric={"norm": norm, "scale": scale})
    network = job.scope.network
    names = job.scope.names or [f"x{i}" for i in range(network.inputs)]
    output_names = [f"f{k}" for k in range(network.outputs)]
    groups = tuple(Group(*pair) for pair in _named(inputs, "input", names))
    scales, chosen = _sized(output_scale, "--output-scale", output_names, "outputs"), []
    for name, members in _named(outputs, "output", output_names):
        if len(members) > 1:
            raise InputError(f"the name {name!r} stands for several outputs; give each its own")
        chosen.append(Output(name, members[0], scales[members[0]]))
    sensors = Sensors(
        job.scope,
        groups,
        tuple(chosen),
        questions.ask(network, norm=norm).norm,
        _sized(scale, "--scale", names, "inputs"),
        None if noise is None else _noise(noise, groups, inputs is not None),
        questions.ask(network, box=common.get("clip")).domain.box,
        bool(constants),
        frozenset() if constants and any(len(group.inputs) == 1 for group in groups) else None,
    )
    sensors.validate()
    if job.scope.precision and output_errors(network, sensors.widened.box, job.scope.accuracy).precision is None:
        sensors = replace(sensors, scope=replace(job.scope, precision=None))
    by_name = {f.name: f.number for f in chosen}, {group.name: group.inputs[0] for group in sensors.singles}
    trends = monotone.required({"increasing": increasing, "decreasing": decreasing}, network, job.scope.whole, *by_name)
    if missing := [t for t in trends if t.output not in by_name[0].values() or t.input not in by_name[1].values()]:
        raise InputError(f"the table needs output {missing[0].output}, and input {missing[0].input} by itself")
    claim, certificate = tabulate(sensors, job.settings, trends)
    verdict = monotone.judge(claim, network, job.scope.whole, trends) if trends else None
    return Derived(claim, certificate, job.model, job.model_bytes, network, ("attained",), verdict=verdict)


def _pairs(given: Any) -> list[tuple[str, Any]]:
    """(name, value) from a dict, or from entries NAME=VALUE or VALUE. The name may be empty."""
    if isinstance(given, Mapping):
        return [(str(name).strip(), value) for name, value in given.items()]
    entries = given if isinstance(given, list | tuple | range) else [given]
    parts = [entry.rpartition("=") if isinstance(entry, str) else ("", "", entry) for entry in entries]
    return [(name.strip(), value) for name, _, value in parts]


def _named(given: Any, noun: str, defaults: Sequence[str]) -> list[tuple[str, tuple[int, ...]]]:
    """Indices without a name stand each for itself, under its name in `defaults`."""
    count = len(defaults)
    result: list[tuple[str, tuple[int, ...]]] = []
    for name, value in _pairs(range(count) if given is None else given):
        members = arrays.indices(value, f"--{noun}", count, noun)
        result += [(name, members)] if name else [(defaults[i], (i,)) for i in members]
    return result


def _sized(given: Any, what: str, names: Sequence[str], noun: str) -> tuple[Fraction, ...]:
    """A number for each of the `names`, by position."""
    arrays.require_order(given, what, names)
    count = len(names)
    entries = [numbers.finite(entry, what) for entry in arrays.read(given, what).flat]
    if len(entries) not in (1, count):
        raise InputError(f"{what} has {len(entries)} numbers, but there are {count} {noun}")
    return tuple(entries * (count // len(entries)))


def _noise(given: Any, groups: Sequence[Group], chosen: bool) -> tuple[Fraction, ...]:
    pairs = _pairs(given)
    if not any(name for name, _ in pairs):
        source = pairs[0][1] if len(pairs) == 1 else given
        if chosen and arrays.is_file(source):
            raise InputError("with --input, write --noise NAME=SIZE: a file's rows are not matched by name")
        return _sized(source, "--noise", [group.name for group in groups], "inputs or groups")
    sizes: dict[Group, Fraction] = {}
    for name, value in pairs:
        exact = [group for group in groups if group.name == name]
        found = exact or [g for g in groups if name.casefold() == arrays.bare(g.name)]
        found = found or [g for g in groups if [name] == [f"x{i}" for i in g.inputs]]
        if len(found) != 1 or found[0] in sizes:
            known = reprlib.repr([group.name for group in groups])
            raise InputError(f"--noise: {name!r} must name one of {known}, and only once")
        sizes[found[0]] = numbers.finite(value, "--noise")
    if missing := [group.name for group in groups if group not in sizes]:
        raise InputError(f"--noise has no bound for {missing[0]!r}; write 0 if it is exact")
    return tuple(sizes[group] for group in groups)
