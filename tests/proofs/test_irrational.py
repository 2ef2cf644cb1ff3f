"""The two checkers round the irrational weights of a BatchNormalization alike."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import pytest

from checker.kernel import Network, Palette, over_sqrt
from tests.checker.kernel import blocks, forge
from tests.checker.kernel.model.test_network import ROOT_TWO, ramp
from tests.proofs.both import agree, both_prove_exactly, claiming
from tests.proofs.proofs import _network, random_proof
from tests.proofs.test_leaves import require_same_room, slot_in

SCALES = over_sqrt(Fraction(3)), over_sqrt(Fraction(7, 5)) * Fraction(-2) + over_sqrt(Fraction(2)), *blocks.RATIONAL[2:]


def normalized(random, network):
    """Some layers get irrational scales, and some irrational biases."""

    def rooted(numbers):
        return Palette.of(x * random.choice(SCALES) for x in numbers) if random.random() < 0.6 else numbers

    def changed(layer):
        weight = replace(layer.weight, blocks=tuple(b._replace(scales=rooted(b.scales)) for b in layer.weight.blocks))
        return replace(layer, weight=weight, bias=rooted(layer.bias))

    return Network(tuple(map(changed, network.layers)), network.has_biases)


@pytest.mark.parametrize("seed", range(20))
def test_both_prove_the_same_bound_to_the_last_bit(seed):
    random = Random(seed)
    network = normalized(random, _network(random)) if seed % 2 else blocks.network(random, SCALES)
    certificate = random_proof(random, network, rescale=seed % 2)
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))
    if network.inputs + sum(layer.width for layer in network.layers) <= 14:
        require_same_room(random, slot_in(network, certificate, random))


def test_both_enclose_the_slope_of_a_witness():
    network = ramp(ROOT_TWO)
    certificate = forge.certificate(network, 2, witness=([1], [2]))
    assert agree(network, claiming(certificate, lower="1.414213562373095048801688724209"))
    assert not agree(network, claiming(certificate, lower="1.414213562373095048801688724210"))
