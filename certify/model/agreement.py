"""Whether a network, as it was read, computes what another implementation of the model does."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from certify.model.network import FloatNetwork
from checker.kernel import Array, Box, Network

POINTS = 16
WORK = 1 << 29  # products in all; a large network gets fewer points, but at least two


@dataclass(frozen=True)
class Agreement:
    """The largest difference from another implementation on random points, and the largest output."""

    points: int
    difference: float
    magnitude: float
    agrees: bool


def compare(network: Network, run: Callable[[Array], Array], epsilon: float, box: Box | None = None) -> Agreement:
    """`run` maps a flat input to a flat output, in an arithmetic of the precision `epsilon`."""
    ends, layers = [], FloatNetwork(network).layers
    count = min(POINTS, max(2, WORK // (sum(layer.entries for layer in layers) + 1)))
    for low, high in box or [(-1, 1)]:
        start = float(low if low is not None else -1 if high is None else high - 2)
        ends.append((start, start + 2 if high is None else float(high)))
    lows, highs = np.array(ends).T
    points = np.random.default_rng(0).uniform(lows, highs, (count, network.inputs))
    ours, largest = points, 0.0
    while layers:  # each is dropped after use, since all at once would double the memory of a large model
        layer = layers.pop(0)
        z = layer.linear(ours) + layer.bias
        ours, largest = layer.activate(z)[0], max(largest, float(abs(z).max()))
    theirs = np.array([run(point) for point in points])
    difference = float(abs(ours - theirs).max()) if theirs.shape == ours.shape else math.inf
    magnitude = float(abs(ours).max())

    # Rounding errors scale with the values on the way, which may be far larger than the outputs.
    # Constants such as ONNX's attributes are float32 even in a float64 model.
    epsilon = max(epsilon, float(np.finfo(np.float32).eps))
    tolerance = math.sqrt(epsilon) * magnitude + 4 * epsilon * largest
    return Agreement(count, difference, magnitude, difference <= tolerance)
