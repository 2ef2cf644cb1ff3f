import numpy as np

from certify.model.scaling import problem_for
from checker.kernel.rules.crown import root
from tests.certify.kernel import tree_bound
from tests.networks import network_of


def posed(network, question):
    problem = problem_for(network, question)
    return problem, root(problem)


def proved(problem, proof):
    """What the kernel makes of the proof, in the model's units."""
    bound = tree_bound(problem, proof.nodes)
    assert bound == proof.bound * problem.unit
    return bound


def convolutional(length=300):
    """Two convolutions of stride 1 and 3, wide enough to be stored as sparse matrices, and a dense layer."""
    random = np.random.default_rng(0)
    first, second = (sum(c * np.eye(length, k=k) for k, c in enumerate(random.normal(size=3))) for _ in range(2))
    weights = first, second[::3], random.normal(size=(2, length // 3))
    return network_of(*((weight, np.zeros(len(weight))) for weight in weights))
