"""The second-order leaf encloses every Jacobian, converges at its order, and takes no false tree or product."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.kernel import RELU, Integers, Network, Norm, Smooth
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.crown import root
from checker.kernel.rules.second_order import leaf, products
from checker.kernel.rules.second_order.cells import Cells, axes, levels_of
from checker.kernel.rules.second_order.jacobian import jacobian
from checker.kernel.rules.second_order.layers import linearise
from checker.kernel.rules.second_order.products import SQUARE, rewritten
from tests.checker.kernel import blocks, points
from tests.checker.kernel.forge import (
    ABSOLUTE,
    accept,
    affine,
    certificate,
    kernel_bound,
    layer_with,
    node,
    reject,
    unscaled,
)
from tests.networks import network_of, question_for, random_network

TANH = Smooth("tanh")
# Units: x and y, then (x + y)² and (x - y)².
PRODUCT = network_of(([[1, 1], [1, -1]], [0, 0]), ([[0.25, -0.25]], [0]), activation=SQUARE)


def cells(tree=(-1,), pairs=(), symbols=(), signs=0):
    return {"rule": "cells", "tree": [*tree], "pairs": [*map(list, pairs)], "symbols": [*symbols], "signs": signs}


def exact(integers, problem):
    return integers.data.astype(object) * Fraction(1, problem.one)


def cell_around(random, problem, region, point):
    cell, along = Cells.of(problem, region), axes(problem)
    for _ in range(random.choice([0, 3, 12, 40]) if len(along) else 0):
        axis = random.randrange(len(along))
        both = cell.halves(np.array([axis]))
        cell = both.take([int(point.z[along[axis]] * problem.one > both.upper.item(0, axis))])
    return cell


def assert_encloses(random, problem, region, point, pairs=()):
    """Each entry, with the axes' symbols at the values that the point gives them; and then the goal."""
    chain, goal = rewritten(problem, np.array(pairs, np.intp).reshape(-1, 2)), Goal.whole(problem)
    share, cell = random.choice([0, 0.5, 1]), cell_around(random, problem, region, point)
    symbols = np.array([j for j in range(problem.inputs.stop, problem.size) if random.random() < share], np.intp)
    layers = linearise(problem, chain, region, cell, symbols)
    for stage, (slopes, tangent, radius) in zip(problem.stages, () if pairs else layers, strict=False):
        assert (abs(point.w[stage.units].T - exact(tangent, problem)[:, 0]) <= exact(radius, problem)[:, 0]).all()
        near = abs(point.slope[stage.units] - exact(slopes.centre, problem)[0]) <= exact(slopes.doubt, problem)[0]
        assert (near | (point.z[stage.units] == 0)).all()
    enclosed = jacobian(problem, chain, goal.rows, layers)
    true, middle = point.w[problem.stages[-1].units], (cell.lower + cell.upper) >> 1
    offsets = point.z[axes(problem)] - exact(middle, problem)[0]
    known = np.array([x and x / half for x, half in zip(offsets, exact(cell.upper - middle, problem)[0], strict=True)])
    centre, generators, radius = (exact(part, problem)[:, :, 0] for part in enclosed)
    centre = centre + (generators[..., : len(known)] * known).sum(-1)
    assert (abs(true.T - centre) <= abs(generators[..., len(known) :]).sum(-1) + radius).all()

    fixed = {0: random.choice([-1, 1])} if problem.question.norm is Norm.INF and random.random() < 0.3 else {}
    bound = leaf.bounds(problem, Goal(goal.rows, fixed), enclosed, random.choice([0, 1, 3])).item(0)
    for _ in range(4):
        change = true @ points.direction(random, problem, fixed)
        assert problem.question.output_norm.squared(list(change)) <= Fraction(bound, problem.one) ** 2


def weights_of(problem):
    return [*(blocks.matrix_of(stage.weight) for stage in problem.stages), points.fractions(problem.directions)]


def test_it_encloses_the_jacobian_where_rounding_does_its_worst():
    random = Random(0)
    for seed in range(80):
        problem, pairs = points.scene(seed)
        if problem.has_bounds.all() and problem.dimension:
            for region, point in pairs[3:]:
                assert_encloses(random, problem, region, point)


@pytest.mark.parametrize("activation", points.SMOOTH, ids=str)
def test_it_encloses_the_jacobian_of_a_smooth_network(activation):
    random = Random(1)
    for seed in range(20):
        network = random_network([random.randint(1, 3), *random.choices([1, 2, 3], k=3)], seed, activation)
        question = question_for(network, random.choice([(-4, 4), (0, 1)]), *random.choices(tuple(Norm), k=2))
        problem = Problem(network, question, unscaled(network))
        region, weights = root(problem).region, weights_of(problem)
        for _ in range(2):
            assert_encloses(random, problem, region, points.sample(random, problem, weights))


def test_it_encloses_the_jacobian_of_a_convolutional_network():
    random = Random(2)
    for _ in range(10):
        first, *rest = blocks.network(random).layers
        network = Network((layer_with(first, [TANH] * first.width), *rest))
        question = question_for(network, random.choice([(-1, 1), (0.5, 0.51)]), *random.choices(tuple(Norm), k=2))
        problem = Problem(network, question, unscaled(network))
        assert_encloses(random, problem, root(problem).region, points.sample(random, problem, weights_of(problem)))


def test_it_encloses_the_jacobian_of_products_of_products():
    random = Random(3)

    def numbers(*shape):
        return np.array([random.uniform(-1.5, 1.5) for _ in range(np.prod(shape))]).reshape(shape)

    def differences(height):
        """Of the first two units; the third is another kind."""
        return numbers(height, 2) @ np.array([[1, -1, 0], [0, 0, 1]])

    for _ in range(30):
        plain = network_of((numbers(3, 2), numbers(3)), (differences(3), numbers(3)), (differences(2), numbers(2)))
        kinds = [[SQUARE, SQUARE, random.choice([RELU, TANH, SQUARE])] for _ in range(2)]
        network = Network((*map(layer_with, plain.layers, kinds), plain.layers[2]))
        problem = Problem(network, question_for(network, (-1, 1), *random.choices(tuple(Norm), k=2)), unscaled(network))
        point, pairs = points.sample(random, problem, weights_of(problem)), [[2, 3], [6, 5]]
        assert_encloses(random, problem, root(problem).region, point, random.sample(pairs, random.randint(0, 2)))


def test_a_chain_of_products_keeps_its_numbers_short():
    """3 x (1 - x), 17 times over. Its values stay in [0, 1], but each product squares the reach of their forms."""
    step = [[0, 0], [3, -3]], [0.5, -0.5]
    network = network_of(([[0], [1]], [0.5, -0.5]), *[step] * 16, ([[3, -3]], [0]), activation=SQUARE)
    pairs = [[k, k + 1] for k in range(1, 35, 2)]
    assert kernel_bound(network, certificate(network, 0, [cells(pairs=pairs)], box=(0, 1), ranges="interval")) < 2**2000
    problem, random = Problem(network, question_for(network, (0, 1)), unscaled(network, 16, "interval")), Random(4)
    point = points.evaluate(problem, weights_of(problem), np.array([Fraction(1)], object))  # where it is steepest
    for _ in range(4):
        assert_encloses(random, problem, root(problem).region, point, pairs)


def test_the_remainder_falls_with_the_square_of_the_width():
    network = random_network([2, 5, 5, 1], 0, TANH)
    problem = Problem(network, question_for(network, (-1, 1)), unscaled(network, 30))
    (goal, region), none = root(problem), np.zeros(0, np.intp)
    chain, ends = rewritten(problem, none.reshape(0, 2)), Integers.of([[1 << 26] * 2, [1 << 24] * 2])
    enclosed = jacobian(problem, chain, goal.rows, linearise(problem, chain, region, Cells(-ends, ends), none))
    wide, narrow = enclosed._replace(generators=enclosed.generators[..., 2:]).spread.sum(0)[0].tolist()
    assert wide > 14 * narrow > 0


def test_a_product_is_tighter_than_its_squares():
    network = network_of(([[1, 1], [1, -1]], [0, 0]), ([[0.25, -0.25]], [0]), ([[1]], [0]), activation=SQUARE)
    box = [(1, 1.01), (1, 2)]  # (x y)² is steepest at the upper corner, with 12.1604
    proofs = [cells()], [cells(pairs=[[2, 3]])]
    squares, product = (kernel_bound(network, certificate(network, 0, proof, box=box)) for proof in proofs)
    assert 12.1604 <= product < 12.3 < 12.5 < squares


@pytest.mark.parametrize("depth", [2, 10])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_first_and_the_last_cell_count_also_where_they_are_shared_out(depth, sign):
    network = network_of(([[sign]], [1]), ([[1]], [0]), activation=SQUARE)
    proof = [cells([0] * (2**depth - 1) + [-1] * 2**depth)]
    accept(network, certificate(network, "4.001", proof, box=(-1, 1), bits=24))
    reject(network, certificate(network, "3.9999", proof, box=(-1, 1), bits=24), "do not reach the upper bound")


@pytest.mark.parametrize(("norm", "constant"), [("inf", 12), ("2", 153**0.5), ("1", 15)])
def test_the_last_output_counts(norm, constant):
    network = affine([[1, -2], [2, 2], [-5, 7]])
    bound = kernel_bound(network, certificate(network, 0, [cells(signs=2)], box=(0, 1), output_norm=norm, bits=24))
    assert constant <= bound < constant + 0.01


def test_a_cell_that_touches_a_kink_allows_both_phases():
    """Otherwise the cases of a direction could each take the phase that suits them."""
    problem = Problem(ABSOLUTE, question_for(ABSOLUTE, (-1, 1)), unscaled(ABSOLUTE))
    region, none = root(problem).region, np.zeros(0, np.intp)
    halves = Cells.of(problem, region).divided(levels_of(np.array([0, -1, -1])))
    slopes = linearise(problem, rewritten(problem, none.reshape(0, 2)), region, halves, none)[0].slopes
    assert (slopes.centre - slopes.doubt <= 0).all() and (slopes.centre + slopes.doubt >= problem.one).all()


def test_it_follows_the_cases_of_a_direction():
    proof = [node("direction", 2, index=0), cells(), cells(pairs=[[2, 3]])]
    accept(PRODUCT, certificate(PRODUCT, "2.01", proof, box=(-1, 1)))
    reject(PRODUCT, certificate(PRODUCT, "1.99", proof, box=(-1, 1)), "do not reach the upper bound")


def test_an_empty_region_has_the_bound_0():
    problem = Problem(PRODUCT, question_for(PRODUCT, (-1, 1)), unscaled(PRODUCT))
    goal, region = root(problem)
    empty = region._replace(lower=region.upper + 1)
    assert leaf.SecondOrder.decode(cells(), problem).bound(problem, Case(goal, empty), None) == 0


@pytest.mark.parametrize(
    ("forged", "reason"),
    [
        (cells([]), "lacks a cell"),
        (cells([0, -1]), "lacks a cell"),
        (cells([0, -1, 1, -1]), "lacks a cell"),
        (cells([-1, -1]), "goes on after its last cell"),
        (cells([2, -1, -1]), "the tree must hold integers from -1 to 1"),
        (cells([-2]), "the tree must hold integers"),
        (cells(symbols=[3, 2]), "increasing order"),
        (cells(symbols=[0]), "the symbols must hold integers"),
        (cells(signs=9), "the number of signs"),
        (cells(pairs=[[2]]), "a pair has 1 entries"),
        (cells(pairs=[[2, 2]]), "only one pair"),
        (cells(pairs=[[2, 3], [3, 2]]), "only one pair"),
        (cells(pairs=[[2, 4]]), "two squares of one layer"),
        (cells(pairs=[[4, 2]]), "two squares of one layer"),
    ],
)
def test_a_malformed_leaf_is_rejected(forged, reason):
    reject(PRODUCT, certificate(PRODUCT, 99, [forged], box=(-1, 1)), reason)


def test_a_pair_must_be_squares_whose_columns_are_opposite_to_the_last_bit_of_the_last_row():
    first, proof = ([[1, 1], [1, -1]], [0, 0]), [cells(pairs=[[2, 3]])]
    near = network_of(first, ([[1, -1], [1, 2**-50 - 1]], [0, 0]), activation=SQUARE)
    reject(near, certificate(near, 99, proof, box=(-1, 1)), "only the difference of a pair")
    other = network_of(first, ([[1, -1]], [0]), activation=TANH)
    reject(other, certificate(other, 99, proof, box=(-1, 1)), "two squares of one layer")


def test_it_needs_a_bounded_domain():
    reject(ABSOLUTE, certificate(ABSOLUTE, 99, [cells()], box=(0, None)), "needs bounds on all units")


@pytest.mark.parametrize(("module", "limit"), [(leaf, "MAX_WORK"), (leaf, "MAX_ENDS"), (products, "MAX_ENTRIES")])
def test_work_is_limited(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    reject(PRODUCT, certificate(PRODUCT, 99, [cells([0, -1, -1], [[2, 3]])], box=(-1, 1)), "past the limit on work")


def test_the_work_counts_each_direction_of_each_row_where_no_input_is_an_axis(monkeypatch):
    network = affine(np.eye(20))
    monkeypatch.setattr(leaf, "MAX_WORK", 64 * 20 * 20 * 60)
    reject(network, certificate(network, 99, [cells()], box=(0, 1e-6)), "past the limit on work")
