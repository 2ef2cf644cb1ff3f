import hashlib
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify
import checker
from checker.claims.radius.classifier import Classifier
from checker.claims.scope import Scope
from checker.kernel import RELU, Norm, Rationals, Smooth
from checker.readers.domains.exact_points import Listed
from tests.checker.claims.forge import assert_rejected, changed, saved
from tests.checker.readers.graphs import Model, session
from tests.examples import run_page
from tests.networks import tiny_networks

POINTS = [[0.6, 0.4], [0.5, 0.5], [0.05, 0.9], [0, 0.6], [2, 0]]  # plain, tied, near a face, on it, outside


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """(x0, x1, -1)"""
    return saved(tmp_path_factory.mktemp("radius"), ([[1, 0], [0, 1], [0, 0]], [0, 0, -1]))


@pytest.fixture(scope="module")
def result(model):
    return certify.radius(model, POINTS, box=(0, 1), labels=[0, 0, 0, 1, 0])


@pytest.fixture(scope="module")
def by_pairs(result, model):
    """A certificate like those of the first release: the radii rest on a Lipschitz certificate for each pair."""
    pairs, claim = [[0, 1], [0, 2], [1, 2]], result.certificate["claim"]
    proofs = [certify.bound(model, box=(0, 1), margin=pair).certificate for pair in pairs]
    claim = {key: value for key, value in claim.items() if key not in ("data_digest", "upper")} | {"margins": pairs}
    assert checker.check(certificate := {"format": "radius-2", "claim": claim, "proofs": proofs}, model).radii[0] > 0
    return certificate


def just_below(radii, truths):
    """Within the default gap."""
    return all(0.989 * truth <= radius <= Fraction(str(truth)) for radius, truth in zip(radii, truths, strict=True))


def test_a_tie_gives_zero_and_no_radius_leaves_the_box(result, model):
    claim = checker.check(result.certificate, model)
    assert claim.classes == (0, None, 1, 1, 0) and just_below(claim.radii, [0.1, 0, 0.05, 0, 0])
    assert "1 tied, as far as 96-bit evaluation can tell; 1 outside the domain; 1 on its boundary" in str(result)


def test_a_class_that_the_certificate_withholds_is_no_tie(result, model):
    checked = checker.check(changed(result.certificate, {"claim.classes.4": None}), model).checked(model)
    assert checked.summary["tied"] == 1 and "can tell; 1 not tied" in dict(checked.words)["Points"]


def test_coarse_scores_do_not_lower_the_bound_on_the_accuracy(tmp_path):
    model = saved(tmp_path, (np.eye(2), [0, 0]))
    made = certify.radius(model, [[4, 0], [0.7, 0.3]], labels=[0, 0], real=True).certificate
    coarse = {"claim.bits": 1, "claim.classes": [0, None], "claim.radii": ["1", "0"], "claim.upper": [None, None]}
    checked = checker.check(changed(made, coarse | {"attacks": [], "values": []}), model).checked(model)
    assert checked.summary["accuracy"][0] == {"radius": "0.1", "points": 1, "at_most": 2}  # the second has 0.2
    assert "1 tied, as far as 1-bit evaluation can tell" in dict(checked.words)["Points"]


def test_the_data_digest_is_that_of_the_exact_values(model):
    made, expected = certify.radius(model, [0.75, 0], labels=[1]), hashlib.sha256(b'[[["3/4", "0"]], [1]]').hexdigest()
    respelled = checker.check(changed(made.certificate, {"claim.points.0.0": "0.750"}), model)
    assert respelled.checked(model).summary["data_digest"] == expected and expected in str(made)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--points both.csv --label-column last", 0, "the same as the certificate's"),
        ("--points points.csv --labels labels.csv", 0, "the same as the certificate's"),
        ("--points both.csv --label-column label --columns a,b", 0, "3 points from columns 'a', 'b'"),
        ("--points both.csv --label-column label --columns b,a", 1, "about other data"),
        ("--points points.csv --labels other.csv", 1, "about other data"),
        ("--points moved.csv --labels labels.csv", 1, "about other data"),
        ("--points points.csv", 1, "3 points without labels"),
        ("--columns a,b", 2, "--columns"),
        ("--labels labels.csv", 2, "need --points"),
    ],
)
def test_lipcheck_compares_the_data_with_the_auditors_files(lipcheck, model, options, code, message):
    made = certify.radius(model, [["0.6", "0.4"], ["0.2", "0.7"], ["0.5", "0.1"]], labels=[0, 1, 1])
    Path("c.json").write_text(json.dumps(made.certificate))
    points = "0.60,0.4\n2e-1,0.7\n0.5,0.1\n"
    files = {"points": points, "moved": points.replace("0.7", "0.71"), "labels": "0\n1\n1\n", "other": "0\n1\n0\n"}
    for name, text in (files | {"both": "a,b,label\n0.6,0.4,0\n0.2,0.7,1\n0.5,0.1,1\n"}).items():
        Path(f"{name}.csv").write_text(text)
    done = lipcheck(f"c.json {model} {options}")
    assert done.code == code and message in (done.err if code else done.out) and bool(done.out) != bool(code)


def test_the_words_say_what_a_radius_leaves_out(model):
    words = str(certify.radius(model, [0.5, 0.25], box=[(0, 1), (0.25, 0.25)]))
    assert "while the fixed inputs stay fixed" in words and "0 (real arithmetic)" in words


def test_accuracy_counts_only_points_with_the_right_label(result):
    assert len(result.claim.right) == 3 and {count for _, count in result.claim.accuracy()} == {1}


def test_only_the_faces_inside_the_valid_range_limit_a_radius(model):
    assert just_below(certify.radius(model, POINTS, clip=(0, 1)).claim.radii, [0.1, 0, 0.425, 0.3, 0])
    assert just_below(certify.radius(model, POINTS, box=(-1, 0.8), clip=(0, 1)).claim.radii, [0.1, 0, 0, 0.2, 0])


def test_a_radius_stops_short_of_the_tie(model):
    (radius,) = certify.radius(model, [0.75, 0.25], norm=1).claim.radii
    assert just_below([radius], [0.5]) and radius < 0.5


def test_the_smallest_output_or_a_threshold_can_decide(model, tmp_path):
    assert certify.radius(model, [0.6, 0.4], smallest=True).claim.classes == (2,)
    lone = saved(tmp_path, ([[2]], [0]))
    found = certify.radius(lone, [[1], [-1]], threshold=0.5, box=(-9, 9))
    claim = checker.check(found.certificate, lone)
    assert claim.classes == (1, 0) and just_below(claim.radii, [0.75, 1.25])


def test_the_default_radius_survives_a_model_that_rounding_breaks(tmp_path):
    model = Model((1, 1))
    model("Concat", model("Sub", model("Relu", model("Add", "x", 2.0**24)), 2.0**24), [[4.25]], axis=1)
    path = model.save(tmp_path)
    assert session(path).run(None, {"x": np.float32([[4.75]])})[0].argmax() == 1  # in real arithmetic it is 0
    real = certify.radius(path, [6], box=(0, 12), real=True)
    assert real.claim.radii[0] > 1.25 > certify.radius(path, [6], box=(0, 12)).claim.radii[0]
    assert_rejected(real.certificate, path, {"claim.precision": "float32"}, "radius of point 0")


def test_a_huge_box_does_not_cost_a_small_point_its_radius(model):
    assert just_below(certify.radius(model, [0.6, 0.4], box=(-1e9, 1e9), norm=1).claim.radii, [0.2])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.radii.0": "0.1"}, "radius of point 0"),
        ({"claim.radii.0": "-1"}, "radius of point 0"),
        ({"claim.radii.1": "0.000000001"}, "radius of point 1"),
        ({"claim.radii.2": "0.051"}, "radius of point 2"),
        ({"claim.radii.3": "0.01"}, "radius of point 3"),
        ({"claim.radii.4": "0.01"}, "radius of point 4"),
        ({"claim.radii.3": "0.01", "claim.valid": [["-0.001", "1"]] * 2}, "radius of point 3"),
        ({"claim.classes.0": None}, "radius of point 0"),
        ({"claim.classes.1": 0}, "class of point 1"),
        ({"claim.classes.4": 1}, "class of point 4"),
        ({"claim.points.0.1": "0.5"}, "radius of point 0"),
        ({"claim.points.0.1": 1}, "must be a string"),
        ({"claim.points.0": ["0.6"]}, "1 entries"),
        ({"claim.smallest": True}, "class of point 0"),
        ({"claim.threshold": "0"}, "threshold"),
        ({"claim.labels.0": 3}, "a label"),
        ({"claim.norm": "2"}, "answers another"),
        ({"claim.box.0.0": "-1"}, "answers another"),
        ({"claim.margins.0": [1, 0]}, "increasing order"),
        ({"claim.margins": [], "proofs": []}, "radius of point 0"),
        ({"proofs.0.claim.upper": "1.9", "proofs.0.claim.lower": "0", "proofs.0.witness": None}, "do not reach"),
    ],
)
def test_a_forged_certificate_is_rejected(by_pairs, model, changes, reason):
    assert_rejected(by_pairs, model, changes, reason)


def test_margins_are_reused_only_for_the_same_question(result, by_pairs, model, monkeypatch):
    monkeypatch.setattr("certify.tasks.radius.margins.prove_all", None)
    assert certify.radius(model, [0.3, 0.6], box=(0, 1), margins=by_pairs).certificate["proofs"] == by_pairs["proofs"]
    monkeypatch.setattr("certify.search.values.shared.find", None)
    assert just_below(certify.radius(model, [0.3, 0.6], box=(0, 1), margins=result).claim.radii, [0.15])
    for earlier, options in (result, {"norm": 2}), (changed(by_pairs, {"proofs.0.proof": []}), {}):
        with pytest.raises(certify.InputError, match="--margins"):
            certify.radius(model, [0.3, 0.6], box=(0, 1), margins=earlier, **options)


@given(st.sampled_from([RELU, Smooth("tanh"), Smooth("gelu")]).flatmap(tiny_networks), st.integers(0, 99))
def test_batched_enclosures_hold_the_outputs(network, seed):
    numerators = np.random.default_rng(seed).integers(-3000, 3000, 3 * network.inputs).tolist()
    points = Listed.of(numerators, network.inputs, lambda n: Fraction(n, 7))
    classifier = Classifier(Scope(network, None, None), Norm.INF, None, False, None, points, None, "")
    ends = classifier.scores(points.exact(np.s_[:]), 96)
    for p in range(3):
        lows, highs = (Rationals(end[p], 1 << 96).fractions() for end in ends)
        for low, high, value, doubt in zip(lows, highs, *network.at(points[p]), strict=True):
            assert low <= value - doubt and value + doubt <= high < low + Fraction(1, 10**12)


def test_a_spreadsheets_table_gives_the_same_radii(lipcert, model):
    Path("a.csv").write_text("0.6,0.4,0\n0.2,0.7,1\n")
    Path("b.csv").write_text("Test set\n\nx;y;label\n0,6;0,4;0\n\n0,2;0,7;1\n")
    clean, typed = (lipcert(f"radius {model} {name}.csv --label-column last --json").json for name in "ab")
    assert clean.pop("read")["columns"] == [0, 1]
    read = {"points": 2, "columns": ["x", "y"], "label_column": "label", "passed_columns": [], "passed_lines": [1, 3]}
    assert typed.pop("read") == read
    assert clean["claim"] == typed["claim"] and clean["right"] == 2
    assert "2 points from columns 'y', 'x'" in lipcert(f"radius {model} b.csv --label-column label --columns y,x").out
    assert "--label-column" in lipcert(f"radius {model} a.csv").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("1,2 --labels 0,1", "2 labels"),
        ("1,2 --labels 0.5", "a label is a class"),
        ("1,2,3,4", "has 2 inputs"),
        ("1,inf", "infinite"),
        ("1,2 --threshold 0", "one output"),
        ("absent.csv", "cannot read"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(lipcert, model, options, cause):
    done = lipcert(f"radius {model} {options}")
    assert done.code == 2 and cause in done.err and not list(Path().iterdir())


def test_the_manuals_example_runs(tmp_path):
    assert "certified accuracy" in run_page("docs/guide/radius.md", tmp_path)[2]
    assert (tmp_path / "accuracy.png").read_bytes().startswith(b"\x89PNG")
