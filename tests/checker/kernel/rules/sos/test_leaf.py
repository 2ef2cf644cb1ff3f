"""Forged sum-of-squares leaves and cuts, each beside an honest twin."""

from dataclasses import replace
from fractions import Fraction

import pytest

from checker.kernel.exact import polynomials
from checker.kernel.model.activations import Smooth
from checker.kernel.rules.sos import cuts, forms
from checker.kernel.rules.sos import leaf as leaves
from tests.checker.kernel.forge import (
    LINEAR,
    RAMP,
    accept,
    affine,
    certificate,
    node,
    proves_exactly,
    reject,
    sos,
    split,
)
from tests.networks import network_of

HALF, TINY = Fraction(1, 2), Fraction(1, 2**80)
CUBE = "low t0 * high t0"
# 1 - d = (1 - t²)/2 + d (t - d) + (t - d)²/2 + (1 - d)²/2
RAMP_PROOF = {CUBE: HALF, "sector 1": 1}
NOT_PSD = "the leaf's matrix Q is not positive semidefinite"


def ramp(*more, bound=1, network=RAMP, **question):
    return certificate(network, 1, [sos(bound, RAMP_PROOF, *more)], **question)


def square(gram, basis=("1", "t0"), times="1"):
    return {"squares": [{"times": times, "basis": list(basis), "gram": [list(map(str, row)) for row in gram]}]}


def test_a_leaf_proves_its_bound_and_nothing_below():
    proves_exactly(RAMP, 1, [sos(1, RAMP_PROOF)])
    reject(RAMP, ramp(bound=1 - TINY), NOT_PSD)
    for multipliers in {}, {CUBE: HALF}, {"sector 1": 1}:
        reject(RAMP, certificate(RAMP, 1, [sos(1, multipliers)]), NOT_PSD)


def test_a_violation_in_the_last_leaf_is_found():
    reject(RAMP, certificate(RAMP, 1, [split(1), LINEAR, sos(HALF, {CUBE: HALF})]), NOT_PSD)
    accept(RAMP, certificate(RAMP, 1, [split(1), LINEAR, sos(1, {CUBE: HALF})]))


def test_a_fixed_direction_keeps_its_sign():
    line, direction = affine([[1]]), node("direction", 2, index=0)
    proves_exactly(line, 1, [direction, sos(-1, {}), sos(1, {})])
    reject(line, certificate(line, 1, [direction, sos(-1, {}), sos(-1, {})]), NOT_PSD)


def test_what_rounding_hides_is_charged_to_the_bound():
    line, direction = affine([[1 + 2**-40]]), node("direction", 2, index=0)
    accept(line, certificate(line, 2, [direction, LINEAR, sos("1.0001", {})]))
    reject(line, certificate(line, 2, [direction, LINEAR, sos(1, {})]), NOT_PSD)


def test_the_bilinear_objective_proves_the_same_bound():
    multipliers = {CUBE: HALF, "sign 1": Fraction(1, 4)}
    proves_exactly(RAMP, Fraction(5, 4), [sos("5/4", multipliers, bilinear=True)])
    reject(RAMP, certificate(RAMP, 1, [sos("0.99", multipliers, bilinear=True)]), NOT_PSD)


def test_several_rows_are_bounded_in_their_norm():
    network = affine([[3], [-4]])
    proves_exactly(network, 5, [sos(5, {"ball": 25})], norm="2")
    reject(network, certificate(network, 5, [sos(5 - TINY, {"ball": 25})], norm="2"), NOT_PSD)
    reject(network, certificate(network, 5, [sos(-5, {"ball": 25})], norm="2"), "the bound on a norm is negative")
    reject(network, certificate(network, 5, [sos(5, {"ball": 25}, bilinear=True)], norm="2"), "a goal with one row")
    reject(network, certificate(network, 5, [sos(5, {"ball": 25})], norm="1"), NOT_PSD)
    signs = {"ball": "7/2", "low y0 * high y0": "3/2", "low y1 * high y1": 2}
    proves_exactly(network, 7, [sos(7, signs)], norm="1")


def test_the_cube_does_not_lie_in_the_ball():
    network, leaf = affine([[3, 4]]), sos(5, {"ball": "5/2"})
    proves_exactly(network, 5, [leaf], norm="2")
    reject(network, certificate(network, 5, [leaf]), "do not lie in the Euclidean ball")


def test_only_an_equality_takes_a_negative_multiplier_or_a_polynomial():
    def pair(name):
        return ramp({"multipliers": {name: "-1"}}, {"multipliers": {name: "1"}})

    def times(name):
        return ramp({"equalities": {name: {"1": "-1"}}}, {"multipliers": {name: "1"}})

    for name in "sign 1", "low t0 * define o0":
        accept(RAMP, pair(name))
        accept(RAMP, times(name))
    for name in "sector 1", CUBE, "1":
        reject(RAMP, pair(name), "is negative")
        reject(RAMP, times(name), "is no equality")


def test_a_cut_of_higher_degree_must_cancel_exactly():
    cut = square([[1]], ["s1*t0"]) | {"equalities": {"sign 1": {"t0*t0": "1"}}}  # t²
    accept(RAMP, certificate(RAMP, 2, [sos(2, {CUBE: "3/2", "sector 1": 1}, cut)]))
    cut["equalities"]["sign 1"]["t0*t0"] = str(1 + TINY)
    reject(RAMP, ramp(cut), "cut 1 is not quadratic")


@pytest.mark.parametrize(
    ("cut", "reason"),
    [
        (square([[1, 1], [1, 1 - TINY]]), "the Gram matrix of '1' is not positive semidefinite"),
        (square([[0, 0, 0], [0, 1, 2], [0, 2, 1]], ["1", "t0", "d1"]), "Gram matrix of '1' is not positive"),
        (square([[1, 1], [0, 1]]), "not symmetric"),
        (square([[1], [0, 1]]), "has 1 entries, not 2"),
        (square([[1, 0], [0, 1, -9]]), "has 3 entries, not 2"),
        (square([[1, 0]]), "has 1 entries, not 2"),
        (square([], []), "a basis is empty"),
        ({"squares": [*square([[1]], ["1"])["squares"], *square([[-1]], ["1"])["squares"]]}, "Gram matrix of '1'"),
        ({"squares": [{"times": "1", "basis": ["1"]}]}, "has no field 'gram'"),
        (square([[1]], ["t0^2"]), "is no monomial"),
        (square([[1]], [""]), "is no monomial"),
        (square([[1]], ["*".join(["t0"] * 33)]), "is no monomial"),
        (square([[1]], ["1"], " * ".join(["low t0"] * 33)), "a product has over"),
        ({"polynomial": {"1": "-1"}}, "must be a known one"),
        ({"multipliers": {"sector 1": 0.0}}, "holds a rational"),
    ],
)
def test_a_forged_cut_is_rejected(cut, reason):
    accept(RAMP, certificate(RAMP, 9, [sos(9, {CUBE: 2, "sector 1": 1}, square([[1, 1], [1, 1]]))]))
    reject(RAMP, certificate(RAMP, 9, [sos(9, {CUBE: 2, "sector 1": 1}, cut)]), reason)


@pytest.mark.parametrize("atom", ["q0", "r0", "t1", "o1", "y1", "e9", "s0", "d2", "w0", "z0", "x1", "z1", "a1", "x0"])
def test_an_unknown_atom_is_rejected(atom):
    def document(name):
        return certificate(RAMP, 9, [sos(9, {CUBE: 2, "sector 1": 1}, square([[1]], [name]))])

    accept(RAMP, document("w1"))
    reject(RAMP, document(atom), "there is no atom")


def using(name, network=RAMP, **question):
    leaf = sos(2, RAMP_PROOF, {"multipliers": {name: "0"}})
    return certificate(network, 2, [leaf], **question)


@pytest.mark.parametrize("name", ["", "sector 01", "sector 2", "sector 0", "sector 9", "low w1", "define a1", "x 1"])
def test_an_unknown_constraint_is_rejected(name):
    accept(RAMP, using("sector 1", box=(-1, 1)))
    reject(RAMP, using(name, box=(-1, 1)), "there is no constraint")


VALUED = [f"{rule} 1" for rule in ("phase", "on", "off", "above", "relu", "value", "valued", "cross", "crossed")]


@pytest.mark.parametrize("name", [*VALUED, "low z1", "high z1", "high a1", "low x0", "define a0", "define z1"])
def test_no_constraint_mentions_a_value_that_is_unbounded_or_unknown(name):
    accept(RAMP, using(name, box=(-1, 1)))
    unknown = replace(RAMP, has_biases=False)
    reject(RAMP, using(name, box=(-1, None)), "there is no constraint")
    reject(unknown, using(name, unknown), "there is no constraint")


@pytest.mark.parametrize("name", [*VALUED, "sign 1", "switch 1", "gated 1", "low a1", "define a1"])
def test_a_smooth_unit_has_none_of_a_relus_constraints(name):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("tanh"))
    accept(network, using("gate 1", network, box=(-1, 1)))
    reject(network, using(name, network, box=(-1, 1)), "there is no constraint")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"bits": 16}, "a leaf's bits"),
        ({"bits": 10**9}, "a leaf's bits"),
        ({"factor_bits": -1}, "factor_bits"),
        ({"bilinear": 0}, "true or false"),
        ({"cuts": {}}, "must be a list"),
        ({"sealed": [[]]}, "a matrix too many"),
        ({"Q": []}, "must be a known one"),
    ],
)
def test_a_forged_field_of_a_leaf_is_rejected(change, reason):
    accept(RAMP, certificate(RAMP, 1, [sos(1, RAMP_PROOF, bits=17, sealed=[])]))
    reject(RAMP, certificate(RAMP, 1, [sos(1, RAMP_PROOF) | change]), reason)


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [
        (forms, "MAX_ENTRIES", "too many variables"),
        (leaves, "MAX_ORDER", "has order above"),
        (polynomials, "MAX_PRODUCTS", "terms"),
    ],
)
def test_the_limits_of_size_are_enforced(monkeypatch, module, limit, reason):
    accept(RAMP, ramp())
    monkeypatch.setattr(module, limit, 2)
    reject(RAMP, ramp(), reason)


def test_a_multiplier_scales_each_coefficient():
    constraint = cuts.Constraint(polynomials.polynomial((2, "x"), (-3,)), equality=True)
    for cut in {"multipliers": {"name": "5"}}, {"equalities": {"name": {"1": "5"}}}:
        assert cuts.Cut.decode(cut).expanded(lambda _: constraint, None) == polynomials.polynomial((10, "x"), (-15,))


def test_a_cubic_term_is_not_read_as_a_quadratic_one():
    reject(RAMP, ramp({"multipliers": {"low t0 * low t0 * high t0": "1"}}), "cut 1 is not quadratic")


def test_the_bilinear_objective_is_held_to_the_bound_and_not_to_its_square():
    reject(RAMP, certificate(RAMP, 1, [sos(-9, {CUBE: HALF, "sign 1": Fraction(1, 4)}, bilinear=True)]), NOT_PSD)


def test_only_a_straight_unit_is_defined_by_its_slope():
    accept(RAMP, using("define a2", box=(-1, 1)))
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("elu", (Fraction(1),)))
    reject(network, certificate(network, 2, [sos(2, {"define a1": 0})], box=(1, 2)), "there is no constraint")
