"""Decide a project's claims: from stored certificates where they still check, and else by a search.

No more claims run at once than the executor has slots, and a claim's clock starts when its search does. A single
claim is searched here, with its subtrees on the executor. Whatever a cluster returns is checked again here.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple

from certify.bounds.solver import SolverError
from certify.runtime import clock
from certify.runtime.executors import Executor, Processes, stopping
from certify.search.prove import prove
from certify.tasks.gate.outcome import Outcome
from certify.tasks.gate.project import Requirement, sensors_for
from certify.tasks.gate.store import Proved, Store
from certify.tasks.slopes import tabulate
from checker.claims import loading
from checker.errors import InputError, Rejected
from checker.system import document
from checker.system.parallel import WorkerDied

TICK = 0.2  # seconds between looks at the interrupt
DESERTED = 20.0  # seconds for which a cluster may have no worker


class _Job(NamedTuple):
    requirement: Requirement
    resume: dict[str, Any] | None
    note: str = ""


class _Found(NamedTuple):
    """What a search gave, or why it could not run."""

    result: Proved | str
    seconds: float


@dataclass(frozen=True)
class Gate:
    """`jobs` limits the claims that run at once. Setting `interrupt` ends the searches with the best so far."""

    store: Store
    executor: Executor
    jobs: int
    interrupt: Event
    report: Callable[[str], None]

    def decide(self, requirements: Sequence[Requirement], search: bool = True) -> Generator[Outcome, None, None]:
        """Each outcome comes once its certificate is saved. A later one for the same claim replaces it."""
        waiting = []
        for requirement in requirements:
            if self.interrupt.is_set():
                return
            self.report(f"checking the stored certificate of {requirement.name}")
            started, stored = clock.now(), self.store.find(requirement)
            if isinstance(stored, str):
                waiting.append(_Job(requirement, None))
                if not search:
                    yield Outcome(requirement, stored)
                continue
            proved, path = stored
            verdict = proved.verdict(requirement)
            if verdict.status == "undecided":
                alike = requirement.in_lowering(proved.claim.question.reading.lowering)
                same = proved.claim.question == alike.question and not requirement.trends
                waiting.append(_Job(alike, proved.certificate) if same else _Job(requirement, None))
            elif search and (path != self.store.path(requirement) or loading.loaded(path) != proved.certificate):
                path = self.store.save(requirement, proved)
            yield Outcome(requirement, "", verdict, proved.claim, path, True, clock.now() - started)
        if search:
            yield from self._searched(waiting)

    def _searched(self, jobs: list[_Job]) -> Iterator[Outcome]:
        size = min(self.jobs, len(jobs), self.executor.slots())
        if size <= 1:
            for job in jobs:
                if not self.interrupt.is_set():
                    yield self._saved(job, _search(job, self.executor, self.interrupt, self._reporter(job)))
            return
        lost: list[_Job] = []
        yield from self._shared(jobs, self.executor, size, lost)
        for job in lost:  # alone, since memory may have run out
            again: list[_Job] = []
            yield from self._shared([job], Processes(), 1, again)
            yield from (Outcome(failed.requirement, failed.note) for failed in again)

    def _reporter(self, job: _Job) -> Callable[[str], None]:
        return lambda phrase: self.report(f"{job.requirement.name}: {phrase}")

    def _shared(self, jobs: list[_Job], executor: Executor, size: int, lost: list[_Job]) -> Iterator[Outcome]:
        """Jobs that bring no answer are added to `lost`."""
        waiting, running = deque(enumerate(jobs)), dict[Future[Any], _Job]()
        task = _remote_task if executor.remote else _local_task
        manned = clock.now()
        with closing(executor.pool(jobs, size)) as pool:
            while running or (waiting and not self.interrupt.is_set()):
                while waiting and len(running) < size and not self.interrupt.is_set():
                    k, job = waiting.popleft()
                    running[pool.submit(task, k)] = job
                self.report(f"searching: {', '.join(job.requirement.name for job in running.values())}")
                wait(running, TICK, FIRST_COMPLETED)
                manned = clock.now() if executor.slots() else manned
                if self.interrupt.is_set() or clock.now() > manned + DESERTED:
                    pool.stop()
                for future in [future for future in running if future.done()]:
                    job = running.pop(future)
                    try:
                        found = _received(future.result(), job) if executor.remote else future.result()
                    except Rejected as rejection:
                        lost.append(job._replace(note=f"the cluster's certificate was rejected: {rejection}"))
                    except Exception as error:
                        if not (executor.remote or isinstance(error, WorkerDied | CancelledError)):
                            raise  # an internal error, which must not pass for a claim that is not proved
                        lost.append(job._replace(note=f"a worker was lost: {error!r}"))
                    else:
                        yield self._saved(job, found)

    def _saved(self, job: _Job, found: _Found) -> Outcome:
        requirement, (proved, seconds) = job.requirement, found
        if isinstance(proved, str):
            return Outcome(requirement, proved, seconds=seconds)
        path = self.store.save(requirement, proved)
        note = job.note and f"searched again here, since {job.note}"
        return Outcome(requirement, note, proved.verdict(requirement), proved.claim, path, False, seconds)


def _search(job: _Job, executor: Executor, interrupt: Event, report: Callable[[str], None]) -> _Found:
    requirement, started = job.requirement, clock.now()
    settings = requirement.search.settings(
        started, resume=job.resume, executor=executor, interrupt=interrupt, report=report
    )
    try:
        if requirement.trends:
            table, certificate = tabulate(sensors_for(requirement), settings, requirement.trends, narrow=False)
            return _Found(Proved(certificate, table), clock.now() - started)
        found = prove(requirement.network, requirement.question, settings)
    except (InputError, SolverError, WorkerDied, MemoryError) as error:
        return _Found(str(error) or "out of memory", clock.now() - started)
    return _Found(Proved(found.certificate, found.claim), clock.now() - started)


def _local_task(jobs: list[_Job], k: int) -> _Found:
    return _search(jobs[k], Processes(), stopping(), lambda _: None)


def _remote_task(jobs: list[_Job], k: int) -> tuple[bytes | str, float]:
    """The certificate travels as the file that it will be."""
    result, seconds = _local_task(jobs, k)
    return result if isinstance(result, str) else json.dumps(result.certificate).encode(), seconds


def _received(answer: tuple[bytes | str, float], job: _Job) -> _Found:
    (result, seconds), started = answer, clock.now()
    checked = result if isinstance(result, str) else Proved.checked(document.parse(result), job.requirement)
    return _Found(checked, seconds + clock.now() - started)
