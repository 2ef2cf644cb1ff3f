"""What is claimed of a closed loop. With the states x and the network f, a period starts with

    u = f(observations(x, p)) + e

and then x⁺ = law(x, p, u), or x' = law(x, p, u) while u is held. The parameters p may take any values in their
intervals, and change at any time. Disturbances and sensor noise are such parameters. e is the rounding error.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from checker.kernel import fields
from checker.kernel.model.activations import Activation
from checker.kernel.model.domains import Box, Domain
from checker.kernel.model.network import Network

Vector: TypeAlias = tuple[Fraction, ...]
FiniteBox: TypeAlias = tuple[tuple[Fraction, Fraction], ...]

MAX_STATES, MAX_OPERATIONS, MAX_UNITS, MAX_STEPS = 100, 2000, 4096, 100_000


class Operation(NamedTuple):
    """A number, π, the sum or the product of two earlier values, or a function of one."""

    kind: Fraction | Literal["pi", "+", "*"] | Activation
    operands: tuple[int, ...] = ()


class Formulas(NamedTuple):
    """A straight-line program. Its values are numbered: first the variables, and then one for each operation."""

    operations: tuple[Operation, ...]
    results: tuple[int, ...]

    def validate(self, variables: int, results: int, what: str) -> None:
        fields.require(len(self.operations) <= MAX_OPERATIONS, f"{what} may have {MAX_OPERATIONS} operations")
        for k, (kind, operands) in enumerate(self.operations, variables):
            count = 1 if isinstance(kind, Activation) else 2 if kind in ("+", "*") else 0
            known = count or kind == "pi" or isinstance(kind, Fraction)
            fitting = known and len(operands) == count and all(0 <= j < k for j in operands)
            fields.require(fitting, f"an operation of {what} is malformed")
        known = all(0 <= j < variables + len(self.operations) for j in self.results)
        fields.require(known and len(self.results) == results, f"{what} must have {results} results")


class Plant(NamedTuple):
    """The variables are the states, the parameters, and in the law also the controls. Without a `period`, time is
    discrete."""

    observations: Formulas
    law: Formulas
    parameters: FiniteBox = ()
    period: Fraction | None = None

    @property
    def states(self) -> int:
        return len(self.law.results)

    def validate(self, network: Network) -> None:
        fields.require(network.has_biases, "the model's file stores no biases, so the closed loop is unknown")
        units = sum(layer.width for layer in network.layers) + network.inputs
        fields.require(units <= MAX_UNITS, f"a controller in a loop may have {MAX_UNITS} inputs and units")
        fields.require(0 < self.states <= MAX_STATES, f"a plant has from 1 to {MAX_STATES} states")
        fields.require(len(self.parameters) <= 3 * MAX_STATES, f"a plant may have {3 * MAX_STATES} parameters")
        fields.require(all(lower <= upper for lower, upper in self.parameters), "a parameter's interval is empty")
        fields.require(self.period is None or self.period > 0, "the period must be positive")
        variables = self.states + len(self.parameters)
        self.observations.validate(variables, network.inputs, "the observations")
        self.law.validate(variables + network.outputs, self.states, "the plant's law")


class Rounding(NamedTuple):
    """An assumption: whenever the observations lie in the box, abs(e) <= errors."""

    box: Box
    errors: Vector

    @staticmethod
    def none(network: Network) -> Rounding:
        return Rounding(Domain().hull(network.inputs), (Fraction(0),) * network.outputs)


@dataclass(frozen=True)
class LoopClaim:
    """Let S be the ellipsoid ||weighting (x - centre)||₂ <= 1. If e obeys all of `rounding`, then a trajectory that
    starts in S or in a box of `start`

    - lies in `safe` at all times,
    - is in S after at most `steps` periods, and again after every `stride` more,
    - has abs(x - centre) <= ultimate at all times from `steps + settling` periods on.

    With a `rate`, take two trajectories from S with the same parameters and e = 0. Each stride multiplies their
    distance in the norm of S by at most the rate, which is below 1.
    """

    digest: str
    plant: Plant
    rounding: tuple[Rounding, ...]
    start: tuple[FiniteBox, ...]
    safe: Box
    centre: Vector
    weighting: tuple[Vector, ...]
    steps: int
    stride: int
    rate: Fraction | None
    settling: int
    ultimate: Vector

    def validate(self, network: Network) -> None:
        fields.require(self.digest == network.digest, "the claim is about another model")
        self.plant.validate(network)
        per_state = (*self.start, self.safe, self.centre, self.weighting, *self.weighting, self.ultimate)
        fields.require({*map(len, per_state)} == {self.plant.states}, "a box, vector or row needs an entry per state")
        fields.require(all(lower <= upper for box in self.start for lower, upper in box), "a start box is empty")
        shapes = {(len(box), len(errors)) for box, errors in self.rounding}
        fitting = shapes == {(network.inputs, network.outputs)} and len(self.rounding) <= 64
        fields.require(fitting, "a loop needs from 1 to 64 assumptions on rounding, each for all inputs and outputs")
        fields.require(all(min(errors) >= 0 for _, errors in self.rounding), "a bound on rounding is negative")
        for count, what, least in (self.steps, "steps", 0), (self.stride, "stride", 1), (self.settling, "settling", 0):
            fields.integer(count, f"the {what}", least, MAX_STEPS)
        fields.require(self.rate is None or 0 <= self.rate < 1, "the rate must be below 1")
