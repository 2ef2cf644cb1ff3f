"""The two checkers prove the same bounds on values, to the last bit.

The program proves values only for radii. So each test asks whether a point keeps its class, where the threshold of
a single output lies just above the kernel's bound, or on it.
"""

from fractions import Fraction
from functools import partial
from random import Random

import numpy as np
import pytest

from checker.command import verified
from checker.command.verified.radii import unpacked
from checker.elaborate.advisor import advise
from checker.elaborate.packing import pack
from checker.elaborate.sealing import with_seal
from checker.errors import Rejected
from checker.kernel import IDENTITY, Domain, Layer, Network, Norm, Operator, Palette, Smooth, Values
from checker.kernel.problem import Problem
from checker.kernel.proof import VALUE_RULES, decode
from checker.kernel.rules.sector import Sector
from tests.checker.kernel.forge import unscaled
from tests.checker.kernel.rules.test_sector import PLANS, layers_for
from tests.convolutional import convolutional_scene
from tests.networks import question_for, random_network
from tests.proofs.both import objection
from tests.proofs.proofs import _candidates, _network

ROWS, TINY = [{0: 1}], Fraction(1, 2**300)


def summed(network):
    weight = Operator.from_rows(network.outputs, [{k: Fraction(1 - 2 * (k % 2)) for k in range(network.outputs)}])
    return Network((*network.layers, Layer(weight, Palette.constant(Fraction(0), 1), Palette.constant(IDENTITY, 1))))


def sealed_values(network, box, norm, arithmetic, plan):
    """What the proofs share, as the kernel has it and as it is written."""
    question, shared = question_for(network, box, norm, "inf"), {"arithmetic": arithmetic, "layers": None}
    if plan and (layers := layers_for(Problem(network, question, arithmetic), PLANS[plan], 24)):
        shared["layers"] = with_seal(layers, partial(Values, network, question, shared | {"layers": layers}))
    return Values(network, question, shared), shared


def random_leaf(random, problem, case, shared):
    def hint(size):
        places = random.choice((8, 16))
        return [
            places,
            pack(np.array([random.randint(-size << places, size << places) // 8 for _ in range(problem.size)])),
        ]

    leaf = {"rule": "value"} | {key: hint(8) for key in ("slopes", "shifts") if random.random() < 0.4}
    if shared["layers"] and not problem.network.smooth and random.random() < 0.8:
        leaf |= {"anchor": hint(2), "weights": [random.randint(0, problem.one) // random.choice((1, 100))]}
        own = random.random() < 0.3 and not case.region.empty[0] and layers_for(problem, bits=24)
        if own and not objection(Sector.of, own, problem, case.region, advise):
            leaf["sector"] = with_seal(own, partial(Sector.of, own, problem, case.region))
    return leaf


def random_tree(random, problem, case, shared, leaves):
    for node in _candidates(random, problem, case) if leaves > 1 else ():
        if node["rule"] == "empty":
            return [node]
        try:
            children = decode({"cases": 1} | node, problem, VALUE_RULES).cases(problem, case)
        except Rejected:
            continue
        below = [random_tree(random, problem, child, shared, (leaves - 1) // len(children)) for child in children]
        return [node | {"cases": len(children)}, *(node for nodes in below for node in nodes)]
    return [random_leaf(random, problem, case, shared)]


def keeps_class(values, shared, centre, radius, proof, threshold):
    """Whether the program accepts that the output stays below the threshold."""
    network, question = values.problem.network, values.problem.question
    sample = {"point": [*map(str, centre)], "label": None, "class": 0, "radius": str(radius), "upper": None}
    box = question.domain.to_json()["box"]
    claim = {"digest": network.digest, "norm": question.norm.value, "box": box, "valid": box, "smallest": False}
    entry = proof and unpacked({"radius": str(radius), "rivals": [1], "proof": proof}, values.problem.size)
    document = {
        "format": "radii",
        "claim": claim | {"threshold": str(threshold), "samples": [sample], "accuracies": []},
        "ball": None,
        "proofs": [],
        "shared": shared,
        "evidence": [{"value": entry, "attack": None}],
    }

    def replay(recorded):
        own = Values(recorded, question, shared)
        return proof and own.verify(Domain.around(centre, radius, question.norm, question.domain.box), ROWS, proof)

    return objection(verified.run, document, network, replay) is None


def assert_same_bound(random, values, shared, leaves):
    network, question = values.problem.network, values.problem.question
    ends = [
        (-1 if low is None else low, 1 if high is None else high) for low, high in question.domain.hull(network.inputs)
    ]
    centre = [low + (high - low) * Fraction(random.randint(0, 7), 7) for low, high in ends]
    radius, ranges = Fraction(1, random.choice((1, 3, 20))), random.choice(("linear", "interval"))
    domain = Domain.around(centre, radius, question.norm, question.domain.box)
    proof = {"ranges": ranges, "nodes": random_tree(random, *values.start(domain, ROWS, ranges), shared, leaves)}
    upper, keeps = values.verify(domain, ROWS, proof).upper, partial(keeps_class, values, shared, centre, radius)
    assert keeps(proof, upper + TINY)
    assert keeps(proof, upper) == keeps(None, upper)  # only a constant of the shared matrix may still prove it
    if values.sector is not None and (constant := values.constants(ROWS)[0]):
        (middle,), (doubt,) = network.at(centre)
        assert keeps(None, middle + doubt + constant * radius + TINY)
        assert not keeps(None, middle - doubt + constant * radius * (1 - Fraction(1, 2**60)))


@pytest.mark.parametrize("seed", range(36))
def test_both_prove_the_same_bound_on_a_value(seed):
    random = Random(seed)
    while not (network := _network(random)).has_biases:
        pass
    network = summed(network)
    arithmetic = unscaled(network, random.choice((16, 26, 70)))
    arithmetic |= {"units": [random.randint(-2, 2) for _ in arithmetic["units"]], "outputs": random.randint(-2, 2)}
    arithmetic["directions"] = random.randint(-2, 2)
    box = random.choice(
        (None, [(-1, 1), *(random.choice([(-0.3, 0.1), (0, 2), (0.1, 0.1)]) for _ in range(network.inputs - 1))])
    )
    plan = (None, "dense", "diagonal", "sparse")[seed % 4]
    assert_same_bound(
        random, *sealed_values(network, box, list(Norm)[seed % 3], arithmetic, plan), random.choice((1, 8))
    )


@pytest.mark.parametrize(("plan", "seed"), [("periodic", 0), ("periodic", 1), ("spectral", 2)])
def test_both_take_the_same_sector_from_blocks_per_frequency(plan, seed):
    network = summed(convolutional_scene(seed).network)
    values, shared = sealed_values(network, [None, (0, 0.25)][seed % 2], "2", unscaled(network, 30), plan)
    assert plan in {step["kind"] for step in shared["layers"]["steps"]}
    assert_same_bound(Random(seed), values, shared, 1)


@pytest.mark.parametrize("plan", [None, "dense"])
@pytest.mark.parametrize("box", [None, (-1, 1)])
def test_both_prove_the_same_bound_on_a_smooth_network(plan, box):
    network = random_network([2, 3, 3, 1], 1, Smooth("tanh"))
    assert_same_bound(Random(1), *sealed_values(network, box, "2", unscaled(network, 26), plan), 4)
