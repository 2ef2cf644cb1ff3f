"""The ways to raise a point's radius, one by one and together."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from certify.search.values import shared
from certify.search.values.asks import Ask
from certify.search.values.attempts import Attempts, Setting
from certify.search.values.local import raise_radii
from checker.kernel import RELU, Smooth
from tests.networks import question_for, random_network

NORMS = "2", "inf", "1"


@cache
def posed(norm, box=None, activation=RELU, widths=(12, 24, 24, 3)):
    network = random_network(list(widths), 3, activation)
    return network, shared.find(network, question_for(network, box, norm), Budget())


def ask_at(network, found, seed, target=None):
    point = np.random.default_rng(seed).integers(0, 9, network.inputs) / 8
    scores = FloatNetwork(network).forward(point[None]).outputs[0]
    rivals = np.argsort(scores)[:-1].tolist()
    rows = [{j: 1, int(scores.argmax()): -1} for j in rivals]
    leads = [Fraction(0.999 * (scores.max() - scores[j])) for j in rivals]
    proved = [lead / constant for lead, constant in zip(leads, found.values.constants(rows), strict=True)]
    return Ask(
        seed, lambda: list(map(Fraction, point)), rows, [Fraction(0)] * len(rows), proved, 20 * min(proved), target
    )


def gradient_steps(network, ask, radius, norm, box):
    """The largest value of the rows that a projected ascent finds within the radius."""
    floats, centre, order = FloatNetwork(network), np.array(ask.centre(), float), float(norm)
    rows = np.array([[row.get(k, 0) for k in range(network.outputs)] for row in ask.rows], float).repeat(20, 0)
    moves, best = np.random.default_rng(0).normal(size=(len(rows), len(centre))) * radius, -np.inf
    for _ in range(40):
        moves = np.clip(moves, -radius, radius)
        moves *= np.minimum(1, radius / np.linalg.norm(moves, order, 1, keepdims=True))
        passed = floats.forward(np.clip(centre + moves, *(box or (-np.inf, np.inf))))
        best, gradients = max(best, (passed.outputs * rows).sum(1).max()), floats.vjp(passed.slopes, rows)[0]
        moves += radius * gradients / (abs(gradients).max(1, keepdims=True) + 1e-30)
    return best


@pytest.mark.parametrize("box", [None, (0, 1)])
@pytest.mark.parametrize("norm", NORMS)
def test_the_shared_matrix_beats_its_own_constants_and_stays_below_an_attack(norm, box):
    network, found = posed(norm, box)
    for seed in range(3):
        ask = ask_at(network, found, seed)
        raised = Attempts(Setting(found.values), ask).shared_matrix(ask.most, Budget()).raised
        assert raised.radius > 1.2 * min(ask.proved)
        assert raised.rows == ask.open_rows(raised.radius)
        assert gradient_steps(network, ask, float(raised.radius), norm, box) < 0


@pytest.mark.parametrize("norm", ["2", "inf"])
def test_own_multipliers_reach_what_the_shared_ones_do_not(norm):
    network, found = posed(norm)
    attempts = Attempts(Setting(found.values), ask := ask_at(network, found, 0))
    radius = attempts.shared_matrix(ask.most, Budget()).raised.radius * Fraction(102, 100)
    assert not Attempts(attempts.setting, ask._replace(target=radius)).shared_matrix(radius, Budget()).raised
    raised = attempts.own_multipliers(radius, Budget()).raised
    assert "sector" in raised.proof["nodes"][0]
    assert gradient_steps(network, ask, float(radius), norm, None) <= raised.theorem.upper < 0


@pytest.mark.parametrize("activation", [RELU, Smooth("tanh")])
def test_a_target_is_proved_as_it_stands_and_only_where_it_is_open(activation):
    network, found = posed("2", activation=activation)
    asks = [ask_at(network, found, seed) for seed in range(3)]
    targets = [
        min(ask.proved) * factor for ask, factor in zip(asks, (Fraction(21, 20), Fraction(1, 2), 30), strict=True)
    ]
    raised = raise_radii(found, [ask._replace(target=t) for ask, t in zip(asks, targets, strict=True)], Budget())
    assert {point: result.radius for point, result in raised.items()} == {0: targets[0]}


def test_no_time_raises_nothing():
    network, found = posed("2")
    assert raise_radii(found, [ask_at(network, found, 0)], Budget().within(0)) == {}


def test_without_a_matrix_only_the_arithmetic_is_shared():
    network = random_network([2, 3, 2])
    found = shared.find(network, question_for(network, (0, 1)), Budget(), matrix=False)
    assert (found.json["layers"], found.values.constants([{0: 1}])) == (None, None)
