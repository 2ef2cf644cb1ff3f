"""The unproved shell around the extracted checker, and `lipcheck --verified`."""

import hashlib
import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from checker.claims.saving import CERTIFICATE
from checker.command import verified
from checker.command.cli import main as lipcheck
from checker.errors import InputError, Rejected, Unproved
from checker.kernel import Smooth
from checker.readers import read_model
from checker.system import document
from tests.checker.kernel.forge import ABSOLUTE, certificate
from tests.networks import network_of

TANH = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("tanh"))
TEXT = json.dumps(certificate(ABSOLUTE, 2))
CANONICAL = b"".join(ABSOLUTE.canonical())


@pytest.fixture
def run(program, tmp_path):
    def run(text=TEXT, network=CANONICAL, *words):
        (tmp_path / "certificate").write_text(text)
        (tmp_path / "network").write_bytes(network)
        command = [program, "certificate", "network", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_program_prints_the_claim_with_the_digest_of_the_file_that_it_read(run):
    done = run()
    assert done.returncode == 0
    assert json.loads(done.stdout).items() >= {"upper": "2", "digest": ABSOLUTE.digest, "outputs": [{"0": "1"}]}.items()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"upper": "2"', '"upper": "2", "upper": "2"'),
        ('"upper": "2"', '"upper": "2", "\\u0075pper": "2"'),
        ('"upper": "2"', '"upper": 2'),
        ('"upper": "2"', '"upper": "0x10"'),
        ('"upper": "2"', '"upper": "2", "assume": "x > 0"'),
        ('"bits": 16', '"bits": 16.0'),
        ('"bits": 16', '"bits": NaN'),
        ('"bits": 16', f'"bits": {2**64 + 16}'),
        ('"bits": 16', f'"bits": {10 * 2**62 + 16}'),
        (ABSOLUTE.digest, TANH.digest),
        (TEXT, TEXT[:-1]),
        (TEXT, TEXT + TEXT),
        (TEXT, ""),
    ],
    ids=range(13),
)
def test_a_malformed_certificate_is_rejected_and_nothing_is_printed(run, old, new):
    done = run(TEXT.replace(old, new))
    assert (done.returncode, done.stdout) == (1, "")
    assert "rejected" in done.stderr


@pytest.mark.parametrize(
    "network",
    [
        b"",
        CANONICAL[:-1],
        CANONICAL + b"\0",
        CANONICAL.replace(b"\n1\n", b"\n0x1\n"),
        b"lipcert-network-2 0 1\n",
        CANONICAL.replace(b"dense", b"other"),
        CANONICAL.replace(b"dense", b"convolution 1 2 1 1 0 2 1 1 1 1 0"),
        CANONICAL.replace(struct.pack("<2q", 0, 1), struct.pack("<2q", 0, 0)),
        CANONICAL.replace(struct.pack("<2q", 0, 1), struct.pack("<2q", 0, -1)),
        *(CANONICAL.replace(b"relu", name) for name in (b"other", b"tanh(1)", b"elu", b"elu(1", b"elu()")),
    ],
    ids=range(14),
)
def test_a_malformed_network_cannot_be_read(run, network):
    done = run(network=network)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the network cannot be read" in done.stderr


@pytest.mark.parametrize(("processes", "code"), [("1", 0), ("3", 0), ("0", 2), ("many", 2)])
def test_the_number_of_processes_is_a_positive_integer(run, processes, code):
    assert run(TEXT, CANONICAL, processes).returncode == code


def test_the_first_canonical_form_is_still_read(run):
    listed = b"lipcert-network-1 1 1\n1 2 2\n1\n1/2\nidentity\n" + struct.pack("<8q", 0, 0, 0, 1, 3, -1, -2, 1)
    for upper, code in ("2.75", 0), ("2.74", 1):
        written = certificate(network_of(([[0.75, -2]], [0.5])), upper) | {"format": "lipschitz-1"}
        del written["claim"]["lowering"], written["arithmetic"]["defaults"]
        written["claim"]["digest"] = hashlib.sha256(listed).hexdigest()
        assert run(json.dumps(written), listed).returncode == code


def test_another_format_is_outside_the_theorem():
    with pytest.raises(Unproved, match="format"):
        verified.check_verified(certificate(ABSOLUTE, 2) | {"format": "radius-1"}, ABSOLUTE)


def test_a_false_claim_is_rejected_by_the_extracted_checker_itself():
    with pytest.raises(Rejected, match=r"lipcheck-verified: .*do not reach"):
        verified.check_verified(certificate(ABSOLUTE, "0.99"), ABSOLUTE)


def test_a_missing_program_is_an_error_that_says_how_to_build_it(monkeypatch):
    monkeypatch.setattr(verified.extracted, "NAME", "lipcheck-never-built")
    with pytest.raises(InputError, match="make proofs"):
        verified.check_verified(certificate(ABSOLUTE, 2), ABSOLUTE)


def saved(folder, activation):
    model, path = folder / "model.npz", folder / "model.cert.json"
    np.savez(model, W0=[[1.0], [-1.0]], b0=[0.0, 0.0], W1=[[1.0, 1.0]], b1=[0.0])
    written = certificate(read_model(model, activation), 3)
    written["claim"]["activation"] = activation
    document.save(written, path, CERTIFICATE)
    return [str(path), str(model)]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_lipcheck_runs_both_checkers_and_exports_what_the_second_reads(program, tmp_path, capfd, activation):
    files, exported = saved(tmp_path, activation), str(tmp_path / "network")
    assert lipcheck([*files, "--verified", "--json", "--export", exported]) == 0
    assert json.loads(capfd.readouterr().out)["verified"] is True
    assert subprocess.run([program, files[0], exported], capture_output=True).returncode == 0
    assert Path(f"{exported}.hints").exists() == (activation == "tanh")
    assert lipcheck([*files, "--export", exported]) == 0
    assert lipcheck([*files, "--export", files[0]]) == 2


def test_lipcheck_exits_with_3_outside_the_theorem(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(verified.coverage, "UNCOVERED", ("linear", "interval"))
    assert lipcheck([*saved(tmp_path, "tanh"), "--verified", "--json"]) == 3
    assert json.loads(capfd.readouterr().out)["status"] == "unproved"


@pytest.mark.parametrize(("ending", "passes"), [("Proof. exact I. Qed.", True), ("Admitted.", False)])
def test_an_admitted_lemma_fails_the_build(tmp_path, missing, ending, passes):
    if not shutil.which("coqc"):
        missing("Coq is not installed")
    shutil.copy(Path(__file__).parents[2] / "proofs" / "Makefile", tmp_path)
    (tmp_path / "coq").mkdir()
    (tmp_path / "coq" / "Main.v").write_text(f"Axiom allowed : True. Lemma ours : True. {ending}")
    (tmp_path / "Assumptions.v").write_text(
        "Require Import Lip.Main. Definition all := (allowed, ours). Print Assumptions all."
    )
    (tmp_path / "axioms.txt").write_text("Axioms:\nallowed\n")
    done = subprocess.run(["make", "build/axioms.txt"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0, "> ours" not in done.stdout) == (passes, passes)


def test_a_rule_that_coq_lacks_is_named_as_outside_the_theorem():
    with pytest.raises(Unproved, match="rule 'cones'"):
        verified.check_verified(certificate(ABSOLUTE, 2, [{"rule": "cones"}]), ABSOLUTE)


def test_a_claim_may_name_a_tensor_and_an_accuracy(program):
    labelled = certificate(ABSOLUTE, 2)
    labelled["claim"] |= {"tensor": ["hidden"], "accuracy": ["4", "0"]}
    assert verified.check_verified(labelled, ABSOLUTE).question.reading.tensor == ("hidden",)
