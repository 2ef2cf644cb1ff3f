"""The named methods: one relaxation each, solved on the whole domain."""

from __future__ import annotations

from typing import TYPE_CHECKING

from checker.errors import InputError

if TYPE_CHECKING:
    from certify.settings import Settings
    from certify.solver import Solver

METHODS = ("auto", "shor", "hr2", "lipsdp", "product", "sample")
SOLVERS = ("native", "clarabel", "scs", "mosek")


def solver_for(settings: Settings) -> Solver:
    if settings.method == "product":
        from certify.layerwise.solvers import Product

        return Product()
    from certify.sdp.solvers import HR2, Sector, Shor

    named = {"shor": Shor, "hr2": HR2, "lipsdp": Sector}
    if settings.method not in named:
        raise InputError(f"there is no method {settings.method!r}; choose one of {', '.join(METHODS)}")
    return named[settings.method](backend=settings.solver)
