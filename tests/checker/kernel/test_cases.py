"""The cases of a node cover it, a walk visits every leaf, and multipliers rule out no point that exists."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel import tree
from checker.kernel.model.network import IDENTITY, Layer, Network
from checker.kernel.problem import Problem
from checker.kernel.rules import branching as cases
from checker.kernel.rules import farkas
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import (
    ABSOLUTE,
    KINKED,
    LINEAR,
    RAMP,
    affine,
    certificate,
    node,
    reject,
    sos,
    split,
    unscaled,
)
from tests.networks import network_of, question_for


def posed(network, box=None, **question):
    problem = Problem(network, question_for(network, box, **question), unscaled(network))
    return problem, root(problem)


def test_a_batch_splits_as_its_regions_do_alone():
    problem, region = posed(ABSOLUTE, (-1, 2))
    together = cases.split(problem, region.take([0, 0, 0]), np.array([0, 1, 2]))
    for unit in range(3):
        alone = cases.split(problem, region, np.array([unit]))
        assert [part[2 * unit : 2 * unit + 2].tolist() for part in together] == [part.tolist() for part in alone]
    with pytest.raises(Rejected, match="only a bounded input or an open ReLU"):
        cases.split(problem, region.take([0, 0]), np.array([0, 3]))


@pytest.mark.parametrize("weight", [1, -1])
def test_a_vertex_has_both_signs(weight):
    line = affine([[weight]])
    reject(line, certificate(line, 0, [node("vertices", 2), sos(0, {}), sos(0, {})], norm="1"), "not positive")


def test_a_flat_unit_leaves_its_region_inhabited():
    problem, region = posed(KINKED, (-1, 1))
    for unit in 1, 2:
        region = cases.split(problem, region.take([-1]), np.array([unit]))
    region = root(problem)._replace(least=region.least[1:], most=region.most[1:])
    flat = node("flat", 1, multipliers={"1": "1", "2": "1"}, phases={"2": 0})
    (child,) = cases.children(problem, cases.Case(problem.goal, region), flat)
    assert not child.region.empty.any()


@pytest.mark.parametrize("batch_size", [1, 3, 256])
def test_every_leaf_is_bounded_once_and_under_its_own_goal(monkeypatch, batch_size):
    def ragged(depth):
        return [split(0), *ragged(depth - 1), *ragged(depth - 2)] if depth > 0 else [LINEAR]

    def step(self, batch, found):
        visited.extend((k, batch.goal.rows.tolist()) for k in batch.nodes if not self.children[k])
        return real(self, batch, found)

    rows = [node("rows", 3), *ragged(2), *ragged(3), *ragged(1)]
    proof = [split(0), *rows, split(0), *rows, *rows]
    goals = [[np.eye(3, dtype=int)[k].tolist()] for k, count in enumerate((3, 5, 2)) for _ in range(count)] * 3
    expected = list(zip((k for k, entry in enumerate(proof) if entry == LINEAR), goals, strict=True))
    real = tree.Tree._step
    monkeypatch.setattr(tree.Tree, "_step", step)
    for shares in 1, 4, 16:
        monkeypatch.setattr(tree, "SHARES", shares)
        walk, visited = tree.Tree(posed(affine([[1], [2], [3]]), (0, 1))[0], proof, None), []
        walk.batch_size = batch_size
        assert walk.bound(lambda task, count: map(task, range(count))) == 3
        assert sorted(visited) == expected


@pytest.mark.parametrize("box", [(0.5, 2), (-2, -0.5), (-2, 0.5), (-0.5, 2)])
def test_the_excess_is_never_negative_and_pins_no_unit_that_is_not_zero(box):
    first = RAMP.layers[0]
    for network in RAMP, Network((Layer(first.weight, (Fraction(-1, 4),), (IDENTITY,)), *RAMP.layers)):
        problem, region = posed(network, box)
        unit = int(np.flatnonzero(problem.relu)[0])
        for multiplier in "-1", "-1/2", "0", "1":
            excess, pinned = farkas.excess(problem, region, {str(unit): multiplier})
            assert excess > 0 or (excess == 0 and not pinned)


@pytest.mark.parametrize("box", [(0.5, 2), (-2, -0.5)])
def test_a_unit_whose_range_leaves_out_zero_is_not_pinned(box):
    problem, region = posed(network_of(([[1]], [0]), ([[1]], [9]), ([[1]], [0])), box)
    for first, second in product(("-1", "-1/2", "1/2", "1"), ("-1", "1")):
        assert 1 not in farkas.excess(problem, region, {"1": first, "2": second})[1]


def test_a_peak_is_the_maximum_on_its_interval():
    points = [Fraction(k, 2) for k in (-4, -1, 0, 1, 4)]
    for left, right, low, high in product((-1, 0, 1), (-1, 0, 1), points, points):
        if low <= high:
            values = [z * (right if z > 0 else left) for z in points if low <= z <= high]
            assert farkas._peak(Fraction(left), Fraction(right), (low, high)) == max(values)


def test_an_identity_unit_passes_a_multiplier_on_unchanged():
    first = RAMP.layers[0]
    network = Network((Layer(first.weight, (Fraction(-3),), (IDENTITY,)), *RAMP.layers))
    problem, region = posed(network, (1, 2))
    assert farkas.excess(problem, region, {"2": "1"})[0] == 1
