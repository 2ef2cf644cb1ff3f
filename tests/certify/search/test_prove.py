"""The first bound, where intervals from each output would be too slow."""

import pytest

import certify
from checker.errors import InputError
from checker.kernel.claim import MAX_ROWS
from tests.networks import random_network

NETWORK = random_network([2, 4, MAX_ROWS + 1])


def test_more_outputs_than_an_output_matrix_may_have_get_a_tight_bound_on_a_small_box():
    result = certify.bound(NETWORK, center=[0.25, 0.5], radius=1e-9)
    assert result.method == "forward" and 0 < result.lower <= result.upper <= 1.0001 * result.lower


def test_a_relaxation_refuses_so_many_outputs():
    with pytest.raises(InputError, match=f"at most {MAX_ROWS} outputs"):
        certify.bound(NETWORK, method="product")
