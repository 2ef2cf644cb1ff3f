"""A scikit-learn MLP, alone or behind scalers in a Pipeline."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from certify.sources import lists
from certify.sources.draft import Draft
from checker.kernel import Array
from checker.readers.models.limits import require

Node: TypeAlias = tuple[Any, ...]  # an ONNX operator, and its constant operands; one with a None is left out

SCALERS: dict[str, Callable[[Any], list[Node]]] = {
    "StandardScaler": lambda s: [("Sub", s.mean_ if s.with_mean else None), ("Div", s.scale_)],
    "RobustScaler": lambda s: [("Sub", s.center_), ("Div", s.scale_)],
    "MinMaxScaler": lambda s: [("Mul", s.scale_), ("Add", s.min_), *[("Clip", *s.feature_range)] * s.clip],
    "MaxAbsScaler": lambda s: [("Div", s.scale_), *[("Clip", -1, 1)] * getattr(s, "clip", False)],
}
ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "softmax": "Softmax", "exp": "Exp"}


def save(model: Any, folder: Path) -> Draft:
    """The function of a regressor's `predict`, or of a classifier's output layer."""
    *scalers, last = [*_steps(model)] or [model]
    require(not hasattr(last, "best_estimator_"), f"pass the best_estimator_ of the {type(last).__name__}")
    others = [type(step).__name__ for step in scalers if _name(step) not in SCALERS]
    others += [type(last).__name__] * (_name(last) not in ("MLPRegressor", "MLPClassifier"))
    supported = f"an MLPRegressor or an MLPClassifier, alone or in a Pipeline behind {', '.join(SCALERS)}"
    require(not others, f"of scikit-learn, {' and '.join(others)} cannot be read; the model must be {supported}")
    fitted = hasattr(last, "coefs_") and all(hasattr(scaler, "n_features_in_") for scaler in scalers)
    require(fitted, "the scikit-learn model has not been fitted")
    names = [last.activation] * (len(last.coefs_) - 1) + [last.out_activation_]
    layers = list(zip(last.coefs_, last.intercepts_, strict=True))

    def run(point: Array) -> Array:
        with warnings.catch_warnings(action="ignore"):  # it may have been fitted on named columns
            y = model.predict_proba(point[None]) if _name(last) == "MLPClassifier" else model.predict(point[None])
        return np.ravel(y)[-last.n_outputs_ :]

    inputs = last.n_features_in_
    if not scalers and "exp" not in names:
        path = lists.save([(weight.T, bias) for weight, bias in layers], names, folder).path
        return Draft(path, run, float(np.finfo(float).eps))
    nodes = [node for scaler in scalers for node in SCALERS[_name(scaler)](scaler)]
    for (weight, bias), name in zip(layers, names, strict=True):
        nodes += [("MatMul", weight), ("Add", bias), ("Identity" if name == "identity" else ACTIVATIONS[name],)]
    _write([node for node in nodes if all(part is not None for part in node)], inputs, folder / "model.onnx")
    ends = np.outer([-1.0, 1.0], np.ones(inputs))
    for scaler in reversed(scalers):  # elsewhere, saturated units could hide a difference
        ends = scaler.inverse_transform(ends)
    return Draft(folder / "model.onnx", run, float(np.finfo(float).eps), np.asarray(ends).T.tolist())


def _name(step: Any) -> str:
    """Empty for a class of the user's, which may compute anything."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""


def _steps(model: Any) -> Iterator[Any]:
    if _name(model) == "Pipeline":
        for _, step in model.steps:
            yield from _steps(step)
    elif model not in (None, "passthrough"):
        yield model


def _write(nodes: list[Node], inputs: int, path: Path) -> None:
    """In float64, so that each constant is stored as it is."""
    from onnx import TensorProto, helper, numpy_helper

    made, constants = [], []
    for k, (operator, *operands) in enumerate(nodes):
        own = [numpy_helper.from_array(np.array(value, float), f"c{k}_{i}") for i, value in enumerate(operands)]
        made.append(helper.make_node(operator, [f"x{k}", *(tensor.name for tensor in own)], [f"x{k + 1}"]))
        constants += own
    first = helper.make_tensor_value_info("x0", TensorProto.DOUBLE, [1, inputs])
    last = helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.DOUBLE, [1, None])
    graph = helper.make_graph(made, "pipeline", [first], [last], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())
