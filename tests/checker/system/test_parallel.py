import os
import signal
import subprocess
import sys
import time

import pytest

from checker.errors import Rejected
from checker.system import parallel


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)


def test_results_come_in_order_from_other_processes(two_cores):
    results = parallel.run(lambda k: (time.sleep(0.01 * (3 - k)), k, os.getpid())[1:], 3)
    assert [k for k, _ in results] == [0, 1, 2]
    assert len({pid for _, pid in results} - {os.getpid()}) == 2


def test_one_task_and_a_machine_without_fork_stay_in_this_process(two_cores, monkeypatch):
    assert parallel.run(lambda _: os.getpid(), 1) == [os.getpid()]
    monkeypatch.delattr(os, "fork")
    assert parallel.run(lambda _: os.getpid(), 3) == [os.getpid()] * 3


def test_a_rejection_in_a_worker_is_raised_and_ends_the_others(two_cores):
    def task(k):
        if not k:
            raise Rejected("the first leaf is false")
        signal.pause()

    with pytest.raises(Rejected, match="the first leaf is false"):
        parallel.run(task, 2)


def test_a_dead_worker_is_an_error(two_cores):
    parent = os.getpid()
    with pytest.raises(parallel.WorkerDied):
        parallel.run(lambda k: os._exit(0) if k and os.getpid() != parent else k, 2)


def test_the_error_is_that_of_the_lowest_index_and_not_the_earliest(two_cores):
    def task(k):
        time.sleep(0.2 * (k == 0))
        raise Rejected(f"leaf {k}")

    with pytest.raises(Rejected, match="leaf 0"):
        parallel.run(task, 4)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_workers_leave_a_signal_to_stop_to_their_parent(two_cores, stop):
    assert parallel.run(lambda k: signal.raise_signal(stop) or k, 2) == [0, 1]


def test_an_ignored_sigchld_changes_nothing(two_cores):
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert parallel.run(lambda k: k, 2) == [0, 1]
        with pytest.raises(parallel.WorkerDied):
            parallel.run(lambda _: os._exit(0), 2)
    finally:
        signal.signal(signal.SIGCHLD, previous)


def test_busy_workers_end_with_a_killed_parent():
    script = """
import os, time
from checker.system import parallel
os.sched_getaffinity = lambda _: {0, 1}
parallel.run(lambda _: (os.write(1, b"."), time.sleep(120)), 2)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b".."
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # the pipe ends only when no worker holds it
