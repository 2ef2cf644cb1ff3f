"""The two checkers agree on the steps that take one block per frequency."""

from fractions import Fraction
from random import Random

import pytest

from certify.bounds.ellipsoid import plans
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from checker.elaborate.sealing import seal
from checker.kernel import RELU, verify
from checker.kernel.rules.crown import root
from tests.certify.bounds.ellipsoid.test_circular import generated
from tests.checker.kernel import forge
from tests.checker.kernel.rules import test_wrapping as wrapping
from tests.checker.kernel.rules.test_frequencies import DIFFERENCE, HONEST, RECTIFIED, diagonal, document, images, step
from tests.convolutional import convolutional_scene
from tests.proofs.both import agree, objection
from tests.proofs.test_agreement import mutated


def with_leaf(certificate, **changes):
    return certificate | {"proof": [certificate["proof"][0] | changes]}


def found(network, box, blocks):
    """The search's certificate, sealed."""
    problem = forge.posed(network, box, norm="2")[0]
    chain = Chain(problem, root(problem))
    leaf = EllipsoidPropagation(chain, plans.by_frequencies(chain, 1e6, blocks)).leaf
    assert ("periodic" if blocks else "spectral") in [each["kind"] for each in leaf["steps"]]
    return seal(network, forge.certificate(network, 2**30, [leaf], box=box, norm="2"))


def lowered(certificate, share):
    return with_leaf(certificate, bound=str(Fraction(certificate["proof"][0]["bound"]) * (1 - share)))


@pytest.mark.parametrize("seed", range(6))
def test_both_accept_the_steps_that_the_search_finds(monkeypatch, seed):
    """With strides, dilations, groups, residual blocks and pooling. On the box, some units are dead."""
    monkeypatch.setattr(plans, "LIMITS", (5000, 0))
    network = convolutional_scene(seed, "2", "2", "Relu", 2).network
    certificate = found(network, (0.5, 0.75) if seed % 2 else None, seed % 3 > 0)
    assert agree(network, certificate)
    assert not agree(network, lowered(certificate, Fraction(1, 2**20)))
    random, steps = Random(seed), certificate["proof"][0]["steps"]
    for _ in range(4):
        agree(network, with_leaf(certificate, **mutated(random, {"steps": steps})))


def test_both_accept_circular_padding():
    network = generated(0, "Relu")
    certificate = found(network, None, True)
    assert any("circular" in each.get("before", ()) for each in certificate["proof"][0]["steps"])
    assert agree(network, certificate)


@pytest.mark.parametrize(
    "steps",
    [
        lambda n: [step("spectral", torus=6) | {"numbers": [n]}],
        lambda n: [step("spectral", torus=5) | {"numbers": [n]}],
        lambda n: [step("spectral") | {"numbers": [n]}],
        lambda n: [step("periodic", 1), diagonal() | {"numbers": [n]}],
    ],
)
def test_both_take_the_same_least_form(steps):
    """So they round the roots of unity alike, and pay the same for the frequencies that a small torus leaves out."""
    honest = seal(DIFFERENCE, document(DIFFERENCE, 3, *steps(8 << 40)))

    def attempt(n):
        return with_leaf(honest, steps=document(DIFFERENCE, 3, *steps(n))["proof"][0]["steps"])

    low, high = 1 << 40, 8 << 40
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if objection(verify, DIFFERENCE, attempt(middle)) else (low, middle)
    assert agree(DIFFERENCE, attempt(high))
    assert not agree(DIFFERENCE, attempt(low))


def test_both_judge_mutated_steps_and_forms_alike():
    honest, random = seal(RECTIFIED, document(RECTIFIED, "2.1", *HONEST)), Random(0)
    leaf = honest["proof"][0]
    parts = {"steps": leaf["steps"], "sealed": leaf["sealed"]}
    verdicts = {agree(RECTIFIED, honest | {"proof": [leaf | mutated(random, parts)]}) for _ in range(40)}
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "change",
    [
        {"torus": [12]},
        {"torus": [14]},
        {"before": images([2, 12], order=[0] * 24)},
        {"before": images([2, 12], order=[1, 0, *range(2, 24)])},
        {"before": images([2, 12], circular=True)},
        {"before": images([2, 12], cell=2), "after": images([1, 12], cell=2)},
        {"numbers": [2 << 40]},
    ],
)
def test_both_reject_a_forged_grid(change):
    honest = seal(RECTIFIED, document(RECTIFIED, "2.1", *HONEST))
    steps = document(RECTIFIED, "2.1", HONEST[0], HONEST[1] | change, HONEST[2])["proof"][0]["steps"]
    assert agree(RECTIFIED, honest)
    assert not agree(RECTIFIED, with_leaf(honest, steps=steps))


@pytest.mark.parametrize(
    "network",
    [
        wrapping.chain(wrapping.changed(wrapping.PAD, (-1, 0), 0), wrapping.SUM),
        wrapping.chain(wrapping.changed(wrapping.PAD, (-1, 0), 2), wrapping.SUM),
        wrapping.chain(wrapping.changed(wrapping.PAD, (-1, 5), 2.0**-50), wrapping.SUM),
        wrapping.chain(wrapping.PAD, wrapping.changed(wrapping.SUM, (-1, -1), 0)),
        wrapping.chain(wrapping.PAD, wrapping.SUM, activation=RELU),
    ],
)
def test_both_reject_units_that_share_a_place_but_are_no_copies(network):
    steps, twin = (wrapping.PADDING, wrapping.READING, diagonal(4.001)), wrapping.chain(wrapping.PAD, wrapping.SUM)
    honest = seal(twin, document(twin, "2.01", *steps))
    assert agree(twin, honest)
    assert not agree(network, with_leaf(document(network, "2.01", *steps), sealed=honest["proof"][0]["sealed"]))
