"""The examples of the README and of docs/internals/search.md run, and the manual's links lead somewhere."""

import re

import pytest

from tests.examples import ROOT, run_page


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_readme_leads_from_pytorch_to_a_checked_report(tmp_path, missing):
    try:
        import onnxscript  # noqa: F401
        import torch  # noqa: F401
    except ImportError:
        missing("the extra `torch` is not installed")
    printed = run_page("README.md", tmp_path)
    assert "Upper bound" in printed[-2] and "controller.onnx" in (tmp_path / "controller.html").read_text()


def test_the_search_pages_example_runs(tmp_path):
    rough, fine = (
        float(re.search(r"Upper bound +(\S+)", out)[1]) for out in run_page("docs/internals/search.md", tmp_path)
    )
    assert fine <= rough


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [
        *ROOT.glob("*.md"),
        *(p for d in ("docs", "proofs", "certificates") for p in (ROOT / d).rglob("*.md")),
    ]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name} links to {name}#{anchor}"


def test_the_tutorial_reads_a_result_and_closes_a_gap(tmp_path):
    first, checked, wide, narrow = run_page("docs/tutorial.md", tmp_path)
    assert re.search(r"Upper bound +4[34]\.", first) and "E = 0.000123" in first and "proved" in checked
    assert "To narrow it" in wide and "the bounds are within --gap" in narrow
