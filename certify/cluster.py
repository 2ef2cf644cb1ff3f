"""The executor for a Dask cluster. Dask repeats the tasks of a worker that dies.

A task is bound by the interpreter's lock, so each worker process is one slot, however many threads it has.
"""

from __future__ import annotations

import logging
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from certify.runtime.executors import Executor, Pool, Processes, become_worker
from checker.command.arguments import version
from checker.errors import InputError

T = TypeVar("T")

CONNECT_SECONDS = 20.0  # for the scheduler to answer, and for a first worker to join it
ASK_SECONDS = 3.0


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor]:
    """The cluster whose scheduler has this address, or with None this machine's processes."""
    if address is None:
        yield Processes()
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs Dask: in lipcert's clone, run pip install '.[dask]'") from None
    if not address.strip():
        raise InputError("--cluster needs the address of a Dask scheduler, such as tcp://127.0.0.1:8786")
    try:
        client = Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    log = logging.getLogger("distributed.client")
    level = log.level
    log.setLevel(logging.CRITICAL)  # it would print tracebacks of losses that are made up for
    try:
        _require_ready(client, address)
        yield Cluster(client)
    finally:
        with suppress(OSError):
            client.close(ASK_SECONDS)
        log.setLevel(level)


def _require_ready(client: Any, address: str) -> None:
    def installed() -> str:  # pickled by value, so that it also runs where lipcert is missing
        from importlib.metadata import version

        return f"lipcert {version('lipcert')}"

    try:
        client.wait_for_workers(1, CONNECT_SECONDS)
        answers = client.run(installed, on_error="return", callback_timeout=CONNECT_SECONDS)
    except OSError:
        raise InputError(f"the cluster at {address} has no worker that answers") from None
    for worker, answer in answers.items():
        if answer != version() and not isinstance(answer, OSError):  # one that has just died does no harm
            raise InputError(f"every worker needs {version()}, but {worker} says: {answer}")


class Cluster:
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client

    def workers(self) -> list[str]:
        """Empty if the scheduler is gone."""
        if self.client.status == "running":
            with suppress(OSError):
                return sorted(self.client.nthreads(callback_timeout=ASK_SECONDS))
        return []

    def slots(self) -> int:
        return len(self.workers())

    def pool(self, context: Any, size: int) -> Pool:
        return _Tasks(self.client, pickle.dumps(context), self.workers())


class _Tasks:
    """Left to itself, Dask would queue short tasks at the one worker that holds the context."""

    def __init__(self, client: Any, context: bytes, workers: list[str]) -> None:
        self._client, self._context, self._name = client, context, uuid.uuid4().hex
        self._held: Any = None
        self._open: dict[str | None, list[Future[Any]]] = {worker: [] for worker in workers} or {None: []}

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        for futures in self._open.values():
            futures[:] = [future for future in futures if not future.done()]
        worker = min(self._open, key=lambda worker: len(self._open[worker]))
        try:
            if self._held is None:
                # The result of a task, unlike scattered data, outlives the workers that hold it.
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # about the graph's size
                    self._held = self._client.submit(bytes, self._context, key=f"lipcert-{self._name}")
            placed = self._client.get_executor(pure=False, workers=worker, allow_other_workers=worker is not None)
            future = placed.submit(_call, self._name, self._held, pickle.dumps((function, arguments)))
        except Exception as error:  # Dask has many ways to say that the scheduler is gone
            future = Future()
            future.set_exception(error)
        self._open[worker].append(future)
        return future

    def stop(self) -> None:
        for futures in self._open.values():
            for future in futures:
                future.cancel()

    def close(self) -> None:
        self.stop()
        self._held = None


_turn = threading.Lock()
_built: dict[str, Any] = {}
_running: Any = None


def _call(name: str, context: bytes, task: bytes) -> Any:
    from distributed import get_worker

    global _running
    worker = get_worker()
    with _turn:
        _running = worker.state.tasks[worker.get_current_task()]
        if name not in _built:
            _built.clear()
            _built[name] = pickle.loads(context)
            become_worker(1, lambda: _running.state == "cancelled")
        function, arguments = pickle.loads(task)
        return function(_built[name], *arguments)
