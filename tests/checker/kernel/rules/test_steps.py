"""Each rounding step keeps its own invariant. With two binary places, the worst case is met often."""

import math
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest

from checker.kernel.exact.integers import Integers
from checker.kernel.model.activations import IDENTITY, RELU
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules import ellipsoid, zonotope
from checker.kernel.rules.case import Goal
from checker.kernel.rules.crown import root
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.forms import Forms, Substitution
from tests.checker.kernel.forge import RAMP, affine, integer_operator, layer_with, unscaled
from tests.checker.kernel.points import SMOOTH, relaxed
from tests.networks import network_of, question_for

BITS, ONE = 2, 4
NEARLY = 1 - Fraction(1, 2**20)


def coarse(network, box=None, **question):
    problem = Problem(network, question_for(network, box, **question), unscaled(network))
    problem.bits, problem.one = BITS, ONE
    return problem.on(problem.question.domain, problem.ranges)  # with the inputs' ends at these bits


def chain(weights, kinds):
    plain = network_of(*((weight, [0] * len(weight)) for weight in weights))
    pairs = zip(plain.layers, kinds, strict=True)
    return Network(tuple(layer_with(layer, (kind,) * layer.width) for layer, kind in pairs))


def drawn(random, choices, *shape):
    return np.array(random.choices(choices, k=math.prod(shape)), object).reshape(shape)


def rounded_map(random, height, width):
    """A rounded map with no bias, and weights and biases that round to it."""
    weight, inexact = drawn(random, [0, 1, -1, 3, ONE, -ONE], height, width), drawn(random, [0, 1], height)
    lost = drawn(random, [0, NEARLY, NEARLY], height, width + 1) * inexact[:, None]
    rounded = Rounded(integer_operator(weight), Integers.zeros(height), inexact.astype(bool))
    return rounded, (weight + lost[:, 1:]) * Fraction(1, ONE), lost[:, 0]


def test_coarse_ranges_hold_at_the_ends_of_the_box():
    random = Random(0)
    for _ in range(500):
        widths = [random.choice([1, 1, 2]), *random.choices([1, 1, 2], k=random.randint(1, 2)), 1]
        entries = [0, 0.25, -0.25, 0.75, 1, -1, 8, -8] + [float(NEARLY / ONE), -(2.0**-20)] * random.choice([0, 3])
        weights = [drawn(random, entries, n, m) for m, n in zip(widths, widths[1:], strict=False)]
        kinds = [*random.choices([IDENTITY, RELU], k=len(weights) - 1), RELU]
        box = random.choices([(-0.25, 0.25), (-0.75, 0), (0, 1.75), (-9, 0.25), (-0.25, 9)], k=widths[0])
        region = root(coarse(chain(weights, kinds), box)).region
        low, high, least, most = (part[0].tolist() for part in region)
        for a in product(*box):
            a, j = np.array(list(map(Fraction, a))), len(a)
            for weight, kind in zip(weights, kinds, strict=True):
                z = np.frompyfunc(Fraction, 1, 1)(weight) @ a
                for unit, value in enumerate(z, j):
                    assert low[unit] <= value * ONE <= high[unit], (weights, kinds, box)
                    assert not value or least[unit] <= ONE * (value > 0 or kind == IDENTITY) <= most[unit]
                a, j = z * (z > 0) if kind == RELU else z, j + len(z)


def test_a_range_pays_for_a_weight_and_a_bias_at_once():
    lost = float(NEARLY / ONE)
    assert root(coarse(network_of(([[lost]], [lost])), (0, 0.75))).region.upper.item(0, 1) >= 1.75 * NEARLY


@pytest.mark.parametrize("high", [0, -1])
def test_a_relu_that_is_off_passes_nothing_on(high):
    network = network_of(([[1], [1]], [0, 9]), ([[1, -1]], [8.5 + high]), last=RELU)  # high - x - 1/2
    region = root(coarse(network, (high - 1, high))).region
    assert (region.lower.item(0, 3), region.upper.item(0, 3)) == (-ONE // 2, ONE // 2)


def test_an_enclosure_passes_through_weights_with_the_same_symbols():
    random = Random(0)
    for _ in range(400):
        rounded, weight, _ = rounded_map(random, 1, 2)
        centre, noise, radius, born = (drawn(random, [0, 0, 1, 3, 40], 1, 1) for _ in range(4))
        only = np.zeros(1, np.intp)
        before = zonotope.Zonotope(*map(Integers.of, (centre, radius, noise)), only, only)
        after = zonotope._through(rounded, before, Integers.of(born), 0, BITS)
        for signs in product((1, -1), repeat=3):
            true = (centre + signs[0] * noise + signs[1] * born + signs[2] * radius) @ weight
            named = after.centre.data + np.array(signs[: len(after.generators)]) @ after.generators.data
            assert (abs(true - named) <= after.radius.data).all()


@pytest.mark.parametrize("symbols", [True, False])
def test_a_coarse_gradient_is_enclosed_for_every_slope(symbols):
    random = Random(0)
    for weights in product([1, 0.75, -16], repeat=3):
        problem = coarse(chain([[[w]] for w in weights], [RELU] * 3))
        region = root(problem).region
        for _ in range(12):
            least = random.choices([ONE, ONE, -ONE, 0, 1, 3, -3], k=3)
            most = [slope + random.choice([0, 0, 0, 1, 2, 4]) for slope in least]
            region = region._replace(
                slope_lower=Integers.of([[ONE, *least, ONE]]), slope_upper=Integers.of([[ONE, *most, ONE]])
            )
            enclosed = zonotope.gradients(problem, Goal.whole(problem), region, symbols)
            spread = (enclosed.summed(enclosed.generators) + enclosed.radius).item(0, 0)
            for slopes in product(*zip(least, most, strict=True)):
                true = math.prod(map(Fraction, (*weights, *slopes))) / ONE**2
                assert abs(true - enclosed.centre.item(0, 0)) <= spread, (weights, least, most)


def test_a_sum_of_magnitudes_is_bounded_on_both_sides_of_the_centre():
    random, only = Random(0), np.zeros(1, np.intp)
    for _ in range(100):
        centre, noise = (drawn(random, [0, 1, -3, 9, -40, 40], 1, 2) for _ in range(2))
        enclosed = zonotope.Zonotope(Integers.of(centre), Integers.zeros(1, 2), Integers.of(noise), only, only)
        bound = zonotope._sum_of_magnitudes(enclosed, abs(enclosed.generators), BITS).item(0)
        assert bound >= max(abs(centre + noise).sum(), abs(centre - noise).sum())


def test_a_fixed_side_of_the_cube_leaves_both_signs_to_the_others():
    network = affine([[1, -1]])
    problem = coarse(network)
    for fixed in {1: 1}, {1: -1}, {0: 1}:
        goal, region = Goal(Goal.whole(problem).rows, fixed), root(problem).region
        assert (
            zonotope.bounds(problem, goal, region, zonotope.gradients(problem, goal, region, True)).item(0) == 2 * ONE
        )


def test_a_spectral_bound_pays_for_a_shift_by_one_place():
    row = [8192, 91, 10, 4, 2, 0, 0, 0, 0, 0]  # ten of these have the squared norm 25907² + 1
    assert zonotope._spectral(Integers.of([[row] * 10])).item(0) > 25907


def test_a_spectral_bound_of_a_small_matrix_is_rounded_up():
    assert zonotope._spectral(Integers.of([[[1, 1, 1], [1, 1, 0], [0, 0, 1]]])).item(0) == 3  # the norm is 2.18


def test_a_form_carries_its_error_through_weights_and_slopes():
    random, problem = Random(0), coarse(RAMP)
    substitution = Substitution(System(problem, Goal.whole(problem), root(problem).region), BITS)
    for _ in range(400):
        limit, matrix = random.choice([0, 1, 3, 7]), drawn(random, [0, 0, 1, -3, ONE, 2 * ONE], 1, 2)
        error, slope = random.choice([0, 0, 1, 3, 41]), random.choice([1, 3, -3, ONE])
        block = Forms(["1", "d1"], Integers.of([ONE, limit]), Integers.of(matrix), Integers.of([error]))
        rounded, weight, bias = rounded_map(random, 1, 1)
        mapped, sloped = substitution._affine(rounded, block, True), substitution._times(block, Integers.of([slope]))
        for side, off in product((1, -1), repeat=2):
            variables = np.array([1, Fraction(side * limit, ONE)])
            atom = matrix[0] @ variables + off * error
            assert abs(atom) <= block.sizes(BITS).item(0)
            for form, true in (mapped, weight[0, 0] * atom + bias[0]), (sloped, atom * slope / ONE):
                assert abs(true - form.matrix.tolist()[0] @ variables) <= form.errors.item(0)


def test_a_goals_row_takes_the_errors_of_its_outputs_whatever_their_sign():
    problem = coarse(affine([[0], [0.3]]))
    outputs = [
        Substitution(System(problem, Goal(Integers.of([[0, sign]])), root(problem).region), BITS).form("o0")[0]
        for sign in (1, -1)
    ]
    assert outputs[0].errors.item(0) == outputs[1].errors.item(0) > 0


@pytest.mark.parametrize("activation", SMOOTH)
def test_the_line_of_a_smooth_unit_is_near_all_of_its_hull(activation):
    network = chain([[[1]]], [activation])
    for box in (-2, -1), (-1, 3), (-1, 1.5), (-1, 2), (0.3, 0.31), (0.7, 0.7), (1, 2), (-0.3, -0.3), (-9, 0):
        problem = Problem(network, question_for(network, box), unscaled(network))
        forms = Substitution(System(problem, Goal.whole(problem), root(problem).region), 17)
        slope, offset, doubt = (part.item(0) for part in forms._lines(problem.stages[0]))
        hull = relaxed(activation, forms.lower[1:2], forms.upper[1:2], 17).hull
        for z, a in zip(hull.z[:, 0].tolist(), hull.a[:, 0].tolist(), strict=True):
            assert abs(a - Fraction(slope * z, forms.one) - offset) + hull.margin.item(0) <= doubt


def test_a_sparse_step_rounds_up_and_takes_the_steepest_slope():
    weight, live = integer_operator([[1], [1]]), np.ones(2, bool)
    link = ellipsoid.Link(Integers.of([-2]), Integers.of([1]), weight, live)
    form = ellipsoid._sparse_step(
        link, Integers.of([1]), Integers.zeros(2), ellipsoid.EllipsoidStep("sparse", Integers.of([3, 7]), 0)
    )
    assert sum(Fraction(4, entry) for entry in form.tolist()) <= 1  # diag(form) - 4 (1, 1)(1, 1)ᵀ is PSD
