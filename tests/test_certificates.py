"""The stored certificates. Every later release must accept them as they are."""

from fractions import Fraction
from pathlib import Path

import pytest

import checker

ROOT = Path(__file__).resolve().parents[1]
PAPER = {  # the least lower bound and the greatest upper bound that each must prove
    "paper-radius-10-shor": ("9.69", "17.87"),
    "paper-radius-10-hr2": ("9.69", "17.87"),
    "paper-radius-0.1-shor": ("8.2", "16.09"),
    "paper-radius-0.1-hr2": ("8.2", "12.71"),
    "paper-witness": ("15.16", "17.87"),
}
BUNDLED = {"pendulum": "pendulum", "digits-global": "digits", "digits-margin": "digits"}


def test_no_stored_certificate_is_left_out():
    assert {path.name for path in (ROOT / "certificates").glob("*.json")} == {f"{n}.cert.json" for n in PAPER | BUNDLED}


@pytest.mark.parametrize("name", BUNDLED)
def test_the_bundled_models_certificates_are_accepted(name):
    claim = checker.check(ROOT / f"certificates/{name}.cert.json", ROOT / f"certify/examples/{BUNDLED[name]}.onnx")
    assert 0 < claim.lower <= claim.upper < 2 * claim.lower


@pytest.mark.parametrize("name", PAPER)
def test_the_papers_certificates_are_accepted(name, shared):
    claim = checker.check(ROOT / f"certificates/{name}.cert.json", shared / "networks/certdnn/SDP-NN.mat")
    assert Fraction(PAPER[name][0]) <= claim.lower <= claim.upper <= Fraction(PAPER[name][1])
    assert {high - low for low, high in claim.question.domain.box} == {Fraction(1, 5) if "0.1" in name else 20}
