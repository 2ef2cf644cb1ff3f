"""Why a closed loop was not proved safe, as a sentence for the user."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from certify.runtime.budget import Budget
from certify.search.loops.approach import Approach
from certify.search.loops.core import CoreSearch
from certify.search.loops.simulation import Simulator, ends_of
from certify.search.loops.trials import certain
from checker.kernel import Array, Rounding
from checker.kernel.loops.tubes import MAX_SUBSTEPS

ESCAPES = "a simulated trajectory leaves the safe box"
NO_ERRORS = "the controller's rounding errors have no bound near the equilibrium; --real leaves them out"


def why_no_core(cores: CoreSearch, names: Sequence[str], budget: Budget) -> str:
    """Take away one difficulty after another, and see which one it was."""
    found, draft, network, centre = cores.survey, cores.draft, cores.network, cores.centre
    place, often = _point(names, np.where(abs(centre) < 1e-9 * found.scale, 0, centre)), _most_often(cores.losses)
    if not (abs(cores.simulator.loop.step(centre[None])[0] - centre) < 1e-5 * found.scale).all():
        return f"{place} is no equilibrium, and no ellipsoid around it was found to which trajectories return"
    if found.growth >= 1 - 1e-7:
        growth = f"a period multiplies some distances by {found.growth:.7g}"
        return f"the equilibrium at {place} does not attract{', or too slowly' * (found.growth < 1 + 1e-7)}: {growth}"
    if (room := abs(cores.simulator.safe - centre).min(0) / found.scale).min() < 1e-7:
        return f"the equilibrium at {place} lies on the boundary of the safe box, in {names[room.argmin()]}"
    if cores.turn > MAX_SUBSTEPS / 2:
        return f"the equation is too stiff: its fastest time constant is about 1/{cores.turn:.0f} of the period"

    if cores.hurried:
        return f"the time limit came before an invariant ellipsoid around {place} was found"

    def succeeds(easier: CoreSearch) -> bool:
        return easier.draft != draft and bool(easier.contracting(budget.within(budget.left() / 2)))

    withstand = "no ellipsoid in the safe box was shown to withstand"
    if succeeds(CoreSearch(network, replace(draft, rounding=(Rounding.none(network),)), cores.simulator, found)):
        known = f"which are only known to be below {float(max(draft.rounding[-1].errors)):.2g}"
        return f"{withstand} the controller's rounding errors, {known}; --real leaves them out"
    if succeeds(CoreSearch(network, certain(network, draft), cores.simulator, found)):
        return f"{withstand} the disturbances, the noise and the uncertain parameters; without them, one is invariant"
    return f"no ellipsoid around {place} was found to which trajectories return{often}"


def why_open(approach: Approach, simulator: Simulator, names: Sequence[str]) -> str:
    runs, progress = approach.runs, approach.progress
    if approach.bad.any():
        k = int(approach.bad.argmax())
        origin, end = _point(names, approach.starts[k]), _point(names, runs.last[k])
        return f"the simulation from {origin} does not reach the ellipsoid: after {runs.periods[k]} periods, {end}"
    if (touches := (ends_of(approach.box) == simulator.safe).any(0)).any():
        return f"the start box touches the safe box's boundary in {names[touches.argmax()]}, and tubes need some room"
    late = " within the time limit" * bool(progress.waiting)
    return f"the tubes of some cells did not reach the ellipsoid{late}{_most_often(progress.losses)}"


def _point(names: Sequence[str], x: Array) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, x.tolist(), strict=True))


def _most_often(losses: Counter[str]) -> str:
    return "".join(f"; most often, {reason}" for reason, count in losses.most_common(1) if count)
