"""The one floating-point network. The searches see the kernel's layers only through it.

Points, tangents and covectors are rows, and all methods take batches of them.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from certify.model.activations import value_and_slope
from certify.model.operators import operator_image
from checker.elaborate.floats import coefficients_image
from checker.kernel import RELU, Activation, Array, Index, Mask, Network, Operator, Smooth
from checker.kernel.problem import Problem


class FloatLayer:
    """`units` are its places in the numbering of all units, and `entries` counts its weights."""

    def __init__(self, weight: Operator, offset: Operator, groups: dict[Activation, Index], first: int) -> None:
        self._exact, self._offset = weight, offset
        (self.width, self.inputs), self.units = weight.shape, slice(first, first + weight.shape[0])
        self.entries = int(self.nonzeros.sum())
        self.relu = np.bincount(groups.get(RELU, np.zeros(0, np.intp)), minlength=self.width) > 0
        self._only_relu = bool(self.relu.all())
        self.smooth = {activation: units for activation, units in groups.items() if isinstance(activation, Smooth)}

    @cached_property
    def nonzeros(self) -> Index:
        return self._exact.nonzeros()

    @cached_property
    def weight(self) -> Any:
        return operator_image(self._exact)

    @cached_property
    def column_sums(self) -> Array:
        """Of the weights' magnitudes."""
        return abs(self.weight).T @ np.ones(self.width)

    @cached_property
    def bias(self) -> Array:
        return coefficients_image(self._offset.blocks[0])[:, 0]

    def astype(self, dtype: Any) -> FloatLayer:
        other = copy(self)
        other.weight, other.bias = self.weight.astype(dtype), self.bias.astype(dtype)
        return other

    def linear(self, rows: Array) -> Array:
        return (self.weight @ rows.reshape(-1, self.inputs).T).T.reshape(*rows.shape[:-1], self.width)

    def transposed(self, rows: Array) -> Array:
        return (self.weight.T @ rows.reshape(-1, self.width).T).T.reshape(*rows.shape[:-1], self.inputs)

    def activate(self, z: Array) -> tuple[Array, Array]:
        """Outputs and slopes."""
        on = z > 0
        slopes = (on if self._only_relu else on | ~self.relu).astype(z.dtype)
        outputs = z * slopes
        for activation, units in self.smooth.items():
            outputs[:, units], slopes[:, units] = value_and_slope(activation, z[:, units])
        return outputs, slopes


class Pass(NamedTuple):
    """Each layer's pre-activations and slopes, and the last layer's outputs."""

    z: list[Array]
    slopes: list[Array]
    outputs: Array


class FloatNetwork:
    def __init__(self, source: Network | Problem) -> None:
        """A problem gives its rescaled layers, of which the last is the claim's output matrix."""
        self.layers: list[FloatLayer] = []
        for layer in source.layers if isinstance(source, Network) else source.stages:
            first = self.layers[-1].units.stop if self.layers else layer.weight.shape[1]
            self.layers.append(FloatLayer(layer.weight, layer.offset, layer.groups, first))
        self.sizes = np.array([(layer.width, layer.inputs, layer.entries) for layer in self.layers])
        self.entries, self.smooth = int(self.sizes[:, 2].sum()), any(layer.smooth for layer in self.layers)

    @staticmethod
    def of(problem: Problem) -> FloatNetwork:
        """Built once for each problem."""
        return _networks.get(problem) or _networks.setdefault(problem, FloatNetwork(problem))

    def astype(self, dtype: Any) -> FloatNetwork:
        """The same network with weights of this precision. It computes in that if its arguments have it too."""
        other = copy(self)
        other.layers = [layer.astype(dtype) for layer in self.layers]
        return other

    def by_layer(self, per_unit: Array) -> list[Array]:
        """Cut the last axis, which runs over all units, into layers. The inputs are left out."""
        return [per_unit[..., layer.units] for layer in self.layers]

    def counts(self, marked: Mask) -> Array:
        """How many units of each layer are marked."""
        return np.array([part.sum() for part in self.by_layer(marked)])

    def forward(self, points: Array, activate: Callable[..., tuple[Array, Array]] = FloatLayer.activate) -> Pass:
        """`activate(layer, z)` may give other outputs and slopes than the layer's own."""
        result = Pass([], [], points)
        for layer in self.layers:
            result.z.append(layer.linear(points) + layer.bias)
            points, slopes = activate(layer, result.z[-1])
            result.slopes.append(slopes)
        return result._replace(outputs=points)

    def jvp(self, slopes: Sequence[Array], tangents: Array) -> Iterator[Array]:
        """The tangents of each layer's pre-activations. A caller that has them may still change that layer's slopes."""
        for k, layer in enumerate(self.layers):
            tangents = layer.linear(tangents * slopes[k - 1] if k else tangents)
            yield tangents

    def output_tangents(self, slopes: Sequence[Array], tangents: Array) -> Array:
        """The last of those."""
        return deque(self.jvp(slopes, tangents), 1)[0]

    def vjp(self, slopes: Sequence[Array], covectors: Array, on_z: Sequence[Array] = ()) -> list[Array]:
        """The gradients of covectors·outputs + Σ on_z[k]·z[k]: in the inputs, and then in each layer's outputs."""
        gradients = [covectors]
        for k, layer in reversed(list(enumerate(self.layers))):
            through = gradients[-1] * slopes[k]
            gradients.append(layer.transposed(through + on_z[k] if on_z else through))
        return gradients[::-1]

    def affine_forms(self, slopes: Array) -> Array:
        """Row j gives unit j's pre-activation in the inputs and the constant 1, if each unit has this slope."""
        outputs = np.eye(self.layers[0].inputs, self.layers[0].inputs + 1)
        forms = [0 * outputs]
        for layer in self.layers:
            forms.append(layer.weight @ outputs)
            forms[-1][:, -1] += layer.bias
            outputs = forms[-1] * slopes[layer.units, None]
        return np.concatenate(forms)

    def exact_gradient(self, unit: int, active: Mask) -> list[Fraction]:
        """Of a unit's pre-activation in the inputs, if the `active` units have the slope 1, and the others 0."""
        *before, own = (layer for layer in self.layers if layer.units.start <= unit)
        gradient = own._exact.apply_transposed([Fraction(j == unit - own.units.start) for j in range(own.width)])
        for layer in reversed(before):
            gated = [g * on for g, on in zip(gradient, active[layer.units].tolist(), strict=True)]
            gradient = layer._exact.apply_transposed(gated)
        return gradient


_networks = WeakKeyDictionary[Problem, FloatNetwork]()
