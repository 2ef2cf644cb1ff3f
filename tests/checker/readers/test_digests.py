"""A certificate names its model by the digest of the lowered network, so no lowering may ever change."""

import numpy as np
import pytest

from checker.readers.models.dense import read_nnet
from tests.checker.readers.graphs import Model, lowerings
from tests.checker.readers.test_formats import NNET


def ramp(*shape):
    return (np.arange(np.prod(shape)).reshape(shape) * 7 % 11 - 5) / 10


def dense(m, x, rows=4, columns=4):
    return m("Gemm", x, ramp(rows, columns), ramp(columns))


def between(middle):
    return lambda m: dense(m, middle(m, dense(m, m("Flatten", "x"), 16)))


def pooled(operator):
    def build(m):
        z = m("Conv", "x", ramp(2, 1, 2, 2), ramp(2), pads=[1, 0, 0, 1])
        dense(m, m("Flatten", m(operator, m("Relu", z), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)), 8)

    return build


MODELS = {
    "relu": between(lambda m, z: m("Relu", z)),
    "affine": between(lambda m, z: m("Div", m("Sub", dense(m, z), ramp(4)), [0.3, 3.0, 7.0, 1.0])),
    "leaky": between(lambda m, z: m("LeakyRelu", z)),
    "clip": between(lambda m, z: m("Clip", z, -0.1, 6.0)),
    "skip": between(lambda m, z: m("Relu", m("Add", z, dense(m, m("Tanh", z))))),
    "extremes": between(lambda m, z: m("Min", m("Max", z, m("Abs", z), 0.2), m("Elu", z))),
    "normalization": between(lambda m, z: m("BatchNormalization", z, *ramp(3, 4), ramp(4) + 1)),
    "silu": between(lambda m, z: m("Mul", z, m("Sigmoid", z))),
    "softmax": between(lambda m, z: m("Softmax", z)),
    "log-softmax": between(lambda m, z: m("LogSoftmax", z)),
    "max-pool": pooled("MaxPool"),
    "average-pool": pooled("AveragePool"),
}
RELEASED = {
    "relu": "5af9c2cced24cd58 aba6e81ab5d626f9",
    "affine": "43a986611d39c569 b875c5dc2d1ab56f",
    "leaky": "a28f3374625fbc8d e4bbb00bc393420a",
    "clip": "202589654626b1dc 4cfdcae81334dd2e",
    "skip": "bb573c323abbafcb 0f34f6973ffc7728",
    "extremes": "6060481ee78f61d1 e59e36b0a471c05c",
    "normalization": "81a1fedf3892eb37 a7b7693ebd8c71b7",
    "silu": "489e36217e91b901 e1007bc100ed0b9c",
    "softmax": "e950262a0ca19db3 9f9c2d1beb83dde6",
    "log-softmax": "45ca25ba8a3082ee bcc6c3251b50fd97",
    "max-pool": "3c0596563b0a1a26 46a4d739346e0e0b",
    "average-pool": "7f6163dba861ef71 512e43e673ca4e60",
    "nnet": "e011e0b8607a1d7d",
}


TODAY = {
    "relu": "82ec213fdf 27baaf4107 82ec213fdf 27baaf4107",
    "affine": "caacdc752e 23eb02e53d caacdc752e 23eb02e53d",
    "leaky": "376e2e5f81 c689d242f6 376e2e5f81 c689d242f6",
    "clip": "63a3587064 3b4ed9fe6c 63a3587064 3b4ed9fe6c",
    "skip": "6b99ea0b0d b6e73e9112 6b99ea0b0d b6e73e9112",
    "extremes": "1d1871ddac ff81b4f07c 1d1871ddac ff81b4f07c",
    "normalization": "a21892b433 48f9841bc6 a21892b433 48f9841bc6",
    "silu": "48877ed507 7068de4349 48877ed507 7068de4349",
    "softmax": "d0ee89dfbe fa29f93583 d0ee89dfbe fa29f93583",
    "log-softmax": "e7a17bd2e1 4df0e43587 e7a17bd2e1 4df0e43587",
    "max-pool": "06ed2797cc c104ac5e5f 2a1c6b35b1 493ffb1376",
    "average-pool": "34f85ee027 2848c1a239 96da3a8ad1 92d353fbe9",
    "nnet": "724f02b276 724f02b276",
}


def traces(name):
    if name == "nnet":
        return [read_nnet(NNET)]
    models = [Model((1, 1, 4, 4), dtype=dtype) for dtype in (np.float32, np.float64)]
    for m in models:
        MODELS[name](m)
    return [m.trace() for m in models]


@pytest.mark.parametrize("name", [*MODELS, "nnet"])
def test_the_digests_are_what_stored_certificates_expect(name):
    small, large, released = zip(*map(lowerings, traces(name)), strict=True)
    assert " ".join(network.digest[:16] for network in released) == RELEASED[name]
    assert " ".join(network.digest[:10] for network in small + large) == TODAY[name]
