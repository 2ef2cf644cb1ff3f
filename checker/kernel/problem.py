"""The network and the question, as the rules for the upper bound see them.

The output matrix C becomes a last layer, and the matrix T maps the unit ball of directions to tangents of
the inputs. Units are numbered through: the inputs first, then layer after layer. The certificate chooses
a power of two for each unit, which changes no function value but brings the numbers near 1, and a number
of bits. From then on an integer n stands for n / 2^bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from checker.errors import rejecting
from checker.kernel import fields
from checker.kernel.claim import Question
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import ceil
from checker.kernel.model.activations import IDENTITY, RELU, Activation, Envelope, Smooth
from checker.kernel.model.domains import Box, Domain, within
from checker.kernel.model.network import Layer, Network
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import IntegerOperator, Operator
from checker.kernel.model.patches import Patch, tiles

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
    on_grid: bool = False  # whether a smooth unit's interval is widened to a grid, and its lines have the chord's slope


DEFAULTS = {1: Defaults(4, 5, 10, on_grid=True), 2: Defaults(5, 5, 10), 3: Defaults(31, 5, 10)}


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


@dataclass(frozen=True, eq=False)
class Axes:
    """The shape of a ball: `matrix` is T as it would be without a mask, `inverse` is W, and `first` the first layer."""

    norm: Norm
    diagonal: bool
    matrix: Rounded
    inverse: Rounded
    first: Rounded
    bits: int

    def dual(self, covectors: Patch) -> Integers:
        """Per row v, at least v·T t for all ||t|| <= 1."""
        length = self.norm.dual.lengths(abs(covectors.backward(self.matrix.weight).values).ceil(self.bits))
        # Rounding moves each entry in an inexact row of T by less than 2^-bits.
        moved = (abs(covectors.values) * self.matrix.inexact[covectors.units]).sum(1)
        return length + (moved * (1 if self.diagonal else self.matrix.weight.shape[1])).ceil(self.bits)

    @cached_property
    def lengths(self) -> Integers:
        """If T is diagonal, about how far a direction moves each input."""
        return self.matrix.weight.absolute.forward(Integers.of(np.ones((1, self.matrix.weight.shape[1]), bool)))[0]

    @cached_property
    def gains(self) -> Integers:
        """`dual` of each row of the first layer's rounded weights."""
        weight = self.first.weight
        groups = tiles(weight, np.arange(weight.shape[0]), weight.shape[1])
        found = Integers.join([self.dual(Patch.of_rows(weight, rows)) for rows in groups])
        return found[np.argsort(np.concatenate(groups))].measure()


class RoundedBall(NamedTuple):
    """Each point of the domain is c + T t, with ||t|| <= radius, and centre <= c <= centre + inexact."""

    centre: Integers
    inexact: Mask
    radius: int
    axes: Axes


class Problem:
    def __init__(self, network: Network, question: Question, arithmetic: Any) -> None:
        keys = "bits", "defaults", "ranges", "units", "directions", "outputs"
        self.network, self.arithmetic = network, fields.record(arithmetic, "arithmetic", keys)
        last = len(DEFAULTS) if network.smooth else 1  # the later sets differ only for smooth units
        self.defaults = DEFAULTS[fields.integer(arithmetic["defaults"], "the set of defaults", 1, last)]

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

        self._exponents, self._whole = exponents, question
        self.directions = self._directions(question)
        self.dimension = self.directions.shape[1]

        self.stages: list[Stage] = []
        before = self.inputs
        for layer, end in zip(layers, ends[1:], strict=True):
            units = slice(before.stop, end)
            weight = layer.weight.rescaled(-exponents[units], exponents[before])
            offset = layer.offset.rescaled(-exponents[units], np.zeros(1, np.int32))
            before = units
            self.stages.append(stage := Stage(weight, offset, layer.groups, units, np.zeros(layer.width, bool)))
            unscaled = not any(exponents[units][at].any() for at in stage.smooth.values())
            fields.require(unscaled, "a smooth unit cannot be rescaled")  # only ReLU and the identity commute with that
        self.relu = np.concatenate([np.zeros(network.inputs, bool), *(stage.relu for stage in self.stages)])
        blocks = [block for stage in self.stages for block in stage.weight.blocks]
        self._growth = max(int(block.exponents.max(where=block.mantissas.nonzero, initial=0)) for block in blocks)
        self.bits = self.precision(arithmetic["bits"], "the number of bits", 16)
        self.one = 1 << self.bits
        self.length = self.bits + 2 * int(abs(exponents).max())  # of a bound or an exact weight, as far as it is chosen
        self.rounded = lru_cache(4)(self._rounded)
        self._axes, self._bounded_stages = cache(self._rounded_axes), lru_cache(2)(partial(_with_bounds, self.stages))
        self._enter(question, arithmetic["ranges"])

    def on(self, domain: Domain, ranges: str) -> Problem:
        """The problem on a part of the domain. It shares the rounded weights and the directions."""
        inputs, whole = self.inputs.stop, self._whole.domain
        with rejecting():
            domain.validate(inputs)
        inside = whole.box is None or within(domain.hull(inputs), whole.box)
        fields.require(inside and whole.ball in (None, domain.ball), "a part of the domain must lie in the domain")
        part = copy(self)
        vars(part).pop("box", None)
        part._enter(replace(self._whole, domain=domain), ranges)
        return part

    def _enter(self, question: Question, ranges: Any) -> None:
        """Set all that depends on the domain. `ends` encloses each bounded input, and is 0 for the others."""
        self.question, self.ranges = question, fields.text(ranges, "ranges", ("linear", "interval", "zonotope"))
        self.arithmetic, self.uses_crown = self.arithmetic | {"ranges": ranges}, ranges == "linear"
        known, box, ball = self.network.has_biases, question.domain.hull(self.inputs.stop), question.domain.ball
        self.bounded = np.array([known and lower is not None and upper is not None for lower, upper in box])
        self.stages = self._bounded_stages(self.bounded.tobytes(), known)
        self.has_bounds = np.concatenate([self.bounded, *(stage.has_bounds for stage in self.stages)])
        lower, upper = zip(*box, strict=True)
        self.ends = self._scaled(lower, 1) * self.bounded, -self._scaled(upper, -1) * self.bounded
        self.ball = None
        if ball is not None and known:
            centre, radius = self._scaled(ball.centre, 1), ball.radius / Fraction(2) ** int(self._exponents[-1])
            inexact = centre < -self._scaled(ball.centre, -1)
            self.ball = RoundedBall(centre, inexact, ceil(radius, self.bits), self._axes())

    def _scaled(self, point: Sequence[Fraction | None], sign: int) -> Integers:
        """sign * point, rescaled and rounded down. None counts as 0."""
        shifts = self.bits - self._exponents[self.inputs]
        most = max(0, int(shifts.max()))
        floors = [0 if x is None else (sign * x.numerator << most) // x.denominator for x in point]
        return Integers.of(floors).scaled(shifts - most)

    @cached_property
    def box(self) -> Box:
        """The domain's hull, rescaled but not rounded."""
        exponents = self._exponents[self.inputs].tolist()
        factors = {e: Fraction(2) ** -e for e in set(exponents)}
        return tuple(
            (None if lower is None else lower * factors[e], None if upper is None else upper * factors[e])
            for (lower, upper), e in zip(self.question.domain.hull(self.inputs.stop), exponents, strict=True)
        )

    def _directions(self, question: Question) -> Operator:
        matrix = question.direction_matrix(self.inputs.stop)
        return matrix.rescaled(-self._exponents[self.inputs], np.full(matrix.shape[1], self._exponents[-1]))

    def _rounded_axes(self) -> Axes:
        question, inputs, bits = self._whole, self.inputs.stop, self.bits
        weighting = Operator.from_rows(inputs, question.weighting or [{i: Fraction(1)} for i in range(inputs)])
        inverse = weighting.rescaled(np.full(inputs, -self._exponents[-1]), self._exponents[self.inputs])
        # The ball also extends along the inputs in which a pair may not differ.
        matrix = self.directions if question.varying is None else self._directions(replace(question, varying=None))
        maps = rounded_map(matrix, bits), rounded_map(inverse, bits), self.rounded(bits)[0]
        return Axes(question.norm, question.diagonal, *maps, bits)

    def relax(self, activation: Activation, lower: Integers, upper: Integers, bits: int | None = None) -> Envelope:
        return activation.relax(lower, upper, bits or self.bits, self.defaults.pieces, self.defaults.on_grid)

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
        maps = [rounded_map(stage.weight, bits, stage.offset) for stage in self.stages]
        return [*maps, rounded_map(self.directions, bits)]


def rounded_map(matrix: Operator, bits: int, offset: Operator | None = None) -> Rounded:
    weight, inexact = matrix.rounded(bits)
    if offset is None:
        return Rounded(weight, Integers.zeros(matrix.shape[0]), inexact)
    column, moved = offset.rounded(bits)
    return Rounded(weight, column.take(np.arange(matrix.shape[0]))[:, 0], inexact | moved)


def _with_bounds(stages: list[Stage], bounded: bytes, has_biases: bool) -> list[Stage]:
    """The stages, with the units that have bounds if these inputs do."""
    result, has_bounds = [], np.frombuffer(bounded, bool)
    for stage in stages:
        has_bounds = (stage.weight.nonzeros(~has_bounds) == 0) & has_biases
        result.append(replace(stage, has_bounds=has_bounds))
    return result
