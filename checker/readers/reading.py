"""From the options that say how to read a model's file to a `Reading`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Reading
from checker.readers.domains import numbers


def reading_of(options: Mapping[str, Any]) -> Reading:
    activation, shape = options.get("activation"), options.get("input_shape")
    if is_list(activation):
        raise InputError("a list of activations applies to a list of layers alone; name one for all hidden layers")
    return Reading(
        None if activation is None else str(activation).strip().lower(),
        bool(options.get("logits")),
        None if shape is None else _shapes(shape),
        bool(options.get("normalized")),
        tensor=_names(options.get("tensor")),
    )


def _names(given: Any) -> tuple[str, ...]:
    """Exporters often number their tensors, so a whole number is a name too."""
    names = [] if given is None else list(given) if is_list(given) else [given]
    if not all(type(name) is int or (isinstance(name, str) and name) for name in names):
        raise InputError("--tensor needs the name of a tensor, or a list of names")
    return tuple(map(str, names))


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _shapes(given: Any) -> tuple[tuple[int, ...], ...]:
    """One shape, or one per input tensor: as a list of shapes, or as text such as "1,3,32,32; 1,4"."""
    if isinstance(given, str):
        given = re.split(r";|(?<=[])])\s*,?\s*(?=[\[(])", given.strip().rstrip(";"))
    elif not (is_list(given) and len(given) and all(map(is_list, given))):
        given = [given]
    return tuple(map(_shape, given))


def _shape(given: Any) -> tuple[int, ...]:
    if isinstance(given, str):
        given = re.split(r"\s*[,xX*\u00d7]\s*|\s+", given.strip("[]() \t").removesuffix(","))
    sizes = tuple(numbers.whole(size, "--input-shape") for size in (given if is_list(given) else [given]))
    if not 0 < len(sizes) <= 32 or not all(0 < size < 1 << 31 for size in sizes):
        raise InputError("--input-shape needs a positive length for every axis, the batch included, as in 1,3,32,32")
    return sizes
