"""α-CROWN: tune the slopes of the bounding lines, for each bound on its own, and write them as a "lines" node.

A bound is a convex function of its lines, as in `checker.kernel.rules.crown`. Its gradient comes from running
the linearised network forward from the corner of the box at which the bound is attained.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from certify.bounds.solver import children
from certify.model.network import FloatLayer, FloatNetwork
from certify.runtime.budget import Budget
from checker.elaborate.floats import image
from checker.kernel import Array, Index
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Regions
from checker.kernel.rules.crown import LINE_BITS, steepest_line

STEPS = 20
MAX_HINTS = 400_000


class _Curves(NamedTuple):
    """A layer's units that need a relaxation, with the corners of their hulls. The others have the slope `straight`."""

    units: Index
    z: Array
    a: Array
    slope_lower: Array
    slope_upper: Array
    straight: Array


def alpha_crown(problem: Problem, case: Case, budget: Budget) -> tuple[list[dict[str, Any]], Case]:
    """A chain of nodes, one for each layer that gains, and the case below it."""
    layers, chain, hints, most = FloatNetwork.of(problem).layers, [], 0, steepest_line(problem)
    for depth, layer in enumerate(layers):
        region = case.region
        targets = np.flatnonzero(region.unstable[0, layer.units] & problem.has_bounds[layer.units])
        curves = [_curves(problem, earlier, region) for earlier in layers[:depth]] if len(targets) else []
        units = [int(s.units.start + j) for s, c in zip(layers, curves, strict=False) for j in c.units]
        hints += 2 * len(targets) * len(units)
        if not units or hints > MAX_HINTS or budget.expired():
            continue
        box = image(region.lower[0, problem.inputs], problem.bits), image(region.upper[0, problem.inputs], problem.bits)
        tuned = np.nan_to_num(_descend(layers[: depth + 1], curves, box, targets)).clip(-most, most)
        slopes = np.rint(np.ldexp(tuned, LINE_BITS)).astype(int).tolist()
        names = [(layer.units.start + j, side) for side in ("low", "high") for j in targets.tolist()]
        bounds = [[*name, row] for name, row in zip(names, slopes, strict=True)]
        chain.append({"rule": "lines", "cases": 1, "units": units, "bounds": bounds})
        [case] = children(problem, case, chain[-1])
    return chain, case


def _curves(problem: Problem, layer: FloatLayer, region: Regions) -> _Curves:
    low, high, slope_lower, slope_upper = (image(part[0, layer.units], problem.bits) for part in region)
    z = np.array([low, *[0 * low] * (problem.defaults.pieces - 1), high])
    a, needs_relaxation = np.maximum(z, 0), layer.relu & (low <= 0) & (high >= 0)
    straight = slope_lower
    slope_lower, slope_upper = np.where(needs_relaxation, 0, slope_lower), np.where(needs_relaxation, 1, slope_upper)
    for activation, units in layer.smooth.items():
        ends = (part[0, layer.units][units] for part in region[:2])
        hull = problem.relax(activation, next(ends), next(ends)).hull
        z[:, units], a[:, units] = image(hull.z, problem.bits), image(hull.a, problem.bits)
        needs_relaxation[units] = True
    units = np.flatnonzero(needs_relaxation & problem.has_bounds[layer.units])
    return _Curves(units, z[:, units], a[:, units], slope_lower[units], slope_upper[units], straight)


def _descend(layers: list[FloatLayer], curves: list[_Curves], box: tuple[Array, Array], targets: Index) -> Array:
    """Rows for the lower bounds of the targets, then for their upper bounds."""
    picks = np.eye(layers[-1].width)[targets]
    start = layers[-1].transposed(np.r_[-picks, picks])
    chords = [(c.a[-1] - c.a[0]) / np.maximum(c.z[-1] - c.z[0], 1e-300) for c in curves]
    tuned = [np.tile(chord, (len(start), 1)) for chord in chords]
    momentum = [0 * slopes for slopes in tuned]
    best, lowest = np.hstack(tuned), np.full(len(start), np.inf)
    for step in range(STEPS):
        coefficients, bound, trail = start, np.zeros(len(start)), list[tuple[Array, Array, Index]]()
        for layer, curve, chord, slopes in reversed(list(zip(layers, curves, chords, tuned, strict=False))):
            weight = coefficients[:, curve.units]
            used = np.where(layer.relu[curve.units] & (weight > 0), chord, slopes)  # above a ReLU, the chord is best
            gaps = weight * (curve.a[:, None] - used * curve.z[:, None])
            on_z = coefficients * curve.straight
            on_z[:, curve.units] = weight * used
            bound += gaps.max(0).sum(1) + on_z @ layer.bias
            coefficients = layer.transposed(on_z)
            trail.insert(0, (weight, used, gaps.argmax(0)))
        outputs = np.where(coefficients > 0, box[1], box[0])
        bound += (coefficients * outputs).sum(1)
        better = bound < lowest
        best[better], lowest[better] = np.hstack([used for _, used, _ in trail])[better], bound[better]

        for k, (curve, (weight, used, corner)) in enumerate(zip(curves, trail, strict=True)):
            z, columns = layers[k].linear(outputs) + layers[k].bias, np.arange(len(curve.units))
            away = z[:, curve.units] - curve.z[corner, columns]
            outputs = z * curve.straight
            outputs[:, curve.units] = curve.a[corner, columns] + used * away
            momentum[k] = 0.5 * momentum[k] + np.sign(weight) * away / np.maximum(curve.z[-1] - curve.z[0], 1e-300)
            stride = 0.8**step * (curve.slope_upper - curve.slope_lower) * np.clip(momentum[k], -0.5, 0.5)
            tuned[k] = np.clip(tuned[k] - stride, curve.slope_lower, curve.slope_upper)
    return best
