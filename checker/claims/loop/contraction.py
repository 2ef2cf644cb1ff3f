"""The closed loop x+ = A x + B f(x) + w: contraction in the norm ||W x||_2, an invariant ellipsoid, and the gain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from checker.claims.describe import SHOWN, Checked, Wording, above, exactly
from checker.claims.numbers import down, up
from checker.claims.scope import Scope, Statement, opened, proved, require_answers, strings, table
from checker.errors import InputError, rejecting
from checker.kernel import (
    IDENTITY,
    Array,
    Domain,
    Integers,
    Layer,
    Network,
    Norm,
    Operator,
    Palette,
    Question,
    Reading,
    Theorem,
    fields,
    root_above,
)
from checker.kernel.model.patterns import Diagonal
from checker.readers.released.formats import renamed

FORMAT = "loop-2"
MAX_STATES = 100

Vector = tuple[Fraction, ...]
Matrix = tuple[Vector, ...]


def with_state(network: Network) -> Network:
    """The network of x -> (x, f(x)): each layer carries the state in its first units."""
    n, layers = network.inputs, list[Layer]()
    carried = Operator.whole(Diagonal(n), Integers.of(np.ones(n, int)), np.zeros(n, int)).blocks
    for layer in network.layers:
        (height, width), skip = layer.weight.shape, n if layers else 0
        blocks = (block._replace(rows=block.rows + n, columns=block.columns + skip) for block in layer.weight.blocks)
        bias = Palette.join([Palette.constant(Fraction(0), n), layer.bias])
        activations = Palette.join([Palette.constant(IDENTITY, n), layer.activations])
        layers.append(Layer(Operator((n + height, skip + width), (*carried, *blocks)), bias, activations))
    return Network(tuple(layers))


def box_of(scope: Scope) -> tuple[Vector, Vector]:
    """(low, high), if a loop can be closed in this scope."""
    if not scope.network.has_biases:
        raise InputError("the model's file stores no biases, so the closed loop is unknown")
    if scope.network.inputs > MAX_STATES:
        raise InputError(f"the model has more inputs than the limit of {MAX_STATES} states")
    ends = [(low, high) for low, high in scope.box or () if low is not None and high is not None and low < high]
    if len(ends) != scope.network.inputs:
        raise InputError("a closed loop needs a box in which each state has a finite interval of positive width")
    return tuple(low for low, _ in ends), tuple(high for _, high in ends)


@dataclass(frozen=True)
class ClosedLoop:
    """The loop, seen in the norm ||W (x - center)||, with W the `weighting`."""

    scope: Scope
    a: Matrix
    b: Matrix
    weighting: Matrix
    center: Vector

    @cached_property
    def subject(self) -> Network:
        return with_state(self.scope.network)

    @cached_property
    def question(self) -> Question:
        """Its upper bound is the rate."""
        box_of(self.scope)
        rows = _sparse(_array(self.weighting) @ np.hstack([_array(self.a), _array(self.b)]))
        weighting, reading = _sparse(_array(self.weighting)), Reading(lowering=self.scope.reading.lowering)
        domain = Domain(self.scope.box)
        question = Question(self.subject.digest, domain, Norm.TWO, Norm.TWO, rows, weighting, reading=reading)
        question.validate(self.subject)
        return question

    @cached_property
    def reach(self) -> Vector:
        """Per state, at least its largest size on the unit ball of the norm."""
        n = len(self.center)
        inverse = self.question.direction_matrix(n)
        rows = [inverse.apply_transposed([Fraction(i == j) for j in range(n)]) for i in range(n)]
        return tuple(root_above(sum((entry**2 for entry in row), Fraction(0))) for row in rows)

    @cached_property
    def room(self) -> Fraction:
        """An ellipsoid up to this radius lies in the box."""
        sides = zip(self.center, *box_of(self.scope), self.reach, strict=True)
        return down(min(min(x - low, high - x) / reach for x, low, high, reach in sides))

    @cached_property
    def drift(self) -> Fraction:
        """At least the norm of one undisturbed step from the centre, plus that of the controller's rounding."""
        values, doubts = self.scope.network.at(self.center)
        weighting, b, center = _array(self.weighting), _array(self.b), _array(self.center)
        step = weighting @ (_array(self.a) @ center + b @ _array(values) - center)
        return root_above(step @ step) + _largest(weighting @ b, _array(doubts) + _array(self.scope.errors()))

    def push(self, sizes: Sequence[Fraction]) -> Fraction:
        """At least the norm of any w with abs(w) <= sizes."""
        return _largest(_array(self.weighting), _array(sizes))


def _array(numbers: Any) -> Array:
    return np.array(numbers, object)


def _sparse(matrix: Array) -> tuple[dict[int, Fraction], ...]:
    return tuple({j: value for j, value in enumerate(row) if value} for row in matrix)


def _largest(matrix: Array, sizes: Array) -> Fraction:
    return root_above(sizes @ abs(matrix.T @ matrix) @ sizes)


@dataclass(frozen=True)
class Loop:
    """If abs(w) <= disturbance in every step, the ellipsoid of this `radius` is invariant. From a start in it,
    limsup abs(x - center) <= ultimate, and limsup max abs(x - center) <= gain * sup max abs(w) + offset.

    With `tolerated`, the ellipsoid and the gain also hold if max abs(w) <= tolerated in every step.
    """

    system: ClosedLoop
    radius: Fraction
    disturbance: Vector
    rate: Fraction
    gain: Fraction
    offset: Fraction
    ultimate: Vector
    tolerated: Fraction | None = None

    @property
    def subject(self) -> Network:
        """What the embedded proof is about."""
        return self.system.subject

    def to_json(self) -> dict[str, Any]:
        system = self.system
        given = {"A": system.a, "B": system.b, "weighting": system.weighting, "center": system.center}
        numbers = given | {key: value for key, value in vars(self).items() if key != "system" and value is not None}
        return system.scope.to_json() | {key: strings(value) for key, value in numbers.items()}

    def checked(self, model: Any) -> Checked:
        summary: dict[str, Any] = {key: above(getattr(self, key)) for key in ("rate", "gain", "offset")}
        summary |= {"radius": exactly(self.radius), "disturbance": [*map(exactly, self.disturbance)]}
        summary["tolerated"] = None if self.tolerated is None else exactly(self.tolerated)
        summary |= {"ultimate": [*map(above, self.ultimate)], "claim": self.to_json()}
        return self.statement().checked(self, model, summary)

    def statement(self, limit: int | None = SHOWN) -> Statement:
        system, scope = self.system, self.system.scope
        wording = Wording(scope.names, limit)

        def shown(numbers: Any) -> str:
            return exactly(numbers) if isinstance(numbers, Fraction) else f"[{wording.listed(map(shown, numbers))}]"

        ellipsoid = f"||W (x - c)|| <= {exactly(self.radius)}, with c = {shown(system.center)}"
        sizes = wording.listed(f"|w{i}| <= {exactly(size)}" for i, size in enumerate(self.disturbance))
        ultimate = (f"|{wording.input(i)} - c{i}| <= {above(size, 4)}" for i, size in enumerate(self.ultimate))
        gain = f"max |x - c| <= {above(self.gain, 4)} sup max |w| + {above(self.offset, 2)}"
        shrinks = "with the same w, a step multiplies distances in the domain by at most this, in real arithmetic"
        within = "while w stays within the stated disturbance"
        wider = within if self.tolerated is None else f"{within}, or while max |w| <= {exactly(self.tolerated)}"
        lines = [
            *scope.setting(limit),
            ("Plant", f"exactly x+ = A x + B f(x) + w, with A = {shown(system.a)} and B = {shown(system.b)}"),
            ("Norm", f"the Euclidean norm of W x, with W = {shown(system.weighting)}"),
            ("Rate", f"{above(self.rate)}  ({shrinks})"),
            ("Disturbance", f"{sizes} in every step"),
            ("Invariant set", f"{ellipsoid}  (it lies in the domain, and no trajectory leaves it {wider})"),
            ("In the limit", f"{wording.listed(ultimate)}  (from a start in that set, {within})"),
            ("Gain", f"in the limit, {gain}  (from a start in that set, {wider})"),
        ]
        allowance = "each real output on the domain; the invariant set, the limits and the gain's offset allow for that"
        return Statement(scope, lines, scope.execution(), allowance)


def derive(
    system: ClosedLoop, step: Theorem, radius: Fraction, disturbance: Vector, tolerated: Fraction | None = None
) -> Loop:
    """From the answer to system.question."""
    require_answers([step], [system.question])
    rate = up(step.upper)
    fields.require(rate < 1, "the loop is not proved to contract")
    fields.require(0 < radius <= system.room, "the ellipsoid is empty or is not proved to lie in the box")
    fields.require(min(disturbance) >= 0, "a disturbance's bound is negative")
    settled = (system.drift + system.push(disturbance)) / (1 - rate)
    fields.require(settled <= radius, "the ellipsoid is not proved to be invariant")
    factor = max(system.reach) / (1 - rate)
    push = system.push([Fraction(size > 0 or tolerated is not None) for size in disturbance])
    withstood = tolerated is None or 0 <= tolerated * push <= (1 - rate) * radius - system.drift
    fields.require(withstood, "the ellipsoid is not proved to tolerate that much")
    ultimate = tuple(up(reach * settled) for reach in system.reach)
    return Loop(system, radius, disturbance, rate, up(factor * push), up(factor * system.drift), ultimate, tolerated)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    scalars, vectors = ("radius", "rate", "gain", "offset"), ("center", "disturbance", "ultimate")
    scope, claim = opened(certificate, model, ("A", "B", "weighting", *scalars, *vectors), ("tolerated",))
    tolerated = fields.number(claim["tolerated"], "the tolerated disturbance") if "tolerated" in claim else None
    n, m = scope.network.inputs, scope.network.outputs
    radius, rate, gain, offset = (fields.number(claim[key], f"the {key}") for key in scalars)
    center, disturbance, ultimate = (fields.numbers(claim[key], f"the {key}", n) for key in vectors)
    a, b, weighting = (table(claim[key], key, n, width) for key, width in (("A", n), ("B", m), ("weighting", n)))
    system = ClosedLoop(scope, a, b, weighting, center)
    with rejecting():
        question = system.question

    proofs = [renamed(proof, question.digest) for proof in fields.sequence(certificate["proofs"], "the list of proofs")]
    (step,) = proved(system.subject, 1, proofs)
    found = derive(system, step, radius, disturbance, tolerated)
    fields.require(found.rate <= rate < 1, "the rate is not proved, or is not below 1")
    fields.require(found.gain <= gain and found.offset <= offset, "the gain or its offset is not proved")
    fields.require(all(map(Fraction.__le__, found.ultimate, ultimate)), "the bounds in the limit are not proved")
    return Loop(system, radius, disturbance, rate, gain, offset, ultimate, tolerated).checked(model)
