"""Certificates written by hand, and the two verdicts."""

import re
from fractions import Fraction

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.batches import largest_bound
from checker.kernel.claim import Claim
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.network import Layer
from checker.kernel.model.operators import IntegerOperator, Part
from checker.kernel.model.patterns import Dense
from checker.kernel.problem import Problem
from checker.kernel.rules.crown import root
from checker.kernel.theorem import FORMAT, decoded, verify
from tests.networks import network_of, question_for

LINEAR, INTERVAL = {"rule": "linear"}, {"rule": "interval"}

# Units: 0 is x, then 1 and 2 are the ReLUs.
ABSOLUTE = network_of(([[1], [-1]], [0, 0]), ([[1, 1]], [0]))  # |x|
KINKED = network_of(([[1], [-1]], [0, 0]), ([[1, -1]], [0]))  # x, with two kinks that coincide
RAMP = network_of(([[1]], [0]), ([[1]], [0]))  # relu(x)


def affine(weight):
    return network_of((weight, [0] * len(weight)))


def layer_with(layer, activations, bias=None):
    return Layer(layer.weight, Palette.of(map(Fraction, bias or layer.bias)), Palette.of(activations))


def integer_operator(rows):
    entries = Integers.of(rows)
    height, width = entries.shape
    return IntegerOperator(entries.shape, [Part(np.arange(height), np.arange(width), Dense(height, width), entries)])


def kernel_bound(network, document, advisor=None):
    """What the proof proves, whatever the claim says."""
    proof = decoded(network, document)[2]
    return (
        largest_bound(proof, root(proof.problem), advisor, lambda task, count: map(task, range(count)))
        * proof.problem.unit
    )


def unscaled(network, bits=16, ranges="linear"):
    units = network.inputs + sum(layer.width for layer in network.layers)
    return {"bits": bits, "defaults": 1, "ranges": ranges, "units": [0] * units, "directions": 0, "outputs": 0}


def posed(network, box=None, **question):
    problem = Problem(network, question_for(network, box, **question), unscaled(network))
    return problem, root(problem).region


def certificate(network, upper, proof=(LINEAR,), lower=0, witness=None, bits=16, ranges="linear", **question):
    return {
        "format": FORMAT,
        "claim": Claim(question_for(network, **question), Fraction(lower), Fraction(upper)).to_json(),
        "witness": witness and {key: [str(entry) for entry in point] for key, point in zip("xy", witness, strict=True)},
        "arithmetic": unscaled(network, bits, ranges),
        "proof": [dict(node) for node in proof],
    }


def node(rule, cases, **more):
    return {"rule": rule, "cases": cases, **more}


def split(unit):
    return node("split", 2, unit=unit)


def empty(multipliers):
    return {"rule": "empty", "multipliers": {str(unit): str(value) for unit, value in multipliers.items()}}


def sos(bound, multipliers, *cuts, **more):
    first = {"multipliers": {name: str(value) for name, value in multipliers.items()}}
    leaf = {"rule": "sos", "bound": str(bound), "bits": 24, "factor_bits": 0, "bilinear": False}
    return leaf | {"cuts": [first, *cuts]} | more


def accept(network, document, **options):
    assert verify(network, document, **options).to_json() == document["claim"]


def reject(network, document, reason, **options):
    """The reason shows that the rule under test did the rejecting."""
    with pytest.raises(Rejected, match=re.escape(reason)):
        verify(network, document, **options)


def proves_exactly(network, upper, proof, **question):
    accept(network, certificate(network, upper, proof, **question))
    reject(network, certificate(network, upper - Fraction(1, 2**80), proof, **question), "do not reach the upper bound")
