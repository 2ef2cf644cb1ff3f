"""From the options that describe a claim to the kernel's Question, for both commands and for Python.

Options that say the same give the same Question: indices are sorted, and a default is always None.
"""

from __future__ import annotations

import reprlib
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from typing import Any, Unpack

from checker.errors import InputError, Rejected
from checker.kernel import (
    LOWERING,
    Ball,
    Box,
    Domain,
    Network,
    Norm,
    Operator,
    Question,
    Reading,
    Rows,
    root_above,
    within,
)
from checker.options import CLAIM_OPTIONS, Options
from checker.readers.domains import arrays, boxes, numbers
from checker.readers.models.trace import TracedNetwork
from checker.readers.reading import is_list, reading_of


def reading(options: Options) -> Reading:
    if unknown := options.keys() - CLAIM_OPTIONS.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; a claim takes {', '.join(CLAIM_OPTIONS)}")
    return reading_of(options)


def ask(network: Network, **options: Unpack[Options]) -> Question:
    get, inputs = options.get, network.inputs
    norm, weighting = _norm(get("norm"), "inf"), _unless_identity(_weighting(options, inputs), inputs)
    domain, names = _domain(options, Question(network.digest, norm=norm, weighting=weighting), network)
    _require_within_clipping(network, domain.box)
    if get("scale") is not None:
        arrays.require_order(get("scale"), "--scale", names)
    varying = None if get("vary") is None else arrays.indices(get("vary"), "--vary", inputs, "input")
    question = Question(
        digest=network.digest,
        domain=domain,
        norm=norm,
        output_norm=_norm(get("output_norm"), norm),
        outputs=_unless_identity(_outputs(options, network.outputs), network.outputs),
        weighting=weighting,
        varying=None if varying is None or len(varying) == inputs else varying,
        reading=reading(options)._replace(lowering=getattr(network, "lowering", LOWERING)),
        names=names,
        accuracy=accuracy(get("accuracy")) * bool(network.smooth),
    )
    try:
        Question.from_json(question.to_json())
    except (Rejected, ValueError) as reason:
        raise InputError(f"the claim does not fit into a certificate: {reason}") from None
    question.validate(network)
    return question


def accuracy(given: Any) -> tuple[Fraction, ...]:
    """(ulps, absolute error), from one number or both. Empty for None."""
    if given is None:
        return ()
    parts = given.split(",") if isinstance(given, str) else list(given) if is_list(given) else [given]
    if len(parts) not in (1, 2):
        raise InputError("--accuracy takes a number of ulps, and optionally an absolute error, as in 4,3e-7")
    ulps, absolute = (numbers.non_negative(part, "--accuracy") for part in [*parts, 0][:2])
    if 2 * ulps < 1 and not absolute:
        raise InputError("--accuracy is below 0.5 ulps, which no library reaches; an absolute error is written 0,3e-7")
    return ulps, absolute


def _domain(options: Options, metric: Question, network: Network) -> tuple[Domain, tuple[str, ...]]:
    """The domain, and the inputs' names. `metric` has the norm and the weighting of a ball."""
    get, inputs, sides = options.get, network.inputs, options.get("radius")
    if (radius := get("ball")) is not None:
        if sides is not None:
            raise InputError("give either --radius, for a box, or --ball, but not both")
        metric.validate(network)
        sides = _reach(metric, inputs, radius := numbers.non_negative(radius, "--ball"))
    box, union, names = boxes.domain(get("box"), get("center"), sides, get("clip"), inputs, get("columns"))
    if radius is None or box is None:
        return Domain(box, union), names
    centre = tuple(arrays.vector(get("center"), "--center", inputs, get("columns")))
    if not within([(x, x) for x in centre], box):
        raise InputError("the centre of --ball must lie within --clip")
    is_box = not radius or inputs == 1 or (metric.norm is Norm.INF and metric.diagonal)
    return Domain(box, union, None if is_box else Ball(centre, radius)), names


def _reach(metric: Question, inputs: int, radius: Fraction) -> list[Fraction]:
    """Per input, at least how far the ball extends from its centre."""
    if metric.diagonal:
        return [radius / abs(row[i]) for i, row in enumerate(metric.weighting or _identity(inputs))]
    inverse, upward = metric.direction_matrix(inputs), Context(12, ROUND_CEILING)
    sizes = (radius * root_above(metric.norm.dual.squared([*inverse.row(i).values()])) for i in range(inputs))
    return [Fraction(upward.divide(*size.as_integer_ratio())) for size in sizes]


def _require_within_clipping(network: Network, box: Box | None) -> None:
    """A .nnet file clips such an input to a constant, so the bound would be true, and not the one that was meant."""
    clipping = network.trace.clipping if isinstance(network, TracedNetwork) else None
    for i, ((low, high), (least, most)) in enumerate(zip(box or (), clipping or (), strict=False)):
        if least is None or most is None:
            continue
        if (low is not None and low > most) or (high is not None and high < least):
            raise InputError(
                f"the box puts input {i} wholly outside the range {float(least):g} to {float(most):g}, to which the "
                ".nnet file clips it; if the box is in normalised units, as VNN-COMP's are, give --normalized"
            )


def witness(source: Any, inputs: int) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]]:
    """Two points: the columns of a table, or in Python the pair (x, y)."""
    array = arrays.read(source, "--witness")
    if array.ndim == 2 and array.shape[1] == 2 and (arrays.is_file(source) or len(array) != 2):
        array = array.T
    if array.shape[:1] != (2,) or array.size != 2 * inputs:
        raise InputError(f"--witness needs two columns of {inputs} numbers, one row for each of the model's inputs")
    x, y = (tuple(numbers.finite(entry, "--witness") for entry in point) for point in array.reshape(2, inputs))
    return x, y


def differences(proved: Question, stated: Question, network: Network) -> list[str]:
    """The parts in which a bound for `proved` is none for `stated`. One on a larger domain is."""
    inputs = network.inputs
    inside = within(stated.domain.hull(inputs), proved.domain.hull(inputs)) and _in_ball(stated, proved, inputs)
    rows = [_unsigned(question.outputs, network.outputs) for question in (proved, stated)]
    agreed = {
        "model": proved.digest == stated.digest,
        "domain": inside,
        "varying inputs": not inside or set(stated.free_inputs(inputs)) <= set(proved.free_inputs(inputs)),
        "outputs": rows[0] == rows[1],
        "input norm": proved.norm == stated.norm or inputs == 1,
        "weighting": proved.weighting == stated.weighting
        or _unsigned(proved.weighting, inputs) == _unsigned(stated.weighting, inputs),
        "output norm": proved.output_norm == stated.output_norm or len(rows[0]) == 1,
    }
    return [part for part, same in agreed.items() if not same]


def _in_ball(inner: Question, outer: Question, inputs: int) -> bool:
    """Whether the outer domain has no ball, or one that surely holds the inner one's ball or else its finite box."""
    if outer.domain.ball is None:
        return True
    (centre, radius), ball = outer.domain.ball, inner.domain.ball
    alike = inner.norm == outer.norm and _unsigned(inner.weighting, inputs) == _unsigned(outer.weighting, inputs)
    if (
        ball
        and alike
        and ball.radius <= radius
        and outer.squared_distance(ball.centre, centre) <= (radius - ball.radius) ** 2
    ):
        return True
    box: Any = inner.domain.box
    weighting = Operator.from_rows(inputs, outer.weighting or _identity(inputs))
    middle = weighting.apply([(low + high) / 2 - x for (low, high), x in zip(box, centre, strict=True)])
    spread = weighting.apply([(high - low) / 2 for low, high in box], absolute=True)
    return outer.norm.squared([abs(a) + b for a, b in zip(middle, spread, strict=True)]) <= radius**2


def _unsigned(rows: Rows | None, count: int) -> list[list[tuple[int, Fraction]]]:
    """No norm depends on the order of the rows or on their signs."""
    entries = [sorted((j, value) for j, value in row.items() if value) for row in rows or _identity(count)]
    return sorted(max(row, [(j, -value) for j, value in row]) for row in entries)


def _norm(value: object, default: str) -> Norm:
    name = default if value is None else str(value).strip().lower().removeprefix("l").removesuffix(".0")
    name = {"infinity": "inf", "∞": "inf"}.get(name, name)
    if name not in tuple(Norm):
        raise InputError(f"a norm is one of {', '.join(tuple(Norm))}, not {reprlib.repr(value)}")
    return Norm(name)


def _outputs(options: Options, count: int) -> Rows | None:
    output, margin, matrix = options.get("output"), options.get("margin"), options.get("output_matrix")
    if sum(choice is not None for choice in (output, margin, matrix)) > 1:
        raise InputError("give only one of --output, --margin and --output-matrix")
    if output is not None:
        return tuple({k: Fraction(1)} for k in arrays.indices(output, "--output", count, "output"))
    if margin is not None:
        given = margin if hasattr(margin, "__len__") and not isinstance(margin, str) else ()
        pair = [arrays.index(k, "--margin", count, "output") for k in given]
        if len(pair) != 2 or pair[0] == pair[1]:
            raise InputError("--margin needs two different outputs")
        return (dict(sorted(zip(pair, (Fraction(1), Fraction(-1)), strict=True))),)
    return None if matrix is None else _sparse(arrays.matrix(matrix, "--output-matrix", count, "outputs"))


def _weighting(options: Options, inputs: int) -> Rows | None:
    scale, matrix = options.get("scale"), options.get("weighting")
    if scale is None:
        return None if matrix is None else _sparse(arrays.matrix(matrix, "--weighting", inputs, "inputs", square=True))
    if matrix is not None:
        raise InputError("give either --scale or --weighting, but not both")
    weights = arrays.vector(scale, "--scale", inputs)
    if min(weights) <= 0:
        raise InputError("each weight of --scale must be positive")
    return tuple({i: weight} for i, weight in enumerate(weights))


def _sparse(matrix: list[list[Fraction]]) -> Rows:
    return tuple({j: value for j, value in enumerate(row) if value} for row in matrix)


def _identity(count: int) -> Rows:
    return tuple({k: Fraction(1)} for k in range(count))


def _unless_identity(rows: Rows | None, count: int) -> Rows | None:
    return None if rows is None or rows == _identity(count) else rows
