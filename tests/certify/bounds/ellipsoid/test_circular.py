"""Generated networks with circular padding: the kernel accepts their steps, and no slope exceeds the bound."""

import math

import numpy as np
import pytest

from certify.bounds.ellipsoid.ascent import Ascent
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import affordable_by_frequencies
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.solver import Subproof
from certify.model.network import FloatNetwork
from tests.certify.bounds.ellipsoid.tools import posed, proved
from tests.checker.readers.graphs import Model, lowerings
from tests.networks import question_for


def generated(seed, activation):
    """Two convolutions with uneven padding, and with strides and groups that the seed chooses."""
    random, m, x = np.random.default_rng(seed), Model((1, 2, 18, 12)), "x"
    for strides in (1, 1), random.integers(1, 4, 2).tolist():
        kernel, groups = random.integers(strides, 5) + np.array([1, 0]), int(random.integers(1, 3))
        first = random.integers(0, (total := kernel - strides) + 1)
        x = m("Pad", x, [0, 0, *first, 0, 0, *(total - first)], mode="wrap")
        x = m(activation, m("Conv", x, random.normal(size=(2, 2 // groups, *kernel)), strides=strides, group=groups))
    return lowerings(m.trace())[1]


@pytest.mark.parametrize(("seed", "activation"), [(0, "Relu"), (1, "Relu"), (2, "Tanh"), (3, "Tanh")])
def test_no_sampled_slope_exceeds_the_bound(seed, activation):
    network = generated(seed, activation)
    chain, floats = Chain(*posed(network, question_for(network, None, "2"))), FloatNetwork(network)
    plan = affordable_by_frequencies(chain, math.inf)
    ascent = Ascent(chain, plan)
    for _ in range(50):
        ascent.sweep()
    points = np.random.default_rng(0).normal(size=(3, 1, network.inputs)) * [[[0]], [[0.1]], [[1]]]
    slopes = [floats.output_tangents(s := floats.forward(x).slopes, np.eye(network.inputs)) * s[-1] for x in points]
    for each in EllipsoidPropagation(chain, plan), EllipsoidPropagation(chain, plan, ascent.guides(), 0.25):
        assert any("circular" in step.get("before", ()) for step in each.steps)
        assert proved(chain.problem, Subproof(each.bound, [each.leaf], 0)) >= np.linalg.norm(slopes, 2, (1, 2)).max()
