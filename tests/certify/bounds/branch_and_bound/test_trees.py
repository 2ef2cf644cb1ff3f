from fractions import Fraction

import numpy as np
import pytest

from certify.bounds.branch_and_bound.branching import Brancher, Progress
from certify.bounds.branch_and_bound.dives import dive
from certify.bounds.branch_and_bound.expansion import Expander
from certify.bounds.branch_and_bound.frontier import Frontier
from certify.bounds.branch_and_bound.warm_start import WarmStart
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.search.start import Start
from checker.kernel import RELU, Smooth
from checker.kernel.rules.branching import split
from tests.certify.kernel import tree_bound
from tests.networks import question_for, random_network


def planted(activation=RELU):
    network = random_network([3, 12, 12, 12, 1], 3, activation)
    start = Start.of(problem_for(network, question_for(network, (-2, 2))))
    expander = Expander(start.problem, [start.case.goal], start.case.region, np.array([0.1, 0.23, -0.17]))
    return start, expander, expander.plant(start.case)


def grown(nodes, warm_start=None, **limits):
    start, expander, growth = planted()
    frontier, parents = Frontier(start.problem, [start.case], **limits), None
    while True:
        frontier.attach(parents, warm_start.steer(parents, len(frontier.reach), growth) if warm_start else growth)
        if len(frontier.reach) >= nodes:
            return frontier
        parents, leaves = frontier.pop(8, 0)
        growth = expander.expand(0, leaves, 0)


def test_the_kernel_finds_exactly_the_bound_that_the_search_expects():
    frontier = grown(400)
    problem = frontier.problem
    checked = tree_bound(problem, frontier.proof(frontier.upper), None)
    assert checked == Fraction(frontier.upper, problem.one) * problem.unit


def test_a_looser_bound_gets_a_shorter_proof():
    frontier = grown(400)
    assert len(frontier.proof(frontier.upper * 3 // 2)) < len(frontier.proof(frontier.upper)) <= len(frontier.reach)


def test_regions_that_were_dropped_for_memory_are_derived_again():
    roomy, cramped = grown(400), grown(400, region_bytes=8000)
    assert len(cramped.regions) < 12 < len(roomy.regions)
    assert cramped.proof(cramped.upper) == roomy.proof(roomy.upper)


def test_a_tree_follows_the_splits_of_an_earlier_one():
    unit = (grown(3).unit[0] + 1) % 3
    earlier = [{"rule": "split", "unit": unit, "cases": 2}, {"rule": "linear"}, {"rule": "linear"}]
    assert grown(3, WarmStart(planted()[0].problem, earlier)).unit[0] == unit


def test_walks_estimate_the_size_of_the_tree():
    frontier, (_, expander, growth) = grown(1000), planted()
    estimate = dive(expander, 0, growth, 0, 10**5, Budget()).profile.nodes_for(frontier.upper)
    assert 200 < estimate < 5000


@pytest.mark.parametrize("activation", [RELU, Smooth("tanh")])
def test_tuned_lines_narrow_the_ranges(activation):
    start = planted(activation)[0]
    before, after = start.case.region, start.with_alpha_crown(Budget()).case.region
    widths = [(region.upper - region.lower).data[0, start.problem.stages[2].units] for region in (before, after)]
    assert (widths[1] <= widths[0]).all() and widths[1].sum() < 0.99 * widths[0].sum()


def test_many_inputs_and_few_kinks_are_split_by_phases_unless_those_are_ruled_out():
    network = random_network([12, 8, 6, 1], 0)
    problem, (_, region), *_ = Start.of(problem_for(network, question_for(network, (-1, 1))))
    score = 1.0 * region.unstable
    for phases in True, False:
        [unit], _ = Brancher(problem, region, phases).choose(region, score, Progress.fresh(1))
        assert problem.relu[unit] == phases


def test_trial_points_have_the_phases_of_their_regions_and_fit_the_linear_program():
    start, expander, _ = planted()
    problem, regions, oracle = start.problem, start.case.region, expander.oracle
    for layer in problem.stages[1], problem.stages[2], problem.stages[1], problem.stages[0]:
        unit = layer.units.start + np.flatnonzero(regions.unstable[:, layer.units].all(0))[0]
        regions = split(problem, regions, np.full(regions.total, unit))
    found, points = oracle.inside(regions)
    assert found.any() and not found.all()
    for k in np.flatnonzero(found):
        region, z = regions.take([k]), np.hstack([points[k], *(z[0] for z in oracle.network.forward(points[[k]]).z)])
        program = oracle._program(region)
        free = np.flatnonzero(region.unstable[0])[: len(program.low) - len(points[k])]
        values = program.rows @ np.r_[points[k], np.maximum(z[free], 0), 1]
        assert values[program.fixed] == pytest.approx(abs(z[program.units[program.fixed]]))
        assert oracle.decide(region).node is None
