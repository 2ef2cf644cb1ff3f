"""Every published model is read and agrees with an independent evaluation, or is refused by name."""

import json
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from scipy.io import loadmat
from scipy.special import expit

from certify.model.network import FloatNetwork
from checker.errors import InputError
from checker.readers import read_model
from checker.readers.models.files import SUFFIXES
from tests.checker.readers.graphs import flat, session

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "networks"
FILES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*") if path.suffix in SUFFIXES)
REFUSED = {
    "mnist_cntk_2018.onnx": "opset 1,",
    "controller_single_pendulum.nnet": "layer sizes",
}
ACTIVATIONS = {"mnist_jr.mat": "elu", "lyr3n400test1.mat": "relu", "mnist_weights.mat": "relu"}
FUNCTIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "elu": lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
    "linear": lambda z: z,
    "tanh": np.tanh,
    "sigmoid": expit,
    "logsig": expit,
}


def chain(x, layers):
    for weight, bias, name in layers:
        x = FUNCTIONS[name](weight @ x + np.ravel(bias))
    return x


def run_onnx(path, x):
    graph = onnx.load(path, load_external_data=False).graph
    feed, constants = {}, {tensor.name for tensor in graph.initializer}
    for value in (value for value in graph.input if value.name not in constants):
        shape = [dimension.dim_value or 1 for dimension in value.type.tensor_type.shape.dim]
        feed[value.name], x = x[: np.prod(shape)].reshape(shape).astype(np.float32), x[np.prod(shape) :]
    if path.name == "acc_controller_5_20.onnx":  # onnxruntime has no Gemm of opset 6
        return flat(ReferenceEvaluator(str(path)).run(None, feed))
    return flat(session(str(path)).run(None, feed))


def run_mat(path, x):
    file = loadmat(path, mat_dtype=True)
    if "A" in file:
        return chain(x, [(file["A"], file["b"], "relu"), (file["c"].T, 0, "linear")])
    if "W" in file:
        return chain(x, zip(file["W"][0], file["b"][0], map(str.strip, file["act_fcns"]), strict=True))
    weights = file["weights"][0]
    names = [ACTIVATIONS[path.name]] * (len(weights) - 1) + ["linear"]
    return chain(x, zip(weights, file.get("biases", [[0] * len(weights)])[0], names, strict=True))


def run_h5(path, x):
    with h5py.File(path) as file:
        config = json.loads(file.attrs["model_config"])["config"]
        for layer in config["layers"] if isinstance(config, dict) else config:
            if layer["class_name"] == "Dense":
                group = file["model_weights"][layer["config"]["name"]]
                kernel, bias = (group[name][()] for name in group.attrs["weight_names"])
                x = chain(x, [(kernel.T, bias, layer["config"]["activation"])])
    return x


def run_nnet(path, x):
    rows = [np.array(line.strip(" ,").split(","), float) for line in path.read_text().splitlines() if line[:2] != "//"]
    sizes, (low, high, mean, spread), rest = rows[1].astype(int), rows[3:7], rows[7:]
    x = (np.clip(x, low, high) - mean[:-1]) / spread[:-1]
    for width in sizes[1:]:
        layer, rest = (np.array(rest[:width]), rest[width : 2 * width]), rest[2 * width :]
        x = chain(x, [(*layer, "relu" if rest else "linear")])
    return x * spread[-1] + mean[-1]


def run_npz(path, x):
    file = np.load(path)
    return chain(x, [(file[f"W{k}"], file[f"b{k}"], name) for k, name in enumerate(file["activations"])])


RUN = {".npz": run_npz, ".onnx": run_onnx, ".mat": run_mat, ".h5": run_h5, ".nnet": run_nnet}


def test_the_published_models_are_there(shared):
    assert len(FILES) > 40


@pytest.mark.parametrize("name", FILES)
def test_a_published_model_is_read_as_the_function_it_stores(shared, name):
    path = shared / "networks" / name
    if path.name in REFUSED:
        with pytest.raises(InputError, match=REFUSED[path.name]):
            read_model(path)
        return
    network = read_model(path, ACTIVATIONS.get(path.name))
    points = np.random.default_rng(0).uniform(-1, 1, (2, network.inputs)) * [[1], [4]]
    expected = np.array([RUN[path.suffix](path, point) for point in points])
    outputs = FloatNetwork(network).forward(points).outputs
    tolerance = 1e-4 if path.suffix == ".onnx" else 1e-10
    assert outputs == pytest.approx(expected, abs=tolerance * abs(expected).max())
