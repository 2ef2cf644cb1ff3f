"""The set of inputs that a claim is about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from checker.errors import InputError
from checker.kernel import fields
from checker.kernel.model.norms import Norm

Interval: TypeAlias = tuple[Fraction | None, Fraction | None]  # None is an infinite end
Box: TypeAlias = tuple[Interval, ...]


class Ball(NamedTuple):
    """The x with ||W (x - centre)|| <= radius, in the input norm and the weighting of the question."""

    centre: tuple[Fraction, ...]
    radius: Fraction


@dataclass(frozen=True)
class Domain:
    """A box, or with None all of R^n. With a `union`, the domain is the union of those boxes, which lie in `box`.

    With a `ball`, it is the part of the box that lies in the ball. The box is then finite and holds the centre.
    Upper bounds are proved on the hull of a union, and witnesses lie in the domain itself: see `Question.contains`.
    """

    box: Box | None = None
    union: tuple[Box, ...] = ()
    ball: Ball | None = None

    @staticmethod
    def around(centre: Sequence[Fraction], radius: Fraction, norm: Norm, clip: Box | None = None) -> Domain:
        """The ball of a norm without a weighting, cut by `clip`. That of the inf norm is a box."""
        box = cut(tuple((x - radius, x + radius) for x in centre), clip)
        return Domain(box, (), None if norm == Norm.INF else Ball(tuple(centre), radius))

    def hull(self, inputs: int) -> Box:
        return ((None, None),) * inputs if self.box is None else self.box

    def boxes(self, inputs: int) -> tuple[Box, ...]:
        return self.union or (self.hull(inputs),)

    def validate(self, inputs: int) -> None:
        for box in (self.hull(inputs), *self.union):
            if len(box) != inputs:
                raise InputError(f"the box has {len(box)} intervals, but the model has {inputs} inputs")
            for i, (lower, upper) in enumerate(box):
                if lower is not None and upper is not None and lower > upper:
                    raise InputError(f"the box is empty: the lower end of input {i} is above its upper end")
        if not all(within(box, self.hull(inputs)) for box in self.union):
            raise InputError("a box of the union leaves the hull")
        if self.ball is not None:
            centre, radius = self.ball
            if self.box is None or self.union or any(low is None or high is None for low, high in self.box):
                raise InputError("a ball needs one finite box around it")
            if len(centre) != inputs:
                raise InputError(f"the ball's centre has {len(centre)} entries, but the model has {inputs} inputs")
            if radius < 0 or not within([(x, x) for x in centre], self.box):
                raise InputError("a ball needs a radius of at least 0, and its centre must lie in the box")

    def to_json(self) -> dict[str, Any]:
        def written(box: Box) -> list[list[str | None]]:
            return [[None if end is None else str(end) for end in interval] for interval in box]

        boxes = {"box": None if self.box is None else written(self.box), "union": list(map(written, self.union))}
        if self.ball is None:
            return boxes
        return {**boxes, "ball": {"centre": [*map(str, self.ball.centre)], "radius": str(self.ball.radius)}}

    @staticmethod
    def from_json(box: Any, union: Any, ball: Any = None) -> Domain:
        def interval(pair: Any) -> Interval:
            ends = fields.sequence(pair, "an interval", 2)
            lower, upper = (None if end is None else fields.number(end, "an interval's end") for end in ends)
            return lower, upper

        def read(value: Any) -> Box:
            return tuple(map(interval, fields.sequence(value, "a box")))

        if ball is not None:
            fields.record(ball, "the ball", ("centre", "radius"))
            ball = Ball(fields.numbers(ball["centre"], "the centre"), fields.number(ball["radius"], "the radius"))
        return Domain(None if box is None else read(box), tuple(map(read, fields.sequence(union, "the union"))), ball)


def cut(box: Sequence[tuple[Fraction, Fraction]], clip: Box | None) -> Box:
    """The intersection of two boxes."""
    if clip is None:
        return tuple(box)
    return tuple(
        (lower if least is None or least < lower else least, upper if most is None or upper < most else most)
        for (lower, upper), (least, most) in zip(box, clip, strict=True)
    )


def within(inner: Sequence[Interval], outer: Box) -> bool:
    return all(
        (least is None or (lower is not None and least <= lower))
        and (most is None or (upper is not None and upper <= most))
        for (lower, upper), (least, most) in zip(inner, outer, strict=True)
    )
