"""From a finished search to the claim and its certificate."""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.tasks.radius.goals import Work
from checker.claims.numbers import down
from checker.claims.radius import FORMAT, Radii
from checker.claims.radius.checking import MAX_HELD
from checker.claims.scope import strings
from checker.elaborate.packing import pack
from checker.readers.domains.exact_points import Points

PLAIN = 1000  # numbers, up to which a certificate lists its points legibly


def held(points: Points) -> dict[str, Any]:
    """The claim's field for the points, unless there are too many."""
    if points.entries.size > MAX_HELD:
        return {}
    listed = points.listed()
    values = [*map(str, listed.values)]
    if points.entries.size <= PLAIN:
        return {"points": np.array(values, object)[listed.entries].tolist()}
    return {"points": {"values": values, "places": pack(listed.entries)}}


def concluded(work: Work, points: dict[str, Any]) -> tuple[Radii, dict[str, Any]]:
    """Only the checker's `Evidence` gives the numbers."""
    evidence, everyone = work.evidence, range(len(work.evidence.classifier.points))
    classes = (*evidence.leads.classes, *[None] * (len(everyone) - len(evidence.leads.classes)))
    reached = evidence.all_reached(everyone)
    radii = tuple(down(radius) for radius, _ in reached)
    claim = Radii(evidence, classes, radii, tuple(map(evidence.upper.get, everyone)), work.target)
    return claim, {
        "format": FORMAT,
        "claim": claim.to_json() | points,
        "proofs": [work.certificates[margin] for margin in evidence.constants.theorems],
        "shared": work.shared and work.shared.json,
        "near": strings([near for _, near in reached]),
        "values": [work.values[p] for p in sorted(work.values)],
        "attacks": [work.attacks[p] for p in sorted(work.attacks)],
    }
