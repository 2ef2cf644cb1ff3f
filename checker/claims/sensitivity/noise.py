"""The worst change of an output under noise, from ranges of its values and from below. See proofs/derived.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from checker.claims.floating_point.execution import Neighbourhoods
from checker.claims.numbers import up
from checker.claims.sensitivity.saturation import spans_of
from checker.claims.sensitivity.sensors import Output, Sensors
from checker.elaborate.advisor import advise
from checker.kernel import Ball, Domain, Question, Rationals, Values, ValueTheorem, fields, within
from checker.kernel.exact.psd import Advisor
from checker.system import parallel

POINTS = "true", "measured"


class End(NamedTuple):
    """An upper bound on sign * (the model's output), at the true or the measured `point`."""

    output: int
    point: str
    sign: int

    @property
    def rows(self) -> tuple[dict[int, int], ...]:
        return ({self.output: self.sign},)


Errors: TypeAlias = tuple[Fraction, ...]
Ends: TypeAlias = Mapping[End, ValueTheorem]
Pair: TypeAlias = tuple[Sequence[Fraction], Sequence[Fraction]]  # a true and a measured point


def operating_point(sensors: Sensors) -> tuple[Fraction, ...] | None:
    """The domain's point, if it has only one."""
    point = tuple(low for low, high in sensors.scope.box or () if low is not None and low == high)
    return point if len(point) == sensors.scope.network.inputs else None


def domains(sensors: Sensors) -> dict[str, Domain]:
    """Sets that hold the true and the measured point. Their balls have no weighting, as value proofs need."""
    scope, centre = sensors.scope, operating_point(sensors)
    ball = scope.ball if centre is None or sensors.boxed else Ball(centre, Fraction(0))
    if ball is None:
        return {"true": Domain(scope.box), "measured": Domain(sensors.widened.box)}
    box = sensors.widened.box or ()
    least = min((scale for scale, (low, high) in zip(sensors.scale, box, strict=True) if low != high), default=1)
    inner, outer = (Ball(ball.centre, up((ball.radius + more) / least)) for more in (0, sensors.reach))
    return {"true": Domain(scope.box, (), inner if inner.radius else None), "measured": Domain(box, (), outer)}


@lru_cache(1)
def errors(sensors: Sensors) -> tuple[Errors, Errors]:
    """Per output of the model, how far rounding can move it at the true point, and at both points."""
    scope, centre, ball = sensors.widened, operating_point(sensors), domains(sensors)["measured"].ball
    on_box = scope.errors()
    if scope.precision is None or (centre is None and ball is None):
        return on_box, on_box
    near = Neighbourhoods(scope.network, scope.box, sensors.norm, accuracy=scope.accuracy)
    both = on_box if ball is None else tuple(map(min, on_box, near.errors(Rationals.of(ball.centre), ball.radius)))
    return both if centre is None else tuple(map(min, both, near.errors(Rationals.of(centre), Fraction(0)))), both


def allowance(sensors: Sensors, output: Output) -> Fraction:
    """What rounding adds to the output's change."""
    return output.scale * sum(at[output.number] for at in errors(sensors))


def question(sensors: Sensors, domain: Domain) -> Question:
    return Question(sensors.scope.network.digest, domain, sensors.norm, reading=sensors.scope.reading)


def values_for(sensors: Sensors, shared: Any, advisor: Advisor | None) -> Values:
    return Values(sensors.scope.network, question(sensors, Domain(sensors.widened.box)), shared, advisor)


def proved_ends(sensors: Sensors, shared: Any, entries: Any) -> Ends:
    """What a certificate's value proofs show."""

    def end(entry: Any) -> End:
        fields.record(entry, "a value proof", (*End._fields, "proof"))
        output = fields.integer(entry["output"], "an output", 0, sensors.scope.network.outputs - 1)
        sign = fields.integer(entry["sign"], "a sign", -1, 1)
        return End(output, fields.text(entry["point"], "a point", POINTS), sign)

    ends = [*map(end, fields.sequence(entries, "the value proofs"))]
    listed = {output.number for output in sensors.outputs}
    fields.require(all(output in listed and sign for output, _, sign in ends), "a value proof is of no listed output")
    fields.require(len(set(ends)) == len(ends), "two value proofs bound the same")
    fields.require(bool(ends) == (shared is not None), "value proofs and what they share go together")
    if not ends:
        return {}
    values, sets = values_for(sensors, shared, advise), domains(sensors)
    found = parallel.run(lambda k: values.verify(sets[ends[k].point], ends[k].rows, entries[k]["proof"]), len(ends))
    return dict(zip(ends, found, strict=True))


def by_ranges(sensors: Sensors, ends: Ends) -> list[Fraction | None]:
    """Per listed output, a bound on its change that rests on no slope, or None."""
    sets, spans = domains(sensors), spans_of(sensors.scope.network)
    for end, theorem in ends.items():
        answers = ValueTheorem.required(theorem).question == question(sensors, sets[end.point])
        fields.require(answers and theorem.rows == end.rows, "a value proof answers another question")

    def bound(output: Output) -> Fraction | None:
        known = {(point, sign): theorem.upper for (k, point, sign), theorem in ends.items() if k == output.number}
        for sign in 1, -1:
            if ("measured", sign) in known:  # its set holds the true point too
                known.setdefault(("true", sign), known["measured", sign])
        found = [] if spans[output.number] is None else [spans[output.number]]
        if len(known) == 4:
            found.append(max(known["measured", sign] + known["true", -sign] for sign in (1, -1)))
        return output.scale * min(found) if found else None

    return [*map(bound, sensors.outputs)]


def attained(sensors: Sensors, output: Output, pair: Pair | None) -> Fraction:
    """At most the output's change between a true and a measured point that the claim allows, in real arithmetic."""
    if pair is None:
        return Fraction(0)
    (true, measured), network = pair, sensors.scope.network
    fields.require(network.has_biases, "the biases are unknown, and so is the change between two points")
    fields.require(sensors.scope.whole.contains(true), "a true point lies outside the domain")
    valid = within([(x, x) for x in measured], Domain(sensors.valid).hull(network.inputs))
    fields.require(valid, "a measured point lies outside the valid range")
    moves = {i: scale * (y - x) for i, (scale, x, y) in enumerate(zip(sensors.scale, *pair, strict=True))}
    within_noise = [sensors.norm.squared([*map(moves.pop, group.inputs)]) <= size**2 for group, size in sensors.noisy]
    fields.require(all(within_noise) and not any(moves.values()), "two points differ by more than the noise")
    (first, doubt), (second, other) = ([part[output.number] for part in network.at(point)] for point in pair)
    return output.scale * max(abs(first - second) - doubt - other, Fraction(0))


def read_pair(witness: Any, inputs: int) -> Pair | None:
    if witness is None:
        return None
    fields.record(witness, "a witness", POINTS)
    true, measured = (fields.numbers(witness[key], f"a witness's {key} point", inputs) for key in POINTS)
    return true, measured
