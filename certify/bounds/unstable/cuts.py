"""The loop with the cuts of `checker.kernel.rules.unstable.cuts`, and the steps that tune their multipliers.

Any multipliers give a loop like the plain one, and so a proof. The ascent maximises over the vectors, and between its
sweeps each multiplier takes a step against its cut's slack (Uzawa's method). Most stay at 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from certify.bounds.unstable.loop import Loop
from checker.elaborate.floats import image
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case
from checker.kernel.rules.unstable.cuts import SLOPE_BITS, covector_chords

STRIDE = 0.3  # of a direction's weight in a unit's tangent, for a slack of 1
BATCH = 64


class CutLoop(Loop):
    """Its last direction is the constant. Row 2j of `numbers` is for the side + of unit j, and row 2j + 1 for -."""

    def __init__(self, problem: Problem, case: Case) -> None:
        super().__init__(problem, case, constant=True)
        self.chords = covector_chords(problem, case)
        self.slopes = image(self.chords.slopes, SLOPE_BITS) / self.radii
        self.intercepts = image(self.chords.intercepts, SLOPE_BITS + problem.bits)
        self.numbers = np.zeros((2 * self.count, len(self.free)), np.float32)
        self._strides = np.empty((self.count, len(self.free)), np.float32)
        for first in range(0, self.count, BATCH):
            picks = np.eye(min(BATCH, self.count - first), self.count, first)
            weights, _ = super().backward(np.zeros((len(picks), 1)), lambda at, _, picks=picks: picks[:, at])  # type: ignore[misc]
            self._strides[first : first + BATCH] = STRIDE * abs(weights[:, :-1])
        self._sides = np.zeros((0, 2 * self.count))
        self._assemble()

    def forward(self, t: Array, answer: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        factors = (self._matrix @ t[:, :-1].T).T + t[:, -1:] * self._constants
        total, difference = factors[:, ::2] + factors[:, 1::2], factors[:, ::2] - factors[:, 1::2]
        w, o = super().forward(t, lambda at, w: answer(at, w + difference[:, at]) + self.slopes[at] * total[:, at])
        return w + difference, o + total @ self.intercepts[:, None]

    def backward(self, y: Array, answer: Callable[[slice, Array], Array]) -> tuple[Array, Array]:
        answers = np.empty((len(y), self.count))

        def recorded(at: slice, g: Array) -> Array:
            answers[:, at] = answer(at, g)
            return answers[:, at]

        h, g = super().backward(y, recorded)
        chords = self.slopes * g + y * self.intercepts
        self._sides = np.stack([chords + answers, chords - answers], 2).reshape(len(y), -1)
        return h + np.c_[(self._matrix.T @ self._sides.T).T, self._sides @ self._constants], g

    def step(self, t: Array, g: Array) -> None:
        """Given the directions' unit vectors and the units' covectors, with the sides of the last pass backward."""
        sizes = np.repeat(np.linalg.norm(g, axis=0) + self.intercepts, 2)
        sides, t = (self._sides / sizes).T.astype(np.float32), t.astype(np.float32)
        for k in 0, 1:
            moved = self.numbers[k::2] - self._strides * (sides[k::2] @ t[:, :-1])
            threshold = self._strides * (sides[k::2] @ t[:, -1:])
            self.numbers[k::2] = np.copysign(np.maximum(abs(moved) - threshold, 0), moved)
        self._assemble()

    def written(self, most_bits: int) -> dict[str, Any]:
        """Round the multipliers to short numbers, and return those as a leaf holds them."""
        largest = abs(self.numbers).max(1, initial=0)
        typical = float(np.median(largest[largest > 0])) if largest.any() else 1.0
        bits = int(np.clip(8 - math.frexp(typical)[1], 0, most_bits))
        whole = np.rint(np.ldexp(self.numbers, bits)).clip(-(2**30), 2**30)
        self.numbers = np.ldexp(whole, -bits)
        self._assemble()
        directions = [np.flatnonzero(row) for row in whole]
        numbers = [row[at].astype(int).tolist() for row, at in zip(whole, directions, strict=True)]
        return {"bits": bits, "directions": [at.tolist() for at in directions], "numbers": numbers}

    def _assemble(self) -> None:
        (height, width), at = self.numbers.shape, np.flatnonzero(self.numbers != 0)
        starts = np.searchsorted(at, np.arange(height + 1) * width)
        self._matrix = csr_array((self.numbers.ravel()[at].astype(float), at % width, starts), (height, width))
        self._constants = abs(self._matrix).sum(1)
