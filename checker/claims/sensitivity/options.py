"""From the options of `lipcert sensitivity`, which a required budget shares, to the Sensors that they state."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from checker.claims.scope import Scope
from checker.claims.sensitivity.sensors import Group, Output, Sensors
from checker.errors import InputError
from checker.readers import questions
from checker.readers.domains import arrays, numbers


def sensors(
    scope: Scope,
    inputs: Any,
    outputs: Any,
    constants: bool,
    *,
    noise: Any = None,
    norm: Any = None,
    scale: Any = 1,
    output_scale: Any = 1,
    clip: Any = None,
) -> Sensors:
    network = scope.network
    names = scope.names or [f"x{i}" for i in range(network.inputs)]
    output_names = [f"f{k}" for k in range(network.outputs)]
    groups = tuple(Group(*pair) for pair in _named(inputs, "input", names))
    scales, chosen = _sized(output_scale, "--output-scale", output_names, "outputs"), []
    for name, members in _named(outputs, "output", output_names):
        if len(members) > 1:
            raise InputError(f"the name {name!r} stands for several outputs; give each its own")
        chosen.append(Output(name, members[0], scales[members[0]]))
    stated = Sensors(
        scope,
        groups,
        tuple(chosen),
        questions.ask(network, norm=norm).norm,
        _sized(scale, "--scale", names, "inputs"),
        None if noise is None else _noise(noise, groups, inputs is not None),
        questions.ask(network, box=clip).domain.box,
        constants,
        frozenset() if constants and any(len(group.inputs) == 1 for group in groups) else None,
    )
    stated.validate()
    return stated


def limits(given: Any, outputs: Sequence[Output], chosen: bool) -> tuple[Fraction, ...]:
    """--change-at-most, for each output. If the user has `chosen` those, their order is too easy to mistake."""
    what, pairs, names = "--change-at-most", _pairs(given), [output.name for output in outputs]
    if any(name for name, _ in pairs):
        sizes = _by_name(pairs, what, names, [f"f{output.number}" for output in outputs], "leave it out with --output")
    else:
        sizes = _sized(pairs[0][1] if len(pairs) == 1 else given, what, names, "outputs")
        if chosen and len(set(sizes)) > 1:
            raise InputError(f"with --output, write {what} NAME=C for each, as in {names[0]}=0.5")
    if min(sizes) < 0:
        raise InputError(f"{what} must not be negative")
    return sizes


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
    pairs, names = _pairs(given), [group.name for group in groups]
    if not any(name for name, _ in pairs):
        source = pairs[0][1] if len(pairs) == 1 else given
        if chosen and arrays.is_file(source):
            raise InputError("with --input, write --noise NAME=SIZE: a file's rows are not matched by name")
        return _sized(source, "--noise", names, "inputs or groups")
    symbols = [f"x{group.inputs[0]}" if len(group.inputs) == 1 else None for group in groups]
    return _by_name(pairs, "--noise", names, symbols, "write 0 if it is exact")


def _by_name(
    pairs: Sequence[tuple[str, Any]], what: str, names: Sequence[str], symbols: Sequence[str | None], advice: str
) -> tuple[Fraction, ...]:
    """A number for each of the `names`. One is matched as it is, or else without its unit, or else by its symbol."""
    sizes: dict[int, Fraction] = {}
    for name, value in pairs:
        found = [k for k, known in enumerate(names) if known == name]
        found = found or [k for k, known in enumerate(names) if name.casefold() == arrays.bare(known)]
        found = found or [k for k, symbol in enumerate(symbols) if symbol == name]
        if len(found) != 1 or found[0] in sizes:
            raise InputError(f"{what}: {name!r} must name one of {reprlib.repr(names)}, and only once")
        sizes[found[0]] = numbers.finite(value, what)
    if missing := [name for k, name in enumerate(names) if k not in sizes]:
        raise InputError(f"{what} has no bound for {missing[0]!r}; {advice}")
    return tuple(sizes[k] for k in range(len(names)))
