import highspy
import numpy as np
import pytest

from certify.runtime.highs import solve_lp


def least_sum(at_least, **options):
    return solve_lp(
        np.ones(2), np.array([[1.0, 2.0]]), np.array([at_least]), np.zeros(2), np.ones(2), np.inf, **options
    )


def callers_run(threads):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", threads)
    highs.addVar(0, 1)
    return highs.run()


def test_a_caller_may_have_used_highs_with_other_threads():
    highspy.Highs.resetGlobalScheduler(True)
    try:
        assert callers_run(3) == highspy.HighsStatus.kOk
        assert least_sum(1.0).x == pytest.approx([0, 0.5])
        assert least_sum(1.0, solver="ipm").x == pytest.approx([0, 0.5], abs=1e-6)
    finally:
        highspy.Highs.resetGlobalScheduler(True)


def test_a_failure_is_not_taken_for_a_timeout(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", lambda _: highspy.HighsStatus.kError)
    with pytest.raises(ArithmeticError, match="HiGHS ended"):
        least_sum(1.0, solver="ipm")
