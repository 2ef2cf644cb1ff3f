"""Floating-point images of the smooth activations of `checker.kernel.smooth`."""

from __future__ import annotations

import numpy as np

from checker.kernel.integers import Array
from checker.kernel.network import Activation


def value_and_slope(activation: Activation, z: Array) -> tuple[Array, Array]:
    match activation.name:
        case "tanh":
            return np.tanh(z), 4 * _sigmoid(2 * z) * _sigmoid(-2 * z)
        case "sigmoid":
            return _sigmoid(z), _sigmoid(z) * _sigmoid(-z)
    raise ValueError(f"unknown activation {activation}")


def _sigmoid(z: Array) -> Array:
    return np.exp(-np.logaddexp(0, -z))
