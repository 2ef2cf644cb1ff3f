"""Multipliers rule out no point that exists."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from checker.kernel.model.activations import IDENTITY
from checker.kernel.model.network import Network
from checker.kernel.rules import farkas
from tests.checker.kernel.forge import (
    RAMP,
    layer_with,
    posed,
)
from tests.networks import network_of


@pytest.mark.parametrize("box", [(0.5, 2), (-2, -0.5), (-2, 0.5), (-0.5, 2)])
def test_the_excess_is_never_negative_and_pins_no_unit_that_is_not_zero(box):
    first = RAMP.layers[0]
    for network in RAMP, Network((layer_with(first, bias=(Fraction(-1, 4),), activations=(IDENTITY,)), *RAMP.layers)):
        problem, region = posed(network, box)
        unit = int(np.flatnonzero(problem.relu)[0])
        for multiplier in "-1", "-1/2", "0", "1":
            excess, pinned = farkas.excess(problem, region, {unit: Fraction(multiplier)})
            assert excess > 0 or (excess == 0 and not pinned)


@pytest.mark.parametrize("box", [(0.5, 2), (-2, -0.5)])
def test_a_unit_whose_range_leaves_out_zero_is_not_pinned(box):
    problem, region = posed(network_of(([[1]], [0]), ([[1]], [9]), ([[1]], [0])), box)
    for first, second in product(("-1", "-1/2", "1/2", "1"), ("-1", "1")):
        assert 1 not in farkas.excess(problem, region, {1: Fraction(first), 2: Fraction(second)})[1]


def test_a_peak_is_the_maximum_on_its_interval():
    points = [Fraction(k, 2) for k in (-4, -1, 0, 1, 4)]
    for left, right, low, high in product((-1, 0, 1), (-1, 0, 1), points, points):
        if low <= high:
            values = [z * (right if z > 0 else left) for z in points if low <= z <= high]
            assert farkas._peak(Fraction(left), Fraction(right), (low, high)) == max(values)


def test_an_identity_unit_passes_a_multiplier_on_unchanged():
    first = RAMP.layers[0]
    network = Network((layer_with(first, bias=(Fraction(-3),), activations=(IDENTITY,)), *RAMP.layers))
    problem, region = posed(network, (1, 2))
    assert farkas.excess(problem, region, {2: Fraction(1)})[0] == 1
