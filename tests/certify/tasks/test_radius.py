"""The search for radii, as a user runs it."""

import csv
from fractions import Fraction
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import certify
import checker
from certify.tasks.radius import raising
from checker.kernel import fields
from tests.checker.claims.forge import saved
from tests.checker.readers.graphs import Model, session


def generated(folder, seed, *widths):
    random = np.random.default_rng(seed)
    shapes = zip(widths[1:], widths, strict=False)
    return saved(folder, *((random.normal(size=(m, n)) / n**0.5, random.normal(size=m) / 20) for m, n in shapes))


def classes_at(model, points):
    runtime = session(model)
    return np.array([runtime.run(None, {"x": np.float32([x])})[0].argmax() for x in points])


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
@pytest.mark.parametrize("clip", [None, (-1, 1)])
@pytest.mark.slow
def test_onnxruntime_keeps_the_class_on_each_balls_surface(tmp_path, norm, clip):
    random, model = np.random.default_rng(1), generated(tmp_path, len(norm) + bool(clip), 3, 5, 4, 3)
    points = np.float32(random.uniform(-1, 1, (3, 3)))
    made = certify.radius(model, points, norm=norm, clip=clip, gap=0.3, time_limit=10)
    claim = checker.check(made.certificate, model)
    assert claim.radii == made.claim.radii and made.certificate["claim"]["precision"] == "float32"
    assert made.certificate["attacks"] and all(claim.radii)
    for attack in made.certificate["attacks"]:
        p, direction = attack["point"], fields.packed(attack["direction"], "", (1, 3))
        move = float(Fraction(attack["step"])) * direction
        move = np.clip(points[p] + move, *clip) - points[p] if clip else move
        moves = np.r_[move, random.normal(size=(40, 3)), np.eye(3), -np.eye(3)]
        surface = points[p] + moves / np.linalg.norm(moves, float(norm), 1, keepdims=True) * float(claim.radii[p])
        assert claim.radii[p] < claim.upper[p] == pytest.approx(np.linalg.norm(move[0], float(norm)), 1e-5)
        assert (classes_at(model, np.clip(surface, *clip) if clip else surface) == claim.classes[p]).all()
        assert classes_at(model, points[p] + move * 1.001) != claim.classes[p]


def test_the_real_radii_of_an_ill_conditioned_model_fail_in_onnxruntime_but_the_default_ones_hold(tmp_path):
    model = saved(tmp_path, ([[1, 0], [0, 1]], [4096, 4096]), ([[1, -1], [0, 0]], [0, 0]))
    points = np.random.default_rng(0).uniform(0, 0.05, (12, 2))

    def changes(real):
        claim = certify.radius(model, points, real=real, gap=0.0001 if real else 9).claim
        radii, classes = np.array(claim.radii, float), np.array(claim.classes)
        ends = points + (radii * (2 * classes - 1))[:, None] * [1, -1]
        assert (radii > 0).sum() > 3
        return ((classes_at(model, ends) != classes) & (radii > 0)).sum()

    assert changes(real=False) == 0 < changes(real=True)


def test_a_model_without_an_error_bound_says_so(tmp_path):
    model = Model((1, 2))
    model("Tanh", "x")
    made = certify.radius(model.save(tmp_path), [0.5, 0], gap=1)
    assert made.certificate["claim"]["precision"] is None and "own error in tanh" in str(made)
    assert 0.125 <= made.claim.radii[0] < 0.25 <= made.claim.upper[0] < 0.251


@pytest.fixture
def model(tmp_path):
    """(1, 10 relu(x - 1)): the classes meet at 1.1, and the constant is 10."""
    return saved(tmp_path, ([[1]], [-1]), ([[0], [10]], [1, 0]))


def test_with_a_target_only_open_points_with_the_right_label_get_time(model, monkeypatch):
    asked, search = [], raising.raise_radii
    monkeypatch.setattr(raising, "raise_radii", lambda *a: asked.extend(ask.point for ask in a[1]) or search(*a))
    made = certify.radius(
        model, [[0], [1], [0], [3]], labels=[0, 0, 1, 1], target="1/3"
    )  # open, broken, wrong, settled
    assert asked == [0] and (Fraction(1, 3), 2) in checker.check(made.certificate, model).accuracy()
    assert made.claim.at_most(Fraction(1, 3)) == 2 and "1/3 (target)" in str(made)


def test_without_a_target_each_radius_comes_within_the_gap_of_its_attack(model):
    claim = certify.radius(model, [[0], [1], [-2], [3]], labels=[0, 0, 1, 1], gap=0.05).claim
    assert all(radius < upper < 1.051 * radius for radius, upper in zip(claim.radii, claim.upper, strict=True))


def test_a_small_model_gets_a_radius_under_any_time_limit(model):
    assert certify.radius(model, [0], time_limit=1e-9).claim.radii[0] > 0.09


def test_many_classes_need_no_certificate_per_pair(tmp_path):
    model, points = generated(tmp_path, 0, 4, 8, 150), np.random.default_rng(0).normal(size=(5, 4))
    made = certify.radius(model, points, norm=2, gap=1000)
    assert not made.certificate["proofs"] and all(checker.check(made.certificate, model).radii)
    assert [*classes_at(model, points)] == [*made.claim.classes]


@pytest.mark.parametrize(("stage", "classes", "proved"), [("classifying", 250, 0), ("attacking", 300, 300)])
def test_an_interrupt_keeps_what_is_proved(model, stage, classes, proved):
    interrupt = Event()
    points = np.linspace(-1, 0, 300)[:, None]
    made = certify.radius(model, points, interrupt=interrupt, report=lambda text: stage in text and interrupt.set())
    claim = checker.check(made.certificate, model)
    assert (claim.classes.count(0), sum(map(bool, claim.radii))) == (classes, proved) and not any(claim.upper)
    assert ("50 not evaluated" in str(made)) == (classes < 300) and claim.at_most(Fraction(9)) == 300


def test_every_command_copes_with_points_that_are_only_named(lipcert, lipcheck, model, monkeypatch):
    monkeypatch.setattr("certify.tasks.radius.writing.MAX_HELD", 1)
    np.save("x.npy", np.float32([[0], [3]]))
    made = lipcert(f"radius {model} x.npy -o c.json --table t.csv --plot p.svg --json").json
    assert [row["upper"] for row in csv.DictReader(Path("t.csv").read_text().splitlines())] == made["upper"]
    assert "--points" in lipcheck(f"c.json {model}").err and "--points" in lipcert(f"report c.json {model}").err
    assert lipcert(f"report c.json {model} --points x.npy").code == 0
    assert "--points x.npy</pre>" in Path("c.html").read_text("utf-8")
    assert lipcheck(f"c.sealed.json {model} --points x.npy --json").json["radii"] == made["radii"]
    looser = lipcert(f"radius {model} x.npy -o c.json --margins c.sealed.json --gap 1000 --json").json
    assert looser["radii"] != made["radii"] == looser["kept"]["radii"]
    assert "positive" in lipcert(f"radius {model} x.npy --target 0").err
