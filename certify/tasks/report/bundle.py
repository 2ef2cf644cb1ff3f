"""The auditor's bundle: a ZIP archive whose bytes depend only on the files in it. Its check.py repeats the checks."""

from __future__ import annotations

import io
import json
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from certify.tasks.report.trusted import Library
from checker.command import audit
from checker.errors import InputError
from checker.system.files import Kind

COMMENT = b"A bundle of lipcert"
README = """\
Read report.html. To repeat its checks, with Python 3.11 or later:

    python3 check.py

That installs requirements.txt into a temporary environment, and runs the checker in source/ on the files in files/,
as checks.json lists them. It exits with 0 only if every certificate is accepted and every requirement is proved.
Without a network, install those libraries yourself (pip install --no-deps -r requirements.txt), and add --here.

The checker came with the evidence. Read it, or compare its hash with that of a copy that you trust, in whose folder

    find checker -name '*.py' | LC_ALL=C sort | xargs sha256sum | sha256sum

must print the hash that check.py prints, {hash}.
That covers source/ alone. So also compare check.py with checker/command/audit.py, and read requirements.txt.
"""


def _is_bundle(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == COMMENT
    return False


BUNDLE = Kind("a bundle of lipcert", _is_bundle)


def contents(
    page: bytes,
    files: Mapping[str, bytes],
    checks: Sequence[dict[str, Any]],
    source: Mapping[str, bytes],
    libraries: Sequence[Library],
) -> dict[str, bytes]:
    found = {
        "README.txt": README.format(hash=audit.source_hash(source)).encode(),
        "report.html": page,
        "check.py": source["checker/command/audit.py"],
        audit.CHECKS: json.dumps(checks, indent=1).encode() + b"\n",
        audit.REQUIREMENTS: "".join(f"{name}=={version}\n" for name, version, _ in libraries).encode(),
        **{f"{audit.FILES}/{name}": data for name, data in files.items()},
        **{f"{audit.SOURCE}/{name}": data for name, data in source.items()},
    }
    return found | {audit.SUMS: audit.listing(found)}


def archive(folder: str, files: Mapping[str, bytes]) -> bytes:
    """All files lie in one `folder`. They have no date, owner or order of their own."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as packed:
        packed.comment = COMMENT
        for name in sorted(files):
            entry = zipfile.ZipInfo(f"{folder}/{name}")
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # an ordinary file, as on Unix
            packed.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def rehearse(data: bytes, folder: str) -> None:
    """Unpack the archive elsewhere and run it, so that nobody gets one that lacks a file or asks something else."""
    with tempfile.TemporaryDirectory(prefix="lipcert-") as place:
        zipfile.ZipFile(io.BytesIO(data)).extractall(place)
        command = sys.executable, str(Path(place, folder, "check.py")), "--here"
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    if not done.stdout.rstrip().rpartition("\n")[2].startswith(audit.FINISHED):
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("check.py: ") or f"status {done.returncode}"
        raise InputError(f"the bundle would not repeat the check: {cause}")
