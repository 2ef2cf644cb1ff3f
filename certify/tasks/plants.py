"""A plant x+ = A x + B u + w, from a TOML file or a dict."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from checker.claims.loop import Matrix, Vector
from checker.errors import InputError
from checker.readers.domains import arrays, numbers
from checker.system.files import read_bytes

KEYS = "A", "B", "box", "disturbance", "center"
MAX_BYTES = 1 << 20


def read_plant(source: Any) -> dict[str, Any]:
    """By the names in KEYS, in whatever letter case they were typed. A file that it names lies beside it."""
    folder = Path()
    if isinstance(source, str | os.PathLike):
        folder = Path(source).parent
        try:
            source = tomllib.loads(read_bytes(source, MAX_BYTES).decode("utf-8-sig"), parse_float=Decimal)
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"cannot read the plant {source} as TOML: {error}") from None
    if not isinstance(source, Mapping):
        raise InputError(f"a plant is a TOML file's path or a dict, not a {type(source).__name__}")
    names, plant = {key.lower(): key for key in KEYS}, {}
    for key, value in source.items():
        name = names.get(str(key).lower())
        if name is None or name in plant:
            raise InputError(f"the plant's key {key!r} is unknown or repeated; the keys are {', '.join(KEYS)}")
        plant[name] = folder / value if arrays.is_file(value) else value
    if missing := [key for key in "AB" if key not in plant]:
        raise InputError(f"the plant has no matrix {missing[0]}")
    return plant


def matrix(plant: dict[str, Any], key: str, height: int, width: int) -> Matrix:
    """A single column may be written as a flat list."""
    what = f"the plant's {key}"
    array = arrays.read(plant[key], what)
    if array.shape != (height, width) and not (width == 1 and array.ndim < 2 and array.size == height):
        raise InputError(f"{what} has the shape {array.shape}, but this controller needs {(height, width)}")
    return tuple(tuple(numbers.finite(entry, what) for entry in row) for row in array.reshape(height, width))


def vector(plant: dict[str, Any], key: str, states: int) -> Vector | None:
    return None if plant.get(key) is None else tuple(arrays.vector(plant[key], f"the plant's {key}", states))
