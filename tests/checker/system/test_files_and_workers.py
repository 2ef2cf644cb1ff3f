import os
import signal
import time

import pytest

from checker.errors import Rejected
from checker.system import document, parallel


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b" \n", "empty"),
        (b'{"a": [1, 2', "truncated"),
        (b"{} {}", "not JSON"),
        (b'"\xff"', "not JSON"),
        (b'{"b": {"a": 1, "\\u0061": 1}}', "duplicate key 'a'"),
        (b"[NaN]", "not finite"),
        (b"[-Infinity]", "not finite"),
        (b"[1e999]", "not finite"),
        (b"1" * 4001, "digits"),
        (b"[" * 33 + b"]" * 33, "nested"),
        (b'["\\\\", ' + b"[" * 10**6, "nested"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_json_that_parsers_disagree_on_is_rejected(text, cause):
    with pytest.raises(Rejected, match=cause):
        document.parse(text, floats=True)


def test_brackets_in_a_string_are_not_nesting():
    assert document.parse(b'["\\"' + b"[" * 100 + b'"]') == ['"' + "[" * 100]


def test_only_a_draft_holds_floats():
    assert document.parse(b"[0.5]", floats=True) == [0.5]
    with pytest.raises(Rejected, match="floating-point"):
        document.parse(b"[1.0]")


def test_an_oversized_file_is_rejected_unread():
    with open("huge.json", "wb") as file:
        file.truncate(document.MAX_BYTES + 1)
    with pytest.raises(Rejected, match="512 MiB"):
        document.load("huge.json")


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
        if k:
            raise Rejected("the last leaf is false")
        signal.pause()

    with pytest.raises(Rejected, match="the last leaf is false"):
        parallel.run(task, 2)


def test_a_dead_worker_is_an_error(two_cores):
    parent = os.getpid()
    with pytest.raises(parallel.WorkerDied):
        parallel.run(lambda k: os._exit(0) if k and os.getpid() != parent else k, 2)


def test_workers_outlive_ctrl_c(two_cores):
    assert parallel.run(lambda _: signal.getsignal(signal.SIGINT), 2) == [signal.SIG_IGN] * 2
