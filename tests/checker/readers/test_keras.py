"""Keras files against what Keras itself computed for them."""

import json
import tarfile

import numpy as np
import pytest

from checker.errors import InputError
from checker.readers import read_model
from checker.readers.models import decoder
from checker.readers.models.keras import read_keras
from checker.readers.models.lowering import lowered
from tests.checker.readers.graphs import outputs_at
from tests.checker.readers.keras_models import STORED
from tests.checker.readers.test_formats import B0, W0, dense, keras_arrays, sequential

with tarfile.open(STORED) as archive:
    EXPECTED = json.load(archive.extractfile("expected.json"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with tarfile.open(STORED) as archive:
        archive.extractall(path := tmp_path_factory.mktemp("keras"), filter="data")
    return path


def decoded(path):
    """In this process, which is far quicker."""
    return {name: np.asarray(a) for name, a in (decoder._keras if path.suffix == ".keras" else decoder._h5)(path)}


def layer(kind, name, **config):
    return {"class_name": kind, "config": {"name": name, **config}}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_computes_what_keras_does(folder, name):
    network = lowered(read_keras(decoded(folder / name), name.endswith(".keras"), False))
    for x, y in zip(*EXPECTED[name], strict=True):
        assert outputs_at(network, x) == pytest.approx(y, rel=1e-5, abs=1e-5)


def test_both_formats_give_one_network_and_logits_drop_the_softmax(folder):
    first, second = (read_model(folder / f"nested.{suffix}", logits=True) for suffix in ("keras", "h5"))
    (x, *_), (y, *_) = EXPECTED["nested.keras"]
    odds = np.exp(outputs_at(first, x))
    assert first.digest == second.digest and odds / odds.sum() == pytest.approx(y, rel=1e-5)
    with pytest.raises(InputError, match="--logits does not apply"):
        read_keras(decoded(folder / "activations.keras"), True, True)


def test_all_obstacles_are_named_at_once():
    inner = sequential(layer("LSTM", "l"), layer("Conv2DTranspose", "t", output_padding=[1, 1]))
    others = layer("ReLU", "r", threshold=1), layer("ReLU", "s", threshold=2), dense("a", 2, "hard_shrink", gain=2)
    with pytest.raises(InputError) as refusal:
        read_keras(keras_arrays(sequential(inner, *others, dense("b", 2, "hard_sigmoid"))), False, False)
    for part in "'l' (LSTM)", "'output_padding'", "'r' and 1 more", "'threshold'", "'hard_shrink'", "'gain'", "Keras 2":
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (layer("Softmax", "a", axis=0), "batch axis"),
        (layer("Softmax", "a", axis=None), "batch axis"),
        (layer("Concatenate", "a", axis=-2), "batch axis"),
        (layer("Rescaling", "a", scale=[[1], [2]], offset=0), "shapes"),
        (layer("Normalization", "a", mean=0, variance=-1), "negative"),
        (layer("MaxPooling2D", "a", pool_size=2, padding="valid"), "shapes"),
        (layer("Subtract", "a"), "two operands"),
        (layer("PReLU", "a"), "0 arrays"),
    ],
)
def test_a_layer_that_does_not_fit_its_input_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        read_keras(keras_arrays(sequential(entry)), False, False)


@pytest.mark.parametrize(
    ("owners", "trainable", "message"),
    [("aabb", True, None), ("bbaa", False, None), ("bbaa", True, "order"), ("aabb", False, "order"), ("aacc", 1, "c/")],
)
def test_the_weights_of_a_nested_model_must_be_where_keras_loads_them(owners, trainable, message):
    inner = layer("Sequential", "m", layers=[dense("a", 2, "linear", trainable=trainable), dense("b", 2, "linear")])
    weights = [W0.T, B0, W0, B0] if owners[0] == "a" else [W0, B0, W0.T, B0]
    arrays = keras_arrays(sequential(inner), m=weights)
    arrays |= {f"m/{k} name": np.array(f"{owner}/{('kernel', 'bias')[k % 2]}:0") for k, owner in enumerate(owners)}
    if message is None:
        assert outputs_at(lowered(read_keras(arrays, False, False)), [1, 2]) == pytest.approx(
            W0.T @ (W0 @ [1, 2] + B0) + B0
        )
    else:
        with pytest.raises(InputError, match=message):
            read_keras(arrays, False, False)


def test_a_nested_model_that_keras_2_calls_twice_is_refused(folder):
    with pytest.raises(InputError, match="called twice"):
        read_keras(decoded(folder / "siamese.h5") | {"keras version": np.array("2.15.0")}, False, False)


def test_the_convolutions_of_theano_are_refused(folder):
    arrays = decoded(folder / "3d.h5")
    assert arrays["keras backend"] == "torch"
    with pytest.raises(InputError, match="Theano"):
        read_keras(arrays | {"keras backend": np.array("theano")}, False, False)


def test_wiring_in_a_circle_is_refused():
    model = sequential(layer("Add", "a") | {"inbound_nodes": [[["in", 0, 0], ["a", 0, 0]]]})
    model["config"] |= {"input_layers": ["in", 0, 0], "output_layers": ["a", 0, 0]}
    with pytest.raises(ValueError, match="cycle"):
        read_keras(keras_arrays(model | {"class_name": "Functional"}), False, False)
