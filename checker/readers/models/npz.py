"""Turn a .npz file into named arrays. Every size is checked before the memory is spent."""

from __future__ import annotations

import io
import math
import zipfile

import numpy as np

from checker.kernel import Array
from checker.readers.models.decoder import failure, require_plain, require_small
from checker.readers.models.limits import at_most, require

MEMBERS = 100_000
_ENTRY = b"PK\x01\x02"  # starts each entry of the directory, all of which zipfile parses at once


def unpack(data: bytes) -> dict[str, Array]:
    """Raises ValueError."""
    at_most(data.count(_ENTRY), MEMBERS, "arrays")
    arrays: dict[str, Array] = {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        require_small(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name, array = member.filename.removesuffix(".npy"), _array(archive, member)
            require_plain(name, array, arrays)
            arrays[name] = array
    except Exception as error:  # zipfile, zlib and NumPy's parser of headers raise many kinds
        raise ValueError(failure(error)) from None
    return arrays


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    # Only for these methods does zipfile stop inflating at the size that is asked for.
    usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    require(usual, "it is not compressed as by numpy.savez_compressed")
    stream, npy = io.BytesIO(archive.open(member).read(member.file_size)), np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(stream)
    require_small(math.prod(max(abs(length), 1) for length in shape) * dtype.itemsize)
    require(dtype.itemsize, "an array's entries have the size 0")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
