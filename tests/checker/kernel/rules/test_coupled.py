"""The coupled leaf holds at points, cancels what the gradient leaf cannot, and refuses what it cannot bound."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for, with_arithmetic
from checker.errors import Rejected
from checker.kernel import Integers, Network, Smooth
from checker.kernel.problem import Problem
from checker.kernel.rules import coupled
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.coupled import CoupledLeaf
from checker.kernel.rules.crown import root
from checker.kernel.rules.gradient import GradientLeaf
from tests.checker.kernel import points
from tests.checker.kernel.forge import accept, certificate, layer_with, reject
from tests.checker.kernel.rules.test_gradient import any_goal, reaches
from tests.convolutional import convolutional_scene
from tests.networks import network_of, question_for, random_network


def holds(random, problem, region, point):
    goal = any_goal(random, problem)
    covector = goal.rows.data[0].astype(object) @ point.e[problem.stages[-1].units]
    bound = CoupledLeaf().bound(problem, Case(goal, region), None)
    return reaches(bound, problem.question.norm, covector, goal.fixed)


@pytest.mark.parametrize("defaults", [1, 2, 3])
def test_the_bound_holds_at_points_where_rounding_does_its_worst(defaults):
    kinds, count = [*points.SMOOTH, Smooth("square"), points.RELU, points.IDENTITY], 0
    for seed in range(25):
        plain = points.generate(random := Random(100 * defaults + seed))
        if not (plain.has_bounds.all() and plain.dimension):
            continue
        layers = [layer_with(layer, tuple(random.choices(kinds, k=layer.width))) for layer in plain.network.layers]
        network = Network(tuple(layers))
        problem = Problem(network, plain.question, plain.arithmetic | {"defaults": defaults if network.smooth else 1})
        weights = [*(points.fractions(stage.weight) for stage in problem.stages), points.fractions(problem.directions)]
        region = root(problem).region
        for _ in range(3):
            point, count = points.sample(random, problem, weights), count + 1
            region = points.descend(random, problem, root(problem).region, point) if count % 3 == 0 else region
            assert holds(random, problem, region, point), seed
    assert count > 30


@pytest.mark.parametrize("name", ["sin", "exp", "mish", "hardswish", "softsign", "gelu", "square"])
@pytest.mark.parametrize("radius", [0.01, 0.3])
def test_the_bound_is_above_sampled_slopes_and_near_them_on_a_small_box(name, radius):
    network = random_network([3, 5, 4, 1], 1, Smooth(name))
    problem = problem_for(network, question_for(network, [(0.2 - radius, 0.2 + radius)] * 3))
    bound = CoupledLeaf().bound(problem, root(problem), None) * problem.unit
    floats, x = FloatNetwork(network), 0.2 + radius * np.random.default_rng(0).uniform(-3, 3, (300, 3)).clip(-1, 1)
    steepest = abs(floats.vjp(floats.forward(x).slopes, np.ones((300, 1)))[0]).sum(1).max()
    assert steepest <= bound and (radius > 0.1 or bound <= 1.02 * steepest)


def test_slopes_that_move_together_cancel():
    """tanh(x) - tanh(x) is constant."""
    network = network_of(([[1], [1]], [0, 0]), ([[1, -1]], [0]), activation=Smooth("tanh"))
    problem = with_arithmetic(problem_for(network, question_for(network, [(0.5, 0.7)])), defaults=3)
    case = root(problem)
    assert 0 <= CoupledLeaf().bound(problem, case, None) < GradientLeaf(np.arange(1, 3)).bound(problem, case, None) / 30


def test_what_it_refuses(monkeypatch):
    network = random_network([2, 3, 2], 0, Smooth("tanh"))
    bounded, unbounded = (problem_for(network, question_for(network, [(0, 1), (0, top)])) for top in (1, None))
    row = Goal(Integers.of([[1, 0]]))
    with pytest.raises(Rejected, match="one row"):
        CoupledLeaf().bound(bounded, root(bounded), None)
    with pytest.raises(Rejected, match="bounds on all inputs"):
        CoupledLeaf().bound(unbounded, Case(row, root(unbounded).region), None)
    monkeypatch.setattr(coupled, "MAX_WORK", 1000)
    with pytest.raises(Rejected, match="limit on work"):
        CoupledLeaf().bound(bounded, Case(row, root(bounded).region), None)


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_convolutional_networks_whatever_the_tiles(norm, monkeypatch):
    for seed in range(2):
        network, question, steepest = convolutional_scene(8 * len(norm) + seed, norm, activation="Tanh")
        case = root(problem := problem_for(network, question))
        bound = CoupledLeaf().bound(problem, case, None)
        assert steepest <= bound * problem.unit
    monkeypatch.setattr(coupled, "TILE", 1)
    assert CoupledLeaf().bound(problem, case, None) == bound


def test_a_claim_just_below_the_slope_at_a_corner_is_rejected():
    """x² + y² has the gradient (2, 6) at (1, 3)."""
    network = network_of((np.eye(2), [0, 0]), ([[1, 1]], [0]), activation=Smooth("square"))
    proof, box = [{"rule": "coupled"}], [(0, 1), (2, 3)]
    accept(network, certificate(network, Fraction(801, 100), proof, box=box))
    reject(network, certificate(network, 8 - Fraction(1, 2**80), proof, box=box), "do not reach the upper bound")
