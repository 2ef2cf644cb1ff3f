"""The smooth activations against mpmath."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import mp, mpf

from certify.model.activations import curvature, value_and_slope
from checker.kernel import Smooth


def sigmoid(z):
    return 1 / (1 + mp.exp(-z))


def activation(name, *parameters):
    return Smooth(name, tuple(map(Fraction, parameters)))


FUNCTIONS = {
    activation("tanh"): mp.tanh,
    activation("sigmoid"): sigmoid,
    activation("softplus"): lambda z: mp.log1p(mp.exp(z)),
    **{activation("elu", a): lambda z, a=a: z if z > 0 else a * mp.expm1(z) for a in (1, 0.25, 3, -2)},
    activation("over_sqrt", 3): lambda z: z / mp.sqrt(3),
    activation("gelu"): lambda z: z * mp.erfc(-z / mp.sqrt(2)) / 2,
    activation("gelu", 0.75): lambda z: z * mp.erfc(-z * 0.75) / 2,
    activation("silu"): lambda z: z * sigmoid(z),
    activation("silu", 0.125, 5): lambda z: z * sigmoid(z / 8 + 5 * z**3),
    activation("gelu_tanh"): lambda z: z * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (z + mpf("0.044715") * z**3))) / 2,
}
POINTS = [sign * Fraction(z) for sign in (1, -1) for z in ("1e-70", "1/3", "1", "2.4", "7", "41", "767", "770", "1601")]
each = pytest.mark.parametrize("function", FUNCTIONS, ids=str)


@pytest.fixture(autouse=True)
def precision():
    with mpmath.workprec(900):
        yield


def real(number):
    return mpf(number.numerator) / number.denominator


def holds(enclosure, number):
    slack = mpf(2) ** -700  # mpmath's own error
    return real(enclosure[0]) - slack <= number <= real(enclosure[1]) + slack


@each
def test_values_and_slopes_are_enclosed_narrowly(function):
    for z in POINTS:
        value, slope = function.at(z)
        assert holds(value, FUNCTIONS[function](real(z))), z
        assert holds(slope, mp.diff(FUNCTIONS[function], real(z))), z
        assert max(value[1] - value[0], slope[1] - slope[0]) < 1e-45


@each
@pytest.mark.parametrize("size", [10**70 + 1, Fraction(10**3000 + 1, 3)], ids=["1e70", "1e3000"])
def test_huge_and_tiny_arguments_are_enclosed(function, size):
    for z in Fraction(size), -Fraction(size):
        near = mpf(2000) * (1 if z > 0 else -1)  # every function is a line from here on, to mpmath's precision
        slope = mp.diff(FUNCTIONS[function], near)
        assert holds(function.at(z)[1], slope)
        assert holds(function.at(z)[0], slope * real(z) if abs(slope) > 0.1 else FUNCTIONS[function](near))
        low, high = function.at(z)[0]
        assert high - low < (1 + abs(low)) / 10**45
        assert holds(function.at(1 / z)[0], FUNCTIONS[function](real(1 / z)))


@each
def test_the_slope_is_monotone_between_turns_and_stays_in_its_range(function):
    z = np.linspace(-12, 12, 4800)
    slopes = value_and_slope(function, z)[1]
    turns = [float(start) for (start, _), _ in function.turns]
    for piece in np.split(slopes, np.searchsorted(z, turns)):
        assert (np.diff(piece) >= -1e-14).all() or (np.diff(piece) <= 1e-14).all()
    least, most = map(float, function.slopes)
    assert least - 1e-14 <= slopes.min() <= least + 0.01 and most - 0.01 <= slopes.max() <= most + 1e-14


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f.name.startswith(("gelu", "silu"))], ids=str)
def test_the_curvature_changes_sign_inside_each_turn(function):
    for (start, end), _ in function.turns:
        assert 0 < end - start < 1e-40
        assert mp.diff(FUNCTIONS[function], real(start), 2) * mp.diff(FUNCTIONS[function], real(end), 2) < 0


def test_both_slopes_count_at_the_kink_of_elu():
    least, most = activation("elu", 3).at(Fraction(0))[1]
    assert least <= 1 and most >= 3


@each
def test_the_floating_point_images_agree(function):
    z = np.array([-30, -2.5, -0.3, 0.01, 1.2, 9])
    for order, image in enumerate([*value_and_slope(function, z), curvature(function, z)]):
        assert image == pytest.approx([float(mp.diff(FUNCTIONS[function], x, order)) for x in z], rel=1e-9, abs=1e-14)
    with np.errstate(over="raise", invalid="raise"):
        assert np.isfinite([*value_and_slope(function, z * 1e200), curvature(function, z * 1e200)]).all()


@pytest.mark.parametrize("function", [activation("silu", 1, -1), activation("gelu", 0), activation("tanh", 2)], ids=str)
def test_parameters_outside_the_proof_are_refused(function):
    with pytest.raises(ValueError, match="unknown activation"):
        function.at(Fraction(0))
