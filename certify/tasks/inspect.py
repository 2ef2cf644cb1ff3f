"""A model as it was read, so that a user can see that it is the function they meant."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for
from checker.kernel.claim import Question, Reading
from checker.kernel.exact.integers import Array
from checker.kernel.model.activations import RELU
from checker.kernel.model.domains import Box, Domain
from checker.kernel.model.network import Layer, Network
from checker.kernel.rules import crown
from checker.readers import read_model
from checker.readers.reading import reading_of

POINTS = 16


@dataclass(frozen=True)
class LayerSummary:
    """`stable` counts the ReLUs that provably keep their phase on the box, and is None without a box."""

    inputs: int
    width: int
    nonzeros: int
    activations: dict[str, int]
    relus: int
    stable: int | None

    @staticmethod
    def of(layer: Layer, stable: int | None = None) -> LayerSummary:
        kinds = sum((Counter({kind.name: len(units)}) for kind, units in layer.groups.items()), Counter[str]())
        sizes = layer.weight.shape[1], layer.width, int(layer.weight.nonzeros().sum())
        return LayerSummary(*sizes, dict(kinds), kinds[RELU.name], stable)

    @property
    def units(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.activations.items())


@dataclass(frozen=True)
class Comparison:
    """The largest difference from another implementation on random points, and the largest output."""

    points: int
    difference: float
    magnitude: float
    agrees: bool


@dataclass(frozen=True)
class Inspection:
    """`note` says why there is no comparison with onnxruntime."""

    digest: str
    inputs: int
    outputs: int
    has_biases: bool
    layers: list[LayerSummary]
    comparison: Comparison | None
    note: str


def inspect(
    model: str | os.PathLike[str] | Network,
    box: Box | None = None,
    activation: str | None = None,
    logits: bool = False,
    input_shape: Any = None,
    normalized: bool = False,
) -> Inspection:
    reading = reading_of(
        {"activation": activation, "logits": logits, "input_shape": input_shape, "normalized": normalized}
    )
    network = read_model(model, *reading)
    layers = []
    for layer, stable in zip(network.layers, _stable(network, box), strict=True):
        layers.append(LayerSummary.of(layer, stable))
    if isinstance(model, Network) or Path(model).suffix.lower() != ".onnx":
        comparison, note = None, "only ONNX files are compared with onnxruntime"
    else:
        comparison, note = _against_runtime(network, Path(model), box, reading)
    return Inspection(network.digest, network.inputs, network.outputs, network.has_biases, layers, comparison, note)


def _stable(network: Network, box: Box | None) -> list[int | None]:
    if box is None:
        return [None] * len(network.layers)
    question = Question(network.digest, Domain(box))
    question.validate(network)
    problem = problem_for(network, question)
    settled = problem.relu & ~crown.root(problem).region.unstable[0]
    return FloatNetwork.of(problem).counts(settled)[:-1].tolist()


def compare(network: Network, run: Callable[[Array], Array], epsilon: float, box: Box | None = None) -> Comparison:
    """`run` maps a flat input to a flat output, in an arithmetic of the precision `epsilon`."""
    ends = []
    for low, high in box or [(-1, 1)] * network.inputs:
        start = float(low if low is not None else -1 if high is None else high - 2)
        ends.append((start, start + 2 if high is None else float(high)))
    lows, highs = np.array(ends).T
    points = np.random.default_rng(0).uniform(lows, highs, (POINTS, network.inputs))
    ours = FloatNetwork(network).forward(points)
    theirs = np.array([run(point) for point in points])
    difference = float(abs(ours.outputs - theirs).max()) if theirs.shape == ours.outputs.shape else math.inf
    magnitude = float(abs(ours.outputs).max())

    # Rounding errors scale with the values on the way, which may be far larger than the outputs.
    # Constants such as ONNX's attributes are float32 even in a float64 model.
    epsilon = max(epsilon, float(np.finfo(np.float32).eps))
    tolerance = math.sqrt(epsilon) * magnitude + 4 * epsilon * max(float(abs(z).max()) for z in ours.z)
    return Comparison(POINTS, difference, magnitude, difference <= tolerance)


def _against_runtime(network: Network, path: Path, box: Box | None, reading: Reading) -> tuple[Comparison | None, str]:
    try:
        import onnxruntime
    except ImportError:
        return None, "install onnxruntime to compare the outputs with it"
    from checker.readers.models.onnx import graph_inputs, tensors

    inputs = [entry[:3] for entry in graph_inputs(tensors.parse(path.read_bytes()).graph, reading.input_shape)]
    cuts = np.cumsum([math.prod(shape) for _, shape, _ in inputs])[:-1]
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1

    def run(point: Array) -> Array:
        parts = zip(inputs, np.split(point, cuts), strict=True)
        outputs = session.run(None, {name: part.reshape(shape).astype(kind) for (name, shape, kind), part in parts})
        return np.concatenate([np.ravel(output) for output in outputs])

    # onnxruntime runs the file with its softmax.
    whole = read_model(path, input_shape=reading.input_shape) if reading.logits else network
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        return compare(whole, run, max(float(np.finfo(kind).eps) for *_, kind in inputs), box), ""
    except Exception as error:  # onnxruntime's errors have no common class
        return None, f"onnxruntime cannot run this file: {' '.join(str(error).split())[:300]}"
