"""Claims about values: what is accepted, what is refused, and that true points stay below the bounds."""

import pickle
import re
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.elaborate.packing import LARGEST, pack
from checker.errors import Rejected
from checker.kernel import Domain, Integers, Network, Norm, ValueClaim, Values, ValueTheorem, fields
from checker.kernel.rules.case import Case
from checker.kernel.rules.sector import ValueGoal
from checker.kernel.rules.value import ValueLeaf
from tests.checker.kernel import points
from tests.checker.kernel.forge import ABSOLUTE, RAMP, affine, certificate, empty, node, reject, split, unscaled
from tests.networks import network_of, question_for

VALUE, UP, DOWN = {"rule": "value"}, {0: 1}, {0: -1}
ROUNDING = Fraction(1, 2**30)


def values_of(network, box=None, norm="inf"):
    return Values(network, question_for(network, box, norm), {"arithmetic": unscaled(network, 40), "layers": None})


def bound(network, box, rows, nodes=(VALUE,)):
    domain = question_for(network, box).domain
    return values_of(network).verify(domain, rows, {"ranges": "linear", "nodes": list(nodes)}).upper


def refused(reason):
    return pytest.raises(Rejected, match=re.escape(reason))


@pytest.mark.parametrize(("rows", "truth"), [([UP], 2), ([DOWN], -1), ([DOWN, UP], 2), ([{0: -3}], -3)])
def test_a_bound_may_have_either_sign_and_covers_the_last_row(rows, truth):
    assert 0 <= bound(ABSOLUTE, (1, 2), rows) - truth < ROUNDING
    assert 0 <= bound(ABSOLUTE, (1, 2), rows, [node("rows", len(rows)), *[VALUE] * len(rows)]) - truth < ROUNDING


@pytest.mark.parametrize(("norm", "truth"), [("inf", 7), ("2", 5), ("1", 4)])
def test_a_ball_gives_the_dual_norm(norm, truth):
    domain = Domain.around([Fraction(0)] * 2, Fraction(1), Norm(norm))
    theorem = values_of(affine([[3, 4]]), norm=norm).verify(domain, [UP], {"ranges": "interval", "nodes": [VALUE]})
    assert 0 <= theorem.upper - truth < ROUNDING
    assert (theorem.question.domain, theorem.rows) == (domain, (UP,))


def test_hinted_lines_and_cases_tighten_a_bound():
    flat = VALUE | {"slopes": [0, pack([0, 0, 1, 1])]}
    assert bound(RAMP, (-1, 2), [DOWN]) >= 1
    assert 0 <= bound(RAMP, (-1, 2), [DOWN], [flat]) < ROUNDING
    shifted = VALUE | {"shifts": [0, pack([0, 1, 0, 0])]}
    assert 0 <= bound(RAMP, (-1, 2), [DOWN], [split(1), VALUE, shifted]) < ROUNDING


def test_an_empty_case_does_not_hide_a_negative_bound_and_needs_its_proof():
    tree = [split(1), VALUE, split(2), VALUE, empty({1: 1, 2: 1})]
    network = network_of(([[1], [-1]], [0, -0.5]), ([[1, 1]], [-9]))
    assert -8 <= bound(network, (-1, 1), [UP], tree) < -7
    with refused("do not show that the case is empty"):
        bound(network, (-1, 1), [UP], [empty({})])


@pytest.mark.parametrize("rule", ["linear", "interval", "forward", "layers", "direction", "vertices", "flat", "sos"])
def test_the_rules_for_slopes_prove_no_value(rule):
    with refused("a rule must be one of split, rows, lines, empty, value"):
        bound(RAMP, (5, 6), [UP], [{"rule": rule}])


def test_the_value_leaf_proves_no_slope():
    reject(RAMP, certificate(RAMP, 0.5, [VALUE], box=(0, 0.25)), "a rule must be one of")


@pytest.mark.parametrize(
    ("rows", "nodes", "reason"),
    [
        ([], [VALUE], "from 1 to"),
        ([{1: 1}], [VALUE], "a row must give outputs"),
        ([{-1: 1}], [VALUE], "a row must give outputs"),
        ([{0: 0.5}], [VALUE], "a row must give outputs"),
        ([UP], [], "lacks a case"),
        ([UP], [split(1), VALUE], "lacks a case"),
        ([UP, DOWN], [node("rows", 1), VALUE], "has 1 cases, but needs 2"),
        ([UP, DOWN], [VALUE | {"slopes": [0, pack([0] * 4)]}], "must hold 8 numbers"),
        ([UP], [VALUE | {"slopes": [41, pack([0] * 4)]}], "places"),
        ([UP], [VALUE | {"anchor": [0, pack([0] * 4)]}], "come together"),
        ([UP], [VALUE | {"anchor": [0, pack([0] * 4)], "weights": [1]}], "needs a sector"),
    ],
)
def test_forged_proofs(rows, nodes, reason):
    with refused(reason):
        bound(RAMP, (-1, 1), rows, nodes)


def test_a_domain_must_be_bounded_and_lie_in_the_shared_box():
    proof = {"ranges": "interval", "nodes": [VALUE]}
    with refused("bounded domain"):
        values_of(RAMP).verify(question_for(RAMP, (0, None)).domain, [UP], proof)
    with refused("must lie in the domain"):
        values_of(RAMP, (0, 1)).verify(question_for(RAMP, (0, 2)).domain, [UP], proof)


@pytest.mark.parametrize(
    "more", [{"varying": ()}, {"outputs": ({0: Fraction(2)},)}, {"weighting": ({0: Fraction(2)},)}]
)
def test_no_part_of_a_question_is_dropped(more):
    with refused("with a plain norm"):
        Values(RAMP, question_for(RAMP, **more), {"arithmetic": unscaled(RAMP), "layers": None})


def test_unknown_biases_give_no_value():
    with refused("biases are unknown"):
        values_of(Network(RAMP.layers, has_biases=False))


def test_only_the_kernel_makes_a_theorem():
    theorem = values_of(RAMP).verify(question_for(RAMP, (0, 1)).domain, [UP], {"ranges": "linear", "nodes": [VALUE]})
    assert ValueTheorem.required(pickle.loads(pickle.dumps(theorem))) == theorem
    with pytest.raises(TypeError, match="only verify"):
        ValueTheorem(theorem.question, theorem.rows, Fraction(0))
    with pytest.raises(TypeError, match="only verify"):
        type("Forged", (ValueTheorem,), {})
    with pytest.raises(TypeError, match="needs a ValueTheorem"):
        ValueTheorem.required(ValueClaim(theorem.question, theorem.rows, Fraction(0)))


@pytest.mark.parametrize("seeds", [range(k, k + 100) for k in (0, 100, 200)])
def test_no_point_of_a_region_exceeds_its_leaf(seeds):
    """Also with smooth units, below splits, and with any hints."""
    checked = 0
    for seed in seeds:
        (problem, pairs), random = points.scene(seed), Random(seed)
        last = problem.stages[-1]
        rows = np.r_[np.eye(last.width, dtype=int), -np.eye(last.width, dtype=int)]
        for region, point in pairs if problem.bounded.all() else ():
            hints = {
                key: [3, pack(random.choices(range(-2, 10), k=len(rows) * problem.size))]
                for key in ("slopes", "shifts")
            }
            leaf = ValueLeaf(random.choice([{}, {}, hints]))
            found = leaf.bounds(problem, Case(ValueGoal(Integers.of(rows)), region))
            assert (rows @ point.a[last.units] * problem.one**2 <= found.tolist()).all()
            checked += 1
    assert checked > 300


def test_packed_arrays_keep_their_numbers():
    numbers = np.array([[0, 1, -1], [LARGEST, -LARGEST, 256]])
    assert fields.packed(pack(numbers), "it", (2, 3)).tolist() == numbers.tolist()
    with pytest.raises(OverflowError):
        pack(np.array([LARGEST + 1]))


@pytest.mark.parametrize("text", [pack([1]), pack([1, 2, 3]), pack([1, 2])[:-4], pack([1, 2]) + "AAAA", "", "é", 7])
def test_a_packed_array_of_another_length_or_kind_is_rejected(text):
    with refused("it must"):
        fields.packed(text, "it", (2,))
