"""What both commands share: the options that describe a claim, and how a failure becomes an exit code."""

from __future__ import annotations

import argparse
import errno
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TextIO, cast

from checker.errors import InputError, Rejected, Unproved
from checker.options import (
    CLAIM_OPTIONS,
    TRENDS,
    AccuracyOptions,
    BudgetOptions,
    DataOptions,
    LoopOptions,
    Option,
    Options,
    RequirementOptions,
    TrendOptions,
    flag,
    table,
)
from checker.system.parallel import WorkerDied


class _Once(argparse.Action):
    """A second --box would silently replace the first, and change the claim."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option} is given twice")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-([0-9.∞]|inf)", re.IGNORECASE)  # so that --box -1:1 is a value

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def add_claim_options(
    parser: argparse.ArgumentParser,
    names: Sequence[str] = tuple(CLAIM_OPTIONS),
    title: str = "the claim (default: all outputs, on all of R^n)",
) -> None:
    add_options(parser.add_argument_group(title), {name: CLAIM_OPTIONS[name] for name in names}, _Once)


def add_trend_options(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument_group("monotonicity: exit 1 unless all of these are proved"), TRENDS)


def add_check_options(parser: argparse.ArgumentParser) -> None:
    """The requirements, and the claim that they are about."""
    groups = {
        "a requirement: exit 1 unless it is proved for the claim that the options state": (
            RequirementOptions,
            TrendOptions,
        ),
        "a noise budget, with --output, --norm, --scale and --clip": (BudgetOptions,),
        "a certified accuracy, with --norm and --clip; --columns are then the points'": (AccuracyOptions, DataOptions),
        "a closed loop": (LoopOptions,),
    }
    for title, parts in groups.items():
        group = parser.add_argument_group(title)
        for part in parts:
            add_options(group, table(part), _Once)
    add_claim_options(parser)


def add_options(group: Any, options: Mapping[str, Option], action: Any = "store") -> None:
    for name, (metavar, help, repeatable, _) in options.items():
        if metavar is None:
            group.add_argument(flag(name), action="store_true", default=None, help=help)
        else:
            words = None if isinstance(metavar, str) else len(metavar)
            group.add_argument(
                flag(name), action="append" if repeatable else action, nargs=words, metavar=metavar, help=help
            )


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the command line has."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def paths_in(values: Iterable[Any]) -> list[Any]:
    """Each value, and each entry of a repeated option. An output must replace none of those that are files."""
    return [entry for value in values for entry in (value if isinstance(value, list) else [value])]


def claim_options(arguments: argparse.Namespace) -> Options:
    return cast(Options, given(arguments, CLAIM_OPTIONS))


def version() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"lipcert {version('lipcert')}"
    except PackageNotFoundError:  # as in an auditor's bundle
        return "lipcert, run from its source"


def guarded(program: str, command: Callable[[Sequence[str]], int], argv: Sequence[str] | None) -> int:
    """Run a command. A failure is one line on standard error and, with --json, an object with no bound in it.

    The notes of an InputError, which show a mistake in its place, follow that line.
    """
    words = sys.argv[1:] if argv is None else argv
    for name in "stdout", "stderr":
        if (stream := getattr(sys, name)) is None:  # the caller closed it, and wants only the exit code
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if list(words) == ["--version"]:
            print(version(), flush=True)
            return 0
        code = command(words)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        _finish(sys.stdout, "")
        return 141
    except SystemExit:
        raise
    except BaseException as failure:  # also a panic in a compiled library, which is no Exception
        code, status, message = _classified(failure)
        notes = getattr(failure, "__notes__", []) if isinstance(failure, InputError) else []
    # Escaped, so that no text can forge a line.
    message, *notes = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in (message, *notes))
    _finish(sys.stderr, f"{program}: {status}: {message}\n" + "".join(f"  | {note}\n" for note in notes))
    _finish(sys.stdout, json.dumps({"status": status, "message": message}) + "\n" if "--json" in words else "")
    return code


def _classified(failure: BaseException) -> tuple[int, str, str]:
    """The exit code, the status and the message. Only a rejection exits 1."""
    match failure:
        case Rejected():
            return 1, "rejected", str(failure)
        case Unproved():
            return 3, "unproved", str(failure)
        case InputError() | WorkerDied():
            return 2, "error", str(failure)
        case MemoryError():
            return 2, "error", "out of memory"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG | errno.EBADF):
            return 2, "error", f"cannot write {failure.filename or 'the output'}: {failure.strerror}"
        case KeyboardInterrupt():
            return 130, "interrupted", "stopped before there was a result"
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    cause = f"{type(failure).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}: {failure}"
    return 70, "internal error", f"this is a fault of lipcert, and says nothing about the claim ({cause})"


def _finish(stream: TextIO, text: str) -> None:
    """Write a stream's last text. One that is full or broken is given up, or the flush at exit would fail again."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
