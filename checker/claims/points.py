"""Many exact points at once: their distances to a box's faces, and enclosures of a network's outputs at them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel.claim import Box
from checker.kernel.exact.integers import Array, Index, Integers, Mask
from checker.kernel.exact.matrix import common_denominator
from checker.kernel.model import smooth
from checker.kernel.model.network import IDENTITY, RELU, Activation, Network
from checker.kernel.problem import ceil, floor
from checker.system import parallel

BITS = 64
CHUNK = 250  # points that are evaluated together
MAX_DENOMINATOR_BITS = 4096


@dataclass(frozen=True, eq=False)
class Points:
    """Input i of point p is values[places[p, i]]. Data sets repeat their values, and each is converted only once."""

    values: list[Fraction]
    places: Index

    @staticmethod
    def of(entries: Iterable[Hashable], width: int, number: Callable[[Any], Fraction]) -> Points:
        seen: dict[Hashable, int] = {}
        places = np.array([seen.setdefault(entry, len(seen)) for entry in entries], np.intp)
        return Points([number(entry) for entry in seen], places.reshape(-1, width))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, p: int) -> list[Fraction]:
        return [self.values[k] for k in self.places[p].tolist()]

    def mapped(self, function: Callable[[Fraction], Any]) -> Array:
        return np.array([function(value) for value in self.values], object)[self.places]

    def room(self, box: Box, counted: Mask) -> list[Fraction | None]:
        """Per point, the distance to the nearest counted face; None if there is none, and -1 outside the box.

        `counted` has a row per input, and a column for the lower and the upper face.
        """
        common = common_denominator([*self.values, *(end for ends in box for end in ends if end is not None)])
        if common.bit_length() > MAX_DENOMINATOR_BITS:
            raise InputError(f"the points and the box have a common denominator of over {MAX_DENOMINATOR_BITS} bits")
        faces = [(i, side, end) for i, ends in enumerate(box) for side, end in enumerate(ends) if end is not None]
        if not faces:
            return [None] * len(self)
        inputs, sides, ends = (list(part) for part in zip(*faces, strict=True))
        x = Integers.of([int(value * common) for value in self.values])[self.places[:, inputs]]
        gaps = ((x - Integers.of([int(end * common) for end in ends])) * Integers.of(1 - 2 * np.array(sides))).data
        beyond: Mask = (gaps < 0).any(1)
        return [
            Fraction(-1) if outside else Fraction(int(row.min()), common) if len(row) else None
            for outside, row in zip(beyond, gaps[:, counted[inputs, sides]], strict=True)
        ]


def evaluate(network: Network, points: Points) -> list[list[tuple[Fraction, Fraction]]]:
    """Per point and output, (low, high)."""
    table = Integers.of([floor(value, BITS) for value in points.values])
    maps = [
        (layer.weight.rounded(BITS)[0], Integers.of([floor(b, BITS) for b in layer.bias])) for layer in network.layers
    ]

    def task(k: int) -> list[list[tuple[Fraction, Fraction]]]:
        # Each true value is within its unit's `doubt` of `x`. Both count in 2^-BITS.
        x, doubt = table[points.places[k * CHUNK : (k + 1) * CHUNK]], Integers.of([[1] * network.inputs])
        for layer, (weight, bias) in zip(network.layers, maps, strict=True):
            largest = (abs(x).max(0) + doubt).sum(1)  # each weight is less than one step too small
            doubt = (weight.absolute.forward(doubt) + largest).ceil(BITS) + 2
            x = ((weight.forward(x) >> BITS) + bias).measure()
            for activation in set(layer.activations) - {IDENTITY}:
                units = np.array([kind == activation for kind in layer.activations])
                if activation == RELU:
                    x = Integers.where(units, x.maximum(0), x)
                else:
                    values, spread = _smooth(activation, x[:, units])
                    steepest = math.ceil(max(map(abs, smooth.slopes(activation))))
                    x = x.replaced(np.s_[:, units], values)
                    doubt = Integers.where(units, doubt * steepest + spread, doubt)
        ends = (x - doubt).tolist(), (x + doubt).tolist()
        return [
            [(Fraction(low, 1 << BITS), Fraction(high, 1 << BITS)) for low, high in zip(*rows, strict=True)]
            for rows in zip(*ends, strict=True)
        ]

    return [row for rows in parallel.run(task, -(-len(points) // CHUNK)) for row in rows]


def _smooth(activation: Activation, z: Integers) -> tuple[Integers, int]:
    """Lower bounds on the values, and by how much any may be too low."""
    enclosures = [smooth.values(activation, Fraction(n, 1 << BITS)) for n in z.data.ravel().tolist()]
    lows = [floor(low, BITS) for low, _ in enclosures]
    spread = max(ceil(high, BITS) - low for low, (_, high) in zip(lows, enclosures, strict=True))
    return Integers.of(lows).reshape(*z.shape), spread
