"""Every proof of the layer-by-layer solvers passes the kernel, and none is below the true constant."""

import copy
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from certify.bounds.ellipsoid.ascent import Ascent
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, by_units
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.ellipsoid.solvers import Layerwise, Product
from certify.runtime.budget import Budget
from checker.elaborate import advisor
from checker.errors import Rejected
from checker.kernel import IntegerOperator, Integers, Smooth
from checker.kernel.exact.psd import FactorRequest
from checker.kernel.model.operators import Part
from checker.kernel.model.patterns import Sparse
from tests.certify.bounds.ellipsoid.tools import convolutional, posed, proved
from tests.certify.kernel import children, leaf_bound
from tests.networks import network_of, question_for, random_network, tiny_problems, true_constant


@given(tiny_problems(outputs=3))
def test_every_proof_is_accepted_and_true(instance):
    problem, case = posed(*instance)
    truth = true_constant(*instance)
    for solver in Layerwise(), Product():
        bounds = [proved(problem, proof) for proof in solver.solve(problem, case, Budget())]
        assert bounds == sorted(bounds, reverse=True)
        assert bounds[-1] >= truth * (1 - 1e-12)


@pytest.mark.parametrize("norms", [("2", "2"), ("inf", "inf"), ("inf", "1"), ("1", "2")])
@pytest.mark.parametrize("limit", [0, 2, 4, 5])
def test_layers_too_wide_for_a_block_fall_back_soundly(norms, limit):
    network = random_network([3, 2, 4, 2, 2], seed=limit)
    question = question_for(network, None, *norms)
    problem, case = posed(network, question)
    chain = Chain(problem, case)
    plan = by_units(chain, limit)
    ascent = Ascent(chain, plan)
    for _ in range(60):
        ascent.sweep()
    closed, tuned = EllipsoidPropagation(chain, plan), EllipsoidPropagation(chain, plan, ascent.guides(), 0.01)
    assert plan != by_units(chain, 99)
    assert leaf_bound(problem, case, closed.leaf) == closed.bound
    assert leaf_bound(problem, case, tuned.leaf) == tuned.bound
    assert true_constant(network, question) <= tuned.bound * problem.unit <= closed.bound * problem.unit * 1.01


@pytest.mark.parametrize("seed", range(12))
def test_weights_of_very_unequal_sizes_are_accepted(seed):
    random, widths = np.random.default_rng(seed), [4, 3, 8, 4, 5, 3]
    pairs = [
        (random.normal(size=(n, m)) * 10 ** random.uniform(-5, 5, (n, 1)) * 10 ** random.uniform(-5, 5, m), np.ones(n))
        for m, n in zip(widths, widths[1:], strict=False)
    ]
    network = network_of(*pairs)
    problem, case = posed(network, question_for(network, (0, 0.1) if seed % 2 else None, "2"))
    *_, proof = Layerwise().solve(problem, case, Budget())
    assert proved(problem, proof) == proof.bound * problem.unit


@pytest.mark.parametrize("name", ["tanh", "silu"])
def test_smooth_units_keep_the_slope_at_the_origin(name):
    random = np.random.default_rng(0)
    first, second = random.normal(size=(20, 5)), random.normal(size=(3, 20))
    network = network_of((first, np.zeros(20)), (second, np.zeros(3)), activation=Smooth(name))
    problem, case = posed(network, question_for(network, (-0.001, 0.001), "2"))
    *_, proof = Layerwise().solve(problem, case, Budget())
    attained = np.linalg.norm(second @ first, 2) * {"tanh": 1, "silu": 0.5}[name]
    assert attained <= proved(problem, proof) <= 1.02 * attained


def test_a_case_of_a_tree_is_served():
    network = random_network([3, 8, 8, 1])
    problem, root = posed(network, question_for(network, (-1, 1), "2"))
    unit = int(np.flatnonzero(root.region.unstable[0])[0])
    *_, whole = Layerwise().solve(problem, root, Budget())
    for case in children(problem, root, {"rule": "split", "cases": 2, "unit": unit}):
        *_, proof = Layerwise().solve(problem, case, Budget())
        assert leaf_bound(problem, case, proof.nodes[0]) == proof.bound <= whole.bound * 1.001


def test_a_network_that_ignores_its_input_gets_zero():
    network = network_of(([[1.0]], [-5]), ([[1.0]], [0]))
    problem, case = posed(network, question_for(network, (0, 1), "2"))
    for solver in Layerwise(), Product():
        assert solver.cost(problem, case).seconds < 1
        assert [proved(problem, proof) for proof in solver.solve(problem, case, Budget())] == [0]


def test_the_gram_matrix_of_a_sparse_matrix_is_exact():
    random = np.random.default_rng(0)
    weight = random.integers(-(2**50), 2**50, (30, 40)) * (random.random((30, 40)) < 0.1)
    middle = random.integers(0, 2**60, 40).astype(object)
    sites, every = np.nonzero(weight), (np.arange(30), np.arange(40))
    operator = IntegerOperator((30, 40), [Part(*every, Sparse((30, 40), *sites), Integers.of(weight[sites]))])
    found = operator.forward(operator.take(every[0]) * Integers.of(middle))
    assert found.tolist() == ((weight.astype(object) * middle) @ weight.astype(object).T).tolist()


@pytest.fixture(scope="module")
def optimal():
    """A leaf whose blocks are large enough to be checked by their factors."""
    network = convolutional()
    problem, case = posed(network, question_for(network, None, "2"))
    *_, proof = Layerwise().solve(problem, case, Budget())
    assert Move.BLOCK in by_units(Chain(problem, case), 999).moves
    return problem, case, proof.nodes[0]


def test_the_bound_of_an_optimal_leaf_cannot_be_lowered(optimal):
    problem, case, leaf = optimal
    with pytest.raises(Rejected, match="exceeds the leaf's bound"):
        leaf_bound(problem, case, leaf | {"bound": str(Fraction(leaf["bound"]) * Fraction(9999, 10000))})


def test_too_small_a_multiplier_is_rejected(optimal):
    problem, case, leaf = optimal
    forged = copy.deepcopy(leaf)
    forged["steps"][2]["numbers"][-1] //= 100
    with pytest.raises(Rejected, match="too small for its form"):
        leaf_bound(problem, case, forged)


def test_too_small_a_proposed_form_is_rejected(optimal):
    """The advisor gives the honest block's factor, so only the kernel can notice."""
    factors = []

    def recording(request):
        answer = advisor.advise(request)
        factors.extend([answer] * isinstance(request, FactorRequest))
        return answer

    def forging(request):
        if isinstance(request, FactorRequest):
            return factors.pop(0)
        half = advisor.advise(request)
        return half - (half >> 10) if len(request.inner) else half

    leaf_bound(*optimal, recording)
    with pytest.raises(Rejected, match="a layer's block is not shown positive semidefinite"):
        leaf_bound(*optimal, forging)


@pytest.mark.parametrize("seed", range(3))
def test_a_leaf_survives_the_errors_of_another_lapack(monkeypatch, seed):
    network = random_network([20] * 16, seed)
    problem, case = posed(network, question_for(network, None, "2"))
    *_, proof = Layerwise(tolerance=1e-3).solve(problem, case, Budget())
    random, exact = np.random.default_rng(seed), np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda m: exact(m) * (1 + 1e-15 * random.normal(size=m.shape)))
    assert proved(problem, proof) == proof.bound * problem.unit
