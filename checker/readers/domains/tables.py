"""Tables of numbers, as spreadsheets save them and people type them.

Titles above the table, empty rows, comments and columns of labels are passed over. Any other row that holds a
number is data, and each of its cells must then be one.
"""

from __future__ import annotations

import csv
import re
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

from checker.errors import InputError
from checker.readers.domains.numbers import Extended, extended, is_number
from checker.system.files import Location, read_bytes

MAX_BYTES = 32 << 20
MAX_CELLS = 1_000_000

_ALMOST_A_NUMBER = re.compile(r"nan|[+\-−]?[0-9.]*(,[0-9.]+)+(e[+-]?[0-9]+)?", re.IGNORECASE)
_MIDDLE = re.compile("cent(er|re)|mid(dle|point)?|mean|nominal", re.IGNORECASE)  # heads a table that lists no ends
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
    rows, delimiter = _split(text, name)
    header, body = _header_and_body(rows, headings)
    if not body:
        raise InputError(f"{name} holds no numbers")
    width = max(len(row.cells) for row in body)
    _require_few(width * len(body), name)
    body = [Row(line, cells + [""] * (width - len(cells))) for line, cells, _ in body]
    columns = _named(header, headings)
    if columns and any(any(row.cells[len(header) :]) for row in body):
        raise InputError(f"{name}: a row has {width} cells, but the header has {len(header)}")
    if not columns or max(columns) >= width:
        if len(body) == len(headings) and any(_named([row.cells[j] for row in body], headings) for j in range(width)):
            raise InputError(f"{name}: the lower and upper ends must be columns, not rows, under the header lo,hi")
        columns = [j for j in range(width) if any(_numeric(row.cells[j]) for row in body)]
        if headings and len(columns) > 1 and columns[-1] < len(header) <= width and all(header[j] for j in columns):
            wanted = " and ".join(pattern.split("|")[0] for pattern in headings)
            raise InputError(f"{name}: name the columns {wanted}; the header has {reprlib.repr(header)}")
    body = [Row(line, [cells[j] for j in columns]) for line, cells, _ in body]
    _require_one_decimal_mark(body, name, delimiter)
    return [[extended(cell.replace(",", "."), f"{name}, line {line}") for cell in cells] for line, cells, _ in body]


def _numeric(cell: str) -> bool:
    return is_number(cell) or bool(_ALMOST_A_NUMBER.fullmatch(cell))


def _require_few(cells: int, name: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells")


def _split(text: str, name: str) -> tuple[list[Row], str]:
    _require_few(max(map(text.count, ",;\t\n\r")), name)
    lines = [(k, line.strip(" ")) for k, line in enumerate(text.splitlines(), 1) if re.search(r"\w|∞", line)]
    lines = [(k, line.split(" # ")[0]) for k, line in lines]
    while lines and lines[-1][1].startswith("#"):
        lines.pop()
    delimiter = _delimiter(lines[-1][1] if lines else "")  # titles are above, so the last line is data
    rows, count = [], 0
    for k, line in lines:
        comment = line.startswith("#") and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)  # a spreadsheet's error value
        line = line.lstrip("# ") if comment else line
        if delimiter == " ":
            line = " ".join(line.split(maxsplit=MAX_CELLS))
        _require_few(count := count + line.count(delimiter) + 1, name)
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{name}, line {k}: {error}") from None
        rows.append(Row(k, [cell.strip() for cell in cells], comment))
    return rows, delimiter


def _delimiter(line: str) -> str:
    line = re.sub(r'"[^"]*"', "0", line)
    words = line.split(maxsplit=100)[:100]
    if len(words) > 1 and ";" not in line and "\t" not in line and all(map(_numeric, words)):
        return " "
    return next((delimiter for delimiter in ";\t," if delimiter in line), " ")


def _header_and_body(rows: list[Row], headings: Sequence[str]) -> tuple[list[str], list[Row]]:
    def is_data(row: Row) -> bool:
        numeric = [_numeric(cell) for cell in row.cells if cell]
        sentence = numeric.count(False) > 1 and not numeric[0] and len(row.cells) != len(rows[-1].cells)
        return any(numeric) and not row.comment and not sentence

    named = (k for k, row in enumerate(rows[:100]) if not row.comment and _named(row.cells, headings))
    if headers := [k for k in named if not is_data(rows[k])]:  # above a known header, anything is a title
        return rows[headers[-1]].cells, [row for row in rows[headers[-1] + 1 :] if not row.comment]
    start = next((k for k, row in enumerate(rows) if is_data(row)), len(rows))
    above = [row.cells for row in rows[:start] if not row.comment]
    if start and (row := rows[start - 1]).comment:  # as NumPy writes a header
        spread = len(row.cells) == len(headings) and _MIDDLE.fullmatch(row.cells[0] if row.cells else "")
        above += [row.cells] if spread or _named(row.cells, headings) else []
    return above[-1] if above else [], [row for row in rows[start:] if not row.comment]


def _named(header: list[str], headings: Sequence[str]) -> list[int]:
    """The one column that each heading names, or nothing."""
    words = [re.findall("[a-z]+", re.sub(r"[(\[].*|(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in header]
    found = [[j for j, cell in enumerate(words) if any(re.fullmatch(p, word) for word in cell)] for p in headings]
    columns = [places[0] for places in found if len(places) == 1]
    return columns if len(set(columns)) == len(headings) else []


def _require_one_decimal_mark(body: list[Row], name: str, delimiter: str) -> None:
    """1,250, or 1.250 between semicolons, is a decimal only if another number shows that it is no thousand."""
    commas, points = ([(row.line, cell) for row in body for cell in row.cells if mark in cell] for mark in ",.")
    doubtful = commas or (points if delimiter == ";" else [])
    if (commas and points) or (doubtful and all(_THOUSANDS.fullmatch(cell) for _, cell in doubtful)):
        line, cell = doubtful[0]
        raise InputError(
            f"{name}, line {line}: {reprlib.repr(cell)} is ambiguous; "
            "separate cells by commas, with decimal points and no thousands separators"
        )
