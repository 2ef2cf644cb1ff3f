"""A plant in names and expressions: search for a proof of safety, and have the checker accept what was found."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from certify.model.plants import FloatLoop
from certify.search.loops import search
from certify.tasks.derived import Common, Derived, Job
from certify.tasks.loop.failure import NotFound
from certify.tasks.portrait import Scene, plane
from checker.claims.describe import above
from checker.claims.floating_point.execution import obstacle, output_errors
from checker.claims.loop.safety import Safety, derive
from checker.claims.scope import Scope
from checker.kernel import Box
from checker.readers.plants import Asked, read_plant, require_no_domain


def certified(model: Any, given: dict[str, Any], axes: Any, common: Common) -> Derived[Safety]:
    """`given` has the plant's keys."""
    require_no_domain(common)
    job = Job.read(model, common)
    return searched(job, read_plant(given, job.scope.network), bool(common.get("real")), axes, "A" in given)


def searched(job: Job, asked: Asked, real: bool, axes: Any = None, matrices: bool = False) -> Derived[Safety]:
    """`matrices` says that the plant was given by A and B."""
    scope, network, (description, start, safe, centre) = job.scope, job.scope.network, asked
    plane(axes, description.states)
    real = real or bool(obstacle(network, scope.accuracy))
    errors = None if real else partial(_errors, scope)
    with np.errstate(all="ignore"):  # simulations may diverge
        outcome = search(network, description.plant, safe, start, errors, centre, job.settings, description.states)

    result = None
    if outcome.claim is not None:
        job.settings.report("checking the proof")
        precision = None if real else output_errors(network, outcome.claim.rounding[0].box, scope.accuracy).precision
        claim = derive(replace(scope, precision=precision), description, outcome.claim, outcome.proof)
        chosen = ("start",) * (start is None) + ("center",) * (centre is None)
        result = Derived(claim, claim.certificate(), job.model, job.model_bytes, network, chosen, axes=axes)
        if claim.theorem.safe == safe and (start is None or claim.theorem.start == (start,)):
            return replace(result, share=outcome.attracted if start is None else None)
    path = outcome.escape and (outcome.escape.times, outcome.escape.states)
    scene = Scene(network, description, safe, result.claim if result else None, outcome.open, path)
    continuous = matrices and result is None and _looks_continuous(FloatLoop(network, description.plant))
    cause = outcome.cause + "; if A and B mean x' = A x + B u, give a period" * continuous
    raise NotFound(cause, scene, outcome.escape, result, outcome.share, axes)


def _looks_continuous(loop: FloatLoop) -> bool:
    """Whether a discrete-time law is unstable at 0, but would be stable as a derivative."""
    if loop.plant.period is not None:
        return False
    with np.errstate(all="ignore"):
        jacobian = loop.jacobian(np.zeros(loop.plant.states), np.full(loop.plant.states, 1e-6))
    spectrum = np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0))
    return bool(spectrum.real.max() < 0 and abs(spectrum).max() >= 1)


def _errors(scope: Scope, box: Box) -> tuple[Fraction, ...] | None:
    found = output_errors(scope.network, box, scope.accuracy)
    return None if found.precision is None else tuple(Fraction(above(error, 3)) for error in found.outputs)
