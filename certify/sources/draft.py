"""What each framework makes of its object: a file, and a way to test that file against the object."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from checker.kernel import Array


class Draft(NamedTuple):
    """`run` is the object's own function of a flat input, in the precision `epsilon`. It is tried in the `box`."""

    path: Path
    run: Callable[[Array], Array] | None = None
    epsilon: float = 0.0
    box: Any = None
