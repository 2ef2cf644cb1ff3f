"""ONNX graphs for the tests, and two ways to run them."""

from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from checker.readers.models.lowering import lowered
from checker.readers.models.onnx import read_onnx
from checker.readers.released.lowering import replayed


class Model:
    """Starts from the input "x". Each call appends a node, and returns the name of its output."""

    def __init__(self, shape=(1, 2), opset=20, dtype=np.float32):
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.shapes, self.nodes, self.constants, self.last = {"x": shape}, [], [], "x"

    def __call__(self, operator, *operands, parts=1, **attributes):
        """A float operand gets the model's type, and None is an absent input."""
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in operands]
        self.last = f"v{len(self.nodes)}"
        outputs = [self.last, *(f"{self.last}_{k}" for k in range(1, parts))]
        self.nodes.append(helper.make_node(operator, names, outputs, f"n{len(self.nodes)}", **attributes))
        return self.last if parts == 1 else outputs

    def constant(self, value):
        array, name = np.asarray(value), f"c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(self.dtype) if array.dtype == float else array, name)
        )
        return name

    def proto(self, *outputs):
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(name, code, shape) for name, shape in self.shapes.items()]
        results = [helper.make_tensor_value_info(name, code, None) for name in outputs or [self.last]]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def save(self, folder, *outputs):
        path = folder / "model.onnx"
        path.write_bytes(self.proto(*outputs).SerializeToString())
        return path

    def trace(self, *outputs, logits=False):
        return read_onnx(self.proto(*outputs).SerializeToString(), Path(), logits)

    def network(self, *outputs, logits=False):
        return lowered(self.trace(*outputs, logits=logits))

    def run(self, feed, *outputs):
        return session(self.proto(*outputs).SerializeToString()).run(None, feed)


def lowerings(trace):
    """Today's network, the same with every pattern kept as in a large model, and the network of release 0.1.0."""
    with mock.patch("checker.readers.models.lowering.SMALL", 0):
        large = lowered(trace)
    return lowered(trace), large, replayed(trace)


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays]).astype(float)


def exactly(network, point):
    return network.at([Fraction(x) for x in point])[0]


def outputs_at(network, point):
    return np.array(exactly(network, np.ravel(point).tolist()), float)


def widths(network):
    return [layer.width for layer in network.layers]
