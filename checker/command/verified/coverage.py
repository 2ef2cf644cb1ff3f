"""The choices of a proof that lie outside the Coq theorem. The program would reject them, as if they were false."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from checker.errors import Unproved
from checker.kernel import fields

UNCOVERED = {
    "ranges": ("zonotope",),
    "rule": ("cells", "cones"),
}


def require_covered(ranges: Any, nodes: Any, rules: Sequence[str] = ()) -> None:
    """Raises Unproved. The `rules` lie outside too, for this kind of claim."""
    named = (("rule", fields.mapping(node, "a node").get("rule")) for node in fields.sequence(nodes, "the proof"))
    for part, name in ("ranges", ranges), *named:
        if name in UNCOVERED[part] or (part == "rule" and name in rules):
            raise Unproved(f"the Coq theorem does not cover the {part} {name!r}, which this certificate uses")
