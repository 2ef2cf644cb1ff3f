"""Fill the page from checked claims. The template escapes all text, and the page loads nothing."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, cast

import jinja2

from certify.tasks.inspect import LayerSummary
from certify.tasks.report import derived, statement
from certify.tasks.report.exhibits import Check, Folder, file_word
from certify.tasks.report.shape import shape
from certify.tasks.report.trusted import Library
from checker.claims import describe, polynomial
from checker.claims.describe import Checked
from checker.claims.floating_point.execution import Execution, execution_error
from checker.claims.requirements import AnyVerdict, Requirement
from checker.errors import InputError
from checker.kernel import FORMAT, Network, Theorem
from checker.system import files

PAGE = files.Kind.starting("a report of lipcert", rb"\s*<!DOCTYPE html>.*; img-src data:\">\s*<title>[^<]* for ")
COLUMNS = 4  # a wider table is printed in parts, each with its first column


class Section(NamedTuple):
    """One claim of the page. Without a certificate it has no `facts`, and `note` says why."""

    name: str
    model: str
    required: Requirement | None
    verdict: AnyVerdict | None = None
    facts: dict[str, Any] | None = None
    check: Check | None = None
    note: str = ""

    @property
    def status(self) -> str:
        return "not proved" if self.facts is None else "accepted" if self.verdict is None else self.verdict.status

    @property
    def requirement(self) -> list[tuple[str, Any]]:
        return [] if self.required is None else _whole(self.required.lines())

    @property
    def witness(self) -> list[tuple[str, Any]]:
        """The points that refute the requirement."""
        return [] if self.verdict is None else _whole([*self.verdict.points()])


def claim_facts(sealed: dict[str, Any], checked: Checked, axes: Any = None) -> dict[str, Any]:
    """What claim.html says of an accepted certificate."""
    if axes is not None and sealed["format"] in (FORMAT, polynomial.FORMAT):
        raise InputError("--axes applies to closed loops only")
    if sealed["format"] == polynomial.FORMAT:
        lines = _whole([*polynomial.in_words(checked.claim)])
        return {"kind": derived.POLYNOMIAL, "lines": lines, "network": None, "claim": None, "cells": None}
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
        "claim": None,
        "cells": None,
    }
    if sealed["format"] != FORMAT:
        whole = claim.statement(limit=None)
        facts |= derived.facts(sealed, claim, whole.scope, axes)
        return facts | _stated(whole.lines, whole.execution, whole.floating_point())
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
    return {
        "lines": _whole(lines),
        "floating_point": describe.one_line(floating_point[1]),
        "rounding_is_bounded": execution.error is not None,
    }


def _whole(lines: list[describe.Line]) -> list[tuple[str, Any]]:
    """The checker's own words, with nothing left out."""

    def parts(rows: list[list[str]]) -> list[list[list[str]]]:
        return [[[row[0], *row[k : k + COLUMNS]] for row in rows] for k in range(1, len(rows[0]), COLUMNS)]

    return [(label, describe.one_line(part) if isinstance(part, str) else parts(part)) for label, part in lines]


def _layers(network: Network) -> statement.PageTable:
    layers = enumerate(map(LayerSummary.of, network.layers[: statement.MAX_ROWS]), 1)
    rows = [(str(k), f"{layer.inputs:,}", layer.units, f"{layer.nonzeros:,}") for k, layer in layers]
    return statement.PageTable(("Layer", "Inputs", "Units", "Nonzero weights"), rows, len(network.layers) - len(rows))


def _today() -> str:
    """SOURCE_DATE_EPOCH, as reproducible builds define it, takes the place of the clock."""
    if not (given := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC).date().isoformat()
    try:
        return datetime.fromtimestamp(int(given), UTC).date().isoformat()
    except (ValueError, OverflowError, OSError):
        raise InputError("SOURCE_DATE_EPOCH must be a whole number of seconds since 1970") from None


def render(
    sections: Sequence[Section],
    folder: Folder,
    libraries: Sequence[Library],
    source_hash: str,
    project: str | None,
    bundle: Path | None,
    verified: str,
) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("certify.tasks.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "text": describe.one_line, "word": file_word}

    def claim_part(section: Section, suffix: str) -> str:
        """`suffix` keeps the identifiers of a project's claims apart."""
        return environment.get_template("claim.html").render(
            section.facts or {}, section=section, suffix=suffix, folder=folder
        )

    page = environment.get_template("page.html").render(
        sections=sections,
        claim_part=claim_part,
        folder=folder,
        libraries=libraries,
        source_hash=source_hash,
        project=project,
        bundle=bundle,
        verified=verified,
        date=_today(),
        python=platform.python_version(),
        lipcert=version("lipcert"),
    )
    return page.encode()
