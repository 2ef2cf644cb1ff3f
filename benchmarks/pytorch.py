"""A model as a torch.nn.Module, for the peers that take nothing else.

The module follows the file's own operations, so it keeps convolutions and skip connections. Constant scales and shifts
are folded into the neighbouring weights where that is possible, since each further node costs a peer time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from checker.elaborate.floats import dense_image
from checker.kernel import Array, Index
from checker.kernel.model.patterns import Convolution
from checker.readers.models import trace

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


@dataclass(frozen=True, eq=False)
class _Node:
    """The input, the sum of two sources, or an operation on one: an activation's name, a matrix or a convolution."""

    shape: tuple[int, ...]
    sources: tuple[_Value, ...] = ()
    operation: Any = None


class _Value(NamedTuple):
    """scale * node + shift, over the node's entries in row-major order."""

    node: _Node
    scale: Any = 1.0
    shift: Any = 0.0

    def affine(self, scale: Any, shift: Any) -> _Value:
        return _Value(self.node, self.scale * scale, self.shift * scale + shift)

    def activated(self, name: str) -> _Value:
        return _Value(_Node(self.node.shape, (self,), name))


class Translated(nn.Module):
    """It takes a batch of inputs of the shape `input_shape`, and gives `rows` times the outputs."""

    def __init__(self, recorded: trace.Trace, rows: Array) -> None:
        super().__init__()
        self.parts, self.sources, self._built = nn.ModuleList(), list[tuple[int, ...]](), dict[_Node, int]()
        first = next((step for step in recorded.steps if isinstance(step, trace.Linear)), None)
        self.input_shape = (first and _images(first.pattern) or [(len(recorded.inputs),)])[0]
        self._build(_Value(_Node((len(rows),), (_outputs(recorded, self.input_shape),), rows)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = [x]
        for part, sources in zip(self.parts, self.sources, strict=True):
            values.append(part(*(values[k] for k in sources)))
        return values[-1]

    def _append(self, part: nn.Module, *sources: int) -> int:
        self.parts.append(part)
        self.sources.append(sources)
        return len(self.parts)

    def _build(self, value: _Value) -> int:
        """Where `forward` has the value."""
        node = value.node
        scale, shift = (
            _per_channel((part + np.zeros(math.prod(node.shape))).reshape(node.shape)) for part in value[1:]
        )
        if isinstance(node.operation, np.ndarray):
            source, weight = node.sources[0], scale[:, None] * node.operation
            dense = _filled(
                nn.Linear(*weight.shape[::-1]), weight * source.scale, (weight * source.shift).sum(1) + shift
            )
            return self._append(dense, self._shaped(_Value(source.node), weight.shape[1:]))
        if isinstance(node.operation, trace.Linear):
            image = self._shaped(node.sources[0], _images(node.operation.pattern)[0])
            return self._append(_convolution(node.operation, scale, shift), image)
        if node.sources and node not in self._built:
            part = ACTIVATIONS[node.operation]() if node.operation else _Sum()
            self._built[node] = self._append(part, *(self._shaped(source, node.shape) for source in node.sources))
        built = self._built.get(node, 0)
        if (scale == 1).all() and not shift.any():
            return built
        scaling = nn.Linear(len(scale), len(scale)) if len(node.shape) == 1 else nn.Conv2d(len(scale), len(scale), 1)
        return self._append(_filled(scaling, np.diag(scale).reshape(scaling.weight.shape), shift), built)

    def _shaped(self, value: _Value, shape: tuple[int, ...]) -> int:
        built = self._build(value)
        return built if shape == value.node.shape else self._append(_Reshape(shape), built)


class _Sum(nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x + y


class _Reshape(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.reshape(-1, *self.shape)


def _per_channel(numbers: Array) -> Array:
    """Of an image, or of a vector, in which each entry is a channel."""
    rows = numbers.reshape(len(numbers), -1)
    if (rows != rows[:, :1]).any():
        raise NotImplementedError("no translation of a scale or a shift that varies within a channel")
    return rows[:, 0]


def _filled(layer: Any, weight: Array, bias: Array) -> nn.Module:
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def _images(pattern: Any) -> list[tuple[int, ...]]:
    """The shapes before and after a convolution of images. Empty for any other map, which becomes a matrix."""
    if not isinstance(pattern, Convolution) or len(pattern.axes) != 2 or pattern.samples > 1:
        return []
    lengths, windows = (tuple(axis[k] for axis in pattern.axes) for k in (0, 1))
    before, after = (windows, lengths) if pattern.transposed else (lengths, windows)
    return [(pattern.channels, *before), (pattern.filters, *after)] if math.prod(after) > 1 else []


def _convolution(step: trace.Linear, scale: Array, shift: Array) -> nn.Module:
    pattern: Any = step.pattern
    _, _, kernel, stride, dilation, padding = zip(*pattern.axes, strict=True)
    if pattern.transposed and pattern.groups > 1:
        raise NotImplementedError("no translation of a transposed convolution with groups")
    kind = nn.ConvTranspose2d if pattern.transposed else nn.Conv2d
    layer = kind(pattern.channels, pattern.filters, kernel, stride, padding, dilation=dilation, groups=pattern.groups)
    weight = (step.weights.astype(float) * scale[:, None, None]).reshape(pattern.filters, -1, *kernel)
    return _filled(layer, weight.swapaxes(0, 1) if pattern.transposed else weight, shift)


def _outputs(recorded: trace.Trace, input_shape: tuple[int, ...]) -> _Value:
    """Each step must read whole tensors. One that works entry by entry may read them in any order."""
    values, places = list[_Value](), np.zeros(recorded.starts[-1], np.intp)  # each variable's place in its tensor

    def whole(variables: Index, in_order: bool = False) -> tuple[_Value, Index]:
        k, at = int(np.searchsorted(recorded.starts, variables.min(), "right")) - 1, places[variables.ravel()]
        complete = np.array_equal(np.sort(variables, None), np.arange(*recorded.starts[k : k + 2]))
        if not complete or (in_order and (np.diff(at) < 0).any()):
            raise NotImplementedError("no translation of an operation on a part of a tensor")
        return values[k], at

    def per_entry(sources: Index, *constants: Array) -> list[Array]:
        order = np.argsort(places[sources.ravel()])
        return [np.broadcast_to(constant, sources.shape).astype(float).ravel()[order] for constant in constants]

    for step, start, end in zip(recorded.steps, recorded.starts, recorded.starts[1:], strict=False):
        at = np.arange(end - start)
        match step:
            case trace.Input() if not values:
                value = _Value(_Node(input_shape))
            case trace.Linear(sources, pattern):
                source, images = (whole(sources, True)[0],), _images(pattern)
                shape, operation = (images[1], step) if images else ((end - start,), dense_image(step.operator()))
                value = _Value(_Node(shape, source, operation))
            case trace.Add(sources, sign):
                first, second = (whole(part, True)[0] for part in sources)
                value = _Value(_Node(first.node.shape, (first, second.affine(sign, 0))))
            case trace.Affine(sources, scale, shift):
                value, at = whole(sources)
                value = value.affine(*per_entry(sources, scale, shift))
            case trace.Normalize(sources):
                (value, at), (gain, mean, square, shift) = whole(sources), per_entry(sources, *step[1:])
                value = value.affine(1, -mean).affine(gain / np.sqrt(square), shift)
            case trace.Clamp(sources, limit, sign):
                (value, at), [limit] = whole(sources), per_entry(sources, limit)
                value = value.affine(sign, -sign * limit).activated("relu").affine(sign, limit)
            case trace.Activate(sources, activation) if str(activation) in ACTIVATIONS:
                value, at = whole(sources)
                value = value.activated(str(activation))
            case _:
                raise NotImplementedError(f"no translation of this step: {type(step).__name__}")
        values.append(value)
        places[start:end] = at
    return whole(recorded.outputs, True)[0]
