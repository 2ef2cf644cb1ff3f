"""The named methods: one relaxation each, solved on the whole domain."""

from __future__ import annotations

from typing import TYPE_CHECKING

from checker.errors import InputError

if TYPE_CHECKING:
    from certify.bounds.solver import Solver
    from certify.search.settings import Settings

HIERARCHIES = ("lasserre", "sparse", "tssos", "lipopt")
METHODS = ("auto", "shor", "hr2", *HIERARCHIES, "lipsdp", "product", "sample")
SOLVERS = ("native", "clarabel", "scs", "mosek")
MAX_ORDER = 16


def require_options(method: str, solver: str, order: int | None, sparse_order: int | None) -> None:
    """Refuse an option that would have no effect, lest a result be taken for that of another method."""
    if method not in METHODS or solver not in SOLVERS:
        raise InputError(f"the methods are {', '.join(METHODS)}, and the solvers {', '.join(SOLVERS)}")
    for option, value, methods in (
        ("--order", order, HIERARCHIES),
        ("--sparse-order", sparse_order, ("sparse", "tssos")),
    ):
        if value is not None and method not in methods:
            raise InputError(f"{option} does not apply to the method {method}, only to {', '.join(methods)}")
        if value is not None and not 1 <= value <= MAX_ORDER:
            raise InputError(f"{option} must be from 1 to {MAX_ORDER}")
    if method == "lipopt" and solver != "native":
        raise InputError("--solver does not apply to the method lipopt, whose linear program goes to HiGHS")


def solver_for(settings: Settings) -> Solver:
    if settings.method == "product":
        from certify.bounds.ellipsoid.solvers import Product

        return Product()
    if settings.method in HIERARCHIES:
        from certify.bounds.hierarchies.solvers import Hierarchy

        return Hierarchy(settings.method, settings.order, settings.sparse_order, settings.solver)
    from certify.bounds.sdp.solvers import HR2, Sector, Shor

    return {"shor": Shor, "hr2": HR2, "lipsdp": Sector}[settings.method](backend=settings.solver)
