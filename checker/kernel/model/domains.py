"""The set of inputs that a claim is about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from checker.errors import InputError
from checker.kernel import fields

Interval: TypeAlias = tuple[Fraction | None, Fraction | None]  # None is an infinite end
Box: TypeAlias = tuple[Interval, ...]


@dataclass(frozen=True)
class Domain:
    """A box, or with None all of R^n. With a `union`, the domain is the union of those boxes, which lie in `box`.

    Upper bounds are proved on the hull, and witnesses lie in the domain itself.
    """

    box: Box | None = None
    union: tuple[Box, ...] = ()

    def hull(self, inputs: int) -> Box:
        return ((None, None),) * inputs if self.box is None else self.box

    def boxes(self, inputs: int) -> tuple[Box, ...]:
        return self.union or (self.hull(inputs),)

    def __contains__(self, point: Sequence[Fraction]) -> bool:
        return any(within([(x, x) for x in point], box) for box in self.boxes(len(point)))

    def validate(self, inputs: int) -> None:
        for box in (self.hull(inputs), *self.union):
            if len(box) != inputs:
                raise InputError(f"the box has {len(box)} intervals, but the model has {inputs} inputs")
            for i, (lower, upper) in enumerate(box):
                if lower is not None and upper is not None and lower > upper:
                    raise InputError(f"the box is empty: the lower end of input {i} is above its upper end")
        if not all(within(box, self.hull(inputs)) for box in self.union):
            raise InputError("a box of the union leaves the hull")

    def to_json(self) -> dict[str, Any]:
        def written(box: Box) -> list[list[str | None]]:
            return [[None if end is None else str(end) for end in interval] for interval in box]

        return {"box": None if self.box is None else written(self.box), "union": list(map(written, self.union))}

    @staticmethod
    def from_json(box: Any, union: Any) -> Domain:
        def interval(pair: Any) -> Interval:
            ends = fields.sequence(pair, "an interval", 2)
            lower, upper = (None if end is None else fields.number(end, "an interval's end") for end in ends)
            return lower, upper

        def read(value: Any) -> Box:
            return tuple(map(interval, fields.sequence(value, "a box")))

        return Domain(None if box is None else read(box), tuple(map(read, fields.sequence(union, "the union"))))


def within(inner: Sequence[Interval], outer: Box) -> bool:
    return all(
        (least is None or (lower is not None and least <= lower))
        and (most is None or (upper is not None and upper <= most))
        for (lower, upper), (least, most) in zip(inner, outer, strict=True)
    )
