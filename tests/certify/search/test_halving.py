"""Trees of cells: the search finds what the check finds, makes sensible choices, and closes smooth claims."""

import pickle
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from certify.bounds.branch_and_bound.cells import CellExpander, CellFrontier
from certify.bounds.branch_and_bound.choices import Choices
from certify.bounds.solver import by_rows
from certify.model.scaling import problem_for
from certify.search.auto import halving
from certify.search.auto.schedule import _next_strategy, run_auto
from certify.search.auto.strategy import Strategy
from checker.errors import Undefined
from checker.kernel import Smooth
from checker.kernel.proof import decode
from checker.kernel.rules.crown import root
from tests.certify.search.helpers import proved
from tests.networks import network_of, question_for, random_network

TANH, SQUARE = Smooth("tanh"), Smooth("square")


def grown(problem, rounds):
    whole, choices = root(problem), Choices.plain(problem)
    roots = by_rows(problem, whole).cases
    expander = CellExpander(problem, [case.goal for case in roots], whole.region, choices)
    frontier = CellFrontier(problem, roots, choices)
    for case in roots:
        frontier.attach(None, expander.plant(case))
    for _ in range(rounds):
        parents, leaves = frontier.pop(6, 0)
        frontier.attach(parents, expander.expand(frontier.root[parents[0]], leaves, 0))
    return expander, frontier


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_the_check_finds_the_bound_of_the_search(norm):
    network = random_network([3, 6, 6, 2], 1, TANH)
    problem = problem_for(network, question_for(network, [(-2, 2), (0.3, 0.3), (-1, 3)], norm), 24)
    _, frontier = grown(problem, 10)
    leaves = zip(frontier.proof(frontier.upper), frontier.roots, strict=True)
    checked = max(decode(node, problem).bound(problem, case, None) for node, case in leaves)
    assert checked == Fraction(frontier.upper, problem.one) < Fraction(max(frontier.reach), problem.one)


def test_an_input_that_moves_no_unit_is_not_halved():
    network = network_of(([[0, 3], [0, 3]], [2, -2]), ([[1, 1]], [0]), activation=TANH)
    _, frontier = grown(problem_for(network, question_for(network, [(-9, 9), (-1, 1)]), 24), 3)
    assert set(frontier.proof(frontier.upper)[0]["tree"]) == {-1, 1}


def test_a_remote_worker_finds_the_same_bounds():
    network = random_network([2, 4, 1], 0, TANH)
    expander, frontier = grown(problem_for(network, question_for(network, (-1, 1)), 24), 2)
    _, leaves = frontier.pop(4, 0)
    assert pickle.loads(pickle.dumps(expander)).expand(0, leaves, 0).bounds == expander.expand(0, leaves, 0).bounds


def test_only_squares_with_opposite_columns_are_paired():
    network = network_of((np.eye(5), [0] * 5), ([[1, 2, -1, 1, 0], [0, 1, 0, 1, 0]], [0, 0]), activation=SQUARE)
    assert Choices.plain(problem_for(network, question_for(network, (-1, 1)))).pairs.tolist() == [[5, 7]]


def test_a_layer_gets_symbols_only_if_they_repay_their_time():
    network = random_network([2, 3, 3, 3, 1], 0, TANH)
    problem = problem_for(network, question_for(network, (-1, 1)))
    plain = Choices.plain(problem)
    assert plain.improved(problem, 1, lambda choices: 100 - len(choices.symbols) / 10) is plain
    assert plain.improved(problem, 1, lambda choices: 1 if 5 in choices.symbols else 9).symbols.tolist() == [5, 6, 7]


def test_it_is_for_smooth_networks_on_boxes_and_leads_with_few_inputs():
    def rank(widths, activation, box):
        network = random_network(widths, 0, *activation)
        problem = problem_for(network, question_for(network, box))
        cells = halving.affordable(problem, 60)
        return (cells >= halving.FEWEST_CELLS) + halving.promising(problem, cells)

    assert [rank([inputs, 4, 1], [TANH], (-1, 1)) for inputs in (3, 50, 999)] == [2, 1, 0]
    assert rank([3, 4, 1], [], (-1, 1)) == rank([3, 4, 1], [TANH], (-1, None)) == 0


@pytest.fixture
def cells_alone(monkeypatch):
    def searches(start, incumbent):
        yield halving.Halving(incumbent, start, 1e5)

    monkeypatch.setitem(run_auto.__globals__, "searches", searches)


@pytest.mark.usefixtures("cells_alone")
@pytest.mark.parametrize(("norm", "outputs"), [("inf", 2), ("2", 2), ("1", 1)])
def test_it_closes_the_gap(norm, outputs):
    network = random_network([2, 8, 8, outputs], 2, TANH)
    outcome = proved(network, question_for(network, (-3, 3), norm), seconds=100)
    assert outcome.method == "cells" and outcome.claim.upper <= outcome.claim.lower * Fraction("1.001")


@pytest.mark.usefixtures("cells_alone")
def test_it_takes_more_bits_where_rounding_holds_it_up():
    network = random_network([2, 4, 1], 2, TANH)
    outcome = proved(network, question_for(network, (-3, 3)), seconds=100, gap="0.000004")
    assert outcome.claim.upper <= outcome.claim.lower * Fraction("1.000004")
    assert outcome.method == "cells" and outcome.certificate["arithmetic"]["bits"] > 24


@pytest.mark.usefixtures("cells_alone")
@pytest.mark.parametrize(
    "more",
    [{"varying": (0, 2)}, {"weighting": ({0: Fraction(3), 1: Fraction(1)}, {1: Fraction(1, 3)}, {2: Fraction(2)})}],
)
def test_it_takes_a_mask_and_a_weighting(more):
    network = random_network([3, 6, 6, 1], 3, TANH)
    outcome = proved(network, question_for(network, (-2, 2), **more), seconds=100, gap="0.01")
    assert outcome.method == "cells" and outcome.claim.upper <= outcome.claim.lower * Fraction("1.01")


@pytest.mark.usefixtures("cells_alone")
def test_lines_that_are_undefined_end_this_search_alone(monkeypatch):
    def undefined(*_):
        raise Undefined("tanh", "has no lines here")

    monkeypatch.setattr(Smooth, "lines", undefined)
    network = random_network([2, 8, 1], 2, TANH)
    outcome = proved(network, question_for(network, (-3, 3)))
    assert outcome.method != "cells" and outcome.claim.lower > 0


def test_a_tree_that_sets_the_pace_ends_the_trial_of_a_search_far_behind_its_forecast():
    class Forecasting(Strategy):
        advance = horizon = None

        def __init__(self, bound, spent, pacing=False):
            self.history, self.spent = [(spent, bound)] * 2, spent
            self.forecast, self.sets_the_pace = lambda _: bound, lambda: pacing

    witnesses = SimpleNamespace(problem=SimpleNamespace(unit=1), estimate=10.0)
    incumbent, behind = SimpleNamespace(witnesses=witnesses, upper=Fraction(15)), Forecasting(22, 0.1)
    for pacing in False, True:
        tree = Forecasting(10.3, 5, pacing)
        assert _next_strategy([tree, behind], incumbent, 6, 2) is (tree if pacing else behind)


@pytest.mark.usefixtures("cells_alone")
def test_slow_first_cells_do_not_set_the_price_of_all(monkeypatch):
    """On a wide box they fill the activations' tables. If the cells stay slow, the price follows."""
    trees, step = [], Strategy.step
    monkeypatch.setattr(Strategy, "step", lambda tree, seconds: (trees.append(tree), step(tree, seconds)))
    network = random_network([2, 8, 1], 2, TANH)
    proved(network, question_for(network, (-3, 3)), seconds=100, gap="0.01")
    tree = trees[0]
    tree._leaf_seconds, tree._searched = 0.02, 0.2
    assert tree.price() < 0.001
    tree._searched = 50
    assert tree.price() == 0.02
