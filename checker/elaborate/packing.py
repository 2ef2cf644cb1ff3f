"""Write an array of integers as `fields.packed` reads it."""

from __future__ import annotations

import base64
import zlib

import numpy as np

from checker.kernel import Array

LARGEST = (1 << 31) - 1


def pack(integers: Array) -> str:
    """The entries may be floats that hold integers. None may exceed LARGEST in magnitude."""
    numbers = np.asarray(integers).ravel()
    if not (abs(numbers) <= LARGEST).all():
        raise OverflowError("only numbers of 32 bits can be packed")
    numbers = numbers.astype(np.int32)
    codes = ((numbers << 1) ^ (numbers >> 31)).astype("<i4")
    stream = zlib.compressobj(strategy=zlib.Z_RLE)  # such numbers repeat only in runs
    data = stream.compress(codes.view(np.uint8).reshape(-1, 4).T.tobytes()) + stream.flush()
    return base64.b64encode(data).decode()
