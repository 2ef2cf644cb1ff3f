"""Run the program that is extracted from the Coq proof."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from checker.errors import InputError, Rejected
from checker.kernel import Network, fields, verify
from checker.readers.released.formats import migrated
from checker.system import document, files, parallel

if TYPE_CHECKING:
    from checker.elaborate.enclosures import Recorder

NAME = "lipcheck-verified"
NETWORK = files.Kind.starting("an exported network", rb"lipcert-network-[0-9]")
HINTS = files.Kind.starting("a file of hints", rb'\[(\{"name":"\w+","parameters":|\]$)')
STACK = 1 << 30  # the extracted code recurses over lists

# The kernel's check of what the program is given, on a network that records its enclosures of the smooth units.
# Functions outside the network, such as a plant's, need a `recorder` that the replay already uses for them.
Replay: TypeAlias = Callable[[Network], object]


def program() -> str:
    """The one built in this source tree, or else the one on the PATH."""
    found = shutil.which(NAME, path=Path(__file__).parents[3] / "proofs" / "build") or shutil.which(NAME)
    if found is None:
        raise InputError(f"{NAME} is not installed: build it with `make proofs`, or put it on the PATH")
    return found


def run(certificate: Any, network: Network, replay: Replay | None = None, recorder: Recorder | None = None) -> Any:
    """What the program prints for a sealed certificate. Only a Lipschitz certificate needs no `replay`."""
    with tempfile.TemporaryDirectory(prefix="lipcheck-") as folder:
        paths = Path(folder, "certificate.json"), Path(folder, "network")
        try:
            paths[0].write_text(json.dumps(certificate, separators=(",", ":")), "ascii")
            export(certificate, network, paths[1], replay, recorder)
            prepare = _raise_stack_limit if os.name == "posix" else None
            command = program(), *map(str, paths), str(parallel.cores())
            done = subprocess.run(command, capture_output=True, preexec_fn=prepare, check=False)
        except OSError as error:
            raise InputError(f"cannot run {NAME}: {error.strerror}") from None
    if done.returncode == 0:
        return document.parse(done.stdout)
    message = done.stderr.decode(errors="replace").strip() or f"{NAME} ended with status {done.returncode}"
    raise (Rejected if done.returncode == 1 else InputError)(message)


def require_printed(
    certificate: Any, network: Network, expected: Any, replay: Replay | None = None, recorder: Recorder | None = None
) -> None:
    printed = run(certificate, network, replay, recorder)
    fields.require(printed == expected, f"{NAME} proved another claim than the certificate states")


def export(
    certificate: Any,
    network: Network,
    path: files.Location,
    replay: Replay | None = None,
    recorder: Recorder | None = None,
) -> None:
    """Write the canonical form, whose SHA-256 is the digest in the claim, and beside it the hints for smooth units."""
    if network.smooth or recorder:
        text = json.dumps(hints(certificate, network, replay, recorder), separators=(",", ":"))
        files.write(text.encode(), f"{os.fspath(path)}.hints", HINTS)
    files.write(b"".join(network.canonical()), path, NETWORK)


def hints(
    certificate: Any, network: Network, replay: Replay | None = None, recorder: Recorder | None = None
) -> list[dict[str, Any]]:
    """The kernel's enclosures of the smooth units, as far as its check of the certificate gets."""
    from checker.elaborate.enclosures import Recorder

    recorder = recorder or Recorder()
    with contextlib.suppress(Rejected):
        recorded = recorder.network(network)
        replay(recorded) if replay else verify(recorded, migrated(certificate))
    return recorder.hints()


def _raise_stack_limit() -> None:
    import resource  # Windows has none

    _, hard = resource.getrlimit(resource.RLIMIT_STACK)
    with contextlib.suppress(ValueError, OSError):  # the program itself reports a stack that is too small
        resource.setrlimit(resource.RLIMIT_STACK, (STACK if hard == resource.RLIM_INFINITY else hard, hard))
