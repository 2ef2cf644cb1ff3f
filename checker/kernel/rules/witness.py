"""The lower bound: two points of the domain, evaluated exactly or, past a smooth unit, enclosed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias

from checker.kernel import fields
from checker.kernel.claim import Question, contains
from checker.kernel.exact.matrix import Matrix
from checker.kernel.model import smooth
from checker.kernel.model.network import IDENTITY, RELU, Activation, Network

Vector: TypeAlias = Sequence[Fraction]


def evaluate(network: Network, point: Vector) -> tuple[list[Fraction], list[Fraction]]:
    """(centres, radii) of intervals that hold the outputs. The radii are 0 if no unit is smooth."""
    centres, radii = list(point), [Fraction(0)] * len(point)
    for layer in network.layers:
        sums, spreads = _affine(layer.weight, centres, radii)
        units = zip(layer.activations, sums, layer.bias, spreads, strict=True)
        results = [_activate(activation, total + bias, spread) for activation, total, bias, spread in units]
        centres, radii = [centre for centre, _ in results], [radius for _, radius in results]
    return centres, radii


def _affine(matrix: Matrix, centres: Vector, radii: Vector) -> tuple[list[Fraction], list[Fraction]]:
    return matrix.apply(centres), matrix.apply_absolute(radii) if any(radii) else [Fraction(0)] * matrix.shape[0]


def _activate(activation: Activation, z: Fraction, radius: Fraction) -> tuple[Fraction, Fraction]:
    if activation == IDENTITY:
        return z, radius
    if activation == RELU:
        return (Fraction(0), Fraction(0)) if z + radius <= 0 else (max(z, Fraction(0)), radius)
    low, high = smooth.values(activation, z)
    steepest = math.ceil(max(map(abs, smooth.slopes(activation))))
    return (low + high) / 2, (high - low) / 2 + steepest * radius


def squared_norm(vector: Vector, norm: str) -> Fraction:
    if norm == "2":
        return sum((entry * entry for entry in vector), Fraction(0))
    return (max(map(abs, vector)) if norm == "inf" else sum(map(abs, vector), Fraction(0))) ** 2


def squared_slope(network: Network, question: Question, witness: Any) -> Fraction:
    """At most the square of the slope between the witness's points."""
    witness = fields.record(witness, "the witness", ("x", "y"), () if network.has_biases else ("biases",))
    x, y = (fields.numbers(witness[key], f"the witness's {key}", network.inputs) for key in "xy")
    for point in x, y:
        inside = any(contains(box, point) for box in question.union or [question.intervals(network.inputs)])
        fields.require(inside, "a point of the witness lies outside the domain")
    step = [a - b for a, b in zip(x, y, strict=True)]
    moved = {i for i, difference in enumerate(step) if difference}
    fields.require(moved, "the witness's two points are equal")
    fields.require(moved <= set(question.free_inputs(network.inputs)), "the witness's points differ in a masked input")
    if "biases" in witness:
        pairs = zip(network.layers, fields.sequence(witness["biases"], "the biases", len(network.layers)), strict=True)
        network = Network(tuple(replace(layer, bias=fields.numbers(b, "a bias", layer.width)) for layer, b in pairs))
    if question.weighting is not None:
        step = Matrix.from_rows(network.inputs, question.weighting).apply(step)

    (first, first_radii), (second, second_radii) = evaluate(network, x), evaluate(network, y)
    change, doubt = _affine(
        question.output_matrix(network.outputs),
        [a - b for a, b in zip(first, second, strict=True)],
        [a + b for a, b in zip(first_radii, second_radii, strict=True)],
    )
    at_least = [max(abs(centre) - radius, Fraction(0)) for centre, radius in zip(change, doubt, strict=True)]
    return squared_norm(at_least, question.output_norm) / squared_norm(step, question.norm)
