"""Where work runs: whole claims and the subtrees of one claim go through the same interface.

An executor opens a pool around a `context`, the large and constant part of the work, which reaches each worker
once. A task is then `function(context, *arguments)`. `Processes` is the default, and `cluster.py` has Dask.
"""

from __future__ import annotations

import mmap
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection, wait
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


_context: Any = None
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
    def __init__(self, context: Any, size: int) -> None:
        self._flag, self._open = mmap.mmap(-1, 1), set[Future[Any]]()
        self._lifeline = multiprocessing.Pipe(duplex=False)
        start = context, max(1, parallel.cores() // size), self._flag, self._lifeline[0]
        self._pool = ProcessPoolExecutor(size, multiprocessing.get_context("fork"), _begin, start)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
                future = self._pool.submit(_call, function, *arguments)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        self._open.add(future)
        future.add_done_callback(self._open.discard)
        return future

    def stop(self) -> None:
        self._flag[0] = 1

    def close(self) -> None:
        if self._open:
            self._lifeline[1].send_bytes(b"end")
        self._pool.shutdown(cancel_futures=True)
        for end in self._lifeline:
            end.close()


def _begin(context: Any, cores: int, flag: mmap.mmap, lifeline: Connection) -> None:
    global _context
    _context = context
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
    become_worker(cores, lambda: flag[0])
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()


def _end_with_parent(lifeline: Connection) -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel, lifeline])
        os._exit(1)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(_context, *arguments)
