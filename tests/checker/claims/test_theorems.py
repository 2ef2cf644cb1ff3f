"""Conclusions are drawn only from a Theorem, and only from one that answers the question at hand."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import certify
import checker
from certify.tasks.gate.outcome import Outcome
from certify.tasks.gate.project import Entry
from certify.tasks.gate.store import Proved
from certify.tasks.report import page
from checker import testing
from checker.claims import describe, sensitivity, thresholds
from checker.claims.loop import contraction
from checker.claims.radius.constants import Constants
from checker.claims.requirements import Constant
from checker.kernel import Claim, Norm, Theorem
from checker.readers import questions
from tests.checker.claims.forge import saved, unshared


class Lookalike:
    """It has all of a theorem's attributes."""

    def __init__(self, theorem):
        vars(self).update(vars(theorem), to_json=theorem.to_json)


def claimed(theorem):
    return Claim(theorem.question, theorem.lower, theorem.upper)


unproved = pytest.mark.parametrize("unproved", [claimed, Lookalike])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """1 / 4 - x / 2"""
    return saved(tmp_path_factory.mktemp("theorems"), ([[-0.5]], [0.25]))


@pytest.fixture(scope="module")
def result(model):
    return certify.bound(model, box=(0, 1))


@pytest.fixture(scope="module", params=["sensitivity", "radius", "loop"])
def derivation(request, model):
    """How a derived claim follows from its one theorem, that theorem's certificate, and what it is about."""
    if request.param == "sensitivity":
        made = unshared(certify.sensitivity(model, box=(-1, 3)))
        derive = lambda theorem: sensitivity.derive(made.claim.sensors, [theorem])  # noqa: E731
    elif request.param == "radius":
        made = certify.radius(model, [[1]], threshold=0, box=(-1, 3), margins=certify.bound(model, box=(-1, 3)))

        def derive(theorem):
            constants = Constants(made.claim.classifier, {Norm.INF: theorem}, None)
            return replace(made.claim, evidence=replace(made.claim.evidence, constants=constants))
    else:
        made = certify.loop(model, {"A": 1, "B": 1, "box": (-1, 3)})
        given = made.claim.radius, made.claim.disturbance, made.claim.tolerated
        derive = lambda theorem: contraction.derive(made.claim.system, theorem, *given)  # noqa: E731
    (proof,) = made.certificate["proofs"]
    assert derive(checker.check(proof, made.claim.subject)).to_json() == made.claim.to_json()
    return derive, proof, made.claim.subject


@unproved
def test_a_derived_claim_needs_a_theorem(derivation, unproved):
    derive, proof, subject = derivation
    with pytest.raises(TypeError, match="needs a Theorem"):
        derive(unproved(checker.check(proof, subject)))


def test_a_derived_claim_needs_the_answer_to_its_own_question(derivation):
    derive, proof, subject = derivation
    on_less = proof | {"claim": proof["claim"] | {"box": [["0", "1"]], "lower": "0"}, "witness": None}
    theorem = checker.check(on_less, subject)
    with pytest.raises(checker.Rejected, match="answers another question"):
        derive(theorem)


def in_the_gate(claim, result):
    entry = Entry("a", result.model, Constant(result.network, result.claim.question, Fraction(1)), None, {})
    return Outcome(entry, verdict=thresholds.Verdict("proved", Fraction(1), ""), proved=Proved({}, claim))


@unproved
@pytest.mark.parametrize(
    "conclude",
    [
        lambda claim, result: thresholds.judge(claim, result.network, result.claim.question, Fraction(1)),
        lambda claim, result: describe.summary(claim),
        lambda claim, result: describe.in_words(claim, result.network, result.model),
        lambda claim, result: describe.statement(claim, result.network),
        lambda claim, result: str(replace(result, claim=claim)),
        lambda claim, result: in_the_gate(claim, result).line(),
        lambda claim, result: in_the_gate(claim, result).details(),
        lambda claim, result: in_the_gate(claim, result).to_json(),
        lambda claim, result: page.claim_facts(result.certificate, describe.Checked(claim, result.network, [], {})),
        lambda claim, result: testing.assert_obeys(
            testing.Certified(claim, result.network, result.execution), lambda x: 0.25 - x / 2, np.zeros(1), np.ones(1)
        ),
    ],
)
def test_a_verdict_or_a_report_needs_a_theorem(result, conclude, unproved):
    conclude(result.claim, result)
    with pytest.raises(TypeError, match="needs a Theorem"):
        conclude(unproved(result.claim), result)


def test_a_theorem_cannot_be_changed_into_another(result):
    with pytest.raises(TypeError, match="only verify"):
        replace(result.claim, upper=Fraction(0))
    with pytest.raises(TypeError, match="only verify"):
        Theorem(result.claim.question, Fraction(0), Fraction(0), None)


@pytest.mark.parametrize("options", [{"box": (0, 2)}, {"box": (0, 1), "scale": 2}, {"output_matrix": 2, "box": (0, 1)}])
def test_a_theorem_about_another_question_decides_no_threshold(result, options):
    stated = questions.ask(result.network, **options)
    for threshold in Fraction(0), Fraction(9):
        verdict = thresholds.judge(result.claim, result.network, stated, threshold)
        assert verdict.status == "undecided" and "another claim" in verdict.reason


def test_a_theorem_about_another_model_decides_no_threshold(result, tmp_path):
    other = certify.bound(saved(tmp_path, ([[-0.5]], [0.5])), box=(0, 1))
    assert "other model" in thresholds.judge(result.claim, other.network, other.claim.question, Fraction(9)).reason
