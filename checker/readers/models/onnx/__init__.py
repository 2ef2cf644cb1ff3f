"""Read an ONNX graph by running it, node by node, on tensors of variables."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.arrays import broadcast, has_roots, is_variable
from checker.readers.models.limits import MALFORMED, TooLarge, at_most, require
from checker.readers.models.lowering import folded
from checker.readers.models.onnx import (  # noqa: F401 (they register their operators)
    arithmetic,
    batch,
    constants,
    gates,
    indexing,
    sequences,
    shapes,
    tensors,
    windows,
)
from checker.readers.models.onnx.graph import chosen_outputs, graph_inputs, needed, trailing_softmaxes
from checker.readers.models.onnx.node import OPERATORS, OPSETS, Node, integers
from checker.readers.models.onnx.obstacles import Obstacle, Obstacles, Unsupported, unknown_operator
from checker.readers.models.trace import Trace

_DOMAINS = "", "ai.onnx"
_UNREAD = "it is used, and is not supported"
_COST = 32  # of a Fraction, or of an array's header, in stored values


def read_onnx(
    data: bytes,
    folder: Path,
    logits: bool = False,
    input_shape: Sequence[Sequence[int]] | None = None,
    tensor: Sequence[str] = (),
) -> Trace:
    """The outputs are the tensors of these names, if any are given."""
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

    outputs, state = chosen_outputs(body, tensor), _State(opset, folder)
    nodes, names = needed(body, outputs)
    for constant in body.initializer:
        if constant.name in names:
            state.define(constant.name, tensors.stored(constant, folder))
    for name, shape, dtype, batched in graph_inputs(body, input_shape):
        state.define(name, state.trace.input(shape), dtype)
        state.marks[name] = -len(shape) if batched else None
        state.trace.precisions.add(dtype.name)
    one_batch = sum(mark is not None for mark in state.marks.values()) == 1
    dropped = trailing_softmaxes(nodes, outputs) if logits else set()
    for k, proto in nodes.items():
        with np.errstate(all="ignore"):
            state.attempt(proto, f"node {proto.name[:80] or k!r} ({proto.op_type[:40]})", k in dropped)
    state.obstacles.require_none(outputs)
    for mark in map(state.marks.get, outputs):
        if isinstance(mark, str) and not (state.single and one_batch):
            raise InputError(
                f"the input's first axis has an unknown length and is no batch, since {mark} may not treat its rows "
                "independently; give the whole shape with --input-shape"
            )
    return state.trace.finish([state.look_up(name) for name in outputs])


class _State:
    """The values so far, by name. Tensor k of a sequence has the name (sequence, k), and the sequence has none."""

    def __init__(self, opset: int, folder: Path) -> None:
        self.opset, self.folder, self.trace, self.size = opset, folder, Trace(), 0
        self.values: dict[Any, Any] = {}
        self.types: dict[Any, Any] = {}  # as the file has them; only casts need these
        self.steps: dict[str, gates.Step] = {}
        self.marks: dict[Any, batch.Mark] = {}
        self.obstacles, self.computed = Obstacles(), set[str]()  # the variable tensors that nodes have given
        self.single = False  # whether some input's open axis can have no other length than 1

    def define(self, name: Any, tensor: Any, dtype: Any = None) -> None:
        require(not name or name not in self.values, f"the value {name[:80]!r} is defined twice")
        computed = is_variable(tensor) or tensor.dtype == object
        self.values[name], self.types[name] = tensor, dtype if computed else tensor.dtype
        self.size += tensor.size * (_COST if not is_variable(tensor) and computed else 1) + _COST
        at_most(self.size, 2 * limits.VALUES, "values in all its tensors")

    def look_up(self, name: Any) -> Any:
        cause = "the graph is cyclic or unsorted"
        require(name and name in self.values, f"the value {name[:80]!r} is not defined before its use: {cause}")
        return self.values[name]

    def attempt(self, proto: Any, label: str, dropped: bool) -> None:
        """Read the node, or note why not. Reading goes on, so that one refusal can list every obstacle."""
        kind, behind = proto.op_type if proto.domain in _DOMAINS else f"{proto.domain}:{proto.op_type}", self.obstacles
        shaped = all(name in self.values for name in proto.input if behind.of([name]))
        causes = 0 if shaped and kind in ("Shape", "Size") else behind.of(proto.input)
        try:
            known = (
                kind in OPERATORS and self.opset >= OPERATORS[kind][1] and (":" in kind) != (proto.domain in _DOMAINS)
            )
            if not known and kind != "SequenceAt":
                raise unknown_operator(proto.op_type, proto.domain)
            if shaped:
                self._visit(proto, label, "Identity" if dropped else kind, dropped)
        except TooLarge as error:
            raise InputError(f"{label}: {error}") from None
        except MALFORMED as error:
            if not causes or isinstance(error, Unsupported):
                read = [name for name in proto.input if name in self.computed]
                causes |= behind.add(Obstacle(label, str(error), [] if causes else read))
            with suppress(*MALFORMED):
                self._stand_in(proto, kind, label)
        for name in filter(None, proto.output):
            if not causes and name not in self.values and kind != "SplitToSequence":  # such as TopK's indices
                behind.behind[name] = behind.add(Obstacle(f"the output {name[:80]!r} of {label}", _UNREAD))
            elif causes:
                behind.behind[name] = causes

    def _stand_in(self, proto: Any, kind: str, label: str) -> None:
        """A variable in the shape of an elementwise result. It serves a Shape, and the search for more obstacles."""
        if kind in batch.ELEMENTWISE and self.opset >= 7:
            operands = [self.look_up(name) for name in proto.input]
            result = broadcast(self.trace.variable(np.zeros(())), *operands)[0]
            node = Node(proto, kind, operands, [self.types[proto.input[0]]], self.opset, self.trace, self.folder)
            mark = self._mark(node, [self.marks.get(name) for name in proto.input], result, label)
            self.define(proto.output[0], result, node.dtype)
            self.marks[proto.output[0]] = mark

    def _visit(self, proto: Any, label: str, kind: str, dropped: bool) -> None:
        names, outputs = list(proto.input), list(proto.output)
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
            self.computed.update([name] * is_variable(result))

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
    result = OPERATORS[node.operator][0](node)
    if node.unread:
        raise Unsupported(f"the attribute {min(node.unread)[:40]!r} is not supported in opset {node.opset}")
    results = [np.asarray(tensor) for tensor in (result if isinstance(result, list) else [result])]
    if any(map(is_variable, results)):  # a runtime may compute in the type of any operand
        precisions = node.trace.precisions
        widest = max((np.dtype(name).itemsize for name in precisions), default=0)
        precisions.update(x.dtype.name for x in given if x.dtype.kind == "f" and x.itemsize < widest)
    if any(map(is_variable, given)):
        return results
    results = [folded(node.trace, tensor) if is_variable(tensor) else tensor for tensor in results]
    if given and given[0].dtype.kind in "iu" and node.dtype.kind in "iu":  # integer arithmetic truncates toward zero
        require(
            not any(is_variable(t) or has_roots(t) for t in results), "it computes an irrational number in integers"
        )
        whole = np.frompyfunc(int, 1, 1)
        return [np.array(whole(t), given[0].dtype) if t.dtype == object else t for t in results]
    if any(t.dtype == object for t in results):
        node.trace.omit(f"the file computes constants of its own (with {node.operator}), and rounds them")
    return results
