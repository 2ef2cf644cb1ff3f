"""Whether each command and method keeps --time-limit, and how soon it answers Ctrl-C, on random networks."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.commands import cost, dense_model, image_model, points
from benchmarks.common import Selection, header, row
from certify.search.methods import METHODS

LIMIT, INTERRUPT = 5, 3.0
MODELS = {  # the file, and a box
    "6-50-50-50-3": ("small.npz", "-1:1"),
    "784-500-500-10": ("large.npz", "0.45:0.55"),
    "20-200-200-3, tanh": ("smooth.npz", "-1:1"),
    "CNN on 3 × 32 × 32": ("image.onnx", "0.49:0.51"),
}


def _write(folder: Path) -> None:
    dense_model(folder, "small", [6, 50, 50, 50, 3])
    dense_model(folder, "large", [784, 500, 500, 10])
    dense_model(folder, "smooth", [20, 200, 200, 3], "tanh")
    image_model(folder, "image", 32)
    for name, inputs in (("small", 6), ("large", 784), ("smooth", 20), ("image", 3072)):
        points(folder, name, 200, inputs)


def _commands(model: str, box: str) -> dict[str, str]:
    claim, stem = f"{model} --box={box}", model.partition(".")[0]
    return {
        **{f"bound --method {method}": f"bound {claim} --output 0 --method {method}" for method in METHODS},
        "bound, no box": f"bound {model} --norm 2",
        "compare": f"compare {claim} --output 0",
        "sensitivity": f"sensitivity {claim}",
        "sensitivity --noise": f"sensitivity {claim} --noise 0.004 --no-constants",
        "radius": f"radius {model} {stem}.npy --norm 2",
    }


def run(options: Selection) -> None:
    header("Model", "Command", f"Seconds, of {LIMIT}", "Exit code", "First remark, s", "Answer to Ctrl-C, s", "Remark")
    with tempfile.TemporaryDirectory() as scratch:
        _write(folder := Path(scratch))
        for name, (model, box) in MODELS.items():
            for label, words in _commands(model, box).items():
                if options.only not in f"{name} {label}":
                    continue
                command = ["lipcert", *words.split()]
                limited = cost([*command, f"--time-limit={LIMIT}"], folder)
                answer = None
                if limited.seconds > INTERRUPT + 1 and label.removeprefix("bound --method ") not in METHODS[2:]:
                    stopped = cost([*command, "--time-limit=60"], folder, INTERRUPT)
                    answer = min([stopped.seconds, *(at for at, _ in stopped.remarks if at > INTERRUPT)]) - INTERRUPT
                at, remark = limited.remarks[0] if limited.remarks else (None, "")
                row(name, label, limited.seconds, limited.code, at, answer, remark[:100])
                for certificate in folder.glob("*.cert.json"):
                    certificate.unlink()
