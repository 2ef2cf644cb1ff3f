"""What the commands sensitivity, radius and loop share: their common options, and how they run."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module

from certify.cli import terminal
from certify.search.options import LIMITS, SEARCH_OPTIONS
from checker.command.arguments import add_claim_options, add_options, given, paths_in
from checker.options import DOMAIN_OPTIONS, READING_OPTIONS

CLAIM = *DOMAIN_OPTIONS, *READING_OPTIONS, "accuracy"
HELP = {
    "time_limit": "for the whole command, check included (default: 60)",
    "gap": "a search stops once its two bounds are within this share of each other (default: 0.01)",
}


def configure(parser: argparse.ArgumentParser, plot: str, table: str, claim: Sequence[str] = CLAIM) -> None:
    add_claim_options(parser, claim, "the model and its domain")
    search = parser.add_argument_group("the search")
    search.add_argument("--real", action="store_true", help="leave out the rounding errors of floating-point execution")
    add_options(search, {name: SEARCH_OPTIONS[name]._replace(help=HELP[name]) for name in LIMITS})
    add = parser.add_argument_group("the results").add_argument
    add("-o", dest="out", metavar="FILE", help="the certificate (default: MODEL-CLAIM-HASH.cert.json)")
    add("--plot", metavar="FILE", help=f"{plot}, as .png, .svg or .pdf")
    add("--table", metavar="FILE", help=f"{table}, as CSV")
    add("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: argparse.Namespace, function: str, own: Sequence[str]) -> int:
    """Call certify.`function` with the common options and its `own`."""
    import certify
    from certify.tasks.plots import PICTURES, kind_of
    from certify.tasks.tables import TABLE
    from checker.claims.saving import CERTIFICATE
    from checker.system.files import require_writable

    options = given(arguments, ("model", *CLAIM, "real", *LIMITS, *own))
    used = paths_in(options.values())
    require_writable("./*.cert.json" if arguments.out is None else arguments.out, CERTIFICATE, used)
    if arguments.plot is not None:
        require_writable(arguments.plot, PICTURES[kind_of(arguments.plot)], (arguments.out, *used))
        import_module("matplotlib.figure")  # now, since that takes a second of the time limit
    if arguments.table is not None:
        require_writable(arguments.table, TABLE, (arguments.out, arguments.plot, *used))

    with terminal.interruptible() as interrupt, terminal.progress(arguments.started, interrupt) as report:
        hooks = {"interrupt": interrupt, "report": report, "warn": terminal.note}
        result = getattr(certify, function)(started=arguments.started, **hooks, **options)
        report("saving the results")
        saved, kept = result.store(arguments.out)
        written = {"certificate": str(saved)}
        for kind in "plot", "table":
            if (path := getattr(arguments, kind)) is not None:
                getattr(result, kind)(path)
                written[kind] = path

    checked = result.claim.checked(result.model)
    if arguments.json:
        facts: dict[str, object] = {"kept": kept and kept.summary, "interrupted": interrupt.is_set()}
        read = {"read": result.read._asdict()} if result.read else {}
        facts |= {} if result.share is None else {"share": result.share}
        verdict = result.verdict.to_json() if result.verdict else {}
        print(json.dumps({"status": "accepted", **checked.summary, **read, **verdict, **written, **facts}))
    else:
        files = [(kind.capitalize(), path) for kind, path in written.items()]
        if kept is not None:
            files.insert(1, ("", "(kept the earlier, tighter proof; lipcheck shows its bounds)"))
        again = shlex.join(["lipcheck", written["certificate"], result.model])
        terminal.show([*checked.words, *result.remarks(), *files, ("Check with", again)])
    if result.verdict is None or result.verdict.status == "proved":
        return 0
    print(f"lipcert: {result.verdict}", file=sys.stderr)
    return 1
