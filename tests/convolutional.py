"""Generated convolutional networks, claims about them, and the slopes that they have at sampled points.

The slopes come from the ONNX graph, run by onnxruntime, so they owe nothing to the readers or to the kernel.
"""

from fractions import Fraction
from functools import cache
from random import Random
from typing import NamedTuple
from unittest import mock

import numpy as np

from checker.kernel import Network, Question
from tests.checker.readers.graphs import Model, session
from tests.networks import question_for


class Scene(NamedTuple):
    """`steepest` is a slope that the network attains in the question's box, less an allowance for rounding."""

    network: Network
    question: Question
    steepest: float


def convolutional_model(seed, activation="Relu", outputs=1):
    """Two or three blocks and a dense head, on a few dozen inputs, in float32.

    A block is a convolution with any stride, dilation, groups and uneven padding, or a residual block, or max pooling.
    """
    random, normal = Random(seed), np.random.default_rng(seed).normal
    shape = (1, random.choice([1, 2, 3]), random.randint(4, 6), random.randint(3, 5))
    model = Model(shape)

    def convolve(x, shape, filters, kernel, pads, strides=(1, 1), dilations=(1, 1)):
        groups = random.choice([g for g in (1, 2, 3) if shape[1] % g == filters % g == 0])
        weight = normal(size=(filters, shape[1] // groups, *kernel))
        weight /= (weight[0].size / 2) ** 0.5
        settings = {"group": groups, "pads": pads, "strides": strides, "dilations": dilations}
        return model("Conv", x, weight, normal(size=filters) / 4, **settings)

    x = "x"
    for kind in "convolution", *random.sample(["convolution", "residual", "pooling"], random.randint(1, 2)):
        if kind == "residual":
            inner = model(activation, convolve(x, shape, 2, (3, 1), (1, 0, 1, 0)))
            x = model(activation, model("Add", x, convolve(inner, (1, 2, *shape[2:]), shape[1], (2, 3), (0, 1, 1, 1))))
            continue
        kernel = [random.randint(1, min(3 if kind == "convolution" else 2, size)) for size in shape[2:]]
        strides = random.choices([1, 1, 2, 3], k=2)
        if kind == "pooling":
            filters, pads, spans = shape[1], [0] * 4, kernel
            x = model("MaxPool", x, kernel_shape=kernel, strides=strides)
        else:
            filters, pads = random.choice([2, 3, 4]), [random.randint(0, k - 1) for k in kernel * 2]
            dilations = [random.randint(1, 1 + (2 * k <= size)) for k, size in zip(kernel, shape[2:], strict=True)]
            spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
            x = model(activation, convolve(x, shape, filters, kernel, pads, strides, dilations))
        shape = 1, filters, *((shape[2 + i] + pads[i] + pads[2 + i] - spans[i]) // strides[i] + 1 for i in (0, 1))
    width = int(np.prod(shape))
    model("MatMul", model("Flatten", x), normal(size=(width, outputs)) / width**0.5)
    return model


@cache
def convolutional_scene(seed, norm="inf", output_norm=None, activation="Relu", outputs=1, radius=None):
    """A claim on a box. The convolutions keep their patterns, as they do in a large model."""
    model, random = convolutional_model(seed, activation, outputs), np.random.default_rng(seed)
    with mock.patch("checker.readers.models.lowering.SMALL", 0):
        network = model.network()
    radius = Fraction(1, int(random.choice([2, 8, 32]))) if radius is None else Fraction(radius)
    centre = random.integers(-16, 17, network.inputs) / 16
    box = [(Fraction(c) - radius, Fraction(c) + radius) for c in centre]
    question = question_for(network, box, norm, output_norm)
    return Scene(network, question, _steepest(model, question, centre, float(radius), random))


def _steepest(model, question, centre, radius, random):
    """Between pairs of points, along the directions that difference quotients suggest."""
    runtime, step = session(model.proto().SerializeToString()), radius / 4

    def run(point):
        return runtime.run(None, {"x": point.reshape(model.shapes["x"]).astype(np.float32)})[0][0].astype(float)

    slopes = [0.0]
    for point in centre + (radius - step) * random.choice([-1, 1], (4, len(centre))):
        jacobian = np.array([run(point + step * unit) for unit in np.eye(len(point))]).T - run(point)[:, None]
        for row in jacobian[jacobian.any(1)]:
            t = {"inf": np.sign(row), "2": row / abs(row).max(), "1": 1.0 * (abs(row) == abs(row).max())}[question.norm]
            change = np.linalg.norm(run(point + step * t) - run(point - step * t), float(question.output_norm))
            slopes.append((change - 1e-5) / np.linalg.norm(2 * step * t, float(question.norm)))
    return max(slopes)
