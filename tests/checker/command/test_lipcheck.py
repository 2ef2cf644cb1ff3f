"""lipcheck, as an auditor runs it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from checker.command.cli import main
from tests.commands import save_onnx

CLAIM = "--box -1:1 --output 0"


@pytest.fixture
def certificate(model, lipcert):
    """c.json: the constant is 7."""
    assert lipcert(f"bound net.onnx {CLAIM} -o c.json").code == 0
    return json.loads(Path("c.json").read_text())


def test_the_whole_claim_is_printed(model, lipcert, lipcheck):
    lipcert("bound net.onnx --box -0.1:1/3,0: --margin 1 0 --norm 2 --output-norm 1 --scale 2,1 --vary 1 -o c.json")
    done = lipcheck("c.json net.onnx")
    assert (done.code, done.err) == (0, "")
    parts = "net.onnx", "x0 in [-0.1, 1/3], x1 in [0, inf)", "f1 - f0", "Euclidean) of (2 x0, x1)", "these inputs: x1"
    assert all(part in done.out for part in (*parts, "Upper bound", "Lower bound"))


def test_no_text_can_add_a_line_to_the_printed_claim(certificate, lipcert, lipcheck, capfd):
    os.rename("net.onnx", forged := "a\nUpper bound  1\n.onnx")
    assert main(["c.json", forged]) == 0 and capfd.readouterr().out.count("\nUpper bound") == 1

    np.savez("m.npz", W0=[[1.0]], W1=[[1.0]])
    lipcert("bound m.npz --activation relu -o c.json")
    honest = lipcheck("c.json m.npz").out
    Path("c.json").write_text(Path("c.json").read_text().replace('"relu"', json.dumps("relu" + "\n" * 99)))
    assert lipcheck("c.json m.npz").out.count("\n") == honest.count("\n") > 5


def test_a_false_bound_is_rejected_and_never_shown(certificate, lipcheck):
    certificate["claim"].update(upper="6.54321", lower="0")
    Path("c.json").write_text(json.dumps(certificate | {"witness": None}))
    done = lipcheck("c.json net.onnx --json")
    assert done.code == 1 and done.json["status"] == "rejected" and "6.54321" not in done.out


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[]",
        lambda text: '{"format":"lipschitz-2",' + text[1:],
        lambda text: text.replace('"lipschitz-2"', '["lipschitz-2"]'),
        lambda text: text.replace('"lipschitz-2"', '"lipschitz-3"'),
        lambda text: text.replace('"claim"', '"clam"'),
        lambda text: text.replace('"logits":false', '"logits":NaN'),
        lambda text: text.replace('"logits":false', '"logits":true'),
        lambda text: text.replace('"activation":null', '"activation":"tanh"'),
        lambda text: text.replace('"activation":null', '"activation":[]'),
    ],
)
def test_a_damaged_certificate_is_rejected_and_not_sealed(damage, certificate, lipcheck):
    Path("bad.json").write_text(damage(Path("c.json").read_text()))
    for options in "", "--seal -o sealed.json":
        done = lipcheck(f"bad.json net.onnx {options}")
        assert (done.code, done.out) == (1, "") and "rejected" in done.err
    assert not Path("sealed.json").exists()


def test_a_certificate_about_another_model_is_rejected(certificate, lipcheck):
    save_onnx("other.onnx", [[1, 0], [0, 1]], [[3, 3], [1, 0]])
    done = lipcheck("c.json other.onnx")
    assert done.code == 1 and "another model" in done.err


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        (f"8 {CLAIM}", "proved"),
        ("8 --center 0,0 --radius 1 --output-matrix -1,0 --output-norm 2", "proved"),
        ("8 --box 0:1 --output 0", "proved"),
        (f"6 {CLAIM}", "refuted"),
        ("6 --box -1:-0.9 --output 0", "undecided"),
        (f"6 {CLAIM} --vary 0", "undecided"),
        ("8", "undecided"),
        ("8 --box -1:1", "undecided"),
        ("8 --box -1:1.0000000000000000001 --output 0", "undecided"),
        ("8 --box -1: --output 0", "undecided"),
        ("8 --box -1:1 --output 1", "undecided"),
        (f"8 {CLAIM} --norm 2", "undecided"),
        (f"8 {CLAIM} --scale 0.5", "undecided"),
    ],
)
def test_a_threshold_passes_only_for_the_stated_claim(options, verdict, certificate, lipcheck):
    done = lipcheck(f"c.json net.onnx --json --at-most {options}")
    assert (done.code, done.json["verdict"]) == (int(verdict != "proved"), verdict)
    assert verdict == "proved" or verdict in done.err


@pytest.mark.parametrize(("weaker", "stated"), [("--vary 0", ""), ("--output-norm inf", "--output-norm 1")])
def test_a_weaker_claim_does_not_pass_for_a_stronger_one(weaker, stated, model, lipcert, lipcheck):
    lipcert(f"bound net.onnx {weaker} -o c.json")
    done = lipcheck(f"c.json net.onnx --at-most 7.5 {stated}")
    assert done.code == 1 and "another claim" in done.err


def test_another_reading_of_the_file_does_not_pass(lipcert, lipcheck):
    from scipy.io import savemat

    cells = np.empty(2, object)
    cells[:] = [np.ones((3, 2)), np.ones((1, 3))]
    savemat("w.mat", {"weights": cells})
    assert lipcert("bound w.mat --activation Sigmoid --gap 1 -o c.json").code == 0
    assert "sigmoid" in lipcheck("c.json w.mat").out
    assert lipcheck("c.json w.mat --at-most 5 --activation sigmoid").code == 0
    assert lipcheck("c.json w.mat --at-most 5 --activation relu").code == 1


@pytest.mark.parametrize(
    "line",
    [
        "c.json",
        "absent.json net.onnx",
        "c.json absent.onnx",
        "c.json net.onnx --box 0:1",
        "c.json net.onnx --seal",
        "c.json net.onnx -o out.json",
        "c.json net.onnx --round -o out.json",
        "c.json net.onnx --seal -o net.onnx",
    ],
)
def test_misuse_exits_with_2_and_writes_nothing(line, certificate, lipcheck):
    assert lipcheck(line).code == 2
    assert sorted(os.listdir()) == ["c.json", "net.onnx"]
    assert lipcheck("c.json net.onnx").code == 0


@pytest.fixture
def wide():
    """Large enough that its Gram matrices are factored, and with three outputs, so that they are several."""
    random = np.random.default_rng(0)
    save_onnx("wide.onnx", random.normal(size=(14, 8)), random.normal(size=(3, 14)))


def test_a_sealed_certificate_is_checked_with_no_advice(wide, lipcert, lipcheck, monkeypatch):
    found = lipcert("bound wide.onnx --method shor -o c.json --json").json
    assert lipcheck("c.json wide.onnx --seal -o sealed.json").code == 0
    assert sum("sealed" in node for node in json.loads(Path("sealed.json").read_text())["proof"]) == 3
    monkeypatch.setattr("checker.claims.lipschitz.advise", None)
    assert lipcheck("sealed.json wide.onnx --json").json["claim"] == found["claim"]
    assert lipcheck("c.json wide.onnx").code == 1


def test_a_draft_is_no_certificate_until_it_is_rounded(wide, lipcert, lipcheck):
    found = lipcert("bound wide.onnx --output 0 --method shor --draft d.json -o c.json --json").json
    unrounded = lipcheck("d.json wide.onnx")
    assert unrounded.code == 1 and "--round" in unrounded.err
    rounded = lipcheck("d.json wide.onnx --round -o r.json --json").json
    assert float(rounded["upper"]) == pytest.approx(float(found["upper"]), rel=1e-3)
    assert lipcheck("r.json wide.onnx --json").json["claim"] == rounded["claim"]
