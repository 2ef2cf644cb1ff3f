"""Find the cases that some leaves of a proof must prove, without checking the rest of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from checker.kernel.proof import Proof
from checker.kernel.rules.case import Case
from checker.kernel.rules.crown import root


def subtrees(proof: Proof, leaves: Collection[int]) -> Iterator[tuple[int, Case]]:
    """Each of these leaves, and each largest subtree that has none of them, with its case."""
    above = [False] * len(proof.nodes)  # whether one of the leaves lies below a node
    for k in reversed(range(len(above))):
        above[k] = any(above[child] or child in leaves for child in proof.children[k])
    stack: Any = [(0, root(proof.problem))]
    while stack:
        k, case = stack.pop()
        if above[k]:
            stack += proof.step(k, case, None)
        else:
            yield k, case
