"""A stored sample of each of today's formats. A change that orphans one needs a new lowering or set of defaults.

The polynomial format is that of release 0.1.0, and its sample lies with the others of that release.
"""

import json
from pathlib import Path

import pytest

import checker
from checker.claims import describe, formats, polynomial
from checker.elaborate import DRAFT
from checker.readers import read_model
from tests.checker.claims.forge import PENDULUM, assert_rejected

FILES = Path(__file__).parent / "files"
PRINTED = {
    "lipschitz": {"upper": "43.63149", "lower": "43.63141"},
    "maxmin": {"upper": "1.000002", "lower": "1"},
    "sensitivity": {"upper": [["33.61304", "10.06062"]], "changes": ["0.4375322"]},
    "radius": {"classes": [0, 1], "radii": ["0.1192792", "0.1"]},
    "values": {"radii": ["0.15073", "0.16424"], "upper": ["0.1511935", "0.1647442"]},
    "loop": {"rate": "0.8397198", "gain": "11.47748"},
}
MODELS = dict.fromkeys(PRINTED, PENDULUM) | {
    "maxmin": FILES.parents[1] / "readers" / "released" / "files" / "maxmin.onnx"
}


def sample(name):
    return json.loads((FILES / f"{name}.json").read_text())


def test_every_format_has_a_sample():
    assert {sample(path.stem)["format"] for path in FILES.iterdir()} == {*formats.FORMATS, DRAFT} - {polynomial.FORMAT}


@pytest.mark.parametrize("name", PRINTED)
def test_a_sample_keeps_its_bounds_and_can_be_sealed(name):
    for model in MODELS[name], read_model(MODELS[name]), read_model(MODELS[name], lowering=1):
        checked = formats.examine(sample(name), model)
        assert checked.summary.items() >= PRINTED[name].items() and checked.summary["claim"]["lowering"] == 2
    assert formats.sealed(sample(name), MODELS[name])[1].summary == checked.summary


@pytest.mark.parametrize("name", PRINTED)
def test_a_sample_must_state_the_choices_that_its_proof_relies_on(name):
    arithmetic = "proofs.0.arithmetic" if "proofs" in sample(name) else "arithmetic"
    assert_rejected(sample(name), MODELS[name], {"claim.lowering": 1}, "another model")
    assert_rejected(sample(name), MODELS[name], {"claim.lowering": 3}, "the lowering")
    assert_rejected(sample(name), MODELS[name], {f"{arithmetic}.defaults": 2}, "the set of defaults")
    unsaid = sample(name)
    del unsaid["claim"]["lowering"]
    assert_rejected(unsaid, MODELS[name], {}, "lowering")


def test_the_safety_sample_keeps_its_bounds():
    summary = formats.examine(sample("safety"), PENDULUM).summary
    assert summary["ultimate"] == ["0.01", "0.05"]


def test_the_draft_is_rounded(bundled, lipcheck):
    Path("draft.json").write_text(json.dumps(sample("draft")))
    assert lipcheck("draft.json pendulum.onnx --round -o c.json").code == 0
    assert describe.above(checker.check("c.json", PENDULUM).upper, 6) == "43.6315"
