"""Functions without a global bound on their slopes, from the question to the theorem or the refusal."""

import math
from fractions import Fraction

import pytest

from certify.model.scaling import problem_for
from certify.runtime import clock
from certify.search.prove import Settings, prove
from certify.search.start import Start
from checker.errors import InputError, Undefined
from checker.kernel import IDENTITY, Network, Smooth, verify
from tests.checker.kernel.forge import layer_with
from tests.networks import network_of, question_for


def applied(name, *parameters):
    return network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth(name, tuple(map(Fraction, parameters))))


def proved(network, box):
    return prove(network, question_for(network, box), Settings(deadline=clock.now() + 60, gap=Fraction(1, 1000)))


@pytest.mark.parametrize(
    ("function", "box", "constant"),
    [
        (["square"], (-3, 2), 6),
        (["square"], (1e-9, 2e-9), 4e-9),
        (["reciprocal"], (-2, -0.5), 4),
        (["sqrt"], (1e-12, 1), 5e5),
        (["rsqrt"], (1e-5, 1), 0.5 * 1e-5**-1.5),
        (["power", "5/2"], (1, 4), 20),
        (["exp"], (-50, 30), math.exp(30)),
        (["log"], (0.01, 1e6), 100),
        (["sin"], (1000, 1001), abs(math.cos(1000))),
        (["cos"], (None, None), 1),
        (["erf"], (None, None), 2 / math.sqrt(math.pi)),
        (["hardswish"], (-9, 9), 1.5),
    ],
    ids=str,
)
def test_the_constant_of_one_unit(function, box, constant):
    claim = proved(applied(*function), [box]).claim
    assert 0.998 * constant <= claim.lower <= constant * (1 + 1e-9) and constant <= claim.upper <= 1.002 * constant


@pytest.mark.parametrize(
    ("name", "box", "advice"),
    [
        ("square", (0, None), "a bounded box"),
        ("exp", (None, None), "a bounded box"),
        ("log", (-1, 1), "a smaller box"),
        ("sqrt", (0, 1), "a smaller box"),
        ("reciprocal", (-1, 2), "a smaller box"),
    ],
)
def test_a_refusal_names_the_function_and_the_remedy(name, box, advice):
    with pytest.raises(InputError, match=f"the function {name} .*{advice}"):
        proved(applied(name), [box])


def test_crown_keeps_a_divisor_from_zero_where_intervals_do_not():
    """1 / (x - x + 1)."""
    first, second = network_of(([[1], [1]], [0, 0]), ([[1, -1]], [1])).layers
    network = Network((layer_with(first, (IDENTITY, IDENTITY)), layer_with(second, (Smooth("reciprocal"),))))
    assert Start.of(problem_for(network, question_for(network, [(-5, 5)]), ranges="interval")).problem.uses_crown


def test_a_certificate_for_a_box_with_a_pole_is_rejected():
    network = applied("reciprocal")
    certificate = proved(network, [(1, 2)]).certificate
    certificate["claim"] |= {"box": [["-1", "2"]]}
    with pytest.raises(Undefined, match="reciprocal"):
        verify(network, certificate)
