"""Certificates and drafts as JSON that every parser reads alike, within limits of size and depth."""

from __future__ import annotations

import json
import math
import re
import reprlib
from collections import Counter
from typing import Any, NoReturn

from checker.errors import InputError, Rejected
from checker.system.files import Kind, Location, read_bytes, write

MAX_BYTES = 512 << 20
MAX_CONTAINERS = 20_000_000
MAX_NESTING = 32
MAX_DIGITS = 4000

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def load(path: Location, floats: bool = False) -> Any:
    """Only a draft may hold `floats`."""
    return parse(read_bytes(path, MAX_BYTES, Rejected), floats)


def parse(data: bytes, floats: bool = False) -> Any:
    _require_within_limits(data)
    try:
        return json.loads(
            data.decode("utf-8-sig"),
            object_pairs_hook=_object,
            parse_float=_finite if floats else _no_float,
            parse_constant=_finite,
        )
    except ValueError as error:
        raise Rejected(f"the file is truncated or is not JSON: {error}") from None


def _require_within_limits(data: bytes) -> None:
    import numpy as np

    if not data or data.isspace():
        raise Rejected("the file is empty")
    if len(data) > MAX_BYTES:
        raise Rejected(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    if data.count(b"[") + data.count(b"{") > MAX_CONTAINERS:
        raise Rejected(f"the file has more than the limit of {MAX_CONTAINERS:,} lists and objects")
    if b"0" * (MAX_DIGITS + 1) in data.translate(_DIGITS_TO_ZERO):
        raise Rejected(f"a number is longer than the limit of {MAX_DIGITS} digits")
    marks = np.frombuffer(re.sub(rb'\\[\\"]', b"", data).translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise Rejected(f"the file is nested deeper than the limit of {MAX_NESTING} levels")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Rejected(f"an object has the duplicate key {reprlib.repr(key)}")
    return result


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise Rejected(f"the number {text[:40]} is not finite")
    return value


def _no_float(text: str) -> NoReturn:
    raise Rejected(f"a certificate holds no floating-point number such as {text[:40]}; a draft needs --round")


def encoded(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def save(document: Any, path: Location, kind: Kind) -> None:
    data = encoded(document)
    try:
        _require_within_limits(data)
    except Rejected as reason:
        raise InputError(f"cannot write {path}, which could not be read back: {reason}") from None
    write(data, path, kind)
