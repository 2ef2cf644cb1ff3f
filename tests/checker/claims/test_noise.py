"""Noise budgets from the ranges of values, their lower bounds, and the certificates that only these checks reject."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import certify
import checker
from certify.model.network import FloatNetwork
from checker.claims import saving
from checker.claims.floating_point.execution import output_errors
from checker.claims.sensitivity.saturation import spans_of
from checker.kernel import RELU, Smooth
from tests.checker.claims.forge import DIGITS, assert_rejected, changed, saved
from tests.checker.readers.graphs import Model
from tests.networks import network_of, random_network

REAL = {"real": True, "constants": False}


def encloses(claim, truth, gap=0.011):
    return (1 - gap) * truth <= claim.attained[0] <= truth <= claim.changes[0] <= (1 + gap) * truth


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """10 (x0 + x1), clipped to [-1, 1], and x2"""
    first, second = ([[10, 10, 0], [10, 10, 0], [0, 0, 1]], [1, -1, 9]), ([[1, -1, 0], [0, 0, 1]], [-1, -9])
    return saved(tmp_path_factory.mktemp("noise"), first, second)


@pytest.fixture(scope="module")
def at_point(model):
    """The first output is 0.5 there."""
    return certify.sensitivity(model, center=[0.05, 0, 0], radius=0, noise=[0.25, 0.25, 0], clip=(-1, 0.25), **REAL)


def test_at_an_operating_point_the_budget_is_the_range_of_the_value(at_point, model):
    claim = checker.check(at_point.certificate, model)
    assert encloses(claim, Fraction(3, 2)) and claim.changes[1] < 1e-6  # the slope times the noise is 5
    assert len(at_point.certificate["proofs"]) == 2 and claim.upper == ()
    assert "(at least 1.5, in real arithmetic)" in str(at_point) and "Constants" not in str(at_point)


@pytest.mark.parametrize("box", [None, (-1, 1)])
def test_a_budget_does_not_exceed_the_range_of_a_clipped_output(box, tmp_path):
    model = Model((1, 2))
    model("Clip", model("MatMul", "x", np.full((2, 1), 10.0)), np.array(-1.0), np.array(1.0))
    made = certify.sensitivity(path := model.save(tmp_path), box=box, noise=0.2, real=True)
    claim = checker.check(made.certificate, path)
    assert claim.attained == claim.changes == (2,)


def test_on_a_wide_domain_a_range_of_values_beats_the_slope():
    tent = network_of(([[10], [-10]], [0, 0]), ([[-1, -1]], [1]), ([[1], [1]], [0, -99]), ([[1, 1]], [0]))
    assert encloses(certify.sensitivity(tent, box=(-1, 1), noise=0.5, **REAL).claim, 1)


@pytest.mark.parametrize("seed", range(40))
def test_no_two_values_are_further_apart_than_the_span(seed):
    random = np.random.default_rng(seed)
    pairs = [(random.integers(-1, 2, (2, 2)), random.integers(-2, 3, 2)) for _ in range(seed % 4 + 2)]
    network = network_of(*pairs, activation=[RELU, RELU, RELU, Smooth("sigmoid"), Smooth("softplus")][seed % 5])
    seen = np.ptp(FloatNetwork(network).forward(random.standard_cauchy((500, 2)) * 9).outputs, axis=0)
    assert all(span is None or width <= span + 1e-9 for width, span in zip(seen, spans_of(network), strict=True))


def test_a_budget_does_not_exceed_the_range_of_a_tanh_on_an_unbounded_domain():
    network = network_of(([[50]], [0]), ([[3]], [0]), activation=Smooth("tanh"))
    made = certify.sensitivity(network, noise=1, output_scale=2, **REAL)
    assert encloses(made.claim, 12)
    assert_rejected(made.certificate, network, {"claim.changes.0": "11.999"}, "worst change")


@pytest.mark.parametrize(("norm", "reach"), [("2", 0.75), ("1", 0.9375)])
def test_the_noise_of_a_group_is_a_ball_in_physical_units(norm, reach):
    network = network_of(([[3, 4]], [-3.75]), ([[1]], [0]))
    options = {"center": 0, "radius": 0, "inputs": {"both": [0, 1]}, "norm": norm, "scale": 10, **REAL}
    short, long = (certify.sensitivity(network, noise=10 * reach * k, **options).claim for k in (0.99, 2))
    assert short.changes[0] < 1e-6 and encloses(long, Fraction(15, 4))


@pytest.mark.parametrize("seed", range(9))
def test_no_sampled_change_exceeds_the_budget_and_the_witness_is_no_worse(seed):
    norm, network, random = ("inf", "2", "1")[seed % 3], random_network([3, 5, 4, 1], seed), np.random.default_rng(seed)
    domain = [{"radius": 0}, {"radius": 0.2}, {"ball": 0.4}][seed // 3]
    scale, sizes = np.array([1, 2, 4]), {"pair": 0.8, "last": 0.5}
    options = {"inputs": {"pair": [0, 1], "last": 2}, "norm": norm, "scale": scale.tolist(), "clip": (-0.1, 5)}
    made = certify.sensitivity(network, center=0, **domain, noise=sizes, **options, **REAL, gap=0.5)
    claim = checker.check(made.certificate, network)

    def on_sphere(width):
        rows = random.normal(size=(4000, width)) ** 3
        return rows / np.linalg.norm(rows, float(norm), axis=1, keepdims=True)

    true = (
        domain.get("radius", 0) * random.uniform(-1, 1, (4000, 3)) + domain.get("ball", 0) * on_sphere(3) / scale
    ).clip(-0.1)
    measured = (true + np.c_[0.8 * on_sphere(2), 0.5 * on_sphere(1)] / scale).clip(-0.1)
    forward = FloatNetwork(network).forward
    sampled = abs(forward(true).outputs - forward(measured).outputs).max()
    assert 0.9 * sampled <= claim.attained[0] <= claim.changes[0] and sampled <= claim.changes[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.changes.0": "1.499"}, "worst change of 'f0'"),
        ({"claim.attained.1": "0.001"}, "witness of 'f1'"),
        ({"claim.attained": ["0"]}, "1 entries"),
        ({"claim.lower": [["0"] * 3] * 2}, "go together"),
        ({"witnesses": None}, "go together"),
        ({"witnesses.0": None}, "witness of 'f0'"),
        ({"witnesses.1.true.2": "1/1000"}, "outside the domain"),
        ({"witnesses.1.measured.0": "0.26"}, "outside the valid range"),
        ({"witnesses.1.measured.1": "-0.251"}, "more than the noise"),
        ({"witnesses.1.measured.2": "1/1000"}, "more than the noise"),
        ({"shared": None}, "go together"),
        ({"shared": None, "values": []}, "worst change of 'f0'"),
        ({"values.7.sign": 0}, "no listed output"),
        ({"values.7.sign": 1}, "bound the same"),
        ({"values.7.point": "centre"}, "one of true, measured"),
        ({"values.7.proof.nodes": []}, "lacks a case"),
        ({"values.7.proof.nodes": [{"rule": "linear"}]}, "a rule must be"),
    ],
)
def test_a_forged_budget_is_rejected(at_point, model, changes, reason):
    assert_rejected(at_point.certificate, model, changes, reason)


def test_the_range_at_the_true_point_does_not_stand_in_for_that_at_the_measured_one(at_point, model):
    values = at_point.certificate["values"]
    kept = [entry for entry in values if (entry["point"], entry["sign"]) != ("measured", -1)]
    assert_rejected(at_point.certificate, model, {"values": kept}, "worst change of 'f0'")
    measured = {"values": [entry for entry in values if entry["point"] == "measured"]}
    assert_rejected(at_point.certificate, model, measured, "worst change of 'f0'")
    checker.check(changed(at_point.certificate, measured | {"claim.changes": ["2.03", "1"]}), model)


def test_the_command_seals_a_budget_and_refuses_one_without_noise(lipcert, lipcheck, model):
    made = lipcert(
        f"sensitivity {model} --center 0 --ball 0.01 --norm 2 --noise 0.1 --no-constants -o c.json --json"
    ).json
    assert made["upper"] is None and lipcheck(f"c.json {model} --seal -o d.json").code == 0
    again = lipcheck(f"d.json {model} --json").json
    assert (again["changes"], again["attained"]) == (made["changes"], made["attained"])
    assert "needs --noise" in lipcert(f"sensitivity {model} --no-constants").err


def test_rounding_counts_at_the_measured_point_of_a_ball(tmp_path):
    model = saved(tmp_path, ([[1, 1], [1, 1]], [0, 0]), ([[1, -1]], [0]))  # 0, but for errors that grow with x
    options = {"center": 1, "radius": 0, "inputs": {"x": [0, 1]}, "norm": 2, "constants": False}
    near, far = (certify.sensitivity(model, noise=size, **options).claim for size in (0, 1000))
    (on_box,) = output_errors(far.subject, far.sensors.widened.box).outputs
    assert 100 * near.changes[0] < far.statement().execution.error < min(on_box, far.changes[0])


def test_the_shared_matrix_bounds_wide_euclidean_noise_better_than_the_slope():
    options = {"center": 0.5, "radius": 0, "inputs": {"image": range(64)}, "outputs": [0], "norm": 2, "gap": 9}
    made = certify.sensitivity(DIGITS, noise=2, **options, **REAL)
    assert any("anchor" in entry["proof"]["nodes"][0] for entry in made.certificate["values"])
    assert checker.check(made.certificate, DIGITS).changes == made.claim.changes
    assert_rejected(made.certificate, DIGITS, {"shared": None, "values": []}, "worst change")


def test_a_budget_alone_has_a_table_a_plot_and_a_report_and_the_tighter_one_stays(lipcert, at_point, model):
    at_point.table("t.csv")
    assert Path("t.csv").read_text().splitlines()[1].endswith(",1.5")
    at_point.save("c.json")
    assert lipcert(f"report c.json {model} -o p.html").code == 0 and "Noise budget" in Path("p.html").read_text("utf-8")
    looser = changed(at_point.certificate, {"claim.changes.0": "9", "claim.attained.0": "0"})
    assert saving.save(looser, "c.json", model).claim.changes == at_point.claim.changes
