"""The coupled leaf: CROWN on the backward pass, continued through the forward pass. proofs/coupled.md has the argument.

The gradient leaf lets each slope s take any value in its range. Here h = s g lies between planes in g and s, and a
smooth unit's s near a line in its pre-activation z. So a bound collects terms in the z of all layers, and CROWN carries
their sum back to the inputs, where they partly cancel.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers, Mask, tiled
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.activations import Hull, Smooth
from checker.kernel.model.operators import Operator
from checker.kernel.model.patches import ALL
from checker.kernel.problem import Problem, Rounded, Stage
from checker.kernel.rules.balls import support
from checker.kernel.rules.case import Case, Leaf, Regions
from checker.kernel.rules.gradient import Chords, Span, carried_back, goal_bound, row_sum
from checker.kernel.rules.intervals import Outputs, activate, noise

MAX_WORK = 1 << 46  # bounded covectors, times the cost of a pass, times the bits of a number squared
SIDES = Integers.of([[1], [-1]])  # row 0 of a pair of bounds is for the number, and row 1 for its negative
GUARD = 6  # the goal is multiplied by 2^6, since each of many small covectors pays the roundings of whole layers
TILE = 1 << 16  # entries of a temporary array


class _Planes(NamedTuple):
    """Per unit, h and -h are at most the sum of a line in v, which is g less its noise, and a line in z."""

    on_v: Chords
    on_z: Chords


class _Layer(NamedTuple):
    """A layer, or the inputs, whose map is T. Lines in z bound its `values`, and the `slopes` of its smooth units."""

    exact: Operator
    affine: Rounded
    region: Regions
    outputs: Outputs
    values: Chords
    slopes: Chords
    smooth: Mask


class _Done(NamedTuple):
    """A layer whose g has its ranges. `reach` is at least the sum of its |h|."""

    layer: _Layer
    planes: tuple[_Planes, _Planes]
    reach: int


class CoupledLeaf(Leaf):
    """The rule `coupled`."""

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        fields.require(len(case.goal.rows) == 1, "this rule bounds one row, so the rule `rows` must come first")
        fields.require(problem.has_bounds.all(), "this rule needs bounds on all inputs, and the biases")
        fields.require(affordable(problem, case.region), "the leaf is past the limit on work")
        if not problem.dimension:
            return Fraction(0)
        bits, layers, done = problem.bits, _layers(problem, case.region), list[_Done]()
        g = rest = Span(*[case.goal.rows << bits + GUARD] * 2)
        for layer in reversed(layers):
            if done:
                g = _narrowed(problem, layers, done, g, rest, np.flatnonzero(layer.region.unstable[0]))
            slope = Span(layer.region.slope_lower, layer.region.slope_upper)
            # The largest h and -h at each end of g.
            left, right = (Integers.join([slope.times(end), slope.times(-end)]) for end in g)
            largest = left.maximum(right).ceil(bits).measure()
            h = Span(-largest[1:], largest[:1])
            # Any planes are sound: those with the chords' slopes, and those that are level with h at the centre.
            chords = Chords.of(left, right, g, rest, bits).slopes, SIDES * g.lower.maximum(0).minimum(g.upper)
            centred = (SIDES * ((span.lower + span.upper) >> 1) for span in (slope, g))
            planes = _planes(layer, g, rest, *chords, bits), _planes(layer, g, rest, next(centred), next(centred), bits)
            done.append(_Done(layer, planes, row_sum(h.size)))
            g, rest = carried_back(layer.exact, layer.affine, h, bits)
        g = _narrowed(problem, layers, done, g, rest, np.arange(problem.dimension))
        above = partial(_largest, problem, layers, done)
        return goal_bound(problem, case.goal.fixed, g, rest, lambda row: above(row).item(0, 0)) / (1 << GUARD)


def affordable(problem: Problem, region: Regions) -> bool:
    return work(problem, region) * problem.bits**2 <= MAX_WORK


def work(problem: Problem, region: Regions) -> int:
    """In products of a matrix product, of which the steps for one unit count as 256."""
    one_pass = 256 * problem.size + problem.directions.size + sum(stage.weight.size for stage in problem.stages)
    return (int(region.unstable.sum()) + problem.dimension) * one_pass


def _layers(problem: Problem, region: Regions) -> list[_Layer]:
    *maps, directions = problem.rounded(problem.bits)
    stages: list[Stage | None] = [None, *problem.stages]
    return [_layer(problem, region, *pair) for pair in zip([directions, *maps], stages, strict=True)]


def _layer(problem: Problem, region: Regions, affine: Rounded, stage: Stage | None) -> _Layer:
    bits, part = problem.bits, region.take(np.s_[:, stage.units if stage else problem.inputs])
    outputs, width = activate(problem, stage.relaxed if stage else {}, part)[1], part.lower.shape[1]
    slopes = Chords(Integers.zeros(2, width), Integers.zeros(2, width), row_sum(Span(part.lower, part.upper).size))
    bent, smooth = np.flatnonzero(outputs.needs_relaxation[0]), np.zeros(width, bool)
    hull = Hull(*(column[..., outputs.place[0, bent]] for column in outputs.hull))
    values = _with_lines(slopes._replace(slopes=(SIDES * outputs.active) << bits), bent, hull, bits)
    for activation, units in stage.groups.items() if stage else ():
        if isinstance(activation, Smooth):
            hull = activation.slope_hull(part.lower[0, units], part.upper[0, units], bits, problem.defaults.pieces)
            slopes, smooth[units] = _with_lines(slopes, units, hull, bits), True
    return _Layer(stage.weight if stage else problem.directions, affine, part, outputs, values, slopes, smooth)


def _with_lines(lines: Chords, units: Index, hull: Hull, bits: int) -> Chords:
    """At these units, the lines that touch the hull."""
    tilts, at = Integers.join([hull.above[None], -hull.below[None]]), np.s_[:, units]
    gaps = ((SIDES * hull.a[:, None]) << bits) - tilts * hull.z[:, None]
    intercepts = lines.intercepts.replaced(at, gaps.max(0).ceil(bits) + hull.margin)
    return Chords(lines.slopes.replaced(at, tilts).measure(), intercepts.measure(), lines.reach)


def _planes(layer: _Layer, g: Span, rest: Span, on_g: Integers, on_s: Integers, bits: int) -> _Planes:
    """With these coefficients of g and s."""
    region, lines = layer.region, layer.slopes
    on_s = on_s * (layer.smooth & region.unstable)
    # What is left of ±s g is linear in s and in g, and so largest at a corner.
    corners = [SIDES * s * end - on_g * end - on_s * s for s in region[2:] for end in g]
    constant = Integers.join([corner[None] for corner in corners]).max(0) + rest.times(on_g)
    tilt, intercept = (abs(on_s) * Integers.where(on_s > 0, part[:1], part[1:]) for part in lines[:2])
    on_z = (tilt >> bits).measure()
    constant = constant + intercept + Span(*region[:2]).size * tilt.nonzero  # the last covers the rounding of `on_z`
    on_v = Chords(on_g.measure(), constant.ceil(bits).measure(), row_sum(g.size + rest.size))
    return _Planes(on_v, Chords(on_z, Integers.zeros(*on_z.shape), lines.reach))


def _narrowed(problem: Problem, layers: list[_Layer], done: list[_Done], g: Span, rest: Span, units: Index) -> Span:
    """The ranges of g in the layer before those that are done, with both ends bounded anew at these units."""

    def both_sides(part: slice) -> Integers:
        picks = Integers.of(units[part, None] == np.arange(g.lower.shape[1])) << problem.bits
        return _largest(problem, layers, done, Integers.join([-picks, picks])).reshape(2, len(picks)).T

    if not len(units):
        return g
    at, widest = np.s_[:, units], max(layer.region.lower.shape[1] for layer in layers)
    found = tiled(len(units), both_sides, max(16, TILE // widest)).T.ceil(problem.bits)
    lower, upper = g.lower[at].maximum(rest.lower[at] - found[:1]), g.upper[at].minimum(rest.upper[at] + found[1:])
    return Span(g.lower.replaced(at, lower).measure(), g.upper.replaced(at, upper).measure())


def _largest(problem: Problem, layers: list[_Layer], done: list[_Done], rows: Integers) -> Integers:
    """A column of bounds on rows·v, with twice the bits, in the layer before those that are done."""
    bits, totals = problem.bits, []
    for choice in 0, 1:
        # Throughout, rows·v <= weights·v + the sum of terms·z + total. In the last layer v = 0.
        weights, total, terms = rows, Integers.zeros(len(rows), 1), list[Integers | None]()
        for layer, planes, reach in reversed(done):
            on_h = (layer.affine.weight.forward(weights) >> bits).measure()
            weights, constant = planes[choice].on_v.substitute(on_h, bits)
            total = total + constant + reach  # `reach` covers the rounding of `on_h`
            terms.append(None)
            if planes[choice].on_z.slopes.nonzero.any():
                terms[-1], constant = planes[choice].on_z.substitute(on_h, bits)
                total = total + constant
        totals.append(total + _through_values(problem, layers, terms, len(rows)))
    return totals[0].minimum(totals[1])


def _through_values(problem: Problem, layers: list[_Layer], terms: list[Integers | None], count: int) -> Integers:
    """A column of bounds on the sum of terms·z, by CROWN. The terms are those of the last layers."""
    bits, total, on_a = problem.bits, Integers.zeros(count, 1), None
    padded = [None] * (len(layers) - len(terms)) + terms
    for k in range(len(layers) - 1, 0, -1):
        layer, before, on_z = layers[k], layers[k - 1].outputs, padded[k]
        if on_a is not None:
            passed, constant = layer.values.substitute(on_a, bits)
            on_z, total = passed if on_z is None else on_z + passed, total + constant
        if on_z is not None:
            weight, bias, inexact = layer.affine
            on_a = (weight.backward(on_z) >> bits).measure()
            # The rounding of this layer's weights and biases, and that of the new coefficients.
            moved = (abs(on_z) @ Integers.of(inexact[:, None])) * noise(before, bits)
            total = total + on_z @ bias[:, None] + moved + before.size
    inputs = layers[0].region
    return total if on_a is None else total + support(problem, on_a, inputs.lower, inputs.upper, ALL)[:, None]
