"""The two checkers judge the second-order leaf alike, to the last bit. So they do the other leaves on smooth units."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel import IDENTITY, RELU, Network, Smooth
from checker.kernel.rules.second_order.cells import WHOLE, axes
from tests.checker.kernel import forge
from tests.checker.kernel.rules.test_second_order import PRODUCT, cells
from tests.networks import network_of
from tests.proofs.both import agree, both_prove_exactly
from tests.proofs.proofs import random_proof
from tests.proofs.test_large_leaves import coupled, forward, gradient, with_leaves

SQUARE, TANH = Smooth("square"), Smooth("tanh")


def network_with_products(random):
    """And its pairs. The first two units of a hidden layer are often squares whose columns are opposite."""
    widths = [random.choice((1, 2, 3, 6)), *(random.randint(2, 4) for _ in range(random.randint(1, 3)))]
    layers, pairs, paired = [], [], False
    for k, (width, height) in enumerate(zip(widths, [*widths[1:], random.randint(1, 3)], strict=True)):
        rows = np.array([[Fraction(random.randint(-60, 60), 75) for _ in range(width + 1)] for _ in range(height)])
        if paired:
            rows[:, 1] = -rows[:, 0]
        hidden = k + 1 < len(widths)
        kinds = [random.choice((RELU, IDENTITY, TANH, TANH, SQUARE)) if hidden else IDENTITY for _ in range(height)]
        if paired := hidden and random.random() < 0.6:
            kinds[:2] = SQUARE, SQUARE
            pairs.append(random.sample([sum(widths[: k + 1]) + i for i in (0, 1)], 2))
        layers.append(forge.layer_with(network_of((rows[:, :-1].tolist(), rows[:, -1].tolist())).layers[0], kinds))
    return Network(tuple(layers)), pairs


def any_cells(random, problem, pairs):
    tree, waiting, count = [], 1, len(axes(problem))
    while waiting:
        tree.append(random.randrange(count) if count and len(tree) < 6 and random.random() < 0.5 else WHOLE)
        waiting += -1 if tree[-1] == WHOLE else 1
    share = random.choice((0, 0.5, 1))
    symbols = [j for j in range(problem.inputs.stop, problem.size) if random.random() < share]
    return cells(tree, [pair for pair in pairs if random.random() < 0.8], symbols, random.choice((0, 1, 2, 8)))


def compare(seed, leaf):
    """On the first random proof that the kernel accepts."""
    random = Random(seed)
    while True:
        network, pairs = network_with_products(random)
        try:
            certificate = random_proof(random, network)
            certificate = with_leaves(network, certificate, lambda problem, pairs=pairs: leaf(random, problem, pairs))
            upper = forge.kernel_bound(network, certificate)
        except Rejected:
            continue
        return both_prove_exactly(network, certificate, upper)


@pytest.mark.parametrize("seed", range(10))
def test_both_find_the_same_bound_on_cells(seed):
    compare(seed, any_cells)


@pytest.mark.parametrize(("seed", "leaf"), list(enumerate([gradient, forward, coupled, coupled, coupled])))
def test_both_find_the_same_bound_on_smooth_units(seed, leaf):
    compare(seed, lambda random, problem, _: leaf(random, problem))


def test_both_restrain_a_chain_of_products_alike():
    step = [[0, 0], [3, -3]], [0.5, -0.5]
    network = network_of(([[0], [1]], [0.5, -0.5]), *[step] * 9, ([[3, -3]], [0]), activation=SQUARE)
    leaf = cells(pairs=[[k, k + 1] for k in range(1, 21, 2)])
    certificate = forge.certificate(network, 0, [leaf], box=(0, 1), ranges="interval")
    both_prove_exactly(network, certificate, forge.kernel_bound(network, certificate))


@pytest.mark.parametrize(
    ("leaf", "valid"),
    [
        (cells([0, -1, 1, -1, -1], [[3, 2]], [2, 3], 8), True),
        *((cells(tree), False) for tree in ([], [0, -1], [0, -1, 1, -1], [-1, -1], [2, -1, -1], [-2])),
        *((cells(symbols=symbols), False) for symbols in ([3, 2], [2, 2], [0], [99])),
        (cells(signs=9), False),
        *((cells(pairs=pairs), False) for pairs in ([[2]], [[2, 2]], [[2, 3], [2, 3]], [[2, 4]], [[4, 2]], [[0, 1]])),
    ],
)
def test_both_read_the_leaf_alike(leaf, valid):
    assert agree(PRODUCT, forge.certificate(PRODUCT, 99, [leaf], box=(-1, 1))) == valid


@pytest.mark.parametrize(
    ("last", "kind", "valid"),
    [([0, 0], SQUARE, True), ([1, 2**-50 - 1], SQUARE, False), ([0, 1], SQUARE, False), ([1, -1], TANH, False)],
)
def test_both_take_only_the_difference_of_two_squares_for_a_product(last, kind, valid):
    network = network_of(([[1, 1], [1, -1]], [0, 0]), ([[1, -1], last], [0, 0]), activation=kind)
    assert agree(network, forge.certificate(network, 99, [cells(pairs=[[2, 3]])], box=(-1, 1))) == valid


def test_neither_makes_cells_of_an_unbounded_domain():
    assert not agree(forge.RAMP, forge.certificate(forge.RAMP, 99, [cells()]))
