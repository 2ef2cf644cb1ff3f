"""Tables of numbers, as spreadsheets save them and people type them.

Titles above the table, empty rows, comments and a column of labels are passed over. Callers know how many
numbers to expect, so a row that was wrongly taken for a title is noticed.
"""

from __future__ import annotations

import csv
import re
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

from checker.document import Location, read_bytes
from checker.domains.numbers import Extended, extended, is_number
from checker.errors import InputError

MAX_BYTES = 64 << 20
MAX_CELLS = 5_000_000

_DECIMAL_COMMA = re.compile(r"[+\-−]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool = False


def read_text(path: Location) -> str:
    text = read_bytes(path, MAX_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    return text


def parse_table(text: str, name: str, headings: Sequence[str] = ()) -> list[list[Extended]]:
    """The rows of numbers. `headings` are patterns for the columns' names, which count if there is a header."""
    rows = _split(text, name)
    header, body = _header_and_body(rows, headings)
    if not body:
        raise InputError(f"{name} holds no numbers")
    width = max(len(row.cells) for row in body)
    if width * len(body) > MAX_CELLS:
        raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells")
    body = [Row(line, cells + [""] * (width - len(cells))) for line, cells, _ in body]
    columns = _named(header, headings)
    if columns and len(header) < width and all(row.cells[-1] for row in body):
        raise InputError(f"{name}: the rows have {width} cells, but the header has {len(header)}")
    if not columns or max(columns) >= width:
        columns = [j for j in range(width) if any(_numeric(row.cells[j]) for row in body)]
        if headings and len(columns) > 1 and all(j < len(header) and header[j] for j in columns):
            wanted = " and ".join(pattern.split("|")[0] for pattern in headings)
            raise InputError(f"{name}: name the columns {wanted}; the header has {reprlib.repr(header)}")
    body = [Row(line, [cells[j] for j in columns]) for line, cells, _ in body]
    _require_one_decimal_mark(body, name)
    return [[extended(cell.replace(",", "."), f"{name}, line {line}") for cell in cells] for line, cells, _ in body]


def _numeric(cell: str) -> bool:
    return is_number(cell) or bool(_DECIMAL_COMMA.fullmatch(cell))


def _split(text: str, name: str) -> list[Row]:
    if sum(map(text.count, ",;\t\n\r")) > 2 * MAX_CELLS:
        raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells")
    numbered = enumerate(text.splitlines(), 1)
    lines = [(k, re.sub(r"\s#.*", "", line)) for k, line in numbered if re.search(r"\w|∞", line)]
    while lines and lines[-1][1].lstrip().startswith("#"):
        lines.pop()
    last = re.sub(r'"[^"]*"', "0", lines[-1][1]).strip() if lines else ""  # titles are above, so this one is data
    spaced = len(last.split()) > 1 and all(map(_numeric, last.split()))
    delimiter = (
        ";" if ";" in last else " " if spaced and "\t" not in last else next((d for d in "\t," if d in last), " ")
    )
    rows = []
    for k, line in lines:
        if delimiter == " ":
            line = " ".join(line.split())
        comment = line.lstrip().startswith("#")
        try:
            cells = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{name}, line {k}: {error}") from None
        rows.append(Row(k, [cell.strip() for cell in cells], comment))
    return rows


def _header_and_body(rows: list[Row], headings: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The data begin at the first row that starts with a number, or has as many numbers as the last row."""
    counts = [0 if row.comment else sum(map(_numeric, row.cells)) for row in rows]
    starts = (k for k, row in enumerate(rows) if counts[k] and (counts[k] >= counts[-1] or _numeric(row.cells[0])))
    start = next(starts, len(rows))
    named = [row for row in rows[:start] if _named(row.cells, headings)]  # NumPy writes its header as a comment
    above = named or [row for row in rows[:start] if not row.comment]
    return above[-1].cells if above else [], [row for row in rows[start:] if not row.comment]


def _named(header: list[str], headings: Sequence[str]) -> list[int]:
    """The one column that each heading names, or nothing."""
    words = [re.findall("[a-z]+", re.sub(r"[(\[].*|(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in header]
    found = [[j for j, cell in enumerate(words) if any(re.fullmatch(p, word) for word in cell)] for p in headings]
    columns = [places[0] for places in found if len(places) == 1]
    return columns if len(set(columns)) == len(headings) else []


def _require_one_decimal_mark(body: list[Row], name: str) -> None:
    """1,250 is a decimal only if another number shows that the comma cannot separate thousands."""
    cells = [(line, cell) for line, row, _ in body for cell in row]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if commas and (any("." in cell for _, cell in cells) or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        line, cell = commas[0]
        raise InputError(
            f"{name}, line {line}: {reprlib.repr(cell)} is ambiguous; use decimal points and no thousands separators"
        )
