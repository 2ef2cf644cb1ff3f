"""Steps by frequency on generated convolutional networks: the kernel accepts them, and no slope exceeds them."""

from unittest import mock

import numpy as np
import pytest

from certify.bounds.ellipsoid import plans
from certify.bounds.ellipsoid.ascent import Ascent
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, by_frequencies, by_units
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.ellipsoid.solvers import Layerwise, Product
from certify.runtime.budget import Budget
from checker.elaborate.floats import dense_image
from checker.kernel import RELU
from tests.certify.bounds.ellipsoid.tools import posed, proved
from tests.certify.kernel import leaf_bound
from tests.checker.readers.graphs import Model
from tests.convolutional import convolutional_scene
from tests.networks import question_for


@pytest.fixture
def small(monkeypatch):
    """Layers of any size go by frequencies."""
    monkeypatch.setattr(plans, "LIMITS", (5000, 0))


def lowered(model):
    with mock.patch("checker.readers.models.lowering.SMALL", 0):
        return model.network()


def checked(network, question, blocks=True, patience=1e6):
    """The moves, and the bounds of the closed form and of the tuned one."""
    problem, case = posed(network, question)
    chain = Chain(problem, case)
    plan = by_frequencies(chain, patience, blocks)
    ascent = Ascent(chain, plan)
    for _ in range(40):
        ascent.sweep()
    both = EllipsoidPropagation(chain, plan), EllipsoidPropagation(chain, plan, ascent.guides(), 0.1)
    assert [leaf_bound(problem, case, each.leaf) for each in both] == [each.bound for each in both]
    return plan.moves, *(float(each.bound * problem.unit) for each in both)


def steepest(network, norm, output_norm):
    """Over choices of each ReLU's slope, all of which a global ellipsoid must cover, by a local search."""
    weights, random = [dense_image(layer.weight) for layer in network.layers], np.random.default_rng(0)
    t, slopes, best = random.normal(size=network.inputs), [np.ones(len(weight)) for weight in weights], 0.0
    for _ in range(30):
        tangents = [t := np.sign(t) if norm == "inf" else t / np.linalg.norm(t)]
        for weight, before in zip(weights, [1, *slopes], strict=False):
            tangents.append(weight @ (tangents[-1] * before))
        w = tangents[-1] * slopes[-1]
        best, t = max(best, np.linalg.norm(w, float(output_norm))), np.sign(w) if output_norm == "1" else w
        for k, layer in reversed(list(enumerate(network.layers))):
            at = layer.groups.get(RELU, [])
            slopes[k][at] = (t * tangents[k + 1] >= 0)[at]
            t = (t * slopes[k]) @ weights[k]
    return best


NORMS = [("2", "2"), ("inf", "inf"), ("2", "1"), ("2", "inf")]


@pytest.mark.parametrize("seed", range(12))
def test_no_sampled_slope_exceeds_the_bound(small, seed):
    norms, blocks = NORMS[seed % 4], seed % 3 > 0
    network, on_box, sampled = convolutional_scene(seed, *norms, "Tanh" if seed % 5 == 4 else "Relu", 2)
    moves, *bounds = checked(network, on_box, blocks)
    assert (Move.PERIODIC if blocks else Move.SPECTRAL) in moves
    assert sampled <= min(bounds)
    if seed % 5 != 4:
        assert steepest(network, *norms) <= min(checked(network, question_for(network, None, *norms), blocks)[1:])


def stack(layers, shape=(1, 2, 6, 5), activation="Relu"):
    model, random, x = Model(shape), np.random.default_rng(0), "x"
    for operator, weight, settings in layers:
        x = model(activation, model(operator, x, random.normal(size=weight) / 3, **settings))
    return lowered(model)


STACKS = {
    "strided": [("Conv", (4, 2, 3, 3), {"pads": [1] * 4}), ("Conv", (2, 2, 3, 2), {"strides": [3, 2], "group": 2})],
    "transposed": [("Conv", (2, 2, 2, 2), {"dilations": [2, 1]}), ("ConvTranspose", (2, 1, 3, 2), {"strides": [2, 2]})],
}


@pytest.mark.parametrize("activation", ["Relu", "Identity"])
@pytest.mark.parametrize(("name", "norms"), list(zip([*STACKS] * 2, NORMS, strict=True)))
def test_a_network_may_end_in_an_image(small, name, norms, activation):
    network = stack(STACKS[name], activation=activation)
    for blocks in True, False:
        moves, *bounds = checked(network, question_for(network, None, *norms), blocks)
        assert moves[1] is moves[2] is (Move.PERIODIC if blocks else Move.SPECTRAL)
        assert steepest(network, *norms) <= min(bounds)


def test_a_coarse_torus_stays_sound_and_loses_a_bounded_factor(small):
    network = stack([("Conv", (3, 3, 3), {"pads": [1, 1]})], (1, 3, 200))
    question = question_for(network, None, "2")
    norm = np.linalg.norm(dense_image(network.layers[0].weight), 2)
    with mock.patch.object(plans, "FINENESS", (2,)):
        moves, coarse, _ = checked(network, question, False)
    assert moves[1] is Move.SPECTRAL
    assert norm <= checked(network, question, False)[1] <= 1.002 * norm < coarse <= 1.42 * norm


def test_channels_may_come_last(small):
    model, random = Model((1, 5, 6, 2)), np.random.default_rng(0)
    x = model("Conv", model("Transpose", "x", perm=[0, 3, 1, 2]), random.normal(size=(3, 2, 2, 2)))
    model("Relu", model("Transpose", x, perm=[0, 2, 3, 1]))
    network = lowered(model)
    moves, *bounds = checked(network, question_for(network, None, "2"))
    assert moves[1] is Move.PERIODIC
    assert steepest(network, "2", "2") <= min(bounds)


def test_images_too_large_for_dense_blocks_get_the_product_of_norms_and_better():
    network = stack([("Conv", (3, 3, 3), {"pads": [1, 1]})] * 3, (1, 3, 2000))
    problem, case = posed(network, question_for(network, None, "2"))
    assert set(by_units(Chain(problem, case), 5000).moves) == {Move.SPARSE}
    kernels = [layer.weight.blocks[0] for layer in network.layers]
    taps = [np.ldexp(block.mantissas.data.astype(float), block.exponents) for block in kernels]
    norms = [np.linalg.norm(np.fft.fft(each, 999).transpose(2, 0, 1), 2, (1, 2)).max() for each in taps]
    *_, product = Product().solve(problem, case, Budget())
    *_, tuned = Layerwise(tolerance=0.02).solve(problem, case, Budget())
    assert proved(problem, product) == pytest.approx(np.prod(norms), rel=5e-3)
    assert tuned.bound < 0.95 * product.bound


@pytest.mark.parametrize("window", [2, 3])
def test_max_pooling_goes_by_frequencies_too(small, window):
    model, random = Model((1, 1, 7, 6)), np.random.default_rng(0)
    x = model("Relu", model("Conv", "x", random.normal(size=(2, 1, 3, 3)), pads=[1] * 4))
    x = model("MaxPool", x, kernel_shape=[window] * 2, strides=[window] * 2)
    model("Conv", x, random.normal(size=(1, 2, 2, 2)), pads=[1, 0, 0, 1])
    network = lowered(model)
    moves, *bounds = checked(network, question_for(network, None, "2"))
    assert set(moves[1:]) == {Move.PERIODIC}
    assert steepest(network, "2", "2") <= min(bounds)
