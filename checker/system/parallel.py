"""Run task(0), ..., task(count - 1) on the available cores.

Workers are forked, so a task may be a closure over anything, FLINT's objects included. Only its result or its
exception must pickle. Either every result arrives or `run` raises: a lost worker never passes for a finished one.
"""

from __future__ import annotations

import os
import signal
import time
import traceback
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

TINY_SECONDS = 0.05  # less work than this does not repay the forks
FEW = 8  # with fewer tasks, timing the first alone would leave the other cores idle for too much of the work

_share: int | None = None


class WorkerDied(RuntimeError):
    """A worker process ended without an answer."""


def cores() -> int:
    """How many tasks `run` works on at once."""
    if not hasattr(os, "fork"):
        return 1
    return _share or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def limit(count: int) -> None:
    """From now on this process uses at most `count` cores: it is one of several workers."""
    global _share
    _share = min(count, cores())


def run(task: Callable[[int], T], count: int) -> list[T]:
    """The results in order. The first exception that a task raises is raised here, and ends the others."""
    results: list[T] = []
    start = time.monotonic()
    while (done := len(results)) < count:
        tiny = (time.monotonic() - start) * count < TINY_SECONDS * done if done else count >= FEW
        if not tiny and (workers := min(cores(), count - done)) > 1:
            return results + _forked(task, range(done, count), workers)
        results.append(task(done))
    return results


def _forked(task: Callable[[int], T], indices: range, workers: int) -> list[T]:
    from multiprocessing.connection import Pipe, wait

    from threadpoolctl import threadpool_limits

    processes: dict[Connection, int] = {}
    results: dict[int, T] = {}
    with threadpool_limits(1):
        try:
            for _ in range(workers):
                ours, theirs = Pipe()
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
                    pid = os.fork()
                if not pid:
                    _serve(task, theirs, [ours, *processes])
                processes[ours] = pid
                theirs.close()
            waiting = list(reversed(indices))
            busy: dict[Any, int] = {}
            while waiting or busy:
                try:
                    for pipe in processes:
                        if waiting and pipe not in busy:
                            busy[pipe] = waiting.pop()
                            pipe.send(busy[pipe])
                    ready: Any = wait(list(busy))[0]
                    error, results[busy.pop(ready)] = ready.recv()
                except (EOFError, OSError):
                    raise WorkerDied("a worker process died, perhaps for lack of memory") from None
                if error is not None:
                    raise error
        finally:
            for pipe, pid in processes.items():
                pipe.close()
                os.kill(pid, signal.SIGKILL)
            for pid in processes.values():
                os.waitpid(pid, 0)
    return [results[k] for k in indices]


def _serve(task: Callable[[int], Any], pipe: Connection, inherited: list[Connection]) -> NoReturn:
    try:
        limit(1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
        for other in inherited:
            other.close()  # so that the parent's death ends this loop
        while True:
            index = pipe.recv()
            try:
                pipe.send((None, task(index)))
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                pipe.send((error, None))
    finally:
        os._exit(1)  # never return into the parent's stack
