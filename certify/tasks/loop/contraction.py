"""A linear plant on a box: fit a norm to sampled Jacobians, prove the rate in it, and learn from a witness."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from certify.model.dynamics import Dynamics, fitted, rates
from certify.runtime import clock
from certify.search.prove import Certification, Settings, prove
from certify.tasks.derived import Common, Derived, Job
from certify.tasks.loop.failure import NotFound
from certify.tasks.portrait import plane, state_names
from checker.claims.describe import above, below
from checker.claims.loop.contraction import FORMAT, ClosedLoop, Loop, Vector, box_of, derive
from checker.claims.numbers import up
from checker.kernel import Array
from checker.readers.plants import Linear, box_for, read_linear

SAMPLES = 20_000
ROUNDS = 6


def certified(model: Any, given: dict[str, Any], axes: Any, common: Common) -> Derived[Loop]:
    """`given` has the plant's keys."""
    common["box"] = box_for(given, common)
    job = Job.read(model, common)
    box_of(job.scope)
    return searched(job, read_linear(given, job.scope.network), axes)


def searched(job: Job, plant: Linear, axes: Any = None) -> Derived[Loop]:
    scope, n, (a, b, disturbance, center) = job.scope, job.scope.network.inputs, plant
    low, high = (np.array(ends, float) for ends in box_of(scope))
    plane(axes, state_names(scope))
    dynamics = Dynamics(scope.network, a, b)
    try:
        with np.errstate(over="raise", invalid="raise"):
            center = center or _short(dynamics.rest(low, high), high - low)
            system, outcome = _contracting(ClosedLoop(scope, a, b, (), center), dynamics, low, high, job.settings)
    except (FloatingPointError, np.linalg.LinAlgError):
        raise NotFound("the loop's numbers exceed the range of float64") from None
    tolerated = _tolerated(system, up(outcome.claim.upper), disturbance, plant.center is not None)
    claim = derive(system, outcome.claim, system.room, disturbance or (Fraction(0),) * n, tolerated)
    return replace(job.result(FORMAT, claim, [outcome.certificate], ("center",) * (plant.center is None)), axes=axes)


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
        raise NotFound(_expanding(dynamics, np.array(system.center, float), states[growth.argmax()], (low + high) / 2))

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


def _expanding(dynamics: Dynamics, centre: Array, worst: Array, middle: Array) -> str:
    """Why no norm will do, where the Jacobian at `worst` does not contract."""
    resting, spectrum = np.linalg.eigvals(dynamics.jacobians(np.array([centre, worst])))
    if abs(resting).max() < 1:
        place, size, cause = (
            worst,
            abs(spectrum).max(),
            "no norm will do on this box; try a smaller one, or give start and safe",
        )
    else:
        place, size, cause = centre, abs(resting).max(), "no box around that point will do"
        if np.linalg.eigvals(dynamics.jacobians(middle[None])).real.max() < 0:
            cause += "; if A and B mean x' = A x + B u, give a period, and safe in place of box"
    shown = ", ".join(f"{x:.4g}" for x in place)
    return (
        f"near x = ({shown}) the loop's Jacobian has an eigenvalue of size {size:.4g} (in floating point), so {cause}"
    )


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


def _tolerated(system: ClosedLoop, rate: Fraction, wanted: Vector | None, centred: bool) -> Fraction | None:
    """Nearly the largest disturbance that is the same for all states; or None, if the one that is `wanted` fits."""
    spare = (1 - rate) * system.room - system.drift
    contracts = f"the loop contracts at the rate {above(rate, 4)}, but"
    if spare <= 0:
        raise NotFound(f"{contracts} no invariant set was found: {_cramped(system, rate, centred)}")
    if wanted is None:
        return Fraction(below(spare / system.push([Fraction(1)] * len(system.center)) * Fraction(9999, 10000), 3))
    if system.push(wanted) > spare:
        share = below(100 * spare / system.push(wanted), 3)
        raise NotFound(f"{contracts} its invariant set is shown to withstand only {share}% of the disturbance")
    return None


def _cramped(system: ClosedLoop, rate: Fraction, centred: bool) -> str:
    """Why the box has no room for an invariant set. `centred` says that the user chose the centre."""
    real = replace(system, scope=replace(system.scope, precision=None))
    middle = replace(system, center=tuple((low + high) / 2 for low, high in zip(*box_of(system.scope), strict=True)))
    if real.drift >= (1 - rate) * system.room:
        if centred:
            return "the plant's center is too far from an equilibrium, or too near the box's edge; leave it out"
        return "no equilibrium lies well inside the box; centre the box on one"
    if system.drift < (1 - rate) * middle.room:
        return "the equilibrium is too near the box's edge; centre the box on it"
    factor, error = above(system.drift / (1 - rate) / middle.room, 2), above(max(system.scope.errors()), 2)
    return (
        f"the controller's rounding errors, of up to {error}, need a box {factor} times as wide; "
        "try that, a model in float64, or --real to leave them out"
    )
