"""The file's own operations, as the front ends record them.

Each step computes a run of new variables from earlier ones, its `sources`, and from constants, which are Fractions
that broadcast against the sources. Only a `Constant` and an `Affine` may hold Surds, and then the trace has a `gap`.
A lowering turns the trace into a `Network`. That is the same function of real numbers, but rounds differently, so the
bound on rounding errors follows the trace.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from checker.kernel import (
    LOWERING,
    Activation,
    Array,
    Box,
    Index,
    Integers,
    Network,
    Operator,
    Palette,
    Surd,
    decomposed,
    over_sqrt,
)
from checker.kernel.model.patterns import Pattern
from checker.readers.models import limits
from checker.readers.models.arrays import (
    ONE,
    VARIABLE,
    broadcast,
    distinct,
    exact,
    factored,
    finite,
    has_roots,
    inverse,
    is_variable,
)
from checker.readers.models.limits import at_most, require


class Input(NamedTuple):
    pass


class Constant(NamedTuple):
    values: Array


class Affine(NamedTuple):
    sources: Index
    scale: Array
    shift: Array


class Add(NamedTuple):
    """sources[0] + sign * sources[1]."""

    sources: Index
    sign: int


class Multiply(NamedTuple):
    """sources[0] * sources[1]."""

    sources: Index


class Linear(NamedTuple):
    """The product with the matrix that has these `weights` as its pattern's coefficients."""

    sources: Index
    pattern: Pattern
    weights: Array

    def operator(self) -> Operator:
        if self.weights.dtype.kind == "f":
            return Operator.whole(self.pattern, *decomposed(self.weights))
        rows = [factored(exact(row).ravel()) for row in self.weights]
        require(None not in rows, "computed weights need more than 63 bits each; export them as stored constants")
        scales, *parts = zip(*filter(None, rows), strict=True)
        mantissas, exponents = (np.reshape(part, self.weights.shape) for part in parts)
        places = distinct(self.pattern.leaders(0))[1]
        return Operator.whole(self.pattern, Integers.of(mantissas), exponents, Palette(scales, places))


class Normalize(NamedTuple):
    """gain * (sources - mean) / sqrt(square) + shift."""

    sources: Index
    gain: Array
    mean: Array
    square: Array
    shift: Array


class Activate(NamedTuple):
    sources: Index
    activation: Activation


class Leaky(NamedTuple):
    sources: Index
    slope: Array


class Extreme(NamedTuple):
    """The maximum of sources[0] and sources[1], or for the sign -1 the minimum."""

    sources: Index
    sign: int


class Clamp(NamedTuple):
    """The maximum of the sources and a constant, or for the sign -1 the minimum."""

    sources: Index
    end: Array
    sign: int


class Folded(NamedTuple):
    """The sources, for which the reader has multiplied out these `factors`, at a runtime's cost of `roundings`."""

    sources: Index
    roundings: int
    factors: tuple[Array, ...]


Step: TypeAlias = (
    Input | Constant | Affine | Add | Multiply | Linear | Normalize | Activate | Leaky | Extreme | Clamp | Folded
)


class Trace:
    """Step k computes the variables from starts[k] to starts[k + 1]."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.starts, self._weights, self._products, self._extremes = [0], 0, 0, 0
        self.inputs = self.outputs = np.zeros(0, np.intp)
        self.has_biases = True
        self.precisions: set[str] = set()  # the types in which the file computes
        self.gap = ""  # a rounding of the file's that the steps leave out
        self.clipping: Box | None = None  # the range to which a .nnet file clips its inputs

    def record(self, step: Step, shape: Sequence[int]) -> Array:
        """The step's result."""
        start, end = self.starts[-1], self.starts[-1] + math.prod(shape)
        at_most(end - start, limits.ENTRIES, "values in one computed tensor")
        at_most(end, limits.VALUES, "computed values")
        self._extremes += (end - start) * isinstance(step, Extreme)
        at_most(self._extremes, limits.EXTREMES, "maxima and minima")
        if end > start:
            self.steps.append(step)
            self.starts.append(end)
        return np.arange(start, end, dtype=np.int32).view(VARIABLE).reshape(shape)

    def input(self, shape: Sequence[int]) -> Array:
        """The model's next inputs."""
        require(min(shape, default=1) > 0, f"the input has the shape {list(shape)}, which holds no value")
        tensor = self.record(Input(), shape)
        self.inputs = np.append(self.inputs, self.numbers(tensor))
        return tensor

    def finish(self, outputs: Sequence[Array]) -> Trace:
        at_most(sum(tensor.size for tensor in outputs), limits.ENTRIES, "outputs")
        self.outputs = np.concatenate([self.numbers(tensor).ravel() for tensor in outputs])
        require(len(self.outputs) and len(self.inputs), "the model has no inputs or no outputs")
        return self

    def omit(self, reason: str) -> None:
        self.gap = self.gap or reason

    def variable(self, tensor: Array) -> Array:
        """A constant becomes variables that depend on nothing."""
        return tensor if is_variable(tensor) else self.record(Constant(exact(tensor, roots=True)), tensor.shape)

    def numbers(self, tensor: Array) -> Index:
        numbers = self.variable(tensor)["number"]
        require(numbers.min(initial=0) >= 0, "a value is minus infinity; all must be finite, but in a softmax's mask")
        return numbers

    def affine(self, x: Array, scale: Any = 1, shift: Any = 0) -> Array:
        """scale * x + shift, with broadcasting."""
        scale, shift = exact(scale, roots=True), exact(shift, roots=True)
        x = broadcast(self.variable(x), scale, shift)[0]
        return self.record(Affine(self.numbers(x), scale, shift), x.shape) if (scale != 1).any() or shift.any() else x

    def activate(self, x: Array, activation: Activation) -> Array:
        sources = self.numbers(x).ravel()
        first, places = distinct(sources)
        return self.record(Activate(sources[first], activation), first.shape)[places].reshape(x.shape)

    def arguments(self, x: Array, activation: Activation) -> Array | None:
        """z, if one step has computed x as activation(z)."""
        numbers = self.numbers(x)
        k = bisect.bisect(self.starts, numbers.min()) - 1 if x.size else 0
        step = self.steps[k]
        if isinstance(step, Activate) and step.activation == activation and numbers.max() < self.starts[k + 1]:
            return np.asarray(step.sources[numbers - self.starts[k]]).view(VARIABLE)
        return None

    def linear(self, x: Array, pattern: Pattern, weights: Array) -> Array:
        """The vector M @ x.ravel()."""
        require(not is_variable(weights), "its weights depend on the model's input")
        if has_roots(weights):  # as weight normalisation leaves them: the root becomes a scale behind the product
            roots = [next((over_sqrt(w.terms[-1][0]) for w in row.flat if isinstance(w, Surd)), ONE) for row in weights]
            weights = np.array([row * inverse(root) for row, root in zip(weights, roots, strict=True)])
            require(not has_roots(weights), "a unit's weights have different square roots; store them as constants")
            return self.affine(self.linear(x, pattern, weights), np.array(roots)[distinct(pattern.leaders(0))[1]])
        self._weights, self._products = self._weights + weights.size, self._products + pattern.size
        at_most(self._weights, limits.ENTRIES, "weights")
        at_most(self._products, limits.PRODUCTS, "products with weights in one pass")
        if not pattern.size:
            return self.variable(np.broadcast_to(0, pattern.shape[:1]))
        weights = finite(weights) if weights.dtype.kind == "f" else weights
        return self.record(Linear(self.numbers(x).ravel(), pattern, weights), pattern.shape[:1])


@dataclass(frozen=True, eq=False)
class TracedNetwork(Network):
    """A network that was read from a file. The digest covers none of the fields below.

    `origins` has, for each unit of each layer, the variable of an `Activate` step that the unit computes, or -1.
    """

    trace: Trace = field(default_factory=Trace, repr=False)
    origins: tuple[Index, ...] = field(default=(), repr=False)
    lowering: int = LOWERING
