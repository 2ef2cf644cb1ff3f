"""The cuts of the leaf over the unstable units never lower the goal, and refuse what they do not fit."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.unstable.cuts import SLOPE_BITS, Cuts, covector_chords
from checker.kernel.rules.unstable.tangents import TangentMatrix
from tests.checker.kernel.forge import RAMP, accept, affine, certificate, reject
from tests.checker.kernel.points import direction, fractions, scene, settled
from tests.checker.kernel.rules.unstable.test_leaf import leaf

BITS = 16


def exact(integers, places):
    return integers.data.astype(object) / Fraction(1 << places)


def any_cuts(random, sides, free):
    directions = [sorted(random.sample(range(free), random.randint(0, free))) for _ in range(sides)]
    numbers = [[random.choice([-1, 1]) * random.choice([1, 77, 5000]) for _ in row] for row in directions]
    return Cuts.decode({"bits": random.choice([0, 7]), "directions": directions, "numbers": numbers}, BITS)


def changed_network(problem, case, slopes, injection, t):
    """In exact arithmetic: the unstable units' rows and their radius · δ, and the last layer's first tangent."""
    middles = exact((case.region.slope_lower + case.region.slope_upper)[0] >> 1, problem.bits)
    before, after = (
        exact(part, places) @ [*t, 1] for part, places in zip(injection, (BITS, injection.places), strict=False)
    )
    tangents, rows, answers = fractions(problem.directions) @ t, [], []
    for stage in problem.stages:
        w = fractions(stage.weight) @ tangents
        tangents = w * middles[stage.units]
        for j in np.flatnonzero(case.region.unstable[0, stage.units]):
            k, unit = len(rows), stage.units.start + j
            rows.append(w[j] + before[k])
            answers.append((slopes[unit] - middles[unit]) * rows[k])
            tangents[j] += answers[k] + after[k]
    return rows, answers, tangents[0]


def test_the_changed_goal_is_no_lower_and_the_matrix_gives_it_to_within_its_error():
    tried = 0
    for seed in range(200):
        (problem, pairs), random = scene(seed), Random(seed)
        if problem.question.norm != "inf" or not problem.dimension:
            continue
        for region, point in pairs[2:]:
            case, t = Case(Goal(Goal.whole(problem).rows[:1]), region), direction(random, problem, {})
            chords = covector_chords(problem, case)
            cuts = any_cuts(random, 2 * len(chords.radii), problem.dimension)
            injection = cuts.injection(problem, chords, problem.dimension, BITS)
            rows, answers, value = changed_network(problem, case, settled(problem, region, point), injection, t)
            factors = np.zeros(len(rows), object)
            for side, i, n in zip(*(part.tolist() for part in cuts[1:]), strict=True):
                factors[side // 2] += (abs(n) + n * t[i]) / (1 << cuts.places)
            value += factors @ exact(chords.intercepts, problem.bits + SLOPE_BITS)
            assert value >= point.e[problem.stages[-1].units.start] @ t - Fraction(1, 2**100), seed

            matrix, variables, first = TangentMatrix(problem, case, BITS, injection), [*t, 1, *answers], 0
            errors, true = exact(matrix.errors(), BITS), [*rows, value]
            for depth, units in enumerate(matrix.rows):
                at, first = np.arange(first, first + len(units)), first + len(units)
                band = exact(matrix.injected(matrix.passed_back(depth, units), at), BITS)
                assert (abs(band @ variables[: band.shape[1]] - np.array(true, object)[at]) <= errors[at]).all(), seed
            tried += len(cuts.numbers) > 0
    assert tried > 50


def cut(directions, numbers, **more):
    return {"cuts": {"bits": 0, "directions": directions, "numbers": numbers} | more}


def test_a_cut_costs_a_bound_that_was_exact_and_cannot_be_left_out_of_the_matrix():
    """relu(x) has the slope 1. With the cut (1 + t)(1 - s) / 2, the goal reaches 2 at t = 1 and s = -1."""
    scales = [1000, 1000], [10], [1000]
    reject(RAMP, certificate(RAMP, "1.5", [leaf("1.5", *scales, **cut([[], [0]], [[], [1]]))]), "entry above 1")
    accept(RAMP, certificate(RAMP, 6, [leaf(6, [4000, 4000], [1000], [1000], **cut([[], [0]], [[], [1]]))]))
    tight = leaf("1.9", [1343, 1343], [700], [1000], **cut([[], [0]], [[], [1]]))
    reject(RAMP, certificate(RAMP, "1.9", [tight]), "1 less the Gram matrix")


@pytest.mark.parametrize(
    ("cuts", "reason"),
    [
        (cut([[1]], [[1]]), "a cut names a unit or a direction"),
        (cut([[], [], [0]], [[], [], [1]]), "a cut names a unit or a direction"),
        (cut([[0]], [[]]), "has 0 entries, not 1"),
        (cut([[0]], []), "has 0 entries, not 1"),
        (cut([[-1]], [[1]]), "must hold integers from 0"),
        (cut([[0]], [[1]], bits=61), "the cuts' bits must be"),
    ],
)
def test_malformed_cuts_are_rejected(cuts, reason):
    reject(RAMP, certificate(RAMP, 6, [leaf(6, [4000, 4000], [1000], [1000], **cuts)]), reason)


def test_cuts_need_the_cube_one_row_and_a_scale_for_the_constant():
    needs = "these cuts need the inf norm on the inputs, and a goal of one row"
    reject(RAMP, certificate(RAMP, 6, [leaf(6, [4, 4], [1], [1], **cut([], []))], norm="2"), needs)
    two = affine([[1], [1]])
    reject(two, certificate(two, 6, [leaf(6, [4, 4], [], [1, 1], **cut([], []))]), needs)
    reject(RAMP, certificate(RAMP, 6, [leaf(6, [4], [1], [1], **cut([], []))]), "has 1 entries, not 2")
