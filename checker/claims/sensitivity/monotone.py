"""What a proved table says about --increasing and --decreasing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from checker.claims import describe, loading
from checker.claims.sensitivity.claim import Sensitivity
from checker.claims.sensitivity.slopes import Secant
from checker.claims.sensitivity.wording import point_in_words
from checker.errors import InputError
from checker.kernel import Network, Question
from checker.options import TRENDS
from checker.readers import questions
from checker.readers.domains import arrays

DIRECTIONS = dict(zip(TRENDS, (1, -1), strict=True))


class Trend(NamedTuple):
    """Raising the model's `input` never moves its `output` against the `sign`."""

    output: int
    input: int
    sign: int

    def in_words(self, wording: describe.Wording) -> str:
        return f"f{self.output} never {'falls' if self.sign > 0 else 'rises'} as {wording.input(self.input)} grows"


class Verdict(NamedTuple):
    """`trends` are all that were required if they are proved, and otherwise the one that is not."""

    status: Literal["proved", "refuted", "undecided"]
    trends: tuple[Trend, ...]
    reason: str
    names: tuple[str, ...] = ()
    witness: Secant | None = None

    def __str__(self) -> str:
        return f"that {in_words(self.trends, self.names)} is {self.status}: {self.reason}"

    def points(self) -> list[tuple[str, str]]:
        pairs = zip("xy", self.witness.points() if self.witness else (), strict=False)
        return [(f"Point {key}", point_in_words(point, describe.Wording(self.names, None))) for key, point in pairs]

    def words(self) -> list[tuple[str, str]]:
        return [("Required", str(self)), *self.points()]

    def to_json(self) -> dict[str, Any]:
        words = {sign: word for word, sign in DIRECTIONS.items()}
        trends = [{"output": k, "input": i, "direction": words[sign]} for k, i, sign in self.trends]
        witness = self.witness and self.witness.to_json()
        return {"monotone": trends, "verdict": self.status, "reason": self.reason, "witness": witness}


def in_words(trends: Sequence[Trend], names: Sequence[str]) -> str:
    wording = describe.Wording(names)
    return wording.listed(trend.in_words(wording) for trend in trends)


def required(
    options: Mapping[str, Any],
    network: Network,
    question: Question,
    outputs: Mapping[str, int] | None = None,
    inputs: Mapping[str, int] | None = None,
) -> tuple[Trend, ...]:
    """From the options `increasing` and `decreasing`: each is OUTPUT:INPUT, or a list of those or of pairs.

    Either side is indices, a symbol such as f0 or x1, or one of the user's own names. A certificate's never count.
    """
    known = outputs or {}, {name: i for i, name in enumerate(question.names)} | dict(inputs or {})
    free, trends = set(question.free_inputs(network.inputs)), []
    for word, sign in DIRECTIONS.items():
        if (given := options.get(word)) is None:
            continue
        for entry in given if isinstance(given, list | tuple) and given else [given]:
            sides = entry.split(":") if isinstance(entry, str) else entry
            if not isinstance(sides, list | tuple) or len(sides) != 2:
                raise InputError(f"--{word} takes OUTPUT:INPUT, such as 0:1 for output 0 in input 1")
            ks = _chosen(sides[0], known[0], "f", network.outputs, f"--{word}", "output")
            for i in _chosen(sides[1], known[1], "x", network.inputs, f"--{word}", "input"):
                if i not in free:
                    raise InputError(f"--{word}: the domain fixes input {i}, so that would say nothing")
                trends += [Trend(k, i, sign) for k in ks]
    return tuple(dict.fromkeys(trends))


def _chosen(given: Any, names: Mapping[str, int], symbol: str, count: int, option: str, noun: str) -> Sequence[int]:
    if isinstance(given, str):
        given = given.strip()
        found = {i for name, i in names.items() if given == name or given.casefold() == arrays.bare(name)}
        if len(found) == 1 and not given.isdigit():
            return [*found]
        given = given[1:] if given[:1] == symbol and given[1:].isdigit() else given
    return arrays.indices(given, option, count, noun)


def differences(claim: Sensitivity, network: Network, stated: Question) -> list[str]:
    """The parts in which the table is not about the stated model and domain. Norms matter only to a ball."""
    network, stated = loading.in_lowering(network, stated, claim.question.reading.lowering)
    return [part for part in questions.differences(claim.question, stated, network) if part in ("model", "domain")]


def judge(claim: Sensitivity, network: Network, stated: Question, trends: tuple[Trend, ...]) -> Verdict:
    """`stated` has the domain that the user means, for `network`."""
    names = stated.names
    if parts := differences(claim, network, stated):
        return Verdict("undecided", trends, f"the certificate is about another claim (other {', '.join(parts)})", names)
    places, verdict = {output.number: k for k, output in enumerate(claim.sensors.outputs)}, None
    for trend in trends:
        if (slope := claim.slopes.get((places.get(trend.output, -1), trend.input))) is None:
            reason = "the certificate's table has no signed slope of that output in that input"
        elif slope.least >= 0 if trend.sign > 0 else slope.most <= 0:
            continue
        elif (pair := slope.falls if trend.sign > 0 else slope.rises) and all(map(stated.contains, pair.points())):
            reason = f"it {'falls' if trend.sign > 0 else 'rises'} from the point x of the domain to the point y"
            return Verdict("refuted", (trend,), reason + ", with biases of 0" * (not network.has_biases), names, pair)
        else:
            ends = f"[{describe.below(slope.least, 4)}, {describe.above(slope.most, 4)}]"
            reason = f"the slope is only known to lie in {ends}, and no pair in the domain is known to refute it"
        verdict = verdict or Verdict("undecided", (trend,), reason, names)
    return verdict or Verdict("proved", trends, "no slope in the domain has the other sign, in real arithmetic", names)
