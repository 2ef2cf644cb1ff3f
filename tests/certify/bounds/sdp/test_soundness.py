"""Every proof passes the kernel, and lies above the true constant."""

from itertools import islice

import pytest
from hypothesis import given, settings

from certify.bounds.sdp.solvers import HR2, Sector, Shor, Tightening
from certify.runtime.budget import Budget
from checker.kernel import Smooth
from tests.certify.bounds.sdp.common import bound, checked, random_case, whole
from tests.certify.kernel import children
from tests.networks import network_of, question_for, random_network, tiny_problems, true_constant

SOLVERS = (Sector(), Shor(), HR2(), Tightening())


def early_bounds(solver, problem, case):
    return [checked(proof, problem, case) for proof in islice(solver.solve(problem, case, Budget()), 2)]


@settings(max_examples=30)
@given(tiny_problems())
def test_bounds_lie_above_the_enumerated_constant(drawn):
    truth = true_constant(*drawn)
    for solver in SOLVERS:
        assert min(early_bounds(solver, *whole(*drawn))) >= truth * (1 - 1e-12)


@pytest.mark.parametrize(
    ("norm", "node"),
    [
        ("inf", {"rule": "direction", "index": 0, "cases": 2}),
        ("1", {"rule": "vertices", "cases": 4}),
        ("2", {"rule": "split", "unit": 0, "cases": 2}),
    ],
)
def test_the_cases_of_a_node_cover_the_constant(norm, node):
    problem, case = random_case([2, 4, 3, 1], norm=norm, seed=3)
    truth = true_constant(problem.network, problem.question)
    for solver in SOLVERS:
        found = max(min(early_bounds(solver, problem, child)) for child in children(problem, case, node))
        assert 0 < truth <= found <= 1.001 * bound(Sector(), problem, case)


@pytest.mark.parametrize("box", [None, (-1, 1)])
def test_smooth_units_are_bounded_by_their_slopes(box):
    network = network_of(([[3, 4]], [0]), ([[2]], [0]), activation=Smooth("tanh"))
    for solver in SOLVERS:
        assert 10 <= bound(solver, *whole(network, question_for(network, box, "2"))) <= 10.002


def test_a_box_with_unbounded_inputs_is_no_looser_than_everywhere():
    network = random_network([3, 5, 1])
    question = question_for(network, [(None, None), (0, 1), (0, None)])
    everywhere = bound(Shor(), *whole(network, question_for(network)))
    assert true_constant(network, question) <= bound(HR2(), *whole(network, question)) <= everywhere * 1.0001


def test_a_constant_function_gets_the_bound_zero():
    network = network_of(([[1, 2]], [0]), ([[0]], [1]))
    for solver in SOLVERS:
        assert bound(solver, *whole(network, question_for(network, (-1, 1)))) == 0
