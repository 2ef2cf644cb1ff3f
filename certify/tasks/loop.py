"""certify.loop: fit a norm to sampled Jacobians, prove the rate in it, and learn from a witness if that fails."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any, Unpack

import numpy as np

from certify.model.dynamics import Dynamics, fitted, rates
from certify.runtime import clock
from certify.search.prove import Certification, Settings, prove
from certify.tasks import plants
from certify.tasks.derived import Common, Derived, Job
from checker.claims.describe import above, below
from checker.claims.loop import FORMAT, ClosedLoop, Loop, Vector, box_of, derive
from checker.claims.numbers import up
from checker.errors import InputError
from checker.kernel import Array

SAMPLES = 20_000
ROUNDS = 6


class NotFound(Exception):
    """No certificate was found. That does not show the loop to be unstable."""


def loop(model: Any, plant: Any, **common: Unpack[Common]) -> Derived[Loop]:
    """`plant` is a TOML file's path, or a dict with its keys. Raises NotFound if nothing could be proved."""
    given = plants.read_plant(plant)
    if common.get("box") is None and common.get("center") is None:
        common["box"] = given.get("box")
    job = Job(model, common)
    scope, n = job.scope, job.scope.network.inputs
    low, high = (np.array(ends, float) for ends in box_of(scope))
    a, b = plants.matrix(given, "A", n, n), plants.matrix(given, "B", n, scope.network.outputs)
    disturbance = plants.vector(given, "disturbance", n)
    if disturbance is not None and min(disturbance) < 0:
        raise InputError("the plant's disturbance must not be negative")
    dynamics = Dynamics(scope.network, a, b)
    try:
        with np.errstate(over="raise", invalid="raise"):
            center = plants.vector(given, "center", n) or _short(dynamics.rest(low, high), high - low)
            system, outcome = _contracting(ClosedLoop(scope, a, b, (), center), dynamics, low, high, job.settings)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise NotFound("the loop's numbers exceed the range of float64") from None
    chosen = tuple(key for key in ("center", "disturbance") if given.get(key) is None)
    disturbance = _tolerated(system, up(outcome.claim.upper), disturbance)
    return job.result(FORMAT, derive(system, outcome.claim, system.room, disturbance), [outcome.certificate], chosen)


def _short(point: Array, widths: Array) -> Vector:
    places = 8 - np.floor(np.log10(widths)).astype(int)
    return tuple(round(Fraction(x), digits) for x, digits in zip(point.tolist(), places.tolist(), strict=True))


def _contracting(
    system: ClosedLoop, dynamics: Dynamics, low: Array, high: Array, settings: Settings
) -> tuple[ClosedLoop, Certification]:
    n, random = len(low), np.random.default_rng(0)
    count = min(
        SAMPLES, 4_000_000 // max(n * n, *(layer.width * len(system.b[0]) for layer in dynamics.network.layers))
    )
    states = np.clip(low + (high - low) * random.uniform(-0.1, 1.1, (count + 1, n)), low, high)
    jacobians, weighting = dynamics.jacobians(states), np.diag(1 / (high - low))
    growth = abs(np.linalg.eigvals(jacobians)).max(1)
    if growth.max() >= 1:
        place = ", ".join(f"{x:.4g}" for x in states[growth.argmax()])
        raise NotFound(
            f"near x = ({place}) the loop's Jacobian has an eigenvalue of size {growth.max():.4g} (in floating point), "
            "so no norm will do on this box; try a smaller one"
        )

    best: tuple[ClosedLoop, Certification] | None = None
    for _ in range(ROUNDS):
        settings.report("fitting a norm")
        weighting, sampled = _fit(weighting, jacobians, high - low, 1e-5, settings)
        if sampled >= 1:
            break
        # The gain is about cond(W) / (1 - rate), so a slower rate can pay for a rounder ellipsoid.
        rounder, slower = _fit(weighting, jacobians, high - low, (1 - sampled) / 4, settings)
        if slower < (1 + sampled) / 2:
            weighting, sampled = rounder, slower
        rows = tuple(tuple(Fraction(f"{entry:.6g}") for entry in row) for row in weighting)
        tried, now = replace(system, weighting=rows), clock.now()
        gap = settings.gap * Fraction(f"{min(1 / max(sampled, 1e-3) - 1, 1):.3g}")  # it is 1 - rate that matters
        share = replace(settings, gap=gap, deadline=now + (settings.deadline - now) / 2)
        outcome = prove(tried.subject, tried.question, share)
        steeper = outcome.claim.lower > sampled + (1 - sampled) / 20
        if not steeper and outcome.claim.upper > (1 + gap) * outcome.claim.lower:
            outcome = prove(tried.subject, tried.question, replace(settings, gap=gap, resume=outcome.certificate))
        if best is None or outcome.claim.upper < best[1].claim.upper:
            best = tried, outcome
        if not steeper or settings.interrupt.is_set() or clock.now() > settings.deadline:
            break
        x, y = (np.array([*map(Fraction, outcome.certificate["witness"][key])], float) for key in "xy")
        jacobians = np.concatenate([jacobians, dynamics.jacobians(x + np.linspace(0, 1, 9)[:, None] * (y - x))])

    if best is not None and up(best[1].claim.upper) < 1:
        return best
    if best is None or sampled >= 1:
        raise NotFound(f"the best norm leaves a rate of about {sampled:.4g} on sampled points; try a smaller box")
    bounds = f"between {below(best[1].claim.lower, 4)} and {above(best[1].claim.upper, 4)}"
    raise NotFound(f"in the best norm the rate lies {bounds}; try a longer --time-limit or a smaller box")


def _fit(
    weighting: Array, jacobians: Array, widths: Array, roundness: float, settings: Settings
) -> tuple[Array, float]:
    """W and its rate. Few Jacobians decide it, so take in the worst ones until no other is worse."""
    active, stop = np.zeros(0, int), (settings.deadline + 2 * clock.now()) / 3
    for _ in range(20):
        sizes = rates(weighting, jacobians)
        late = clock.now() > stop or settings.interrupt.is_set()
        if len(active) and (late or sizes.max() <= sizes[active].max() * (1 + 1e-5)):
            break
        _, distinct = np.unique(sizes, return_index=True)
        active = np.union1d(active, distinct[-20:])
        weighting = fitted(weighting, jacobians[active], widths, roundness)
    return weighting, float(rates(weighting, jacobians).max())


def _tolerated(system: ClosedLoop, rate: Fraction, wanted: Vector | None) -> Vector:
    """The disturbance that was asked for, or else the largest that is the same for all states."""
    spare = (1 - rate) * system.room - system.drift
    contracts = f"the loop contracts at the rate {above(rate, 4)}, but"
    if spare <= 0:
        raise NotFound(f"{contracts} no invariant set was found; centre the box on the equilibrium")
    if wanted is None:
        ones = (Fraction(1),) * len(system.center)
        return (Fraction(below(spare / system.push(ones) * Fraction(9999, 10000), 3)),) * len(ones)
    if system.push(wanted) > spare:
        share = below(100 * spare / system.push(wanted), 3)
        raise NotFound(f"{contracts} its invariant set is shown to withstand only {share}% of the disturbance")
    return wanted
