"""The native solver against cvxpy, on the same Shor relaxation. Each time includes rounding and the exact check."""

from __future__ import annotations

from functools import partial

import certify
from benchmarks.common import Options, header, isolated, random_layers, relu_network, row
from checker.describe import above


def _bound(width: int, solver: str) -> str:
    network = relu_network(random_layers([width, width, 1]))
    return above(certify.bound(network, box=(-10, 10), method="shor", solver=solver).upper)


def run(options: Options) -> None:
    header("Network", "Solver", "Upper", "Seconds", "Times the native solver's")
    for width in 20, 40, 80:
        native = None
        for solver in "native", "scs", "clarabel":
            measured = isolated(partial(_bound, width, solver), options.patience, partial(_bound, 4, solver))
            native = native or measured.seconds
            over = "" if measured.value else "over "
            ratio = f"{over}{measured.seconds / native:.0f}"
            row(f"{width}-{width}", solver, measured.value or measured.note, measured.seconds, ratio)
