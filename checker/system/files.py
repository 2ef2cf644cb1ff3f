"""Reading and writing files. This module alone decides which existing file an output may replace.

An output replaces only a file of its own `Kind`, judged by content and never by name, so a mistyped option cannot
destroy a model, its external weights or a user's table. `checker.claims.saving` adds that a tighter proof stays.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeAlias

from checker.errors import InputError

Location: TypeAlias = str | os.PathLike[str]


class Kind(NamedTuple):
    """A kind of output: its name in a message, and the test whether an existing file is one."""

    name: str
    recognises: Callable[[Path], bool]

    @staticmethod
    def starting(name: str, pattern: bytes) -> Kind:
        """The files whose first bytes match a regular expression."""

        def recognises(path: Path) -> bool:
            with path.open("rb") as file:
                return re.match(pattern, file.read(4096), re.DOTALL) is not None

        return Kind(name, recognises)


def read_bytes(path: Location, limit: int, too_large: type[Exception] = InputError) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = b"" if size > limit else file.read((size or limit) + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if max(size, len(data)) > limit:
        raise too_large(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def write(data: bytes, path: Location, kind: Kind) -> None:
    """Afterwards the file holds all of `data`, or what it held before. A stream is appended to."""
    require_writable(path, kind)
    with _writing(path):
        if (stream := _stream(path)) is not None:
            sys.stdout.flush()
            with open(stream, "ab", closefd=not isinstance(stream, int)) as file:
                file.write(data)
            return
        target = Path(os.path.realpath(path))
        with _temporary(target) as temporary:
            with temporary.open("wb") as file:
                if target.exists():
                    temporary.chmod(target.stat().st_mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)


def require_writable(path: Location, kind: Kind, used: Iterable[object] = ()) -> None:
    """Refuse now what `write` would refuse after the work, and any path among `used`: the command's other files."""
    with _writing(path):
        if any(_same(other, path) for other in used if isinstance(other, str | os.PathLike)):
            raise InputError(f"cannot write {path}: this command also uses that file for something else")
        if os.path.isdir(path or ".") or os.fspath(path).endswith(os.sep):
            raise InputError(f"cannot write {path}: that is a folder, not a file")
        if occupied(path) and not kind.recognises(Path(path)):
            raise InputError(f"cannot write {path}: it exists and is not {kind.name}; delete it or choose another name")
        if _stream(path) is None:
            with _temporary(Path(os.path.realpath(path))):
                pass


def occupied(path: Location) -> bool:
    """Whether writing to `path` would replace any content."""
    return os.path.isfile(path) and os.path.getsize(path) > 0 and _stream(path) is None


def unused(path: Path, suffix: str) -> Path:
    """`path`, or if that is taken the first free one of NAME-2`suffix`, NAME-3`suffix`, ..."""
    numbered = (path.with_name(f"{path.name.removesuffix(suffix)}-{k}{suffix}") for k in count(2))
    return next(free for free in numbered if not os.path.lexists(free)) if os.path.lexists(path) else path


def _same(first: Location, second: Location) -> bool:
    with suppress(OSError, ValueError):  # one does not exist, or is an option's text and no path
        return os.path.realpath(first) == os.path.realpath(second) or os.path.samefile(first, second)
    return False


def _stream(path: Location) -> int | Location | None:
    """What to open if `path` is a device, a pipe, or a file that the shell opened, as in -o /dev/stdout >> log."""
    if not os.path.exists(path):
        return None
    for descriptor in 1, 2:  # through the descriptor itself, so that what is printed later follows
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None if os.path.isfile(path) and not _same(Path(path).parent, "/dev/fd") else path


@contextmanager
def _temporary(beside: Path) -> Iterator[Path]:
    path = beside.with_name(f".lipcert-{os.urandom(6).hex()}.tmp")
    path.touch(exist_ok=False)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def _writing(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
