"""From a text file to rows of cells.

Cells are separated by tabs, semicolons, commas or spaces, whichever yields the most numbers. A comment starts with
"# ", at the start of a line or after a number.
"""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from checker.errors import InputError
from checker.readers.domains.numbers import is_number
from checker.system.files import Location, read_bytes

MAX_BYTES = 32 << 20
MAX_CELLS = 1_000_000
SAMPLE = 50  # so many lines, from the end of a file, show its layout

_COMMENT = re.compile(r" *(?:#+ |#$)(.*)")
_DAMAGED = re.compile(
    r"(?i:[+-]?nan|n/a|null|true|false)|NA|None|\?|#(N/?[AVBD]|[A-ZÜ/0]+[!?]|#+)"  # as programs write what is no number
    r"|[-+−–±][\w.].*|[0-9]*([.,][0-9]+)+([eE][+-]?[0-9]+)?"
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def read_text(path: Location) -> str:
    """UTF-8, or UTF-16 as Excel saves it. A byte of another encoding becomes U+FFFD, which is in no number."""
    data = read_bytes(path, MAX_BYTES)
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text:
        raise InputError(f"{path} is no text file; save it as CSV")
    return text


def numeric(cell: str) -> bool:
    """Whether it is a number or stands for one, as -pi, NaN and #DIV/0! do. Such a cell is never taken for a word."""
    return is_number(cell) or bool(_DAMAGED.fullmatch(cell))


def require_few(count: int, name: object) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells")


def split(text: str, name: str) -> tuple[list[Row], dict[int, str], str]:
    """The rows that are not empty, the comments by their line, and the delimiter."""
    require_few(max(map(text.count, ",;\t\n\r")), name)
    lines = re.split(r"\r\n?|\n", text)
    comments = {k: match[1] for k, line in enumerate(lines, 1) if (match := _COMMENT.match(line))}
    lines = ["" if k in comments else re.split(r"(?<=[0-9]) +# ", line)[0] for k, line in enumerate(lines, 1)]
    sample = [line[:2000] for line in lines if re.search("[0-9]|inf", line)][-SAMPLE:]

    def score(delimiter: str) -> tuple[int, int]:
        found = [cell for line in sample for cell in cells_of(line, delimiter)]
        return sum(is_number(re.sub("(?<=[0-9]),(?=[0-9])", ".", cell)) for cell in found), -len(found)

    delimiter = max("\t;, ", key=score)
    if delimiter == " ":
        require_few(len(text.split(maxsplit=MAX_CELLS)), name)
    reader, rows, line = _reader(lines, delimiter, strict=True), [], 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line} is not CSV: {error}; check its quotes") from None
    return rows, comments, delimiter


def cells_of(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line[: csv.field_size_limit()]], delimiter, strict=False))]


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    ended = (line.strip(" ") + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
