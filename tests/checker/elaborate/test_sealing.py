"""A draft is rounded to a certificate, and a sealed certificate is checked without an advisor."""

import copy
import json
from fractions import Fraction

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.elaborate.drafts import DRAFT, round_draft
from checker.elaborate.sealing import seal
from checker.errors import Rejected
from tests.checker.kernel.forge import LINEAR, accept, certificate, reject, split
from tests.networks import network_of

ORDER = 20  # too large for elimination
SUM = network_of((np.eye(ORDER), [0] * ORDER), ([[1] * ORDER], [0]))  # Σ relu(x_i), with the constant ORDER


def draft(bound=ORDER, cube=0.5):
    """The lower half of the box has the proof of 1 - d = (1 - t²)/2 + d (t - d) + squares, for each unit."""
    multipliers = {f"low t{i} * high t{i}": cube for i in range(ORDER)}
    multipliers |= {f"sector {ORDER + i}": 1.0 for i in range(ORDER)}
    leaf = {"rule": "sos", "bound": float(bound), "bilinear": False, "cuts": [{"multipliers": multipliers}]}
    return certificate(SUM, 0, [split(0), leaf, LINEAR], box=(-1, 3)) | {"format": DRAFT}


@pytest.mark.parametrize("changes", [{}, {"bound": 1}, {"cube": 0.499999}], ids=["exact", "too low", "infeasible"])
def test_a_draft_is_rounded_to_what_its_leaves_prove(changes):
    rounded = round_draft(SUM, draft(**changes))
    accept(SUM, rounded, advisor=advise)
    assert ORDER <= Fraction(rounded["claim"]["upper"]) <= ORDER * 1.01


@pytest.mark.parametrize("bound", [float("nan"), float("inf")])
def test_a_draft_without_finite_numbers_is_rejected(bound):
    with pytest.raises(Rejected, match=r"node 1 \(sos\)"):
        round_draft(SUM, draft(bound=bound))


def test_a_draft_is_no_certificate_and_a_certificate_no_draft():
    reject(SUM, draft(), "the format must be")
    with pytest.raises(Rejected, match="the format of a draft"):
        round_draft(SUM, certificate(SUM, ORDER))


def test_a_sealed_certificate_needs_no_advisor_and_is_sealed_only_once():
    rounded = round_draft(SUM, draft())
    before, sealed = copy.deepcopy(rounded), json.loads(json.dumps(seal(SUM, rounded)))
    assert rounded == before
    reject(SUM, rounded, "lacks a sealed matrix")
    accept(SUM, sealed)
    assert ["sealed" in node for node in sealed["proof"]] == [False, True, False]
    assert seal(SUM, sealed) == sealed


def test_a_seal_proves_no_other_leaf():
    sealed = seal(SUM, round_draft(SUM, draft()))
    sealed["proof"][1]["bound"] = str(ORDER - 1)
    reject(SUM, sealed, "not shown positive semidefinite")
    del sealed["proof"][1]["sealed"]
    with pytest.raises(Rejected, match="no Cholesky factor"):
        seal(SUM, sealed)
