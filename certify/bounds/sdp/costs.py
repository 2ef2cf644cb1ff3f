"""The size of a relaxation, from counts alone: nothing large is built to find out."""

from __future__ import annotations

import numpy as np

from certify.model.network import FloatNetwork
from certify.runtime.costs import Size
from checker.kernel import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case


def size_of(problem: Problem, case: Case, family: str) -> Size:
    """For a family of `Families`. It is an upper estimate: variables with no effect are counted too."""
    goal, region = case
    unstable = region.unstable[0]
    layers = FloatNetwork.of(problem).layers
    starts = [layer.units.start for layer in layers if unstable[layer.units].any()]
    single = len(goal.rows) == 1
    is_gated = unstable & (np.arange(problem.size) < (starts[-1] if single and starts else problem.size))
    units, gated = int(unstable.sum()), int(is_gated.sum())
    signs = len(goal.rows) * (not single and problem.question.output_norm is Norm.ONE)
    directions = problem.dimension - len(goal.fixed)
    order = 1 + directions + units + signs
    rows = order - (directions - 1 if problem.question.norm is not Norm.INF and directions else 0)
    entries = (problem.size + problem.dimension) * (1 + directions) + sum(
        layer.width * int(unstable[: layer.units.stop].sum()) for layer in layers
    )
    known = unstable & problem.relu & problem.has_bounds
    valued, inner, inputs = int(known.sum()), int((known & is_gated).sum()), int(problem.bounded.sum())
    if family == "sector" or not (single or goal.fixed):
        return Size(order, rows, 0, entries)
    if not valued:
        extra = gated * (family == "products")
        return Size(order + extra, rows + 3 * extra, 0, entries)
    order, rows = order + inputs + gated + inner, rows + inputs + 3 * gated + 7 * inner + valued
    if family == "hr2":
        return Size(order, rows + 3 * inputs + 3 * valued, inputs + valued, 2 * entries)
    return Size(order, rows + (3 * valued - inner) * (family == "products"), 0, 2 * entries)
