"""Decide whether an input's first axis, whose length N the file leaves open, is a batch of independent rows.

The model is read with N = 1. That says something about other N only if each row of the outputs is the same function
of one row of the inputs, or if the model cannot run with another N. So the axis is followed through the nodes, and
each value that depends on N gets a mark:

- an axis, counted from the end. Along it the tensor is N equal blocks long, and block n is computed from row n alone;
- an array of exponents d, for a shape or a part of one, whose entries are multiplied by N^d;
- the label of the node at which neither could be shown any more.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from checker.kernel import Array
from checker.readers.models.onnx.constants import COMPARISONS, LOGIC, ROUNDINGS
from checker.readers.models.onnx.node import OPERATORS, Node, integers

Mark: TypeAlias = int | Array | str | None

ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Min", "Max", "Clip", "Abs", "Relu", "LeakyRelu", "PRelu", "Elu"),
    *("Tanh", "Sigmoid", "Softplus", "Gelu", "Swish", "Erf", "Identity", "Dropout", "Cast", "Sqrt", "Reciprocal"),
    *("Exp", "Log", "Sin", "Cos", "Selu", "Mish", "HardSigmoid", "HardSwish", "Softsign", "Celu", "Sum", "Mean"),
    *("Where", "IsNaN", "ai.onnx.ml:Scaler", *COMPARISONS, *LOGIC, *ROUNDINGS),
    # These are not read, but their shapes are known.
    *("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "ThresholdedRelu", "Shrink"),
    *("RandomNormalLike", "RandomUniformLike", "Bernoulli"),
)
_PER_SAMPLE = (
    *("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "GroupNormalization", "DepthToSpace"),
    *("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"),
)
_RESHAPES = "Reshape", "Flatten", "Squeeze", "Unsqueeze"


class Mixed(Exception):
    """The node may combine rows, or treat them differently."""


class Single(Exception):
    """The node cannot run unless N = 1."""


def follow(node: Node, marks: list[Any], result: Any) -> Mark:
    """The mark of the node's results, from its operands' marks. The node has been read, and `result` is its first."""
    kind, x = node.operator, node.operands[0]
    if kind == "CastLike":
        return marks[0]
    if kind in ("Expand", "ConstantOfShape"):
        return _expanded(node, marks)
    if not any(isinstance(mark, int) for mark in marks):
        return _exponents(node, marks, result)
    if kind in ELEMENTWISE:
        shapes = [None if y is None else y.shape for y in node.operands]
        if (start := node.get("axis", "i", None, before=7)) is not None and len(shapes) == 2:
            shapes[1] = node.operands[1].shape + (1,) * (x.ndim - node.operands[1].ndim - start)
        return _aligned(zip(shapes, marks, strict=True))
    _unmixed(all(-mark <= y.ndim for y, mark in zip(node.operands, marks, strict=True) if isinstance(mark, int)))
    if kind in ("MatMul", "Gemm"):
        return _product(node, marks, result)
    if kind in ("RNN", "GRU", "LSTM"):  # the input and the initial states have the batch where all results have it
        marked = {k: mark for k, mark in enumerate(marks) if mark is not None}
        _unmixed(not node.flag("layout") and 0 in marked and marked.keys() <= {0, 5, 6})
        _unmixed(_aligned((None, mark) for mark in marks) == -2)
        return -2
    if kind == "Attention":
        _unmixed(_aligned((y.shape, mark) for y, mark in zip(node.operands[:3], marks, strict=False)) == -x.ndim)
        _unmixed(all(mark is None for mark in marks[3:]) and all(mark is not None for mark in marks[:3]))
        _unmixed(node.outputs == 1 and len(x) == 1)
        return -int(x.ndim)
    if kind == "Resize" and len(marks) == 4 and isinstance(marks[3], np.ndarray):  # its sizes copy the length
        _unmixed(isinstance(marks[0], int) and "axes" not in node.unread and marks[1] is marks[2] is None)
        _unmixed(marks[3].sum() == marks[3][marks[0]] == 1 and result.shape[marks[0]] == x.shape[marks[0]])
        return int(marks[0])
    if kind == "Concat":
        axis = _aligned((None, mark) for mark in marks)
        _unmixed(axis % x.ndim != node.get("axis", "i") % x.ndim)
        if None in marks:
            raise Single
        return axis
    _unmixed(isinstance(marks[0], int) and (kind == "Reshape" or all(mark is None for mark in marks[1:])))
    axis = marks[0] + x.ndim
    if kind == "Shape":
        return _exponents(node, [np.arange(x.ndim) == axis], result)
    if kind in _RESHAPES:
        new = _reshaped(node, axis, marks[-1], result)
        _unmixed(math.prod(x.shape[:axis]) == math.prod(result.shape[: max(new, 0)]))
        return new - int(result.ndim)
    if kind == "Transpose":
        return [k % x.ndim for k in node.get("perm", "ints", range(x.ndim)[::-1])].index(axis) - int(x.ndim)
    touched = {k % x.ndim for k in _touched(node)}
    _unmixed(axis not in touched)
    # Each touched axis gives way to equally many axes of the result.
    return int(marks[0] - (result.ndim - x.ndim) // max(len(touched), 1) * sum(k > axis for k in touched))


def _unmixed(condition: object) -> None:
    if not condition:
        raise Mixed


def _aligned(operands: Iterable[tuple[tuple[int, ...] | None, Any]]) -> int:
    """The axis after broadcasting operands with these shapes, where known, and marks."""
    pairs = list(operands)
    marks = [mark for _, mark in pairs if mark is not None]
    _unmixed(all(isinstance(mark, int) for mark in marks) and len(set(marks)) == 1)
    axis: int = marks[0]
    lengths = [(shape[axis] if -axis <= len(shape) else 1, mark) for shape, mark in pairs if shape is not None]
    growing, fixed = ({n for n, mark in lengths if (mark is None) == constant} for constant in (False, True))
    if growing & fixed - {1}:
        raise Single
    _unmixed(len(growing) <= 1 and fixed <= {1})
    return axis


def _product(node: Node, marks: list[Any], result: Array) -> int:
    if len(marks) == 2 and all(isinstance(mark, int) and mark < -2 for mark in marks):  # a product per row
        return _aligned((y.shape, mark) for y, mark in zip(node.operands, marks, strict=True))
    side = int(marks[0] is None)
    axis, own, other = marks[side], node.operands[side], node.operands[1 - side]
    _unmixed(isinstance(axis, int) and marks[1 - side] is None)
    if node.flag("transB" if side else "transA") and axis > -3 and own.ndim > 1:
        axis = -3 - axis
    if axis == (-2 if side and own.ndim > 1 else -1):  # the sum runs over it, and the other factor's length is fixed
        raise Single
    if axis < -2:
        _aligned([(own.shape, axis), (other.shape, None)])
    axis = max(axis + (other.ndim == 1 and axis < -1), -result.ndim)
    addends = [(c.shape, mark) for c, mark in zip(node.operands[2:], marks[2:], strict=True) if c is not None]
    return _aligned([(result.shape, axis), *addends])


def _reshaped(node: Node, axis: int, exponents: Any, result: Array) -> int:
    """The result's axis that grows with N. It is -1 for a first axis that is there only if N > 1."""
    x = node.operands[0]
    if node.operator == "Flatten":
        return int(axis >= len(x.shape[: node.get("axis", "i", 1)]))
    if node.operator == "Reshape":
        _unmixed(not isinstance(exponents, int))
        sizes = integers(node.operands[1])
        powers = [0] * len(sizes) if exponents is None else exponents.ravel().tolist()
        _unmixed(x.size and all(power == 0 or (power == 1 and n > 0) for power, n in zip(powers, sizes, strict=True)))
        growing = [k for k, size in enumerate(sizes) if powers[k] or (size == 0 and k == axis)]
        if not growing and -1 not in sizes:
            raise Single
        _unmixed(len(growing) <= 1)
        return int(growing[0] if growing else sizes.index(-1))
    listed = node.with_list("axes", 13)[1]
    if node.operator == "Unsqueeze":
        return int(np.delete(np.arange(result.ndim), listed or [])[axis])
    gone = {k % x.ndim for k in listed or np.flatnonzero(np.equal(x.shape, 1)).tolist()}
    if listed and axis in gone:
        raise Single
    _unmixed(axis == 0 or axis not in gone)
    return axis - sum(k <= axis for k in gone)


def _touched(node: Node) -> Iterable[int]:
    """The axes along which the node combines, picks or moves values. For an unknown operator these are all."""
    kind, every = node.operator, range(node.operands[0].ndim)
    lists = [*node.operands[1:], None, None, None]
    if kind in _PER_SAMPLE:
        return every[1:]
    if kind in ("Softmax", "LogSoftmax"):
        return every[node.get("axis", "i", 1) :] if node.opset < 13 else [node.get("axis", "i", -1)]
    if kind in ("Gather", "Split", "SplitToSequence"):
        return [node.get("axis", "i", 0)]
    if kind in ("LayerNormalization", "RMSNormalization"):
        return every[node.get("axis", "i", -1) :]
    if kind == "Trilu":
        return every[-2:]
    if kind in ("Tile", "Resize", "Upsample"):
        factors = lists[int(kind == "Resize" and node.opset >= 11)]
        axes = node.get("axes", "ints", every)
        return (
            axes if factors is None or not factors.size else [k for k, n in zip(axes, factors, strict=True) if n != 1]
        )
    if kind in ("TopK", "LpNormalization"):
        return [node.get("axis", "i", -1)]
    if kind.startswith("Reduce"):
        listed = node.get("axes", "ints", None) or integers(lists[0])
        return listed or ([] if node.flag("noop_with_empty_axes") else every)
    if kind == "Pad":
        pads, axes = node.get("pads", "ints", None) or integers(lists[0]), integers(lists[2]) or every
        return [axis for k, axis in enumerate(axes) if any(pads[k :: len(axes)])]
    if kind == "Slice":
        names = "starts", "ends", "axes", "steps"
        starts, ends, axes, steps = (node.get(n, "ints", None) or integers(lists[k]) for k, n in enumerate(names))
        parts = zip(axes or every, starts, ends, steps or [1] * len(starts), strict=False)
        return [axis for axis, start, end, step in parts if (start, step) != (0, 1) or end < (1 << 31) - 1]
    return every


def _expanded(node: Node, marks: list[Any]) -> int:
    """Expand and ConstantOfShape broadcast to the shape that is their last operand."""
    sizes, axis = tuple(integers(node.operands[-1])), None
    if marks[-1] is not None:
        _unmixed(not isinstance(marks[-1], int) and np.abs(marks[-1]).sum() == marks[-1].max() == 1)
        axis = int(marks[-1].argmax()) - len(sizes)
    _unmixed(axis is None or sizes[axis] == 1)
    return _aligned([(sizes, axis), *((x.shape, marks[0]) for x in node.operands[:-1])])


def _exponents(node: Node, marks: list[Any], result: Any) -> Array | None:
    """For a node that computes shapes. It may move their entries, multiply them, and divide them exactly."""
    kind, operands = node.operator, node.operands
    if kind == "Equal":  # PyTorch's expand looks for the length -1, which no N gives
        _unmixed(marks[1] is None and ((operands[0] > 0) & (operands[1] < 0) | (marks[0] == 0)).all())
        return None
    _unmixed(result.dtype.kind == "i")
    if kind == "Shape":
        whole = marks[0] if marks[0].dtype == bool else np.zeros(operands[0].ndim)
        found = whole[node.get("start", "i", 0) : node.get("end", "i", None)]
    else:
        parts = [np.zeros(np.shape(x), int) if mark is None else mark for x, mark in zip(operands, marks, strict=True)]
        if kind == "Mul" or (kind == "Div" and not (operands[0] % operands[1]).any()):
            found = parts[0] + parts[1] * (1 if kind == "Mul" else -1)
        elif kind == "Where" and marks[0] is None:
            found = np.where(operands[0], *parts[1:])
        else:
            moves = kind in (*_RESHAPES, "Identity", "Cast", "Gather", "Slice") and not any(map(np.any, parts[1:]))
            _unmixed(moves or kind == "Concat")
            node.operands = parts if kind == "Concat" else [parts[0], *operands[1:]]
            found = OPERATORS[kind][0](node)
    found = np.asarray(found, int)
    _unmixed(found.min(initial=0) >= 0)
    return found if found.any() else None
