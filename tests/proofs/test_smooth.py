"""The two checkers judge the ranges, the tree, the witness and the leaves alike on networks with smooth units."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import pytest

from checker.errors import Undefined
from checker.kernel import Network, Palette, Smooth
from tests.checker.kernel import forge
from tests.networks import network_of, random_network
from tests.proofs.both import agree, both_prove_exactly, claiming
from tests.proofs.proofs import _network, ellipsoid_leaf, random_proof
from tests.proofs.test_agreement import mutated
from tests.proofs.test_leaves import require_same_room, slot_in

NAMES = "tanh", "sigmoid", "sin", "square", "softsign", "hardswish", "gelu"
KINDS = [*map(Smooth, NAMES), Smooth("elu", (Fraction(3, 2),))]


def curved(random):
    """A random network in which half the units are smooth, and a proof for it."""
    while True:
        plain, kind = _network(random), random.choice(KINDS)
        layers = (
            replace(layer, activations=Palette.of(random.choice((old, kind)) for old in layer.activations))
            for layer in plain.layers
        )
        network = Network(tuple(layers), plain.has_biases)
        try:
            return network, random_proof(random, network)
        except Undefined:
            continue


@pytest.mark.parametrize("seed", range(8))
def test_both_prove_the_same_bound_to_the_last_bit(seed):
    random = Random(seed)
    network, certificate = curved(random)
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))
    agree(network, mutated(random, certificate))
    if network.inputs + sum(layer.width for layer in network.layers) <= 14:
        require_same_room(random, slot_in(network, certificate, random))


@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_both_prove_the_same_bound_layer_by_layer(kind):
    network = random_network([3, 4, 3, 2], 0, Smooth("silu"))
    leaf = ellipsoid_leaf(*forge.posed(network, (-1, 1)), kind)
    for less in 0, Fraction(1, 256):
        proof = [leaf | {"bound": str(Fraction(leaf["bound"]) - less)}]
        assert agree(network, forge.certificate(network, 2**20, proof, box=(-1, 1))) == (not less)


def unit(name):
    return network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth(name))


def test_both_evaluate_a_square_exactly():
    certificate = forge.certificate(unit("square"), 9, witness=([Fraction(4, 3)], [2]), box=(1, 2))
    assert agree(unit("square"), claiming(certificate, lower=Fraction(10, 3)))
    assert not agree(unit("square"), claiming(certificate, lower=Fraction(10, 3) + Fraction(1, 2**600)))


def test_neither_rescales_a_smooth_unit_nor_takes_it_to_the_faces_or_past_a_multiplier():
    network = unit("tanh")
    honest = forge.certificate(network, 9, box=(-1, 1))
    assert agree(network, honest)
    assert not agree(network, honest | {"arithmetic": honest["arithmetic"] | {"units": [0, 1, 0]}})
    assert not agree(network, honest | {"arithmetic": honest["arithmetic"] | {"units": [0] * 5, "homogeneous": [0]}})
    assert not agree(network, honest | {"proof": [forge.node("faces", 2), forge.LINEAR, forge.LINEAR]})

    first, last = network_of(([[1]], [0]), ([[1]], [5]), ([[1]], [0])).layers[1:]
    deep = Network((network.layers[0], first, last))
    assert not agree(deep, forge.certificate(deep, 0, [forge.empty({2: 1})], box=(-1, 1)))
