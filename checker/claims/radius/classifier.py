"""What a radius claim asks: a model, the rule that turns its outputs into a class, and the points."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from checker.claims.radius.faces import OUTSIDE, Faces, distances
from checker.claims.scope import Scope
from checker.errors import InputError
from checker.kernel import Box, Domain, Integers, Norm, Question, Rationals, ceil, floor
from checker.readers import questions
from checker.readers.domains import numbers
from checker.readers.domains.exact_points import Points
from checker.readers.domains.points import Sources

MAX_POINTS, MAX_SCORES = 1_000_000, 100_000_000
BATCH_POINTS, BATCH_UNITS = 250, 1 << 21  # that are evaluated together


def box_of(options: Mapping[str, Any]) -> Any:
    """The option `box`. Without a domain, the valid range is the box too."""
    return options.get("clip" if options.get("box") is None and options.get("center") is None else "box")


def read_target(given: Any) -> Fraction:
    if (target := numbers.finite(given, "--target")) <= 0:
        raise InputError("--target must be a positive radius")
    return target


@dataclass(frozen=True)
class Classifier:
    """The class is the output that is largest, or `smallest`. A lone output competes, as class 1, with `threshold`.

    No input ever leaves the range `valid`, so a face of the box that lies on its boundary limits no radius.
    """

    scope: Scope
    norm: Norm
    valid: Box | None
    smallest: bool
    threshold: Fraction | None
    points: Points
    labels: tuple[int, ...] | None
    digest: str  # of the points and the labels

    @staticmethod
    def asked(
        scope: Scope,
        sources: Sources,
        norm: Any = None,
        clip: Any = None,
        smallest: bool = False,
        threshold: Any = None,
    ) -> Classifier:
        """From the options of `lipcert radius`."""
        network = scope.network
        points, labels = sources(network.inputs, max(2, network.outputs))
        classifier = Classifier(
            scope,
            questions.ask(network, norm=norm).norm,
            questions.ask(network, box=clip).domain.box,
            bool(smallest),
            None if threshold is None else numbers.finite(threshold, "--threshold"),
            points,
            labels,
            digest="",
        )
        classifier.validate()
        return replace(classifier, digest=points.digest(labels))

    @property
    def count(self) -> int:
        return max(2, self.scope.network.outputs)

    @cached_property
    def batch(self) -> int:
        network = self.scope.network
        widest = max(network.inputs, *(layer.width for layer in network.layers))
        return max(1, min(BATCH_POINTS, BATCH_UNITS // widest))

    def validate(self) -> None:
        network, total = self.scope.network, len(self.points)
        if not network.has_biases:
            raise InputError("the model's file stores no biases, so its classes are unknown")
        if (network.outputs == 1) != (self.threshold is not None):
            raise InputError("a model with one output needs --threshold, such as 0 or 0.5, and no other takes it")
        if not total:
            raise InputError("there are no points")
        if total > (most := min(MAX_POINTS, MAX_SCORES // self.count)):
            raise InputError(f"there are {total:,} points, more than the limit of {most:,} for this model; split them")
        Question(network.digest, Domain(self.valid)).validate(network)
        _ = self.faces  # it refuses long denominators

    @cached_property
    def faces(self) -> Faces:
        return Faces(*(Domain(box).hull(self.scope.network.inputs) for box in (self.scope.box, self.valid)))

    def room(self, points: Rationals) -> list[Fraction]:
        """Per point, how far it can move without leaving the domain; OUTSIDE if it is not in it."""
        room, ball = self.faces.room(points), self.scope.ball
        if ball is None:
            return room
        inside = [ball.radius - d for d in distances(self.norm, points, Rationals.of(ball.centre).at(None))]
        return [OUTSIDE if b < 0 else min(a, b) for a, b in zip(room, inside, strict=True)]

    def question(self, **parts: Any) -> Question:
        return self.scope.question(norm=self.norm, **parts)

    def gain(self, best: int, rival: int) -> tuple[dict[int, int], Fraction]:
        """(row, offset): the rival's score less that of the class is row · f - offset."""
        sign = -1 if self.smallest else 1
        if self.threshold is None:
            return {rival: sign, best: -sign}, Fraction(0)
        return {0: sign * (rival - best)}, sign * (rival - best) * self.threshold

    def scores(self, points: Rationals, bits: int) -> tuple[Integers, Integers]:
        """Per point and class, the ends of an interval that holds 2^bits times the score. The class has the largest."""
        centres, radii = (part.over(1 << bits) for part in self.scope.network.evaluate(points, bits))
        low, high = centres - radii, centres + radii
        if self.threshold is not None:
            zeros = Integers.zeros(len(low), 1)
            low = Integers.join([zeros + floor(self.threshold, bits), low], 1)
            high = Integers.join([zeros + ceil(self.threshold, bits), high], 1)
        return (-high, -low) if self.smallest else (low, high)
