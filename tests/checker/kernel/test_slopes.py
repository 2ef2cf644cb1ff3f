"""A proof of signed slopes holds every secant, keeps an exact 0 exact, and takes no false tree."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from certify.model.scaling import problem_for
from checker.errors import Rejected
from checker.kernel import RELU, Network, Palette, SlopeTheorem, Smooth, over_sqrt, verify_slopes
from checker.kernel.rules.branching import split
from checker.kernel.rules.crown import root
from checker.kernel.rules.signs import RISING
from tests.convolutional import convolutional_scene
from tests.networks import network_of, question_for, random_network

LINEAR, INTERVAL = {"rule": "linear"}, {"rule": "interval"}
ABSOLUTE = network_of(([[1], [-1]], [0, 0]), ([[1, 1]], [0]))


def halves(unit):
    return {"rule": "split", "cases": 2, "unit": unit}


def cells(*tree):
    return {"rule": "cells", "tree": [*tree], "pairs": [], "symbols": [], "signs": 0}


def proved(network, question, *nodes, bits=27):
    arithmetic = problem_for(network, question, bits).arithmetic
    return verify_slopes(network, question, {"arithmetic": arithmetic, "nodes": [*nodes]})


def random_tree(random, problem, region, depth):
    units = np.flatnonzero(problem.relu & region.unstable[0]).tolist() + np.flatnonzero(problem.bounded).tolist()
    if not depth or not units:
        second_order = [cells(-1), cells(0, -1, -1)] * bool(problem.has_bounds.all() and problem.size < 50)
        return [random.choice([LINEAR, INTERVAL, *second_order])]
    both = split(problem, region, np.array([unit := random.choice(units)]))
    below = (random_tree(random, problem, both.take([k]), random.randrange(depth)) for k in (0, 1))
    return [halves(unit), *(node for nodes in below for node in nodes)]


def assert_holds_secants(random, network, question, bits, pairs):
    problem = problem_for(network, question, bits)
    theorem = proved(network, question, *random_tree(random, problem, root(problem).region, 4), bits=bits)
    box = [(-3, 3) if low is None else (low, high) for low, high in question.domain.hull(network.inputs)]
    free, matrix = question.free_inputs(network.inputs), question.output_matrix(network.outputs)

    def drawn(low, high):
        return low + (high - low) * Fraction(random.choice([0, 64, *random.sample(range(64), 3)]), 64)

    for _ in range(pairs):
        x, j = [drawn(*ends) for ends in box], random.randrange(len(free))
        y, i = list(x), free[j]
        y[i] += (drawn(*box[i]) - x[i]) * random.choice([1, Fraction(1, 1000)])
        if run := (y[i] - x[i]) * (question.weighting[i][i] if question.weighting else 1):
            doubt = Fraction(bool(network.smooth), 10**20)
            ends = (matrix.apply(network.at(point)[0]) for point in (x, y))
            for k, (start, end) in enumerate(zip(*ends, strict=True)):
                assert theorem.lower[k][j] - doubt <= (end - start) / run <= theorem.upper[k][j] + doubt


@pytest.mark.parametrize("seed", range(40))
def test_every_secant_of_a_dense_network_lies_in_its_interval(seed):
    random, activation = Random(seed), [RELU, RELU, Smooth("tanh"), Smooth("gelu")][seed % 4]
    network = random_network([3, random.randint(1, 4), random.randint(1, 3), 2], seed, activation)
    box = random.choice([None, (-1, 1), (-2.7, -0.1), [(0.1, 0.4), (1, 1), (-5, 2)]])
    rows = random.choice([None, ({0: Fraction(-7, 3), 1: Fraction(1)},), ({1: Fraction(50)}, {0: Fraction(1)})])
    weighting = random.choice([None, tuple({i: Fraction(3**i, 7)} for i in range(3))])
    question = question_for(network, box, outputs=rows, weighting=weighting, varying=random.choice([None, (1, 2)]))
    assert_holds_secants(random, network, question, random.choice([16, 27, 70]), 25)


@pytest.mark.parametrize("seed", range(4))
def test_every_secant_of_a_convolutional_network_lies_in_its_interval(seed):
    network, question, _ = convolutional_scene(seed, outputs=2)
    assert_holds_secants(Random(seed), network, question, 27, 25)


@pytest.mark.parametrize("leaf", [LINEAR, INTERVAL, cells(-1)])
def test_weights_of_one_sign_prove_monotonicity_despite_rounding(leaf):
    network = network_of(([[0.1, -0.3, 0], [0.7, -0.1, 0]], [0, 0.1]), ([[0.3, 0.9], [-0.1, -0.7]], [0, 0]))
    theorem = proved(network, question_for(network, (-1, 1)), leaf, bits=16)
    (rising, falling, still), mirrored = map(zip, theorem.lower, theorem.upper)
    assert rising[0] == 0 < rising[1] and falling[0] < 0 == falling[1] and still == (0, 0)
    assert [(low < 0, high > 0) for low, high in mirrored] == [(True, False), (False, True), (False, False)]


def test_a_weight_that_rounds_to_zero_keeps_its_sign():
    network = network_of(([[1, 1e-30], [1, 0]], [0, 0]), ([[-1, 1]], [0]))
    theorem = proved(network, question_for(network, (-1, 1)), LINEAR)
    assert theorem.lower[0][1] < 0 == theorem.upper[0][1]


@pytest.mark.parametrize(
    ("scale", "falls", "rises"),
    [(Fraction(-1, 3), True, False), (over_sqrt(Fraction(2)) * Fraction(-1), True, False),
     (over_sqrt(Fraction(2)) + Fraction(-1), True, None), (over_sqrt(Fraction(2)) + Fraction(-1, 2), None, True)],
)  # fmt: skip
def test_the_sign_of_a_rows_scale_counts(scale, falls, rises):
    first, last = network_of(([[0.3]], [0]), ([[1]], [0])).layers
    blocks = tuple(block._replace(scales=Palette.of([scale])) for block in first.weight.blocks)
    network = Network((replace(first, weight=replace(first.weight, blocks=blocks)), last))
    theorem = proved(network, question_for(network, (-1, 1)), LINEAR)
    assert falls in (None, theorem.lower[0][0] < 0) and rises in (None, theorem.upper[0][0] > 0)


def test_a_slope_that_may_be_negative_turns_the_sign():
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("gelu"))
    assert proved(network, question_for(network, (-3, 1)), LINEAR).lower[0][0] < Fraction(-12, 100)


@pytest.mark.parametrize("name", RISING[2:])
def test_a_rising_activation_keeps_the_sign_far_in_its_tails(name):
    activation = Smooth(name, (Fraction(2),) * (name == "elu"))
    assert all(activation.at(Fraction(z, 4))[1][1] > 0 for z in range(-40, 40))
    network = network_of(([[0.3], [0.9]], [0, -1]), ([[0.1, 0.7]], [0]), activation=activation)
    assert proved(network, question_for(network, (-200, 3)), LINEAR).lower[0][0] >= 0


def test_an_elu_with_a_negative_alpha_falls():
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("elu", (Fraction(-1),)))
    assert proved(network, question_for(network, (-3, 1)), LINEAR).lower[0][0] <= -1


def test_a_split_phase_gives_an_exact_zero_where_the_weights_have_both_signs():
    network = network_of(([[0.3], [0.1]], [1, 1]), ([[0.9, -0.7]], [-0.2]), ([[0.7]], [0]))
    question = question_for(network, (-1, 1))
    assert proved(network, question, LINEAR).lower[0][0] < 0
    assert proved(network, question, halves(3), LINEAR, LINEAR).lower == ((0,),)


def test_the_result_is_the_hull_of_all_leaves():
    theorem = proved(ABSOLUTE, question_for(ABSOLUTE, (-1, 3)), halves(0), halves(0), LINEAR, cells(-1), INTERVAL)
    assert theorem.lower[0][0] <= -1 and theorem.upper[0][0] >= 1


@pytest.mark.parametrize(
    ("nodes", "changes", "reason"),
    [
        ([halves(1), LINEAR], {}, "lacks a case"),
        ([halves(1) | {"cases": 1}, LINEAR], {}, "needs 2"),
        ([halves(1), {"rule": "empty", "multipliers": {"1": "-1"}}, LINEAR], {}, "do not show"),
        ([{"rule": "flat", "cases": 1, "multipliers": {}, "phases": {"2": 0}}, LINEAR], {}, "do not show"),
        ([{"rule": "rows", "cases": 1}, LINEAR], {}, "a rule must be"),
        ([{"rule": "direction", "cases": 2, "index": 0}, LINEAR, LINEAR], {}, "a rule must be"),
        ([{"rule": "forward"}], {}, "a rule must be"),
        ([cells(0, -1)], {}, "lacks a cell"),
        ([], {}, "lacks a case"),
        ([LINEAR], {"weighting": ({0: Fraction(-1)},)}, "positive scale"),
        ([LINEAR], {"varying": ()}, "no input can vary"),
        ([LINEAR], {"digest": "0" * 64}, "another model"),
    ],
)
def test_a_forged_proof_is_rejected(nodes, changes, reason):
    question = question_for(ABSOLUTE, (-1, 1))
    proof = {"arithmetic": problem_for(ABSOLUTE, question).arithmetic, "nodes": nodes}
    with pytest.raises(Rejected, match=reason):
        verify_slopes(ABSOLUTE, replace(question, **changes), proof)


def test_only_the_kernel_makes_a_theorem():
    with pytest.raises(TypeError, match="only verify"):
        SlopeTheorem(question_for(ABSOLUTE), ((0,),), ((0,),))
