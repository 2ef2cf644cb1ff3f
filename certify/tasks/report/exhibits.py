"""The files and options of a report's checks, as the auditor gets them: in one folder, and as plain JSON values."""

from __future__ import annotations

import hashlib
import io
import os
import shlex
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from checker.claims import describe
from checker.errors import InputError
from checker.options import CHECK_OPTIONS, flag
from checker.readers.domains import arrays, numbers
from checker.readers.domains.exact_points import Binary
from checker.readers.domains.points import DATA_OPTIONS, Data, Sources
from checker.readers.models.onnx import tensors
from checker.readers.plants import settings_of


class Check(NamedTuple):
    """`checker.check(certificate, model, **options)`, in the auditor's folder."""

    certificate: str
    model: str | None
    options: dict[str, Any]

    def command(self) -> str:
        """With lipcheck, or in Python if an option is more than a command line's text."""
        names = [name for name in (self.certificate, self.model) if name is not None]
        words = ["lipcheck", *map(file_word, names)]
        for key, value in self.options.items():
            option, value = CHECK_OPTIONS[key], _typed(key, value)
            entries = value if isinstance(value, list) else [value]
            several = option.repeatable or isinstance(option.metavar, tuple)
            if not all(isinstance(entry, str | int) for entry in entries) or (entries is value and not several):
                given = [*map(ascii, names), *(f"{key}={value!a}" for key, value in self.options.items())]
                return f"python3 - <<'END'\nimport checker\nchecker.check({', '.join(given)})\nEND"
            texts = [_shell_word(str(entry)) for entry in entries]
            if option.metavar is None:
                words += [flag(key)] * bool(value)
            elif isinstance(option.metavar, tuple):
                words += [flag(key), *texts]
            else:
                words += [flag(key) + ("=" if text.startswith("-") else " ") + text for text in texts]
        return " ".join(words)


class Folder:
    """Files by their names. If `packed`, they go into a bundle, which also gets files for points given in Python."""

    def __init__(self, packed: bool) -> None:
        self.packed, self.files = packed, dict[str, bytes]()

    def sha256(self, name: str) -> str:
        return hashlib.sha256(self.files[name]).hexdigest()

    def add(self, group: Mapping[str, bytes]) -> str:
        """Keep files together, in a numbered folder if a name is taken. Returns the name of the first."""
        for name in group:
            if self.packed and (not name.isprintable() or "\\" in name or name.startswith(("../", "/"))):
                raise InputError(f"a bundle cannot hold a file under the name {name!a}; rename it")
        taken = {name.casefold(): name for name in self.files}  # some systems ignore letter case

        def fits(name: str, data: bytes) -> bool:
            return name.casefold() not in taken or self.files.get(name) == data

        places = (f"{k}/" * (k > 1) for k in count(1))
        place = next(place for place in places if all(fits(place + name, data) for name, data in group.items()))
        self.files |= {place + name: data for name, data in group.items()}
        return place + next(iter(group))

    def model(self, path: Path) -> str:
        """With the files that hold its external weights."""
        group = {path.name: _contents(path)}
        if path.suffix.lower() == ".onnx":
            for location in sorted(set(_locations(tensors.parse(group[path.name])))):
                beside = (path.parent / location).resolve()
                if beside.is_relative_to(path.parent.resolve()) and beside.is_file():  # the reader takes no others
                    group[Path(os.path.normpath(location)).as_posix()] = _contents(beside)
        return self.add(group)

    def options(self, given: Mapping[str, Any], sources: Sources | None) -> dict[str, Any]:
        """`sources` has the points that the options name, as they were read."""
        given = {key: value for key, value in given.items() if value is not None}
        if sources is None or sources.data is None or arrays.is_file(sources.points):
            return {key: self._option(key, value) for key, value in given.items()}
        others = {key: self._option(key, value) for key, value in given.items() if key not in DATA_OPTIONS}
        return others | self._points(sources.data)

    def _option(self, key: str, value: Any) -> Any:
        if key == "plant":
            return self._plant(value)
        return self._plain(value, CHECK_OPTIONS[key].may_be_file)

    def _plant(self, source: Any) -> Any:
        """Its file, with those that it names beside it; or else its settings."""
        settings = settings_of(source)
        if not isinstance(source, Mapping):
            path, named = Path(source), [value for value in settings.values() if isinstance(value, Path)]
            if all(file.parent == path.parent for file in named) and os.fsencode(
                path.parent.absolute()
            ) + b"/" not in _contents(path):
                return self.add({file.name: _contents(file) for file in (path, *named)})
        return self._plain(settings, False)

    def _points(self, data: Data) -> dict[str, str]:
        if not self.packed:
            return {"points": "FILE"} | ({} if data.labels is None else {"labels": "FILE"})
        if isinstance(data.points, Binary):
            found = {"points": self.add({"points.npy": _saved(data.points.entries)})}
        else:
            listed = data.points.listed()
            rows = np.array([*map(describe.exactly, listed.values)], object)[listed.entries].tolist()
            table = "".join(",".join(row) + "\n" for row in [[f"x{i}" for i in range(len(rows[0]))], *rows])
            found = {"points": self.add({"points.csv": table.encode()})}
        return found | ({} if data.labels is None else {"labels": self.add({"labels.npy": _saved(data.labels)})})

    def _plain(self, value: Any, may_be_file: bool) -> Any:
        """A number that is not whole becomes its exact text, and a path the file's name in this folder."""
        if isinstance(value, os.PathLike) or (may_be_file and arrays.is_file(value) and os.path.exists(value)):
            return self.add({Path(value).name: _contents(Path(value))})
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, Mapping):
            return {str(key): self._plain(entry, False) for key, entry in value.items()}
        if hasattr(value, "__array__"):
            value = np.asarray(value)[()]
        if isinstance(value, np.integer | np.bool_ | str):
            return value.item() if isinstance(value, np.generic) else value
        if isinstance(value, list | tuple | range | np.ndarray):
            return [self._plain(entry, may_be_file and len(value) == 1) for entry in value]
        number = numbers.extended(value, "an option of the report")
        return str(number) if isinstance(number, float) else describe.exactly(number)


def _typed(key: str, value: Any) -> Any:
    """A box or a vector as it is typed on a command line. Any other value stays as it is."""
    if not isinstance(value, list):
        return value
    flat = not any(isinstance(entry, list) for entry in value)
    if key in ("box", "clip"):
        pairs = [value] if flat else value
        if all(isinstance(pair, list) and len(pair) == 2 and list not in map(type, pair) for pair in pairs):
            return ",".join(":".join("" if end is None else str(end) for end in pair) for pair in pairs)
    is_vector = flat and key in ("center", "radius", "scale", "output_scale", "settles_within", "accuracy")
    return ", ".join(map(str, value)) if is_vector else value


def file_word(name: str) -> str:
    """A file's name as a shell takes it."""
    return _shell_word("./" * name.startswith("-") + name)


def _shell_word(text: str) -> str:
    return shlex.quote(text) if text.isprintable() else "$'" + "".join(f"\\x{b:02x}" for b in os.fsencode(text)) + "'"


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"a report needs {path} to be a regular file, which the auditor can read too")
    return path.read_bytes()


def _saved(array: Any) -> bytes:
    np.save(stream := io.BytesIO(), np.ascontiguousarray(array))
    return stream.getvalue()


def _locations(model: Any) -> Iterator[str]:
    """Those of the external tensors that the reader can meet."""
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in (*model.graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_location == 1:
            yield from (entry.value for entry in tensor.external_data if entry.key == "location")
