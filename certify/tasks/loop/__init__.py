"""certify.loop: safety for all time, or for a linear plant on a box, contraction in each step."""

from __future__ import annotations

from typing import Any, Unpack

from certify.tasks.derived import Common, Derived
from certify.tasks.loop import contraction, safety
from certify.tasks.loop.failure import NotFound
from checker.readers.plants import is_one_step, with_boxes

__all__ = ["NotFound", "loop"]


def loop(
    model: Any, plant: Any, *, start: Any = None, safe: Any = None, axes: Any = None, **common: Unpack[Common]
) -> Derived[Any]:
    """`plant` is a TOML file's path, or a dict with its keys. `start` and `safe` replace its own, and its `box`. `axes`
    are the two states of the plot. Raises NotFound unless all that was asked is proved."""
    given = with_boxes(plant, start, safe)
    return (contraction if is_one_step(given) else safety).certified(model, given, axes, common)
