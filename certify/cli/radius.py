"""lipcert radius: a thin shell over certify.radius."""

from __future__ import annotations

import argparse

from certify.cli import derived

HELP = "Certify a radius around each point within which a classifier's answer cannot change."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL POINTS [options]"
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("points", metavar="POINTS", help="a table or a .npy file, with a row per point")
    add = parser.add_argument_group("the classifier").add_argument
    add("--labels", metavar="FILE", help="the true class of each point, counted from 0")
    add("--label-column", metavar="NAME", help="the labels' column: a heading, a place from 0, first or last")
    add("--columns", metavar="A,B", help="the inputs' columns of POINTS, in this order: headings, or places from 0")
    add("--norm", metavar="inf|2|1", help="the norm in which radii are measured (default: inf)")
    add("--smallest", action="store_true", help="the class is the smallest output, not the largest")
    add("--threshold", metavar="T", help="for a model with one output: the class is 1 above T, and 0 below")
    add("--target", metavar="R", help="spend the time on proving this radius at as many points as possible")
    add("--margins", metavar="CERT", help="reuse the margin constants of an earlier radius certificate")
    claim = [name for name in derived.CLAIM if name != "columns"]
    derived.configure(parser, "certified accuracy against radius", "each point's class, radius and upper end", claim)


def run(arguments: argparse.Namespace) -> int:
    own = "points", "labels", "label_column", "norm", "smallest", "threshold", "target", "margins"
    return derived.run(arguments, "radius", own)
