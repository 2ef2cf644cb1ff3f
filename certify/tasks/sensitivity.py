"""certify.sensitivity: a table of constants, and the worst change of each output under noise."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

from certify.tasks.derived import Common, Derived, Job
from certify.tasks.slopes import tabulate
from checker.claims.floating_point.execution import output_errors
from checker.claims.sensitivity import Sensitivity, monotone, options
from checker.claims.sensitivity.sensors import Sensors
from checker.errors import InputError


def sensitivity(
    model: Any,
    *,
    inputs: Any = None,
    outputs: Any = None,
    noise: Any = None,
    constants: bool = True,
    norm: Any = None,
    scale: Any = 1,
    output_scale: Any = 1,
    increasing: Any = None,
    decreasing: Any = None,
    **common: Unpack[Common],
) -> Derived[Sensitivity]:
    """The options are those of `lipcert sensitivity`. `inputs`, `outputs` and `noise` also take a dict by name.

    `constants=False` is --no-constants. `increasing` and `decreasing` take "K:I", or a list of those or of
    pairs (K, I); the result's `verdict` says whether they are proved.
    """
    job = Job.read(model, common, metric={"norm": norm, "scale": scale})
    network = job.scope.network
    parts = {"noise": noise, "norm": norm, "scale": scale, "output_scale": output_scale, "clip": common.get("clip")}
    sensors = with_rounding(options.sensors(job.scope, inputs, outputs, bool(constants), **parts))
    by_name = {f.name: f.number for f in sensors.outputs}, {group.name: group.inputs[0] for group in sensors.singles}
    trends = monotone.required({"increasing": increasing, "decreasing": decreasing}, network, job.scope.whole, *by_name)
    if missing := [t for t in trends if t.output not in by_name[0].values() or t.input not in by_name[1].values()]:
        raise InputError(f"the table needs output {missing[0].output}, and input {missing[0].input} by itself")
    claim, certificate = tabulate(sensors, job.settings, trends)
    verdict = monotone.judge(claim, network, job.scope.whole, trends) if trends else None
    return Derived(claim, certificate, job.model, job.model_bytes, network, ("attained",), verdict=verdict)


def with_rounding(sensors: Sensors) -> Sensors:
    """The scope's rounding errors count only if they can be bounded wherever the noise reaches."""
    scope = sensors.scope
    if scope.precision and output_errors(scope.network, sensors.widened.box, scope.accuracy).precision is None:
        return replace(sensors, scope=replace(scope, precision=None))
    return sensors
