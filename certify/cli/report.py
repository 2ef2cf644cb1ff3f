"""lipcert report: a page for the auditor, and the sealed certificate beside it."""

from __future__ import annotations

import argparse
import json
import sys

from certify.cli import terminal
from checker.command.arguments import add_check_options, given
from checker.options import CHECK_OPTIONS

HELP = "Check a certificate, and write one HTML page about it, with the sealed certificate beside the page."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CERTIFICATE MODEL [-o PAGE] [--bundle] [options]"
    parser.add_argument("certificate", metavar="CERTIFICATE")
    parser.add_argument("model", metavar="MODEL").required = False  # unlike nargs="?", it may follow an option
    parser.add_argument("-o", dest="out", metavar="PAGE", help="default: the certificate's name, with .html")
    parser.add_argument("--bundle", action="store_true", help="also write PAGE.zip, which repeats the check anywhere")
    parser.add_argument("--verified", action="store_true", help="also run the checker that is proved correct in Coq")
    parser.add_argument("--axes", metavar="A,B", help="the two states of a loop's picture (default: the first two)")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    add_check_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from certify.tasks.report.task import report

    options = given(arguments, ("bundle", "verified", "axes", *CHECK_OPTIONS))
    page, sealed, checked, verdict, bundle = report(arguments.certificate, arguments.model, arguments.out, **options)
    if arguments.json:
        written = {"page": str(page), "certificate": str(sealed)} | ({"bundle": str(bundle)} if bundle else {})
        print(json.dumps({"status": "accepted", **checked.summary, **written}))
    else:
        packed = [("Bundle", str(bundle))] if bundle else []
        terminal.show([*checked.words, ("Report", str(page)), ("Sealed", str(sealed)), *packed])
    if verdict is None or verdict.status == "proved":
        return 0
    print(f"lipcert: {verdict}", file=sys.stderr)
    return 1
