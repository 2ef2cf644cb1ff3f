"""lipcert demo: certify a bundled model and check the certificate, by the commands that a user would type."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import tempfile
from pathlib import Path

HELP = "Certify a bundled example, and check its certificate."

EXAMPLES = {
    "pendulum": ("A controller that balances a pendulum.", "bound", "--box -0.3:0.3,-0.6:0.6"),
    "digits": ("A classifier of 8x8 digits: the margin of 3 over 8.", "bound", "--box 0:1 --margin 3 8 --norm 2"),
    "policy": ("A policy that keeps Gymnasium's pendulum upright.", "loop", "policy.toml --accuracy 4,3e-7"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("example", nargs="?", choices=EXAMPLES, default="pendulum", help="default: pendulum")
    parser.add_argument("--keep", metavar="FOLDER", help="leave the model and its certificate in this folder")


def run(arguments: argparse.Namespace) -> int:
    from checker.command.cli import main as lipcheck
    from checker.system.files import unused

    about, command, claim = EXAMPLES[arguments.example]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch)
        _unpack(arguments.example, folder)
        model = f"{arguments.example}.onnx"
        certificate = unused(folder / f"{arguments.example}.cert.json", ".cert.json").name  # the user did not name it
        steps = [
            ("lipcert", arguments.lipcert, [command, model, *claim.split(), "--time-limit", "10", "-o", certificate]),
            ("lipcheck", lipcheck, [certificate, model]),
        ]
        print(about)
        with contextlib.chdir(folder):
            for program, main, words in steps:
                print(f"\n$ {program} {shlex.join(words)}", flush=True)
                if code := main(words):
                    return code
    print(f"\nThe files are in {folder}." if arguments.keep else "\nTo keep these files: lipcert demo --keep FOLDER")
    return 0


def _unpack(example: str, folder: Path) -> None:
    """Copy the example's files, unless that would replace a file of the user's."""
    from importlib.resources import files

    from checker.errors import InputError
    from checker.system.files import Kind, require_writable, write

    source = files("certify") / "examples"
    bundled = {file.name: file.read_bytes() for file in source.iterdir() if file.name.startswith(f"{example}.")}
    copy = Kind("the example's", lambda path: path.read_bytes() == bundled[path.name])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    for name in bundled:
        require_writable(folder / name, copy)
    for name, data in bundled.items():
        write(data, folder / name, copy)
