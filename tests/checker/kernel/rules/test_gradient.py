"""The gradient leaf holds at points, gives known values, and refuses what it cannot bound."""

import math
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest

from certify.model.scaling import problem_for
from checker.kernel.exact.integers import Integers
from checker.kernel.model.activations import IDENTITY
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules import gradient
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.crown import root
from checker.kernel.rules.gradient import GradientLeaf
from checker.kernel.rules.zonotope import IntervalLeaf
from tests.checker.kernel.forge import (
    ABSOLUTE,
    LINEAR,
    accept,
    affine,
    certificate,
    kernel_bound,
    node,
    reject,
    unscaled,
)
from tests.checker.kernel.points import fractions, generate, scene
from tests.convolutional import convolutional_scene
from tests.networks import network_of, question_for

SHORT = "do not reach the upper bound"


def leaf(*units):
    return {"rule": "gradient", "units": list(units)}


def reaches(bound, norm, covector, fixed):
    """Whether the bound is at least covector·t, for all t in the ball that have the fixed entries."""
    if norm is Norm.TWO:
        return bound >= 0 and bound**2 >= norm.squared(covector)
    if norm is Norm.ONE and not fixed:
        return bound >= max(map(abs, covector))
    return bound >= sum(fixed[i] * g if i in fixed else abs(g) for i, g in enumerate(covector))


def any_goal(random, problem):
    row = Integers.of([random.choices([-1, 1, 1], k=problem.stages[-1].width)])
    chosen, norm = {random.randrange(problem.dimension): random.choice([-1, 1])}, problem.question.norm
    if norm is Norm.TWO or random.random() < 0.6:
        return Goal(row)
    return Goal(row, chosen if norm is Norm.INF else dict.fromkeys(range(problem.dimension), 0) | chosen)


def any_units(random, problem):
    share = random.choice([0, 0.5, 1])
    return np.flatnonzero([random.random() < share for _ in range(problem.size)])


def test_the_bound_holds_at_points_of_the_region():
    for seed in range(60):
        (problem, pairs), random = scene(seed), Random(seed)
        for region, point in pairs[3:] if problem.dimension else ():
            goal = any_goal(random, problem)
            bound = GradientLeaf(any_units(random, problem)).bound(problem, Case(goal, region), None)
            covector = goal.rows.data[0].astype(object) @ point.e[problem.stages[-1].units]
            assert reaches(bound, problem.question.norm, covector, goal.fixed), seed


def test_the_bound_holds_for_every_choice_of_slopes():
    """Narrow ranges of slopes leave the chords no slack, so only the terms for rounding keep the bound true."""
    for seed in range(200):
        random = Random(seed)
        problem = generate(random)
        if not problem.dimension:
            continue
        one, first = problem.one, problem.inputs.stop
        ends = [(one, one)] * problem.size
        for j in random.sample(range(first, problem.size), min(3, problem.size - first)):
            low = random.choice([0, one, random.randint(-one, 3 * one)])
            ends[j] = low, low + random.choice([0, 0, 1, one])
        slopes = Integers.of(ends).T
        region = root(problem).region._replace(slope_lower=slopes[:1], slope_upper=slopes[1:])
        goal = any_goal(random, problem)
        bound = GradientLeaf(any_units(random, problem)).bound(problem, Case(goal, region), None)
        weights = [fractions(stage.weight) for stage in problem.stages]
        for choice in product(*map(set, ends)):
            covector = goal.rows.data[0].astype(object)
            for stage, weight in zip(reversed(problem.stages), reversed(weights), strict=True):
                covector = (covector * [Fraction(s, one) for s in choice[stage.units]]) @ weight
            assert reaches(bound, problem.question.norm, covector @ fractions(problem.directions), goal.fixed), seed


@pytest.mark.parametrize("norm", ["inf", "1"])
@pytest.mark.parametrize("listed", [(), (3,), (2, 3)])
def test_rounded_products_of_exact_weights_are_covered(norm, listed):
    """A chain of single units. The slope 1000 makes h far larger than g, so that no term can stand in for another."""
    random = Random(0)
    for _ in range(8):
        weights = [Fraction(random.randint(-top, top), 2**16) for top in (2**16, 2**16, random.choice([2**9, 2**16]))]
        network = network_of(*(([[weight]], [0]) for weight in weights), activation=IDENTITY)
        problem = Problem(network, question_for(network, None, norm), unscaled(network))
        goal, region = root(problem)
        steep = region.slope_upper.replaced((0, 3), 1000 * problem.one)
        case = Case(goal, region._replace(slope_lower=steep.replaced((0, 3), 999 * problem.one), slope_upper=steep))
        bound = GradientLeaf(np.array(listed, np.intp)).bound(problem, case, None)
        assert 0 <= bound - 1000 * abs(math.prod(weights)) < 0.1


def test_chords_hold_at_the_ends_of_their_ranges():
    random, bits = np.random.default_rng(0), 3
    slope, g, rest = (
        gradient.Span(*map(Integers.of, np.sort(random.integers(-30, 30, (2, 1, 200)), 0))) for _ in "sgr"
    )
    chords = gradient.Chords.of(*(Integers.join([slope.times(end), slope.times(-end)]) for end in g), g, rest, bits)
    for s, end, r in product(slope, g, rest):
        assert (Integers.join([s * end, -s * end]) <= chords.slopes * (end - r) + (chords.intercepts << bits)).all()


def test_narrowed_ranges_cover_their_rounding():
    """With |h| <= size, and a second unit that has the slope 1. Its chords need no rounding, and claim none."""
    random, bits, wide = Random(0), 3, gradient.Span(Integers.of([[-(10**6)]]), Integers.of([[10**6]]))
    zero = gradient.Span(Integers.zeros(1, 1), Integers.zeros(1, 1))
    for _ in range(30):
        size, first, second = random.randint(1, 99), random.randint(-30, 30), random.randint(-30, 30)
        bounded = gradient.Chords(Integers.zeros(2, 1), Integers.of([[size], [size]]), 0)
        passing = gradient.Chords(Integers.of([[8], [-8]]), Integers.zeros(2, 1), 0)
        done = [
            gradient._Listed(bounded, Integers.zeros(0, 1), 0),
            gradient._Listed(passing, Integers.of([[first]]), size),
        ]
        for table, factor in ([[second]], Fraction(second, 8)), ([[0], [second]], Fraction(first * second, 64)):
            lower, upper = gradient._narrowed(wide, zero, Integers.of(table), done[: len(table)], bits)
            assert min(upper.item(0, 0), -lower.item(0, 0)) >= size * abs(factor)


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_convolutional_networks_are_no_steeper_than_the_bound(norm):
    gains, close = [], 0
    for seed in range(8):
        activation = "Tanh" if seed % 4 == 3 else "Relu"
        network, question, steepest = convolutional_scene(8 * len(norm) + seed, norm, activation=activation)
        problem = problem_for(network, question)
        case = root(problem)
        unstable = np.flatnonzero(case.region.unstable[0])
        leaves = GradientLeaf(unstable), GradientLeaf(unstable[::2]), GradientLeaf(unstable[:0]), IntervalLeaf()
        every, half, none, interval = (float(each.bound(problem, case, None) * problem.unit) for each in leaves)
        assert steepest <= min(every, half, none), seed
        assert every <= 1.001 * min(half, none, interval), seed
        gains.append(every < 0.99 * none)
        close += every < 1.5 * steepest
    assert any(gains)
    assert close


def test_tiles_do_not_change_the_bound(monkeypatch):
    network, question, _ = convolutional_scene(2, activation="Tanh")
    problem = problem_for(network, question)
    every, case = GradientLeaf(np.arange(problem.size)), root(problem)
    whole = every.bound(problem, case, None)
    monkeypatch.setattr(gradient, "TILE", 1)
    assert every.bound(problem, case, None) == whole


def test_chords_beat_parallel_lines():
    """relu(relu(x)) + relu(relu(-x)). Parallel lines let a product of two slopes be as low as -1/2."""
    network = network_of(([[1], [-1]], [0, 0]), (np.eye(2), [0, 0]), ([[1, 1]], [0]))
    chords, parallel = (kernel_bound(network, certificate(network, 9, [each])) for each in (leaf(1, 2, 3, 4), LINEAR))
    assert 1 <= chords < 1.001
    assert parallel == 1.5


@pytest.mark.parametrize(("norm", "value"), [("inf", 7), ("2", 5), ("1", 4)])
@pytest.mark.parametrize("row", [[3, -4], [0, 0, 3, -4]])
def test_an_affine_map_gets_its_norm_and_no_less(norm, value, row):
    network = affine([row])
    accept(network, certificate(network, value + Fraction(1, 100), [leaf()], norm=norm))
    reject(network, certificate(network, value - Fraction(1, 2**80), [leaf()], norm=norm), SHORT)


def test_a_violation_in_the_last_row_is_found():
    network = network_of(([[1], [-1]], [0, 0]), ([[1, 1], [1, 1], [1, 3]], [0, 0, 0]))
    proof = [node("rows", 3), leaf(1, 2), leaf(1, 2), leaf(1, 2)]
    accept(network, certificate(network, Fraction("3.01"), proof))
    reject(network, certificate(network, Fraction("2.99"), proof), SHORT)
    reject(network, certificate(network, 9, [leaf(1, 2)]), "this rule bounds one row")


def test_the_leaf_may_follow_a_fixed_direction():
    network = affine([[3, -4]])
    cube = certificate(network, 9, [node("direction", 2, index=1), leaf(), leaf()])
    diamond = certificate(network, 9, [node("vertices", 4), *[leaf()] * 4], norm="1")
    assert 7 <= kernel_bound(network, cube) < 7.01
    assert 4 <= kernel_bound(network, diamond) < 4.01


def test_a_claim_with_no_free_input_has_the_bound_zero():
    accept(ABSOLUTE, certificate(ABSOLUTE, 0, [leaf(1, 2)], box=(0, 0)))


@pytest.mark.parametrize(
    ("forged", "reason"),
    [
        ({"rule": "gradient"}, "has no field 'units'"),
        (leaf(1) | {"ranges": []}, "a known one"),
        (leaf() | {"units": None}, "must be a list"),
        (leaf(2, 1), "increasing order"),
        (leaf(1, 1), "increasing order"),
        (leaf(-1), "must hold integers"),
        (leaf(1, 5), "must hold integers"),
        (leaf(1.0), "must hold integers"),
        (leaf([1], [2]), "must hold integers"),
    ],
)
def test_a_malformed_leaf_is_rejected(forged, reason):
    reject(ABSOLUTE, certificate(ABSOLUTE, 9, [forged]), reason)


def test_too_many_listed_units_are_refused_before_any_work():
    network = network_of((np.ones((9000, 1)), np.zeros(9000)), (np.ones((1, 9000)), [0]))
    reject(network, certificate(network, 10**6, [leaf(*range(9000))]), "past the limit on work")
