"""How reading, solving and checking grow with width, depth and outputs: global Euclidean bounds, layer by layer.

Each step runs alone, in a process of its own. Its memory is that process's peak, the network included.
"""

from __future__ import annotations

import json
import tempfile
from fractions import Fraction
from functools import partial
from pathlib import Path

from benchmarks.common import Selection, header, isolated, random_layers, row
from certify.bounds.ellipsoid.solvers import Layerwise
from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.search.start import Start
from certify.sources import model_file
from checker.claims import lipschitz
from checker.kernel import FORMAT, Claim, Network, Norm, Question
from checker.readers import read_model

SHAPES = [  # width, hidden layers, outputs
    *((width, 2, 10) for width in (100, 500, 1000, 2000)),
    *((100, depth, 10) for depth in (10, 30, 100)),
    *((100, 2, outputs) for outputs in (1, 100, 1000)),
]

_loaded: list[Network] = []


def _write(shape: tuple[int, int, int], folder: str) -> Path:
    width, depth, outputs = shape
    layers = [(w * 6**0.5, b) for w, b in random_layers([width] * (depth + 1) + [outputs])]  # He's scale
    return model_file(layers, folder, "relu")


def _solve(certificate: Path, seconds: float) -> None:
    [network] = _loaded
    question = Question(network.digest, norm=Norm.TWO, output_norm=Norm.TWO)
    start = Start.of(problem_for(network, question, ranges="interval"))
    *_, proof = Layerwise(tolerance=1e-2).solve(start.problem, start.case, Budget().within(seconds))
    claim = Claim(question, Fraction(0), proof.bound * start.problem.unit).to_json()
    parts = {"claim": claim, "witness": None, "arithmetic": start.problem.arithmetic, "proof": proof.nodes}
    certificate.write_text(json.dumps({"format": FORMAT, **parts}))


def _check(certificate: Path) -> float:
    return float(lipschitz.prove(_loaded[0], json.loads(certificate.read_text())).upper)


def run(options: Selection) -> None:
    header(
        "Width",
        "Depth",
        "Outputs",
        "Upper",
        *(f"{step} {unit}" for step in ("Read", "Solve", "Check") for unit in ("s", "MB")),
    )
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            model, certificate = isolated(partial(_write, shape, folder), 600).value, Path(folder, "certificate.json")

            def load(model: Path = model) -> None:
                _loaded.append(read_model(model))

            steps = [
                isolated(load, 600),
                isolated(partial(_solve, certificate, options.patience), 3 * options.patience, load),
                isolated(partial(_check, certificate), 3 * options.patience, load),
            ]
        row(
            *shape,
            steps[2].value or steps[2].note,
            *(part for step in steps for part in (step.seconds, round(step.megabytes))),
        )
