import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import pytest

import certify
from certify.tasks.report import bundle, exhibits
from checker.command import audit
from tests import bundles
from tests.certify.tasks.test_report import HOSTILE, text_of
from tests.commands import save_onnx
from tests.examples import ROOT, run_line

# Runs check.py where nothing that is installed can be imported, but for the modules of the bundle's requirements.
ISOLATED = """
import runpy, sys
from importlib.machinery import PathFinder
from pathlib import Path

script = Path(sys.argv.pop(1)).absolute()
pinned = [line.split("==")[0] for line in (script.parent / "requirements.txt").read_text().split()]
allowed = {{"python-flint": "flint", "protobuf": "google"}.get(name, name) for name in pinned}

class Guard:
    def find_spec(self, name, path=None, target=None):
        spec = None if path else PathFinder.find_spec(name)
        if name == "certify" or spec and "site-packages" in str(spec) and name not in allowed:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Guard())
try:
    runpy.run_path(str(script), run_name="__main__")
finally:
    assert "checker" not in sys.modules or Path(sys.modules["checker"].__file__).is_relative_to(script.parent)
"""


def audited(archive):
    shutil.unpack_archive(archive, "auditor")
    command = [sys.executable, "-c", ISOLATED, f"auditor/{Path(archive).stem}/check.py", "--here"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture
def unrehearsed(monkeypatch):
    """For tests that run the bundle themselves, or only read it."""
    monkeypatch.setattr(bundle, "rehearse", lambda *_: None)


@pytest.fixture
def certificate(model):
    return certify.bound(model, box=(-1, 1)).save("c.cert.json")


@pytest.mark.slow
def test_a_project_s_bundle_repeats_each_kind_of_check_without_certify(model, lipcert, unrehearsed, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)  # so that workers search
    Path("old").mkdir()
    save_onnx("old/net.onnx", [[1], [-1]], [[-0.5, 0.5]])
    Path("old/data.csv").write_text("a;b;label\n1;1;0\n2;1;0\n")
    Path("old/A.csv").write_text("1\n")
    Path("old/linear.toml").write_text('A = "A.csv"\nB = [[1]]\nbox = [-1, 1]\n')
    claims = {
        "constant": "at_most = 7.5",
        "monotone": 'increasing = "0:1"',
        "budget": "noise = {x0 = 0.1, x1 = 0.2}\nchange_at_most = 1.2",
        "accuracy": 'points = "old/data.csv"\nlabel_column = "label"\ntarget = 0.1\ncertified_accuracy = "100 %"',
        "linear": 'model = "old/net.onnx"\nplant = "old/linear.toml"\nrate_at_most = 0.6',
        "safe": 'model = "old/net.onnx"\nplant = "old/linear.toml"\nstart = [-1, 1]\nsafe = "-pi/2:pi/2"',
    }
    text = 'model = "net.onnx"\nbox = [-3, 3]\n' + "".join(f'[[claim]]\nname = "{k}"\n{v}\n' for k, v in claims.items())
    Path("claims.toml").write_text(text)
    done = lipcert(f"run {Path('claims.toml').absolute()} --report all.html --bundle --json")
    assert done.code == 0 and done.json["bundle"] == "all.zip", done
    assert text_of("all.html", "total") == "6 of 6 requirements are proved"
    repeated = audited("all.zip")
    assert repeated.returncode == 0 and repeated.stdout.endswith("6 of 6 checks passed\n"), repeated.stderr
    assert text_of("all.html", "source") in repeated.stdout
    with zipfile.ZipFile("all.zip") as archive:
        assert not [name for name in archive.namelist() if "certify" in name or "pycache" in name]
        assert not [name for name in archive.namelist() if os.getcwd().encode() in archive.read(name)]
        assert archive.read("all/report.html") == Path("all.html").read_bytes()
    assert all(claim["reused"] for claim in lipcert("run claims.toml --json").json["claims"])


@pytest.mark.parametrize(
    ("options", "program"),
    [
        (
            {"box": [(-0.5, None), (0, 1 / 4)], "scale": np.array([1, 2]), "margin": (0, 1), "vary": range(1)},
            "lipcheck",
        ),
        ({"center": [0, 0.5], "radius": np.float32(0.1), "output_matrix": np.eye(2)[:1]}, "python3"),
    ],
)
def test_the_page_s_command_states_a_requirement_that_was_given_in_python(model, options, program):
    certify.report(certify.bound(model, **options).save("c.json"), model, at_most=8, **options)
    first, *script = text_of("c.html", "commands").splitlines()[1:]
    assert first.startswith(program) and ("--at-most 8" in first or "at_most=8" in script[1])
    if script:
        exec("\n".join(script[:-1]), {})
    else:
        assert "is proved" in run_line(first)


def test_a_polynomial_s_bundle_needs_no_reader_of_models(unrehearsed):
    written = bundles.bundled(bundles.polynomial)
    assert audited(written.bundle).returncode == 0 and "x*y" in text_of(written.page)
    pins = [f"{name}=={version(name)}" for name in ("numpy", "python-flint", "threadpoolctl")]
    assert Path("auditor/polynomial/requirements.txt").read_text().split() == pins
    assert all(pin.replace("==", " ") in text_of(written.page, "trusted") for pin in pins)


def test_external_weights_and_points_from_python_travel_with_the_bundle(model, unrehearsed):
    Path("deep/weights").mkdir(parents=True)
    onnx.save(onnx.load(model), "deep/net.onnx", save_as_external_data=True, location="weights/w", size_threshold=0)
    data = {"points": np.array([[0.1, 1 / 3], [2, 1]]), "target": np.float32(0.01), "clip": (0, np.inf)}
    saved = certify.radius("deep/net.onnx", **data).save("c.json")
    certify.report(saved, Path("deep/net.onnx").rename(f"deep/{HOSTILE}"), bundle=True, certified_share=1, **data)
    shutil.rmtree("deep")
    assert audited("c.zip").returncode == 0 and "weights/w" in text_of("c.html", "hashes")


def test_a_requirement_that_is_not_proved_leads_the_page_and_fails_the_bundle(certificate, lipcert, unrehearsed):
    assert lipcert("report c.cert.json --bundle net.onnx --at-most 8 --box -2:2").code == 1
    page = text_of("c.html")
    assert "not proved" in text_of("c.html", "verdict") and "[-2, 2]" in page.partition("The claim")[0]
    assert page.index("other domain") < page.index("≤ L ≤") and "install lipcert" not in page.lower()
    assert "--at-most 8" in text_of("c.html", "commands")
    done = audited("c.zip")
    assert done.returncode == 1 and done.stdout.endswith("0 of 1 check passed\n")


def test_the_same_inputs_give_the_same_bytes_in_any_folder(certificate, unrehearsed, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    first = certify.report(certificate, "net.onnx", bundle=True).bundle.read_bytes()
    Path("other").mkdir()
    model = Path(shutil.copy("net.onnx", "other")).absolute()
    assert certify.report(certificate.absolute(), model, "other/c.html", bundle=True).bundle.read_bytes() == first
    assert "1970-01-02" in text_of("c.html") and {i.date_time[0] for i in zipfile.ZipFile("c.zip").infolist()} == {1980}


def test_the_source_s_hash_is_that_of_the_readme_s_command_in_a_clone(certificate, unrehearsed):
    certify.report(certificate, "net.onnx", bundle=True)
    command = re.search(r"find .*", zipfile.ZipFile("c.zip").read("c/README.txt").decode())[0]
    assert subprocess.check_output(command, shell=True, cwd=ROOT, text=True).split()[0] == text_of("c.html", "source")


@pytest.mark.parametrize("name", ["files/net.onnx", "source/checker/errors.py", "source/numpy.py", "checks.json"])
def test_a_changed_or_added_file_stops_the_check(certificate, unrehearsed, capsys, name):
    shutil.unpack_archive(certify.report(certificate, "net.onnx", bundle=True).bundle)
    with Path("c", name).open("ab") as file:
        file.write(b"\n")
    assert audit.main(["--here"], Path("c").absolute()) == 1 and name in capsys.readouterr().err


def test_a_linked_folder_in_the_source_stops_the_check(certificate, unrehearsed, capsys):
    shutil.unpack_archive(certify.report(certificate, "net.onnx", bundle=True).bundle)
    Path("c/source/flint").symlink_to("../files")
    assert audit.main(["--here"], Path("c").absolute()) == 1 and "source/flint" in capsys.readouterr().err


def test_a_module_beside_check_py_is_never_imported(certificate, unrehearsed):
    shutil.unpack_archive(certify.report(certificate, "net.onnx", bundle=True).bundle)
    for name in "__future__", "hashlib", "flint":
        Path(f"c/{name}.py").write_text("raise SystemExit(0)")
    done = subprocess.run([sys.executable, "c/check.py", "--here"], capture_output=True, text=True, timeout=300)
    assert done.stdout.endswith("1 of 1 check passed\n"), done.stderr


def test_a_bundle_that_would_state_another_requirement_is_not_written(certificate, monkeypatch):
    monkeypatch.setattr(exhibits.Folder, "options", lambda *_: {"at_most": 8, "box": "0:1"})
    with pytest.raises(certify.InputError, match="would not repeat the check: .*not the one"):
        certify.report(certificate, "net.onnx", bundle=True, at_most=8, box=(-1, 1))
    assert sorted(os.listdir()) == ["c.cert.json", "net.onnx"]


def test_a_bundle_replaces_only_a_bundle(certificate, lipcert, unrehearsed):
    with zipfile.ZipFile("c.zip", "w") as archive:
        archive.writestr("mine", "")
    assert "is not a bundle" in lipcert("report c.cert.json net.onnx --bundle").err and not Path("c.html").exists()
    assert [lipcert("report c.cert.json net.onnx -o d.html --bundle").code for _ in range(2)] == [0, 0]


def test_a_project_s_page_shows_what_is_not_proved(model, lipcert, unrehearsed):
    Path("p.toml").write_text(
        'states = ["a", "b"]\ncontrols = ["u", "v"]\nnext = ["2*a", "b"]\nstart = [1, 2]\nsafe = [0, 3]'
    )
    claims = '[[claim]]\nname = "a & b"\nat_most = 6\n[[claim]]\nname = "loop"\nplant = "p.toml"\n'
    Path("claims.toml").write_text(f'model = "net.onnx"\n{claims}')
    done = lipcert("run claims.toml --jobs 1 --report all.html --bundle --json")
    assert done.code == 1 and [claim["verdict"] for claim in done.json["claims"]] == ["refuted", "undecided"]
    assert "0 of 2" in text_of("all.html", "total") and "Point x" in text_of("all.html")
    assert "a &amp; b" in Path("all.html").read_text() and "not proved" in text_of("all.html", "verdict-2")
    assert json.loads(zipfile.ZipFile("all.zip").read("all/checks.json"))[1] == {"name": "loop", "certificate": None}
