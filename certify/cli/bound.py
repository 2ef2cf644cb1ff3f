"""lipcert bound: a thin shell over certify.bound."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from certify.cli import terminal
from certify.search.options import SEARCH_OPTIONS
from checker.command.arguments import add_claim_options, add_options, claim_options, given

if TYPE_CHECKING:
    from certify.tasks.bound import Result

HELP = "Bound a model's Lipschitz constant, and write a certificate."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [options]"
    parser.add_argument("model", metavar="MODEL", help="an .onnx, .nnet, .mat, .h5, .keras or .npz file")
    add_claim_options(parser)
    add_options(search := parser.add_argument_group("the search"), SEARCH_OPTIONS)
    search.add_argument("--cluster", metavar="ADDRESS", help="grow the case tree on this Dask cluster; check it here")
    add = parser.add_argument_group("the results").add_argument
    add("-o", dest="out", metavar="FILE", help="the certificate (default: MODEL-HASH.cert.json); a tighter one stays")
    add("--draft", metavar="FILE", help="also save the solver's floating-point Gram matrices and multipliers")
    add("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: argparse.Namespace) -> int:
    from certify.cluster import executor_at
    from checker.claims.saving import CERTIFICATE, DRAFT
    from checker.system import document, files

    options = claim_options(arguments)
    used = arguments.model, arguments.witness, *options.values()  # not --resume, which -o can only improve
    files.require_writable("./*.cert.json" if arguments.out is None else arguments.out, CERTIFICATE, used)
    if arguments.draft is not None:
        files.require_writable(arguments.draft, DRAFT, (arguments.out, arguments.resume, *used))

    with (
        executor_at(arguments.cluster) as executor,
        terminal.interruptible() as interrupt,
        terminal.progress(arguments.started, interrupt) as report,
    ):
        from certify.tasks.bound import bound

        result = bound(
            arguments.model,
            draft=arguments.draft is not None,
            executor=executor,
            started=arguments.started,
            interrupt=interrupt,
            report=report,
            warn=terminal.note,
            watch=report.watch,
            **given(arguments, SEARCH_OPTIONS),
            **options,
        )
        report("saving the certificate")
        path, saved = result.store(arguments.out)
        if arguments.draft is not None:
            document.save(result.draft, arguments.draft, DRAFT)

    kept = None if saved is None else {key: saved.summary[key] for key in ("upper", "lower")}
    (_print_json if arguments.json else _print_words)(result, path, kept, interrupt.is_set())
    if result.verdict is None or result.verdict.status == "proved":
        return 0
    print(f"lipcert: {result.verdict}", file=sys.stderr)
    return 1


def _print_json(result: Result, path: Path, kept: dict[str, str] | None, interrupted: bool) -> None:
    from checker.claims.describe import summary

    facts = {
        "floating_point": result.execution.to_json(),
        "certificate": str(path),
        "kept": kept,
        "method": result.method,
        "interrupted": interrupted,
        "ended": result.ending,
        "advice": result.advice or None,
        "solve_seconds": round(result.solve_seconds, 3),
        "check_seconds": round(result.check_seconds, 3),
    }
    verdict = {} if result.verdict is None else result.verdict.to_json()
    print(json.dumps({"status": "accepted", **summary(result.claim), **verdict, **facts}))


def _print_words(result: Result, path: Path, kept: dict[str, str] | None, interrupted: bool) -> None:
    from certify.search.ending import REASONS
    from checker.claims.describe import above

    lines = result.words()
    if result.lower:
        ratio = result.upper / result.lower
        lines.append(("Gap", f"{above(100 * (ratio - 1), 2)}%" if ratio < 2 else f"a factor of {above(ratio, 3)}"))
    times = f"{result.solve_seconds:.1f} s to find, {result.check_seconds:.1f} s to check exactly"
    lines.append(("Proof", f"{result.method}; {times}{'; interrupted' * interrupted}"))
    lines.append(("Ended", REASONS[result.ending]))
    lines += [("To narrow it", result.advice)] * bool(result.advice)
    note = "" if kept is None else f"  (kept the earlier, tighter proof: {kept['lower']} to {kept['upper']})"
    lines.append(("Certificate", f"{path}{note}"))
    terminal.show([*lines, ("Check with", shlex.join(["lipcheck", str(path), result.model]))])
