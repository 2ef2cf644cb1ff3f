"""Where work runs: whole claims and the subtrees of one claim go through the same interface.

An executor opens a pool around a `context`, the large and constant part of the work, which reaches each worker
once. A task is then `function(context, *arguments)`. `Processes` is the default, and `cluster.py` has Dask.
"""

from __future__ import annotations

import mmap
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from checker.system import parallel

T = TypeVar("T")

BLAS_VARIABLES = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"


class Pool(Protocol):
    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """If the task is lost, its future fails or is cancelled."""

    def stop(self) -> None:
        """Ask the tasks to end early: they find `stopping()` set. Their futures may be cancelled."""

    def close(self) -> None:
        """Give up what is unfinished."""


class Executor(Protocol):
    @property
    def remote(self) -> bool:
        """Then contexts are pickled, and results may be late or false."""

    def slots(self) -> int:
        """How many tasks can run at once, each with a core to itself."""

    def pool(self, context: Any, size: int) -> Pool:
        """For `size` tasks at a time."""


class Polled(threading.Event):
    """An event that another process sets. It can be asked, but not waited for."""

    def __init__(self, ask: Callable[[], object]) -> None:
        super().__init__()
        self._ask = ask

    def is_set(self) -> bool:
        return bool(self._ask())


_stopping = threading.Event()


def stopping() -> threading.Event:
    """In a task: set once its result is wanted at once, or no longer."""
    return _stopping


def become_worker(cores: int, stop: Callable[[], object]) -> None:
    """Keep this process to its share of the cores, so that a task's time limit buys the same work in any company."""
    from threadpoolctl import threadpool_limits

    global _stopping
    _stopping = Polled(stop)
    parallel.limit(cores)
    threadpool_limits(cores)
    os.environ |= dict.fromkeys(BLAS_VARIABLES, str(cores))  # for libraries that are loaded later


class Processes:
    """Forked processes, which inherit the context and divide the cores evenly."""

    remote = False

    def slots(self) -> int:
        return 1 if multiprocessing.current_process().daemon else parallel.cores()

    def pool(self, context: Any, size: int) -> Pool:
        return _Forks(context, size)


class _Forks:
    """The checker's workers behind futures: a thread takes an idle worker, and waits for its answer."""

    def __init__(self, context: Any, size: int) -> None:
        self._flag, share = mmap.mmap(-1, 1), max(1, parallel.cores() // size)
        prepare = cache(lambda: become_worker(share, lambda: self._flag[0]))

        def serve(task: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
            prepare()
            return task[0](context, *task[1])

        self._workers = [parallel.Worker(serve, share) for _ in range(size)]
        self._threads, self._idle = ThreadPoolExecutor(size), SimpleQueue[parallel.Worker]()
        for worker in self._workers:
            self._idle.put(worker)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._threads.submit(self._call, function, arguments)

    def _call(self, *task: Any) -> Any:
        worker = self._idle.get()
        try:
            worker.send(task)
            return worker.receive()
        finally:
            self._idle.put(worker)

    def stop(self) -> None:
        self._flag[0] = 1

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.pipe.close()
