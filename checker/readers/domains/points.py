"""The points of a radius claim and their labels, with an account of what was read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.errors import InputError
from checker.readers.domains import arrays, cells, tables
from checker.readers.domains.exact_points import Binary, Listed, Points

MAX_NUMBERS = 100_000_000  # in an array of points; a table has its own limit

DATA_OPTIONS = "points", "labels", "label_column", "columns"  # in the order of the fields of Sources

_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|mean|average|mittelwert", re.IGNORECASE)


class Account(NamedTuple):
    """A column is given by its heading, or else by its place from 0. Lines count from 1."""

    points: int
    columns: list[str | int]
    label_column: str | int | None
    passed_columns: list[str | int]
    passed_lines: list[int]

    def words(self) -> list[tuple[str, str]]:
        read = f"{self.points} point{'s' * (self.points > 1)} from {_listed('column', self.columns)}"
        if self.label_column is not None:
            read += f"; labels from {_listed('column', [self.label_column])}"
        parts = ("column", self.passed_columns), ("line", self.passed_lines)
        passed = "; ".join(_listed(noun, items) for noun, items in parts if items)
        return [("Read", read), *([("Passed over", passed)] if passed else [])]


class Data(NamedTuple):
    points: Points
    labels: tuple[int, ...] | None
    account: Account


@dataclass
class Sources:
    """The options that name a user's points and labels. They are read once, when a check knows the model's sizes."""

    points: Any
    labels: Any = None
    label_column: Any = None
    columns: Any = None
    data: Data | None = None

    def __call__(self, inputs: int, classes: int) -> tuple[Points, tuple[int, ...] | None]:
        self.data = self.data or read_points(self.points, self.labels, self.label_column, self.columns, inputs, classes)
        return self.data.points, self.data.labels


def read_points(source: Any, labels: Any, label_column: Any, columns: Any, inputs: int, classes: int) -> Data:
    """The arguments are the options of `lipcert radius`, and the model's numbers of inputs and classes."""
    if label_column is not None and labels is not None:
        raise InputError("give either --labels or --label-column, but not both")
    table, needed = arrays.table_in(source), inputs + (label_column is not None)
    if table is None:
        array = _in_rows(arrays.stored(source, "the points"), needed, columns is not None)
        header, width = [str(heading) for heading in getattr(source, "columns", ())], array.shape[1]
        data = list(range(width))
    else:
        header, width, data = table.header, table.width, table.data_columns()
        _require_only_points(table, data)
    used = data if columns is None else tables.chosen(columns, "--columns", header, width)
    label = None if label_column is None else _label_place(label_column, header, width, data)
    used = [j for j in used if j != label]
    read = used if label is None else [*used, label]
    titles: list[str | int] = [header[j] if len(header) == width and header[j] else j for j in range(width)]
    array = np.asarray(array).take(read, 1) if table is None else table.values(read)
    # One point may be written as a column, perhaps beside its inputs' names.
    upright = len(read) == 1 and label is None and width <= 2 and len(array) == inputs > 1
    if len(used) != inputs and not upright:
        raise InputError(
            f"the model has {inputs} inputs, but the points have {_listed('column', [titles[j] for j in used])}; "
            "name the inputs' columns with --columns, and one of labels with --label-column"
        )
    if table is not None and upright:
        table.require_rows_in_order(read)
    elif table is not None:
        table.require_no_counting_row()
    if columns is None and (wrong := tables.misplaced([str(titles[j]) for j in used])):
        raise InputError(f"the points' column {wrong!r} is out of order; give the inputs' order with --columns")
    if label is not None:
        labels, array = array[:, -1], array[:, :-1]
        labels = labels if table else arrays.converted(labels, source, "the points")
    points = _points(array.reshape(-1, inputs), source) if table is None else _exact(array, inputs)
    account = Account(
        len(points),
        [titles[j] for j in used],
        None if label is None else titles[label],
        [titles[j] for j in sorted(set(range(width)) - set(read))],
        [] if table is None else [row.line for row in table.notes],
    )
    return Data(points, None if labels is None else _labels(labels, len(points), classes, table), account)


def _in_rows(array: Any, needed: int, named: bool) -> Any:
    """An array holds one point in any shape, or a point along each entry of its first axis."""
    array = np.atleast_1d(array)
    if not array.size:
        raise InputError("there are no points")
    if array.size > MAX_NUMBERS:
        raise InputError(f"the points have {array.size:,} numbers, more than the limit of {MAX_NUMBERS:,}; split them")
    single = array.ndim == 1 and named or array.size == needed and (array.ndim != 2 or 1 in array.shape)
    return array.reshape(1 if single else len(array), -1)


def _points(array: Any, source: Any) -> Points:
    """From `stored` entries. A large array never becomes a Python object per number."""
    if array.dtype.kind not in "fiu":
        return _exact(arrays.converted(array, source, "the points"), array.shape[1])
    if not (finite := np.isfinite(array)).all():
        _exact(arrays.converted(array[~finite][:1], source, "the points"), 1)  # this says what is wrong with it
    if array.dtype.kind == "f" and array.itemsize <= (8 if arrays.is_file(source) else 4):
        return Binary(array)
    if len(values := np.unique(array)) > cells.MAX_CELLS:
        advice = "give them as float32, or as float64 in a .npy file"
        raise InputError(f"the points have over {cells.MAX_CELLS:,} different values; {advice}")
    return Listed(np.searchsorted(values, array), arrays.converted(values, source, "the points").tolist())


def _exact(array: Any, inputs: int) -> Points:
    if not all(isinstance(entry, Fraction) for entry in array.flat):
        raise InputError("a point has an infinite coordinate")
    return Listed.of((entry.as_integer_ratio() for entry in array.flat), inputs, lambda ratio: Fraction(*ratio))


def _require_only_points(table: tables.Table, data: Sequence[int]) -> None:
    for j in set(range(table.width)) - set(data):
        if _SUMMARY.fullmatch(cell := table.body[-1].cells[j].rstrip(":")):
            raise InputError(f"{table.name}, line {table.body[-1].line}: {cell!r} is no point; delete or rename it")


def _label_place(given: Any, header: Sequence[str], width: int, data: Sequence[int]) -> int:
    if (word := str(given).lower()) in ("first", "last") and given not in header and data:
        return data[0 if word == "first" else -1]
    first, *others = tables.chosen([given], "--label-column", header, width)
    if others:
        raise InputError("--label-column takes one column")
    return first


def _labels(source: Any, total: int, classes: int, points: tables.Table | None) -> tuple[int, ...]:
    if (table := arrays.table_in(source)) is None:
        array = arrays.read(source, "--labels")
    else:
        array = table.values(data := table.data_columns())
        if array.size != total:
            table.require_no_counting_row()
        elif points is not None and 0 not in data and 0 not in points.data_columns():
            for own, other in zip(table.body, points.body, strict=False):
                if own.cells[0] != other.cells[0]:
                    raise InputError(
                        f"{table.name}, line {own.line} labels the row {own.cells[0][:100]!r}, but the point in its "
                        f"place is {other.cells[0][:100]!r}; sort both files alike, or delete that column"
                    )
    if array.size != total:
        raise InputError(f"there are {total} points, but {array.size} labels")
    if wrong := [label for label in array.flat if label not in range(classes)]:
        raise InputError(f"a label is a class from 0 to {classes - 1}, not {wrong[0]}")
    return tuple(map(int, array.flat))


def _listed(noun: str, items: Sequence[str | int]) -> str:
    shown = [repr(item) for item in items]
    if len(shown) > 8:
        return f"{len(shown)} {noun}s: {', '.join(shown[:3])}, ..., {shown[-1]}"
    return f"{noun}{'s' * (len(shown) > 1)} {', '.join(shown)}" if shown else f"no {noun}"
