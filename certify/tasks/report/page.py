"""Seal a certificate, check it, and fill the page. The template escapes all text, and the page loads nothing."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, cast

import jinja2

from certify.tasks.inspect import LayerSummary
from certify.tasks.report import derived, statement
from certify.tasks.report.shape import shape
from checker.claims import describe, formats, loading, saving
from checker.claims.describe import Checked
from checker.claims.floating_point.execution import Execution, execution_error
from checker.elaborate import DRAFT
from checker.errors import InputError
from checker.kernel import FORMAT, Network, Theorem
from checker.readers.domains.points import Sources
from checker.system import files
from checker.system.files import Location

PAGE = files.Kind.starting("a report of lipcert", rb"\s*<!DOCTYPE html>.*; img-src data:\">\s*<title>[^<]* for ")
COLUMNS = 4  # a wider table is printed in parts, each with its first column


class Report(NamedTuple):
    page: Path
    sealed: Path
    checked: Checked


class File(NamedTuple):
    """`word` is the name as a shell takes it."""

    name: str
    word: str
    sha256: str

    @staticmethod
    def of(path: Path) -> File:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return File(describe.printable(path.name), _shell_word(path.name), sha256)


def write_report(
    certificate: Location,
    model: Location,
    page: Location,
    verified: bool = False,
    data: Sources | None = None,
    axes: Any = None,
) -> Report:
    """Write PAGE.html and PAGE.sealed.json. A certificate that is not accepted raises, and nothing is written."""
    page = Path(page)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the page's name must end in .html, unlike {page}")
    beside = page.with_suffix(".sealed.json")
    files.require_writable(page, PAGE, (certificate, model))
    files.require_writable(beside, saving.CERTIFICATE, [model])
    loaded, served = loading.loaded(certificate), (FORMAT, *derived.KINDS)
    if loaded.get("format") not in served and loaded.get("format") in (DRAFT, *formats.FORMATS):
        raise InputError(f"a report needs a certificate in one of the formats {', '.join(served)}")
    sealed, checked = formats.sealed(loaded, model, data)
    if data is not None and data.data is None:
        raise InputError("--points applies to radius certificates only")
    if verified:
        from checker.command.verified import check_verified

        check_verified(sealed, checked.network)
    facts = _facts(sealed, checked, axes) | {"model": File.of(Path(model)), "verified": verified}
    saving.save_exactly(sealed, beside, checked.network, data)
    files.write(_render(facts | {"sealed": File.of(beside)}), page, PAGE)
    return Report(page, beside, checked)


def _facts(sealed: dict[str, Any], checked: Checked, axes: Any = None) -> dict[str, Any]:
    network, claim = cast(Network, checked.network), checked.claim
    proofs = [sealed] if sealed["format"] == FORMAT else sealed.get("proofs", [])
    trees = [proof["proof"] for proof in proofs] + [entry["proof"]["nodes"] for entry in sealed.get("values", ())]
    trees += [tree["nodes"] for tree in sealed.get("slopes", {}).get("trees", ())]
    if layers := (sealed.get("shared") or {}).get("layers"):
        trees.append([layers | {"rule": "layers"}])
    facts = {
        "stated": dict.fromkeys(("noise", "valid", "points", "labels", "radii")) | sealed["claim"],
        "network": network,
        "layers": _layers(network),
        "smooth": bool(network.smooth) or any(layer.irrational for layer in network.layers),
        "proofs": len(trees),
        "shape": shape(trees),
        "date": datetime.now(UTC).date().isoformat(),
        "python": platform.python_version(),
        "versions": {name: version(name) for name in ("lipcert", "numpy", "python-flint")},
        "claim": None,
        "cells": None,
    }
    if sealed["format"] != FORMAT:
        whole = claim.statement(limit=None)
        facts |= derived.facts(sealed, claim, whole.scope, axes)
        return facts | _stated(whole.lines, whole.execution, whole.floating_point())
    if axes is not None:
        raise InputError("--axes applies to closed loops only")
    question, witness = Theorem.required(claim).question, claim.witness
    execution = execution_error(network, question)
    return facts | {
        **_stated(describe.statement(claim, network, limit=None), execution, execution.words()),
        "claim": claim,
        "question": question,
        "lower": describe.below(claim.lower),
        "upper": describe.above(claim.upper),
        "ratio": float(claim.lower / claim.upper) if claim.upper else 1.0,
        "gap": statement.gap(claim),
        "sentence": statement.sentence(claim, network),
        "witness": witness and statement.witness(witness, question, network),
    }


def _stated(lines: list[describe.Line], execution: Execution, floating_point: tuple[str, str]) -> dict[str, Any]:
    """The checker's own words, with nothing left out."""

    def parts(rows: list[list[str]]) -> list[list[list[str]]]:
        return [[[row[0], *row[k : k + COLUMNS]] for row in rows] for k in range(1, len(rows[0]), COLUMNS)]

    return {
        "lines": [(label, describe.one_line(part) if isinstance(part, str) else parts(part)) for label, part in lines],
        "floating_point": describe.one_line(floating_point[1]),
        "rounding_is_bounded": execution.error is not None,
    }


def _layers(network: Network) -> statement.PageTable:
    layers = enumerate(map(LayerSummary.of, network.layers[: statement.MAX_ROWS]), 1)
    rows = [(str(k), f"{layer.inputs:,}", layer.units, f"{layer.nonzeros:,}") for k, layer in layers]
    return statement.PageTable(("Layer", "Inputs", "Units", "Nonzero weights"), rows, len(network.layers) - len(rows))


def _shell_word(name: str) -> str:
    name = "./" * name.startswith("-") + name
    return shlex.quote(name) if name.isprintable() else "$'" + "".join(f"\\x{b:02x}" for b in os.fsencode(name)) + "'"


def _render(facts: dict[str, Any]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("certify.tasks.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    return environment.get_template("page.html").render(facts).encode()
