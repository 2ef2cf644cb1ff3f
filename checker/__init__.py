"""Exact verification of Lipschitz certificates. It trusts nothing from `certify`, and needs no solver."""

from __future__ import annotations

from typing import Any, Unpack

from checker.errors import InputError, Rejected, Unmet
from checker.options import CheckOptions

__all__ = ["InputError", "Rejected", "Unmet", "check"]


def check(certificate: Any, model: Any = None, **options: Unpack[CheckOptions]) -> Any:
    """Return the certificate's claim if it is proved.

    `certificate` is a path or the loaded JSON object, and `model` a path or a Network. A Lipschitz certificate
    gives a Theorem, with `lower`, `upper` and `question`. Raises Rejected if the certificate is malformed, false or
    about another model, and InputError if a file cannot be read. With `points` and `labels`, a radius
    certificate must be about those; one for a large data set needs them.

    The options are those of `lipcheck`. If they state a requirement that the claim does not prove, this raises Unmet,
    a kind of Rejected that has the `verdict`.
    """
    from checker.claims.requirements import Asked

    judged = Asked.read(model, options).examine(certificate, model)
    if not judged.passed:
        raise Unmet(judged.verdict)
    return judged.checked.claim
