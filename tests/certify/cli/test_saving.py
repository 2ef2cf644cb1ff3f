"""No command replaces a file that it read, a file of another kind, or a tighter proof of the same claim."""

import json
import os
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import onnx
import pytest

import certify
import checker
from tests.commands import save_onnx
from tests.examples import ROOT

pytestmark = pytest.mark.usefixtures("model")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def loosened(source, target, key, change):
    """A certificate that is still true, with weaker bounds."""
    certificate = json.loads(Path(source).read_text())
    certificate["claim"][key] = change(certificate["claim"][key])
    Path(target).write_text(json.dumps(certificate))
    return certificate


@pytest.mark.parametrize(
    "line",
    [
        "lipcert bound net.onnx -o weights",
        "lipcert bound net.onnx -o other.onnx",
        "lipcert bound net.onnx -o mine.json",
        "lipcert bound net.onnx --draft c.json",
        "lipcert sensitivity net.onnx -o weights",
        "lipcert sensitivity net.onnx --table A.csv",
        "lipcert sensitivity net.onnx --plot mine.pdf",
        "lipcert compare net.onnx --csv A.csv",
        "lipcert compare net.onnx --plot mine.png",
        "lipcert report c.json net.onnx -o mine.html",
        "lipcheck c.json net.onnx --seal -o weights",
        "lipcheck c.json net.onnx --export weights",
    ],
)
def test_a_file_of_another_kind_is_refused_before_the_work(line, lipcert, lipcheck):
    onnx.save(onnx.load("net.onnx"), "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    save_onnx("other.onnx", [[1]], [[1]])
    certify.bound("net.onnx").save("c.json")
    texts = {"A.csv": "1,0\n0,1\n", "mine.json": '{"claim": 1}', "mine.pdf": "%PDF-1.4\n", "mine.png": "text"}
    for name, text in (texts | {"mine.html": "<!DOCTYPE html><title>Notes for me</title>"}).items():
        Path(name).write_text(text)
    before, (program, words) = contents(), line.split(" ", 1)
    done = {"lipcert": lipcert, "lipcheck": lipcheck}[program](words)
    assert done.code == 2 and "it exists and is not" in done.err and contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "bound net.onnx --method shor --box 0:{} -o c.json --draft d.json",
        "sensitivity net.onnx --box 0:{} -o c.json --table t.csv --plot p.svg",
        "sensitivity net.onnx --box 0:{} --plot p.pdf",
        "compare net.onnx --box 0:{} --methods product --csv t.csv --plot p.png",
    ],
)
def test_a_rerun_with_another_box_replaces_its_own_files(line, lipcert):
    assert lipcert(line.format(1)).code == lipcert(line.format(2)).code == 0
    if "c.json" in line:
        assert json.loads(Path("c.json").read_text())["claim"]["box"][0] == ["0", "2"]


def test_a_looser_run_keeps_the_proof_and_says_so(lipcert):
    save_onnx("zero.onnx", [[1], [1]], [[1, -1]])  # a product of norms cannot see that the constant is 0
    tight = lipcert("bound zero.onnx -o c.json --json").json
    loose = lipcert("bound zero.onnx -o c.json --method product --json").json
    assert Fraction(loose["upper"]) >= 1 > Fraction(tight["upper"]) and loose["kept"]["upper"] == tight["upper"]
    certify.bound("zero.onnx", method="product").save("c.json")
    assert checker.check("c.json", "zero.onnx").upper < 1


def test_sealing_and_a_report_refuse_to_replace_a_tighter_proof(lipcert, lipcheck):
    certify.bound("net.onnx").save("c.json")
    loosened("c.json", "loose.json", "upper", lambda _: "9")
    assert lipcert("report c.json net.onnx -o r.html").code == lipcert("report c.json net.onnx -o r.html").code == 0
    before = contents()
    for done in lipcheck("loose.json net.onnx --seal -o c.json"), lipcert("report loose.json net.onnx -o r.html"):
        assert done.code == 2 and "tighter" in done.err and contents() == before
    assert lipcheck("c.json net.onnx --seal -o c.json").code == 0


@pytest.mark.parametrize(
    ("task", "key", "change"),
    [
        (lambda: certify.sensitivity("net.onnx"), "upper", lambda rows: [["9"] * len(row) for row in rows]),
        (lambda: certify.radius("net.onnx", [[1, 1]], real=True), "radii", lambda _: ["0"]),
        (lambda: certify.loop("pendulum.onnx", "pendulum.toml", time_limit=3), "rate", lambda _: "999/1000"),
    ],
)
def test_a_derived_claim_keeps_its_tighter_proof(task, key, change, bundled):
    result = task()
    tight = result.save("c.json").read_bytes()
    result.certificate.update(loosened("c.json", "loose.json", key, change))
    assert result.store("c.json")[1] is not None and Path("c.json").read_bytes() == tight


def test_a_foreign_file_under_the_default_name_costs_neither_it_nor_the_result():
    result = certify.bound("net.onnx")
    (taken := result.save()).write_text("mine")
    assert checker.check(result.save(), "net.onnx") == result.claim and taken.read_text() == "mine"


def test_the_demo_leaves_the_user_s_certificate_alone(lipcert):
    mine = certify.bound("net.onnx").save("pendulum.cert.json").read_bytes()
    assert lipcert("demo --keep .").code == 0 and Path("pendulum.cert.json").read_bytes() == mine
    assert checker.check("pendulum-2.cert.json", "pendulum.onnx").upper > 0


WORKERS_THAT_WAIT = """
import os, sys, time
from certify.cli import main
from certify.tasks import derived
os.sched_getaffinity = lambda _: {0, 1}
honest = derived.prove
def waiting(network, question, settings):
    print(file=sys.stderr, flush=True)
    while not settings.interrupt.is_set():
        time.sleep(0.02)
    return honest(network, question, settings)
derived.prove = waiting
sys.exit(main(["sensitivity", "net.onnx", "--input", "a=0-1", "-o", "c.json", "--json"]))  # a group needs `prove`
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_process_and_its_group_saves_the_best_so_far(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    with subprocess.Popen([sys.executable, "-c", WORKERS_THAT_WAIT], process_group=0, **pipes) as process:
        process.stderr.readline()
        if number == signal.SIGTERM:
            process.terminate()
        os.killpg(process.pid, number)
        out, err = process.communicate(timeout=120)
    assert err.count(b"lipcert: stopping") == (number == signal.SIGINT)
    assert process.returncode == 0 and json.loads(out)["interrupted"]
    assert checker.check("c.json", "net.onnx").upper[0][0] >= 3
