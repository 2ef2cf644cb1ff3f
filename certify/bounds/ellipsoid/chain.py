"""The kernel's chain of links in floating point, without the dead units."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from certify.bounds.ellipsoid.comparators import compared, may_compare
from certify.bounds.ellipsoid.tori import FloatGrid, grid_of, unpadded
from certify.model.images import Image, images
from certify.model.network import FloatNetwork
from certify.model.operators import FloatBlock, FloatOperator, unrolled
from checker.elaborate.floats import coefficients_image, image
from checker.kernel import Array, Index, Integers, Mask, Norm
from checker.kernel.problem import MAX_BITS, Problem
from checker.kernel.rules import ellipsoid
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.ellipsoid import Link

LARGE = 1 << 21  # weights, from which the check's time goes with the lengths of its numbers
UNROLLED = 1 << 17  # a convolution with more entries is unrolled only for a dense step


class Restricted(NamedTuple):
    """Some rows and columns of a matrix that is not formed."""

    whole: FloatOperator
    to: Mask
    source: Mask

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.to.sum()), int(self.source.sum())

    @property
    def T(self) -> Restricted:
        return Restricted(self.whole.T, self.source, self.to)

    def mapped(self, change: Callable[[Array], Array]) -> Restricted:
        return self._replace(whole=self.whole.mapped(change))

    def __matmul__(self, columns: Array) -> Array:
        padded = np.zeros((len(self.source), *columns.shape[1:]))
        padded[self.source] = columns
        return (self.whole @ padded)[self.to]


def mapped(matrix: Any, change: Callable[[Any], Any]) -> Any:
    """With a `change` that keeps 0 applied to each entry."""
    return matrix.mapped(change) if hasattr(matrix, "mapped") else change(matrix)


class FloatLink:
    """Slopes within `radius` of `middle`, and then `operator`, from live units to live units.

    `sizes` holds, for each unit that it leads to, the size in the rescaled problem of a tangent 1 of the model.
    """

    def __init__(self, exact: Link, source: Mask, sizes: Array, chain: Chain, layers: Sequence[list[Image]]) -> None:
        self._exact, self._layers, self._bits, self._slope_bits = exact, layers, chain.bits, chain.problem.bits
        self.source, self.live, self.sizes, self.shape = source, exact.live, sizes, exact.weight.shape
        self.middle, self.radius = (part[source] for part in self._centred(exact.slope_lower, exact.slope_upper))
        self._blocks = [FloatBlock(*part[:3], image(part.coefficients, chain.bits)) for part in exact.weight.parts]
        self.coefficients = sum(block.coefficients.size for block in self._blocks)
        if sum(block.pattern.size for block in self._blocks) <= self.coefficients + UNROLLED:
            self.operator = self.matrix
        else:
            whole = FloatOperator(self.shape, self._blocks)
            self.operator = whole if self.live.all() and source.all() else Restricted(whole, self.live, source)
        support = mapped(self.operator, lambda entries: (entries != 0) * 1.0)
        self.column_entries = support.T @ np.ones(support.shape[0])
        self.entries = int(self.column_entries.sum())
        # No two entries share a row or a column, so a sparse step loses nothing.
        self.monomial = bool((self.column_entries <= 1).all() and (support @ np.ones(support.shape[1]) <= 1).all())
        self.among_images, self.exact = all(layers), exact.exact

    def _centred(self, lower: Integers, upper: Integers) -> tuple[Array, Array]:
        low, high = image(lower, self._slope_bits), image(upper, self._slope_bits)
        return (high + low) / 2, abs(high - low) / 2

    @cached_property
    def matrix(self) -> Any:
        """The operator, unrolled into an array or a SciPy sparse array."""
        matrix = unrolled(self.shape, self._blocks)
        return matrix if self.live.all() and self.source.all() else matrix[self.live][:, self.source]

    @property
    def natural(self) -> Array:
        return self.sizes[self.live]

    @property
    def steepest(self) -> Array:
        return abs(self.middle) + self.radius

    @property
    def unstable(self) -> Index:
        return np.flatnonzero(self.radius > 0)

    @property
    def grid(self) -> FloatGrid | None:
        return grid_of(self._exact.weight, self._layers[0], self._layers[1], self._bits)

    @property
    def stencil(self) -> FloatGrid:
        """The grid of a link that is known to have one."""
        return cast(FloatGrid, self.grid)

    @cached_property
    def channel_slopes(self) -> tuple[Array, Array]:
        """The middle and the radius for each channel of the grid."""
        return self._centred(*self.stencil.exact.slopes(*self._exact[:2]))

    @property
    def unstable_channels(self) -> Index:
        return np.flatnonzero(self.channel_slopes[1] > 0)


class Chain:
    """A `rough` one has short numbers: they cost about 0.1% of the bound at each layer, and are quicker to check."""

    def __init__(self, problem: Problem, case: Case, rough: bool = False) -> None:
        self.problem, self.rows, self.rough = problem, len(case.goal.rows), rough
        self.bits = problem.bits if rough else _bits.get(problem) or _bits.setdefault(problem, _weight_bits(problem))
        self.output_norm = problem.question.output_norm if self.rows > 1 else Norm.INF
        exponents = np.array(problem.arithmetic["units"])
        *hidden, last = FloatNetwork.of(problem).layers
        places = [problem.inputs, *(layer.units for layer in hidden)]
        sizes = [np.exp2(np.maximum(exponents[at].min() - exponents[at], -200.0)) for at in places]
        sizes += [np.ones(last.width), np.ones(self.rows)]
        exact = ellipsoid.links(problem, case, self.bits)
        sources = [np.ones(problem.dimension, bool), *(link.live for link in exact)]
        self.relu = [~sources[0], *(problem.relu[at] for at in places), last.relu]  # of the units that each link leaves
        layers = images([*map(len, sources)], [link.weight.parts for link in exact])
        if not any(layers[:2]) and layers[2]:
            layers[0] = layers[1] = unpadded(layers[2], exact[1].weight)
        self.links = [FloatLink(link, sources[k], sizes[k], self, layers[k : k + 2]) for k, link in enumerate(exact)]

    @staticmethod
    def of(problem: Problem, case: Case) -> Chain:
        """A solver's cost and its proofs share one."""
        region, chain = _chains.get(case.goal, (None, None))
        if chain is None or chain.problem is not problem or region is not case.region:
            _chains[case.goal] = case.region, (chain := Chain(problem, case))
        return chain

    @cached_property
    def comparators(self) -> list[float]:
        """Per link: if the ReLUs that it leaves compare pairs of its other units, the s in relu(s (a - b)). Else 0."""
        pairs = zip(self.links, self.relu[1:], strict=False)
        return [0.0, *(compared(into.operator, into.natural, relu[into.live]) for into, relu in pairs)]

    @property
    def broken(self) -> bool:
        """Whether some link carries nothing, so that the constant is 0 but for rounding."""
        return not all(link.entries for link in self.links)


_chains = WeakKeyDictionary[Goal, tuple[Regions, Chain]]()
_bits = WeakKeyDictionary[Problem, int]()


def _weight_bits(problem: Problem) -> int:
    """Enough binary places for the layer with the smallest weights."""
    network, directions = FloatNetwork.of(problem), coefficients_image(problem.directions.blocks[0])
    largest = [abs(directions).max(initial=0), *(abs(layer.weight).max() for layer in network.layers)]
    smallest = min(float(size) or 1.0 for size in [1.0, *largest])
    bits = 72 if network.entries + problem.dimension < 20_000 else 48
    if network.entries > LARGE:  # the kernel's charge for rounding is about height * width^2 / 2^(1.5 bits) of a form
        bits = math.ceil((18 + max(math.log2(layer.width * layer.inputs**2) for layer in network.layers)) / 1.5)
        bits += 6 * any(may_compare(layer.relu) for layer in network.layers)  # such a bound is read to more digits
    return min(MAX_BITS, bits + 8 * int(-math.log2(smallest) / 6))
