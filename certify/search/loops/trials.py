"""Try the kernel's tubes out: choose their arithmetic, and advance them where some may be lost."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from certify.runtime.budget import Budget
from checker.errors import InputError, Rejected
from checker.kernel import Array, Integers, LoopClaim, Mask, Network, Rounding
from checker.kernel.loops.arithmetic import Lost
from checker.kernel.loops.tubes import MAX_BITS, MAX_SUBSTEPS, MAX_SYMBOLS, Tubes
from checker.kernel.model.graphs import Range
from checker.kernel.rules.forms import Form

FEWEST_BITS = 24


class Advanced(NamedTuple):
    """The `states` and the `hull` are those of the `kept` cells."""

    kept: Mask
    states: Form
    hull: Range


def advance(tubes: Tubes, states: Form, paired: bool, losses: Counter[str]) -> Advanced:
    """One period. The reasons for which tubes are lost are counted."""
    copies = 1 + paired
    kept = np.ones(len(states.radius) // copies, bool)
    while kept.any():
        rows = states if kept.all() else states.rows(np.tile(kept, copies))
        try:
            after, hull = tubes.advance(rows, paired)
        except Rejected as rejection:
            lost = rejection.cells if isinstance(rejection, Lost) else _culprits(tubes, rows, paired)
            losses[str(rejection)] += int(lost.sum())
            kept[kept] = ~lost
            continue
        safe = tubes.safe.holds(hull).all(1)
        losses["a tube leaves the safe box"] += int((~safe).sum())
        kept[kept] = safe
        return Advanced(kept, after.rows(np.tile(safe, copies)), Range(hull.lower[safe], hull.upper[safe]))
    nothing = states.rows(np.s_[:0])
    return Advanced(kept, nothing, Range(nothing.radius, nothing.radius))


def _culprits(tubes: Tubes, states: Form, paired: bool) -> Mask:
    """A function that is undefined does not say in which row, so find some by halving."""
    count = len(states.radius) // (1 + paired)
    lost = np.zeros(count, bool)
    for half in np.array_split(np.arange(count), 2) if count > 1 else ():
        rows = states.rows(np.concatenate([half, half + count]) if paired else half)
        try:
            tubes.advance(rows, paired)
        except Rejected as rejection:
            lost[half] = rejection.cells if isinstance(rejection, Lost) else _culprits(tubes, rows, paired)
    return lost | (count == 1)


def floats(tubes: Tubes, numbers: Integers) -> Array:
    return np.ldexp(numbers.data.astype(float), -tubes.bits)


def from_points(tubes: Tubes, points: Array) -> Form:
    return tubes.from_cells(tubes.outward([[(x, x) for x in map(Fraction, point)] for point in points.tolist()]))


def widths(tubes: Tubes, states: Form) -> Array:
    """In the norm of the ellipsoid."""
    return floats(tubes, tubes.norms(states._replace(terms=states.terms.replaced(0, 0))))


def certain(network: Network, claim: LoopClaim) -> LoopClaim:
    """Without rounding errors, and with each parameter in the middle of its interval."""
    middles = tuple(((lower + upper) / 2,) * 2 for lower, upper in claim.plant.parameters)
    return replace(claim, plant=claim.plant._replace(parameters=middles), rounding=(Rounding.none(network),))


def arithmetic_for(network: Network, claim: LoopClaim, turn: float, noise: float) -> dict[str, Any]:
    """With so many bits that two periods' rounding has about the norm `noise`. `turn` is `FloatLoop.turn`."""
    n, weighting = claim.plant.states, abs(np.array(claim.weighting, float))
    magnitude = abs(np.log2(weighting.diagonal())).max()
    chosen = {"bits": min(48 + int(magnitude), MAX_BITS), "symbols": min(max(24, 12 * n), MAX_SYMBOLS)}
    chosen["substeps"] = min(max(1, math.ceil(3 * turn)), MAX_SUBSTEPS)
    try:
        tubes = Tubes(network, certain(network, claim), chosen)
    except Rejected as reason:
        raise InputError(f"this loop cannot be followed: {reason}") from None
    states = from_points(tubes, np.array([claim.centre], float))
    for _ in range(2):
        states = advance(tubes, states, False, Counter()).states if len(states.radius) else states
    if len(states.radius):
        needed = tubes.bits + math.ceil(math.log2(max(widths(tubes, states)[0], 1e-300) / noise))
        chosen["bits"] = min(max(needed, FEWEST_BITS), MAX_BITS)
    return chosen


def with_substeps(network: Network, claim: LoopClaim, chosen: Any, points: Array, budget: Budget) -> dict[str, Any]:
    """Double the substeps until the tubes of most of these points stay thin beside their distance from the centre."""
    best = math.inf
    while claim.plant.period is not None and 2 * chosen["substeps"] <= MAX_SUBSTEPS and not budget.expired():
        tubes, shares = Tubes(network, certain(network, claim), chosen), np.zeros(len(points))
        states = from_points(tubes, points)
        for _ in range(4):
            kept, states, _ = advance(tubes, states, False, Counter())
            if len(shares := shares[kept]) <= len(points) / 2:
                break
            shares = np.maximum(shares, widths(tubes, states) / (5 + floats(tubes, tubes.distances(states))))
        worst = np.median(shares) if len(shares) > len(points) / 2 else math.inf
        if worst < 0.004 or 0.7 * best < worst < math.inf or (worst == math.inf and chosen["substeps"] >= 32):
            break
        best, chosen = worst, chosen | {"substeps": 2 * chosen["substeps"]}
    return chosen
