"""The two checkers judge the leaves for large networks alike, to the last bit."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from certify.bounds.unstable.solver import UnstableUnits
from certify.runtime.budget import Budget
from checker.errors import Rejected
from checker.kernel import Claim, Norm
from checker.kernel.problem import Problem
from checker.kernel.proof import Proof, decode
from checker.kernel.rules.crown import root
from checker.kernel.rules.unstable.cuts import covector_chords
from checker.kernel.rules.unstable.tangents import TangentMatrix
from tests.checker.kernel import forge
from tests.networks import random_network
from tests.proofs.both import agree, both_prove_exactly, claiming, objection
from tests.proofs.proofs import proved
from tests.proofs.test_leaves import FEW, RANDOMS, slot_in, with_entry


def gradient(random, problem):
    share = random.choice((0, 0.5, 1))
    return {"rule": "gradient", "units": [j for j in range(problem.size) if random.random() < share]}


def forward(random, _):
    return {"rule": "forward", "apart": random.random() < 0.7}


def coupled(*_):
    return {"rule": "coupled"}


def with_leaves(network, certificate, leaf):
    """Each leaf that bounds a goal is replaced, after the rule `rows` where that is needed."""
    problem = Problem(network, Claim.from_json(certificate["claim"]).question, certificate["arithmetic"])
    tree = Proof(problem, certificate["proof"])

    def below(index, case):
        node = certificate["proof"][index]
        if tree.children[index] or node["rule"] == "empty":
            children = sorted(tree.step(index, case, None), key=lambda child: child[0]) if tree.children[index] else ()
            return [node, *(found for child in children for found in below(*child))]
        if not objection(decode(new := leaf(problem), problem).bound, problem, case, None):
            return [new]
        rows = decode({"rule": "rows", "cases": 1}, problem).cases(problem, case)
        return [{"rule": "rows", "cases": len(rows)}, *(leaf(problem) for _ in rows)]

    return certificate | {"proof": below(0, root(problem))}


@pytest.mark.parametrize("leaf", [gradient, forward, coupled])
@FEW
@given(proved, RANDOMS)
def test_both_find_the_same_bound(leaf, case, random):
    network, certificate = case
    try:
        certificate = with_leaves(network, certificate, lambda problem: leaf(random, problem))
        upper = forge.kernel_bound(network, certificate)
    except Rejected:
        assume(False)
    both_prove_exactly(network, certificate, upper)


@pytest.mark.parametrize(
    ("leaf", "valid"),
    [
        ({"rule": "gradient", "units": [0, 1, 2]}, True),
        *(({"rule": "gradient", "units": units}, False) for units in ([1, 1], [1, 0], [-1], [99], [True], None)),
        ({"rule": "gradient"}, False),
        ({"rule": "forward", "apart": False}, True),
        ({"rule": "forward", "apart": 1}, False),
        ({"rule": "coupled"}, True),
        ({"rule": "coupled", "units": []}, False),
    ],
)
def test_both_read_a_node_alike(leaf, valid):
    assert agree(forge.RAMP, forge.certificate(forge.RAMP, 2, [leaf], box=(-1, 1))) == valid


def test_both_want_one_row_and_the_coupled_leaf_a_box():
    network = random_network((2, 3, 2))
    for leaf in {"rule": "gradient", "units": []}, coupled():
        assert not agree(network, forge.certificate(network, 10**6, [leaf], box=(-1, 1)))
    assert not agree(forge.RAMP, forge.certificate(forge.RAMP, 2, [coupled()]))


def any_unstable_leaf(random, slot):
    """Its scales fall so fast from layer to layer that the matrix has a small norm. It has cuts where they apply."""
    problem, (goal, region) = slot.problem, slot.case
    free, units = problem.dimension - len(goal.fixed), np.flatnonzero(region.unstable[0])
    layers = np.searchsorted([stage.units.stop for stage in problem.stages], units, "right").tolist()
    leaf = {"rule": "unstable", "bound": str(2**100), "bits": random.choice((16, 23, 50)), "factor_bits": 20}
    if problem.question.norm is Norm.INF and len(goal.rows) == 1 and random.random() < 0.8:
        sides = [[i for i in range(free) if random.random() < 0.5] for _ in range(2 * len(units))]
        numbers = [[random.randint(-99, 99) for _ in side] for side in sides]
        leaf["cuts"] = {"bits": random.choice((7, 16)), "directions": sides, "numbers": numbers}

    def scales(*places):
        return [random.randint(1 << place, 2 << place) for place in places]

    directions = scales(*[60] * (free + bool(goal.fixed or "cuts" in leaf)))
    rows = scales(*[0] * len(goal.rows))
    return leaf | {"directions": directions, "units": scales(*(48 - 10 * k for k in layers)), "rows": rows}


@FEW
@given(proved, RANDOMS)
def test_both_find_the_same_errors_and_the_same_norm_over_the_unstable_units(case, random):
    slot = slot_in(*case, random)
    leaf = any_unstable_leaf(random, slot)
    assume(not objection(slot.bound, leaf))
    problem, node = slot.problem, decode(leaf, slot.problem)
    free = problem.dimension - len(slot.case.goal.fixed)
    injection = node.cuts and node.cuts.injection(problem, covector_chords(problem, slot.case), free, node.bits)
    squared = node.squared_bound(problem, TangentMatrix(problem, slot.case, node.bits, injection).errors())
    below = math.isqrt(int(squared * 4**200))
    assert slot.agree(leaf | {"bound": str(Fraction(below + 1, 2**200))})
    assert not slot.agree(leaf | {"bound": str(Fraction(below - 1, 2**200))})
    largest = with_entry(leaf, ("rows", 0), 2**62)
    if objection(slot.bound, largest):
        slot.require_same_edge(lambda n: with_entry(leaf, ("rows", 0), n), leaf["rows"][0], 2**62)


@FEW
@given(st.sampled_from(["bits", "directions", "numbers", "sides"]), RANDOMS)
def test_both_read_the_cuts_alike(part, random):
    network = random_network((3, 2, 1))
    slot = slot_in(network, forge.certificate(network, 0, bits=26))
    while "cuts" not in (leaf := any_unstable_leaf(random, slot)):
        pass
    cuts = leaf["cuts"] = {"bits": 7, "directions": [[0, 2], [1]], "numbers": [[5, -9], [3]]}
    assert slot.agree(leaf)
    changes = {
        "bits": [{"bits": -1}, {"bits": leaf["bits"] + 1}, {"bits": leaf["bits"]}],
        "directions": [{"directions": [side, [1]]} for side in ([2, 0], [2, 2], [0, 3], [0], [1, 2])],
        "numbers": [{"numbers": rows} for rows in ([[5, -9]], [[5], [3]], [[5, 2**31 + 1], [3]], [[0, 0], [0]])],
        "sides": [{"directions": [*[[]] * 4, side], "numbers": [*[[]] * 4, side]} for side in ([], [1])],
    }
    slot.agree(leaf | {"cuts": cuts | random.choice(changes[part])})


def test_both_stretch_the_sealed_factor_over_the_unstable_units_equally_far():
    network = random_network((12, 14, 10, 1))
    slot = slot_in(network, forge.certificate(network, 0, bits=26, box=(-1, 1)))
    *_, proof = UnstableUnits(0.05).solve(slot.problem, slot.case, Budget())
    leaf = slot.sealed(proof.nodes[0])
    assert "cuts" in leaf
    entry = leaf["sealed"][0][-1][0]
    slot.require_same_edge(lambda n: with_entry(leaf, ("sealed", 0, -1, 0), n), entry, entry + 2**24)
    assert not slot.agree(leaf | {"sealed": []})
    assert not slot.agree(leaf | {"sealed": leaf["sealed"] * 2})
    assert not agree(network, claiming(slot.holding(leaf), upper=proof.bound * Fraction(999, 1000)))
