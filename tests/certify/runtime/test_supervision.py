"""A slow solver runs in a process of its own, which cannot outlast the budget."""

import os
import signal
import time
from threading import Event

import psutil
import pytest

from certify.runtime import supervision
from certify.runtime.budget import Budget
from certify.runtime.supervision import supervised


def test_results_and_errors_arrive_in_order_and_only_a_slow_solver_is_forked():
    def solve(_):
        yield from (os.getpid(), None)
        raise KeyError("its own")

    for seconds in 0, 100:
        results = supervised(solve, Budget(), seconds)
        assert (next(results) == os.getpid()) == (not seconds) and next(results) is None
        with pytest.raises(KeyError, match="its own"):
            next(results)


def test_a_solver_that_listens_hands_in_what_it_has(monkeypatch):
    def solve(budget):
        budget.report("rounding")
        while not budget.expired():
            time.sleep(0.001)
        yield "so far"

    stop = Event()
    monkeypatch.setattr(supervision, "GRACE", 600)
    budget = Budget(interrupt=stop, report=lambda phrase: phrase == "rounding" and stop.set())
    assert list(supervised(solve, budget, 100)) == ["so far"]


def test_one_that_does_not_is_ended(monkeypatch):
    def solve(_):
        yield os.getpid()
        signal.pause()

    stop = Event()
    monkeypatch.setattr(supervision, "GRACE", 0)
    results = supervised(solve, Budget(interrupt=stop), 100)
    worker = next(results)
    stop.set()
    assert list(results) == [] and not psutil.pid_exists(worker)
