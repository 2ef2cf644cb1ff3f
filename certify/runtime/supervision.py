"""Hold a solver to its budget from outside. One call into LAPACK or another library cannot be interrupted."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.executors import Polled
from checker.system import parallel

T = TypeVar("T")

WORTH_A_PROCESS = 0.7  # seconds that a step is expected to take
GRACE, GRACE_SHARE = 1.0, 0.04  # seconds, and of the time so far, in which a solver may still round what it has
POLL, PHRASE = 0.05, 120


def supervised(solve: Callable[[Budget], Iterator[T]], budget: Budget, seconds: float) -> Iterator[T]:
    """What `solve(budget)` yields. If a step takes about so many `seconds`, it runs in a process that can be ended."""
    if seconds < WORTH_A_PROCESS or not hasattr(os, "fork"):
        yield from solve(budget)
        return
    shared, spent = mmap.mmap(-1, 1 + PHRASE), 0.0  # a flag to stop, and the latest report

    def report(phrase: str) -> None:
        shared[1:] = phrase.encode()[:PHRASE].ljust(PHRASE)

    results: Iterator[T] = iter(())

    def step(first: bool) -> list[T]:
        nonlocal results
        results = solve(replace(budget, interrupt=Polled(lambda: shared[0]), report=report)) if first else results
        return next(([result] for result in results), [])

    worker, first = parallel.Worker(step, parallel.cores()), True
    try:
        while True:
            worker.send(first)
            first, began, end = False, clock.now(), None
            while not worker.pipe.poll(POLL):
                if shared[1]:
                    budget.report(shared[1:].decode(errors="ignore").rstrip())
                if end is None and budget.expired():
                    shared[0], end = 1, clock.now() + GRACE + GRACE_SHARE * (spent + clock.now() - began)
                if end is not None and clock.now() > end:
                    return
            spent += clock.now() - began
            if not (found := worker.receive()):
                return
            yield found[0]
    finally:
        worker.kill()
        worker.pipe.close()
