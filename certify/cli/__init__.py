"""lipcert. Each subcommand is a module with `HELP`, `configure(parser)` and `run(arguments) -> exit code`.

These modules are all imported at start-up, so they import what is heavy inside `run`.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from certify.cli import bound, compare, demo, inspect, loop, radius, report, run, sensitivity
from certify.runtime import clock
from checker.command.arguments import Parser, guarded
from checker.errors import InputError

COMMANDS = [
    bound,
    compare,
    sensitivity,
    radius,
    loop,
    report,
    run,
    inspect,
    demo,
]


def main(argv: Sequence[str] | None = None) -> int:
    # As a command, the process has done nothing so far but start Python, and that counts toward the time limit.
    started = clock.now() - (min(time.process_time(), 1) if argv is None else 0)
    return guarded("lipcert", lambda words: _run(words, started), argv)


def _run(argv: Sequence[str], started: float) -> int:
    parser = Parser(prog="lipcert", description="Lipschitz bounds of neural networks that an auditor can check.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        command = commands.add_parser(module.__name__.rpartition(".")[2], help=module.HELP, description=module.HELP)
        module.configure(command)
        command.set_defaults(lipcert=main, run=module.run, started=started)
    if not argv:
        parser.print_help()
        return 2
    try:
        arguments = parser.parse_args(argv)
    except InputError as error:
        if argv[0] == "run":
            run.misspelled(argv[1:], str(error))
        raise

    from certify.bounds.solver import SolverError

    try:
        return int(arguments.run(arguments))
    except SolverError as error:
        raise InputError(str(error)) from None
