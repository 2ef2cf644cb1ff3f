"""A plant, and what is proved of its closed loop, in words. The equations are never cut short."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from checker.claims.describe import Line, Wording, above, counted, exactly, interval
from checker.claims.numbers import down, up
from checker.kernel import Box, FiniteBox, LoopTheorem
from checker.readers.plants import Description


def plant(description: Description, limit: int | None) -> list[Line]:
    period, listed = description.period, Wording(limit=limit).listed
    time = "in discrete time" if period is None else f"with the controls held for each period of {exactly(period)}"
    mark = "+" if period is None else "'"
    lines: list[Line] = [("Plant", f"exactly this, {time}")]
    for state, text, size in zip(description.states, description.law, description.disturbance, strict=True):
        lines.append(("", f"{state}{mark} = {_shown(text, size)}"))
    named = [f"{x} = {_shown(y)}" if isinstance(y, str) else f"{x} in {interval(y)}" for x, y in description.parameters]
    named += [f"{name} = {_shown(text)}" for name, text in description.definitions]
    lines += [("" if k else "Where", text) for k, text in enumerate(named)]
    seen = ", ".join(map(_shown, description.observations, description.noise))
    lines.append(("Controls", f"{listed(description.controls)} = the model at ({seen})"))
    if description.uncertain:
        lines.append(
            ("Uncertain", "each interval and each ± stands for any values in it, which may change at any time")
        )
    return lines


def conclusions(description: Description, theorem: LoopTheorem, rate: Fraction | None, limit: int | None) -> list[Line]:
    """`rate` is per period."""
    states, wording = description.states, Wording(limit=limit)
    unit, between = ("step", "") if description.period is None else ("period", ", between samples too")

    def row(numbers: Sequence[Fraction]) -> str:
        return f"[{wording.listed(map(exactly, numbers))}]"

    ellipsoid = (
        f"||W (x - c)|| <= 1, with c = {row(theorem.centre)} and W = [{wording.listed(map(row, theorem.weighting))}]"
    )
    again = "it stays there" if theorem.stride == 1 else f"it is back there after every {theorem.stride} more"
    again += " at the samples" * (theorem.stride == 1 and bool(between))
    reached = f"within {counted(theorem.steps, unit)}" if theorem.steps else "from the start"
    contraction = "no contraction is proved"
    if theorem.rate is not None and rate is not None:
        contraction = f"{above(theorem.rate)} per {counted(theorem.stride, unit).removeprefix('1 ')}"
        contraction += f", or {above(rate)} per {unit} on average" * (theorem.stride > 1)
        alike = " that meet the same uncertain values" * bool(description.uncertain)
        contraction += (
            f"  (the distance ||W (x - y)|| of two trajectories from the ellipsoid{alike} is multiplied by at most "
            "this, in real arithmetic)"
        )
    limits = zip(map(_offset, states, theorem.centre), theorem.ultimate, strict=True)
    ultimate = wording.listed(f"|{offset}| <= {above(size, 4)}" for offset, size in limits)
    return [
        (
            "Start",
            f"{boxes(states, theorem.start, limit)}; or in the ellipsoid" if theorem.start else "in the ellipsoid",
        ),
        ("Safe", f"{box(states, theorem.safe, limit)}  (no trajectory from a start ever leaves this{between})"),
        ("Ellipsoid", ellipsoid),
        ("Reached", f"each trajectory is in the ellipsoid {reached}, and {again}"),
        ("Rate", contraction),
        ("In the limit", f"{ultimate}  (at all times from {unit} {theorem.steps + theorem.settling} on)"),
    ]


def box(states: Sequence[str], ends: Box, limit: int | None) -> str:
    return Wording(limit=limit).listed(f"{state} in {interval(pair)}" for state, pair in zip(states, ends, strict=True))


def _inward(lower: Fraction, upper: Fraction) -> tuple[Fraction, Fraction]:
    """A cell's ends are binary fractions, whose decimals are long. A smaller start box claims less."""
    ends = [x if x.denominator % (1 << 20) else rounded(x) for x, rounded in ((lower, up), (upper, down))]
    return (ends[0], ends[1]) if ends[0] <= ends[1] else (lower, upper)


def boxes(states: Sequence[str], parts: Sequence[FiniteBox], limit: int | None) -> str:
    parts = [tuple(_inward(*ends) for ends in part) for part in parts]
    if len(parts) == 1:
        return box(states, parts[0], limit)
    if limit is None or len(parts) <= 3:
        return " or ".join(f"{{{box(states, part, limit)}}}" for part in parts)
    largest = max(parts, key=lambda part: math.prod(high - low or 1 for low, high in part))
    return f"in any of {len(parts)} boxes (see --json), of which the largest is {{{box(states, largest, limit)}}}"


def _shown(expression: str, size: Fraction = Fraction(0)) -> str:
    """With single spaces, since a long run of them could push a term out of sight."""
    return " ".join(expression.split()) + (f" ± {exactly(size)}" if size else "")


def _offset(state: str, centre: Fraction) -> str:
    """The number itself: a name for it could also be that of a parameter."""
    return f"{state} {'-' if centre > 0 else '+'} {exactly(abs(centre))}" if centre else state
