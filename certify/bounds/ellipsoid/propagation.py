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
from certify.bounds.ellipsoid.chain import LARGE, Chain, FloatLink, mapped
from certify.bounds.ellipsoid.plans import Move, Plan
from certify.bounds.ellipsoid.tori import per_channel, quadratic, squared_norm, stencil_symbol
from certify.bounds.solver import root_above
from certify.model.network import FloatNetwork
from checker.elaborate.advisor import eliminated, forward_solve, margin, symbol, taps_of, torus_margin, with_margin
from checker.kernel import Array, Mask, Norm
from checker.kernel.exact.circulants import PLACES, Torus, flat
from checker.kernel.model.stencils import Layout
from checker.kernel.rules.frequencies import NORM_BITS, regrouped

FORM_BITS = 56  # of a form's largest entry
DIAGONAL_BITS = 22  # the same for a diagonal form in a large network
MAX_ROOM = 1 << 14  # a channel's entry of a form over its mean need, as a multiple of the least such ratio
WORD_FACTOR_BITS, FINE_FACTOR_BITS = 30, 44  # the first keeps the kernel's products within a machine word
WIDE = 500
ROUGH_FORM_BITS, ROUGH_FACTOR_BITS = 30, 21  # the product of two such factors takes one pass of BLAS
ROUGH_LEVEL = (
    0.85  # of the largest eigenvalue: loses 3% of the form in that direction, and gains up to 15% in the others
)
KINDS = {
    Move.BLOCK: "dense",
    Move.GRAM: "dense",
    Move.SPARSE: "sparse",
    Move.PERIODIC: "periodic",
    Move.SPECTRAL: "spectral",
}


class EllipsoidPropagation:
    """With `guides`, the multipliers are theirs, times 1 + slack. Without, they are the closed form: in the
    model's own units, those that would be best if each form were its largest eigenvalue times the identity.

    Raises LinAlgError if the slack is too small.
    """

    def __init__(self, chain: Chain, plan: Plan, guides: list[Guide] | None = None, slack: float = 0.0) -> None:
        self.chain, self.plan, self.guides, self.slack = chain, plan, guides, slack
        crossed = zip(chain.links, plan.moves, strict=True)
        widest = max([0, *(len(link.live) for link, move in crossed if move != Move.SPARSE)])
        self.factor_bits = FINE_FACTOR_BITS if widest <= 24 else WORD_FACTOR_BITS
        if widest > WIDE and any(chain.comparators):  # each loses ten times the margin, which grows with the order
            self.factor_bits += 4
        if chain.rough:
            self.factor_bits = ROUGH_FACTOR_BITS
        self.steps: list[dict[str, Any]] = []
        self.live: Mask = np.ones(chain.problem.dimension, bool)
        self.natural = self.form = np.ones(chain.problem.dimension)  # a periodic form has three axes
        self.torus: Torus = ()
        self.spare = 0.0  # the margin that the last step put on the form's diagonal
        self.scale = Fraction(1)
        if chain.problem.question.norm is Norm.INF:
            shape = guides[0].shape if guides else self.form
            self.form = np.ceil(shape / shape.min() * 2**16)
            self.scale = Fraction(float((1 / self.form + 4.0**-chain.bits).sum()))
        self.start = _integers(self.form)

        for k, (link, move) in enumerate(zip(chain.links, plan.moves, strict=True)):
            if self.form.ndim > 1 and not plan.joins(k):
                self._diagonalise(guides[k].shape if guides else self.natural**2)
            self._cross(k, link, move)
        if self.form.ndim > 1 and chain.output_norm is not Norm.INF:
            self._diagonalise(guides[-1].shape if guides and chain.output_norm is Norm.ONE else self.natural)
        diagonal = self._diagonal()
        square = Fraction(float(diagonal.sum() if chain.output_norm is Norm.ONE else diagonal.max()) * (1 + 1e-9))
        self.bound = root_above(self.scale * square, 2, 40)

    @property
    def leaf(self) -> dict[str, Any]:
        sizes = {"bits": self.chain.bits, "factor_bits": self.factor_bits}
        return {"rule": "layers", "bound": str(self.bound), **sizes, "start": self.start, "steps": self.steps}

    def _margin(self, order: int) -> float:
        return 1.25 * margin(order, self.factor_bits) + 1e-12

    def _torus_margin(self, order: int, taps: int) -> float:
        return 1.25 * torus_margin(order, taps, self.factor_bits) + 1e-12

    def _diagonal(self) -> Array:
        """Of the form, per live unit."""
        if self.form.ndim == 3:
            return self.form[0].diagonal()[self.layout.channel[self.live]]
        return self.form if self.form.ndim == 1 else self.form.diagonal()

    def _diagonalise(self, shape: Array) -> None:
        if self.form.ndim == 3:
            spare = 2 * self._torus_margin(len(shape), len(self.form))
            entries = np.ceil(shape * _top(symbol(self.form, self.torus), shape) / (1 - spare))
            self.form, numbers = entries[self.layout.channel[self.live]], _integers(entries)
        else:
            self.form = np.ceil(shape * _top(self.form, shape) / (1 - self._margin(len(self.live))))
            numbers = _integers(self.form, self.live, 0)
        self.steps.append({"kind": "diagonal", "numbers": numbers, "shift": 0})

    def _cross(self, k: int, link: FloatLink, move: Move) -> None:
        bits, order, torus = self.chain.bits, len(link.live), self.plan.tori[k]
        worst = link.steepest**2 * self._diagonal()
        charge = math.ldexp(1.01 * math.prod(link.shape) * float(worst.sum()), bits // 2 - 2 * bits)
        numbers: list[int] = []
        if move is Move.SPARSE:
            shape = self.guides[k + 1].weights if self.guides else 1 / link.natural
            weights = np.ones(len(shape)) if link.monomial else np.ceil(shape / shape.min() * 2**10)
            sizes, numbers = mapped(link.operator, abs), _integers(weights, link.live, 1)
            after, rounding = (sizes @ (worst * (sizes.T @ weights)) / weights + charge) * (1 + 1e-10), 2
        elif move is Move.SPECTRAL:
            after, rounding = (self._spectral(k, link, worst) + charge) * (1 + 1e-10), 2
        elif move is Move.PERIODIC:
            after, multipliers = self._periodic(k, link, charge)
            numbers, rounding = _integers(multipliers), 2 * len(after) * (after.shape[1] + 1) + 6
        else:
            if move is Move.GRAM:
                half, spare = link.matrix * np.sqrt(worst), self._margin(order)
                after = _dense(half @ half.T)
            else:
                spare = self._margin(order + len(link.unstable))
                multipliers = self._multipliers(k, link, spare)
                after, numbers = self._block(link, multipliers, spare), _integers(multipliers)
            np.fill_diagonal(after, (after.diagonal() + charge) * (1 + spare))
            rounding, self.spare = 2 * order + 6, spare

        diagonal = (0,) * (after.ndim - 2) + np.diag_indices(after.shape[-1], min(2, after.ndim))
        places = 2 * (bits + self.chain.problem.bits)
        short = move is Move.SPARSE and FloatNetwork.of(self.chain.problem).entries > LARGE and not any(self.plan.tori)
        top = math.frexp(float(after[diagonal].max()))[1]
        exponent = max(
            -places + 2, top - (DIAGONAL_BITS if short else ROUGH_FORM_BITS if self.chain.rough else FORM_BITS)
        )
        self.form = np.ldexp(after, -exponent)
        self.form[diagonal] += rounding
        self.scale *= (1 + Fraction(1, 1 << bits // 2)) * Fraction(2) ** exponent
        self.live, self.natural, self.torus = link.live, link.natural, torus
        step = {"kind": KINDS[move], "numbers": numbers, "shift": places + exponent}
        if torus:
            self.layout: Layout = link.stencil.exact.after
            step |= {"torus": list(torus), **link.stencil.layouts}
        if move is Move.SPECTRAL:
            entries = np.ceil(self.form)
            self.form, step["numbers"] = entries[self.layout.channel[self.live]], _integers(entries)
        elif move is Move.PERIODIC:
            self.natural = per_channel(self.layout, link.sizes)
        self.steps.append(step)

    def _spectral(self, k: int, link: FloatLink, worst: Array) -> Array:
        """The new form, per channel."""
        grid, torus = link.stencil, self.plan.tori[k]
        count, height, width = grid.taps.shape
        shape = self.guides[k + 1].shape if self.guides else per_channel(grid.exact.after, link.sizes) ** 2
        worst = per_channel(grid.exact.before, _spread(worst, link.source))
        # A channel with far more room than it needs would take the bits of all the others.
        needed = np.einsum("tab,tab,b->a", grid.taps, grid.taps, worst)
        needed += needed.max() / 2**FORM_BITS + 1e-100
        shape = np.minimum(shape, MAX_ROOM * needed / (needed / shape).max())
        factors = np.sqrt(worst / shape[:, None])
        rounding = 2 * count * (math.sqrt(height * width) + 1) / 2**NORM_BITS
        limit = grid.exact._replace(torus=torus).coverage / 2**PLACES - rounding - 1e-7
        spare = 2 * self._torus_margin(min(height, width), count**2)
        return shape * squared_norm(grid.offsets, grid.taps * factors, torus) / limit**2 / (1 - spare)

    def _periodic(self, k: int, link: FloatLink, charge: float) -> tuple[Array, Array]:
        """The new form's taps, which are the Schur complement of the kernel's block, and the multipliers."""
        grid, torus, at, (middle, radius) = link.stencil, self.plan.tori[k], link.unstable_channels, link.channel_slopes
        before, size, sorting = grid.exact.before, math.prod(torus), None
        spare = self._torus_margin(grid.taps.shape[1] + len(at), size)
        if self.form.ndim == 3:
            index = regrouped(self.layout, self.torus, before, torus)
            taps, natural = self.form[index], self.natural[index[2]]
            form = symbol(taps, torus)
            if (relu := per_channel(before, self.chain.relu[k]))[at].all():  # padding makes other channels unstable too
                sorting = self._sorting(k, form, natural, relu, 2 * spare)
            level = natural**2 * (1 if self.guides or not len(at) or sorting is not None else _top(form, natural**2))
        else:
            level = np.maximum(per_channel(before, _spread(self.form, self.live)), 1)
            taps = np.diag(level) * (np.arange(size) == 0)[:, None, None]
            form = symbol(taps, torus)
        if self.guides and self.form.ndim == 3:
            shape, probe, _ = self.guides[k]
            doubled = np.maximum(shape * quadratic(taps, torus, probe), taps[0].diagonal())[at] * (1 + self.slack)
        elif sorting is not None:
            doubled = sorting[at]
        else:
            doubled = level[at] * (1 + np.maximum(abs(middle[at]) / radius[at], 1e-3))
        multipliers, self.spare = _halved(doubled), spare
        weight = stencil_symbol(grid.offsets, grid.taps, torus)
        steady = weight * (middle - radius)
        carried = steady @ form
        inner = np.diag(2 * multipliers * (1 - 2 * spare)) - form[..., at[:, None], at]
        cross = carried[..., at] + weight[..., at] * (2 * multipliers * radius[at])
        after = carried @ steady.conj().mT + eliminated(inner, cross) + charge * np.eye(grid.taps.shape[1])
        return taps_of(with_margin(after, torus, spare), torus), multipliers

    def _multipliers(self, k: int, link: FloatLink, spare: float) -> Array:
        """For a dense step. A periodic form becomes a dense one."""
        at, relu = link.unstable, self.chain.relu[k]
        if self.form.ndim == 3:
            channel, cell = self.layout.channel[self.live], self.layout.cell[self.live]
            sorting = self._sorting(
                k, symbol(self.form, self.torus), self.natural, per_channel(self.layout, relu), spare
            )
            self.form = self.form[flat(cell - cell[:, None], self.torus), channel[:, None], channel]
            self.natural, sorting = self.natural[channel], None if sorting is None else sorting[channel]
        else:
            sorting = self._sorting(k, self.form, self.natural, relu[self.live], spare)
        if not len(at):
            return np.zeros(0)
        if self.guides:
            shape, probe, _ = self.guides[k]
            doubled = np.maximum(shape * np.vdot(probe, self.form @ probe), self.form.diagonal())[at] * (1 + self.slack)
        elif sorting is not None:
            doubled = sorting[at]
        else:
            level = self.natural**2 * (_rough_level if self.chain.rough else _top)(self.form, self.natural**2)
            doubled = level[at] * (1 + np.maximum(abs(link.middle[at]) / link.radius[at], 1e-3))
        return _halved(doubled)

    def _sorting(self, k: int, form: Array, natural: Array, relu: Mask, spare: float) -> Array | None:
        """If the ReLUs compare pairs, twice the multipliers that keep the ball around the other units, or channels.

        Those would make the block singular. With a margin m on its diagonal, an excess of 2 m loses least.
        """
        if self.guides or not (scale := self.chain.comparators[k]) or relu.all():
            return None
        parts = np.flatnonzero(~relu), np.flatnonzero(relu)
        ball, own = (_top(form[..., part[:, None], part], natural[part] ** 2) for part in parts)
        if own > 2.02 * scale**2 * ball:  # some unit is in several pairs
            return None
        return natural**2 * max(2 * scale**2 * ball, own) * (1 + 2 * spare + self.spare)

    def _block(self, link: FloatLink, multipliers: Array, spare: float) -> Array:
        """The Schur complement of the kernel's block."""
        at, slope_lower, weight = link.unstable, link.middle - link.radius, link.matrix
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
    """The least multiple of diag(shape) that is above the form, or above each of its blocks."""
    roots = np.sqrt(shape)
    return float(np.linalg.eigvalsh(form / roots / roots[:, None]).max())


def _rough_level(form: Array, shape: Array) -> float:
    """Somewhat below `_top`, by the power method. A ReLU's multiplier is valid from half of `_top` on."""
    vector = np.random.default_rng(0).standard_normal(len(form))
    for _ in range(30):
        vector = form @ (vector / np.linalg.norm(vector)) / shape
    return ROUGH_LEVEL * float(np.linalg.norm(vector))


def _halved(doubled: Array) -> Array:
    if not np.isfinite(doubled).all():
        raise np.linalg.LinAlgError("the multipliers exceed the range of float64")
    return np.ceil(doubled / 2)


def _spread(values: Array, live: Mask, otherwise: float = 0.0) -> Array:
    """From the live units to all."""
    result = np.full(len(live), float(otherwise))
    result[live] = values
    return result


def _dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _integers(values: Array, live: Mask | None = None, otherwise: int = 0) -> list[int]:
    return list(map(int, (values if live is None else _spread(values, live, otherwise)).tolist()))
