"""The objects of scikit-learn, Keras and Stable-Baselines3. The last two are tested where they are installed."""

import io

import numpy as np
import pytest
from sklearn import preprocessing as scalers
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import certify
import checker
from certify.sources import model_file
from checker.errors import InputError
from checker.readers import read_model
from tests.checker.readers.graphs import outputs_at

X = np.random.default_rng(0).normal([1000, 0, -3], [100, 0.01, 1], (12, 3))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(*steps, classes=0, **settings):
    last = (MLPClassifier if classes else MLPRegressor)(hidden_layer_sizes=4, max_iter=3, random_state=0, **settings)
    return make_pipeline(*steps, last).fit(X, np.arange(12) % (classes or 5))


@pytest.mark.parametrize(
    ("steps", "classes", "settings"),
    [
        ([scalers.StandardScaler()], 0, {}),
        ([scalers.StandardScaler()], 0, {"loss": "poisson"}),
        ([scalers.StandardScaler(with_mean=False), "passthrough", scalers.RobustScaler(with_scaling=False)], 2, {}),
        ([scalers.MinMaxScaler((-1, 2), clip=True)], 3, {"activation": "tanh"}),
        ([make_pipeline(scalers.MaxAbsScaler(), scalers.RobustScaler())], 0, {"activation": "identity"}),
    ],
)
def test_a_pipeline_is_the_function_that_it_predicts(tmp_path, steps, classes, settings):
    model = fitted(*steps, classes=classes, **settings)
    network = read_model(model_file(model, tmp_path))
    for x in X[0], 3 * X[1] - 2 * X.mean(0):
        expected = model.predict_proba([x])[0, classes == 2 :] if classes else model.predict([x])
        assert outputs_at(network, x) == pytest.approx(expected)


def test_a_pipeline_is_bounded_in_its_own_units_and_checked_from_its_file(tmp_path):
    model = fitted(scalers.StandardScaler(), activation="identity")
    result = certify.bound(model, box=np.stack([X.min(0), X.max(0)], 1))
    slopes = (model[-1].coefs_[0] @ model[-1].coefs_[1])[:, 0] / model[0].scale_
    assert float(result.upper) == pytest.approx(abs(slopes).sum(), rel=1e-4)
    assert checker.check(result.save(tmp_path / "c.json"), tmp_path / result.model).upper == result.upper


def test_a_pipeline_that_computes_something_else_is_noticed(tmp_path):
    model = fitted(scalers.StandardScaler())
    model[0].transform = lambda x: x / model[0].scale_
    with pytest.raises(InputError, match="changed the model"):
        model_file(model, tmp_path)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(scalers.Binarizer(), scalers.StandardScaler(), Ridge()), "Binarizer and Ridge"),
        (make_pipeline(type("StandardScaler", (scalers.StandardScaler,), {})(), MLPRegressor()), "cannot be read"),
        (make_pipeline(scalers.StandardScaler(), MLPRegressor()), "fitted"),
        ({"0.weight": X}, "load_state_dict"),
        (MLPRegressor, "is a class"),
        (X, r"\[\(weight, bias\)\]"),
        (io.BytesIO(), "path"),
        (np.tanh, "export it to ONNX"),
        (None, "not a NoneType"),
    ],
)
def test_an_object_that_cannot_be_read_gets_advice_that_fits(model, message):
    with pytest.raises(InputError, match=message):
        certify.bound(model)


def test_a_keras_model_is_saved_and_compared(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    from tests.checker.readers.keras_models import models

    for name, model in models():
        if name in ("adapted", "named", "siamese", "nested"):
            assert model_file(model, tmp_path).suffix == ".keras"
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "tanh")])
    assert outputs_at(read_model(model_file(model, tmp_path)), X[0]) == pytest.approx(model.predict_on_batch(X[:1])[0])
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.layers[0].call = lambda x, **_: x[:, :2]
    for wrong, message in (model, "changed"), (model.layers[0], "not a model"), (keras.Sequential(), "built"):
        with pytest.raises(InputError, match=message):
            model_file(wrong, tmp_path)


@pytest.mark.parametrize(
    ("algorithm", "task", "settings"),
    [
        ("PPO", "Pendulum-v1", {}),
        ("PPO", "Pendulum-v1", {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("A2C", "CartPole-v1", {}),
        ("SAC", "Pendulum-v1", {"buffer_size": 1, "use_sde": True}),
        ("TD3", "Pendulum-v1", {"buffer_size": 1}),
        ("DQN", "CartPole-v1", {"buffer_size": 1}),
    ],
)
def test_a_policy_is_its_deterministic_action(tmp_path, algorithm, task, settings):
    baselines = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    world = VecNormalize(make_vec_env(task), clip_obs=2, norm_obs=algorithm in ("PPO", "DQN"))
    if world.norm_obs:
        world.obs_rms.update(np.random.default_rng(0).normal(1, 2, (9, *world.observation_space.shape)))
    small = settings | {"policy_kwargs": settings.get("policy_kwargs", {}) | {"net_arch": [8]}}
    model = getattr(baselines, algorithm)("MlpPolicy", world, seed=0, device="cpu", **small)
    if algorithm == "PPO":
        model.policy.action_net.weight.data *= 400  # so that some actions are clipped
    modes = [part.training for part in model.policy.modules()]
    network = read_model(model_file(model.policy if algorithm == "TD3" else model, tmp_path))
    assert modes == [part.training for part in model.policy.modules()]
    for x in np.random.default_rng(1).normal(0, 4, (8, network.inputs)):
        action, ours = model.predict(world.normalize_obs(x), deterministic=True)[0], outputs_at(network, x)
        assert (ours.argmax() if task == "CartPole-v1" else ours) == pytest.approx(action, abs=1e-4)
