"""Forged periodic steps on a torus that is smaller than a layer, each beside an honest twin."""

from dataclasses import replace

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.kernel import IDENTITY, RELU
from tests.checker.kernel.forge import accept, layer_with, reject
from tests.checker.kernel.rules.test_frequencies import LENGTH, diagonal, document, line, step
from tests.networks import network_of

WIDE = LENGTH + 2
PAD = np.eye(LENGTH)[np.arange(-1, LENGTH + 1) % LENGTH]
SUM = np.eye(LENGTH, WIDE) + np.eye(LENGTH, WIDE, 2)  # after PAD, a circulant with the norm 2
PADDING = step("periodic", torus=LENGTH) | {"before": line() | {"circular": True}, "after": line(length=WIDE)}
READING = step("periodic", torus=LENGTH) | {"before": line(length=WIDE)}


def chain(*weights, activation=IDENTITY):
    network = network_of(*((weight, [0] * len(weight)) for weight in weights))
    first, *rest = network.layers
    return replace(network, layers=(layer_with(first, [activation] * first.width), *rest))


def changed(matrix, place, value):
    result = matrix.copy()
    result[place] = value
    return result


def refused(network, reason, *steps):
    reject(network, document(network, "2.01", *steps), reason, advisor=advise)


def test_circular_padding_and_a_convolution_make_a_circulant():
    network = chain(PAD, SUM)
    accept(network, document(network, "2.01", PADDING, READING, diagonal(4.001)), advisor=advise)
    refused(network, "not positive", PADDING, READING, diagonal(3.99))


@pytest.mark.parametrize(("place", "value"), [((-1, 0), 0), ((-1, 0), 2), ((-1, 5), 1)])
def test_the_last_row_must_wrap_like_all_others(place, value):
    refused(chain(changed(PAD, place, value), SUM), "do not commute", PADDING, READING, diagonal(4.001))


def test_copies_must_not_differ_below_the_rounding():
    network = chain(changed(PAD, (-1, 5), 2.0**-50), SUM)
    refused(network, "need exact weights", PADDING, READING, diagonal(4.001))


def test_copies_must_have_one_slope():
    reading = READING | {"numbers": step("periodic", 1.1)["numbers"]}
    refused(chain(PAD, SUM, activation=RELU), "copies of one tangent", PADDING, reading, diagonal(4.001))


def test_units_with_tangents_of_their_own_share_no_place():
    spread = step("sparse") | {"numbers": [1] * WIDE}
    spread = {key: spread[key] for key in ("kind", "numbers", "shift")}
    refused(chain(PAD, SUM), "copies of one tangent", spread, READING, diagonal(4.001))


def test_copies_have_no_diagonal_form():
    refused(chain(PAD, SUM), "no diagonal form", PADDING, diagonal(1.001), READING)


@pytest.mark.parametrize("torus", [LENGTH // 2, LENGTH + 1])
def test_a_circular_layout_has_one_torus(torus):
    refused(chain(PAD, SUM), "fill its torus", PADDING | {"torus": [torus]}, READING, diagonal(4.001))


def test_a_spectral_step_does_not_wrap():
    refused(
        chain(PAD, SUM),
        "no circular layout",
        PADDING | step("spectral", 1.1) | {"before": PADDING["before"], "after": PADDING["after"]},
    )


def test_zero_padding_does_not_wrap():
    refused(chain(PAD, changed(SUM, (-1, -1), 0)), "do not commute", PADDING, READING, diagonal(4.001))
    refused(chain(np.eye(LENGTH), SUM[:, 1:-1]), "too small", *[step("periodic", torus=LENGTH)] * 2, diagonal(4.001))


def test_the_flag_has_one_value():
    refused(chain(PAD, SUM), "true or absent", PADDING | {"before": line() | {"circular": False}}, READING)
