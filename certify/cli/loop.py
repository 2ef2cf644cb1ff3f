"""lipcert loop: a thin shell over certify.loop."""

from __future__ import annotations

import argparse
import json
import sys

from certify.cli import derived

HELP = "Certify that a controller and a linear plant contract, with an invariant set."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL PLANT [options]"
    parser.add_argument("model", metavar="MODEL", help="the controller, from the state to the control")
    parser.add_argument("plant", metavar="PLANT", help="a TOML file with A and B, and optionally box and disturbance")
    plot = "the invariant set with simulated trajectories"
    derived.configure(
        parser,
        plot,
        "the bounds per state",
        ("box", "center", "radius", "columns", "activation", "input_shape", "tensor", "normalized", "accuracy"),
    )
    parser.add_argument("--ball", help=argparse.SUPPRESS)  # so that the task can say why it takes none


def run(arguments: argparse.Namespace) -> int:
    from certify.tasks.loop import NotFound

    try:
        return derived.run(arguments, "loop", ("plant",))
    except NotFound as reason:
        print(f"lipcert: no certificate was found: {reason}", file=sys.stderr)
        if arguments.json:
            print(json.dumps({"status": "not found", "message": str(reason)}))
        return 1
