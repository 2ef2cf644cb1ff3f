import numpy as np
import pytest

from certify.model.network import FloatNetwork
from checker.kernel import Smooth
from tests.networks import random_network

X, T, Y = (np.random.default_rng(k).normal(size=(5, width)) for k, width in enumerate((3, 3, 2)))


def test_jvp_is_the_derivative_and_vjp_its_transpose():
    network = FloatNetwork(random_network([3, 6, 4, 2], 0, Smooth("tanh")))
    slopes = network.forward(X).slopes
    *_, tangents = network.jvp(slopes, T)
    change = network.forward(X + 1e-6 * T).outputs - network.forward(X - 1e-6 * T).outputs
    assert tangents == pytest.approx(change / 2e-6, abs=1e-8)
    assert (network.vjp(slopes, Y)[0] * T).sum(1) == pytest.approx((Y * tangents).sum(1))


def test_affine_forms_and_exact_gradients_describe_the_piece_of_a_point():
    network = FloatNetwork(random_network([3, 6, 4, 2]))
    at = network.forward(X[:1])
    z, slopes = np.hstack([0 * X[:1], *at.z])[0], np.hstack([0 * X[:1], *at.slopes])[0]
    assert network.affine_forms(slopes) @ np.r_[X[0], 1] == pytest.approx(z)
    gradient = np.array(network.exact_gradient(13, slopes > 0), float)
    assert gradient.any() and network.affine_forms(slopes)[13, :3] == pytest.approx(gradient)
