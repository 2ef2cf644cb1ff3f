"""The same claims through the command line, start-up included, and through Python, on a small and a large model."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import certify
import checker
from benchmarks.common import Selection, header, isolated, random_layers, row
from benchmarks.published import timed
from certify.sources import model_file

MODELS = {"3-20-20-2": [3, 20, 20, 2], "784-300-100-10": [784, 300, 100, 10]}
CLAIMS: dict[str, dict[str, Any]] = {
    "product of norms": {"norm": "2", "method": "product"},
    "global, 2 norm": {"norm": "2"},
    "global, one output": {"output": "0"},
    "tiny box": {"box": "0.5:0.5001"},
    "box, to within a factor 2": {"box": "0:0.05", "output": "0", "gap": "1"},
    "threshold that fails": {"box": "0:1", "at_most": "0.01"},
}
LIMIT = 10


def _bound(model: Path, options: dict[str, Any]) -> None:
    certify.bound(model, time_limit=LIMIT, **options).save(model.with_name("python.json"))


def run(options: Selection) -> None:
    header("Model", "Claim", "Lower", "Upper", "`lipcert bound`", "`certify.bound`", "`lipcheck`", "`checker.check`")
    for name, widths in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            model, certificate = model_file(random_layers(widths, seed=7), folder, "relu"), Path(folder, "command.json")
            for claim, given in CLAIMS.items():
                words = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
                command = ["lipcert", "bound", str(model), *words, f"--time-limit={LIMIT}", "-o", str(certificate)]
                result, seconds = timed(command, None)
                called = isolated(partial(_bound, model, given), options.patience)
                _, check_seconds = timed(["lipcheck", str(certificate), str(model)], None)
                checked = isolated(lambda: bool(checker.check(certificate, model)), options.patience)  # noqa: B023
                row(
                    name,
                    claim,
                    result["lower"],
                    result["upper"],
                    seconds,
                    called.seconds,
                    check_seconds,
                    checked.seconds,
                )
