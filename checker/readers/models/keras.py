"""Keras models that are a chain of dense layers. A tensor here has no batch axis."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array, Smooth
from checker.readers.models import functions, limits
from checker.readers.models.arrays import exact
from checker.readers.models.dense import NO_SOFTMAX, real, series
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

_PLAIN = "Activation", "Flatten", "Reshape", "Softmax", "LeakyReLU", "ELU", "ReLU"
_IDLE = "InputLayer", "Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout", "ActivityRegularization"

# The settings of a layer that are read, and those that leave its function at inference alone. A LoRA is saved merged.
_SETTINGS = re.compile(
    "dtype|input_dtype|batch_shape|batch_input_shape|units|output_dim|use_bias|bias|activation|axis|data_format"
    "|epsilon|scale|center|renorm|mode|target_shape|alpha|negative_slope|max_value|threshold"
    "|name|trainable|sparse|ragged|optional|input_dim|input_shape|init|.*_(initializer|regularizer|constraint)"
    "|momentum|renorm_momentum|renorm_clipping|synchronized|rate|p|noise_shape|seed|stddev|sigma|l1|l2|lora_(rank|alpha)"
)
_ROLES = {"W": "kernel", "b": "bias", "std": "variance"}  # Keras 1 has other names
_ROLE = re.compile(r"(?:^|[/_])(kernel|W|bias|b|gamma|beta|mean|variance|std)(?:_\d+)?(?::\d+)?$")


def read_keras(arrays: dict[str, Array], by_class: bool, logits: bool) -> Trace:
    """A .keras archive files the weights `by_class` (dense, dense_1, ...), and a .h5 file by the layers' names."""
    model = json.loads(arrays["config"].tobytes())
    layers = _chain(model)
    groups = _by_class(layers) if by_class else [layer["config"]["name"] for layer in layers]
    weights = [[real(array) for array in series(arrays, f"{group}/")] for group in groups]
    stored = [key.removesuffix("/0") for key in arrays if key.endswith("/0")]
    in_order = by_class or stored == [group for group in groups if f"{group}/0" in arrays]
    require(in_order, "its weights are stored in another order than its layers, or for other layers")
    if logits:
        last = layers[-1]
        name = last["config"].get("activation")
        require(last["class_name"] == "Softmax" or name in ("softmax", "log_softmax"), NO_SOFTMAX)
        last["config"]["activation"] = "linear"
        last["class_name"] = last["class_name"].replace("Softmax", "Activation")
    first, whole = layers[0]["config"], model["config"] if isinstance(model["config"], dict) else {}
    shape: Any = first.get("batch_shape") or first.get("batch_input_shape") or whole.get("build_input_shape")
    if not shape and layers[0]["class_name"] == "Dense" and weights[0]:
        shape = [None, len(weights[0][0])]
    require(shape and all(isinstance(size, int) for size in shape[1:]), "it does not state its input's shape")
    trace = Trace()
    x = trace.input(shape[1:])
    for layer, group, own in zip(layers, groups, weights, strict=True):
        kind, config = layer["class_name"], layer["config"]
        try:
            require(_built_in(layer), "custom layers are not supported")
            _require_understood(layer)
            _require_order(kind, config, [str(arrays.get(f"{group}/{k} name", "")) for k in range(len(own))])
            policy = config.get("dtype") or config.get("input_dtype") or "float32"
            policy = policy["config"].get("name") if isinstance(policy, dict) else policy
            require(re.fullmatch(r"(mixed_)?b?float(16|32|64)", str(policy)), "quantised layers are not supported")
            trace.precisions.add(str(policy))
            x = _layer(trace, x, kind, config, own)
        except ValueError as error:
            raise InputError(f"layer {str(config.get('name'))[:80]!r} ({kind[:40]}): {error}") from None
    return trace.finish([x])


def _require_understood(layer: dict[str, Any]) -> None:
    known = layer["class_name"] in ("Dense", "BatchNormalization", *_IDLE, *_PLAIN)
    require(known, "the layer is not supported; export the model to ONNX")
    for key, value in layer["config"].items():
        require(value is None or _SETTINGS.fullmatch(key), f"the setting {key[:40]!r} is not supported")
    for key, value in _arguments(layer.get("inbound_nodes", [])):
        require(key != "training" or not value, "it is called in training mode")
        handled = value is None or key in ("inputs", "training")
        require(handled, f"it is called with the argument {key[:40]!r}, which is not supported; export it to ONNX")


def _arguments(calls: Any) -> Iterator[tuple[str, Any]]:
    """The arguments of a layer's calls, but for a first one without a name."""
    if isinstance(calls, dict):  # Keras 3
        yield from (("mask or training", value) for value in calls["args"][1:])
        yield from calls["kwargs"].items()
    elif calls and isinstance(calls[0], str):  # [layer, call, output], and since Keras 2 the keywords
        for keywords in calls[3:]:
            yield from keywords.items()
    else:
        for call in calls:
            yield from _arguments(call)


def _require_order(kind: str, config: dict[str, Any], names: list[str]) -> None:
    """Keras loads weights by position, but saves the frozen ones last. A name that states a role must be in place."""
    learned = ["gamma"] * bool(config.get("scale", True)) + ["beta"] * bool(config.get("center", True))
    roles = {"Dense": ["kernel", "bias"], "BatchNormalization": [*learned, "mean", "variance"]}.get(kind, [])
    for role, name in zip(roles, names, strict=False):
        found = _ROLE.search(name)
        require(
            not found or _ROLES.get(found[1], found[1]) == role,
            f"its weights are out of order: {name[-80:]!r} is stored where Keras loads the {role}; "
            "save the original model as .keras",
        )


def _by_class(layers: list[dict[str, Any]]) -> list[str]:
    names, seen = [], Counter[str]()
    for kind in (layer["class_name"] for layer in layers):
        names.append(re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower() + (f"_{seen[kind]}" if seen[kind] else ""))
        seen[kind] += 1
    return names


def _built_in(entry: dict[str, Any]) -> bool:
    return entry.get("module", "keras").split(".")[0] in ("keras", "tf_keras")


def _chain(model: dict[str, Any]) -> list[dict[str, Any]]:
    kind, config = model["class_name"], model["config"]
    require(
        kind in ("Sequential", "Functional", "Model") and _built_in(model),
        "only Sequential and functional models are read",
    )
    layers = config["layers"] if isinstance(config, dict) else config
    at_most(len(layers), limits.LAYERS, "layers")
    if kind != "Sequential":
        names = [layer["config"]["name"] for layer in layers]
        wiring = [config["input_layers"], *(layer["inbound_nodes"] for layer in layers[1:]), config["output_layers"]]
        chained = [list(_links(part)) for part in wiring] == [[[name, 0, 0]] for name in [names[0], *names]]
        require(chained and len(set(names)) == len(names), "its layers are not a single chain; export it to ONNX")
    return layers


def _links(part: Any) -> Iterator[Any]:
    """The [layer, call, output] triples in a functional model's wiring."""
    if isinstance(part, dict):
        part = list(part.values())
    elif isinstance(part, list) and len(part) >= 3 and isinstance(part[0], str) and isinstance(part[1], int):
        yield part[:3]
    for item in part if isinstance(part, list) else ():
        yield from _links(item)


def _layer(trace: Trace, x: Array, kind: str, config: dict[str, Any], weights: list[Array]) -> Array:
    def expect(count: int) -> None:
        require(len(weights) == count, f"it has {len(weights)} arrays of weights, not {count}")

    def number(*names: str) -> Array:
        return exact(float(next(config[name] for name in names if name in config or name == names[-1])))

    last_axis = config.get("axis", -1) in (-1, [-1], x.ndim, [x.ndim])
    require(last_axis and config.get("data_format") != "channels_first", "only the last axis is supported")
    if kind == "Dense":
        expect(1 + bool(config.get("use_bias", config.get("bias", True))))
        width = config.get("units", config.get("output_dim"))
        require(
            [w.shape for w in weights] == [(*x.shape[-1:], width), (width,)][: len(weights)], "its shapes do not match"
        )
        x = trace.affine(functions.matmul(trace, x, weights[0]), shift=weights[1] if weights[1:] else 0)
    elif kind == "BatchNormalization":
        require(not config.get("renorm") and not config.get("mode"), "this mode is not supported")
        scaled, centred = bool(config.get("scale", True)), bool(config.get("center", True))
        expect(2 + scaled + centred)
        gain, shift = weights[0] if scaled else np.ones(x.shape[-1]), weights[-3] if centred else np.zeros(x.shape[-1])
        return functions.normalize(trace, x, gain, shift, weights[-2], weights[-1], float(config["epsilon"]))
    else:
        expect(0)
    match kind:
        case "Dense" | "Activation":
            require(isinstance(config["activation"], str), "custom activations are not supported")
            if config["activation"] == "relu6":
                return functions.clip(trace, x, exact(0), exact(6))
            if config["activation"] == "leaky_relu":
                return functions.leaky(trace, x, 0.2)
            return functions.named(trace, x, config["activation"])
        case "Flatten" | "Reshape":
            return x.reshape(config["target_shape"] if kind == "Reshape" else -1)
        case "Softmax":
            return functions.softmax(trace, x)
        case "LeakyReLU":
            return functions.leaky(trace, x, number("negative_slope", "alpha"))
        case "ELU":
            return trace.activate(x, Smooth("elu", (number("alpha").item(),)))
        case "ReLU":
            require(not config.get("threshold"), "a threshold is not supported")
            x = functions.leaky(trace, x, float(config.get("negative_slope", 0)))
            return functions.clip(trace, x, None, None if config.get("max_value") is None else number("max_value"))
    return x
