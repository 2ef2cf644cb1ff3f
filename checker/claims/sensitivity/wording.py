"""The signed slopes in words and as JSON. Outer ends are rounded outward, and inner ends inward."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from checker.claims.describe import DIGITS, SHOWN, Line, Wording, above, below, exactly
from checker.claims.sensitivity.sensors import Group, Sensors
from checker.claims.sensitivity.slopes import SIGNS, Point, Secant, Slope, Slopes

ROWS_PER_ITEM = 4  # a table on a terminal has so many rows for each item that a list may have


def ends(slope: Slope, digits: int = DIGITS) -> dict[str, str | None]:
    return {
        "least": below(slope.least, digits),
        "low": slope.low and above(slope.low.slope, digits),
        "high": slope.high and below(slope.high.slope, digits),
        "most": above(slope.most, digits),
    }


def tabulated(sensors: Sensors, groups: Iterable[Group], cell: Any, limit: int | None) -> list[Line]:
    """A row per group. `cell(k, group)` gives the text for output k."""
    groups, places = list(groups), range(len(sensors.outputs))
    shown = groups[: limit and ROWS_PER_ITEM * limit]
    rows = [[group.label, *(cell(k, group) for k in places)] for group in shown]
    rest = [("", f"and {len(groups) - len(shown)} more rows (see --json)")] * (len(shown) < len(groups))
    return [("", [["", *(output.label for output in sensors.outputs)], *rows]), *rest]


def in_words(sensors: Sensors, slopes: Slopes, limit: int | None) -> list[Line]:
    wording, groups = Wording(sensors.scope.names, limit), {group.inputs[0]: group for group in sensors.singles}
    free = set(sensors.scope.whole.free_inputs(len(sensors.scale)))

    def cell(k: int, group: Group) -> str:
        slope = slopes[k, group.inputs[0]]
        text = "[{least}, {most}]" + " ({low}, {high})" * bool(slope.low)
        return text.format_map(ends(slope, 4)) if group.inputs[0] in free else "fixed"

    meaning = "with their signs: all lie in [least, most], and pairs of points reach (as low as, as high as)"
    lines: list[Line] = [("Slopes", meaning), *tabulated(sensors, groups.values(), cell, limit)]
    by_sign: dict[str, list[tuple[str, str, Slope]]] = {sign: [] for sign in SIGNS}
    for (k, i), slope in slopes.items():
        by_sign[slope.sign] += [(sensors.outputs[k].label, groups[i].label, slope)] * (i in free)
    verbs = {"+": "never falls", "-": "never rises", "0": "does not change"}
    if monotone := [f"{f} {verb} as {x} grows" for sign, verb in verbs.items() for f, x, _ in by_sign[sign]]:
        lines.append(("Monotone", wording.listed(monotone, "; ")))
    if undecided := [f"{f} in {x}" for f, x, _ in by_sign["?"]]:
        lines.append(("Sign unknown", wording.listed(undecided, "; ")))
    mixed, brief = by_sign["~"], Wording(sensors.scope.names)
    shown = mixed[: SHOWN // 3 if limit else 4 * SHOWN]
    for place, (f, x, slope) in enumerate(shown):
        lines.append(("" if place else "Not monotone", f"{f} in {x}"))
        for verb, pair in ("falls", slope.falls), ("rises", slope.rises):
            lines += [("", f"  {verb} {_move(pair, brief)}")] if pair else []
    if len(shown) < len(mixed):
        lines.append(("", f"and {len(mixed) - len(shown)} more (see --json)"))
    return lines


def _move(pair: Secant, wording: Wording) -> str:
    start, end = pair.points()
    if len(start) <= SHOWN:
        return f"from ({point_in_words(start, Wording())}) to ({point_in_words(end, Wording())})"
    return f"from {exactly(start[pair.input])} to {exactly(end[pair.input])}, at {wording.point(pair.star.point)}"


def point_in_words(point: Point, wording: Wording) -> str:
    return ", ".join(f"{wording.input(i)} = " * bool(wording.names) + exactly(x) for i, x in enumerate(point))


def summary(sensors: Sensors, slopes: Slopes) -> dict[str, Any]:
    """`slopes` has a row per output, with null for a group of several inputs. A pair is one of the `points`, with
    the entry's input set to `from` and to `to`."""
    points: dict[int, tuple[int, Point]] = {}  # by identity, since thousands of pairs share a long point

    def pair(secant: Secant | None) -> dict[str, Any] | None:
        if secant is None:
            return None
        point, step = secant.star.point, secant.star.steps[secant.input]
        place, _ = points.setdefault(id(point), (len(points), point))
        start, end = sorted((point[secant.input], point[secant.input] + step))
        return {"point": place, "from": exactly(start), "to": exactly(end)}

    def entry(k: int, group: Group) -> dict[str, Any] | None:
        if len(group.inputs) > 1:
            return None
        slope = slopes[k, group.inputs[0]]
        return {**ends(slope), "sign": SIGNS[slope.sign], "falls": pair(slope.falls), "rises": pair(slope.rises)}

    rows = [[entry(k, group) for group in sensors.groups] for k in range(len(sensors.outputs))] if slopes else None
    return {"slopes": rows, "points": [[*map(exactly, point)] for _, point in points.values()]}
