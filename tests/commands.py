import json
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from certify.cli import main as lipcert_main
from checker.command.cli import main as lipcheck_main


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(main, capfd):
    def run(line):
        code = main(line.split())
        return Done(code, *capfd.readouterr())

    return run


@pytest.fixture
def lipcert(capfd):
    return command(lipcert_main, capfd)


@pytest.fixture
def lipcheck(capfd):
    return command(lipcheck_main, capfd)


def save_onnx(path, first, second):
    """second @ relu(first @ x)"""
    weights = [numpy_helper.from_array(np.array(w, float).T, name) for name, w in (("A", first), ("B", second))]
    steps = [("MatMul", "xA", "z"), ("Relu", "z", "a"), ("MatMul", "aB", "y")]
    nodes = [helper.make_node(operator, list(inputs), [output]) for operator, inputs, output in steps]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, [1, size])
        for name, size in (("x", len(first[0])), ("y", len(second)))
    )
    graph = helper.make_graph(nodes, "test", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.fixture
def model(tmp_path):
    """net.onnx: (3 relu(x0) + 4 relu(x1), relu(x0))"""
    return save_onnx(tmp_path / "net.onnx", [[1, 0], [0, 1]], [[3, 4], [1, 0]])
