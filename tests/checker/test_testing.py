import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, given, settings

import certify
from checker import InputError
from checker.testing import assert_certified, assert_obeys, certified, pairs
from tests.examples import run_page


def exact(x):
    """net.onnx"""
    a = np.maximum(x, 0)
    return np.array([3 * a[0] + 4 * a[1], a[0]])


def proved_for(model, **options):
    return certified(certify.bound(model, **options).certificate, model)


def test_the_manual_s_example_passes_and_catches_a_controller_with_more_gain(tmp_path):
    run_page("docs/guide/testing.md", tmp_path)
    suite = runpy.run_path("test_controller.py")
    suite["test_the_gain_is_certified"]()
    suite["test_the_deployed_controller_obeys_its_certificate"]()

    def too_steep(pair):
        try:
            assert_obeys(suite["PROVED"], lambda x: 1.05 * suite["deployed"](x)[0], *pair)
        except AssertionError as failure:
            return "the certificate allows only" in str(failure)

    assert find(pairs(suite["PROVED"]), too_steep, settings=settings(max_examples=300, phases=["generate"]))


def test_the_assertion_holds_only_for_the_stated_claim_and_threshold(model):
    path = certify.bound(model, box="-1:1").save("c.json")
    assert assert_certified(path, model, at_most=7.1, box="0:1").claim.upper <= Fraction("7.1")
    with pytest.raises(AssertionError, match="(?s)refuted.*Point x"):
        assert_certified(path, model, at_most=6, box="-1:1")
    with pytest.raises(AssertionError, match="other domain"):
        assert_certified(path, model, at_most=100)
    Path(path).write_text("{")
    with pytest.raises(AssertionError, match="rejected"):
        assert_certified(path, model, at_most=100)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("options", [{"box": "-0.1:0.3,0.1:0.7", "vary": 1}, {"box": "0.1:,:-0.1"}, {}])
def test_pairs_lie_in_the_exact_domain_and_differ_only_where_they_may(model, options, dtype):
    proved, apart = proved_for(model, **options), []

    @settings(max_examples=25)
    @given(pairs(proved, dtype))
    def check(pair):
        x, y = pair
        assert x.dtype == y.dtype == dtype and (x[0] == y[0] or "vary" not in options)
        assert all(proved.claim.question.contains([*map(Fraction, p.tolist())]) for p in pair)
        apart.append((x != y).any())

    check()
    assert np.mean(apart) > 0.4


def test_pairs_stay_in_the_boxes_of_a_union(model):
    part = "(and (>= X_0 {0}) (<= X_0 {1}) (>= X_1 {0}) (<= X_1 {1}))".format
    head = "(declare-const X_0 Real)(declare-const X_1 Real)"
    Path("u.vnnlib").write_text(f"{head}(assert (or {part(0, 1)} {part(5, 6)}))")

    @given(pairs(proved_for(model, box="u.vnnlib")))
    def check(pair):
        assert all(point.max() <= 1 or point.min() >= 5 for point in pair)

    check()


def test_a_fixed_input_that_no_float_equals_can_be_tested(model):
    proved = proved_for(model, box="0.1:0.1,-1:1", scale="1,2", output=0)

    @given(pairs(proved))
    def check(pair):
        assert pair[0][0] == 0.1
        assert_obeys(proved, exact, *pair)

    check()


@pytest.mark.parametrize(
    ("implementation", "message"),
    [
        (lambda x: 1.1 * exact(x), "the certificate allows only"),
        (lambda x: exact(x) + 1e-9, "away from the model"),
        (lambda x: np.zeros(2), "at y the implementation"),
        (lambda x: exact(x)[0], "returned 1 numbers"),
        (lambda x: exact(x) * np.nan, "NaN"),
    ],
)
def test_a_wrong_implementation_fails(model, implementation, message):
    proved = proved_for(model, box="-1:1")
    assert_obeys(proved, exact, [0.0, 0.0], [1.0, 1.0])
    with pytest.raises(AssertionError, match=message):
        assert_obeys(proved, implementation, [0.0, 0.0], [1.0, 1.0])


@pytest.mark.parametrize(("error", "source"), [(None, "Winograd"), ("1e-9", "that the test states")])
def test_a_failure_names_the_weighting_and_the_conditions_of_the_error(model, error, source):
    proved = proved_for(model, box="-1:1", scale="2,2")
    with pytest.raises(AssertionError, match=rf"W \(x - y\).*{source}"):
        assert_obeys(proved, lambda x: 2 * exact(x), [0.0, 0.0], [1.0, 1.0], error=error)


def test_the_inequality_is_decided_at_its_very_edge(model):
    found = certify.bound(model, norm=2, output=0).certificate
    proved = certified(found | {"claim": found["claim"] | {"upper": "5"}, "proof": [{"rule": "interval"}]}, model)

    def off_by(error):
        return lambda x: exact(x) + (error if x[0] else -error)

    assert_obeys(proved, off_by(0.5), [0, 0], [3, 4], error=0.5)
    with pytest.raises(AssertionError, match="allows only"):
        assert_obeys(proved, off_by(0.5 + 2**-40), [0, 0], [3, 4], error=0.5)


def test_a_mistake_in_the_test_is_not_blamed_on_the_implementation(model):
    with pytest.raises(InputError, match="unbounded; state one with error="):
        assert_obeys(proved_for(model), exact, [0, 0], [1, 1])
    proved = proved_for(model, box="-1:1", vary=0)
    for y, message in ([1.0001, 0], "outside"), ([0, 1], "does not let vary"), ([0], "needs 2 numbers"):
        with pytest.raises(InputError, match=message):
            assert_obeys(proved, exact, [0, 0], y)
