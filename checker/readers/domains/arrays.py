"""Vectors and matrices of exact numbers: a typed list, a table, a .npy file, or a Python sequence or array."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.readers.domains import numbers, tables
from checker.readers.domains.numbers import Extended


def is_file(source: Any) -> bool:
    """Text that could be typed numbers is never a file's name, whatever the current folder holds."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    parts = [part for part in re.split(r"[\s,;:()\[\]]+", source) if part]
    if all(map(numbers.is_number, parts)):
        return False
    return (
        os.path.exists(source) or bool(re.search(r"\.[A-Za-z]\w*$|[^0-9]/", source)) or not re.search("[,;:]", source)
    )


def read(source: Any, what: str, headings: Sequence[str] = ()) -> Any:
    """An array of `Extended` numbers. Typed rows are separated by semicolons."""
    if is_file(source):
        if os.fspath(source).lower().endswith(".npy"):
            return _npy(source)
        return np.array(tables.parse_table(tables.read_text(source), str(source), headings), object)
    if isinstance(source, str):
        rows = [row.strip("()[], \t\n") for row in re.split(r";|\]\s*,?\s*\[", source.strip("; "))]
        source = [re.split(r"\s*,\s*|\s+", row) for row in rows]
    if hasattr(source, "detach"):  # a tensor of PyTorch
        source = source.detach().cpu().numpy()
    try:
        array = np.asarray(source) if hasattr(source, "__array__") else np.array(source, object)
    except ValueError:
        raise InputError(f"{what}: the rows differ in length") from None
    if any(isinstance(entry, list | tuple) for entry in array.flat):
        raise InputError(f"{what}: the rows differ in length")
    return np.array([numbers.extended(entry, what) for entry in array.flat], object).reshape(array.shape)


def vector(source: Any, what: str, inputs: int) -> list[Fraction]:
    """One number per input, flattened in row-major order. A single number that is not in a file serves all."""
    entries: list[Extended] = list(read(source, what).flat)
    if len(entries) == 1 and not is_file(source):
        entries *= inputs
    if len(entries) != inputs:
        hint = " (is a comma meant as a decimal point?)" if inputs < len(entries) <= 2 * inputs else ""
        raise InputError(f"{what} has {len(entries)} numbers, but the model has {inputs} inputs{hint}")
    return [numbers.finite(entry, what) for entry in entries]


def matrix(source: Any, what: str, width: int, noun: str) -> list[list[Fraction]]:
    """Rows with one column for each of the model's `width` inputs or outputs."""
    array = np.atleast_2d(read(source, what))
    if array.ndim != 2 or array.shape[1] != width or not array.size:
        raise InputError(f"{what} has shape {array.shape}, but needs a column for each of the model's {width} {noun}")
    return [[numbers.finite(entry, what) for entry in row] for row in array]


def indices(source: Any, what: str, count: int, noun: str) -> tuple[int, ...]:
    """A set of indices: a number, a list, or text such as "0,2,5-9"."""
    chosen: set[int] = set()
    for item in [source] if isinstance(source, str) or not np.iterable(source) else source:
        for part in item.split(",") if isinstance(item, str) else [item]:
            ends = re.split(r"(?<=[0-9])\s*-", part, maxsplit=1) if isinstance(part, str) else [part]
            first, last = (index(end, what, count, noun) for end in (ends[0], ends[-1]))
            if first > last:
                raise InputError(f"{what}: the range {reprlib.repr(part)} is empty")
            chosen.update(range(first, last + 1))
    if not chosen:
        raise InputError(f"{what} names no {noun}")
    return tuple(sorted(chosen))


def index(value: Any, what: str, count: int, noun: str) -> int:
    k = numbers.whole(value, what)
    if not 0 <= k < count:
        raise InputError(f"there is no {noun} {k}: the model has {count} {noun}{'s' * (count > 1)}, counted from 0")
    return k


def _npy(path: Any) -> Any:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and holds the header to the file's size
    except Exception as error:  # NumPy's parser of headers raises many kinds
        raise InputError(f"cannot read {path} as a .npy file: {getattr(error, 'strerror', None) or error}") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds values of type {array.dtype}, not real numbers")
    if array.size > tables.MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {tables.MAX_CELLS:,} cells")
    exact = [numbers.binary(entry, str(path)) for entry in array.ravel().tolist()]
    return np.array(exact, object).reshape(array.shape)
