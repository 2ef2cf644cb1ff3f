"""The exact network: a chain of layers, each an affine map followed by one scalar function per unit."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals, Real, approximation
from checker.kernel.model.activations import Activation, Smooth
from checker.kernel.model.operators import Operator

ENCLOSED_BITS = 192  # binary places of a point's values after an irrational layer, and in a large network
LARGE = 1 << 26  # products in one pass; exact values grow with each layer


@dataclass(frozen=True, eq=False)
class Layer:
    """Unit j returns activations[j]((weight @ a + bias)[j])."""

    weight: Operator
    bias: Palette[Real]
    activations: Palette[Activation]

    def __post_init__(self) -> None:
        if not self.weight.shape[0] == len(self.bias) == len(self.activations) or 0 in self.weight.shape:
            raise ValueError("a layer needs at least one input and one unit, and a bias and an activation per unit")

    @property
    def width(self) -> int:
        return len(self.bias)

    @cached_property
    def groups(self) -> dict[Activation, Index]:
        """The units that have each activation."""
        kinds = self.activations.canonical()
        return {activation: np.flatnonzero(kinds.places == k) for k, activation in enumerate(kinds.values)}

    @cached_property
    def offset(self) -> Operator:
        """The biases, as a matrix of one column."""
        return Operator.column(self.bias)

    @property
    def irrational(self) -> bool:
        return self.weight.irrational or self.offset.irrational

    def affine(self, centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
        """Intervals that hold the pre-activations, from intervals that hold the inputs."""
        if not self.irrational:
            bias = Rationals.of(self.bias.values).at(self.bias.places)  # type: ignore[arg-type]
            return self.weight.forward(centres).plus(bias), self.weight.forward(radii, absolute=True)
        weight, bits = self._approximated, ENCLOSED_BITS
        x, doubt = rounded_outward(centres, radii, bits)
        bias = Rationals.of([approximation(b, bits) for b in self.bias.values]).at(self.bias.places)
        # Each weight and each bias is off by at most one in the last place.
        size = (abs(x.numerators) + doubt.numerators).sum(1)[:, None] + (1 << bits)
        spread = weight.forward(doubt, absolute=True).plus(Rationals(size, 1 << 2 * bits))
        return rounded_outward(weight.forward(x).plus(bias), spread, bits)

    @cached_property
    def _approximated(self) -> Operator:
        """With rational scales. The mantissas stay as they are, since long weights would make the products slow."""
        blocks = (
            block._replace(scales=Palette(block.rational_scales(ENCLOSED_BITS), block.scales.places))
            for block in self.weight.blocks
        )
        return Operator(self.weight.shape, tuple(blocks))


@dataclass(frozen=True, eq=False)
class Network:
    """If `has_biases` is false, the biases are unknown, and the layers hold zeros in their place."""

    layers: tuple[Layer, ...]
    has_biases: bool = True

    def __post_init__(self) -> None:
        if not self.layers or any(first.width != second.weight.shape[1] for first, second in pairwise(self.layers)):
            raise ValueError("a network needs at least one layer, and each must take the outputs of the one before")

    @property
    def inputs(self) -> int:
        return self.layers[0].weight.shape[1]

    @property
    def outputs(self) -> int:
        return self.layers[-1].width

    @property
    def smooth(self) -> set[Activation]:
        return {activation for layer in self.layers for activation in layer.groups if isinstance(activation, Smooth)}

    def evaluate(self, points: Rationals, bits: int | None = None) -> tuple[Rationals, Rationals]:
        """(centres, radii) of intervals that hold the outputs, with a row per point.

        With `bits`, each layer's results are rounded outward to so many binary places. Without, the radii are 0
        unless a unit is smooth, a layer irrational or the network large.
        """
        values = points, Rationals(Integers.zeros(*points.numerators.shape), 1)
        large = sum(layer.weight.size for layer in self.layers) > LARGE
        bits = ENCLOSED_BITS if large and bits is None else bits
        for layer in self.layers:
            # A large network's integer weights are kept with a copy of the layer, and so only for a moment.
            centres, radii = (replace(layer, weight=replace(layer.weight)) if large else layer).affine(*values)
            parts = [kind.values(centres.at(np.s_[:, at]), radii.at(np.s_[:, at])) for kind, at in layer.groups.items()]
            order = np.argsort(np.concatenate(list(layer.groups.values())))
            centres, radii = (_joined(column).at(np.s_[:, order]) for column in zip(*parts, strict=True))
            values = (centres, radii) if bits is None else rounded_outward(centres, radii, bits)
            if bits is None and any(kind.slopes is None for kind in layer.groups):
                values = _shortened(*values)
        return values

    def at(self, point: Sequence[Fraction]) -> tuple[list[Fraction], list[Fraction]]:
        """The same for one point."""
        centres, radii = self.evaluate(Rationals.of(point).at(None))
        return centres.fractions(), radii.fractions()

    def canonical(self) -> Iterator[bytes]:
        """The bytes that the digest covers; docs/reference/certificates.md describes them."""
        yield f"lipcert-network-2 {len(self.layers)} {int(self.has_biases)}\n".encode()
        for layer in self.layers:
            yield f"{layer.width} {layer.weight.shape[1]} {len(layer.weight.blocks)}\n".encode()
            yield from (*_listed(layer.bias), *_listed(layer.activations))
            for rows, columns, pattern, mantissas, exponents, scales in layer.weight.blocks:
                line, arrays = pattern.description()
                yield f"{len(rows)} {len(columns)} {line}\n".encode()
                yield from (*_listed(scales), *map(as_words, (rows, columns, *arrays, mantissas.data, exponents)))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.canonical():
            digest.update(chunk)
        return digest.hexdigest()


def rounded_outward(centres: Rationals, radii: Rationals, bits: int) -> tuple[Rationals, Rationals]:
    if centres.denominator == radii.denominator == 1 << bits:
        return centres, radii
    down = centres.floor(bits)
    moved = centres.ceil(bits) - down  # 1 where rounding has moved the centre
    return Rationals(down, 1 << bits), Rationals(radii.ceil(bits) + moved, 1 << bits)


def _shortened(centres: Rationals, radii: Rationals) -> tuple[Rationals, Rationals]:
    """Each square doubles the length of exact numbers."""
    long = max(centres.denominator, radii.denominator) >> 2 * ENCLOSED_BITS
    return rounded_outward(centres, radii, 2 * ENCLOSED_BITS) if long else (centres, radii)


def as_words(numbers: Any) -> bytes:
    """Raises OverflowError on a number that does not fit."""
    return np.asarray(numbers, dtype="<i8").tobytes()


def _joined(parts: tuple[Rationals, ...]) -> Rationals:
    common = math.lcm(*(part.denominator for part in parts))
    return Rationals(Integers.join([part.over(common) for part in parts], 1), common)


def _listed(palette: Palette[Any]) -> tuple[bytes, bytes]:
    palette = palette.canonical()
    return (" ".join(map(str, palette.values)) + "\n").encode(), as_words(palette.places)
