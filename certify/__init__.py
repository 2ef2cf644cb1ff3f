"""The search for Lipschitz certificates, in floating point. Nothing here is trusted: `checker` decides."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify.bounds.solver import SolverError
    from certify.tasks.bound import Result, bound
    from certify.tasks.compare import compare
    from certify.tasks.loop import NotFound, loop
    from certify.tasks.maximize import maximize
    from certify.tasks.radius import radius
    from certify.tasks.report.task import report
    from certify.tasks.sensitivity import sensitivity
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
    "report",
    "sensitivity",
]

_HOMES = {
    "InputError": "checker.errors",
    "NotFound": "certify.tasks.loop",
    "Result": "certify.tasks.bound",
    "SolverError": "certify.bounds.solver",
    "bound": "certify.tasks.bound",
    "compare": "certify.tasks.compare",
    "loop": "certify.tasks.loop",
    "maximize": "certify.tasks.maximize",
    "radius": "certify.tasks.radius",
    "report": "certify.tasks.report.task",
    "sensitivity": "certify.tasks.sensitivity",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that start-up costs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
