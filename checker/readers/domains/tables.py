"""Tables of numbers, as spreadsheets and programs save them.

The rule: every row and every column is data, and each cell of data must be a number, but for

- the rows above the numbers: titles, a header and units;
- a footer, which follows an empty line;
- a column without numbers, if it is the first or has a heading;
- a first column that is headed as an index, or has no heading while the others have.

A title or a footer may mention a number, if it starts with a word and lacks a number where the other rows have one.
Where the columns are named, by --columns or by a box's headings, just those are read.
"""

from __future__ import annotations

import re
import reprlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.readers.domains import cells, numbers
from checker.readers.domains.cells import Row, numeric
from checker.system.files import Location

_INDEX = re.compile(r"|#|id|idx|index|row|n[or]\.?|unnamed: 0", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")


@dataclass(frozen=True)
class Table:
    """The rows of `body` have one length. `notes` are the other rows, and `headers` those of them that span it.

    `comment` is a comment right above the body, which is how NumPy writes a header.
    """

    name: str
    delimiter: str
    body: list[Row]
    notes: list[Row]
    headers: list[list[str]]
    comment: list[str]

    @property
    def width(self) -> int:
        return len(self.body[0].cells)

    @property
    def header(self) -> list[str]:
        """A heading per column, or nothing."""
        return self.headers[0] if self.headers else self.comment if len(self.comment) == self.width else []

    def column(self, j: int) -> list[str]:
        return [row.cells[j] for row in self.body]

    def has_numbers(self, j: int) -> bool:
        return any(numeric(row.cells[j]) for row in self.body)

    def data_columns(self) -> list[int]:
        def is_data(j: int) -> bool:
            if j == 0 and self.width > 1 and self.header and _INDEX.fullmatch(self.header[0]):
                return False
            headed = j == 0 or any(header[j] for header in self.headers)
            return self.has_numbers(j) or (not headed and any(self.column(j)))

        return [j for j in range(self.width) if is_data(j)]

    def values(self, columns: Sequence[int]) -> Any:
        """An array of `Extended` numbers, with a row for each row."""
        marked = [(row.line, row.cells[j]) for row in self.body for j in columns if "," in row.cells[j]]
        if marked or self.delimiter == ";":
            self._require_one_decimal_mark(marked, columns)
        number = cache(lambda cell: numbers.extended(cell.replace(",", "."), "a cell"))
        result = np.empty((len(self.body), len(columns)), object)
        for k, row in enumerate(self.body):
            try:
                result[k] = [number(row.cells[j]) for j in columns]
            except InputError as error:
                raise InputError(
                    f"{self.name}, line {row.line}:{str(error).removeprefix('a cell:')}; correct it, or if it is no "
                    "data, start its row with '# ' or leave its column out (--columns, for points and boxes)"
                ) from None
        return result

    def require_rows_in_order(self, columns: Sequence[int]) -> None:
        """Rows are read by position, so the labels in the other columns must not say otherwise."""
        first = min(columns, default=0)
        for j in set(range(self.width)) - set(columns):
            if (j < first or not self.has_numbers(j)) and (label := misplaced(self.column(j), j == 0)):
                raise InputError(f"{self.name}: the row {label!r} is out of order; sort the rows, or rename them")

    def require_no_counting_row(self) -> None:
        """Where nothing else fixes the number of rows, pandas' default header cannot be told from data."""
        line, first = self.body[0]
        labelled = self.width > 1 and not numeric(first[0])
        doubtful = _counts(first[labelled:], 0) or first[0].lower() in ("id", "index", "name")
        if doubtful and not self.headers and len(self.body) > 1:
            raise InputError(
                f"{self.name}, line {line} may be a header, such as pandas' default 0,1,2; if it is one, delete it or "
                "give the columns names, and if it is data, write 0 as 0.0 or put a header above it"
            )

    def _require_one_decimal_mark(self, commas: list[tuple[int, str]], columns: Sequence[int]) -> None:
        """1,250, or 1.250 between semicolons, is a decimal only if another number shows that it is no thousand."""
        points = [(row.line, row.cells[j]) for row in self.body for j in columns if "." in row.cells[j]]
        doubtful = commas or points
        if (commas and points) or (doubtful and all(_THOUSANDS.fullmatch(cell) for _, cell in doubtful)):
            line, cell = doubtful[0]
            raise InputError(
                f"{self.name}, line {line}: {reprlib.repr(cell)} is ambiguous; "
                "separate cells by commas, with decimal points and no thousands separators"
            )


def read_table(path: Location) -> Table:
    return parse_table(cells.read_text(path), str(path))


def parse_table(text: str, name: str) -> Table:
    rows, comments, delimiter = cells.split(text, name)
    layouts = Counter(tuple(j for j, cell in enumerate(row.cells) if numeric(cell)) for row in rows[-cells.SAMPLE :])
    usual = max(layouts, key=lambda places: (bool(places), layouts[places] > 1, len(places)), default=())
    if not usual:
        raise InputError(f"{name} holds no numbers")
    start, end = _extent(rows, usual, delimiter)
    width = max(len(row.cells) - _empty_end(row) for row in rows[start:end])
    cells.require_few(width * (end - start), name)
    body = [Row(line, (row + [""] * (width - len(row)))[:width]) for line, row in rows[start:end]]
    first = [row.cells[0] for row in body]
    indexed = not any(map(numeric, first)) or (delimiter != "," and (_counts(first, 0) or _counts(first, 1)))

    headers: list[list[str]] = []
    for k in reversed(range(start)):
        row = rows[k].cells
        if headers and rows[k].line + 1 < rows[k + 1].line:
            break
        row = [""] * (indexed and len(row) == width - 1 and all(row)) + row  # R gives its row names no heading
        spans = len(row) >= width and all(row[j] for j in usual if 0 < j < width) and (width > 1 or row[0])
        if spans and not (delimiter == " " and len(row) > width) and (_is_pandas(row) or not any(map(numeric, row))):
            headers.insert(0, row[:width])
    comment = cells.cells_of(comments.get(body[0].line - 1, ""), delimiter)
    notes = sorted([*rows[:start], *rows[end:], *(Row(line, []) for line in comments)])
    return Table(name, delimiter, body, notes, headers, comment)


def _extent(rows: list[Row], usual: Sequence[int], delimiter: str) -> tuple[int, int]:
    """Where the body starts and ends. Most rows have their numbers in the `usual` columns."""

    def complete(row: Row) -> bool:
        return all(j < len(row.cells) and numeric(row.cells[j]) for j in usual)

    def is_data(row: Row) -> bool:
        return (numeric(row.filled[0]) or complete(row)) and not (row.line < last and _is_pandas(row.cells))

    def after_gap(k: int) -> bool:
        return rows[k - 1].line + 1 < rows[k].line

    def is_note(k: int) -> bool:
        """Row k is above the first row of data, and may yet be a damaged one."""
        row = rows[k].cells
        if _is_pandas(row):
            return True
        if any(map(numeric, row)):
            return not headed and (after_gap(k + 1) or (delimiter == " " and len(row) != len(rows[k + 1].cells)))
        return any(row[1:]) or not headed

    end = next(k for k in reversed(range(len(rows))) if numeric(rows[k].filled[0]) or complete(rows[k])) + 1
    last = rows[end - 1].line
    start = next(k for k, row in enumerate(rows) if is_data(row))
    headed = any(len(row.filled) >= max(len(usual), 2) and not any(map(numeric, row.cells)) for row in rows[:start])
    while start and not is_note(start - 1):
        start -= 1
    while end < len(rows) and not after_gap(end):
        end += 1
    return start, end


def _empty_end(row: Row) -> int:
    return next(k for k, cell in enumerate(reversed(row.cells)) if cell)


def _counts(labels: Sequence[str], first: int) -> bool:
    return all(label == str(k) for k, label in enumerate(labels, first))


def _is_pandas(row: Sequence[str]) -> bool:
    """The header ,0,1,2 of a frame with an index and without names."""
    return len(row) > 1 and not row[0] and _counts(row[1:], 0)


def misplaced(labels: Sequence[str], bare: bool = False) -> str | None:
    """The first label that is out of order, if all are one word and a number, or with `bare` a run of numbers."""
    parts = [re.fullmatch(r"([^0-9]*)([0-9]{1,9})[\])]?", label) for label in labels]
    found = [(part[1].lower(), int(part[2])) for part in parts if part]
    if len(set(found)) < len(labels) or len({word for word, _ in found}) != 1:
        return None
    if not found[0][0] and not (bare and max(found)[1] - min(found)[1] == len(found) - 1):
        return None
    return next((label[:100] for label, a, b in zip(labels, found, sorted(found), strict=True) if a != b), None)


def chosen(given: Any, what: str, header: Sequence[str], width: int) -> list[int]:
    """The columns that `given` lists, in its order: headings, places counted from 0, or ranges such as 1-64."""
    if isinstance(given, str):
        given = [given] if given in header else cells.cells_of(given, ",")
    places: dict[str, list[int]] = {}
    for j, heading in enumerate(header):
        places.setdefault(heading.casefold(), []).append(j)
    result: list[int] = []
    for item in given if np.iterable(given) else [given]:
        found = places.get(item.strip().casefold(), []) if isinstance(item, str) else []
        if len(found := [j for j in found if header[j] == item] or found) > 1:
            raise InputError(f"{what}: several columns are headed {reprlib.repr(item)}; give its place, counted from 0")
        if not found and (ends := re.fullmatch(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?", str(item))):
            found = list(range(int(ends[1]), min(int(ends[2] or ends[1]), width) + 1))
        if not found or found[-1] >= width:
            known = f", headed {reprlib.repr(list(header))}" if header else ", with no header"
            raise InputError(f"{what}: there is no column {reprlib.repr(item)}; there are {width} from 0{known}")
        result += found
        if len(set(result)) < len(result):
            raise InputError(f"{what} names a column twice")
    if not result:
        raise InputError(f"{what} names no column")
    return result
