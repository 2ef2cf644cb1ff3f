"""What an activation can do on an interval: its values, its slopes, and a polygon around its graph."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.model import smooth
from checker.kernel.model.network import Activation
from checker.kernel.problem import ceil, floor

PIECES = 4


class Hull(NamedTuple):
    """For each interval, the graph lies in the convex hull of the points (z[k], a[k] +- margin).

    The first axis of `z` and `a` counts the points, and the slopes lie in [least, most].
    """

    z: Integers
    a: Integers
    margin: Integers
    least: Integers
    most: Integers


def relu_corners(low: Integers, high: Integers) -> Hull:
    """For intervals that hold 0. The slopes are the caller's business, since a case may have fixed the phase."""
    zero = Integers.zeros(*low.shape)
    z = Integers.join([low[None], zero[None], high[None]])
    return Hull(z, z.maximum(0), zero, zero, zero)


def global_slopes(activation: Activation, bits: int) -> tuple[int, int]:
    least, most = smooth.slopes(activation)
    return floor(least, bits), ceil(most, bits)


def smooth_hull(activation: Activation, low: Integers, high: Integers, bits: int) -> Hull:
    """The intervals are widened to a grid, so that the enclosures at its points can be reused."""
    coarse = _grid_shift(bits)
    first, last = low >> coarse, high.maximum(low).ceil(coarse)
    grid = Integers.join([(first + (last - first) * k // PIECES)[None] for k in range(PIECES + 1)])
    z = grid << coarse
    a, a_high, least, most = _look_up(_table(activation, bits), grid)

    least, most = least[:-1].minimum(least[1:]), most[:-1].maximum(most[1:])
    for (start, end), (flattest, steepest) in smooth.turns(activation):
        meets = ((z[:-1] - ceil(end, bits)).data <= 0) & ((z[1:] - floor(start, bits)).data >= 0)
        least = Integers.where(meets, least.minimum(floor(flattest, bits)), least)
        most = Integers.where(meets, most.maximum(ceil(steepest, bits)), most)

    # With slopes in [least, most], a function stays within (most - least) * width / 4 of its chord.
    margin = ((most - least) * (z[1:] - z[:-1])).ceil(bits + 2).max(0) + (a_high - a).max(0)
    return Hull(z, a, margin, -(-least).max(0), most.max(0))


def _grid_shift(bits: int) -> int:
    return bits // 2 + 1


@cache
def _table(activation: Activation, bits: int) -> Callable[[int], tuple[int, int, int, int]]:
    known: dict[int, tuple[int, int, int, int]] = {}

    def row(point: int) -> tuple[int, int, int, int]:
        if point not in known:
            if len(known) >= 1 << 19:
                known.clear()
            z = Fraction(point << _grid_shift(bits), 1 << bits)
            (low, high), (least, most) = smooth.values(activation, z), smooth.point_slopes(activation, z)
            known[point] = floor(low, bits), ceil(high, bits), floor(least, bits), ceil(most, bits)
        return known[point]

    return row


def _look_up(table: Callable[[int], tuple[int, ...]], grid: Integers) -> list[Integers]:
    points, places = np.unique(grid.data, return_inverse=True)
    rows = Integers.of([table(point) for point in points.tolist()])
    return [rows[places.reshape(grid.shape), column] for column in range(4)]
