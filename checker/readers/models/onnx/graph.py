"""The part of an ONNX graph that the chosen outputs need."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.readers.models.dense import NO_SOFTMAX
from checker.readers.models.limits import require
from checker.readers.models.onnx import tensors


def chosen_outputs(body: Any, chosen: Sequence[str]) -> list[str]:
    """The tensors that `--tensor` names, or else the graph's outputs."""
    stored, inputs = [tensor.name for tensor in body.initializer], {value.name for value in body.input}
    counts = Counter(
        filter(None, [*stored, *inputs.difference(stored), *(name for node in body.node for name in node.output)])
    )
    twice = [name for name, count in counts.items() if count > 1]
    require(not twice, f"the value {min(twice, default='')[:80]!r} is defined twice")
    outputs = [output.name for output in body.output]
    for name in chosen:
        if name not in counts:
            near = difflib.get_close_matches(name[:80], [n for n in counts if len(n) < 200], 5)
            advice = f"; near that name are {quoted(near)}" if near else ""
            raise InputError(f"it has no tensor {name[:80]!r}{advice}; its outputs are {quoted(outputs)}")
    require(chosen or outputs, "the model has no outputs")
    return list(chosen or outputs)


def quoted(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names[:8]) + ", ..." * (len(names) > 8)


def needed(body: Any, outputs: list[str]) -> tuple[dict[int, Any], set[str]]:
    """The nodes that the outputs depend on, by their place in the file, and the names of the values."""
    names, nodes = set(outputs), {}
    for k, node in reversed(list(enumerate(body.node))):
        if names.intersection(node.output):
            nodes[k] = node
            names.update(filter(None, node.input))
    return dict(reversed(nodes.items())), names


def trailing_softmaxes(nodes: dict[int, Any], outputs: list[str]) -> set[int]:
    """The nodes whose softmax goes to an output, at most reshaped, and nowhere else."""
    uses = Counter([*(name for node in nodes.values() for name in node.input), *outputs])
    trailing, found = set(outputs), set()
    for k, node in reversed(nodes.items()):
        if node.output[0] in trailing and uses[node.output[0]] == 1:
            if node.op_type in ("Softmax", "LogSoftmax"):
                found.add(k)
            elif node.op_type in ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"):
                trailing.update(node.input[:1])
    require(found, NO_SOFTMAX)
    return found


def graph_inputs(body: Any, given: Sequence[Sequence[int]] | None) -> list[tuple[str, list[int], Any, bool]]:
    """The name, shape and type of each input that is no initializer, and whether an open first length was set to 1."""
    constants, result = {tensor.name for tensor in body.initializer}, []
    values = [value for value in body.input if value.name not in constants]
    require(
        given is None or len(given) == len(values),
        f"--input-shape needs one shape for each of its {len(values)} input tensors, with semicolons between them",
    )
    for k, value in enumerate(values):
        name, kind = f"the input {value.name[:80]!r}", value.type.tensor_type
        require(kind.elem_type in tensors.FLOATS, f"{name} is not a tensor of float16, float32 or float64")
        require(len(kind.shape.dim) <= 32, f"{name} has more than 32 axes")
        stated = [max(dimension.dim_value, 0) for dimension in kind.shape.dim]
        name += f" has the shape {','.join(str(size or '?') for size in stated)}" if stated else " has no shape"
        if given is None:
            known = kind.HasField("shape") and all(stated[1:])
            require(known, f"{name}, and so an axis of unknown length beside the batch; give it with --input-shape")
            shape = [size or 1 for size in stated]
        else:
            shape = list(given[k])
            fits = len(shape) == len(stated) and all(a in (0, b) for a, b in zip(stated, shape, strict=True))
            require(fits or not kind.HasField("shape"), f"{name}, which --input-shape contradicts")
        result.append((value.name, shape, np.dtype(tensors.FLOATS[kind.elem_type]), given is None and 0 in stated))
    return result
