"""A head, such as a final Clip or tanh, scales each slope by a factor from 0 to 1, and so keeps its sign."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

from checker.kernel import IDENTITY, Network, Palette, Question, never_falls

MAX_LAYERS = 8


def without_head(network: Network, question: Question) -> tuple[Network, Question] | None:
    """The first layers, and a question about them. Each slope of the given one, whose rows each have one output, is
    the same pair's slope there times such a factor. None if there is no head."""
    rows, found, bent = [next(iter(row.items())) for row in question.outputs or ()], None, False
    for depth in range(len(network.layers))[::-1][:MAX_LAYERS]:
        # Throughout, row (unit, gain) changes by gain · factor times the change of that unit's output in this layer.
        layer = network.layers[depth]
        kinds = [layer.activations[unit] for unit, _ in rows]
        if not all(kind.slopes and never_falls(kind) for kind in kinds):
            break
        rows = [(unit, gain * kind.slopes[1]) for (unit, gain), kind in zip(rows, kinds, strict=True) if kind.slopes]
        if bent := bent or any(kind != IDENTITY for kind in kinds):
            found = depth, rows
        if layer.irrational or (layer.weight.nonzeros()[[unit for unit, _ in rows]] != 1).any():
            break
        rows = [(before, gain * weight) for unit, gain in rows for before, weight in layer.weight.row(unit).items()]
    if found is None:
        return None
    depth, rows = found
    last = replace(network.layers[depth], activations=Palette.constant(IDENTITY, network.layers[depth].width))
    body = Network((*network.layers[:depth], last), network.has_biases)
    return body, replace(question, digest=body.digest, outputs=tuple({unit: Fraction(gain)} for unit, gain in rows))
