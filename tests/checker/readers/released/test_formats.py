"""The files are those that release 0.1.0 wrote, and the bounds those that it printed for them."""

import hashlib
import json
import shutil
import tomllib
from fractions import Fraction
from pathlib import Path

import pytest

import certify
import checker
from checker import testing
from checker.claims.describe import above
from checker.command import verified
from checker.readers import read_model
from tests.checker.claims.forge import PENDULUM, changed

FILES = Path(__file__).parent / "files"
BOX = "-0.3:0.3,-0.6:0.6"
PRINTED = {
    "lipschitz": {"upper": "43.63157", "lower": "43.63141"},
    "maxmin": {"upper": "8.000022", "lower": "1"},
    "sensitivity": {"upper": [["33.708", "10.02044"]], "lower": [["33.61101", "10.0204"]], "changes": ["0.4375296"]},
    "radius": {"classes": [0, 1], "radii": ["0.1199308", "0.1"]},
    "loop": {"rate": "0.8397198", "gain": "11.47748", "ultimate": ["0.02697639", "0.1148357"]},
    "polynomial": {"upper": "0.1250001", "lower": "0.125"},
}
MODELS = dict.fromkeys(PRINTED, "pendulum.onnx") | {"maxmin": "maxmin.onnx", "polynomial": ""}
ABOUT_A_MODEL = [name for name in PRINTED if MODELS[name]]
CLAIMS = f'model = "pendulum.onnx"\n[[claim]]\nname = "gain"\nbox = "{BOX}"\nat_most = '


@pytest.fixture(autouse=True)
def copied(bundled, tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)


def loaded(name):
    return json.loads(Path(name).read_text())


def untouched(name):
    return Path(name).read_bytes() == (FILES / name).read_bytes()


def assert_printed(done, name):
    assert done.code == 0, done.err
    assert {key: done.json[key] for key in PRINTED[name]} == PRINTED[name]


@pytest.mark.parametrize("name", PRINTED)
def test_it_is_accepted_with_the_same_bounds_and_also_once_sealed(name, lipcheck):
    assert loaded(f"{name}.json")["format"].endswith("-1")
    assert_printed(lipcheck(f"{name}.json {MODELS[name]} --json"), name)
    assert_printed(lipcheck(f"{name}.json {MODELS[name]} --seal -o sealed.json --json"), name)
    assert_printed(lipcheck(f"sealed.json {MODELS[name]} --json"), name)


@pytest.mark.parametrize("name", ABOUT_A_MODEL)
def test_python_checks_a_path_or_an_object_against_a_file_or_a_network(name):
    given = loaded(f"{name}.json")
    for certificate in f"{name}.json", given:
        for model in MODELS[name], read_model(MODELS[name]):
            stated = {key: value for key, value in given["claim"].items() if key != "points"} | {"lowering": 1}
            assert checker.check(certificate, model).to_json().items() >= stated.items()
    assert given == loaded(f"{name}.json")


@pytest.mark.parametrize("name", ABOUT_A_MODEL)
def test_it_is_rejected_for_another_model_or_lowering(name):
    with pytest.raises(checker.Rejected, match="another model"):
        checker.check(f"{name}.json", "digits.onnx")
    with pytest.raises(checker.Rejected):
        checker.check(changed(loaded(f"{name}.json"), {"claim.lowering": 2}), MODELS[name])


def test_a_loop_s_proof_counts_only_for_the_network_of_its_own_model():
    """The embedded proof's digest is replaced, so only its leaves tie it to the model."""
    forged = changed(loaded("loop.json"), {"proofs.0.claim.upper": "0.8", "proofs.0.claim.lower": "0"})
    with pytest.raises(checker.Rejected, match="proof 0: the proof's leaves do not reach"):
        checker.check(changed(forged, {"proofs.0.witness": None}), PENDULUM)


@pytest.mark.parametrize(
    ("options", "verdict"), [(f"44 --box {BOX}", "proved"), (f"43 --box {BOX}", "refuted"), ("44", "undecided")]
)
def test_it_decides_a_threshold(options, verdict, lipcheck):
    done = lipcheck(f"lipschitz.json pendulum.onnx --json --at-most {options}")
    assert (done.code, done.json["verdict"]) == (int(verdict != "proved"), verdict)


def test_a_draft_is_rounded(lipcheck):
    assert loaded("draft.json")["format"] == "draft-1" and "--round" in lipcheck("draft.json pendulum.onnx").err
    assert lipcheck("draft.json pendulum.onnx --round -o c.json").code == 0
    assert above(checker.check("c.json", PENDULUM).upper, 6) == "43.6315"


@pytest.mark.parametrize("name", ["lipschitz", "maxmin"])
def test_the_export_has_the_digest_of_the_claim(name, lipcheck):
    assert lipcheck(f"{name}.json {MODELS[name]} --export network").code == 0
    assert hashlib.sha256(Path("network").read_bytes()).hexdigest() == loaded(f"{name}.json")["claim"]["digest"]


@pytest.mark.parametrize("name", ["lipschitz", "maxmin"])
def test_the_verified_checker_accepts_it(name, lipcheck, missing):
    try:
        verified.program()
    except checker.InputError as error:
        missing(str(error))
    done = lipcheck(f"{name}.json {MODELS[name]} --verified --json")
    assert_printed(done, name)
    assert done.json["verified"]


def test_a_user_s_test_suite_takes_it():
    proved = testing.assert_certified("lipschitz.json", PENDULUM, at_most=44, box=BOX)
    assert proved.execution.error < Fraction("0.000123")
    with pytest.raises(AssertionError, match="the certificate allows only"):
        testing.assert_obeys(proved, lambda x: 45 * x[0], [0.0, 0.0], [0.25, 0.0])
    with pytest.raises(AssertionError, match="refuted"):
        testing.assert_certified("lipschitz.json", read_model(PENDULUM), at_most=43, box=BOX)


@pytest.mark.parametrize("name", ABOUT_A_MODEL)
def test_it_gets_a_report(name, lipcert, lipcheck):
    assert lipcert(f"report {name}.json {MODELS[name]} -o page.html").code == 0
    assert loaded(f"{name}.json")["claim"]["digest"] in Path("page.html").read_text("utf-8")
    assert_printed(lipcheck(f"page.sealed.json {MODELS[name]} --json"), name)


def test_a_search_resumes_from_it(lipcert, lipcheck):
    done = lipcert(f"bound pendulum.onnx --box {BOX} --method product --resume lipschitz.json -o c.json --json")
    assert done.json["upper"] == lipcheck("c.json pendulum.onnx --json").json["upper"] == "43.63157"
    assert "same claim" in lipcert("bound pendulum.onnx --resume lipschitz.json").err


def test_its_margins_are_reused(monkeypatch):
    monkeypatch.setattr("certify.tasks.radius.margins.prove_all", None)
    made = certify.radius(PENDULUM, [["0.1", "0.2"]], threshold=0, box=BOX, margins="radius.json")
    assert made.certificate["proofs"][0]["proof"] == loaded("radius.json")["proofs"][0]["proof"]
    assert checker.check(made.save("c.json"), PENDULUM).radii >= checker.check("radius.json", PENDULUM).radii[:1]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("lipschitz", f"bound pendulum.onnx --box {BOX} --method product"),
        ("radius", f"radius pendulum.onnx 0.1,0.2;-0.2,0.1 --threshold 0 --box {BOX} --gap 100"),
    ],
)
def test_a_looser_proof_does_not_replace_it(name, command, lipcert, lipcheck):
    key = "upper" if name == "lipschitz" else "radii"
    assert lipcert(f"{command} -o new.json --json").json[key] != PRINTED[name][key]
    assert lipcert(f"{command} -o {name}.json").code == 0
    assert lipcheck(f"{name}.json pendulum.onnx --json").json[key] == PRINTED[name][key]
    assert "tighter" in lipcheck(f"new.json pendulum.onnx --seal -o {name}.json").err


def test_a_witness_that_does_not_carry_over_costs_no_proof():
    looser = certify.bound(PENDULUM, box=BOX, method="product")
    looser.certificate["claim"]["lower"] = "43.6315"
    looser.save("lipschitz.json")
    assert untouched("lipschitz.json")


def test_a_tighter_proof_replaces_it(lipcert):
    assert lipcert("bound maxmin.onnx --norm 2 --method lipsdp -o maxmin.json").code == 0
    assert checker.check("maxmin.json", "maxmin.onnx").upper < Fraction("1.01")


@pytest.mark.parametrize("place", ["gain.cert.json", "earlier/gain-563207597083.cert.json"])
@pytest.mark.parametrize("options", ["--no-search", ""])
def test_the_gate_reuses_it(place, options, lipcert):
    Path("certificates/earlier").mkdir(parents=True)
    shutil.copy("lipschitz.json", f"certificates/{place}")
    Path("claims.toml").write_text(CLAIMS + "44")
    done = lipcert(f"run claims.toml --json {options}")
    (claim,) = done.json["claims"]
    assert (done.code, claim["reused"], claim["upper"], claim["lower"]) == (0, True, "43.63157", "43.63141")


def test_the_gate_continues_from_it_if_it_leaves_the_claim_undecided(lipcert):
    Path("certificates").mkdir()
    shutil.copy("lipschitz.json", "certificates/gain.cert.json")
    Path("claims.toml").write_text(CLAIMS + '43.6315\nmethod = "product"')
    (claim,) = lipcert("run claims.toml --json").json["claims"]
    assert (claim["verdict"], claim["reused"], claim["upper"]) == ("undecided", False, "43.63157")
    assert above(checker.check("certificates/gain.cert.json", PENDULUM).upper) == "43.63157"


def test_the_small_certificates_of_the_shared_cases_keep_their_bounds(shared, lipcheck, monkeypatch):
    monkeypatch.chdir(shared)
    cases = tomllib.loads(Path("cases/released.toml").read_text()).values()
    small = [case for case in cases if Path(case["args"].split()[0]).stat().st_size < 64_000]
    assert len(small) > 20
    for case in small:
        done = lipcheck(f"{case['args']} --json")
        assert done.code == 0, (case, done.err)
        assert "upper" not in case or done.json["upper"] == case["upper"], case
