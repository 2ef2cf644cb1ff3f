"""How far the model as it runs is from the real function, within the points' radii."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from checker.claims.floating_point.execution import Execution, Neighbourhoods, obstacle, output_errors
from checker.claims.floating_point.weights import BITS
from checker.claims.radius.classifier import Classifier
from checker.kernel import Box, Integers, Rationals, ceil, cut, fields
from checker.system import parallel


def hull(classifier: Classifier, reach: Fraction | None) -> Box | None:
    """A box that holds all inputs of the domain within `reach` of a point. With None, it is the domain's own."""
    if reach is None:
        return classifier.scope.box
    points, bits = classifier.points, 64
    slabs = map(points.exact, points.slabs())
    largest = [Rationals(Integers.join([-x, x], 1).max(0), denominator).ceil(bits)[None] for x, denominator in slabs]
    ends = Integers.join(largest).max(0).reshape(2, -1)
    below, above = (Rationals(ends[side], 1 << bits).fractions() for side in (0, 1))
    box: Any = cut([(-low - reach, high + reach) for low, high in zip(below, above, strict=True)], classifier.scope.box)
    # The box is empty only if all points lie outside the domain, and then no radius is positive.
    return tuple((low, max(low, high)) for low, high in box)


class Rounding:
    """An error is a row with an entry per class, in multiples of 2^-BITS. In real arithmetic it is 0.

    `everywhere` holds on the `hull` of this `reach`. `near` has smaller errors that hold within a radius of a point,
    which are computed with so many `bits`.
    """

    def __init__(self, classifier: Classifier, precision: str | None, reach: Fraction | None, bits: int = BITS) -> None:
        self.classifier, self.precision, self.reach, self.bits = classifier, precision, reach, bits
        self.near: dict[int, list[tuple[Fraction, Integers]]] = {}
        self._box = hull(classifier, reach)
        network, accuracy = classifier.scope.network, classifier.scope.accuracy
        if precision is None:  # with a reach, the search has tried it
            reason = (
                obstacle(network, accuracy) if reach is None else output_errors(network, self._box, accuracy).reason
            )
            self.execution = Execution(None, None, reason or "it was left out")
            self.everywhere = Integers.zeros(classifier.count)
        else:
            found, errors, reason = output_errors(network, self._box, accuracy)
            cause = reason or f"the file computes in {found}"
            fields.require(found == precision, f"the claim does not hold for {precision[:20]}: {cause}")
            self.execution, self.everywhere = Execution.within(max(errors), network, accuracy), self._per_class(errors)

    def _per_class(self, errors: Sequence[Fraction]) -> Integers:
        return Integers.of([0] * (self.classifier.threshold is not None) + [ceil(error, BITS) for error in errors])

    def narrow(self, radii: Mapping[int, Fraction], halted: Callable[[], bool] = lambda: False) -> None:
        """Bound the errors within these radii of these points, until `halted` says so."""
        if self.precision is None or not radii:
            return
        given, asked = self.classifier, list(radii.items())
        balls = Neighbourhoods(
            given.scope.network, self._box, given.norm, self.bits, ranged=True, accuracy=given.scope.accuracy
        )

        def task(k: int) -> Integers | None:
            return None if halted() else self._per_class(balls.errors(given.points.exact([asked[k][0]]), asked[k][1]))

        for (p, radius), errors in zip(asked, parallel.run(task, len(asked)), strict=True):
            if errors is not None:
                self.near.setdefault(p, []).append((radius, errors))
