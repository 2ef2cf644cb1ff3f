"""What the settings do to the search."""

import math
from fractions import Fraction
from threading import Event

import numpy as np
import pytest

from certify.bounds.ellipsoid.solvers import Layerwise
from certify.bounds.sdp.solvers import Sector, Shor
from certify.bounds.solver import SolverError
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.search.auto.relaxed_cases import RelaxedCases
from certify.search.auto.relaxing import Relaxing
from certify.search.incumbent import Incumbent
from certify.search.settings import Settings
from certify.search.start import Start
from certify.witness.search import WitnessSearch
from checker.elaborate.floats import dense_image
from checker.errors import InputError
from tests.certify.kernel import tree_bound
from tests.certify.search.helpers import proved
from tests.networks import question_for, random_network

NETWORK = random_network([3, 12, 12, 1], 5)
QUESTION = question_for(NETWORK, (-2, 2))


@pytest.fixture(scope="module")
def closed():
    return proved(NETWORK, QUESTION)


def test_a_threshold_is_proved_with_a_smaller_tree_than_the_constant(closed):
    outcome = proved(NETWORK, QUESTION, at_most=closed.claim.upper * Fraction(3, 2))
    assert outcome.claim.upper <= closed.claim.upper * Fraction(3, 2)
    assert len(outcome.certificate["proof"]) < len(closed.certificate["proof"])


def test_a_false_threshold_is_refuted_by_points_that_float32_can_tell_apart(closed):
    outcome = proved(NETWORK, QUESTION, at_most=closed.claim.lower * Fraction(9, 10))
    points = outcome.certificate["witness"]
    assert outcome.claim.lower > closed.claim.lower * Fraction(9, 10)
    assert max(abs(Fraction(a) - Fraction(b)) for a, b in zip(points["x"], points["y"], strict=True)) > 1e-5


def test_an_interrupted_search_still_returns_a_checked_bound(closed):
    interrupt = Event()
    interrupt.set()
    assert proved(NETWORK, QUESTION, interrupt=interrupt).claim.upper > closed.claim.upper


def test_resuming_never_loses_and_can_gain(closed):
    early = proved(NETWORK, QUESTION, gap="0.5")
    later = proved(NETWORK, QUESTION, resume=early.certificate).claim
    assert early.claim.lower <= later.lower <= later.upper < early.claim.upper
    assert proved(NETWORK, QUESTION, gap="0.5", resume=closed.certificate).claim.upper <= closed.claim.upper


def test_resuming_needs_a_true_certificate_of_the_same_claim(closed):
    with pytest.raises(InputError, match="same claim"):
        proved(NETWORK, question_for(NETWORK, (-1, 1)), resume=closed.certificate)
    with pytest.raises(InputError, match="certificate that checks"):
        proved(NETWORK, QUESTION, resume=closed.certificate | {"proof": [{"rule": "linear"}]})


def test_a_method_that_would_not_fit_the_memory_says_so_beforehand(monkeypatch):
    monkeypatch.setattr("certify.runtime.memory.available_megabytes", lambda: 1e-6)
    with pytest.raises(SolverError, match="needs about .* GB"):
        proved(NETWORK, QUESTION, method="hr2")


@pytest.mark.parametrize(("solver", "directions", "rule"), [(Layerwise(), False, "split"), (Shor(), True, "direction")])
def test_cases_with_semidefinite_leaves_beat_the_whole_domain(solver, directions, rule):
    start = Start.of(problem_for(NETWORK, QUESTION))
    incumbent = Incumbent(WitnessSearch(start.problem, start.case.region), Settings())
    incumbent.witnesses.sample(100, Budget())
    whole = Relaxing(incumbent, start, solver)
    while not whole.done:
        whole.step(1)
    tree, upper = RelaxedCases(incumbent, start, solver, whole, directions), incumbent.upper
    while incumbent.upper > upper * Fraction(99, 100) and not tree.done:
        tree.step(0.01)
    proof = incumbent.best.nodes()
    assert proof[0]["rule"] == rule
    assert tree_bound(start.problem, proof) == incumbent.upper < upper


def test_a_stronger_solver_takes_the_leaves_that_no_split_can_help():
    start, uppers = Start.of(problem_for(NETWORK, QUESTION)), []
    for stronger in None, Shor():
        incumbent = Incumbent(WitnessSearch(start.problem, start.case.region), Settings())
        whole = Relaxing(incumbent, start, Sector())
        whole.step(1)
        tree = RelaxedCases(incumbent, start, Sector(), whole, directions=True, stronger=stronger)
        while not tree.done:
            tree.step(0.01)
        assert tree_bound(start.problem, incumbent.best.nodes()) == incumbent.upper
        uppers.append(incumbent.upper)
    assert uppers[1] < uppers[0] * Fraction(99, 100)


def test_with_no_time_a_deep_network_still_gets_the_closed_form():
    network = random_network([300] * 6, 0)
    outcome = proved(network, question_for(network, norm="2"), seconds=0)
    product = math.prod(np.linalg.norm(dense_image(layer.weight), 2) for layer in network.layers)
    assert outcome.claim.upper < product


def test_a_threshold_makes_a_slow_relaxation_wait_for_the_quick_ones():
    start = Start.of(problem_for(NETWORK, QUESTION))
    priors = []
    for at_most in None, Fraction(1):
        incumbent = Incumbent(WitnessSearch(start.problem, start.case.region), Settings(at_most=at_most))
        incumbent.offer(start.candidate(next(Layerwise().solve(start.problem, start.case, Budget())), "layers"))
        slow = Relaxing(incumbent, start, Shor(), prior_factor=0.8)
        slow._step_seconds = 30
        priors.append(slow.prior_bound())
    assert priors[0] == 0 < priors[1]  # 0 asks for a trial at once
