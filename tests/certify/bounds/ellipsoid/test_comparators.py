"""Networks that are 1-Lipschitz by construction get a bound of 1 from the closed form alone."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import ortho_group

from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, affordable_by_frequencies, by_frequencies, by_units
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.solver import Subproof
from tests.certify.bounds.ellipsoid.tools import posed, proved
from tests.checker.readers.graphs import Model, lowerings
from tests.networks import question_for


def by_halves(m, x):
    a, b = m("Split", x, axis=1, num_outputs=2, parts=2)
    return m("Concat", m("Max", a, b), m("Min", b, a), axis=1)


def by_reductions(m, x):
    pairs = m("Reshape", x, [-1, 2])
    return m("Reshape", m("Concat", m("ReduceMin", pairs, [1]), m("ReduceMax", pairs, [1]), axis=0), [1, -1])


def in_groups(size):
    return lambda m, x: m("Reshape", m("TopK", m("Reshape", x, [-1, size]), [size], parts=2)[0], [1, -1])


SORTS = {
    "halves": by_halves,
    "reductions": by_reductions,
    "fours": in_groups(4),
    "fives": in_groups(5),
    "all": in_groups(20),
    "scaled": lambda m, x: m("Div", by_halves(m, m("Mul", x, 3.0)), 3.0),
}


def dense_model(sort, depth=3):
    m, x = Model((1, 20)), "x"
    for k in range(depth):
        x = sort(m, m("Gemm", x, ortho_group.rvs(20, random_state=k), np.linspace(-k, 2, 20)))
    return m


def dense(sort, depth=3):
    return dense_model(sort, depth).network()


def chain_of(network, box=None):
    return Chain(*posed(network, question_for(network, box, "2")))


def closed_form(chain, plan):
    propagation = EllipsoidPropagation(chain, plan)
    return proved(chain.problem, Subproof(propagation.bound, [propagation.leaf], 0))


@pytest.mark.parametrize("name", SORTS)
def test_sorting_between_orthogonal_matrices_loses_nothing(name):
    chain = chain_of(dense(SORTS[name]))
    assert Fraction("0.99999") < closed_form(chain, by_units(chain, math.inf)) < Fraction("1.0001")


def test_comparisons_that_a_box_decides_lose_nothing_either():
    chain = chain_of(dense(by_halves), (0, 0.3))
    assert 0 < sum(len(link.unstable) for link in chain.links) < 25
    assert closed_form(chain, by_units(chain, math.inf)) < Fraction("1.0001")


def test_sorting_between_orthogonal_convolutions_loses_nothing():
    m, x = Model((1, 2, 24, 24)), "x"
    for k, channels in enumerate([2, 8]):
        kernel = ortho_group.rvs(4 * channels, random_state=k).reshape(-1, channels, 2, 2)
        x = by_halves(m, m("Conv", x, kernel, np.linspace(-1, 1, len(kernel)), strides=[2, 2]))
    chain = chain_of(lowerings(m.trace())[1])
    plan = by_frequencies(chain, 1000)
    assert plan.moves.count(Move.PERIODIC) >= 5
    assert Fraction("0.99999") < closed_form(chain, plan) < Fraction("1.0001")


@pytest.mark.parametrize("strides", [(1, 2), (2, 1)])
def test_circular_padding_loses_nothing(strides):
    """Each channel is shifted along the torus, and then they are mixed. A stride keeps a part of the result."""
    m, x, random = Model((1, 4, 16, 12)), "x", np.random.default_rng(0)
    for k, stride in enumerate(strides):
        kernel = ortho_group.rvs(4, random_state=k)[..., None] * np.eye(9)[random.permutation(9)[:4]]
        padded = m("Pad", x, [0, 0, 1, 1] * 2, mode="wrap")
        x = by_halves(m, m("Conv", padded, kernel.reshape(4, 4, 3, 3), np.arange(4.0), strides=[stride] * 2))
    m("MatMul", m("Flatten", x), np.linalg.qr(random.normal(size=(768 // math.prod(strides) ** 2, 3)))[0])
    chain = chain_of(lowerings(m.trace())[1])
    assert Fraction("0.99999") < closed_form(chain, affordable_by_frequencies(chain, math.inf)) < Fraction("1.0001")


def test_relus_beside_a_skip_connection_are_no_comparators():
    def residual(m, x):
        return m("Concat", x, m("Relu", m("MatMul", x, ortho_group.rvs(20, random_state=9)[:, :8])), axis=1)

    assert not any(chain_of(dense(residual, 1)).comparators)
    assert sum(map(bool, chain_of(dense(by_halves)).comparators)) == 3


def test_pairs_that_share_a_unit_still_get_a_proof():
    def against_the_first(m, x):
        return m("Concat", x, m("Relu", m("Sub", m("Slice", x, [1], [9], [1]), m("Slice", x, [0], [1], [1]))), axis=1)

    chain = chain_of(dense(against_the_first, 1))
    assert any(chain.comparators)
    assert closed_form(chain, by_units(chain, math.inf)) >= math.sqrt(10) - 1e-5
