"""Generated inputs for the installed commands, and what a run of one costs."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.common import random_layers
from certify.sources import model_file


class Cost(NamedTuple):
    """Of a command and all its processes. `megabytes` is of the largest.

    `remarks` has each line of standard error, with the second at which it came.
    """

    code: int
    seconds: float
    cpu: float
    megabytes: int
    remarks: list[tuple[float, str]]


def cost(command: Sequence[str], folder: Path | None, interrupt_at: float | None = None) -> Cost:
    """Run the command in the folder. It gets a Ctrl-C after `interrupt_at` seconds, if that is given."""
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    timer = threading.Timer(interrupt_at or 0, os.kill, (process.pid, signal.SIGINT))
    if interrupt_at is not None:
        timer.start()
    remarks = [(time.monotonic() - started, line.strip()) for line in process.stderr or ()]
    timer.cancel()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode, seconds = os.waitstatus_to_exitcode(status), time.monotonic() - started
    return Cost(process.returncode, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, remarks)


def dense_model(folder: Path, name: str, widths: Sequence[int], activation: str = "relu") -> None:
    """Write NAME.npz, with random weights of He's scale."""
    layers = [(weight * 6**0.5, bias) for weight, bias in random_layers(widths, seed=11)]
    model_file(layers, str(folder), activation).rename(folder / f"{name}.npz")


def image_model(folder: Path, name: str, side: int) -> None:
    """Write NAME.onnx: from 3 × side × side, three random convolutions of stride 2 and a dense layer, to 10 logits."""
    random, nodes, weights, last, length = np.random.default_rng(11), [], {}, "x", side
    for k, (before, after) in enumerate(((3, 8), (8, 16), (16, 16))):
        weights[f"w{k}"] = random.normal(size=(after, before, 3, 3)) * (2 / 9 / before) ** 0.5
        weights[f"b{k}"] = random.normal(size=after) / 10
        nodes.append(helper.make_node("Conv", [last, f"w{k}", f"b{k}"], [f"z{k}"], strides=[2, 2], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"z{k}"], [last := f"a{k}"]))
        length = -(-length // 2)
    weights["w"] = random.normal(size=(16 * length**2, 10)) / (4 * length)
    nodes += [helper.make_node("Flatten", [last], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["y"])]
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in (("x", [1, 3, side, side]), ("y", [1, 10]))
    )
    stored = [numpy_helper.from_array(array.astype(np.float32), key) for key, array in weights.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, name, [x], [y], stored)), folder / f"{name}.onnx")


def points(folder: Path, name: str, count: int, inputs: int) -> None:
    """Write NAME.npy, with random points of the unit cube."""
    np.save(folder / f"{name}.npy", np.random.default_rng(11).random((count, inputs), np.float32))
