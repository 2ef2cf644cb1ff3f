"""A closed loop is safe for all time, and settles. The certificate states the plant in its author's words.

The checker parses those itself, and the kernel proves the claim for every rounding error e that obeys the stated
assumptions. What is added here is that the model, as it runs, obeys them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from flint import ctx

from checker.claims.describe import SHOWN, Checked, above, exactly
from checker.claims.floating_point.execution import Execution, obstacle
from checker.claims.loop import wording
from checker.claims.numbers import up
from checker.claims.scope import Scope, Statement, box_from, opened, strings, table
from checker.errors import rejecting
from checker.kernel import Box, LoopClaim, LoopTheorem, Rounding, fields, verify_loop
from checker.kernel.model import curves
from checker.readers.plants import Description
from checker.system import parallel

FORMAT = "safety-1"
COUNTS = "steps", "stride", "settling"
KEYS = "plant", "rounding", "start", "safe", "center", "weighting", *COUNTS, "rate", "ultimate"


@dataclass(frozen=True)
class Safety:
    """`theorem` holds the boxes and the bounds, and the kernel has accepted its `proof`. The scope has no box."""

    scope: Scope
    description: Description
    theorem: LoopTheorem
    proof: Any

    def __post_init__(self) -> None:
        theorem = LoopTheorem.required(self.theorem)
        same = theorem.digest == self.scope.network.digest and theorem.plant == self.description.plant
        fields.require(same, "the proof is about another loop than the claim")
        for box, errors in theorem.rounding:
            proved = replace(self.scope, box=box).errors()
            fields.require(all(map(Fraction.__le__, proved, errors)), "a bound on rounding errors is not proved")

    @property
    def ultimate(self) -> tuple[Fraction, ...]:
        return self.theorem.ultimate

    @property
    def rate(self) -> Fraction | None:
        """At least the rate per period, on the average of a stride."""
        if not (rate := self.theorem.rate) or self.theorem.stride == 1:
            return rate
        with ctx.workprec(curves.PRECISION):
            return up(curves.ends(curves.ball(rate).root(self.theorem.stride))[1])

    def certificate(self) -> dict[str, Any]:
        return {"format": FORMAT, "claim": self.to_json(), "proof": self.proof}

    def to_json(self) -> dict[str, Any]:
        theorem = self.theorem
        numbers = {"start": theorem.start, "safe": theorem.safe, "center": theorem.centre}
        numbers |= {key: getattr(theorem, key) for key in ("weighting", "rate", "ultimate")}
        return {
            **{key: value for key, value in self.scope.to_json().items() if key != "box"},
            "plant": self.description.to_json(),
            "rounding": [{"box": strings(box), "errors": strings(errors)} for box, errors in theorem.rounding],
            **{key: strings(value) for key, value in numbers.items()},
            **{key: getattr(theorem, key) for key in COUNTS},
        }

    def checked(self, model: Any) -> Checked:
        theorem, rates = self.theorem, {"rate": self.rate, "stride_rate": self.theorem.rate}
        summary = {
            "states": [*self.description.states],
            **{key: getattr(theorem, key) for key in COUNTS},
            **{key: None if rate is None else above(rate) for key, rate in rates.items()},
            "center": [*map(exactly, theorem.centre)],
            "ultimate": [*map(above, theorem.ultimate)],
        }
        return self.statement().checked(self, model, summary | {"claim": self.to_json()})

    def statement(self, limit: int | None = SHOWN) -> Statement:
        scope = self.scope
        lines = [
            *(line for line in scope.setting(limit) if line[0] != "Domain"),
            *wording.plant(self.description, limit),
            *wording.conclusions(self.description, self.theorem, self.rate, limit),
        ]
        if scope.precision is None:
            execution = Execution(None, None, obstacle(scope.network, scope.accuracy) or "it was left out")
        else:
            execution = scope.execution([max(errors) for _, errors in self.theorem.rounding])
        return Statement(
            scope, lines, execution, "each real control on these trajectories; all but the rate allows for that"
        )


def derive(scope: Scope, description: Description, claim: LoopClaim, proof: Any) -> Safety:
    return Safety(scope, description, verify_loop(scope.network, claim, proof, parallel.run), proof)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    fields.record(certificate, "the certificate", ("format", "claim", "proof"))
    stated = fields.mapping(certificate["claim"], "the claim")
    fields.require(not stated.keys() & {"box", "names"}, "this kind of claim has no box, and its plant has the names")
    scope, claim = opened({"format": FORMAT, "claim": stated | {"box": None}, "proofs": []}, model, KEYS)
    description = Description.from_json(claim["plant"], scope.network.inputs, scope.network.outputs)
    with rejecting():
        plant, n = description.plant, len(description.states)
    start: Any = tuple(table(box, "a start box", n, 2) for box in fields.sequence(claim["start"], "the start"))
    loop = LoopClaim(
        digest=scope.network.digest,
        plant=plant,
        rounding=tuple(map(_rounding, fields.sequence(claim["rounding"], "the rounding"))),
        start=start,
        safe=_box(claim["safe"]),
        centre=fields.numbers(claim["center"], "the center", n),
        weighting=table(claim["weighting"], "the weighting", n, n),
        rate=None if claim["rate"] is None else fields.number(claim["rate"], "the rate"),
        ultimate=fields.numbers(claim["ultimate"], "the ultimate bound", n),
        **{key: claim[key] for key in COUNTS},
    )
    return derive(scope, description, loop, certificate["proof"]).checked(model)


def _rounding(value: Any) -> Rounding:
    fields.record(value, "an assumption on rounding", ("box", "errors"))
    return Rounding(_box(value["box"]), fields.numbers(value["errors"], "the rounding errors"))


def _box(value: Any) -> Box:
    box = box_from(fields.sequence(value, "a box")) or ()
    fields.require(all(low is None or high is None or low <= high for low, high in box), "a box is empty")
    return box
