"""The largest value of some rows on a domain."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from certify.runtime.budget import Budget
from checker.kernel import Combinations, Domain, Values, ValueTheorem


class Peak(NamedTuple):
    theorem: ValueTheorem
    proof: dict[str, Any]
    point: Sequence[Fraction]


def peak(values: Values, domain: Domain, rows: Combinations, budget: Budget, *, enough: Fraction | None = None) -> Peak:
    """By one pass of CROWN."""
    proof, box = {"ranges": "linear", "nodes": [{"rule": "value"}]}, domain.box or ()
    point = domain.ball.centre if domain.ball else [((low or 0) + (high or 0)) / Fraction(2) for low, high in box]
    return Peak(values.verify(domain, rows, proof), proof, point)
