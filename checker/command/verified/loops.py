"""A closed loop as the program reads it: safety with the plant as formulas, or a linear plant's contraction."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

from checker.claims.loop.contraction import Loop, with_state
from checker.claims.loop.safety import Safety
from checker.claims.scope import Scope, strings
from checker.command.verified import extracted, lipschitz
from checker.errors import Unproved
from checker.kernel import Formulas, LoopClaim, Network, Operation, verify, verify_loop
from checker.kernel.model import curves
from checker.kernel.model.activations import Activation
from checker.readers.released.formats import migrated, renamed


def check_safety(safety: Safety) -> None:
    _require_real(safety.scope)
    if safety.theorem.plant.period is not None:
        raise Unproved("the Coq theorem covers plants in discrete time, and this one is a differential equation")
    run_safety(safety.scope.network, LoopClaim(**vars(safety.theorem)), safety.proof)


def run_safety(network: Network, claim: LoopClaim, proof: Any) -> None:
    """Raises Rejected unless the program proves the claim, of a plant in discrete time."""
    from checker.elaborate.enclosures import Recorder

    def recorded(formulas: Formulas) -> Formulas:
        operations = (
            each._replace(kind=recorder.activation(each.kind)) if isinstance(each.kind, Activation) else each
            for each in formulas.operations
        )
        return formulas._replace(operations=tuple(operations))

    recorder, plant = Recorder(), claim.plant
    replayed = replace(claim, plant=plant._replace(observations=recorded(plant.observations), law=recorded(plant.law)))
    stated = {
        "digest": claim.digest,
        "parameters": strings(plant.parameters),
        "observations": _written(plant.observations),
        "law": _written(plant.law),
        "rounding": [{"box": strings(box), "errors": strings(errors)} for box, errors in claim.rounding],
        "center": strings(claim.centre),
        "weighting": [{str(j): str(value) for j, value in enumerate(row) if value} for row in claim.weighting],
        **{key: strings(getattr(claim, key)) for key in ("start", "safe", "rate", "ultimate")},
        **{key: getattr(claim, key) for key in ("steps", "stride", "settling")},
    }
    asked = {"format": "safety", "claim": stated, "proof": proof}
    expected = stated | {"states": plant.states, "controls": network.outputs}
    extracted.require_printed(asked, network, expected, lambda same: verify_loop(same, replayed, proof), recorder)


def check_contraction(certificate: dict[str, Any], loop: Loop) -> None:
    system, written = loop.system, loop.to_json()
    _require_real(system.scope)
    keys = "digest", "A", "B", "weighting", "box", "center", "radius", "rate", "disturbance", "tolerated", "ultimate"
    stated = {key: written.get(key) for key in (*keys, "gain", "offset")}
    proof = lipschitz.prepared(migrated(renamed(certificate["proofs"][0], system.question.digest)), system.subject)
    asked = {"format": "contraction", "claim": stated, "proof": proof}
    extracted.require_printed(asked, system.scope.network, stated, lambda same: verify(with_state(same), proof))


def _require_real(scope: Scope) -> None:
    if scope.precision is not None:
        raise Unproved("the Coq theorem does not cover floating-point errors; certify the loop with --real")


def _written(formulas: Formulas) -> dict[str, Any]:
    return {"operations": [*map(_spelled_out, formulas.operations)], "results": [*formulas.results]}


def _spelled_out(operation: Operation) -> list[Any]:
    kind, operands = operation
    if isinstance(kind, Fraction):
        return ["number", str(kind)]
    if not isinstance(kind, Activation):
        return [kind, *operands]
    if kind.name in curves.POWERS and kind.name != "square":
        return ["power", *operands, str(curves.POWERS[kind.name])]
    return [kind.name, *operands, *map(str, kind.parameters)]
