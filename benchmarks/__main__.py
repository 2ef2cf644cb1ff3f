"""Print the tables of docs/reference/results.md, one thing at a time."""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path

from benchmarks.common import Selection

PUBLISHED = ("paper", "tight", "smooth", "conv", "scale")
SECTIONS = (
    *PUBLISHED,
    "radii",
    "loops",
    "conic",
    "eclipse",
    "lirpa",
    "bands",
    "hierarchies",
    "growth",
    "tenfold",
    "limits",
    "branching",
    "interfaces",
    "verified",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--networks", type=Path, help="a folder of published networks, laid out as in published.toml")
    parser.add_argument("--only", default="", help="run only the rows whose name contains this")
    parser.add_argument("--plots", type=Path, default=Path("docs/reference"), help="the folder of the plots")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a peer or method is stopped")
    parser.add_argument("--certificates", type=Path, help="a folder of certificates for the section verified")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    options = Selection(arguments.networks, arguments.only, arguments.plots, arguments.patience, arguments.certificates)
    for section in arguments.sections or SECTIONS:
        print(f"\n## {section}\n", flush=True)
        if section in PUBLISHED:
            importlib.import_module("benchmarks.published").run(section, options)
        else:
            importlib.import_module(f"benchmarks.{section}").run(options)


main()
