"""How tight the layer-by-layer bounds are, against formulas and against the interior point method."""

import math

import numpy as np
import pytest

from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, affordable, cost_of
from certify.bounds.ellipsoid.solvers import Layerwise, Product
from certify.bounds.sdp.solvers import Sector
from certify.runtime import clock
from certify.runtime.budget import Budget
from checker.elaborate.floats import dense_image
from checker.kernel import IDENTITY, RELU, Layer, Network, Palette
from checker.readers import read_model
from tests.certify.bounds.ellipsoid.tools import convolutional, posed, proved
from tests.networks import network_of, question_for, random_network


def bounds(solver, network, budget=None, **question):
    problem, case = posed(network, question_for(network, **question))
    proofs = list(solver.solve(problem, case, budget or Budget()))
    proved(problem, proofs[-1])
    return [float(proof.bound * problem.unit) for proof in proofs]


def weights(network):
    return [dense_image(layer.weight) for layer in network.layers]


@pytest.mark.parametrize(("norm", "order"), [("2", 2), ("inf", np.inf), ("1", 1)])
def test_the_baseline_is_no_looser_than_the_product_of_norms(norm, order):
    network = random_network([30, 40, 20, 5])
    product = math.prod(np.linalg.norm(weight, order) for weight in weights(network))
    found = bounds(Product(), network, norm=norm)[-1]
    assert product * (norm == "2") <= found <= product * 1.0001


def test_the_first_answer_is_the_closed_form_of_eclipse():
    network = random_network([30, 40, 40, 20, 5])
    first, *rest = weights(network)
    form = first @ first.T
    for weight in rest:
        level = 2 * np.linalg.eigvalsh(form)[-1]
        form = level**2 / 4 * weight @ np.linalg.inv(level * np.eye(len(form)) - form) @ weight.T
    found = bounds(Layerwise(), network, norm="2")[0]
    assert found == pytest.approx(np.linalg.eigvalsh(form)[-1] ** 0.5, rel=1e-4)
    assert found < bounds(Product(), network, norm="2")[-1]


@pytest.mark.parametrize("box", [None, (0, 0.4)])
@pytest.mark.parametrize(("norms", "outputs"), [(("2", "2"), 3), (("inf", "inf"), 1), (("inf", "2"), 2)])
def test_it_reaches_the_optimum_of_the_whole_semidefinite_program(box, norms, outputs):
    network, question = (
        random_network([6, 12, 12, 10, outputs]),
        {"box": box, "norm": norms[0], "output_norm": norms[1]},
    )
    optimum = bounds(Sector(), network, **question)[-1]
    assert bounds(Layerwise(), network, **question)[-1] == pytest.approx(optimum, rel=5e-4)


def test_several_rows_end_as_tight_as_the_steepest_alone():
    network = random_network([8, 20, 20, 4])
    alone = max(bounds(Layerwise(), network, outputs=({k: 1},))[-1] for k in range(4))
    found = bounds(Layerwise(), network)
    assert found[-1] == pytest.approx(alone, rel=3e-4)
    assert found[-2] > 1.01 * alone


def test_a_skip_connection_is_not_bounded_apart_from_its_branch():
    """x - relu(x) has the constant 1, and the sum of the two paths is 2."""
    both, last = network_of(([[1], [1]], [0, 0]), ([[1, -1]], [0])).layers
    network = Network((Layer(both.weight, both.bias, Palette.of([IDENTITY, RELU])), last))
    assert 1 <= bounds(Layerwise(), network, norm="2")[-1] <= 1.0002


def test_it_stops_once_the_bound_is_enough():
    network = random_network([8, 20, 20, 1])
    problem, case = posed(network, question_for(network))
    first, second, *rest = Layerwise().solve(problem, case, Budget())
    enough = Budget(enough=float(first.bound + second.bound) / 2)
    assert rest
    assert [proof.bound for proof in Layerwise().solve(problem, case, enough)] == [first.bound, second.bound]


def test_with_no_time_left_there_is_still_one_proof():
    assert len(bounds(Layerwise(), random_network([8, 20, 20, 3]), Budget(clock.now()))) == 1


def test_the_plan_shrinks_with_the_time_left():
    network = convolutional(1500)
    chain = Chain(*posed(network, question_for(network, None, "2")))
    short, long = affordable(chain, 1), affordable(chain, 100)
    assert short.moves[1] is Move.SPARSE
    assert long.moves[1:3] == (Move.GRAM, Move.BLOCK)
    assert cost_of(chain, short).check_seconds < 1 < cost_of(chain, long).check_seconds


@pytest.mark.parametrize(
    ("file", "norm", "optimum"),
    [("vnncomp2021/ACASXU_run2a_1_1_batch_2000.onnx", "2", 88260), ("certdnn/SDP-NN.mat", "inf", 17.849)],
)
def test_published_networks_reach_their_semidefinite_bounds(shared, file, norm, optimum):
    found = bounds(Layerwise(), read_model(shared / "networks" / file), norm=norm)[-1]
    assert found == pytest.approx(optimum, rel=2e-4)
