"""`auto` closes the interval on small networks, whatever the claim."""

from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings

from checker.kernel import Domain, Smooth
from tests.certify.search.helpers import proved, rules
from tests.networks import network_of, question_for, random_network, tiny_problems, true_constant


def assert_closed(claim, value=None, gap=Fraction(1, 1000)):
    assert claim.upper <= (1 + gap) * claim.lower + Fraction(1, 10**12)
    assert value is None or float(claim.lower) - 1e-9 <= value <= float(claim.upper) + 1e-9


@settings(max_examples=60)
@given(tiny_problems(outputs=3))
def test_the_interval_closes_around_the_enumerated_constant(problem):
    assert_closed(proved(*problem).claim, true_constant(*problem))


@pytest.mark.parametrize("box", [(-1, 1.5), None])
@pytest.mark.parametrize("weight", [1, 0.3])
def test_kinks_that_coincide_are_settled_by_a_flat_case(box, weight):
    network = network_of(([[weight, 1], [-weight, -1]], [0, 0]), ([[1, -1]], [0]))
    outcome = proved(network, question_for(network, box))
    assert_closed(outcome.claim, 1 + weight)
    assert "flat" in rules(outcome)


def test_phases_that_cannot_occur_together_are_closed_as_empty():
    network = network_of(([[0.3, 0.7], [-0.3, -0.7]], [-0.01, 0]), ([[1, -1]], [0]))
    outcome = proved(network, question_for(network))
    assert_closed(outcome.claim, 1)
    assert "empty" in rules(outcome)


def test_a_spike_that_sampling_misses_is_found_by_the_tree():
    network = network_of(([[1], [1]], [-0.3, -0.3 - 2**-35]), ([[1000, -1000]], [0]))
    assert_closed(proved(network, question_for(network, (0, 1))).claim, 1000)


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
@pytest.mark.parametrize(("norm", "output_norm"), [("inf", "inf"), ("2", "2"), ("1", "1"), ("2", "1"), ("inf", "2")])
def test_smooth_networks_close_in_every_norm(name, norm, output_norm):
    network = random_network([2, 4, 3, 2], 1, Smooth(name))
    claim = proved(network, question_for(network, (-1, 1), norm, output_norm), gap="0.01").claim
    assert_closed(claim, gap=Fraction(1, 100))


@pytest.mark.parametrize(
    "options",
    [
        {"varying": (0, 2)},
        {"weighting": ({0: Fraction(10)}, {1: Fraction(1, 3)}, {2: Fraction(1)})},
        {"weighting": ({0: Fraction(2), 1: Fraction(1)}, {1: Fraction(1)}, {0: Fraction(-1), 2: Fraction(1, 7)})},
        {"outputs": ({0: Fraction(1, 3), 1: Fraction(-1)},)},
    ],
)
@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.slow
def test_masks_weightings_and_output_matrices_close(options, norm):
    network = random_network([3, 4, 2], 2)
    question = question_for(network, (-1, 1), norm, **options)
    assert_closed(proved(network, question).claim, true_constant(network, question))


def test_a_half_infinite_box_closes():
    network = network_of(([[1, 0], [0, 1]], [0, 0]), ([[1, 1]], [0]))
    assert_closed(proved(network, question_for(network, [(None, -0.5), (0, None)])).claim, 1)


def test_the_witness_of_a_union_lies_in_the_union():
    network = network_of(([[1], [1], [1]], [3, 0.5, -0.5]), ([[1, 4, -4]], [0]))
    hull, left, right = (question_for(network, box).domain.box for box in [(-2, 2), (-2, -1), (1, 2)])
    claim = proved(network, replace(question_for(network), domain=Domain(hull, (left, right)))).claim
    assert 1 <= claim.lower < Fraction(301, 100) and 5 <= claim.upper < Fraction(501, 100)


def test_without_biases_the_witness_chooses_them():
    network = replace(network_of(([[1], [1]], [0, 0]), ([[1, -1]], [0])), has_biases=False)
    assert_closed(proved(network, question_for(network)).claim, 1)
