"""lipcert loop: a thin shell over certify.loop."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from certify.cli import derived, terminal

if TYPE_CHECKING:
    from certify.tasks.loop import NotFound

HELP = "Prove that a controller keeps its plant safe for all time, and that the loop settles."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL PLANT [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="the controller, from the observations to the controls")
    add("plant", metavar="PLANT", help="a TOML file with the states, their equations, and the boxes start and safe")
    add("--start", metavar="SPEC", help="LO:HI,... or a table, in place of the plant's start")
    add("--safe", metavar="SPEC", help="the same for its safe box")
    add("--axes", metavar="A,B", help="the two states of --plot (default: the first two)")
    derived.configure(
        parser,
        "what is proved, with simulated trajectories",
        "the bounds per state",
        ("box", "center", "radius", "columns", "activation", "input_shape", "tensor", "normalized", "accuracy"),
    )
    add("--ball", help=argparse.SUPPRESS)  # so that the task can say why it takes none


def run(arguments: argparse.Namespace) -> int:
    from certify.tasks.loop import NotFound

    try:
        return derived.run(arguments, "loop", ("plant", "start", "safe", "axes"))
    except NotFound as failure:
        written = _write(failure, arguments)
        if arguments.json:
            print(json.dumps(failure.to_json() | written))
        elif words := failure.words():
            terminal.show([*words, *((kind.replace("_", " ").capitalize(), path) for kind, path in written.items())])
        sys.stdout.flush()
        print(f"lipcert: {'not proved' if failure.scene else 'no certificate was found'}: {failure}", file=sys.stderr)
        return 1


def _write(failure: NotFound, arguments: argparse.Namespace) -> dict[str, str]:
    """A part's certificate never takes the name of -o, where it could pass for that of the whole claim."""
    from checker.claims.saving import CERTIFICATE
    from checker.system.files import occupied, unused

    written, out = {}, arguments.out
    if failure.part is not None and failure.share and (out is None or occupied(out) or not os.path.exists(out)):
        path = None if out is None else Path(out.removesuffix(".json").removesuffix(".cert") + ".part.cert.json")
        if path is not None and occupied(path) and not CERTIFICATE.recognises(path):
            path = unused(path, ".part.cert.json")
        written["part_certificate"] = str(failure.part.save(path))
    if failure.scene is not None and arguments.plot is not None:
        failure.plot(arguments.plot)
        written["plot"] = arguments.plot
    return written
