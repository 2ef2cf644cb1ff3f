"""The rules of a proof that lie outside the Coq theorem. The program would reject them, as if they were false."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from checker.errors import Unproved
from checker.kernel import fields

UNCOVERED = ("cones",)


def require_covered(nodes: Any, rules: Sequence[str] = ()) -> None:
    """Raises Unproved. The `rules` lie outside too, for this kind of claim."""
    for node in fields.sequence(nodes, "the proof"):
        if (name := fields.mapping(node, "a node").get("rule")) in (*UNCOVERED, *rules):
            raise Unproved(f"the Coq theorem does not cover the rule {name!r}, which this certificate uses")
