"""Requirements on a closed loop. The plant's file chooses between them, as it does for `lipcert loop`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from checker.claims import describe
from checker.claims.describe import Line, Wording, above, exactly
from checker.claims.loop import contraction, wording
from checker.claims.loop.contraction import Loop, Vector
from checker.claims.loop.safety import Safety
from checker.claims.requirements.base import SETTING, Running, Status, ask
from checker.claims.scope import Scope
from checker.errors import InputError
from checker.kernel import Box, FiniteBox, Network, within
from checker.readers import plants
from checker.readers.domains import arrays, numbers


@dataclass(frozen=True, eq=False)
class ClosedLoop(Running):
    """The `rate` is per step or period, in a norm of the certificate's choice. Each state is to end up within `settles`
    of the plant's center, or of 0 if it has none."""

    KEYS = ("plant",)
    TAKES = *(key for key in SETTING if key not in ("ball", "clip")), "start", "safe", "real"
    TAKES += "rate_at_most", "settles_within"

    rate: Fraction | None
    settles: Vector | None
    center: Vector | None

    @staticmethod
    def read(network: Network, options: Mapping[str, Any]) -> ClosedLoop:
        given, real = plants.with_boxes(options["plant"], options.get("start"), options.get("safe")), "real" in options
        if plants.is_one_step(given):
            question = ask(network, {**options, "box": plants.box_for(given, options)})
            if question.domain.union:
                raise InputError("a loop's invariant set is required to lie in one box, and this domain is a union")
            contraction.box_of(Scope.asked(network, question, real=True))
            plant = plants.read_linear(given, network)
            return Contracting(network, question, real, *_limits(options, network.inputs), plant.center, plant)
        plants.require_no_domain(options)
        description, start, safe, center = plants.read_plant(given, network)
        if start is None:
            raise InputError("a loop that is required to be safe needs a start box, in the plant or as --start")
        limits = _limits(options, len(description.states))
        return Safe(network, ask(network, options), real, *limits, center, description, start, safe)

    def _further(self, start: str, rate: str = "the rate") -> str:
        """The limits, as further parts of a clause."""
        text = "" if self.rate is None else f", {rate} is at most {exactly(self.rate)} in real arithmetic"
        if self.settles is not None:
            place = "0" if self.center is None else _row(self.center)
            text += f", and from {start} the state ends up within {_row(self.settles)} of {place}"
        return text

    def _limited(self, reason: str, rate: Fraction | None, center: Vector, ultimate: Vector) -> tuple[Status, str]:
        """For a claim with this rate, whose states end up within `ultimate` of its own `center`."""
        if self.rate is not None and (rate is None or rate > self.rate):
            return "undecided", "no rate is proved" if rate is None else f"the rate that is proved is {above(rate, 4)}"
        if self.settles is not None:
            wanted = self.center or (Fraction(0),) * len(center)
            sizes = [abs(c - x) + size for c, x, size in zip(center, wanted, ultimate, strict=True)]
            if any(map(Fraction.__gt__, sizes, self.settles)):
                shown = Wording().listed(above(size, 4) for size in sizes)
                return "undecided", f"the states are only known to end up within [{shown}]"
        return "proved", reason


@dataclass(frozen=True, eq=False)
class Safe(ClosedLoop):
    CLAIM = Safety
    SERVES = "this plant needs a certificate of a loop's safety"

    description: plants.Description
    start: FiniteBox
    safe: Box

    def __str__(self) -> str:
        further = self._further("that box", "the rate per period near the center, on average,")
        return f"every trajectory from the start box stays in the safe box for all time{further}"

    def lines(self) -> list[Line]:
        states = self.description.states
        return [
            *(line for line in describe.setting(self.question, self.network, None) if line[0] != "Domain"),
            *wording.plant(self.description, None),
            ("Start", wording.box(states, self.start, None)),
            ("Safe", wording.box(states, self.safe, None)),
            self._arithmetic(),
        ]

    def differences(self, claim: Safety) -> list[str]:
        """The kernel's plants are compared, so names do not count. Formulas that are equal but written otherwise do."""
        ours, theorem = self.description.plant, claim.theorem
        theirs = theorem.plant
        alike = len(ours.parameters) == len(theirs.parameters) and (ours.law, ours.observations) == (
            theirs.law,
            theirs.observations,
        )
        sized = ours.states == theirs.states
        agreed = {
            "plant": alike,
            "period": ours.period == theirs.period,
            "parameters, disturbance or noise": not alike or within(ours.parameters, theirs.parameters),
            "start": not sized or any(within(self.start, box) for box in theorem.start),
            "safe box": not sized or within(theorem.safe, self.safe),
        }
        return self._setting(claim.scope, claim.scope.precision) + [part for part, same in agreed.items() if not same]

    def _decided(self, claim: Safety) -> tuple[Status, str]:
        reason = "the certificate covers that plant and those boxes"
        return self._limited(reason, claim.rate, claim.theorem.centre, claim.ultimate)


@dataclass(frozen=True, eq=False)
class Contracting(ClosedLoop):
    CLAIM = Loop
    SERVES = "a linear plant on a box needs a certificate of contraction; give it start and safe for one of safety"

    plant: plants.Linear

    def __str__(self) -> str:
        return f"the loop contracts on the box and has an invariant set in it{self._further('that set')}"

    @property
    def disturbance(self) -> Vector:
        return self.plant.disturbance or (Fraction(0),) * self.network.inputs

    def lines(self) -> list[Line]:
        a, b = (f"[{', '.join(map(_row, matrix))}]" for matrix in (self.plant.a, self.plant.b))
        return [
            *describe.setting(self.question, self.network, None),
            ("Plant", f"x+ = A x + B f(x) + w, with A = {a} and B = {b}"),
            ("Disturbance", f"|w| <= {_row(self.disturbance)} in every step"),
            *([("Centre", _row(self.center))] if self.center else []),
            self._arithmetic(),
        ]

    def differences(self, claim: Loop) -> list[str]:
        system = claim.system
        if "model" in (parts := self._setting(system.scope, system.scope.precision)):
            return parts
        room = replace(system, scope=replace(system.scope, box=self.question.domain.box)).room
        agreed = {
            "plant": (system.a, system.b) == (self.plant.a, self.plant.b),
            "disturbance": self._ultimate(claim) is not None,
            "center": self.center in (None, system.center),
            "invariant set: it leaves the box": claim.radius <= room,
        }
        return parts + [part for part, same in agreed.items() if not same]

    def _ultimate(self, claim: Loop) -> Vector | None:
        """The bounds in the limit under the stated disturbance, or None if the claim does not cover that."""
        if all(map(Fraction.__le__, self.disturbance, claim.disturbance)):
            return claim.ultimate
        if claim.tolerated is None or (largest := max(self.disturbance)) > claim.tolerated:
            return None
        return (claim.gain * largest + claim.offset,) * len(claim.ultimate)

    def _decided(self, claim: Loop) -> tuple[Status, str]:
        reason = f"the rate is {above(claim.rate, 4)} in real arithmetic, and the set withstands the disturbance"
        return self._limited(reason, claim.rate, claim.system.center, self._ultimate(claim) or ())


def _limits(options: Mapping[str, Any], states: int) -> tuple[Fraction | None, Vector | None]:
    rate, settles = options.get("rate_at_most"), options.get("settles_within")
    if rate is not None and (rate := numbers.non_negative(rate, "--rate-at-most")) > 1:
        raise InputError("--rate-at-most is the factor by which a step shrinks distances, from 0 to 1")
    if settles is not None and min(settles := tuple(arrays.vector(settles, "--settles-within", states))) < 0:
        raise InputError("--settles-within must not be negative")
    return rate, settles


def _row(entries: Vector) -> str:
    return f"[{', '.join(map(exactly, entries))}]"
