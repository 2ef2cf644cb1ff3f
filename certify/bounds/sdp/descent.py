"""L-BFGS in single precision, for a function that is scaled to about unit curvature.

SciPy's works in double precision and searches by values, which are too noisy here. A step is judged by its final slope.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import saxpy, sdot

from checker.kernel import Array

MEMORY = 6


def descend(gradient_at: Callable[[Array], Array], point: Array, steps: int) -> None:
    """The last call of `gradient_at` is at the point reached."""
    gradient = gradient_at(point)
    history, scale = deque[tuple[Array, Array, float]](maxlen=MEMORY), 0.05
    for _ in range(steps):
        direction, weights = -gradient, []
        for step, change, product in reversed(history):
            weights.append(sdot(step, direction) / product)
            direction = saxpy(change, direction, a=-weights[-1])
        direction *= scale
        for step, change, product in history:
            direction = saxpy(step, direction, a=weights.pop() - sdot(change, direction) / product)
        slope = sdot(gradient, direction)
        if not slope < 0:
            return
        for _ in range(8):
            new = gradient_at(point + direction)
            if (final := sdot(new, direction)) <= -0.9 * slope:
                break
            shrink = max(0.1, slope / (slope - final)) if np.isfinite(final) else 0.1
            direction, slope = direction * shrink, slope * shrink
        else:
            gradient_at(point)
            return
        change = new - gradient
        if (product := sdot(direction, change)) > 0:
            history.append((direction, change, product))
            scale = product / sdot(change, change)
        point, gradient = point + direction, new
