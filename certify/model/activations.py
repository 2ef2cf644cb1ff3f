"""Floating-point images of the smooth activations of `checker.kernel.model.curves`."""

from __future__ import annotations

import math

import numpy as np

from checker.kernel import Activation, Array
from checker.kernel.model.curves import POWERS


def value_and_slope(activation: Activation, z: Array) -> tuple[Array, Array]:
    match activation.name:
        case "tanh":
            return np.tanh(z), 4 * _bell(2 * z)
        case "sigmoid":
            return _sigmoid(z), _bell(z)
        case "softplus":
            return np.logaddexp(0, z), _sigmoid(z)
        case "elu":
            alpha, left = float(activation.parameters[0]), np.minimum(z, 0)
            return np.where(z > 0, z, alpha * np.expm1(left)), np.where(z > 0, 1.0, alpha * np.exp(left))
        case "over_sqrt":
            factor = float(activation.parameters[0]) ** -0.5
            return z * factor, np.full(np.shape(z), factor)
        case "gelu":
            from scipy.special import erfc

            _, u = _gelu_argument(activation, z)
            gate = erfc(-u) / 2
            return z * gate, gate + u * np.exp(-u * u) / math.sqrt(math.pi)
        case "silu" | "gelu_tanh":
            near, u, first, _ = _silu_argument(activation, z)
            return z * _sigmoid(u), _sigmoid(u) + near * first * _bell(u)
    return _derivatives(activation, z)[:2]


def curvature(activation: Activation, z: Array) -> Array:
    """The second derivative."""
    match activation.name:
        case "tanh":
            return -8 * _bell(2 * z) * np.tanh(z)
        case "sigmoid":
            return -_bell(z) * np.tanh(z / 2)
        case "softplus":
            return _bell(z)
        case "elu":
            return np.where(z > 0, 0.0, value_and_slope(activation, z)[1])
        case "over_sqrt":
            return np.zeros(np.shape(z))
        case "gelu":
            rate, u = _gelu_argument(activation, z)
            return 2 * rate * (1 - u * u) * np.exp(-u * u) / math.sqrt(math.pi)
        case "silu" | "gelu_tanh":
            near, u, first, second = _silu_argument(activation, z)
            return _bell(u) * (2 * first + near * second - near * first**2 * np.tanh(u / 2))
    return _derivatives(activation, z)[2]


def _derivatives(activation: Activation, z: Array) -> tuple[Array, Array, Array]:
    """The value and two derivatives. Where the function is undefined all are 0: a search may stray from the domain."""
    match activation.name:
        case "square":
            return z * z, 2 * z, np.full_like(z, 2)
        case "exp":
            return (np.exp(z),) * 3
        case "log":
            inside, z = z > 0, np.where(z > 0, z, 1)
            return np.log(z), inside / z, inside / -z / z
        case "sin":
            return (sine := np.sin(z)), np.cos(z), -sine
        case "cos":
            return (cosine := np.cos(z)), -np.sin(z), -cosine
        case "erf":
            from scipy.special import erf

            near = np.clip(z, -40, 40)
            slope = 2 / math.sqrt(math.pi) * np.exp(-near * near)
            return erf(z), slope, -2 * near * slope
        case "softsign":
            share = 1 / (1 + abs(z))
            return z * share, share**2, -2 * np.sign(z) * share**3
        case "hardswish":
            gate, inside = np.clip(z / 6 + 0.5, 0, 1), abs(z) < 3
            return z * gate, gate + inside * z / 6, inside / 3
        case "mish":
            soft, rate = np.logaddexp(0, z), _sigmoid(z)
            gate, rise = np.tanh(soft), 4 * _bell(2 * soft) * rate
            return z * gate, gate + z * rise, rise * (2 + z * (1 - rate - 2 * gate * rate))
        case name if name == "power" or name in POWERS:
            p = float(POWERS.get(name) or activation.parameters[0])
            inside = z > 0 if p % 1 else (z != 0) | (p >= 0)
            z, factors = np.where(inside, z, 1), (1, p, p * (p - 1))
            value, slope, bend = (inside * z ** (p - k) * c if c else 0 * z for k, c in enumerate(factors))
            return value, slope, bend
    raise ValueError(f"unknown activation {activation}")


def _sigmoid(z: Array) -> Array:
    return np.exp(-np.logaddexp(0, -z))


def _bell(z: Array) -> Array:
    tail = np.exp(-abs(z))
    return tail / (1 + tail) ** 2


def _gelu_argument(activation: Activation, z: Array) -> tuple[float, Array]:
    rate = float(activation.parameters[0]) if activation.parameters else math.sqrt(0.5)
    return rate, np.clip(rate * z, -40, 40)


def _silu_argument(activation: Activation, z: Array) -> tuple[Array, Array, Array, Array]:
    """z, cut off where the gate is saturated so that no power overflows; and a z + b z^3 with two derivatives."""
    rate = math.sqrt(8 / math.pi)
    a, b = (rate, 0.044715 * rate) if activation.name == "gelu_tanh" else map(float, activation.parameters or (1, 0))
    z = np.clip(z, -800 / a, 800 / a)
    return z, z * (a + b * z * z), a + 3 * b * z * z, 6 * b * z
