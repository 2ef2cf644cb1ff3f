"""A domain from --box, or from --center, --radius and --clip."""

from __future__ import annotations

import math
import os
import re
import reprlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from checker.errors import InputError
from checker.kernel import Box
from checker.readers.domains import arrays, cells, numbers, tables
from checker.readers.domains.numbers import Extended

Ends: TypeAlias = tuple[tuple[Extended, Extended], ...]  # a box whose open ends are ±inf, and so compare

HEADINGS = (
    "lo|low|lower|lowerbound|l|lb|min|minimum|xmin|from|start",
    "hi|high|higher|upper|upperbound|up|u|ub|max|maximum|xmax|to|end",
)
_MIDDLE = re.compile("cent(er|re)|mid(dle|point)?|mean|nominal", re.IGNORECASE)  # heads a table that lists no ends
_NAME = re.compile("name|input|variable|feature|signal|state", re.IGNORECASE)


class NamedDomain(NamedTuple):
    """As a Question holds them."""

    hull: Box | None = None
    union: tuple[Box, ...] = ()
    names: tuple[str, ...] = ()


def domain(box: Any, center: Any, radius: Any, clip: Any, inputs: int, columns: Any = None) -> NamedDomain:
    """`columns` are those of the table that `box` or `center` names."""
    names: tuple[str, ...] = ()
    source = center if box is None else box
    if columns is not None and (not arrays.is_file(source) or re.search(r"(?i)\.(npy|vnnlib|smt2)$", str(source))):
        raise InputError("--columns needs a table as --box or --center")
    if box is not None and (center is not None or radius is not None):
        raise InputError("give either --box, or --center with --radius or --ball, but not both")
    if (center is None) != (radius is None):
        raise InputError("--center and --radius go together, as do --center and --ball")
    if center is not None:
        radii = arrays.vector(radius, "--radius", inputs)
        if min(radii) < 0:
            raise InputError("--radius must not be negative")
        pairs = zip(arrays.vector(center, "--center", inputs, columns), radii, strict=True)
        parts: list[Ends] = [tuple((x - r, x + r) for x, r in pairs)]
    elif box is not None:
        parts, names = _read(box, "--box", inputs, columns)
    elif clip is not None:
        raise InputError("--clip cuts a domain, so it needs --center and --radius or --ball, or --box")
    else:
        return NamedDomain()
    if clip is not None:
        limits, labels = _read(clip, "--clip", inputs)
        arrays.require_order(clip, "--clip", names, labels)
        parts = _clipped(parts, limits)
    hull = tuple((min(low for low, _ in ends), max(high for _, high in ends)) for ends in zip(*parts, strict=True))
    union = () if hull in parts else tuple(map(_open, sorted(set(parts))))
    return NamedDomain(None if not union and set(hull) == {(-math.inf, math.inf)} else _open(hull), union, names)


def intervals(source: Any, what: str, names: Sequence[str]) -> Ends:
    """One box, with an interval for each of the names."""
    parts, labels = _read(source, what, len(names), owner="the plant has {} states")
    if len(parts) > 1:
        raise InputError(f"{what} takes one box, not a union")
    arrays.require_order(source, what, names, labels)
    return parts[0]


def _open(box: Ends) -> Box:
    return tuple((a if isinstance(a, Fraction) else None, b if isinstance(b, Fraction) else None) for a, b in box)


def _clipped(parts: list[Ends], limits: list[Ends]) -> list[Ends]:
    if len(limits) > 1:
        raise InputError("--clip takes one box, not a union")
    cut = [tuple((max(a, c), min(b, d)) for (a, b), (c, d) in zip(part, limits[0], strict=True)) for part in parts]
    if left := [part for part in cut if all(low <= high for low, high in part)]:
        return left
    first = next(i for i, (low, high) in enumerate(cut[0]) if low > high)
    raise InputError(f"the box is empty: input {first} lies wholly outside --clip")


def _read(
    source: Any, what: str, inputs: int, columns: Any = None, owner: str = "the model has {} inputs"
) -> tuple[list[Ends], tuple[str, ...]]:
    """The boxes of a union, and the inputs' names if the source has any."""
    names: tuple[str, ...] = ()
    if not arrays.is_file(source):
        pairs = _typed(source, what) if isinstance(source, str) else _python(source, what)
        pairs *= inputs if len(pairs) == 1 else 1
    elif re.search(r"\.(vnnlib|smt2)$", os.fspath(source), re.IGNORECASE):
        from checker.readers.domains.vnnlib import WHOLE, parse_vnnlib

        boxes = parse_vnnlib(cells.read_text(source), str(source), inputs)
        return [tuple(box.get(i, WHOLE) for i in range(inputs)) for box in boxes], ()
    elif table := arrays.table_in(source):
        if len(table.body) == inputs + 1:
            table.require_no_counting_row()
        pairs, names = _tabulated(table, columns)
    else:
        pairs = _pairs(arrays.read(source, what), str(source), True)
    if len(pairs) != inputs:
        raise InputError(f"{what} has {len(pairs)} intervals, but {owner.format(inputs)}")
    for i, (low, high) in enumerate(pairs):
        if low == math.inf or high == -math.inf:
            raise InputError(f"{what} is empty: input {i} starts at inf or ends at -inf")
        if low > high:
            raise InputError(f"{what} is empty: the lower end of input {i} is above its upper end")
    return [tuple((low, high) for low, high in pairs)], names


def _tabulated(table: tables.Table, columns: Any) -> tuple[list[list[Extended]], tuple[str, ...]]:
    """The ends are in the columns that `columns` or the header names. Without a header there are just two."""
    header = next((row for row in [*table.headers, table.header] if _ends(row)), table.header)
    used = _ends(header) if columns is None else tables.chosen(columns, "--columns", header, table.width)
    named = bool(used)
    if not named:
        if len(table.body) == 2 and _ends(table.column(0)):
            raise InputError(f"{table.name}: the ends must be columns, not rows, under the header lo,hi")
        above = [row.cells for row in table.notes if row.cells and row.line < table.body[0].line][-1:] + [table.comment]
        worded = [row for row in table.headers if not row[-1].isdigit()]
        if found := worded or [row for row in above if row and _MIDDLE.fullmatch(row[0])]:
            shown = reprlib.repr(found[0])
            raise InputError(f"{table.name}: name the columns lo and hi, or give --columns; the header has {shown}")
        used = table.data_columns()
    array = table.values(used)
    if len(used) != 2:
        raise InputError(
            f"{table.name} needs a row lo,hi for each input, but has {len(used)} columns of numbers; "
            "head two of them lo and hi, or name them with --columns"
        )
    table.require_rows_in_order(used)
    texts = [j for j in range(table.width) if j not in used and not table.has_numbers(j)]
    texts = [j for j in texts if header and _NAME.fullmatch(header[j])] or [j for j in texts if j < min(used)]
    names = tuple(" ".join(cell.split()) for cell in table.column(texts[0])) if texts else ()
    usable = len(set(names)) == len(names) and all(0 < len(name) <= 100 and name.isprintable() for name in names)
    return _pairs(array, table.name, not named and not texts), names if usable else ()


def _ends(headings: list[str]) -> list[int]:
    """The one heading of the lower ends and the one of the upper ends, or nothing."""
    words = [re.findall("[a-z]+", re.sub(r"[(\[].*|(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in headings]
    words = [[word for word in cell if word[1:]] or cell for cell in words]  # the u of u_min is no "upper"
    sides = [{k for word in cell for k, known in enumerate(HEADINGS) if re.fullmatch(known, word)} for cell in words]
    found = [[j for j, side in enumerate(sides) if side == {k}] for k in (0, 1)]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else []


def _pairs(array: Any, what: str, unlabelled: bool) -> list[list[Extended]]:
    """With two inputs, a row of lower ends over a row of upper ends has the shape of two pairs."""
    if array.shape[-1:] != (2,):
        raise InputError(f"{what} needs a pair lo,hi for each input, but has shape {array.shape}")
    if unlabelled and array.size == 4:
        (a, b), (c, d) = array.reshape(2, 2)
        if a <= c and b <= d and b != c and (a, b) != (c, d):
            raise InputError(
                f"{what} is ambiguous: its rows may be the two inputs, or all lower ends and then all upper ends; "
                "give a table the header lo,hi with a row per input, or in Python a list of tuples (lo, hi)"
            )
    return array.reshape(-1, 2).tolist()


def _typed(text: str, what: str) -> list[list[Extended]]:
    """LO:HI,LO:HI,... An end that is left out is infinite."""
    pairs = []
    for part in re.split(r"[,;\s]+", ":".join(piece.strip(" ") for piece in text.strip(",; ").split(":"))):
        if part.count(":") != 1:
            raise InputError(f"{what}: {reprlib.repr(part)} is not LO:HI")
        low, high = part.split(":")
        pairs.append([numbers.extended(low or "-inf", what), numbers.extended(high or "inf", what)])
    return pairs


def _python(source: Any, what: str) -> list[list[Extended]]:
    """One (lo, hi), or one per input. None is an infinite end."""

    def closed(pair: Any) -> Any:
        if isinstance(pair, list | tuple) and len(pair) == 2:
            return [-math.inf if pair[0] is None else pair[0], math.inf if pair[1] is None else pair[1]]
        return pair

    # Other libraries take a box as an array, as two arrays, or as a tuple of two lists.
    vectors = not isinstance(source, list | tuple) or all(
        hasattr(part, "shape") or (isinstance(part, list) and isinstance(source, tuple)) for part in source
    )
    if isinstance(source, list | tuple):
        source = [closed(pair) for pair in source] if all(hasattr(p, "__len__") for p in source) else closed(source)
    return _pairs(arrays.read(source, what), what, vectors)
