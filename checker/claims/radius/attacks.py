"""The upper ends of radii: inputs at which a point's class is, in real arithmetic, no longer ahead of all others."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from checker.claims.numbers import up
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.faces import distances
from checker.claims.radius.leads import Leads
from checker.kernel import Integers, Rationals, fields

STEP_BITS = 128  # on each side of the binary point


def decoded(entries: Sequence[Any], classifier: Classifier, leads: Leads) -> tuple[list[int], Rationals, Rationals]:
    """The attacks' points, by number and as rows, and their inputs.

    The input is the point plus `step` times `direction`, clipped to the valid part of the box.
    """
    points, steps, directions = [], [], []
    for entry in entries:
        fields.record(entry, "an attack", ("point", "step", "direction"))
        points.append(p := fields.integer(entry["point"], "the point of an attack", 0, len(leads.classes) - 1))
        inside = leads.classes[p] is not None and leads.room[p] >= 0
        fields.require(inside, f"point {p} has an attack, but no class, or lies outside the domain")
        steps.append(step := fields.number(entry["step"], f"the step of the attack on point {p}"))
        short = abs(step) < 1 << STEP_BITS and (1 << STEP_BITS) % step.denominator == 0
        fields.require(short, f"the step of the attack on point {p} must be a short binary fraction")
        shape = 1, classifier.scope.network.inputs
        directions.append(fields.packed(entry["direction"], f"the direction of the attack on point {p}", shape))
    moves = Rationals.of(steps).at(np.s_[:, None])
    start = classifier.points.exact(points)
    end = classifier.faces.clipped(
        start.plus(moves._replace(numerators=moves.numerators * Integers.of(np.concatenate(directions))))
    )
    return points, start, end


def measured(entries: Sequence[Any], classifier: Classifier, leads: Leads) -> list[tuple[int, Fraction | None]]:
    """Per attack, its point, and the distance of its input from that; None if the class is not shown to change."""
    points, start, end = decoded(entries, classifier, leads)
    low, high = classifier.scores(end, leads.bits)
    own = np.arange(len(points)), [leads.classes[p] for p in points]
    caught = low >= high[own][:, None]
    caught[own] = False
    found = zip(points, caught.any(1), distances(classifier.norm, start, end), strict=True)
    return [(p, up(distance) if changed else None) for p, changed, distance in found]
