"""Forged steps through convolutions, each beside an honest twin."""

from copy import deepcopy
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.elaborate.sealing import seal
from checker.errors import Rejected
from checker.kernel import IDENTITY, Integers
from checker.kernel.exact.psd import Hints, Seal
from checker.kernel.rules.frequencies import Grid, spectral_step
from tests.checker.kernel.forge import accept, affine, certificate, integer_operator, layer_with, reject
from tests.networks import network_of

START, SHIFT, LENGTH = 1 << 40, 2 * (40 + 16), 12
EYE = np.eye(LENGTH, dtype=int)


def line(channels=1, length=LENGTH, cell=1):
    return {"images": [{"shape": [channels, length], "cell": [cell]}]}


def step(kind, *numbers, torus=LENGTH + 1, before=1, after=1):
    grid = {"torus": [torus], "before": line(before), "after": line(after)}
    return {"kind": kind, "numbers": [int(n * START) for n in numbers], "shift": SHIFT} | grid


def diagonal(*numbers):
    return {"kind": "diagonal", "numbers": [int(n * START) for n in numbers], "shift": 0}


COPY = {"kind": "sparse", "numbers": [1] * LENGTH, "shift": SHIFT}


def document(network, bound, *steps):
    """The steps cross the layers. T, C and the goal's rows only copy."""
    leaf = {"rule": "layers", "bound": str(bound), "bits": 40, "factor_bits": 30, "start": [START] * LENGTH}
    return certificate(network, Fraction(bound), [leaf | {"steps": [COPY, *deepcopy(steps), COPY, COPY]}], norm="2")


# |1 - z²| is 2 at z = ±i, which a torus of 6 cells lacks: it finds only √3. The matrix has the norm 1.95.
DIFFERENCE = affine((np.eye(LENGTH, k=1) - np.eye(LENGTH, k=-1)).astype(int).tolist())
# On a torus, the second layer cancels the first. With padding, it returns one input.
SHIFTS = np.r_[np.eye(LENGTH, k=1, dtype=int), EYE].tolist(), np.c_[np.eye(LENGTH, k=-1, dtype=int), -EYE].tolist()
RECTIFIED = network_of(*((weight, [0] * len(weight)) for weight in SHIFTS))
CANCELLING = replace(RECTIFIED, layers=(layer_with(RECTIFIED.layers[0], [IDENTITY] * 24), RECTIFIED.layers[1]))
SPREAD = step("periodic", 1, after=2)


def test_a_spectral_step_pays_for_the_frequencies_that_it_leaves_out():
    accept(DIFFERENCE, document(DIFFERENCE, "2.01", step("spectral", 4.001, torus=6)), advisor=advise)
    reject(DIFFERENCE, document(DIFFERENCE, "1.9", step("spectral", 3.5, torus=6)), "not positive", advisor=advise)
    reject(DIFFERENCE, document(DIFFERENCE, "1.9", step("spectral", 3.5, torus=2)), "smaller than its stencil")


@pytest.mark.parametrize("steps", [[step("spectral", 3.95)], [step("periodic", 1), diagonal(3.95)]])
def test_a_torus_that_holds_the_layers_loses_nothing_more(steps):
    """Its best frequency gives 4 sin²(6π / 13) = 3.942."""
    accept(DIFFERENCE, document(DIFFERENCE, "1.99", *steps), advisor=advise)
    reject(DIFFERENCE, document(DIFFERENCE, "1.98", *steps), "exceeds the leaf's bound", advisor=advise)
    short = *steps[:-1], steps[-1] | {"numbers": [int(3.94 * START)]}
    reject(DIFFERENCE, document(DIFFERENCE, "1.99", *short), "not positive", advisor=advise)


def test_padding_counts_as_a_slope_of_zero():
    honest = SPREAD, step("periodic", 1.1, before=2), diagonal(1.1)
    accept(CANCELLING, document(CANCELLING, "1.1", *honest), advisor=advise)
    forged = SPREAD, step("periodic", before=2), diagonal(0.01)
    reject(CANCELLING, document(CANCELLING, "0.2", *forged), "has 0 numbers, not 1", advisor=advise)


def grid(matrix, before, after):
    return Grid.decode({"torus": [LENGTH + 1], "before": before, "after": after}, integer_operator(matrix))


@pytest.mark.parametrize(("slopes", "padded"), [((2, 3), [0, 3]), ((-3, -2), [-3, 0])])
def test_a_padded_channel_gains_the_slope_zero_on_either_side(slopes, padded):
    lower, upper = grid(SHIFTS[1], line(2), line()).slopes(*(Integers.zeros(24) + slope for slope in slopes))
    assert list(zip(lower.tolist(), upper.tolist(), strict=True)) == [tuple(padded), slopes]


def test_a_spectral_step_pays_for_rounding_its_scaled_weights():
    """A thousand entries of 2²⁸ / √1000 = 8488674.45 have the norm 2²⁸. The floor hides an excess of 0.45 in each."""
    row = grid([[1] * 1000], line(1000, 1), line(1, 1))._replace(torus=(1,))
    room, hints = Integers.of([(10 << 28) ** 2]), Hints(Seal(30, []), None)
    spectral_step(row, Integers.zeros(1000) + 84886700**2, room, hints)
    with pytest.raises(Rejected, match="not positive"):
        spectral_step(row, Integers.zeros(1000) + 84886749**2, room, hints)


@pytest.mark.parametrize("bits", [0, 15, 63])
def test_the_blocks_of_a_torus_take_factors_of_ordinary_length(bits):
    forged = document(DIFFERENCE, 2, step("spectral", 3.95))
    forged["proof"][0]["factor_bits"] = bits
    reject(DIFFERENCE, forged, "factor_bits from 16 to 62", advisor=advise)


HONEST = [SPREAD, step("periodic", 2, 2, before=2), diagonal(4.1)]


def images(*shapes, cell=1, **more):
    return {"images": [{"shape": shape, "cell": [cell]} for shape in shapes], **more}


@pytest.mark.parametrize(
    ("k", "change", "reason"),
    [
        (1, {"numbers": [2 * START, -1]}, "must hold integers from 0"),
        (1, {"numbers": [2 * START]}, "has 1 numbers, not 2"),
        (1, {"numbers": [2 * START, START // 2]}, "too small for its form"),
        (1, {"torus": [LENGTH]}, "too small for its layers"),
        (1, {"torus": [LENGTH + 2]}, "does not divide"),
        (1, {"torus": []}, "from 1 to 3 axes"),
        (1, {"torus": [13, 1]}, "has 2 entries, not 3"),
        (0, {"torus": [4000]}, "past the limit on work"),
        (1, {"before": images()}, "has 0 units, not 24"),
        (1, {"before": images([1, LENGTH])}, "has 12 units, not 24"),
        (1, {"before": images([1, LENGTH], [LENGTH])}, "has 1 entries, not 2"),
        (1, {"before": images([2, LENGTH], cell=13)}, "larger than its image"),
        (1, {"before": images([2, LENGTH], order=[0] * 24)}, "repeats a unit"),
        (1, {"before": images([2, LENGTH], cell=2)}, "do not commute"),
        (1, {"before": line(2, cell=2), "after": line(cell=2)}, "does not fit the form's"),
        (1, {"before": line(2) | {"stride": 2}}, "a known one"),
        (1, {"kind": "spectral"}, "needs a diagonal form"),
        (1, {"kind": "dense"}, "a known one"),
        (2, {"numbers": []}, "has 0 numbers, not 1"),
        (2, {"numbers": [START]}, "less the periodic one is not positive"),
        (2, COPY, "needs a diagonal form"),
        (0, {"kind": "spectral", "numbers": [3 * START, 0]}, "leaves no room"),
        (0, {"kind": "spectral", "numbers": [3 * START, START // 2]}, "exceeds the norm"),
        (0, {"kind": "spectral", "numbers": [3 * START, int(1.4 * START)]}, "not positive"),
    ],
)
def test_forged_steps(k, change, reason):
    steps = [*HONEST[:k], HONEST[k] | change, *HONEST[k + 1 :]]
    reject(RECTIFIED, document(RECTIFIED, "2.1", *steps), reason, advisor=advise)


def test_a_sealed_leaf_needs_no_advisor_and_each_of_its_forms_counts():
    sealed = seal(RECTIFIED, document(RECTIFIED, "2.1", *HONEST))
    accept(RECTIFIED, sealed)
    leaf = sealed["proof"][0]
    forms = leaf["sealed"]
    assert len(forms) == 2 * (LENGTH + 1)
    for changed, reason in (
        ([*forms[:-1], [[START]]], "block at one frequency is not positive"),
        ([*forms[:13], [[forms[13][0][0] * 999 // 1000]], *forms[14:]], "block at one frequency is not positive"),
        (forms[:-1], "lacks a sealed matrix"),
        ([*forms, forms[-1]], "a matrix too many"),
    ):
        reject(RECTIFIED, sealed | {"proof": [leaf | {"sealed": changed}]}, reason)


@pytest.mark.parametrize("kind", ["spectral", "periodic"])
def test_the_rounding_of_the_weights_is_charged(kind):
    """At 16 bits, T and the layer each add 12³ / 2²⁴ of the form, which is 1.03e-4."""
    network = affine(EYE.tolist())

    def coarse(entry):
        result = document(network, 2, *([step(kind, entry)] if kind == "spectral" else [step(kind), diagonal(entry)]))
        (leaf,) = result["proof"]
        steps = [each | {"shift": 64 * bool(each["shift"])} for each in leaf["steps"]]
        return result | {"proof": [leaf | {"bits": 16, "steps": steps}]}

    accept(network, coarse(1.00022), advisor=advise)
    reject(network, coarse(1.00019), "exceeds the norm" if kind == "spectral" else "not positive", advisor=advise)
