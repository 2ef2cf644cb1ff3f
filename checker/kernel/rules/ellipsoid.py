"""The layer-by-layer leaf: an ellipsoid around the tangents, passed from each layer to the next.

A form G, with its scale, says that (g·w)² <= scale · gᵀGg for every g, where w holds the tangents that enter
the current layer's units. It is a symmetric matrix, or a vector that stands for a diagonal one. Only the
ranges of the slopes are used, and each step needs at most one block, so the work is linear in the depth.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers, Mask, Sparse
from checker.kernel.exact.psd import Advice, require_psd
from checker.kernel.problem import MAX_BITS, Problem
from checker.kernel.rules.branching import Case

FIELDS = ("bound", "bits", "factor_bits", "start", "steps")
MAX_ORDER = 10_000


class Link(NamedTuple):
    """From one layer's tangents to the next one's: slopes in [least, most], and then `weight`, rounded down.

    A unit whose slope is 0 is not `live`: its tangent does not matter, and its row of `weight` is 0.
    """

    least: Integers
    most: Integers
    weight: Sparse
    live: Mask

    @property
    def steepest(self) -> Integers:
        return abs(self.least).maximum(abs(self.most))


def links(problem: Problem, case: Case, bits: int) -> list[Link]:
    """T, each stage, and the goal's rows. Slopes have problem.bits binary places, and weights have `bits`."""
    *stages, directions = (affine.weight for affine in problem.rounded(bits))
    weights = [directions, *stages, Sparse.of(case.goal.rows << bits)]
    layers = [problem.inputs, *(stage.units for stage in problem.stages)]
    first, last = (Integers.zeros(count) + problem.one for count in (problem.dimension, len(case.goal.rows)))
    slopes = [(first, first), *((case.region.least[0, at], case.region.most[0, at]) for at in layers), (last, last)]
    result = []
    for before, weight, (least, most) in zip(slopes[:-1], weights, slopes[1:], strict=True):
        live = (least.data != 0) | (most.data != 0)
        kept = Sparse(weight.shape, weight.rows, weight.columns, weight.values * live[weight.rows])
        result.append(Link(*before, kept, live))
    return result


def check(problem: Problem, case: Case, leaf: dict[str, Any], advice: Advice) -> Fraction:
    """The bound that the leaf proves for the rescaled problem."""
    bound = fields.number(leaf["bound"], "a leaf's bound")
    bits = fields.integer(leaf["bits"], "a leaf's bits", 16, MAX_BITS)
    form = _numbers(leaf["start"], "the first form", problem.dimension, 1)
    if problem.question.norm == "inf":
        scale = Fraction(sum(4**bits // entry + 1 for entry in form.tolist()), 4**bits)
    else:
        scale = Fraction(1, min(form.tolist(), default=1))

    ahead = links(problem, case, bits)
    for step in fields.sequence(leaf["steps"], "the steps"):
        step = fields.record(step, "a step", ("kind", "numbers", "shift"))
        kind = fields.text(step["kind"], "the kind of a step", ("dense", "sparse", "diagonal"))
        shift = fields.integer(step["shift"], "a step's shift", 0, 8 * MAX_BITS)
        scale *= 1 << shift
        if kind == "diagonal":
            fields.require(form.data.ndim == 2, "the form is diagonal already")
            entries = _numbers(step["numbers"], "a diagonal form", len(form), 0)
            require_psd(_plus_diagonal(-form, entries << shift), advice, "a diagonal form less the dense one")
            form = entries
        else:
            fields.require(ahead, "a step goes beyond the last layer")
            link = ahead.pop(0)
            charge = _charge(link, form) << bits // 2
            if kind == "dense":
                form = _dense(link, form, charge, step["numbers"], shift, advice)
            else:
                form = _sparse(link, form, charge, step["numbers"]).ceil(shift)
            scale *= (1 + Fraction(1, 1 << bits // 2)) / 4 ** (bits + problem.bits)
    fields.require(not ahead, "the steps end before the last layer")

    output_norm = problem.question.output_norm if len(form) > 1 else "inf"
    fields.require(output_norm == "inf" or form.data.ndim == 1, "the last form must be diagonal for this norm")
    square = scale * (sum if output_norm == "1" else max)(_diagonal(form).tolist())
    fields.require(bound >= 0 and square <= bound**2, "the last form exceeds the leaf's bound")
    return bound


def _charge(link: Link, form: Integers) -> Integers:
    """A diagonal form around what the rounding of the weights, each by less than 1, takes from the tangents."""
    height, width = link.weight.shape
    return Integers.of(link.live) * (height * width * sum((link.steepest * link.steepest * _diagonal(form)).tolist()))


def _sparse(link: Link, form: Integers, charge: Integers, numbers: Any) -> Integers:
    """Schur's test: (Σ_i W_ij g_i)² <= (Σ_i |W_ij| p_i)(Σ_i |W_ij| g_i² / p_i) for all weights p > 0."""
    fields.require(form.data.ndim == 1, "a sparse step needs a diagonal form")
    weights, sizes = _numbers(numbers, "the weights of a sparse step", len(link.live), 1), link.weight.absolute
    columns = sizes.T.times(weights[:, None]) * (link.steepest * link.steepest * form)[:, None]
    return sizes.times(columns)[:, 0] // weights + 1 + charge


def _dense(link: Link, form: Integers, charge: Integers, numbers: Any, shift: int, advice: Advice) -> Integers:
    """The covector that g leaves on the tangents is h = least · Wᵀg + d, with d ((most - least) Wᵀg - d) >= 0.

    The block is  2^shift gᵀG'g - gᵀ charge g - hᵀGh - 2 Σ multiplier × constraint,  in g and the uncertain d.
    """
    order, gap = len(link.live), link.most - link.least
    uncertain = np.flatnonzero(gap.data > 0) if form.data.ndim == 2 else np.zeros(0, np.intp)
    multipliers = _numbers(numbers, "the multipliers of a dense step", len(uncertain), 0)
    fields.require(order + len(uncertain) <= MAX_ORDER, f"a layer's block has order above {MAX_ORDER}")
    if form.data.ndim == 1:  # hᵀGh grows with each |h_j|, so the steepest slopes are the worst
        corner = _gram(link.weight, link.steepest * link.steepest * form)
        cross, inner = Integers.zeros(order, 0), Integers.zeros(0, 0)
    else:
        weight = link.weight.dense
        steady = weight * link.least
        carried = steady @ form
        corner = carried @ steady.T
        cross = carried[:, uncertain] + weight[:, uncertain] * (multipliers * gap[uncertain])
        inner = _plus_diagonal(-form[np.ix_(uncertain, uncertain)], multipliers * 2)
    corner = _plus_diagonal(corner, charge)
    half = advice.triangle(order, "form", corner, cross, inner, shift)
    after = half + half.T
    block = Integers.join([Integers.join([inner, cross.T], 1), Integers.join([cross, (after << shift) - corner], 1)])
    require_psd(block, advice, "a layer's block")  # in -d and g
    return after


def _gram(weight: Sparse, middle: Integers) -> Integers:
    """weight @ diag(middle) @ weightᵀ; for a convolution, as a sum over the pairs of entries that share a column."""
    order, width = weight.shape
    sizes = np.bincount(weight.columns, minlength=width)
    counts = sizes[weight.columns]
    if counts.sum() > 2 * order * (order + width):
        return (weight.dense * middle) @ weight.dense.T
    first = np.repeat(np.arange(len(counts)), counts)
    second = np.arange(len(first)) + np.repeat(np.cumsum(sizes)[weight.columns] - np.cumsum(counts), counts)
    places = weight.rows[first] * order + weight.T.columns[second]
    by_place = np.argsort(places, kind="stable")
    terms = (weight.values * middle[weight.columns])[first[by_place]] * weight.T.values[second[by_place]]
    return terms.sum_by(places[by_place], order * order).reshape(order, order)


def _numbers(value: Any, what: str, length: int, least: int) -> Integers:
    entries, most = fields.sequence(value, what, length), 1 << MAX_BITS
    valid = all(type(entry) is int and least <= entry <= most for entry in entries)
    fields.require(valid, f"{what} must hold integers from {least} to 2^{MAX_BITS}")
    return Integers.of(entries)


def _diagonal(form: Integers) -> Integers:
    return form if form.data.ndim == 1 else form[np.diag_indices(len(form))]


def _plus_diagonal(matrix: Integers, entries: Integers) -> Integers:
    return matrix.replaced(np.diag_indices(len(matrix)), _diagonal(matrix) + entries)
