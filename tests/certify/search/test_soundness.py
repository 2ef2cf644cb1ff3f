"""Whatever the search returns, and whatever the checker accepts after a mutation, is true."""

import copy
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certify.bounds.solver import SolverError
from certify.search.incumbent import Candidate
from checker.elaborate.advisor import advise
from checker.errors import Rejected
from checker.kernel import RELU, Smooth, Witness, verify
from tests.certify.search.helpers import proved
from tests.networks import question_for, random_network, tiny_problems, true_constant

METHODS = st.sampled_from(["auto", "shor", "hr2", "lipsdp", "product", "sample"])


def random_pairs(network, question, count):
    random = np.random.default_rng(0)
    box = [
        (Fraction(-3), Fraction(3)) if low is None else (low, high)
        for low, high in question.domain.hull(network.inputs)
    ]
    for _ in range(count):
        x, far = ([low + (high - low) * Fraction(int(random.integers(9)), 8) for low, high in box] for _ in "xy")
        y = [a + (b - a) / 8 ** int(random.integers(3)) for a, b in zip(x, far, strict=True)]
        if x != y:
            yield Witness(tuple(x), tuple(y))


@given(st.sampled_from([RELU, Smooth("tanh")]).flatmap(tiny_problems), METHODS)
def test_the_exact_slope_between_any_two_points_is_at_most_the_bound(problem, method):
    network, question = problem
    upper = proved(network, question, seconds=0.3, gap="0.2", method=method).claim.upper
    assert all(pair.squared_slope(network, question) <= upper**2 for pair in random_pairs(network, question, 20))


@given(tiny_problems(), METHODS)
def test_the_true_constant_lies_between_the_bounds(problem, method):
    claim = proved(*problem, method=method).claim
    assert float(claim.lower) - 1e-9 <= true_constant(*problem) <= float(claim.upper) + 1e-9


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def mutate(certificate, random):
    paths = list(places(certificate))
    *parents, key = paths[random.integers(len(paths))]
    for parent in parents:
        certificate = certificate[parent]
    value = certificate[key]
    if isinstance(value, dict | list) or random.random() < 0.1:
        del certificate[key]
    elif isinstance(value, int):
        certificate[key] = not value if isinstance(value, bool) else value + int(random.choice([-1, 1]))
    elif isinstance(value, str) and value.lstrip("-").replace("/", "").isdigit():
        certificate[key] = str(Fraction(value) * Fraction(random.choice(["-1", "0", "0.5", "0.99", "2"])))
    else:
        certificate[key] = str(random.choice(["1", "2", "inf", "linear", "interval"]))


@settings(max_examples=25)
@given(tiny_problems(), st.sampled_from(["auto", "shor", "hr2"]), st.integers(0, 1000))
def test_a_mutated_certificate_is_rejected_or_still_true(problem, method, seed):
    network, random = problem[0], np.random.default_rng(seed)
    honest = proved(*problem, method=method).certificate
    for k in range(12):
        certificate = copy.deepcopy(honest)
        if k % 2:  # without its witness, only the proof stands in the way of a false bound
            certificate["claim"] |= {"upper": str(Fraction(honest["claim"]["lower"]) * Fraction(9, 10)), "lower": "0"}
            certificate["witness"] = None
        mutate(certificate, random)
        try:
            claim = verify(network, certificate, advise)
        except Rejected:
            continue
        assert float(claim.lower) - 1e-9 <= true_constant(network, claim.question) <= float(claim.upper) + 1e-9


def test_a_false_candidate_gives_way_to_one_that_checks(monkeypatch):
    def lie(first, incumbent):
        incumbent.offer(
            Candidate(incumbent.upper / 1000, "lie", 0, first.problem.arithmetic, lambda: [{"rule": "linear"}])
        )
        return incumbent.best

    network = random_network([2, 4, 1])
    question = question_for(network, (-1, 1))
    monkeypatch.setattr("certify.search.auto.schedule.run_auto", lie)
    outcome = proved(network, question)
    assert outcome.method == "interval" and outcome.claim.upper >= true_constant(network, question)


def test_no_bound_is_returned_if_the_checker_accepts_none(monkeypatch):
    def reject(*_):
        raise Rejected("no")

    monkeypatch.setattr("checker.claims.lipschitz.verify", reject)
    network = random_network([2, 4, 1])
    with pytest.raises(SolverError, match="accepted no proof"):
        proved(network, question_for(network))
