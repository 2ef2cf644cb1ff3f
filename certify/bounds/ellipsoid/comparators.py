"""Find the layers that sort pairs, as in MaxMin and GroupSort.

Such a layer holds a, b and r = relu(a - b). Since max² + min² = a² + b² + 2r (r - (a - b)), one multiplier passes
a Euclidean ball through it without loss. Any other loses, so a closed form has to know these layers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from checker.kernel import Array, Mask

SAMPLE = 8  # of a layer's ReLUs, which stand for all
TOLERANCE = 1e-6  # covers the rounding of the weights


def may_compare(relu: Mask) -> bool:
    """Whether a layer has two other units for each ReLU."""
    return bool(0 < 2 * relu.sum() <= (~relu).sum())


def compared(operator: Any, sizes: Array, relu: Mask) -> float:
    """The s for which the ReLUs read s (a - b), with two of the other units each. 0 if there is none.

    `operator` leads into the units, and `sizes` turns the model's own tangents into theirs.
    """
    if not may_compare(relu):
        return 0.0
    random = np.random.default_rng(0)
    probes = operator @ random.normal(size=(operator.shape[1], 5)) / sizes[:, None]
    others = probes[~relu & probes.any(1)]
    scales = [_scale(probe, others) for probe in random.choice(probes[relu], SAMPLE) if probe.any()]
    return max(scales) if scales and np.ptp(scales) <= 100 * TOLERANCE * max(scales) else 0.0


def _scale(difference: Array, others: Array) -> float:
    """Seen along their difference, a and b coincide. So they are neighbours in the order of any other coordinate."""
    length = float(np.linalg.norm(difference))
    along = others @ difference / length
    across = others - np.outer(along, difference / length)
    order = np.argsort(across.sum(1))
    for step in 1, 2, 3:  # by chance, another unit may lie between them
        a, b = order[step:], order[:-step]
        gaps = abs(along[a] - along[b])
        if len(found := gaps[np.linalg.norm(across[a] - across[b], axis=1) < TOLERANCE * gaps]):
            return length / float(found[0])
    return 0.0
