"""For users' own test suites: assert that a claim is certified, and test a deployed implementation against it.

An implementation F that the certificate covers stays within the error E of the real model f. So for x and y in the
domain, ||C F(x) - C F(y)|| <= upper ||W (x - y)|| + 2E. `assert_obeys` decides both inequalities exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from checker.claims import describe, formats, loading, thresholds
from checker.claims.floating_point.execution import Execution, execution_error
from checker.errors import InputError, Rejected
from checker.kernel import Array, Box, Interval, Network, Operator, Question, Theorem, root_above
from checker.options import Options
from checker.readers import questions
from checker.readers.domains import numbers

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["Certified", "assert_certified", "assert_obeys", "certified", "pairs"]

REACH = 1000  # how far pairs go where the domain has no end


class Certified(NamedTuple):
    """A claim that the checker has accepted."""

    claim: Theorem
    network: Network
    execution: Execution

    def __repr__(self) -> str:
        return f"<Certified: {describe.below(self.claim.lower)} <= L <= {describe.above(self.claim.upper)}>"


def certified(certificate: Any, model: Any) -> Certified:
    """Whatever the certificate itself claims. Raises AssertionError if it is rejected."""
    __tracebackhide__ = True
    try:
        claim, network, *_ = formats.examine(certificate, model)
    except Rejected as rejection:
        raise AssertionError(f"the certificate is rejected: {rejection}") from None
    if not isinstance(claim, Theorem) or network is None:
        raise InputError("this needs a Lipschitz certificate; checker.check takes every kind")
    return Certified(claim, network, execution_error(network, claim.question))


def assert_certified(certificate: Any, model: Any, *, at_most: Any, **options: Unpack[Options]) -> Certified:
    """As `lipcheck --at-most`: the certificate must prove the threshold for the claim that the options state."""
    __tracebackhide__ = True
    threshold, network = numbers.non_negative(at_most, "at_most"), loading.read(model, options)
    stated, proved = questions.ask(network, **options), certified(certificate, model)
    verdict = thresholds.judge(proved.claim, network, stated, threshold)
    if verdict.status != "proved":
        words = describe.in_words(proved.claim, proved.network, loading.name_of(model))
        raise AssertionError(f"{verdict}\n{describe.aligned([*words, *verdict.points()])}")
    return proved


def pairs(proved: Certified, dtype: Any = None) -> SearchStrategy[tuple[Array, Array]]:
    """A Hypothesis strategy for two flat arrays in the domain that differ only where the claim lets them.

    They lie anywhere, at corners and around the witness, from far apart to a few roundings apart.
    `dtype` is by default the precision that E is proved for, and else float64.
    """
    from hypothesis import strategies as st

    question, inputs = proved.claim.question, proved.network.inputs
    kind = np.dtype(dtype or proved.execution.precision or "float64")
    if kind.name not in ("float16", "float32", "float64"):
        raise InputError(f"dtype must be float16, float32 or float64, not {kind}")
    boxes = [_representable(box, kind) for box in question.domain.boxes(inputs)]
    free = np.isin(np.arange(inputs), question.free_inputs(inputs))
    steepest = None
    if proved.claim.witness is not None:
        x, y = proved.claim.witness[:2]
        step = [b - a for a, b in zip(x, y, strict=True)]
        longest = max(map(abs, step))
        steepest = np.array(x, float), np.array([entry / longest for entry in step], float)

    def pair(place: str, course: str, halvings: int, seed: int, box: int) -> tuple[Array, Array]:
        random, (low, high) = np.random.default_rng(seed), boxes[box]
        reach = REACH ** random.uniform(-1, 1)
        start = np.where(np.isfinite(low), low, np.minimum(high, 0) - reach)
        width = np.where(np.isfinite(high), high, np.maximum(low, 0) + reach) - start
        shares = random.integers(0, 2, inputs) if place == "corner" else random.random(inputs)
        x = start + shares * width
        step = width * (random.uniform(-1, 1, inputs) if course == "any" else random.choice([-1, 1], inputs))
        if course == "axis" and free.any():
            step *= np.arange(inputs) == random.choice(np.flatnonzero(free))
        if place == "witness" and steepest is not None:
            x, step = steepest[0], steepest[1] * width.max() * random.choice([-1, 1]) if course == "any" else step
        y = x + free * step / 2**halvings
        return _in_ball(question, np.clip([x, y], low, high), kind)

    return st.builds(
        pair,
        st.sampled_from(["inside", "corner", "witness"]),
        st.sampled_from(["any", "axis", "diagonal"]),
        st.integers(0, 6) | st.integers(0, np.finfo(kind).nmant),
        st.integers(0, 2**32),
        st.integers(0, len(boxes) - 1),
    )


def _in_ball(question: Question, pair: Array, kind: np.dtype[Any]) -> tuple[Array, Array]:
    """The two points of the box in this precision, drawn toward the centre of any ball until both lie in it."""
    if (ball := question.domain.ball) is None:
        return pair[0].astype(kind), pair[1].astype(kind)
    centre, (low, high) = np.array(ball.centre, float), _representable(question.domain.hull(len(ball.centre)), kind)
    farthest = max(question.squared_distance([*map(Fraction, point.tolist())], ball.centre) for point in pair)
    factor = float(ball.radius / root_above(farthest)) if farthest > ball.radius**2 else 1.0
    for spare in 0, 1e-6, 1e-3, 0.1, 1:  # for the rounding
        x, y = np.clip(centre + factor * (1 - spare) * (pair - centre), low, high).astype(kind)
        with suppress(InputError):
            _in_domain(x, question, len(x)), _in_domain(y, question, len(y))
            return x, y
    raise InputError(f"the ball is too small for {kind}")


def _representable(box: Box, kind: np.dtype[Any]) -> tuple[Array, Array]:
    """The ends, rounded inward. An interval with no such number, as a fixed 0.1, gets the nearest."""

    def inward(end: Fraction | None, sign: int) -> float:
        if end is None:
            return -sign * np.inf
        if abs(end) > float(np.finfo(kind).max) / 4:
            raise InputError(f"the domain is too large for {kind}")
        nearest = kind.type(float(end))
        inside = sign * (Fraction(float(nearest)) - end) >= 0
        return float(nearest if inside else np.nextafter(nearest, kind.type(sign * np.inf)))

    ends = [(inward(low, 1), inward(high, -1)) for low, high in box]
    ends = [
        (a, b) if a <= b else (float(kind.type(float(i[0] or 0))),) * 2 for (a, b), i in zip(ends, box, strict=True)
    ]
    return np.array([low for low, _ in ends]), np.array([high for _, high in ends])


def assert_obeys(
    proved: Certified, implementation: Callable[[Array], Any], x: Any, y: Any, *, error: Any = None
) -> None:
    """`implementation` maps a flat array to all of the model's outputs, in any shape.

    `error` replaces the certified E, and is needed where there is none.
    """
    __tracebackhide__ = True
    claim, network, question = Theorem.required(proved.claim), proved.network, proved.claim.question
    allowed = proved.execution.error if error is None else numbers.non_negative(error, "error")
    if allowed is None:
        raise InputError(f"no rounding error is certified, since {proved.execution.reason}; state one with error=")
    source = f"E assumes {proved.execution.conditions}" if error is None else "E is the error that the test states"
    arrays = [np.asarray(point).ravel() for point in (x, y)]
    points = [_in_domain(array, question, network.inputs) for array in arrays]
    step = _minus(*points)
    if not {i for i, entry in enumerate(step) if entry} <= set(question.free_inputs(network.inputs)):
        raise InputError("x and y differ in an input that the claim does not let vary")
    if question.weighting is not None:
        step = Operator.from_rows(network.inputs, question.weighting).apply(step)

    matrix = question.output_matrix(network.outputs)
    outputs = [matrix.apply(_outputs(implementation(array.copy()), network.outputs)) for array in arrays]
    change = question.output_norm.squared(_minus(*outputs))
    bound = claim.upper**2 * question.norm.squared(step)
    excess = change - bound - 4 * allowed**2  # sqrt(change) > sqrt(bound) + 2E, squared twice
    if excess > 0 and excess**2 > 16 * allowed**2 * bound:
        distance_in_words = "x - y" if question.weighting is None else "W (x - y)"
        raise AssertionError(
            f"the outputs at x and y differ by {_root(change)}, but the certificate allows only "
            f"upper ||{distance_in_words}|| + 2E = {_root(bound)} + {describe.above(2 * allowed, 4)}; {source}"
        )
    for name, point, computed in zip("xy", points, outputs, strict=True) if network.has_biases else ():
        centres, radii = network.at(point)
        offsets = zip(_minus(computed, matrix.apply(centres)), matrix.apply(radii, absolute=True), strict=True)
        distance = question.output_norm.squared([max(abs(d) - radius, Fraction(0)) for d, radius in offsets])
        if distance > allowed**2:
            raise AssertionError(
                f"at {name} the implementation is {_root(distance)} away from the model, "
                f"but rounding explains only E = {describe.above(allowed, 4)}; {source}"
            )


def _in_domain(array: Array, question: Question, inputs: int) -> list[Fraction]:
    """The exact point. E covers the rounding of inputs, so the number nearest to an interval's end stands for it."""

    def entry(i: int, value: Any, interval: Interval) -> Fraction:
        exact, (low, high) = numbers.finite(numbers.binary(value.item(), "a point"), "a point"), interval
        end = low if low is not None and exact < low else high if high is not None and exact > high else exact
        if end != exact and (array.dtype.kind != "f" or array.dtype.type(float(end)) != value):
            raise InputError(
                f"input {describe.Wording(question.names).input(i)} is {value}, which is outside the certified domain"
            )
        return end

    if len(array) != inputs or array.dtype.kind not in "fiu":
        raise InputError(f"a point needs {inputs} numbers, one for each of the model's inputs")
    point = [entry(i, *pair) for i, pair in enumerate(zip(array, question.domain.hull(inputs), strict=True))]
    if question.domain.ball is not None and not question.contains(point):
        raise InputError("a point is outside the certified ball")
    return point


def _outputs(result: Any, count: int) -> list[Fraction]:
    __tracebackhide__ = True
    parts = result if isinstance(result, list | tuple) else [result]  # onnxruntime returns a list of tensors
    tensors = [np.asarray(part.detach().cpu() if hasattr(part, "detach") else part, float).ravel() for part in parts]
    values = [value for tensor in tensors for value in tensor.tolist()]
    if len(values) != count:
        raise AssertionError(f"the implementation returned {len(values)} numbers, but the model has {count} outputs")
    if not np.isfinite(values).all():
        raise AssertionError(f"the implementation returned NaN or an infinity: {result}")
    return [*map(Fraction, values)]


def _minus(first: Sequence[Fraction], second: Sequence[Fraction]) -> list[Fraction]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _root(square: Fraction) -> str:
    return describe.above(root_above(square), 4)
