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
from checker.readers.domains import cells, numbers, tables
from checker.readers.domains.numbers import Extended

SIZES = "--radius", "--noise"  # where 0,5 more likely means 0.5 than that the first input is exact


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


def table_in(source: Any) -> tables.Table | None:
    """None for what is typed, a .npy file, or a Python object."""
    return tables.read_table(source) if is_file(source) and not os.fspath(source).lower().endswith(".npy") else None


def read(source: Any, what: str, columns: Any = None, any_height: bool = False) -> Any:
    """An array of `Extended` numbers. Without `any_height`, the caller checks how many rows there are."""
    if table := table_in(source):
        used = table.data_columns()
        if columns is not None:
            used = tables.chosen(columns, "--columns", table.header, table.width)
        if any_height:
            table.require_no_counting_row()
        table.require_rows_in_order(used)
        if columns is None and table.header and (wrong := tables.misplaced([table.header[j] for j in used])):
            raise InputError(f"{source}: the column {wrong!r} is out of order; sort the columns, or rename them")
        return table.values(used)
    return converted(stored(source, what), source, what)


def stored(source: Any, what: str) -> Any:
    """The entries of anything but a table, as they are given."""
    if is_file(source):
        return _npy(source)
    if isinstance(source, str):
        source = _typed(source, what)
    if hasattr(source, "detach"):  # a tensor of PyTorch
        source = source.detach().cpu().numpy()
    try:
        array = np.asarray(source) if hasattr(source, "__array__") else np.array(source, object)
    except ValueError:
        raise InputError(f"{what}: the rows differ in length") from None
    if array.dtype == object and any(isinstance(entry, list | tuple) for entry in array.flat):
        raise InputError(f"{what}: the rows differ in length")
    return array


def converted(entries: Any, source: Any, what: str) -> Any:
    """Some of the source's `stored` entries as `Extended` numbers. Those of a file mean their binary values."""
    if is_file(source):
        cells.require_few(entries.size, source)
        exact = [numbers.binary(entry, str(source)) for entry in entries.ravel().tolist()]
    else:
        exact = [numbers.extended(entry, what) for entry in entries.flat]
    return np.array(exact, object).reshape(entries.shape)


def require_order(source: Any, what: str, names: Sequence[str], labels: Sequence[str] = ()) -> None:
    """A table's numbers go with the `names` by position, so its labels must not say otherwise.

    Unless they are given, those are the headings of a single row, or else the first column.
    """
    places = {bare(name): k for k, name in enumerate(names)}
    if names and len(places) == len(names) and (table := table_in(source)):
        headings = [table.header[j] for j in table.data_columns()] if table.header and len(table.body) == 1 else []
        for k, label in enumerate(labels or headings or table.column(0)):
            if places.get(bare(label), k) != k:
                raise InputError(f"{what}: {label!r} is out of order in {source}; sort it as {reprlib.repr(names)}")


def bare(name: str) -> str:
    """Without its [unit] and its case."""
    return name.partition("[")[0].strip().casefold()


def _typed(text: str, what: str) -> list[list[str]]:
    """Rows are separated by semicolons."""
    doubtful = re.search(r"(?<![0-9.])[0-9]+,0[0-9]+", text)
    if doubtful := doubtful or (re.fullmatch(" *0,[1-9][0-9]* *", text) if what in SIZES else None):
        pair = doubtful[0].strip()[:40]
        raise InputError(
            f"{what}: {pair} is ambiguous; write {pair.replace(',', '.')} for one number, "
            f"or '{pair.replace(',', ', ')}' for two"
        )
    rows = [row.strip("()[], \t\n") for row in re.split(r";|\]\s*,?\s*\[", text.strip("; "))]
    return [re.split(r"\s*,\s*|\s+", row) for row in rows]


def vector(source: Any, what: str, inputs: int, columns: Any = None) -> list[Fraction]:
    """One number per input, flattened in row-major order. A single number that is not in a file serves all."""
    entries: list[Extended] = list(read(source, what, columns).flat)
    if len(entries) == 1 and not is_file(source):
        entries *= inputs
    if len(entries) != inputs:
        hint = " (is a comma meant as a decimal point, or is a header or an index read as numbers?)"
        hint *= inputs < len(entries) <= 2 * inputs + 2
        raise InputError(f"{what} has {len(entries)} numbers, but the model has {inputs} inputs{hint}")
    return [numbers.finite(entry, what) for entry in entries]


def matrix(source: Any, what: str, width: int, noun: str, square: bool = False) -> list[list[Fraction]]:
    """Rows with one column for each of the model's `width` inputs or outputs."""
    array = np.atleast_2d(read(source, what, any_height=not square))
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
    return array
