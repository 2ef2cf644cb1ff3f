import csv
from pathlib import Path
from threading import Event

import pytest

import certify
import checker
from tests.certify.clocks import fake_clock  # noqa: F401
from tests.examples import run_page
from tests.networks import random_network


def test_the_command_gives_a_table_a_csv_file_and_a_plot(lipcert, model):
    done = lipcert(
        "compare net.onnx --output 0 --methods Shor,lipopt-1 --method tssos-2-1,sample --csv t.csv --plot p.svg"
    )
    assert done.code == 0
    rows = {row["method"]: row for row in csv.DictReader(Path("t.csv").read_text().splitlines())}
    assert list(rows) == ["shor", "lipopt-1", "tssos-2-1", "sample"]
    for name in "shor", "tssos-2-1":
        assert 7 <= float(rows[name]["upper"]) < 7.01
        assert rows[name]["upper"] in done.out
        assert float(rows[name]["solve_seconds"]) > 0 <= float(rows[name]["check_seconds"])
    assert (rows["sample"]["upper"], rows["sample"]["lower"][0]) in (("", "7"), ("", "6"))
    assert rows["lipopt-1"]["upper"] == ""
    assert "at least 2" in rows["lipopt-1"]["note"]
    assert "tssos-2-1" in Path("p.svg").read_text()


def test_each_row_has_an_accepted_certificate(model):
    comparison = certify.compare(model, norm="2", box=(-1, 1))
    assert len(comparison.rows) == 9
    for row in comparison.rows:
        assert checker.check(row.result.certificate, model).upper == row.result.upper


def test_a_method_that_would_not_fit_gets_its_size_and_the_others_run():
    rows = certify.compare(random_network([60, 60, 1]), "lasserre product").rows
    assert "120 variables" in rows[0].note
    assert rows[0].result is None
    assert rows[1].upper > 0


def test_a_semidefinite_method_that_would_take_too_long_is_not_begun():
    (row,) = certify.compare(random_network([400, 400, 1]), ["hr2"], box=(-1, 1), time_limit=0.3).rows
    assert "does not fit: it has a matrix of order 1,201" in row.note


def test_a_method_that_is_cut_short_does_not_show_the_fallback_as_its_bound(model):
    interrupt = Event()

    def report(phrase):
        if "products" in phrase:
            interrupt.set()

    rows = certify.compare(model, "product,lipopt,shor", interrupt=interrupt, report=report).rows
    assert [row.upper is None for row in rows] == [False, True, True]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--methods shor,best", "cannot compare 'best'"),
        ("--methods shor-2", "--order does not apply"),
        ("--methods ,", "no method is named"),
        ("--methods lipopt-1", "no method gave a bound"),
        ("--plot p.doc", "one of .png"),
        ("--plot t.csv", "cannot write"),
        ("--time-limit 0", "positive"),
        ("--output 7", "7"),
    ],
)
def test_bad_input_writes_nothing(lipcert, model, options, reason):
    done = lipcert(f"compare net.onnx --csv t.csv {options}")
    assert done.code == 2
    assert reason in done.err
    assert [path.name for path in Path().iterdir()] == ["net.onnx"]


def test_the_model_is_not_overwritten(lipcert, model):
    before = model.read_bytes()
    assert lipcert("compare net.onnx --csv net.onnx").code == 2
    assert model.read_bytes() == before


def test_the_manuals_examples_run(tmp_path):
    assert "-20.8608" in "".join(run_page("docs/internals/hierarchies.md", tmp_path))
