"""A Keras file's architecture, as a tree of layers with their weights. Keras 1, 2 and 3 write it in different ways."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.dense import real, series
from checker.readers.models.limits import at_most, require

MODELS = "Sequential", "Functional", "Model"
_SAVE = "save the original model as .keras"


class Link(NamedTuple):
    """An output of one of a layer's calls."""

    layer: str
    call: int
    output: int


class Call(NamedTuple):
    """The `operands` are Links, and for `keras.ops` also numbers. `keywords` are the other arguments."""

    operands: list[Any]
    keywords: list[tuple[str, Any]]


class Weight(NamedTuple):
    name: str
    array: Array


@dataclass(eq=False)
class Layer:
    """A model is a layer too. The `kind` is the name of the class, after "ops." for a function of `keras.ops`."""

    name: str
    kind: str
    config: dict[str, Any]
    built_in: bool
    keras_3: bool
    calls: list[Call]
    parts: list[Layer] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)

    def walk(self) -> Iterator[Layer]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def arrays(self, count: int) -> list[Array]:
        require(len(self.weights) == count, f"it has {len(self.weights)} arrays of weights, not {count}")
        return [real(weight.array) for weight in self.weights]

    def get(self, *names: str, default: Any = None) -> Any:
        """A setting, which versions of Keras may name differently."""
        return next((self.config[name] for name in names if self.config.get(name) is not None), default)


def architecture(arrays: dict[str, Array], by_class: bool) -> Layer:
    """A .keras archive files the weights `by_class` (dense, dense_1, ...), and a .h5 file by the layers' names."""
    entry = json.loads(arrays["config"].tobytes(), object_hook=_unwrapped)
    model = _layer(entry, str(arrays.get("keras version", "")).startswith("3."))
    require(model.kind in MODELS and model.built_in, "only Sequential and functional models are read")
    at_most(sum(len(layer.parts) for layer in model.walk()), limits.LAYERS, "layers")
    flipped = str(arrays.get("keras backend")) == "theano" and any("Conv" in layer.kind for layer in model.walk())
    require(not flipped, "Theano flips the kernels of convolutions; load and save the model with another backend")
    if by_class:
        _load_by_class(model, arrays, "")
    else:
        _load_by_name(model, arrays)
    return model


def links(part: Any) -> list[Link]:
    """Those in a piece of a functional model's wiring, in Keras's order, which sorts a dict by its keys."""
    if isinstance(part, dict):
        return links([part[key] for key in sorted(part)])
    if isinstance(part, list | tuple) and len(part) >= 3 and isinstance(part[0], str):
        return [Link(*part[:3])]
    require(isinstance(part, list), "its wiring holds something other than the outputs of layers")
    return [link for item in part for link in links(item)]


def _unwrapped(value: dict[str, Any]) -> Any:
    """JSON lacks tuples, arrays and tensors, so Keras wraps them."""
    if "keras_history" in value:
        return Link(*value["keras_history"])
    if value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        return value["items"] if "items" in value else value["config"]["value"]
    return value["config"] if value.get("class_name") == "__keras_tensor__" else value


def _layer(entry: dict[str, Any], keras_3: bool) -> Layer:
    module, config = entry.get("module", "keras").split("."), entry["config"]
    config = config if isinstance(config, dict) else {"layers": config}
    kind = "ops." * ("ops" in module) + entry["class_name"]
    calls = [_call(call, "ops" in module) for call in entry.get("inbound_nodes", [])]
    parts = [_layer(part, keras_3) for part in config["layers"]] if kind in MODELS else []
    name = entry.get("name") or config.get("name", "")
    return Layer(name, kind, config, module[0] in ("keras", "tf_keras"), keras_3, calls, parts)


def _call(call: Any, is_function: bool) -> Call:
    if isinstance(call, dict):  # Keras 3
        given, keywords = call["args"], dict(call["kwargs"])
        given = given or [keywords.pop(key) for key in ["inputs"] if key in keywords]
        count = len(given) if is_function else 1
        operands = given[0] if len(given[:count]) == 1 and isinstance(given[0], list) else given[:count]
        return Call(operands, [*(("mask or training", value) for value in given[count:]), *keywords.items()])
    sources = [call] if isinstance(call[0], str) else call  # [layer, call, output], and since Keras 2 the keywords
    return Call(links(sources), [pair for source in sources for keywords in source[3:] for pair in keywords.items()])


def _weights(arrays: dict[str, Array], group: str) -> list[Weight]:
    found = enumerate(series(arrays, f"{group}/"))
    return [Weight(str(arrays.get(f"{group}/{k} name", "")), array) for k, array in found]


def _load_by_class(model: Layer, arrays: dict[str, Array], folder: str) -> None:
    seen = Counter[str]()
    for layer in model.parts:
        snake = re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", layer.kind).lower()
        group = folder + snake + (f"_{seen[snake]}" if seen[snake] else "")
        seen[snake] += 1
        layer.weights = _weights(arrays, group)
        _load_by_class(layer, arrays, f"{group}/")


def _load_by_name(model: Layer, arrays: dict[str, Array]) -> None:
    stored = [key.removesuffix("/0") for key in arrays if key.endswith("/0")]
    in_order = stored == [layer.name for layer in model.parts if f"{layer.name}/0" in arrays]
    require(in_order, "its weights are stored in another order than its layers, or for other layers")
    for layer in model.parts:
        if layer.kind in MODELS:
            _share_out(layer, _weights(arrays, layer.name))
        else:
            layer.weights = _weights(arrays, layer.name)


def _share_out(model: Layer, weights: list[Weight]) -> None:
    """A nested model has one list of weights, whose names tell their layers. Keras loads them by position, though:
    first all that are trained, and then the others. Both must come to the same.
    """
    layers = [layer for layer in model.walk() if layer.kind not in MODELS]
    frozen = {part for layer in model.walk() if not layer.get("trainable", default=True) for part in layer.walk()}
    places = []
    for weight in weights:
        *folders, role = weight.name.split("/")
        owners = [k for k, layer in enumerate(layers) if [layer.name] == folders[-1:]]
        require(len(owners) == 1, f"it is unclear which layer has the weights {weight.name[-80:]!r}; {_SAVE}")
        layers[owners[0]].weights.append(weight)
        places.append((layers[owners[0]] in frozen or bool(re.search("mean|variance|count", role)), owners[0]))
    require(places == sorted(places), f"the weights of the nested model {model.name[:80]!r} are out of order; {_SAVE}")
