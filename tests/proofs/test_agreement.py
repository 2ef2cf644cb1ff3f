"""The two checkers give the same verdict."""

import copy
import math
from fractions import Fraction
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from checker.command.verified import check_verified
from checker.kernel import IDENTITY, Claim, Layer, Network, Palette, Witness
from tests.checker.kernel import blocks, forge
from tests.checker.kernel.forge import kernel_bound
from tests.networks import random_network
from tests.proofs.both import agree, both_prove_exactly, claiming
from tests.proofs.proofs import ellipsoid_leaf, proved, random_proof

ODD = (None, True, [], {}, "", "-", "0x10", "1e3", "+1", "1/0", "1.", " 1", "01", "-0.50", "2/04", -1, 0, 1, 2, 10**30)
WORDS = ("linear", "interval", "split", "rows", "vertices", "empty", "inf", "1", "2", "low", "high")


@given(proved)
def test_both_prove_the_same_upper_bound_to_the_last_bit(case):
    network, certificate = case
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))


@pytest.mark.parametrize("widths", [(4, 6, 3), (3, 6, 5), (66, 3, 64), (65, 3, 65)])
def test_both_bound_a_spectral_norm_alike(widths):
    network = random_network(widths)
    certificate = forge.certificate(network, 0, bits=30, box=(-0.02, 0.02), norm="2")
    both_prove_exactly(network, certificate, kernel_bound(network, certificate))


@pytest.mark.parametrize("seed", range(24))
def test_both_prove_the_same_bound_on_convolutions_and_blocks(seed):
    random = Random(seed)
    network = blocks.network(random)
    certificate = random_proof(random, network, rescale=False)
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))
    if seed < 6:
        leaf = ellipsoid_leaf(*forge.posed(network, (-1, 1)), ("sparse", "dense")[seed % 2])
        for less in 0, Fraction(1, 256):
            proof = [leaf | {"bound": str(Fraction(leaf["bound"]) - less)}]
            assert agree(network, forge.certificate(network, 2**20, proof, box=(-1, 1))) == (not less)


@pytest.mark.parametrize("seed", range(30))
def test_both_unroll_a_pattern_to_the_same_matrix(seed):
    """A witness's slope in the 1 norm is exact, and changes with any entry."""
    random = Random(seed)
    pattern = blocks.any_pattern(random)
    weight = blocks.operator(random, pattern, pattern.shape[1] + 1, blocks.RATIONAL[:-1])
    height, width = weight.shape
    network = Network((Layer(weight, Palette.constant(Fraction(0), height), Palette.constant(IDENTITY, height)),))
    x, row = ([Fraction(random.randint(1, 10**6)) for _ in range(n)] for n in (width, height))
    slope = abs(row @ blocks.matrix_of(weight) @ x) / max(x)
    certificate = forge.certificate(network, 10**30, witness=(x, [0] * width), outputs=(dict(enumerate(row)),))
    assert agree(network, claiming(certificate, lower=slope))
    assert not agree(network, claiming(certificate, lower=slope + Fraction(1, 2**200)))


@pytest.mark.parametrize("form", ["lipschitz-1", "lipschitz-2"])
@pytest.mark.parametrize(
    ("part", "key", "valid", "invalid"),
    [
        ("claim", "lowering", [1, 2], [0, 3, "1", True, None]),
        ("arithmetic", "defaults", [1], [0, 2, True, None]),
        ("claim", "normalized", [True, False], [0, None]),
        ("claim", "input_shape", [[], [[]], [[1, 2**31]]], [None, [1], [[0]], [[2**31 + 1]]]),
        ("claim", "names", [[], ["x", "y"]], [None, ["x"], ["x", "x"], ["x", 1]]),
    ],
)
def test_both_read_the_fields_of_each_format_alike(form, part, key, valid, invalid):
    network = forge.affine([[1, 2]])
    honest = forge.certificate(network, 3) | {"format": form}
    for value in valid + invalid:
        assert agree(network, honest | {part: honest[part] | {key: value}}) == any(value is v for v in valid)
    required = honest[part].pop(key, None) and form == "lipschitz-2"
    assert agree(network, honest) == (not required)


@given(proved)
def test_the_program_prints_the_claim_that_the_kernel_reads(case):
    network, certificate = case
    assert check_verified(certificate, network) == Claim.from_json(certificate["claim"])


def with_witness(random, network, certificate):
    """The certificate with a witness and with its slope, to 60 binary places, as the lower bound."""
    question = Claim.from_json(certificate["claim"]).question
    free = question.free_inputs(network.inputs)
    assume(free)
    ends = [(-2 if a is None else a, 2 if b is None else b) for a, b in question.domain.hull(network.inputs)]
    x = [a + (b - a) * Fraction(random.randint(0, 6), 7) for a, b in ends]
    y = [b if i in free else x[i] for i, (_, b) in enumerate(ends)]
    witness = {"x": list(map(str, x)), "y": list(map(str, y))}
    if not network.has_biases and random.random() < 0.8:
        witness["biases"] = [[f"{random.randint(-3, 3)}/3" for _ in layer.bias] for layer in network.layers]
    lower = Fraction(
        math.isqrt(math.floor(Witness.decode(witness, network).squared_slope(network, question) * 4**60)), 2**60
    )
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
