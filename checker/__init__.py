"""Exact verification of Lipschitz certificates. It trusts nothing from `certify`, and needs no solver."""

from __future__ import annotations

from typing import Any

from checker.errors import InputError, Rejected

__all__ = ["InputError", "Rejected", "check"]


def check(certificate: Any, model: Any = None, *, points: Any = None, labels: Any = None) -> Any:
    """Return the certificate's claim if it is proved.

    `certificate` is a path or the loaded JSON object, and `model` a path or a Network. A Lipschitz certificate
    gives a Theorem, with `lower`, `upper` and `question`. Raises Rejected if the certificate is malformed, false or
    about another model, and InputError if a file cannot be read. With `points` and `labels`, a radius
    certificate must be about those; one for a large data set needs them.
    """
    from checker.claims.formats import examine
    from checker.readers.domains.points import Sources

    return examine(certificate, model, None if points is None else Sources(points, labels)).claim
