from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import certify
import checker
from certify.tasks.plots import plot, simulated
from certify.tasks.tables import write_table
from checker.claims.loop.contraction import with_state
from tests.checker.claims.forge import PENDULUM, assert_rejected, changed, saved
from tests.checker.readers.graphs import session
from tests.examples import run_page
from tests.networks import tiny_networks

LINE = {"A": 1, "B": 1, "box": (-1, 3)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With LINE, x+ = x / 2 + 1 / 4 + w, which rests at 1 / 2."""
    return saved(tmp_path_factory.mktemp("loop"), ([[-0.5]], [0.25]))


@pytest.fixture(scope="module")
def result(model):
    return certify.loop(model, LINE | {"disturbance": 0.749})


@pytest.fixture(scope="module")
def pendulum():
    return certify.loop(PENDULUM, PENDULUM.with_suffix(".toml"))


def test_a_linear_loop_gets_its_known_rate_set_and_gain(result, model):
    claim = checker.check(result.certificate, model)
    assert claim.system.center == (Fraction(1, 2),) and claim.radius == Fraction(3, 2)
    assert 0.5 <= claim.rate < 0.5001 and 2 <= claim.gain < 2.001 and claim.tolerated is None


def test_the_disturbance_is_0_by_default_and_the_largest_tolerated_one_is_stated(model):
    certificate = certify.loop(model, LINE).certificate
    claim = checker.check(certificate, model)
    assert claim.disturbance == (0,) and claim.ultimate[0] < 1e-5
    assert 0.74 < claim.tolerated < 0.75 and 2 <= claim.gain < 2.001
    assert "or while max |w| <= 0.749" in dict(claim.checked(model).words)["Gain"]
    for key, value, reason in ("tolerated", "0.75", "tolerate"), ("tolerated", "-1", "tolerate"), ("gain", "1", "gain"):
        assert_rejected(certificate, model, {f"claim.{key}": value}, reason)


def test_a_plants_files_lie_beside_it_and_its_box_names_the_states(model, tmp_path, monkeypatch):
    (folder := tmp_path / "plant").mkdir()
    (folder / "plant.toml").write_text('A = "A.csv"\nB = 1\nbox = "box.csv"\n')
    (folder / "box.csv").write_text("name,lo,hi\nlevel,-1,3\n")
    (folder / "A.csv").write_text("1\n")
    (tmp_path / "A.csv").write_text("0.5\n")
    monkeypatch.chdir(tmp_path)
    system = checker.check(certify.loop(model, "plant/plant.toml").certificate, model).system
    assert system.a == ((1,),) and system.scope.names == ("level",)


def test_the_limits_are_stated_only_from_the_invariant_set_and_within_the_disturbance(result, model):
    words = dict(result.claim.checked(model).words)
    assert all("from a start in that set" in words[label] for label in ("In the limit", "Gain"))
    assert all("within the stated disturbance" in words[label] for label in ("Invariant set", "In the limit", "Gain"))


def test_names_label_the_states_in_words_plot_and_table(result, model):
    claim = checker.check(changed(result.certificate, {"claim.names": ["=level"]}), model)
    plot(claim, "a.svg")
    for _ in range(2):  # the second time, it knows the table for its own
        write_table(claim, "a.csv")
    assert "|x0 '=level' - c0|" in dict(claim.checked(model).words)["In the limit"]
    assert "x0 '=level'" in Path("a.svg").read_text() and Path("a.csv").read_text().endswith(",'=level\n")


def test_the_pendulum_under_onnxruntime_stays_inside_against_a_greedy_disturbance(pendulum):
    claim, run = checker.check(pendulum.certificate, PENDULUM), session(PENDULUM).run
    system, x = claim.system, simulated(claim, 64)[0]
    a, b, weighting, center = (np.array(part, float) for part in (system.a, system.b, system.weighting, system.center))
    for _ in range(150):
        x = x @ a.T + run(None, {"input": x.astype(np.float32)})[0] @ b.T
        x += np.sign((x - center) @ weighting.T @ weighting) * np.array(claim.disturbance, float)
        assert np.linalg.norm((x - center) @ weighting.T, axis=1).max() <= claim.radius
    assert claim.rate < 0.9 and (abs(x - center) <= np.array(claim.ultimate, float)).all()


@given(tiny_networks())
def test_the_augmented_network_returns_the_state_and_the_control(network):
    x = [Fraction(k - 1, 3) for k in range(network.inputs)]
    assert with_state(network).at(x)[0] == x + network.at(x)[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.rate": "0.49"}, "rate is not proved"),
        ({"claim.rate": "1"}, "not below 1"),
        ({"claim.gain": "1.99"}, "gain"),
        ({"claim.offset": "0"}, "offset"),
        ({"claim.ultimate.0": "1.4"}, "in the limit"),
        ({"claim.radius": "1.51"}, "lie in the box"),
        ({"claim.radius": "1.4"}, "invariant"),
        ({"claim.center.0": "1"}, "invariant"),
        ({"claim.center.0": "4"}, "lie in the box"),
        ({"claim.disturbance.0": "0.75"}, "invariant"),  # true in real arithmetic
        ({"claim.disturbance.0": "-0.1"}, "negative"),
        ({"claim.A.0.0": "1.1"}, "answers another"),
        ({"claim.B.0.0": "0.5"}, "answers another"),
        ({"claim.weighting.0.0": "2"}, "answers another"),
        ({"claim.weighting.0.0": "0"}, "invertible"),
        ({"claim.box.0.1": "4"}, "answers another"),
        ({"claim.box.0.1": None}, "finite interval"),
        ({"claim.precision": "float64"}, "computes in float32"),
        ({"proofs.0.claim.upper": "1"}, "not proved to contract"),
        ({"proofs.0.proof": []}, "proof 0"),
    ],
)
def test_a_forged_certificate_is_rejected(result, model, changes, reason):
    assert_rejected(result.certificate, model, changes, reason)


@pytest.mark.parametrize(
    ("plant", "reason"),
    [
        ({"A": 2}, "eigenvalue of size 1.5.*no box around that point will do$"),
        ({"A": -3}, "give a period"),
        ({"box": (1, 2)}, "centre the box"),
        ({"center": 2}, "center is too far"),
        ({"box": (0.5 - 1e-9, 2)}, "too near the box's edge"),
        ({"box": (0.5 - 1e-8, 0.5 + 1e-8)}, "rounding errors, of up to .* times as wide"),
        ({"disturbance": 1.5}, "only 49.9%"),
    ],
)
def test_it_says_why_nothing_was_found(model, plant, reason):
    with pytest.raises(certify.NotFound, match=reason):
        certify.loop(model, LINE | plant)


def test_two_stable_pieces_with_no_common_norm_are_not_certified(tmp_path):
    left, right = np.array([[0, 1], [-0.8, 1.5]]), np.array([[0, 1], [-0.8, -1.5]])  # where x1 < 0, and where x1 > 0
    growth = [abs(np.linalg.eigvals(matrix)).max() for matrix in (left, right, left @ right)]
    assert max(growth[:2]) < 1 < growth[2]
    model = saved(tmp_path, ([[0, 1]], [0]), ([[-3]], [0]))
    with pytest.raises(certify.NotFound, match="the best norm leaves a rate of about"):
        certify.loop(model, {"A": left.tolist(), "B": [[0], [1]], "box": (-1, 1), "center": [0, 0]}, time_limit=2)


def test_a_steep_sliver_that_sampling_misses_is_not_certified(tmp_path):
    model = saved(tmp_path, ([[1], [1]], [-0.25, -0.25 - 2.0**-22]), ([[3, -3]], [0]))
    with pytest.raises(certify.NotFound):
        certify.loop(model, LINE | {"A": 0.5}, time_limit=3)


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("a = 1\nb = [1]\nBox = '-1:3'", 0, ""),
        ("A = 2\nB = 1\nbox = [-1, 1]", 1, "no certificate was found"),
        ("A = 1\nB = 1", 2, "needs a box"),
        ("A = 1", 2, "no matrix B"),
        ("A = 1\nB = 1\ndisturbence = 1", 2, "'disturbence' is unknown"),
        ("A = [[1, 0], [0, 1]]\nB = 1\nbox = [-1, 1]", 2, "needs (1, 1)"),
        ("A = nan\nB = 1\nbox = [-1, 1]", 2, "not a number"),
        ("A = [", 2, "as TOML"),
    ],
)
def test_a_plants_file_gives_a_certificate_or_a_reason(lipcert, model, text, code, message):
    Path("plant.toml").write_text(text)
    done = lipcert(f"loop {model} plant.toml -o c.json --plot a.pdf --table a.csv")
    assert (done.code, Path("c.json").exists()) == (code, not code) and message in done.err


@pytest.mark.parametrize(
    ("page", "word"), [("loop", "In the limit"), ("contraction", "Invariant set"), ("floating-point", "E = ")]
)
@pytest.mark.slow
def test_the_manuals_example_runs(page, word, tmp_path):
    assert word in run_page(f"docs/guide/{page}.md", tmp_path)[0]
