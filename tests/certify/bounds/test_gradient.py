"""The gradient solver's proofs check, hold at sampled points, and follow the time that is left."""

from itertools import product
from threading import Event

import numpy as np
import pytest

from certify.bounds import gradient
from certify.bounds.branch_and_bound.alpha_crown import alpha_crown
from certify.bounds.gradient import Gradient, applies
from certify.bounds.solver import SolverError
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from checker.kernel.rules.crown import root
from tests.certify.kernel import tree_bound
from tests.convolutional import convolutional_scene
from tests.networks import question_for, random_network


def posed(network, question):
    problem = problem_for(network, question)
    return problem, root(problem)


def deep():
    network = random_network([6, 20, 20, 20, 1], 1)
    return posed(network, question_for(network, (-0.5, 0.5)))


@pytest.mark.parametrize(("norm", "output_norm"), list(product(["inf", "2", "1"], ["inf", "1"])))
def test_several_outputs_are_bounded_row_by_row(norm, output_norm):
    seed = 100 + 7 * len(norm + output_norm) + int(norm == "2")
    network, question, steepest = convolutional_scene(seed, norm, output_norm, outputs=3)
    problem, case = posed(network, question)
    proofs = list(Gradient().solve(problem, case, Budget()))
    assert proofs[0].nodes[0]["rule"] == "rows"
    for proof in proofs:
        assert 0 < steepest <= tree_bound(problem, proof.nodes) == proof.bound * problem.unit


def test_tuned_ranges_give_a_tighter_proof():
    network, question, steepest = convolutional_scene(5, activation="Tanh", radius=0.25)
    problem, case = posed(network, question)
    lines, tuned = alpha_crown(problem, case, Budget())
    [first], [second] = (Gradient().solve(problem, each, Budget()) for each in (case, tuned))
    assert steepest <= tree_bound(problem, lines + second.nodes) == second.bound * problem.unit
    assert second.bound < first.bound


def test_less_time_lists_fewer_units_and_keeps_the_last(monkeypatch):
    problem, case = deep()
    unstable = np.flatnonzero(case.region.unstable[0]).tolist()
    full = next(Gradient().solve(problem, case, Budget()))
    assert full.nodes == [{"rule": "gradient", "units": unstable}]
    half = unstable[len(unstable) // 2 :]
    monkeypatch.setattr(gradient, "ALWAYS_SECONDS", gradient._leaf_cost(problem, np.array(half)).seconds)
    [short] = Gradient().solve(problem, case, Budget(deadline=0))
    assert short.nodes[0]["units"] == half
    assert short.bound > full.bound


def test_an_interrupted_search_still_has_a_proof():
    (problem, case), interrupt = deep(), Event()
    interrupt.set()
    [proof] = Gradient().solve(problem, case, Budget(interrupt=interrupt))
    assert proof.nodes == [{"rule": "gradient", "units": []}]
    assert tree_bound(problem, proof.nodes) == proof.bound * problem.unit


def test_the_list_stays_within_the_kernels_limit(monkeypatch):
    problem, case = deep()
    monkeypatch.setattr("checker.kernel.rules.gradient.MAX_TABLE_BITS", 5 * (5 + problem.dimension) * problem.bits)
    proof = next(Gradient().solve(problem, case, Budget()))
    assert len(proof.nodes[0]["units"]) == 5
    assert tree_bound(problem, proof.nodes) == proof.bound * problem.unit


@pytest.mark.parametrize(("outputs", "output_norm"), [(2, "2"), (8, "1")])
def test_outputs_that_do_not_split_are_refused(outputs, output_norm):
    network = random_network([2, 3, outputs])
    problem, case = posed(network, question_for(network, (-1, 1), "inf", output_norm))
    assert not applies(problem, case)
    with pytest.raises(SolverError, match="the 1 norm of up to 7; choose --output"):
        next(Gradient().solve(problem, case, Budget()))
