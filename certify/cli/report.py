"""lipcert report: a page for the auditor, and the sealed certificate beside it."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from certify.cli import terminal
from checker.command.arguments import add_data_options, data_sources

HELP = "Check a certificate, and write one HTML page about it, with the sealed certificate beside the page."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CERTIFICATE MODEL [-o PAGE]"
    parser.add_argument("certificate", metavar="CERTIFICATE")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", dest="out", metavar="PAGE", help="default: the certificate's name, with .html")
    parser.add_argument("--verified", action="store_true", help="also run the checker that is proved correct in Coq")
    parser.add_argument("--axes", metavar="A,B", help="the two states of a loop's picture (default: the first two)")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    add_data_options(parser, "--points")


def run(arguments: argparse.Namespace) -> int:
    from certify.tasks.report.page import write_report

    stem = Path(arguments.certificate).stem.removesuffix(".cert").removesuffix(".sealed")
    out = f"{stem}.html" if arguments.out is None else arguments.out
    data = data_sources(arguments)
    page, sealed, checked = write_report(
        arguments.certificate, arguments.model, out, arguments.verified, data, arguments.axes
    )
    if arguments.json:
        print(json.dumps({"status": "accepted", **checked.summary, "page": str(page), "certificate": str(sealed)}))
    else:
        terminal.show([*checked.words, ("Report", str(page)), ("Sealed", str(sealed))])
    return 0
