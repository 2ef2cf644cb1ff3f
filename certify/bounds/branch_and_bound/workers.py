"""Hand batches of leaves to an executor. Each worker gets the expander once, and so keeps its tables of enclosures.

A batch that is lost, or that a cluster delays, is expanded here instead. So the search outlives any worker.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from certify.bounds.branch_and_bound.expansion import Expanding, Growth, Leaves
from certify.runtime import clock
from certify.runtime.executors import Executor, Pool, Processes
from checker.system.parallel import WorkerDied

PATIENCE = 1.0  # seconds after which a cluster's batch is late
GRACE = 0.25  # the same, once the search is out of time


Pending = Callable[[], Growth]  # waits for a batch, and raises WorkerDied if it cannot be had


class Workers:
    """`left` tells for how many more seconds the search may run."""

    def __init__(
        self, expander: Expanding, executor: Executor | None = None, left: Callable[[], float] = lambda: math.inf
    ) -> None:
        self.expander, self._executor, self._left = expander, executor or Processes(), left
        self.count = max(1, self._executor.slots())
        self._pool: Pool | None = None
        self._late: Future[Growth] | None = None
        self._last_call = math.inf

    def submit(self, root: int, leaves: Leaves, target: int, here: bool) -> Pending:
        remote, expand = self._executor.remote, partial(self.expander.expand, root, leaves, target)
        if here or (self.count == 1 and not remote):
            growth = expand()
            return lambda: growth
        if self._late is not None and not self._late.done():
            return partial(self._instead, expand)  # the cluster is still starting, or is stuck
        if self._pool is None:
            self._pool = self._executor.pool(self.expander, self.count)
        future = self._pool.submit(type(self.expander).expand, root, leaves, target)
        if remote:
            return partial(self._from_cluster, future, clock.now() + PATIENCE, expand)
        return partial(self._from_fork, future, self._pool, expand)

    def _from_fork(self, future: Future[Growth], pool: Pool, expand: Pending) -> Growth:
        try:
            return future.result()
        except WorkerDied:
            if pool is self._pool:  # memory may have run out, so the next pool is smaller
                self.close()
                self.count = (self.count + 1) // 2
        return self._instead(expand)

    def _from_cluster(self, future: Future[Growth], due: float, expand: Pending) -> Growth:
        try:
            return future.result(max(0, min(due - clock.now(), self._left() + GRACE)))
        except Exception:  # if the fault is not the cluster's, it shows again here
            self._late = future
        return self._instead(expand)

    def _instead(self, expand: Pending) -> Growth:
        if not self._left():
            self._last_call = min(self._last_call, clock.now() + GRACE)
            if clock.now() > self._last_call:
                raise WorkerDied("the workers have not answered in time")
        return expand()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = self._late = None
