"""Small networks and questions for the tests, and the true constant by enumeration."""

from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import strategies as st

from checker.elaborate.floats import dense_image
from checker.kernel import IDENTITY, RELU, Domain, Layer, Network, Norm, Operator, Palette, Question


def network_of(*pairs, activation=RELU, last=IDENTITY):
    """From (weight, bias) pairs."""
    kinds = [activation] * (len(pairs) - 1) + [last]
    return Network(
        tuple(
            Layer(
                Operator.dense(np.array(weight, float)),
                Palette.of(map(Fraction, np.array(bias, float).tolist())),
                Palette.constant(kind, len(bias)),
            )
            for (weight, bias), kind in zip(pairs, kinds, strict=True)
        )
    )


def random_network(widths, seed=0, activation=RELU):
    random = np.random.default_rng(seed)
    shapes = zip(widths[1:], widths, strict=False)
    pairs = [(random.uniform(-1, 1, (n, m)) / m**0.5, random.uniform(-1, 1, n) / m**0.5) for n, m in shapes]
    return network_of(*pairs, activation=activation)


def question_for(network, box=None, norm="inf", output_norm=None, union=(), **more):
    """`box` is one (low, high) for all inputs, or a list of them."""
    if box is not None:
        pairs = box if isinstance(box, list) else [box] * network.inputs
        box = tuple(tuple(None if end is None else Fraction(str(end)) for end in pair) for pair in pairs)
    return Question(network.digest, Domain(box, union), norm, output_norm or norm, **more)


@st.composite
def tiny_networks(draw, activation=RELU, outputs=2):
    """Half of them have small integer weights, so that kinks coincide and lie on the box's faces."""
    widths = [draw(st.integers(1, 3)), *draw(st.lists(st.integers(1, 3), min_size=1, max_size=2))]
    widths.append(draw(st.integers(1, outputs)))
    seed = draw(st.integers(0, 10**6))
    if draw(st.booleans()):
        return random_network(widths, seed, activation)
    random = np.random.default_rng(seed)
    shapes = zip(widths[1:], widths, strict=False)
    pairs = [(random.integers(-2, 3, (n, m)), random.integers(-1, 2, n)) for n, m in shapes]
    return network_of(*pairs, activation=activation)


@st.composite
def tiny_problems(draw, activation=RELU, outputs=2):
    network = draw(tiny_networks(activation, outputs))
    interval = st.tuples(st.sampled_from([-2, -1, -0.3, 0]), st.sampled_from([0, 0.1, 1, 1.5]))
    box = draw(st.none() | st.lists(interval, min_size=network.inputs, max_size=network.inputs))
    return network, question_for(network, box, draw(st.sampled_from(tuple(Norm))), draw(st.sampled_from(tuple(Norm))))


def operator_norm(matrix, norm, output_norm):
    order = {"inf": np.inf, "2": 2, "1": 1}
    if not matrix.size:
        return 0.0
    if norm == "2" and output_norm == "2":
        return np.linalg.norm(matrix, 2)
    if norm == "2":
        return operator_norm(matrix.T, {"inf": "1", "1": "inf"}[output_norm], "2")
    width = matrix.shape[1]
    vertices = np.eye(width) if norm == "1" else np.array(list(product((-1, 1), repeat=width)))
    return np.linalg.norm(vertices @ matrix.T, order[output_norm], axis=1).max()


def true_constant(network, question):
    """For a tiny ReLU network: the steepest pattern that holds on a set with an interior."""
    from scipy.optimize import linprog

    free = question.free_inputs(network.inputs)
    box = [[None if end is None else float(end) for end in pair] for pair in question.domain.hull(network.inputs)]
    moving = [i for i, (low, high) in enumerate(box) if low is None or low != high]

    def has_interior(rows):
        rows = [row for row in rows if abs(row[moving]).sum() > 1e-12 or row[:-1] @ anchor + row[-1] < -1e-12]
        if not rows:
            return True
        rows = np.array(rows)
        inequalities = np.c_[-rows[:, :-1], np.ones(len(rows))]
        found = linprog([0] * network.inputs + [-1], inequalities, rows[:, -1], bounds=[*box, (None, 1)])
        return -found.fun > 1e-9

    def steepest(depth, form, rows):
        if depth == len(network.layers):
            outputs, directions = question.output_matrix(network.outputs), question.direction_matrix(network.inputs)
            jacobian = dense_image(outputs) @ form[:, :-1] @ dense_image(directions)
            return operator_norm(jacobian, question.norm, question.output_norm)
        layer = network.layers[depth]
        z = dense_image(layer.weight) @ form
        z[:, -1] += [float(bias) for bias in layer.bias]
        best = 0.0
        for signs in product(*((1, -1) if kind == RELU else (0,) for kind in layer.activations)):
            more = [*rows, *(sign * row for sign, row in zip(signs, z, strict=True) if sign)]
            if len(more) == len(rows) or has_interior(more):
                best = max(best, steepest(depth + 1, z * (np.array(signs) >= 0)[:, None], more))
        return best

    anchor = np.array([0.0 if i in moving else low for i, (low, _) in enumerate(box)])
    return steepest(0, np.eye(network.inputs, network.inputs + 1), []) if free else 0.0
