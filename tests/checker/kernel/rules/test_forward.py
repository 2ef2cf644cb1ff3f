"""The forward leaf is above every slope, and tight where the slopes are known."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules import forward
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.forward import Forward
from tests.checker.kernel import blocks, points
from tests.checker.kernel.forge import accept, affine, certificate, posed, reject, unscaled
from tests.networks import network_of, question_for


def holds(random, problem, region, point):
    t = points.direction(random, problem, {})
    change = point.w[problem.stages[-1].units] @ t if len(t) else [Fraction(0)]
    bounds = [Forward(apart).bound(problem, Case(Goal.whole(problem), region), None) for apart in (False, True)]
    return problem.question.output_norm.squared(list(change)) <= min(bounds) ** 2


def bound_of(network, apart, bits=16, **question):
    problem = Problem(network, question_for(network, **question), unscaled(network, bits))
    return Forward.decode({"apart": apart}, problem).bound(problem, root(problem), None)


def test_no_slope_exceeds_it_where_rounding_does_its_worst():
    random = Random(0)
    for seed in range(60):
        problem, pairs = points.scene(seed)
        assert all(holds(random, problem, *pair) for pair in pairs[3:5]), seed


def test_no_slope_of_a_convolutional_network_exceeds_it():
    random = Random(1)
    for _ in range(15):
        network = blocks.network(random)
        box = random.choice([None, (-1, 1), (0.5, 0.51)])
        problem = Problem(network, question_for(network, box, *random.choices(tuple(Norm), k=2)), unscaled(network))
        weights = [*(blocks.matrix_of(stage.weight) for stage in problem.stages), points.fractions(problem.directions)]
        region = root(problem).region
        assert all(holds(random, problem, region, points.sample(random, problem, weights)) for _ in range(4))


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("norm", "constant"), [("inf", 12), ("2", 13), ("1", 19)])
def test_the_last_output_counts(apart, norm, constant):
    network = affine([[1, -2], [2, 2], [-5, 7]])
    assert constant <= bound_of(network, apart, output_norm=norm) < constant + 0.01


@pytest.mark.parametrize("apart", [False, True])
def test_weights_that_round_to_zero_count(apart):
    network = network_of(([[2**-17] * 64], [0]), ([[64]], [0]))
    assert bound_of(network, apart) >= Fraction(64 * 64, 2**17)


def test_directions_kept_apart_cancel():
    network = network_of(([[1], [1]], [0, 0]), ([[1, -1]], [0]))
    assert bound_of(network, True, box=(1, 2)) < 0.001 < 2 <= bound_of(network, False, box=(1, 2))
    assert bound_of(network, True) >= 1  # each slope may be 0 or 1


def test_too_many_directions_are_refused(monkeypatch):
    monkeypatch.setattr(forward, "MAX_WORK", 10 * 12 * 64)
    network = affine(np.ones((1, 10)))
    assert bound_of(network, True, 64) >= 10 and bound_of(network, False, 65) >= 10
    with pytest.raises(Rejected, match="too many directions"):
        bound_of(network, True, 65)
    with pytest.raises(Rejected, match="true or false"):
        bound_of(network, 0)


def test_a_certificate_cannot_claim_less():
    network, proof = affine([[1, -2], [-5, 7]]), [{"rule": "forward", "apart": False}]
    accept(network, certificate(network, Fraction(12001, 1000), proof))
    reject(network, certificate(network, Fraction(11999, 1000), proof), "do not reach the upper bound")
    reject(network, certificate(network, 13, [{"rule": "forward"}]), "has no field 'apart'")


def test_a_rounded_weight_is_charged_for_the_centre_that_it_meets():
    assert bound_of(network_of(([[1024]], [0]), ([[2**-17]], [0])), True, box=(1, 2)) >= Fraction(1024, 2**17)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("least", "most"), [(0, 1), (-5, 0)])
def test_both_ends_of_a_slope_count(apart, least, most):
    problem, region = posed(network_of(([[1024]], [0]), ([[1]], [0])))
    ends = region.slope_lower.replaced((0, 1), least), region.slope_upper.replaced((0, 1), most)
    bound = Forward(apart).bound(problem, Case(Goal.whole(problem), Regions(*region[:2], *ends)), None)
    assert bound * problem.one >= 1024 * max(-least, most)
