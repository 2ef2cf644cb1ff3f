"""The fewest bits with which the kernel's rounding stays well inside the gap that the user asked for."""

from __future__ import annotations

import numpy as np

from certify.model.scaling import FINE_BITS, with_arithmetic
from certify.search.incumbent import Incumbent
from certify.witness.probes import DUAL, ORDER
from checker.elaborate.floats import image
from checker.kernel import Integers
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Goal, Regions

ROOMY_BITS = 24  # even the loose ranges at the top of a deep tree then fit machine words
SLOPE_DOUBT = 4  # in the last place, of a smooth unit's slope at one point
LADDER = (FINE_BITS, 150, 400)


def precise(problem: Problem, incumbent: Incumbent) -> Problem:
    """`problem` itself, or the same with more bits."""
    for bits in LADDER:
        if bits > problem.bits:
            if adequate(problem, incumbent):
                break
            problem = with_arithmetic(problem, bits=bits)
    return problem


def too_thin(problem: Problem) -> bool:
    """Whether the box is only a few thousand units in the last place wide."""
    widths = [high - low for low, high in problem.box if low is not None and high is not None and low < high]
    return bool(widths) and max(widths) * problem.one < 1 << 14


def adequate(problem: Problem, incumbent: Incumbent) -> bool:
    """Whether the problem's bits keep the rounding error, at the steepest known point, to a quarter of the gap."""
    witnesses, prober = incumbent.witnesses, incumbent.witnesses.prober
    tolerance = float(incumbent.settings.gap if incumbent.settings.at_most is None else 1e-3) / 4
    if too_thin(problem):
        return False
    if not witnesses.elite or not witnesses.estimate:
        return problem.bits >= FINE_BITS

    # With the slopes of one point, all that the enclosure of the gradient adds is rounding.
    slopes = np.hstack(
        [np.ones(problem.inputs.stop), *(s[0] for s in prober.network.forward(witnesses.elite.x[:1]).slopes)]
    )
    whole = np.rint(np.ldexp(np.nan_to_num(slopes).clip(-(2.0**30), 2.0**30), 32)).astype(np.int64)
    exact, doubt = (Integers.of(whole[None]) << problem.bits) >> 32, np.zeros(problem.size, np.int64)
    for stage in problem.stages:
        for units in stage.smooth.values():
            doubt[stage.units.start + units] = SLOPE_DOUBT
    region = Regions(exact, exact, exact - Integers.of(doubt), exact + Integers.of(doubt))
    goal = Goal.whole(problem) if len(Goal.whole(problem).rows) <= 4 else Goal(Goal.whole(problem).rows[:4])
    radius = zonotope.gradients(problem, goal, region, symbols=False).radius
    order, size = ORDER[DUAL[problem.question.norm]], witnesses.estimate
    return bool(np.linalg.norm(image(radius, problem.bits), order, axis=1).max() <= tolerance * size)
