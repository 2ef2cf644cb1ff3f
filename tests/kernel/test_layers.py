"""Forged layer-by-layer leaves, each beside an honest twin."""

from fractions import Fraction

import pytest

from checker.kernel import layers
from tests.kernel.forge import RAMP, accept, affine, certificate, reject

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
        (DENSE, {"sealed": FORMS[:4]}, "the sealed form"),
        (DENSE, {"sealed": [*FORMS, FORMS[0]]}, "a matrix too many"),
        (DENSE, {"sealed": [*FORMS[:4], FORMS[2]]}, "a layer's block is not positive"),
        (DENSE, {"sealed": [[[START // 2]], *FORMS[1:]]}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", 0)), {"sealed": FORMS}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", 2 * START)), {"sealed": FORMS}, "a layer's block is not positive"),
        (with_step(DENSE, 2, step("dense", -1)), {"sealed": FORMS}, "must hold integers from 0"),
        (with_step(DENSE, 2, step("dense")), {"sealed": FORMS}, "has 0 entries, not 1"),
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
    monkeypatch.setattr(layers, "MAX_ORDER", 1)
    reject(RAMP, document(RAMP, "2", DENSE, sealed=FORMS), "has order above")
