"""Forged trees and case rules, each beside an honest twin."""

import numpy as np
import pytest

from checker.kernel.model.activations import IDENTITY, Smooth
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.rules import branching, zonotope
from checker.kernel.rules.case import Goal
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import (
    ABSOLUTE,
    INTERVAL,
    KINKED,
    LINEAR,
    RAMP,
    accept,
    affine,
    certificate,
    empty,
    layer_with,
    node,
    proves_exactly,
    reject,
    split,
    unscaled,
)
from tests.networks import network_of, question_for

GAP = network_of(([[1], [-1]], [-1, -1]), ([[1, -1]], [0]))  # never both on
OVERLAP = network_of(([[1], [-1]], [2.0**-60, 0]), ([[1, -1]], [0]))  # both on in a sliver, with slope 2
BOTH = {"1": "1", "2": "1"}


def both_on(*proof):
    """The case in which the ReLUs 1 and 2 are on gets `proof`."""
    return [split(1), LINEAR, split(2), LINEAR, *proof]


def flat(phases, multipliers=BOTH):
    return node("flat", 1, multipliers=multipliers, phases=phases)


@pytest.mark.parametrize(
    ("proof", "reason"),
    [
        ([], "lacks a case"),
        ([split(0)], "the number of cases"),
        ([split(0), LINEAR], "lacks a case"),
        ([split(0), split(0), LINEAR, LINEAR], "lacks a case"),
        ([split(0), LINEAR, LINEAR, LINEAR], "goes on after its last leaf"),
        ([node("split", 0, unit=0)], "the number of cases"),
        ([node("split", 10**12, unit=0), LINEAR], "the number of cases"),
        ([node("split", 1, unit=0), LINEAR], "has 1 cases, but needs 2"),
        ([node("split", 3, unit=0), LINEAR, LINEAR, LINEAR], "has 3 cases, but needs 2"),
        ([node("direction", 1, index=0), LINEAR], "has 1 cases, but needs 2"),
        ([{"rule": "trust"}], "a rule must be one of"),
        ([{}], "a rule must be a string"),
        ([LINEAR | {"bound": "0"}], "must be a known one"),
        ([LINEAR | {"sealed": []}], "must be a known one"),
        ([split(0) | {"at": "0"}, LINEAR, LINEAR], "must be a known one"),
        ([split(-1), LINEAR, LINEAR], "a unit must be"),
        ([split(5), LINEAR, LINEAR], "a unit must be"),
        ([split(3), LINEAR, LINEAR], "only a bounded input or an unstable ReLU"),
        ([split(1), LINEAR, split(1), LINEAR, LINEAR], "only a bounded input or an unstable ReLU"),
        ([node("direction", 2, index=1), LINEAR, LINEAR], "a direction must be"),
        ([node("direction", 2, index=0), LINEAR, node("direction", 2, index=0), LINEAR, LINEAR], "only a free side"),
        ([node("vertices", 2), LINEAR, LINEAR], "only the ball of the 1 norm"),
    ],
)
def test_a_malformed_tree_is_rejected(proof, reason):
    accept(ABSOLUTE, certificate(ABSOLUTE, 9, [split(0), LINEAR, LINEAR], box=(-1, 1)))
    reject(ABSOLUTE, certificate(ABSOLUTE, 9, proof, box=(-1, 1)), reason)


def test_an_unbounded_input_and_a_smooth_unit_do_not_split():
    reject(RAMP, certificate(RAMP, 9, [split(0), LINEAR, LINEAR], box=(0, None)), "only a bounded input")
    smooth = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("tanh"))
    accept(smooth, certificate(smooth, 9, [split(0), LINEAR, LINEAR], box=(-1, 1)))
    reject(smooth, certificate(smooth, 9, [split(1), LINEAR, LINEAR], box=(-1, 1)), "only a bounded input")


def halvings(depth):
    return [split(0), *halvings(depth - 1) * 2] if depth else [INTERVAL]


@pytest.mark.parametrize("place", [0, 1, 255, 300, 511])
def test_a_violation_in_any_one_leaf_of_a_large_tree_is_found(place):
    step = network_of(([[1], [1]], [-place, -place - 1]), ([[1, -1]], [0]))  # flat outside [place, place + 1]
    proves_exactly(step, 1, halvings(9), box=(0, 512))


def test_a_runner_cannot_drop_a_share():
    document = certificate(RAMP, 1, halvings(2), box=(-1, 1))
    accept(RAMP, document, runner=lambda task, count: map(task, reversed(range(count))))
    reject(RAMP, document, "was not checked", runner=lambda task, count: map(task, range(count - 1)))


def test_a_deep_tree_needs_no_recursion():
    accept(RAMP, certificate(RAMP, 1, [*[node("rows", 1)] * 1500, LINEAR]))


def test_a_case_is_empty_only_if_the_multipliers_show_it():
    proves_exactly(GAP, 1, both_on(empty(BOTH)))
    for network in KINKED, OVERLAP:
        reject(network, certificate(network, 1, both_on(empty(BOTH))), "do not show that the case is empty")
    reject(GAP, certificate(GAP, 1, both_on(empty({}))), "do not show that the case is empty")
    reject(GAP, certificate(GAP, 1, both_on(empty({1: 1}))), "unbounded")
    reject(GAP, certificate(GAP, 1, both_on(empty({2: 1}))), "unbounded")
    reject(OVERLAP, certificate(OVERLAP, 1, both_on(empty({1: -1, 2: -1}))), "unbounded")
    reject(GAP, certificate(GAP, 1, [empty(BOTH)]), "unbounded")
    reject(GAP, certificate(GAP, 1, both_on(empty(BOTH | {"3": 0}))), "only a ReLU takes a multiplier")
    reject(GAP, certificate(GAP, 1, both_on(empty(BOTH | {"5": 0}))), "must be an index below 5")


def test_a_half_line_rules_out_only_the_phase_beyond_it():
    accept(RAMP, certificate(RAMP, 0, [split(1), LINEAR, empty({1: 1})], box=(None, -0.1)))
    reject(RAMP, certificate(RAMP, 0, [split(1), LINEAR, empty({1: 1})], box=(None, 0.1)), "do not show")
    reject(RAMP, certificate(RAMP, 0, [split(1), LINEAR, empty({1: 1})], box=(-1, None)), "unbounded")


def test_without_biases_no_case_is_ruled_out():
    proof, unknown = both_on(flat({"2": 0}), LINEAR), Network(KINKED.layers, has_biases=False)
    accept(KINKED, certificate(KINKED, 1, proof))
    reject(unknown, certificate(unknown, 1, proof), "the biases are unknown")
    proves_exactly(unknown, 2, both_on(LINEAR))


def test_multipliers_do_not_pass_through_a_smooth_unit():
    def before(activation):
        first = RAMP.layers[1]
        return Network((layer_with(first, (activation,)), *RAMP.layers))

    proof, straight, smooth = [split(2), LINEAR, empty({2: 1})], before(IDENTITY), before(Smooth("sigmoid"))
    accept(straight, certificate(straight, 0, proof, box=(None, -1)))
    reject(smooth, certificate(smooth, 0, proof, box=(None, -1)), "a smooth unit lies before")


@pytest.mark.parametrize("bits", [16, 62, 80])
def test_only_a_unit_that_is_zero_all_over_the_case_is_flat(bits):
    proof = both_on(flat({"2": 0}), LINEAR)
    proves_exactly(KINKED, 1, proof, bits=bits)
    proves_exactly(KINKED, 2, both_on(flat({"2": 1}), LINEAR), bits=bits)
    reject(OVERLAP, certificate(OVERLAP, 1, proof, bits=bits), "do not show that unit 2 is flat")
    reject(KINKED, certificate(KINKED, 1, both_on(flat({"2": 0}, {}), LINEAR)), "do not show that unit 2 is flat")
    reject(KINKED, certificate(KINKED, 1, both_on(flat({"3": 0}), LINEAR)), "do not show that unit 3 is flat")
    reject(KINKED, certificate(KINKED, 1, both_on(flat({"2": 2}), LINEAR)), "a phase must be")


@pytest.mark.parametrize("side", [0, 1])
def test_a_zero_multiplier_pins_nothing(side):
    proof = [split(1), LINEAR, LINEAR]
    accept(RAMP, certificate(RAMP, 1, proof, box=(-1, 1)))
    proof.insert(1 + side, flat({"1": 1 - side}, {"1": "0"}))
    reject(RAMP, certificate(RAMP, 1, proof, box=(-1, 1)), "do not show that unit 1 is flat")


def test_every_other_inner_node_comes_above_the_direction():
    direction = node("direction", 2, index=0)
    for rule in [flat({"2": 0})], [node("rows", 1)], [node("lines", 1, units=[], bounds=[])], [split(0), LINEAR]:
        above, below = both_on(*rule, direction, LINEAR, LINEAR), both_on(direction, LINEAR, *rule, LINEAR)
        accept(KINKED, certificate(KINKED, 2, above, box=(-1, 1)))
        reject(KINKED, certificate(KINKED, 2, below, box=(-1, 1)), "must come before")


@pytest.mark.parametrize("row", range(3))
def test_rows_of_the_maximum_norm_are_all_taken(row):
    network = affine([[-2 if k == row else 1] for k in range(3)])
    proves_exactly(network, 2, [node("rows", 3), *[LINEAR] * 3])
    reject(network, certificate(network, 9, [node("rows", 2), *[LINEAR] * 2]), "needs 3")


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_rows_of_the_sum_norm_take_every_sign(signs):
    proves_exactly(affine([[1], [signs[0]], [signs[1]]]), 3, [node("rows", 4), *[LINEAR] * 4], output_norm="1")


def test_the_euclidean_norm_and_many_signed_rows_are_not_taken_row_by_row():
    network, tall = affine([[1], [1]]), affine([[1]] * 17)
    proof = [node("rows", 2), LINEAR, LINEAR]
    accept(network, certificate(network, 2, proof, output_norm="1"))
    reject(network, certificate(network, 2, proof, output_norm="2"), "row by row")
    reject(tall, certificate(tall, 99, proof, output_norm="1"), "row by row")


@pytest.mark.parametrize("weights", [[1, -2], [-2, 1]])
def test_the_vertices_of_each_ball_cover_it(weights):
    network, side = affine([weights]), [node("direction", 2, index=1), LINEAR, LINEAR]
    vertices = [node("vertices", 4), *[LINEAR] * 4]
    proves_exactly(network, 3, side)
    proves_exactly(network, 2, vertices, norm="1")
    reject(network, certificate(network, 9, [node("vertices", 2), LINEAR, LINEAR], norm="1"), "two cases for each")
    reject(network, certificate(network, 9, vertices, norm="2"), "only the ball of the 1 norm")
    reject(network, certificate(network, 9, vertices, norm="1", box=(0, 0)), "only the ball of the 1 norm")
    for norm in "12":
        reject(network, certificate(network, 9, side, norm=norm), "only a free side of the cube")


# relu(x/2 - relu(x) - 1/8) is 0 on [-1, 1], which only a bounding line of slope near 1/2 shows.
HINTED = network_of(([[1], [1]], [0, 2]), ([[-1, 0.5]], [-1.125]), ([[1]], [0]))


def hinted(units, *bounds):
    return certificate(HINTED, 0, [node("lines", 1, units=units, bounds=list(bounds)), LINEAR], box=(-1, 1))


def test_a_hint_changes_only_the_tightness():
    accept(HINTED, hinted([1], [3, "high", [2048]]))
    for poor in [3, "high", [8192]], [3, "high", [-8192]], [3, "low", [2048]]:
        reject(HINTED, hinted([1], poor), "do not reach")


@pytest.mark.parametrize(
    ("units", "bound", "reason"),
    [
        ([1], [3, "high", [8193]], "a bound's slopes must hold integers"),
        ([1], [3, "high", [-8193]], "a bound's slopes must hold integers"),
        ([1], [3, "high", []], "has 0 entries, not 1"),
        ([1], [3, "high"], "has 2 entries, not 3"),
        ([1], [3, "up", [2048]], "a side must be"),
        ([1], [6, "high", [2048]], "a unit must be"),
        ([1, 6], [3, "high", [2048, 0]], "the hinted units must hold integers"),
        ([1, 1], [3, "high", [2048, 2048]], "increasing order"),
    ],
)
def test_a_malformed_hint_is_rejected(units, bound, reason):
    reject(HINTED, hinted(units, bound), reason)


def test_an_empty_region_costs_nothing_and_its_sibling_still_counts():
    # Unit 3 is on only if x > 1/2, and unit 4 only if x < -1/2; halving the box then shows it.
    network = network_of(([[1], [-1]], [0, 0]), ([[1, 0], [0, 1]], [-0.5, -0.5]), ([[1, -1]], [0]))
    for leaf in LINEAR, INTERVAL:
        proves_exactly(network, 1, [split(3), split(0), leaf, leaf, split(0), leaf, leaf], box=(-1, 1))
    problem = Problem(network, question_for(network, (-1, 1)), unscaled(network))
    on = branching.split(problem, root(problem).region, np.array([3])).take([1])
    halves = branching.split(problem, on, np.array([0]))
    assert halves.empty.tolist() == [True, False]
    enclosed = zonotope.gradients(problem, Goal.whole(problem), halves, True)
    assert zonotope.bounds(problem, Goal.whole(problem), halves, enclosed).tolist() == [0, problem.one]
