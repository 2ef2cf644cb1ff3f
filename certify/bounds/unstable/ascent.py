"""Optimal scales for the loop, read off a low-rank solution of the dual semidefinite program.

Each direction and each unstable unit holds a short vector. A pass forward turns each δ towards its covector g and gives
it the length of its w; a pass backward does the reverse. That is a power method, and at its fixed point the scale of a
unit is sqrt(|g| / |w|). The spectral norm that those scales really give comes from Lanczos's method.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from certify.bounds.unstable.loop import Loop
from checker.kernel import Array, Norm

NUDGE = 1e-4  # of a typical length
EXPLICIT = 64  # up to this order, all eigenvalues cost less than Lanczos's largest


class Scales(NamedTuple):
    directions: Array
    units: Array
    rows: Array

    def norm(self, loop: Loop) -> float:
        """The spectral norm of the scaled M. It may be a few millionths too small, or infinite if it is not found."""
        order = loop.count + len(self.rows)

        def gram(x: Array) -> Array:
            h, g = loop.backward(x[:, loop.count :] * self.rows, lambda at, _: x[:, at] * self.units[at])
            w, o = loop.forward(h / self.directions**2, lambda at, _: g[:, at] / self.units[at] ** 2)
            return np.c_[w * self.units, o * self.rows]

        try:
            if order <= EXPLICIT:
                return math.sqrt(abs(np.linalg.eigvalsh(gram(np.eye(order)))[-1]))
            matrix = LinearOperator((order, order), lambda x: gram(x.reshape(1, -1))[0], dtype=float)
            start = np.random.default_rng(0).normal(size=order)
            return math.sqrt(abs(eigsh(matrix, 1, which="LA", v0=start, ncv=60, tol=1e-6, maxiter=20)[0][0]))
        except (ArpackError, np.linalg.LinAlgError):
            return math.inf

    def shrunk(self, loop: Loop, factor: float) -> Scales:
        """Each layer's scales fall by the factor once more than those before. So does the norm, by Schwarz's lemma."""
        depths = np.cumsum([len(units) > 0 for units in loop.unstable])
        powers = np.repeat(depths, [len(units) for units in loop.unstable])
        return Scales(self.directions, self.units / factor**powers, self.rows / factor ** (depths[-1] + 1))


class Ascent:
    """`value` approaches the relaxation's optimum from below, but for the nudges.

    An idle unit would have no length, and so no scale. So each pass nudges every vector by a tiny fixed one, which
    then moves on with it.
    """

    _ahead: tuple[Array, Array]  # where the momentum has moved h and g

    def __init__(self, loop: Loop, cube: bool, output_norm: Norm, rank: int = 16) -> None:
        self.loop, self.cube, self.sums = loop, cube, output_norm is Norm.ONE
        self.random, self.value, self._streak = np.random.default_rng(0), 0.0, 0
        self.rank = min(rank, 4 + math.isqrt(2 * (loop.count + loop.directions * cube)))

        def turned(_: slice, vectors: Array) -> Array:
            return self._noise(_lengths(vectors))

        self.h, self.g = loop.backward(_aligned(self._noise(np.ones(len(loop.rows))), self.sums), turned)
        w, o = loop.forward(_aligned(self._noise(np.ones(loop.directions)), cube), turned)
        typical = [_lengths(vectors) for vectors in (self.h, self.g, w, o)]
        self._sizes = [NUDGE * (lengths + NUDGE * (lengths.max(initial=0) or 1.0)) for lengths in typical]
        self._restart()

    def widen(self) -> None:
        """Raise the rank by half, for an optimum of higher rank."""
        self.h, self.g = (np.r_[x, self._noise(_lengths(x) / 8)[::2]] for x in (self.h, self.g))
        self.rank = len(self.h)
        self._restart()

    def sweep(self, momentum: bool = True) -> None:
        """One step. Nesterov's momentum starts afresh whenever the value falls."""
        h, g, _, _ = self._passes(*self._ahead)
        value = float(np.linalg.norm(_lengths(h), 1 if self.cube else 2))
        self._streak = self._streak + 1 if momentum and value >= self.value else 0
        push = self._streak / (self._streak + 3)
        self._ahead = h + push * (h - self.h), g + push * (g - self.g)
        self.h, self.g, self.value = h, g, value

    @property
    def directions(self) -> Array:
        return _aligned(self.h, self.cube)

    def scales(self) -> Scales:
        h, g, w, o = map(_lengths, self._passes(self.h, self.g))
        directions = h if self.cube else np.full(len(h), np.linalg.norm(h))
        rows = o if self.sums else np.full(len(o), np.linalg.norm(o))
        return Scales(np.sqrt(directions), np.sqrt(g / w), 1 / np.sqrt(rows))

    def _restart(self) -> None:
        self._nudges = [self._noise(sizes) for sizes in self._sizes]
        self._ahead, self._streak = (self.h + self._nudges[0], self.g + self._nudges[1]), 0

    def _passes(self, h: Array, g: Array) -> tuple[Array, Array, Array, Array]:
        (on_h, on_g, on_w, on_o), against = self._nudges, _aligned(g, True)
        w, o = self.loop.forward(_aligned(h, self.cube), lambda at, w: against[:, at] * _lengths(w + on_w[:, at]))
        y, along = _aligned(o + on_o, self.sums), _aligned(w + on_w, True)
        h, g = self.loop.backward(y, lambda at, g: along[:, at] * _lengths(g + on_g[:, at]))
        return h + on_h, g + on_g, w + on_w, o + on_o

    def _noise(self, lengths: Array) -> Array:
        """Random vectors of about these lengths."""
        return self.random.normal(size=(self.rank, len(lengths))) * (lengths / self.rank**0.5)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))


def _aligned(vectors: Array, each: bool) -> Array:
    """Each column scaled to the length 1, or else all of them together."""
    return vectors / (_lengths(vectors) if each else np.linalg.norm(vectors))
