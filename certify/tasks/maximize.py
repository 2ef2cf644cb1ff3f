"""certify.maximize: the same hierarchies for any polynomial on a box, with a certificate that needs no model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from pathlib import Path
from typing import Any

from certify.bounds.hierarchies import parsing
from certify.bounds.hierarchies.points import best_point
from certify.bounds.hierarchies.rewriting import Rewriter, Rule
from certify.bounds.hierarchies.solvers import chosen_order, explained, require_room, squares_plan
from certify.bounds.hierarchies.sparsity import layout_of
from certify.bounds.hierarchies.squares import Found
from certify.bounds.hierarchies.tasks import Task, degree, with_slack
from certify.bounds.solver import SolverError
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.methods import MAX_ORDER, SOLVERS
from checker.claims import describe
from checker.claims.polynomial import FORMAT, Maximum, PolynomialProblem, evaluated, in_words, verify
from checker.claims.saving import save
from checker.elaborate.advisor import advise
from checker.elaborate.float_leaf import atoms_of
from checker.errors import InputError
from checker.kernel.exact.polynomials import Polynomial, rational
from checker.readers.domains import numbers
from checker.system.files import Location

SPARSITIES = ("dense", "correlative", "term", "both")


@dataclass(frozen=True, repr=False)
class PolynomialResult:
    """`claim` is what the checker accepted `certificate` for. `moments` includes the constant."""

    claim: Maximum
    certificate: dict[str, Any]
    order: int
    cliques: list[list[str]]
    blocks: list[int]
    moments: int

    @property
    def upper(self) -> Fraction:
        return self.claim.upper

    @property
    def lower(self) -> Fraction | None:
        """None if no feasible rational point was found."""
        return self.claim.lower

    @property
    def point(self) -> dict[str, Fraction] | None:
        """A feasible point at which the polynomial is at least `lower`."""
        witness = self.certificate["witness"]
        return None if witness is None else {name: Fraction(value) for name, value in witness.items()}

    def save(self, path: Location) -> Path:
        save(self.certificate, path, None)
        return Path(path)

    def __str__(self) -> str:
        return describe.aligned(in_words(self.claim))

    def __repr__(self) -> str:
        lower = "" if self.lower is None else f"{describe.below(self.lower)} <= "
        return f"<PolynomialResult: {lower}maximum <= {describe.above(self.upper)}, at order {self.order}>"


def maximize(
    polynomial: Any,
    inequalities: Any = (),
    equalities: Any = (),
    order: int | None = None,
    sparsity: str = "correlative",
    *,
    box: Any = None,
    sparse_order: int | None = None,
    solver: str = "native",
    time_limit: Any = None,
) -> PolynomialResult:
    """Bound the maximum of a polynomial, such as "x1(x2 - 0.1)^2", from both sides.

    `inequalities` are like "x1^2 + x2^2 <= 1", and `equalities` like "x1 x2 = 1". Every variable needs an interval:
    from `box`, which is one (low, high) for all or a dict by name, or from inequalities like "4 <= x1 <= 6.36".
    `sparsity` is dense, correlative, term, or both. Raises InputError or SolverError.
    """
    seconds = math.inf if time_limit is None else float(numbers.extended(time_limit, "time_limit"))
    budget, sparsity, solver = Budget(clock.now() + seconds), str(sparsity).lower(), str(solver).lower()
    if sparsity not in SPARSITIES or solver not in SOLVERS:
        raise InputError(f"the sparsities are {', '.join(SPARSITIES)}, and the solvers {', '.join(SOLVERS)}")
    if seconds <= 0:
        raise InputError("time_limit must be a positive number of seconds")
    if sparse_order is not None and sparsity not in ("term", "both"):
        raise InputError("sparse_order applies only to the sparsities term and both")
    rounds = (_order(sparse_order, "sparse_order") or 1) if sparsity in ("term", "both") else None

    statement = _stated(polynomial, inequalities, equalities, box)
    with explained("the problem"):
        task = _task(statement)
    top = max(map(degree, [task.objective, *task.constraints.values()]))
    order = chosen_order(_order(order, "order"), (top + 1) // 2, 2, f"the problem has degree {top}")
    with explained(title := f"the relaxation of order {order}"):
        layout = layout_of(task, order, sparsity in ("correlative", "both"), rounds)
        plan = squares_plan(task, title, layout, solver)
        require_room(title, plan.size, plan.cost, budget.left())
        if (found := plan.run(budget.within(0.9 * budget.left() - plan.cost.check_seconds))) is None:
            raise SolverError(f"time ran out before {title}, with {plan.size}, was solved")
        certificate = _certificate(statement, task, found, budget.within(budget.left() - plan.cost.check_seconds))
        claim = verify(certificate, advise)
    names = {f"u{i}": name for name, i in statement.numbers.items()}
    cliques = [sorted((names[u] for u in clique), key=list(statement.box).index) for clique in layout.cliques]
    blocks = [len(square["basis"]) for square in found.cut.get("squares", [])]
    return PolynomialResult(claim, certificate, order, cliques, blocks, layout.moments)


def _order(given: Any, what: str) -> int | None:
    if given is not None and not 1 <= (given := numbers.whole(given, what)) <= MAX_ORDER:
        raise InputError(f"{what} must be from 1 to {MAX_ORDER}")
    return given


def _stated(polynomial: Any, inequalities: Any, equalities: Any, box: Any) -> PolynomialProblem:
    def relations(given: Any, equality: bool) -> list[Polynomial]:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        texts = () if given is None else given if several else [given]
        return [part for text in texts for part in parsing.read_relations(text, equality)]

    objective, signed, zero = parsing.read_sum(polynomial), relations(inequalities, False), relations(equalities, True)
    names = atoms_of([objective, *signed, *zero])
    named = {str(name): pair for name, pair in box.items()} if isinstance(box, Mapping) else {}
    if not names <= set(named):
        parsing.require_distinct(names | set(named))
    ends = {}
    for name in sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name)):
        ends[name] = _interval(named.get(name) if isinstance(box, Mapping) else box, name)
    sides = [g for g in signed if degree(g) == 1 == len(atoms_of([g]))]
    for g in sides:
        (name,) = atoms_of([g])
        end, (low, high) = Fraction(str(-g.get((), 0) / g[name,])), ends[name]
        ends[name] = (max(low, end), high) if g[name,] > 0 else (low, min(high, end))
    for name, (low, high) in ends.items():
        if low > high or math.inf in (-low, high):
            lack = "an empty" if low > high else "no finite"
            raise InputError(f"{name} has {lack} interval: give one by box=, or by an inequality like 0 <= {name} <= 1")
    finite = {name: (Fraction(low), Fraction(high)) for name, (low, high) in ends.items()}
    return PolynomialProblem(finite, objective, tuple(g for g in signed if g not in sides), tuple(zero))


def _interval(given: Any, name: str) -> tuple[numbers.Extended, numbers.Extended]:
    if given is None:
        return -math.inf, math.inf
    ends = given.split(":") if isinstance(given, str) else list(given) if isinstance(given, Iterable) else []
    if len(ends) != 2:
        raise InputError("box must be one pair (low, high), or a dict with a pair for each variable")
    return numbers.extended(ends[0], f"the interval of {name}"), numbers.extended(ends[1], f"the interval of {name}")


def _task(statement: PolynomialProblem) -> Task:
    rewriter = Rewriter(statement.constraint, lambda v: Rule(int(v[1:]), f"define {v}") if v[0] == "v" else None, {})

    def reduced(kind: str, count: int) -> dict[str, Polynomial]:
        names = (f"{kind} {k}" for k in range(count))
        return {name: part for name in names if (part := rewriter.reduced(statement.constraint(name).polynomial))}

    goal = statement.in_atoms(statement.objective)
    constraints = reduced("inequality", len(statement.inequalities)), reduced("equality", len(statement.equalities))
    return Task(rewriter, goal, rewriter.reduced(goal), *constraints)


def _certificate(statement: PolynomialProblem, task: Task, found: Found, budget: Budget) -> dict[str, Any]:
    upper = _short(Fraction(int(found.level.p), int(found.level.q)), ROUND_CEILING)
    point = best_point(statement, task, found.means or {}, upper, budget)
    lower = None if point is None else str(_short(evaluated(statement.objective, point), ROUND_FLOOR))
    return {
        "format": FORMAT,
        "claim": {"problem": statement.to_json(), "lower": lower, "upper": str(upper)},
        "witness": None if point is None else {name: str(value) for name, value in point.items()},
        "proof": {"cut": with_slack(found.cut, rational(upper) - found.level), "factor_bits": found.factor_bits},
    }


def _short(number: Fraction, rounding: str) -> Fraction:
    return Fraction(Context(prec=16, rounding=rounding).divide(*number.as_integer_ratio()))
