"""Turn a .mat or Keras file into named arrays, in a process of its own.

The libraries behind these formats are native code, and decompress: a corrupt file can crash them, and a tiny
one can fill the memory. `decode` therefore runs this file as a script, under a cap on memory and time.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Items: TypeAlias = Iterator[tuple[str, Any]]

MEMORY = 2 << 30
BYTES = 1 << 28  # after decompression
SECONDS = 30


def decode(kind: str, path: Path) -> dict[str, Any]:
    """Raises ValueError. Entry k of a list or a cell array `name` is called `name/k`."""
    command = [sys.executable, "-P", __file__, kind, str(path)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HDF5_PLUGIN_PRELOAD": "::"}
    try:
        run = subprocess.run(command, capture_output=True, timeout=SECONDS, env=environment, stdin=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        raise ValueError(f"decoding it took more than {SECONDS} s") from None
    if run.returncode:
        lines = run.stderr.decode(errors="replace").splitlines()
        raise ValueError(lines[-1] if lines and run.returncode == 1 else "it is corrupt, and crashed its decoder")
    stream, arrays = io.BytesIO(run.stdout), {}
    while stream.tell() < len(run.stdout):
        name = str(np.load(stream))
        arrays[name] = np.load(stream)
    return arrays


def _mat(path: str) -> Items:
    from scipy.io import matlab

    if matlab.matfile_version(path, appendmat=False)[0] == 2:
        raise ValueError("it has MATLAB's format 7.3; save it with save(..., '-v7')")
    warnings.simplefilter("error", np.exceptions.ComplexWarning)  # mat_dtype would drop imaginary parts
    names = "A", "b", "c", "W", "act", "act_fcns", "activation_fcns", "weights", "biases"
    for name, value in matlab.loadmat(path, appendmat=False, mat_dtype=True, variable_names=names).items():
        if name in names and value.dtype == object:
            if value.size not in (0, max(value.shape)):  # MATLAB counts down the columns, and NumPy along the rows
                raise ValueError(f"the cells of {name!r} must form one row or one column")
            yield from ((f"{name}/{k}", _full(cell)) for k, cell in enumerate(value.ravel()))
        elif name in names:
            yield name, _full(value)


def _full(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix
    require_small(8 * matrix.shape[0] * matrix.shape[1])
    return matrix.toarray()


def _dataset(group: Any, name: str) -> Any:
    import h5py

    for part in name.split("/"):
        if not isinstance(group.get(part, getlink=True), h5py.HardLink):
            raise ValueError(f"{name!r} is missing, or is a link")
        group = group[part]
    if isinstance(group, h5py.Dataset):
        if group.external or group.is_virtual:
            raise ValueError(f"{name!r} is stored in another file")
        require_small(group.nbytes)
    return group


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _h5(path: str) -> Items:
    import h5py

    file = h5py.File(path, locking=False)
    if "model_config" not in file.attrs:
        raise ValueError("it holds no architecture; save the whole model with model.save")
    yield "config", np.frombuffer(_text(file.attrs["model_config"]).encode(), np.uint8)
    yield "keras version", np.array(_text(file.attrs.get("keras_version", "")))
    weights = _dataset(file, "model_weights")
    yield "keras backend", np.array(_text(weights.attrs.get("backend", file.attrs.get("backend", ""))))
    for layer in map(_text, weights.attrs["layer_names"]):
        group = _dataset(weights, layer)
        for k, name in enumerate(group.attrs["weight_names"]):
            yield f"{layer}/{k}", _dataset(group, _text(name))[()]
            yield f"{layer}/{k} name", np.array(_text(name))


def _keras(path: str) -> Items:
    import h5py

    archive = zipfile.ZipFile(path)
    require_small(sum(member.file_size for member in archive.infolist()))
    yield "config", np.frombuffer(archive.read("config.json"), np.uint8)
    if "metadata.json" in archive.namelist():
        yield "keras version", np.array(str(json.loads(archive.read("metadata.json")).get("keras_version")))
    yield from _layers(h5py.File(io.BytesIO(archive.read("model.weights.h5"))), "")


def _layers(model: Any, folder: str) -> Items:
    """The weights of a model's layers, and those of the models among them."""
    for name in _dataset(model, "layers"):
        layer = _dataset(model, f"layers/{name}")
        for k in _dataset(layer, "vars") if "vars" in layer else ():
            yield f"{folder}{name}/{k}", _dataset(layer, f"vars/{k}")[()]
        if "layers" in layer:
            yield from _layers(layer, f"{folder}{name}/")


def require_small(size: int) -> None:
    if size > BYTES:
        raise ValueError(f"it is too large: its arrays take more than {BYTES >> 20} MiB")


def require_plain(name: str, array: Any, earlier: Container[str]) -> None:
    if array.dtype.kind not in "fiubUS" or name in earlier:
        raise ValueError(f"{name!r} is repeated, or is not an array of real numbers or of text")


def failure(error: Exception) -> str:
    return f"decoding it failed: {' '.join(str(error).split())[:300] or 'it is truncated'}"


def _main(kind: str, path: str) -> None:
    with contextlib.suppress(ImportError, ValueError):  # Windows and macOS have no such cap
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    stream, names = io.BytesIO(), set[str]()
    try:
        for name, array in {"mat": _mat, "h5": _h5, "keras": _keras}[kind](path):
            require_small(stream.tell() + array.nbytes)
            require_plain(name, array, names)
            names.add(name)
            np.save(stream, name)
            np.save(stream, array)
    except MemoryError:
        sys.exit(f"it is too large: decoding it takes more than {MEMORY >> 30} GiB")
    except Exception as error:
        sys.exit(failure(error))
    sys.stdout.buffer.write(stream.getbuffer())


if __name__ == "__main__":
    _main(*sys.argv[1:])
