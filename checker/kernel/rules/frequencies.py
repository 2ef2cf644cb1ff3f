"""The ellipsoid leaf's steps through convolutions, which take one block per frequency.

proofs/frequencies.md derives each formula.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact import circulants
from checker.kernel.exact.circulants import PLACES, Stencil, Torus, cells, flat, plus_diagonal, require_psd_on_torus
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.exact.psd import Hints, PeriodicRequest
from checker.kernel.model.operators import IntegerOperator
from checker.kernel.model.stencils import MAX_ENTRIES, MAX_PRODUCTS, Layout, stencil_of

MAX_AXES, MAX_SIDE = 3, 1 << 16
NORM_BITS = 28  # of the weights whose spectral norm is bounded


class Grid(NamedTuple):
    """A link's weights as a stencil between the layouts of its two layers, and the torus that a step chooses."""

    torus: Torus
    before: Layout
    after: Layout
    weight: Stencil
    padded: Mask

    @staticmethod
    def decode(step: dict[str, Any], weight: IntegerOperator) -> Grid:
        torus = tuple(fields.integers(step["torus"], "a torus", None, 1, MAX_SIDE))
        fields.require(1 <= len(torus) <= MAX_AXES, f"a torus must have from 1 to {MAX_AXES} axes")
        after, before = (
            Layout.decode(step[k], len(torus), n) for k, n in zip(("after", "before"), weight.shape, strict=True)
        )
        return Grid(torus, before, after, *stencil_of(weight, after, before))

    @property
    def least_torus(self) -> Index:
        """Along each axis, from this size on the torus holds both layers, and no tap wraps around onto a unit."""
        offsets = self.weight.offsets
        return np.maximum(self.after.extent + offsets.max(0).clip(0), self.before.extent - offsets.min(0).clip(None, 0))

    def require_affordable(self, periodic: bool) -> None:
        size, (count, height, width) = math.prod(self.torus), self.weight.taps.shape
        order = max(16, height + width if periodic else min(height, width))
        taps = max(size, count) if periodic else count * (count + 1) // 2  # of the matrix whose blocks are checked
        entries = max(size, taps) * order**2 * (1 + count // 8 * periodic)
        products = max(size * taps * order**2, count**2 * height * width * order)
        cheap = entries <= MAX_ENTRIES and products <= MAX_PRODUCTS and size <= 4 * math.prod(self.least_torus + 8)
        fields.require(cheap, f"blocks of order {order} on a torus of {size} cells are past the limit on work")

    def slopes(self, lower: Integers, upper: Integers) -> tuple[Integers, Integers]:
        """Per channel. Where padding is read, it is a place with the slope 0."""
        lower, upper = -self.before.largest(-lower), self.before.largest(upper)
        return (
            Integers.where(self.padded, lower.minimum(0), lower).measure(),
            Integers.where(self.padded, upper.maximum(0), upper),
        )

    @property
    def coverage(self) -> int:
        """The stencil's norm on the torus is at least coverage / 2^PLACES times the norm of the link's weights."""
        result = 1 << PLACES
        spans = np.ptp(self.weight.offsets, axis=0).tolist()
        for side, least, span in zip(self.torus, self.least_torus.tolist(), spans, strict=True):
            if span and side < least:
                fields.require(side > span, "a torus is smaller than its stencil")
                result = result * circulants.cosine_below(span, 4 * side) >> PLACES
        return result


class Periodic(NamedTuple):
    """A form on all the places of a torus, as a full symmetric stencil. The units are some of those places.

    Cells count modulo the torus. Units at one place have the same tangent.
    """

    torus: Torus
    layout: Layout
    taps: Integers

    @property
    def diagonal(self) -> Integers:
        return self.taps[0, self.layout.channel, self.layout.channel]

    @property
    def dense(self) -> Integers:
        channel, cell = self.layout[:2]
        return self.taps[flat(cell - cell[:, None], self.torus), channel[:, None], channel]


def regrouping(old: Layout, old_torus: Torus, new: Layout, torus: Torus) -> tuple[Index, Index]:
    """(a, y), where the new place (b, x) is the old place (a[b], y[x, b]). A new cell is made of whole old ones."""
    fits = len(torus) == len(old_torus) and not np.remainder(old_torus, torus).any()
    fields.require(fits, "a step's torus does not divide the form's")
    ratio = np.floor_divide(old_torus, torus)
    pairs = np.column_stack([old.channel, old.cell - ratio * new.cell])
    table = np.zeros((new.channels, pairs.shape[1]), np.intp)
    table[new.channel] = pairs
    fields.require((table[new.channel] == pairs).all(), "a step's layout does not fit the form's")
    return table[:, 0], (cells(torus) * ratio)[:, None] + table[:, 1:]


def regrouped(old: Layout, old_torus: Torus, new: Layout, torus: Torus) -> tuple[Index, Index, Index]:
    """Where a form's taps for the new layout stand among those for the old."""
    channel, cell = regrouping(old, old_torus, new, torus)
    return flat(cell[:, None] - cell[0, :, None], old_torus), channel[:, None], channel


def periodic_step(
    grid: Grid,
    form: Integers | Periodic,
    slopes: tuple[Integers, Integers],
    exact: bool,
    charge: Integers,
    multipliers: Integers,
    shift: int,
    hints: Hints,
) -> tuple[Periodic, Integers]:
    """The dense step, for the stencil on the whole torus, with one multiplier and one range of slopes per channel.

    Returns the next form, and each unit's multiplier. The weights are `exact` if rounding has changed none.
    """
    torus, before, after, weight, padded = grid
    fields.require((grid.least_torus <= torus).all() or not padded.any(), "a torus is too small for its layers")
    fields.require(not before.circular or (before.extent == torus).all(), "a circular layout must fill its torus")
    fields.require(exact or (after.extent <= torus).all(), "units that share a place need exact weights")
    size, width = math.prod(torus), before.channels
    grid.require_affordable(periodic=True)
    if isinstance(form, Periodic):
        taps = form.taps[regrouped(form.layout, form.torus, before, torus)]
    else:
        taps = plus_diagonal(Integers.zeros(size, width, width), before.largest(form))
    lower, upper = grid.slopes(*slopes)
    unstable = np.flatnonzero(lower < upper)
    copied = isinstance(form, Periodic) and not len(unstable)
    fields.require(copied or (before.extent <= torus).all(), "units that share a place must be copies of one tangent")
    fields.require(
        len(multipliers) == len(unstable), f"a periodic step has {len(multipliers)} numbers, not {len(unstable)}"
    )
    steady = taps * lower[:, None]  # diag(slope_lower) G
    by_channel = Integers.zeros(width).replaced(unstable, multipliers)
    pull = by_channel * (upper - lower)
    cross = weight.times(plus_diagonal(steady, pull)[:, :, unstable], torus)
    corner = weight.times(circulants.transposed(weight.times(steady * lower, torus), torus), torus)
    corner = plus_diagonal(corner, after.largest(charge))
    inner = plus_diagonal(-taps[:, unstable[:, None], unstable], multipliers * 2)
    half = hints.triangles(size, after.channels, PeriodicRequest(corner, cross, inner, torus, shift, hints.bits))
    result = half + circulants.transposed(half, torus)
    rows = [inner, circulants.transposed(cross, torus)], [cross, (result << shift) - corner]
    block = Stencil(cells(torus), Integers.join([Integers.join(row, 2) for row in rows], 1))
    require_psd_on_torus(block, torus, hints, "a layer's block at one frequency")
    return Periodic(torus, after, result), by_channel[before.channel]


def diagonal_step(form: Periodic, entries: Integers, shift: int, hints: Hints) -> Integers:
    """`entries` has a number per channel."""
    fields.require((form.layout.extent <= form.torus).all(), "units that share a place have no diagonal form")
    difference = Stencil(cells(form.torus), plus_diagonal(-form.taps, entries << shift))
    require_psd_on_torus(difference, form.torus, hints, "a diagonal form less the periodic one")
    return entries[form.layout.channel]


def spectral_step(grid: Grid, worst: Integers, room: Integers, hints: Hints) -> None:
    """That W diag(worst) Wᵀ <= diag(room), for `worst` per unit and `room` per channel: a scaled W has norm <= 1."""
    count, height, width = grid.weight.taps.shape
    fields.require(not grid.before.circular, "a spectral step takes no circular layout")
    grid.require_affordable(periodic=False)
    fields.require((room > 0).all(), "a spectral step leaves no room for the rounding of the weights")
    places = room.measure().bound.bit_length() // 2 + NORM_BITS + 2
    inverses = Integers.of([(1 << places) // math.isqrt(entry) + 1 for entry in room.tolist()])  # > 2^places / √room
    factors = inverses[:, None] * grid.before.largest(worst).sqrt()
    taps = Integers.join([(grid.weight.taps[t] * factors >> places - NORM_BITS).measure()[None] for t in range(count)])
    # The floor moves each entry by less than 1, so each tap by less than √(height · width) in norm.
    limit = (grid.coverage >> PLACES - NORM_BITS) - count * (math.isqrt(height * width) + 1)
    fields.require(taps.bound <= limit, "a scaled weight exceeds the norm of a spectral step")
    scaled = Stencil(grid.weight.offsets, taps)
    gram = (scaled if height <= width else scaled.T).gram()
    origin = np.argsort(gram.offsets.any(1), kind="stable")
    difference = plus_diagonal(-gram.taps[origin], Integers.of(limit**2))
    require_psd_on_torus(Stencil(gram.offsets[origin], difference), grid.torus, hints, "a spectral norm's block")
