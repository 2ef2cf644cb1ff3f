"""A domain from --box, or from --center, --radius and --clip."""

from __future__ import annotations

import math
import os
import re
import reprlib
from fractions import Fraction
from typing import Any, TypeAlias

from checker.errors import InputError
from checker.kernel.claim import Box
from checker.readers.domains import arrays, numbers, tables
from checker.readers.domains.numbers import Extended

Ends: TypeAlias = tuple[tuple[Extended, Extended], ...]  # a box whose open ends are ±inf, and so compare

HEADINGS = (
    "lo|low|lower|lowerbound|l|lb|min|minimum|xmin|from|start",
    "hi|high|higher|upper|upperbound|up|u|ub|max|maximum|xmax|to|end",
)


def domain(box: Any, center: Any, radius: Any, clip: Any, inputs: int) -> tuple[Box | None, tuple[Box, ...]]:
    """(hull, union), as a Question holds them."""
    if box is not None and (center is not None or radius is not None):
        raise InputError("give either --box, or --center with --radius, but not both")
    if (center is None) != (radius is None):
        raise InputError("--center and --radius go together")
    if center is not None:
        radii = arrays.vector(radius, "--radius", inputs)
        if min(radii) < 0:
            raise InputError("--radius must not be negative")
        pairs = zip(arrays.vector(center, "--center", inputs), radii, strict=True)
        parts: list[Ends] = [tuple((x - r, x + r) for x, r in pairs)]
    elif box is not None:
        parts = _read(box, "--box", inputs)
    elif clip is not None:
        raise InputError("--clip cuts a domain, so it needs --center and --radius, or --box")
    else:
        return None, ()
    if clip is not None:
        parts = _clipped(parts, _read(clip, "--clip", inputs))
    hull = tuple((min(low for low, _ in ends), max(high for _, high in ends)) for ends in zip(*parts, strict=True))
    union = () if hull in parts else tuple(map(_open, sorted(set(parts))))
    return None if not union and set(hull) == {(-math.inf, math.inf)} else _open(hull), union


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


def _read(source: Any, what: str, inputs: int) -> list[Ends]:
    if not arrays.is_file(source):
        pairs = _typed(source, what) if isinstance(source, str) else _python(source, what)
        pairs *= inputs if len(pairs) == 1 else 1
    elif re.search(r"\.(vnnlib|smt2)$", os.fspath(source), re.IGNORECASE):
        from checker.readers.domains.vnnlib import WHOLE, parse_vnnlib

        boxes = parse_vnnlib(tables.read_text(source), str(source), inputs)
        return [tuple(box.get(i, WHOLE) for i in range(inputs)) for box in boxes]
    else:
        array = arrays.read(source, what, HEADINGS)
        if array.shape[-1:] != (2,):
            raise InputError(f"{source} needs a row lo,hi for each input, but its numbers have shape {array.shape}")
        pairs = array.reshape(-1, 2).tolist()
    if len(pairs) != inputs:
        raise InputError(f"{what} has {len(pairs)} intervals, but the model has {inputs} inputs")
    for i, (low, high) in enumerate(pairs):
        if low == math.inf or high == -math.inf:
            raise InputError(f"{what} is empty: input {i} starts at inf or ends at -inf")
        if low > high:
            raise InputError(f"{what} is empty: the lower end of input {i} is above its upper end")
    return [tuple((low, high) for low, high in pairs)]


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

    # (lows, highs), as other libraries take a box, has the shape of two pairs if there are two inputs.
    two = isinstance(source, list | tuple) and len(source) == 2
    vectors = two and all(hasattr(p, "shape") or (isinstance(p, list) and isinstance(source, tuple)) for p in source)
    if isinstance(source, list | tuple):
        source = [closed(pair) for pair in source] if all(hasattr(p, "__len__") for p in source) else closed(source)
    array = arrays.read(source, what)
    if array.shape[-1:] != (2,):
        raise InputError(f"{what} needs a pair (lo, hi) for each input, but has shape {array.shape}")
    if vectors and array.ndim > 1 and (array[0] <= array[1]).all():
        raise InputError(f"{what} may be all lower ends and then all upper ends: give a tuple (lo, hi) for each input")
    return array.reshape(-1, 2).tolist()
