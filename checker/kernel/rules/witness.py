"""The lower bound: two points of the domain, evaluated exactly or else enclosed."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.claim import Question
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals
from checker.kernel.model.network import Network


class Witness(NamedTuple):
    """If the network's biases are unknown, the witness may choose `biases` for each layer. Otherwise they are 0."""

    x: tuple[Fraction, ...]
    y: tuple[Fraction, ...]
    biases: tuple[tuple[Fraction, ...], ...] | None = None

    @staticmethod
    def decode(witness: Any, network: Network) -> Witness:
        fields.record(witness, "the witness", ("x", "y"), () if network.has_biases else ("biases",))
        x, y = (fields.numbers(witness[key], f"the witness's {key}", network.inputs) for key in "xy")
        if "biases" not in witness:
            return Witness(x, y)
        pairs = zip(network.layers, fields.sequence(witness["biases"], "the biases", len(network.layers)), strict=True)
        return Witness(x, y, tuple(fields.numbers(bias, "a bias", layer.width) for layer, bias in pairs))

    def to_json(self) -> dict[str, Any]:
        biases = {} if self.biases is None else {"biases": [[*map(str, bias)] for bias in self.biases]}
        return {"x": [*map(str, self.x)], "y": [*map(str, self.y)], **biases}

    def objection(self, question: Question) -> str:
        """Why the points are no pair that the question is about, or nothing."""
        moved = {i for i, (a, b) in enumerate(zip(self.x, self.y, strict=True)) if a != b}
        if not (question.contains(self.x) and question.contains(self.y)):
            return "a point of the witness lies outside the domain"
        if not moved <= set(question.free_inputs(len(self.x))):
            return "the witness's points differ in a masked input"
        return "" if moved else "the witness's two points are equal"

    def squared_slope(self, network: Network, question: Question) -> Fraction:
        """At most the square of the slope between the two points."""
        fields.require(not (objection := self.objection(question)), objection)
        if self.biases is not None:
            pairs = zip(network.layers, self.biases, strict=True)
            network = Network(tuple(replace(layer, bias=Palette.of(bias)) for layer, bias in pairs))
        centres, radii = _evaluated(network, self.x + self.y)
        matrix, (values, common) = question.output_matrix(network.outputs), centres
        change = matrix.forward(Rationals(values[:1] - values[1:], common)).fractions()
        doubt = matrix.forward(radii.at(np.s_[:1]).plus(radii.at(np.s_[1:])), absolute=True).fractions()
        at_least = [max(abs(centre) - radius, Fraction(0)) for centre, radius in zip(change, doubt, strict=True)]
        return question.output_norm.squared(at_least) / question.squared_distance(self.x, self.y)


@lru_cache(2)  # the search has had the same pair evaluated just before the check
def _evaluated(network: Network, both: tuple[Fraction, ...]) -> tuple[Rationals, Rationals]:
    return network.evaluate(Rationals.of(both).at(np.arange(len(both)).reshape(2, -1)))
