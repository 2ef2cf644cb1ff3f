"""Models that live in Python, and the summary of a model as read."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

import certify
from certify.model.agreement import compare
from certify.sources import model_file
from certify.tasks.inspect import inspect
from checker.errors import InputError
from checker.readers import read_model
from checker.readers.models import npz
from tests.checker.readers.graphs import Model, outputs_at
from tests.checker.readers.test_formats import B0, B1, EXPECTED, W0, W1

X = np.random.default_rng(0).normal(size=(12, 3))


def test_a_list_of_arrays_is_saved_under_its_digest(tmp_path):
    path = model_file([(W0, B0), (W1.tolist(), B1)], tmp_path, "relu")
    assert path == tmp_path / f"model-{EXPECTED.digest[:8]}.npz"
    assert read_model(path).digest == EXPECTED.digest


def test_bounding_a_list_of_arrays_reads_its_file_once(monkeypatch):
    reads, unpack = [], npz.unpack
    monkeypatch.setattr(npz, "unpack", lambda data: reads.append(data) or unpack(data))
    result = certify.bound([(W0, B0), (W1, B1)], activation="relu")
    assert reads == [result.model_bytes] and result.network.digest == EXPECTED.digest


@pytest.mark.parametrize(
    ("model", "activation", "message"),
    [
        ([(W0, B0), (W1, B1)], None, "activation="),
        ([W0, W1], "relu", "pair"),
        ([(W0, B0), (W1.T, B1)], "relu", "layer 1"),
        ([([[1, 2], [3]], B0)], None, "array of numbers"),
        (MLPRegressor(), None, "fitted"),
        (MLPRegressor(), "relu", "does not apply"),
        ({}, None, "load_state_dict"),
    ],
)
def test_a_model_that_cannot_be_read_writes_nothing(tmp_path, model, activation, message):
    with pytest.raises(InputError, match=message):
        model_file(model, tmp_path, activation)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("classes", "activation"), [(0, "tanh"), (2, "logistic"), (3, "relu")])
def test_a_scikit_learn_mlp_is_the_function_that_it_predicts(tmp_path, classes, activation):
    model = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=(4, 3), activation=activation, max_iter=3, random_state=0
    )
    model.fit(X, np.arange(12) % (classes or 5))
    expected = model.predict_proba(X[:1])[0, classes == 2 :] if classes else model.predict(X[:1])
    assert outputs_at(read_model(model_file(model, tmp_path)), X[0]) == pytest.approx(expected)


@pytest.mark.slow
def test_a_torch_module_is_exported_with_nothing_folded(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    nn = torch.nn
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.GELU(), nn.Dropout(), nn.Linear(4, 2), nn.SiLU())
    with pytest.raises(InputError, match="eval"):
        model_file(module, tmp_path)
    network = read_model(model_file(module.eval(), tmp_path))
    assert {kind.name for kind in network.smooth} == {"gelu", "silu"} and any(
        layer.irrational for layer in network.layers
    )
    assert outputs_at(network, X[0]) == pytest.approx(module(torch.tensor(X[:1]).float())[0].tolist(), abs=1e-5)

    module.register_forward_hook(lambda _, x, y: y if torch.compiler.is_exporting() else 2 * y)
    with pytest.raises(InputError, match="changed the model"):
        model_file(module, tmp_path)


def test_inspection_counts_stable_units_and_asks_onnxruntime(tmp_path):
    m = Model()
    m("Softmax", m("Relu", m("Add", "x", [0.0, 5.0])))
    result = inspect(m.save(tmp_path), ((Fraction(-1), Fraction(1)),) * 2, logits=True)
    (layer,) = result.layers
    assert (layer.activations, layer.relus, layer.stable) == ({"relu": 2}, 2, 1)
    assert result.comparison.agrees
    assert inspect(EXPECTED).layers[0].stable is None


def test_a_comparison_notices_another_function():
    assert compare(EXPECTED, lambda x: outputs_at(EXPECTED, x), 1e-7).agrees
    assert not compare(EXPECTED, lambda x: 1.01 * outputs_at(EXPECTED, x), 1e-7).agrees


@pytest.mark.parametrize(
    "task",
    [
        lambda model, **options: certify.bound(model, **options).certificate,
        lambda model, **options: certify.sensitivity(model, **options).certificate,
        lambda model, **options: certify.radius(model, [[0.05, 0.05]], threshold=5, **options).certificate,
        lambda model, **options: certify.loop(model, {"A": np.eye(2) / 2, "B": [0, 0.001]}, **options).certificate,
        lambda model, **options: certify.compare(model, ["product"], **options).rows[0].result.certificate,
    ],
    ids=["bound", "sensitivity", "radius", "loop", "compare"],
)
def test_a_list_of_layers_takes_an_activation_per_layer(task):
    certificate = task([(W0, B0), (W1, B1)], activation=["ReLU", "linear"], box=(-1, 1))
    assert certificate["claim"]["digest"] == EXPECTED.digest and certificate["claim"]["activation"] is None


def test_options_that_do_not_apply_to_a_model_are_refused(tmp_path):
    layers = [(W0, B0), (W1, B1)]
    for option in {"normalized": True}, {"input_shape": (1, 2)}:
        with pytest.raises(InputError, match="does not apply"):
            certify.bound(layers, activation="relu", **option)
    with pytest.raises(InputError, match="a list of layers alone"):
        certify.bound(model_file(layers, tmp_path, "relu"), activation=["relu", "linear"])
