"""The network and the question, as the rules for the upper bound see them.

The output matrix C becomes a last layer, and the matrix T maps the unit ball of directions to tangents of
the inputs. Units are numbered through: the inputs first, then layer after layer. The certificate chooses
a power of two for each unit, which changes no function value but brings the numbers near 1, and a number
of bits. From then on an integer n stands for n / 2^bits.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.claim import Question
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.activations import IDENTITY, RELU, Activation, Smooth
from checker.kernel.model.domains import Box
from checker.kernel.model.network import Layer, Network
from checker.kernel.model.operators import IntegerOperator, Operator

MAX_BITS = 4096
MAX_LONG_WORK = 1 << 40  # for weights of over 256 bits: the products in one pass of CROWN, times those bits squared
MAX_ROW_WORK = 1 << 28  # for more rows of C than outputs: rows squared, times bits


class Defaults(NamedTuple):
    """The choices that the kernel makes where a proof says nothing. None bears on soundness.

    A proof's numbers are fitted to them, so a certificate names its set. A better choice is a new set.
    """

    pieces: int  # in which a smooth activation's graph is enclosed
    enumerated: int  # up to so many free directions, a zonotope leaf tries the vertices of the cube in turn
    enumerated_for_sums: int  # the same where the output norm adds several rows up, and trying them gains most


DEFAULTS = {1: Defaults(4, 5, 10)}  # set 1 also has the bounding lines of activations.py


class Rounded(NamedTuple):
    """An affine map in integers. In an `inexact` row, each number may be off by up to 1."""

    weight: IntegerOperator
    bias: Integers
    inexact: Mask


@dataclass(frozen=True, eq=False)
class Stage:
    """A rescaled layer. A unit `has_bounds` if its pre-activation depends only on bounded inputs and known biases."""

    weight: Operator
    offset: Operator  # the biases, as a matrix of one column
    groups: dict[Activation, Index]
    units: slice
    has_bounds: Mask

    @property
    def width(self) -> int:
        return self.weight.shape[0]

    @cached_property
    def relu(self) -> Mask:
        return np.bincount(self.groups.get(RELU, np.zeros(0, np.intp)), minlength=self.width) > 0

    @cached_property
    def smooth(self) -> dict[Activation, Index]:
        return {activation: units for activation, units in self.groups.items() if isinstance(activation, Smooth)}

    @cached_property
    def bias(self) -> list[Fraction]:
        """Raises Rejected if one is irrational."""
        return self.offset.apply([Fraction(1)])

    @cached_property
    def relaxed(self) -> dict[Activation, Any]:
        """The units that have bounds and are not the identity, by activation. A whole layer is a slice."""
        bounded = {kind: at[self.has_bounds[at]] for kind, at in self.groups.items() if kind != IDENTITY}
        return {kind: slice(None) if len(at) == self.width else at for kind, at in bounded.items() if len(at)}


class Problem:
    def __init__(self, network: Network, question: Question, arithmetic: Any) -> None:
        keys = "bits", "defaults", "ranges", "units", "directions", "outputs"
        self.network, self.question, self.arithmetic = network, question, fields.record(arithmetic, "arithmetic", keys)
        self.defaults = DEFAULTS[fields.integer(arithmetic["defaults"], "the set of defaults", 1, len(DEFAULTS))]
        self.ranges = fields.text(arithmetic["ranges"], "ranges", ("linear", "interval", "zonotope"))
        self.uses_crown = self.ranges == "linear"

        outputs = question.output_matrix(network.outputs)
        height = outputs.shape[0]
        layers = [
            *network.layers,
            Layer(outputs, Palette.constant(Fraction(0), height), Palette.constant(IDENTITY, height)),
        ]
        ends = list(accumulate([network.inputs, *(layer.width for layer in layers)]))
        self.inputs, self.size = slice(0, network.inputs), ends[-1]

        chosen = fields.sequence(arithmetic["units"], "the units' exponents", ends[-2])
        chosen = [*chosen, *[arithmetic["outputs"]] * height, arithmetic["directions"]]
        exponents = np.array(fields.integers(chosen, "the exponents", None, -MAX_BITS, MAX_BITS), np.int32)
        self.unit = Fraction(2) ** (
            chosen[-2] - chosen[-1]
        )  # the constant is `unit` times that of the rescaled problem

        factors = {e: Fraction(2) ** -e for e in set(chosen[self.inputs])}
        self.box: Box = tuple(
            (None if lower is None else lower * factors[e], None if upper is None else upper * factors[e])
            for (lower, upper), e in zip(question.domain.hull(network.inputs), chosen[self.inputs], strict=True)
        )
        self.bounded = np.array([network.has_biases and a is not None and b is not None for a, b in self.box])
        directions = question.direction_matrix(network.inputs)
        self.dimension = directions.shape[1]
        self.directions = directions.rescaled(-exponents[self.inputs], np.full(self.dimension, exponents[-1]))

        self.stages: list[Stage] = []
        before, has_bounds = self.inputs, self.bounded
        for layer, end in zip(layers, ends[1:], strict=True):
            units = slice(before.stop, end)
            weight = layer.weight.rescaled(-exponents[units], exponents[before])
            offset = layer.offset.rescaled(-exponents[units], np.zeros(1, np.int32))
            before, has_bounds = units, (weight.nonzeros(~has_bounds) == 0) & network.has_biases
            self.stages.append(stage := Stage(weight, offset, layer.groups, units, has_bounds))
            unscaled = not any(exponents[units][at].any() for at in stage.smooth.values())
            fields.require(unscaled, "a smooth unit cannot be rescaled")  # only ReLU and the identity commute with that
        self.relu = np.concatenate([np.zeros(network.inputs, bool), *(stage.relu for stage in self.stages)])
        self.has_bounds = np.concatenate([self.bounded, *(stage.has_bounds for stage in self.stages)])
        blocks = [block for stage in self.stages for block in stage.weight.blocks]
        self._growth = max(int(block.exponents.max(where=block.mantissas.nonzero, initial=0)) for block in blocks)
        self.bits = self.precision(arithmetic["bits"], "the number of bits", 16)
        self.one = 1 << self.bits
        self.length = self.bits + 2 * int(abs(exponents).max())  # of a bound or an exact weight, as far as it is chosen
        self.rounded = lru_cache(4)(self._rounded)

    def precision(self, value: Any, what: str, least: int) -> int:
        """A number of binary places, as a certificate states it."""
        bits = fields.integer(value, what, least, MAX_BITS)
        length, rows = bits + self._growth, self.stages[-1].width  # the exponents can lengthen the rounded weights
        products = (self.size - self.inputs.stop) * sum(stage.weight.size for stage in self.stages)
        cheap = length <= 256 or length**2 * products <= MAX_LONG_WORK
        fields.require(cheap, f"weights of {length} bits are past the limit on work for a network of this size")
        cheap = rows <= self.network.outputs or rows**2 * length <= MAX_ROW_WORK
        fields.require(cheap, f"an output matrix of {rows} rows is past the limit on work at {length} bits")
        return bits

    def _rounded(self, bits: int) -> list[Rounded]:
        """One map per stage, and T at the end."""
        result = []
        for stage in self.stages:
            (weight, inexact), (offset, moved) = stage.weight.rounded(bits), stage.offset.rounded(bits)
            result.append(Rounded(weight, offset.take(np.arange(stage.width))[:, 0], inexact | moved))
        weight, inexact = self.directions.rounded(bits)
        return [*result, Rounded(weight, Integers.zeros(self.inputs.stop), inexact)]
