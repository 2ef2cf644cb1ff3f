import numpy as np
import pytest

from checker.errors import InputError
from checker.readers import read_model
from checker.readers.reading import reading_of
from tests.checker.readers.graphs import Model, outputs_at

END = 2**63 - 1
W = np.arange(6.0).reshape(3, 2) - 2


def rows(m):
    return m("Shape", "x", end=1)


INDEPENDENT = {
    "dense": lambda m: m("Softmax", m("Gemm", m("Flatten", "x"), np.ones((6, 2)), [1.0, 2.0])),
    "transposed": lambda m: m("Gemm", np.ones((2, 6)), m("Flatten", "x"), [[1.0], [2.0]], transB=1),
    "moved": lambda m: m("Softmax", m("MatMul", W, m("Transpose", "x", perm=[2, 1, 0])), axis=1),
    "vector": lambda m: m("Softmax", m("MatMul", "x", W[:, 0]), axis=1),
    "merged": lambda m: m("Reshape", m("MatMul", m("Reshape", "x", [-1, 3]), W), [-1, 4]),
    "copied length": lambda m: m("Reshape", "x", [0, -1]),
    "view": lambda m: m(
        "Reshape", "x", m("Concat", m("Unsqueeze", m("Gather", m("Shape", "x"), 0), [0]), [-1], axis=0)
    ),
    "scaled length": lambda m: m("Reshape", "x", m("Concat", m("Div", m("Mul", rows(m), [6]), [3]), [3], axis=0)),
    "token": lambda m: m("Concat", m("Expand", W.T[None], m("Concat", rows(m), [1, 1], axis=0)), "x", axis=1),
    "zeros": lambda m: m("Add", "x", m("ConstantOfShape", m("Shape", "x"))),
    "reduced": lambda m: m("Softmax", m("ReduceSum", "x", [1], keepdims=0), axis=1),
    "largest": lambda m: m("Softmax", m("ReduceMax", "x", [1], keepdims=0), axis=1),
    "sorted": lambda m: m("TopK", "x", [2], parts=2),
    "picked": lambda m: m("Softmax", m("Gather", "x", 1, axis=1), axis=1),
    "sliced": lambda m: m("Pad", m("Slice", "x", [0, 1], [END, 2]), [0, 1, 0, 0, 0, 1]),
    "squeezed": lambda m: m("Sigmoid", m("Squeeze", m("ReduceMean", "x", [1, 2]))),
    "convolved": lambda m: m("GlobalMaxPool", m("Conv", "x", np.ones((1, 2, 2)))),
    "gelu": lambda m: m("Mul", "x", m("Add", m("Erf", "x"), 1.0)),
}
MIXING = {
    "softmax": lambda m: m("Softmax", "x", axis=0),
    "mean": lambda m: m("Sub", "x", m("ReduceMean", "x", [0])),
    "total": lambda m: m("ReduceSum", "x"),
    "least": lambda m: m("Sub", "x", m("ReduceMin", "x", [0])),
    "best row": lambda m: m("TopK", "x", [1], axis=0, parts=2),
    "moved softmax": lambda m: m("Softmax", m("Transpose", "x")),
    "flattened softmax": lambda m: m("Softmax", m("Reshape", "x", [1, -1])),
    "unsqueezed softmax": lambda m: m("Softmax", m("Unsqueeze", "x", [0]), axis=1),
    "squeezed softmax": lambda m: m("Softmax", m("Squeeze", "x"), axis=0),
    "reduced softmax": lambda m: m("Softmax", m("ReduceSum", "x", [1, 2], keepdims=0)),
    "interleaved": lambda m: m("Softmax", m("Reshape", "x", [2, -1]), axis=0),
    "first row": lambda m: m("Sub", "x", m("Gather", "x", 0)),
    "first rows": lambda m: m("Slice", "x", [0], [5]),
    "reversed": lambda m: m("Sub", "x", m("Slice", "x", [-1], [-END], [0], [-1])),
    "padded": lambda m: m("Pad", "x", [1, 0, 0, 0, 0, 0]),
    "stacked": lambda m: m("Concat", "x", "x", axis=0),
    "pairs": lambda m: m("Sub", m("Unsqueeze", "x", [0]), m("Unsqueeze", "x", [1])),
    "a constant per row": lambda m: m("Mul", "x", np.arange(4.0).reshape(4, 1, 1)),
    "times the length": lambda m: m("Mul", "x", m("Cast", rows(m), to=1)),
    "over time": lambda m: m("Conv", m("Transpose", "x", perm=[1, 2, 0]), np.ones((1, 3, 3)), pads=[1, 1]),
}
SINGLE = {
    "reshaped": lambda m: m("Softmax", m("Reshape", "x", [1, 6]), axis=0),
    "one row": lambda m: m("MatMul", m("Reshape", "x", [1, -1]), np.ones((6, 2))),
    "squeezed": lambda m: m("Softmax", m("Squeeze", "x", [0]), axis=0),
}


def built(build, length="N"):
    model = Model((length, 2, 3))
    build(model)
    return model


@pytest.mark.parametrize("build", [*INDEPENDENT.values(), *SINGLE.values()], ids=[*INDEPENDENT, *SINGLE])
def test_a_batch_gets_the_length_one(build):
    assert built(build).network().digest == built(build, 1).network().digest


@pytest.mark.parametrize("name", INDEPENDENT)
def test_what_passes_for_a_batch_is_one_for_onnxruntime(name):
    model, points = built(INDEPENDENT[name]), np.random.default_rng(0).normal(size=(3, 2, 3)).astype(np.float32)
    alone = np.concatenate([outputs_at(model.network(), point) for point in points])
    assert np.sort(model.run({"x": points})[0].ravel()) == pytest.approx(np.sort(alone), abs=1e-5)


@pytest.mark.parametrize("name", MIXING)
def test_an_open_axis_whose_rows_interact_needs_a_shape(name):
    with pytest.raises(InputError, match=r"no batch.*--input-shape"):
        built(MIXING[name]).network()


def test_an_input_of_batch_one_does_not_excuse_another():
    model = Model(("N", 2))
    model.shapes["y"] = "M", 2
    model("Add", model("Reshape", "x", [1, 2]), model("Softmax", "y", axis=0))
    with pytest.raises(InputError, match="no batch"):
        model.network()


def test_a_given_shape_fixes_open_lengths_and_agrees_with_the_others(tmp_path, lipcert):
    model = Model(("N", "M", 3))
    MIXING["mean"](model)
    path = model.save(tmp_path)
    assert read_model(path, input_shape=((4, 2, 3),)).digest == built(MIXING["mean"], 4).network().digest
    for shapes in None, ((4, 2, 2),), ((2, 3),), ((4, 2, 3), (1,)):
        with pytest.raises(InputError, match="--input-shape"):
            read_model(path, input_shape=shapes)
    found = lipcert(f"inspect {path} --input-shape 4x2x3 --json").json
    assert found["inputs"] == 24 and found["comparison"]["agrees"]


@pytest.mark.parametrize(
    "given",
    [
        "1,3",
        " 1, 3 ",
        "1x3",
        "1 X 3",
        "1\u00d73",
        "1 3",
        "(1, 3)",
        "[1,3];",
        "[[1, 3]]",
        (1, 3),
        [[1, 3]],
        np.array([1, 3]),
    ],
)
def test_a_shape_is_read_as_people_write_it(given):
    assert reading_of({"input_shape": given}).input_shape == ((1, 3),)


@pytest.mark.parametrize("given", ["1,3; 2", "(1, 3), (2,)", "[[1,3],[2]]", [(1, 3), (2,)]])
def test_each_input_tensor_has_its_shape(given):
    assert reading_of({"input_shape": given}).input_shape == ((1, 3), (2,))


@pytest.mark.parametrize("given", ["", "1,,3", "-1,3", "0", "N,3", "1.5", (None, 3), [], [1, [2]], True, 2**40])
def test_anything_else_is_no_shape(given):
    with pytest.raises(InputError, match="--input-shape"):
        reading_of({"input_shape": given})
