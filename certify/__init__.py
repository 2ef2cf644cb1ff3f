"""The search for Lipschitz certificates, in floating point. Nothing here is trusted: `checker` decides."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify.api import Result, bound
    from certify.comparison import compare
    from certify.derived.contraction import NotFound, loop
    from certify.derived.margins import radius
    from certify.derived.sensors import sensitivity
    from certify.hierarchies.polynomials import maximize
    from certify.solver import SolverError
    from checker.errors import InputError

__all__ = [
    "InputError",
    "NotFound",
    "Result",
    "SolverError",
    "bound",
    "compare",
    "loop",
    "maximize",
    "radius",
    "sensitivity",
]

_HOMES = {
    "InputError": "checker.errors",
    "NotFound": "certify.derived.contraction",
    "Result": "certify.api",
    "SolverError": "certify.solver",
    "bound": "certify.api",
    "compare": "certify.comparison",
    "loop": "certify.derived.contraction",
    "maximize": "certify.hierarchies.polynomials",
    "radius": "certify.derived.margins",
    "sensitivity": "certify.derived.sensors",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that start-up costs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
