import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from certify.model.network import FloatNetwork
from certify.runtime.budget import Budget
from certify.witness.attack import Batch, Scores, nearest
from certify.witness.attack_rays import rays
from checker.kernel import Norm
from checker.readers import read_model
from tests.checker.claims.forge import saved


def shortest(norm, gradient, needed, least, most):
    """The least size of a move in the box that gains this much, by SciPy."""
    size, space = len(gradient), np.where(gradient > 0, most, -least)
    bounds, weights = [(0, end) for end in space], abs(gradient)
    if norm is Norm.ONE:
        return linprog(np.ones(size), [-weights], [-needed], bounds=bounds).fun
    if norm is Norm.INF:
        rows = np.r_[[np.r_[-weights, 0]], np.c_[np.eye(size), -np.ones(size)]]
        return linprog(np.eye(size + 1)[-1], rows, np.r_[-needed, np.zeros(size)], bounds=[*bounds, (0, None)]).fun
    gain = {"type": "ineq", "fun": lambda x: weights @ x - needed}
    return minimize(lambda x: x @ x, space / 2, bounds=bounds, constraints=gain, tol=1e-12).fun ** 0.5


@pytest.mark.parametrize("norm", Norm)
@pytest.mark.parametrize("boxed", [False, True])
def test_on_a_linear_model_it_finds_the_distance_to_the_nearest_rival(tmp_path, norm, boxed):
    random = np.random.default_rng(1)
    weights, points = np.float32(random.normal(size=(5, 30))).astype(float), random.random((4, 30)) ** 3
    scores = Scores(FloatNetwork(read_model(saved(tmp_path, (weights, np.zeros(5))))), 1, None)
    classes, ends = scores.at(points).argmax(1), (-points, 1 - points) if boxed else (points * 0 - 99, points * 0 + 99)
    batch = Batch(scores, norm, points, classes, *(ends if boxed else (None, None)))
    truths = [
        min(shortest(norm, row - weights[c], (weights[c] - row) @ x, low, high) for row in np.delete(weights, c, 0))
        for x, c, low, high in zip(points, classes, *ends, strict=True)
    ]
    moves = nearest(batch, 100, points, Budget())
    for bits, slack in (8, 1.003), (3, 1.1):
        directions, steps = rays(batch, moves, bits)
        found = batch.clipped(steps[:, None] * directions)
        assert (directions == directions.round()).all() and (scores.at(points + found).argmax(1) != classes).all()
        assert (batch.sizes(found) < slack * np.array(truths)).all()


def test_it_gets_past_a_flat_stretch_and_admits_a_failure(tmp_path):
    network = FloatNetwork(read_model(saved(tmp_path, ([[1]], [-1]), ([[1]], [0]))))
    batch = Batch(
        Scores(network, 1, 0.5), Norm.TWO, np.zeros((2, 1)), np.zeros(2, int), -np.ones((2, 1)), np.c_[[9, 1]]
    )
    with np.errstate(all="ignore"):
        directions, steps = rays(batch, nearest(batch, 300, np.array([[8.0]]), Budget()), 8)
    assert 1.5 < steps[0] * directions[0, 0] < 1.501 and np.isnan(steps[1])
