"""lipcheck: verify a certificate against a model, and print the claim that it proves."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from checker.command.arguments import Parser, add_check_options, given, guarded, paths_in
from checker.elaborate import DRAFT
from checker.errors import InputError
from checker.options import CHECK_OPTIONS

if TYPE_CHECKING:
    from checker.claims.describe import Checked
    from checker.readers.domains.points import Sources


def main(argv: Sequence[str] | None = None) -> int:
    return guarded("lipcheck", _run, argv)


def _parser() -> Parser:
    parser = Parser(
        prog="lipcheck",
        usage="%(prog)s CERTIFICATE MODEL [options]",
        description="Verify a certificate in exact arithmetic, and print the claim that it proves.",
        epilog="Exit codes: 0 accepted; 1 rejected, or a requirement not proved; 2 unusable input; "
        "3 not covered by Coq; 70 internal error.",
    )
    parser.add_argument("certificate", metavar="CERTIFICATE")
    parser.add_argument("model", metavar="MODEL", nargs="?")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    parser.add_argument("--round", action="store_true", help="CERTIFICATE is a draft: make it exact, and write it")
    parser.add_argument("--seal", action="store_true", help="write the certificate with its LDL^T factors")
    parser.add_argument("--verified", action="store_true", help="also run the checker that is proved correct in Coq")
    parser.add_argument("--export", metavar="FILE", help="write the network in the form that lipcheck-verified reads")
    parser.add_argument("-o", dest="out", metavar="FILE", help="where --round and --seal write")
    add_check_options(parser)
    return parser


def _run(argv: Sequence[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    options = given(arguments, CHECK_OPTIONS)
    if (arguments.round or arguments.seal) != (arguments.out is not None):
        raise InputError("--round and --seal need -o FILE, and -o needs one of them")

    from checker.claims import describe, loading, saving
    from checker.claims.requirements import Asked
    from checker.command import verified
    from checker.system import files

    used = paths_in([arguments.model, *options.values()])
    if arguments.out is not None:
        files.require_writable(arguments.out, saving.CERTIFICATE, used)
    if arguments.export is not None:
        files.require_writable(arguments.export, verified.NETWORK, (arguments.certificate, arguments.out, *used))
    asked = Asked.read(arguments.model, options)
    certificate = asked.assumed(loading.loaded(arguments.certificate, floats=arguments.round))
    certificate, checked = _examine(certificate, arguments, asked.data)
    checked, verdict = asked.judge(checked)

    words, summary = checked.words, {"status": "accepted", **checked.summary}
    if arguments.verified:
        accepted = verified.confirm(certificate, checked, asked.required, verdict)
        words.append(("Verified", f"the checker that is proved correct in Coq also accepts {accepted}"))
        summary["verified"] = True
    if arguments.export is not None and checked.network is None:
        raise InputError("--export needs a certificate about a model")
    if arguments.out is not None:
        saving.save_exactly(certificate, arguments.out, checked.network, asked.data)
        words.append(("Written", arguments.out))
        summary["certificate"] = arguments.out
    if arguments.export is not None and checked.network is not None:
        verified.export(certificate, checked.network, arguments.export)
        words.append(("Exported", arguments.export))
    print(json.dumps(summary) if arguments.json else f"The certificate is accepted.\n{describe.aligned(words)}")
    if verdict is None or verdict.status == "proved":
        return 0
    print(f"lipcheck: {verdict}", file=sys.stderr)
    return 1


def _examine(
    certificate: dict[str, Any], arguments: argparse.Namespace, data: Sources | None
) -> tuple[dict[str, Any], Checked]:
    """The certificate as it is to be written, and what it proves."""
    from checker.claims import formats, loading

    if arguments.round:
        from checker.elaborate.drafts import round_draft

        if certificate.get("format") in tuple(formats.FORMATS):
            raise InputError(f"--round needs a file in the format {DRAFT}")
        certificate = round_draft(loading.network_for(certificate, arguments.model), certificate)
    elif arguments.seal and certificate.get("format") == DRAFT:
        raise InputError("--seal needs a certificate; a draft needs --round too")
    if arguments.seal:
        return formats.sealed(certificate, arguments.model, data)
    return certificate, formats.examine(certificate, arguments.model, data)
