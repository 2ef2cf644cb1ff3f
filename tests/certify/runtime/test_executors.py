import os
import signal
from contextlib import closing

import pytest

from certify.runtime.executors import Processes, stopping
from checker.system.parallel import WorkerDied


def signalled(context, number):
    signal.raise_signal(number)
    return context


def stopped(_):
    return stopping().is_set()


def forever(_):
    signal.pause()


def pid(_):
    return os.getpid()


def test_a_worker_outlives_sigterm_and_is_told_to_stop_by_its_parent():
    with closing(Processes().pool("context", 1)) as pool:
        assert pool.submit(signalled, signal.SIGTERM).result(60) == "context"
        assert not pool.submit(stopped).result(60)
        pool.stop()
        assert pool.submit(stopped).result(60)


@pytest.mark.parametrize("children", [signal.SIG_DFL, signal.SIG_IGN])
def test_closing_ends_a_busy_worker_and_fails_its_tasks(children):
    previous = signal.signal(signal.SIGCHLD, children)
    try:
        with closing(Processes().pool(None, 1)) as pool:
            worker, futures = pool.submit(pid).result(60), [pool.submit(forever) for _ in range(2)]
    finally:
        signal.signal(signal.SIGCHLD, previous)
    assert all(isinstance(future.exception(0), WorkerDied) for future in futures)
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
