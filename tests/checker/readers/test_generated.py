"""Generated ONNX graphs: the exact network agrees with onnxruntime.

Each `add_` function appends one operator, with random attributes, to the tensor x of the given shape.
"""

import math

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from checker.errors import InputError
from tests.checker.readers.graphs import Model, exactly, flat, lowerings

INVALID = runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.NotImplemented, runtime.RuntimeException
OPSETS = [7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 20, 22, 24]


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def pick(self, *options):
        return options[self(0, len(options) - 1)]

    def values(self, *shape):
        return self.random.normal(size=shape) * (self.random.random(shape) > 0.1)

    def stretchable(self, shape):
        return self.values(*(self.pick(size, 1) for size in shape[self(0, len(shape)) :]))

    def axis(self, m, shape):
        return self(-len(shape) * (m.opset >= 11), len(shape) - 1)

    def axes(self, m, shape):
        chosen = self.random.permutation(len(shape))[: self(1, len(shape))].tolist()
        return [axis - len(shape) * (m.opset >= 11) * self(0, 1) for axis in chosen]

    def some(self, **attributes):
        return {name: value for name, value in attributes.items() if value is not None and self(0, 2)}


def listed(m, operator, x, name, values, since, **more):
    return m(operator, x, values, **more) if m.opset >= since else m(operator, x, **{name: values}, **more)


def add_arithmetic(m, d, x, shape):
    operator, other = d.pick("Add", "Sub", "Mul", "Div", "Neg"), d.stretchable(shape)
    if operator in ("Div", "Neg"):
        return m("Div", x, np.where(other < 0, other - 1, other + 1)) if operator == "Div" else m("Neg", x)
    return m(operator, *d.pick((x, other), (other, x)))


def add_matmul(m, d, x, shape):
    if len(shape) > 1 and d(0, 1):
        return m("MatMul", d.values(*d.pick((), (3,), (1, 2)), shape[-2]), x)
    return m("MatMul", x, d.values(*d.pick((shape[-1],), (shape[-1], 3), (*shape[:-2], shape[-1], 2))))


def add_gemm(m, d, x, shape):
    axis, flip_a, flip_b = d(0, len(shape)), d(0, 1), d(0, 1)
    x, sides = m("Flatten", x, axis=axis), (math.prod(shape[:axis]), math.prod(shape[axis:]))
    if d(0, 2):
        rows, inner = sides[:: -1 if flip_a else 1]
        factors, result = (x, d.values(*(inner, 3)[:: -1 if flip_b else 1])), (rows, 3)
    else:
        inner, columns = sides[:: -1 if flip_b else 1]
        factors, result = (d.values(*(2, inner)[:: -1 if flip_a else 1]), x), (2, columns)
    bias = [d.stretchable(result)] if m.opset < 11 or d(0, 2) else []
    return m("Gemm", *factors, *bias, transA=flip_a, transB=flip_b, **d.some(alpha=0.3, beta=-1.7))


def sliding(d, rank, dilated=True):
    padding = d.pick({}, {"pads": d(0, 1, 2 * rank)}, {"pads": d(0, 2, 2 * rank)})
    padding = d.pick(padding, padding, {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")})
    return padding | d.some(strides=d(1, 3, rank), dilations=d(1, 2, rank) if dilated else None)


def add_convolution(m, d, x, shape):
    rank, groups = len(shape) - 2, d.pick(1, shape[1])
    kernel, each, attributes = d(1, 3, rank), d(1, 2), sliding(d, rank)
    attributes |= d.some(kernel_shape=kernel) | {"group": groups}
    bias = d.pick([], [d.values(each * groups)])
    if d(0, 1):
        return m("Conv", x, d.values(each * groups, shape[1] // groups, *kernel), *bias, **attributes)
    attributes |= d.some(output_padding=[d(0, stride - 1) for stride in attributes.get("strides", [1] * rank)])
    return m("ConvTranspose", x, d.values(shape[1], each, *kernel), *bias, **attributes)


def add_pool(m, d, x, shape):
    operator, rank = d.pick(*["MaxPool", "AveragePool"] * 4, "GlobalAveragePool", "GlobalMaxPool"), len(shape) - 2
    if operator.startswith("Global"):
        return m(operator, x)
    attributes = sliding(d, rank, m.opset >= (10 if operator == "MaxPool" else 19))
    attributes |= d.some(ceil_mode=d(0, 1) if m.opset >= 10 else None)
    attributes |= d.some(count_include_pad=d(0, 1) if operator == "AveragePool" else None)
    return m(operator, x, kernel_shape=d(1, 3, rank), **attributes)


def add_pad(m, d, x, shape):
    mode, axes = d.pick("constant", "constant", "edge", "reflect", "wrap" if m.opset >= 19 else "edge"), None
    if m.opset >= 18 and d(0, 1):
        axes = d.axes(m, shape)
    pads = d(-(mode == "constant"), d(1, 2), 2 * len(axes or shape))
    if m.opset < 11:
        return m("Pad", x, pads=pads, mode=mode, **d.some(value=0.7))
    return m("Pad", x, pads, d.pick(None, 0.7), *[axes] * bool(axes), mode=mode)


def add_reduction(m, d, x, shape):
    operator, since = d.pick(("ReduceSum", 13), ("ReduceMean", 18))
    attributes = d.some(keepdims=d(0, 1), noop_with_empty_axes=d(0, 1) if m.opset >= since else None)
    if d(0, 3):
        return listed(m, operator, x, "axes", d.axes(m, shape), since, **attributes)
    return m(operator, x, **attributes)


def add_normalization(m, d, x, shape):
    parameters = *d.values(3, shape[1]), abs(d.values(shape[1])) + d.pick(0.75, 0.1)
    return m("BatchNormalization", x, *parameters, **d.some(epsilon=0.25, momentum=0.5))


def add_reshaping(m, d, x, shape):
    match d(0, 5):
        case 0:
            return m("Transpose", x, **d.some(perm=d.random.permutation(len(shape)).tolist()))
        case 1:
            return m("Reshape", x, d.pick([0, -1], [-1], [1, 1, -1], [1, -1, 1, shape[-1]]))
        case 2:
            first = listed(m, "Unsqueeze", m("Gather", m("Shape", x), -1), "axes", [0], 13)
            return m("Reshape", x, m("Concat", m("Div", m("Mul", first, [3]), [3]), [-1], axis=0))
        case 3:
            axes = d.axes(m, (*shape, 1))[:1]
            x = listed(m, "Unsqueeze", x, "axes", axes, 13)
            return listed(m, "Squeeze", x, "axes", axes, 13) if d(0, 1) else m("Squeeze", x)
        case 4 if m.opset >= 9:
            return m("Add", m("Expand", x, [2, *[1] * len(shape)]), m("ConstantOfShape", m("Shape", x)))
    x = m("Cast", m("Cast", m("Dropout", m("Identity", x)), to=11), to=1 if m.dtype == np.float32 else 11)
    return m("Add", x, m("CastLike", m("Constant", value_float=0.1), x)) if m.opset >= 15 else x


def add_selection(m, d, x, shape):
    axis, axes = d.axis(m, shape), d.axes(m, shape)
    length = shape[axis]
    match d(0, 4):
        case 0:
            return m("Gather", x, np.array(d(-length, length - 1, d.pick(None, 3, (2, 2)))), axis=axis)
        case 1:
            cut = d(0, length)
            parts = listed(m, "Split", x, "split", [cut, length - cut], 13, axis=axis, parts=2)
            return m("Concat", parts[1], d.values(*shape), parts[0], axis=axis)
        case 2:
            return m("Identity", m("Split", x, axis=axis, parts=2, **{"num_outputs": 2} if m.opset >= 18 else {})[1])
        case 3 if m.opset >= 11:
            sizes = d.pick([], [2], [[1, length - 1] if length > 1 else [1]])
            return m("SequenceAt", m("SplitToSequence", x, *sizes, axis=axis, keepdims=1 if sizes else d(0, 1)), 0)
    ranges = [
        d.pick((d(-7, 1), d.pick(2**62, d(1, 7)), d(1, 2)), (d(-7, 7), d.pick(-(2**62), d(-7, 1)), -1)) for _ in axes
    ]
    starts, ends, steps = map(list, zip(*ranges, strict=True))
    return (
        m("Slice", x, starts, ends, axes, steps)
        if m.opset >= 10
        else m("Slice", x, starts=starts, ends=ends, axes=axes)
    )


def add_kink(m, d, x, shape):
    match d(0, 4):
        case 0:
            return m(d.pick("Relu", "Abs"), x)
        case 1:
            return m("LeakyRelu", x, **d.some(alpha=d.pick(0.2, 3.0, -0.5, 0.0, 1.0)))
        case 2:
            return m("PRelu", x, d.stretchable(shape))
        case 3:
            ends = d.some(min=d.pick(-0.4, 0.0, 0.9), max=d.pick(0.5, 6.0))
            return m("Clip", x, ends.get("min"), ends.get("max")) if m.opset >= 11 else m("Clip", x, **ends)
    return m(d.pick("Min", "Max"), *[x, d.values(*shape), m("Neg", x)][: d(1, 3)][:: d.pick(1, -1)])


def add_smooth(m, d, x, shape):
    match d(0, 4):
        case 0:
            return m("Elu", x, **d.some(alpha=1.7))
        case 1:
            return m(d.pick("Softmax", "LogSoftmax"), x, axis=d.axis(m, shape))
        case 2 if m.opset >= 24:
            return m("Swish", x, **d.some(alpha=1.7))
        case 2 | 3 if m.opset >= 20:
            return m("Gelu", x, **d.some(approximate=d.pick("none", "tanh")))
    return m(d.pick("Tanh", "Sigmoid", "Softplus"), x)


def add_gate(m, d, x, shape):
    def either(operator, a, b):
        return m(operator, *d.pick((a, b), (b, a)))

    match d(0, 2):
        case 0:
            return either("Mul", x, m("Sigmoid", x if d(0, 1) else either("Mul", x, 1.702)))
        case 1:
            gate = m("Erf", m("Div", x, 2**0.5) if d(0, 1) else either("Mul", x, 0.5**0.5))
        case _:
            cube = m("Pow", x, 3.0) if d(0, 1) else either("Mul", m("Mul", x, x), x)
            gate = m("Tanh", either("Mul", either("Add", x, either("Mul", cube, 0.044715)), 0.7978845608))
    a, b, c = d.pick((0, 1, 2), (1, 2, 0), (0, 2, 1))
    factors = x, either("Add", gate, 1.0), 0.5
    return either("Mul", either("Mul", factors[a], factors[b]), factors[c])


def add_skip(m, d, x, shape):
    branch = d.pick(add_kink, add_smooth, add_arithmetic)(m, d, m("MatMul", x, d.values(shape[-1], shape[-1])), shape)
    return m(d.pick("Add", "Sub", "Max", "Min"), *d.pick((x, branch), (branch, x)))


STEPS = [step for name, step in dict(globals()).items() if name.startswith("add_")]
LEAST_RANK = {add_convolution: 3, add_pool: 3, add_normalization: 2}


def generate(seed, steps):
    """A model, its inputs and its outputs. A step that onnxruntime does not accept is left out."""
    d = Dice(seed)
    shape = (d(1, 2), d(1, 3), *d(2, 5, d.pick(1, 1, 2, 2, 2, 3 if seed % 5 == 0 else 1)))
    m = Model(shape, d.pick(*OPSETS), d.pick(*[np.float32] * 5, np.float64))
    feed, outputs = {"x": d.values(*shape).astype(m.dtype)}, ["x"]
    if d(0, 3) == 0:
        m.shapes["y"], feed["y"] = shape[-1:], d.values(shape[-1]).astype(m.dtype)
        outputs.append(m("Sub", "x", "y"))
    for step in steps:
        count = len(m.nodes)
        if len(shape) < LEAST_RANK.get(step, 1):
            continue
        try:
            name = step(m, d, outputs[-1], shape)
            (value,) = m.run(feed, name)
        except INVALID:
            value = np.zeros(0)
        if 0 < value.size < 400 and abs(value).max() < 1e4:
            shape, outputs = value.shape, [*outputs, name]
        else:
            del m.nodes[count:]
    return m, feed, outputs[:0:-1][: d(1, 2)]


def agrees(seed, steps):
    m, feed, outputs = generate(seed, steps)
    if not outputs:
        reject()
    try:
        networks = lowerings(m.trace(*outputs))
    except InputError as error:
        if any(
            word in str(error)
            for word in ("give pads", "wholly in the padding", "larger than", "whole axis", "reflects")
        ):
            reject()  # onnxruntime makes something of what the specification leaves open
        raise
    expected = flat(m.run(feed, *outputs))
    results = np.array([exactly(network, flat(feed.values())) for network in networks])
    assert results[0].astype(float) == pytest.approx(expected, abs=3e-5 * (1 + abs(expected).max()))
    assert abs(results - results[0]).max() <= 1e-40 * bool(networks[2].smooth)


@pytest.mark.parametrize("step", STEPS)
@given(seed=st.integers(0, 10**9))
def test_each_operator_agrees_with_onnxruntime(step, seed):
    agrees(seed, [step])


@settings(max_examples=settings().max_examples * 2)
@given(st.integers(0, 10**9), st.lists(st.sampled_from(STEPS), min_size=2, max_size=6))
def test_graphs_agree_with_onnxruntime(seed, steps):
    agrees(seed, steps)
