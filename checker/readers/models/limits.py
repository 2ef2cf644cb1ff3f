"""How large a model may be. Each limit is checked before the memory is spent."""

from checker.errors import InputError

FILE_BYTES = 1 << 29
ENTRIES = 1 << 24  # of one tensor, and of all weight matrices together
UNITS = 1 << 21  # intermediate values included
LAYERS = 2000
NODES = 20_000
BITS = 8192  # of an exact number that the model computes from its constants


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"the model is too large: it has more than {limit:,} {what}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
