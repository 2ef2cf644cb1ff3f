"""Run the checker that is extracted from the Coq proof. docs/internals/verified.md says what it proves."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from checker.errors import InputError, Rejected, Unproved
from checker.kernel import FORMAT, Claim, Network, Reading, Rows, fields, verify
from checker.kernel.proof import RULES
from checker.readers.released.formats import migrated
from checker.system import document, files, parallel

NAME = "lipcheck-verified"
NETWORK = files.Kind.starting("an exported network", rb"lipcert-network-[0-9]")
HINTS = files.Kind.starting("a file of hints", rb'\[(\{"name":"\w+","parameters":|\]$)')
STACK = 1 << 30  # the extracted code recurses over lists
UNREAD = "tensor", "accuracy"  # keys of a claim on which no bound depends, and which the program does not know
UNCOVERED = {
    "ranges": ("zonotope",),
    "rule": ("cells", "cones"),
}


def program() -> str:
    """The one built in this source tree, or else the one on the PATH."""
    found = shutil.which(NAME, path=Path(__file__).parents[2] / "proofs" / "build") or shutil.which(NAME)
    if found is None:
        raise InputError(f"{NAME} is not installed: build it with `make proofs`, or put it on the PATH")
    return found


def check_verified(certificate: dict[str, Any], network: Network | None) -> Claim:
    """The claim, if the verified checker accepts the certificate. One that lacks its factors is sealed first."""
    if network is None or certificate.get("format") != FORMAT:
        raise Unproved(f"the Coq theorem covers only certificates in the format {FORMAT}")
    nodes = [fields.mapping(node, "a node") for node in fields.sequence(certificate.get("proof"), "the proof")]
    for part, name in _named(certificate, nodes):
        if name in UNCOVERED[part]:
            raise Unproved(f"the Coq theorem does not cover the {part} {name!r}, which this certificate uses")
    program()
    sealable = [name for name, rule in RULES.items() if "sealed" in rule.optional]
    if any(node.get("rule") in sealable and "sealed" not in node for node in nodes):
        from checker.elaborate.sealing import seal

        certificate = seal(network, certificate)
    printed = run(certificate | {"claim": {k: v for k, v in certificate["claim"].items() if k not in UNREAD}}, network)
    claim = Claim.from_json(certificate["claim"])
    fields.require(printed == _spelled_out(claim, network), f"{NAME} proved another claim than the certificate states")
    return claim


def _named(certificate: dict[str, Any], nodes: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The choices of a proof, by the keys of UNCOVERED. The program would reject those that it does not know."""
    yield "ranges", fields.mapping(certificate.get("arithmetic"), "arithmetic").get("ranges")
    for node in nodes:
        yield "rule", node.get("rule")


def run(certificate: Any, network: Network) -> Any:
    """What the program prints for a sealed certificate."""
    with tempfile.TemporaryDirectory(prefix="lipcheck-") as folder:
        paths = Path(folder, "certificate.json"), Path(folder, "network")
        try:
            paths[0].write_text(json.dumps(certificate, separators=(",", ":")), "ascii")
            export(certificate, network, paths[1])
            prepare = _raise_stack_limit if os.name == "posix" else None
            command = program(), *map(str, paths), str(parallel.cores())
            done = subprocess.run(command, capture_output=True, preexec_fn=prepare, check=False)
        except OSError as error:
            raise InputError(f"cannot run {NAME}: {error.strerror}") from None
    if done.returncode == 0:
        return document.parse(done.stdout)
    message = done.stderr.decode(errors="replace").strip() or f"{NAME} ended with status {done.returncode}"
    raise (Rejected if done.returncode == 1 else InputError)(message)


def export(certificate: Any, network: Network, path: files.Location) -> None:
    """Write the canonical form, whose SHA-256 is the digest in the claim, and beside it the hints for smooth units."""
    if network.smooth:
        text = json.dumps(hints(certificate, network), separators=(",", ":"))
        files.write(text.encode(), f"{os.fspath(path)}.hints", HINTS)
    files.write(b"".join(network.canonical()), path, NETWORK)


def hints(certificate: Any, network: Network) -> list[dict[str, Any]]:
    """The kernel's enclosures of the smooth units, as far as its check of the certificate gets."""
    from checker.elaborate.enclosures import Recorder

    recorder = Recorder()
    with contextlib.suppress(Rejected):
        verify(recorder.network(network), migrated(certificate))
    return recorder.hints()


def _raise_stack_limit() -> None:
    import resource  # Windows has none

    _, hard = resource.getrlimit(resource.RLIMIT_STACK)
    with contextlib.suppress(ValueError, OSError):  # the program itself reports a stack that is too small
        resource.setrlimit(resource.RLIMIT_STACK, (STACK if hard == resource.RLIM_INFINITY else hard, hard))


def _spelled_out(claim: Claim, network: Network) -> dict[str, Any]:
    """The claim as the program prints it: without defaults, and without how the model's file was read."""

    def identity(order: int) -> Rows:
        return tuple({i: Fraction(1)} for i in range(order))

    question = claim.question
    explicit = replace(
        question,
        outputs=tuple({j: v for j, v in row.items() if v} for row in question.outputs or identity(network.outputs)),
        weighting=question.weighting or identity(network.inputs),
        varying=tuple(range(network.inputs)) if question.varying is None else question.varying,
    )
    stated = replace(claim, question=explicit).to_json()
    return {key: value for key, value in stated.items() if key not in (*Reading._fields, "names", *UNREAD)}
