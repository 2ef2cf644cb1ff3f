"""A Euclidean threshold with room to spare is decided by one rough pass."""

from fractions import Fraction

import numpy as np
import pytest

import certify
from certify.bounds.ellipsoid import propagation
from certify.search import rough
from checker.errors import InputError

RANDOM = np.random.default_rng(0)
LAYERS = [(RANDOM.normal(size=(m, n)) / n**0.5, RANDOM.normal(size=m)) for n, m in [(20, 40), (40, 40), (40, 3)]]
PRODUCT = float(np.prod([np.linalg.norm(weight, 2) for weight, _ in LAYERS]))


def bound(**options):
    return certify.bound(LAYERS, activation="relu", norm="2", time_limit=20, **options)


def is_rough(result):
    return result.certificate["proof"][0].get("factor_bits") == propagation.ROUGH_FACTOR_BITS


def test_the_rough_pass_beats_the_product_of_norms_and_has_a_witness():
    result = bound(at_most=0.9 * PRODUCT)
    assert is_rough(result) and result.verdict.status == "proved" and result.ending == "decided"
    assert 0 < result.lower <= result.upper


@pytest.mark.parametrize("widest", [rough.WIDEST, 0])
def test_upper_only_spares_the_witness_of_a_proved_threshold_but_not_of_a_refuted_one(monkeypatch, widest):
    monkeypatch.setattr(rough, "WIDEST", widest)
    proved, refuted = (bound(at_most=threshold, upper_only=True) for threshold in (0.9 * PRODUCT, 0.01))
    assert (proved.verdict.status, proved.lower, proved.witness) == ("proved", 0, None)
    assert refuted.verdict.status == "refuted" and refuted.lower > Fraction(1, 100)


def test_a_threshold_below_the_rough_bound_goes_to_the_search():
    result = bound(at_most=bound(at_most=PRODUCT).upper * Fraction(99, 100))
    assert result.verdict.status == "proved" and not is_rough(result)


def test_a_rough_proof_that_is_rejected_goes_to_the_search(monkeypatch):
    honest = rough.rough_proof

    def overstated(*arguments):
        candidate, witness = honest(*arguments)
        return candidate._replace(upper=candidate.upper / 2), witness

    monkeypatch.setattr(rough, "rough_proof", overstated)
    result = bound(at_most=0.9 * PRODUCT)
    assert result.verdict.status == "proved" and not is_rough(result)


@pytest.mark.parametrize(("options", "cause"), [({}, "needs --at-most"), ({"upper_only": "no"}, "true or false")])
def test_upper_only_is_a_switch_beside_a_threshold(options, cause):
    with pytest.raises(InputError, match=cause):
        bound(**{"upper_only": True} | options)
