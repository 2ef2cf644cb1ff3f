"""What only a process of its own can show: imports, the terminal, Ctrl-C, and the installed wheel."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime

import certify
import checker
from tests.commands import save_onnx

ROOT = Path(__file__).resolve().parents[3]


def modules_after(code):
    script = f"import json, sys\n{code}\nprint(json.dumps(sorted({{name.split('.')[0] for name in sys.modules}})))"
    done = subprocess.run([sys.executable, "-O", "-c", script], capture_output=True, text=True, check=True, timeout=120)
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_importing_the_packages_and_the_commands_loads_nothing_heavy():
    assert not modules_after("import certify.cli, checker.command.cli") & {"numpy", "flint", "rich", "scipy"}


def test_lipcheck_loads_neither_the_search_nor_a_solver(model):
    certify.bound(model).save("c.json")
    loaded = modules_after("from checker.command.cli import main\nif main(['c.json', 'net.onnx']): sys.exit(1)")
    assert not loaded & {"certify", "cvxpy", "clarabel", "scs", "highspy", "scipy", "onnx", "rich", "h5py"}


def shown_until(text, terminal):
    screen, end = b"", time.monotonic() + 120
    while text not in screen:
        assert select.select([terminal], [], [], max(0, end - time.monotonic()))[0] and time.monotonic() < end, screen
        screen += os.read(terminal, 4096)
    return screen


def test_a_terminal_shows_progress_and_ctrl_c_saves_the_best_so_far():
    random = np.random.default_rng(0)
    save_onnx("[red]hard.onnx", random.normal(size=(60, 40)), random.normal(size=(1, 60)))
    ours, theirs = pty.openpty()
    main = "import sys; from certify.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", main, "bound", "[red]hard.onnx", "--box=-1:1", "--gap=0", "-o", "c.json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        try:
            screen = shown_until(b"Ctrl-C keeps", ours)
            process.send_signal(signal.SIGINT)
            screen += shown_until(b"Check with", ours)
            process.wait(120)
        finally:
            process.kill()
    os.close(ours)
    assert process.returncode == 0
    assert b"; interrupted" in screen and b"[red]hard.onnx" in screen
    assert checker.check("c.json", "[red]hard.onnx").upper > 0


def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    """The dependencies are this environment's. Its editable lipcert is not, since -S reads no .pth file."""
    for name in "certify", "checker":
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path / "source")
    quietly = {"check": True, "capture_output": True, "text": True, "timeout": 240}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source"], **quietly)
    [wheel] = Path("dist").iterdir()
    install = "-m pip install --no-deps --no-index --no-compile --target site"
    subprocess.run([sys.executable, *install.split(), wheel], **quietly)
    shutil.rmtree("source")
    path = os.pathsep.join([str(tmp_path / "site"), str(Path(np.__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-S", "site/bin/lipcert", "demo"], env=os.environ | {"PYTHONPATH": path}, **quietly
    )
    assert "The certificate is accepted" in done.stdout


def test_the_bundled_controller_balances_its_pendulum():
    plant = tomllib.loads((ROOT / "certify/examples/pendulum.toml").read_text())
    session = onnxruntime.InferenceSession(ROOT / "certify/examples/pendulum.onnx")
    states = np.array([[0.3, 0.6], [0.3, -0.6], [-0.3, 0.6], [-0.3, -0.6]])
    for _ in range(100):
        [torques] = session.run(None, {"input": states.astype(np.float32)})
        states = states @ np.transpose(plant["A"]) + torques @ np.transpose(plant["B"])
    assert abs(states).max() < 1e-5 and abs(np.linalg.eigvals(plant["A"])).max() > 1
