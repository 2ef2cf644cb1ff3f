"""lipcert run: decide every claim of a project's file."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from certify.cli import terminal
from checker.command.arguments import Parser
from checker.errors import InputError

if TYPE_CHECKING:
    from certify.tasks.gate.outcome import Outcome

HELP = "Decide a project's claims, reusing the certificates that still check. Exit 0 only if all are proved."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CLAIMS [options]"
    add = parser.add_argument
    add("claims", metavar="CLAIMS", type=Path, help="a TOML file with a [[claim]] for each requirement")
    add("--junit", metavar="FILE", type=Path, help="the JUnit XML (default: junit.xml in the certificates' folder)")
    add("--report", metavar="PAGE", type=Path, help="write one HTML page about all claims")
    add("--bundle", action="store_true", help="with --report: also write PAGE.zip, which repeats the checks anywhere")
    add("--no-search", action="store_true", help="only check the stored certificates")
    add("--jobs", metavar="N", help="at most this many claims at once (default: one for each core or worker)")
    add("--cluster", metavar="ADDRESS", help="search on this Dask cluster; every certificate is still checked here")
    add("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: argparse.Namespace) -> int:
    """However the run ends, the JUnit file never shows an earlier run's passes."""
    _withdraw(arguments.claims, arguments.junit, "the run ended before its claims were read")
    try:
        return _decide(arguments)
    except InputError as error:
        _withdraw(arguments.claims, arguments.junit, str(error))
        raise


def misspelled(words: Sequence[str], reason: str) -> None:
    """Withdraw the earlier passes after a command line that cannot be parsed, as far as it says where they are."""
    lenient = Parser(add_help=False)
    lenient.add_argument("--junit", type=Path, nargs="?")
    known, rest = lenient.parse_known_args(words)
    _withdraw(Path(next(filter(os.path.isfile, rest), "claims")), known.junit, reason)


def _withdraw(claims: Path, junit: Path | None, reason: str) -> None:
    from certify.tasks.gate.outcome import JUNIT, unfinished
    from certify.tasks.gate.project import certificates_folder
    from checker.system.files import occupied, write

    xml = junit or certificates_folder(claims) / "junit.xml"
    with suppress(InputError):  # the run itself says why that file cannot be written
        if occupied(xml):
            write(unfinished(claims.name, reason), xml, JUNIT)


def _decide(arguments: argparse.Namespace) -> int:
    from certify.cluster import executor_at
    from certify.tasks.gate.deciding import Gate
    from certify.tasks.gate.outcome import JUNIT, Outcome, junit
    from certify.tasks.gate.project import read_project
    from certify.tasks.gate.store import Store, make_folder
    from checker.readers.domains.numbers import whole
    from checker.system.files import Kind, occupied, require_writable, write

    jobs = None if arguments.jobs is None else whole(arguments.jobs, "--jobs")
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1")
    if arguments.bundle and arguments.report is None:
        raise InputError("--bundle needs --report PAGE")
    entries, folder, files = read_project(arguments.claims)
    store, xml = Store(folder), arguments.junit or folder / "junit.xml"
    outcomes = {entry.name: Outcome(entry) for entry in entries}

    def write_junit() -> None:
        write(junit(arguments.claims.name, list(outcomes.values())), xml, JUNIT)

    with executor_at(arguments.cluster) as executor:
        make_folder(xml.parent)
        require_writable(xml, JUNIT, (*files, *map(store.path, entries)))
        outputs = None
        if arguments.report is not None:
            from certify.tasks.gate.reporting import write_page
            from certify.tasks.report.task import Outputs

            outputs = Outputs.at(arguments.report, arguments.bundle, (xml, *files))
        if not arguments.no_search:
            make_folder(folder)
            for entry in entries:
                require_writable(store.path(entry), Kind("", lambda _: True), files)  # it moves to earlier/
        if occupied(xml) or not xml.exists():  # a stream gets only the final result
            write_junit()  # so that a run that is killed shows its claims as errors
        with terminal.interruptible() as interrupt, terminal.progress(arguments.started, interrupt) as report:
            gate = Gate(store, executor, jobs or len(entries), interrupt, report)
            with closing(gate.decide(entries, search=not arguments.no_search)) as decided:
                outcomes |= ((outcome.entry.name, outcome) for outcome in decided)
            write_junit()
            written = {}
            if outputs is not None and not interrupt.is_set():
                report("sealing the certificates for the report")
                write_page(arguments.claims.name, list(outcomes.values()), store, outputs)
                written = {key: str(path) for key, path in outputs._asdict().items() if path}

    passed = all(outcome.status == "proved" for outcome in outcomes.values())
    if arguments.json:
        facts = {"junit": str(xml), "interrupted": interrupt.is_set(), **written}
        claims = [outcome.to_json() for outcome in outcomes.values()]
        print(json.dumps({"status": "passed" if passed else "failed", "claims": claims, **facts}))
    else:
        _print_words(list(outcomes.values()), folder, xml, written)
    if passed:
        return 0
    failed = ", ".join(name for name, outcome in outcomes.items() if outcome.status != "proved")
    print(f"lipcert: {'interrupted; ' * interrupt.is_set()}not proved: {failed}", file=sys.stderr)
    return 130 if interrupt.is_set() else 1


def _print_words(outcomes: list[Outcome], folder: Path, xml: Path, written: dict[str, str]) -> None:
    lines = [(outcome.entry.name, f"{outcome.status:9}  {outcome.line()}") for outcome in outcomes]
    counts = Counter(outcome.status for outcome in outcomes)
    terminal.show(lines)
    print()
    totals = ", ".join(f"{count} {status}" for status, count in counts.items())
    more = [(key.capitalize(), path) for key, path in written.items()]
    terminal.show([("Claims", totals), ("Certificates", str(folder)), ("JUnit XML", str(xml)), *more])
