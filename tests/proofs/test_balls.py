"""The two checkers give the same verdict on a ball."""

from fractions import Fraction
from random import Random

import pytest

from checker.command.verified import check_verified
from checker.kernel import Claim, Norm
from tests.checker.kernel.forge import empty, kernel_bound, split
from tests.checker.kernel.rules.test_balls import CORNER, on_ball
from tests.networks import network_of
from tests.proofs.both import agree, both_prove_exactly, objection
from tests.proofs.proofs import _network, random_proof
from tests.proofs.test_agreement import mutated
from tests.proofs.test_large_leaves import coupled, with_leaves


def with_ball(random):
    """A random proof on a ball that the box cuts, with a centre that is on no grid."""
    while not (network := _network(random)).has_biases:
        pass

    def cut(claim):
        ends = claim["box"] or [[None, None]] * network.inputs
        box = [(Fraction(low or -1), Fraction(high or 1)) for low, high in ends]
        centre = [low + (high - low) * random.choice([0, Fraction(1, 2), Fraction(1, 3)]) for low, high in box]
        claim["box"] = [[str(low), str(high)] for low, high in box]
        claim["ball"] = {"centre": [*map(str, centre)], "radius": f"{random.choice([0, 30, 200, 300, 900])}/700"}

    return network, random_proof(random, network, claim=cut)


@pytest.mark.parametrize("seed", range(40))
def test_both_prove_the_same_bound_on_a_ball(seed):
    network, document = with_ball(random := Random(seed))
    both_prove_exactly(network, document, Fraction(document["claim"]["upper"]))
    assert check_verified(document, network) == Claim.from_json(document["claim"])
    agree(network, mutated(random, document))
    if document["claim"]["output_norm"] == Norm.INF and not objection(with_leaves, network, document, coupled):
        document = with_leaves(network, document, coupled)
        if not objection(kernel_bound, network, document):
            both_prove_exactly(network, document, kernel_bound(network, document))


@pytest.mark.parametrize(("norm", "radius", "off"), [("2", "0.7", True), ("2", "0.8", False), ("1", "0.9", True)])
def test_both_see_whether_a_ball_reaches_a_unit(norm, radius, off):
    assert agree(CORNER, on_ball(CORNER, 0, radius, norm)) == off


@pytest.mark.parametrize(("radius", "accepted"), [("0.7", True), ("0.72", False)])
def test_both_use_the_ball_to_show_that_a_case_is_empty(radius, accepted):
    """Both units are on only beyond the distance of the root of 1/2."""
    network = network_of(([[1, 0], [0, 1]], [-0.5, -0.5]), ([[1, 1]], [0]))
    leaf = {"rule": "linear"}
    proof = [split(2), leaf, split(3), leaf, empty({2: 1, 3: 1})]
    assert agree(network, on_ball(network, 9, radius, proof=proof, ranges="interval")) == accepted


@pytest.mark.parametrize("change", [{"box": None}, {"box": [["1", "2"]] * 2}, {"union": [[["0", "1"]] * 2]}])
def test_both_need_one_finite_box_around_the_centre(change):
    document = on_ball(CORNER, 9, 1)
    assert agree(CORNER, document)
    assert not agree(CORNER, document | {"claim": document["claim"] | change})
