"""What lies between a safety certificate and the kernel's rule: the plant's text, the rounding errors, the words."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

import certify
import checker
from checker.claims import saving
from checker.kernel import LoopClaim
from tests.checker.claims.forge import assert_rejected, changed, saved

PLANT = {
    "states": ["x"],
    "controls": ["u"],
    "parameters": {"a": [0.19, 0.21], "half": "1/2"},
    "definitions": {"push": "half*u"},
    "next": ["a*sin(x) + push"],
    "disturbance": 0.001,
    "noise": 0.002,
    "start": [-1, 1],
    "safe": [-2, None],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("safety"), ([[-0.5]], [0]))


@pytest.fixture(scope="module")
def result(model):
    return certify.loop(model, PLANT)


def test_the_claim_shows_the_plant_as_it_was_written(result, model):
    claim = checker.check(json.loads(json.dumps(result.certificate)), model)
    text = str(replace(result, claim=claim))
    assert claim.to_json() == result.certificate["claim"] and 0.0015 / 0.96 < claim.ultimate[0] < 0.002
    for part in "x+ = a*sin(x) + push ± 0.001", "a in [0.19, 0.21]", "push = half*u", "u = the model at (x ± 0.002)":
        assert part in text
    assert "x in [-2, inf)" in text and "float32 stays within" in text and "between samples" not in text


def test_a_parameter_cannot_pass_for_the_centre(result, model):
    changes = {"claim.plant.parameters": [*result.certificate["claim"]["plant"]["parameters"], ["c0", "0"]]}
    changes |= {"claim.rate": None, "claim.steps": 50, "claim.stride": 9}
    for centre, shown in ("0", "|x|"), ("1/1000", "|x - 0.001|"), ("-1/1000", "|x + 0.001|"):
        moved = changed(result.certificate, changes | {"claim.center.0": centre, "claim.ultimate.0": "1"})
        assert dict(checker.check(moved, model).checked(model).words)["In the limit"].startswith(f"{shown} <= 1 ")


def test_spaces_cannot_push_a_term_out_of_sight(result, model):
    gap = " " * 5000
    padded = {"claim.plant.next.0": f"a*sin(x){gap}+ push", "claim.plant.definitions.0.1": f"half{gap}*u"}
    padded["claim.plant.observations.0"] = f"0{gap}+ x"
    text = str(replace(result, claim=checker.check(changed(result.certificate, padded), model)))
    assert "x+ = a*sin(x) + push" in text and "push = half *u" in text and "(0 + x ± 0.002)" in text


def test_the_rate_per_step_is_rounded_up(result, model):
    claim = checker.check(changed(result.certificate, {"claim.rate": "0.9"}), model)
    for stride in 1, 2, 7:
        vars(claim.theorem)["stride"] = stride
        assert (claim.rate - Fraction(1, 10**6)) ** stride < Fraction("0.9") <= claim.rate**stride


def test_without_a_rate_it_says_so(result, model):
    checked = checker.check(changed(result.certificate, {"claim.rate": None}), model).checked(model)
    assert dict(checked.words)["Rate"] == "no contraction is proved" and checked.summary["rate"] is None


def test_rounding_errors_count_unless_they_are_left_out(model):
    plant = {"A": 0, "B": 1, "start": [-1, 1], "safe": [-2, 2]}
    real = certify.loop(model, plant, real=True)
    assert "not covered, since it was left out" in str(real)
    assert_rejected(real.certificate, model, {"claim.precision": "float32"}, "the domain is unbounded")


def test_only_the_last_bound_on_rounding_being_false_is_enough(result, model):
    last = len(result.certificate["claim"]["rounding"]) - 1
    forged = {f"claim.rounding.{last}.errors.0": "0"}
    assert_rejected(result.certificate, model, forged, "bound on rounding errors is not proved")
    checker.check(changed(result.certificate, forged | {"claim.precision": None}), model)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.rounding.0.box.0": ["-1000", "1000"]}, "bound on rounding errors is not proved"),
        ({"claim.rounding.0.box.0.1": None}, "unbounded"),
        ({"claim.rounding.0.box.0": ["1", "-1"]}, "a box is empty"),
        ({"claim.rounding.0.box": None}, "must be a list"),
        ({"claim.rounding.0.errors": []}, "assumptions on rounding"),
        ({"claim.rounding": []}, "assumptions on rounding"),
        ({"claim.precision": "float64"}, "computes in float32"),
        ({"claim.digest": "0" * 64}, "another model"),
        ({"claim.box": [["0", "1"]]}, "has no box"),
        ({"claim.names": ["y"]}, "has no box"),
        ({"claim.ball": {}}, "cannot have a ball"),
        ({"claim.assuming": "x > 0"}, "a known one"),
        ({"claim.plant.next.0": "a*sin(x) + push + 1"}, "a tube"),
        ({"claim.plant.next.0": "a*sin(x) + push + 0*(1/x)"}, "reciprocal"),
        ({"claim.plant.next.0": "a*sin(x) + push\nSafe"}, "expected an operator"),
        ({"claim.plant.next.0": "__import__('os')"}, "is unknown"),
        ({"claim.plant.next.0": 0}, "must be a string"),
        ({"claim.plant.next": []}, "has 0 entries"),
        ({"claim.plant.derivative": ["0"]}, "a known one"),
        ({"claim.plant.period": "1"}, "no field 'derivative'"),
        ({"claim.plant.observations.0": "-9*x"}, "a tube|rate"),
        ({"claim.plant.observations.0": "push"}, "depends on the control"),
        ({"claim.plant.definitions.0.1": "9*u"}, "a tube|rate"),
        ({"claim.plant.definitions.0.0": "x"}, "already taken"),
        ({"claim.plant.definitions.0.1": ["0", "1"]}, "must be a string"),
        ({"claim.plant.parameters.0.1.1": "2"}, "a tube|rate"),
        ({"claim.plant.parameters.0.1": ["1", "0"]}, "interval is empty"),
        ({"claim.plant.parameters.1": ["a", ["0", "0"]]}, "the same name"),
        ({"claim.plant.disturbance.0": "0.01"}, "ultimate"),
        ({"claim.plant.noise.0": "0.02"}, "ultimate"),
        ({"claim.plant.noise.0": "-0.002"}, "negative"),
        ({"claim.plant.states.0": "x\x1b[2J"}, "cannot be a name"),
        ({"claim.plant.controls": ["u", "v"]}, "has 2 entries"),
        ({"claim.start.0.0.0": "-3"}, "a tube"),
        ({"claim.start.0.0.1": None}, "must be a string"),
        ({"claim.safe.0.0": "-0.5"}, "safe box"),
        ({"claim.center.0": "0.001"}, "ultimate|rate"),
        ({"claim.ultimate.0": "0.0015"}, "ultimate"),
        ({"claim.rate": "0"}, "rate is not proved"),
        ({"claim.steps": "1"}, "the steps must be an integer"),
        ({"proof": []}, "the proof must be an object"),
    ],
)
def test_a_forged_certificate_is_rejected(result, model, changes, reason):
    assert_rejected(result.certificate, model, changes, reason)


def test_a_safety_claim_needs_a_theorem_about_its_own_plant(result):
    claim = result.claim
    with pytest.raises(TypeError, match="needs a LoopTheorem"):
        replace(claim, theorem=LoopClaim(**vars(claim.theorem)))
    with pytest.raises(checker.Rejected, match="another loop"):
        replace(claim, description=replace(claim.description, law=("0",)))


def test_a_file_keeps_the_smaller_ultimate_bound_or_the_larger_region(result, model):
    looser = changed(result.certificate, {"claim.ultimate.0": "1"})
    smaller = changed(result.certificate, {"claim.start": [], "proof.approach.tree": []})
    for other, chosen, stays in (looser, (), True), (smaller, ("start",), True), (smaller, (), False):
        Path("c.json").write_text(json.dumps(result.certificate))
        saving.save(other, "c.json", model, chosen)
        assert json.loads(Path("c.json").read_text()) == (result.certificate if stays else other)


def test_a_rate_counts_for_more_than_the_ultimate_bound(result, model):
    with_rate, without = (changed(result.certificate, c) for c in ({"claim.ultimate.0": "1"}, {"claim.rate": None}))
    for earlier, later in (with_rate, without), (without, with_rate):
        Path("c.json").write_text(json.dumps(earlier))
        saving.save(later, "c.json", model)
        assert json.loads(Path("c.json").read_text()) == with_rate


def test_a_damaged_earlier_file_is_replaced(result, model):
    Path("c.json").write_text(json.dumps(result.certificate | {"witness": [0]}))
    saving.save(result.certificate, "c.json", model)
    assert json.loads(Path("c.json").read_text()) == result.certificate


def test_lipcheck_seals_it_and_knows_that_coq_does_not_cover_it(result, model, lipcheck):
    result.save("c.json")
    assert lipcheck(f"c.json {model} --seal -o sealed.json").code == 0
    assert json.loads(Path("sealed.json").read_text()) == result.certificate
    assert lipcheck(f"c.json {model} --verified").code == 3
