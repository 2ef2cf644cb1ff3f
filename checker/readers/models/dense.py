"""Formats that list dense layers: .nnet, the .mat dialects, and .npz."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import count, pairwise, takewhile

import numpy as np

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import functions, limits
from checker.readers.models.arrays import exact, finite
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace

NO_SOFTMAX = "--logits does not apply: the model does not end in a softmax"
OWN_ACTIVATIONS = "--activation does not apply: the file names its own activations"


def read_nnet(text: str, normalized: bool = False) -> Trace:
    """y = N((clip(x, low, high) - mean) / range) * range_out + mean_out, or N(x) alone if x and y are `normalized`."""
    lines = (line for line in text.splitlines() if line.strip(", \t") and not line.lstrip().startswith("//"))
    depth, inputs, outputs, _ = _sizes(lines, 4, "the header")
    at_most(depth, limits.LAYERS, "layers")
    sizes = _sizes(lines, depth + 1, "the layer sizes")
    require((sizes[0], sizes[-1]) == (inputs, outputs), "the layer sizes contradict the header")
    next(lines, None)
    low, high = (_numbers(lines, inputs, f"the input {what}") for what in ("minima", "maxima"))
    mean, spread = (exact(_numbers(lines, inputs + 1, f"the {what}")) for what in ("means", "ranges"))
    require(spread.all(), "a range is 0")
    require((low <= high).all(), "an input's minimum is above its maximum")

    trace = Trace()
    x = trace.input([inputs])
    if not normalized:
        # Normalising before the clip gives the same function, and lets the first layer absorb what is left.
        trace.clipping = tuple(zip(exact(low), exact(high), strict=True))
        x = trace.affine(x, 1 / abs(spread[:-1]), -mean[:-1] / abs(spread[:-1]))
        x = functions.clip(trace, x, *((exact(end) - mean[:-1]) / abs(spread[:-1]) for end in (low, high)))
        x = trace.affine(x, spread[:-1] / abs(spread[:-1]))
    weights, biases = [], []
    for k, (before, width) in enumerate(pairwise(sizes)):
        weights.append(np.array([_numbers(lines, before, f"a row of weights of layer {k}") for _ in range(width)]))
        biases.append(np.array([_numbers(lines, 1, f"a bias of layer {k}") for _ in range(width)]))
    require(next(lines, None) is None, "more numbers follow than the layer sizes account for")
    x = _layers(trace, x, weights, biases, ["relu"] * (depth - 1) + ["linear"])
    return trace.finish([x if normalized else trace.affine(x, spread[-1], mean[-1])])


def _numbers(lines: Iterator[str], size: int, what: str) -> Array:
    line = next(lines, "")
    require(line, f"the file ends before {what}")
    words = re.split(r"\s*[,;]\s*|\s+", line.strip(",; \t"))
    require(len(words) == size, f"{what} should have the size {size}, but the line has {len(words)} numbers")
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        raise InputError(f"something in {what} is not a number") from None
    return finite(np.array(numbers))


def _sizes(lines: Iterator[str], size: int, what: str) -> list[int]:
    numbers = _numbers(lines, size, what)
    require(((numbers >= 1) & (numbers % 1 == 0)).all(), f"{what} must be positive integers")
    return [int(number) for number in numbers]


def read_mat(arrays: dict[str, Array], activation: str | None, logits: bool) -> Trace:
    dialects = [key for key in ("A", "W", "weights") if _cells(arrays, key)]
    require(len(dialects) == 1, "it must hold exactly one of: A, b and c; the cells W and b; the cells weights")
    if dialects == ["A"]:
        require({"A", "b", "c"} <= arrays.keys(), "beside the matrix A, it needs the vectors b and c")
        last = _vector(arrays["c"], "c")[None]
        return _chain([arrays["A"], last], [arrays["b"], np.zeros(1)], ["relu", "linear"], activation, logits)
    biases = _cells(arrays, "b") + _cells(arrays, "biases")
    names = [name for key in ("act_fcns", "act", "activation_fcns") for name in _names(_cells(arrays, key))]
    return _chain(_cells(arrays, dialects[0]), biases, names, activation, logits)


def read_npz(arrays: dict[str, Array], activation: str | None, logits: bool) -> Trace:
    weights, biases = series(arrays, "W"), series(arrays, "b")
    known = {"activations", *(f"W{k}" for k in range(len(weights))), *(f"b{k}" for k in range(len(biases)))}
    layout = "the layout is W0, b0, W1, b1, ... and activations"
    require(arrays.keys() <= known, f"it holds {sorted(arrays.keys() - known)[:5]}, but {layout}")
    require(weights, f"it holds no W0; {layout}")
    return _chain(weights, biases, _names(_cells(arrays, "activations")), activation, logits)


def series(arrays: dict[str, Array], prefix: str) -> list[Array]:
    return [arrays[key] for key in takewhile(arrays.__contains__, (f"{prefix}{k}" for k in count()))]


def _cells(arrays: dict[str, Array], name: str) -> list[Array]:
    return [arrays[name]] if name in arrays else series(arrays, f"{name}/")


def _names(cells: Sequence[Array]) -> list[str]:
    return [name.strip().lower() for cell in cells for name in cell.astype(str).ravel().tolist()]


def _chain(weights: list[Array], biases: list[Array], names: list[str], activation: str | None, logits: bool) -> Trace:
    depth = len(weights)
    at_most(depth, limits.LAYERS, "layers")
    require(not names or activation is None, OWN_ACTIVATIONS)
    if not names:
        require(depth > 1 or activation is None, "--activation does not apply: the model has no hidden layer")
        require(depth == 1 or activation, "it stores no activation; name the hidden layers' with --activation")
        require("softmax" not in (activation or ""), "--activation must name a function of one unit")
        names = [activation or "linear"] * (depth - 1) + ["linear"]
    require(len(names) == depth, f"it has {depth} layers but {len(names)} activations")
    require(len(biases) in (0, depth), f"it has {depth} layers but {len(biases)} bias vectors")
    if logits:
        require("softmax" in names[-1].split("_"), NO_SOFTMAX)
        names[-1] = "linear"
    require(biases or "softmax" not in "".join(names), "a softmax needs the biases, which the file does not store")
    require(all(weight.ndim == 2 and weight.size for weight in weights), "each layer's weights must be a matrix")
    trace = Trace()
    trace.precisions.update(weight.dtype.name for weight in weights if weight.dtype.kind == "f")
    stored = biases or [np.zeros(len(weight)) for weight in weights]
    trace.has_biases = bool(biases)
    return trace.finish([_layers(trace, trace.input(weights[0].shape[1:]), weights, stored, names)])


def _layers(trace: Trace, x: Array, weights: list[Array], biases: list[Array], names: list[str]) -> Array:
    for k, (weight, bias, name) in enumerate(zip(weights, biases, names, strict=True)):
        fits = weight.shape == (bias.size, x.size)
        require(fits, f"layer {k} has {x.size} inputs and {bias.size} biases, but weights of the shape {weight.shape}")
        product = functions.matmul(trace, real(weight), x)
        x = functions.named(trace, trace.affine(product, shift=real(_vector(bias, f"the bias of layer {k}"))), name)
    return x


def _vector(array: Array, what: str) -> Array:
    require(array.size == max(array.shape, default=1), f"{what} is not a vector")
    return array.ravel()


def real(array: Array) -> Array:
    """As floats, with no value changed."""
    require(array.dtype.kind in "fiub" and array.itemsize <= 8, f"weights of the type {array.dtype} are not supported")
    floats = finite(array if array.dtype.kind == "f" else array.astype(np.float64))
    require(array.dtype.kind == "f" or (abs(floats) < 2**53).all(), "an integer weight exceeds 2^53")
    return floats
