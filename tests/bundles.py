"""A report for each format of certificate. `make test-bundles` runs this file, which takes the auditor's whole way:
from a wheel of lipcert to bundles, and from each of those through a new virtual environment to its result."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import certify

BOX = [(-0.3, 0.3), (-0.6, 0.6)]
PLANT = {"A": [[0, 1], [9.81, 0]], "B": [0, 1], "period": 0.05, "start": (-0.05, 0.05), "safe": (-1, 1)}
MODEL = "pendulum.onnx"


def lipschitz():
    return certify.bound(MODEL, box=BOX, method="lipsdp", norm=2), MODEL, {"box": BOX, "norm": 2, "at_most": 100}


def sensitivity():
    stated = {"box": BOX, "noise": [0.002, 0.01]}
    return certify.sensitivity(MODEL, constants=False, gap=1, **stated), MODEL, stated | {"change_at_most": 0.5}


def radius():
    stated = {"points": [[0.1, 0.1], [-0.2, 0]], "labels": [0, 1], "threshold": 0, "target": 0.01}
    return certify.radius(MODEL, **stated), MODEL, stated | {"certified_accuracy": 1}


def loop():
    return certify.loop(MODEL, "pendulum.toml", gap=1), MODEL, {"plant": "pendulum.toml"}


def safety():
    return certify.loop(MODEL, PLANT), MODEL, {"plant": PLANT}


def polynomial():
    return certify.maximize("x y - x^2", box=(-1, 1)), None, {}


def matlab():
    from scipy.io import savemat

    cells = np.empty((2, 2), object)
    cells[:] = [[np.eye(2), np.ones((1, 2))], [np.zeros((2, 1)), np.zeros((1, 1))]]
    savemat("net.mat", {"W": cells[0], "b": cells[1]})
    return certify.bound("net.mat", activation="relu"), "net.mat", {"activation": "relu", "at_most": 3}


FORMATS = lipschitz, sensitivity, radius, loop, safety, polynomial


def bundled(case):
    """In a folder that holds the bundled models."""
    result, model, options = case()
    return certify.report(result.save(f"{case.__name__}.cert.json"), model, bundle=True, **options)


def main():
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(Path(certify.__file__).parent / "examples", ".", dirs_exist_ok=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
        for case in (*FORMATS, matlab):
            shutil.unpack_archive(bundled(case).bundle, "auditor")
            subprocess.run(["bare/bin/python", f"auditor/{case.__name__}/check.py"], env=clean, check=True)
    print(f"Each bundle of {Path(certify.__file__).parent} repeats its check in a new environment.")


if __name__ == "__main__":
    main()
