"""Keras models: Sequential and functional ones, nested in any way."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.dense import NO_SOFTMAX
from checker.readers.models.keras.config import MODELS, Layer, Link, architecture, links
from checker.readers.models.keras.layers import ACTIVATIONS, KINDS
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

SHOWN = 12  # obstacles
_COMMON = re.compile(  # settings that any layer may have
    "name|trainable|dtype|input_dtype|batch_shape|batch_input_shape|input_dim|input_shape"
    "|.*_(initializer|regularizer|constraint)"
)
_ROLES = {"W": "kernel", "b": "bias", "std": "variance"}  # Keras 1 has other names
_ROLE = re.compile(r"(?:^|[/_])((?:\w+wise_)?kernel|W|bias|b|gamma|beta|mean|variance|std)(?:_\d+)?(?::\d+)?$")


def read_keras(arrays: dict[str, Array], by_class: bool, logits: bool) -> Trace:
    """A .keras archive files the weights `by_class` (dense, dense_1, ...), and a .h5 file by the layers' names."""
    model = architecture(arrays, by_class)
    found: dict[str, list[Layer]] = {}
    for layer in model.walk():
        for obstacle in _obstacles(layer):
            found.setdefault(f"({layer.kind[:40]}): {obstacle}", []).append(layer)
    lines = [
        f"layer {str(first.name)[:80]!r} {f'and {len(others)} more ' if others else ''}{obstacle}"
        for obstacle, (first, *others) in found.items()
    ]
    require(not lines, "; ".join(lines[:SHOWN]) + f"; and {len(lines) - SHOWN} more obstacles" * (len(lines) > SHOWN))
    if logits:
        _drop_softmax(model)
    run = _Run()
    return run.trace.finish(run.model(model, [run.trace.input([1, *shape]) for shape in _input_shapes(model)]))


def _obstacles(layer: Layer) -> Iterator[str]:
    """All that can be seen without computing anything."""
    if not layer.built_in:
        yield "custom layers are not supported"
        return
    if layer.kind not in (*KINDS, *MODELS):
        yield "the layer is not supported, but its export to ONNX may be"
        return
    for key, value in (pair for call in layer.calls for pair in call.keywords):
        if key == "training" and value:
            yield "it is called in training mode"
        elif key != "training" and value is not None and not (key == "mask" and _is_blank(value)):
            yield f"it is called with the argument {key[:40]!r}, which is not supported"
    if layer.kind in MODELS:
        return
    kind = KINDS[layer.kind]
    for key, value in layer.config.items():
        if value if key in kind.off else value is not None and key not in kind.settings and not _COMMON.fullmatch(key):
            yield f"the setting {key[:40]!r} is not supported"
    if not re.fullmatch(r"(mixed_)?b?float(16|32|64)", _policy(layer)):
        yield "quantised layers and integer inputs are not supported"
    activation = layer.get("activation", default="linear")
    if not isinstance(activation, str):
        yield "custom activations are not supported"
    elif activation not in ACTIVATIONS:
        yield f"the activation {activation[:40]!r} is not supported"
    elif activation == "hard_sigmoid" and not layer.keras_3:
        yield "Keras 2 and Keras 3 mean different functions by 'hard_sigmoid'"
    # Keras loads weights by position, but saves the frozen ones last. A name that states a role must be in place.
    absent = [role for role, key in (("gamma", "scale"), ("beta", "center")) if not layer.get(key, default=True)]
    for role, weight in zip([role for role in kind.roles if role not in absent], layer.weights, strict=False):
        named = _ROLE.search(weight.name)
        if named and not _ROLES.get(named[1], named[1]).endswith(role):
            yield (
                f"its weights are out of order: {weight.name[-80:]!r} is stored where Keras loads the {role}; "
                "save the original model as .keras"
            )
            return


def _is_blank(masks: Any) -> bool:
    return isinstance(masks, list) and all(mask is None for mask in masks)


def _policy(layer: Layer) -> str:
    policy = layer.get("dtype", "input_dtype", default="float32")
    return str(policy["config"].get("name") if isinstance(policy, dict) else policy)


def _ends(model: Layer, key: str) -> list[Layer]:
    """The layers that have the model's "input_layers" or "output_layers"."""
    if model.kind == "Sequential":
        return model.parts[:1] if key == "input_layers" else model.parts[-1:]
    named = {layer.name: layer for layer in model.parts}
    return [named[link.layer] for link in links(model.config[key])]


def _drop_softmax(layer: Layer) -> None:
    while layer.kind in MODELS:
        last = _ends(layer, "output_layers")
        require(len(last) == 1 and len(last[0].calls) <= 1, NO_SOFTMAX)
        layer = last[0]
    require(layer.kind.endswith("Softmax") or layer.get("activation") in ("softmax", "log_softmax"), NO_SOFTMAX)
    layer.config["activation"] = "linear"
    layer.kind = "Activation" if layer.kind.endswith("Softmax") else layer.kind


def _input_shapes(model: Layer) -> Iterator[list[int]]:
    for layer in _ends(model, "input_layers"):
        shape = layer.get("batch_shape", "batch_input_shape") or model.get("build_input_shape")
        if not shape and layer.kind in MODELS:
            yield from _input_shapes(layer)
            continue
        if not shape and layer.kind == "Dense" and layer.weights:
            shape = [None, len(layer.weights[0].array)]
        require(shape and all(isinstance(size, int) for size in shape[1:]), "it does not state its input's shape")
        yield shape[1:]


class _Run:
    """One pass through a model. Layers take and give lists of tensors."""

    def __init__(self) -> None:
        self.trace, self.calls = Trace(), 0

    def layer(self, layer: Layer, operands: list[Array]) -> list[Array]:
        self.calls += 1
        at_most(self.calls, limits.NODES, "calls of layers")
        try:
            if layer.kind in MODELS:
                named = any(isinstance(layer.get(key), dict) for key in ("input_layers", "output_layers"))
                require(not named, "a nested model cannot take or give a dict")
                return self.model(layer, operands)
            if not layer.kind.startswith("ops."):  # a function computes in the type of its operands
                self.trace.precisions.add(_policy(layer))
            require(KINDS[layer.kind].roles or not layer.weights, "it has weights, but should have none")
            return [KINDS[layer.kind].compute(self.trace, layer, *operands)]
        except ValueError as error:
            raise InputError(f"layer {str(layer.name)[:80]!r} ({layer.kind[:40]}): {error}") from None

    def model(self, model: Layer, inputs: list[Array]) -> list[Array]:
        if model.kind == "Sequential":
            for layer in model.parts:
                inputs = self.layer(layer, inputs)
            return inputs
        named, firsts = {layer.name: layer for layer in model.parts}, _ends(model, "input_layers")
        require(len(named) == len(model.parts), "two of its layers have the same name")
        fits = len(set(firsts)) == len(firsts) == len(inputs) and not any(layer.calls for layer in firsts)
        require(fits, "its inputs do not match its input layers")
        results = {(layer.name, 0): self.layer(layer, [x]) for layer, x in zip(firsts, inputs, strict=True)}
        calls = {
            (layer.name, k): [_resolved(x, named, False) if isinstance(x, Link) else x for x in call.operands]
            for layer in model.parts
            for k, call in enumerate(layer.calls)
        }

        def value(operand: Any, layer: Layer) -> Array:
            if isinstance(operand, Link):
                return results[operand[:2]][operand.output]
            require(layer.kind.startswith("ops."), f"layer {layer.name[:80]!r} is called with a constant or a dict")
            return np.array(operand, float)

        needs = {key: [x[:2] for x in operands if isinstance(x, Link)] for key, operands in calls.items()}
        for key in graphlib.TopologicalSorter(needs).static_order():
            if key not in results:
                results[key] = self.layer(named[key[0]], [value(x, named[key[0]]) for x in calls[key]])
        return [value(_resolved(link, named, True), model) for link in links(model.config["output_layers"])]


def _resolved(link: Link, named: dict[str, Layer], is_output: bool) -> Link:
    """The calls of a nested model count from 0 or from 1, by the version of Keras and the place in the file."""
    layer = named[link.layer]
    if layer.kind not in MODELS:
        return link
    if len(layer.calls) == 1 and link.call in (0, 1):
        return link._replace(call=0)
    require(layer.keras_3, f"the nested model {layer.name[:80]!r} is called twice; save the model with Keras 3")
    return link._replace(call=link.call - (is_output and layer.kind != "Sequential"))
