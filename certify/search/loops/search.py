"""Survey the loop, find the core, and grow the approach."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from certify.model.plants import FloatLoop
from certify.runtime.budget import Budget
from certify.search.loops.approach import Approach
from certify.search.loops.causes import ESCAPES, NO_ERRORS, why_no_core, why_open
from certify.search.loops.core import CoreSearch
from certify.search.loops.outcome import Outcome
from certify.search.loops.simulation import Simulator, points_in
from certify.search.loops.survey import Survey, survey
from certify.search.settings import Settings
from checker.kernel import Array, Box, FiniteBox, LoopClaim, Network, Plant, Rounding
from checker.kernel.loops.claim import Vector

Errors: TypeAlias = Callable[[Box], Vector | None]  # from a box of observations to bounds on rounding errors, if any


def search(
    network: Network,
    plant: Plant,
    safe: Box,
    start: FiniteBox | None,
    errors: Errors | None,
    centre: Vector | None,
    settings: Settings,
    names: Sequence[str] = (),
) -> Outcome:
    """With no `start`, as much of the safe box as the time allows. The deadline leaves time for the check."""
    budget = Budget(settings.deadline, interrupt=settings.interrupt, report=settings.report)
    simulator, names = Simulator(FloatLoop(network, plant), safe), names or [f"x{i}" for i in range(plant.states)]
    budget.report("simulating")
    found = survey(
        simulator, start, None if centre is None else np.array(centre, float), budget.within(min(budget.left() / 5, 20))
    )
    failed = Outcome(open=() if start is None else (start,), escape=found.escape)
    if found.centre is None:
        return replace(failed, cause="every simulated trajectory leaves the safe box")
    if found.escape is not None:  # the answer is no, so the part that holds is worth less time
        budget = budget.within(max(budget.left() / 5, min(budget.left(), 10)))

    rounding = (Rounding.none(network),) if errors is None else _rounding(simulator, found, errors)
    if not rounding:
        return replace(failed, cause=NO_ERRORS)
    middle = centre or tuple(map(_short, found.centre.tolist(), (1e-11 * found.scale).tolist()))
    draft = LoopClaim(network.digest, plant, rounding, (), safe, middle, (), 0, 1, None, 0, ())
    budget.report("looking for an invariant ellipsoid")
    cores = CoreSearch(network, draft, simulator, found)
    if (core := cores.find(budget.within(budget.left() * 0.75))) is None:
        return replace(failed, cause=ESCAPES if found.escape else why_no_core(cores, names, budget))

    box = start or _domain(found, safe)
    budget = budget.within(budget.left() - 1.2 * core.seconds)
    approach = Approach(cores, core.claim, box, start is None or found.escape is not None, budget)
    escape = found.escape or (None if start is None else simulator.escape(approach.starts, approach.runs, True))
    hopeless = start is None or escape is not None or approach.bad.any()
    approach.grow(budget, 1 - float(settings.gap) if hopeless else math.inf)
    claim, half, left, share = approach.proved()
    cause = "" if start is None or share == 1 else ESCAPES if escape else why_open(approach, simulator, names)
    proof = {"approach": half, "core": core.proof}
    return Outcome(claim, proof, left, share, approach.attracted(), None if share == 1 else escape, cause)


def _short(x: float, tolerance: float) -> Fraction:
    return round(Fraction(x), -math.floor(math.log10(tolerance)))


def _around(middle: Array, far: Array) -> FiniteBox:
    return tuple(
        (_short(x - r, r / 50), _short(x + r, r / 50)) for x, r in zip(middle.tolist(), far.tolist(), strict=True)
    )


def _domain(found: Survey, safe: Box) -> FiniteBox:
    """The safe box. Where it has no end, twice as far as simulations have come from."""
    assert found.centre is not None
    sides = zip(safe, _around(found.centre, 2 * found.scale), strict=True)
    return tuple((a if lower is None else lower, b if upper is None else upper) for (lower, upper), (a, b) in sides)


def _rounding(simulator: Simulator, found: Survey, errors: Errors) -> tuple[Rounding, ...]:
    """For nested boxes of observations around the equilibrium's, each as far as it gains on the larger ones."""
    assert found.centre is not None
    lower, upper = np.clip(found.centre + np.array([[-3], [3]]) * found.scale, *simulator.safe)
    points = points_in(lower, upper, count=4096)
    seen = simulator.loop.observed(points, simulator.extremes(np.arange(len(points)), 0))
    middle = np.nan_to_num(simulator.loop.observed(found.centre[None])[0])
    far = np.nan_to_num(abs(seen - middle), posinf=0).max(0)
    kept: list[Rounding] = []
    for share in 1.5, 0.5, 0.15, 0.04, 0.01, 0.001:
        box = _around(middle, share * far + 1e-6 * np.maximum(abs(middle), 1e-3))
        if (bounds := errors(box)) is not None and (not kept or sum(bounds) < sum(kept[-1].errors) * Fraction(9, 10)):
            kept.append(Rounding(box, bounds))
    return tuple(kept)
