"""lipcert inspect: the model as the checker reads it."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any

from certify.cli import terminal
from checker.command.arguments import add_claim_options, claim_options
from checker.options import DOMAIN_OPTIONS, READING_OPTIONS

if TYPE_CHECKING:
    from certify.tasks.inspect import Inspection, LayerSummary

HELP = "Show a model's layers as read, its digest, and how many units are stable on a domain."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [options]"
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    add_claim_options(
        parser, (*DOMAIN_OPTIONS, "norm", "scale", "weighting", *READING_OPTIONS), "the domain and the reading"
    )


def run(arguments: argparse.Namespace) -> int:
    from dataclasses import asdict

    from certify.tasks.inspect import inspect
    from checker.claims import loading
    from checker.readers import questions

    options = claim_options(arguments)
    on_box = options.keys() - set(READING_OPTIONS)
    asked = questions.ask(loading.read(arguments.model, options), **options) if on_box else None
    reading: dict[str, Any] = {key: value for key, value in options.items() if key in READING_OPTIONS}
    found = inspect(arguments.model, asked, **reading)
    if arguments.json:
        print(json.dumps(asdict(found)))
    else:
        terminal.show([("Model", arguments.model), *_words(found, "ball" if asked and asked.domain.ball else "box")])
    if found.comparison is None or found.comparison.agrees:
        return 0
    print("lipcert: onnxruntime computes another function than the one that was read", file=sys.stderr)
    return 1


def _words(found: Inspection, domain: str) -> list[tuple[str, str]]:
    lines = [("Digest", found.digest), ("Inputs", str(found.inputs)), ("Outputs", str(found.outputs))]
    if not found.has_biases:
        lines.append(("Biases", "not stored, so only global claims are possible"))
    lines += [(f"Layer {k}", _layer(layer)) for k, layer in enumerate(found.layers, 1)]
    if counted := [(layer.stable, layer.relus) for layer in found.layers if layer.stable is not None and layer.relus]:
        stable, relus = map(sum, zip(*counted, strict=True))
        lines.append(("Stable", f"{stable:,} of {relus:,} ReLUs keep their phase on the {domain}"))
    if (comparison := found.comparison) is None:
        return [*lines, ("onnxruntime", found.note)]
    figures = f"largest difference {comparison.difference:.2g} in outputs up to {comparison.magnitude:.3g}"
    verdict = "agrees" if comparison.agrees else "DISAGREES"
    return [*lines, ("onnxruntime", f"{verdict} on {comparison.points} points ({figures})")]


def _layer(layer: LayerSummary) -> str:
    stable = f"; {layer.stable:,} stable" if layer.relus and layer.stable is not None else ""
    return f"{layer.inputs:,} -> {layer.units}; {layer.nonzeros:,} nonzero weights{stable}"
