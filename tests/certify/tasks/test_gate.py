import json
import os
import re
import signal
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import pytest

import checker
from certify.runtime.executors import Processes
from certify.tasks.gate import searching
from certify.tasks.gate.project import read_project
from checker.system import parallel
from tests.commands import save_onnx
from tests.examples import ROOT, run_page

ONE = 'model = "net.onnx"\n[[claim]]\nname = "a"\nat_most = 7.5\n'  # the constant is 7
TWO = ONE + '[[claim]]\nname = "b"\noutput = 1\nat_most = 1.5\n'  # and here 1


@pytest.fixture
def gate(model, lipcert):
    def run(text, options=""):
        Path("claims.toml").write_text(text, "utf-8")
        return lipcert(f"run claims.toml --json {options}")

    return run


@pytest.fixture
def two_slots(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    assert Processes().slots() == 2


def column(done, key):
    return [claim[key] for claim in done.json["claims"]]


def junit(path="certificates/junit.xml"):
    return {case.get("name"): case[0].tag for case in ElementTree.parse(path).iter("testcase")}


def test_the_manual_s_example_runs(tmp_path):
    first, second, *_ = run_page("docs/guide/gate.md", tmp_path)
    assert "5 proved" in first and "reused" not in first and second.count("reused") == 5


def test_proved_claims_pass_and_leave_certificates_that_check(gate):
    done = gate(TWO)
    assert done.code == 0 and junit() == {"a": "system-out", "b": "system-out"}
    assert 7 <= checker.check("certificates/a.cert.json", "net.onnx").upper <= Fraction("7.5")


def test_a_refuted_claim_fails_the_gate_with_its_witness(gate):
    done = gate(TWO.replace("1.5", "0.9"), "--junit out/gate.xml")
    assert done.code == 1 and column(done, "verdict") == ["proved", "refuted"] and "not proved: b" in done.err
    assert junit("out/gate.xml") == {"a": "system-out", "b": "failure"}
    assert "Point x" in Path("out/gate.xml").read_text()


def test_an_undecided_claim_fails_and_is_searched_again(gate):
    save_onnx("net.onnx", [[1], [1]], [[1, -1]])  # the constant is 0, which a product of norms cannot see
    text = ONE.replace("7.5", "0.5")
    done = gate(text + 'method = "product"')
    assert done.code == 1 and column(done, "verdict") == ["undecided"] and junit() == {"a": "failure"}
    assert column(gate(text, "--no-search"), "verdict") == ["undecided"]
    assert gate(text).code == 0


def test_a_certificate_that_still_checks_is_reused(gate, monkeypatch):
    gate(TWO)
    monkeypatch.setattr(searching, "prove", None)
    assert column(gate(TWO), "reused") == [True, True]
    assert column(gate('box = "0:1"\n' + TWO.replace("7.5", "8")), "reused") == [True, True]


def test_a_certificate_of_a_smaller_box_or_another_output_is_not_reused(gate):
    assert gate(ONE.replace("7.5", "1") + 'box = "-2:-1"').code == 0
    assert column(gate(ONE.replace("7.5", "1")), "verdict") == ["refuted"]
    assert gate(ONE.replace("7.5", "2") + "output = 1").code == 0
    assert column(gate(ONE.replace("7.5", "2") + "output = 0"), "verdict") == ["refuted"]


def test_a_retrained_model_is_searched_anew_and_the_old_proof_is_kept(gate):
    gate(ONE)
    old = Path("net.onnx").read_bytes()
    save_onnx("net.onnx", [[1, 0], [0, 1]], [[5, 4], [1, 0]])
    assert column(gate(ONE, "--no-search"), "verdict") == ["error"] and junit() == {"a": "error"}
    assert column(gate(ONE), "verdict") == ["refuted"]
    Path("net.onnx").write_bytes(old)
    done = gate(ONE)
    assert done.code == 0 and column(done, "reused") == [True]
    assert checker.check("certificates/a.cert.json", "net.onnx").upper < 8


def test_a_forged_or_truncated_certificate_passes_nothing(gate):
    gate(ONE)
    path = Path("certificates/a.cert.json")
    forged = json.loads(path.read_text()) | {"witness": None}
    forged["claim"] |= {"lower": "0", "upper": "1"}
    for text in json.dumps(forged), "{":
        path.write_text(text)
        assert gate(ONE.replace("7.5", "2"), "--no-search").code == 1
        assert column(gate(ONE.replace("7.5", "2")), "verdict") == ["refuted"]


def test_decimals_are_exact_and_paths_start_at_the_file(model):
    Path("deep").mkdir()
    Path("deep/box.csv").write_text("lo,hi\n0,0.1\n0,1\n")
    Path("deep/claims.toml").write_text(
        'Model = "../net.onnx"\nbox = "box.csv"\nat-most = 0.10000000000000000001\nnorm = inf\nmargin = [0, 1]\n'
        '[[claim]]\nname = "a"\n[[Claim]]\nname = "b"\ncenter = [0.1, 0]\nradius = 0.2\noutput = 1\n'
    )
    (a, b), folder, _ = read_project(Path("deep/claims.toml"))
    a, b = a.required, b.required
    assert a.at_most == Fraction(1, 10) + Fraction(1, 10**20) and folder == Path("deep/certificates")
    assert a.question.domain.box[0] == (0, Fraction(1, 10)) and a.question.outputs == ({0: 1, 1: -1},)
    assert b.question.domain.box[0] == (Fraction(-1, 10), Fraction(3, 10)) and b.question.outputs == ({1: 1},)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no claim"),
        (ONE.replace("[[claim]]", "[claim]"), "double brackets"),
        (ONE.replace("[[claim]]", "[[claims]]"), "did you mean claim?"),
        (ONE + "raduis = 1", "claim 1 ('a'): unknown key 'raduis'; did you mean radius?"),
        (ONE + 'certificates = "x"', "unknown key 'certificates'"),
        (ONE + "At-Most = 9", "at_most is given twice"),
        (ONE.replace("at_most = 7.5", ""), "at_most is missing"),
        (ONE.replace("7.5", "7,5"), "line 4"),
        (ONE.replace("7.5", "nan"), "at_most: 'NaN' is not a number"),
        (ONE.replace("7.5", "true"), "is not a number"),
        (ONE.replace("7.5", "1e" + "9" * 30), "too long"),
        (ONE + "box = " + "[" * 5000, "too deeply"),
        (ONE + "box = {lo = 0}", "no table"),
        (ONE + 'box = "0:1,0:1,0:1"', ": box has 3 intervals"),
        (ONE + 'logits = "false"', "true or false"),
        (ONE + 'method = "fast"', "method is one of"),
        (ONE + "time_limit = 0", "positive"),
        (ONE + 'method = "shor"\norder = 3', "order does not apply to the method shor"),
        (ONE.replace("net.onnx", "gone.onnx"), "cannot read the model"),
        (TWO.replace('"b"', '"A"'), "an earlier claim has that name"),
        *((ONE.replace('"a"', name), "a name is") for name in ['"../a"', '"/a"', '".."', "'a\\b'", '""', "3"]),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(gate, text, message):
    done = gate(text)
    assert done.code == 2 and message in done.err
    assert sorted(os.listdir()) == ["claims.toml", "net.onnx"]


def test_a_name_is_the_same_however_its_accents_and_spaces_are_typed(gate):
    assert column(gate(ONE.replace('"a"', '" e\u0301\xa0& 5 °C"')), "name") == ["\xe9 & 5 °C"]
    assert junit() == {"\xe9 & 5 °C": "system-out"} and Path("certificates/\xe9 & 5 °C.cert.json").exists()


@pytest.mark.parametrize("target", ["claims.toml", "net.onnx", "certificates/a.cert.json"])
def test_the_junit_file_replaces_no_input_and_no_certificate(gate, target):
    assert "also uses that file" in gate(ONE, f"--junit {target}").err


def test_each_claim_has_its_own_clock_and_its_own_cores(gate, two_slots, monkeypatch):
    honest = searching.prove

    def watched(network, question, settings):
        with open("log", "a") as log:
            print(parallel.cores(), settings.deadline - time.monotonic(), file=log)
        time.sleep(0.6)
        return honest(network, question, settings)

    monkeypatch.setattr(searching, "prove", watched)
    assert gate("time_limit = 30\n" + TWO + '[[claim]]\nname = "c"\nat_most = 8').code == 0
    rows = [line.split() for line in Path("log").read_text().splitlines()]
    assert [cores for cores, _ in rows] == ["1"] * 3 and all(float(left) > 29.1 for _, left in rows)


def test_a_claim_that_kills_its_process_fails_alone(gate, two_slots, monkeypatch):
    honest = searching.prove

    def fatal(network, question, settings):
        return signal.raise_signal(signal.SIGKILL) if question.outputs else honest(network, question, settings)

    monkeypatch.setattr(searching, "prove", fatal)
    done = gate(TWO)
    assert done.code == 1 and column(done, "verdict") == ["proved", "error"] and junit()["b"] == "error"


SLOW_SECOND_CLAIM = """
import sys, time
from certify.cli import main
from certify.tasks.gate import searching
honest = searching.prove
def slow(network, question, settings):
    while question.outputs and not settings.interrupt.is_set():
        time.sleep(0.02)
    return honest(network, question, settings)
searching.prove = slow
sys.exit(main(["run", "claims.toml"]))
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_loses_no_finished_certificate(gate, ending):
    Path("claims.toml").write_text(TWO)
    command = [sys.executable, "-c", SLOW_SECOND_CLAIM]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": str(ROOT)}) as process:
        while process.poll() is None and not Path("certificates/a.cert.json").exists():
            time.sleep(0.02)
        process.send_signal(ending)
        process.communicate(timeout=60)  # the pipe closes only when the workers have ended too
    if ending == signal.SIGKILL:
        assert junit()["b"] == "error"
    assert column(gate(TWO), "reused")[0]


def test_a_reused_certificate_s_lower_bound_counts_only_if_its_witness_lies_in_the_box(gate, lipcert):
    assert Fraction(column(gate(ONE + 'box = "-1:1"'), "lower")[0]) > 6
    assert Fraction(column(gate(ONE + 'box = "-1:1"'), "lower")[0]) > 6
    done = gate(ONE + 'box = "-1:-0.5"')  # the model is constant there
    assert (column(done, "reused"), column(done, "lower")) == ([True], ["0"])
    assert column(done, "claim")[0]["box"] == [["-1", "-1/2"]] * 2
    assert re.search(r"Lower bound +0\b", Path("certificates/junit.xml").read_text())
    assert " 0 <= L" in lipcert("run claims.toml").out


@pytest.mark.parametrize(
    ("head", "options", "xml"),
    [("", "", "certificates/junit.xml"), ('Certificates = "c"\r\n', "", "c/junit.xml"), ("", "--junit j", "j")],
)
@pytest.mark.parametrize(
    ("tail", "more"),
    [("box = 0:1", ""), ('model = "gone.onnx"', ""), ("", " --jobs x"), ("", " --jobs"), ("", " --no-serach")],
)
def test_a_run_that_exits_2_withdraws_the_earlier_passes(gate, head, options, xml, tail, more):
    assert gate(head + ONE, options).code == 0 and junit(xml) == {"a": "system-out"}
    assert gate(head + ONE + tail, options + more).code == 2 and junit(xml) == {"lipcert run": "error"}


def test_the_junit_file_of_another_tool_stays(gate):
    Path("j.xml").write_text(text := '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"/>')
    assert gate(ONE, "--junit j.xml").code == 2 and Path("j.xml").read_text() == text


def test_a_foreign_file_under_a_certificate_s_name_moves_to_earlier(gate):
    Path("certificates").mkdir()
    Path("certificates/a.cert.json").write_text("mine")
    assert gate(ONE).code == 0 and [path.read_text() for path in Path("certificates/earlier").iterdir()] == ["mine"]


def test_an_internal_error_in_a_worker_is_no_failed_claim(gate, two_slots, monkeypatch):
    monkeypatch.setattr(searching, "prove", None)
    assert gate(TWO).code == 70 and set(junit().values()) == {"error"}


def test_accented_names_work_in_an_ascii_locale(gate):
    os.rename("net.onnx", "modèle.onnx")
    text = ONE.replace('"a"', '"é"').replace("net", "modèle")
    Path("claims.toml").write_text(text, "utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", "from certify.cli import main; exit(main())", "run", "claims.toml"]
    assert subprocess.run(command, capture_output=True, env=os.environ | ascii_locale, timeout=120).returncode == 0
    assert column(gate(text), "reused") == [True]


BUDGET = 'model = "net.onnx"\nbox = "-1:1"\n[[claim]]\nname = "a"\nnoise = 0.1\nchange_at_most = 0.75\n'
SHARE = 'model = "net.onnx"\n[[claim]]\nname = "a"\npoints = [[1, 1]]\ntarget = 0.1\ncertified_share = 1\n'
LOOP = 'model = "half.onnx"\n[[claim]]\nname = "a"\nplant = "p.toml"\n'


@pytest.mark.parametrize(
    ("text", "easier"),
    [
        (BUDGET, BUDGET.replace("0.1", "0.01")),
        (SHARE, SHARE.replace("[[1, 1]]", "[[2, 2]]")),
        (LOOP, LOOP + "box = [-0.5, 0.5]"),
        (LOOP + "start = [-1, 1]", LOOP + "start = [-0.5, 0.5]"),
    ],
)
@pytest.mark.slow
def test_an_easier_claim_s_certificate_is_not_reused_and_is_kept(gate, text, easier):
    save_onnx("half.onnx", [[1], [-1]], [[-0.5, 0.5]])
    Path("p.toml").write_text("A = [[1]]\nB = [[1]]\nbox = [-1, 1]\n")
    assert gate(easier).code == 0
    assert column(gate(text, "--no-search"), "verdict") == ["error"]
    assert column(done := gate(text), "reused") == [False] and done.code == 0
    Path("certificates/a.cert.json").unlink()
    assert column(gate(easier), "reused") == [True]


def test_a_certificate_for_real_arithmetic_serves_only_a_claim_that_says_so(gate):
    assert gate(BUDGET + "real = true").code == 0
    assert "leaves out rounding errors" in column(gate(BUDGET, "--no-search"), "note")[0]
    assert gate(BUDGET).code == gate(BUDGET, "--no-search").code == 0


def test_each_kind_takes_only_the_defaults_that_it_has_a_meaning_for(model):
    Path("p.toml").write_text("A = [[1, 0], [0, 1]]\nB = [[1, 0], [0, 1]]\nbox = [-1, 1]\n")
    head = 'model = "net.onnx"\nbox = "0:2"\nat_most = 1\nmethod = "shor"\nnoise = 0.1\nreal = true\n'
    claims = "", "change_at_most = 1", 'plant = "p.toml"'
    Path("c.toml").write_text(head + "".join(f'[[claim]]\nname = "{k}"\n{c}\n' for k, c in enumerate(claims)))
    entries = read_project(Path("c.toml")).entries
    keys = [{"box", "at_most"}, {"box", "noise", "real", "change_at_most"}, {"plant", "real"}]
    assert [set(entry.options) for entry in entries] == keys
    assert [entry.search.method for entry in entries] == ["shor", "auto", "auto"]


@pytest.mark.parametrize(
    ("head", "first"),
    [('columns = "b,a"', 2), ('columns = "b,a"\nbox = "0:3"', 2), ('columns = "min,max"\nbox = "box.csv"', 1)],
)
def test_default_columns_are_those_of_a_claim_s_own_points_unless_they_are_a_box_s(model, head, first):
    Path("p.csv").write_text("a,b\n1,2\n")
    Path("box.csv").write_text("min,max\n0,3\n0,3\n")
    Path("c.toml").write_text(f"{head}\n" + SHARE.replace("[[1, 1]]", '"p.csv"'))
    points = read_project(Path("c.toml")).entries[0].required.classifier.points.listed()
    assert points.values[points.entries[0, 0]] == first
