"""Every operator, on ONNX's own backend test cases."""

import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from certify.model.network import FloatNetwork
from checker.errors import InputError
from checker.readers.models.lowering import lowered
from checker.readers.models.onnx import read_onnx
from checker.readers.models.onnx.node import OPERATORS, OPSETS
from tests.checker.readers.graphs import flat, session

# The suite has no small case of finite numbers for these, in an opset that is read. The other tests have.
ELSEWHERE = {"Cast", "CastLike", "Erf", "Mish", "Not", "SplitToSequence", "ai.onnx.ml:Scaler"}
RECENT = {"Attention", "LpNormalization", "RMSNormalization", "Swish"}  # older releases of onnx have no case for these
LARGEST = 4000  # values in a case


@cache
def cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        collected, found = collect_testcases(None), defaultdict(list)
    for case in collected:
        nodes, arrays = case.model.graph.node, [x for side in case.data_sets[0] for x in side]
        plain = all(isinstance(x, np.ndarray | np.generic | onnx.TensorProto) for x in arrays)
        if len(nodes) == 1 and plain:
            sides = [
                [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in side]
                for side in case.data_sets[0]
            ]
            small = sum(x.size for side in sides for x in side) <= LARGEST
            if small and all(
                x.dtype.kind in "fiub" and x.dtype.isbuiltin == 1 and x.dtype != np.float16
                for side in sides
                for x in side
            ):
                found[nodes[0].op_type].append((case.name, case.model, *sides))
    return found


def expected(model, inputs, stored):
    """From onnxruntime, and from the suite where onnxruntime lacks the case's opset or types."""
    feed = dict(zip((value.name for value in model.graph.input), inputs, strict=True))
    try:
        return session(model.SerializeToString()).run(None, feed)
    except Exception:
        return stored


def read(model, inputs, varying, outputs):
    """The first outputs, where so many of the float inputs vary, and all other inputs are constants."""
    graph, declared, point = model.graph, [], [np.zeros(1)]
    constants = list(graph.initializer)
    for value, x in zip(graph.input, inputs, strict=True):
        if x.dtype.kind == "f" and x.size and len(declared) < varying:
            declared.append(
                helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            )
            point.append(x)
        else:
            constants.append(numpy_helper.from_array(x, value.name))
    unused = helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1])
    body = helper.make_graph(graph.node, "case", [unused, *declared], graph.output[:outputs], constants)
    opset = helper.make_opsetid("", min(model.opset_import[0].version, OPSETS[-1]))
    trace = read_onnx(helper.make_model(body, opset_imports=[opset]).SerializeToString(), Path())
    return FloatNetwork(lowered(trace)).forward(flat(point)[None]).outputs[0]


@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - ELSEWHERE))
@pytest.mark.slow
def test_each_case_agrees_with_onnxruntime_or_is_refused(operator):
    if operator in RECENT and not cases()[operator]:
        pytest.skip(f"onnx {onnx.__version__} has no case for {operator}")
    agreed = 0
    for name, model, inputs, stored in cases()[operator]:
        results = expected(model, inputs, stored)
        for varying in (3,) if operator == "Attention" else (0, 1, 3):  # its constants are slow to multiply exactly
            for outputs in sorted({len(results), 1}, reverse=True):
                wanted = flat(results[:outputs])
                if varying > len(inputs) + 1 or not np.isfinite([*wanted, *flat([0, *inputs[:varying]])]).all():
                    continue
                try:
                    with np.errstate(all="ignore"):
                        found = read(model, inputs, varying, outputs)
                except InputError:
                    continue
                assert found == pytest.approx(wanted, rel=1e-4, abs=1e-4), (name, varying)
                agreed += 1
                break
    assert agreed
