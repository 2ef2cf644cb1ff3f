"""What each Keras layer computes at inference. A tensor has a batch axis of length 1, so axes count as in Keras."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from checker.kernel import Array, Smooth
from checker.readers.models import functions, limits, windows
from checker.readers.models.arrays import exact, is_variable
from checker.readers.models.keras.config import Layer
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

EPSILON = Fraction(1e-7)  # the default of keras.config.epsilon(), which no file records


class Kind(NamedTuple):
    """`settings` are read, or leave the function alone. Those in `off` must be off. `roles` name the weights."""

    compute: Callable[..., Array]
    settings: list[str]
    off: list[str]
    roles: list[str]


KINDS: dict[str, Kind] = {}


def kind(names: str, settings: str = "", off: str = "", roles: str = "") -> Callable[[Any], Any]:
    """Enter a function of (trace, layer, operands) into the table. A # in a name stands for 1, 2 and 3."""

    def enter(compute: Callable[..., Array]) -> Callable[..., Array]:
        row = Kind(compute, settings.split(), off.split(), roles.split())
        KINDS.update({name.replace("#", rank): row for name in names.split() for rank in "123"})
        return compute

    return enter


# Activations


def _hard_sigmoid(trace: Trace, x: Array) -> Array:
    trace.omit("Keras's backends compute hard_sigmoid in different ways")
    return functions.hard_sigmoid(trace, x, Fraction(1, 6), Fraction(1, 2))


ACTIVATIONS: dict[str, Callable[[Trace, Array], Array]] = {
    **{name: partial(functions.named, name=name) for name in (*functions.NAMED, "softmax", "log_softmax")},
    **dict.fromkeys(("hard_silu", "hard_swish"), partial(functions.named, name="hardswish")),
    "celu": partial(functions.named, name="elu"),
    "exponential": lambda trace, x: trace.activate(x, Smooth("exp")),
    "hard_sigmoid": _hard_sigmoid,
    "hard_tanh": lambda trace, x: functions.clip(trace, x, exact(-1), exact(1)),
    "leaky_relu": lambda trace, x: functions.leaky(trace, x, 0.2),
    "relu6": lambda trace, x: functions.clip(trace, x, exact(0), exact(6)),
    "selu": lambda trace, x: functions.selu(trace, x, 1.6732632423543772, 1.0507009873554805),
}


@kind("Activation", "activation")
def _activated(trace: Trace, layer: Layer, x: Array) -> Array:
    name = layer.get("activation", default="linear")
    require(x.ndim > 1 or "softmax" not in name, "it works along the batch axis")
    return ACTIVATIONS[name](trace, x)


@kind("ReLU", "negative_slope max_value", off="threshold")
def _relu(trace: Trace, layer: Layer, x: Array) -> Array:
    x, top = functions.leaky(trace, x, float(layer.get("negative_slope", default=0))), layer.get("max_value")
    return functions.clip(trace, x, None, None if top is None else exact(float(top)))


@kind("LeakyReLU", "negative_slope alpha")
def _leaky(trace: Trace, layer: Layer, x: Array) -> Array:
    return functions.leaky(trace, x, float(layer.get("negative_slope", "alpha")))


@kind("PReLU", "shared_axes", roles="alpha")
def _prelu(trace: Trace, layer: Layer, x: Array) -> Array:
    return functions.leaky(trace, x, *layer.arrays(1))


@kind("ELU", "alpha")
def _elu(trace: Trace, layer: Layer, x: Array) -> Array:
    return trace.activate(x, Smooth("elu", (exact(float(layer.get("alpha"))).item(),)))


@kind("Softmax ops.Softmax", "axis")
def _softmax(trace: Trace, layer: Layer, x: Array) -> Array:
    return _along(layer, x, partial(functions.softmax, trace))


# Layers with weights


def _axes(layer: Layer, x: Array) -> list[int]:
    given = layer.config.get("axis", -1)
    axes = sorted(normalize_axis_tuple(range(x.ndim) if given is None else given, x.ndim))
    require(0 not in axes, "it works along the batch axis")
    return axes


def _along(layer: Layer, x: Array, function: Callable[[Array], Array]) -> Array:
    """A function of the last axis, applied to the layer's axes as if they were one."""
    axes = _axes(layer, x)
    last = range(-len(axes), 0)
    moved = np.moveaxis(x, axes, last)
    return np.moveaxis(function(moved.reshape(*moved.shape[: x.ndim - len(axes)], -1)).reshape(moved.shape), last, axes)


def _kernels(layer: Layer, count: int) -> tuple[list[Array], Array | None]:
    """So many kernels, and the bias."""
    arrays = layer.arrays(count + bool(layer.get("use_bias", "bias", default=True)))
    return arrays[:count], arrays[count] if arrays[count:] else None


def _biased(trace: Trace, x: Array, bias: Array | None, axis: int) -> Array:
    require(bias is None or bias.shape == (x.shape[axis],), "its shapes do not match")
    return x if bias is None else trace.affine(x, shift=bias.reshape(-1, *[1] * (x.ndim - 1 - axis)))


@kind("Dense", "units output_dim use_bias bias activation init lora_rank lora_alpha", roles="kernel bias")
def _dense(trace: Trace, layer: Layer, x: Array) -> Array:
    (kernel,), bias = _kernels(layer, 1)  # a LoRA is saved merged
    require(x.ndim > 1 and kernel.shape == (x.shape[-1], layer.get("units", "output_dim")), "its shapes do not match")
    return _activated(trace, layer, _biased(trace, functions.matmul(trace, x, kernel), bias, x.ndim - 1))


def _gain_and_shift(layer: Layer, more: int) -> list[Any]:
    """gamma, beta and so many more vectors. A missing gamma is 1, and a missing beta 0."""
    scaled, centred = bool(layer.get("scale", default=True)), bool(layer.get("center", default=True))
    vectors = [array.ravel() for array in layer.arrays(scaled + centred + more)]
    return [vectors[0] if scaled else 1, vectors[scaled] if centred else 0, *vectors[scaled + centred :]]


@kind(
    "BatchNormalization",
    "axis epsilon scale center momentum renorm_momentum renorm_clipping synchronized",
    off="renorm mode",
    roles="gamma beta mean variance",
)
def _batch_norm(trace: Trace, layer: Layer, x: Array) -> Array:
    gain, shift, mean, variance = _gain_and_shift(layer, 2)
    gain, shift = (np.full(mean.shape, part) if isinstance(part, int) else part for part in (gain, shift))
    epsilon = float(layer.get("epsilon"))
    return _along(layer, x, lambda z: functions.normalize(trace, z, gain, shift, mean, variance, epsilon))


@kind("LayerNormalization", "axis epsilon scale center", off="rms_scaling", roles="gamma beta")
def _layer_norm(trace: Trace, layer: Layer, x: Array) -> Array:
    (gain, shift), epsilon = _gain_and_shift(layer, 0), float(layer.get("epsilon"))
    return _along(layer, x, lambda z: trace.affine(functions.layer_norm(trace, z, epsilon), gain, shift))


@kind("RMSNormalization", "axis epsilon", roles="scale")
def _rms_norm(trace: Trace, layer: Layer, x: Array) -> Array:
    require(_axes(layer, x) == [x.ndim - 1], "only the last axis is supported")
    return trace.affine(functions.layer_norm(trace, x, float(layer.get("epsilon")), centred=False), *layer.arrays(1))


@kind("Normalization", "axis mean variance invert", roles="mean variance")
def _normalization(trace: Trace, layer: Layer, x: Array) -> Array:
    """(x - mean) / max(sqrt(variance), epsilon), or its inverse. The moments are either settings or weights."""
    weights = layer.arrays(3 if layer.get("mean") is None else 0)
    moments = weights[:2] or [np.array(layer.get(key), float) for key in ("mean", "variance")]
    shape = [x.shape[axis] for axis in _axes(layer, x)] if layer.config.get("axis", -1) is not None else []
    mean, variance = (exact(np.broadcast_to(part, shape or 1)).ravel() for part in moments)
    require((variance >= 0).all(), "a variance is negative")
    square, zero = np.maximum(variance, exact(EPSILON**2)), 0 * mean
    gain, shift, centre = (square, mean, zero) if layer.get("invert") else (zero + 1, zero, mean)

    def scaled(z: Array) -> Array:
        return functions.normalize(trace, z, gain, shift, centre, square, 0)

    return _along(layer, x, scaled) if shape else scaled(x[..., None])[..., 0]


@kind("Rescaling", "scale offset")
def _rescaling(trace: Trace, layer: Layer, x: Array) -> Array:
    scale, offset = (np.array(layer.config[key], float) for key in ("scale", "offset"))
    require(np.broadcast_shapes(x.shape, scale.shape, offset.shape) == x.shape, "its shapes do not match")
    return trace.affine(x, scale, offset)


# Grids


def _on_grid(layer: Layer, x: Array, function: Callable[[Array], Array]) -> Array:
    """A function of a tensor whose channels come before its grid, applied in the layer's data format."""
    order = layer.get("data_format", default="channels_last")
    require(order in ("channels_first", "channels_last"), f"the data format {str(order)[:40]!r} is not supported")
    require(f"{x.ndim - 2}D" in layer.kind, "its shapes do not match")
    return function(x) if order == "channels_first" else np.moveaxis(function(np.moveaxis(x, -1, 1)), 1, -1)


def _per_axis(value: Any, x: Array) -> list[Any]:
    return value if isinstance(value, list) else [value] * (x.ndim - 2)


def _windows(layer: Layer, x: Array, kernel: list[int], strides: Any) -> list[windows.Axis]:
    dilations, mode = _per_axis(layer.get("dilation_rate", default=1), x), layer.get("padding")
    require(mode in ("valid", "same") or (mode, layer.kind) == ("causal", "Conv1D"), f"it has the padding {mode!r:.40}")
    result = []
    for axis in windows.axes_of(x, kernel, _per_axis(strides, x), dilations, [0] * 2 * len(kernel)):
        if layer.kind.endswith("Transpose"):  # the axis of the convolution whose transpose it is
            surplus = axis.span - axis.stride
            length = axis.length * axis.stride + (max(surplus, 0) if mode == "valid" else 0)
            before = max(surplus, 0) // 2 if mode == "same" else 0
            result.append(axis._replace(length=length, before=before, windows=axis.length))
            continue
        total = max(axis.span - 1 - (axis.length - 1) % axis.stride, 0)
        pads = {"valid": (0, 0), "same": (total // 2, total - total // 2), "causal": (axis.span - 1, 0)}[mode]
        result.append(windows.slide(axis._replace(before=pads[0], after=pads[1])))
    return result


_CONVOLUTION = "filters kernel_size strides padding data_format dilation_rate groups activation use_bias"


@kind("Conv#D Conv#DTranspose", f"{_CONVOLUTION} lora_rank lora_alpha", roles="kernel bias")
@kind("DepthwiseConv#D", f"{_CONVOLUTION} depth_multiplier", roles="kernel bias")
@kind("SeparableConv#D", f"{_CONVOLUTION} depth_multiplier", roles="depthwise_kernel pointwise_kernel bias")
def _convolution(trace: Trace, layer: Layer, x: Array) -> Array:
    """A kernel has the axes grid, channels, filters. For a transposed one, that is the layout of its transpose."""
    (kernel, *pointwise), bias = _kernels(layer, 1 + layer.kind.startswith("Separable"))
    groups, size, forward = layer.get("groups", default=1), list(kernel.shape[:-2]), "Transpose" not in layer.kind
    require(groups == 1 or (forward and layer.kind.startswith("Conv")), "the setting 'groups' is not supported")
    require(_per_axis(layer.get("kernel_size"), x) == size, "its shapes do not match")
    if not layer.kind.startswith("Conv"):
        groups, kernel = kernel.shape[-2], kernel.reshape(*size, 1, -1)

    def convolved(z: Array) -> Array:
        axes = _windows(layer, z, size, layer.get("strides", default=1))
        z = windows.convolve(trace, z, np.moveaxis(kernel, (-1, -2), (0, 1)), axes, groups, forward)
        for mixing in pointwise:
            axes = [windows.Axis(length, 1, 1, 1, 0, 0, length) for length in z.shape[2:]]
            z = windows.convolve(trace, z, mixing.reshape(z.shape[1], mixing.shape[-1]).T[..., None], axes, 1)
        return _biased(trace, z, bias, 1)

    return _activated(trace, layer, _on_grid(layer, x, convolved))


@kind("MaxPooling#D AveragePooling#D", "pool_size strides padding data_format")
def _pooling(trace: Trace, layer: Layer, x: Array) -> Array:
    pool = windows.max_pool if layer.kind.startswith("Max") else windows.average_pool
    size, strides = _per_axis(layer.get("pool_size"), x), layer.get("strides", "pool_size")
    return _on_grid(layer, x, lambda z: pool(trace, z, _windows(layer, z, size, strides)))


@kind("GlobalMaxPooling#D GlobalAveragePooling#D", "data_format keepdims")
def _global_pooling(trace: Trace, layer: Layer, x: Array) -> Array:
    result = _on_grid(layer, x, lambda z: windows.global_pool(trace, z, "Max" in layer.kind))
    return result if layer.get("keepdims") else result.reshape(1, -1)


@kind("ZeroPadding#D", "padding data_format")
@kind("Cropping#D", "cropping data_format")
def _border(trace: Trace, layer: Layer, x: Array) -> Array:
    ends = np.array(layer.get("padding", "cropping")).reshape(x.ndim - 2, 2).tolist()
    require(min(map(min, ends)) >= 0, "it has a negative width")

    def cropped(z: Array) -> Array:
        return z[tuple(slice(a, max(n - b, 0)) for n, (a, b) in zip(z.shape, [(0, 0), (0, 0), *ends], strict=True))]

    def padded(z: Array) -> Array:
        shape = *z.shape[:2], *(n + a + b for n, (a, b) in zip(z.shape[2:], ends, strict=True))
        at_most(math.prod(shape), limits.ENTRIES, "values in one computed tensor")
        result = np.broadcast_to(trace.variable(np.zeros(1)), shape).copy()
        cropped(result)[...] = z
        return result

    return _on_grid(layer, x, cropped if layer.kind.startswith("Cropping") else padded)


# Shapes and merges


@kind("InputLayer", "sparse ragged optional")
@kind("Identity Dropout SpatialDropout#D GaussianDropout AlphaDropout", "rate p noise_shape seed data_format")
@kind("GaussianNoise ActivityRegularization", "stddev sigma seed l1 l2")
def _idle(trace: Trace, layer: Layer, x: Array) -> Array:
    return x


@kind("Flatten", "data_format")
def _flatten(trace: Trace, layer: Layer, x: Array) -> Array:
    return (np.moveaxis(x, 1, -1) if layer.get("data_format") == "channels_first" and x.ndim > 1 else x).reshape(1, -1)


@kind("Reshape", "target_shape")
def _reshape(trace: Trace, layer: Layer, x: Array) -> Array:
    return x.reshape(1, *layer.get("target_shape"))


@kind("Permute", "dims")
def _permute(trace: Trace, layer: Layer, x: Array) -> Array:
    return x.transpose(0, *layer.get("dims"))


@kind("Concatenate ops.Concatenate", "axis")
def _concatenate(trace: Trace, layer: Layer, *parts: Array) -> Array:
    at_most(sum(part.size for part in parts), limits.ENTRIES, "values in one computed tensor")
    (axis,) = _axes(layer, parts[0])
    return np.concatenate(parts, axis)


_MERGES: dict[str, Callable[[Trace, Array, Array], Array]] = {
    "Add": functions.add,
    "Average": functions.add,
    "Subtract": partial(functions.add, sign=-1),
    "Multiply": functions.multiply,
    "Maximum": functions.maximum,
    "Minimum": partial(functions.maximum, sign=-1),
    "TrueDivide": functions.divide,
    "Divide": functions.divide,
}


@kind("Add Average Subtract Multiply Maximum Minimum")
@kind("ops.Add ops.Subtract ops.Multiply ops.Maximum ops.Minimum ops.TrueDivide ops.Divide")
def _merge(trace: Trace, layer: Layer, *parts: Array) -> Array:
    """A layer adds missing axes behind the batch axis, and a function before it. For a batch of 1 that is the same."""
    is_function, rank = layer.kind.startswith("ops."), max(part.ndim for part in parts)
    require(len(parts) == 2 or not (is_function or layer.kind == "Subtract"), "it needs two operands")
    aligned = all(part.ndim == rank if is_variable(part) else part.ndim < rank for part in parts)
    require(aligned or not is_function, "it broadcasts along the batch axis")
    result = reduce(partial(_MERGES[layer.kind.removeprefix("ops.")], trace), parts)
    return trace.affine(result, Fraction(1, len(parts))) if layer.kind == "Average" else result
