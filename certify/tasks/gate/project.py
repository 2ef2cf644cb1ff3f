"""Read a file of claims. Every mistake in it, or in a file that it names, is found before any search starts.

A key means what the option of `lipcheck` or `lipcert bound` with that name means.
Keys above the first [[claim]] are defaults.
"""

from __future__ import annotations

import difflib
import os
import re
import reprlib
import tomllib
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

from certify.search.options import LIMITS, Search
from checker.claims import loading
from checker.claims.requirements import KINDS, Accuracy, Asked, ClosedLoop, Constant, Monotone, Requirement, kinds_in
from checker.claims.scope import Scope
from checker.claims.sensitivity.sensors import Group, Output, Sensors
from checker.errors import InputError
from checker.kernel import Network, Reading
from checker.options import CHECK_OPTIONS, DOMAIN_OPTIONS, Options
from checker.readers import questions
from checker.readers.domains import arrays
from checker.system import files

MAX_BYTES = 4 << 20
MAX_CLAIMS = 10_000
MAX_NAME_BYTES = 150
FOLDER = "certificates"

SEARCH_KEYS = tuple(key for key in Search._fields if key not in CHECK_OPTIONS)
KEYS = ("model", *CHECK_OPTIONS, *SEARCH_KEYS)
MAY_BE_FILES = [key for key, option in CHECK_OPTIONS.items() if option.may_be_file]
BY_NAME = "input", "output", "noise", "change_at_most", "start", "safe"  # these also take a table
# A claim that chooses one way to say something drops the defaults of the other ways.
RIVALS = (
    ({"box"}, {"center", "radius", "ball"}),
    ({"radius"}, {"ball"}),
    ({"output"}, {"margin"}, {"output_matrix"}),
    ({"scale"}, {"weighting"}),
    ({"labels"}, {"label_column"}),
    ({"certified_accuracy"}, {"certified_share"}),
)


class Entry(NamedTuple):
    """One [[claim]]. `options` state what is `required`, as they would for `checker.check`."""

    name: str
    model: Path
    required: Requirement
    search: Search
    options: dict[str, Any]


def table_for(required: Monotone) -> Sensors:
    """The least table that can decide the trends, in real arithmetic."""
    scope, trends = Scope.asked(required.network, required.question, real=True), required.trends
    groups = tuple(Group(f"x{i}", (i,)) for i in sorted({trend.input for trend in trends}))
    outputs = tuple(Output(f"f{k}", k, Fraction(1)) for k in sorted({trend.output for trend in trends}))
    scale = tuple(row[i] for i, row in enumerate(scope.weighting or ())) or (Fraction(1),) * scope.network.inputs
    return Sensors(scope, groups, outputs, scope.norm, scale, None, None, own=frozenset())


class Project(NamedTuple):
    """`files` are those that it was read from."""

    entries: list[Entry]
    certificates: Path
    files: set[Path]


def read_project(path: Path) -> Project:
    text = files.read_bytes(path, MAX_BYTES)
    with _within(str(path)):
        defaults = _keyed(_parsed(text), ("claim", "certificates", *KEYS))
        tables = defaults.pop("claim", [])
        if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
            raise InputError("there is no claim: each starts with the line [[claim]], in double brackets")
        if len(tables) > MAX_CLAIMS:
            raise InputError(f"there are more than the limit of {MAX_CLAIMS:,} claims")
        reader = _Reader(path)
        certificates = reader.path(defaults.pop("certificates", FOLDER), "certificates")
        found: dict[str, Entry] = {}
        for k, table in enumerate(tables, 1):
            with _within(f"claim {k}" + (f" ({reprlib.repr(table['name'])})" if "name" in table else "")):
                entry = reader.entry(_with_defaults(_keyed(table, ("name", *KEYS)), defaults))
                if found.setdefault(entry.name.casefold(), entry) is not entry:
                    raise InputError("an earlier claim has that name, and letter case does not count")
    return Project(list(found.values()), certificates, reader.files)


def certificates_folder(path: Path) -> Path:
    """Found line by line, so that an earlier run's results can be withdrawn even if the file has a mistake."""
    with suppress(InputError):
        for line in re.findall(rb"(?im)^\W*certificates\W.*", files.read_bytes(path, MAX_BYTES)):
            with suppress(InputError, KeyError):
                return _Reader(path).path(_keyed(_parsed(line + b"\n"), ["certificates"])["certificates"], "")
    return path.parent / FOLDER


def file_name(text: str) -> str:
    """Where the locale cannot spell a name, its UTF-8 bytes name the file, as they do on most other machines."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode())
    return text


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(text.decode("utf-8-sig"), parse_float=Decimal)
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it in UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = 'text needs straight quotes, as in box = "0:1", a path needs /, and a number a decimal point, as in 0.5'
        raise InputError(f"this is not TOML: {error}; {hint}") from None
    except (ArithmeticError, ValueError, RecursionError):
        raise InputError("a number is too long, or lists are nested too deeply") from None


def _keyed(table: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """With keys in lower case, and underscores for hyphens."""
    result: dict[str, Any] = {}
    for typed, value in table.items():
        key = re.sub(r"[-\s]+", "_", typed.lower()).strip("_")
        if key not in known:
            close = difflib.get_close_matches(key[:40], known, 1)
            advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
            raise InputError(f"unknown key {reprlib.repr(typed)}; {advice}")
        if key == "claim" and key in result and isinstance(value, list) and isinstance(result[key], list):
            value = result[key] + value
        elif key in result:
            raise InputError(f"{key} is given twice")
        if key not in ("claim", *BY_NAME) and isinstance(value, dict):
            raise InputError(f"{key} takes text, a number or a list, and no table")
        result[key] = value
    return result


def _kind(own: dict[str, Any], defaults: dict[str, Any]) -> type[Requirement]:
    """The one that the claim's own keys ask for, or else the one among the defaults that takes those keys."""
    usual = kinds_in(defaults)
    kinds = kinds_in(own) or [kind for kind in usual if own.keys() <= _keys_of(kind)] or usual[:1]
    if not kinds:
        others = [key for kind in KINDS[1:] for key in kind.KEYS]
        raise InputError(f"at_most is missing, or else one of {', '.join(others)}")
    if len(kinds) > 1:
        first, second = (next(key for key in kind.KEYS if key in own | defaults) for kind in kinds[:2])
        raise InputError(f"{first} has no meaning for {second}: a claim has one kind of requirement")
    return kinds[0]


def _keys_of(kind: type[Requirement]) -> set[str]:
    return {"name", "model", *kind.KEYS, *kind.TAKES, *(SEARCH_KEYS if kind is Constant else LIMITS)}


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """A claim takes those defaults that its kind has a meaning for."""
    kind = _kind(own, defaults)
    if unrelated := [key for key in own if key in SEARCH_KEYS and key not in _keys_of(kind)]:
        raise InputError(f"{unrelated[0]} has no meaning for {' and '.join(kind.KEYS)}")
    dropped = {key for ways in RIVALS for chosen in ways if chosen & own.keys() for key in set().union(*ways) - chosen}
    if kind is ClosedLoop:  # its plant has the boxes
        dropped |= {*DOMAIN_OPTIONS}
    if "certified_share" in own:
        dropped |= {"labels", "label_column"}
    # Default columns are those of the default points, or else of the default box's table, or else of the claim's file.
    tabled = any(arrays.is_file(defaults.get(key)) for key in ("box", "center"))
    if ("points" in defaults or tabled) and (kind is Accuracy) != ("points" in defaults):
        dropped.add("columns")
    return {key: value for key, value in defaults.items() if key in _keys_of(kind) - dropped} | own


class _Reader:
    def __init__(self, file: Path) -> None:
        self.folder, self.files = file.parent, {file}
        self._networks: dict[tuple[Path, Reading], Network] = {}

    def path(self, value: Any, key: str) -> Path:
        if not (isinstance(value, str) and value.strip() and value.isprintable()):
            raise InputError(f"{key} must be a path in quotes, with / between folders")
        return self.folder / file_name(value.strip())

    def entry(self, table: dict[str, Any]) -> Entry:
        for key in "name", "model":
            if key not in table:
                raise InputError(f"{key} is missing")
        name, search, model = _name(table["name"]), Search.parse(table), self.path(table["model"], "model")
        named = {key: self.path(table[key], key) for key in MAY_BE_FILES if self._is_file(key, table.get(key))}
        self.files |= {model, *named.values()}
        options = {key: table[key] for key in CHECK_OPTIONS if key in table} | named
        required = cast(Requirement, Asked.read(model, options, self._network).required)
        if isinstance(required, Monotone):
            table_for(required).validate()
        return Entry(name, model, required, search, options)

    def _is_file(self, key: str, value: Any) -> bool:
        if key == "plant":
            return value is not None
        mark = ":" if key in ("start", "safe") else "="  # as in -pi/4:pi/4 and speed=1/3
        return arrays.is_file(value) and not (key in BY_NAME and mark in value)

    def _network(self, model: Path, options: Options) -> Network:
        if (reading := (model, questions.reading(options))) not in self._networks:
            self._networks[reading] = loading.read(model, options)
        return self._networks[reading]


def _name(typed: Any) -> str:
    """It becomes part of a file's name, on any system."""
    name = unicodedata.normalize("NFC", " ".join(typed.split())) if isinstance(typed, str) else ""
    if not (name.isprintable() and re.fullmatch(r'(?!\.)[^/\\:*?"<>|]+', name)):
        raise InputError('a name is text in quotes that a file could have: no leading dot, and none of /\\:*?"<>|')
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"the name is longer than the limit of {MAX_NAME_BYTES} bytes")
    return name


@contextmanager
def _within(place: str) -> Iterator[None]:
    """Say where the mistake is, and name options as the file does."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"(?<!\S)--([a-z-]+)", lambda option: option[1].replace("-", "_"), str(error))
        raise InputError(f"{place}: {message}") from None
