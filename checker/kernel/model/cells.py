"""Taylor's lines of a smooth function on dyadic cells, computed by FLINT when they are first needed.

An integer n stands for n / 2^bits. A cell of level e >= 1 is [k 2^e, (k + 1) 2^e]. Its middle is an odd multiple of
2^(e - 1), and so names it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from checker.kernel.exact.integers import WORD, Array, Integers
from checker.kernel.model import curves

SLOTS = 131_071  # a prime, so that cells of all levels spread evenly


class Cells(NamedTuple):
    """At z = middle + t in a cell, the function and its slope are within their `errors` of value + floor(slope t) and
    slope + floor(bend t). At an end of the cell, that is the slope from the inside.

    Each error is also at least an eighth of the cell's squared width times any second derivative, in the cell, of
    the function or of its slope. If the errors are negative, nothing is known.
    """

    t: Integers
    value: Integers
    slope: Integers
    bend: Integers
    errors: tuple[Integers, Integers]


class Table:
    """Only a cache: what `cells` returns does not depend on what was asked before."""

    def __init__(self, curve: curves.Curve, bits: int) -> None:
        self.curve, self.bits = curve, bits
        self._row = lru_cache(1 << 17)(self._computed)
        self._middles, self._rows = np.zeros(SLOTS, np.int64), np.zeros((5, SLOTS), np.int64)  # 0 is no cell's middle

    def cells(self, z: Integers, levels: Array) -> Cells:
        """For each point, a cell of its level that holds it."""
        short = z.bound < WORD >> 2 and levels.max(initial=0) < 61
        points, shifts = (z.data, levels - 1) if short else (z.data.astype(object), (levels - 1).astype(object))
        middles = (points >> shifts | 1) << shifts
        rows = self._looked_up(middles.ravel()) if short else self._fetched(middles.ravel())
        value, slope, bend, *errors = (Integers.of(row.reshape(z.shape)) for row in rows)
        return Cells(Integers.of(points - middles), value, slope, bend, (errors[0], errors[1]))

    def _looked_up(self, middles: Array) -> Array:
        """Each slot remembers one cell whose numbers fit machine words."""
        slots = middles - middles // SLOTS * SLOTS
        rows, (missing,) = self._rows.take(slots, 1), (self._middles.take(slots) != middles).nonzero()
        if len(missing):
            fetched = self._fetched(middles[missing])
            rows = rows.astype(fetched.dtype, copy=False)
            rows[:, missing] = fetched
            missing = missing[(abs(fetched) < WORD).all(0)]
            kept = missing[np.unique(slots[missing], return_index=True)[1]]
            self._middles[slots[kept]], self._rows[:, slots[kept]] = middles[kept], rows[:, kept]
        return rows

    def _fetched(self, middles: Array) -> Array:
        distinct, places = np.unique(middles, return_inverse=True)
        with ctx.workprec(max(curves.PRECISION, self.bits + 64)):
            return Integers.of([*map(self._row, distinct.tolist())]).data.reshape(-1, 5).T[:, places]

    def _computed(self, middle: int) -> tuple[int, ...]:
        curve, half, one = self.curve, middle & -middle, 1 << self.bits
        if any(abs(middle - kink * one) < half for kink in curve.kinks) or (curve.sides and abs(middle) == half):
            return 0, 0, 0, -1, -1
        centre, radius = arb(middle) / one, arb(half) / one
        value, slope, second = (one * term for term in curves.taylor(curve, centre, 3))
        *_, anywhere, third = (one * term for term in curves.taylor(curve, centre + radius * arb(0, 1), 4))
        exact = value, slope, 2 * second
        largest = arb(one << curves.MAX_SIZE) * (1 if curve.limits is None else 1 + abs(centre))
        rounded = [_ceil(term) if abs(term) < largest else 0 for term in exact]
        moved = [abs(term - near) for term, near in zip(exact, rounded, strict=True)]
        # The rounding of the two coefficients, Lagrange's remainder, and 1 for the floor of the product.
        errors = [moved[k] + radius * (moved[k + 1] + radius * abs(c)) + 1 for k, c in enumerate((anywhere, 3 * third))]
        if not all(abs(number) < largest for number in (*exact, *errors)):
            return 0, 0, 0, -1, -1
        return *rounded, *map(_ceil, errors)


def _ceil(ball: arb) -> int:
    """Of the upper end."""
    mantissa, exponent = map(int, ball.upper().man_exp())
    return mantissa << exponent if exponent >= 0 else -(-mantissa >> -exponent)
