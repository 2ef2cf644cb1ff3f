"""lipcert, as a user runs it, on (3 relu(x0) + 4 relu(x1), relu(x0))."""

import json
import os
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest

import checker
from certify.search.prove import prove
from tests.commands import save_onnx

pytestmark = pytest.mark.usefixtures("model")


@pytest.mark.parametrize(
    ("claim", "constant"),
    [
        ("", 7),
        ("--norm 2 --output 0", 5),
        ("--norm 1", 4),
        ("--output-norm 1 --box -1:1", 8),
        ("--output 1", 1),
        ("--margin 0 1", 6),
        ("--output-matrix -1,3", 4),
        ("--box -2:-0.5,0:inf", 4),
        ("--box 0:1,0.5:0.5", 3),
        ("--center -0.5,1 --radius 0.25", 4),
        ("--center 0,0 --radius 1 --clip -1:0", 0),
        ("--scale 3,0.5", 9),
        ("--weighting 1,1;0,1 --output 1", 2),
        ("--vary 0", 3),
    ],
)
def test_each_option_gives_the_constant_of_its_claim_and_both_commands_agree(claim, constant, lipcert, lipcheck):
    found = lipcert(f"bound net.onnx {claim} -o c.json --json --time-limit 20")
    assert (found.code, found.err) == (0, "")
    lower, upper = F(found.json["lower"]), F(found.json["upper"])
    assert 0.98 * constant <= lower <= constant <= upper <= 1.02 * constant + 1e-6
    checked = lipcheck("c.json net.onnx --json").json
    assert all(checked[key] == found.json[key] for key in ("lower", "upper", "claim"))
    assert lipcheck(f"c.json net.onnx --at-most {constant + 0.2} {claim}").code == 0


def test_a_tiny_constant_keeps_its_digits(lipcert):
    save_onnx("tiny.onnx", [[2.0**-100]], [[1]])
    found = lipcert("bound tiny.onnx --json").json
    assert 0.98 * 2.0**-100 < F(found["lower"]) <= F(1, 2**100) <= F(found["upper"]) < 1.02 * 2.0**-100


def test_a_threshold_is_proved_or_refuted_with_two_points(lipcert):
    assert lipcert("bound net.onnx --at-most 7.5").code == 0
    refuted = lipcert("bound net.onnx --box -1:1 --at-most 6")
    assert refuted.code == 1 and "refuted" in refuted.err
    points = [line.split(maxsplit=2)[2] for line in refuted.out.splitlines() if line.startswith("Point")]
    x, y = (np.array([F(entry) for entry in point.split(", ")]) for point in points)
    assert abs((np.maximum(x, 0) - np.maximum(y, 0)) @ [3, 4]) > 6 * abs(x - y).max()


def test_a_witness_file_starts_the_lower_bound(lipcert):
    Path("w.csv").write_text("x,y\n1,2\n1,2\n")
    assert lipcert("bound net.onnx --witness w.csv --method product --json").json["lower"] == "7"
    outside = lipcert("bound net.onnx --witness w.csv --box 0:1")
    assert outside.code == 2 and "outside" in outside.err


def test_the_default_name_depends_on_the_claim_and_not_on_its_spelling(lipcert):
    def name(claim):
        return lipcert(f"bound net.onnx {claim} --json").json["certificate"]

    assert name("--box 0:1") == name("--center .5 --radius 1/2 --output 1 --output 0 --scale 1") != name("--box 0:2")
    assert len(list(Path().glob("net-????????.cert.json"))) == 2


@pytest.mark.parametrize(
    ("earlier", "saved"),
    [
        ({"upper": "8"}, "8"),
        ({"upper": "8", "lower": "0"}, "8"),  # it takes over the steeper witness
        ({"upper": "100"}, "9"),
        ({"upper": "1", "lower": "0"}, "9"),  # forged
        ({"upper": "8", "box": [["0", "2"]] * 2}, "9"),  # another claim
    ],
)
def test_only_an_earlier_certificate_that_is_tighter_and_true_is_kept(earlier, saved, lipcert, lipcheck, monkeypatch):
    def prove_nine(*arguments):
        outcome = prove(*arguments)
        looser = outcome.certificate | {"claim": outcome.certificate["claim"] | {"upper": "9"}}
        return outcome._replace(claim=checker.check(looser, "net.onnx"), certificate=looser)

    monkeypatch.setattr("certify.tasks.bound.prove", prove_nine)
    Path("w.csv").write_text("1,2\n1,2\n")
    line = "bound net.onnx --witness w.csv --json"
    path = Path(lipcert(line).json["certificate"])
    certificate = json.loads(path.read_text())
    certificate["claim"] |= earlier
    path.write_text(json.dumps(certificate | ({"witness": None} if "lower" in earlier else {})))

    again, checked = lipcert(line).json, lipcheck(f"{path} net.onnx --json").json
    assert (checked["lower"], checked["upper"]) == ("7", saved)
    assert again["upper"] == "9" and again["kept"] == (None if saved == "9" else {"upper": "8", "lower": "7"})


def test_resuming_is_no_worse_than_the_earlier_certificate(lipcert):
    save_onnx("abs.onnx", [[1], [-1]], [[1, 1]])
    first = lipcert("bound abs.onnx --box -1:1 -o c.json --json").json
    again = lipcert("bound abs.onnx --box -1:1 --resume c.json --gap 100 -o c.json --json").json
    assert F(first["lower"]) <= F(again["lower"]) <= F(again["upper"]) <= F(first["upper"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.onnx", "absent.onnx"),
        ("net.onnx --box 1:0", "empty"),
        ("net.onnx --box 0:1,0:1,0:1", "3 intervals"),
        ("net.onnx --box 0:1 --box 0:2", "twice"),
        ("net.onnx --output 2", "no output 2"),
        ("net.onnx --output -1", "no output -1"),
        ("net.onnx --margin 0 0", "different"),
        ("net.onnx --margin 0 1 --output 0", "only one"),
        ("net.onnx --norm 3", "norm"),
        ("net.onnx --scale 1,0", "positive"),
        ("net.onnx --weighting 1,1;1,1", "not invertible"),
        ("net.onnx --gap -1", "--gap"),
        ("net.onnx --time-limit 0", "--time-limit"),
        ("net.onnx --at-most nan", "--at-most"),
        ("net.onnx --method magic", "magic"),
        ("net.onnx --resume net.onnx", "--resume"),
        ("net.onnx --bx 0:1", "--bx"),
        ("net.onnx -o net.onnx", "cannot write"),
        ("net.onnx -o .", "folder"),
        ("net.onnx -o c.json --draft c.json", "cannot write"),
        ("absent.onnx -o nowhere/c.json", "cannot write nowhere/c.json"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(line, cause, lipcert, model):
    before = model.read_bytes()
    done = lipcert(f"bound {line} --json")
    assert done.code == 2 and cause in done.err
    assert done.json.keys() == {"status", "message"}
    assert os.listdir() == ["net.onnx"] and model.read_bytes() == before


def test_inspect_shows_the_digest_and_the_stable_units(lipcert):
    digest = lipcert("bound net.onnx --json").json["claim"]["digest"]
    shown = lipcert("inspect net.onnx --box 0.5:1,-1:1")
    assert shown.code == 0 and digest in shown.out and "1 of 2 ReLUs" in shown.out
    assert lipcert("inspect net.onnx --json").json["comparison"]["agrees"]


def test_the_demo_replaces_no_file_of_the_user(lipcert):
    Path("pendulum.onnx").write_text("mine")
    assert lipcert("demo --keep .").code == 2
    assert Path("pendulum.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("--scale", "{0},1\n{1},2\n"),
        ("--scale", "{0},{1}\n1,2\n"),
        ("--clip", "name,lo,hi\n{0},0,1\n{1},0,2\n"),
        ("--clip", "lo,hi,name\n0,1,{0}\n0,2,{1}\n"),
    ],
)
def test_labels_that_contradict_the_names_of_the_box_are_refused(option, text, lipcert):
    Path("box.csv").write_text("name,lo,hi\nAngle [rad],-1,1\nspeed,-1,1\n")
    Path("right.csv").write_text(text.format("angle", "speed"))
    Path("wrong.csv").write_text(text.format("speed", "angle"))
    done = lipcert(f"bound net.onnx --box box.csv {option} wrong.csv -o c.json")
    assert done.code == 2 and f"{option}: 'speed' is out of order" in done.err and not Path("c.json").exists()
    assert lipcert(f"bound net.onnx --box box.csv {option} right.csv").code == 0


@pytest.mark.parametrize("name", ["model.pt", "model.pkl"])
def test_the_advice_for_a_pickle_is_one_readable_line(name, lipcert):
    message = lipcert(f"bound {name}").err
    assert "torch.onnx.export(" in message and message.count("\n") == 1 and "\\n" not in message
