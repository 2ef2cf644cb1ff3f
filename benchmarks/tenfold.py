"""How the commands grow when the width, the depth, the image or the number of points is ten times the usual one."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands import cost, dense_model, image_model, points
from benchmarks.common import Selection, header, isolated, row

# Jobs of a fixed extent: the product of the layers' norms, and the first checked pair of bounds on a box.
GLOBAL, LOCAL = "--norm 2 --method product", "--box=0.499:0.501 --output 0 --gap 1e300"
RUNS = {
    "usual: 200-200-200-200-10, global": f"bound usual.npz {GLOBAL}",
    "width × 10, global": f"bound wide.npz {GLOBAL}",
    "depth × 10, global": f"bound deep.npz {GLOBAL}",
    "usual: 200-200-200-200-10, box": f"bound usual.npz {LOCAL}",
    "width × 10, box": f"bound wide.npz {LOCAL}",
    "depth × 10, box": f"bound deep.npz {LOCAL}",
    "usual: CNN on 3 × 32 × 32, global": f"bound image.onnx {GLOBAL}",
    "pixels × 10, global": f"bound large.onnx {GLOBAL}",
    "usual: CNN on 3 × 32 × 32, box": f"bound image.onnx {LOCAL}",
    "pixels × 10, box": f"bound large.onnx {LOCAL}",
    "usual: 1,000 points": "radius usual.npz few.npy --norm 2 --real --target 0.001",
    "points × 10": "radius usual.npz many.npy --norm 2 --real --target 0.001",
}


def _write(folder: Path) -> None:
    dense_model(folder, "usual", [200] * 4 + [10])
    dense_model(folder, "wide", [200] + [2000] * 3 + [10])
    dense_model(folder, "deep", [200] * 31 + [10])
    image_model(folder, "image", 32)
    image_model(folder, "large", 102)
    points(folder, "few", 1000, 200)
    points(folder, "many", 10000, 200)


def run(options: Selection) -> None:
    header("Run", "Model, MB", "Seconds", "MB", "`lipcheck`, s", "MB")
    with tempfile.TemporaryDirectory() as scratch:
        isolated(partial(_write, folder := Path(scratch)), 600)  # a command inherits this process's peak of memory
        for name, words in RUNS.items():
            if options.only not in name:
                continue
            model, certificate = words.split()[1], folder / "run.cert.json"
            found = cost(["lipcert", *words.split(), "-o", str(certificate)], folder)
            data = ["--points", words.split()[2]] if words.startswith("radius") else []
            checked = cost(["lipcheck", str(certificate), model, *data], folder)
            if found.code or checked.code:
                raise SystemExit(f"{name} failed: {found.remarks + checked.remarks}")
            size = (folder / model).stat().st_size / 1e6
            row(name, size, found.seconds, found.megabytes, checked.seconds, checked.megabytes)
            certificate.unlink()
