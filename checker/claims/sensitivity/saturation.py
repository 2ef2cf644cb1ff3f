"""The range that a Clip, a tanh or a sigmoid leaves to an output on all of R^n: intervals with infinite ends."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from checker.kernel import IDENTITY, RELU, Array, Network, Operator

TAIL = 4  # layers; a Clip takes two, and the outputs one
RANGES = {"tanh": (Fraction(-1), Fraction(1)), "sigmoid": (Fraction(0), Fraction(1))}


@lru_cache(1)
def spans_of(network: Network) -> list[Any]:
    """Per output, at least the length of its range, or None. The only floats here are the infinities."""
    layers = network.layers[-TAIL:]
    high = np.full(layers[0].weight.shape[1], math.inf, object)
    low = -high
    for layer in layers:
        if layer.irrational or not network.has_biases:
            low, high = (np.full(layer.width, sign * math.inf, object) for sign in (-1, 1))
        else:
            bias = np.array([*layer.bias], object)
            low, high = -_largest(layer.weight, -bias, -high, -low), _largest(layer.weight, bias, low, high)
        for activation, units in layer.groups.items():
            if activation == RELU:
                low[units], high[units] = ([max(x, Fraction(0)) for x in end[units]] for end in (low, high))
            elif activation != IDENTITY:
                low[units], high[units] = RANGES.get(activation.name, (-math.inf, math.inf))
    return [None if a == -math.inf or b == math.inf else b - a for a, b in zip(low, high, strict=True)]


def _largest(weight: Operator, bias: Array, low: Array, high: Array) -> Array:
    """Of each row on a box. An infinite end counts where a weight of the right sign meets it."""

    def at_corner(least: Array, most: Array) -> Array:
        doubled = weight.apply([*(most + least)]), weight.apply([*(most - least)], absolute=True)
        return np.array(doubled, object).sum(0) / 2

    zero, one = (np.array(Fraction(k), object) for k in (0, 1))
    endless = low == -math.inf, high == math.inf
    unbounded = at_corner(np.where(endless[0], -one, zero), np.where(endless[1], one, zero)) > 0
    finite = at_corner(np.where(endless[0], zero, low), np.where(endless[1], zero, high))
    return np.where(unbounded, math.inf, finite + bias)
