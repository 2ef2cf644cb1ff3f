"""What `certify.loop` knows when it has not proved the claim."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from certify.search.loops import Escape
from certify.tasks.derived import Derived
from certify.tasks.portrait import Scene
from checker.claims.describe import SHOWN, Wording, below, counted, exactly, interval
from checker.claims.loop import wording
from checker.claims.loop.safety import Safety
from checker.errors import InputError
from checker.kernel import Array
from checker.system.files import Location


class NotFound(Exception):
    """No certificate was found for all that was asked. That alone does not show the loop to be unsafe or unstable.

    `escape` is a simulated trajectory that leaves the safe box, if one was found. `part` is a result, accepted by the
    checker, for the `share` of the start box that is not `open`. A linear plant on a box has none of these.
    """

    def __init__(
        self,
        cause: str,
        scene: Scene | None = None,
        escape: Escape | None = None,
        part: Derived[Safety] | None = None,
        share: Fraction = Fraction(0),
        axes: Any = None,
    ) -> None:
        super().__init__(cause)
        self.scene, self.escape, self.part, self.share, self.axes = scene, escape, part, share, axes
        self.open = tuple(scene.open) if scene else ()

    def plot(self, path: Location, axes: Any = None) -> None:
        from certify.tasks.plots import plot

        if self.scene is None:
            raise InputError("a linear plant on a box has no picture unless its claim is proved")
        plot(self.scene, path, self.axes if axes is None else axes)

    def words(self) -> list[tuple[str, str]]:
        if self.scene is None:
            return []
        lines = [] if self.escape is None else _told(self.escape, self.scene)
        if self.open:
            lines.append(("Not proved", wording.boxes(self.scene.description.states, self.open, SHOWN)))
        if self.part is not None:
            share = f"{below(100 * self.share, 3)}% of the start box" if self.share else "the ellipsoid"
            lines += [("Proved", f"only the following, for {share}"), *self.part.claim.checked(self.part.model).words]
        return lines

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"status": "not found", "message": str(self)}
        if self.scene is None:
            return found
        names, escape = self.scene.description.states, self.escape
        return found | {
            "states": [*names],
            "escape": escape
            and {
                "state": names[escape.which],
                "time": float(escape.times[-1]),
                "times": escape.times.tolist(),
                "states": [[x if math.isfinite(x) else None for x in row] for row in escape.states.tolist()],
                "parameters": dict(zip(self.scene.description.uncertain, escape.parameters.T.tolist(), strict=True)),
            },
            "share": below(self.share),
            "open": [[[*map(exactly, ends)] for ends in box] for box in self.open],
            "part": self.part and self.part.claim.checked(self.part.model).summary,
        }


def _told(escape: Escape, scene: Scene) -> list[tuple[str, str]]:
    description, listed = scene.description, Wording().listed

    def point(x: Array) -> str:
        return listed(f"{name} = {value:.7g}" for name, value in zip(description.states, x, strict=True))

    name, value = description.states[escape.which], escape.states[-1, escape.which]
    if not math.isfinite(value):
        fault = f"leaves {name} undefined or infinite"
    else:
        unbounded = scene.safe[escape.which][int(value > 0)] is None and abs(value) > 1e20
        fault = f"has {name} = {value:.7g}, " + (
            "and diverges" if unbounded else f"outside {interval(scene.safe[escape.which])},"
        )
    when = f"at {'step' if description.period is None else 'time'} {escape.times[-1]:.7g}"
    lines = [
        ("Escape", f"a trajectory, simulated in floating point, {fault} {when}"),
        ("From", point(escape.states[0])),
    ]
    if description.uncertain and len(escape.parameters):
        columns = zip(description.uncertain, escape.parameters.T, strict=True)
        switching = f"switching between its ends over {counted(len(escape.parameters), 'period')} (see --json)"
        lines.append(
            ("With", listed(f"{x} = {c[0]:.7g}" if c.min() == c.max() else f"{x} {switching}" for x, c in columns))
        )
    return lines
