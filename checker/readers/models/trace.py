"""The file's own operations, in its own order.

A `Network` is the same function of real numbers as the file, but rounds differently: the reader folds scales and
biases, and spells maxima and leaky ReLUs with ReLUs. So the bound on rounding errors follows this trace instead.
Values are named by the graph's unit numbers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from checker.kernel.exact.integers import Array, Index
from checker.kernel.model.activations import Activation
from checker.kernel.model.domains import Box
from checker.kernel.model.network import Network
from checker.readers.models.matrix import Matrix


class Constant(NamedTuple):
    units: Index
    values: Array


class Affine(NamedTuple):
    units: Index
    sources: Index
    scale: Array
    shift: Array


class Linear(NamedTuple):
    units: Index
    sources: Index
    matrix: Matrix


class Activate(NamedTuple):
    units: Index
    sources: Index
    activation: Activation


class Leaky(NamedTuple):
    units: Index
    sources: Index
    slope: Array


class Extreme(NamedTuple):
    """The maximum, or for the sign -1 the minimum."""

    units: Index
    sources: Index
    others: Index
    sign: int


class Folded(NamedTuple):
    """The reader has multiplied out constants, of at most these `sizes`, that cost a runtime so many `roundings`."""

    units: Index
    roundings: int
    sizes: tuple[Array, ...]


class Padded(NamedTuple):
    """A convolution has weights, up to this `size`, that meet only padding, and so are not in its matrix."""

    units: Index
    sources: Index
    size: Fraction


Step: TypeAlias = Constant | Affine | Linear | Activate | Leaky | Extreme | Folded | Padded


@dataclass
class Trace:
    """`precisions` are the types in which the file computes. If there is a `gap`, the steps leave something out.

    `layers` gives each unit of the Network its number here, or -1 if it has no activation. `clipping` is the range to
    which a .nnet file clips its inputs.
    """

    steps: list[Step] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    layers: list[Index] = field(default_factory=list)
    precisions: set[str] = field(default_factory=set)
    gap: str = ""
    clipping: Box | None = None
    _lowering: int = 0

    def add(self, step: Step) -> None:
        if not self._lowering and len(step.units):
            self.steps.append(step)

    def omit(self, reason: str) -> None:
        self.gap = self.gap or reason

    @contextmanager
    def lowering(self) -> Iterator[None]:
        """What happens in here is the reader's way to spell one operation, which the caller adds afterwards."""
        self._lowering += 1
        yield
        self._lowering -= 1


@dataclass(frozen=True, eq=False)
class TracedNetwork(Network):
    """The digest does not cover the trace."""

    trace: Trace = field(default_factory=Trace, repr=False)
    matrices: tuple[Matrix, ...] = field(default=(), repr=False)

    def canonical(self) -> Iterator[bytes]:
        yield f"lipcert-network-1 {len(self.layers)} {int(self.has_biases)}\n".encode()
        for layer, matrix in zip(self.layers, self.matrices, strict=True):
            yield from matrix.canonical(layer)
