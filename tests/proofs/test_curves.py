"""The verified checker's smooth functions: the kernel's integers from true hints, and nothing from false ones."""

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


def posed(random, curve, defaults, bits=30):
    """Two layers of the curve, so that the values of the first decide the slopes of the second."""

    def entries(count, low, high):
        return [Fraction(random.uniform(low, high)).limit_denominator(999) for _ in range(count)]

    if curve in SINGULAR:
        first, second = ([entries(2, 0.1, 0.3) for _ in range(2)] for _ in range(2))
        layers = (first, entries(2, 1.4, 2)), (second, entries(2, 20, 30))
    else:
        layers = [([entries(2, -1, 1) for _ in range(2)], entries(2, -2, 2)) for _ in range(2)]
    network = network_of(*layers, ([entries(2, -1, 1)], [0]), activation=curve)
    certificate = forge.certificate(network, 0, bits=bits, box=(-1, 2))
    certificate["arithmetic"]["defaults"] = defaults
    return network, claiming(certificate, upper=forge.kernel_bound(network, certificate))


@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_both_prove_the_same_bound_on_each_curve(curve):
    seed = CURVES.index(curve)
    network, certificate = posed(Random(seed), curve, 1 + seed % 3, (16, 30, 70, 44)[seed % 4])
    both_prove_exactly(network, certificate, Fraction(certificate["claim"]["upper"]))


@pytest.mark.parametrize(
    ("curve", "box"),
    [(smooth("hardswish"), (-4, 4)), (smooth("silu", 2, 5), (-3e5, 1e20)), (smooth("sin"), (1e6, 1e6 + 5))],
    ids=str,
)
def test_hints_pass_where_flint_is_exact_and_far_from_zero(curve, box):
    """The second layer's slope depends on the least value of the first."""
    network = network_of(([[1]], [0]), ([[-1]], [0]), ([[1]], [0]), activation=curve)
    certificate = forge.certificate(network, 0, bits=48, box=box)
    certificate["arithmetic"]["defaults"] = 2
    both_prove_exactly(network, certificate, forge.kernel_bound(network, certificate))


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


@pytest.mark.parametrize(
    ("defaults", "box", "key", "columns"),
    [
        *((2, (1, 2), "cells", [column]) for column in range(1, 6)),
        (1, (1, 2), "points", [3, 4]),
        (2, (-1, 2), "turns", []),
    ],
)
def test_a_false_hint_proves_nothing(monkeypatch, defaults, box, key, columns):
    """These hints would hide the sigmoid's steepest slope: at the end 1, or at the turn 0, which is no cut."""
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=smooth("sigmoid"))
    certificate = forge.certificate(network, "1/4", bits=40, box=box)
    certificate["arithmetic"]["defaults"] = defaults
    assert agree(network, certificate)
    hints = verified.extracted.hints(certificate, network)
    table, size = hints[0]["tables"][0], 6 if key == "cells" else 5
    table[key] = [n // 2 if k % size in columns else n for k, n in enumerate(table[key])] if columns else []
    monkeypatch.setattr(verified.extracted, "hints", lambda *_: hints)
    if key == "cells":  # the row fails its test, so nothing is known of its cell
        assert objection(verified.run, claiming(certificate, upper=1), network)
    else:
        assert verified.run(certificate, network)
        with pytest.raises(Rejected, match="do not reach"):
            verified.run(claiming(certificate, upper="0.1966" if key == "points" else "0.2499"), network)


@pytest.mark.parametrize("hints", [[], {"name": 1}, [{"name": "tanh", "tables": [{"bits": 30, "cells": ["x"]}]}]])
def test_without_hints_the_bound_is_nearly_the_same(monkeypatch, hints):
    network, certificate = posed(Random(0), smooth("tanh"), 2)
    monkeypatch.setattr(verified.extracted, "hints", lambda *_: hints)
    upper = Fraction(certificate["claim"]["upper"])
    assert not objection(verified.run, claiming(certificate, upper=upper * Fraction("1.001")), network)
    assert objection(verified.run, claiming(certificate, upper=upper * Fraction("0.999")), network)
