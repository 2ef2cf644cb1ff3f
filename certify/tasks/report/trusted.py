"""What an auditor must trust: the checker's source, and the libraries that it imports for these models."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import checker

ALWAYS = {
    "numpy": "arrays of integers, and their exact products on its BLAS",
    "python-flint": "large integers and rationals, and enclosures of smooth functions",
    "threadpoolctl": "only the number of BLAS's threads",
}
_KERAS = {"h5py": "reading the weights of a Keras file"}
BY_SUFFIX = {
    ".onnx": {"onnx": "the schema of ONNX files; no other part is imported", "protobuf": "parsing an ONNX file"},
    ".mat": {"scipy": "reading a .mat file"},
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _KERAS),
}


class Library(NamedTuple):
    name: str
    version: str
    purpose: str


def libraries(models: Iterable[Path]) -> list[Library]:
    """As installed here. A version's local part, after +, names no release that an auditor could install."""
    needed = dict(ALWAYS)
    for suffix in sorted({model.suffix.lower() for model in models}):
        needed |= BY_SUFFIX.get(suffix, {})
    return [Library(name, version(name).partition("+")[0], purpose) for name, purpose in needed.items()]


def source() -> dict[str, bytes]:
    """The package that has just run, whether it lies in a clone or was installed from a wheel."""
    package = Path(checker.__file__).parent
    return {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in package.rglob("[!.]*.py")}
