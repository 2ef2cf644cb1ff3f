"""Pass the forms along a chain in floating point, as the kernel will, and write down the leaf.

Numbers are in the kernel's integer units. Every margin is a little wider than the one that the checker's
rounding will take, so these forms stay above the checker's, and the leaf's bound holds for those too.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from certify.bounds.ellipsoid.ascent import Guide
from certify.bounds.ellipsoid.chain import LARGE, Chain, FloatLink, Move, Plan
from certify.bounds.solver import root_above
from certify.model.network import FloatNetwork
from checker.elaborate.advisor import forward_solve, margin
from checker.kernel import Array, Mask, Norm

FORM_BITS = 56  # of a form's largest entry
DIAGONAL_BITS = 22  # the same for a diagonal form in a large network
WORD_FACTOR_BITS, FINE_FACTOR_BITS = 30, 44  # the first keeps the kernel's products within a machine word


class EllipsoidPropagation:
    """With `guides`, the multipliers are theirs, times 1 + slack. Without, they are the closed form: in the
    model's own units, those that would be best if each form were its largest eigenvalue times the identity.

    Raises LinAlgError if the slack is too small.
    """

    def __init__(self, chain: Chain, plan: Plan, guides: list[Guide] | None = None, slack: float = 0.0) -> None:
        self.chain, self.guides, self.slack = chain, guides, slack
        widest = max(
            [0, *(len(link.live) for link, move in zip(chain.links, plan, strict=True) if move != Move.SPARSE)]
        )
        self.factor_bits = FINE_FACTOR_BITS if widest <= 24 else WORD_FACTOR_BITS
        self.steps: list[dict[str, Any]] = []
        self.live: Mask = np.ones(chain.problem.dimension, bool)
        self.natural = self.form = np.ones(chain.problem.dimension)
        self.scale = Fraction(1)
        if chain.problem.question.norm is Norm.INF:
            shape = guides[0].shape if guides else self.form
            self.form = np.ceil(shape / shape.min() * 2**16)
            self.scale = Fraction(float((1 / self.form + 4.0**-chain.bits).sum()))
        self.start = _integers(self.form)

        for k, (link, move) in enumerate(zip(chain.links, plan, strict=True)):
            if move is not Move.BLOCK and self.form.ndim == 2:
                self._diagonalise(guides[k].shape if guides else self.natural**2)
            self._cross(k, link, move)
        if self.form.ndim == 2 and chain.output_norm is not Norm.INF:
            self._diagonalise(guides[-1].shape if guides and chain.output_norm is Norm.ONE else self.natural)
        diagonal = _diagonal(self.form)
        square = Fraction(float(diagonal.sum() if chain.output_norm is Norm.ONE else diagonal.max()) * (1 + 1e-9))
        self.bound = root_above(self.scale * square, 2, 40)

    @property
    def leaf(self) -> dict[str, Any]:
        sizes = {"bits": self.chain.bits, "factor_bits": self.factor_bits}
        return {"rule": "layers", "bound": str(self.bound), **sizes, "start": self.start, "steps": self.steps}

    def _margin(self, order: int) -> float:
        return 1.25 * margin(order, self.factor_bits) + 1e-12

    def _diagonalise(self, shape: Array) -> None:
        self.form = np.ceil(shape * _top(self.form, shape) / (1 - self._margin(len(self.live))))
        self.steps.append({"kind": "diagonal", "numbers": _integers(self.form, self.live, 0), "shift": 0})

    def _cross(self, k: int, link: FloatLink, move: Move) -> None:
        bits, order = self.chain.bits, len(link.live)
        worst = link.steepest**2 * _diagonal(self.form)
        if move is Move.SPARSE:
            shape = self.guides[k + 1].weights if self.guides else 1 / link.natural
            weights = np.ones(len(shape)) if link.monomial else np.ceil(shape / shape.min() * 2**10)
            sizes, numbers, spare = abs(link.weight), _integers(weights, link.live, 1), 1e-10
            after = sizes @ (worst * (weights @ sizes)) / weights
        elif move is Move.GRAM:
            half = link.weight * np.sqrt(worst)
            after, numbers, spare = _dense(half @ half.T), [], self._margin(order)
        else:
            multipliers, spare = self._multipliers(k, link), self._margin(order + len(link.unstable))
            after, numbers = self._block(link, multipliers, spare), _integers(multipliers)

        charge = math.ldexp(1.01 * link.area * float(worst.sum()), bits // 2 - 2 * bits)
        diagonal = (_diagonal(after) + charge) * (1 + spare)
        places = 2 * (bits + self.chain.problem.bits)
        short = move is Move.SPARSE and FloatNetwork.of(self.chain.problem).entries > LARGE
        exponent = max(-places + 2, math.frexp(float(diagonal.max()))[1] - (DIAGONAL_BITS if short else FORM_BITS))
        diagonal = np.ldexp(diagonal, -exponent) + (2 if move is Move.SPARSE else 2 * order + 6)
        self.form = diagonal if move is Move.SPARSE else np.ldexp(after, -exponent)
        if move is not Move.SPARSE:
            np.fill_diagonal(self.form, diagonal)
        self.scale *= (1 + Fraction(1, 1 << bits // 2)) * Fraction(2) ** exponent
        self.live, self.natural = link.live, link.natural
        kind = "sparse" if move is Move.SPARSE else "dense"
        self.steps.append({"kind": kind, "numbers": numbers, "shift": places + exponent})

    def _multipliers(self, k: int, link: FloatLink) -> Array:
        at = link.unstable
        if not len(at):
            return np.zeros(0)
        if self.guides:
            shape, probe, _ = self.guides[k]
            doubled = np.maximum(shape * np.vdot(probe, self.form @ probe), self.form.diagonal())[at] * (1 + self.slack)
        else:
            level = self.natural**2 * _top(self.form, self.natural**2)
            doubled = level[at] * (1 + np.maximum(abs(link.middle[at]) / link.radius[at], 1e-3))
        if not np.isfinite(doubled).all():
            raise np.linalg.LinAlgError("the multipliers exceed the range of float64")
        return np.ceil(doubled / 2)

    def _block(self, link: FloatLink, multipliers: Array, spare: float) -> Array:
        """The Schur complement of the kernel's block."""
        at, slope_lower, weight = link.unstable, link.middle - link.radius, link.weight
        cross = _dense(weight[:, at] * (2 * multipliers * link.radius[at]))
        after = np.zeros((weight.shape[0],) * 2)
        if len(steady := np.flatnonzero(slope_lower)):
            part = weight[:, steady] * slope_lower[steady]
            carried = part @ self.form[steady]
            after, cross = part @ carried[:, steady].T, cross + carried[:, at]
        if len(at):
            inner = -self.form[np.ix_(at, at)]
            inner[np.diag_indices(len(at))] += 2 * multipliers * (1 - spare)
            solved = forward_solve(np.linalg.cholesky(inner), cross.T)
            after += solved.T @ solved
        return after


def _top(form: Array, shape: Array) -> float:
    """The least multiple of diag(shape) that is above the form."""
    roots = np.sqrt(shape)
    return float(np.linalg.eigvalsh(form / roots / roots[:, None])[-1])


def _diagonal(form: Array) -> Array:
    return form if form.ndim == 1 else form.diagonal()


def _dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _integers(values: Array, live: Mask | None = None, otherwise: int = 0) -> list[int]:
    if live is not None:
        values, known = np.full(len(live), float(otherwise)), values
        values[live] = known
    return list(map(int, values.tolist()))
