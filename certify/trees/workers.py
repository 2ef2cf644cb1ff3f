"""Processes that expand batches of leaves. They are forked once, and so keep their tables of enclosures."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.connection import wait

from threadpoolctl import threadpool_limits

from certify.trees.expansion import Expander, Growth, Leaves
from checker.parallel import cores

_expander: Expander


class Workers:
    def __init__(self, expander: Expander) -> None:
        self.expander = expander
        self.count = 1 if multiprocessing.current_process().daemon else cores()
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, root: int, leaves: Leaves, target: int, here: bool) -> Future[Growth]:
        if here or self.count == 1:
            done: Future[Growth] = Future()
            done.set_result(self.expander.expand(root, leaves, target))
            return done
        if self._pool is None:
            self._pool = ProcessPoolExecutor(self.count, multiprocessing.get_context("fork"), _begin, (self.expander,))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
            return self._pool.submit(_expand, root, leaves, target)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _begin(expander: Expander) -> None:
    global _expander
    _expander = expander
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
    threadpool_limits(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)


def _expand(root: int, leaves: Leaves, target: int) -> Growth:
    return _expander.expand(root, leaves, target)
