""".nnet, .mat, .npz and Keras files."""

import io
import json
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from checker.errors import InputError
from checker.readers import read_model
from checker.readers.models import decoder
from checker.readers.models.dense import read_nnet, read_npz
from checker.readers.models.keras import read_keras
from checker.readers.models.lowering import lowered
from tests.checker.readers.graphs import Model, exactly, outputs_at
from tests.networks import network_of

W0, B0, W1, B1 = np.array([[1, -2.5], [0.1, 3]]), np.array([0.5, -1]), np.array([[2, -0.3]]), np.array([0.0])
ARRAYS = {"W0": W0, "b0": B0, "W1": W1, "b1": B1}
EXPECTED = network_of((W0, B0), (W1, B1))
NNET = "// a comment\n2,2,1,2,\n2,2,1,\n0,\n0,-1,\n10,1,\n5,0,7,\n10,-2,2,\n1,-2.5,\n0.1,3,\n0.5,\n-1,\n2,-0.3,\n0,\n"


def cells(*items):
    result = np.empty(len(items), object)
    for k, item in enumerate(items):
        result[k] = item
    return result


def dense(name, units, activation, **more):
    return {"class_name": "Dense", "config": {"name": name, "units": units, "activation": activation, **more}}


def sequential(*layers):
    first = {"class_name": "InputLayer", "config": {"name": "in", "batch_shape": [None, 2]}}
    return {"class_name": "Sequential", "config": {"layers": [first, *layers]}}


def keras_arrays(model, **weights):
    named = {f"{name}/{k}": np.array(array) for name, arrays in weights.items() for k, array in enumerate(arrays)}
    return {"config": np.frombuffer(json.dumps(model).encode(), np.uint8), **named}


def write_h5(path):
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(sequential(dense("a", 2, "relu"), dense("b", 1, "linear")))
        file.create_group("model_weights").attrs["layer_names"] = ["a", "b"]
        for name, weight, bias in ("a", W0, B0), ("b", W1, B1):
            file[f"model_weights/{name}/x/kernel"], file[f"model_weights/{name}/x/bias"] = weight.T, bias
            file[f"model_weights/{name}"].attrs["weight_names"] = ["x/kernel", "x/bias"]
    return path


@pytest.mark.parametrize("point", [(3, 0.5), (-4, -9), (12, 0.25)])
def test_nnet_clips_and_normalises(point):
    x = (min(max(Fraction(point[0]), 0), 10) - Fraction(5)) / 10, min(max(Fraction(point[1]), -1), 1) / Fraction(-2)
    assert exactly(lowered(read_nnet(NNET)), point) == [2 * exactly(EXPECTED, x)[0] + 7]


def test_nnet_reads_the_same_however_it_was_saved(tmp_path):
    path = tmp_path / "MODEL.NNET"
    path.write_bytes(b"\xef\xbb\xbf" + NNET.replace(",\n", "\r\n\r\n").replace(",", " , ").encode())
    assert read_model(path).digest == lowered(read_nnet(NNET)).digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("10,-2,2", "10,0,2", "range is 0"),
        ("0.1,3", "0.1,3,4", "size 2"),
        ("0.1,3", "0.1,nan", "finite"),
        ("0.1,3", "0.1,x", "not a number"),
        ("10,1,", "-5,1,", "minimum"),
        ("-0.3,\n0,\n", "-0.3,\n", "ends before"),
        ("-0.3,\n0,\n", "-0.3,\n0,\n1,\n", "more numbers"),
        ("2,2,1,2", "1e9,2,1,2", "too large"),
    ],
)
def test_a_broken_nnet_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        read_nnet(NNET.replace(old, new))


@pytest.mark.parametrize(
    ("content", "activation"),
    [
        ({"A": W0, "b": B0, "c": W1.T}, None),
        ({"W": cells(W0, W1), "b": cells(B0, B1), "act_fcns": ["ReLU  ", "linear"]}, None),
        ({"weights": cells(W0, W1), "biases": cells(B0, B1)}, "relu"),
    ],
)
def test_the_mat_dialects_give_the_same_network(tmp_path, content, activation):
    savemat(tmp_path / "m.mat", content)
    assert read_model(tmp_path / "m.mat", activation).digest == EXPECTED.digest


def test_complex_weights_are_refused(tmp_path):
    savemat(tmp_path / "m.mat", {"A": W0 + 1j, "b": B0, "c": W1})
    with pytest.raises(InputError, match="complex|real"):
        read_model(tmp_path / "m.mat")


def test_npz_and_keras_files_give_the_same_network(tmp_path):
    np.savez(tmp_path / "m.npz", **ARRAYS, activations=["relu", "linear"])
    weights = io.BytesIO()
    with h5py.File(weights, "w") as file:
        for name, arrays in ("dense", (W0.T, B0)), ("dense_1", (W1.T, B1)):
            file[f"layers/{name}/vars/0"], file[f"layers/{name}/vars/1"] = arrays
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr(
            "config.json", json.dumps(sequential(dense("dense_1", 2, "relu"), dense("dense", 1, "linear")))
        )
        archive.writestr("model.weights.h5", weights.getvalue())
    for path in tmp_path / "m.npz", tmp_path / "m.keras", write_h5(tmp_path / "m.h5"):
        assert read_model(path).digest == EXPECTED.digest


def test_missing_biases_are_unknown_and_not_zero():
    assert not read_npz({"W0": W0, "W1": W1}, "relu", False).has_biases


@pytest.mark.parametrize(
    ("arrays", "activation", "logits", "message"),
    [
        (ARRAYS, None, False, "with --activation"),
        (ARRAYS, "sign", False, "'sign' is not supported"),
        (ARRAYS, "relu", True, "--logits does not apply"),
        (ARRAYS | {"activations": np.array(["relu", "linear"])}, "relu", False, "--activation does not apply"),
        ({"W0": W0, "b0": B0}, "relu", False, "--activation does not apply"),
        (ARRAYS | {"W3": W0}, "relu", False, "W3"),
        (ARRAYS | {"W1": W1.T}, "relu", False, "layer 1"),
        (ARRAYS | {"b1": np.array([2**60 + 1])}, "relu", False, "2\\^53"),
        ({"W0": W0, "b0": B0, "W1": W1}, "relu", False, "1 bias"),
        ({"W0": W0, "activations": np.array(["softmax"])}, None, False, "biases"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, activation, logits, message):
    with pytest.raises(InputError, match=message):
        read_npz(arrays, activation, logits)


def test_keras_layers_compute_what_keras_documents():
    layers = [
        dense("a", 2, "linear"),
        {"class_name": "BatchNormalization", "config": {"name": "n", "epsilon": 0.5, "scale": False}},
        {"class_name": "ReLU", "config": {"name": "r", "negative_slope": 0.25, "max_value": 1.0}},
        {"class_name": "Dropout", "config": {"name": "d"}},
        {"class_name": "Softmax", "config": {"name": "s"}},
    ]
    arrays = keras_arrays(sequential(*layers), a=[W0.T, B0], n=[[1.0, 2.0], [0.5, 0.0], [2.0, 3.0]])
    z = (W0 @ [1, 2] + B0 - [0.5, 0]) / np.sqrt([2.5, 3.5]) + [1, 2]
    z = np.minimum(np.maximum(z, z / 4), 1)
    assert outputs_at(lowered(read_keras(arrays, False, True)), [1, 2]) == pytest.approx(z)
    assert outputs_at(lowered(read_keras(arrays, False, False)), [1, 2]) == pytest.approx(np.exp(z) / np.exp(z).sum())


def test_a_functional_keras_model_follows_its_wiring():
    def read(source, keywords):
        model = sequential(dense("a", 2, "relu"), dense("b", 1, "linear")) | {"class_name": "Functional"}
        model["config"] |= {"input_layers": [["in", 0, 0]], "output_layers": [["b", 0, 0]]}
        for layer, before in zip(model["config"]["layers"][1:], ["in", source], strict=True):
            layer["inbound_nodes"] = [[[before, 0, 0, keywords]]]
        return lowered(read_keras(keras_arrays(model, a=[W0.T, B0], b=[W1.T, B1]), False, False))

    assert read("a", {}).digest == EXPECTED.digest
    assert read("in", {}).digest == network_of((W1, B1)).digest
    with pytest.raises(InputError, match="training"):
        read("a", {"training": True})


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"class_name": "GRU", "config": {"name": "a"}}, r"'a' \(GRU\).*not supported"),
        (dense("a", 2, "relu") | {"module": "mine"}, "custom layers"),
        (dense("a", 2, {"config": "relu"}), "custom activations"),
        (dense("a", 2, "sparsemax"), "sparsemax"),
        (dense("a", 2, "relu", use_bias=False), "2 arrays"),
        (dense("a", 2, "relu", dtype={"config": {"mode": "int8"}}), "quantised"),
    ],
)
def test_other_keras_layers_are_refused_by_name(layer, message):
    with pytest.raises(InputError, match=message):
        read_keras(keras_arrays(sequential(layer), a=[W0.T, B0]), False, False)


@pytest.mark.parametrize("fault", ["too large", "link", "another file"])
def test_h5_weights_must_be_small_and_in_the_file(tmp_path, fault):
    with h5py.File(write_h5(tmp_path / "m.h5"), "a") as file:
        group = file["model_weights/a/x"]
        del group["kernel"]
        if fault == "link":
            group["kernel"] = h5py.ExternalLink(str(write_h5(tmp_path / "other.h5")), "model_weights/a/x/kernel")
        elif fault == "too large":
            group.create_dataset("kernel", (10**6, 10**6), "f4", chunks=(8, 8))
        else:
            (tmp_path / "raw").write_bytes(bytes(16))
            group.create_dataset("kernel", (2, 2), "f4", external=[(str(tmp_path / "raw"), 0, 16)])
    with pytest.raises(InputError, match=fault):
        read_model(tmp_path / "m.h5")


def test_an_npz_is_neither_unpickled_nor_inflated(tmp_path):
    np.savez(tmp_path / "m.npz", W0=cells(W0, W1))
    with pytest.raises(InputError, match="pickle"):
        read_model(tmp_path / "m.npz")
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive, archive.open("W0.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with pytest.raises(InputError, match="too large"):
        read_model(tmp_path / "m.npz")


def test_a_crash_of_the_decoder_is_a_refusal(tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setattr(decoder, "__file__", str(tmp_path / "crash.py"))
    with pytest.raises(InputError, match="crashed"):
        read_model(write_h5(tmp_path / "m.h5"))


def test_a_mat_file_with_an_unknown_number_type_is_refused(tmp_path):
    """SciPy indexes a table with that type unchecked, and can crash."""
    path = tmp_path / "m.mat"
    savemat(path, {"A": W0, "b": B0, "c": W1})
    doubles = np.array([9, W0.nbytes], "u4").tobytes()
    path.write_bytes(path.read_bytes().replace(doubles, np.array([0, W0.nbytes], "u4").tobytes()))
    with pytest.raises(InputError):
        read_model(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.pt", b"x", "torch.onnx.export"),
        ("m.pkl", b"x", "model_file"),
        ("m.txt", b"x", r"\.onnx, \.nnet"),
        ("m.onnx", b"", "empty"),
        ("m.onnx", None, "No such file"),
        *(
            (f"m.{suffix}", b"\xff not a model" * 20, "cannot read")
            for suffix in ("onnx", "nnet", "mat", "npz", "h5", "keras")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_refused(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / name)


def test_options_that_do_not_apply_are_refused(tmp_path):
    (tmp_path / "m.nnet").write_text(NNET)
    for source in Model().save(tmp_path), tmp_path / "m.nnet", EXPECTED:
        for option, value in ("activation", "relu"), ("logits", True):
            with pytest.raises(InputError, match=f"--{option}"):
                read_model(source, **{option: value})


def test_reading_onnx_imports_no_heavy_package(tmp_path):
    code = "import sys, checker.readers as r; r.read_model(sys.argv[1]); print(*sys.modules); import onnx"
    run = subprocess.run(
        [sys.executable, "-c", code, Model().save(tmp_path)], capture_output=True, text=True, check=True
    )
    assert "checker.readers.models.onnx" in run.stdout.split()
    assert not {"onnx", "scipy", "h5py"} & set(run.stdout.split())


def test_layers_in_a_grid_of_cells_have_no_clear_order(tmp_path):
    savemat(tmp_path / "m.mat", {"weights": cells(W0, W0.T, 2 * W0, W1).reshape(2, 2)})
    with pytest.raises(InputError, match="one row or one column"):
        read_model(tmp_path / "m.mat", "relu")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_read_without_a_further_process(tmp_path, monkeypatch, save):
    monkeypatch.delattr(subprocess, "run")
    save(tmp_path / "m.npz", **ARRAYS | {"W0": np.asfortranarray(W0, ">f8")})
    assert read_model(tmp_path / "m.npz", "relu").digest == EXPECTED.digest


@pytest.mark.parametrize(
    ("descr", "shape", "method", "message"),
    [
        ("<f8", (2, 2), zipfile.ZIP_STORED, "EOF"),
        ("<U0", (10**12,), zipfile.ZIP_STORED, "size 0"),
        ("<f8", (10**12, 0), zipfile.ZIP_STORED, "too large"),
        ("<f8", (1,) * 5000, zipfile.ZIP_DEFLATED, "is large"),
        ("<c16", (0,), zipfile.ZIP_STORED, "real numbers"),
        ("<f8", (0,), zipfile.ZIP_BZIP2, "savez_compressed"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_npz_with_an_impossible_member_is_refused(tmp_path, descr, shape, method, message):
    with zipfile.ZipFile(tmp_path / "m.npz", "w", method) as archive, archive.open("W0.npy", "w") as member:
        np.lib.format.write_array_header_2_0(member, {"descr": descr, "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "m.npz")


@pytest.mark.parametrize("limit", ["decoder.BYTES", "npz.MEMBERS"])
def test_an_npz_past_a_limit_is_refused_before_it_is_inflated(tmp_path, monkeypatch, limit):
    np.savez_compressed(tmp_path / "m.npz", **ARRAYS)
    monkeypatch.setattr(f"checker.readers.models.{limit}", 3)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(InputError, match="too large"):
        read_model(tmp_path / "m.npz", "relu")


def test_a_normalized_nnet_is_the_bare_network():
    assert read_nnet(NNET).clipping == ((0, 10), (-1, 1))
    bare = lowered(read_nnet(NNET, normalized=True))
    assert bare.digest == EXPECTED.digest and bare.trace.clipping is None


@pytest.mark.parametrize("option", [{"normalized": True}, {"input_shape": ((1, 2),)}])
def test_an_option_for_another_format_is_refused(tmp_path, option):
    for source in write_h5(tmp_path / "m.h5"), EXPECTED:
        with pytest.raises(InputError, match="not apply"):
            read_model(source, **option)


@pytest.mark.parametrize(("name", "message"), [("masked_softmax.keras", "'mask'"), ("frozen_gain.h5", "out of order")])
def test_keras_files_that_mean_another_function_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_model(Path(__file__).parent / "files" / name)


@pytest.mark.parametrize(
    "call",
    [
        lambda value: [["in", 0, 0, {"mask": value}]],
        lambda value: ["in", 0, 0, {"other": value}],
        lambda value: {"args": [{"keras_history": ["in", 0, 0]}], "kwargs": {"mask": value, "training": False}},
        lambda value: {"args": [{"keras_history": ["in", 0, 0]}, value], "kwargs": {}},
    ],
)
def test_a_keras_call_has_no_further_argument(call):
    def read(value):
        model = sequential({"class_name": "Softmax", "config": {"name": "s"}, "inbound_nodes": [call(value)]})
        model["config"] |= {"input_layers": [["in", 0, 0]], "output_layers": [["s", 0, 0]]}
        return lowered(read_keras(keras_arrays(model | {"class_name": "Functional"}), False, False))

    assert read(None).outputs == 2
    for value in False, [[True, False]]:
        with pytest.raises(InputError, match="called with the argument"):
            read(value)


def test_keras_settings_and_the_order_of_layers_are_checked():
    with pytest.raises(InputError, match="setting 'gain'"):
        read_keras(keras_arrays(sequential(dense("a", 2, "relu", gain=0)), a=[W0.T, B0]), False, False)
    model = sequential(dense("a", 2, "relu"), dense("b", 2, "relu"))
    with pytest.raises(InputError, match="another order"):
        read_keras(keras_arrays(model, b=[W0.T, B0], a=[W0, B0]), False, False)
