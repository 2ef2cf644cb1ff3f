"""The installed commands on published networks, start-up included."""

from __future__ import annotations

import json
import shlex
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from benchmarks.common import Selection, header, row


def claims(section: str, options: Selection) -> dict[str, dict[str, Any]]:
    if options.networks is None:
        print("Skipped the published networks: give their folder with --networks.\n")
        return {}
    table = tomllib.loads(Path(__file__).with_name("published.toml").read_text())[section]
    return {name: claim for name, claim in table.items() if options.only in name}


def timed(command: list[str], folder: Path | None) -> tuple[dict[str, Any], float]:
    started = time.monotonic()
    done = subprocess.run([*command, "--json"], cwd=folder, stdout=subprocess.PIPE)
    if not done.stdout:  # a refuted threshold exits with 1, but has a result
        raise SystemExit(f"{shlex.join(command)} failed")
    return json.loads(done.stdout), time.monotonic() - started


def run(section: str, options: Selection) -> None:
    chosen = claims(section, options)
    header("Claim", "Lower", "Upper", "Peer", "Peer / upper", "Seconds", "`lipcheck`")
    for name, claim in chosen.items():
        words = shlex.split(claim["args"])
        with tempfile.TemporaryDirectory() as scratch:
            certificate = f"{scratch}/certificate.json"
            result, seconds = timed(["lipcert", "bound", *words, "-o", certificate], options.networks)
            _, check_seconds = timed(["lipcheck", certificate, words[0]], options.networks)
        peer = claim.get("peer")
        row(
            name, result["lower"], result["upper"], peer, peer and peer / float(result["upper"]), seconds, check_seconds
        )
