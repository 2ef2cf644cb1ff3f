"""Read an ONNX graph by running it, node by node, on tensors of variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.arrays import is_variable
from checker.readers.models.dense import NO_SOFTMAX
from checker.readers.models.limits import MALFORMED, at_most, require
from checker.readers.models.lowering import folded
from checker.readers.models.onnx import arithmetic, batch, gates, shapes, tensors, windows  # noqa: F401 (they register their operators)
from checker.readers.models.onnx.node import OPERATORS, OPSETS, Node, integers
from checker.readers.models.trace import Trace

_DOMAINS = "", "ai.onnx"
_COST = 32  # of a Fraction, or of an array's header, in stored values


def read_onnx(
    data: bytes, folder: Path, logits: bool = False, input_shape: Sequence[Sequence[int]] | None = None
) -> Trace:
    model = tensors.parse(data)
    require(model.HasField("graph"), "it is not an ONNX model: it holds no graph")
    versions = {entry.version for entry in model.opset_import if entry.domain in _DOMAINS}
    require(len(versions) == 1, "it must name exactly one ONNX opset; it may be truncated")
    opset, body = versions.pop(), model.graph
    require(opset in OPSETS, f"it has opset {opset}, and opsets {OPSETS[0]} to {OPSETS[-1]} are supported")
    require(not body.sparse_initializer, "sparse initializers are not supported")
    own = {function.name for function in model.functions if function.domain in _DOMAINS}
    shadowed = own.intersection(node.op_type for node in body.node)  # the specification lets a runtime choose
    require(not shadowed, f"it defines its own function {min(shadowed, default='')[:40]!r} in the standard domain")
    at_most(max(len(body.node), len(body.initializer), len(body.input), len(body.output)), limits.NODES, "nodes")

    state = _State(opset, folder)
    for tensor in body.initializer:
        state.define(tensor.name, tensors.stored(tensor, folder))
    for name, shape, dtype, batched in graph_inputs(body, input_shape):
        state.define(name, state.trace.input(shape), dtype)
        state.marks[name] = -len(shape) if batched else None
        state.trace.precisions.add(dtype.name)
    one_batch = sum(mark is not None for mark in state.marks.values()) == 1
    dropped = _trailing_softmaxes(body) if logits else set()
    for k, proto in enumerate(body.node):
        label = f"node {proto.name[:80] or k!r} ({proto.op_type[:40]})"
        try:
            with np.errstate(all="ignore"):
                state.visit(proto, label, k in dropped)
        except MALFORMED as error:
            raise InputError(f"{label}: {error}") from None
    require(body.output, "the model has no outputs")
    for mark in (state.marks.get(output.name) for output in body.output):
        if isinstance(mark, str) and not (state.single and one_batch):
            raise InputError(
                f"the input's first axis has an unknown length and is no batch, since {mark} may not treat its rows "
                "independently; give the whole shape with --input-shape"
            )
    return state.trace.finish([state.look_up(output.name) for output in body.output])


class _State:
    """The values so far, by name. Tensor k of a sequence has the name (sequence, k), and the sequence has none."""

    def __init__(self, opset: int, folder: Path) -> None:
        self.opset, self.folder, self.trace, self.size = opset, folder, Trace(), 0
        self.values: dict[Any, Any] = {}
        self.types: dict[Any, Any] = {}  # as the file has them; only casts need these
        self.steps: dict[str, gates.Step] = {}
        self.marks: dict[Any, batch.Mark] = {}
        self.skipped: dict[Any, str] = {}  # the node of each output that is not read, such as TopK's indices
        self.single = False  # whether some input's open axis can have no other length than 1

    def define(self, name: Any, tensor: Any, dtype: Any = None) -> None:
        require(not name or name not in self.values, f"the value {name[:80]!r} is defined twice")
        computed = is_variable(tensor) or tensor.dtype == object
        self.values[name], self.types[name] = tensor, dtype if computed else tensor.dtype
        self.size += tensor.size * (_COST if not is_variable(tensor) and computed else 1) + _COST
        at_most(self.size, 2 * limits.VALUES, "values in all its tensors")

    def look_up(self, name: Any) -> Any:
        if name and name in self.skipped:
            raise InputError(f"the output {name[:80]!r} of {self.skipped[name]} is used, and is not supported")
        cause = "the graph is cyclic or unsorted"
        require(name and name in self.values, f"the value {name[:80]!r} is not defined before its use: {cause}")
        return self.values[name]

    def visit(self, proto: Any, label: str, dropped: bool) -> None:
        require(proto.domain in _DOMAINS, f"operators of the domain {proto.domain[:40]!r} are not supported")
        require(proto.output, "it has no output")
        names, outputs, kind = list(proto.input), list(proto.output), "Identity" if dropped else proto.op_type
        if kind == "SequenceAt":
            require(len(names) == 2, "it needs two inputs")
            (index,) = integers(self.look_up(names[1]))
            names, kind = [(names[0], index)], "Identity"
        operands: list[Any] = [self.look_up(name) if name else None for name in names]
        parts = proto, kind, operands, [self.types.get(name) for name in names], self.opset, self.trace, self.folder
        node = Node(*parts)
        if dropped:
            node.get("axis", "i", None)
        if step := gates.step_of(node, names):
            self.steps[outputs[0]] = step
        gated = step and kind == "Mul" and all(map(is_variable, operands))
        found = gates.recognise(self.trace, step, self.steps, self.values) if step and gated else None
        results = _run(node) if found is None else [found]
        if kind == "SplitToSequence":
            outputs = [(outputs[0], k) for k in range(len(results))]
        mark = self._mark(Node(*parts), [self.marks.get(name) if name else None for name in names], results[0], label)
        for name, result in zip(outputs, results, strict=False):
            self.define(name, result, node.dtype)
            self.marks[name] = mark
        self.skipped.update(dict.fromkeys(outputs[len(results) :], label))

    def _mark(self, node: Node, marks: list[batch.Mark], result: Any, label: str) -> batch.Mark:
        if all(mark is None for mark in marks):
            return None
        if lost := [mark for mark in marks if isinstance(mark, str)]:
            return lost[0]
        try:
            return batch.follow(node, marks, result)
        except batch.Single:
            self.single = True
            return None
        except batch.Mixed:
            return label


def _run(node: Node) -> list[Array]:
    given = [x for x in node.operands if x is not None]
    hint = "PyTorch's Softplus exports this for its threshold, at which the function jumps"
    require(node.operator != "Greater", f"the operator is not supported ({hint})")
    require(node.operator in OPERATORS and node.opset >= OPERATORS[node.operator][1], "the operator is not supported")
    result = OPERATORS[node.operator][0](node)
    require(
        not node.unread, f"the attribute {min(node.unread, default='')[:40]!r} is not supported in opset {node.opset}"
    )
    results = [np.asarray(tensor) for tensor in (result if isinstance(result, list) else [result])]
    if any(map(is_variable, results)):  # a runtime may compute in the type of any operand
        precisions = node.trace.precisions
        widest = max((np.dtype(name).itemsize for name in precisions), default=0)
        precisions.update(x.dtype.name for x in given if x.dtype.kind == "f" and x.itemsize < widest)
    if any(map(is_variable, given)):
        return results
    results = [folded(node.trace, tensor) if is_variable(tensor) else tensor for tensor in results]
    if given and given[0].dtype.kind in "iu":  # integer arithmetic truncates toward zero
        whole = np.frompyfunc(int, 1, 1)
        return [np.array(whole(t), given[0].dtype) if t.dtype == object else t for t in results]
    if any(t.dtype == object for t in results):
        node.trace.omit(f"the file computes constants of its own (with {node.operator}), and rounds them")
    return results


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


def _trailing_softmaxes(body: Any) -> set[int]:
    """The nodes whose softmax goes to an output, at most reshaped, and nowhere else."""
    uses = Counter([*(name for node in body.node for name in node.input), *(output.name for output in body.output)])
    trailing, found = {output.name for output in body.output}, set()
    for k, node in reversed(list(enumerate(body.node))):
        if node.output and node.output[0] in trailing and uses[node.output[0]] == 1:
            if node.op_type in ("Softmax", "LogSoftmax"):
                found.add(k)
            elif node.op_type in ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"):
                trailing.update(node.input[:1])
    require(found, NO_SOFTMAX)
    return found
