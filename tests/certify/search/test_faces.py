from fractions import Fraction

import pytest

from tests.certify.search.helpers import proved, rules
from tests.networks import question_for, random_network


@pytest.mark.parametrize(("box", "norm"), [(None, "inf"), (None, "2"), ((0, None), "1")])
@pytest.mark.slow
def test_a_claim_without_a_box_closes_on_few_inputs(box, norm):
    network = random_network([2, 24, 24, 24, 1], 1)
    outcome = proved(network, question := question_for(network, box, norm), gap="0.05")
    assert outcome.claim.upper <= Fraction(105, 100) * outcome.claim.lower
    assert "faces" in rules(outcome)
    assert proved(network, question, gap="0.05", resume=outcome.certificate).claim.upper <= outcome.claim.upper
