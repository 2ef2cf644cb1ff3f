"""Train the models that lipcert bundles, and write them to certify/examples/.

    python examples/make_models.py

The seeds are fixed, but another BLAS or scikit-learn gives slightly other weights. The certificates about these
models must then be made again.

The digits are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository).
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import solve_discrete_are
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

FOLDER = Path(__file__).resolve().parents[1] / "certify" / "examples"

# A mass of 1 kg on a rod of 1 m, linearised about upright, in Euler steps of 0.05 s.
# The state is (angle in rad, angular velocity in rad/s), and the control a torque in N m.
A = np.array([[1, 0.05], [0.4905, 1]])
B = np.array([[0], [0.05]])
TORQUE = 30
LOOP = "box = [[-0.2, 0.2], [-0.4, 0.4]]\ndisturbance = [0, 0.01]  # bounds on w, added to each step\n"

Layers = list[tuple[np.ndarray, np.ndarray]]


def pendulum() -> Layers:
    """Imitate a linear-quadratic regulator that saturates softly."""
    cost, effort = np.diag([20.0, 1.0]), np.array([[0.02]])
    riccati = solve_discrete_are(A, B, cost, effort)
    gain = np.linalg.solve(effort + B.T @ riccati @ B, B.T @ riccati @ A)[0]
    reach = np.array([0.6, 1.5])
    states = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    model = MLPRegressor(hidden_layer_sizes=(12, 12), solver="lbfgs", alpha=0.05, max_iter=3000, random_state=0)
    model.fit(states, -np.tanh(states * reach @ gain / TORQUE))
    (first, second, last), (bias1, bias2, bias3) = model.coefs_, model.intercepts_
    at_rest = model.predict(np.zeros((1, 2)))
    return [(first / reach[:, None], bias1), (second, bias2), (TORQUE * last, TORQUE * (bias3 - at_rest))]


def policy() -> Layers:
    """For Gymnasium's Pendulum-v1 near upright: imitate a regulator, from the cosine, the sine and the speed."""
    a, b = np.array([[1.0375, 0.05], [0.75, 1]]), np.array([[0.0075], [0.15]])
    riccati = solve_discrete_are(a, b, np.diag([1, 0.1]), effort := np.array([[0.02]]))
    gain = np.linalg.solve(effort + b.T @ riccati @ b, b.T @ riccati @ a)[0]
    angle, speed = (states := np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * [0.8, 2.5]).T
    model = MLPRegressor(
        hidden_layer_sizes=(8,), activation="tanh", solver="lbfgs", alpha=0.5, max_iter=3000, random_state=0
    )
    model.fit(np.c_[np.cos(angle), np.sin(angle), speed], -3 * np.tanh(states @ gain / 3))
    return list(zip(model.coefs_, model.intercepts_, strict=True))


def digits() -> Layers:
    """Pixels in [0, 1], and one logit per digit."""
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(images / 16, labels, random_state=0, stratify=labels)
    model = MLPClassifier(hidden_layer_sizes=(32,), solver="lbfgs", alpha=1, max_iter=2000, random_state=0)
    model.fit(train, train_labels)
    print(f"digits: {model.score(test, test_labels):.1%} of {len(test)} held-out images are right")
    return list(zip(model.coefs_, model.intercepts_, strict=True))


def save(name: str, layers: Layers, activation: str = "Relu") -> None:
    nodes, weights, value = [], [], "input"
    for k, (weight, bias) in enumerate(layers):
        weights.append(numpy_helper.from_array(weight.astype(np.float32), f"weight{k}"))
        weights.append(numpy_helper.from_array(bias.astype(np.float32), f"bias{k}"))
        if k:
            nodes.append(helper.make_node(activation, [value], [value := f"{activation.lower()}{k}"]))
        nodes.append(helper.make_node("Gemm", [value, f"weight{k}", f"bias{k}"], [value := f"dense{k}"]))
    inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", len(layers[0][0])])]
    outputs = [helper.make_tensor_value_info(value, TensorProto.FLOAT, ["batch", len(layers[-1][1])])]
    graph = helper.make_graph(nodes, name, inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model)
    onnx.save(model, FOLDER / f"{name}.onnx")


if __name__ == "__main__":
    save("pendulum", pendulum())
    save("policy", policy(), "Tanh")
    save("digits", digits())
    plant = f"# x+ = A x + B controller(x), for pendulum.onnx; x = (angle, angular velocity)\nA = {A.tolist()}\n"
    (FOLDER / "pendulum.toml").write_text(f"{plant}B = {B.tolist()}\n{LOOP}")
