from fractions import Fraction

import pytest

from checker.kernel import Domain, Network, Norm, Smooth
from checker.kernel.rules.faces import homogenised
from tests.checker.kernel.forge import ABSOLUTE, LINEAR, RAMP, accept, certificate, node, reject, unscaled
from tests.networks import network_of, question_for, random_network

# Each is flat but far from the origin, on one side.
FAR_RIGHT, FAR_LEFT = (network_of(([[sign]], [-1000]), ([[3]], [7])) for sign in (1, -1))
FACES = [node("faces", 3), LINEAR, LINEAR, LINEAR]


def lifted(network, upper, proof=FACES, sizes=(0,), **question):
    form = homogenised(network, question_for(network, **question), list(sizes))[0]
    return certificate(network, upper, proof, **question) | {
        "arithmetic": unscaled(form) | {"homogeneous": list(sizes)}
    }


@pytest.mark.parametrize("network", [FAR_RIGHT, FAR_LEFT])
@pytest.mark.parametrize("size", [-3, 0, 12])
def test_a_slope_far_outside_the_box_counts(network, size):
    accept(network, lifted(network, 3, sizes=[size]))
    reject(network, lifted(network, 2.99, sizes=[size]), "do not reach the upper bound")


def test_a_half_line_has_one_face_less_and_keeps_its_own_side():
    two = [node("faces", 2), LINEAR, LINEAR]
    reject(FAR_RIGHT, lifted(FAR_RIGHT, 2.99, two, box=(0, None)), "do not reach the upper bound")
    reject(FAR_LEFT, lifted(FAR_LEFT, 2.99, two, box=(None, -1)), "do not reach the upper bound")
    reject(FAR_LEFT, lifted(FAR_LEFT, 3, two, box=(-1, None)), "has 2 cases, but needs 3")


def test_the_homogeneous_form_is_the_network_at_every_scale():
    network, x = random_network([2, 4, 3, 2]), [Fraction(7, 3), Fraction(-5)]
    weighting = {0: Fraction(2)}, {1: Fraction(3)}
    form, question = homogenised(network, question_for(network, [(1, 1), (None, None)], weighting=weighting), [0, 2])
    assert [9 * y for y in form.at([x[0] / 9, x[1] / 9, Fraction(1, 9)])[0]] == network.at(x)[0]
    assert question.domain.box == ((0, 1), (-4, 4), (0, 1))
    assert (question.varying, question.weighting[:2]) == ((1,), weighting)


@pytest.mark.parametrize(
    ("network", "box"),
    [
        (network_of(([[1], [1]], [0.1, -0.1]), ([[1, -1]], [0])), (-1, 1)),  # steep only around the origin
        (network_of(([[9]], [0]), ([[1]], [0]), activation=Smooth("tanh")), (-1, 1)),
        (ABSOLUTE, (1, 2)),
        (ABSOLUTE, (0, None)),
    ],
)
def test_faces_need_a_homogeneous_network_and_a_box_around_the_origin(network, box):
    reject(network, certificate(network, 100, [node("faces", 2), LINEAR, LINEAR], box=box), "only a small box")


def test_a_ball_has_no_faces():
    forged = certificate(RAMP, 1, [node("faces", 2), LINEAR, LINEAR], norm="2")
    forged["claim"] |= Domain.around([Fraction(0)], Fraction(1), Norm.TWO).to_json()
    reject(RAMP, forged, "only a small box")


@pytest.mark.parametrize(
    ("network", "question", "sizes", "reason"),
    [
        (random_network([1, 2, 1], 0, Smooth("tanh")), {}, [0], "only a ReLU network"),
        (Network(RAMP.layers, has_biases=False), {}, [0], "only a ReLU network"),
        (random_network([65, 1]), {}, [0] * 65, "may have 64 inputs"),
        (random_network([2, 1]), {"weighting": ({1: Fraction(1)}, {0: Fraction(1)})}, [0, 0], "diagonal weighting"),
        (RAMP, {}, [], "has 0 entries"),
        (RAMP, {}, [257], "from -256 to 256"),
    ],
)
def test_what_has_no_homogeneous_form(network, question, sizes, reason):
    forged = certificate(network, 100, **question)
    forged["arithmetic"]["homogeneous"] = sizes
    reject(network, forged, reason)
