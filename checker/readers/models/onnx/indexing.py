"""Operators that pick, overwrite or interpolate values at constant places."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from checker.kernel import Array, Index
from checker.readers.models import functions, limits
from checker.readers.models.arrays import broadcast, exact, is_variable
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, integers, operator
from checker.readers.models.onnx.shapes import alike, room


def _places(node: Node, x: Array, indices: Array) -> Index:
    """The places in x.ravel() that the indices name."""
    require(indices.dtype.kind == "i", "its indices must be constant integers")
    room(indices.size, indices.ndim)
    index: list[Any]
    if node.operator.endswith("ND"):
        shared = node.get("batch_dims", "i", 0, since=12) if node.operator == "GatherND" else 0
        fits = 0 <= shared < indices.ndim and indices.shape[:shared] == x.shape[:shared] and indices.shape[-1]
        require(fits, "its indices do not match its input")
        room(*indices.shape[:-1], *x.shape[shared + indices.shape[-1] :])
        index = [*np.indices(indices.shape[:-1], sparse=True)[:shared], *np.moveaxis(indices, -1, 0)]
    else:
        require(indices.ndim == x.ndim, "its indices do not match its input")
        index = list(np.indices(indices.shape, sparse=True))
        index[normalize_axis_index(node.get("axis", "i", 0), x.ndim)] = indices
    return np.asarray(np.arange(x.size).reshape(x.shape)[tuple(index)])


@operator("GatherElements", "GatherND", since=11)
def gather(node: Node) -> Array:
    x, indices = node.inputs(2)
    places = _places(node, x, indices)
    return x.ravel()[places.ravel()].reshape(places.shape)


@operator("ScatterElements", "ScatterND", since=11)
@operator("Scatter", since=9)
def scatter(node: Node) -> Array:
    (x, indices, updates), trace = node.inputs(3), node.trace
    places, reduction = _places(node, x, indices), node.get("reduction", "s", "none", since=16)
    require(places.shape == updates.shape, "its updates do not match its indices")
    reductions: dict[str, Callable[[Array, Array], Array]] = {
        "none": lambda _, new: new,
        "add": partial(functions.add, trace),
        "mul": partial(functions.multiply, trace),
        "max": partial(functions.maximum, trace),
        "min": partial(functions.maximum, trace, sign=-1),
    }
    require(reduction in reductions, f"reduction={reduction[:40]!r} is not supported")
    most = np.bincount(places := places.ravel()).max(initial=0)
    require(most < 2 or reduction != "none", "it writes to a place twice, in an order that is left open")
    at_most(most, limits.SORTED, "updates of one place")
    if most > 1:
        trace.omit("runtimes combine the updates of one place in any order")
    result, updates = (t.flatten() for t in (alike(node, [x, updates]) if reduction == "none" else (x, updates)))
    result = result if reduction == "none" else trace.variable(result)
    while len(places):  # each round takes one update per place
        at, first = np.unique(places, return_index=True)
        result[at] = reductions[reduction](result[at], updates[first])
        places, updates = np.delete(places, first), np.delete(updates, first)
    return result.reshape(x.shape)


@operator("Where", since=9)
def where(node: Node) -> Array:
    condition, *branches = node.inputs(3)
    require(condition.dtype == bool, "its condition must be constant")
    node.dtype = node.types[1]
    if any(map(is_variable, branches)):
        branches = [x if is_variable(x) else functions.masked(node.trace, exact(0), x) for x in branches]
    return np.where(*broadcast(condition, *alike(node, branches)))


@operator("Tile")
def tile(node: Node) -> Array:
    x, repeats = node.inputs(2)
    require(len(counts := integers(repeats)) == x.ndim, "it needs one count per axis")
    room(max(x.size, 1), *(max(count, 1) for count in counts))
    return np.tile(x, counts)


@operator("DepthToSpace")
def depth_to_space(node: Node) -> Array:
    (x,), size, mode = node.inputs(1), node.get("blocksize", "i"), node.get("mode", "s", "DCR", since=11)
    require(size > 0 and mode in ("DCR", "CRD"), "its blocksize or its mode is not supported")
    count, _, height, width = x.shape
    x = x.reshape(count, *((size, size, -1) if mode == "DCR" else (-1, size, size)), height, width)
    x = x.transpose((0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3))
    return x.reshape(count, -1, height * size, width * size)


# Twice the place in the input, from the place k in the output, the scale s, and the lengths n before and m after.
_COORDINATES: dict[str, Callable[..., Any]] = {
    "asymmetric": lambda k, s, n, m: 2 * k / s,
    "half_pixel": lambda k, s, n, m: (2 * k + 1) / s - 1,
    "half_pixel_symmetric": lambda k, s, n, m: (2 * k + 1 - m) / s + n - 1,
    "pytorch_half_pixel": lambda k, s, n, m: ((2 * k + 1) / s - 1) * (m > 1),
    "align_corners": lambda k, s, n, m: 2 * k * (n - 1) / max(m - 1, 1),
}
_NEAREST: dict[str, Callable[[Any], Any]] = {
    "floor": lambda twice: twice // 2,
    "ceil": lambda twice: -(-twice // 2),
    "round_prefer_ceil": lambda twice: (twice + 1) // 2,
    "round_prefer_floor": lambda twice: -((1 - twice) // 2),
}


@operator("Resize", since=10)
@operator("Upsample", since=7)
def resize(node: Node) -> Array:
    old = node.operator == "Upsample" or node.opset < 11
    if old:
        (x, *rest), sizes = node.inputs(1 + (node.opset >= 9)), None
        scales, transform, nearest = rest[0] if rest else np.array(node.get("scales", "floats")), "asymmetric", "floor"
    else:
        x, _, scales, sizes = node.inputs(1, 3)
        transform = node.get("coordinate_transformation_mode", "s", "half_pixel")
        nearest = node.get("nearest_mode", "s", "round_prefer_floor")
    mode, bend = node.get("mode", "s", "nearest"), node.get("cubic_coeff_a", "f", -0.75, since=11)
    policy = node.get("keep_aspect_ratio_policy", "s", "stretch", since=18)
    node.get("extrapolation_value", "f", None, since=11)  # only tf_crop_and_resize reads it, and the second input
    for setting, known in (transform, _COORDINATES), (nearest, _NEAREST), (mode, ("nearest", "linear", "cubic")):
        require(setting in known, f"the mode {setting[:40]!r} is not supported")
    plain = not node.flag("antialias", since=18) and not node.flag("exclude_outside", since=11) and policy == "stretch"
    require(plain, "antialias, exclude_outside and keep_aspect_ratio_policy are not supported")
    axes = normalize_axis_tuple(node.get("axes", "ints", range(x.ndim), since=18), x.ndim)
    require((scales is not None and scales.size > 0) != bool(sizes := integers(sizes)), "it needs scales or sizes")
    factors = [Fraction(m, x.shape[k]) for k, m in zip(axes, sizes, strict=True)] if sizes else exact(scales)
    for axis, scale in zip(axes, factors, strict=True):
        n, m = x.shape[axis], math.floor(x.shape[axis] * scale)
        require(m > 0 and (scale >= 1 or not old), "a scale is too small")
        room(x.size // n, m)
        at_most(m, limits.RESIZED, "values along a resized axis")
        agreed = m == n * scale or (m != n and transform != "align_corners" and m == int(n * np.float32(scale)))
        require(agreed, "runtimes disagree on this scale; give sizes")
        if scale == 1:
            continue
        twice = _COORDINATES[transform](exact(np.arange(m)), scale, n, m)
        if mode == "nearest":
            rounded = _COORDINATES[transform](np.arange(m, dtype=np.float32), np.float32(scale), n, m)
            places, runtime = (np.clip(_NEAREST[nearest](t).astype(int), 0, n - 1) for t in (twice, rounded))
            require((places == runtime).all(), "which value is nearest depends on how a runtime rounds")
            x = x.take(places, axis)
        else:
            x = _interpolated(node, x.swapaxes(axis, -1), twice / 2, Fraction(bend) if mode == "cubic" else None)
            x = x.swapaxes(axis, -1)
    return x


def _interpolated(node: Node, x: Array, at: Array, bend: Fraction | None) -> Array:
    """Along the last axis, whose end values repeat: linearly, or by the cubic convolution with this parameter."""
    node.trace.omit("runtimes interpolate in different ways")
    terms = []
    for offset in (0, 1) if bend is None else (-1, 0, 1, 2):
        places = (at // 1).astype(int) + offset
        d = abs(at - places)
        if bend is None:
            weights = 1 - d
        else:
            weights = (d - 1) * ((bend + 2) * d * d - d - 1 if offset in (0, 1) else bend * (d - 2) ** 2)
        terms.append(node.trace.affine(x.take(places, -1, mode="clip"), weights))
    return reduce(partial(functions.add, node.trace), terms)
