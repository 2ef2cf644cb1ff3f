"""What both commands share: the options that describe a claim, and how a failure becomes an exit code."""

from __future__ import annotations

import argparse
import errno
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TextIO, cast

from checker.errors import InputError, Rejected, Unproved
from checker.system.parallel import WorkerDied

if TYPE_CHECKING:
    from checker.readers.questions import Options

CLAIM_OPTIONS: dict[str, dict[str, Any]] = {
    "box": {
        "metavar": "SPEC",
        "help": "LO:HI,LO:HI,... (one pair serves all inputs), a .vnnlib file, or a table of lo,hi",
    },
    "center": {"metavar": "X", "help": "the box X ± R; X is a list of numbers, a text file or a .npy file"},
    "radius": {"metavar": "R", "help": "one number, or one per input"},
    "clip": {"metavar": "LO:HI", "help": "cut the box to the valid range of the inputs"},
    "columns": {"metavar": "A,B", "help": "the table's columns to read, in this order: headings, or places from 0"},
    "norm": {"metavar": "inf|2|1", "help": "the norm on inputs (default: inf)"},
    "output_norm": {"metavar": "inf|2|1", "help": "the norm on outputs (default: as --norm)"},
    "output": {"metavar": "K", "action": "append", "help": "one output, counted from 0; repeatable (default: all)"},
    "margin": {"metavar": ("I", "J"), "nargs": 2, "help": "output I minus output J"},
    "output_matrix": {"metavar": "C", "help": "bound C f(x); a table, a .npy file, or rows such as '1,-1;0,2'"},
    "scale": {"metavar": "W", "help": "a weight per input: the input norm is that of (w0 x0, w1 x1, ...)"},
    "weighting": {"metavar": "W", "help": "an invertible matrix: the input norm is that of W x"},
    "vary": {"metavar": "I", "action": "append", "help": "the two points differ only in these inputs, such as 0,2,5-9"},
    "activation": {"metavar": "NAME", "help": "for files that store none"},
    "logits": {"action": "store_true", "default": None, "help": "drop a trailing Softmax or LogSoftmax"},
    "input_shape": {"metavar": "SHAPE", "help": "such as 1,3,32,32, where an ONNX file leaves a length open"},
    "normalized": {
        "action": "store_true",
        "default": None,
        "help": "read a .nnet file without its normalisation, as VNN-COMP's properties need",
    },
}
READING_OPTIONS = ("activation", "logits", "input_shape", "normalized")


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
    group = parser.add_argument_group(title)
    for name in names:
        settings: dict[str, Any] = {"action": _Once, **CLAIM_OPTIONS[name]}
        group.add_argument("--" + name.replace("_", "-"), **settings)


def claim_options(arguments: argparse.Namespace) -> Options:
    """Those that were given."""
    given = {name: getattr(arguments, name, None) for name in CLAIM_OPTIONS}
    return cast("Options", {name: value for name, value in given.items() if value is not None})


def version() -> str:
    from importlib.metadata import version

    return f"lipcert {version('lipcert')}"


def guarded(program: str, command: Callable[[Sequence[str]], int], argv: Sequence[str] | None) -> int:
    """Run a command. A failure is one line on standard error and, with --json, an object with no bound in it."""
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
    message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)  # so that no text can forge a line
    _finish(sys.stderr, f"{program}: {status}: {message}\n")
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
