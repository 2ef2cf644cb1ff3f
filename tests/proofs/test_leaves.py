"""The two checkers judge sum-of-squares and layer-by-layer leaves alike.

Each leaf is pushed to the last value that the kernel accepts, so one rounding done otherwise would show.
"""

import copy
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple
from unittest import mock

import pytest
from flint import fmpq_mat
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from certify.bounds.ellipsoid.solvers import Layerwise, Product
from certify.bounds.sdp.solvers import HR2
from certify.runtime.budget import Budget
from checker.elaborate.sealing import seal
from checker.kernel import Claim
from checker.kernel.problem import Problem
from checker.kernel.proof import Proof, decode
from checker.kernel.rules.case import Case
from checker.kernel.rules.crown import root
from checker.kernel.rules.sos import leaf as sos
from checker.kernel.rules.sos.constraints import System
from tests.checker.kernel import forge
from tests.networks import random_network
from tests.proofs.both import agree, claiming, objection
from tests.proofs.proofs import proved

FEW = settings(max_examples=settings().max_examples // 3)
RANDOMS = st.randoms(use_true_random=True)
OF_UNITS = ("sector", "gate", "sign", "switch", "gated", "phase", "on", "off", "above")
OF_UNITS += ("relu", "value", "valued", "cross", "crossed")


class Slot(NamedTuple):
    """A place for a leaf in a certificate whose claim any leaf reaches."""

    certificate: Any
    node: int
    problem: Problem
    case: Case

    def holding(self, leaf):
        proof = self.certificate["proof"]
        return self.certificate | {"proof": [*proof[: self.node], leaf, *proof[self.node + 1 :]]}

    def agree(self, leaf):
        return agree(self.problem.network, self.holding(leaf))

    def bound(self, leaf):
        return decode(leaf, self.problem).bound(self.problem, self.case, None)

    def sealed(self, leaf):
        return seal(self.problem.network, self.holding(leaf))["proof"][self.node]

    def require_same_edge(self, leaf_at, accepted, rejected):
        while abs(accepted - rejected) > 1:
            middle = (accepted + rejected) // 2
            fails = objection(self.bound, leaf_at(middle))
            accepted, rejected = (accepted, middle) if fails else (middle, rejected)
        assert self.agree(leaf_at(accepted))
        assert not self.agree(leaf_at(rejected))


def slot_in(network, certificate, random=None):
    problem = Problem(network, Claim.from_json(certificate["claim"]).question, certificate["arithmetic"])
    tree, node, case = Proof(problem, certificate["proof"]), 0, root(problem)
    while tree.children[node]:
        node, case = random.choice(tree.step(node, case, None))
    return Slot(claiming(certificate, upper=2**400), node, problem, case)


def names(problem):
    """Every name of a constraint, whether or not it exists."""
    units = range(problem.size + 1)
    of_atoms = [f"{rule} {kind}{j}" for rule, kind, j in product(("define", "low", "high"), "txzawesdoy", units)]
    return ["ball", *of_atoms, *(f"{rule} {j}" for rule, j in product(OF_UNITS, units))]


def using_every_constraint(random, slot):
    """Large multipliers bound each variable, which leaves room for a small one on every constraint."""
    problem, system = slot.problem, System(slot.problem, *slot.case)
    present = [name for name in names(problem) if not objection(system.constraint, name)]
    multipliers = {name: Fraction(random.randint(1, 20), 7) for name in present}
    for k, stage in enumerate(reversed(problem.stages)):
        opened = [j for j in range(stage.units.start, stage.units.stop) if system.unstable[j]]
        multipliers |= {f"sector {j}": 2 ** (50 + 20 * k) for j in opened}
    for rule, _, atom in (name.partition(" ") for name in present):
        if rule == "low" and (atom[0] in "txsy" or (atom[0] == "a" and system.unstable_relu[int(atom[1:])])):
            multipliers[f"low {atom} * high {atom}"] = 2**170
    bilinear = len(slot.case.goal.rows) == 1 and random.random() < 0.5
    return forge.sos(2**300, multipliers, bits=problem.bits + random.choice((1, 9)), bilinear=bilinear)


def require_same_room(random, slot):
    leaf = using_every_constraint(random, slot)
    with mock.patch.object(sos, "require_psd") as spy:
        slot.bound(leaf)
    ((q,),) = spy.call_args.args[0]
    used = q.data.any(0)
    room = 1 / fmpq_mat(q[used][:, used].tolist()).inv().entries()[-1]
    most = int((room / (2 * 4 ** leaf["bits"])).floor())

    def spending(amount):
        return leaf | {"cuts": [*leaf["cuts"], {"multipliers": {"1": str(Fraction(amount, 2 ** leaf["bits"]))}}]}

    assert slot.agree(spending(most))
    assert not slot.agree(spending(most + 1))


@given(proved, RANDOMS)
def test_both_find_the_same_room_in_the_constant_of_q(case, random):
    slot = slot_in(*case, random)
    assume(slot.problem.size <= 18)
    require_same_room(random, slot)


@FEW
@given(proved, RANDOMS)
def test_both_know_the_same_constraints(case, random):
    slot = slot_in(*case, random)
    assume(slot.problem.size <= 14)
    leaf, system = using_every_constraint(random, slot), System(slot.problem, *slot.case)
    absent = [name for name in names(slot.problem) if objection(system.constraint, name)]
    for name in random.sample(absent, 5):
        assert not slot.agree(leaf | {"cuts": [*leaf["cuts"], {"multipliers": {name: "0"}}]})


def square(basis, gram, times="1"):
    return {"squares": [{"times": times, "basis": basis, "gram": [list(map(str, row)) for row in gram]}]}


@pytest.mark.parametrize(
    ("cut", "valid"),
    [
        ({}, True),
        ({"other": []}, False),
        ({"multipliers": {"low t0": "-1/8"}}, False),
        ({"multipliers": {"sign 1 * low t0": "0", "sign 1": "-1/8"}}, True),
        ({"multipliers": {"low t0 * low t0 * low t0": "1/8"}}, False),
        *(({"multipliers": {name: "0"}}, False) for name in ("", "low t00", "low  t0", "low t0*low t0", "low t0 * ")),
        ({"multipliers": {" * ".join(["low t0"] * 32): "0"}}, True),
        ({"multipliers": {" * ".join(["low t0"] * 33): "0"}}, False),
        ({"equalities": {"low t0": {"1": "0"}}}, False),
        ({"equalities": {"sign 1": {"no_atom*t0": "1", "t0*no_atom": "-1"}}}, True),
        ({"equalities": {"define w1": {"no_atom": "1"}}}, False),
        ({"equalities": {"define w1": {"r0": "1"}}}, False),
        *(({"equalities": {"sign 1": {name: "0"}}}, False) for name in ("", "1*t0", "t0*", "t 0", "é", "a" * 65)),
        (square(["1", "t0"], [[1, "1/3"], ["1/3", "1/9"]]), True),
        (square(["1", "t0"], [[1, 1], [1, 1 - Fraction(1, 2**80)]]), False),
        (square(["1", "t0"], [[1, 1], [0, 1]]), False),
        (square(["1", "t0"], [[1, 0], [0]]), False),
        (square(["1", "t0", "s1"], [[0, 0, 0], [0, 1, 2], [0, 2, 1]]), False),
        (square(["1", "t0", "s1"], [[0, 0, 1], [0, 1, 0], [1, 0, 1]]), False),
        (square(["1", "t0", "s1"], [[1, 1, 0], [1, 1, 0], [0, 0, 0]]), True),
        (square(["1"], [[-1]], "sign 1"), False),
        (square([], []), False),
    ],
)
def test_both_judge_a_cut_alike(cut, valid):
    leaf = forge.sos(99, {"low t0 * high t0": 9, "sector 1": 1, "sign 1": 9}, cut)
    assert agree(forge.RAMP, forge.certificate(forge.RAMP, 99, [leaf])) == valid


def with_entry(leaf, path, value):
    container = leaf = copy.deepcopy(leaf)
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = value
    return leaf


@pytest.mark.parametrize("widths", [(7, 6, 1), (4, 5, 4, 1)])
def test_both_stretch_the_sealed_factor_of_hr2_equally_far(widths):
    network = random_network(widths)
    slot = slot_in(network, forge.certificate(network, 0, bits=26, box=(-1, 1)))
    *_, proof = HR2().solve(slot.problem, slot.case, Budget())
    leaf = slot.sealed(proof.nodes[-1])
    factor = leaf["sealed"][-1]
    for row in 0, len(factor) - 1:
        path, entry = ("sealed", -1, row, 0), factor[row][0]
        slot.require_same_edge(lambda n, path=path: with_entry(leaf, path, n), entry, entry + 2**20)
    assert not slot.agree(leaf | {"sealed": leaf["sealed"][:-1]})
    assert not slot.agree(leaf | {"sealed": [*leaf["sealed"], factor]})
    assert not slot.agree(with_entry(leaf, ("sealed", -1, 0), [0, *factor[0]]))


def coarsened(leaf):
    """With weights of so few bits that the charge for their rounding shows."""
    steps = copy.deepcopy(leaf["steps"])
    for step in steps:
        if step["kind"] != "diagonal":
            step["shift"] = max(0, step["shift"] - 2 * (leaf["bits"] - 16))
    steps[-1]["shift"] += steps[-1]["kind"] == "diagonal"
    return leaf | {"bits": 16, "steps": steps, "bound": str(4 * Fraction(leaf["bound"]))}


@FEW
@given(proved, RANDOMS, st.sampled_from([Layerwise(), Layerwise(), Product()]))
def test_both_shrink_the_forms_of_a_layers_leaf_equally_far(case, random, solver):
    slot = slot_in(*case, random)
    proof = next(solver.solve(slot.problem, slot.case, Budget()))
    assume([node["rule"] for node in proof.nodes] == ["layers"] and proof.bound > 0)
    leaf = coarsened(proof.nodes[0])
    assume(not objection(slot.sealed, leaf))
    leaf = slot.sealed(leaf)
    slot.require_same_edge(lambda n: leaf | {"bound": str(proof.bound * n / 2**28)}, 2**30, 0)
    if forms := [(k, rows[0][0]) for k, rows in enumerate(leaf.get("sealed", ())) if rows and rows[0]]:
        k, entry = random.choice(forms)
        slot.require_same_edge(lambda n: with_entry(leaf, ("sealed", k, 0, 0), n), entry, -1)
