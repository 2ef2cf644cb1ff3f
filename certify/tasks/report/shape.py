"""The shape of accepted proofs: which rules they use, and how deep their leaves lie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

BARS = 40

RULES = {
    "split": "Two cases: the halves of an input's interval, or the phases of a ReLU.",
    "rows": "A case for each output, or for each combination of the outputs' signs.",
    "direction": "A case for each sign of one entry of the direction.",
    "vertices": "A case for each vertex of the unit ball of directions.",
    "lines": "Tighter ranges for some units, from chosen bounding lines.",
    "flat": "Kinks that meet only on a thin set, where their phases do not matter.",
    "faces": "A case for each face of a box, for the network with all its biases times one more input.",
    "coupled": "Leaf: CROWN on the backward pass, with each smooth unit's slope tied to the inputs.",
    "gradient": "Leaf: CROWN on the backward pass, which puts each unit's covector between two chords.",
    "forward": "Leaf: interval arithmetic on the tangents, from the inputs to the outputs.",
    "cells": "Leaf: the inputs are halved into cells, and on each the Jacobian is affine in them, up to a remainder.",
    "cones": "Leaf: such cells fill a box, and cones over its faces cover the rest of an unbounded domain.",
    "interval": "Leaf: the Jacobian is enclosed in intervals.",
    "linear": "Leaf: the Jacobian is enclosed with a noise symbol for each unstable unit.",
    "unstable": "Leaf: one semidefinite matrix, with a row for each unstable unit.",
    "empty": "Leaf: multipliers show that no input has these phases.",
    "sos": "Leaf: a sum-of-squares identity, with a positive semidefinite Gram matrix.",
    "layers": "Leaf: a quadratic form that bounds the tangents, passed from layer to layer.",
    "value": "Leaf: CROWN's backward pass bounds a value, perhaps with the shared matrix.",
}


class Shape(NamedTuple):
    """`rules` holds (name, count, meaning), and `bars` (least depth, greatest depth, leaves)."""

    nodes: int
    leaves: int
    depth: int
    rules: list[tuple[str, int, str]]
    bars: list[tuple[int, int, int]]
    cuts: int
    factors: int


def shape(proofs: Iterable[list[dict[str, Any]]]) -> Shape:
    rules, depths, cuts, factors = Counter[str](), Counter[int](), 0, 0
    for proof in proofs:
        waiting = [0]
        for node in proof:
            depth = waiting.pop()
            rules[node["rule"]] += 1
            if "cases" in node:
                waiting += [depth + 1] * node["cases"]
            else:
                depths[depth] += 1
                cuts += len(node.get("cuts", ()))
                factors += len(node.get("sealed", ()))
    deepest = max(depths, default=0)
    step = deepest // BARS + 1
    bars = [(d, d + step - 1, sum(depths[k] for k in range(d, d + step))) for d in range(0, deepest + 1, step)]
    counted = [(rule, rules[rule], RULES.get(rule, "")) for rule in RULES | rules if rules[rule]]
    return Shape(rules.total(), depths.total(), deepest, counted, bars, cuts, factors)
