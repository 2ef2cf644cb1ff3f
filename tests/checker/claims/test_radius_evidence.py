"""Forged value proofs, constants, attacks, rounding errors and data of radius certificates."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import certify
import checker
from checker.claims import formats
from checker.claims.radius.constants import Constants
from checker.claims.radius.local import Local
from checker.elaborate.packing import pack
from checker.kernel import Norm, ValueClaim
from tests.checker.claims.forge import assert_rejected, changed, saved
from tests.checker.readers.graphs import Model

CROWN = {"ranges": "linear", "nodes": [{"rule": "value"}]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """(1, 10 relu(x0 - 1), 10 relu(x1 - 2)): from 0, class 1 draws level at the distance 1.1, and class 2 at 2.1."""
    return saved(tmp_path_factory.mktemp("evidence"), (np.eye(2), [-1, -2]), ([[0, 0], [10, 0], [0, 10]], [1, 0, 0]))


@pytest.fixture(scope="module")
def honest(model):
    """In real arithmetic. The first point rests on the shared matrix, and the last on a value proof."""
    made = certify.radius(model, [[0, -1], [0, 0]], box=(-3, 3), norm=2, real=True, gap=100).certificate
    certificate = changed(made, {"claim.radii": ["0.09", "1"], "claim.upper": [None, "1.25"], "claim.margins": []}) | {
        "proofs": [],
        "values": [{"point": 1, "radius": "1", "rivals": [1, 2], "proof": CROWN}],
        "attacks": [{"point": 1, "step": "1/4", "direction": pack(np.array([5, 0]))}],
    }
    assert checker.check(certificate, model).upper == (None, Fraction(5, 4))
    return certificate


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.radii.1": "1.000001"}, "radius of point 1"),
        ({"claim.radii.0": "0.1"}, "radius of point 0"),
        ({"claim.radii.1": "1.1", "values.0.radius": "1.1"}, "radius of point 1"),
        ({"values.0.rivals": [1]}, "radius of point 1"),
        ({"values.0.rivals": [2]}, "radius of point 1"),
        ({"values.0.rivals": []}, "value proof of point 1"),
        ({"values.0.rivals": [1, 2, 0]}, "rivals of point 1"),
        ({"values.0.rivals": [1, 2, 2]}, "rivals of point 1"),
        ({"values.0.rivals": [1, 3]}, "rivals of point 1"),
        ({"values.0.point": 0}, "radius of point 1"),
        ({"values.0.point": -1}, "points of proofs"),
        ({"values.0.radius": "3.1"}, "room"),
        ({"values.0.radius": "-1"}, "room"),
        ({"values.0.proof.nodes": []}, "value proof of point 1"),
        ({"values": []}, "radius of point 1"),
        ({"values": [{"point": 1, "radius": "1", "rivals": [1, 2], "proof": CROWN}] * 2}, "two value proofs"),
        ({"shared": None}, "need the field 'shared'"),
        ({"shared.layers": None}, "radius of point 0"),
        ({"claim.classified": 1}, "points of proofs"),
        ({"claim.classified": 1, "values": [], "attacks": []}, "class of point 1"),
        ({"claim.bits": 10**6}, "binary places"),
        ({"claim.target": "0"}, "positive"),
        ({"extra": []}, "known"),
        ({"claim.upper.1": "1.249"}, "upper end of point 1"),
        ({"claim.upper.0": "2"}, "upper end of point 0"),
        ({"claim.upper": ["2"]}, "1 entries"),
        ({"attacks": []}, "upper end of point 1"),
        ({"attacks.0.step": "1/3"}, "short binary"),
        ({"attacks.0.step": "1" + "0" * 40}, "short binary"),
        ({"attacks.0.step": "225/1024"}, "attack on point 1 is not shown"),
        ({"attacks.0.step": "0"}, "attack on point 1 is not shown"),
        ({"attacks.0.direction": pack(np.array([5]))}, "2 numbers"),
        ({"attacks.0.direction": pack(np.array([5, 1]))}, "upper end of point 1"),
        ({"claim.valid": [["-3", "1.05"], ["-3", "3"]]}, "attack on point 1 is not shown"),
        ({"claim.valid": [["1/2", "3"], ["-3", "3"]]}, "outside the domain"),
        ({"claim.points.1.0": "1/100"}, "data digest"),
        ({"claim.labels": [0, 0]}, "data digest"),
    ],
)
def test_a_forged_certificate_is_rejected(honest, model, changes, reason):
    assert_rejected(honest, model, changes, reason)


def test_a_tie_is_an_upper_end_and_no_radius_reaches_it(tmp_path):
    model = saved(tmp_path, (np.eye(2), [0, 0]))
    made = certify.radius(model, [1, 0], real=True).certificate
    tie = {"attacks": [{"point": 0, "step": "1/2", "direction": pack(np.array([-1, 1]))}], "claim.upper": ["1/2"]}
    assert checker.check(changed(made, tie), model).upper == (Fraction(1, 2),)
    at_the_tie = [{"point": 0, "radius": "1/2", "rivals": [1], "proof": CROWN}]
    assert_rejected(made, model, {"values": at_the_tie, "claim.radii": ["1/2"]}, "radius of point 0")


def test_an_attack_moves_no_fixed_input(model):
    made = certify.radius(model, [0, 0], box=[(0, 0), (-3, 3)], real=True)
    assert 2.1 <= made.claim.upper[0] < 2.11 and made.claim.radii[0] > 2.07
    assert_rejected(made.certificate, model, {"attacks.0.direction": pack(np.array([1000, 0]))}, "not shown")


@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize("point", [0, 2])
def test_a_value_proof_stops_at_the_threshold(tmp_path, smallest, point):
    model = saved(tmp_path, ([[3]], [0]))
    made = certify.radius(model, [point], threshold=3, smallest=smallest, real=True)
    rival = 1 - made.claim.classes[0]

    def only_a_value_proof(radius):
        entry = {"point": 0, "radius": radius, "rivals": [rival], "proof": CROWN}
        return {"shared.layers": None, "proofs": [], "claim.margins": [], "values": [entry], "claim.radii": [radius]}

    assert checker.check(changed(made.certificate, only_a_value_proof("0.999")), model).radii[0] > 0.99
    assert_rejected(made.certificate, model, only_a_value_proof("1"), "radius of point 0")


@pytest.mark.parametrize(("norm", "factor"), [("inf", 2), ("2", 2**0.5), ("1", 1)])
def test_a_bound_on_all_outputs_gives_each_margin_its_factor(tmp_path, norm, factor):
    model = saved(tmp_path, ([[1], [-1]], [0, 0]))  # the margin is 2x, so the radius of 1 is 1
    whole = certify.bound(model, output_norm=norm)
    assert float(whole.claim.upper) * factor == pytest.approx(2, 1e-3)
    made = changed(certify.radius(model, [1], real=True, margins=whole).certificate, {"shared": None, "values": []})
    assert made["claim"]["margins"] == [norm]
    assert checker.check(changed(made, {"claim.radii": ["0.998"]}), model).radii[0] > 0.99
    assert_rejected(made, model, {"claim.radii": ["1"]}, "radius of point 0")
    assert_rejected(made, model, {"claim.margins": ["2" if norm == "1" else "1"]}, "answers another")


def test_the_last_of_many_rivals_counts(tmp_path):
    """It is the furthest behind, but gains so fast that it is the first to draw level."""
    model = saved(tmp_path, ([[0]] * 39 + [[100]], [1] + [0] * 38 + [-9]))
    made = certify.radius(model, [0], real=True)
    assert 0.099 < made.claim.radii[0] < 0.1
    assert_rejected(made.certificate, model, {"claim.radii": ["0.1"]}, "radius of point 0")


def test_only_a_theorem_about_the_points_ball_counts(honest, model):
    evidence = checker.check(honest, model).evidence
    given, around, values = (evidence.classifier, evidence.leads), evidence.local[1].around, evidence.constants.values
    theorem = values.verify(*around.asked(*given), CROWN)
    assert Local.of(around, theorem, *given) == evidence.local[1]
    for other in {"radius": Fraction(2)}, {"point": 0}, {"rivals": (2, 1)}:
        with pytest.raises(checker.Rejected, match="another question"):
            Local.of(around._replace(**other), theorem, *given)
    with pytest.raises(TypeError, match="needs a"):
        Local.of(around, ValueClaim(theorem.question, theorem.rows, theorem.upper), *given)
    with pytest.raises(checker.Rejected, match="shared matrix answers another"):
        Constants(replace(evidence.classifier, norm=Norm.INF), {}, values)


def test_a_ball_limits_the_radii(model):
    made = certify.radius(model, [[0, 0], [0.3, -0.4], [0.7, 0.7]], center=0, ball=0.8, norm=2, gap=0.001)
    assert [*map(float, checker.check(made.certificate, model).radii)] == pytest.approx([0.8, 0.3, 0], rel=2e-3)
    assert_rejected(made.certificate, model, {"claim.radii.1": "0.301"}, "radius of point 1")
    assert_rejected(made.certificate, model, {"claim.radii.2": "0.001"}, "radius of point 2")


def test_rounding_counts_without_a_box(tmp_path):
    model = Model((1, 1))
    model("Concat", model("Sub", model("Relu", model("Add", "x", 2.0**24)), 2.0**24), [[4.25]], axis=1)
    path = model.save(tmp_path)  # float32 puts 4.75 into class 1, and real arithmetic into class 0
    made, real = (certify.radius(path, [40], real=real, target=35.5) for real in (False, True))
    assert made.certificate["claim"]["precision"] == "float32" and 0 < made.claim.radii[0] < 35.25
    assert real.claim.radii[0] >= 35.5 and "it was left out" in str(real)
    by_value = [{"point": 0, "radius": "35.5", "rivals": [1], "proof": CROWN}]
    forged = changed(real.certificate, {"values": by_value, "claim.precision": "float32", "claim.radii": ["35.5"]})
    assert_rejected(forged, path, {}, "unbounded")
    assert_rejected(forged, path, {"claim.reach": "36"}, "radius of point 0")
    assert_rejected(made.certificate, path, {"claim.reach": "1"}, "radius of point 0")


def test_the_errors_near_a_point_count_only_as_far_as_they_were_bounded(tmp_path):
    model = saved(tmp_path, (np.eye(2), [0, 0]))
    made = certify.radius(model, [1, 0], box=(-1e9, 1e9)).certificate
    assert checker.check(changed(made, {"near": [None]}), model).radii[0] > 0.49
    for near, reason in ("0.4", "radius of point 0"), ("1000000000", "radius of point 0"), ("-1", "positive"):
        assert_rejected(made, model, {"near": [near]}, reason)


def test_the_box_of_the_errors_holds_the_last_point(tmp_path, monkeypatch):
    monkeypatch.setattr("checker.readers.domains.exact_points.SLAB", 2)
    model = saved(tmp_path, (np.eye(2), [0, 0]))
    for far in 2.0**30, -(2.0**30):
        made = certify.radius(model, [[1, 0], [0, 1], [far, far + 8]], gap=0.5)
        assert made.claim.radii[0] > 0.3 and made.claim.radii[2] == 0 and made.claim.classes[2] == 1
        assert_rejected(made.certificate, model, {"claim.radii.2": "0.1"}, "radius of point 2")


def test_packed_points_are_read_strictly(model):
    points = np.float32(np.random.default_rng(0).integers(-4, 0, (501, 2)))
    made = certify.radius(model, points, real=True, target=0.01).certificate
    assert len(made["claim"]["points"]["values"]) == 4 and min(checker.check(made, model).radii) >= 0.01
    for place in -1, 4:
        places = pack(np.r_[np.zeros(1001), place])
        assert_rejected(made, model, {"claim.points.places": places}, "not that of a value")
    assert_rejected(made, model, {"claim.points.places": pack(np.zeros(1000))}, "1002 numbers")
    assert_rejected(made, model, {"claim.points.values.3": "0"}, "data digest")


def test_points_that_are_only_named_must_be_given_with_their_labels(model, monkeypatch):
    monkeypatch.setattr("certify.tasks.radius.writing.MAX_HELD", 3)
    points, labels = [[0, 0], [2, 0]], [0, 0]
    made = certify.radius(model, points, labels=labels, gap=0.5)
    assert checker.check(made.certificate, model, points=points, labels=labels).radii == made.claim.radii
    with pytest.raises(checker.InputError, match="--points"):
        checker.check(made.certificate, model)
    with pytest.raises(checker.Rejected, match="other data"):
        checker.check(made.certificate, model, points=[[0, 0], [2, 1]], labels=labels)
    with pytest.raises(checker.Rejected, match="labels are not those"):
        checker.check(changed(made.certificate, {"claim.labels.1": 1}), model, points=points, labels=labels)


def test_a_sealed_certificate_needs_no_advisor(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    model = saved(
        tmp_path, *((random.normal(size=(m, n)), random.normal(size=m)) for m, n in [(90, 90), (90, 90), (3, 90)])
    )
    made = certify.radius(model, random.normal(size=90), norm=2, real=True, gap=1000)
    sealed, checked = formats.sealed(made.certificate, model)
    monkeypatch.setattr("checker.claims.radius.checking.advise", None)
    assert checker.check(sealed, model).radii == checked.claim.radii == made.claim.radii
    with pytest.raises(checker.Rejected):
        checker.check(made.certificate, model)
