"""The checker that is extracted from Coq against the Python one, on published claims.

The certificate of the claim NAME is the file NAME.cert.json anywhere in the folder `--certificates`. Without that
folder, each is searched for first.
"""

from __future__ import annotations

import shlex
import tempfile
from pathlib import Path

from benchmarks.commands import cost
from benchmarks.common import Selection, header, row
from benchmarks.published import claims, timed

TREES = "acas-property-3", "dubins-rejoin", "gcas"


def run(options: Selection) -> None:
    trees = {name: claim for name, claim in claims("tight", options).items() if name in TREES}
    if options.networks is None:
        return
    header("Claim", "`lipcheck`, s", "CPU, s", "With `--verified`, s", "CPU, s", "Added CPU / `lipcheck`'s", "MB")
    for name, claim in (trees | claims("conv", options)).items():
        words = shlex.split(claim["args"])
        with tempfile.TemporaryDirectory() as scratch:
            certificate = Path(scratch, "certificate.json")
            if options.certificates is None:
                timed(["lipcert", "bound", *words, "-o", str(certificate)], options.networks)
            elif found := sorted(options.certificates.rglob(f"{name}.cert.json")):
                certificate = found[0].resolve()
            else:
                row(name, "no certificate", *[None] * 5)
                continue
            command = ["lipcheck", str(certificate), words[0]]
            plain, both = cost(command, options.networks), cost([*command, "--verified"], options.networks)
        if plain.code or both.code:
            row(name, f"exit code {plain.code}", None, f"exit code {both.code}", *[None] * 3)
        else:
            row(name, plain.seconds, plain.cpu, both.seconds, both.cpu, both.cpu / plain.cpu - 1, both.megabytes)
