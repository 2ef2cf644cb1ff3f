"""The commands, the gate and the manual follow the tables of options."""

import pytest

from certify.cli import main
from certify.search.options import SEARCH_OPTIONS
from certify.tasks.gate.project import KEYS
from checker.options import CHECK_OPTIONS, CLAIM_OPTIONS
from tests.examples import ROOT


def test_each_option_is_in_the_help_and_in_the_manual(capsys):
    with pytest.raises(SystemExit):
        main(["bound", "--help"])
    flags = ["--" + name.replace("_", "-") for name in CLAIM_OPTIONS | SEARCH_OPTIONS]
    for text in capsys.readouterr().out, (ROOT / "docs/reference/commands.md").read_text("utf-8"):
        assert [flag for flag in flags if flag not in text] == []


def test_the_gate_takes_and_documents_each_option_but_the_search_s_files():
    assert set(KEYS) == {"model", *CHECK_OPTIONS, *SEARCH_OPTIONS} - {"witness", "resume"}
    manual = (ROOT / "docs/guide/gate.md").read_text("utf-8")
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
