"""The floating-point image of a network, for batches of points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.model.activations import value_and_slope
from checker.elaborate.floats import dense_image, entries_image
from checker.kernel.exact.integers import Array, Index, Mask
from checker.kernel.exact.matrix import Matrix
from checker.kernel.model.network import IDENTITY, RELU, Activation, Layer


def operator_image(matrix: Matrix) -> Array:
    """A dense array, or a SciPy sparse one where the matrix is large and mostly zero."""
    area = matrix.shape[0] * matrix.shape[1]
    if area < 1 << 16 or 16 * len(matrix.rows) > area:
        return dense_image(matrix)
    from scipy.sparse import csr_array

    return csr_array((entries_image(matrix), (matrix.rows, matrix.columns)), matrix.shape)


class FloatLayer(NamedTuple):
    weight: Array
    bias: Array
    relu: Mask
    smooth: dict[Activation, Index]

    @staticmethod
    def of(layer: Layer) -> FloatLayer:
        places: dict[Activation, list[int]] = {}
        for j, activation in enumerate(layer.activations):
            places.setdefault(activation, []).append(j)
        relu = np.isin(np.arange(layer.width), places.get(RELU, []))
        smooth = {name: np.array(units) for name, units in places.items() if name not in (IDENTITY, RELU)}
        return FloatLayer(operator_image(layer.weight), np.array(layer.bias, float), relu, smooth)

    def affine(self, inputs: Array) -> Array:
        return (self.weight @ inputs.T).T + self.bias

    def activate(self, z: Array) -> tuple[Array, Array]:
        """Outputs and slopes."""
        slopes = 1.0 - (self.relu & (z <= 0))
        outputs = z * slopes
        for activation, units in self.smooth.items():
            outputs[:, units], slopes[:, units] = value_and_slope(activation, z[:, units])
        return outputs, slopes


class Pass(NamedTuple):
    """Per layer, for a batch of points."""

    z: list[Array]
    slopes: list[Array]
    outputs: Array


def forward(layers: Sequence[FloatLayer], points: Array) -> Pass:
    result = Pass([], [], points)
    for layer in layers:
        result.z.append(layer.affine(points))
        points, slopes = layer.activate(result.z[-1])
        result.slopes.append(slopes)
    return result._replace(outputs=points)
