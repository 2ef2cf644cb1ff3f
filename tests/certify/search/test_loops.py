"""The search for a loop's proof: what it finds is accepted, and where it finds nothing it names the cause."""

from fractions import Fraction

import numpy as np
import pytest

from certify.runtime import clock
from certify.search.loops import search
from certify.search.loops.cells import Cell, Tree, merged, rest
from certify.search.settings import Settings
from checker.errors import InputError
from checker.kernel import Integers, verify_loop
from checker.kernel.rules.second_order.cells import Cells, levels_of
from tests.certify.clocks import fake_clock  # noqa: F401
from tests.networks import network_of
from tests.plants import plant_of

HALF = network_of(([[-0.5]], [0]))
BOXES = {"start": [0.5, 1], "safe": [-2, 2]}


def searched(network, law, errors=None, seconds=3, **given):
    plant, start, safe = plant_of(network, law, **BOXES | given)
    with np.errstate(all="ignore"):
        outcome = search(network, plant, safe, start, errors, None, Settings(deadline=clock.now() + seconds), "x")
    if outcome.claim is not None:
        verify_loop(network, outcome.claim, outcome.proof)
    return outcome


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_units_of_the_states_do_not_matter(unit):
    boxes = {key: [end * unit for end in ends] for key, ends in BOXES.items()}
    outcome = searched(HALF, [f"x + u + x^2/{8 * unit:f} + {unit / 16:.12f}"], **boxes)
    assert outcome.share == 1 and outcome.claim.ultimate[0] < 1e-3 * unit and outcome.claim.rate < 1
    assert outcome.claim.centre[0] == pytest.approx((2 - 3.5**0.5) * unit)


def test_a_kink_at_the_equilibrium_leaves_a_proof_without_a_rate():
    """u = -x, as relu(-x) - relu(x): no one tube sees that the two slopes add up to 1."""
    outcome = searched(network_of(([[1], [-1]], [0, 0]), ([[-1, 1]], [0])), ["1.5*x + u"])
    assert outcome.share == 1 and outcome.claim.rate is None and outcome.claim.ultimate[0] < 0.01


def test_rounding_errors_are_bounded_again_near_the_equilibrium():
    outcome = searched(HALF, ["x + u"], lambda box: (max(-box[0][0], box[0][1]) / 100,))
    assert outcome.share == 1 and outcome.claim.ultimate[0] < outcome.claim.rounding[0].errors[0] / 50


@pytest.mark.parametrize(
    ("law", "given", "cause"),
    [
        ("x + u", {"errors": lambda _: (Fraction(3),)}, "rounding errors, which are only known to be below 3;"),
        ("x + u", {"errors": lambda _: None}, "rounding errors have no bound"),
        ("x + u + 3*(sin(p) - sin(p + 1e-9))", {"parameters": {"p": [-3, 3]}}, "the uncertain parameters"),
        ("x + u", {"disturbance": 2}, "a simulated trajectory leaves"),
        ("x + 0*u", {}, "does not attract, or too slowly"),
        ("x + u", {"safe": [0, 2]}, "lies on the boundary of the safe box, in x"),
        ("x + u", {"start": [0, 0.7], "safe": [-1, 0.7]}, "touches the safe box's boundary in x"),
        ("tanh(3*x) + 0*u", {"start": [-0.2, 1]}, "does not reach the ellipsoid: after"),
    ],
)
def test_the_cause_is_named(law, given, cause):
    outcome = searched(HALF, [law], seconds=1, **given)
    assert cause in outcome.cause and outcome.share < 1


def test_a_tree_lists_the_cells_that_it_tried():
    root = Cells(Integers.of([[-7, 0, 5]]), Integers.of([[100, 33, 5]]))
    tree, leaves = Tree(root, np.array([1, 2, 9])), [Cell(2, 1), Cell(3, 0), Cell(3, 1), Cell(4, 13)]
    roots = merged(leaves)
    found = tree.boxes(roots).divided(levels_of(np.array(tree.listed(roots, leaves)), len(roots)))
    assert sorted(zip(*(end.tolist() for end in found), strict=True)) == sorted(
        zip(*(end.tolist() for end in tree.boxes(leaves)), strict=True)
    )
    assert roots == [Cell(1, 0), Cell(4, 13)] and rest(roots) == [Cell(2, 2), Cell(3, 7), Cell(4, 12)]


def test_a_loop_whose_tubes_are_past_the_limit_on_memory_is_refused(monkeypatch):
    monkeypatch.setattr("checker.kernel.loops.tubes.MAX_ENTRIES", 10)
    with pytest.raises(InputError, match="past the limit on memory"):
        searched(HALF, ["x + u"])
