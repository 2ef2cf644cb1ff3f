"""Many exact points at once, and their distances to a box's faces."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array, Box, Index, Integers, Mask, common_denominator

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
