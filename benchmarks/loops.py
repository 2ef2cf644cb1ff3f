"""Published controllers on their plants, by the installed commands. benchmarks/plants/ has the equations and boxes."""

from __future__ import annotations

import json
import shlex
import tempfile
from pathlib import Path

from benchmarks.common import Selection, header, row
from benchmarks.published import claims, timed
from checker.kernel.rules.second_order.cells import WHOLE


def run(options: Selection) -> None:
    chosen = claims("loops", options)
    header("Loop", "Arithmetic", "Cells", "Steps", "Stride", "Rate", "Ultimate", "Limit, s", "Used, s", "`lipcheck`, s")
    for name, claim in chosen.items():
        model, plant, *words = shlex.split(claim["args"])
        words += ["--time-limit", str(claim["seconds"])]
        with tempfile.TemporaryDirectory() as scratch:
            certificate, plant = f"{scratch}/certificate.json", str(Path(__file__).resolve().parent / "plants" / plant)
            result, seconds = timed(["lipcert", "loop", model, plant, *words, "-o", certificate], options.networks)
            if result["status"] != "accepted":
                row(name, f"not proved: {result['message']}", *[None] * 5, claim["seconds"], seconds, None)
                continue
            _, check_seconds = timed(["lipcheck", certificate, model], options.networks)
            cells = sum(
                half["tree"].count(WHOLE) for half in json.loads(Path(certificate).read_text())["proof"].values()
            )
        arithmetic, ultimate = result["floating_point"]["precision"] or "real", max(result["ultimate"], key=float)
        counts = cells, result["steps"], result["stride"]
        row(name, arithmetic, *counts, result["rate"], ultimate, claim["seconds"], seconds, check_seconds)
