"""Generated networks, isolated measurements and tables."""

from __future__ import annotations

import multiprocessing
import resource
import time
import traceback
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from certify.bounds.solver import reason
from certify.sources import read_source
from checker.kernel import Array, Network


class Selection(NamedTuple):
    networks: Path | None
    only: str
    plots: Path
    patience: float
    certificates: Path | None = None


class Measured(NamedTuple):
    """`value` is None if the function failed or was stopped, and then `note` says which."""

    value: Any
    seconds: float
    megabytes: float
    note: str = ""


def random_layers(widths: Sequence[int], band: int | None = None, seed: int = 0) -> list[tuple[Array, Array]]:
    """As in the paper: uniform in ±1/sqrt(fan-in), and 0 in the hidden layers where |i - j| >= band."""
    random, layers = np.random.default_rng(seed), []
    for k, (inputs, units) in enumerate(pairwise(widths)):
        weight, bias = (random.uniform(-1, 1, shape) / inputs**0.5 for shape in ((units, inputs), units))
        if band and k < len(widths) - 2:
            weight *= abs(np.arange(units)[:, None] - np.arange(inputs)) < band
        layers.append((weight, bias))
    return layers


def relu_network(layers: Sequence[tuple[Array, Array]]) -> Network:
    return read_source(list(layers), {"activation": "relu"}, None)[0]


def isolated(function: Callable[[], Any], patience: float, prepare: Callable[[], Any] = lambda: None) -> Measured:
    """Run in a process of its own, which is stopped after `patience` seconds. `prepare` is not timed."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child() -> None:
        prepare()
        theirs.send("ready")
        started = time.monotonic()
        try:
            value, note = function(), ""
        except Exception as error:
            place = "" if str(error) else f" in {traceback.extract_tb(error.__traceback__)[-1].name}"
            value, note = None, reason(error).partition(". ")[0][:160] + place
        peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        theirs.send(Measured(value, time.monotonic() - started, peak / 1024, note))

    process = context.Process(target=child)
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(patience) else Measured(None, patience, 0, f"stopped after {patience:g} s")
    except EOFError:
        return Measured(None, 0, 0, "crashed")
    finally:
        process.kill()
        process.join()


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= value < 1e8 else f"{value:.3g}"
    return "" if value is None else str(value)
