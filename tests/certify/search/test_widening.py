import pickle
from fractions import Fraction

import pytest

from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.branch_and_bound.cones import ConeExpander, Outside
from certify.model.scaling import problem_for
from certify.search.auto import widening
from certify.search.auto.schedule import run_auto
from checker.kernel import Smooth
from checker.kernel.rules.case import Case
from checker.kernel.rules.crown import root
from tests.certify.search.helpers import proved
from tests.networks import network_of, question_for, random_network

TANH, SOFTPLUS = Smooth("tanh"), Smooth("softplus")


def closes(network, question, gap="0.02"):
    outcome = proved(network, question, seconds=100, gap=gap)
    assert outcome.method == "cones" and outcome.claim.upper <= (1 + Fraction(gap)) * outcome.claim.lower
    return outcome


@pytest.fixture
def cones_alone(monkeypatch):
    def searches(start, incumbent):
        yield widening.search(incumbent, start.problem)

    monkeypatch.setitem(run_auto.__globals__, "searches", searches)


def test_a_smooth_network_without_a_box_closes_and_can_be_resumed():
    network = random_network([2, 12, 12, 1], 1, TANH)
    outcome = closes(network, question := question_for(network))
    assert proved(network, question, gap="0.02", resume=outcome.certificate).claim.upper <= outcome.claim.upper


@pytest.mark.usefixtures("cones_alone")
@pytest.mark.parametrize(("box", "norm"), [(None, "inf"), ((0.1, None), "2"), ([(None, -1), (-1, 2)], "1")])
def test_it_takes_several_outputs_and_inputs_with_finite_ends(box, norm):
    network = random_network([2, 8, 8, 2], 1, TANH)
    closes(network, question_for(network, box, norm))


@pytest.mark.usefixtures("cones_alone")
def test_it_widens_the_box_for_a_slope_that_is_only_approached_far_away():
    """The slope is σ(x) + σ(x / 100) - σ(x / 50), which rises to 1. The cones of a small box overestimate it."""
    network = network_of(([[1], [0.01], [0.02]], [0, 0, 0]), ([[1, 100, -50]], [0]), activation=SOFTPLUS)
    outcome = closes(network, question_for(network))
    assert outcome.claim.upper >= 1 and outcome.certificate["proof"][0]["sizes"][0] >= 8


@pytest.mark.usefixtures("cones_alone")
def test_it_ends_where_no_box_helps(monkeypatch):
    """Along (9, -10) no unit moves, so the cones there have all slopes."""
    network = network_of(([[1, 0.9], [1, 0.9]], [5, -5]), ([[1, 1]], [0]), activation=TANH)
    boxes, widen = [], widening.Widening._widen
    monkeypatch.setattr(widening.Widening, "_widen", lambda self, floor: (boxes.append(floor), widen(self, floor)))
    assert proved(network, question_for(network), seconds=100).claim.upper > 3
    assert len(boxes) == 3


def test_a_cluster_s_worker_bounds_the_same_cones():
    network = random_network([2, 4, 1], 0, TANH)
    goal = Outside(root(problem := problem_for(network, question_for(network))).goal.rows)
    expander = ConeExpander(problem, [3, 4], [goal], Choices.plain(problem))
    copy, leaves = pickle.loads(pickle.dumps(expander)), expander.plant(Case(goal, expander.whole)).leaves
    assert copy.expand(0, leaves, 0).bounds == expander.expand(0, leaves, 0).bounds
