"""The matrix M of `checker.kernel.rules.unstable` in floating point, applied by passes and never formed.

Vectors are rows of a batch. M takes (directions, δ) to (w, goal's values), where δ and w belong to the unstable units.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from certify.model.network import FloatNetwork
from certify.model.operators import operator_image
from checker.elaborate.floats import image
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case


class Loop:
    """`spans[k]` are the places of layer k's unstable units among all `count` of them.

    The last direction is the constant 1, if some are fixed or it is asked for.
    """

    def __init__(self, problem: Problem, case: Case, constant: bool = False) -> None:
        network, (goal, region) = FloatNetwork.of(problem), case
        lower, upper = (image(slopes[0], problem.bits) for slopes in (region.slope_lower, region.slope_upper))
        self.layers, self.middles = network.layers, network.by_layer((lower + upper) / 2)
        self.unstable = [np.flatnonzero(marked) for marked in network.by_layer(region.unstable[0])]
        self.radii = ((upper - lower) / 2)[region.unstable[0]]
        ends = np.cumsum([len(units) for units in self.unstable]).tolist()
        self.spans, self.count = list(map(slice, [0, *ends], ends)), ends[-1]
        self.rows, self.to_inputs = image(goal.rows, 0), operator_image(problem.directions)
        self.free, self.fixed = np.delete(np.arange(problem.dimension), list(goal.fixed)), np.zeros(problem.dimension)
        self.fixed[list(goal.fixed)] = list(goal.fixed.values())
        self.directions = len(self.free) + bool(goal.fixed or constant)

    def forward(self, t: Array, answer: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        """(w, the goal's values). `answer(span, w)` gives a layer's δ, once its w is known."""
        if self.directions > len(self.free):
            free, t = t[:, :-1], t[:, -1:] * self.fixed
            t[:, self.free] = free
        tangents, seen = (self.to_inputs @ t.T).T, np.empty((len(t), self.count))
        for layer, middle, units, span in zip(self.layers, self.middles, self.unstable, self.spans, strict=True):
            tangents = layer.linear(tangents)
            seen[:, span] = tangents[:, units]
            tangents *= middle
            tangents[:, units] += self.radii[span] * answer(span, seen[:, span])
        return seen, tangents @ self.rows.T

    def backward(self, y: Array, answer: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        """The transpose: the covectors on (the directions, δ). `answer(span, g)` gives those on a layer's w."""
        covectors, seen = y @ self.rows, np.empty((len(y), self.count))
        for k in reversed(range(len(self.layers))):
            units, span = self.unstable[k], self.spans[k]
            seen[:, span] = covectors[:, units] * self.radii[span]
            covectors *= self.middles[k]
            covectors[:, units] += answer(span, seen[:, span])
            covectors = self.layers[k].transposed(covectors)
        h = (self.to_inputs.T @ covectors.T).T
        return (np.c_[h[:, self.free], h @ self.fixed] if self.directions > len(self.free) else h), seen
