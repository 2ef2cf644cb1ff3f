"""lipcert sensitivity: a thin shell over certify.sensitivity."""

from __future__ import annotations

import argparse

from certify.cli import derived
from checker.command.arguments import add_trend_options
from checker.options import TRENDS

HELP = "Bound how each output responds to each input, with the sign, and to noise."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [options]"
    parser.add_argument("model", metavar="MODEL")
    add = parser.add_argument_group("the table (default: each input against each output)").add_argument
    add("--input", dest="inputs", metavar="NAME=I", action="append", help="an input or a group, such as 'gyro=3-5'")
    add("--output", dest="outputs", metavar="NAME=K", action="append", help="an output; both options are repeatable")
    add(
        "--noise",
        metavar="NAME=SIZE",
        action="append",
        help="repeatable; or one size for all, or a list of sizes",
    )
    add("--no-constants", dest="constants", action="store_false", help="bound only the worst changes under the noise")
    add("--norm", metavar="inf|2|1", help="the norm within a group, and of --ball (default: inf)")
    add("--scale", metavar="W", help="per input, the physical size of the model's unit (default: 1)")
    add("--output-scale", metavar="W", help="the same per output")
    add_trend_options(parser)
    derived.configure(parser, "the slopes, or a heat map", "the constants and the signed slopes")


def run(arguments: argparse.Namespace) -> int:
    own = "inputs", "outputs", "noise", "constants", "norm", "scale", "output_scale", *TRENDS
    return derived.run(arguments, "sensitivity", own)
