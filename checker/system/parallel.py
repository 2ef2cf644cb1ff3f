"""Run task(0), ..., task(count - 1) on the available cores.

Workers are forked, so a task may be a closure over anything, FLINT's objects included. Only its result or its
exception must pickle. Either every result arrives or `run` raises: a lost worker never passes for a finished one.
"""

from __future__ import annotations

import os
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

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
    """The results in order. If tasks fail, the error is that of the lowest index, as in a plain loop."""
    results: list[T] = []
    start = time.monotonic()
    while (done := len(results)) < count:
        tiny = (time.monotonic() - start) * count < TINY_SECONDS * done if done else count >= FEW
        if not tiny and (workers := min(cores(), count - done)) > 1:
            return results + _forked(task, range(done, count), workers)
        results.append(task(done))
    return results


def _forked(task: Callable[[int], T], indices: range, count: int) -> list[T]:
    from multiprocessing.connection import wait

    from threadpoolctl import threadpool_limits

    workers: list[Worker] = []
    results: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    waiting, busy = list(reversed(indices)), dict[Worker, int]()
    with threadpool_limits(1):
        try:
            workers.extend(Worker(task) for _ in range(count))
            while waiting or busy:
                for worker in workers:
                    if waiting and worker not in busy:
                        busy[worker] = waiting.pop()
                        worker.send(busy[worker])
                ready = wait([worker.pipe for worker in busy])
                worker = next(worker for worker in busy if worker.pipe in ready)
                index = busy.pop(worker)
                try:
                    results[index] = worker.receive()
                except Exception as error:  # only a task before this one still matters
                    errors[index] = error
                    waiting, busy = [], {other: k for other, k in busy.items() if k < index}
        finally:
            for worker in workers:
                worker.kill()
                worker.pipe.close()
    if errors:
        raise errors[min(errors)]
    return [results[k] for k in indices]


class Worker:
    """A forked process that answers each message with `function(message)`, until it is killed or its parent ends."""

    def __init__(self, function: Callable[[Any], Any], share: int = 1) -> None:
        from multiprocessing.connection import Pipe

        (self.pipe, theirs), parent = Pipe(), os.getpid()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
            self.pid = os.fork()
        if not self.pid:
            _serve(function, theirs, parent, share)
        theirs.close()

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` reports a dead worker
            self.pipe.send(message)

    def receive(self) -> Any:
        try:
            error, result = self.pipe.recv()
        except (EOFError, OSError):
            raise WorkerDied("a worker process died, perhaps for lack of memory") from None
        if error is not None:
            raise error
        return result

    def kill(self) -> None:
        with suppress(ChildProcessError, ProcessLookupError):  # where SIGCHLD is ignored, the system reaps children
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)


def _serve(function: Callable[[Any], Any], pipe: Any, parent: int, share: int) -> NoReturn:
    try:
        for stop in signal.SIGINT, signal.SIGTERM:
            signal.signal(stop, signal.SIG_IGN)  # these reach the whole group, and the parent may have work to save
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
        limit(share)
        while True:
            message = pipe.recv()
            try:
                pipe.send((None, function(message)))
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                pipe.send((error, None))
    finally:
        os._exit(1)  # never return into the parent's stack


def _end_with(parent: int) -> NoReturn:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
