"""The search closes the gap, and stops as soon as it may."""

from fractions import Fraction

import pytest

from certify.runtime.budget import Budget
from certify.search.values.peak import peak
from checker.kernel import RELU, Smooth
from tests.certify.search.values.peaks import posed, rules, value_at
from tests.networks import network_of, random_network

CROWN = {"ranges": "linear", "nodes": [{"rule": "value"}]}
ROW = [{0: 1}]
NETWORKS = {
    "by inputs": ([3, 12, 12, 1], RELU),
    "by phases": ([30, 7, 6, 1], RELU),
    "smooth": ([2, 6, 6, 1], Smooth("tanh")),
}


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_gap_closes(name, norm):
    network = random_network(NETWORKS[name][0], 2, NETWORKS[name][1])
    values, domain = posed(network, norm, 4, clip=(-3, 2))
    found = peak(values, domain, ROW, Budget(), gap=0.02)
    best, crown = value_at(network, ROW, found.point), values.verify(domain, ROW, CROWN).upper
    spread = best + values.verify(domain, [{0: -1}], CROWN).upper
    assert found.theorem.upper - best <= min(0.02 * spread, (crown - best) / 2)


@pytest.fixture(scope="module")
def scene():
    """With a tight interval around the largest value of the first row. The second is far below it."""
    network, rows = random_network([30, 7, 6, 2], 3), [{0: 8}, {}]
    values, domain = posed(network, radius=2)
    found = peak(values, domain, rows, Budget(), gap=0.001)
    return network, (values, domain, rows, Budget()), value_at(network, rows, found.point), found


def test_enough_is_reached_with_a_smaller_tree_and_only_for_the_open_row(scene):
    _, arguments, best, tight = scene
    crown = arguments[0].verify(*arguments[1:3], CROWN).upper
    found = peak(*arguments, enough=(enough := best + (crown - best) / 10))
    assert found.theorem.upper < enough and "split" in rules(found)
    assert len(found.proof["nodes"]) < len(tight.proof["nodes"])
    assert found.proof["nodes"][-1] == {"rule": "value"}


def test_plain_crown_comes_first(scene):
    assert peak(*scene[1], enough=Fraction(10**400)).proof == CROWN


def test_a_point_ends_a_search_that_cannot_succeed(scene):
    network, arguments, best, _ = scene
    found = peak(*arguments, enough=(enough := best * Fraction(99, 100)))
    assert value_at(network, arguments[2], found.point) >= enough and "split" not in rules(found)


@pytest.mark.parametrize("sign", [1, -1])
def test_cases_with_nothing_left_to_split_get_their_shifts(sign):
    """z clipped to [-1, 1], by two ReLUs side by side."""
    network = network_of(([[10, 10, 0]] * 2, [1, -1]), ([[1, -1]], [-1]))
    assert peak(*posed(network, radius="6/5"), [{0: sign}], Budget(), gap=0.002).theorem.upper < 1.005
