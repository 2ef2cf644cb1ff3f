"""From the options that say how to read a model's file to a `Reading`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from checker.kernel.claim import Reading
from checker.readers.domains import numbers


def reading_of(options: Mapping[str, Any]) -> Reading:
    activation, shape = options.get("activation"), options.get("input_shape")
    return Reading(
        None if activation is None else str(activation).strip().lower(),
        bool(options.get("logits")),
        None if shape is None else _shapes(shape),
        bool(options.get("normalized")),
    )


def _shapes(given: Any) -> tuple[tuple[int, ...], ...]:
    """Text such as "1,3,32,32", with semicolons between the shapes of several input tensors."""
    shapes = [re.split("[,x]", part) for part in given.split(";")] if isinstance(given, str) else [given]
    return tuple(tuple(numbers.whole(size, "--input-shape") for size in shape) for shape in shapes)
