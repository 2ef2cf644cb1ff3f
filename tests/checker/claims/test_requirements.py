"""A true certificate about something easier proves no requirement."""

from functools import cache
from pathlib import Path

import pytest

import certify
import checker
from checker.claims import formats
from checker.claims.requirements import Asked
from tests.commands import save_onnx
from tests.examples import ROOT, run_page

POLICY = ROOT / "certify/examples/policy.onnx"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """net.onnx is (3 relu(x0) + 4 relu(x1), relu(x0)), classes.onnx is relu(x), and half.onnx is -x / 2."""
    folder = tmp_path_factory.mktemp("models")
    save_onnx(folder / "net.onnx", [[1, 0], [0, 1]], [[3, 4], [1, 0]])
    save_onnx(folder / "classes.onnx", [[1, 0], [0, 1]], [[1, 0], [0, 1]])
    save_onnx(folder / "half.onnx", [[1], [-1]], [[-0.5, 0.5]])
    return folder


def verdict(result, model, options):
    """For the claim that the checker accepts. It is not shown the user's points, so the comparison alone decides."""
    return Asked.read(model, options).required.judge(formats.examine(result.certificate, model).claim)


def assert_other(found, part):
    assert found.status == "undecided" and "another claim" in found.reason and part in found.reason


NOISE = {"box": (-1, 1), "noise": 0.1}
BUDGET = NOISE | {"change_at_most": 0.71}  # the worst change is 0.7


def budget(folder, **changes):
    return changed_budget(folder, **changes) if changes else usual_budget(folder)


@cache
def usual_budget(folder):
    return changed_budget(folder)


def changed_budget(folder, **changes):
    return certify.sensitivity(folder / "net.onnx", constants=False, **NOISE | changes)


@pytest.mark.parametrize(
    ("easier", "asked", "part"),
    [
        ({"box": (-1, 0.5)}, {}, "domain"),
        ({"box": None, "center": 0, "ball": 1, "norm": 2}, {}, "domain"),
        ({"noise": [0.1, 0.09]}, {}, "noise"),
        ({"inputs": 0}, {}, "noise"),
        ({"scale": 2}, {}, "noise"),
        ({}, {"scale": 0.9}, "noise"),
        ({"inputs": {"both": [0, 1]}, "norm": 2}, {}, "noise"),
        ({"inputs": {"both": [0, 1]}, "norm": 1}, {"input": "both=0-1", "norm": 2}, "noise"),
        ({"inputs": {"both": [0, 1]}, "norm": 2}, {"norm": 2}, "noise"),
        ({"clip": (-1, 1)}, {}, "measured point"),
        ({"outputs": {"f0": 1}}, {"output": 0}, "outputs"),
        ({"outputs": 1}, {}, "outputs"),
        ({"real": True}, {}, "rounding errors"),
    ],
)
def test_an_easier_budget_does_not_pass(folder, easier, asked, part):
    assert_other(verdict(budget(folder, gap=100, **easier), folder / "net.onnx", BUDGET | asked), part)


@pytest.mark.parametrize(
    ("made", "asked", "status"),
    [
        ({}, {}, "proved"),
        ({}, {"box": (0, 1), "noise": {"x0": 0.1, "x1": 0}, "clip": (0, 1), "real": True}, "proved"),
        ({}, {"input": "both=0-1", "norm": 2}, "proved"),
        ({}, {"change_at_most": {"f1": 0.11, "f0": 0.71}}, "proved"),
        ({}, {"change_at_most": [0.71, 0.09]}, "refuted"),
        ({}, {"change_at_most": 0.7}, "undecided"),  # by the rounding errors
        ({}, {"change_at_most": 0.6, "noise": 0.01}, "undecided"),  # the certificate's pair has more noise
        ({}, {"change_at_most": 0.6, "box": (-1, -0.5)}, "undecided"),
        ({}, {"output_scale": 2}, "refuted"),
        ({"output_scale": 0.01}, {"change_at_most": 0.1}, "refuted"),
        ({"output_scale": 100, "scale": 10, "noise": 1}, {}, "proved"),
        ({"real": True}, {"real": True}, "proved"),
    ],
)
def test_a_budget_is_judged_in_the_user_s_units(folder, made, asked, status):
    assert verdict(budget(folder, **made), folder / "net.onnx", BUDGET | asked).status == status


def test_rounding_errors_count_only_for_the_library_s_accuracy_and_the_same_reading():
    stated = {"center": 0, "radius": 0, "noise": 1e-3, "accuracy": (4, 3e-7)}
    result = certify.sensitivity(POLICY, constants=False, gap=100, **stated)
    stated["change_at_most"] = 1
    assert verdict(result, POLICY, stated | {"accuracy": 2}).status == "proved"
    for worse in (5, 3e-7), (4, 4e-7):
        assert_other(verdict(result, POLICY, stated | {"accuracy": worse}), "accuracy")
    assert_other(verdict(result, POLICY, stated | {"input_shape": (1, 3)}), "reading")
    with pytest.raises(checker.InputError, match="rounding errors cannot be counted.*--real"):
        verdict(result, POLICY, stated | {"accuracy": None})


POINTS = {"points": [[2, 1], [1, 3], [1.1, 1], [3, 1]], "labels": [0, 1, 0, 1]}  # the radii are 0.5, 1, 0.05 and 1
ACCURACY = POINTS | {"target": 0.4, "certified_accuracy": "50%"}


def radii(folder, model="classes.onnx", **changes):
    return certify.radius(folder / model, **POINTS | {"target": 0.4, "time_limit": 20} | changes)


@pytest.mark.parametrize(
    ("easier", "part"),
    [
        ({"points": [[2, 1], [1, 3], [3, 1], [3, 1]]}, "points"),
        ({"points": POINTS["points"][:2], "labels": [0, 1]}, "points"),
        ({"labels": [0, 1, 0, 0]}, "labels"),
        ({"labels": None}, "labels"),
        ({"norm": 2}, "norm"),
        ({"smallest": True}, "rule"),
        ({"clip": (1, 3)}, "valid range"),
        ({"box": [(0, 4), (1, 1)]}, "domain"),
        ({"real": True}, "rounding errors"),
    ],
)
def test_easier_radii_do_not_pass(folder, easier, part):
    assert_other(verdict(radii(folder, **easier), folder / "classes.onnx", ACCURACY), part)


def test_another_threshold_does_not_pass(folder):
    stated = {"points": [[1], [2]], "labels": [0, 0]}
    result, model = radii(folder, "half.onnx", threshold=1, **stated), folder / "half.onnx"
    assert verdict(result, model, ACCURACY | stated | {"threshold": 1}).status == "proved"
    assert_other(verdict(result, model, ACCURACY | stated | {"threshold": -0.6}), "rule")


def test_an_accuracy_counts_the_right_points_at_the_user_s_radius(folder):
    result = radii(folder, target=None)
    for asked, status in [
        ({}, "proved"),
        ({"certified_accuracy": 0.75, "target": 0.04}, "proved"),
        ({"certified_accuracy": 0.76, "target": 0.04}, "refuted"),  # the last point has the wrong class
        ({"certified_accuracy": 0.51}, "refuted"),
        ({"target": 0.6}, "refuted"),
        ({"target": 0.6, "clip": (1, 3)}, "undecided"),  # the attacks leave that range
    ]:
        assert verdict(result, folder / "classes.onnx", ACCURACY | asked).status == status, asked


PLANT = {"states": "x", "controls": "u", "next": "a*x + u", "parameters": {"a": [0.9, 1]}, "disturbance": 0.01}
PLANT |= {"noise": 0.01, "start": [-1, 1], "safe": [-2, 2]}
FLOW = {"states": "x", "controls": "u", "derivative": "u", "period": 0.5, "start": [-1, 1], "safe": [-2, 2]}
LINEAR = {"A": [[1]], "B": [[1]], "box": [-1, 1], "disturbance": 0.01}


@pytest.fixture(scope="module")
def loops(folder):
    plants = {"next": PLANT, "flow": FLOW, "linear": LINEAR}
    return {name: (plant, certify.loop(folder / "half.onnx", plant)) for name, plant in plants.items()}


@pytest.mark.parametrize(
    ("name", "harder", "part"),
    [
        ("next", {"next": "a*x + 2*u"}, "plant"),
        ("next", {"observations": "2*x"}, "plant"),
        ("next", {"parameters": {"a": [0.9, 1.1]}}, "parameters"),
        ("next", {"disturbance": 0.02}, "disturbance"),
        ("next", {"noise": 0.02}, "noise"),
        ("next", {"start": [-1, 1.1]}, "start"),
        ("next", {"safe": [-1.9, 2]}, "safe box"),
        ("flow", {"period": 1}, "period"),
        ("flow", {"period": None, "derivative": None, "next": "u"}, "period"),
        ("flow", {"disturbance": 0.01}, "plant"),
        ("linear", {"A": [[1.1]]}, "plant"),
        ("linear", {"B": [[0.9]]}, "plant"),
        ("linear", {"box": [-1, 2]}, "domain"),
        ("linear", {"box": [-1, 0.5]}, "invariant set"),
        ("linear", {"disturbance": 0.02}, "disturbance"),
        ("linear", {"center": 0.1}, "center"),
    ],
)
def test_a_loop_s_certificate_does_not_pass_for_a_harder_plant(folder, loops, name, harder, part):
    plant, result = loops[name]
    assert_other(verdict(result, folder / "half.onnx", {"plant": plant | harder}), part)


@pytest.mark.parametrize("name", ["next", "linear"])
@pytest.mark.slow
def test_a_loop_meets_its_limits_and_counts_rounding_errors(folder, loops, name):
    (plant, result), model = loops[name], folder / "half.onnx"
    for asked, status in [
        ({}, "proved"),
        ({"plant": plant | {"disturbance": 0.005}}, "proved"),
        ({"settles_within": 0.2}, "proved"),
        ({"rate_at_most": 0.6}, "undecided" if result.claim.rate is None else "proved"),
        ({"rate_at_most": 0.49}, "undecided"),
        ({"settles_within": 0.019}, "undecided"),  # a constant disturbance holds the state at 0.02
    ]:
        assert verdict(result, model, {"plant": plant} | asked).status == status, asked
    plant = {"next": FLOW, "linear": LINEAR}[name]
    real = certify.loop(model, plant, real=True)
    assert_other(verdict(real, model, {"plant": plant}), "rounding errors")
    assert verdict(real, model, {"plant": plant, "real": True}).status == "proved"


@pytest.mark.parametrize("name", ["next", "linear"])
def test_a_required_rate_is_said_to_be_in_real_arithmetic(folder, loops, name):
    required = Asked.read(folder / "half.onnx", {"plant": loops[name][0], "rate_at_most": 0.6}).required
    assert "at most 0.6 in real arithmetic" in str(required)
    assert ("near the center, on average" in str(required)) == (name == "next")


def test_a_safe_loop_passes_under_other_names_and_settles_around_the_user_s_centre(folder, loops):
    result, model = loops["next"][1], folder / "half.onnx"
    renamed = PLANT | {"states": "y", "next": "(a * y) + u", "start": [0, 0.5], "safe": [-3, None]}
    assert verdict(result, model, {"plant": renamed}).status == "proved"
    assert verdict(result, model, {"plant": PLANT | {"center": 1}, "settles_within": 0.5}).status == "undecided"


def test_a_tolerated_disturbance_passes_with_the_limit_of_its_gain(folder):
    model = folder / "half.onnx"
    result = certify.loop(model, LINEAR | {"disturbance": None})
    assert verdict(result, model, {"plant": LINEAR, "settles_within": 0.021}).status == "proved"
    assert verdict(result, model, {"plant": LINEAR, "settles_within": 0.019}).status == "undecided"
    assert_other(verdict(result, model, {"plant": LINEAR | {"disturbance": 0.6}}), "disturbance")


def test_no_claim_passes_for_another_model(folder, loops, tmp_path):
    other = save_onnx(tmp_path / "other.onnx", [[1], [-1]], [[0.5, 0.5]])
    for plant, result in loops.values():
        assert_other(Asked.read(other, {"plant": plant}).required.judge(result.claim), "model")
    assert_other(Asked.read(folder / "classes.onnx", BUDGET).required.judge(budget(folder).claim), "model")
    assert_other(Asked.read(folder / "net.onnx", ACCURACY).required.judge(radii(folder).claim), "model")


def test_the_manual_s_examples_run(tmp_path):
    printed = run_page("docs/guide/requirements.md", tmp_path)
    assert "other noise" in printed[2] and printed[-1].startswith("undecided")


def test_lipcheck_and_python_fail_unless_the_requirement_is_proved(folder, model, lipcheck):
    budget(folder).save("c.json")
    line = "c.json net.onnx --box -1:1 --noise x0=0.1 --noise x1=0.1 --output 0 --json --change-at-most"
    assert lipcheck(f"{line} 0.71").json["verdict"] == "proved"
    failed = lipcheck(f"{line} 0.6")
    assert (failed.code, failed.json["status"]) == (1, "accepted") and "by at most 0.6 is refuted" in failed.err
    assert checker.check("c.json", model, **BUDGET).changes[0] < 0.71
    with pytest.raises(checker.Unmet, match="other noise") as unmet:
        checker.check("c.json", model, **BUDGET | {"noise": 0.2})
    assert unmet.value.verdict.status == "undecided"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--noise 0.1", "--noise states the claim for --change-at-most"),
        ("--change-at-most 1", "needs --noise"),
        ("--change-at-most 1 --noise 0", "would say nothing"),
        ("--change-at-most 1 --noise 0.1", "cannot be counted, since the domain is unbounded"),
        ("--change-at-most 1 --noise 0.1 --margin 0 1", "--margin has no meaning"),
        ("--change-at-most 1,2 --noise 0.1 --output 1,0", "NAME=C"),
        ("--change-at-most f0=1 --noise 0.1", "no bound for 'f1'"),
        ("--change-at-most -1 --noise 0.1", "negative"),
        ("--certified-accuracy 0.5 --points p.csv --target 1", "needs --labels"),
        ("--certified-share 0.5 --points p.csv", "--target R"),
        ("--certified-share 50 --points p.csv --target 1", "90%"),
        ("--certified-share 0 --points p.csv --target 1", "above 0"),
        ("--certified-share 0.5 --points p.csv --target 1", "radius certificates only"),
        ("--plant p.toml --safe -1:1", "needs a start box"),
        ("--plant p.toml --start -1:1 --box -1:1", "--box goes with a linear plant"),
        ("--plant p.toml --start -1:1 --rate-at-most 95", "from 0 to 1"),
        ("--plant p.toml --start -1:1", "certificate of a loop's safety"),
        ("--plant p.toml --plant q.toml", "given twice"),
    ],
)
def test_a_requirement_that_is_incomplete_or_does_not_fit_is_refused(folder, model, lipcheck, words, message):
    budget(folder).save("c.json")
    Path("p.csv").write_text("1,2\n")
    Path("p.toml").write_text("A = [[1, 0], [0, 1]]\nB = [[1, 0], [0, 1]]\n")
    done = lipcheck(f"c.json net.onnx {words}")
    assert done.code == 2 and message in done.err


def test_a_contraction_cannot_be_required_on_a_union_whose_gap_may_hold_the_invariant_set(folder, tmp_path):
    boxes = "(and (>= X_0 -1) (<= X_0 -0.5)) (and (>= X_0 0.5) (<= X_0 1))"
    (path := tmp_path / "two.vnnlib").write_text(f"(declare-const X_0 Real)\n(assert (or {boxes}))\n")
    with pytest.raises(checker.InputError, match="union"):
        Asked.read(folder / "half.onnx", {"plant": LINEAR, "box": path})
