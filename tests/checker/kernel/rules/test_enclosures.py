"""Ranges, hulls and linear leaves hold exactly at points of their regions."""

from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules import farkas, zonotope
from checker.kernel.rules.case import Goal, Regions
from checker.kernel.rules.crown import refine, root
from tests.checker.kernel.forge import affine, unscaled
from tests.checker.kernel.points import SMOOTH, relaxed, scene, settled, smooth_at
from tests.networks import question_for

SEEDS = range(200)


def jacobian(problem, point):
    return point.e[problem.stages[-1].units]


def test_ranges_hold_every_value_and_slope():
    for seed in SEEDS:
        problem, pairs = scene(seed)
        for region, point in pairs:
            low, high, least, most = (np.array(part[0].tolist(), object) for part in region)
            z, slope = point.z * problem.one, settled(problem, region, point) * problem.one
            assert ((low <= z) & (z <= high))[problem.has_bounds].all(), seed
            assert ((least <= slope) & (slope <= most)).all(), seed


def test_the_witness_encloses_the_outputs():
    for seed in SEEDS:
        problem, pairs = scene(seed)
        point = pairs[0][1]
        centres, radii = problem.network.at(list(point.z[problem.inputs]))
        error = Fraction(1, 2**130) if any(radii) else 0  # that of the reference
        assert (abs(point.a[problem.stages[-2].units] - centres) <= np.array(radii) + error).all(), seed


@pytest.mark.parametrize("activation", SMOOTH)
def test_a_hull_holds_the_graph_and_its_slopes(activation):
    random, one = Random(0), 1 << 16
    for _ in range(40):
        width = random.choice([0, 3, 300, one, 9 * one])
        low = random.choice([random.randint(-3 * one, 3 * one), -random.randint(0, width)])
        found = relaxed(activation, [low], [low + width], 16)
        hull = found.hull
        corners = list(zip(hull.z[:, 0].tolist(), hull.a[:, 0].tolist(), strict=True))
        assert corners[0][0] <= low <= low + width <= corners[-1][0]
        for z in low, low + width, min(max(0, low), low + width), *(low + Fraction(width * k, 9) for k in range(9)):
            a, slope = (number * one for number in smooth_at(activation, Fraction(z, one)))
            assert found.slope_lower.item(0) <= slope <= found.slope_upper.item(0)
            for line, side in product([0, slope / one, Fraction(1, 8)], (1, -1)):
                assert side * (a - line * z) <= max(side * (v - line * u) for u, v in corners) + hull.margin.item(0)


@pytest.mark.parametrize("symbols", [True, False])
def test_gradients_lie_in_their_enclosures(symbols):
    for seed in SEEDS:
        (problem, pairs), random = scene(seed), Random(seed)
        enclosed = zonotope.gradients(
            problem, Goal.whole(problem), Regions.join([region for region, _ in pairs]), symbols
        )
        true = np.concatenate([jacobian(problem, point) for _, point in pairs]) * problem.one
        probes = [*np.eye(problem.dimension, dtype=int).tolist(), random.choices([-1, 1], k=problem.dimension)]
        probes = Integers.of(probes).reshape(len(probes), problem.dimension).T
        allowed = enclosed.summed(enclosed.generators @ probes) + enclosed.radius @ abs(probes)
        off = (true - enclosed.centre.data.astype(object)) @ probes.data.astype(object)
        assert (abs(off) <= allowed.data.astype(object)).all(), seed


def squared_goal(matrix, norm, output_norm, fixed):
    """The square of the goal's value; for the spectral norm, a lower bound that is nearly equal."""
    height, width = matrix.shape
    if norm == "2" and output_norm != "2":
        duals = np.eye(height, dtype=int).tolist() if output_norm == "inf" else product((1, -1), repeat=height)
        return max(Norm.TWO.squared(np.array(y, object) @ matrix) for y in duals)
    if norm == "2":
        t = np.array([Fraction(entry) for entry in np.linalg.svd(matrix.astype(float))[2][0]], object)
        return Norm.TWO.squared(matrix @ t) / Norm.TWO.squared(t)
    sides = [(fixed[i],) if i in fixed else (1, -1) for i in range(width)]
    vertices = np.array(list(product(*sides)) if norm == "inf" else np.eye(width, dtype=int).tolist(), object)
    best = np.linalg.norm(vertices.astype(float) @ matrix.astype(float).T, float(output_norm), axis=1).argmax()
    return Norm(output_norm).squared(matrix @ vertices[best])


@pytest.mark.parametrize("symbols", [True, False])
def test_a_linear_leaf_bounds_its_goal(symbols):
    for seed in SEEDS:
        problem, pairs = scene(seed)
        if not problem.dimension:
            continue
        norms = problem.question.norm, problem.question.output_norm
        goal = Goal(
            Goal.whole(problem).rows, {seed % problem.dimension: -1} if norms[0] == "inf" and seed % 3 == 0 else {}
        )
        regions = Regions.join([region for region, _ in pairs])
        bounds = zonotope.bounds(problem, goal, regions, zonotope.gradients(problem, goal, regions, symbols)).tolist()
        for bound, (_, point) in zip(bounds, pairs, strict=True):
            assert bound >= 0
            assert Fraction(bound, problem.one) ** 2 >= squared_goal(jacobian(problem, point), *norms, goal.fixed), seed


@pytest.mark.parametrize(("norm", "output_norm"), list(product(("inf", "2", "1"), repeat=2)))
def test_the_bound_on_an_enclosure_holds_at_its_extremes(norm, output_norm):
    random = np.random.default_rng(0)
    for width, height, size in product((2, 7), (1, 3), (3, 10**5, 10**9)):
        network = affine(np.ones((height, width)))
        problem = Problem(network, question_for(network, None, norm, output_norm), unscaled(network))
        for doubt in 0, 1, size:
            centre, radius = (
                random.integers(-size, size, (height, width)),
                random.integers(0, doubt + 1, (height, width)),
            )
            noise, owner = random.integers(-doubt, doubt + 1, (height, width)), np.arange(height)
            enclosed = zonotope.Zonotope(*map(Integers.of, (centre, radius, noise)), owner, owner)
            bound = zonotope.bounds(problem, Goal.whole(problem), root(problem).region, enclosed).item(0)
            for sign in 1, -1:
                matrix = centre + sign * noise
                matrix = (matrix + np.where(matrix < 0, -radius, radius)).astype(object)
                assert bound**2 >= squared_goal(matrix, norm, output_norm, {})


def test_no_result_depends_on_the_batch():
    def results(problem, regions):
        refined = refine(problem, regions)
        bounds = zonotope.bounds(
            problem, Goal.whole(problem), refined, zonotope.gradients(problem, Goal.whole(problem), refined, True)
        )
        return list(zip(*(part.tolist() for part in (*refined, bounds)), strict=True))

    for seed in SEEDS[:60]:
        problem, pairs = scene(seed)
        regions = [region for region, _ in pairs[3:]]
        assert results(problem, Regions.join(regions)) == [results(problem, region)[0] for region in regions], seed


def test_no_multipliers_empty_or_flatten_a_region_that_holds_a_point():
    judged = 0
    for seed in SEEDS:
        (problem, pairs), random = scene(seed), Random(seed)
        for region, point in pairs[3:] * 3:
            multipliers = {
                j: Fraction(random.randint(-2, 2)) for j in np.flatnonzero(problem.relu) if random.random() < 0.5
            }
            try:
                excess, pinned = farkas.excess(problem, region, multipliers)
            except Rejected:
                continue
            judged += bool(multipliers)
            assert excess > 0 or (excess == 0 and not any(point.z[j] for j in pinned)), seed
    assert judged > 300
