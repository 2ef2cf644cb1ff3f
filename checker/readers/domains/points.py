"""The points of a radius claim, and their labels."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.claims.points import Points
from checker.errors import InputError
from checker.kernel.exact.integers import Array
from checker.readers.domains import arrays


class Data(NamedTuple):
    points: Points
    labels: tuple[int, ...] | None


def read_points(source: Any, labels: Any, label_column: Any, columns: Any, inputs: int, classes: int) -> Data:
    column = label_column
    if column not in (None, "first", "last") or (column and labels is not None):
        raise InputError("give either --labels, or --label-column first or last")
    array, width = np.atleast_1d(arrays.read(source, "the points")), inputs + bool(column)
    single = array.size == width and (array.ndim != 2 or 1 in array.shape)
    if not single and (not array.size or (array.size != len(array) * width)):
        hint = "; if a column holds labels, give --label-column" if array.shape[1:] == (inputs + 1,) else ""
        raise InputError(f"the points have the shape {array.shape}, but each needs a row of {width} numbers{hint}")
    array = array.reshape(-1, width)
    if column:
        labels, array = (array[:, 0], array[:, 1:]) if column == "first" else (array[:, -1], array[:, :-1])
    if not all(isinstance(entry, Fraction) for entry in array.flat):
        raise InputError("a point has an infinite coordinate")
    points = Points.of((entry.as_integer_ratio() for entry in array.flat), inputs, lambda ratio: Fraction(*ratio))
    return Data(points, None if labels is None else _labels(arrays.read(labels, "--labels"), len(points), classes))


def _labels(array: Array, total: int, count: int) -> tuple[int, ...]:
    if array.size != total:
        raise InputError(f"there are {total} points, but {array.size} labels")
    if wrong := [label for label in array.flat if label not in range(count)]:
        raise InputError(f"a label is a class from 0 to {count - 1}, not {wrong[0]}")
    return tuple(map(int, array.flat))
