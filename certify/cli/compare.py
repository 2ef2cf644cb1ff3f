"""lipcert compare: a thin shell over certify.compare."""

from __future__ import annotations

import argparse
import json

from certify.cli import terminal
from certify.search.options import SEARCH_OPTIONS
from checker.command.arguments import add_claim_options, add_options, claim_options, given
from checker.errors import InputError

HELP = "Run several methods on one claim, and compare their bounds and times."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [options]"
    parser.add_argument("model", metavar="MODEL", help="an .onnx, .nnet, .mat, .h5, .keras or .npz file")
    add_claim_options(parser)
    methods = parser.add_argument_group("the methods")
    methods.add_argument(
        "--methods",
        "--method",
        metavar="LIST",
        action="append",
        help="such as shor,hr2,lipopt-3,tssos-2-1,auto; repeatable (default: all but auto)",
    )
    each = SEARCH_OPTIONS["time_limit"]._replace(help="for each method, check included (default: 60)")
    add_options(methods, {"solver": SEARCH_OPTIONS["solver"], "time_limit": each})
    add = parser.add_argument_group("the results").add_argument
    add("--csv", metavar="FILE", help="write the table")
    add("--plot", metavar="FILE", help="draw bounds and times, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: argparse.Namespace) -> int:
    from certify.tasks.compare import compare
    from certify.tasks.plots import PICTURES, kind_of
    from certify.tasks.tables import TABLE
    from checker.system.files import require_writable

    options = claim_options(arguments)
    search = given(arguments, ("methods", "solver", "time_limit"))
    if arguments.csv is not None:
        require_writable(arguments.csv, TABLE, (arguments.model, arguments.plot, *options.values()))
    if arguments.plot is not None:
        require_writable(arguments.plot, PICTURES[kind_of(arguments.plot)], (arguments.model, *options.values()))

    with terminal.interruptible() as interrupt, terminal.progress(arguments.started, interrupt) as report:
        comparison = compare(arguments.model, interrupt=interrupt, report=report, **search, **options)
    if not any(row.result for row in comparison.rows):
        raise InputError("; ".join(["no method gave a bound", *(f"{r.method}: {r.note}" for r in comparison.rows)]))
    if arguments.csv is not None:
        comparison.save_csv(arguments.csv)
    if arguments.plot is not None:
        comparison.save_plot(arguments.plot)
    print(
        json.dumps({"status": "accepted", "rows": [r.to_json() for r in comparison.rows]})
        if arguments.json
        else comparison
    )
    return 0
