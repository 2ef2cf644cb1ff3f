"""Progress, results, Ctrl-C and SIGTERM. Rich is imported only on a terminal, and is never handed markup."""

from __future__ import annotations

import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from certify.runtime import clock

STYLES = {"Upper bound": "bold green", "Lower bound": "bold", "Threshold": "bold", "Digest": "dim"}
GRACE = 200  # hundredths of a second for which a worker waits to see whether its parent got SIGTERM too


class Interrupt(threading.Event):
    """Its flag lies in shared memory, so that forked workers see it too."""

    def __init__(self) -> None:
        super().__init__()
        self._shared = mmap.mmap(-1, 1)

    def set(self) -> None:
        self._shared[0] = 1
        super().set()

    def is_set(self) -> bool:
        return bool(self._shared[0])


@contextmanager
def interruptible() -> Iterator[Interrupt]:
    """Ctrl-C or SIGTERM sets the event. A further Ctrl-C raises KeyboardInterrupt.

    A further SIGTERM does not, since `timeout` sends two: one to the process and one to its group.
    """
    interrupt, owner = Interrupt(), os.getpid()

    def on_ctrl_c(*_: Any) -> None:
        if interrupt.is_set():
            raise KeyboardInterrupt
        interrupt.set()
        if os.getpid() == owner and not sys.stderr.isatty():  # a terminal's display says the same
            with suppress(OSError):  # `print` must not be entered twice, and the pipe's reader got the signal too
                os.write(2, b"lipcert: stopping, and checking the best proof so far; Ctrl-C again gives up\n")

    def on_sigterm(*_: Any) -> None:
        if os.getpid() == owner:
            interrupt.set()
            return
        # A forked worker inherits this handler. If the whole group got the signal, its result is still needed.
        for _attempt in range(GRACE):
            if interrupt.is_set():
                return
            time.sleep(0.01)
        os._exit(128 + signal.SIGTERM)

    handlers = {signal.SIGINT: on_ctrl_c, signal.SIGTERM: on_sigterm}
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items() if in_main}
    try:
        yield interrupt
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Report:
    """A call only stores a phrase, and so is cheap and safe in a forked worker. So does `watch`, with the bounds."""

    phrase, bounds = "starting", ""

    def __call__(self, phrase: str) -> None:
        self.phrase = phrase

    @property
    def watch(self) -> Callable[[str], None] | None:
        return partial(setattr, self, "bounds") if sys.stderr.isatty() else None


@contextmanager
def progress(started: float, interrupt: threading.Event) -> Iterator[Report]:
    report = Report()
    if not sys.stderr.isatty():
        yield report
        return

    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", style="green")

    def render() -> Spinner:
        hint = "stopping; Ctrl-C again gives up" if interrupt.is_set() else "Ctrl-C keeps the best so far"
        bounds = f"{report.bounds}  " * bool(report.bounds), "bold"
        spinner.update(
            text=Text.assemble(f"{clock.now() - started:.0f} s  ", bounds, f"{report.phrase}  ", (f"({hint})", "dim"))
        )
        return spinner

    console = Console(stderr=True)
    with Live(
        None, console=console, get_renderable=render, transient=True, redirect_stdout=False, redirect_stderr=False
    ):
        yield report


def note(text: str) -> None:
    print(f"lipcert: note: {text}", file=sys.stderr, flush=True)


def show(lines: Sequence[tuple[str, str]]) -> None:
    """Print (label, text) pairs on standard output."""
    from checker.claims import describe

    if not sys.stdout.isatty():
        print(describe.aligned(lines))
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(Column(style="cyan", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in lines:
        table.add_row(Text(label), Text(describe.one_line(text), STYLES.get(label, "")))
    Console().print(table)
