"""The solver's proofs pass, lie above sampled slopes, and reach the optimum of the layer-by-layer relaxation."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from certify.bounds.ellipsoid.solvers import Layerwise
from certify.bounds.unstable.solver import UnstableUnits
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from checker.errors import Rejected
from checker.kernel import Domain
from checker.kernel.rules.crown import root
from tests.certify.kernel import children, leaf_bound
from tests.convolutional import convolutional_scene
from tests.networks import network_of, question_for

NORMS = [("inf", "inf"), ("2", "2"), ("1", "1"), ("inf", "2"), ("2", "1"), ("1", "inf")]


def solved(network, question, solver=None):
    problem = problem_for(network, question)
    proofs = list((solver or UnstableUnits()).solve(problem, root(problem), Budget()))
    return problem, proofs


@pytest.mark.parametrize("seed", range(24))
def test_the_first_and_last_proofs_pass_and_are_above_the_sampled_slopes(seed):
    network, question, steepest = convolutional_scene(
        seed, *NORMS[seed % 6], "Relu" if seed % 5 else "Tanh", 1 + seed % 4
    )
    problem, proofs = solved(network, replace(question, domain=Domain()) if seed > 17 else question)
    for proof in proofs[:1] + proofs[-1:]:
        assert leaf_bound(problem, root(problem), *proof.nodes) == proof.bound
    assert proofs[-1].bound * problem.unit >= steepest


@pytest.mark.parametrize("norm", ["inf", "2"])
@pytest.mark.parametrize("seed", range(3))
def test_it_reaches_the_optimum_of_whole_layers(seed, norm):
    network, question, _ = convolutional_scene(seed, norm, radius=0.5)
    ours, theirs = (
        solved(network, question, solver)[1][-1].bound for solver in (UnstableUnits(cuts=False), Layerwise())
    )
    assert ours == pytest.approx(theirs, rel=2e-3)


def test_a_bound_a_hundredth_below_the_optimum_is_rejected():
    network, question, _ = convolutional_scene(1, radius=0.5)
    problem, proofs = solved(network, replace(question, domain=Domain()), UnstableUnits(cuts=False))
    leaf = proofs[-1].nodes[0]
    forged = leaf | {"bound": str(Fraction(leaf["bound"]) * Fraction(99, 100)), "rows": [leaf["rows"][0] * 102 // 100]}
    with pytest.raises(Rejected, match="Cholesky factor|not positive semidefinite"):
        leaf_bound(problem, root(problem), forged)


def test_fixing_directions_tightens_it():
    random = np.random.default_rng(0)
    network = network_of((random.normal(size=(30, 4)), np.zeros(30)), (random.normal(size=(1, 30)), [0]))
    problem, whole = solved(network, question_for(network))
    cases = [root(problem)]
    for index in range(4):
        cases = [
            c for case in cases for c in children(problem, case, {"rule": "direction", "cases": 2, "index": index})
        ]
    proofs = [(case, [*UnstableUnits().solve(problem, case, Budget())][-1]) for case in cases]
    assert max(leaf_bound(problem, case, *proof.nodes) for case, proof in proofs) < whole[-1].bound


@pytest.mark.parametrize("last", [0, 1])
def test_units_that_nothing_reaches_or_reads_get_finite_scales(last):
    network = network_of(([[1, 2], [0, 0], [3, 1]], [0, 0, 0]), ([[last, last, 0]], [0]))
    problem, proofs = solved(network, question_for(network))
    assert 3 * last <= leaf_bound(problem, root(problem), *proofs[-1].nodes) * problem.unit < 3 * last + 0.02


def test_cuts_close_a_part_of_the_gap_and_stay_above_the_steepest_pattern():
    random = np.random.default_rng(0)
    first, last = random.normal(size=(8, 40)), random.normal(size=(1, 8))
    network = network_of((first, np.zeros(8)), (last, [0]))
    steepest = max(abs((last * pattern) @ first).sum() for pattern in np.ndindex(*[2] * 8))
    problem, proofs = solved(network, question_for(network))
    plain = solved(network, question_for(network), UnstableUnits(cuts=False))[1][-1]
    bound = leaf_bound(problem, root(problem), *proofs[-1].nodes)
    assert steepest <= bound * problem.unit < (steepest + plain.bound * problem.unit) / 2
