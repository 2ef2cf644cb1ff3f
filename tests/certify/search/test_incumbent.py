"""Constants and bounds beyond the range of floats."""

from fractions import Fraction

import numpy as np
import pytest

from tests.certify.search.helpers import proved
from tests.networks import network_of, question_for


def test_600_layers_whose_first_bound_exceeds_every_float_get_a_checked_bound(monkeypatch):
    monkeypatch.setattr("certify.search.auto.schedule.closed_form", lambda *_: None)
    hidden = np.array([[4.0, 4.0], [4.0, -4.0]]), np.array([-100.0, -100.0])
    network = network_of(*[hidden] * 600, ([[1, 1]], [0]))
    assert proved(network, question_for(network), seconds=0).claim.upper > 10**308


@pytest.mark.parametrize("at_most", [None, Fraction(1)])
@pytest.mark.parametrize("last", [1, 1e-320])
def test_weights_of_1e_minus_320_get_their_constant(last, at_most):
    network = network_of(([[1e-320, 0], [0, 1e-320]], [0, 0]), ([[last, last]], [0]))
    claim = proved(network, question_for(network, (-1, 1)), seconds=0.2, at_most=at_most).claim
    true = 2 * Fraction(1e-320) * Fraction(last)
    assert claim.lower <= true <= claim.upper <= (true * Fraction(101, 100) if last == 1 else 1)


def test_a_product_of_norms_is_proved_where_its_forms_underflow():
    tiny = np.full((2, 2), 1e-320), np.ones(2)
    network = network_of(tiny, tiny, ([[1, 1]], [1]))
    claim = proved(network, question_for(network, norm="2"), method="product").claim
    assert 4 * Fraction(1e-320) ** 2 < claim.upper < 1e-20
