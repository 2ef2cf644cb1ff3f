"""The two checkers give the same verdict."""

import copy
import math
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from checker.command.verified import check_verified
from checker.kernel.claim import Claim
from checker.kernel.rules.witness import squared_slope
from tests.checker.kernel import forge
from tests.networks import random_network
from tests.proofs.both import agree, both_prove_exactly, claiming
from tests.proofs.proofs import kernel_bound, proved

TWICE = settings(max_examples=2 * settings().max_examples)
ODD = (None, True, [], {}, "", "-", "0x10", "1e3", "+1", "1/0", "1.", " 1", "01", "-0.50", "2/04", -1, 0, 1, 2, 10**30)
WORDS = ("linear", "interval", "split", "rows", "vertices", "empty", "inf", "1", "2", "low", "high")


@TWICE
@given(proved)
def test_both_prove_the_same_upper_bound_to_the_last_bit(case):
    network, certificate = case
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))


@pytest.mark.parametrize("widths", [(4, 6, 3), (3, 6, 5), (66, 3, 64), (65, 3, 65)])
def test_both_bound_a_spectral_norm_alike(widths):
    network = random_network(widths)
    certificate = forge.certificate(network, 0, bits=30, box=(-0.02, 0.02), norm="2")
    both_prove_exactly(network, certificate, kernel_bound(network, certificate))


@given(proved)
def test_the_program_prints_the_claim_that_the_kernel_reads(case):
    network, certificate = case
    assert check_verified(certificate, network) == Claim.from_json(certificate["claim"])


def with_witness(random, network, certificate):
    """The certificate with a witness and with its slope, to 60 binary places, as the lower bound."""
    question = Claim.from_json(certificate["claim"]).question
    free = question.free_inputs(network.inputs)
    assume(free)
    ends = [(-2 if a is None else a, 2 if b is None else b) for a, b in question.intervals(network.inputs)]
    x = [a + (b - a) * Fraction(random.randint(0, 6), 7) for a, b in ends]
    y = [b if i in free else x[i] for i, (_, b) in enumerate(ends)]
    witness = {"x": list(map(str, x)), "y": list(map(str, y))}
    if not network.has_biases and random.random() < 0.8:
        witness["biases"] = [[f"{random.randint(-3, 3)}/3" for _ in layer.bias] for layer in network.layers]
    lower = Fraction(math.isqrt(math.floor(squared_slope(network, question, witness) * 4**60)), 2**60)
    return claiming(certificate | {"witness": witness}, lower=lower), lower


@given(proved, st.randoms(use_true_random=True))
def test_both_give_a_witness_the_same_slope(case, random):
    network = case[0]
    certificate, lower = with_witness(random, *case)
    assert agree(network, certificate)
    assert not agree(network, claiming(certificate, lower=lower + Fraction(1, 2**60)))


def places(value):
    """Each (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(random, certificate):
    certificate = copy.deepcopy(certificate)
    part = random.choice([certificate, *(value for value in certificate.values() if isinstance(value, dict | list))])
    container, key = random.choice(list(places(part)))
    old, kind = container[key], random.randrange(8)
    if kind == 0:
        del container[key]
    elif kind == 1 and isinstance(container, list):
        container.insert(key, old)
    elif kind == 1:
        container[random.choice(("0", "1", "2", "03", "sealed", "cases", "biases"))] = old
    elif kind == 2:
        container[key] = random.choice(ODD)
    elif type(old) is int:
        container[key] = old + random.choice((-1, 1))
    elif isinstance(old, str) and len(old) != 64 and old[-1].isdigit() and old not in WORDS and key != "format":
        container[key] = str(Fraction(old) * random.choice((-1, 2, Fraction(99, 100))) + random.choice((0, 0, 1)))
    elif isinstance(old, str):
        container[key] = random.choice(WORDS)
    else:
        other, place = random.choice(list(places(certificate)))
        container[key] = copy.deepcopy(other[place])
    return certificate


@given(proved, st.randoms(use_true_random=True))
def test_both_judge_a_mutated_certificate_alike(case, random):
    network = case[0]
    certificate, _ = with_witness(random, *case)
    for _ in range(5):
        agree(network, mutated(random, certificate))
