"""The ellipsoid leaf: an ellipsoid around the tangents, passed from each layer to the next, as in LipSDP.

A form G, with its scale, says that (g·w)² <= scale · gᵀGg for every g, where w holds the tangents that enter
the current layer's units. It is a symmetric matrix, or a vector that stands for a diagonal one, or `Periodic` among
convolutions (frequencies.py). Only the bounds on the slopes are used, and each step needs at most one block, so the
work is linear in the depth. proofs/ellipsoid.md derives each formula.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers, Mask, tiled
from checker.kernel.exact.psd import Advisor, FormRequest, Hints, Seal, require_psd
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import IntegerOperator, Part
from checker.kernel.model.patterns import Dense, Sparse
from checker.kernel.problem import MAX_BITS, Problem
from checker.kernel.rules import frequencies
from checker.kernel.rules.case import Case, Leaf
from checker.kernel.rules.frequencies import Grid, Periodic

MAX_ORDER = 10_000
ON_A_GRID = "periodic", "spectral"


class Link(NamedTuple):
    """From one layer's tangents to the next one's: slopes within their bounds, and then the rounded `weight`.

    A unit whose slope is 0 is not `live`: its tangent does not matter, so its row of `weight` counts as 0.
    """

    slope_lower: Integers
    slope_upper: Integers
    weight: IntegerOperator
    live: Mask
    exact: bool = False  # whether rounding is known to have changed no weight

    @property
    def steepest_squared(self) -> Integers:
        steepest = abs(self.slope_lower).maximum(abs(self.slope_upper))
        return steepest * steepest

    def forward(self, vectors: Integers) -> Integers:
        images = self.weight.forward(vectors)
        return images if self.live.all() else images * self.live

    def rows(self, at: slice) -> Integers:
        return self.weight.take(np.arange(len(self.live))[at]) * self.live[at, None]


def links(problem: Problem, case: Case, bits: int) -> list[Link]:
    """T, each stage, and the goal's rows. Slopes have problem.bits binary places, and weights have `bits`."""
    *stages, directions = (affine.weight for affine in problem.rounded(bits))
    (height, width), region = case.goal.rows.shape, case.region
    rows, places = case.goal.rows, (np.arange(height), np.arange(width))
    if height * width <= 1 << 16:
        goal = Part(*places, Dense(height, width), rows << bits)
    else:
        found = [np.flatnonzero(rows[i].nonzero) for i in range(height)]
        sites = np.arange(height).repeat(list(map(len, found))), np.concatenate(found)
        goal = Part(*places, Sparse((height, width), *sites), rows[sites] << bits)
    weights = [directions, *stages, IntegerOperator((height, width), [goal])]
    layers = [problem.inputs, *(stage.units for stage in problem.stages)]
    first, last = (Integers.zeros(count) + problem.one for count in (problem.dimension, height))
    slopes = [
        (first, first),
        *((region.slope_lower[0, at].measure(), region.slope_upper[0, at]) for at in layers),
        (last, last),
    ]
    exact = [False, *(not affine.inexact.any() for affine in problem.rounded(bits)[:-1]), False]
    steps = zip(slopes[:-1], weights, slopes[1:], exact, strict=True)
    return [Link(*old, weight, lower.nonzero | upper.nonzero, same) for old, weight, (lower, upper), same in steps]


class EllipsoidStep(NamedTuple):
    kind: str
    numbers: Integers
    shift: int
    grid: Any = None  # the step as it is written, for `Grid.decode`

    @staticmethod
    def decode(step: Any) -> EllipsoidStep:
        kinds = "dense", "sparse", "diagonal", *ON_A_GRID
        gridded = fields.mapping(step, "a step").get("kind") in ON_A_GRID
        fields.record(step, "a step", ("kind", "numbers", "shift", *("torus", "before", "after") * gridded))
        kind = fields.text(step["kind"], "the kind of a step", kinds)
        numbers = fields.integers(step["numbers"], f"a {kind} step", None, int(kind == "sparse"), 1 << MAX_BITS)
        shift = fields.integer(step["shift"], "a step's shift", 0, 8 * MAX_BITS)
        return EllipsoidStep(kind, Integers.of(numbers), shift, step if gridded else None)

    def given(self, count: int) -> Integers:
        fields.require(len(self.numbers) == count, f"a {self.kind} step has {len(self.numbers)} numbers, not {count}")
        return self.numbers


class Shown(NamedTuple):
    """A layer's form and scale, and the exponent of the powers of two among the scale's factors.

    `multipliers` are those of the step that leaves the layer, per unit. From a diagonal form, its entries serve.
    """

    form: Integers | Periodic
    scale: Fraction
    power: int
    multipliers: Integers


@dataclass(frozen=True, eq=False)
class Ellipsoid(Leaf):
    """The rule `layers`."""

    fields, optional = ("bound", "bits", "factor_bits", "start", "steps"), ("sealed",)
    level: Fraction
    bits: int
    start: Integers
    steps: list[EllipsoidStep]
    seal: Seal

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Ellipsoid:
        return cls(
            fields.number(node["bound"], "a leaf's bound"),
            problem.precision(node["bits"], "a leaf's bits", 16),
            Integers.of(fields.integers(node["start"], "the first form", problem.dimension, 1, 1 << MAX_BITS)),
            [EllipsoidStep.decode(step) for step in fields.sequence(node["steps"], "the steps")],
            Seal.decode(node),
        )

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        form, scale = deque(self.forms(problem, links(problem, case, self.bits), advisor), 1)[0][:2]
        norm = problem.question.output_norm if len(case.goal.rows) > 1 else Norm.INF
        fields.require(norm is Norm.INF or is_diagonal(form), "the last form must be diagonal for this norm")
        square = scale * (sum if norm is Norm.ONE else max)(diagonal(form).tolist())
        fields.require(self.level >= 0 and square <= self.level**2, "the last form exceeds the leaf's bound")
        return self.level

    def forms(self, problem: Problem, ahead: list[Link], advisor: Advisor | None) -> Iterator[Shown]:
        """The last form of the directions, and then of the layer after each link."""
        bits, hints, power = self.bits, Hints(self.seal, advisor), 0
        form: Integers | Periodic = self.start
        if problem.question.norm is Norm.INF:
            scale = Fraction(sum(4**bits // entry + 1 for entry in self.start.tolist()), 4**bits)  # Σ 1/G_j, rounded up
        else:
            scale = Fraction(1, min(self.start.tolist(), default=1))

        for step in self.steps:
            if step.kind == "diagonal":
                form, scale, power = _diagonal_step(form, step, hints), scale * 2**step.shift, power + step.shift
                continue
            fields.require(ahead, "a step goes beyond the last layer")
            link = ahead.pop(0)
            # With y what rounding takes from g·w and x the rest, (x + y)² <= (1 + 2^-k)(x² + 2^k y²) for k = bits / 2.
            charge = _charge(link, form) << bits // 2
            after, multipliers = _crossed(link, form, charge, step, hints)
            yield Shown(form, scale, power, multipliers)
            change = step.shift - 2 * (bits + problem.bits)
            form, power = after, power + change
            scale *= (1 + Fraction(1, 1 << bits // 2)) * Fraction(2) ** change
        fields.require(not ahead, "the steps end before the last layer")
        hints.finish()
        yield Shown(form, scale, power, diagonal(form))


def _crossed(
    link: Link, form: Integers | Periodic, charge: Integers, step: EllipsoidStep, hints: Hints
) -> tuple[Integers | Periodic, Integers]:
    """The next form, and the multipliers as `Shown` has them."""
    if step.kind == "dense":
        if isinstance(form, Periodic):
            fields.require(link.weight.shape[1] <= MAX_ORDER, f"a dense form has order above {MAX_ORDER}")
            form = form.dense
        return _dense_step(link, form, charge, step, hints)
    fields.require(
        is_diagonal(form) or (step.kind == "periodic" and isinstance(form, Periodic)),
        f"a {step.kind} step needs a diagonal form",
    )
    if step.kind == "sparse":
        return _sparse_step(link, diagonal(form), charge, step), diagonal(form)
    grid = Grid.decode(step.grid, link.weight)
    if step.kind == "periodic":
        return frequencies.periodic_step(grid, form, link[:2], link.exact, charge, step.numbers, step.shift, hints)
    entries = step.given(grid.after.channels)
    room = (entries << step.shift) - grid.after.largest(charge)
    frequencies.spectral_step(grid, link.steepest_squared * diagonal(form), room, hints)
    return entries[grid.after.channel], diagonal(form)


def _charge(link: Link, form: Integers | Periodic) -> Integers:
    """A diagonal form around what the rounding of the weights, each by less than 1, takes from the tangents."""
    height, width = link.weight.shape
    return Integers.of(link.live) * (height * width * sum((link.steepest_squared * diagonal(form)).tolist()))


def _diagonal_step(form: Integers | Periodic, step: EllipsoidStep, hints: Hints) -> Integers:
    if isinstance(form, Periodic):
        return frequencies.diagonal_step(form, step.given(form.layout.channels), step.shift, hints)
    fields.require(len(form.shape) == 2, "the form is diagonal already")
    entries = step.given(len(form))
    require_psd([[_plus_diagonal(-form, entries << step.shift)]], hints, "a diagonal form less the dense one")
    return entries


def _sparse_step(link: Link, form: Integers, charge: Integers, step: EllipsoidStep) -> Integers:
    """Schur's test: (Σ_i W_ij g_i)² <= (Σ_i |W_ij| p_i)(Σ_i |W_ij| g_i² / p_i) for all weights p > 0."""
    weights, sizes = step.given(len(link.live)), link.weight.absolute
    columns = sizes.backward((weights * link.live)[None]) * (link.steepest_squared * form)
    return (sizes.forward(columns)[0] * link.live // weights + 1 + charge).ceil(step.shift)  # 1 for the division


def _dense_step(
    link: Link, form: Integers, charge: Integers, step: EllipsoidStep, hints: Hints
) -> tuple[Integers, Integers]:
    """The covector that g leaves on the tangents is h = slope_lower · Wᵀg + d, with d (gap · Wᵀg - d) >= 0.

    The block is  2^shift gᵀG'g - gᵀ charge g - hᵀGh - 2 Σ multiplier × constraint,  in g and the unstable units' d.
    """
    order, gap, dense = len(link.live), link.slope_upper - link.slope_lower, len(form.shape) == 2
    unstable = np.flatnonzero((gap > 0) & dense)
    multipliers = step.given(len(unstable))
    fields.require(order + len(unstable) <= MAX_ORDER, f"a layer's block has order above {MAX_ORDER}")
    few = max(8, (1 << 16) // max(link.weight.shape))  # rows whose temporary arrays stay in the cache
    if dense:
        carried = link.forward(form * link.slope_lower).T  # W diag(slope_lower) G
        corner = link.forward(carried * link.slope_lower)
        pull = multipliers * gap[unstable]
        cross = tiled(order, lambda at: carried[at][:, unstable] + link.rows(at)[:, unstable] * pull, few)
        inner = _plus_diagonal(-form[np.ix_(unstable, unstable)], multipliers * 2)
    else:  # hᵀGh grows with each |h_j|, so the steepest slopes are the worst
        middle = link.steepest_squared * form
        corner = tiled(order, lambda at: link.forward(link.rows(at) * middle), 64 * few)
        cross, inner = Integers.zeros(order, 0), Integers.zeros(0, 0)
    corner = _plus_diagonal(corner, charge)
    half = hints.triangle(order, FormRequest(corner, cross, inner, step.shift, hints.bits))
    after = half + half.T
    corner = tiled(order, lambda at: (after[at] << step.shift) - corner[at], few)
    require_psd([[inner, cross.T], [cross, corner]], hints, "a layer's block")  # in -d and g
    return after, diagonal(form).replaced(unstable, multipliers)


def is_diagonal(form: Integers | Periodic) -> bool:
    return isinstance(form, Integers) and len(form.shape) == 1


def diagonal(form: Integers | Periodic) -> Integers:
    if isinstance(form, Periodic):
        return form.diagonal
    return form if len(form.shape) == 1 else form[np.diag_indices(len(form))]


def _plus_diagonal(matrix: Integers, entries: Integers) -> Integers:
    return matrix.replaced(np.diag_indices(len(matrix)), diagonal(matrix) + entries)
