"""Whatever the search does, its theorem holds at sampled points, and its point lies in the domain."""

import itertools
import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certify.model.network import FloatNetwork
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.values.peak import peak
from checker.kernel import RELU, Smooth
from tests.certify.search.values.peaks import posed, value_at
from tests.checker.readers.graphs import lowerings
from tests.convolutional import convolutional_model
from tests.networks import network_of, random_network, tiny_networks

ROWS = [{0: 1}, {0: -2, 1: 1}]


@pytest.fixture
def ticks(monkeypatch):
    """Each reading of the clock is a millisecond later."""
    readings = itertools.count()
    monkeypatch.setattr(clock, "now", lambda: next(readings) / 1000)


def require_sound(network, values, domain, rows, found):
    question, (low, high) = found.theorem.question, np.array(domain.box, float).T
    points = np.random.default_rng(0).uniform(2 * low - high, 2 * high - low, (2000, len(low))).clip(low, high)
    if domain.ball is not None:
        centre, radius = np.array(domain.ball.centre, float), float(domain.ball.radius)
        lengths = np.linalg.norm(points - centre, float(question.norm), axis=1, keepdims=True)
        points = centre + (points - centre) * radius / np.maximum(lengths, radius + 1e-300)
    outputs = FloatNetwork(network).forward(points).outputs
    assert max(sum(c * outputs[:, k] for k, c in row.items()).max() for row in rows) <= found.theorem.upper + 1e-12
    assert question.domain == domain and question.contains(found.point)
    assert value_at(network, rows, found.point) <= found.theorem.upper
    assert values.verify(domain, rows, json.loads(json.dumps(found.proof))).upper == found.theorem.upper


@settings(max_examples=12)
@given(tiny_networks(), st.sampled_from(["inf", "2", "1"]), st.sampled_from([None, (0, 1)]), st.booleans())
def test_tiny_networks(network, norm, clip, matrix):
    values, domain = posed(network, norm, "3/2", "1/3", clip, matrix)
    rows = [{0: 1}, {network.outputs - 1: -3}]
    require_sound(network, values, domain, rows, peak(values, domain, rows, Budget()))


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize(("inputs", "activation"), [(24, RELU), (2, Smooth("tanh")), (40, Smooth("silu"))])
def test_a_search_that_runs_out_of_time(norm, inputs, activation, ticks):
    network = random_network([inputs, 8, 6, 2], 1, activation)
    values, domain = posed(network, norm, 3, "1/3", (-2, 1))
    budget = Budget().within(0.15)
    found = peak(values, domain, ROWS, budget, gap=0)
    assert not budget.expired()
    require_sound(network, values, domain, ROWS, found)


def test_there_is_a_theorem_even_without_time():
    network = random_network([5, 8, 8, 2])
    values, domain = posed(network)
    found = peak(values, domain, ROWS, Budget().within(0))
    assert len(found.proof["nodes"]) == 1
    require_sound(network, values, domain, ROWS, found)


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize(("weight", "radius"), [(0, 1), (1, 0), (1, "1/10")])
def test_constant_and_affine_cases(norm, weight, radius):
    network = network_of((weight * np.eye(2), [1, 2]), (np.eye(2), [0, 0]))
    values, domain = posed(network, norm, radius)
    found = peak(values, domain, ROWS, Budget())
    require_sound(network, values, domain, ROWS, found)
    assert found.theorem.upper < 1 + weight * Fraction(radius) + Fraction(1, 10**5)


@pytest.mark.parametrize(("seed", "norm"), [(0, "inf"), (1, "2"), (2, "1")])
def test_convolutional_networks(seed, norm, ticks):
    network = lowerings(convolutional_model(seed, outputs=2).trace())[1]
    values, domain = posed(network, norm, 1, "1/2", (0, 2))
    require_sound(network, values, domain, ROWS, peak(values, domain, ROWS, Budget().within(0.1)))
