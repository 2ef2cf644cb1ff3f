"""A short certificate that would take long is refused for its work, and an honest one of its kind is not."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

import checker
from tests.checker.kernel.forge import LINEAR, RAMP, accept, affine, certificate, reject, sos, split
from tests.networks import random_network

WIDE = random_network([2, 20, 1])
DEEP = random_network([5, 50, 50, 50, 5])
COSTLY, EXPANDED = "limit on work", "is not quadratic"


def products(factors, depth=0, bits=16):
    """Each of 2^depth leaves has a product of so many constraints."""
    proof = [sos(9, {" * ".join(f"low z{2 + k}" for k in range(factors)): 1}, bits=bits + 1)]
    for _ in range(depth):
        proof = [split(0), *proof, *proof]
    return certificate(WIDE, 99, proof, bits=bits, box=(-1, 1))


def test_a_long_product_of_constraints_is_refused():
    reject(WIDE, products(10), EXPANDED)
    reject(WIDE, products(19), COSTLY)


def test_smaller_products_count_together_across_leaves():
    reject(WIDE, products(12), EXPANDED)
    reject(WIDE, products(12, depth=6), COSTLY)


def test_a_product_costs_more_with_long_numbers():
    reject(WIDE, products(13), EXPANDED)
    reject(WIDE, products(13, bits=4000), COSTLY)


def weighted(order, entry):
    network = affine([[1] * order])
    rows = tuple({j: entry() for j in range(order)} for _ in range(order))
    return network, certificate(network, 10**30, weighting=rows)


@pytest.mark.parametrize("order", [48, 64])
def test_a_weighting_with_many_long_denominators_is_refused(order):
    random = Random(0)
    reject(*weighted(order, lambda: Fraction(1, random.getrandbits(30) | 1)), "inverse would pass the limit")


def test_a_dense_weighting_of_floats_is_accepted():
    random = Random(0)
    accept(*weighted(100, lambda: Fraction(random.gauss(0, 1))))


def test_long_weights_are_refused_for_a_large_network_alone():
    accept(RAMP, certificate(RAMP, 1, bits=4096))
    accept(DEEP, certificate(DEEP, 10**6, bits=256))
    reject(DEEP, certificate(DEEP, 10**6, bits=4096), COSTLY)
    stretched = certificate(DEEP, 10**6)
    stretched["arithmetic"]["units"][5] = 4096
    reject(DEEP, stretched, COSTLY)


def test_a_tall_output_matrix_is_refused():
    accept(RAMP, certificate(RAMP, 1, [LINEAR], outputs=({},) * 500))
    reject(RAMP, certificate(RAMP, 1, [LINEAR], outputs=({},) * 8192), COSTLY)


@pytest.mark.parametrize(
    ("name", "model"), [("lasserre", "known/two_relus.onnx"), ("lipopt", "released/pendulum.onnx")]
)
def test_the_released_certificates_of_high_degree_stay_within_the_limits(shared, name, model):
    theorem = checker.check(shared / "released" / f"{name}.cert.json", shared / model)
    assert 0 < theorem.lower <= theorem.upper


def test_only_the_forward_leaf_takes_a_claim_of_very_many_outputs():
    network = affine(np.ones((8193, 1)))
    accept(network, certificate(network, 2, [{"rule": "forward", "apart": False}]))
    reject(network, certificate(network, 2), "only the rule forward takes more than 8192 outputs")
