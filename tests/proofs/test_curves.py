"""The verified checker's smooth functions: the kernel's integers from true hints, and nothing from false ones."""

import copy
from fractions import Fraction
from random import Random

import pytest

from checker.command import verified
from checker.errors import Rejected
from tests.checker.kernel import forge
from tests.checker.kernel.model.test_graphs import EVERYWHERE, smooth
from tests.networks import network_of
from tests.proofs.both import agree, both_prove_exactly, claiming, objection

SINGULAR = [smooth("log"), smooth("sqrt"), smooth("rsqrt"), smooth("reciprocal"), smooth("power", "-3/2")]
CURVES = [*EVERYWHERE, smooth("gelu", "5/4"), smooth("gelu_tanh"), smooth("power", 1), *SINGULAR]


def posed(random, curve, defaults, bits=30, reach=2, rule="linear"):
    """Two layers of the curve, so that the values of the first decide the slopes of the second."""

    def entries(count, low, high):
        return [Fraction(random.uniform(low, high)).limit_denominator(999) for _ in range(count)]

    if curve in SINGULAR:
        first, second = ([entries(2, 0.1, 0.3) for _ in range(2)] for _ in range(2))
        layers = (first, entries(2, 0.7 * reach, reach)), (second, entries(2, 20, 30))
    else:
        layers = [([entries(2, -1, 1) for _ in range(2)], entries(2, -reach, reach)) for _ in range(2)]
    network = network_of(*layers, ([entries(2, -1, 1)], [0]), activation=curve)
    certificate = forge.certificate(network, 0, [{"rule": rule}], bits=bits, box=(-reach / 2, reach))
    certificate["arithmetic"]["defaults"] = defaults
    return network, claiming(certificate, upper=forge.kernel_bound(network, certificate))


@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_both_prove_the_same_bound_on_each_curve(curve):
    seed = CURVES.index(curve)
    network, certificate = posed(Random(seed), curve, 1 + seed % 3, (16, 30, 70, 44)[seed % 4])
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))


@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_the_verified_checker_encloses_each_curve_as_tightly_as_the_kernel(curve):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=curve)
    witness = [Fraction(1, 3)], [Fraction(7, 2)]
    ends = [network.at(point)[0][0] for point in witness]
    slope = abs(ends[1] - ends[0]) / (witness[1][0] - witness[0][0])
    certificate = forge.certificate(network, 10**4, witness=witness, box=(0.25, 4))
    assert agree(network, claiming(certificate, lower=slope - Fraction(1, 2**160)))
    assert not agree(network, claiming(certificate, lower=slope + Fraction(1, 2**160)))


@pytest.mark.parametrize(
    ("curve", "box"),
    [(smooth("log"), (0, 1)), (smooth("sqrt"), (-2, -1)), (smooth("reciprocal"), (-1, 1)), (smooth("exp"), None)],
    ids=str,
)
def test_neither_bounds_a_curve_with_no_constant(curve, box):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=curve)
    certificate = forge.certificate(network, 2**200, box=box)
    assert not agree(network, certificate)


def _scaled(size, column, share):
    """Scale one column of a flat table."""

    def forged(numbers):
        numbers[column::size] = [int(n * share) for n in numbers[column::size]]

    return forged


@pytest.mark.parametrize(
    ("defaults", "key", "forged"),
    [
        *((2, "cells", _scaled(6, column, 0.9)) for column in range(1, 6)),
        *((1, "points", _scaled(5, column, 0.5)) for column in (2, 4)),
        (2, "turns", list.clear),
    ],
)
def test_a_false_hint_proves_nothing(monkeypatch, defaults, key, forged):
    """The slope of the sigmoid is 1/4 at 0, which is no cut. A checker that believed these hints would miss it."""
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=smooth("sigmoid"))
    certificate = forge.certificate(network, "1/4", bits=40, box=(-1, 2))
    certificate["arithmetic"]["defaults"] = defaults
    assert agree(network, certificate)
    hints = copy.deepcopy(verified.hints(certificate, network))
    forged(hints[0]["tables"][0][key])
    monkeypatch.setattr(verified, "hints", lambda *_: hints)
    if key == "cells":
        assert objection(verified.run, claiming(certificate, upper=1), network)
    else:
        assert verified.run(certificate, network)
        with pytest.raises(Rejected, match="do not reach"):
            verified.run(claiming(certificate, upper="0.2499999"), network)


@pytest.mark.parametrize("hints", [[], {"name": 1}, [{"name": "tanh", "tables": [{"bits": 30, "cells": ["x"]}]}]])
def test_without_hints_the_bound_is_nearly_the_same(monkeypatch, hints):
    network, certificate = posed(Random(0), smooth("tanh"), 2)
    monkeypatch.setattr(verified, "hints", lambda *_: hints)
    upper = Fraction(certificate["claim"]["upper"])
    assert not objection(verified.run, claiming(certificate, upper=upper * Fraction("1.001")), network)
    assert objection(verified.run, claiming(certificate, upper=upper * Fraction("0.999")), network)
