"""The ways in which a check ends without a proof. Any other exception is an internal error (exit code 70)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Rejected(Exception):
    """The certificate is malformed, false, or about another model (exit code 1)."""


class Unmet(Rejected):
    """The certificate is true, but does not prove what was required of it (exit code 1)."""

    def __init__(self, verdict: Any) -> None:
        super().__init__(verdict)
        self.verdict = verdict


class Undefined(Rejected):
    """A unit's function is not known to have a finite slope at all arguments that may reach it."""

    def __init__(self, function: str, reason: str) -> None:
        super().__init__(function, reason)
        self.function, self.reason = function, reason

    def __str__(self) -> str:
        return f"the function {self.function} {self.reason}"


class InputError(ValueError):
    """A model, a domain or an option cannot be read or is not supported (exit code 2)."""


class Unproved(Exception):
    """The certificate lies outside what the Coq theorem covers (exit code 3)."""


@contextmanager
def rejecting() -> Iterator[None]:
    """What is a usage error in an option is a false claim in a certificate."""
    try:
        yield
    except InputError as error:
        raise Rejected(str(error)) from None
