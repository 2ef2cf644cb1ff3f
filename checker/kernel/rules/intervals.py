"""Interval arithmetic through one layer, rounded outward. CROWN and the forward zonotope narrow its results."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.model.activations import NO_HULL, Hull
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.case import Regions


class Outputs(NamedTuple):
    """The outputs a of a finished layer. `hull` has an entry for each unit that needs a relaxation, at `place`."""

    lower: Integers
    upper: Integers
    size: Integers  # per region, at least the sum of |a|
    active: Mask  # where a = z
    needs_relaxation: Mask
    alive: Mask  # per unit, whether a may differ from 0 in some region
    place: Index
    hull: Hull


def noise(before: Outputs, bits: int) -> Integers:
    """Per region, how far an inexact row can move its pre-activation: 2^-bits times each |a|, and 1 for the bias."""
    return before.size.ceil(bits) + 1


def interval(affine: Rounded, before: Outputs, bits: int) -> tuple[Integers, Integers]:
    centre = affine.weight.forward(before.upper + before.lower)
    radius = affine.weight.absolute.forward(before.upper - before.lower)
    doubt = noise(before, bits)[:, None] * affine.inexact
    lower, upper = (centre - radius) >> (bits + 1), (centre + radius).ceil(bits + 1)
    return (lower + affine.bias - doubt).measure(), (upper + affine.bias + doubt).measure()


def activate(
    problem: Problem, relaxed: dict[Any, Any], region: Regions, fresh: bool = False
) -> tuple[Regions, Outputs]:
    """Ask each activation about its units' intervals. Any other unit passes its value on.

    If `fresh`, the region says nothing yet about the slopes that have no global bounds.
    """
    lower, upper, slope_lower, slope_upper = region
    active, needed, place = np.ones(lower.shape, bool), np.zeros(lower.shape, bool), np.zeros(lower.shape, np.intp)
    hulls, count = list[Hull](), 0
    for activation, units in relaxed.items():
        at = np.s_[:, units]
        part = region.take(at)
        found = problem.relax(activation, part.lower, part.upper)
        if fresh and activation.slopes is None:
            part = part._replace(slope_lower=found.slope_lower, slope_upper=found.slope_upper)
        lower, upper = lower.replaced(at, found.lower), upper.replaced(at, found.upper)
        # A unit with one slope keeps it: a split has chosen that phase.
        flattest = Integers.where(part.unstable, part.slope_lower.maximum(found.slope_lower), part.slope_lower)
        steepest = part.slope_upper.minimum(found.slope_upper).maximum(flattest)  # they cross only in an empty region
        slope_lower, slope_upper = slope_lower.replaced(at, flattest), slope_upper.replaced(at, steepest)
        active[at], needed[at] = found.active, activation.needs_relaxation(part.lower, part.upper)
        place[at] = count - 1 + np.cumsum(needed[at]).reshape(part.lower.shape)
        hulls, count = [*hulls, found.hull], count + len(found.hull.margin)
    size = abs(lower).maximum(abs(upper)).sum(1)
    narrowed = Regions(region.lower, region.upper, slope_lower, slope_upper)
    alive = (active | needed).any(0)
    return narrowed, Outputs(lower, upper, size, active, needed, alive, place, _joined(hulls or [NO_HULL]))


def _joined(hulls: list[Hull]) -> Hull:
    if len(hulls) == 1:
        return hulls[0]
    corners = np.arange(max(len(hull.z) for hull in hulls))  # a hull with fewer corners repeats some
    padded = [hull._replace(z=hull.z[corners % len(hull.z)], a=hull.a[corners % len(hull.z)]) for hull in hulls]
    return Hull(*(Integers.join(parts, -1) for parts in zip(*padded, strict=True)))
