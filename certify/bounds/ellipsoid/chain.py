"""The kernel's chain of links in floating point, without the dead units, and the plans for crossing it."""

from __future__ import annotations

import math
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from certify.model.network import FloatNetwork
from certify.model.operators import FloatBlock, unrolled
from checker.elaborate.floats import coefficients_image, image
from checker.kernel import Array, Index, IntegerOperator, Mask, Norm
from checker.kernel.problem import MAX_BITS, Problem
from checker.kernel.rules import ellipsoid
from checker.kernel.rules.case import Case

LARGE = 1 << 21  # weights, from which the check's time goes with the lengths of its numbers


class FloatLink(NamedTuple):
    """Slopes within `radius` of `middle`, and then `weight`, from live units to live units."""

    middle: Array
    radius: Array
    weight: Array  # or a SciPy sparse array
    live: Mask  # over all the units that the link leads to
    area: int  # of the kernel's matrix
    entries: int
    monomial: bool  # no two entries share a row or a column, so a sparse step loses nothing
    natural: Array  # per live unit that it leads to: the size, in the rescaled problem, of a tangent 1 of the model

    @property
    def steepest(self) -> Array:
        return abs(self.middle) + self.radius

    @property
    def unstable(self) -> Index:
        return np.flatnonzero(self.radius > 0)


class Move(Enum):
    """How a link is crossed."""

    BLOCK = "dense form to dense form, with a multiplier for each unstable slope"
    GRAM = "diagonal form to dense form"
    SPARSE = "diagonal form to diagonal form"


Plan = tuple[Move, ...]


class Chain:
    def __init__(self, problem: Problem, case: Case) -> None:
        self.problem, self.bits, self.rows = problem, _weight_bits(problem), len(case.goal.rows)
        self.output_norm = problem.question.output_norm if self.rows > 1 else Norm.INF
        exponents = np.array(problem.arithmetic["units"])
        *hidden, last = FloatNetwork.of(problem).layers
        places = [problem.inputs, *(layer.units for layer in hidden)]
        sizes = [np.exp2(np.maximum(exponents[at].min() - exponents[at], -200.0)) for at in places]
        sizes += [np.ones(last.width), np.ones(self.rows)]
        self.links: list[FloatLink] = []
        before = np.ones(problem.dimension, bool)
        for link, natural in zip(ellipsoid.links(problem, case, self.bits), sizes, strict=True):
            slope_lower, slope_upper = (
                image(slopes, problem.bits)[before] for slopes in (link.slope_lower, link.slope_upper)
            )
            weight, entries, monomial = _restricted(link.weight, link.live, before, self.bits)
            middle, radius, area = (
                (slope_upper + slope_lower) / 2,
                abs(slope_upper - slope_lower) / 2,
                math.prod(link.weight.shape),
            )
            self.links.append(FloatLink(middle, radius, weight, link.live, area, entries, monomial, natural[link.live]))
            before = link.live

    @property
    def broken(self) -> bool:
        """Whether some link carries nothing, so that the constant is 0 but for rounding."""
        return not all(link.entries for link in self.links)

    def plan(self, limit: int, blocks: bool = True) -> Plan:
        """The tightest moves whose matrices have at most this order."""
        moves, dense = [], False
        for link in self.links:
            order = len(link.live)
            if dense and blocks and order + len(link.unstable) <= limit:
                moves.append(Move.BLOCK)
            else:
                dense = order <= limit and not link.monomial
                moves.append(Move.GRAM if dense else Move.SPARSE)
        return tuple(moves)


@lru_cache(2)
def _weight_bits(problem: Problem) -> int:
    """Enough binary places for the layer with the smallest weights."""
    network, directions = FloatNetwork.of(problem), coefficients_image(problem.directions.blocks[0])
    largest = [abs(directions).max(initial=0), *(abs(layer.weight).max() for layer in network.layers)]
    smallest = min(float(size) or 1.0 for size in [1.0, *largest])
    bits = 72 if network.entries + problem.dimension < 20_000 else 48
    if network.entries > LARGE:  # the kernel's charge for rounding is about height * width^2 / 2^(1.5 bits) of a form
        bits = math.ceil((18 + max(math.log2(layer.width * layer.inputs**2) for layer in network.layers)) / 1.5)
    return min(MAX_BITS, bits + 8 * int(-math.log2(smallest) / 6))


def _restricted(weight: IntegerOperator, to: Mask, source: Mask, bits: int) -> tuple[Array, int, bool]:
    """The image of the rows `to` and the columns `source`, its number of entries, and whether it is monomial."""
    matrix = unrolled(weight.shape, [FloatBlock(*part[:3], image(part.coefficients, bits)) for part in weight.parts])
    matrix = matrix if to.all() and source.all() else matrix[to][:, source]
    counts = [(matrix != 0).sum(axis) for axis in (0, 1)]
    return matrix, int(counts[0].sum()), all(count.max(initial=0) <= 1 for count in counts)
