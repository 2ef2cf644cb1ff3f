"""Move a cut's numbers onto their identity, in floating point, without leaving the inside of their cones.

Alternating projections stay near the draft, but may not reach the inside. Steps in the metric of the current point,
in which the boundary is at distance 1 in every direction, never leave it, but may go far. The nearest result wins.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from checker.kernel import Array

STEPS = 40


def repairs(
    values: Array, signed: Sequence[int], grams: Sequence[Array], identity: Array, offset: Array, bits: int
) -> Iterator[Array]:
    """Points with identity @ point + offset near 0, nearest first, inside the cones by more than `bits` can resolve."""
    scale, inverse = abs(values).max(), np.linalg.pinv(identity)
    found: list[tuple[float, Array]] = []
    for depth in range(bits - 4, 0, -2):
        floor = scale * 2.0**-depth
        found.sort(key=lambda pair: -pair[0])
        while found and found[-1][0] <= floor:
            yield found.pop()[1]
        with suppress(np.linalg.LinAlgError):
            point = values
            for _ in range(8):
                point = inside(point, signed, grams, floor)
                point -= inverse @ (identity @ point + offset)
            if (point[list(signed)] < 0).any() or any(
                np.linalg.eigvalsh(point[places])[0] <= floor / 16 for places in grams
            ):
                point = onto(inside(point, signed, grams, floor), signed, grams, identity, offset)
            if np.isfinite(point).all():
                found.append((abs(point - values).max(), point))
    yield from (point for _, point in sorted(found, key=lambda pair: pair[0]))


def inside(values: Array, signed: Sequence[int], grams: Sequence[Array], floor: float) -> Array:
    """The nearest point whose multipliers and eigenvalues are at least `floor`. `grams` hold places in `values`."""
    values = values.copy()
    values[list(signed)] = np.maximum(values[list(signed)], floor)
    for places in grams:
        eigenvalues, vectors = np.linalg.eigh(values[places])
        values[places] = (vectors * np.maximum(eigenvalues, floor)) @ vectors.T
    return values


def onto(values: Array, signed: Sequence[int], grams: Sequence[Array], identity: Array, offset: Array) -> Array:
    """From a point inside, towards identity @ values + offset = 0. Raises LinAlgError if it meets the boundary."""
    for _ in range(STEPS):
        scales = np.full(len(values), 1e3 * abs(values).max())  # a free number may move far
        scales[list(signed)] = values[list(signed)]
        system, roots = identity * scales, [np.linalg.cholesky(values[places]) for places in grams]
        for places, root in zip(grams, roots, strict=True):
            counts = 2 - np.eye(len(root))
            system[:, places] = root.T @ (identity[:, places] / counts) @ root * np.sqrt(counts)
        norms = np.linalg.norm(system, axis=1) + np.finfo(float).tiny
        local = np.linalg.lstsq(system / norms[:, None], -(identity @ values + offset) / norms)[0]
        step, rate = local * scales, -local[list(signed)].min(initial=0.0)
        for places, root in zip(grams, roots, strict=True):
            change = local[places] / np.sqrt(2 - np.eye(len(root)))
            step[places], rate = root @ change @ root.T, max(rate, -np.linalg.eigvalsh(change)[0])
        values = values + step * (0.6 / max(0.6, rate))
        if rate <= 0.6:
            break
    return values
