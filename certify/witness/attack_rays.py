"""From an attack's moves to what a certificate holds: small integer directions, and how far to step along them."""

from __future__ import annotations

import numpy as np

from certify.witness.attack import Batch
from checker.kernel import Array, Mask, Norm

ROUNDS = 3, 14  # steps of the search along a ray, with few and with many bits


def rays(batch: Batch, moves: Array, bits: int) -> tuple[Array, Array]:
    """(directions, steps): another class is ahead at the point plus step times direction, clipped to the box.

    An entry of a direction takes about so many `bits`. The step is NaN where no other class was reached.
    """
    if batch.norm is Norm.TWO:
        unit = np.sqrt((moves * moves).mean(1)) * 2.0 ** (2 - bits)
    else:
        unit = abs(moves).max(1) * 2.0 ** (1 - (bits if batch.norm is Norm.INF else max(bits, 8)))
    scaled = np.nan_to_num(moves / unit[:, None], posinf=0, neginf=0)
    directions = np.rint(scaled)
    if batch.least is not None:  # what has almost reached a face is to stay there
        at_face = batch.clipped(1.02 * moves) != 1.02 * moves
        directions = np.where(at_face, np.copysign(np.ceil(abs(scaled)), scaled), directions)
    return directions, _first_change(batch, directions, unit, ROUNDS[bits > 4])


def _first_change(batch: Batch, directions: Array, guess: Array, rounds: int) -> Array:
    doubt = 100 * np.finfo(directions.dtype).eps ** 0.9

    def gains(steps: Array, at: Mask) -> Array:
        """Of the best rival, less what this search's own rounding may have added."""
        part = batch.take(at)
        scores = part.scores.at(part.points + part.clipped(steps[at, None] * directions[at]))
        rows, size = np.arange(len(scores)), abs(scores).max(1)
        own = scores[rows, part.classes]
        scores[rows, part.classes] = -np.inf
        return scores.max(1) - own - doubt * np.maximum(size, -start[at])

    start, low, high = np.zeros_like(guess), np.zeros_like(guess), np.full_like(guess, np.nan)
    below = start = gains(low, np.s_[:])
    below, above = below.copy(), np.zeros_like(guess)

    def probe(steps: Array, at: Mask) -> None:
        found = np.full_like(guess, np.nan)
        found[at] = gains(steps, at)
        np.copyto(high, steps, where=found > 0)
        np.copyto(above, found, where=found > 0)
        np.copyto(low, steps, where=found <= 0)
        np.copyto(below, found, where=found <= 0)

    for factor in 1.005, 1.03, 1.15, 1.6, 4, 30:
        if (short := np.isnan(high) & (guess > 0)).any():
            probe(factor * guess, short)
    for k in range(rounds if (reached := ~np.isnan(high)).any() else 0):
        secant = low + (high - low) * below / (below - above)
        probe((low + high) / 2 if k > 2 and k % 2 else secant + (high - secant) / 16, reached)
    return high
