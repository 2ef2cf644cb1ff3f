"""A model as it was read, so that a user can see that it is the function they meant."""

from __future__ import annotations

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from certify.model.agreement import Agreement, compare
from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for
from certify.search.start import Start
from checker.errors import InputError
from checker.kernel import RELU, Array, Box, Domain, Layer, Network, Question, Reading
from checker.readers import read_model
from checker.readers.reading import reading_of

MAX_PRODUCTS = 1 << 26  # CROWN's ranges take a pass for each unit, and there is no time limit here


@dataclass(frozen=True)
class LayerSummary:
    """`stable` counts the ReLUs that provably keep their phase on the domain, and is None without one."""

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
class Inspection:
    """`note` says why there is no comparison with onnxruntime."""

    digest: str
    inputs: int
    outputs: int
    has_biases: bool
    layers: list[LayerSummary]
    comparison: Agreement | None
    note: str


def inspect(
    model: str | os.PathLike[str] | Network,
    box: Box | Question | None = None,
    activation: str | None = None,
    logits: bool = False,
    input_shape: Any = None,
    normalized: bool = False,
    tensor: Any = None,
) -> Inspection:
    """A question in the place of the box brings its whole domain, which may be a ball."""
    reading = reading_of(
        {
            "activation": activation,
            "logits": logits,
            "input_shape": input_shape,
            "normalized": normalized,
            "tensor": tensor,
        }
    )
    network = read_model(model, *reading)
    question = box if box is None or isinstance(box, Question) else Question(network.digest, Domain(box))
    layers, hull = [], question.domain.box if question else None
    for layer, stable in zip(network.layers, _stable(network, question), strict=True):
        layers.append(LayerSummary.of(layer, stable))
    if isinstance(model, Network) or Path(model).suffix.lower() != ".onnx":
        comparison, note = None, "only ONNX files are compared with onnxruntime"
    else:
        comparison, note = _against_runtime(network, Path(model), hull, reading)
    return Inspection(network.digest, network.inputs, network.outputs, network.has_biases, layers, comparison, note)


def _stable(network: Network, question: Question | None) -> list[int | None]:
    if question is None or question.domain.box is None:
        return [None] * len(network.layers)
    if sum(layer.weight.size for layer in network.layers) > MAX_PRODUCTS:
        raise InputError(f"stable units are counted only up to {MAX_PRODUCTS:,} products in a pass; omit the box")
    question.validate(network)
    problem = problem_for(network, question)
    settled = problem.relu & ~Start.of(problem).case.region.unstable[0]
    return FloatNetwork.of(problem).counts(settled)[:-1].tolist()


def _against_runtime(network: Network, path: Path, box: Box | None, reading: Reading) -> tuple[Agreement | None, str]:
    try:
        import onnxruntime
    except ImportError:
        return None, "install onnxruntime to compare the outputs with it"
    from checker.readers.models.onnx import tensors
    from checker.readers.models.onnx.graph import graph_inputs

    proto = tensors.parse(path.read_bytes())
    inputs = [entry[:3] for entry in graph_inputs(proto.graph, reading.input_shape)]
    cuts = np.cumsum([math.prod(shape) for _, shape, _ in inputs])[:-1]
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if reading.tensor:  # onnxruntime gives only the graph's outputs
        declared = {output.name for output in proto.graph.output}
        for name in set(reading.tensor) - declared:
            proto.graph.output.add(name=name)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    source = proto.SerializeToString() if reading.tensor else str(path)

    def run(point: Array) -> Array:
        parts = zip(inputs, np.split(point, cuts), strict=True)
        feed = {name: part.reshape(shape).astype(kind) for (name, shape, kind), part in parts}
        outputs = session.run(list(reading.tensor) or None, feed)
        return np.concatenate([np.ravel(output) for output in outputs])

    # onnxruntime runs the file with its softmax.
    whole = read_model(path, input_shape=reading.input_shape, tensor=reading.tensor) if reading.logits else network
    try:
        session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        return compare(whole, run, max(float(np.finfo(kind).eps) for *_, kind in inputs), box), ""
    except Exception as error:  # onnxruntime's errors have no common class
        return None, f"onnxruntime cannot run this file: {' '.join(str(error).split())[:300]}"
