"""The network and the question, as the rules for the upper bound see them.

The output matrix C becomes a last layer, and the matrix T maps the unit ball of directions to tangents of
the inputs. Units are numbered through: the inputs first, then layer after layer. The certificate chooses
a power of two for each unit, which changes no function value but brings the numbers near 1, and a number
of bits. From then on an integer n stands for n / 2^bits.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.claim import Box, Question
from checker.kernel.exact.integers import Index, Integers, Mask, Sparse
from checker.kernel.model.network import IDENTITY, RELU, Activation, Layer, Network

MAX_BITS = 4096


class Rounded(NamedTuple):
    """An affine map, rounded down. In an `inexact` row, each number may be up to 2^-bits too small."""

    weight: Sparse
    bias: Integers
    inexact: Mask


class Stage(NamedTuple):
    """A rescaled layer. A unit is `ranged` if its pre-activation depends only on bounded inputs and known biases."""

    layer: Layer
    units: slice
    relu: Mask
    smooth: dict[Activation, Index]
    ranged: Mask


@dataclass(frozen=True, eq=False)
class Goal:
    """Bound the output norm of `rows @ C J T t` over the directions t that have the `fixed` entries.

    With one row, the goal is the signed value: the ball is symmetric, so the root loses nothing by that.
    """

    rows: Integers
    fixed: dict[int, int] = field(default_factory=dict)


class Problem:
    def __init__(self, network: Network, question: Question, arithmetic: Any) -> None:
        arithmetic = fields.record(arithmetic, "arithmetic", ("bits", "ranges", "units", "directions", "outputs"))
        self.network, self.question, self.arithmetic = network, question, arithmetic
        self.bits = fields.integer(arithmetic["bits"], "the number of bits", 16, MAX_BITS)
        self.one = 1 << self.bits
        self.substitutes = fields.text(arithmetic["ranges"], "ranges", ("linear", "interval")) == "linear"

        outputs = question.output_matrix(network.outputs)
        height = outputs.shape[0]
        layers = [*network.layers, Layer(outputs, (Fraction(0),) * height, (IDENTITY,) * height)]
        ends = list(accumulate([network.inputs, *(layer.width for layer in layers)]))
        self.inputs, self.size = slice(0, network.inputs), ends[-1]

        chosen = fields.sequence(arithmetic["units"], "the units' exponents", ends[-2])
        chosen = [*chosen, *[arithmetic["outputs"]] * height, arithmetic["directions"]]
        exponents = np.array([fields.integer(e, "an exponent", -MAX_BITS, MAX_BITS) for e in chosen])
        factors = [Fraction(2) ** -e for e in exponents.tolist()]
        self.unit: Fraction = factors[-1] / factors[-2]  # the constant is `unit` times that of the rescaled problem

        self.box: Box = tuple(
            (None if low is None else low * factor, None if high is None else high * factor)
            for (low, high), factor in zip(question.intervals(network.inputs), factors[self.inputs], strict=True)
        )
        self.bounded = np.array([network.has_biases and None not in interval for interval in self.box])
        directions = question.direction_matrix(network.inputs)
        self.dimension = directions.shape[1]
        self.directions = directions.rescaled(-exponents[self.inputs], np.full(self.dimension, exponents[-1]))

        self.stages: list[Stage] = []
        before, ranged = self.inputs, self.bounded
        for layer, end in zip(layers, ends[1:], strict=True):
            units = slice(before.stop, end)
            places = defaultdict(list)
            for j, activation in enumerate(layer.activations):
                places[activation].append(j)
            smooth = {name: np.array(js) for name, js in places.items() if name not in (IDENTITY, RELU)}
            unscaled = not any(exponents[units][js].any() for js in smooth.values())
            fields.require(unscaled, "a smooth unit cannot be rescaled")
            weight = layer.weight.rescaled(-exponents[units], exponents[before])
            bias = tuple(b and b * factor for b, factor in zip(layer.bias, factors[units], strict=True))
            ranged = (
                np.bincount(weight.rows[~ranged[weight.columns]], minlength=layer.width) == 0
            ) & network.has_biases
            relu = np.isin(np.arange(layer.width), places[RELU])
            self.stages.append(Stage(Layer(weight, bias, layer.activations), units, relu, smooth, ranged))
            before = units
        self.relu = np.concatenate([np.zeros(network.inputs, bool), *(stage.relu for stage in self.stages)])
        self.ranged = np.concatenate([self.bounded, *(stage.ranged for stage in self.stages)])
        self.rounded = lru_cache(4)(self._rounded)

    @cached_property
    def goal(self) -> Goal:
        return Goal(Integers.of(np.eye(self.stages[-1].layer.width, dtype=np.int64)))

    def _rounded(self, bits: int) -> list[Rounded]:
        """One map per stage, and T at the end."""
        maps = [(stage.layer.weight, stage.layer.bias) for stage in self.stages]
        result = []
        for matrix, bias in [*maps, (self.directions, (Fraction(0),) * self.inputs.stop)]:
            weight, inexact = matrix.rounded(bits)
            inexact |= np.array([(1 << bits) % b.denominator != 0 for b in bias])
            result.append(Rounded(weight, Integers.of([floor(b, bits) for b in bias]), inexact))
        return result


def floor(number: Fraction, bits: int) -> int:
    return (number.numerator << bits) // number.denominator


def ceil(number: Fraction, bits: int) -> int:
    return -floor(-number, bits)
