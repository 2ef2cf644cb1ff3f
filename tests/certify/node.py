"""A Dask worker on loopback, `python -m tests.certify.node SCHEDULER`, and the faults that tests give it."""

import asyncio
import os
import signal
import sys
import threading
import time

from distributed import Worker
from distributed.comm.inproc import global_manager

from certify.bounds.branch_and_bound.expansion import Expander
from certify.runtime.executors import stopping
from certify.tasks.gate import searching

LOOPBACK = "127.0.0.1"
HONEST = searching.prove, Expander.expand
calls, released = [], threading.Event()


def stay_on_loopback():
    global_manager._ip = LOOPBACK  # or Dask asks for the route to a public address, to learn its own


def behave(fault, after=0):
    """From its call number `after` on, this process dies, lies or stalls."""

    def faulty(honest, falsified):
        def call(*arguments):
            calls.append(honest.__name__)
            now = fault if len(calls) > after else None
            if now == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if now == "stall":
                released.wait(60)
            return falsified(honest(*arguments)) if now == "lie" else honest(*arguments)

        return call

    def halved(outcome):
        outcome.certificate["claim"] |= {"upper": str(outcome.claim.upper / 2), "lower": "0"}
        outcome.certificate["witness"] = None
        return outcome

    calls.clear()
    released.clear() if fault == "stall" else released.set()
    searching.prove = faulty(HONEST[0], halved)
    Expander.expand = faulty(HONEST[1], lambda growth: growth._replace(bounds=[0] * len(growth.bounds)))


def until_stopped(context):
    calls.append("started")
    while not stopping().is_set():
        time.sleep(0.01)


def count_calls():
    return len(calls)


async def serve(scheduler):
    options = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0", "death_timeout": 30}
    async with Worker(scheduler, nthreads=2, name=os.getpid(), **options) as worker:
        await worker.finished()


if __name__ == "__main__":
    stay_on_loopback()
    asyncio.run(serve(sys.argv[1]))
