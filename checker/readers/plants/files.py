"""A plant's TOML file or dict, in the spellings that people use. docs/reference/plants.md lists the keys."""

from __future__ import annotations

import math
import os
import reprlib
import tomllib
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from checker.errors import InputError, Rejected
from checker.kernel import Box, FiniteBox, Network
from checker.kernel.loops.claim import MAX_STATES
from checker.options import DOMAIN_OPTIONS
from checker.readers.domains import arrays, boxes, numbers
from checker.readers.domains.numbers import Extended
from checker.readers.plants import advice
from checker.readers.plants.description import Description, barred
from checker.readers.plants.expressions import Expressions, plain
from checker.readers.plants.program import ends, last_variable, variable
from checker.system.files import read_bytes

ONE_STEP = "A", "B", "box", "disturbance", "center"
GENERAL = "states", "controls", "observations", "next", "derivative", "period", "parameters", "definitions", "noise"
KEYS = *GENERAL, "start", "safe", *ONE_STEP
MAX_BYTES = 1 << 20
DIGITS = 12  # of an end that is irrational


class Asked(NamedTuple):
    """Without a `start` or a `center`, those are the search's to choose."""

    description: Description
    start: FiniteBox | None
    safe: Box
    center: tuple[Fraction, ...] | None


class Linear(NamedTuple):
    """x+ = a x + b u + w, with abs(w) <= disturbance."""

    a: tuple[tuple[Fraction, ...], ...]
    b: tuple[tuple[Fraction, ...], ...]
    disturbance: tuple[Fraction, ...] | None
    center: tuple[Fraction, ...] | None


def with_boxes(source: Any, start: Any, safe: Any) -> dict[str, Any]:
    """The plant's settings. A `start` or a `safe` box replaces its own, and its `box`."""
    given = settings_of(source)
    stated = {key: box for key, box in (("start", start), ("safe", safe)) if box is not None}
    return {key: value for key, value in given.items() if key != "box"} | stated if stated else given


def box_for(given: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """The option `box` for a linear plant: its own, unless the options state a domain."""
    for key in "AB":
        if key not in given:
            raise InputError(f"the plant has no matrix {key}, and neither next nor derivative")
    return given.get("box") if options.get("box") is None and options.get("center") is None else options.get("box")


def require_no_domain(options: Mapping[str, Any]) -> None:
    for key in DOMAIN_OPTIONS:
        if options.get(key) is not None:
            raise InputError(f"--{key} goes with a linear plant on a box; this plant takes --start and --safe")


def settings_of(source: Any) -> dict[str, Any]:
    """By the names in KEYS, in whatever letter case they were typed. A file that it names lies beside it."""
    folder = Path()
    if isinstance(source, str | os.PathLike):
        folder = Path(source).parent
        try:
            text = read_bytes(source, MAX_BYTES).decode("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
            source = tomllib.loads(text, parse_float=Decimal)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            hint = "; expressions and names stand in straight quotes" * ("Invalid value" in str(error))
            raise InputError(f"cannot read the plant {source} as TOML in UTF-8: {error}{hint}") from None
    if not isinstance(source, Mapping):
        raise InputError(f"a plant is a TOML file's path or a dict, not a {type(source).__name__}")
    names, plant = {key.lower(): key for key in KEYS} | {"centre": "center"}, {}
    for key, value in source.items():
        if (name := names.get(str(key).lower())) is None:
            near = advice.nearest(str(key), KEYS) or f"; the keys are {', '.join(KEYS)}"
            raise InputError(f"the plant's key {reprlib.repr(key)} is unknown{near}")
        if name in plant:
            raise InputError(f"the plant's key {key!r} is repeated")
        plant[name] = value
    plant = {key: value for key, value in plant.items() if value is not None}
    return {key: folder / value if _names_file(plant, key, folder) else value for key, value in plant.items()}


def _names_file(plant: Mapping[str, Any], key: str, folder: Path) -> bool:
    """Where the text could also be an expression, it must end in a suffix, and the file must exist."""
    if key not in (*ONE_STEP, "start", "safe", "noise") or not arrays.is_file(value := plant[key]):
        return False
    return key in ("A", "B") or is_one_step(plant) or bool(Path(value).suffix) and os.path.isfile(folder / value)


def is_one_step(given: Mapping[str, Any]) -> bool:
    """Whether the plant asks for the contraction of x+ = A x + B u + w in each step, on a box."""
    return given.keys() <= {*ONE_STEP}


def matrix(given: Mapping[str, Any], key: str, height: int, width: int) -> tuple[tuple[Fraction, ...], ...]:
    """A single column may be written as a flat list."""
    if key not in given:
        raise InputError(f"the plant has no matrix {key}")
    what = f"the plant's {key}"
    array = arrays.read(given[key], what)
    if array.shape != (height, width) and not (width == 1 and array.ndim < 2 and array.size == height):
        raise InputError(f"{what} has the shape {array.shape}, but this controller needs {(height, width)}")
    return tuple(tuple(numbers.finite(entry, what) for entry in row) for row in array.reshape(height, width))


def read_linear(given: Mapping[str, Any], network: Network) -> Linear:
    n = network.inputs
    a, b = matrix(given, "A", n, n), matrix(given, "B", n, network.outputs)
    disturbance, center = (
        tuple(arrays.vector(given[key], f"the plant's {key}", n)) if key in given else None
        for key in ("disturbance", "center")
    )
    if disturbance is not None and min(disturbance) < 0:
        raise InputError("the plant's disturbance must not be negative")
    return Linear(a, b, disturbance, center)


def read_plant(source: Any, network: Network) -> Asked:
    """An irrational end is rounded so that the claim gets stronger: outward for `start`, and inward for `safe`."""
    given = settings_of(source)
    _require_one_law(given)
    states, controls = _names(given, "states", network.inputs, "x"), _names(given, "controls", network.outputs, "u")
    if not 0 < len(states) <= MAX_STATES:
        raise InputError(f"a plant has from 1 to {MAX_STATES} states")
    if len(controls) != network.outputs:
        raise InputError(f"the plant has {len(controls)} controls, but the model has {network.outputs} outputs")
    observed = _listed(given.get("observations", states), "observations")
    if len(observed) != network.inputs:
        noun = "observations" if "observations" in given else "states and no observations"
        raise InputError(f"the plant has {len(observed)} {noun}, but the model has {network.inputs} inputs")
    observations = _texts(observed, "observations")

    tables = _table(given, "parameters"), _table(given, "definitions")
    constants = _Constants(barred(states, controls, *tables))
    parameters = tuple((name, constants.parameter(name, value)) for name, value in tables[0].items())
    definitions = tuple((name, _text(value, f"the plant's definition {name!r}")) for name, value in tables[1].items())
    key = "derivative" if "period" in given else "next"
    law = _texts(_each(given[key], key, states), key) if key in given else _linear(given, states, controls)
    period = constants.period(given["period"]) if "period" in given else None
    disturbance = constants.vector(given.get("disturbance", 0), "disturbance", states)
    noise = constants.vector(given.get("noise", 0), "noise", observations)
    description = Description(states, controls, parameters, definitions, observations, law, period, disturbance, noise)
    try:
        Description.from_json(description.to_json(), network.inputs, network.outputs).plant.validate(network)
    except Rejected as reason:
        raise InputError(str(reason)) from None

    start: Any = constants.box(given["start"], "start", states) if "start" in given else None
    center = constants.vector(given["center"], "center", states) if "center" in given else None
    return Asked(description, start, constants.box(given.get("safe", {}), "safe", states), center)


def _require_one_law(given: Mapping[str, Any]) -> None:
    for table in "parameters", "definitions", "next", "derivative", "start", "safe", "disturbance", "noise":
        entries = given.get(table)
        for key in (*GENERAL[:-1], "start", "safe", "disturbance", "center") if isinstance(entries, Mapping) else ():
            if key in entries and key not in given and (key != "period" or "next" not in given):  # type: ignore[operator]
                raise InputError(f"{key!r} stands under the plant's [{table}]; move it above that line, or rename it")
    laws = [key for key in ("next", "derivative") if key in given] + ["A and B"] * ("A" in given or "B" in given)
    if len(laws) != 1:
        raise InputError(f"a plant needs one of next, derivative, or A and B; this has {' and '.join(laws) or 'none'}")
    if "box" in given:
        raise InputError("a box goes only with a discrete-time A and B, and no other keys; give start and safe instead")
    if "derivative" in given and "period" not in given:
        raise InputError("a plant with a derivative needs a period: the time for which each control is held")
    if "next" in given and "period" in given:
        raise InputError("a period goes with a derivative; for next, make the step's length a parameter")


def _listed(value: Any, key: str) -> list[Any]:
    """A single entry needs no list."""
    if isinstance(value, Mapping | set | frozenset):
        raise InputError(f"the plant's {key} must be a list")
    return list(value) if _is_list(value) else [value]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or isinstance(value, np.ndarray) and value.ndim > 0


def _names(given: Mapping[str, Any], key: str, count: int, letter: str) -> tuple[str, ...]:
    """A plant with A and B needs none."""
    if key not in given and ("next" in given or "derivative" in given):
        raise InputError(f"the plant needs {key}: a list of their names")
    names = _listed(given.get(key, [f"{letter}{k}" for k in range(count)]), key)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"the plant's {key} must be a list of names")
    return tuple(plain(name).strip() for name in names)


def _table(given: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := given.get(key, {}), Mapping):
        raise InputError(f"the plant's {key} must be a table, with a name before each =")
    if len(found := {plain(str(name)): value for name, value in table.items()}) < len(table):
        raise InputError(f"two of the plant's {key} have the same name")
    return found


def _each(value: Any, key: str, names: Sequence[str], default: Any = None) -> list[Any]:
    """An entry per name, from a list in their order or from a table."""
    if not isinstance(value, Mapping):
        if len(entries := _listed(value, key)) != len(names):
            raise InputError(f"the plant's {key} has {len(entries)} entries, not one for each of {reprlib.repr(names)}")
        return entries
    table = _table({key: value}, key)
    for name in table:
        if name not in names:
            raise InputError(f"the plant's {key}: {advice.unknown(name, names, False)}")
    if default is None and (missing := [name for name in names if name not in table]):
        raise InputError(f"the plant's {key} has no entry for {missing[0]!r}")
    return [table.get(name, default) for name in names]


def _texts(entries: Sequence[Any], key: str) -> tuple[str, ...]:
    return tuple(_text(entry, f"the plant's {key}, entry {k}") for k, entry in enumerate(entries, 1))


def _text(value: Any, what: str) -> str:
    """An expression, or a number as one."""
    if isinstance(value, str):
        return plain(value).rstrip()
    number = numbers.finite(value, what)
    decimal = Context(numbers.MAX_LENGTH // 2).divide(number.numerator, number.denominator)
    return str(decimal).lower() if decimal == number else f"({number})"


def _linear(given: Mapping[str, Any], states: Sequence[str], controls: Sequence[str]) -> tuple[str, ...]:
    a, b = matrix(given, "A", len(states), len(states)), matrix(given, "B", len(states), len(controls))
    rows = [zip((*left, *right), (*states, *controls), strict=True) for left, right in zip(a, b, strict=True)]
    sums = (" + ".join(name if c == 1 else f"{_text(c, 'A')}*{name}" for c, name in row if c) for row in rows)
    return tuple(text.replace("+ -", "- ") or "0" for text in sums)


class _Constants:
    """Reads numbers, which may be expressions in the parameters that have no interval."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.scope = Expressions(reasons)

    def parameter(self, name: str, value: Any) -> Any:
        what = f"the plant's parameter {name[:100]!r}"
        if _is_list(value):
            given: Any = self._interval(value, what, True)
        else:
            given = _text(value, what)
        self.scope.define(
            name, variable(0) if _is_list(value) else self.scope.parse(given, what), "the plant's parameters"
        )
        return given

    def period(self, value: Any) -> Fraction:
        low, high = (self._number(value, "the plant's period", up) for up in (False, True))
        if low != high or not isinstance(low, Fraction):
            raise InputError("the plant's period must be a rational number")
        return low

    def vector(self, value: Any, key: str, names: Sequence[str]) -> tuple[Fraction, ...]:
        """One number serves all. It is rounded up, as befits a bound."""
        what = f"the plant's {key}"
        if isinstance(value, os.PathLike):
            value = [*arrays.read(value, what).flat]
        elif not isinstance(value, Mapping) and not _is_list(value):
            value = [value] * len(names)
        entries = enumerate(_each(value, key, names, None if key == "center" else 0), 1)
        return tuple(numbers.finite(self._number(x, f"{what}, entry {k}", True), what) for k, x in entries)

    def box(self, value: Any, key: str, states: Sequence[str]) -> Box:
        """One interval serves all."""
        what, outward = f"the plant's {key}", key == "start"
        if isinstance(value, str) and ":" in value and not os.path.exists(value):  # LO:HI,... as on a command line
            value = [[end.strip() or None for end in part.split(":")] for part in value.strip(", ").split(",")]
        parts = value if isinstance(value, list | tuple) else ()  # two vectors may mean (lows, highs)
        vectors = any(isinstance(part, np.ndarray) or (type(value), type(part)) == (tuple, list) for part in parts)
        if vectors or isinstance(value, str | os.PathLike | np.ndarray):
            value = boxes.intervals(value, what, states)
        elif _is_list(value) and not any(map(_is_list, value)):
            value = [value] * len(states)
        elif _is_list(value) and len(value) == 1:
            value = [*value] * len(states)
        pairs = zip(_each(value, key, states, None if outward else (None, None)), states, strict=True)
        return tuple(self._interval(pair, f"{what} of {name}", outward) for pair, name in pairs)

    def _interval(self, pair: Any, what: str, outward: bool) -> Any:
        """One that is rounded outward must be finite."""
        if not _is_list(pair) or len(pair) != 2:
            raise InputError(f"{what} must be an interval [lo, hi], not {reprlib.repr(pair)}")
        low = -math.inf if pair[0] is None else self._number(pair[0], f"the lower end of {what}", not outward)
        high = math.inf if pair[1] is None else self._number(pair[1], f"the upper end of {what}", outward)
        if low > high or low == math.inf or high == -math.inf:
            raise InputError(f"{what} is empty: its lower end is not below its upper end")
        if outward and not (isinstance(low, Fraction) and isinstance(high, Fraction)):
            raise InputError(f"{what} must be finite")
        return tuple(end if isinstance(end, Fraction) else None for end in (low, high))

    def _number(self, value: Any, what: str, up: bool) -> Extended:
        if not isinstance(value, str) or numbers.is_number(value):
            return numbers.extended(value, what)
        constant = self.scope.parse(plain(value), what)
        if last_variable(constant) >= 0:
            raise InputError(f"{what} must be a constant, but depends on a parameter with an interval")
        if isinstance(constant, Fraction):
            return constant
        rounding = Context(DIGITS, ROUND_CEILING if up else ROUND_FLOOR)
        return Fraction(rounding.divide(*ends(constant)[up].as_integer_ratio()))
