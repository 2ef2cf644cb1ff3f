"""Ranges on a ball hold at its points and are tight, and nothing that is true only on a ball passes for more."""

import math
from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for
from checker.elaborate.floats import image
from checker.errors import Rejected
from checker.kernel import Ball, Domain, Integers, Norm, Question
from checker.kernel.problem import Problem
from checker.kernel.rules import farkas
from checker.kernel.rules.balls import misses, support
from checker.kernel.rules.branching import split
from checker.kernel.rules.case import Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.intervals import activate
from tests.checker.kernel import forge
from tests.checker.kernel.forge import INTERVAL, LINEAR, accept, affine, certificate, reject, unscaled
from tests.checker.kernel.points import descend, evaluate, fractions, generate, settled
from tests.convolutional import convolutional_scene
from tests.networks import network_of, question_for

SHORT = "do not reach the upper bound"
CORNER = network_of(([[3, 4]], [-3.75]), ([[1]], [0]))  # on from 3/4 in the 2 norm, 15/16 in the 1 norm


def on_ball(network, upper, radius, norm="2", centre=(0, 0), box=(-1, 1), **more):
    document = certificate(network, upper, box=box, norm=norm, **more)
    document["claim"]["ball"] = {"centre": [*map(str, centre)], "radius": str(radius)}
    return document


def inside(question, point):
    """The last point of the domain on the way from the centre to this one, or nearly."""
    centre, radius = question.domain.ball
    squared = question.squared_distance(point, centre)
    length = Fraction(math.isqrt(int(squared * 4**50)) + 1, 2**50)
    return [c + (x - c) * min(1 - Fraction(1, 2**55), radius / length) for x, c in zip(point, centre, strict=True)]


def ball_problem(random):
    """With any weighting, mask and exponents, and a centre that is on no grid."""
    while not (problem := generate(random)).bounded.all():
        pass
    question, inputs = problem.question, problem.inputs.stop
    box = question.domain.box
    if random.random() < 0.3 and len(question.free_inputs(inputs)) == inputs:
        rows = [{j: Fraction(random.randint(1, 9), 7) for j in range(i + 1)} for i in range(inputs)]
        question = replace(question, weighting=tuple(rows))
    centre = tuple(low + (high - low) * random.choice([0, Fraction(1, 2), Fraction(1, 3)]) for low, high in box)
    ball = Ball(centre, Fraction(random.choice([0, 1, 30, 300, 900]), 700))
    exponents = [random.choice([0, 0, -2, 3]) for _ in range(inputs)] + problem.arithmetic["units"][inputs:]
    ranges = random.choice(["linear", "linear", "interval", "zonotope"])
    arithmetic = problem.arithmetic | {"units": exponents, "directions": random.randint(-2, 2), "ranges": ranges}
    return Problem(problem.network, replace(question, domain=Domain(box, (), ball)), arithmetic)


def test_ranges_hold_on_the_surface_where_rounding_does_its_worst():
    for seed in range(60):
        problem = ball_problem(random := Random(seed))
        weights = [*(fractions(stage.weight) for stage in problem.stages), fractions(problem.directions)]
        top, box = root(problem).region, problem.question.domain.box
        for depth in 0, 0, 0, 2, 4:
            far = [random.choice([low, high, low + (high - low) * Fraction(random.random())]) for low, high in box]
            assert problem.question.contains(x := inside(problem.question, far))
            scaled = [value / Fraction(2) ** e for value, e in zip(x, problem.arithmetic["units"], strict=False)]
            region, point = top, evaluate(problem, weights, np.array(scaled, object))
            for _ in range(depth):
                region = descend(random, problem, region, point)
            low, high, least, most = (np.array(part[0].tolist(), object) for part in region)
            z, slope = point.z * problem.one, settled(problem, region, point) * problem.one
            assert ((low <= z) & (z <= high)).all(), seed
            assert ((least <= slope) & (slope <= most) | problem.relu & (z == 0)).all(), seed


@pytest.mark.parametrize("norm", ["1", "2"])
def test_a_forms_bound_does_not_depend_on_the_other_regions_of_its_batch(norm):
    network = affine([[1, 1, 1]])
    question = question_for(network, (-1, 1), norm)
    ball = Ball((Fraction(0),) * 3, Fraction(1, 3))
    problem = Problem(network, replace(question, domain=replace(question.domain, ball=ball)), unscaled(network, 40))
    form, reach = Integers.of([[5 << 40, 3, -(1 << 20)]] * 2), problem.ball.radius - 1
    lower, upper = Integers.of([[-reach] * 3, [0] * 3]), Integers.of([[reach] * 3] * 2)
    assert support(problem, form, lower, upper).item(0) == support(problem, form[:1], lower[:1], upper[:1]).item(0)


def test_each_rounding_is_charged_where_a_form_is_largest_on_the_ball():
    """Each number lies on the grid or just below its next point, so that one rounding at a time is all the slack."""
    for seed in range(500):
        random = Random(seed)
        n, norm, one = random.choice([1, 1, 3]), random.choice([Norm.ONE, Norm.INF]), 2**16

        def number(sizes, random=random):
            return random.choice(sizes) + random.choice([0, Fraction(999, 1000 * 2**16)])

        axes = np.diag([number([1, 2, Fraction(1, 4)]) for _ in range(n)]) + Fraction(0)
        axes[0, 1:] = [number([1]) for _ in range(n - 1)] if seed % 2 else Fraction(0)
        inverse = np.diag(1 / axes.diagonal()) + Fraction(0)
        inverse[0, 1:] = -axes[0, 1:] / axes[0, 0] / axes.diagonal()[1:]
        centre, radius = [number([0, 5]) for _ in range(n)], random.choice([1, 64, Fraction(3, one)])
        g = np.array([Fraction(random.choice([3, one - 1, one, 9 * one]), one) for _ in range(n)])
        network, rows = affine([g.astype(float)]), tuple({j: w for j, w in enumerate(row) if w} for row in inverse)
        question = question_for(network, (-999, 999), norm, weighting=rows)
        domain = replace(question.domain, ball=Ball(tuple(centre), Fraction(radius)))
        problem = Problem(network, replace(question, domain=domain), unscaled(network, ranges="interval"))
        t = np.ones(n, int) if norm is Norm.INF else 1 * (np.arange(n) == (g @ axes).argmax())
        x, region = centre + radius * axes @ t, root(problem).region
        lower, upper, *_ = inputs = region.take(np.s_[:, :n])
        assert problem.question.contains(x)
        assert support(problem, Integers.of([[int(c * one) for c in g]]), lower, upper).item(0) >= g @ x * one**2, seed
        assert region.upper.item(0, n) >= g @ x * one, seed
        form = g + Fraction(999, 1000 * one)
        assert Fraction(str(farkas._on_ball(problem, region, [*form]))) >= form @ x, seed
        for point in x, 2 * np.array(centre) - x:  # a cell that only just holds a point of the surface
            ends = ([[step(v * one) for v in point]] for step in (math.floor, math.ceil))
            cell = Regions(*map(Integers.of, ends), *inputs[2:])
            assert not misses(problem, problem.ball, activate(problem, {}, cell)[1]).any(), seed


@pytest.mark.parametrize("seed", range(6))
def test_ranges_hold_for_convolutions_and_a_part_has_those_of_its_own_problem(seed):
    norm, random = Norm("21"[seed % 2]), np.random.default_rng(seed)
    network, question, _ = convolutional_scene(seed, norm, radius=1)
    centre = [low if random.random() < 0.5 else (low + high) / 2 for low, high in question.domain.box]
    domain = Domain.around(centre, Fraction(1, 2), norm, question.domain.box)
    problem = problem_for(network, replace(question, domain=domain), ranges="linear")
    whole = Problem(network, replace(question, domain=Domain()), problem.arithmetic | {"ranges": "interval"})
    region = root(problem).region
    assert [part.tolist() for part in root(whole.on(domain, "linear")).region] == [part.tolist() for part in region]

    steps = random.normal(size=(300, network.inputs)) ** random.choice([1, 9], (300, 1))
    steps /= 2 * np.linalg.norm(steps, float(norm), axis=1, keepdims=True)
    points = np.clip(np.array(centre, float) + steps, *np.array(domain.box, float).T)
    points = np.ldexp(points, -np.array(problem.arithmetic["units"][: network.inputs]))
    z = np.hstack([points, *FloatNetwork.of(problem).forward(points).z])
    lower, upper = (image(end, problem.bits) for end in region[:2])
    assert ((lower - 1e-12 <= z) & (z <= upper + 1e-12)).all()


@pytest.mark.parametrize("norm", ["2", "1"])
@pytest.mark.parametrize("seed", range(8))
def test_the_support_is_the_maximum_on_a_cell_that_cuts_the_ball(seed, norm):
    random, n = np.random.default_rng(seed), 6
    weights, form = random.integers(1, 9, n), random.normal(size=n).round(3)
    lower, upper = -random.integers(0, 3, n) / 8 / weights, random.integers(1, 9, n) / 8 / weights
    lower[0] += seed % 2 * (upper[0] - lower[0]) * 0.6
    weighting = tuple({i: Fraction(int(w))} for i, w in enumerate(weights))
    network = affine([[1] * n])
    question = question_for(network, (-1, 1), norm, weighting=weighting)
    domain = replace(question.domain, ball=Ball((Fraction(0),) * n, Fraction(3, 4)))
    problem = Problem(network, replace(question, domain=domain), unscaled(network, 40))
    found = support(problem, *(Integers.of(np.ldexp(v, 40).astype(np.int64)[None]) for v in (form, lower, upper)))
    if norm == "1":
        ends = [*zip(lower.clip(0), upper, strict=True), *((0, -low) for low in lower.clip(None, 0))]
        best = -linprog(np.r_[-form, form], [np.r_[weights, weights]], [0.75], bounds=ends).fun
    else:
        ball = {"type": "ineq", "fun": lambda x: 0.75**2 - ((weights * x) ** 2).sum()}
        best = -minimize(lambda x: -form @ x, lower, bounds=np.c_[lower, upper], constraints=ball, tol=1e-12).fun
    assert best - 1e-7 <= found.item(0) / 4**40 <= best + 2e-4


@pytest.mark.parametrize("ranges", ["linear", "interval", "zonotope"])
@pytest.mark.parametrize(("norm", "reach"), [("2", Fraction(3, 4)), ("1", Fraction(15, 16))])
def test_a_unit_is_off_on_a_ball_that_misses_it_and_not_on_one_that_meets_it(norm, reach, ranges):
    accept(CORNER, on_ball(CORNER, 0, reach * Fraction(999, 1000), norm, ranges=ranges))
    reject(CORNER, on_ball(CORNER, 0, reach + Fraction(1, 2**40), norm, ranges=ranges), SHORT)


def test_the_ball_extends_along_masked_inputs_and_follows_the_weighting():
    reject(CORNER, on_ball(CORNER, 0, "4/5", varying=(0,)), SHORT)
    accept(CORNER, on_ball(CORNER, 0, "7/10", varying=(0,)))
    reject(CORNER, on_ball(CORNER, 0, "7/10", weighting=({0: Fraction(1)}, {1: Fraction(5, 6)})), SHORT)


def test_a_cell_outside_the_ball_is_empty():
    network = affine([[1, 1]])
    question = Question.from_json({k: v for k, v in on_ball(network, 0, "7/10")["claim"].items() if k[-2:] != "er"})
    problem = Problem(network, question, unscaled(network))
    region = root(problem).region
    for unit in 0, 1, 0:
        region = split(problem, region, np.array([unit])).take([1])
    assert split(problem, region, np.array([1])).empty.tolist() == [False, True]  # (1/2, 1/2) is 0.707 away


def test_phases_that_meet_only_outside_the_ball_are_empty():
    """Both units are on from the distance 0.75 sqrt(2) = 1.06066."""
    network = network_of(([[1, 0], [0, 1]], [-0.75, -0.75]), ([[1, 1]], [0]))
    proof = [forge.split(2), LINEAR, forge.split(3), LINEAR, forge.empty({2: 1, 3: 1})]
    accept(network, on_ball(network, "1.001", Fraction("1.0605"), proof=proof))
    reject(network, on_ball(network, "1.001", "1.060661", proof=proof), "do not show that the case is empty")


def test_a_witness_must_lie_in_the_ball():
    pair = ("3/5", "4/5"), ("12/25", "16/25")
    accept(CORNER, on_ball(CORNER, 6, 1, lower=5, witness=pair))
    for witness in pair, pair[::-1]:
        reject(CORNER, on_ball(CORNER, 6, 1 - Fraction(1, 2**70), lower=5, witness=witness), "outside the domain")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"radius": -1}, "a radius of at least 0"),
        ({"centre": (0, 2)}, "must lie in the box"),
        ({"centre": (0,)}, "has 1 entries"),
        ({"box": None}, "one finite box"),
        ({"box": (0, None)}, "one finite box"),
        ({"union": (((Fraction(0), Fraction(1)),) * 2,)}, "one finite box"),
    ],
)
def test_a_malformed_ball_is_rejected(change, reason):
    reject(CORNER, on_ball(CORNER, 9, **{"radius": 1, "proof": [INTERVAL]} | change), reason)


def test_a_part_must_lie_in_the_domain():
    problem, _ = forge.posed(CORNER, [(-1, 1), (0, 0)], norm="2")
    with pytest.raises(Rejected, match="must lie in the domain"):
        problem.on(Domain.around((Fraction(0), Fraction(0)), Fraction(1), Norm.TWO), "linear")
