"""How a failure becomes one line and an exit code."""

import json
import os
import subprocess
import sys

import pytest

import certify
from checker.command.arguments import guarded
from checker.errors import InputError, Rejected
from tests.examples import ROOT


def failing(error):
    def command(_):
        raise error

    return command


@pytest.mark.parametrize(
    ("kind", "code"), [(Rejected, 1), (InputError, 2), (ZeroDivisionError, 70), (OSError, 70), (BaseException, 70)]
)
def test_a_failure_is_one_line_and_only_a_rejection_exits_1(kind, code, capsys):
    assert guarded("lipcheck", failing(kind("Op\nThe certificate is accepted.\r\u2028.")), ["--json"]) == code
    out, err = capsys.readouterr()
    assert len(err.splitlines()) == 1 and json.loads(out).keys() == {"status", "message"}


def in_a_shell(line, before=""):
    script = f"import sys; {before}from checker.command.cli import main; sys.exit(main())"
    command = ["sh", "-c", f'"$0" -c "$1" {line}', sys.executable, script]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("c.json net.onnx >&-", 0, ""),
        ("c.json net.onnx --json >/dev/full", 2, "lipcheck: error: cannot write the output: No space left on device\n"),
        ("absent.json net.onnx 2>&-", 2, ""),
        ("absent.json net.onnx 2>/dev/full", 2, ""),
    ],
)
def test_a_closed_or_full_stream_is_no_rejection(line, code, said, model):
    certify.bound(model).save("c.json")
    done = in_a_shell(line)
    assert (done.returncode, done.stdout, done.stderr) == (code, "", said)


def test_writing_to_standard_output_appends_to_a_log(model, tmp_path):
    certify.bound(model).save("c.json")
    (tmp_path / "log").write_text("earlier\n")
    assert in_a_shell("c.json net.onnx --seal -o /dev/stdout >>log").returncode == 0
    earlier, certificate, printed, *_ = (tmp_path / "log").read_text().splitlines()
    assert (earlier, printed) == ("earlier", "The certificate is accepted.") and "claim" in json.loads(certificate)


def test_lipcheck_needs_no_resource_module(model):
    certify.bound(model).save("c.json")
    assert in_a_shell("c.json net.onnx --export network", "sys.modules['resource'] = None; ").returncode == 0
