"""The exact network: a chain of layers, each an affine map followed by one scalar function per unit."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from checker.kernel.exact.matrix import Matrix


class Activation(NamedTuple):
    """The identity, ReLU, or one of the functions of `smooth.py`."""

    name: str
    parameters: tuple[Fraction, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({','.join(map(str, self.parameters))})" if self.parameters else self.name


IDENTITY = Activation("identity")
RELU = Activation("relu")


@dataclass(frozen=True, eq=False)
class Layer:
    """Unit j returns activations[j]((weight @ a + bias)[j])."""

    weight: Matrix
    bias: tuple[Fraction, ...]
    activations: tuple[Activation, ...]

    def __post_init__(self) -> None:
        if not self.weight.shape[0] == len(self.bias) == len(self.activations) or 0 in self.weight.shape:
            raise ValueError("a layer needs at least one input and one unit, and a bias and an activation per unit")

    @property
    def width(self) -> int:
        return len(self.bias)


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

    def canonical(self) -> Iterator[bytes]:
        """The bytes that the digest covers; docs/certificates.md describes them."""
        yield f"lipcert-network-1 {len(self.layers)} {int(self.has_biases)}\n".encode()
        for layer in self.layers:
            weight = layer.weight
            yield f"{weight.shape[0]} {weight.shape[1]} {len(weight.rows)}\n".encode()
            for words in weight.scales, layer.bias, layer.activations:
                yield (" ".join(map(str, words)) + "\n").encode()
            for numbers in weight.rows, weight.columns, weight.mantissas.data, weight.exponents:
                yield np.asarray(numbers, dtype="<i8").tobytes()  # raises on a mantissa that does not fit

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.canonical():
            digest.update(chunk)
        return digest.hexdigest()
