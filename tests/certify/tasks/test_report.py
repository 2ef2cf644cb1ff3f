import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pypdfium2
import pytest

import certify
from certify.tasks.report.shape import RULES, shape
from checker.claims.floating_point.execution import CONDITIONS
from checker.kernel import proof, verify
from checker.readers import read_model
from tests.commands import save_onnx
from tests.examples import run_page

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
HOSTILE = "-<img src=x onerror=alert(1)>&amp; {{7*7}} $(touch made) 'é'.onnx"


def text_of(page, identifier=None):
    source = Path(page).read_text("utf-8").partition("<body>")[2]
    if identifier:
        source = re.search(rf'<(\w+)[^<>]* id="{identifier}">(.*?)</\1>', source, re.DOTALL)[2]
    return html.unescape(re.sub("<[^>]*>", "", source))


@pytest.fixture
def chromium(missing, tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or missing("Chromium is not on the PATH")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program, "--headless", *OFFLINE.split(), "--disable-sync", *as_root, f"--user-data-dir={tmp_path}/user"]
    return lambda *words: subprocess.run([*command, *words], capture_output=True, text=True, check=True, timeout=120)


def test_the_manual_s_example_gives_a_page_with_the_checked_bounds_and_the_rounding_error(tmp_path):
    checked = run_page("docs/guide/report.md", tmp_path)[2]
    upper, lower = (re.search(rf"{end} bound +(\S+)", checked)[1] for end in ("Upper", "Lower"))
    assert text_of("pendulum.html", "interval") == f"{lower} ≤ L ≤ {upper}"
    assert re.search(r"E = \S+", checked)[0] in text_of("pendulum.html", "floating-point")
    assert read_model("pendulum.onnx").digest in text_of("pendulum.html")
    assert not re.search(r'<script|<link|<img|src=|url\(|@import|href="[^#]', Path("pendulum.html").read_text())


def test_chromium_prints_the_whole_page_within_its_margins_and_a_file_s_name_as_text(bundled, chromium, tmp_path):
    model = Path("digits.onnx").rename(tmp_path / HOSTILE)
    result = certify.bound(model, center=0.5, radius=np.arange(1, 65) / 1000, margin=(3, 8), gap=100)
    certify.report(result.save("c.json"), model, "page.html")
    dom = chromium("--dump-dom", "--print-to-pdf=page.pdf", "--no-pdf-header-footer", (tmp_path / "page.html").as_uri())
    assert "<img" not in dom.stdout and "&lt;img src=x" in dom.stdout
    pages = list(pypdfium2.PdfDocument("page.pdf"))
    printed = "".join("".join(page.get_textpage().get_text_range().split()) for page in pages)
    expected = HOSTILE, result.claim.question.digest, *text_of("page.html", "hashes").split(), "Thetrustedbase"
    assert len(pages) <= 5 and all(part.replace(" ", "") in printed for part in expected)
    for page in pages:
        ink = np.flatnonzero((page.render(grayscale=True).to_numpy() < 250).any(0))
        assert ink[0] > 45 and ink[-1] < page.get_width() - 45


def test_the_page_s_commands_repeat_the_check_in_the_auditor_s_folder(bundled, tmp_path):
    Path("audit").mkdir()
    model = Path("digits.onnx").rename(tmp_path / "audit" / HOSTILE)
    certify.report(certify.bound(model, norm=2, output=0, method="lipsdp").save("c.json"), model, "audit/page.html")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = ["bash", "-ec", text_of("audit/page.html", "commands")]
    done = subprocess.run(script, cwd="audit", env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0 and "accepted" in done.stdout and len(os.listdir("audit")) == 3
    assert re.findall(r"^\w{64}", done.stdout, re.M) == re.findall(r"\w{64}", text_of("audit/page.html", "hashes"))
    sealed = json.loads(Path("audit/page.sealed.json").read_text())
    assert any("sealed" in node for node in sealed["proof"]) and verify(read_model(model), sealed).upper > 0


def test_the_page_says_when_only_real_arithmetic_is_covered(model, lipcert):
    certify.bound(model, scale="1,2", vary=1, output_matrix="1,2").save("c.cert.json")
    assert lipcert("report c.cert.json net.onnx --json").json["page"] == "c.html"
    assert "the domain is unbounded" in text_of("c.html", "floating-point")
    assert "IEEE" not in text_of("c.html") and "varying entries" in text_of("c.html", "sentence")
    assert lipcert("report c.sealed.json net.onnx").code == 0


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sensitivity net.onnx --box -1:1 --input <i>left=0 --input right=1 --noise 0.5", "x0 '<i>left' ± 0.5"),
        ("radius net.onnx points.csv --box -2:2 --gap 1", "class(x) = class(p)"),
        ("loop pendulum.onnx pendulum.toml --gap 1", "The plant is exactly"),
    ],
)
def test_a_derived_claim_gets_a_page_and_a_sealed_certificate(bundled, model, lipcert, lipcheck, command, expected):
    Path("points.csv").write_text("1,1\n0.5,0.25\n")
    name = command.split()[1]
    assert lipcert(f"{command} -o c.json").code == lipcert(f"report c.json {name}").code == 0
    error = lipcheck(f"c.sealed.json {name} --json").json["floating_point"]["error"]
    assert expected in text_of("c.html") and f"E = {error}" in text_of("c.html", "floating-point")
    assert CONDITIONS in text_of("c.html", "floating-point")


def test_the_page_states_a_long_claim_whole(tmp_path):
    model, names = save_onnx(tmp_path / "wide.onnx", np.eye(30), np.eye(30)), [f"<b>{i}" for i in range(30)]
    options = {"box": [(0, i + 1) for i in range(30)], "scale": list(range(2, 32)), "vary": list(range(0, 30, 2))}
    result = certify.bound(model, output=list(range(15)), gap=100, **options)
    result.certificate["claim"] |= {"names": names, "union": [result.certificate["claim"]["box"]] * 13}
    certify.report(result.save("c.json"), model, "c.html")
    text = text_of("c.html")
    assert text.count("x29 '<b>29' in [0, 30]") == 14 and "see --json" not in text
    assert all(part in text_of("c.html", "floating-point") for part in (CONDITIONS, "W (x - y)"))
    assert all(part in text for part in ("31 x29 '<b>29')", "x26 '<b>26', x28 '<b>28'", "f13, f14"))


def test_the_page_states_a_long_plant_and_all_noise(tmp_path):
    model = save_onnx(tmp_path / "wide.onnx", np.eye(13), np.ones((1, 13)))
    loop = certify.loop(model, {"A": np.diag(np.arange(1, 14) / 32).tolist(), "B": [0] * 13, "box": (-1, 1)}, gap=1)
    table = certify.sensitivity(model, noise=list(range(1, 14)), gap=100)
    for result, expected in (loop, "0, 0.40625]]"), (table, "x12 ± 13"):
        certify.report(result.save(), model, "c.html")
        assert expected in text_of("c.html") and "see --json" not in text_of("c.html")


def test_a_constant_of_zero_has_a_page(model, lipcert):
    certify.bound(model, box="-2:-1").save("c.json")
    assert lipcert("report c.json net.onnx").code == 0 and text_of("c.html", "interval") == "0 ≤ L ≤ 0"


def test_a_false_certificate_gets_no_page(model, lipcert):
    certificate = certify.bound(model).certificate | {"witness": None}
    certificate["claim"] |= {"lower": "0", "upper": "6"}
    Path("c.json").write_text(json.dumps(certificate))
    assert lipcert("report c.json net.onnx").code == 1 and sorted(os.listdir()) == ["c.json", "net.onnx"]


@pytest.mark.parametrize("rest", ["net.onnx -o net.onnx", "net.onnx -o c.json", "net.onnx -o no/page.html", ""])
def test_a_usage_error_writes_nothing(model, lipcert, rest):
    certify.bound(model).save("c.json")
    assert lipcert(f"report c.json {rest}").code == 2 and sorted(os.listdir()) == ["c.json", "net.onnx"]


def test_the_shape_counts_leaves_by_depth_and_explains_every_rule():
    split, leaf = {"rule": "split", "cases": 2}, {"rule": "linear"}
    found = shape([[split, split, leaf, leaf, leaf], [leaf]])
    assert (found.nodes, found.leaves, found.depth) == (6, 4, 2)
    assert found.bars == [(0, 0, 1), (1, 1, 1), (2, 2, 2)]
    assert RULES.keys() == (proof.RULES | proof.VALUE_RULES).keys()
