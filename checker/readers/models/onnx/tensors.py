"""ONNX's protobuf schema, and the tensors that a file stores."""

from __future__ import annotations

import importlib.util
import math
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array
from checker.readers.models import limits
from checker.readers.models.limits import at_most, require

FLOATS = {1: "<f4", 10: "<f2", 11: "<f8"}
TYPES = FLOATS | {2: "u1", 3: "i1", 4: "<u2", 5: "<i2", 6: "<i4", 7: "<i8", 9: "?"}
_FIELDS = {1: "float_data", 7: "int64_data", 11: "double_data"}  # the other types are kept in int32_data


@cache
def schema() -> Any:
    """The generated module alone, since importing the package `onnx` is slow."""
    if "onnx.onnx_ml_pb2" in sys.modules:
        return sys.modules["onnx.onnx_ml_pb2"]
    package: Any = importlib.util.find_spec("onnx")
    require(package, "the package onnx is not installed")
    spec: Any = importlib.util.spec_from_file_location(
        "onnx.onnx_ml_pb2", Path(package.origin).parent / "onnx_ml_pb2.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse(data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return schema().ModelProto.FromString(data)
    except DecodeError:
        raise InputError("it is not an ONNX file, or it is truncated or corrupt") from None


def type_name(code: int) -> str:
    return {number: name for name, number in schema().TensorProto.DataType.items()}.get(code, str(code)).lower()


def stored(tensor: Any, folder: Path) -> Array:
    name, code = f"the tensor {tensor.name[:80]!r}", tensor.data_type
    if code not in TYPES:
        raise InputError(f"{name} has the type {type_name(code)}, which is not supported")
    require(min(tensor.dims, default=0) >= 0 and len(tensor.dims) <= 32, f"{name} has an impossible shape")
    require(not tensor.HasField("segment"), f"{name} is stored in segments, which is not supported")
    dtype, size = np.dtype(TYPES[code]), math.prod(tensor.dims)
    at_most(size, limits.ENTRIES, "values in one tensor")
    listed, external = getattr(tensor, _FIELDS.get(code, "int32_data")), tensor.data_location == 1
    require(bool(listed) + bool(tensor.raw_data) + external <= 1, f"{name} is stored twice")
    if listed:
        data = np.array(list(listed), "<u2" if code == 10 else dtype).tobytes()  # a float16 is listed by its bits
    else:
        data = _external(tensor, folder, size * dtype.itemsize) if external else tensor.raw_data
    require(len(data) == size * dtype.itemsize, f"{name} does not hold the {size} values of its shape")
    return np.frombuffer(data, dtype).reshape(tuple(tensor.dims))


def _external(tensor: Any, folder: Path, length: int) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = fields.get("location", ""), folder.resolve()
    path, name = (folder / location).resolve(), f"the external data {location[:200]!r}"
    require(path.is_relative_to(folder), f"{name} lies outside the model's folder")
    require(path.is_file(), f"{name} is missing; it must lie beside the model")
    require(int(fields.get("length", length)) == length, f"{name} has the wrong length for {tensor.name[:80]!r}")
    with path.open("rb") as file:
        file.seek(int(fields.get("offset", 0)))
        return file.read(length)
