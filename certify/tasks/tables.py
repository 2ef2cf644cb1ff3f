"""A derived claim's numbers as CSV, rounded in the safe direction."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence

from checker.claims.describe import above, below, exactly
from checker.claims.loop.contraction import Loop
from checker.claims.loop.safety import Safety
from checker.claims.radius import Radii
from checker.claims.sensitivity import Sensitivity
from checker.claims.sensitivity.slopes import SIGNS
from checker.claims.sensitivity.wording import ends
from checker.system.files import Kind, Location, write

HEADERS = {
    "sensitivity": ("output", "input", "upper", "lower"),
    "slopes": ("output", "input", "upper", "lower", "least", "low", "high", "most", "sign"),
    "noise": ("output", "change", "attained"),
    "radius": ("point", "label", "class", "radius"),
    "loop": ("state", "center", "disturbance", "ultimate"),
    "compare": ("method", "upper", "lower", "solve_seconds", "check_seconds", "note"),
}
TABLE = Kind.starting(
    "a table that lipcert wrote", f"({'|'.join(map(','.join, HEADERS.values()))})(,name|,upper)?\r?\n".encode()
)


def write_table(claim: Sensitivity | Radii | Loop | Safety, path: Location) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(_rows(claim))
    write(text.getvalue().encode(), path, TABLE)


def _rows(claim: Sensitivity | Radii | Loop | Safety) -> Iterator[Sequence[object]]:
    if isinstance(claim, Sensitivity) and not claim.sensors.constants:
        yield HEADERS["noise"]
        for k, (output, change) in enumerate(zip(claim.sensors.outputs, claim.changes or (), strict=True)):
            yield _text(output.name), above(change), claim.attained and below(claim.attained[k])
    elif isinstance(claim, Sensitivity):
        yield HEADERS["slopes" if claim.slopes else "sensitivity"]
        for k, output in enumerate(claim.sensors.outputs):
            for group, upper, lower in zip(claim.sensors.groups, claim.upper[k], claim.lower[k], strict=True):
                slope = claim.slopes[k, group.inputs[0]] if len(group.inputs) == 1 else None
                signed = [*ends(slope).values(), SIGNS[slope.sign]] if slope else [None] * 5 * bool(claim.slopes)
                yield _text(output.name), _text(group.name), above(upper), below(lower), *signed
    elif isinstance(claim, Radii):
        yield *HEADERS["radius"], "upper"
        labels = claim.classifier.labels or [None] * len(claim.radii)
        broken = (None if end is None else above(end) for end in claim.upper)
        yield from zip(range(len(labels)), labels, claim.classes, map(below, claim.radii), broken, strict=True)
    elif isinstance(claim, Safety):
        yield *HEADERS["loop"], "name"
        columns = claim.theorem.centre, claim.description.disturbance, claim.ultimate, claim.description.states
        for i, (center, size, ultimate, name) in enumerate(zip(*columns, strict=True)):
            yield i, exactly(center), exactly(size), above(ultimate), name
    else:
        names = claim.system.scope.names
        yield *HEADERS["loop"], *["name"] * bool(names)
        for i, (center, size) in enumerate(zip(claim.system.center, claim.disturbance, strict=True)):
            yield i, exactly(center), exactly(size), above(claim.ultimate[i]), *map(_text, names[i : i + 1])


def _text(name: str) -> str:
    """A spreadsheet must not take it for a formula."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name
