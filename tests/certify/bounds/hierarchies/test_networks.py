"""The hierarchies on networks. `certify.bound` returns only what the kernel has accepted."""

import math
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import certify
import checker
from certify.bounds.hierarchies import generation
from certify.bounds.hierarchies.networks import slopes_task
from certify.bounds.hierarchies.solvers import Hierarchy
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.search.methods import HIERARCHIES
from certify.search.start import Start
from checker.elaborate.drafts import round_draft
from checker.elaborate.sealing import seal
from checker.kernel import Smooth, verify
from checker.kernel.rules.sos.constraints import System
from tests.networks import network_of, question_for, random_network, tiny_problems, true_constant

BOX = (-2, 2)


def upper(network, method, order=None, **options):
    result = certify.bound(network, method=method, order=order, **options)
    assert result.method == method
    return float(result.upper)


def truth(network, box=None, norm="inf", output_norm=None):
    return true_constant(network, question_for(network, box, norm, output_norm))


def start_of(network):
    return Start.of(problem_for(network, question_for(network), ranges="interval"))


def banded(size, band):
    random = np.random.default_rng(0)
    weight = random.uniform(-1, 1, (size, size)) * (abs(np.arange(size)[:, None] - np.arange(size)) < band)
    return network_of((weight, np.zeros(size)), (random.uniform(-1, 1, (1, size)), [0]))


@settings(max_examples=25)
@given(tiny_problems(), st.sampled_from(HIERARCHIES))
@pytest.mark.slow
def test_every_hierarchy_proves_a_bound_above_the_constant(problem, method):
    network, question = problem
    options = {
        "box": question.domain.box and list(question.domain.box),
        "norm": question.norm,
        "output_norm": question.output_norm,
    }
    assume(len(network.layers) == 2 or question.output_norm != "2" or network.outputs == 1)  # order 3 is slow
    assert upper(network, method, **options) >= true_constant(network, question) * (1 - 1e-9)


@pytest.mark.parametrize(
    ("widths", "seed", "box", "norm", "output_norm", "order"),
    [
        ([3, 3, 1], 0, None, "inf", "inf", 2),
        ([2, 3, 2], 1, BOX, "inf", "inf", 2),
        ([2, 3, 2], 1, BOX, "2", "2", 2),
        ([2, 3, 2], 1, BOX, "1", "inf", 2),
        ([2, 2, 2], 2, BOX, "inf", "1", 2),
        ([1, 4, 1], 0, BOX, "inf", "inf", 3),
        ([1, 2, 2, 1], 3, BOX, "inf", "inf", 3),
    ],
)
@pytest.mark.slow
def test_the_dense_hierarchy_reaches_the_enumerated_constant(widths, seed, box, norm, output_norm, order):
    network = random_network(widths, seed)
    found = upper(network, "lasserre", order, box=box, norm=norm, output_norm=output_norm)
    assert found == pytest.approx(truth(network, box, norm, output_norm), rel=1e-4)


@pytest.mark.parametrize("method", ["lasserre", "sparse", "tssos"])
@pytest.mark.slow
def test_sums_of_squares_fall_with_the_order(method):
    network = random_network([1, 5, 1], 4)
    first, second, third = (upper(network, method, order, box=BOX) for order in (1, 2, 3))
    assert first > second * 1.01
    assert second >= third * (1 - 1e-5)
    assert third >= truth(network, BOX)


def test_lipopt_falls_with_the_order():
    network = random_network([8, 9, 1], 0)
    bounds = [upper(network, "lipopt", order) for order in (2, 3, 4)]
    assert bounds[0] > bounds[1] * 1.01
    assert bounds[1] >= bounds[2] * (1 - 2e-4)


def test_term_sparsity_falls_with_the_sparse_order_to_the_dense_bound():
    network = random_network([2, 2, 2, 1], 0)
    first, last = (upper(network, "tssos", 2, sparse_order=k) for k in (1, 5))
    assert first >= last * (1 - 1e-5)
    assert last == pytest.approx(upper(network, "lasserre", 2), rel=1e-4)


def test_the_first_order_is_geolip():
    network = random_network([4, 5, 1], 2)
    assert upper(network, "lasserre", 1) == pytest.approx(upper(network, "shor"), rel=1e-4)
    assert upper(network, "sparse", 1) == pytest.approx(upper(network, "shor"), rel=1e-4)


def test_lipopt_by_rounds_solves_the_whole_linear_program(monkeypatch):
    """The reference lists every product of three variables from one clique."""
    random = np.random.default_rng(1)
    weight, last = random.uniform(-1, 1, (8, 8)), random.uniform(-1, 1, 8)
    subsets = [s for k in range(4) for s in combinations(range(16), k)]
    rows, cost = [], np.zeros(len(subsets))
    for triple in (s for s in subsets if len(s) == 3 and s[1] < 8):
        for signs in product((1, -1), repeat=3):
            sign = dict(zip(triple, signs, strict=True))
            rows.append([math.prod(sign.get(v, 0) for v in subset) for subset in subsets])
    for j, i in product(range(8), repeat=2):
        cost[[subsets.index((i,)), subsets.index((i, 8 + j))]] += weight[j, i] * last[j] / 2
    bounds = [(1, 1)] + [(-1, 1)] * (len(cost) - 1)
    best = -linprog(-cost, -np.array(rows), np.zeros(len(rows)), bounds=bounds, method="highs-ipm").fun
    assert best < 0.99 * abs(weight.T * last).sum() / 2  # the bound of order 2
    for large in generation.LARGE, 1:
        monkeypatch.setattr(generation, "LARGE", large)
        assert upper(network_of((weight, np.zeros(8)), ([last], [0])), "lipopt", 3) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("method", "rounds"), [("tssos", 1), ("sparse", 1), ("sparse", None), ("lipopt", None)])
@pytest.mark.slow
def test_three_hidden_layers_get_the_order_that_they_need(method, rounds):
    network = random_network([2, 2, 2, 2, 1], 1)
    found = upper(network, method, sparse_order=rounds)
    assert truth(network) <= found <= upper(network, "product")


@pytest.mark.parametrize("method", HIERARCHIES)
@pytest.mark.slow
def test_smooth_units_are_bounded_by_their_slopes(method):
    network = random_network([2, 2, 2, 1], 0, Smooth("tanh"))
    result = certify.bound(network, method=method, box=(-1, 1))
    assert result.method == method
    assert result.lower <= result.upper < upper(network, "product", box=(-1, 1))


def test_sparsity_makes_the_relaxation_smaller():
    problem, case, *_ = start_of(banded(8, 2))
    chosen = ("lasserre", 2), ("tssos", 2), ("sparse", 2)
    dense, term, correlative = (Hierarchy(*choice).cost(problem, case).seconds for choice in chosen)
    assert dense > term
    assert dense > 10 * correlative


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_the_conic_solvers_agree_within_a_thousandth(solver):
    pytest.importorskip("cvxpy")
    network = random_network([2, 2, 1], 1)
    assert upper(network, "lasserre", box=BOX, solver=solver) == pytest.approx(truth(network, BOX), rel=1e-3)


@pytest.mark.parametrize("method", ["sparse", "lipopt"])
def test_a_proof_can_be_sealed_and_its_draft_rounded(method):
    network = random_network([3, 3, 1], 0)
    result = certify.bound(network, method=method, draft=True)
    assert verify(network, seal(network, result.certificate)) == result.claim
    assert checker.check(round_draft(network, result.draft), network).upper <= result.upper * Fraction(1001, 1000)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"method": "lasserre"}, "80 variables in one clique, 1,.* moments"),
        ({"method": "sparse"}, "variables in one clique"),
        ({"method": "lipopt", "order": 6}, "products"),
        ({"method": "lasserre", "order": 1, "time_limit": 0.5}, r"3,281 moments .* about \d+ s"),
    ],
)
def test_what_would_not_fit_says_so_with_its_size(options, size):
    with pytest.raises(certify.SolverError, match=f"does not fit: .*{size}"):
        certify.bound(banded(40, 40), **options)


def test_too_little_memory_is_named(monkeypatch):
    monkeypatch.setattr("certify.runtime.memory.available_megabytes", lambda: 1.0)
    with pytest.raises(certify.SolverError, match=r"moments and \d+ Gram matrices .* GB are free"):
        certify.bound(banded(4, 4), method="lasserre")


@pytest.mark.parametrize("method", HIERARCHIES)
def test_an_interrupt_ends_the_search_with_no_error(method):
    problem, case, *_ = start_of(banded(3, 3))
    budget = Budget(report=lambda _: budget.interrupt.set())
    assert not list(Hierarchy(method).solve(problem, case, budget))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "hr2", "order": 2}, "--order does not apply"),
        ({"order": 2}, "--order does not apply"),
        ({"method": "lasserre", "sparse_order": 1}, "--sparse-order does not apply"),
        ({"method": "tssos", "sparse_order": 0}, "must be from 1"),
        ({"method": "lipopt", "order": 10**9}, "must be from 1"),
        ({"method": "lipopt", "solver": "scs"}, "HiGHS"),
        ({"method": "lasserre", "order": 1}, "at least 2 here: the objective has degree 3"),
        ({"method": "lipopt", "order": 2}, "at least 3 here"),
    ],
)
def test_an_order_that_cannot_apply_is_refused(options, reason):
    with pytest.raises(certify.InputError, match=reason):
        certify.bound(random_network([2, 2, 2, 1]), **options)


def test_the_objective_of_one_layer_is_bilinear():
    problem, case, *_ = start_of(network_of(([[1, 0], [0, 1]], [0, 0]), ([[1, 1]], [0])))
    assert set(slopes_task(System(problem, *case)).objective) == {("t0",), ("t1",), ("s2", "t0"), ("s3", "t1")}
