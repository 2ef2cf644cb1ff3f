"""The signed slope of each output in each single input: proved outer ends, and inner ends that pairs reach."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.claims.scope import Scope, strings
from checker.claims.sensitivity.heads import without_head
from checker.claims.sensitivity.sensors import Sensors
from checker.errors import Rejected
from checker.kernel import Network, Question, Rationals, SlopeTheorem, Theorem, fields, verify_slopes

MAX_TREES = 8
STEPS_PER_ENTRY = 4
AT_ONCE = 1 << 18  # inputs of the points that are evaluated together

# As a claim writes them. Increasing and decreasing allow for a slope of 0.
SIGNS = {"0": "constant", "+": "increasing", "-": "decreasing", "~": "not monotone", "?": "undecided"}

Point: TypeAlias = tuple[Fraction, ...]


class Star(NamedTuple):
    """Pairs that share a point. The other point of each is one of the `steps` away, in that input alone."""

    point: Point
    steps: dict[int, Fraction]

    @staticmethod
    def from_json(value: Any, inputs: int) -> Star:
        fields.record(value, "a star", ("point", "steps"))
        given = fields.mapping(value["steps"], "the steps").items()
        steps = {fields.index(i, "an input", inputs): fields.number(step, "a step") for i, step in given}
        return Star(fields.numbers(value["point"], "a star's point", inputs), steps)

    def to_json(self) -> dict[str, Any]:
        return {"point": strings(self.point), "steps": {str(i): str(step) for i, step in self.steps.items()}}

    def require_within(self, scope: Scope) -> None:
        whole, room = scope.whole, scope.room(self.point)
        fields.require(self.steps and all(self.steps.values()), "a star needs steps, and none may be 0")
        fields.require(whole.contains(self.point), "a star's point lies outside the domain")
        box = whole.domain.hull(len(self.point))
        for i, step in self.steps.items():
            (low, high), end = box[i], self.point[i] + step
            inside = (low is None or low <= end) and (high is None or end <= high)
            length = abs(step * (whole.weighting[i][i] if whole.weighting else 1))
            fields.require(inside and (room is None or length <= room), "a star's step may leave the domain")


class Secant(NamedTuple):
    """One pair of a star, with a bound on its slope."""

    slope: Fraction
    star: Star
    input: int

    def points(self) -> tuple[Point, Point]:
        """The one with the smaller input comes first."""
        point, i = self.star.point, self.input
        other = (*point[:i], point[i] + self.star.steps[i], *point[i + 1 :])
        return (point, other) if point[i] < other[i] else (other, point)

    def to_json(self) -> dict[str, Any]:
        return dict(zip("xy", strings(self.points()), strict=True))


class Slope(NamedTuple):
    """All slopes lie in [least, most]. That of the pair `low` is at most its bound, and that of `high` at least."""

    least: Fraction
    most: Fraction
    low: Secant | None = None
    high: Secant | None = None

    @property
    def falls(self) -> Secant | None:
        return self.low if self.low is not None and self.low.slope < 0 else None

    @property
    def rises(self) -> Secant | None:
        return self.high if self.high is not None and self.high.slope > 0 else None

    @property
    def sign(self) -> str:
        if self.least >= 0 or self.most <= 0:
            return "+" if self.most > 0 else "-" if self.least < 0 else "0"
        return "~" if self.falls and self.rises else "?"

    @property
    def upper(self) -> Fraction:
        """Of the constant, which is the largest magnitude of a slope."""
        return max(-self.least, self.most)

    @property
    def lower(self) -> Fraction:
        return max([abs(pair.slope) for pair in (self.falls, self.rises) if pair], default=Fraction(0))

    def narrowed(self, least: Fraction, most: Fraction) -> Slope:
        return Slope(max(self.least, least), min(self.most, most), self.low, self.high)

    def reaching(self, at_most: Secant, at_least: Secant) -> Slope:
        low = at_most if self.low is None or at_most.slope < self.low.slope else self.low
        high = at_least if self.high is None or at_least.slope > self.high.slope else self.high
        return Slope(self.least, self.most, low, high)


Slopes: TypeAlias = dict[tuple[int, int], Slope]  # by the place of the output in the table, and by the model's input


def proved(sensors: Sensors, part: dict[str, Any]) -> Slopes:
    """From the part `slopes` of a certificate, an entry for each single input. One that the domain fixes has no slope,
    and counts as constant."""
    network, question, zero = sensors.scope.network, sensors.signed_question(), Fraction(0)
    free = question.free_inputs(network.inputs)
    trees, headless = (fields.sequence(part.get(key, []), "the trees") for key in ("trees", "headless"))
    fields.require(len(trees + headless) <= MAX_TREES, f"the slopes have more than {MAX_TREES} trees")
    fields.require(trees or not free, "the slopes need a proof")
    theorems, inner = _theorems(network, question, trees, "tree"), []
    if headless:
        if (body := without_head(network, question)) is None:
            raise Rejected("the model has no head to leave out")
        inner = _theorems(*body, headless, "headless tree")
    slopes = {(k, i): Slope(zero, zero) for k in range(len(sensors.outputs)) for i in question.varying or ()}
    for k in range(len(sensors.outputs)):
        for j, i in enumerate(free):
            slopes[k, i] = Slope(max(t.lower[k][j] for t in theorems), min(t.upper[k][j] for t in theorems))
            for theorem in inner:
                slopes[k, i] = slopes[k, i].narrowed(min(theorem.lower[k][j], zero), max(theorem.upper[k][j], zero))

    stars = [Star.from_json(star, network.inputs) for star in fields.sequence(part["stars"], "the stars")]
    few = sum(len(star.steps) for star in stars) <= STEPS_PER_ENTRY * len(slopes)
    fields.require(few, f"the stars have more than {STEPS_PER_ENTRY} steps for each entry of the table")
    for star in stars:
        fields.require(star.steps.keys() <= set(free), "a star steps in an input that has no signed slope")
        star.require_within(sensors.scope)
        _reach(slopes, sensors, star)
    return slopes


def with_constants(slopes: Slopes, sensors: Sensors, constants: dict[tuple[int, int], Theorem]) -> Slopes:
    """An entry's own Lipschitz bound narrows both ends, and its witness is one more pair."""
    slopes = dict(slopes)
    for (k, i), theorem in constants.items():
        slopes[k, i] = slopes.get((k, i), Slope(-theorem.upper, theorem.upper)).narrowed(-theorem.upper, theorem.upper)
    for (_, i), theorem in constants.items():
        # Where the question could not state the ball, its witness may lie outside.
        if (pair := theorem.witness) and pair.biases is None and not pair.objection(sensors.scope.whole):
            _reach(slopes, sensors, Star(pair.x, {i: pair.y[i] - pair.x[i]}))
    return slopes


def _reach(slopes: Slopes, sensors: Sensors, star: Star) -> None:
    for i, changes, doubts in _changes(sensors, star):
        run = star.steps[i] * sensors.scale[i]
        for k, output in enumerate(sensors.outputs):
            factor = output.scale / run
            slope, doubt = changes[k] * factor, doubts[k] and abs(doubts[k] * factor)
            slopes[k, i] = slopes[k, i].reaching(Secant(slope + doubt, star, i), Secant(slope - doubt, star, i))


def _changes(sensors: Sensors, star: Star) -> Iterator[tuple[int, list[Fraction], list[Fraction]]]:
    """Per step, its input, and the centres and radii of intervals that hold the changes of the table's outputs."""
    network, moved = sensors.scope.network, np.array([*star.steps], np.intp)
    numbers, columns = Rationals.of([*star.point, *star.steps.values()]), [f.number for f in sensors.outputs]
    point, steps = numbers.numerators[: network.inputs], numbers.numerators[network.inputs :]
    count = max(1, AT_ONCE // max(network.inputs, *(layer.width for layer in network.layers)))
    for first in range(0, len(moved), count):
        inputs = moved[first : first + count]
        points = point[None][np.zeros(1 + len(inputs), np.intp)]  # the first stays as it is
        points = points.replaced((1 + np.arange(len(inputs)), inputs), point[inputs] + steps[first : first + count])
        centres, radii = (end.at(np.s_[:, columns]) for end in network.evaluate(Rationals(points, numbers.denominator)))
        changes = Rationals(centres.numerators[1:] - centres.numerators[:1], centres.denominator)
        doubts = Rationals(radii.numerators[1:] + radii.numerators[:1], radii.denominator)
        yield from ((i, changes.at(r).fractions(), doubts.at(r).fractions()) for r, i in enumerate(inputs.tolist()))


def _theorems(network: Network, question: Question, trees: list[Any], noun: str) -> list[SlopeTheorem]:
    theorems = []
    for k, tree in enumerate(trees):
        try:
            theorems.append(verify_slopes(network, question, tree))
        except Rejected as rejection:
            raise Rejected(f"{noun} {k} of the slopes: {rejection}") from None
    return theorems
