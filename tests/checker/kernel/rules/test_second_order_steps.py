"""Each step of the second-order leaf alone, on numbers so short that every rounding term is needed.

In a whole network, the slack of one step hides a fault in another.
"""

from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from checker.kernel import Integers, Norm
from checker.kernel.model.graphs import Line
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.case import Goal
from checker.kernel.rules.crown import root
from checker.kernel.rules.forms import Form, on_line, through
from checker.kernel.rules.second_order import layers, leaf
from checker.kernel.rules.second_order.jacobian import Jacobian, _back, jacobian
from checker.kernel.rules.second_order.layers import Linearised, Slopes
from checker.kernel.rules.second_order.products import SQUARE, Chain, rewritten
from tests.checker.kernel.forge import integer_operator, unscaled
from tests.checker.kernel.points import smooth_at
from tests.checker.kernel.rules.test_second_order import TANH
from tests.networks import network_of, question_for

BITS, ONE, COUNT = 3, 8, 300  # floats hold all these numbers and their products exactly


@pytest.fixture
def random():
    return np.random.default_rng(0)


def numbers(random, *shape, most=40):
    return Integers.of(random.integers(-most, most + 1, shape))


def radii(random, *shape):
    """Mostly 0."""
    return Integers.of(random.integers(0, 20, shape) * (random.random(shape) < 0.25))


def real(integers):
    return integers.data / ONE


def corners(count):
    return map(np.array, product((-1, 1), repeat=count))


def value(form, symbols, side=0):
    return real(form.terms[0]) + np.tensordot(symbols, real(form.terms[1:]), 1) + side * real(form.radius)


def inexact_map(random, height, width):
    """(rounded, weight, bias), where each number is off by a whole last place."""
    weight, bias = random.integers(-9, 10, (height, width)), numbers(random, height)
    inexact = random.random(height) < 0.5
    moved = random.choice([-1, 1], (height, width + 1)) * inexact[:, None]
    rounded = Rounded(integer_operator(weight), bias, inexact)
    return rounded, (weight + moved[:, 1:]) / ONE, (bias.data + moved[:, 0]) / ONE


def test_a_form_times_a_slope(random):
    z, bend, error = numbers(random, 2, 1, COUNT), numbers(random, 1, COUNT, most=7), radii(random, 1, COUNT)
    spread = abs(z).sum(0)
    slopes = Slopes(numbers(random, 1, COUNT), bend, error, error + (abs(bend) * spread).ceil(BITS), spread, z)
    for share in 0, 1:
        terms = numbers(random, 4, 1, 1, COUNT) * np.array([1, share, share, share], bool).reshape(4, 1, 1, 1)
        form = Form(terms, radii(random, 1, 1, COUNT))
        found, missed = slopes.times(form, BITS)
        for signs in corners(5):
            slope = real(slopes.centre) + real(bend) * np.tensordot(signs[:2], real(z), 1) + signs[3] * real(error)
            true = value(form, signs[:3], signs[4]) * slope
            assert (abs(true - value(found, signs[:3])) <= real(found.radius + missed)).all()


def test_a_form_on_a_line(random):
    z = Form(numbers(random, 3, 1, COUNT), radii(random, 1, COUNT))
    line = Line(numbers(random, 1, COUNT), numbers(random, 1, COUNT), Integers.zeros(1, COUNT))
    found = on_line(line, z, BITS)
    for signs in corners(3):
        true = real(line.slope) * value(z, signs[:2], signs[2]) + real(line.offset)
        assert (abs(true - value(found, signs[:2])) <= real(found.radius)).all()


@pytest.mark.parametrize("most", [1, 40])
def test_a_form_through_weights_and_back(random, most):
    for _ in range(10):
        rounded, weight, bias = inexact_map(random, 2, 2)
        form = Form(numbers(random, 3, COUNT, 2, most=most), radii(random, COUNT, 2))
        forward, backward = through(rounded, form, BITS, rounded.bias), _back(rounded, form.terms, BITS)
        for signs in corners(4):
            true = value(form, signs[:2], signs[2:]) @ weight.T + bias
            assert (abs(true - value(forward, signs[:2])) <= real(forward.radius)).all()
            assert (abs(value(form, signs[:2]) @ weight - value(backward, signs[:2])) <= real(backward.radius)).all()


def test_the_slope_at_a_point(random):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=TANH)
    problem = Problem(network, question_for(network, (-9, 9)), unscaled(network))
    stage, z = problem.stages[0], Form(numbers(random, 2, 40, 1, most=1 << 17), Integers.zeros(40, 1))
    known = root(problem).region.take(np.s_[:, stage.units])
    slopes = layers._activated(stage, known, np.arange(1), z, problem.bits)[1]
    for k, side in product(range(40), (-1, 0, 1)):
        centre, bend, error = (Fraction(part.item(k, 0), problem.one) for part in slopes[:3])
        middle, step = (Fraction(z.terms.item(term, k, 0), problem.one) for term in (0, 1))
        assert abs(smooth_at(TANH, middle + side * step)[1] - centre - bend * side * step) <= error


@pytest.mark.parametrize("most", [1, 40])
def test_the_backward_pass(random, most):
    """Through one layer of one unit, whose slope and tangent are anywhere in their intervals."""
    problem = SimpleNamespace(bits=BITS, inputs=slice(0, 1))
    for _ in range(30):
        (rounded, weight, _), (matrix, entry, _) = inexact_map(random, 1, 1), inexact_map(random, 1, 1)
        entry, matrix = (
            most * 8 * entry,
            matrix._replace(weight=integer_operator(np.rint(most * 64 * entry).astype(int))),
        )
        tangent = np.full((1, COUNT, 1), (weight * entry).item() * ONE)
        near = Integers.of(np.floor(tangent).astype(int)) + numbers(random, 1, COUNT, 1, most=1) * radii(
            random, 1, COUNT, 1
        )
        radius = Integers.of(np.ceil(abs(tangent - near.data)).astype(int))
        centre, doubt, zero = numbers(random, COUNT, 1), radii(random, COUNT, 1), Integers.zeros(COUNT, 1)
        layer = Linearised(Slopes(centre, zero, doubt, doubt, zero, Integers.zeros(0, COUNT, 1)), near, radius)
        found = jacobian(problem, Chain([rounded, matrix], []), Integers.of([[1]]), [layer])
        for side in -1, 1:
            true = (real(centre) + side * real(doubt))[:, 0] * (weight * entry).item()
            assert (abs(true - real(found.centre)[0, 0]) <= real(found.spread)[0, 0]).all()


@pytest.mark.parametrize("signs", [0, 1, 3])
@pytest.mark.parametrize(("norm", "output_norm"), [*product(Norm, Norm)])
def test_the_norm_of_a_zonotope(random, norm, output_norm, signs):
    network = network_of((np.ones((2, 3)), [0, 0]))
    problem = Problem(network, question_for(network, (-1, 1), norm, output_norm), unscaled(network))
    generators = numbers(random, 3, 2, 60, 4) * (random.random((1, 1, 60, 4)) < 0.5)
    found = Jacobian(numbers(random, 3, 2, 60), generators, radii(random, 3, 2, 60))
    bounds = leaf.bounds(problem, Goal.whole(problem), found, signs).data
    order = {Norm.INF: np.inf, Norm.TWO: 2, Norm.ONE: 1}
    directions = np.r_[np.eye(3), [*corners(3)], random.normal(size=(20, 3))]
    directions /= np.linalg.norm(directions, order[norm], axis=1, keepdims=True)
    for symbols in corners(4):
        matrices = found.centre.data + generators.data @ symbols
        changes = np.tensordot(directions, matrices + np.sign(matrices) * found.radius.data, 1)
        assert (np.linalg.norm(changes, order[output_norm], axis=1) <= bounds + 1e-9).all()


def test_the_rows_of_a_product_are_rounded_within_a_last_place(random):
    weight, bias = random.normal(size=(2, 50)), random.normal(size=2)
    network = network_of((weight, bias), ([[0.3, -0.3]], [0.1]), activation=SQUARE)
    problem = Problem(network, question_for(network, (-1, 1)), unscaled(network))
    first, second, *_ = rewritten(problem, np.array([[50, 51]])).maps
    for rounded, true in (first, [[1, -1], [1, 1]] @ np.c_[weight, bias]), (second, np.array([[0.3, 0.3, 0.1]])):
        found = np.c_[rounded.weight.take(np.arange(len(true))).data, rounded.bias.data]
        assert (abs(found - true * problem.one) <= rounded.inexact[:, None]).all()
