"""Each operation on a loop's forms alone, on numbers so short that the rounding terms are needed."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import expm

from checker.kernel import RELU, Integers, Smooth
from checker.kernel.loops.arithmetic import Arithmetic, ends, renamed, resized
from checker.kernel.loops.flow import _displacement
from checker.kernel.loops.tubes import Tubes
from checker.kernel.rules.forms import Form
from tests.checker.kernel.loops.test_theorem import HALF, box, claim_of
from tests.checker.kernel.rules.test_second_order_steps import BITS, COUNT, ONE, corners, numbers, radii, real, value


@pytest.fixture
def random():
    return np.random.default_rng(0)


def form_of(random, rows, most=40):
    return Form(numbers(random, 3, rows, 1, most=most), radii(random, rows, 1))


def holds(form, signs, true, slack=1e-12):
    return (abs(true - value(form, signs)) <= real(form.radius) + slack).all()


@pytest.mark.parametrize("most", [2, 40])
def test_a_product_and_the_difference_of_two(random, most):
    a, b = (form_of(random, 2 * COUNT, most) for _ in range(2))
    found = Arithmetic(BITS, COUNT, 2 * COUNT).product(a, b)
    for signs in corners(4):
        (x, dx), (y, dy) = (np.split(value(form, signs[:2], side), 2) for form, side in ((a, signs[2]), (b, signs[3])))
        assert holds(found.rows(np.s_[:COUNT]), signs[:2], x * y)
        for first in ends(a):
            for second in ends(b):  # the two trajectories' values are anywhere in their ranges
                true = real(first)[:COUNT] * dy + real(second)[:COUNT] * dx
                assert holds(found.rows(np.s_[COUNT:]), signs[:2], true)


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        (RELU, lambda z: np.maximum(z, 0)),
        (Smooth("square"), np.square),
        (Smooth("sin"), np.sin),
        (Smooth("tanh"), np.tanh),
    ],
)
@pytest.mark.parametrize("bits", [BITS, 16])
def test_a_line_near_a_function_and_near_its_differences(random, activation, function, bits):
    z = Form(numbers(random, 3, 2 * COUNT, 1, most=2 << bits), radii(random, 2 * COUNT, 1))
    line = Arithmetic(bits, COUNT, 2 * COUNT).line(activation, z)
    (slope, tilt), (offset, shift), (error, doubt), (lower, least), (upper, most) = (
        np.split(part.data / 2**bits, 2) for part in (*line, *ends(z))
    )
    points = np.sort(np.c_[lower + (upper - lower) * np.linspace(0, 1, 41), np.clip(0, lower, upper)], 1)
    assert (abs(function(points) - slope * points - offset) <= error + 1e-12).all()
    apart = np.diff(points) > 1e-6
    quotients = np.diff(function(points)) / np.where(apart, np.diff(points), 1)
    assert not shift.any() and (apart * abs(quotients - tilt) * np.maximum(-least, most) <= doubt + 1e-8).all()


def test_a_constant_holds_its_interval_and_has_no_difference():
    for lower, upper in (Fraction(1, 3),) * 2, (Fraction(-7, 5), Fraction(2, 7)), (Fraction(1, 8), Fraction(1, 2)):
        least, most = (end.tolist() for end in ends(Arithmetic(BITS, 1, 2).constant(lower, upper, 2)))
        assert least[0][0] <= lower * ONE and upper * ONE <= most[0][0] and least[1] == most[1] == [0]


def test_symbols_come_and_go_without_a_change_of_range(random):
    form = form_of(random, COUNT)
    for other in resized(form, 1), resized(form, 2), resized(form, 5), renamed(form):
        assert [end.tolist() for end in ends(other)] == [end.tolist() for end in ends(form)]


@pytest.mark.parametrize(("bits", "step"), [(BITS, Fraction(1, 3)), (20, Fraction(1, 3)), (20, Fraction(1))])
def test_the_displacement_holds_the_exact_flow_wherever_that_stays_in_the_box(random, bits, step):
    one = 1 << bits
    middle = numbers(random, COUNT, 2, most=one // 2)
    half = abs(numbers(random, COUNT, 2, most=2 * one)) + one
    velocity = Form(numbers(random, 5, COUNT, 2, most=one), radii(random, COUNT, 2))
    velocity = velocity._replace(
        terms=velocity.terms.replaced(4, velocity.terms[4] * (random.random((COUNT, 1)) < 0.2))
    )
    found, terms = _displacement(velocity, 2, middle, half, step, bits), velocity.terms.data / one
    matrices, checked = (terms[2:4] / half.data.T[..., None] * one).transpose(1, 2, 0), 0
    blocks = np.zeros((COUNT, 4, 4))
    blocks[:, :2] = np.concatenate([matrices, np.broadcast_to(np.eye(2), matrices.shape)], 2)
    integrals = np.array([expm(blocks * time)[:, :2, 2:] for time in np.linspace(0, float(step), 9)])
    for signs in corners(4):
        w = terms[0] + signs[0] * terms[1] + signs[1] * terms[4] + signs[2:] * velocity.radius.data / one
        path = np.einsum("tcij,cj->tci", integrals, w - np.einsum("cij,cj->ci", matrices, middle.data / one)) * one
        inside = (abs(path - middle.data) < 0.95 * half.data).all((0, 2))
        enclosed = found.terms.data[0] + signs[0] * found.terms.data[1]
        assert (abs(path[-1] - enclosed) <= found.radius.data)[inside].all()
        checked += inside.sum()
    assert checked > 4 * COUNT


def skewed(symbols=4):
    weighting = (Fraction(7, 3), Fraction(-5, 7)), (Fraction(1, 11), Fraction(2, 3))
    claim = claim_of(("x + u", "v/2"), weighting=weighting, centre=(Fraction(1, 3), Fraction(-2, 7)))
    return claim, Tubes(HALF, claim, {"bits": 16, "symbols": symbols, "substeps": 1})


@pytest.mark.parametrize("most", [3, 1 << 18])
def test_fewer_symbols_hold_the_same_states(random, most):
    form = Form(numbers(random, 9, COUNT, 2, most=most), radii(random, COUNT, 2))
    found, directions = skewed()[1]._reduced(form), random.normal(size=(2, 40))

    def support(form):
        terms = form.terms.data @ directions
        return terms[0] + abs(terms[1:]).sum(0) + form.radius.data @ abs(directions)

    assert len(found.terms) == 5 and (support(form) <= support(found) + 1e-6).all()


def test_the_cube_holds_the_ellipsoid_and_distances_are_rounded_up(random):
    claim, tubes = skewed()
    weighting, centre = np.array(claim.weighting, float), np.array(claim.centre, float)
    form = tubes.from_cube(tubes.cube, paired=True)
    for signs in corners(2):
        true = (np.linalg.solve(weighting, signs) + np.array([centre, [0, 0]])) * 2**16
        assert (abs(true - form.terms.data[0] - np.tensordot(signs, form.terms.data[1:3], 1)) <= form.radius.data).all()
    points = Form(numbers(random, 1, COUNT, 2, most=1 << 16), Integers.zeros(COUNT, 2))
    assert (
        np.linalg.norm((points.terms.data[0] - centre * 2**16) @ weighting.T, axis=1) <= tubes.distances(points).data
    ).all()


def test_boxes_are_rounded_to_the_safe_side():
    tubes, sides = skewed()[1], box((0.1, 0.7), (-0.7, -0.1))
    exact, outer, inner = np.array(sides, float).T * 2**16, tubes.outward([sides]), tubes.inward(sides)
    assert (outer.lower.data < exact[0]).all() and (exact[0] < inner.lower.data).all()
    assert (inner.upper.data < exact[1]).all() and (exact[1] < outer.upper.data).all()


@pytest.mark.parametrize("period", [None, 0.5])
def test_a_cells_tube_does_not_depend_on_its_company(period):
    claim = claim_of(("v*sin(x) + u", "clip(x, 0, 1) - v^2"), period, safe=box((None, None), (None, None)))
    tubes = Tubes(HALF, claim, {"bits": 24, "symbols": 5, "substeps": 2})
    states = tubes.from_cells(tubes.outward([box((0, 0), (0, 0)), box((-1, 0.5), (0, 0.3)), box((2, 2.1), (1, 1))]))
    together = tubes.step(states)[0]
    for k in range(3):
        alone = tubes.step(states.rows([k]))[0]
        assert [part.tolist() for part in alone] == [part.tolist() for part in together.rows([k])]
