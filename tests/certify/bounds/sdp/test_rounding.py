"""Drafts become certificates that the kernel accepts, at a small price."""

import copy
import json
from fractions import Fraction

import numpy as np
import pytest

from certify.bounds.sdp.solvers import HR2, Sector, Shor
from certify.runtime.budget import Budget
from checker.elaborate.advisor import advise, margin
from checker.elaborate.drafts import round_draft
from checker.elaborate.float_leaf import FloatLeaf
from checker.elaborate.projection import DraftCut
from checker.errors import Rejected
from checker.kernel import Integers, verify
from checker.kernel.exact.psd import Hints, Seal, require_psd
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.cuts import Cut
from tests.certify.bounds.sdp.common import draft_of, random_case, whole
from tests.certify.kernel import children
from tests.networks import network_of, question_for

PROBLEM, CASE = random_case([4, 5, 4, 1], (-0.5, 0.5))


@pytest.fixture(scope="module")
def leaf():
    return next(HR2().solve(PROBLEM, CASE, Budget())).draft[0]


def shaken(value, noise, random):
    if isinstance(value, dict):
        return {key: part if key == "bound" else shaken(part, noise, random) for key, part in value.items()}
    if isinstance(value, list):
        return [shaken(part, noise, random) for part in value]
    return value + noise * random.standard_normal() if isinstance(value, float) else value


def proved(nodes, problem=PROBLEM):
    certificate = round_draft(problem.network, json.loads(json.dumps(draft_of(problem, nodes))))
    return float(verify(problem.network, certificate, advise).upper / problem.unit)


@pytest.mark.parametrize(
    "case",
    [([12, 20, 1], (-0.2, 0.2)), ([5, 8, 8, 8, 1], (-1, 1)), ([6, *[6] * 12, 3], None, "2")],
    ids=["shallow", "deep", "very deep"],
)
def test_exactness_costs_at_most_a_hundredth_of_a_percent(case):
    proof = next(HR2().solve(*random_case(*case), Budget()))
    assert proof.bound <= 1.0001 * proof.draft[0]["bound"]


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_the_projection_satisfies_the_identity_exactly(leaf, noise):
    image, hints = FloatLeaf(System(PROBLEM, *CASE)), Hints(Seal(0, None), None)
    for cut in shaken(leaf["cuts"][1:], noise, np.random.default_rng(0)):
        projected = DraftCut(cut, image.product).projected(26)
        assert Cut.decode(projected.cut).expanded(image.system.constraint, hints) == projected.polynomial
        assert max(map(len, projected.polynomial)) == 2


def test_the_two_halves_of_a_triangle_get_one_multiplier():
    halves = {"low t0 * low t1 * low t2": 0.25, "high t0 * high t1 * high t2": 0.2500001}
    projected = DraftCut({"multipliers": halves}, FloatLeaf(System(PROBLEM, *CASE)).product).projected(26)
    assert projected.cut["multipliers"].keys() == halves.keys()
    assert len(set(projected.cut["multipliers"].values())) == 1


@pytest.mark.parametrize(("noise", "price"), [(0, 1e-4), (1e-8, 1e-3), (1e-5, 0.05)])
def test_a_slightly_infeasible_draft_is_repaired_at_a_small_price(leaf, noise, price):
    found = proved([shaken(leaf, noise, np.random.default_rng(1))])
    assert leaf["bound"] * (1 - 1e-4) <= found <= leaf["bound"] * (1 + price)


def test_a_draft_that_states_too_little_gets_the_bound_that_holds(leaf):
    assert proved([leaf | {"bound": leaf["bound"] / 2}]) == pytest.approx(leaf["bound"], rel=1e-4)


def test_a_draft_with_no_multipliers_gets_a_loose_bound(leaf):
    assert leaf["bound"] < proved([leaf | {"cuts": []}]) < 1000 * leaf["bound"]


def test_a_draft_that_float64_cannot_see_as_definite_is_rounded_in_mpmath(monkeypatch):
    """The square of w's definition vanishes once w is substituted. Times 2^47, it drowns Q in floating point."""
    network = network_of(([[1, 1]], [0]), ([[1]], [0]))
    problem, case = whole(network, question_for(network, (-1, 1)))
    leaf = next(Sector().solve(problem, case, Budget())).draft[0]
    nodes = [leaf | {"cuts": [*leaf["cuts"], {"multipliers": {"define w2 * define w2": 2.0**47}}]}]
    assert proved(nodes, problem) == pytest.approx(leaf["bound"], rel=1e-4)
    monkeypatch.setattr("checker.elaborate.precise.MAX_ORDER", 0)
    assert proved(nodes, problem) > 1.1 * leaf["bound"]


def test_other_nodes_pass_through_and_the_claim_is_the_largest_leaf():
    split = {"rule": "split", "unit": 0, "cases": 2}
    below, _ = children(PROBLEM, CASE, split)
    nodes = [split, next(Shor().solve(PROBLEM, below, Budget())).draft[0], {"rule": "linear"}]
    certificate = round_draft(PROBLEM.network, draft_of(PROBLEM, nodes))
    assert certificate["proof"][::2] == nodes[::2]
    upper = verify(PROBLEM.network, certificate, advise).upper
    certificate["claim"]["upper"] = str(upper * Fraction(999_999, 10**6))
    with pytest.raises(Rejected, match="do not reach"):
        verify(PROBLEM.network, certificate, advise)


@pytest.mark.parametrize(
    "damage",
    [
        lambda leaf: leaf.update(bound=float("nan")),
        lambda leaf: leaf.update(extra=1),
        lambda leaf: leaf["cuts"][0]["multipliers"].update({"sign 5": float("inf")}),
        lambda leaf: leaf["cuts"][0]["multipliers"].update({"wish 5": 1.0}),
        lambda leaf: leaf["cuts"][1]["squares"][0]["gram"][0].pop(),
        lambda leaf: leaf["cuts"][1]["squares"][0].update(times=[]),
        lambda leaf: leaf["cuts"].append({"squares": [{"times": "1", "basis": ["q7"], "gram": [[1.0]]}]}),
        lambda leaf: leaf["cuts"].append(None),
    ],
)
def test_a_malformed_draft_is_rejected(leaf, damage):
    damaged = copy.deepcopy(leaf)
    damage(damaged)
    with pytest.raises(Rejected, match="node 0"):
        round_draft(PROBLEM.network, draft_of(PROBLEM, [damaged]))


@pytest.mark.parametrize("bits", [12, 30, 44, 64, 200])
def test_a_matrix_with_the_stated_margin_gets_a_factor_at_any_number_of_bits(bits):
    vectors = np.random.default_rng(0).integers(-1000, 1000, (20, 5)).astype(object)
    singular = (vectors @ vectors.T) << 300
    extra = [int(Fraction(margin(20, bits)) * entry) for entry in singular.diagonal()]
    hints = Hints(Seal(bits, None), advise)
    require_psd([[Integers.of(singular + np.diag(np.array(extra, object)))]], hints, "it")
    with pytest.raises(Rejected):
        require_psd([[Integers.of(singular - np.diag(np.array(extra, object)))]], hints, "it")
