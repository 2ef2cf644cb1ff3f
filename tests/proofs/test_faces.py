"""The two checkers judge the homogeneous form and its faces alike."""

from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from checker.command.verified import check_verified
from checker.kernel import Claim, Network
from checker.kernel.rules import faces
from checker.kernel.rules.crown import root
from checker.kernel.theorem import decoded
from tests.checker.kernel.forge import ABSOLUTE, LINEAR, RAMP, certificate, kernel_bound, node, unscaled
from tests.checker.kernel.rules.test_faces import FAR_RIGHT, lifted
from tests.networks import network_of
from tests.proofs.both import agree, both_prove_exactly, claiming
from tests.proofs.proofs import _grow, _network, _question
from tests.proofs.test_agreement import mutated
from tests.proofs.test_leaves import FEW


@FEW
@given(st.randoms(use_true_random=True))
def test_both_prove_the_same_bound_on_the_faces_of_a_homogeneous_form(random):
    network = _network(random)
    document = certificate(network, 0, **_question(random, network))
    question, sizes = Claim.from_json(document["claim"]).question, random.choices(range(-3, 4), k=network.inputs)
    assume(not faces.objection(network, question) and question.domain.ball is None)
    arithmetic = unscaled(faces.homogenised(network, question, sizes)[0])
    arithmetic |= {"units": [random.randint(-2, 2) for _ in arithmetic["units"]], "homogeneous": sizes}
    document["arithmetic"] = arithmetic
    problem = decoded(network, document)[2].problem
    cases = faces.Faces().cases(problem, root(problem))
    document["proof"] = [node("faces", len(cases)), *(k for case in cases for k in _grow(random, problem, case, 4))]
    upper = kernel_bound(network, document)
    both_prove_exactly(network, document, upper)
    for _ in range(3):
        agree(network, mutated(random, claiming(document, upper=upper)))


def test_the_program_proves_the_claim_about_the_network_itself():
    document = lifted(FAR_RIGHT, 3)
    assert check_verified(document, FAR_RIGHT) == Claim.from_json(document["claim"])
    assert not agree(FAR_RIGHT, claiming(document, upper="2.99"))


@pytest.mark.parametrize(
    ("network", "box", "valid"),
    [
        (ABSOLUTE, (-1, Fraction(1, 3)), True),
        (ABSOLUTE, (1, 2), False),
        (ABSOLUTE, (-1, None), False),
        (network_of(([[1], [1]], [0.1, -0.1]), ([[1, -1]], [0])), (-1, 1), False),
    ],
)
def test_both_allow_faces_in_the_same_boxes(network, box, valid):
    assert agree(network, certificate(network, 100, [node("faces", 2), LINEAR, LINEAR], box=box)) == valid


@pytest.mark.parametrize(("network", "sizes"), [(Network(RAMP.layers, False), [0]), (RAMP, []), (RAMP, [257])])
def test_both_refuse_the_same_homogeneous_forms(network, sizes):
    document = certificate(network, 100)
    document["arithmetic"] |= {"units": [0] * (len(document["arithmetic"]["units"]) + 2), "homogeneous": sizes}
    assert not agree(network, document)
