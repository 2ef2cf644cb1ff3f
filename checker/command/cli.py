"""lipcheck: verify a certificate against a model, and print the claim that it proves."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from checker.command.arguments import (
    Parser,
    add_claim_options,
    add_data_options,
    add_trend_options,
    claim_options,
    data_sources,
    given,
    guarded,
)
from checker.elaborate import DRAFT
from checker.errors import InputError
from checker.options import CLAIM_OPTIONS, TRENDS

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
    parser.add_argument("--at-most", metavar="L", help="pass only if L is proved for the claim that the options state")
    add_trend_options(parser)
    parser.add_argument("--round", action="store_true", help="CERTIFICATE is a draft: make it exact, and write it")
    parser.add_argument("--seal", action="store_true", help="write the certificate with its LDL^T factors")
    parser.add_argument("--verified", action="store_true", help="also run the checker that is proved correct in Coq")
    parser.add_argument("--export", metavar="FILE", help="write the network in the form that lipcheck-verified reads")
    parser.add_argument("-o", dest="out", metavar="FILE", help="where --round and --seal write")
    add_data_options(parser, "--points, or else of --box")
    add_claim_options(parser, [name for name in CLAIM_OPTIONS if name != "columns"])
    return parser


def _run(argv: Sequence[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    options = claim_options(arguments)
    if arguments.points is not None:
        cast(dict[str, Any], options).pop("columns", None)  # they are the points', and state no claim
    accuracy = options.pop("accuracy", None)
    asked = given(arguments, TRENDS)
    if asked and arguments.at_most is not None:
        raise InputError("--at-most is for a Lipschitz certificate, and --increasing and --decreasing for a table")
    if options and arguments.at_most is None and not asked:
        name = next(iter(options)).replace("_", "-")
        purpose = "the claim for --at-most, --increasing or --decreasing"
        raise InputError(f"--{name} states {purpose}; without those, the certificate states its own")
    if (arguments.round or arguments.seal) != (arguments.out is not None):
        raise InputError("--round and --seal need -o FILE, and -o needs one of them")
    data = data_sources(arguments)

    from checker.claims import describe, loading, saving, thresholds
    from checker.claims.sensitivity import Sensitivity, monotone
    from checker.command import verified
    from checker.kernel import Theorem
    from checker.readers import questions
    from checker.readers.domains.numbers import non_negative
    from checker.system import files

    threshold = None if arguments.at_most is None else non_negative(arguments.at_most, "--at-most")
    used = arguments.model, arguments.points, arguments.labels, *options.values()
    if arguments.out is not None:
        files.require_writable(arguments.out, saving.CERTIFICATE, used)
    if arguments.export is not None:
        files.require_writable(arguments.export, verified.NETWORK, (arguments.certificate, arguments.out, *used))
    certificate = loading.loaded(arguments.certificate, floats=arguments.round)
    if accuracy is not None:
        certificate = loading.assuming(certificate, questions.accuracy(accuracy))
    if asked:
        monotone.require_related(options)
    if threshold is not None or asked:
        network = loading.read(arguments.model, options)
        stated = questions.ask(network, **options)
        trends = monotone.required(asked, network, stated)
    certificate, checked = _examine(certificate, arguments, data)

    words, summary = list(checked.words), {"status": "accepted", **checked.summary}
    verdict: thresholds.Verdict | monotone.Verdict | None = None
    if data is not None:
        words += _compared(checked, data)
        summary["data_matches"] = True
    if arguments.verified:
        verified.check_verified(loading.assuming(certificate, ()), checked.network)
        words.append(("Verified", "the checker that is proved correct in Coq also accepts both bounds"))
        summary["verified"] = True
    if threshold is not None:
        if not isinstance(checked.claim, Theorem):
            raise InputError("--at-most applies to Lipschitz certificates only")
        verdict = thresholds.judge(checked.claim, network, stated, threshold)
    elif asked:
        if not isinstance(checked.claim, Sensitivity):
            raise InputError("--increasing and --decreasing apply to sensitivity certificates only")
        verdict = monotone.judge(checked.claim, network, stated, trends)
    if verdict is not None:
        words += [("Required" if asked else "Threshold", str(verdict)), *verdict.points()]
        summary |= verdict.to_json()
    if arguments.export is not None and checked.network is None:
        raise InputError("--export needs a certificate about a model")
    if arguments.out is not None:
        saving.save_exactly(certificate, arguments.out, checked.network, data)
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


def _compared(checked: Checked, sources: Sources) -> list[tuple[str, str]]:
    """What was read from the auditor's files. The check has compared that with the certificate's data."""
    from checker.claims.radius.checking import described

    if (data := sources.data) is None:
        raise InputError("--points applies to radius certificates only")
    ours = described(len(data.points), data.labels, checked.claim.classifier.digest)
    return [*data.account.words(), ("Your data", f"the same as the certificate's: {ours}")]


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
