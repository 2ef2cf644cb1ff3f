"""Forged layer-by-layer leaves, each beside an honest twin."""

from fractions import Fraction

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Hints, Seal
from checker.kernel.model.activations import IDENTITY
from checker.kernel.problem import Problem
from checker.kernel.rules import ellipsoid
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import (
    RAMP,
    accept,
    affine,
    certificate,
    integer_operator,
    reject,
    unscaled,
)
from tests.networks import network_of, question_for

START = 1 << 20
SHIFT = 2 * (40 + 16)  # undoes the binary places of a link's weights and slopes


def step(kind, *numbers, shift=SHIFT):
    return {"kind": kind, "numbers": list(numbers), "shift": shift}


def document(network, bound, steps, question=None, **more):
    leaf = {"rule": "layers", "bound": bound, "bits": 40, "factor_bits": 0, "start": [START] * network.inputs}
    return certificate(network, 99, [leaf | {"steps": steps} | more], **question or {})


# The ramp has five links: T, its two layers, C and the goal's row. Its ReLU is on the third.
SPARSE = [step("sparse", 1)] * 5
DENSE = [step("dense"), step("dense"), step("dense", START + 4), step("dense"), step("dense")]
FORMS = [[[START // 2 + k]] for k in range(1, 6)]


def with_step(steps, k, new):
    return [*steps[:k], new, *steps[k + 1 :]]


@pytest.mark.parametrize(
    ("steps", "change", "reason"),
    [
        (SPARSE, {"bound": "0.9999"}, "exceeds the leaf's bound"),
        (SPARSE, {"bound": "-2"}, "exceeds the leaf's bound"),
        (SPARSE, {"bits": 15}, "a leaf's bits"),
        (SPARSE, {"start": [0]}, "must hold integers from 1"),
        (SPARSE, {"start": [True]}, "must hold integers from 1"),
        (SPARSE, {"start": []}, "has 0 entries, not 1"),
        (SPARSE[:4], {}, "end before the last layer"),
        ([*SPARSE, SPARSE[0]], {}, "beyond the last layer"),
        (with_step(SPARSE, 4, step("sparse", -1)), {}, "must hold integers from 1"),
        (with_step(SPARSE, 4, step("sparse", 1, shift=-1)), {}, "a step's shift"),
        (with_step(SPARSE, 4, step("skip", 1)), {}, "the kind of a step"),
        ([*SPARSE, step("diagonal", START)], {}, "diagonal already"),
        (DENSE, {"sealed": FORMS[:4]}, "lacks a sealed matrix"),
        (DENSE, {"sealed": [*FORMS, FORMS[0]]}, "a matrix too many"),
        (DENSE, {"sealed": [*FORMS[:4], FORMS[2]]}, "a layer's block is not positive"),
        (DENSE, {"sealed": [[[START // 2]], *FORMS[1:]]}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", 0)), {"sealed": FORMS}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", 2 * START)), {"sealed": FORMS}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", -1)), {"sealed": FORMS}, "must hold integers from 0"),
        (with_step(DENSE, 2, step("dense")), {"sealed": FORMS}, "has 0 numbers, not 1"),
        (with_step(DENSE, 4, SPARSE[0]), {"sealed": FORMS[:4]}, "needs a diagonal form"),
        ([*DENSE, step("diagonal", START + 9, shift=0)], {"sealed": FORMS}, "less the dense one is not positive"),
    ],
)
def test_a_forged_leaf_is_rejected(steps, change, reason):
    accept(RAMP, document(RAMP, "1.0001", SPARSE))
    accept(RAMP, document(RAMP, "1.0001", [*DENSE, step("diagonal", START + 10, shift=0)], sealed=FORMS))
    reject(RAMP, document(RAMP, **{"bound": "1.0001"} | change, steps=steps), reason)


@pytest.mark.parametrize(
    ("norm", "output_norm", "true"), [("inf", "inf", 2), ("2", "2", 2), ("inf", "1", 4), ("2", "1", "2.8285")]
)
def test_the_bound_follows_both_norms(norm, output_norm, true):
    network, question = affine([[1, 1], [1, 1]]), {"norm": norm, "output_norm": output_norm}
    steps = [step("sparse", 1, 1)] * 4
    accept(network, document(network, str(Fraction(true) * Fraction(1415, 1000)), steps, question))
    reject(network, document(network, str(Fraction(true) * Fraction(999, 1000)), steps, question), "exceeds")


def test_a_dense_last_form_serves_only_the_maximum_norm():
    network = affine([[1], [1]])
    steps = [step("sparse", 1), step("sparse", 1, 1), step("sparse", 1, 1), step("dense")]
    sealed = [[[START + 9], [START + 9]]]
    accept(network, document(network, "2", steps, sealed=sealed))
    reject(network, document(network, "2", steps, {"output_norm": "2"}, sealed=sealed), "must be diagonal")


def test_what_rounding_takes_from_a_weight_is_charged():
    network, steps = affine([[2.0**-41]]), [step("sparse", 1, shift=0)] * 4
    accept(network, document(network, "0.001", steps))
    reject(network, document(network, f"1/{2**41 + 1}", steps), "exceeds")


def test_a_block_has_a_largest_order(monkeypatch):
    monkeypatch.setattr(ellipsoid, "MAX_ORDER", 1)
    reject(RAMP, document(RAMP, "2", DENSE, sealed=FORMS), "has order above")


def test_no_size_of_a_form_or_a_shift_rounds_the_bound_to_zero():
    for change in {"start": [1 << 200]}, {"steps": with_step(SPARSE, 4, step("sparse", 1, shift=999))}:
        reject(RAMP, document(RAMP, "0.99", **{"steps": SPARSE} | change), "exceeds")


def test_the_first_form_is_scaled_by_its_smallest_entry():
    network, steps = affine([[1, 0]]), [step("sparse", 1, 1), *SPARSE[:3]]
    accept(network, document(network, "1.001", steps, {"norm": "2"}, start=[START, 4 * START]))
    reject(network, document(network, "0.999", steps, {"norm": "2"}, start=[START, 4 * START]), "exceeds")


def test_the_charge_is_enough_for_the_weight_at_which_it_is_tight():
    weight, depth = 257 / 2**16 - 2**-50, 12
    network = network_of(*[([[weight]], [0])] * depth, activation=IDENTITY)
    true, steps = Fraction(weight) ** depth, [step("sparse", 1, shift=0)] * (depth + 3)
    accept(network, document(network, str(true * Fraction(101, 100)), steps, bits=16))
    reject(network, document(network, str(true * Fraction(9999, 10000)), steps, bits=16), "exceeds")


def test_a_unit_with_negative_slopes_is_live():
    problem = Problem(RAMP, question_for(RAMP), unscaled(RAMP))
    low, high, least, most = root(problem).region
    region = Regions(low, high, least.replaced((0, 1), -9), most.replaced((0, 1), 0))
    assert ellipsoid.links(problem, Case(Goal.whole(problem), region), 16)[1].live.all()


def dense_step(link, form, multipliers, half):
    given, hints = ellipsoid.EllipsoidStep("dense", Integers.of(multipliers), 0), Hints(Seal(0, [half]), None)
    return ellipsoid._dense_step(link, Integers.of(form), Integers.zeros(len(half)), given, hints)[0]


@pytest.mark.parametrize("weight", [np.eye(9, dtype=int), np.arange(81).reshape(9, 9)], ids=["sparse", "dense"])
def test_a_dense_step_from_a_diagonal_form_needs_exactly_the_gram_matrix(weight):
    ones, form = Integers.of([1] * 9), np.arange(2, 20, 2)
    link, gram = ellipsoid.Link(ones, ones, integer_operator(weight), np.ones(9, bool)), (weight * form) @ weight.T
    half = [[*row[:i], row[i] // 2] for i, row in enumerate(gram.tolist())]
    assert dense_step(link, form, [], half).tolist() == gram.tolist()
    half[4][4] -= 1
    with pytest.raises(Rejected, match="a layer's block"):
        dense_step(link, form, [], half)


def test_a_slope_of_one_last_place_is_live_and_unstable():
    problem = Problem(RAMP, question_for(RAMP), unscaled(RAMP))
    region = root(problem).region
    case = Case(Goal.whole(problem), region._replace(slope_upper=region.slope_upper.replaced((0, 1), 1)))
    _, before, link, *_ = ellipsoid.links(problem, case, 16)
    assert before.live.all()
    with pytest.raises(Rejected, match="has 0 numbers, not 1"):
        dense_step(link, [[1]], [], [[0]])


@pytest.mark.parametrize("multiplier", [1, 2, 4, 8])
def test_a_dense_step_covers_the_largest_slope(multiplier):
    """With slopes in [1, 2] and the form 1, the next form is at least 4."""
    link = ellipsoid.Link(Integers.of([1]), Integers.of([2]), integer_operator([[1]]), np.ones(1, bool))

    def to(half):
        return dense_step(link, [[1]], [multiplier], [[half]])

    assert to(4).item(0, 0) == 8
    with pytest.raises(Rejected, match="a layer's block"):
        to(1)
