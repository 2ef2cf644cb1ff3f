"""The cases of a node cover it."""

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.proof import decode
from checker.kernel.rules import branching
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import (
    ABSOLUTE,
    KINKED,
    affine,
    certificate,
    node,
    posed,
    reject,
    sos,
)


def test_a_batch_splits_as_its_regions_do_alone():
    problem, region = posed(ABSOLUTE, (-1, 2))
    together = branching.split(problem, region.take([0, 0, 0]), np.array([0, 1, 2]))
    for unit in range(3):
        alone = branching.split(problem, region, np.array([unit]))
        assert [part[2 * unit : 2 * unit + 2].tolist() for part in together] == [part.tolist() for part in alone]
    with pytest.raises(Rejected, match="only a bounded input or an unstable ReLU"):
        branching.split(problem, region.take([0, 0]), np.array([0, 3]))


@pytest.mark.parametrize("weight", [1, -1])
def test_a_vertex_has_both_signs(weight):
    line = affine([[weight]])
    reject(line, certificate(line, 0, [node("vertices", 2), sos(0, {}), sos(0, {})], norm="1"), "not positive")


def test_a_flat_unit_leaves_its_region_inhabited():
    problem, region = posed(KINKED, (-1, 1))
    for unit in 1, 2:
        region = branching.split(problem, region.take([-1]), np.array([unit]))
    region = root(problem).region._replace(slope_lower=region.slope_lower[1:], slope_upper=region.slope_upper[1:])
    flat = node("flat", 1, multipliers={"1": "1", "2": "1"}, phases={"2": 0})
    (child,) = decode(flat, problem).cases(problem, Case(Goal.whole(problem), region))
    assert not child.region.empty.any()
