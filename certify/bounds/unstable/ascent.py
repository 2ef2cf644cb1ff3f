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

FLOOR = 1e-6  # of a typical squared length: keeps the scales of idle units finite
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
    """`value` approaches the relaxation's optimum from below, but for the floors."""

    def __init__(self, loop: Loop, cube: bool, output_norm: Norm) -> None:
        self.loop, self.cube, self.sums = loop, cube, output_norm is Norm.ONE
        self.random, self.value, self._streak = np.random.default_rng(0), 0.0, 0
        self.rank = min(16, 2 + math.isqrt(2 * (loop.count + loop.directions * cube)))

        def flipped(_: slice, vectors: Array) -> Array:
            return vectors * self.random.choice([-1.0, 1.0], vectors.shape)

        self.h, self.g = loop.backward(self._noise(len(loop.rows)) / len(loop.rows) ** 0.5, flipped)
        w, o = loop.forward(self._noise(loop.directions) / (1 if cube else loop.directions**0.5), flipped)
        self.floors = {name: _floor(x) for name, x in zip("hgwo", (self.h, self.g, w, o), strict=True)}
        self._ahead = self.h, self.g

    def widen(self) -> None:
        """Raise the rank by half, for an optimum of higher rank."""
        self.h, self.g = (np.r_[x, self._noise(x.shape[1])[::2] * np.sqrt(_squares(x)) / 8] for x in (self.h, self.g))
        self._ahead, self._streak, self.rank = (self.h, self.g), 0, len(self.h)

    def sweep(self) -> None:
        """One step, with Nesterov's momentum, which starts afresh whenever the value falls."""
        h, g, _, _ = self._passes(*self._ahead)
        value = self._total(self._lengths("h", h), self.cube)
        self._streak = self._streak + 1 if value >= self.value else 0
        push = self._streak / (self._streak + 3)
        self._ahead = h + push * (h - self.h), g + push * (g - self.g)
        self.h, self.g, self.value = h, g, value

    def scales(self) -> Scales:
        h, g, w, o = (self._lengths(name, x) for name, x in zip("hgwo", self._passes(self.h, self.g), strict=True))
        directions = h if self.cube else np.full(len(h), self._total(h, False))
        rows = o if self.sums else np.full(len(o), self._total(o, False))
        return Scales(np.sqrt(directions), np.sqrt(g / w), 1 / np.sqrt(rows))

    def _passes(self, h: Array, g: Array) -> tuple[Array, Array, Array, Array]:
        t, against = self._aligned("h", h, self.cube), g / self._lengths("g", g)
        w, o = self.loop.forward(t, lambda at, w: against[:, at] * self._lengths("w", w, at))
        y, along = self._aligned("o", o, self.sums), w / self._lengths("w", w)
        h, g = self.loop.backward(y, lambda at, g: along[:, at] * self._lengths("g", g, at))
        return h, g, w, o

    def _aligned(self, name: str, vectors: Array, each: bool) -> Array:
        """Each column scaled to the length 1, or else all of them together."""
        lengths = self._lengths(name, vectors)
        return vectors / (lengths if each else self._total(lengths, False))

    @staticmethod
    def _total(lengths: Array, each: bool) -> float:
        return float(np.linalg.norm(lengths, 1 if each else 2))

    def _lengths(self, name: str, vectors: Array, at: slice = slice(None)) -> Array:
        return np.sqrt(_squares(vectors) + self.floors[name][at])

    def _noise(self, count: int) -> Array:
        return self.random.normal(size=(self.rank, count)) / self.rank**0.5


def _squares(vectors: Array) -> Array:
    return np.einsum("ij,ij->j", vectors, vectors)


def _floor(vectors: Array) -> Array:
    """A column that is always 0 takes a little of the others' size."""
    squares = _squares(vectors)
    return FLOOR * (squares + 1e-10 * (squares.max(initial=0) or 1.0))
