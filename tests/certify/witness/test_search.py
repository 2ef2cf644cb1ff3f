"""The witness search on a network that is large enough for long ascents in single precision."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from certify.witness import probes, search
from certify.witness.probes import Prober
from certify.witness.search import WitnessSearch
from checker.kernel.rules.crown import root
from tests.checker.readers.graphs import Model
from tests.networks import question_for


@cache
def network():
    normal, model, x = np.random.default_rng(0).normal, Model((1, 2, 16, 16)), "x"
    for channels, stride in (2, 1), (8, 2), (8, 1):
        weight = normal(size=(8, channels, 3, 3)) / (4 * channels) ** 0.5
        x = model("Relu", model("Conv", x, weight, normal(size=8) / 8, pads=[1] * 4, strides=[stride] * 2))
    model("MatMul", model("Flatten", x), normal(size=(512, 3)) / 20)
    return model.network()


def search_for(box, norm="inf"):
    problem = problem_for(network(), question_for(network(), box, norm), ranges="interval")
    return WitnessSearch(problem, root(problem).region)


@pytest.fixture(autouse=True)
def large(monkeypatch):
    for module in probes, search:
        monkeypatch.setattr(module, "LARGE", 1000)


@pytest.mark.parametrize(("box", "norm"), [((0.1, 0.7), "inf"), (None, "2"), ((0, None), "inf")])
def test_the_first_witness_beats_random_gradients_and_holds_exactly(box, norm):
    witnesses = search_for(box, norm)
    prober = witnesses.prober
    assert prober.quick.width.dtype == np.float32
    random = prober.probe(prober.sample(300), rounds=8).value.max()
    witnesses.begin(Budget())
    estimate = witnesses.estimate
    assert float(witnesses.settle() / witnesses.problem.unit) >= 0.999 * estimate > 1.1 * random


def test_a_box_that_single_precision_cannot_resolve_keeps_double():
    prober = search_for((0.5, 0.500001)).prober
    assert prober.quick is prober


def test_many_points_are_probed_in_parts(monkeypatch):
    problem = search_for((0, 1)).problem
    points, y = Prober(problem).sample(5), np.eye(3)[[0, 1, 2, 0, 1]]
    whole = Prober(problem).probe(points, y)
    monkeypatch.setattr(probes, "HELD", 1)
    assert Prober(problem).probe(points, y).value == pytest.approx(whole.value)


@pytest.mark.parametrize(
    ("needs", "seconds", "one_of_many", "found"),
    [(20, 5, False, False), (20, 50, False, True), (1, 0, False, True), (1, 0, True, False)],
)
def test_a_slow_witness_is_made_only_if_it_fits(needs, seconds, one_of_many, found):
    witnesses = search_for((0, 1))
    witnesses.sample(4, Budget())
    witnesses.settle_seconds = needs
    witnesses.forgo_unless_within(seconds, one_of_many)
    assert (witnesses.settle() > Fraction(0)) == found
