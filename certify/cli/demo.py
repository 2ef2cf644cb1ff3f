"""lipcert demo: certify a bundled model and check the certificate, by the commands that a user would type."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import tempfile
from pathlib import Path

HELP = "Certify a bundled example, and check its certificate."

EXAMPLES = {
    "pendulum": ("A controller that balances a pendulum.", "--box -0.3:0.3,-0.6:0.6"),
    "digits": ("A classifier of 8x8 digits: the margin of 3 over 8.", "--box 0:1 --margin 3 8 --norm 2"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("example", nargs="?", choices=EXAMPLES, default="pendulum", help="default: pendulum")
    parser.add_argument("--keep", metavar="FOLDER", help="leave the model and its certificate in this folder")


def run(arguments: argparse.Namespace) -> int:
    from certify.cli import main as lipcert
    from checker.command.cli import main as lipcheck

    about, claim = EXAMPLES[arguments.example]
    model, certificate = f"{arguments.example}.onnx", f"{arguments.example}.cert.json"
    steps = [
        ("lipcert", lipcert, ["bound", model, *claim.split(), "--time-limit", "10", "-o", certificate]),
        ("lipcheck", lipcheck, [certificate, model]),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch)
        _unpack(arguments.example, folder)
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
    from checker.system.document import write_bytes

    bundled = [file for file in (files("certify") / "examples").iterdir() if file.name.startswith(f"{example}.")]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in bundled:
            if (copy := folder / file.name).exists() and copy.read_bytes() != file.read_bytes():
                raise InputError(f"{copy} exists and is not the example's; choose another folder")
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from None
    for file in bundled:
        write_bytes(file.read_bytes(), folder / file.name)
