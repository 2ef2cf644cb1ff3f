"""The attributes of convolutions and pooling."""

from __future__ import annotations

from checker.kernel import Array
from checker.readers.models import functions, windows
from checker.readers.models.arrays import is_variable
from checker.readers.models.limits import require
from checker.readers.models.onnx.node import Node, operator
from checker.readers.models.windows import Axis

NEGATIVE_PADS = "auto_pad would need negative pads, on which runtimes disagree; give pads"


def _axes(node: Node, x: Array, kernel: list[int], dilations_since: int = 0) -> tuple[list[Axis], str]:
    """The attributes that all these operators share. The second result is `auto_pad`."""
    rank = x.ndim - 2
    strides = node.get("strides", "ints", [1] * rank)
    dilations = node.get("dilations", "ints", [1] * rank, since=dilations_since)
    pads, mode = node.get("pads", "ints", [0] * 2 * rank), node.get("auto_pad", "s", "NOTSET")
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad={mode!r} is not supported")
    require(mode == "NOTSET" or not any(pads), "it has both pads and auto_pad")
    return windows.axes_of(x, kernel, strides, dilations, pads), mode


def _padded(axis: Axis, total: int, mode: str) -> Axis:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return axis._replace(before=before, after=total - before)


def _slide(axis: Axis, mode: str, ceil: bool = False) -> Axis:
    if mode.startswith("SAME"):
        count = -(-axis.length // axis.stride)
        total = (count - 1) * axis.stride + axis.span - axis.length
        require(total >= -1, NEGATIVE_PADS)  # all runtimes take a lone surplus entry off the end
        return _padded(axis, max(0, total), mode)._replace(windows=count)
    return windows.slide(axis, ceil)


def _transposed(node: Node, axes: list[Axis], mode: str) -> list[Axis]:
    """The axes of the convolution whose transpose the node is."""
    extras, result = node.get("output_padding", "ints", [0] * len(axes)), []
    for axis, extra in zip(axes, extras, strict=True):
        require(0 <= extra < max(axis.stride, axis.dilation), "its output_padding is out of range")
        full = (axis.length - 1) * axis.stride + axis.span + extra
        if mode.startswith("SAME"):
            require(node.opset >= 11 and full >= axis.length * axis.stride, f"{mode} is ambiguous here; give pads")
            axis = _padded(axis, full - axis.length * axis.stride, mode)
        require(full > axis.before + axis.after, "its pads remove the whole output")
        result.append(axis._replace(length=full - axis.before - axis.after, windows=axis.length))
    return result


@operator("Conv", "ConvTranspose")
def convolution(node: Node) -> Array:
    (x, weight, bias), groups, forward = node.inputs(2, 1), node.get("group", "i", 1), node.operator == "Conv"
    require(not is_variable(weight), "its weights depend on the model's input")
    kernel = list(weight.shape[2:])
    require(node.get("kernel_shape", "ints", kernel) == kernel, "kernel_shape contradicts its weights")
    axes, mode = _axes(node, x, kernel)
    axes = [_slide(axis, mode) for axis in axes] if forward else _transposed(node, axes, mode)
    result = windows.convolve(node.trace, x, weight, axes, groups, forward)
    shift = None if bias is None else bias.reshape(result.shape[1], *[1] * len(axes))
    return result if shift is None else functions.add(node.trace, result, shift)


def _pool(node: Node, dilations_since: int) -> tuple[Array, list[Axis]]:
    (x,), ceil = node.inputs(1), node.flag("ceil_mode", since=10)
    axes, mode = _axes(node, x, node.get("kernel_shape", "ints"), dilations_since)
    plain = mode == "NOTSET" or (not ceil and all(axis.dilation == 1 for axis in axes))
    require(plain, "runtimes disagree on auto_pad with ceil_mode or dilations; give pads")
    overhang = mode.startswith("SAME") and any((axis.length - 1) % axis.stride + 1 > axis.span for axis in axes)
    require(not overhang, NEGATIVE_PADS)
    return x, [_slide(axis, mode, ceil) for axis in axes]


@operator("AveragePool")
def average_pool(node: Node) -> Array:
    return windows.average_pool(node.trace, *_pool(node, 19), node.flag("count_include_pad", since=7))


@operator("MaxPool")
def max_pool(node: Node) -> Array:
    node.flag("storage_order", since=8)  # concerns only the second output, which stays undefined
    return windows.max_pool(node.trace, *_pool(node, 10))


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Array:
    (x,) = node.inputs(1)
    return windows.global_pool(node.trace, x, node.operator == "GlobalMaxPool")
