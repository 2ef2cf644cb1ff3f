import json
import re
import shutil
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify
import checker
from checker.claims import describe
from checker.readers import questions, read_model


def test_a_result_is_saved_and_checked(model):
    result = certify.bound("net.onnx", box=[(-2, 2)] * 2, output=0)
    assert isinstance(result.upper, Fraction) and 6.9 < result.lower <= 7 <= result.upper < 7.1
    assert checker.check(result.save("c.json"), "net.onnx") == result.claim
    assert checker.check(result.certificate, read_model(model)) == result.claim
    assert "every input in [-2, 2]" in str(result)


def test_check_raises_on_a_false_claim(model):
    certificate = certify.bound(model).certificate
    certificate["claim"].update(upper="1", lower="0")
    with pytest.raises(checker.Rejected):
        checker.check(certificate, model)


def test_python_values_ask_the_same_question_as_text(model):
    network = read_model(model)
    typed = questions.ask(network, box="-0.1:0.3,0:", norm="2", output=["1"], scale="0.1,2", vary=["0-1"])
    assert typed == questions.ask(network, box=[(-0.1, 0.3), (0, None)], norm=2, output=1, scale=np.array([0.1, 2]))
    assert questions.ask(network, norm=np.inf, output_matrix=np.eye(2), weighting=np.eye(2)) == questions.ask(network)


def test_a_misspelt_option_is_not_ignored(model):
    with pytest.raises(TypeError, match="boxx"):
        certify.bound(model, boxx=(0, 1))


def test_a_witness_is_a_pair_of_points_in_python_and_two_columns_in_a_file():
    Path("w.csv").write_text("1,3\n2,4\n")
    assert questions.witness(([1, 2], [3, 4]), 2) == questions.witness("w.csv", 2) == ((1, 2), (3, 4))


def test_an_interrupted_search_still_returns_a_checked_bound(model):
    interrupt = threading.Event()
    interrupt.set()
    result = certify.bound(model, interrupt=interrupt)
    assert checker.check(result.certificate, model).upper >= 7


def test_a_model_from_python_is_saved_beside_its_certificate():
    result = certify.bound([(np.array([[3.0, 4.0]]), np.zeros(1)), (np.eye(1), np.zeros(1))], activation="relu", norm=2)
    Path("out").mkdir()
    path = result.save("out/c.json")
    assert 5 <= checker.check(path, path.parent / result.model).upper < 5.1
    assert json.loads(path.read_text()) == result.certificate


@given(st.fractions(0, 1000), st.integers(-3000, 3000))
def test_printed_bounds_are_rounded_outward_and_only_a_little(mantissa, exponent):
    number = mantissa * Fraction(2) ** exponent
    low, high = Fraction(describe.below(number)), Fraction(describe.above(number))
    assert low <= number <= high <= low * Fraction("1.000001")
    assert Fraction(describe.exactly(number)) == number


def test_the_examples_of_the_manual_run(capsys):
    root = Path(__file__).resolve().parents[3]
    shutil.copy(root / "certify/examples/pendulum.onnx", ".")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (root / "docs/reference/python.md").read_text(), re.DOTALL)), {})
    assert capsys.readouterr().out.endswith("proved\n")
