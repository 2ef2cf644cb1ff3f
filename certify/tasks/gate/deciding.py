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
from certify.tasks.gate import searching
from certify.tasks.gate.outcome import Outcome
from certify.tasks.gate.project import Entry
from certify.tasks.gate.store import Proved, Store, in_lowering
from certify.tasks.loop import NotFound
from checker.claims import loading
from checker.claims.requirements import Accuracy, Constant, Verdict
from checker.errors import InputError, Rejected
from checker.system import document
from checker.system.parallel import WorkerDied

TICK = 0.2  # seconds between looks at the interrupt
DESERTED = 20.0  # seconds for which a cluster may have no worker


class _Job(NamedTuple):
    entry: Entry
    resume: dict[str, Any] | None
    note: str = ""


class _Found(NamedTuple):
    """What a search gave, or why it could not run. If it ran and gave no certificate, the claim is `undecided`."""

    result: Proved | str
    seconds: float
    undecided: bool = False


@dataclass(frozen=True)
class Gate:
    """`jobs` limits the claims that run at once. Setting `interrupt` ends the searches with the best so far."""

    store: Store
    executor: Executor
    jobs: int
    interrupt: Event
    report: Callable[[str], None]

    def decide(self, entries: Sequence[Entry], search: bool = True) -> Generator[Outcome, None, None]:
        """Each outcome comes once its certificate is saved. A later one for the same claim replaces it."""
        waiting = []
        for entry in entries:
            if self.interrupt.is_set():
                return
            self.report(f"checking the stored certificate of {entry.name}")
            started, stored = clock.now(), self.store.find(entry)
            if isinstance(stored, str):
                waiting.append(_Job(entry, None))
                if not search:
                    yield Outcome(entry, stored)
                continue
            proved, path = stored
            verdict = entry.required.judge(proved.claim)
            if verdict.status == "undecided":
                waiting.append(_continued(entry, proved))
            elif search and (path != self.store.path(entry) or loading.loaded(path) != proved.certificate):
                path = self.store.save(entry, proved)
            yield Outcome(entry, "", verdict, proved, path, True, clock.now() - started)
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
            yield from (Outcome(failed.entry, failed.note) for failed in again)

    def _reporter(self, job: _Job) -> Callable[[str], None]:
        return lambda phrase: self.report(f"{job.entry.name}: {phrase}")

    def _shared(self, jobs: list[_Job], executor: Executor, size: int, lost: list[_Job]) -> Iterator[Outcome]:
        """Jobs that bring no answer are added to `lost`."""
        waiting, running = deque(enumerate(jobs)), dict[Future[Any], _Job]()
        manned = clock.now()
        with closing(executor.pool(jobs, size)) as pool:
            while running or (waiting and not self.interrupt.is_set()):
                while waiting and len(running) < size and not self.interrupt.is_set():
                    k, job = waiting.popleft()
                    running[pool.submit(_remote_task if _travels(job, executor) else _local_task, k)] = job
                self.report(f"searching: {', '.join(job.entry.name for job in running.values())}")
                wait(running, TICK, FIRST_COMPLETED)
                manned = clock.now() if executor.slots() else manned
                if self.interrupt.is_set() or clock.now() > manned + DESERTED:
                    pool.stop()
                for future in [future for future in running if future.done()]:
                    job = running.pop(future)
                    try:
                        found = _received(future.result(), job) if _travels(job, executor) else future.result()
                    except Rejected as rejection:
                        source = "cluster" if executor.remote else "worker"
                        lost.append(job._replace(note=f"the {source}'s certificate was rejected: {rejection}"))
                    except Exception as error:
                        if not (executor.remote or isinstance(error, WorkerDied | CancelledError)):
                            raise  # an internal error, which must not pass for a claim that is not proved
                        lost.append(job._replace(note=f"a worker was lost: {error!r}"))
                    else:
                        yield self._saved(job, found)

    def _saved(self, job: _Job, found: _Found) -> Outcome:
        entry, (proved, seconds, undecided) = job.entry, found
        if isinstance(proved, str):
            verdict = Verdict("undecided", str(entry.required), proved) if undecided else None
            return Outcome(entry, proved, verdict, seconds=seconds)
        path = self.store.save(entry, proved)
        note = job.note and f"searched again here, since {job.note}"
        return Outcome(entry, note, entry.required.judge(proved.claim), proved, path, False, seconds)


def _continued(entry: Entry, proved: Proved) -> _Job:
    """Only the search for a constant goes on from an earlier proof, and only from one of the same question."""
    if isinstance(entry.required, Constant):
        alike = in_lowering(entry.required, proved.claim.question.reading.lowering)
        if proved.claim.question == alike.question:
            return _Job(entry._replace(required=alike), proved.certificate)
    return _Job(entry, None)


def _search(job: _Job, executor: Executor, interrupt: Event, report: Callable[[str], None]) -> _Found:
    entry, started = job.entry, clock.now()
    settings = entry.search.settings(started, resume=job.resume, executor=executor, interrupt=interrupt, report=report)
    try:
        return _Found(searching.search(entry, settings), clock.now() - started)
    except NotFound as failure:
        escape = [f"{label.lower()}: {text}" for label, text in failure.words() if label in ("Escape", "From")]
        return _Found("; ".join([str(failure), *escape]), clock.now() - started, undecided=True)
    except (InputError, SolverError, WorkerDied, MemoryError) as error:
        return _Found(str(error) or "out of memory", clock.now() - started)


def _travels(job: _Job, executor: Executor) -> bool:
    """Whether the certificate comes back alone, to be checked here. Proved radii hold objects that do not pickle."""
    return executor.remote or isinstance(job.entry.required, Accuracy)


def _local_task(jobs: list[_Job], k: int) -> _Found:
    return _search(jobs[k], Processes(), stopping(), lambda _: None)


def _remote_task(jobs: list[_Job], k: int) -> tuple[bytes | str, float, bool]:
    """The certificate travels as the file that it will be."""
    result, seconds, undecided = _local_task(jobs, k)
    return result if isinstance(result, str) else json.dumps(result.certificate).encode(), seconds, undecided


def _received(answer: tuple[bytes | str, float, bool], job: _Job) -> _Found:
    (result, seconds, undecided), started = answer, clock.now()
    checked = result if isinstance(result, str) else Proved.checked(document.parse(result), job.entry.required)
    return _Found(checked, seconds + clock.now() - started, undecided)
