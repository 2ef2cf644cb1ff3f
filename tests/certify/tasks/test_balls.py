"""--center X --ball R, as a user meets it in each command."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import certify
import checker
from certify.model.network import FloatNetwork
from checker import testing
from checker.errors import InputError
from checker.readers import questions
from tests.checker.claims.forge import PENDULUM, assert_rejected, saved
from tests.networks import network_of, random_network


@pytest.fixture(scope="module")
def corner(tmp_path_factory):
    """Its one unit is on from the distance 3/4 in the 2 norm, and has the slope 5."""
    return saved(tmp_path_factory.mktemp("balls"), ([[3, 4]], [-3.75]), ([[1]], [0]))


@pytest.mark.parametrize(
    ("options", "reach", "slope"),
    [
        ({"norm": 2}, 0.75, 5),
        ({"norm": 1}, 0.9375, 4),
        ({"norm": "inf"}, 15 / 28, 7),
        ({"norm": 2, "vary": 0}, 0.75, 3),
        ({"norm": 1, "scale": [1, 2]}, 1.25, 3),
        ({"norm": 2, "clip": [(-9, 9), (-9, 0)]}, 1.25, 5),
        ({"norm": "inf", "weighting": [[3, 4], [0, 1]]}, 3.75, 1),
    ],
)
def test_the_constant_jumps_where_the_ball_meets_the_unit(corner, options, reach, slope):
    short, long = (certify.bound(corner, center=0, ball=reach * k, gap=0.001, **options) for k in (0.99, 1.01))
    assert short.upper == 0 and 0.999 * slope <= long.lower <= slope <= long.upper <= 1.001 * slope


@pytest.mark.parametrize("inputs", [2, 40])
def test_two_units_that_are_on_together_only_outside_the_ball_do_not_add_up(inputs):
    half = inputs // 2
    weight = np.kron(np.eye(2), np.ones(half)) / half**0.5
    network = network_of((weight, [-0.75, -0.75]), ([[1, 1]], [0]))
    apart, together = (certify.bound(network, center=0, ball=radius, norm=2, gap=0.001) for radius in (1, 1.1))
    assert 0.999 < apart.lower <= apart.upper < 1.002 and together.lower > 1.414


@pytest.mark.parametrize(("seed", "norm"), list(product(range(3), "21")))
def test_the_bounds_close_around_the_slopes_at_sampled_points(seed, norm):
    network, random = random_network([2, 8, 6, 1], seed), np.random.default_rng(seed)
    weighting = np.array([[1, 0.5 * (seed == 2)], [0, 2]])
    options = {"weighting": weighting.tolist(), "clip": [(-0.25, 9), (-9, 9)]}
    result = certify.bound(network, center=0, ball=1, norm=norm, gap=0.001, **options)
    points = random.uniform(-1.2, 1.2, (20_000, 2))
    points = points[(np.linalg.norm(points @ weighting.T, float(norm), axis=1) < 1) & (points[:, 0] > -0.25)]
    floats = FloatNetwork(network)
    gradients = floats.vjp(floats.forward(points).slopes, np.ones((len(points), 1)))[0] @ np.linalg.inv(weighting)
    sampled = np.linalg.norm(gradients, {"2": 2, "1": np.inf}[norm], axis=1).max()
    assert sampled <= result.upper <= Fraction(1001, 1000) * result.lower


def test_a_bound_on_a_ball_is_none_for_its_box(lipcert, lipcheck, corner):
    made = lipcert(f"bound {corner} --center 0 --ball 0.7 --norm 2 -o c.json")
    assert "the ball of radius 0.7 in the norm 2" in made.out
    expected = {
        "--center 0 --ball 0.7": 0,
        "--center 0.3,0.4 --ball 0.2": 0,
        "--center 0.3,0.4 --ball 0.201": 1,
        "--center 0 --radius 0.49": 0,
        "--center 0 --radius 0.5": 1,
        "--box -0.7:0.7": 1,
        "--center 0 --ball 0.71 --clip -0.7:0.7": 1,
        "": 1,
    }
    assert {text: lipcheck(f"c.json {corner} --at-most 1 --norm 2 {text}").code for text in expected} == expected


def test_a_witness_outside_the_stated_ball_refutes_nothing(lipcert, lipcheck, corner):
    lipcert(f"bound {corner} --box -0.7:0.7 --norm 2 -o c.json")
    assert lipcheck(f"c.json {corner} --at-most 1 --norm 2 --center 0 --ball 0.7 --json").json["verdict"] == "undecided"


def test_a_tighter_proof_on_the_ball_does_not_displace_that_on_its_box(corner, tmp_path):
    for domain in {"ball": 0.7}, {"radius": 0.7}:
        certify.bound(corner, center=0, norm=2, **domain).save(tmp_path / "c.json")
    assert checker.check(tmp_path / "c.json", corner).upper >= 5


def test_the_other_commands_take_a_ball(lipcert, corner):
    domain = "--center 0 --ball 0.7 --norm 2"
    assert "1 of 1 ReLUs keep their phase on the ball" in lipcert(f"inspect {corner} {domain}").out
    table = lipcert(f"sensitivity {corner} --center 0 --ball 1.4 --norm 2 --scale 2 --json").json
    assert table["upper"] == [["0", "0"]]
    Path("claims.toml").write_text(
        f'model = "{corner}"\ncenter = 0\nradius = 1\n[[claim]]\nname = "flat"\nball = 0.7\nnorm = 2\nat_most = 0\n'
    )
    assert lipcert("run claims.toml").code == 0
    assert lipcert(f"report certificates/flat.cert.json {corner} -o page.html").code == 0
    assert "the ball of radius 0.7" in Path("page.html").read_text("utf-8")


def test_a_table_on_a_ball_holds_for_no_other_ball_and_noise_leaves_it(corner):
    made = certify.sensitivity(corner, center=0, ball=0.7, norm=2, inputs={"x": [0, 1]}, noise=0.1, real=True)
    assert made.claim.upper == ((0,),) and 0.249 < made.claim.attained[0] <= 0.25 <= made.claim.changes[0] < 0.26
    for changes in {"claim.ball.radius": "0.71"}, {"claim.ball": None}, {"claim.norm": "1"}, {"claim.scale.0": "1/2"}:
        assert_rejected(made.certificate, corner, changes, "answers another question")


def test_a_loop_takes_no_ball(lipcert):
    Path("plant.toml").write_text("A = [[1, 0.05], [0.4905, 1]]\nB = [0, 0.05]\n")
    refused = lipcert(f"loop {PENDULUM} plant.toml --center 0 --ball 0.1")
    assert refused.code == 2 and "--ball" in refused.err and "give a box" in refused.err
    made = certify.loop(PENDULUM, "plant.toml", box=(-0.1, 0.1))
    ball = {"centre": ["0", "0"], "radius": "1/100"}
    assert_rejected(made.certificate, PENDULUM, {"claim.ball": ball}, "cannot have a ball")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ball": 1}, "--center and --ball"),
        ({"ball": 1, "box": (0, 1)}, "not both"),
        ({"ball": 1, "center": 0, "radius": 1}, "not both"),
        ({"ball": -1, "center": 0}, "--ball"),
        ({"ball": [1, 2], "center": 0}, "--ball"),
        ({"ball": 2, "center": 0, "clip": (1, 2)}, "must lie within --clip"),
        ({"ball": 9, "center": 0, "clip": (10, 20)}, "outside --clip"),
        ({"ball": 1, "center": 0, "weighting": [[1, 1], [1, 1]]}, "not invertible"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        questions.ask(random_network([2, 1]), norm=2, **options)


def test_a_users_pairs_lie_in_the_ball_and_others_are_refused(corner):
    proved = testing.certified(certify.bound(corner, center=0.1, ball=0.6, norm=1).certificate, corner)

    def implementation(x):
        return np.maximum(3 * x[:1] + 4 * x[1:] - 3.75, 0)

    @settings(max_examples=30, database=None, deadline=None)
    @given(testing.pairs(proved))
    def obeys(pair):
        testing.assert_obeys(proved, implementation, *pair)

    obeys()
    with pytest.raises(InputError, match="outside the certified ball"):
        testing.assert_obeys(proved, implementation, [0.1, 0.1], [0.6, 0.6])
