"""python -m tests.proofs.stored FOLDER: the verified checker must accept each certificate there that it covers.

This is too slow for `make test`; `make -C proofs certificates` runs it. A model is found by its digest.
"""

import sys
from functools import cache
from pathlib import Path

from checker.command.verified import check_verified
from checker.errors import InputError, Unproved
from checker.kernel import FORMAT, Reading
from checker.readers import read_model
from checker.readers.released.formats import migrated
from checker.system import document

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ROOT / "certify" / "examples", ROOT.parent / "shared"
MODELS = sorted(
    (
        path
        for folder in FOLDERS
        for path in folder.rglob("*")
        if path.suffix in (".onnx", ".nnet", ".mat", ".h5", ".npz")
    ),
    key=lambda path: path.stat().st_size,
)


@cache
def digest(path, reading):
    try:
        return read_model(path, *reading).digest
    except InputError:
        return None


def network_for(claim):
    reading = Reading.from_json(claim)
    for path in MODELS:
        if digest(path, reading) == claim["digest"]:
            return read_model(path, *reading)
    raise InputError(f"no model in {' or '.join(map(str, FOLDERS))} has the digest {claim['digest']}")


def main(folder):
    accepted = 0
    for path in sorted(Path(folder).rglob("*.json")):
        print(path, end=": ", flush=True)
        certificate = migrated(document.load(path, floats=True))
        try:
            network = network_for(certificate["claim"]) if certificate.get("format") == FORMAT else None
            check_verified(certificate, network)
        except Unproved as reason:
            print(reason)
        else:
            print("accepted")
            accepted += 1
    if not accepted:
        sys.exit(f"{folder} holds no certificate that the theorem covers")


if __name__ == "__main__":
    main(*sys.argv[1:])
